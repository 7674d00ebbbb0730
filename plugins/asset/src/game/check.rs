//! Compares a saved game with the prefabs as they are now, before anything is spawned.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::name_of};
use bevy_lineage_prefab::internal::{
    Catalogue, author_of, describe_ambiguity, is_prefab_loading, parts_of,
};
use bevy_platform::collections::HashMap;
use smallvec::SmallVec;

use super::document::{Changes, Entry, SavedGame};
use crate::{
    document::{Document, Link, PartPath, PrefabName, SCENE, Step},
    error::{Fault, suggest},
};

/// A part of a prefab, with its index among its siblings.
pub(super) type Found = (usize, Entity);

/// Finds prefabs and their parts by name, and remembers where.
pub(super) struct Finder {
    catalogue: Catalogue,
    parts: EntityHashMap<HashMap<String, Vec<Found>>>,
    /// Those of [`SavedGame::prefabs`].
    pub(super) prefabs: Vec<Result<Entity, Fault>>,
}

fn label(document: &Document, name: &PrefabName) -> String {
    match name.file.map(|file| &document.files[file].0) {
        None => name.name.to_string(),
        Some(file) if &*name.name == SCENE => file.to_string(),
        Some(file) => format!("{file}#{}", name.name),
    }
}

impl Finder {
    pub(super) fn new(world: &World, game: &SavedGame) -> Self {
        let mut finder = Self {
            catalogue: Catalogue::of(world),
            parts: EntityHashMap::new(),
            prefabs: Vec::new(),
        };
        finder.prefabs = (game.prefabs.iter())
            .map(|name| finder.prefab(world, &game.document, name))
            .collect();
        finder
    }

    pub(super) fn prefab(
        &self,
        world: &World,
        document: &Document,
        name: &PrefabName,
    ) -> Result<Entity, Fault> {
        let label = label(document, name);
        let message = match *self.catalogue.find(&label) {
            [only] if !is_prefab_loading(world, only) => return Ok(only),
            [_] => format!(
                "The prefab `{label}` is still loading. Wait for `PrefabLoaded`, or use `load_instances`."
            ),
            [] if name.file.is_some() => format!(
                "There is no prefab `{label}`. Its file has lost it, is missing, or has not been loaded, as `load_instances` does."
            ),
            [] => format!(
                "There is no prefab `{label}`.{}",
                suggest(&label, self.catalogue.labels().take(SUGGESTED))
            ),
            ref all => format!(
                "The prefab is not clear, since {}",
                describe_ambiguity(world, &label, all)
            ),
        };
        Err(Fault::new(name.at, message))
    }

    pub(super) fn step(&mut self, world: &World, prefab: Entity, step: &Step) -> Option<Found> {
        let by_name = self.parts.entry(prefab).or_insert_with(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            for (index, part) in parts_of(world, prefab).enumerate() {
                by_name
                    .entry(name_of(world, part).to_owned())
                    .or_default()
                    .push((index, part));
            }
            by_name
        });
        by_name
            .get(&*step.name)?
            .get(step.nth.unwrap_or(0))
            .copied()
    }

    /// The part at the end of a path from the first of `bases` that has it.
    fn part(
        &mut self,
        world: &World,
        bases: &[Entity],
        path: &PartPath,
    ) -> Result<Option<Entity>, Fault> {
        let mut follow = |&base: &Entity| {
            (path.steps.iter()).try_fold(base, |at, step| Some(self.step(world, at, step)?.1))
        };
        let found = bases.iter().find_map(&mut follow);
        if found.is_some() || path.steps.is_empty() {
            return Ok(found);
        }
        let steps: Vec<String> = path.steps.iter().map(Step::to_string).collect();
        let owner = bases
            .first()
            .map_or("An entry without a `base`".to_owned(), |&it| {
                format!("The prefab {}", world.path(it))
            });
        Err(Fault::new(
            path.at,
            format!("{owner} has no part [{}].", steps.join(", ")),
        ))
    }

    /// The prefab or the prefab part that is an entry's `IsA`.
    pub(super) fn base(&mut self, world: &World, entry: &Entry) -> Result<Option<Entity>, Fault> {
        let base = entry
            .base
            .map(|base| self.prefabs[base].clone())
            .transpose()?;
        (entry.part.as_ref()).map_or(Ok(base), |path| self.part(world, base.as_slice(), path))
    }

    /// That, and the mixins that are still there.
    fn bases(&mut self, world: &World, entry: &Entry) -> Result<Bases, Fault> {
        let base = self.base(world, entry)?;
        let mixins = entry
            .mixins
            .iter()
            .filter_map(|&it| self.prefabs[it].as_ref().ok().copied());
        Ok(base.into_iter().chain(mixins).collect())
    }
}

