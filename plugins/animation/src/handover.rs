//! Has Bevy's `AnimationPlayer` carry on with a clip where the parts are entities, and takes it
//! back.

use core::time::Duration;

use bevy_animation::{
    AnimatedBy, AnimationClip, AnimationPlayer, RepeatAnimation,
    graph::{AnimationGraph, AnimationGraphHandle, AnimationNodeIndex, AnimationNodeType},
    transition::AnimationTransitions,
};
use bevy_asset::{AssetId, Assets, Handle};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Playback, Poses};
use bevy_platform::collections::{HashMap, HashSet};

use crate::{
    ClipPlayer,
    clips::ClipId,
    graphs::Followed,
    halting::Halted,
    held::{self, HeldPose},
    staying::{governed, pose, take_in_parts, track_of},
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
}

#[derive(Resource, Default)]
pub(crate) struct Graphs {
    /// By their clips. The players keep them alive.
    known: HashMap<Vec<ClipId>, AssetId<AnimationGraph>>,
    ids: HashSet<AssetId<AnimationGraph>>,
    /// Those that Bevy does not know yet in this frame.
    new: Vec<AssetId<AnimationGraph>>,
    /// The players that we still pose ourselves, each with the frames that are left of that.
    bridged: Vec<(Entity, u32)>,
}

impl Graphs {
    pub(crate) fn has(&self, graph: AssetId<AnimationGraph>) -> bool {
        self.ids.contains(&graph)
    }
}

/// A graph of some clips, with the node of each.
fn graph_of(
    world: &mut World,
    clips: Vec<Handle<AnimationClip>>,
) -> Option<(Handle<AnimationGraph>, Vec<AnimationNodeIndex>)> {
    let key = Vec::from_iter(clips.iter().map(Handle::id));
    let (graph, nodes) = AnimationGraph::from_clips(clips);
    let handle = world.try_resource_scope(|world, mut assets: Mut<Assets<AnimationGraph>>| {
        let Graphs {
            known, ids, new, ..
        } = world.get_resource_or_init::<Graphs>().into_inner();
        (known.get(&key).and_then(|&id| assets.get_strong_handle(id))).unwrap_or_else(|| {
            known.retain(|_, &mut id| assets.contains(id));
            ids.retain(|&id| assets.contains(id));
            let handle = assets.add(graph);
            known.insert(key, handle.id());
            ids.insert(handle.id());
            new.push(handle.id());
            handle
        })
    })?;
    Some((handle, nodes))
}

pub(crate) fn after_unfolding(world: &mut World, root: Entity) {
    take_in_parts(world, root);
    // An observer of the new parts may have despawned it.
    let Ok(mut own) = world.get_entity_mut(root) else {
        return;
    };
    match (own.contains::<Followed>(), own.contains::<ClipPlayer>()) {
        (true, _) => {}
        (false, true) => _ = hand_over(world, root),
        // The bones now have what it held.
        (false, false) if own.contains::<HeldPose>() => _ = own.remove::<(HeldPose, Playback)>(),
        (false, false) => {}
    }
}

