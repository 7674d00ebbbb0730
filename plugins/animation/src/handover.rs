//! Has Bevy's `AnimationPlayer` carry on with a clip where the parts are entities, and takes it
//! back.

use alloc::sync::Arc;
use core::{any::TypeId, time::Duration};

use bevy_animation::{
    AnimatedBy, AnimationClip, AnimationPlayer, AnimationTargetId, RepeatAnimation,
    graph::{AnimationGraph, AnimationGraphHandle, AnimationNodeIndex, AnimationNodeType},
    transition::AnimationTransitions,
};
use bevy_asset::{AssetId, Assets, Handle};
use bevy_ecs::{component::ComponentId, entity_disabling::Disabled, prelude::*};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_model::internal::{Motion, Playback, Poses, Run};
use bevy_lineage_prefab::internal::{author_of, base_of};
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;

use crate::{
    ClipPlayer,
    clips::ClipId,
    staying::{governed, rest_of, share_playback, undo},
};

/// Bevy applies a new graph only from the frame after the one in which it is announced.
const BRIDGED_FRAMES: u32 = 2;

/// On a player whose clip Bevy plays.
#[derive(Component)]
#[component(clone_behavior = Ignore, storage = "SparseSet")]
pub(crate) struct HandedOver {
    /// The entities that have been given the graph.
    players: Vec<Entity>,
    graph: AssetId<AnimationGraph>,
    /// The motions of the graph's clips, which tell the fields that Bevy writes.
    motions: Vec<Arc<Motion>>,
}

#[derive(Resource, Default)]
pub(crate) struct Graphs {
    /// By the main clip and the one that fades out. The players keep them alive.
    known: HashMap<[Option<ClipId>; 2], AssetId<AnimationGraph>>,
    /// The players that we still pose ourselves, each with the frames that are left of that.
    bridged: Vec<(Entity, u32)>,
}

/// A graph of one clip or two, with the node of each.
fn graph_of(
    world: &mut World,
    clips: [Option<Handle<AnimationClip>>; 2],
) -> Option<(Handle<AnimationGraph>, Vec<AnimationNodeIndex>)> {
    let key = clips.each_ref().map(|clip| clip.as_ref().map(Handle::id));
    let (graph, nodes) = AnimationGraph::from_clips(clips.into_iter().flatten());
    let handle = world.try_resource_scope(|world, mut assets: Mut<Assets<AnimationGraph>>| {
        let known = &mut world.get_resource_or_init::<Graphs>().into_inner().known;
        known
            .get(&key)
            .and_then(|&id| assets.get_strong_handle(id))
            .unwrap_or_else(|| {
                known.retain(|_, &mut id| assets.contains(id));
                let handle = assets.add(graph);
                known.insert(key, handle.id());
                handle
            })
    })?;
    Some((handle, nodes))
}

pub(crate) fn after_unfolding(world: &mut World, root: Entity) {
    if let Some(playback) = world.get::<Playback>(root).cloned() {
        share_playback(world, root, Some(&playback));
        hand_over(world, root);
    }
}

/// Poses the entities below a player, and sets Bevy up to go on from there.
pub(crate) fn hand_over(world: &mut World, root: Entity) -> Option<()> {
    let (mut playback, player) = (
        world.get::<Playback>(root)?.clone(),
        world.get::<ClipPlayer>(root)?,
    );
    playback.advance_to(world.get_resource::<Poses>()?.now.max(playback.since));
    let Some(main) = &playback.main else {
        return release(world, root);
    };
    let former = if playback.former_weight > 0.0 {
        playback.former.as_ref()
    } else {
        None
    };
    let clips = [
        Some(player.clip().clone()),
        former.and(player.former_clip.clone()),
    ];
    // Bevy would fire the events at the end of a clip that has ended once more.
    let (speed, is_paused) = (player.speed(), player.is_paused() || player.ended);
    let has_yielded = player.yielded;
    let players = find_players(world, root);
    players.first()?;
    if has_yielded {
        let (graph, motions) = (AssetId::invalid(), playback.motions().cloned().collect());
        world.entity_mut(root).insert(HandedOver {
            players,
            graph,
            motions,
        });
        return Some(());
    }
    pose(world, root);

    let (graph, nodes) = graph_of(world, clips)?;
    let (mut bevys, mut transitions) = (AnimationPlayer::default(), AnimationTransitions::new());
    let mut start = |node, run: &Run, weight, fade| {
        let repeat = if run.repeats {
            RepeatAnimation::Forever
        } else {
            RepeatAnimation::Never
        };
        let active = transitions.play(&mut bevys, node, fade);
        (active
            .set_seek_time(run.position as f32)
            .set_speed(run.speed))
        .set_repeat(repeat)
        .set_weight(weight);
    };
    if let Some((&node, run)) = nodes.get(1).zip(former) {
        start(node, run, playback.former_weight, Duration::ZERO);
    }
    let fade = Duration::try_from_secs_f32(playback.fade_rate.recip()).unwrap_or_default();
    start(nodes[0], main, 1.0, fade);
    if is_paused {
        bevys.play(nodes[0]).set_speed(speed).pause();
    }
    for &player in &players {
        let handle = AnimationGraphHandle(graph.clone());
        (world.get_entity_mut(player).ok()?).insert((bevys.clone(), transitions.clone(), handle));
    }
    let (graph, motions) = (graph.id(), playback.motions().cloned().collect());
    (world.get_entity_mut(root).ok()?).insert(HandedOver {
        players,
        graph,
        motions,
    });
    (world.resource_mut::<Graphs>().bridged).push((root, BRIDGED_FRAMES));
    Some(())
}

