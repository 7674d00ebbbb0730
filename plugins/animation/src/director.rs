//! Turns a player into a playback, for entities and swarm members alike.

use core::time::Duration;

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::Playback;
use tracing::error;

use crate::{
    ClipPlayer,
    clips::{Clip, Clips, Found},
    fits::{Fit, Fits},
};

#[derive(Default)]
pub(crate) struct Director {
    pub(crate) clips: Clips,
    pub(crate) fits: Fits,
    /// When this frame began. As in Bevy, a player that has changed in it plays from then on.
    pub(crate) start: Duration,
    serial: u64,
    has_refused_numbers: bool,
}

/// What has come of a player.
pub(crate) enum Outcome<'a> {
    Plays(&'a Clip, Fit),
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
        (owner, prefab): (Entity, Option<Entity>),
        player: &mut ClipPlayer,
        playback: &mut Playback,
    ) -> Outcome<'_> {
        let found = if player.is_finite() {
            self.clips.find(world, player.clip(), owner)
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
        match found {
            Found::Loading => Outcome::Waits,
            Found::Unplayable => {
                (*playback, player.progress) = Default::default();
                Outcome::Rests
            }
            Found::Ready(clip) => {
                self.serial += 1;
                player.follow(playback, clip.motion.clone(), self.start, self.serial);
                let fit = prefab.map(|it| self.fits.of(world, it, (player.clip(), clip)));
                Outcome::Plays(clip, fit.unwrap_or(Fit::Suits))
            }
        }
    }
}
