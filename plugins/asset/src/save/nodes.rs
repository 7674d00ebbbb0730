//! Writing a prefab's outline: its bases and parts, less what it inherits.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::{Refusal, Step, quote_prefab_path};
use bevy_lineage_hierarchy::internal::name_of;
use bevy_lineage_prefab::internal::{
    authoring::{inherited_parts, stated_bases},
    parts_of,
};
use bevy_platform::collections::{HashMap, HashSet};

use super::{PrefabWriter, layout::Written, unsupported};
use crate::{PrefabSource, SaveError, limits};

/// The step to each of some siblings.
pub fn steps_to(world: &World, siblings: &[Entity]) -> Vec<Step> {
    let mut counts = HashMap::<&str, usize>::new();
    let mut steps = Vec::new();
    for &sibling in siblings {
        let name = name_of(world, sibling);
        let nth = Some(*counts.entry(name).and_modify(|nth| *nth += 1).or_default());
        steps.push(Step {
            name: name.into(),
            nth,
            line: None,
        });
    }
    for step in &mut steps {
        if counts[&*step.name] == 0 && !step.name.is_empty() {
            step.nth = None;
        }
    }
    steps
}

/// Adds the changes to one inherited part. If they are all further down, they get longer paths in
/// place of an entry for the part itself.
fn add_changes(node: &mut Written, step: &Step, changes: Written) {
    if changes.changes_itself() {
        return node.overrides.push((vec![step.clone()], changes));
    }
    let below = |path: Vec<Step>| core::iter::once(step.clone()).chain(path).collect();
    let overrides = changes.overrides.into_iter();
    (node.overrides).extend(overrides.map(|(path, node)| (below(path), node)));
    (node.without_parts).extend(changes.without_parts.into_iter().map(below));
}

impl PrefabWriter<'_> {
    pub(super) fn write_node(
        &mut self,
        entity: Entity,
        depth: usize,
    ) -> Result<Written, SaveError> {
        let world = self.world;
        if depth > limits::PART_DEPTH {
            return Err(unsupported(world, entity, limits::too_deep(0).message));
        }
        let mut node = self
            .write_own(entity)
            .map_err(|reason| unsupported(world, entity, reason))?;

        let inherited = inherited_parts(world, entity);
        let standing: EntityHashMap<usize> = (inherited.iter().zip(0..))
            .filter_map(|(slot, index)| Some((slot.part?, index)))
            .collect();
        let declared: Vec<Entity> = parts_of(world, entity)
            .filter(|part| !standing.contains_key(part))
            .collect();
        let sources = inherited.iter().map(|slot| slot.source);
        let steps = steps_to(
            world,
            &sources.chain(declared.iter().copied()).collect::<Vec<_>>(),
        );
        // An entry of `parts` means an inherited namesake while there is one left.
        let contested: HashSet<&str> = (steps[inherited.len()..].iter())
            .filter(|step| step.nth.is_some() && !step.name.is_empty())
            .map(|step| &*step.name)
            .collect();

        for (slot, step) in inherited.iter().zip(&steps) {
            let own = slot
                .part
                .filter(|&part| world.get(part) == Some(&ChildOf(entity)));
            let mut changes = own.map_or(Ok(Written::default()), |part| {
                self.write_node(part, depth + 1)
            })?;
            let name = own.map_or(&*step.name, |part| name_of(world, part));
            if slot.part.is_none() {
                node.without_parts.push(vec![step.clone()]);
            }
            if name != &*step.name && (name.is_empty() || contested.contains(&&*step.name)) {
                let reason = "an inherited part has lost its name, or has left it to a new part. Give it that name again.";
                return Err(unsupported(world, entity, reason));
            } else if contested.contains(&&*step.name) {
                changes.name = Some(name.to_owned());
                node.parts.push(changes);
                continue;
            }
            changes.name = (name != &*step.name).then(|| name.to_owned());
            add_changes(&mut node, step, changes);
        }
        let (mut before, mut next) = (EntityHashMap::new(), None);
        for part in parts_of(world, entity)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            next = standing.get(&part).or(next);
            before.extend(next.map(|&index| (part, &steps[index])));
        }
        for part in declared {
            let mut written = self.write_node(part, depth + 1)?;
            written.before = before.get(&part).map(|&step| step.clone());
            written.name = Some(name_of(world, part).to_owned()).filter(|name| !name.is_empty());
            node.parts.push(written);
        }
        Ok(node)
    }

    fn write_own(&mut self, entity: Entity) -> Result<Written, Refusal> {
        let world = self.world;
        let (base, mixins) = stated_bases(world, entity);
        let source = if base.is_none() {
            world.get::<PrefabSource>(entity)
        } else {
            None
        };
        let loading = |source: &PrefabSource| {
            let path = source
                .0
                .path()
                .ok_or("its base has not loaded. Save it later.")?;
            quote_prefab_path(path)
        };
        let mut node = Written {
            base: (base
                .map(|base| self.names.of_prefab(base))
                .or(source.map(loading)))
            .transpose()?,
            mixins: mixins
                .iter()
                .map(|&mixin| self.names.of_prefab(mixin))
                .collect::<Result<_, _>>()?,
            ..Written::default()
        };
        self.write_components(entity, &mut node)?;
        for text in self
            .quotes
            .for_every_part
            .get(&entity)
            .into_iter()
            .flatten()
        {
            let every_part = Step {
                name: "**".into(),
                nth: None,
                line: None,
            };
            let quote = Some(text.to_string());
            node.overrides.push((
                vec![every_part],
                Written {
                    quote,
                    ..Written::default()
                },
            ));
        }
        Ok(node)
    }
}
