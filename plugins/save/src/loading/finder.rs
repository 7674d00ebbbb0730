//! Finds the prefabs and the parts that a saved game names, among those that there are now.

use alloc::sync::Arc;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::{
    Dependencies, Fault, PartPath, PrefabName, SCENE, Step, Writer, suggest,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::name_of};
use bevy_lineage_prefab::{
    Prefab,
    internal::{
        is_prefab_loading, named_base, parts_of,
        saving::{Catalogue, blend_of, describe_ambiguity, free_blend},
    },
};
use bevy_platform::collections::HashMap;

use crate::{
    document::{Entry, SavedGame},
    limits,
    namesakes::{Signature, pair, signatures},
};

/// A part of a prefab, with its index among its siblings.
type Found = (usize, Entity);

/// A suggestion takes time for each name that it looks at, so only the first few messages get one.
const SUGGESTED_FROM: usize = 1000;
const SUGGESTIONS: usize = 100;

/// Why a step leads nowhere.
#[derive(Clone, Copy)]
pub(super) enum Absence {
    Gone,
    /// The part may be one of several.
    Unsure,
}

pub(super) struct Finder {
    catalogue: Catalogue,
    by_label: HashMap<String, Result<Entity, String>>,
    /// One for each of [`SavedGame::prefabs`].
    pub(super) prefabs: Vec<Result<Entity, Fault>>,
    /// The parts of each prefab that a path has led through, by name.
    parts: EntityHashMap<HashMap<String, Vec<Found>>>,
    /// Version 1 names the first of several namesakes as it names an only part.
    takes_first_namesake: bool,
    lines: Vec<Vec<Signature>>,
    /// For a line and the namesakes of today: where each old one is among those.
    pairings: HashMap<(usize, Vec<Entity>), Arc<[Option<usize>]>>,
    /// The same by the prefab, which is quicker to look up. Many may nest the same parts.
    pairings_in: HashMap<(usize, Entity, Arc<str>), Arc<[Option<usize>]>>,
    /// The blends that were made in order to look at their parts.
    new_blends: Vec<Entity>,
}

pub(super) fn label(dependencies: &Dependencies, name: &PrefabName) -> String {
    match name.file.map(|file| &dependencies.files[file].0) {
        None => name.name.to_string(),
        Some(file) if &*name.name == SCENE => file.to_string(),
        Some(file) => format!("{file}#{}", name.name),
    }
}

impl Finder {
    pub(super) fn new(world: &World, game: &mut SavedGame) -> Self {
        let mut finder = Self {
            catalogue: Catalogue::of(world),
            by_label: HashMap::new(),
            prefabs: Vec::new(),
            parts: EntityHashMap::new(),
            takes_first_namesake: game.version == 1,
            lines: core::mem::take(&mut game.namesakes),
            pairings: HashMap::new(),
            pairings_in: HashMap::new(),
            new_blends: Vec::new(),
        };
        finder.prefabs = (game.prefabs.iter())
            .map(|name| finder.prefab(world, &game.dependencies, name))
            .collect();
        finder
    }

    pub(super) fn prefab(
        &mut self,
        world: &World,
        dependencies: &Dependencies,
        name: &PrefabName,
    ) -> Result<Entity, Fault> {
        let (catalogue, suggests) = (&self.catalogue, self.by_label.len() < SUGGESTIONS);
        let found = (self.by_label.entry(label(dependencies, name))).or_insert_with_key(|label| {
            Err(match *catalogue.find(label) {
                [only] if !is_prefab_loading(world, only) => return Ok(only),
                [_] => format!("The prefab `{label}` is still loading. Wait for `PrefabLoaded`, or use `load_instances`."),
                [] if name.file.is_some() => format!(
                    "There is no prefab `{label}`. Its file has lost it, is missing, has an error, or has not been loaded. Unlike `load_instances`, `instances_from_ron` loads no files."
                ),
                [] => {
                    let known = catalogue.labels().take(if suggests { SUGGESTED_FROM } else { 0 });
                    format!("There is no prefab `{label}`.{}", suggest(label, known))
                }
                ref all => format!("The prefab is not clear, since {}", describe_ambiguity(world, label, all)),
            })
        });
        found
            .clone()
            .map_err(|message| Fault::new(name.at, message))
    }

