//! Finding the entities that a file's paths lead to.

use alloc::sync::Arc;

use bevy_ecs::{entity::EntityIndexMap, prelude::*};
use bevy_lineage_format::internal::{PartPath, Step};
use bevy_lineage_hierarchy::internal::{children, name_of};
use bevy_lineage_prefab::internal::{authoring::claim_parts, parts_of, settle};
use bevy_platform::collections::HashMap;

use super::Update;

impl Update<'_> {
    /// The prefab's own entity at the end of each path. A part that comes through nesting gets one,
    /// which takes time for all its siblings, so the paths are followed together, a step at a time.
    pub(super) fn follow_paths(
        &mut self,
        from: Entity,
        paths: &[&PartPath],
    ) -> Vec<Option<Entity>> {
        let spellings = self.context.spellings;
        let paths = Vec::from_iter(paths.iter().map(|it| spellings.steps(it)));
        let mut reached = vec![Some(from); paths.len()];
        let mut going: Vec<usize> = (0..paths.len()).collect();
        for depth in 0.. {
            going.retain(|&path| depth < paths[path].len());
            let mut by_parent = EntityIndexMap::<Vec<usize>>::new();
            for &path in &going {
                if let Some(parent) = reached[path] {
                    by_parent.entry(parent).or_default().push(path);
                }
            }
            if by_parent.is_empty() {
                break;
            }
            for (parent, through) in by_parent {
                let steps: Vec<&Step> = through.iter().map(|&path| &paths[path][depth]).collect();
                for (path, part) in through.into_iter().zip(self.take_steps(parent, &steps)) {
                    reached[path] = part;
                }
            }
        }
        reached
    }

    fn take_steps(&mut self, parent: Entity, steps: &[&Step]) -> Vec<Option<Entity>> {
        let mut by_name = self
            .namesakes
            .remove(&parent)
            .unwrap_or_else(|| self.parts_by_name(parent));
        fn place<'a>(
            by_name: &'a mut HashMap<String, Vec<Entity>>,
            step: &Step,
        ) -> Option<&'a mut Entity> {
            by_name.get_mut(&*step.name)?.get_mut(step.nth.unwrap_or(0))
        }
        // Several paths may lead through one part.
        let wanted: EntityIndexMap<&Step> = (steps.iter())
            .filter_map(|&step| Some((*place(&mut by_name, step)?, step)))
            .collect();
        let parts: Vec<Entity> = wanted.keys().copied().collect();
        for ((part, step), own) in wanted
            .into_iter()
            .zip(claim_parts(self.world, parent, &parts))
        {
            if let Some((own, place)) = own.zip(place(&mut by_name, step)) {
                *place = own;
                self.changed |= own != part;
                self.note_found(own, &step.name);
            }
        }
        let found = steps.iter().map(|step| place(&mut by_name, step).copied());
        let found = found
            .map(|part| part.filter(|part| self.new.contains_key(part)))
            .collect();
        self.namesakes.insert(parent, by_name);
        found
    }

    pub(super) fn note_found(&mut self, part: Entity, name: &Arc<str>) {
        (self.new.entry(part).or_default().found_as).get_or_insert_with(|| name.clone());
    }

    fn parts_by_name(&mut self, parent: Entity) -> HashMap<String, Vec<Entity>> {
        // One of them may stand for the inherited part that a path means.
        self.remove_stale(children(self.world, parent).to_vec());
        settle(self.world, parent);
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for part in parts_of(self.world, parent) {
            by_name
                .entry(name_of(self.world, part).to_owned())
                .or_default()
                .push(part);
        }
        by_name
    }
}
