//! Sorts the entities of a saved game into its entries.

use core::{cell::OnceCell, ops::Range};

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::{ancestors, children};
use bevy_lineage_prefab::{
    Prefab,
    internal::{Differences, origin_in_place},
};

use super::unsupported;
use crate::SavePrefabError;

/// An entity that is saved.
pub(super) struct Item {
    pub(super) entity: Entity,
    pub(super) entry: usize,
    /// For a part: the item of its parent, and its index among the parts of that one's prefab.
    pub(super) place: Option<(usize, usize)>,
    /// The items of its own parts.
    pub(super) parts: Range<usize>,
}

/// An instance with the parts that are in their places, or a plain entity.
pub(super) struct Entry {
    /// The first is its root.
    pub(super) items: Range<usize>,
    /// The item of its parent.
    pub(super) parent: Option<usize>,
    /// The index of the parent's part that it comes before.
    pub(super) before: Option<usize>,
    /// Its place among the roots, if it is one though it has a parent.
    pub(super) root: Option<usize>,
    /// The parts that it has lost, each as a [`Item::place`].
    pub(super) missing: Vec<(usize, usize)>,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) items: Vec<Item>,
    pub(super) entries: Vec<Entry>,
    by_entity: OnceCell<EntityHashMap<usize>>,
}

/// The root of an entry, with its parent and with what it comes before.
type Attached = (Entity, Option<usize>, Option<usize>);

impl Survey {
    pub(super) fn of(world: &World, roots: &[Entity]) -> Result<Self, SavePrefabError> {
        let mut places = EntityHashMap::with_capacity(roots.len());
        for (place, &root) in roots.iter().enumerate() {
            let objection = match world.get_entity(root) {
                Err(_) => "it does not exist.",
                Ok(root) if root.contains::<Prefab>() => {
                    "it is a prefab. Use `save_prefabs` for those."
                }
                _ if places.insert(root, place).is_some() => "it is listed twice.",
                _ => continue,
            };
            return Err(unsupported(world, root, objection.to_owned()));
        }
        let (mut survey, mut unvisited) = (Self::default(), Vec::<Attached>::new());
        for &root in roots
            .iter()
            .filter(|&&it| !ancestors(world, it).any(|above| places.contains_key(&above)))
        {
            unvisited.push((root, None, None));
            while let Some((entity, parent, before)) = unvisited.pop() {
                let (first, mut missing, waiting) =
                    (survey.items.len(), Vec::new(), unvisited.len());
                survey.items.push(Item {
                    entity,
                    entry: survey.entries.len(),
                    place: None,
                    parts: 0..0,
                });
                let mut next = first;
                while next < survey.items.len() {
                    survey.sort_children(world, next, &mut missing, &mut unvisited);
                    next += 1;
                }
                unvisited[waiting..].reverse();
                let root = parent.and_then(|_| places.get(&entity).copied());
                survey.entries.push(Entry {
                    items: first..next,
                    parent,
                    before,
                    root,
                    missing,
                });
            }
        }
        let listed = survey
            .entries
            .iter()
            .filter(|it| it.parent.is_none() || it.root.is_some());
        if listed.count() < roots.len() {
            let part = survey
                .items
                .iter()
                .find(|it| it.place.is_some() && places.contains_key(&it.entity));
            let reason = "it is a part of an instance that is saved too. List only roots, which have `InstanceRoot`.";
            return Err(unsupported(
                world,
                part.map_or(Entity::PLACEHOLDER, |it| it.entity),
                reason.to_owned(),
            ));
        }
        Ok(survey)
    }

    /// Tells an item's parts from what has been attached to it, and finds the parts that it has
    /// lost.
    fn sort_children(
        &mut self,
        world: &World,
        parent: usize,
        missing: &mut Vec<(usize, usize)>,
        attached: &mut Vec<Attached>,
    ) {
        let Item { entity, entry, .. } = self.items[parent];
        let differences = Differences::of(world, entity);
        let mut expected = differences
            .iter()
            .flat_map(Differences::expected_parts)
            .peekable();
        // Parts are nearly always in the order of their prefab. These have been passed over.
        let (mut skipped, mut unplaced) = (EntityHashMap::new(), attached.len());
        let first_part = self.items.len();
        for &child in children(world, entity) {
            let index = origin_in_place(world, child).and_then(|origin| {
                if let Some((index, _)) = skipped.remove(&origin) {
                    return Some(index);
                }
                while let Some((index, other, was_given)) = expected.next_if(|it| it.1 != origin) {
                    skipped.insert(other, (index, was_given));
                }
                Some(expected.next()?.0)
            });
            if let Some(index) = index {
                self.items.push(Item {
                    entity: child,
                    entry,
                    place: Some((parent, index)),
                    parts: 0..0,
                });
                attached[unplaced..]
                    .iter_mut()
                    .for_each(|it| it.2 = Some(index));
                unplaced = attached.len();
            } else {
                attached.push((child, Some(parent), None));
            }
        }
        self.items[parent].parts = first_part..self.items.len();
        let (lacking, first) = (
            skipped
                .values()
                .copied()
                .chain(expected.map(|it| (it.0, it.2))),
            missing.len(),
        );
        missing.extend(
            lacking
                .filter(|&(_, was_given)| was_given)
                .map(|(index, _)| (parent, index)),
        );
        missing[first..].sort_unstable();
    }

    /// Most saves have no references, and never ask.
    pub(super) fn item_of(&self, entity: Entity) -> Option<usize> {
        let all = || self.items.iter().map(|it| it.entity).zip(0..).collect();
        self.by_entity.get_or_init(all).get(&entity).copied()
    }
}
