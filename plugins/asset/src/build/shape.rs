//! The outline that an instance would have, worked out without spawning anything.
//!
//! Shapes share what they have in common, so that of a huge instance is small.

use alloc::{rc::Rc, sync::Arc};
use core::any::TypeId;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::{Fault, PartPath, Step, suggest};
use bevy_lineage_prefab::internal::{
    authoring::{PartMerger, offered_components},
    origin_of, parts_of,
};
use bevy_platform::collections::{HashMap, HashSet};

use crate::limits;

/// Where a part was first declared. Two bases that have it from there have the same part.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    #[default]
    Root,
    Built(Entity),
    /// The address of its node.
    Stated(usize),
}

#[derive(Clone)]
pub(super) struct Part {
    pub(super) shape: Rc<Shape>,
    /// It comes through nesting, so the prefab has no entity for it.
    pub(super) nested: bool,
}

/// What a prefab's own nodes do to a shape. It takes effect in [`Shape::finish`].
#[derive(Clone, Default)]
pub(super) struct Edit {
    pub(super) stated: bool,
    pub(super) dropped: bool,
    pub(super) name: Option<Arc<str>>,
    /// The index of the sibling that it comes before.
    pub(super) before: Option<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Shape {
    pub(super) origin: Origin,
    pub(super) name: Arc<str>,
    pub(super) components: Vec<TypeId>,
    pub(super) parts: Vec<Part>,
    namesakes: HashMap<Arc<str>, Vec<usize>>,
    pub(super) edit: Option<Edit>,
    /// The entities below it in an instance.
    pub(super) size: u64,
    /// The entities below it in the prefab.
    pub(super) stored: u64,
    pub(super) depth: usize,
}

/// What a file may still make. Both start at the limit of its entities.
pub(super) struct Budget {
    pub(super) entities: u64,
    /// Bounds the time that checking takes. Merging bases costs some, even where it makes no
    /// entity.
    pub(super) merges: u64,
}

pub(super) fn spend(budget: &mut u64, amount: u64, at: usize) -> Result<(), Fault> {
    *budget = (budget.checked_sub(amount)).ok_or_else(|| limits::too_many_entities(at))?;
    Ok(())
}

impl Shape {
    pub(super) fn named(origin: Origin, name: Arc<str>) -> Self {
        Self {
            origin,
            name,
            ..Self::default()
        }
    }

    /// The shape of a prefab that exists. `None` if it is too deep.
    pub(super) fn of_built(
        world: &World,
        entity: Entity,
        known: &mut EntityHashMap<Rc<Self>>,
        depth: usize,
    ) -> Option<Rc<Self>> {
        if let Some(shape) = known.get(&entity) {
            return Some(shape.clone());
        } else if depth > limits::PART_DEPTH {
            return None;
        }
        let name = world.get::<Name>(entity).map_or("", Name::as_str);
        let mut shape = Self::named(Origin::Built(origin_of(world, entity)), name.into());
        shape.components = offered_components(world, entity)
            .filter_map(|id| world.components().get_info(id)?.type_id())
            .collect();
        for part in parts_of(world, entity) {
            shape.push(Part {
                shape: Self::of_built(world, part, known, depth + 1)?,
                nested: world.get(part) != Some(&ChildOf(entity)),
            });
        }
        Some(known.entry(entity).or_insert(Rc::new(shape)).clone())
    }

    pub(super) fn push(&mut self, part: Part) -> usize {
        let (index, shape) = (self.parts.len(), &part.shape);
        self.size = self.size.saturating_add(shape.size.saturating_add(1));
        let stored = if part.nested {
            0
        } else {
            shape.stored.saturating_add(1)
        };
        self.stored = self.stored.saturating_add(stored);
        self.depth = self.depth.max(shape.depth + 1);
        self.namesakes
            .entry(shape.name.clone())
            .or_default()
            .push(index);
        self.parts.push(part);
        index
    }

    pub(super) fn namesakes(&self, name: &str) -> &[usize] {
        self.namesakes.get(name).map_or(&[], Vec::as_slice)
    }

