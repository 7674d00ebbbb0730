//! Sorts the entities of a saved game into its entries.

use core::{any::TypeId, cell::OnceCell, ops::Range};

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_asset::{SaveError, internal::unsupported};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_model::internal::with_waiting_changes;
use bevy_lineage_prefab::{
    Prefab,
    internal::saving::{Comparer, Differences, is_unfinished, may_be_unfinished},
};
use bevy_world_serialization::WorldAssetRoot;

use super::scenes::Scene;
use crate::{SaveSettings, loading::Incomplete};

/// An entity that is saved.
pub(super) struct Item<'w> {
    pub(super) entity: EntityRef<'w>,
    pub(super) differences: Option<Differences<'w>>,
    /// For a part: its index among the parts of its parent's prefab.
    pub(super) index: usize,
    /// The items of its own parts.
    pub(super) parts: Range<usize>,
    /// What its `WorldAssetRoot` has spawned, which a load spawns again.
    pub(super) scene: Option<Box<Scene>>,
}

impl<'w> Item<'w> {
    pub(super) fn plain(entity: EntityRef<'w>) -> Self {
        Self {
            entity,
            differences: None,
            index: 0,
            parts: 0..0,
            scene: None,
        }
    }
}

/// The entry that an entity is saved in.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    /// Entries are numbered in the order of the file.
    pub(super) number: usize,
    /// See [`Entry::top`].
    pub(super) top: usize,
    pub(super) root: Entity,
}

pub(super) struct Attachment {
    pub(super) parent: Entity,
    /// The parent's.
    pub(super) place: Place,
    /// The index of the parent's part that it comes before.
    pub(super) before: Option<usize>,
}

/// An instance with the parts that are in their places, or a plain entity.
#[derive(Default)]
pub(super) struct Entry<'w> {
    pub(super) number: usize,
    /// Which of the entries without a parent it is, or is below.
    pub(super) top: usize,
    /// The root comes first, and each parent before its parts.
    pub(super) items: Vec<Item<'w>>,
    pub(super) attachment: Option<Attachment>,
    /// Its place among the roots, if it is one though it has a parent.
    pub(super) root: Option<usize>,
    /// The parts that it has lost, each as its parent and its index among that one's parts.
    pub(super) missing: Vec<(Entity, usize)>,
}

impl Entry<'_> {
    pub(super) fn place(&self) -> Place {
        Place {
            number: self.number,
            top: self.top,
            root: self.items[0].entity.id(),
        }
    }
}

pub(super) struct Survey<'w> {
    world: &'w World,
    pub(super) comparer: Comparer<'w>,
    /// The roots that are below no other root.
    tops: Vec<Entity>,
    /// The others, each with its place among all roots.
    inner: EntityHashMap<usize>,
    child_of: Option<ComponentId>,
    /// Whether no entity at all is still being made.
    pub(super) is_settled: bool,
    may_be_unfinished: bool,
    /// The entities whose changes of parts are still to be made.
    waiting: EntityHashSet,
    incomplete: Option<&'w Incomplete>,
    /// `WorldAssetRoot`, unless that is left out.
    scene_root: Option<ComponentId>,
    prefab: Option<ComponentId>,
    children: Option<ComponentId>,
    places: OnceCell<EntityHashMap<Place>>,
}

impl<'w> Survey<'w> {
    pub(super) fn new(world: &'w World, settings: &SaveSettings) -> Self {
        let waiting: EntityHashSet = with_waiting_changes(world).collect();
        let incomplete = world
            .get_resource::<Incomplete>()
            .filter(|it| !it.is_empty());
        let may_be_unfinished = may_be_unfinished(world);
        Self {
            world,
            tops: Vec::new(),
            inner: EntityHashMap::new(),
            child_of: world.component_id::<ChildOf>(),
            is_settled: !may_be_unfinished && waiting.is_empty() && incomplete.is_none(),
            may_be_unfinished,
            waiting,
            incomplete,
            comparer: Comparer::new(world),
            prefab: world.component_id::<Prefab>(),
            children: world.component_id::<Children>(),
            scene_root: (world.component_id::<WorldAssetRoot>())
                .filter(|_| !settings.leaves_out(TypeId::of::<WorldAssetRoot>())),
            places: OnceCell::new(),
        }
    }

