//! Gives the members of swarms the playbacks of their players.

use core::time::Duration;

use bevy_animation::graph::AnimationGraphHandle;
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{Playback, Poses, SwarmId, SwarmRef, TrackId};
use bevy_lineage_support::internal::ChangeWindow;
use bevy_platform::collections::HashMap;
use tracing::warn;

use crate::{
    ClipPlayer,
    clips::ClipId,
    director::{Director, Outcome},
    halting::is_disabled,
    held::HeldPose,
};

#[derive(Default)]
pub(crate) struct Swarms {
    /// As they were when they were last looked at.
    enabled: HashMap<SwarmId, Prospect>,
    /// Each with whether it has been disabled.
    unvisited: Vec<(SwarmId, bool)>,
}

/// Why a swarm has to be looked at again, though nothing writes it.
#[derive(Clone, Copy, Default)]
struct Prospect {
    fade_end: Option<Duration>,
    /// The track of the prefab's root, if a member's clip moves that.
    root_track: Option<TrackId>,
}

/// A member's index, and what it is to have.
type Update = (usize, Option<(ClipPlayer, Playback)>);

impl Swarms {
    pub(crate) fn has_work(&self, world: &World, window: ChangeWindow, now: Duration) -> bool {
        let mut count = 0;
        SwarmId::all(world)
            .inspect(|_| count += 1)
            .any(|id| self.needs_look(world, id, window, now))
            || count != self.enabled.len()
    }

    fn needs_look(&self, world: &World, id: SwarmId, window: ChangeWindow, now: Duration) -> bool {
        let is_due =
            |it: &Prospect| it.root_track.is_some() || it.fade_end.is_some_and(|end| end <= now);
        self.enabled.get(&id).is_none_or(is_due)
            || id.read(world).is_some_and(|it| window.contains(it.changed))
    }

    /// `clips` have been loaded or edited.
    pub(crate) fn follow(&mut self, world: &mut World, director: &mut Director, clips: &[ClipId]) {
        let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
        let now = director.frame.end;
        let is_enabled =
            |id: &SwarmId| (world.get_entity(id.entity)).is_ok_and(|it| !is_disabled(it, world));
        let disabled = self
            .enabled
            .extract_if(|id, _| !is_enabled(id) || id.read(world).is_none());
        self.unvisited.extend(disabled.map(|it| (it.0, true)));
        self.unvisited
            .extend(SwarmId::all(world).map(|id| (id, false)));
        while let Some((id, is_halted)) = self.unvisited.pop() {
            if let Some(swarm) = id.read(world)
                && (!clips.is_empty() || self.needs_look(world, id, window, now))
            {
                let (updates, prospect) =
                    follow_members(world, (id, swarm, is_halted), director, clips);
                self.enabled.extend((!is_halted).then_some((id, prospect)));
                if !updates.is_empty() || prospect.root_track.is_some() {
                    write(world, id, updates, prospect.root_track.zip(Some(now)));
                }
            }
        }
    }
}

fn write(
    world: &mut World,
    id: SwarmId,
    updates: Vec<Update>,
    root: Option<(TrackId, Duration)>,
) -> Option<()> {
    let (places, columns) = id.write(world)?;
    let count = places.len();
    for (index, new) in updates {
        let (player, playback) = new.unzip();
        let held = playback.as_ref().and_then(HeldPose::of);
        if held.is_some() || columns.get::<HeldPose>().is_some() {
            columns.get_or_add(count)[index] = held;
        }
        columns.get_or_add(count)[index] = player;
        columns.get_or_add(count)[index] = playback;
    }
    let (track, now) = root?;
    for (place, playback) in places.iter_mut().zip(columns.get::<Playback>()?) {
        *place = playback
            .as_ref()
            .map_or(*place, |it| it.played(track, now).over(*place));
    }
    Some(())
}

/// Finds the members whose playback is out of date.
fn follow_members(
    world: &World,
    (id, swarm, is_halted): (SwarmId, SwarmRef, bool),
    director: &mut Director,
    clips: &[ClipId],
) -> (Vec<Update>, Prospect) {
    let (players, playbacks) = (swarm.column::<ClipPlayer>(), swarm.column::<Playback>());
    let (inherited, held) = (
        world.get::<ClipPlayer>(swarm.prefab),
        swarm.column::<HeldPose>(),
    );
    let (mut updates, mut prospect) = (Vec::new(), Prospect::default());
    let has_graph = |it| world.get::<AnimationGraphHandle>(it).is_some();
    if players.is_none() && inherited.is_none() {
        if (has_graph(swarm.prefab) || has_graph(id.entity))
            && !core::mem::replace(&mut director.has_refused_swarm_graph, true)
        {
            warn!(
                "The members of the swarm {} keep their rest pose, because Bevy plays a graph only \
                 on an entity. Give them or their prefab a `ClipPlayer`.",
                world.path(id.entity)
            );
        }
        return (updates, prospect);
    }
    let root_track = world.resource::<Poses>().tracks.get(&swarm.prefab).copied();
    let mut note = |player: &ClipPlayer, playback: &Playback| {
        prospect.fade_end = prospect.fade_end.into_iter().chain(player.fade_end()).min();
        let is_moved = |&track: &TrackId| playback.motions().any(|it| it.moves(track));
        prospect.root_track = prospect.root_track.or(root_track.filter(is_moved));
    };
    for index in 0..swarm.transforms.len() {
        let old = playbacks.and_then(|all| all[index].as_ref());
        let Some(player) = players.and_then(|all| all[index].as_ref()).or(inherited) else {
            updates.extend(old.map(|_| (index, None)));
            continue;
        };
        if let Some(old) = old.filter(|old| player.has_led_to(old, is_halted))
            && !player.uses_any(clips)
            && player.fade_end().is_none_or(|end| end > director.frame.end)
        {
            note(player, old);
            continue;
        }
        let (mut player, mut playback) = (player.clone(), old.cloned().unwrap_or_default());
        if let Some(held) = held.and_then(|all| all[index].as_ref()) {
            held.fill(&mut playback);
        }
        let owner = (id.entity, Some(swarm.prefab), is_halted);
        match director.direct(world, owner, &mut player, &mut playback) {
            Outcome::Waits => {}
            Outcome::Rests => updates.extend(old.map(|_| (index, Some((player, playback))))),
            Outcome::Plays(_) => {
                note(&player, &playback);
                updates.push((index, Some((player, playback))));
            }
        }
    }
    (updates, prospect)
}
