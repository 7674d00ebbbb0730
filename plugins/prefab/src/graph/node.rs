//! What is known about each prefab and prefab part.

use alloc::{collections::VecDeque, sync::Arc};
use core::hash::{BuildHasher, Hash, Hasher};

use bevy_ecs::{
    archetype::ArchetypeId,
    change_detection::{CheckChangeTicks, Tick},
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet, EntityIndexSet},
    prelude::*,
};
use bevy_lineage_groups::internal::{ChangeWindow, Kind, TableRef};
use bevy_platform::hash::FixedHasher;
use smallvec::SmallVec;

use super::receipt::Receipt;
use crate::{
    components::{Folded, Prefab},
    policy::Policy,
};

pub(crate) type Bases = SmallVec<[Entity; 2]>;

/// A component that a prefab has or inherits.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Value {
    pub(crate) id: ComponentId,
    /// The prefab on which the value was set.
    pub(crate) author: Entity,
    pub(crate) policy: Policy,
    /// Whether an `AutoOverride` asks for a copy.
    pub(crate) owned: bool,
    /// When the prefab got the component, or changed its mind on owning it.
    pub(crate) since: Tick,
    /// When it last came from another author.
    pub(crate) author_since: Tick,
}

/// A component that is on a prefab without having been set there.
///
/// A variant holds copies of what it inherits, so that it can be read and edited like any entity.
/// A copy whose change tick has moved is the variant's own.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub(crate) receipt: Receipt,
    /// The author and its change tick at the time. `None` for the default of a required component.
    pub(crate) from: Option<(Entity, Tick)>,
}

impl Held {
    /// Describes a component that gives way to whatever the prefab inherits.
    pub(crate) fn as_is(world: &World, entity: Entity, id: ComponentId) -> Option<Self> {
        let receipt = Receipt::of(world, entity, id)?;
        Some(Self {
            receipt,
            from: None,
        })
    }
}

/// A child that a prefab's instances get.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Part {
    /// A child of the prefab, or of a prefab that it nests.
    pub(crate) entity: Entity,
    pub(crate) origin: Entity,
    pub(crate) since: Tick,
}

/// What a prefab was like when it was last resolved.
#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) archetype: Option<ArchetypeId>,
    pub(crate) name: Option<u64>,
    pub(crate) children: Vec<Entity>,
    /// It is known to have changed, and resolving it has been put off.
    pub(crate) is_stale: bool,
}

/// A prefab or prefab part.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) parent: Option<Entity>,
    /// It has `Prefab` only because its parent has.
    pub(crate) implicit: bool,
    /// It merges the bases of instances with `Mixins`.
    pub(crate) anonymous: bool,
    /// The `IsA` that it was given as a variant's copy of a part.
    pub(crate) generated_from: Option<Entity>,
    /// The parts of its parent's bases that it takes the place of.
    pub(crate) stands_for: Bases,
    /// The part in the furthest base that it stands for. See [`PartMerger`](super::PartMerger).
    pub(crate) origin: Option<Entity>,
    /// Whether it gets its own copies of the children of `stands_for`. A variant's parts do, so
    /// that they can be edited. A nested prefab's do not, so that nesting costs nothing.
    pub(crate) mirrors: bool,
    /// It is about to be edited, or has been, so a new namesake does not replace it.
    pub(crate) claimed: bool,
    /// It was generated for a part that its base has lost, and stays because it is claimed.
    pub(crate) is_stopgap: bool,
    /// It is a clone of a sibling, so it stands for no inherited part.
    pub(crate) is_duplicate: bool,

    /// The file that it comes from, if it is a whole prefab.
    pub(crate) path: Option<Arc<str>>,
    /// Whether its parts are the entries of a scene.
    pub(crate) is_scene: bool,
    /// The prefab that it places, if it is a [placement](super::placements).
    pub(crate) group: Option<Entity>,
    /// Whether the tables with its marker may hold the instances of placements too.
    pub(crate) has_placements: bool,

    /// In order of precedence.
    pub(crate) bases: Bases,
    /// The nodes that have this one among their bases.
    pub(crate) dependents: EntityIndexSet,

    /// Sorted by id.
    pub(crate) values: Vec<Value>,
    pub(crate) held: Vec<Held>,
    /// What it kept when a base lost the part that it stood for. That gives way to another part.
    pub(crate) kept: Vec<Held>,
    /// Whether it has kept the bases of that part too, and names them as its own.
    pub(crate) has_kept_bases: bool,
    /// Inherited components that were removed from it.
    pub(crate) dropped: Vec<ComponentId>,
    /// Components that it had once and has no longer.
    pub(crate) withdrawn: Vec<ComponentId>,

    pub(crate) parts: Vec<Part>,
    /// The origins of the parts that were generated for it. One that is missing has been removed.
    pub(crate) offered: Vec<Entity>,

    pub(crate) seen: Seen,
    pub(crate) queued: bool,
    /// Whether it may have instances.
    pub(crate) used: bool,
    /// When it last gained or lost a component or a part, or took one from elsewhere.
    pub(crate) reshaped: Tick,
}

