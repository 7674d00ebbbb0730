//! Poses the parts of an instance that are entities, such as the bones above a torch's light.
//!
//! In a folded instance each gets a copy of the root's playback, by which the renderer also poses
//! what it carries.

use bevy_animation::{AnimatedBy, AnimationTargetId};
use bevy_ecs::{prelude::*, system::SystemState};
use bevy_lineage_hierarchy::internal::{ancestors, subtree};
use bevy_lineage_model::internal::{ClipPose, Fields, Playback, Poses, TrackId};
use bevy_lineage_prefab::{
    IsA, Prefab,
    internal::{Carrier, author_of, base_of, is_part},
};
use bevy_transform::components::Transform;

use crate::{
    ClipPlayer,
    graphs::{self, Followed},
    held::HeldPose,
};

/// On a part with a copy of a graph's playback. Bevy moves the part itself.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(crate) struct MovedByBevy;

/// Whether an entity has a playback of its own, and not a copy.
pub(crate) fn is_player(entity: EntityRef) -> bool {
    entity.contains::<ClipPlayer>()
        || entity.contains::<Followed>()
        || entity.contains::<HeldPose>()
}

/// A player and the entities below it that no other player governs. The player comes first.
pub(crate) fn governed(world: &World, root: Entity) -> Vec<Entity> {
    let is_governed = |entity| {
        let is_other_instance = world.get::<IsA>(entity).is_some() && !is_part(world, entity);
        entity == root || (!world.get_entity(entity).is_ok_and(is_player) && !is_other_instance)
    };
    let mut all = subtree(world, root, is_governed);
    all.retain(|&entity| is_governed(entity));
    all
}

/// The target of a track, unless that is folded.
pub(crate) fn entity_of(world: &World, root: Entity, track: TrackId) -> Option<Entity> {
    let is_target = |it: &AnimationTargetId| it.0.as_u128() == track;
    (governed(world, root).into_iter()).find(|&it| world.get(it).is_some_and(is_target))
}

/// The entity with the playback that moves a part.
pub(crate) fn player_above(world: &World, part: Entity) -> Option<Entity> {
    let mut line = core::iter::once(part).chain(ancestors(world, part));
    line.find(|&it| world.get_entity(it).is_ok_and(is_player) || !is_part(world, it))
}

/// Where a part is at rest.
pub(crate) fn rest_of(world: &World, part: Entity) -> Option<Transform> {
    world.get(world.get::<IsA>(part)?.0).copied()
}

/// Whether the prefab of a part says which player moves it.
pub(crate) fn inherits_player(world: &World, part: Entity) -> bool {
    (base_of(world, part).zip(world.component_id::<AnimatedBy>()))
        .is_some_and(|(base, id)| author_of(world, base, id).is_some())
}

/// `None` too if the game has taken a bone's `AnimatedBy` away, in order to move it itself.
pub(crate) fn track_of(world: &World, part: Entity) -> Option<TrackId> {
    let track = world.get::<AnimationTargetId>(part)?.0.as_u128();
    (world.get::<AnimatedBy>(part).is_some() || !inherits_player(world, part)).then_some(track)
}

/// The held fields of a part that the game has not written.
fn untouched(playback: &Playback, track: TrackId, place: Transform, rest: Transform) -> Fields {
    let held = playback.held_on(track);
    held.only(Fields::alike(place, rest) | Fields::alike(place, held.over(place)))
        .fields()
}

/// A part's `place`, less what a playback has done to it. What the game has set stays.
pub(crate) fn undo(
    playback: &Playback,
    track: TrackId,
    place: Transform,
    rest: Transform,
) -> Transform {
    (playback.played_fields(track) | untouched(playback, track, place, rest))
        .of(rest)
        .over(place)
}

fn hold(playback: &Playback, track: TrackId, place: Transform, rest: Transform) -> Transform {
    (playback
        .held_on(track)
        .only(untouched(playback, track, place, rest)))
    .over(place)
}