    /// Turns to another game. Roots that `are_checked` differ, and have no parents.
    pub(super) fn begin(&mut self, roots: &[Entity], are_checked: bool) -> Result<(), SaveError> {
        let Self {
            world,
            tops,
            inner,
            places,
            ..
        } = self;
        tops.clear();
        inner.clear();
        places.take();
        if are_checked {
            tops.extend(roots);
            return Ok(());
        }
        // By entity index, which is far sooner than hashing each of many roots.
        let mut listed = Vec::<u64>::new();
        let bit = |it: Entity| (it.index_u32() as usize / 64, 1 << (it.index_u32() % 64));
        let mut children = Vec::new();
        for &root in roots {
            let (Ok(found), (word, mask)) = (world.get_entity(root), bit(root)) else {
                return Err(unsupported(world, root, "it does not exist."));
            };
            listed.resize(listed.len().max(word + 1), 0);
            if listed[word] & mask != 0 {
                return Err(unsupported(world, root, "it is listed twice."));
            }
            listed[word] |= mask;
            children.push(self.child_of.is_some_and(|id| found.contains_id(id)));
        }
        let is_listed =
            |(word, mask): (usize, u64)| listed.get(word).is_some_and(|it| it & mask != 0);
        // Whether a root is above each entity that has been passed, so that none is passed twice.
        let (mut is_below_root, mut passed) = (EntityHashMap::<bool>::new(), Vec::new());
        for (place, &root) in roots.iter().enumerate() {
            if !children[place] {
                tops.push(root);
                continue;
            }
            let verdict = ancestors(world, root).find_map(|above| {
                passed.push(above);
                is_listed(bit(above))
                    .then_some(true)
                    .or_else(|| is_below_root.get(&above).copied())
            });
            is_below_root.extend(passed.drain(..).map(|it| (it, verdict == Some(true))));
            if verdict == Some(true) {
                inner.insert(root, place);
            } else {
                tops.push(root);
            }
        }
        Ok(())
    }

    fn item(&self, entity: EntityRef<'w>) -> Item<'w> {
        Item {
            differences: self.comparer.compare(entity),
            ..Item::plain(entity)
        }
    }

    /// `position` is the item's place in its entry.
    fn check(&self, item: &Item, position: usize) -> Result<(), SaveError> {
        let entity = item.entity.id();
        let reason = if self.prefab.is_some_and(|id| item.entity.contains_id(id)) {
            "it is a prefab. Use `save_prefabs` for those."
        } else if position > 0 && self.inner.contains_key(&entity) {
            "it is a part of an instance that is saved too. List only roots, which have `InstanceRoot`."
        } else if self.incomplete.is_some_and(|it| it.contains(entity)) {
            "it is still being loaded. Save after `InstancesLoaded`."
        } else if !self.waiting.is_empty() && self.waiting.contains(&entity) {
            "a change of one of its parts still waits for a file to load, or for its `Preview` to be built. Save it after that."
        } else if self.may_be_unfinished && is_unfinished(self.world, entity) {
            "it is still being spawned or linked to its prefab. Save after its `InstanceReady`."
        } else {
            return Ok(());
        };
        Err(unsupported(self.world, entity, reason))
    }

    /// Whether an item has no children, and should have none.
    pub(super) fn is_leaf(&self, item: &Item) -> bool {
        !([self.children, self.scene_root].into_iter().flatten())
            .any(|id| item.entity.contains_id(id))
            && item
                .differences
                .is_none_or(|it| it.expected_parts().next().is_none())
    }

    /// Tells an item's parts from what has been attached to it, and finds the parts that it has
    /// lost.
    fn sort_children(
        &self,
        entry: &mut Entry<'w>,
        position: usize,
        attached: &mut Vec<(Entity, Option<Attachment>)>,
    ) {
        let Item {
            entity,
            differences,
            ..
        } = entry.items[position];
        let (parent, place, first_part) = (entity.id(), entry.place(), entry.items.len());
        let mut expected = differences
            .iter()
            .flat_map(Differences::expected_parts)
            .peekable();
        let scene = (self.scene_root.filter(|&id| entity.contains_id(id)))
            .and_then(|_| Scene::of(self.world, entity));
        // Parts are nearly always in the order of their prefab. These have been passed over.
        let (mut skipped, mut unplaced) = (EntityHashMap::new(), attached.len());
        // While a tree is despawned, a parent lists children that have gone.
        let children = entity
            .get::<Children>()
            .into_iter()
            .flatten()
            .filter_map(|&it| self.world.get_entity(it).ok());
        for child in children.filter(|child| scene.as_ref().is_none_or(|it| !it.has(child.id()))) {
            let mut item = self.item(child);
            let origin = item
                .differences
                .zip(self.child_of)
                .and_then(|(it, child_of)| it.origin_in_place(child_of));
            let index = origin.filter(|_| differences.is_some()).and_then(|origin| {
                if let Some((index, _)) = skipped.remove(&origin) {
                    return Some(index);
                }
                while let Some((index, other, was_given)) = expected.next_if(|it| it.1 != origin) {
                    skipped.insert(other, (index, was_given));
                }
                Some(expected.next()?.0)
            });
            let Some(index) = index else {
                attached.push((
                    child.id(),
                    Some(Attachment {
                        parent,
                        place,
                        before: None,
                    }),
                ));
                continue;
            };
            item.index = index;
            entry.items.push(item);
            (attached[unplaced..].iter_mut().flat_map(|it| &mut it.1))
                .for_each(|it| it.before = Some(index));
            unplaced = attached.len();
        }
        let lacking = skipped
            .values()
            .copied()
            .chain(expected.map(|it| (it.0, it.2)));
        let first_missing = entry.missing.len();
        entry.missing.extend(
            lacking
                .filter(|&(_, was_given)| was_given)
                .map(|(index, _)| (parent, index)),
        );
        entry.missing[first_missing..].sort_unstable();
        entry.items[position].parts = first_part..entry.items.len();
        entry.items[position].scene = scene;
    }

    /// Where an entity is saved, if it is. Most saves have no references, and never ask.
    pub(super) fn place_of(&self, entity: Entity) -> Option<Place> {
        self.places().get(&entity).copied()
    }

    pub(super) fn places(&self) -> &EntityHashMap<Place> {
        let all = || {
            let (mut places, mut walk) = (EntityHashMap::new(), Walk::default());
            // An error comes up again when its entry is written.
            while let Ok(Some(_)) = walk.next_top(self) {
                while let Ok(Some(entry)) = walk.next_entry(self) {
                    places.extend(
                        entry
                            .items
                            .iter()
                            .map(|item| (item.entity.id(), entry.place())),
                    );
                }
            }
            places
        };
        self.places.get_or_init(all)
    }
}

/// Goes through the entries in the order of the file, in which a parent comes before its children.
#[derive(Default)]
pub(super) struct Walk<'w> {
    entry: Entry<'w>,
    /// The tops that have been begun, the entries so far, and the roots with a parent among those.
    tops: usize,
    entries: usize,
    inner_roots: usize,
    top: Option<Entity>,
    unvisited: Vec<(Entity, Option<Attachment>)>,
}

