use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::Storage;
use crate::{fixture::*, logs};

under_both_storages! {
    fn storages_can_alternate_by_level(game, storage) {
        let root = storage.node(game, "root", None);
        let middle = storage.other().node(game, "middle", root);
        let leaf = storage.node(game, "leaf", middle);
        game.update();

        assert_eq!(game.outline(root), "middle(leaf)");
        assert_eq!(game.parent(leaf), Some(middle));
        let listed = game.run(move |children: ChildQuery<Entity>| children.iter(middle).collect::<Vec<_>>());
        assert_eq!(listed, [leaf]);
    }

    fn only_grouped_children_get_tables_of_their_own(game, storage) {
        let (_, [a]) = storage.family(game, ["a"]);
        let (_, [b]) = storage.family(game, ["b"]);
        assert_eq!(game.table(a) != game.table(b), storage == Storage::Grouped);
    }

    fn a_child_that_moves_to_the_other_storage_has_one_parent(game, storage) {
        let (old, [a, b]) = storage.family(game, ["a", "b"]);
        let new = storage.other().node(game, "new", None);
        game.set(a, ChildOf(new));

        storage.assert_children(game, old, &[b]);
        storage.assert_children(game, new, &[a]);
        assert_ne!(game.table(a), game.table(b));
    }

    fn adding_a_component_keeps_the_order(game, storage) {
        let (parent, children) = storage.family(game, ["a", "b", "c"]);
        game.set(children[0], Health(1));
        game.update();
        assert_eq!(game.children(parent), children);
    }

    fn bevys_ordering_methods_work(game, storage) {
        let (parent, [a, b, c]) = storage.family(game, ["a", "b", "c"]);
        let [d, e] = ["d", "e"].map(|name| storage.node(game, name, None));

        game.entity_mut(parent).insert_children(1, &[d]);
        assert_eq!(game.children(parent), [a, d, b, c]);
        game.entity_mut(parent).insert_children(0, &[c]);
        assert_eq!(game.children(parent), [c, a, d, b]);
        game.entity_mut(parent).replace_children(&[e, b, a, d]);
        assert_eq!((game.children(parent), game.parent(c)), (vec![e, b, a, d], None));
        game.update();

        game.get_mut::<Children>(parent).unwrap().sort_by_key(|child| child.index_u32());
        let mut rest = game.children(parent);
        game.entity_mut(parent).detach_child(rest.remove(1));
        storage.assert_children(game, parent, &rest);
        game.entity_mut(parent).detach_all_children();
        assert!(rest.iter().all(|&child| game.parent(child).is_none() && game.table(child) == game.table(c)));
        logs::assert_quiet();
    }

    fn the_rest_keep_their_order_and_a_moved_child_goes_last(game, storage) {
        let (parent, [a, b, c, d, e]) = storage.family(game, ["a", "b", "c", "d", "e"]);
        let (other, [x]) = storage.family(game, ["x"]);
        game.despawn_tree(a);
        game.set(c, ChildOf(other));

        storage.assert_children(game, parent, &[b, d, e]);
        storage.assert_children(game, other, &[x, c]);
    }

    fn a_grouped_child_leaves_without_moving_more_than_one_sibling(game, storage) {
        let parent = storage.node(game, "parent", None);
        let mut children: Vec<Entity> = game.spawn_batch((0..100).map(|_| ChildOf(parent))).collect();
        let elsewhere = game.add(());
        for round in 0..30 {
            if round == 20 {
                game.get_mut::<Children>(parent).unwrap().sort_by_key(|child| *child);
            }
            children.push(game.add(ChildOf(parent)));
            let (before, leaving) = (game.children(parent), children.swap_remove(round * 3));
            match round % 3 {
                0 => _ = game.despawn(leaving),
                1 => game.set(leaving, ChildOf(elsewhere)),
                _ => game.unset::<ChildOf>(leaving),
            }
            let mut expected = before.clone();
            let position = before.iter().position(|&child| child == leaving).unwrap();
            match storage {
                Storage::Grouped => expected.swap_remove(position),
                Storage::Ordered => expected.remove(position),
            };
            assert_eq!(game.children(parent), expected);
        }
    }

    fn the_storage_of_a_live_parent_can_be_switched(game, storage) {
        let (parent, children) = storage.family(game, ["a", "b", "c"]);
        let (_, [outsider]) = Storage::Ordered.family(game, ["x"]);
        children.into_iter().for_each(|child| game.unset::<GroupedChildren>(child));

        for grouped in [storage == Storage::Ordered, storage == Storage::Grouped] {
            match grouped {
                true => game.set(parent, GroupedChildren),
                false => game.unset::<GroupedChildren>(parent),
            }
            game.update();
            assert_eq!(game.children(parent), children);
            assert!(children.iter().all(|&child| (game.table(child) != game.table(outsider)) == grouped));
        }
    }

    fn a_clone_does_not_take_its_originals_table_along(game, storage) {
        let (_, [child]) = storage.family(game, ["child"]);
        let other = Storage::Ordered.node(game, "other", None);
        let native = storage.node(game, "native", other);
        let clone = game.entity_mut(child).clone_and_spawn_with_opt_out(|cloner| _ = cloner.deny::<ChildOf>());
        game.set(clone, ChildOf(other));
        assert_eq!(game.table(clone), game.table(native));
    }

    fn reparenting_updates_the_depth_of_the_whole_subtree(game, storage) {
        let chain = storage.chain(game, ["a", "b", "c"]);
        let [_, deep] = storage.other().chain(game, ["x", "y"]);
        let depths = |game: &Game| chain.map(|entity| game.depth(entity).unwrap());
        assert_eq!(depths(game), [0, 1, 2]);

        game.set(chain[0], ChildOf(deep));
        assert_eq!(depths(game), [2, 3, 4]);
        game.unset::<ChildOf>(chain[1]);
        assert_eq!(depths(game), [2, 0, 1]);
        game.despawn(chain[2]);
        assert_eq!(game.depth(chain[2]), None);
    }

    fn reparenting_in_place_keeps_the_world_position(game, storage) {
        let [ground, sword] = storage.chain(game, ["ground", "sword"]);
        let [knight, hand] = storage.chain(game, ["knight", "hand"]);
        game.update();
        // These moves have not been propagated when the sword changes hands.
        game.set(ground, Transform::from_xyz(1.0, 2.0, 3.0));
        game.set(knight, Transform::from_xyz(9.0, 0.0, 0.0).with_rotation(Quat::from_rotation_y(1.0)).with_scale(Vec3::splat(2.0)));

        for parent in [Some(hand), None] {
            game.commands().entity(sword).reparent_in_place(parent);
            game.flush();
            game.update();
            assert_eq!(game.parent(sword), parent);
            let expected = GlobalTransform::from_xyz(1.0, 2.0, 3.0).affine();
            assert!(game.get::<GlobalTransform>(sword).unwrap().affine().abs_diff_eq(expected, 1e-5));
        }
    }

    fn reparenting_in_place_under_a_flat_or_dead_parent_is_refused(game, storage) {
        let [ground, sword] = storage.chain(game, ["ground", "sword"]);
        let flat = game.add(Transform::from_scale(Vec3::ZERO));
        game.entity_mut(sword).reparent_in_place(flat);
        logs::assert_error(&["/ground/sword", "scaled to zero"]);

        game.despawn(flat);
        game.entity_mut(sword).reparent_in_place(flat);
        logs::assert_error(&["/ground/sword", "does not exist"]);
        assert_eq!((game.parent(sword), game.own(sword)), (Some(ground), Some(Transform::IDENTITY)));
    }

    fn a_child_of_a_parent_despawned_in_the_same_batch_goes_too(game, storage) {
        let parent = storage.node(game, "parent", None);
        let child = game.run(move |mut commands: Commands| {
            let child = commands.spawn(ChildOf(parent)).id();
            commands.entity(parent).despawn_tree();
            child
        });
        assert!(!game.exists(child));
    }

    fn a_parent_that_does_not_exist_is_refused(game, storage) {
        let dead = game.add(());
        game.despawn(dead);
        let child = storage.node(game, "child", dead);
        game.update();
        assert_eq!(game.parent(child), None);
        assert_eq!(game.lookup(None, "child"), Some(child));
    }

    fn a_chain_a_hundred_thousand_deep_propagates_resolves_and_despawns(game, storage) {
        let before = {
            game.update();
            game.entity_count()
        };
        let root = storage.node(game, "n", None);
        let leaf = (1..100_000).fold(root, |parent, _| storage.node(game, "n", parent));
        game.update();
        game.set(root, Transform::from_xyz(1.0, 0.0, 0.0));
        game.update();

        assert_eq!(game.get::<GlobalTransform>(leaf).unwrap().translation(), Vec3::X);
        assert_eq!(game.depth(leaf), Some(99_999));
        assert_eq!(game.lookup(None, &game.path(leaf)), Some(leaf));
        assert!(game.despawn_tree(root));
        assert_eq!(game.entity_count(), before);
    }

    fn a_long_chain_can_be_built_from_the_bottom(game, storage) {
        let leaf = storage.node(game, "leaf", None);
        let root = (0..20_000).fold(leaf, |child, _| {
            let parent = storage.node(game, "n", None);
            game.set(child, ChildOf(parent));
            parent
        });
        game.set(root, Transform::from_xyz(0.0, 2.0, 0.0));
        game.update();
        assert_eq!(assert_propagated(game), 20_001);
        game.despawn_tree(root);
    }
}
