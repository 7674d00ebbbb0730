//! The work on players that needs the whole world: a new arrangement, and the events of folded parts.

use core::time::Duration;

use bevy_animation::{AnimationPlayer, graph::AnimationGraphHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_model::internal::{ClipPose, Playback, Weight};
use bevy_lineage_prefab::{
    PrefabEntityExt,
    internal::{Carrier, base_of, is_folded, is_loading},
};

use super::{
    DueEvents, Followed,
    arrangement::{Actives, Arrangement, Nodes, active_nodes, firings},
};
use crate::{
    ClipPlayer,
    compat::ClipEvent,
    director::{Director, Frame},
    fits::Fit,
    halting::is_disabled,
    handover,
    held::{self, HeldPose},
    staying::{self, MovedByBevy, entity_of, track_of},
};

/// What the pass over all players leaves to be done one by one.
pub(crate) enum Errand {
    Rearrange { has_other_parts: bool },
    Share,
    Fire(ClipEvent, f32),
}

pub(super) fn due_events<'a>(
    arrangement: &'a Arrangement,
    actives: &'a Actives,
) -> impl Iterator<Item = Errand> {
    arrangement.events.iter().flat_map(|(node, event)| {
        let active = actives[*node];
        (0..firings(active, event.time)).map(|_| Errand::Fire(event.clone(), active.weight()))
    })
}

pub(super) struct Follower<'a> {
    pub(super) director: &'a mut Director,
    pub(super) frame: Frame,
    /// Whether Bevy has yet to advance its players in this frame, so that their events are old ones.
    pub(super) is_early: bool,
}

impl Follower<'_> {
    pub(super) fn run(&mut self, world: &mut World, root: Entity, errand: Errand) -> Option<()> {
        match errand {
            Errand::Rearrange { has_other_parts } => {
                self.rearrange(world, root, has_other_parts)?
            }
            Errand::Share => {
                let playback = world.get::<Playback>(root)?.clone();
                staying::share_playback(world, root, Some(&playback));
            }
            Errand::Fire(event, weight) => {
                let (prefab, track) = (base_of(world, root)?, event.target?);
                if self.director.fits.has_track(world, prefab, track)
                    && entity_of(world, root, track).is_none()
                {
                    world
                        .resource_mut::<DueEvents>()
                        .0
                        .push((root, event, weight));
                }
            }
        }
        Some(())
    }

    fn rearrange(&mut self, world: &mut World, root: Entity, has_other_parts: bool) -> Option<()> {
        let found = world.get_entity(root).ok()?;
        let (player, graph) = (
            found.get::<AnimationPlayer>()?,
            found.get::<AnimationGraphHandle>()?,
        );
        let mut nodes = Nodes::from_iter(active_nodes(player).map(|it| *it.0));
        nodes.sort_unstable();
        let arrangement =
            self.director
                .plans
                .arrange(world, &mut self.director.clips, graph.id(), nodes);
        let (actives, mut layers) = (arrangement.actives(player)?, arrangement.layers.clone());
        let is_halted = is_disabled(found, world);
        let delta = if is_halted {
            Duration::ZERO
        } else {
            self.frame.end.saturating_sub(self.frame.start)
        };
        arrangement.tell(&mut layers, &actives, [delta; 2]);
        layers
            .iter_mut()
            .for_each(|it| it.weight = Weight::steady(it.weight.to));
        let events = Vec::from_iter(
            due_events(&arrangement, &actives).filter(|_| !is_halted && !self.is_early),
        );
        drop(actives);
        let mut playback = found.get::<Playback>().cloned().unwrap_or_default();
        playback.replace(layers, self.frame.start);
        if is_halted {
            playback.halt(self.frame.start);
        }

        let needs_entities =
            found.contains::<Carrier>() && self.needs_entities(world, root, &arrangement);
        let (is_new, has_children) = (!found.contains::<Followed>(), found.contains::<Children>());
        let followed = Followed {
            arrangement,
            drift: 0.0,
        };
        if let Some(mut old) = world.get_mut::<Followed>(root) {
            *old = followed;
        } else {
            handover::release(world, root);
            let mut own = world.entity_mut(root);
            let playback = own.get::<Playback>().cloned().unwrap_or_default();
            let held = HeldPose::of(&playback).unwrap_or_default();
            own.insert((followed, playback, held));
            own.remove::<(ClipPose, MovedByBevy)>();
            if let Some(mut player) = own.get_mut::<ClipPlayer>() {
                player.bypass_change_detection().give_way();
            }
        }
        held::store(&mut world.entity_mut(root), playback);
        if is_new || has_other_parts {
            staying::take_in_parts(world, root);
        } else if has_children {
            self.run(world, root, Errand::Share);
        }
        if needs_entities {
            let line = core::iter::once(root).chain(ancestors(world, root));
            let carriers = line.take_while(|&it| world.get::<Carrier>(it).is_some());
            let top =
                carriers.filter(|&it| base_of(world, it).is_some_and(|it| is_folded(world, it)));
            let top = top.into_iter().next()?;
            world.entity_mut(top).unfold();
        }
        events
            .into_iter()
            .for_each(|it| _ = self.run(world, root, it));
        Some(())
    }

    /// Says what does not suit the prefab.
    fn needs_entities(&mut self, world: &World, root: Entity, arrangement: &Arrangement) -> bool {
        let Some(prefab) = base_of(world, root).filter(|_| !is_loading(world, root)) else {
            return false;
        };
        let (fits, mut needs_entities) = (&mut self.director.fits, arrangement.is_unknown);
        for (clip, motion) in &arrangement.clips {
            let verdict = fits.of(world, prefab, (clip, motion));
            let is_needy = verdict
                .needy
                .iter()
                .any(|&it| entity_of(world, root, it).is_none());
            // A graph may be for the instance's own children, or have a clip only for its events.
            let is_idle = verdict.fit == Fit::TargetsNothing
                && motion.whole.is_none()
                && !motion.tracks.is_empty()
                && world.get::<Children>(root).is_none()
                && track_of(world, root).is_none();
            if is_needy || is_idle {
                let fit = verdict.fit;
                fits.say(world, prefab, clip, fit);
            }
            needs_entities |= is_needy;
        }
        needs_entities
    }
}
