//! Gives the members of swarms the playbacks of their players.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Playback, SwarmId, SwarmRef};
use bevy_lineage_support::internal::ChangeWindow;

use crate::{
    ClipPlayer,
    clips::ClipId,
    director::{Director, Outcome},
};

/// `clips` have been loaded or edited.
pub(crate) fn follow_swarms(world: &mut World, director: &mut Director, clips: &[ClipId]) {
    let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
    let mut updates = Vec::new();
    for id in SwarmId::all(world) {
        if let Some(swarm) = id
            .read(world)
            .filter(|it| window.contains(it.changed) || !clips.is_empty())
        {
            let members = follow_members(world, (id, swarm), director, clips);
            updates.extend((!members.is_empty()).then_some((id, swarm.transforms.len(), members)));
        }
    }
    for (id, count, members) in updates {
        let Some(mut columns) = id.columns_mut(world) else {
            continue;
        };
        for (index, new) in members {
            let (player, playback) = new.unzip();
            columns.get_or_add(count)[index] = player;
            columns.get_or_add(count)[index] = playback;
        }
    }
}

/// The members whose playback is out of date, each with what it is to have.
fn follow_members(
    world: &World,
    (id, swarm): (SwarmId, SwarmRef),
    director: &mut Director,
    clips: &[ClipId],
) -> Vec<(usize, Option<(ClipPlayer, Playback)>)> {
    let (players, playbacks) = (swarm.column::<ClipPlayer>(), swarm.column::<Playback>());
    let inherited = world.get::<ClipPlayer>(swarm.prefab);
    if players.is_none() && inherited.is_none() {
        return Vec::new();
    }
    let follow = |index: usize| {
        let old = playbacks.and_then(|all| all[index].as_ref());
        let Some(player) = players.and_then(|all| all[index].as_ref()).or(inherited) else {
            return old.map(|_| (index, None));
        };
        if old.is_some_and(|old| player.has_led_to(old)) && !clips.contains(&player.clip().id()) {
            return None;
        }
        let (mut player, mut playback) = (player.clone(), old.cloned().unwrap_or_default());
        match director.direct(
            world,
            (id.entity, Some(swarm.prefab)),
            &mut player,
            &mut playback,
        ) {
            Outcome::Waits => None,
            Outcome::Rests => old.map(|_| (index, Some((player, playback)))),
            Outcome::Plays(..) => Some((index, Some((player, playback)))),
        }
    };
    (0..swarm.transforms.len()).filter_map(follow).collect()
}
