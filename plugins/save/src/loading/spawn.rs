//! Spawns the entries of a saved game that has been checked.

use core::cmp::Ordering;

use bevy_asset::AssetServer;
use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_asset::{PrefabAssetServerExt, PrefabSource, internal::are_files_loaded};
use bevy_lineage_format::internal::{Fault, PartPath, Statement};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{despawn_trees, inherit_disabling, is_in_disabled_tree, subtree},
};
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{
        base_of,
        saving::{PartFinder, Values, note_written, spawn_with_values},
    },
};
use smallvec::SmallVec;

use super::{Loading, changes::Target, finder::label, overrides::is_attachment};
use crate::document::{Entry, List, Structure};

/// Up to so many parts of an instance are kept one by one.
const FEW_PARTS: usize = 2;

/// An entry whose first components are ready.
struct Prepared {
    index: usize,
    base: Option<Entity>,
    /// Also in `values`, until those are spawned.
    parent: Option<Entity>,
    values: Values,
    /// The ones among the values that were changed in place.
    written: SmallVec<[ComponentId; 2]>,
    /// The statements behind the values.
    spawned_with: Vec<(List, Statement)>,
    entry: Entry,
}

impl Prepared {
    /// Entries that are equal in this can be spawned together.
    fn compare(&self, other: &Self) -> Ordering {
        let kind = |it: &Self| (it.base, it.parent.is_some(), it.values.mixins.is_empty());
        let [own, others] = [self, other].map(|it| it.values.components.iter().map(|&(id, _)| id));
        (kind(self).cmp(&kind(other)))
            .then_with(|| own.cmp(others))
            .then_with(|| self.written.cmp(&other.written))
    }
}

fn prefab_gone(entry: &Entry) -> Fault {
    Fault::new(
        entry.at,
        "Nothing is loaded, because this prefab has been despawned meanwhile, or is too large.",
    )
}