/// Poses the entities below a player, and sets Bevy up to go on from there.
pub(crate) fn hand_over(world: &mut World, root: Entity) -> Option<()> {
    let (player, playback) = (
        world.get::<ClipPlayer>(root)?.clone(),
        world.get::<Playback>(root)?,
    );
    let now = world.get_resource::<Poses>()?.now.max(playback.since);
    if playback.layers.is_empty() {
        return release(world, root);
    }
    let players = find_players(world, root);
    // A player that has been changed since it was followed is handed over when it has been.
    player.progress.as_ref().and(players.first())?;
    if player.yielded {
        let graph = AssetId::invalid();
        world.entity_mut(root).insert(HandedOver { players, graph });
        return Some(());
    }
    pose(world, root);

    let runs = Vec::from_iter(player.runs().filter(|it| it.1.weight_at(now) > 0.0));
    let (graph, nodes) = graph_of(world, runs.iter().map(|it| it.0.clone()).collect())?;
    let (mut bevys, mut transitions) = (AnimationPlayer::default(), AnimationTransitions::new());
    let ((main, fades), mut fade) = (runs.split_last()?, Duration::ZERO);
    let mut standing = Vec::new();
    for (index, &(clip, progress)) in fades.iter().enumerate().rev().chain([(fades.len(), main)]) {
        let own = player.fades.iter().find(|it| it.clip == *clip);
        let repeat = if progress.run.repeats {
            RepeatAnimation::Forever
        } else {
            RepeatAnimation::Never
        };
        (transitions.play(&mut bevys, nodes[index], fade))
            .set_seek_time(progress.position_at(now) as f32)
            .set_speed(own.map_or(player.speed(), |it| it.speed))
            .set_repeat(repeat)
            .set_weight(progress.weight_at(now));
        fade = own
            .and_then(|it| Duration::try_from_secs_f32(it.seconds).ok())
            .unwrap_or_default();
        // Bevy would fire the last events of a clip that has ended once more, and divide by the length
        // of a single pose.
        if player.is_paused()
            || progress.is_finished_at(now) && (own.is_some() || player.ended)
            || progress.run.motion.duration == 0.0
        {
            standing.push(nodes[index]);
        }
    }
    for node in standing {
        bevys.play(node).pause();
    }
    for &player in &players {
        let handle = AnimationGraphHandle(graph.clone());
        (world.get_entity_mut(player).ok()?).insert((bevys.clone(), transitions.clone(), handle));
    }
    let graph = graph.id();
    (world.get_entity_mut(root).ok()?).insert(HandedOver { players, graph });
    (world.resource_mut::<Graphs>().bridged).push((root, BRIDGED_FRAMES));
    Some(())
}

/// The entities whose `AnimationPlayer` moves the targets at and below a root. A target that names
/// none gets the root.
fn find_players(world: &mut World, root: Entity) -> Vec<Entity> {
    let mut players = Vec::new();
    for part in governed(world, root) {
        if track_of(world, part).is_some() {
            let player = world
                .entity_mut(part)
                .entry()
                .or_insert(AnimatedBy(root))
                .get()
                .0;
            // The root may be a bone of something else, whose player is not ours to change.
            players.extend((part != root || player == root).then_some(player));
        }
    }
    players.sort_unstable();
    players.dedup();
    players
}

pub(crate) fn is_bridging(world: &World) -> bool {
    (world.get_resource::<Graphs>()).is_some_and(|graphs| !graphs.bridged.is_empty())
}

/// Whether Bevy fires the events of a player's entities in this frame.
pub(crate) fn is_played_by_bevy(world: &World, root: Entity, needs_graph: bool) -> bool {
    let is_known = |it: &HandedOver| !world.resource::<Graphs>().new.contains(&it.graph);
    (world.get(root)).is_some_and(|it| !needs_graph || is_known(it))
}

pub(crate) fn end_frame(world: &mut World) {
    world.get_resource_or_init::<Graphs>().new.clear();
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
    held::take_from_bones(world, root);
    release(world, root);
}

/// A player that has been handed over, with the time and the settings that Bevy has by now.
pub(crate) fn as_bevy_plays(world: &World, root: Entity) -> Option<ClipPlayer> {
    // What the game has said since the last frame is newer than what Bevy plays.
    let (handed, own) = (
        world.get::<HandedOver>(root)?,
        world.get::<ClipPlayer>(root)?,
    );
    let is_halted = world.get::<Halted>(root).is_some();
    own.has_led_to(world.get(root)?, is_halted).then_some(())?;
    (own.progress.as_ref()?.run.motion.duration > 0.0).then_some(())?;
    let graph = world
        .get_resource::<Assets<AnimationGraph>>()?
        .get(handed.graph)?;
    let is_main = |node| matches!(graph.get(node).map(|it| &it.node_type), Some(AnimationNodeType::Clip(clip)) if clip == own.clip());
    let playing = world
        .get::<AnimationPlayer>(*handed.players.first()?)?
        .playing_animations();
    let (_, &active) = playing.filter(|it| is_main(*it.0)).min_by_key(|it| it.0)?;
    // Bevy's player is paused at the end of a clip, and stands still on a disabled entity.
    if own.ended && (active.is_paused() || is_halted) {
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