    pub(super) fn step(
        &mut self,
        world: &World,
        prefab: Entity,
        step: &Step,
    ) -> Result<Found, Absence> {
        let by_name = self.parts.entry(prefab).or_insert_with(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (index, part) in parts_of(world, prefab).enumerate() {
                by_name
                    .entry_ref(name_of(world, part))
                    .or_default()
                    .push((index, part));
            }
            by_name
        });
        let namesakes = by_name.get(&*step.name).ok_or(Absence::Gone)?;
        let nth = match (step.nth, step.line) {
            (None, _) if namesakes.len() > 1 && !self.takes_first_namesake => {
                return Err(Absence::Unsure);
            }
            (Some(nth), Some(line)) => {
                let old = self.lines.get(line).ok_or(Absence::Unsure)?;
                let pairing =
                    self.pairings_in
                        .entry((line, prefab, step.name.clone()))
                        .or_insert_with(|| {
                            let parts = namesakes.iter().map(|&(_, part)| part).collect();
                            let pairing = self.pairings.entry((line, parts)).or_insert_with_key(
                                |(_, parts)| {
                                    let registry = world.resource::<AppTypeRegistry>().read();
                                    let mut writer =
                                        Writer::new(world, &registry, limits::FILE, false);
                                    pair(
                                        old,
                                        &signatures(world, &registry, &mut writer, parts),
                                        !step.name.is_empty(),
                                    )
                                    .into()
                                },
                            );
                            pairing.clone()
                        });
                pairing.get(nth).copied().flatten().ok_or(Absence::Unsure)?
            }
            (nth, _) => nth.unwrap_or(0),
        };
        namesakes.get(nth).copied().ok_or(Absence::Gone)
    }

    /// The part at the end of a path from a prefab, or for an empty path, the prefab itself.
    pub(super) fn part(
        &mut self,
        world: &World,
        prefab: Option<Entity>,
        path: &PartPath,
    ) -> Result<Option<Entity>, Fault> {
        let follow = |at: Option<Entity>, step| {
            Ok(Some(self.step(world, at.ok_or(Absence::Gone)?, step)?.1))
        };
        path.steps.iter().try_fold(prefab, follow).map_err(|absence| {
            let steps = Vec::from_iter(path.steps.iter().map(Step::to_string)).join(", ");
            let owner = prefab.map_or("An entry without a `base`".to_owned(), |it| {
                format!("The prefab {}", world.path(named_base(world, it)))
            });
            Fault::new(path.at, match absence {
                Absence::Gone => format!("{owner} has no part [{steps}]."),
                Absence::Unsure => format!(
                    "{owner} has no part that is surely the one saved as [{steps}]. It has gone, or \
                     parts like it have come. A name of its own keeps a part known."
                ),
            })
        })
    }

    /// The one prefab that stands for several.
    fn blend(&mut self, world: &mut World, bases: Vec<Entity>) -> Option<Entity> {
        bases
            .iter()
            .all(|&base| world.get::<Prefab>(base).is_some())
            .then_some(())?;
        let (blend, is_new) = blend_of(world, bases);
        self.new_blends.extend(is_new.then_some(blend));
        Some(blend)
    }

    pub(super) fn free_blends(&mut self, world: &mut World) {
        self.new_blends
            .drain(..)
            .for_each(|blend| free_blend(world, blend));
    }

    /// The prefab or the prefab part that is an entry's `IsA`.
    pub(super) fn base(
        &mut self,
        world: &mut World,
        entry: &Entry,
    ) -> Result<Option<Entity>, Fault> {
        let mut base = entry
            .base
            .map(|base| self.prefabs[base as usize].clone())
            .transpose()?;
        let Some((structure, path)) = entry
            .structure
            .as_ref()
            .and_then(|it| Some((it, it.part.as_ref()?)))
        else {
            return Ok(base);
        };
        if !structure.part_of.is_empty() {
            let bases = structure.part_of.iter().map(|&it| self.prefabs[it].clone());
            let bases = bases.collect::<Result<_, _>>()?;
            base = self.blend(world, bases);
        }
        self.part(world, base, path)
    }

    /// The mixins of an entry that are still there.
    pub(super) fn mixins(&self, entry: &Entry) -> Vec<Entity> {
        let all = entry.structure.iter().flat_map(|it| &it.mixins);
        all.filter_map(|&it| self.prefabs[it].as_ref().ok().copied())
            .collect()
    }

    /// The prefab that an entry gets its values and parts from: its base, blended with its mixins.
    pub(super) fn merged(
        &mut self,
        world: &mut World,
        entry: &Entry,
    ) -> Result<Option<Entity>, Fault> {
        let (base, mixins) = (self.base(world, entry)?, self.mixins(entry));
        Ok(if mixins.is_empty() {
            base
        } else {
            self.blend(world, base.into_iter().chain(mixins).collect())
        })
    }
}
