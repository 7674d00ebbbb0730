//! How a prefab file names prefabs and their parts.

use bevy_ecs::{
    entity::{EntityHashMap, EntityIndexSet},
    prelude::*,
};
use bevy_lineage_format::internal::{
    References, Refusal, Step, check_prefab_name, quote, quote_prefab_path, write_path,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    Prefab,
    internal::{bases_of, parts_of},
};

use super::steps_to;
use crate::LoadedPrefabs;

pub(super) struct Names<'w> {
    world: &'w World,
    /// The prefabs of the file. It grows by those that are saved along.
    pub(super) prefabs: EntityIndexSet,
    /// The prefab that is being written.
    pub(super) root: Entity,
    /// For each parent that a reference has led through: its parts, by their own entity and by
    /// those that they inherit from, each with the step to it.
    steps: EntityHashMap<EntityHashMap<(Entity, Step)>>,
}

impl<'w> Names<'w> {
    pub(super) fn new(world: &'w World, prefabs: &[Entity]) -> Self {
        Self {
            world,
            prefabs: prefabs.iter().copied().collect(),
            root: Entity::PLACEHOLDER,
            steps: EntityHashMap::new(),
        }
    }

    /// The name or the path of a whole prefab, in quotes.
    pub(super) fn of_prefab(&mut self, prefab: Entity) -> Result<String, Refusal> {
        let world = self.world;
        let is_prefab = |entity| world.get::<Prefab>(entity).is_some();
        if !is_prefab(prefab)
            || world
                .get(prefab)
                .map(ChildOf::parent)
                .is_some_and(is_prefab)
        {
            return Err(format!(
                "{} is not a whole prefab, and a file can name only those and its own parts.",
                world.path(prefab),
            ));
        }
        let loaded = (world.get_resource::<LoadedPrefabs>()).and_then(|loaded| loaded.path(prefab));
        if !self.prefabs.contains(&prefab)
            && let Some(path) = loaded
        {
            return quote_prefab_path(path);
        }
        let name = world.get::<Name>(prefab).map_or("", Name::as_str);
        if let Some(objection) = check_prefab_name(name) {
            return Err(format!(
                "the prefab {} needs a `Name`. {objection}",
                world.path(prefab)
            ));
        }
        self.prefabs.insert(prefab);
        Ok(quote(name))
    }
}

impl References for Names<'_> {
    fn write(&mut self, target: Entity, out: &mut String) -> Result<(), Refusal> {
        let world = self.world;
        // The way up, in the prefab that has the entity. That may be a base of the present one.
        let is_prefab = |entity: &Entity| world.get::<Prefab>(*entity).is_some();
        let parent = |&entity: &Entity| world.get(entity).map(ChildOf::parent).filter(is_prefab);
        let chain: Vec<Entity> = core::iter::successors(Some(target), parent).collect();
        if chain.len() == 1 && target != self.root {
            out.extend(["Prefab(", &self.of_prefab(target)?, ")"]);
            return Ok(());
        }
        let (mut here, mut steps) = (self.root, Vec::new());
        for &link in chain.iter().rev().skip(1) {
            let known = self.steps.entry(here).or_insert_with(|| {
                let parts: Vec<Entity> = parts_of(world, here).collect();
                let mut known = EntityHashMap::new();
                for (&part, step) in parts.iter().zip(steps_to(world, &parts)) {
                    // A merged part stands for one of each of its bases.
                    for base in bases_of(world, part) {
                        known.entry(base).or_insert_with(|| (part, step.clone()));
                    }
                    known.insert(part, (part, step));
                }
                known
            });
            let (part, step) = known
                .get(&link)
                .ok_or("it refers to a part of another prefab. Refer to a part of its own.")?;
            steps.push(step.clone());
            here = *part;
        }
        write_path(steps.iter(), out);
        Ok(())
    }

    fn is_inherited_as_it_is(&self, _: Entity) -> bool {
        true
    }
}