/// Gives the entities below a player that carry folded parts its playback. Without one they rest.
pub(crate) fn share_playback(world: &mut World, root: Entity, playback: Option<&Playback>) {
    let is_moved_by_bevy = world.get::<Followed>(root).is_some();
    for &part in &governed(world, root)[1..] {
        let rest = rest_of(world, part);
        let mut part = world.entity_mut(part);
        let playback = playback.filter(|_| part.contains::<Carrier>());
        let track = part.get::<AnimationTargetId>().map(|it| it.0.as_u128());
        if let Some(((track, &place), rest)) = track.zip(part.get()).zip(rest) {
            let place = match (
                playback.filter(|it| !it.layers.is_empty() || it.held.is_some()),
                part.get(),
            ) {
                (Some(new), _) => hold(new, track, place, rest),
                (None, Some(old)) if part.contains::<Carrier>() => undo(old, track, place, rest),
                (None, _) => place,
            };
            part.get_mut::<Transform>()
                .map(|mut it| it.set_if_neq(place));
        }
        let Some(playback) = playback else {
            part.remove::<(Playback, ClipPose, MovedByBevy)>();
            continue;
        };
        part.insert((playback.clone(), ClipPose(rest.unwrap_or_default())));
        if is_moved_by_bevy {
            part.insert(MovedByBevy);
        } else {
            part.remove::<MovedByBevy>();
        }
    }
}

/// Puts the entities that a player governs where its playback has them.
pub(crate) fn pose(world: &mut World, root: Entity) -> Option<()> {
    let playback = world.get::<Playback>(root)?.clone();
    let now = world.get_resource::<Poses>()?.now;
    for part in governed(world, root) {
        let (track, rest) = (track_of(world, part), rest_of(world, part));
        if let Some((track, mut place)) = track.zip(world.get_mut::<Transform>(part)) {
            let held = (rest.filter(|_| part != root))
                .map_or(*place, |it| hold(&playback, track, *place, it));
            place.set_if_neq(playback.played(track, now).over(held));
        }
    }
    Some(())
}

/// Brings the entities below a player up to date, when there are others than before.
pub(crate) fn take_in_parts(world: &mut World, root: Entity) -> Option<()> {
    let playback = world.get::<Playback>(root)?.clone();
    share_playback(world, root, Some(&playback));
    if world.get::<Followed>(root).is_some() {
        graphs::wire(world, root);
    }
    pose(world, root)
}

/// Poses the parts that have just become entities below `carrier`, in a folded instance.
pub(crate) fn after_keeping(world: &mut World, carrier: Entity) {
    player_above(world, carrier).and_then(|root| take_in_parts(world, root));
}

/// A root has no `ClipPose`.
type Posed = (
    &'static Playback,
    &'static AnimationTargetId,
    &'static IsA,
    &'static mut Transform,
    Option<&'static mut ClipPose>,
);

pub(crate) fn pose_staying_parts(
    mut parts: Query<
        Posed,
        (
            With<Carrier>,
            Without<Followed>,
            Without<MovedByBevy>,
            Without<Prefab>,
        ),
    >,
    prefabs: Query<&Transform, With<Prefab>>,
    poses: If<Res<Poses>>,
) {
    if parts.is_empty() {
        return;
    }
    parts
        .par_iter_mut()
        .for_each(|(playback, target, base, mut place, posed)| {
            let track = target.0.as_u128();
            let channels = playback.played(track, poses.now);
            place.set_if_neq(channels.over(*place));
            if let Some((mut posed, &rest)) = posed.zip(prefabs.get(base.0).ok()) {
                posed.0 = channels.over(playback.held_on(track).over(rest));
            }
        });
}

/// Notes what Bevy has made of the parts that it moves, by which a write of the game's is told.
pub(crate) fn note_bevys_poses(world: &mut World, state: &mut SystemState<BevysPoses>) {
    let Ok((parts, prefabs)) = state.get_mut(world) else {
        return;
    };
    for (playback, target, base, &place, mut posed) in parts {
        let (track, rest) = (target.0.as_u128(), *prefabs.get(base.0).unwrap_or(&place));
        posed.0 = playback
            .played_fields(track)
            .of(place)
            .over(playback.held_on(track).over(rest));
    }
}

type BevysPoses = (
    Query<
        'static,
        'static,
        (
            &'static Playback,
            &'static AnimationTargetId,
            &'static IsA,
            &'static Transform,
            &'static mut ClipPose,
        ),
        With<MovedByBevy>,
    >,
    Query<'static, 'static, &'static Transform, With<Prefab>>,
);
