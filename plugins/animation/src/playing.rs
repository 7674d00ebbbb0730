//! Finds the players that have changed, and carries out what they say.

use core::time::Duration;

use bevy_animation::{AnimationClip, AnimationTargetId};
use bevy_asset::AssetEvent;
use bevy_ecs::{
    prelude::*,
    system::{SystemChangeTick, SystemState},
};
use bevy_lineage_model::internal::{Playback, Poses, PrefabEdits, SwarmId};
use bevy_lineage_prefab::{
    Prefab, PrefabEntityExt,
    internal::{Carrier, base_of, is_loading},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};
use bevy_time::{Time, Virtual};

use crate::{
    ClipPlayer,
    clips::ClipId,
    director::{Director, Outcome},
    events::Calendar,
    fits::Fit,
    handover, staying,
};

#[derive(Default)]
pub(crate) struct State {
    director: Director,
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
    is_waiting: bool,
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
    let is_written = |id: SwarmId| id.read(world).is_some_and(|it| window.contains(it.changed));
    find_changed(world, window, &[], &mut changed);
    let news = changed.len() + removed.read().count() + edits.map_or(0, |mut it| it.read().count());
    reset(&mut changed);
    news > 0
        || outlook.is_waiting
        || outlook.edits.has_news(world)
        || outlook.next_event.is_some_and(|due| Some(due) <= now)
        || handover::is_bridging(world)
        || SwarmId::all(world).any(is_written)
}

pub(crate) fn play(
    world: &mut World,
    removals: &mut SystemState<Removals>,
    mut state: Local<State>,
) {
    let _span = tracing::debug_span!("play_clips").entered();
    let state = &mut *state;
    let Some(mut poses) = world.get_resource_mut::<Poses>() else {
        return;
    };
    state.director.start = poses.before;
    // An instance that is unfolded below must get the pose from which Bevy goes on.
    let now = core::mem::replace(&mut poses.now, state.director.start);

    if world.resource_scope(|world, mut outlook: Mut<Outlook>| outlook.edits.skip(world)) {
        read_tracks(world);
        state.director.fits.forget(world);
    }
    if let Ok(mut removed) = removals.get(world) {
        state.changed.extend(removed.read());
    }
    let clips = state.director.clips.forget_changed(world);
    let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
    find_changed(world, window, &clips, &mut state.changed);
    if !state.early.is_empty() && !is_loading(world, state.early[0]) {
        state.changed.append(&mut state.early);
    }
    let mut changed = core::mem::take(&mut state.changed);
    for &entity in &changed {
        state.follow(world, entity);
    }
    reset(&mut changed);
    state.changed = changed;
    crate::swarms::follow_swarms(world, &mut state.director, &clips);

    world.resource_mut::<Poses>().now = now;
    handover::bridge(world);
    state.calendar.fire(world, &state.director.clips, now);
    let mut outlook = world.resource_mut::<Outlook>();
    outlook.is_waiting = !state.early.is_empty() || state.director.clips.any_loading();
    outlook.next_event = state.calendar.next_due();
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

/// Adds the players that have changed, have got other parts, or play one of some clips.
fn find_changed(world: &World, window: ChangeWindow, clips: &[ClipId], changed: &mut Vec<Entity>) {
    let watched = [
        world.component_id::<ClipPlayer>(),
        world.component_id::<Children>(),
        world.component_id::<Carrier>(),
    ];
    let prefab = world.component_id::<Prefab>();
    for table in
        TableRef::having::<ClipPlayer>(world).filter(|it| !prefab.is_some_and(|id| it.has(id)))
    {
        let (entities, first) = (table.entities(), changed.len());
        for ticks in watched.iter().filter_map(|&id| table.changed_ticks(id?)) {
            window.for_each(ticks, |row| changed.push(entities[row]));
        }
        if !clips.is_empty() {
            let players = entities
                .iter()
                .zip(table.column::<ClipPlayer>().unwrap_or_default());
            changed.extend(
                players
                    .filter(|it| clips.contains(&it.1.clip().id()))
                    .map(|it| it.0),
            );
        }
        changed[first..].sort_unstable();
    }
    changed.dedup();
}

impl State {
    fn follow(&mut self, world: &mut World, entity: Entity) -> Option<()> {
        let found = world.get_entity(entity).ok()?;
        let (is_folded, has_children) = (found.contains::<Carrier>(), found.contains::<Children>());
        let Some(player) = found.get_ref::<ClipPlayer>() else {
            handover::release(world, entity);
            staying::share_playback(world, entity, None);
            world.entity_mut(entity).remove::<Playback>();
            return None;
        };
        let (is_news, mut player) = (player.is_changed(), ClipPlayer::clone(&player));
        if is_folded || (is_news && found.contains::<handover::HandedOver>()) {
            player.yielded = false;
        }
        let mut playback = found.get::<Playback>().cloned().unwrap_or_default();
        let is_early = is_folded && is_loading(world, entity);
        self.early.extend(is_early.then_some(entity));
        let prefab = if is_folded && !is_early {
            base_of(world, entity)
        } else {
            None
        };

        let old_motion = playback.main.as_ref().map(|run| run.motion.id);
        let fit = match (self.director).direct(world, (entity, prefab), &mut player, &mut playback)
        {
            Outcome::Waits => return None,
            Outcome::Rests => None,
            Outcome::Plays(clip, fit) => {
                self.calendar.enter(entity, &player, clip);
                Some(fit)
            }
        };
        let is_news = is_news || old_motion != playback.main.as_ref().map(|run| run.motion.id);
        if has_children {
            staying::share_playback(world, entity, Some(&playback));
        }
        let mut own = world.get_entity_mut(entity).ok()?;
        *own.get_mut::<ClipPlayer>()?.bypass_change_detection() = player;
        match own.get_mut::<Playback>() {
            Some(mut old) => *old = playback,
            None => _ = own.insert(playback),
        }
        if fit == Some(Fit::NeedsEntities) {
            own.unfold();
        } else if !is_folded && (is_news || !own.contains::<handover::HandedOver>()) {
            handover::hand_over(world, entity);
        }
        Some(())
    }
}
