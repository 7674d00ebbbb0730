//! What an entity has only because it is played, so that folding loses nothing with it and a save
//! leaves it out.

use core::any::TypeId;

use bevy_animation::{
    AnimatedBy, AnimationPlayer, graph::AnimationGraphHandle, transition::AnimationTransitions,
};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_model::internal::Playback;
use bevy_transform::components::Transform;

use crate::{
    ClipPlayer,
    graphs::{Followed, has_games_graph},
    halting::Halted,
    handover::HandedOver,
    staying::{MovedByBevy, inherits_player, is_player, rest_of, track_of, undo},
};

/// Whether an entity has a component, or its present value, only because a player is above it.
pub(crate) fn is_derived(world: &World, entity: Entity, id: ComponentId) -> bool {
    let type_id = world
        .components()
        .get_info(id)
        .and_then(|info| info.type_id());
    let is = |other| type_id == Some(other);
    let line = || {
        core::iter::once(entity)
            .chain(ancestors(world, entity))
            .map(|it| world.entity(it))
    };
    let root = || line().find(|&it| is_player(it) || it.contains::<HandedOver>());
    if is(TypeId::of::<Transform>()) {
        (track_of(world, entity).is_some())
            && root().is_some_and(|root| {
                root.id() != entity && is_player(root) && is_only_posed(world, root, entity)
            })
    } else if is(TypeId::of::<AnimationGraphHandle>()) {
        world.get::<AnimationGraphHandle>(entity).is_some()
            && !has_games_graph(world, world.entity(entity))
    } else if is(TypeId::of::<AnimationPlayer>()) || is(TypeId::of::<AnimationTransitions>()) {
        // With a graph of the game's, it plays what the game has told it to.
        let is_ours =
            |root: EntityRef| root.contains::<ClipPlayer>() || root.contains::<HandedOver>();
        root().is_some_and(is_ours) && !has_games_graph(world, world.entity(entity))
    } else if is(TypeId::of::<AnimatedBy>()) {
        let player = world.get::<AnimatedBy>(entity).map(|it| it.0);
        root().is_some_and(|root| {
            !inherits_player(world, entity)
                || (root.contains::<Followed>() && player == Some(root.id()))
        })
    } else {
        is(TypeId::of::<Playback>())
            || is(TypeId::of::<Followed>())
            || is(TypeId::of::<Halted>())
            || is(TypeId::of::<MovedByBevy>())
    }
}

/// Whether a part differs from its rest pose only by what its player has done to it.
fn is_only_posed(world: &World, root: EntityRef, part: Entity) -> bool {
    let check = || {
        let rest = rest_of(world, part)?;
        Some(undo(root.get()?, track_of(world, part)?, *world.get(part)?, rest) == rest)
    };
    check() == Some(true)
}