    /// Merges bases as the prefab plugin will. The result has the identity of `own`.
    pub(super) fn merge(
        own: &Self,
        bases: &[Part],
        budget: &mut Budget,
        at: usize,
    ) -> Result<Self, Fault> {
        let mut merged = Self::named(own.origin, own.name.clone());
        merged.edit.clone_from(&own.edit);
        let mut slots: Vec<Vec<Part>> = Vec::new();
        let (mut merger, mut seen) = (PartMerger::default(), HashSet::new());
        for base in bases {
            let parts = &base.shape.parts;
            // A list of parts costs less than as many entities.
            spend(&mut budget.merges, parts.len() as u64 / 32, at)?;
            merged.components.extend(&base.shape.components);
            let keys: Vec<_> = (parts.iter().map(|part| &part.shape))
                .map(|shape| {
                    (
                        shape.origin,
                        Some(&*shape.name).filter(|name| !name.is_empty()),
                    )
                })
                .collect();
            for (part, slot) in parts.iter().zip(merger.add_base(&keys)) {
                slots.resize_with(slots.len().max(slot + 1), Vec::new);
                if seen.insert(Rc::as_ptr(&part.shape)) {
                    let (shape, nested) = (part.shape.clone(), part.nested || base.nested);
                    slots[slot].push(Part { shape, nested });
                }
            }
        }
        merged.components.sort_unstable();
        merged.components.dedup();
        for links in slots {
            let mut part = links[0].clone();
            if links.len() > 1 {
                spend(&mut budget.merges, 1, at)?;
                let shape = Rc::new(Self::merge(&part.shape, &links, budget, at)?);
                part = Part {
                    shape,
                    nested: false,
                };
            }
            merged.push(part);
        }
        Ok(merged)
    }

    /// A part of the prefab's own, to be edited.
    pub(super) fn open(&mut self, index: usize) -> &mut Self {
        let part = &mut self.parts[index];
        let shape = Rc::make_mut(&mut part.shape);
        if core::mem::take(&mut part.nested) {
            shape.parts.iter_mut().for_each(|part| part.nested = true);
        }
        shape.edit.get_or_insert_default();
        shape
    }

    pub(super) fn open_path(&mut self, path: &PartPath) -> Result<&mut Self, Fault> {
        (path.steps.iter()).try_fold(self, |shape, step| {
            Ok(shape.open(shape.find(step, path.at)?))
        })
    }

    pub(super) fn part_at(&self, path: &PartPath) -> Result<&Self, Fault> {
        (path.steps.iter()).try_fold(self, |shape, step| {
            Ok(&*shape.parts[shape.find(step, path.at)?].shape)
        })
    }

    pub(super) fn find(&self, step: &Step, at: usize) -> Result<usize, Fault> {
        let (found, name) = (self.namesakes(&step.name), &step.name);
        let place = match &*self.name {
            "" => String::new(),
            parent => format!(" under `{parent}`"),
        };
        let message = match (found, step.nth) {
            (&[only], None) => return Ok(only),
            (_, Some(nth)) if nth < found.len() => return Ok(found[nth]),
            ([], _) if self.parts.is_empty() => {
                format!("There is no part {step}{place}, which has no parts. Add it under `parts`.")
            }
            ([], _) => {
                let known = self.namesakes.keys().map(|name| &**name);
                format!(
                    "There is no part {step}{place}.{}",
                    suggest(name, known.filter(|name| !name.is_empty()))
                )
            }
            (_, None) => format!(
                "There are {} parts {step}{place}. Write the path as a list, with `({name:?}, 0)` \
                 for the first of them.",
                found.len(),
            ),
            _ => format!(
                "There is no part {step}{place}. The last is `({name:?}, {})`.",
                found.len() - 1
            ),
        };
        Err(Fault::new(at, message))
    }

    /// Drops, moves and renames parts, and counts what is left.
    pub(super) fn finish(&mut self) {
        if let Some(name) = self.edit.take().and_then(|edit| edit.name) {
            self.name = name;
        }
        self.namesakes.clear();
        (self.size, self.stored, self.depth) = (0, 0, 0);
        let mut parts: Vec<_> = core::mem::take(&mut self.parts)
            .into_iter()
            .enumerate()
            .collect();
        parts.sort_by_key(|(index, part)| {
            match part.shape.edit.as_ref().and_then(|edit| edit.before) {
                Some(next) => (next, false),
                None => (*index, true),
            }
        });
        for (_, mut part) in parts {
            match &part.shape.edit {
                Some(edit) if edit.dropped => continue,
                Some(_) => Rc::make_mut(&mut part.shape).finish(),
                None => {}
            }
            self.push(part);
        }
    }
}
