//! The entries of the members of swarms.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_model::internal::{
    Differences, Layers, Overlay, Overrides, Playback, Subject, SwarmId, SwarmRef,
};
use bevy_lineage_prefab::{
    Prefab,
    internal::{Carrier, is_folded},
};
use bevy_lineage_support::internal::{ChangeWindow, Registry};
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;

use crate::{
    cells::Owner,
    entries::Entries,
    figure::{FigureId, FigureKey, Figures, Playing, playing},
};

/// A copy of a swarm, since a system that casts rays cannot name all types of swarm to read them.
#[derive(Default)]
pub(crate) struct Copied {
    pub(crate) transforms: Vec<Transform>,
    pub(crate) playbacks: Vec<Option<Playback>>,
    /// The figure's key for a member that plays nothing. `None` if the members must be entered again.
    key: Option<FigureKey>,
    is_met: bool,
}

/// The source of a member's [`Owner`] is one more than the id of its swarm here.
#[derive(Default)]
pub(crate) struct Swarms(Registry<SwarmId, Copied>);

impl Swarms {
    pub(crate) fn get(&self, source: u32) -> Option<(SwarmId, &Copied)> {
        let entry = self.0.get(source.checked_sub(1)?)?;
        Some((entry.key, &entry.value))
    }

    /// Those of the swarms on an entity.
    pub(crate) fn members_of(&self, entity: Entity) -> impl Iterator<Item = Owner> {
        let swarms = self.0.iter().filter(move |it| it.1.key.entity == entity);
        swarms.flat_map(|(id, it)| {
            (0..it.value.transforms.len() as u32).map(move |index| Owner {
                source: id + 1,
                index,
            })
        })
    }

    pub(crate) fn outdate(&mut self, prefabs: &EntityHashSet) {
        for entry in self.0.iter_mut() {
            entry.value.key.take_if(|key| prefabs.contains(&key.base));
        }
    }

    pub(crate) fn follow(
        &mut self,
        world: &World,
        window: ChangeWindow,
        entries: &mut Entries,
        figures: &mut Figures,
    ) {
        for swarm in SwarmId::all(world) {
            let Some(members) = swarm
                .read(world)
                .filter(|it| world.get::<Prefab>(it.prefab).is_some())
            else {
                continue;
            };
            let id =
                (self.0.find(&swarm)).unwrap_or_else(|| self.0.acquire(&swarm, Copied::default));
            let (copied, key) = (
                &mut self.0[id].value,
                key_of(world, swarm, members.prefab, figures),
            );
            copied.is_met = true;
            let overrides = world.entity(swarm.entity).get_ref::<Overrides>();
            let is_overridden = overrides
                .as_ref()
                .is_some_and(|it| window.contains(it.last_changed()));
            let differences = Differences::of_swarm(world, swarm, None);
            let key = key.differing(world, differences);
            if window.contains(members.changed)
                || is_overridden
                || copied.key.as_ref() != Some(&key)
            {
                copied.truncate(id + 1, members.transforms.len(), entries, figures);
                enter_members(world, (id + 1, &members), key.clone(), entries, figures);
                // Those that have been dressed so far lose their outfits by this too.
                let was_dressed = copied.key.as_ref().is_none_or(|it| it.is_dressed);
                for index in (0..members.transforms.len()).filter(|_| key.is_dressed || was_dressed)
                {
                    let owner = Owner {
                        source: id + 1,
                        index: index as u32,
                    };
                    if let Some(figure) = entries.figure_of(owner) {
                        figures.dress(world, owner, figure, || {
                            Differences::of_swarm(world, swarm, Some(index))
                        });
                    }
                }
                copied.key = Some(key);
                members.transforms.clone_into(&mut copied.transforms);
                (members.column().unwrap_or_default()).clone_into(&mut copied.playbacks);
            }
        }
        let gone = self.0.iter().filter(|(_, it)| !it.value.is_met);
        for id in gone.map(|(id, _)| id).collect::<Vec<_>>() {
            self.0[id].value.truncate(id + 1, 0, entries, figures);
            self.0.release(id);
        }
        self.0.iter_mut().for_each(|it| it.value.is_met = false);
    }
}

impl Copied {
    /// Removes the entries from the index `count` on.
    fn truncate(&self, source: u32, count: usize, entries: &mut Entries, figures: &mut Figures) {
        let gone =
            (count as u32..self.transforms.len() as u32).map(|index| Owner { source, index });
        for owner in gone {
            figures.wearers.undress(owner);
            entries
                .remove(owner)
                .into_iter()
                .for_each(|old| figures.release(old));
        }
    }
}

fn key_of(world: &World, swarm: SwarmId, prefab: Entity, figures: &mut Figures) -> FigureKey {
    let mut outline = figures.outlines.of_part(world, prefab, &[]);
    let mut overlay = Overlay {
        layers: world.get(swarm.entity).cloned().map(Layers),
        ..Overlay::default()
    };
    outline.layers = overlay.layers.clone().unwrap_or(outline.layers);
    if is_folded(world, prefab) {
        overlay = overlay.over(Overlay::of(
            &figures.outlines.resolver,
            &Subject::any_part(world, prefab),
        ));
    }
    FigureKey {
        base: prefab,
        outline,
        carrier: Some(Carrier::default()),
        is_dressed: false,
        overrides: Overrides::default(),
        overlay,
        playing: None,
    }
}

fn enter_members(
    world: &World,
    (source, members): (u32, &SwarmRef),
    mut key: FigureKey,
    entries: &mut Entries,
    figures: &mut Figures,
) {
    let resting = figures.acquire(world, &key, None);
    let (playbacks, mut played) = (
        members.column::<Playback>(),
        HashMap::<Playing, FigureId>::new(),
    );
    for (index, place) in (0..).zip(members.transforms) {
        let playback = playbacks.and_then(|all| all[index as usize].as_ref());
        let figure = playback.map_or(resting, |_| {
            key.playing = playing(playback);
            *(played.entry(key.playing)).or_insert_with(|| figures.acquire(world, &key, playback))
        });
        let (owner, bounds) = (
            Owner { source, index },
            figures.extent(figure).at(&place.compute_affine()),
        );
        if entries.figure_of(owner) == Some(figure) {
            entries.shift(owner, bounds);
        } else {
            figures.hold(figure);
            (entries.set(owner, figure, bounds).into_iter()).for_each(|old| figures.release(old));
        }
    }
    (played.into_values().chain([resting])).for_each(|figure| figures.release(figure));
}