impl Node {
    /// Makes copies of what it has kept, so that they follow its bases or go.
    pub(crate) fn release_kept(&mut self) {
        self.held.append(&mut self.kept);
    }

    /// Whether the prefab has a component only as an untouched copy or default.
    pub(crate) fn holds(&self, world: &World, prefab: Entity, id: ComponentId) -> bool {
        let mut receipts = self.held.iter().map(|held| held.receipt);
        receipts.any(|receipt| receipt.id == id && receipt.is_untouched(world, prefab))
    }

    pub(crate) fn value(&self, id: ComponentId) -> Option<&Value> {
        let index = self.values.binary_search_by_key(&id, |value| value.id);
        index.ok().map(|index| &self.values[index])
    }
}

#[derive(Resource, Default)]
pub(crate) struct Prefabs {
    pub(crate) nodes: EntityHashMap<Node>,
    /// Counts the changes to what instances get. A plan from an earlier epoch is out of date.
    pub(crate) epoch: u64,
    /// Counts the frames in which a prefab may have been edited.
    pub(crate) edits: u64,
    /// Whether the app has been told that an observer on a prefab does not see its instances.
    pub(crate) has_warned_of_observer: bool,
    pub(crate) queue: VecDeque<Entity>,
    pub(crate) resolving: bool,
}

impl Prefabs {
    pub(crate) fn contains(&self, entity: Entity) -> bool {
        self.nodes.contains_key(&entity)
    }

    pub(crate) fn group_of(&self, base: Entity) -> Entity {
        self.nodes
            .get(&base)
            .and_then(|node| node.group)
            .unwrap_or(base)
    }

    pub(crate) fn origin(&self, part: Entity) -> Entity {
        self.nodes
            .get(&part)
            .and_then(|node| node.origin)
            .unwrap_or(part)
    }

    pub(crate) fn enqueue(&mut self, entity: Entity) {
        if let Some(node) = self.nodes.get_mut(&entity)
            && !core::mem::replace(&mut node.queued, true)
        {
            self.queue.push_back(entity);
        }
    }

    /// `start` and every node that `next` leads to from there, each once.
    pub(crate) fn closure<'a, I: IntoIterator<Item = Entity>>(
        &'a self,
        start: impl IntoIterator<Item = Entity>,
        next: impl Fn(&'a Node) -> I,
    ) -> EntityHashSet {
        let mut found = EntityHashSet::new();
        let mut unvisited: Vec<Entity> = start.into_iter().collect();
        while let Some(entity) = unvisited.pop() {
            if let Some(node) = self.nodes.get(&entity)
                && found.insert(entity)
            {
                unvisited.extend(next(node));
            }
        }
        found
    }

    /// A node and all that it inherits from.
    pub(crate) fn lineage(&self, entity: Entity) -> EntityHashSet {
        self.closure([entity], |node| node.bases.iter().copied())
    }

    /// Whether a node is `base` or inherits from it.
    pub(crate) fn descends_from(&self, mut entity: Entity, base: Entity) -> bool {
        // Most prefabs have one line of bases, and following that allocates nothing.
        while entity != base {
            match self.nodes.get(&entity).map(|node| &node.bases[..]) {
                Some(&[only]) => entity = only,
                Some([_, _, ..]) => return self.lineage(entity).contains(&base),
                _ => return false,
            }
        }
        true
    }

    /// A node and all that inherit from it.
    pub(crate) fn heirs(&self, entity: Entity) -> EntityHashSet {
        self.closure([entity], |node| node.dependents.iter().copied())
    }

