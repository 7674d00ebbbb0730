//! Turns a player into a playback, for entities and swarm members alike.

use core::time::Duration;

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::Playback;
use tracing::error;

use crate::{
    ClipPlayer,
    clips::{Clips, Found},
    fits::{Fit, Fits},
    graphs::Plans,
};

/// The time that one frame covers. As in Bevy, a player that has changed in it plays from its start.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    pub(crate) start: Duration,
    pub(crate) end: Duration,
}

#[derive(Resource, Default)]
pub(crate) struct Director {
    pub(crate) clips: Clips,
    pub(crate) fits: Fits,
    pub(crate) plans: Plans,
    pub(crate) frame: Frame,
    /// Whether a clip or a prefab has changed since the graphs were last followed.
    pub(crate) has_news_for_graphs: bool,
    pub(crate) has_refused_swarm_graph: bool,
    serial: u64,
    has_refused_numbers: bool,
}

/// What has come of a player.
pub(crate) enum Outcome {
    Plays(Fit),
    /// Its clip is still loading, and it goes on with what it played before.
    Waits,
    Rests,
}

impl Director {
    /// `owner` is the entity that has the player, or the swarm. `prefab` is `None` if its parts are
    /// not folded, or not all there yet.
    pub(crate) fn direct(
        &mut self,
        world: &World,
        (owner, prefab, is_halted): (Entity, Option<Entity>, bool),
        player: &mut ClipPlayer,
        playback: &mut Playback,
    ) -> Outcome {
        let found = if player.is_finite() {
            self.clips.find(world, player.clip())
        } else {
            if !core::mem::replace(&mut self.has_refused_numbers, true) {
                error!(
                    "{} keeps its rest pose, because the speed or the offset of its `ClipPlayer` is \
                     not a finite number. Look for a division by zero.",
                    world.path(owner)
                );
            }
            Found::Unplayable
        };
        let clip = match found {
            Found::Loading => return Outcome::Waits,
            Found::Ready(clip) if clip.motion.is_bakeable() => clip,
            _ => {
                (self.clips).complain(world, player.clip(), (owner, "keeps its rest pose"));
                *playback = Playback::default();
                player.forget_progress();
                return Outcome::Rests;
            }
        };
        if (player.saved_clips()).any(|it| matches!(self.clips.find(world, it), Found::Loading)) {
            return Outcome::Waits;
        }
        self.serial += 1;
        let motion_of = |handle: &_| match self.clips.find(world, handle) {
            Found::Ready(clip) => Some(clip.motion.clone()).filter(|it| it.is_bakeable()),
            _ => None,
        };
        let motions = (clip.motion.clone(), motion_of);
        player.follow(playback, motions, (self.frame, is_halted), self.serial);
        Outcome::Plays(prefab.map_or(Fit::Suits, |prefab| {
            let fit = self.fits.of(world, prefab, (&clip, &clip.motion)).fit;
            self.fits.say(world, prefab, &clip, fit);
            fit
        }))
    }
}
