//! Finds the players that have changed, and carries out what they say.

use core::time::Duration;

use bevy_animation::{AnimationClip, AnimationTargetId, graph::AnimationGraphHandle};
use bevy_asset::AssetEvent;
use bevy_ecs::{
    prelude::*,
    system::{SystemChangeTick, SystemState},
};
use bevy_lineage_model::internal::{Playback, Poses, PrefabEdits};
use bevy_lineage_prefab::{
    Prefab, PrefabEntityExt,
    internal::{Carrier, base_of, is_loading},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};
use bevy_time::{Time, Virtual};

use crate::{
    ClipPlayer, ahead,
    clips::ClipId,
    director::{Director, Frame, Outcome},
    events::Calendar,
    fits::Fit,
    graphs::{self, Followed},
    halting::{self, Halted},
    handover,
    held::{self, HeldPose},
    staying,
    swarms::Swarms,
};

#[derive(Default)]
pub(crate) struct State {
    calendar: Calendar,
    changed: Vec<Entity>,
    /// The players whose prefab is still loading.
    early: Vec<Entity>,
}

type Removals = RemovedComponents<'static, 'static, ClipPlayer>;

/// What [`play`] has left for later frames.
#[derive(Resource, Default)]
pub(crate) struct Outlook {
    edits: PrefabEdits,
    /// Whether it waits for a clip or a prefab to load.
    pub(crate) is_waiting: bool,
    pub(crate) has_other_clips_ahead: bool,
    /// Whether anything is still kept for a graph.
    pub(crate) has_plans: bool,
    swarms: Swarms,
    /// When the next event of a clip is due.
    next_event: Option<Duration>,
}

/// This is all that a player needs while it plays on.
pub(crate) fn advance_clock(time: Option<Res<Time<Virtual>>>, mut poses: If<ResMut<Poses>>) {
    let (now, delta) = time.map_or_else(Default::default, |time| (time.elapsed(), time.delta()));
    (poses.before, poses.now) = (now.saturating_sub(delta), now);
}

pub(crate) fn has_work(
    world: &World,
    ticks: SystemChangeTick,
    mut removed: RemovedComponents<ClipPlayer>,
    edits: Option<MessageReader<AssetEvent<AnimationClip>>>,
    mut changed: Local<Vec<Entity>>,
) -> bool {
    let (outlook, window) = (world.resource::<Outlook>(), ChangeWindow::from(ticks));
    let now = world.get_resource::<Poses>().map(|poses| poses.now);
    find_changed(world, window, &[], &mut changed);
    let news = changed.len() + removed.read().count() + edits.map_or(0, |mut it| it.read().count());
    reset(&mut changed);
    news > 0
        || outlook.is_waiting
        || outlook.edits.has_news(world)
        || outlook.next_event.is_some_and(|due| Some(due) <= now)
        || handover::is_bridging(world)
        || outlook.has_other_clips_ahead
        || halting::switched(world).next().is_some()
        || graphs::resumed(world).next().is_some()
        || outlook
            .swarms
            .has_work(world, window, now.unwrap_or_default())
}

pub(crate) fn play(
    world: &mut World,
    removals: &mut SystemState<Removals>,
    mut state: Local<State>,
) {
    let _span = tracing::debug_span!("play_clips").entered();
    let Some(mut poses) = world.get_resource_mut::<Poses>() else {
        return;
    };
    let frame = Frame {
        start: poses.before,
        end: poses.now,
    };
    // An instance that is unfolded below must get the pose from which Bevy goes on.
    poses.now = frame.start;
    let mut removed = Vec::new();
    if let Ok(mut removals) = removals.get(world) {
        removed.extend(removals.read());
    }
    for entity in removed {
        come_to_rest(world, entity);
    }
    world.try_resource_scope(|world, mut director: Mut<Director>| {
        director.frame = frame;
        state.follow_all(world, &mut director);
        world.resource_mut::<Poses>().now = frame.end;
        handover::bridge(world);
        state.calendar.fire(world, &mut director);
        handover::end_frame(world);
        let mut outlook = world.resource_mut::<Outlook>();
        outlook.is_waiting = !state.early.is_empty() || director.clips.any_loading();
        outlook.next_event = state.calendar.next_due();
    });
    world.flush();
}

/// For an entity that has lost its player. Bones that are entities of an unfolded one stay as they are.
fn come_to_rest(world: &mut World, entity: Entity) -> Option<()> {
    let found = world.get_entity(entity).ok()?;
    if !found.contains::<ClipPlayer>() && !found.contains::<Followed>() {
        handover::release(world, entity);
        staying::share_playback(world, entity, None);
        world
            .entity_mut(entity)
            .remove::<(Playback, HeldPose, Halted)>();
    }
    Some(())
}

fn read_tracks(world: &mut World) {
    let mut tracks = core::mem::take(&mut world.resource_mut::<Poses>().tracks);
    tracks.clear();
    for table in TableRef::having::<Prefab>(world) {
        let targets = table.column::<AnimationTargetId>().unwrap_or_default();
        let ids = targets.iter().map(|target| target.0.as_u128());
        tracks.extend(table.entities().iter().copied().zip(ids));
    }
    world.resource_mut::<Poses>().tracks = tracks;
}