/// A suggestion takes time for each name that it looks at.
const SUGGESTED: usize = 1000;

type Bases = SmallVec<[Entity; 2]>;

/// Takes out of one entry what has gone, and notes that.
pub(super) struct Check<'a> {
    pub(super) world: &'a World,
    pub(super) finder: &'a mut Finder,
    pub(super) game: &'a mut SavedGame,
}

impl Check<'_> {
    pub(super) fn entry(&mut self, index: usize) {
        let mut entry = core::mem::take(&mut self.game.entries[index]);
        let has_lost_parent =
            (entry.parent.as_ref()).is_some_and(|&(it, _)| self.game.entries[it].is_omitted);
        let bases = if has_lost_parent {
            Err(Fault::new(
                entry.at,
                "The parent of an entry is not loaded.",
            ))
        } else {
            self.finder.bases(self.world, &entry)
        };
        match self.game.omissions.unless_gone(bases) {
            Some(bases) => self.prune(&mut entry, (index, &bases)),
            None => entry.is_omitted = true,
        }
        self.game.entries[index] = entry;
    }

    fn prune(&mut self, entry: &mut Entry, own: (usize, &[Entity])) {
        entry.mixins.retain(|&it| self.has_prefab(it));
        // A child whose part has gone is attached to the root of that instance.
        if let Some((parent, path)) = &mut entry.parent
            && !self.has_part(*parent, path, own)
        {
            path.steps.clear();
        }
        entry
            .without_parts
            .retain(|path| self.has_part(own.0, path, own));
        self.prune_changes(&mut entry.changes, own.1, own);
        entry.overrides.retain_mut(|(path, changes)| {
            let part = self.finder.part(self.world, own.1, path);
            let part = self.game.omissions.unless_gone(part);
            part.inspect(|part| self.prune_changes(changes, part.as_slice(), own))
                .is_some()
        });
    }

    fn has_prefab(&mut self, index: usize) -> bool {
        self.game
            .omissions
            .unless_gone(self.finder.prefabs[index].clone())
            .is_some()
    }

    /// `own` is the entry that is being checked, with its bases.
    fn has_part(&mut self, entry: usize, path: &PartPath, own: (usize, &[Entity])) -> bool {
        if path.steps.is_empty() {
            return true;
        }
        let bases = if entry == own.0 {
            Ok(own.1.into())
        } else {
            self.finder.bases(self.world, &self.game.entries[entry])
        };
        // An entry without its prefab is noted by itself.
        bases.is_ok_and(|bases: Bases| {
            let part = self.finder.part(self.world, &bases, path);
            self.game.omissions.unless_gone(part).is_some()
        })
    }

    fn prune_changes(&mut self, changes: &mut Changes, bases: &[Entity], own: (usize, &[Entity])) {
        let world = self.world;
        changes.components.retain(|statement| {
            let id = world
                .components()
                .get_id(statement.component.info.type_id());
            let is_inherited =
                || id.is_some_and(|id| bases.iter().any(|&it| author_of(world, it, id).is_some()));
            let gap = if is_inherited() {
                None
            } else {
                statement.gap.as_ref()
            };
            self.check_links(&statement.links, own);
            gap.inspect(|&gap| self.game.omissions.note(gap.clone()))
                .is_none()
        });
        for (directive, subject) in &changes.directives {
            let id = world.components().get_id(subject.info.type_id());
            if id.and_then(|id| directive.component(world, id)).is_none() {
                let message = format!(
                    "`{}` is not shared, so it has no `{directive:?}`.",
                    subject.name()
                );
                self.game.omissions.note(Fault::new(subject.at, message));
            }
        }
        // A part that has gone has no place to lose.
        changes
            .order
            .retain(|path| self.finder.part(world, bases, path).is_ok());
        changes.swarms.retain(|swarm| self.has_prefab(swarm.prefab));
        for member in changes.swarms.iter().flat_map(|swarm| &swarm.members) {
            self.check_links(&member.links, own);
            (member.components.iter()).for_each(|(_, it)| self.check_links(&it.links, own));
        }
    }

    /// A reference to something that has gone becomes `Entity::PLACEHOLDER`.
    fn check_links(&mut self, links: &[Link], own: (usize, &[Entity])) {
        for link in links {
            match link {
                Link::Part(path) => _ = self.has_part(own.0, path, own),
                Link::Instance(id, path) => _ = self.has_part(self.game.by_id[id], path, own),
                Link::Prefab(name) => {
                    let prefab = self.finder.prefab(self.world, &self.game.document, name);
                    self.game.omissions.unless_gone(prefab);
                }
                Link::Asset(_) | Link::InlineAsset(_) => {}
            }
        }
    }
}
