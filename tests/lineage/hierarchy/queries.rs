use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::Storage;
use crate::fixture::*;

#[derive(Component)]
#[component(storage = "SparseSet")]
struct Stunned;

fn squad(
    game: &mut Game,
    storage: Storage,
    healths: std::ops::Range<u32>,
) -> (Entity, Vec<Entity>) {
    let parent = storage.node(game, "squad", None);
    (
        parent,
        healths
            .map(|health| game.add((Health(health), ChildOf(parent))))
            .collect(),
    )
}

under_both_storages! {
    fn the_children_of_one_parent_come_with_their_components(game, storage) {
        let (parent, children) = squad(game, storage, 0..4);
        squad(game, storage, 10..14);
        game.set(children[1], Speed(1));
        let found = game.run(move |mut query: ChildQuery<&mut Health, Without<Speed>>| {
            query.for_each(parent, |mut health| health.0 += 100);
            query.iter(parent).map(|health| health.0).collect::<Vec<_>>()
        });
        assert_eq!(found, [100, 102, 103]);
    }

    fn grouped_children_come_as_slices(game, storage) {
        let (parent, children) = squad(game, storage, 0..50);
        let (_, others) = squad(game, storage, 0..50);
        game.set(children[7], Speed(1));
        game.update();
        game.clear_trackers();

        let mut lengths = game.run(move |mut query: ChildQuery<(&mut Health, Option<&Speed>)>| {
            let mut lengths = Vec::new();
            query.for_each_slice(parent, |entities, (healths, speeds)| {
                assert!(speeds.is_none() || entities.len() == 1);
                lengths.push(healths.len());
                healths.iter_mut().for_each(|health| health.0 += 100);
            });
            lengths
        });
        lengths.sort();
        assert_eq!(lengths, if storage == Storage::Grouped { vec![1, 49] } else { vec![1; 50] });
        let changed = |entity: &Entity| game.entity(*entity).get_ref::<Health>().unwrap().is_changed();
        assert!(children.iter().all(changed) && !others.iter().any(changed));
        assert!((100..).zip(children).all(|(health, child)| game.own(child) == Some(Health(health))));
    }

    fn slices_follow_a_reparenting_at_once_and_honour_sparse_filters(game, storage) {
        let (parent, children) = squad(game, storage, 0..4);
        let (other, newcomers) = squad(game, storage, 10..12);
        game.set(children[0], ChildOf(other));
        game.set(newcomers[0], ChildOf(parent));
        game.set(children[1], Stunned);

        let sums = game.run(move |mut all: ChildQuery<&Health>, mut awake: ChildQuery<&Health, Without<Stunned>>| {
            let mut sums = [0; 2];
            all.for_each_slice(parent, |_, healths| sums[0] += healths.iter().map(|health| health.0).sum::<u32>());
            awake.for_each_slice(parent, |_, healths| sums[1] += healths.iter().map(|health| health.0).sum::<u32>());
            sums
        });
        assert_eq!(sums, [16, 15]);
    }

    fn up_finds_the_nearest_ancestor_that_owns_or_inherits(game, storage) {
        let [a, b, c, d] = storage.chain(game, ["a", "b", "c", "d"]);
        let prefab = game.prefab(Attack(2));
        game.set(a, Attack(1));
        game.set(d, Attack(4));
        let system = game.register_system(move |up: Up<Shared<Attack>>| {
            [up.get(d), up.get_self_or_up(d), up.get(a)].map(|found| found.map(|(holder, attack)| (holder, attack.0)))
        });
        assert_eq!(game.run_system(system).unwrap(), [Some((a, 1)), Some((d, 4)), None]);

        game.set(b, IsA(prefab));
        assert_eq!(game.run_system(system).unwrap()[0], Some((b, 2)));
        game.set(c, ChildOf(a));
        assert_eq!(game.run_system(system).unwrap()[0], Some((a, 1)));
    }

    fn a_cascade_hands_values_down_past_entities_that_lack_them(game, storage) {
        // Spawned deepest first, so that no table is in depth order.
        let [d, gap, b, a] = ["d", "gap", "b", "a"].map(|name| storage.node(game, name, None));
        [(d, gap), (gap, b), (b, a)].into_iter().for_each(|(child, parent)| game.set(child, ChildOf(parent)));
        [(d, 100), (b, 10), (a, 1)].into_iter().for_each(|(entity, health)| game.set(entity, Health(health)));

        game.run(|mut cascade: Cascade<&mut Health>| {
            cascade.for_each(|parent, mut health| health.0 += parent.map_or(0, |parent| parent.0));
        });
        assert_eq!([a, b, d].map(|entity| game.own::<Health>(entity).unwrap().0), [1, 11, 111]);
    }

    fn a_reversed_cascade_sums_values_up(game, storage) {
        let (parent, children) = squad(game, storage, 1..4);
        game.set(parent, Health(0));
        game.add((Health(10), ChildOf(children[0])));

        game.run(|mut cascade: Cascade<&mut Health>| {
            cascade.for_each_rev(|parent, health| parent.into_iter().for_each(|parent| parent.0 += health.0));
        });
        assert_eq!(game.own(parent), Some(Health(16)));
    }

    fn a_cascade_goes_by_depth_across_trees_and_storages(game, storage) {
        storage.chain(game, ["a", "b", "c"]);
        storage.other().chain(game, ["x", "y", "z"]);
        let depths = game.run(|mut cascade: Cascade<Entity, With<Name>>, hierarchy: Hierarchy| {
            let mut depths = Vec::new();
            cascade.for_each(|_, entity| depths.extend(hierarchy.depth(entity)));
            depths
        });
        assert_eq!(depths, [0, 0, 1, 1, 2, 2]);
    }
}