/// Adds the players that have changed, have got other parts, or play one of some clips, and the
/// instances that only hold a pose and have got other parts.
fn find_changed(world: &World, window: ChangeWindow, clips: &[ClipId], changed: &mut Vec<Entity>) {
    let watched = [
        world.component_id::<ClipPlayer>(),
        world.component_id::<Children>(),
        world.component_id::<Carrier>(),
    ];
    let prefab = world.component_id::<Prefab>();
    let holding = TableRef::having::<HeldPose>(world)
        .filter(|it| it.column::<ClipPlayer>().is_none() && it.column::<Followed>().is_none());
    let tables = TableRef::having::<ClipPlayer>(world).chain(holding);
    for table in tables.filter(|it| !prefab.is_some_and(|id| it.has(id))) {
        let (entities, first) = (table.entities(), changed.len());
        for ticks in watched.iter().filter_map(|&id| table.changed_ticks(id?)) {
            window.for_each(ticks, |row| changed.push(entities[row]));
        }
        if !clips.is_empty() {
            let players = entities
                .iter()
                .zip(table.column::<ClipPlayer>().unwrap_or_default());
            changed.extend(players.filter(|it| it.1.uses_any(clips)).map(|it| it.0));
        }
        changed[first..].sort_unstable();
    }
    changed.dedup();
}

impl State {
    fn follow_all(&mut self, world: &mut World, director: &mut Director) {
        if world.resource_scope(|world, mut outlook: Mut<Outlook>| outlook.edits.skip(world)) {
            read_tracks(world);
            director.fits.forget(world);
            director.has_news_for_graphs = true;
        }
        let clips = director.clips.forget_changed(world);
        director.has_news_for_graphs |= !clips.is_empty();
        if core::mem::take(&mut world.resource_mut::<Outlook>().has_other_clips_ahead)
            || !clips.is_empty()
        {
            ahead::list(world, &mut director.clips);
        }

        let mut changed = core::mem::take(&mut self.changed);
        let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
        find_changed(world, window, &clips, &mut changed);
        let found = changed.len();
        if !self.early.is_empty() && !is_loading(world, self.early[0]) {
            changed.append(&mut self.early);
        }
        (self.calendar).take_fade_ends(world, director.frame.end, &mut changed);
        let mut switched = Vec::from_iter(halting::switched(world));
        switched.sort_unstable();
        switched.dedup();
        switched
            .iter()
            .for_each(|&it| switch(world, it, director.frame.start));
        changed.append(&mut switched);
        if changed.len() > found {
            changed.sort_unstable();
            changed.dedup();
        }
        for &entity in &changed {
            self.follow(world, director, entity);
        }
        graphs::resume(world, director);
        reset(&mut changed);
        self.changed = changed;
        let mut swarms = core::mem::take(&mut world.resource_mut::<Outlook>().swarms);
        swarms.follow(world, director, &clips);
        world.resource_mut::<Outlook>().swarms = swarms;
    }

    fn follow(&mut self, world: &mut World, director: &mut Director, entity: Entity) -> Option<()> {
        let found = world.get_entity(entity).ok()?;
        let (is_folded, has_children) = (found.contains::<Carrier>(), found.contains::<Children>());
        let Some(player) = found.get_ref::<ClipPlayer>() else {
            (!found.contains::<Followed>()).then_some(())?;
            return staying::take_in_parts(world, entity);
        };
        let (is_news, is_added, mut player) = (
            player.is_changed(),
            player.is_added(),
            ClipPlayer::clone(&player),
        );
        let mut playback = found.get::<Playback>().cloned().unwrap_or_default();
        if is_folded
            || (is_news && found.contains::<handover::HandedOver>())
            || found.contains::<Followed>()
        {
            player.yielded = false;
        }
        let is_halted = found.contains::<Halted>();
        if graphs::plays_graph(world, found) {
            // Whichever the game has given last wins, and a graph of the prefab's counts as older.
            let inherited =
                base_of(world, entity).and_then(|it| world.get::<AnimationGraphHandle>(it));
            let is_graph_new = !found.contains::<Followed>() && inherited != found.get();
            if !is_news || is_graph_new || (is_added && found.get::<ClipPlayer>()?.yielded) {
                return None;
            }
            graphs::dismiss(world, entity);
        }
        let is_early = is_folded && is_loading(world, entity);
        self.early.extend(is_early.then_some(entity));
        let prefab = (is_folded && !is_early)
            .then(|| base_of(world, entity))
            .flatten();

        let main_motion = |playback: &Playback| playback.motions().last().map(|it| it.id);
        let old_motion = main_motion(&playback);
        let fit = match director.direct(
            world,
            (entity, prefab, is_halted),
            &mut player,
            &mut playback,
        ) {
            Outcome::Waits => return None,
            Outcome::Rests => None,
            Outcome::Plays(fit) => {
                self.calendar.enter(entity, &player, &director.clips);
                Some(fit)
            }
        };
        let is_news = is_news || old_motion != main_motion(&playback);
        if has_children {
            staying::share_playback(world, entity, Some(&playback));
        }
        let mut own = world.get_entity_mut(entity).ok()?;
        *own.get_mut::<ClipPlayer>()?.bypass_change_detection() = player;
        held::store(&mut own, playback);
        if fit == Some(Fit::NeedsEntities) {
            own.unfold();
        } else if !is_folded && (is_news || !own.contains::<handover::HandedOver>()) {
            handover::hand_over(world, entity);
        } else if is_halted && is_folded {
            // No system meets its bones.
            staying::pose(world, entity);
        }
        Some(())
    }
}

/// Marks a player that has been disabled, or unmarks one that has been enabled.
fn switch(world: &mut World, entity: Entity, now: Duration) {
    let mut own = world.entity_mut(entity);
    if own.take::<Halted>().is_none()
        && own.insert(Halted).contains::<Followed>()
        && let Some(mut playback) = own.get_mut::<Playback>()
    {
        playback.halt(now);
        let playback = playback.clone();
        staying::share_playback(world, entity, Some(&playback));
    }
}