    /// The nodes whose instances contain an instance of one of `entities`.
    pub(crate) fn users(&self, entities: impl IntoIterator<Item = Entity>) -> EntityHashSet {
        self.closure(entities, |node| {
            node.dependents.iter().copied().chain(node.parent)
        })
    }
}

pub(crate) fn node(world: &World, entity: Entity) -> Option<&Node> {
    world.get_resource::<Prefabs>()?.nodes.get(&entity)
}

pub(crate) fn node_mut(world: &mut World, entity: Entity) -> Option<&mut Node> {
    world
        .get_resource_mut::<Prefabs>()?
        .into_inner()
        .nodes
        .get_mut(&entity)
}

/// Lets components of a prefab give way to whatever it inherits.
pub(crate) fn hold(world: &mut World, entity: Entity, ids: &[ComponentId]) {
    let held: Vec<Held> = ids
        .iter()
        .filter_map(|&id| Held::as_is(world, entity, id))
        .collect();
    if let Some(node) = node_mut(world, entity) {
        node.held.retain(|old| !ids.contains(&old.receipt.id));
        node.held.extend(held);
    }
    world.increment_change_tick();
}

/// Equal for nodes whose instances could use each other's tables.
pub(crate) fn kind_of(node: &Node) -> Kind {
    let mut hasher = FixedHasher.build_hasher();
    (node.parent.is_some(), node.parts.is_empty(), node.anonymous).hash(&mut hasher);
    node.values
        .iter()
        .for_each(|value| value.id.hash(&mut hasher));
    Kind(hasher.finish())
}

/// Moves on whenever a prefab gains or loses a component or a part, or takes one from elsewhere.
pub fn epoch(world: &World) -> u64 {
    world.resource::<Prefabs>().epoch
}

/// The components that instances of `base` share under `Instanced`, and the prefab that holds each.
pub fn look_sources(world: &World, base: Entity) -> impl Iterator<Item = (ComponentId, Entity)> {
    let values = node(world, base).into_iter().flat_map(|node| &node.values);
    values
        .filter(|value| matches!(value.policy, Policy::Look | Policy::Shared))
        .map(|value| (value.id, value.author))
}

/// The prefab that holds one of those components.
pub fn look_source(world: &World, base: Entity, id: ComponentId) -> Option<Entity> {
    look_sources(world, base).find_map(|(other, author)| (other == id).then_some(author))
}

/// The prefab that holds the value which instances of `base` get, be it shared or copied.
pub fn author_of(world: &World, base: Entity, id: ComponentId) -> Option<Entity> {
    Some(node(world, base)?.value(id)?.author)
}

/// Whether a prefab or a part has or inherits `Folded`.
pub fn is_folded(world: &World, prefab: Entity) -> bool {
    (world.component_id::<Folded>()).is_some_and(|id| author_of(world, prefab, id).is_some())
}

/// The prefabs and parts whose instances contain something that was edited in `window`.
pub fn edited_users(world: &World, window: ChangeWindow) -> EntityHashSet {
    let prefabs = world.resource::<Prefabs>();
    let reshaped = (prefabs.nodes.iter()).filter(|(_, node)| window.contains(node.reshaped));
    let mut edited: Vec<Entity> = reshaped.map(|(&entity, _)| entity).collect();
    for table in TableRef::having::<Prefab>(world) {
        let first = world.entity(table.entities()[0]);
        let ids = first.archetype().iter_components();
        for ticks in ids.filter_map(|id| table.changed_ticks(id)) {
            window.for_each(ticks, |row| edited.push(table.entities()[row]));
        }
    }
    prefabs.users(edited)
}

/// Ages the stored ticks as Bevy ages those of components, so that the two stay comparable.
pub(crate) fn age_ticks(prefabs: &mut Prefabs, check: CheckChangeTicks) {
    prefabs.epoch += 1;
    for node in prefabs.nodes.values_mut() {
        let values = node
            .values
            .iter_mut()
            .flat_map(|value| [&mut value.since, &mut value.author_since]);
        let held = node.held.iter_mut().chain(&mut node.kept).flat_map(|held| {
            core::iter::once(&mut held.receipt.tick).chain(held.from.as_mut().map(|(_, tick)| tick))
        });
        let parts = node.parts.iter_mut().map(|part| &mut part.since);
        for tick in values.chain(held).chain(parts).chain([&mut node.reshaped]) {
            tick.check_tick(check);
        }
    }
}