impl Loading<'_> {
    /// Spawns the next entries, at least one and at most `count`. Returns how many.
    pub(super) fn spawn_entries(
        &mut self,
        world: &mut World,
        count: usize,
    ) -> Result<usize, Fault> {
        let (first, mut slice) = (self.spawned.len(), Vec::new());
        let has_its_parent = |entry: &Entry| entry.parent().is_none_or(|&(it, _)| it < first);
        let next = self.game.entries.iter().take(count);
        let parents = (next
            .take_while(|it| has_its_parent(it))
            .filter_map(Entry::parent))
        .filter(|(_, path)| !path.steps.is_empty())
        .filter_map(|(it, path)| Some((self.spawned[*it]?, path.clone())));
        let parents = Vec::from_iter(parents);
        self.keep_all(world, parents.iter().map(|(it, path)| (*it, path)));
        while self.spawned.len() - first < count
            && let Some(entry) = self.game.entries.pop_front_if(|it| has_its_parent(it))
        {
            self.spawned.push(None);
            slice.extend(self.prepare(world, entry)?);
        }
        let mut order = Vec::from_iter(
            slice
                .iter_mut()
                .filter(|it| self.spawned[it.index].is_none()),
        );
        // Siblings must be spawned in their order.
        order.sort_by(|a, b| match (a.parent, b.parent) {
            (None, None) => a.compare(b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        });
        let mut outcome = Ok(self.spawned.len() - first);
        for batch in order.chunk_by_mut(|a, b| a.compare(b).is_eq()) {
            let values = batch
                .iter_mut()
                .map(|it| core::mem::take(&mut it.values))
                .collect();
            let entities = spawn_with_values(world, batch[0].base, values);
            note_written(world, &entities, &batch[0].written);
            if entities.len() != batch.len() {
                despawn_trees(world, &entities);
                outcome = Err(prefab_gone(&batch[0].entry));
                break;
            }
            (batch.iter().zip(entities))
                .for_each(|(it, entity)| self.spawned[it.index] = Some(entity));
        }
        for Prepared {
            index,
            parent,
            entry,
            spawned_with,
            ..
        } in slice
        {
            if let Some(root) = self.spawned[index] {
                self.complete(world, (root, parent), entry, &spawned_with);
            }
        }
        outcome
    }

    /// Takes the components that an entry can be spawned with out of it. `None` if it is left out.
    fn prepare(&mut self, world: &mut World, mut entry: Entry) -> Result<Option<Prepared>, Fault> {
        let parent = entry
            .parent()
            .map(|(it, path)| self.follow(world, self.spawned[*it]?, path))
            .or_else(|| self.outer_parents.next()?.map(Some));
        // Had the load been quicker, it would have been despawned along with its parent.
        if entry.is_omitted || parent == Some(None) {
            return Ok(None);
        }
        let (base, mixins) = (self.finder.base(world, &entry)?, self.finder.mixins(&entry));
        let prefab = if mixins.is_empty() {
            base
        } else {
            self.finder.merged(world, &entry)?
        };
        if (base.iter().chain(&mixins)).any(|&it| world.get::<Prefab>(it).is_none()) {
            return Err(prefab_gone(&entry));
        }
        let (index, parent) = (self.spawned.len() - 1, parent.flatten());
        let twin = parent.filter(|_| mixins.is_empty());
        self.spawned[index] =
            twin.and_then(|it| self.side_effects.take_twin(world, it, &entry, base));
        if self.spawned[index].is_some() {
            let (values, written, spawned_with) = Default::default();
            return Ok(Some(Prepared {
                index,
                base,
                parent,
                values,
                written,
                spawned_with,
                entry,
            }));
        }
        let (mut components, mut written) = (
            Vec::with_capacity(entry.changes.components.len()),
            SmallVec::new(),
        );
        let other = entry.changes.other.as_deref_mut();
        if let Some(name) = other.and_then(|it| it.name.take_if(|name| name.is_some()).flatten()) {
            components.push((
                world.register_component::<Name>(),
                Box::new(Name::new(name)) as _,
            ));
        }
        if let Some(source) = entry
            .base
            .filter(|_| entry.has_source)
            .and_then(|it| self.source(world, it))
        {
            components.push((
                world.register_component::<PrefabSource>(),
                Box::new(source) as _,
            ));
        }
        let (mut spawned_with, later) = (
            core::mem::take(&mut entry.changes.components),
            &mut entry.changes.components,
        );
        later.extend(spawned_with.extract_if(.., |(list, statement)| {
            if (statement.component.info.is::<Instanced>() && base.is_some())
                || is_attachment(statement)
            {
                return true;
            }
            let id = statement.component.reflect.register_component(world);
            let Some(value) = self.early_value(world, (*list, statement), id, prefab) else {
                return true;
            };
            written.extend(self.is_written(world, *list, id).then_some(id));
            components.push((id, value));
            false
        }));
        Ok(Some(Prepared {
            index,
            base,
            parent,
            spawned_with,
            values: Values {
                parent,
                mixins,
                components,
            },
            written,
            entry,
        }))
    }

    fn source(&mut self, world: &World, prefab: u32) -> Option<PrefabSource> {
        let name = Some(&self.game.prefabs[prefab as usize])
            .filter(|it| it.file.is_some() && are_files_loaded(world))?;
        let load = || {
            world
                .resource::<AssetServer>()
                .load_prefab(label(&self.game.dependencies, name))
        };
        Some(PrefabSource(
            self.sources.entry(prefab).or_insert_with(load).clone(),
        ))
    }

    fn complete(
        &mut self,
        world: &mut World,
        (root, parent): (Entity, Option<Entity>),
        entry: Entry,
        spawned_with: &[(List, Statement)],
    ) {
        // An observer may have despawned the parent just before this was spawned.
        if parent.is_some_and(|parent| !world.entities().contains_spawned(parent)) {
            world.despawn_tree(root);
            return;
        }
        match entry.structure.as_ref().and_then(|it| it.root) {
            Some(place) => self.roots.1.push((place, root)),
            None if parent.is_none() => self.roots.0.push(root),
            None => {}
        }
        // The entities that stay enabled, though their parents are in a disabled tree.
        let mut enabled = EntityHashSet::new();
        self.change(
            world,
            Target { entity: root, root },
            (entry.changes, spawned_with),
            &mut enabled,
        );
        let mut has_disabled =
            (parent.into_iter().chain([root])).any(|it| is_in_disabled_tree(world, it));
        if let Some(structure) = entry.structure {
            has_disabled |= self.change_parts(world, (root, parent), *structure, &mut enabled);
        }
        if has_disabled && world.entities().contains_spawned(root) {
            let inheritors = subtree(world, root, |_| true)
                .into_iter()
                .filter(|it| !enabled.contains(it));
            inheritors.for_each(|entity| inherit_disabling(world, entity));
        }
    }

    /// Returns whether it has disabled a tree.
    fn change_parts(
        &mut self,
        world: &mut World,
        (root, parent): (Entity, Option<Entity>),
        structure: Structure,
        enabled: &mut EntityHashSet,
    ) -> bool {
        let mut has_disabled = false;
        if structure.overrides.len() > FEW_PARTS {
            let all = structure.overrides.iter();
            let folded = Vec::from_iter(all.filter(|it| self.needs_keeping(world, root, it)));
            self.keep_all(world, folded.into_iter().map(|(path, _)| (root, path)));
        }
        for (path, changes) in structure.overrides {
            if self.change_folded(world, root, &path, &changes).is_none()
                && let Some(entity) = self.follow(world, root, &path)
            {
                self.change(world, Target { entity, root }, (changes, &[]), enabled);
                has_disabled |= is_in_disabled_tree(world, entity);
            }
        }
        if !structure.without_parts.is_empty() {
            self.keep_all(world, structure.without_parts.iter().map(|it| (root, it)));
            let gone = Vec::from_iter(
                structure
                    .without_parts
                    .iter()
                    .filter_map(|path| self.follow(world, root, path)),
            );
            despawn_trees(world, &gone);
        }
        if let Some((parent, path)) = parent.zip(structure.before)
            && let Some(sibling) = self.follow(world, parent, &path)
        {
            self.postponed.put_before(parent, root, sibling);
        }
        has_disabled
    }

    /// Spawns the folded parts that `follow` is about to be asked for. Spawning one takes time for all
    /// the parts of its instance, so the paths are followed together, a step at a time.
    fn keep_all<'p>(
        &mut self,
        world: &mut World,
        paths: impl ExactSizeIterator<Item = (Entity, &'p PartPath)>,
    ) {
        if paths.len() <= FEW_PARTS {
            return;
        }
        let mut ways = Vec::from_iter(paths.map(|(root, path)| (root, &*path.steps)));
        while !ways.is_empty() {
            let steps = Vec::from_iter(ways.drain(..).filter_map(|(parent, steps)| {
                let (step, rest) = steps.split_first()?;
                let part = self.finder.step(world, base_of(world, parent)?, step);
                Some((parent, part.ok()?, rest))
            }));
            PartFinder::keep_all(
                world,
                steps.iter().map(|&(parent, part, _)| (parent, part.1)),
            );
            let going_on = steps.into_iter().filter(|(.., rest)| !rest.is_empty());
            ways.extend(going_on.filter_map(|(parent, part, rest)| {
                Some((self.parts.find(world, parent, part)?, rest))
            }));
        }
    }

    /// The entity of a part. One that is folded is spawned.
    pub(super) fn follow(
        &mut self,
        world: &mut World,
        root: Entity,
        path: &PartPath,
    ) -> Option<Entity> {
        world.get_entity(root).ok()?;
        path.steps.iter().try_fold(root, |parent, step| {
            let part = self
                .finder
                .step(world, base_of(world, parent)?, step)
                .ok()?;
            self.parts.find(world, parent, part)
        })
    }
}
