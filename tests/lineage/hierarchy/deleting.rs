use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::prelude::*;

use super::Storage;
use crate::fixture::*;

#[derive(Resource, Default)]
struct Despawned(Vec<Entity>);

fn enabled(game: &mut Game) -> String {
    let mut names: Vec<String> = game
        .query::<&Name>()
        .iter(game)
        .map(Name::to_string)
        .collect();
    names.sort();
    names.join(" ")
}

under_both_storages! {
    fn a_subtree_goes_children_first_in_any_mix_of_storages(game, storage) {
        let (parent, [a, b]) = storage.family(game, ["a", "b"]);
        let middle = storage.other().node(game, "middle", a);
        let leaf = storage.node(game, "leaf", middle);
        game.init_resource::<Despawned>();
        game.add_observer(|event: On<Despawn, Name>, mut despawned: ResMut<Despawned>| despawned.0.push(event.entity));

        assert!(game.despawn_tree(parent));
        assert_eq!(game.resource::<Despawned>().0, [b, leaf, middle, a, parent]);
        assert!(!game.despawn_tree(parent));
    }

    fn bevys_own_despawn_takes_the_subtree_too(game, storage) {
        let chain = storage.chain(game, ["a", "b", "c"]);
        game.despawn(chain[0]);
        assert!(chain.iter().all(|&entity| !game.exists(entity)));
    }

    fn despawning_the_children_spares_the_parent_and_its_siblings(game, storage) {
        let (_, [a, _]) = storage.family(game, ["a", "b"]);
        let child = storage.node(game, "child", a);
        storage.node(game, "grandchild", child);
        game.entity_mut(a).despawn_children();
        assert_eq!(enabled(game), "a b parent");
    }

    fn an_observer_can_rescue_a_descendant(game, storage) {
        let (parent, [sword, hand]) = storage.family(game, ["sword", "hand"]);
        game.entity_mut(hand).observe(move |_: On<Despawn, Name>, mut commands: Commands| {
            commands.entity(sword).remove::<ChildOf>();
        });
        game.despawn_tree(parent);
        assert_eq!(enabled(game), "sword");
    }

    fn a_disabled_entity_keeps_its_data_and_links(game, storage) {
        let [a, b, c] = storage.chain(game, ["a", "b", "c"]);
        game.set(b, Disabled);
        assert_eq!(enabled(game), "a c");
        assert_eq!(game.lookup(a, "b/c"), Some(c));
    }

    fn disabling_a_tree_hides_the_descendants_until_it_is_enabled(game, storage) {
        let [_, b, _, _] = storage.chain(game, ["a", "b", "c", "d"]);
        game.run(move |mut commands: Commands| _ = commands.entity(b).disable_tree());
        assert_eq!(enabled(game), "a");
        game.run(move |mut commands: Commands| _ = commands.entity(b).enable_tree());
        assert_eq!(enabled(game), "a b c d");
    }

    fn enabling_does_not_wake_what_was_disabled_on_its_own(game, storage) {
        let (parent, [before, during, tree, _]) = storage.family(game, ["before", "during", "tree", "plain"]);
        storage.node(game, "below_before", before);
        storage.node(game, "below_tree", tree);
        game.set(before, Disabled);
        game.entity_mut(parent).disable_tree();
        game.set(during, Disabled);
        game.entity_mut(tree).disable_tree();

        game.entity_mut(parent).enable_tree();
        assert_eq!(enabled(game), "below_before parent plain");
    }

    fn a_tree_enabled_inside_a_disabled_one_wakes_with_it(game, storage) {
        let [a, b, _] = storage.chain(game, ["a", "b", "c"]);
        game.entity_mut(b).disable_tree();
        game.entity_mut(a).disable_tree();
        game.entity_mut(b).enable_tree();
        assert_eq!(enabled(game), "");
        game.entity_mut(a).enable_tree();
        assert_eq!(enabled(game), "a b c");
    }
}
