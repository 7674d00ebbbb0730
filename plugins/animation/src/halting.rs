//! Finds the players that have been disabled or enabled. Bevy's stand still in between, and so do ours.

use bevy_ecs::{archetype::ArchetypeEntity, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_prefab::Prefab;

use crate::{ClipPlayer, graphs::Followed};

/// On a player that has been stopped because it is disabled.
#[derive(Component)]
#[component(clone_behavior = Ignore, storage = "SparseSet")]
pub(crate) struct Halted;

pub(crate) fn is_disabled(entity: EntityRef, world: &World) -> bool {
    (world.resource::<DefaultQueryFilters>().disabling_ids()).any(|id| entity.contains_id(id))
}

/// The players that are disabled and not [`Halted`], or the other way round.
pub(crate) fn switched(world: &World) -> impl Iterator<Item = Entity> {
    let players = [
        world.component_id::<ClipPlayer>(),
        world.component_id::<Followed>(),
    ];
    let index = world.archetypes().component_index();
    let ids = players
        .into_iter()
        .filter_map(|id| index.get(&id?))
        .flat_map(|it| it.keys());
    let all = ids.map(|&id| world.archetypes()[id].entities());
    let is_switched = |entities: &&[ArchetypeEntity]| {
        entities
            .first()
            .map(|it| world.entity(it.id()))
            .is_some_and(|first| {
                !first.contains::<Prefab>()
                    && first.contains::<Halted>() != is_disabled(first, world)
            })
    };
    all.filter(is_switched).flatten().map(|it| it.id())
}