impl<'w> Walk<'w> {
    /// Turns to the next root without a parent.
    #[inline]
    pub(super) fn next_top(&mut self, survey: &Survey) -> Result<Option<Entity>, SaveError> {
        self.top = survey.tops.get(self.tops).copied();
        self.tops += 1;
        if self.top.is_none()
            && self.inner_roots < survey.inner.len()
            && let Some(&root) = survey.inner.keys().min()
        {
            let reason = "it is below a `WorldAssetRoot` that is saved too, which spawns it anew. List only that.";
            return Err(unsupported(survey.world, root, reason));
        }
        Ok(self.top)
    }

    /// Counts the only entry of that root, without a look at it.
    #[inline]
    pub(super) fn pass_leaf(&mut self) {
        self.entries += 1;
    }

    /// The next entry at or below that root.
    pub(super) fn next_entry(
        &mut self,
        survey: &Survey<'w>,
    ) -> Result<Option<&Entry<'w>>, SaveError> {
        let Self {
            entry, unvisited, ..
        } = self;
        let Some((root, attachment)) = self
            .top
            .take()
            .map(|it| (it, None))
            .or_else(|| unvisited.pop())
        else {
            return Ok(None);
        };
        let (waiting, mut next) = (unvisited.len(), 0);
        (entry.top, entry.number) = (self.tops - 1, self.entries);
        entry.items.clear();
        entry.missing.clear();
        let found = survey.world.get_entity(root);
        entry.items.push(
            survey.item(found.map_err(|_| unsupported(survey.world, root, "it does not exist."))?),
        );
        entry.root = (attachment.as_ref()).and_then(|_| survey.inner.get(&root).copied());
        entry.attachment = attachment;
        self.entries += 1;
        self.inner_roots += usize::from(entry.root.is_some());
        while next < entry.items.len() {
            survey.check(&entry.items[next], next)?;
            if !survey.is_leaf(&entry.items[next]) {
                survey.sort_children(entry, next, unvisited);
            }
            next += 1;
        }
        unvisited[waiting..].reverse();
        Ok(Some(entry))
    }
}
