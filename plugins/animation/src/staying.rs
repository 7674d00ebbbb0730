//! Poses the parts of a folded instance that stay entities, such as the bones above a torch's
//! light.
//!
//! Each gets a copy of the root's playback, by which the renderer also poses what it carries.

use alloc::sync::Arc;

use bevy_animation::AnimationTargetId;
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::{ancestors, subtree};
use bevy_lineage_model::internal::{ClipPose, Motion, Playback, Poses};
use bevy_lineage_prefab::{
    IsA, Prefab,
    internal::{Carrier, is_part},
};
use bevy_transform::components::Transform;

use crate::ClipPlayer;

/// A player and the entities below it that no other player governs. The player comes first.
pub(crate) fn governed(world: &World, root: Entity) -> Vec<Entity> {
    let is_governed = |entity| {
        let is_other_instance = world.get::<IsA>(entity).is_some() && !is_part(world, entity);
        entity == root || (world.get::<ClipPlayer>(entity).is_none() && !is_other_instance)
    };
    let mut all = subtree(world, root, is_governed);
    all.retain(|&entity| is_governed(entity));
    all
}

/// Where a part is at rest.
pub(crate) fn rest_of(world: &World, part: Entity) -> Option<Transform> {
    world.get(world.get::<IsA>(part)?.0).copied()
}

/// Gives the entities below a player that carry folded parts its playback.
pub(crate) fn share_playback(world: &mut World, root: Entity, playback: Option<&Playback>) {
    for &part in &governed(world, root)[1..] {
        let rest = rest_of(world, part);
        let mut part = world.entity_mut(part);
        let track = part.get::<AnimationTargetId>().map(|it| it.0.as_u128());
        // The next motion may have no track for it.
        if let Some(((old, track), (&place, rest))) =
            (part.get::<Playback>().zip(track)).zip(part.get().zip(rest))
        {
            let place = undo(old.motions(), track, place, rest);
            part.get_mut::<Transform>()
                .map(|mut it| it.set_if_neq(place));
        }
        match playback {
            Some(playback) if part.contains::<Carrier>() => {
                part.insert((playback.clone(), ClipPose(rest.unwrap_or_default())))
            }
            _ => part.remove::<(Playback, ClipPose)>(),
        };
    }
}

/// Poses the parts that have just become entities below `carrier`, in a folded instance.
pub(crate) fn after_keeping(world: &mut World, carrier: Entity) {
    let mut line = core::iter::once(carrier).chain(ancestors(world, carrier));
    let root = line.find(|&it| world.get::<ClipPlayer>(it).is_some() || !is_part(world, it));
    drop(line);
    if let Some((root, playback)) =
        root.and_then(|it| Some((it, world.get::<Playback>(it)?.clone())))
    {
        share_playback(world, root, Some(&playback));
        crate::handover::pose(world, root);
    }
}

/// A part's `place`, less what some motions have done to it. What the game has set stays.
pub(crate) fn undo<'a>(
    motions: impl IntoIterator<Item = &'a Arc<Motion>>,
    track: u128,
    place: Transform,
    rest: Transform,
) -> Transform {
    (motions.into_iter()).fold(place, |place, motion| motion.undo(track, place, rest))
}

pub(crate) fn moves(playback: &Playback, track: u128) -> bool {
    playback.motions().any(|motion| motion.moves(track))
}

pub(crate) fn pose_staying_parts(
    mut parts: Query<
        (
            &Playback,
            &AnimationTargetId,
            &IsA,
            &mut Transform,
            &mut ClipPose,
        ),
        (Without<ClipPlayer>, Without<Prefab>),
    >,
    prefabs: Query<&Transform, With<Prefab>>,
    poses: If<Res<Poses>>,
) {
    if parts.is_empty() {
        return;
    }
    parts
        .par_iter_mut()
        .for_each(|(playback, target, base, mut place, mut posed)| {
            if moves(playback, target.0.as_u128()) {
                let rest = prefabs.get(base.0).copied().unwrap_or(*place);
                let faded = playback.former.iter().map(|run| &run.motion);
                let unmoved = undo(faded, target.0.as_u128(), *place, rest);
                let channels = playback.sample(target.0.as_u128(), poses.now);
                place.set_if_neq(channels.over(unmoved));
                posed.0 = channels.over(rest);
            }
        });
}