/// Whether the prefab of a part says which player moves it.
fn inherits_player(world: &World, part: Entity) -> bool {
    (base_of(world, part).zip(world.component_id::<AnimatedBy>()))
        .is_some_and(|(base, id)| author_of(world, base, id).is_some())
}

/// Whether the game has taken a bone's `AnimatedBy` away, in order to move it itself.
fn is_cut_loose(world: &World, part: Entity) -> bool {
    world.get::<AnimatedBy>(part).is_none() && inherits_player(world, part)
}

/// The entities whose `AnimationPlayer` moves the targets below a root. A target that names none
/// gets the root.
fn find_players(world: &mut World, root: Entity) -> Vec<Entity> {
    let mut players = Vec::new();
    for &part in &governed(world, root)[1..] {
        if world.get::<AnimationTargetId>(part).is_some() && !is_cut_loose(world, part) {
            let mut part = world.entity_mut(part);
            players.push(part.entry().or_insert(AnimatedBy(root)).get().0);
        }
    }
    players.sort_unstable();
    players.dedup();
    players
}

pub(crate) fn pose(world: &mut World, root: Entity) -> Option<()> {
    let (playback, now) = (
        world.get::<Playback>(root)?.clone(),
        world.get_resource::<Poses>()?.now,
    );
    // The clips that Bevy has played so far may have moved what the present ones do not.
    let earlier = world
        .get::<HandedOver>(root)
        .map(|it| it.motions.clone())
        .unwrap_or_default();
    for &part in &governed(world, root)[1..] {
        let track = world
            .get::<AnimationTargetId>(part)
            .filter(|_| !is_cut_loose(world, part))
            .map(|it| it.0.as_u128());
        let rest = rest_of(world, part);
        if let Some((track, mut place)) = track.zip(world.get_mut::<Transform>(part)) {
            let unmoved = undo(&earlier, track, *place, rest.unwrap_or(*place));
            place.set_if_neq(playback.sample(track, now).over(unmoved));
        }
    }
    Some(())
}

pub(crate) fn is_bridging(world: &World) -> bool {
    (world.get_resource::<Graphs>()).is_some_and(|graphs| !graphs.bridged.is_empty())
}

/// Poses those that have just been handed over, so that they do not stand still for a frame.
pub(crate) fn bridge(world: &mut World) {
    let mut bridged = core::mem::take(&mut world.get_resource_or_init::<Graphs>().bridged);
    bridged.retain_mut(|(root, frames)| {
        *frames -= 1;
        is_as_handed(world, *root) && pose(world, *root).is_some() && *frames > 0
    });
    world.resource_mut::<Graphs>().bridged = bridged;
}

/// Whether the game has left Bevy's players running with our graph.
fn is_as_handed(world: &World, root: Entity) -> bool {
    world.get::<HandedOver>(root).is_some_and(|handed| {
        handed.players.iter().all(|&player| {
            has_graph(world, player, handed.graph)
                && world
                    .get::<AnimationPlayer>(player)
                    .is_some_and(|it| !it.all_paused())
        })
    })
}

fn has_graph(world: &World, player: Entity, graph: AssetId<AnimationGraph>) -> bool {
    (world.get::<AnimationGraphHandle>(player)).is_some_and(|it| it.id() == graph)
}

/// Whether the game has given one of Bevy's players a graph of its own in place of ours.
pub(crate) fn has_yielded(world: &World, root: Entity) -> bool {
    world.get::<HandedOver>(root).is_some_and(|handed| {
        let mut graphs = handed
            .players
            .iter()
            .filter_map(|&it| world.get::<AnimationGraphHandle>(it));
        graphs.any(|it| it.id() != handed.graph)
    })
}

/// Stops Bevy's players, unless the game has given them another graph. The pose stays as it is.
pub(crate) fn release(world: &mut World, root: Entity) -> Option<()> {
    let handed = world.get_entity_mut(root).ok()?.take::<HandedOver>()?;
    for player in handed.players {
        if has_graph(world, player, handed.graph) {
            let mut player = world.entity_mut(player);
            player.remove::<(AnimationGraphHandle, AnimationTransitions)>();
            player.insert(AnimationPlayer::default());
        }
    }
    Some(())
}

/// Lets a player go on from where Bevy is, which the game may have changed.
pub(crate) fn take_back(world: &mut World, root: Entity) {
    if let Some((present, mut own)) =
        as_bevy_plays(world, root).zip(world.get_mut::<ClipPlayer>(root))
    {
        *own = present;
    }
    release(world, root);
}

/// A player that has been handed over, with the time and the settings that Bevy has by now.
pub(crate) fn as_bevy_plays(world: &World, root: Entity) -> Option<ClipPlayer> {
    // What the game has said since the last frame is newer than what Bevy plays.
    let (handed, own) = (
        world.get::<HandedOver>(root)?,
        world.get::<ClipPlayer>(root)?,
    );
    own.has_led_to(world.get(root)?).then_some(())?;
    let graph = world
        .get_resource::<Assets<AnimationGraph>>()?
        .get(handed.graph)?;
    let is_main = |node| matches!(graph.get(node).map(|it| &it.node_type), Some(AnimationNodeType::Clip(clip)) if clip == own.clip());
    let playing = world
        .get::<AnimationPlayer>(*handed.players.first()?)?
        .playing_animations();
    let (_, &active) = playing.filter(|it| is_main(*it.0)).min_by_key(|it| it.0)?;
    // Bevy's player is paused at the end of a clip, and stands still on a disabled entity.
    if own.ended && (active.is_paused() || world.get::<Disabled>(root).is_some()) {
        return None;
    }
    let mut own = own.clone();
    own.seek_to(active.seek_time()).set_speed(active.speed());
    own.set_once(active.repeat_mode() != RepeatAnimation::Forever);
    if active.is_paused() {
        own.pause()
    } else {
        own.resume()
    };
    Some(own)
}

/// Whether an entity has a component, or its present value, only because a player is above it.
pub(crate) fn is_derived(world: &World, entity: Entity, id: ComponentId) -> bool {
    let type_id = world
        .components()
        .get_info(id)
        .and_then(|info| info.type_id());
    let root = || {
        core::iter::once(entity)
            .chain(ancestors(world, entity))
            .find(|&it| {
                world.get::<ClipPlayer>(it).is_some() || world.get::<HandedOver>(it).is_some()
            })
    };
    let has_our_graph =
        |root| (world.get::<HandedOver>(root)).is_some_and(|it| has_graph(world, entity, it.graph));
    let is = |other| type_id == Some(other);
    if is(TypeId::of::<Transform>()) {
        let track = world
            .get::<AnimationTargetId>(entity)
            .filter(|_| !is_cut_loose(world, entity))
            .map(|it| it.0.as_u128());
        track.is_some_and(|track| {
            root().is_some_and(|root| {
                root != entity
                    && world.get::<ClipPlayer>(root).is_some()
                    && is_only_posed(world, root, entity, track)
            })
        })
    } else if is(TypeId::of::<AnimationGraphHandle>()) {
        root().is_some_and(has_our_graph)
    } else if is(TypeId::of::<AnimationPlayer>()) || is(TypeId::of::<AnimationTransitions>()) {
        // With a graph of the game's, it plays what the game has told it to.
        root().is_some_and(|root| {
            has_our_graph(root) || world.get::<AnimationGraphHandle>(entity).is_none()
        })
    } else {
        is(TypeId::of::<Playback>())
            || (is(TypeId::of::<AnimatedBy>())
                && root().is_some()
                && !inherits_player(world, entity))
    }
}

/// Whether a part differs from its rest pose only in the fields that the clips of its player set.
fn is_only_posed(world: &World, root: Entity, part: Entity, track: u128) -> bool {
    let handed = world
        .get::<HandedOver>(root)
        .into_iter()
        .flat_map(|it| &it.motions);
    let motions = handed.chain(
        world
            .get::<Playback>(root)
            .into_iter()
            .flat_map(Playback::motions),
    );
    (world.get(part).zip(rest_of(world, part)))
        .is_some_and(|(&place, rest)| undo(motions, track, place, rest) == rest)
}
