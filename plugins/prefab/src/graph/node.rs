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
use bevy_lineage_groups::internal::Kind;
use bevy_lineage_support::internal::{ChangeWindow, Known, TableRef};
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
    /// Whether instances get a copy whatever its policy, as when an `AutoOverride` asks for one.
    pub(crate) owned: bool,
    /// Whether the author has the component only because another requires it.
    pub(crate) is_default: bool,
    /// When the prefab got the component, or `owned` last changed.
    pub(crate) since: Tick,
    /// When `author` or `is_default` last changed.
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
    /// For a component that is no copy, but that the user has not set either.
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
    /// Whether it is in [`Prefabs::queue`].
    pub(crate) is_queued: bool,
}

/// How a part relates to the parts that its parent inherits.
#[derive(Default)]
pub(crate) struct Standing {
    /// The inherited parts whose place it takes, one for each base that has the part.
    pub(crate) stands_for: Bases,
    /// The part in the furthest base that this part is a copy of. If two mixins both inherit
    /// `wheel` from `Car`, their wheels have the same origin, and the variant gets one wheel.
    pub(crate) origin: Option<Entity>,
    /// `Some` if resolving has spawned this part, and not the user: the `IsA` that it was given.
    pub(crate) generated_from: Option<Entity>,
    /// Whether it gets its own copies of the children of `stands_for`. A variant's parts do, so
    /// that they can be edited. A nested prefab's do not, so that nesting costs nothing.
    pub(crate) mirrors: bool,
    /// Whether a tool edits this part, so that a new child of the same name does not replace it.
    pub(crate) claimed: bool,
    /// Whether the base has lost the part that this one stood for. It stays because it is claimed.
    pub(crate) is_stopgap: bool,
    /// Whether the user has cloned it from a sibling. It then stands for no inherited part.
    pub(crate) is_duplicate: bool,
}

/// What a prefab has been given of its bases, and what the user has since done with that.
#[derive(Default)]
pub(crate) struct Copies {
    pub(crate) held: Vec<Held>,
    /// The values of a stopgap. They are held again once the part stands for an inherited one.
    pub(crate) kept: Vec<Held>,
    /// Whether its `IsA` and `Mixins` are those of the lost part, and not what the user has set.
    pub(crate) has_kept_bases: bool,
    /// The inherited components that the user has removed.
    pub(crate) dropped: Vec<ComponentId>,
    /// The origins of the parts that were generated for it. One that is missing has been despawned.
    pub(crate) offered: Vec<Entity>,
}

/// How a node takes part in [placements](super::placements).
#[derive(Default)]
pub(crate) struct Placing {
    /// Whether its parts may be placements.
    pub(crate) allows_placements: bool,
    /// The prefab that this node places, if it is a placement.
    pub(crate) group: Option<Entity>,
    /// Whether any placement has placed this prefab. The tables with its marker may then hold the
    /// instances of those too.
    pub(crate) has_placements: bool,
}

/// A prefab or prefab part.
#[derive(Default)]
pub(crate) struct Node {
    pub(crate) parent: Option<Entity>,
    /// Whether it has `Prefab` only because its parent has.
    pub(crate) implicit: bool,
    /// Whether it is a hidden variant that merges the bases of instances with `Mixins`.
    pub(crate) is_blend: bool,
    /// Whether it or a base has `Preview`, so that it inherits only a look, and all its parts fold.
    pub(crate) is_preview: bool,
    /// What saves call it in place of its `Name`.
    pub(crate) label: Option<Arc<str>>,
    pub(crate) standing: Standing,
    pub(crate) copies: Copies,
    pub(crate) placing: Placing,

    /// In order of precedence.
    pub(crate) bases: Bases,
    /// The nodes that have this one among their bases.
    pub(crate) dependents: EntityIndexSet,

    /// The components that instances get, sorted by id.
    pub(crate) values: Vec<Value>,
    /// The components that were once among `values`. A refresh takes them off the instances.
    pub(crate) withdrawn: Vec<ComponentId>,
    /// The children that instances get.
    pub(crate) parts: Vec<Part>,
    /// When `values` or `parts` last changed.
    pub(crate) reshaped: Tick,

    pub(crate) seen: Seen,
    /// Whether it may have instances.
    pub(crate) used: bool,
}

impl Node {
    /// Turns the kept values into held ones, so that they follow the bases or go.
    pub(crate) fn release_kept(&mut self) {
        self.copies.held.append(&mut self.copies.kept);
    }

    /// Whether the prefab has a component only as an untouched copy or default.
    pub(crate) fn holds(&self, world: &World, prefab: Entity, id: ComponentId) -> bool {
        let mut receipts = self.copies.held.iter().map(|held| held.receipt);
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
    /// The nodes that wait to be resolved.
    pub(crate) queue: VecDeque<Entity>,
    pub(crate) resolving: bool,
    /// The nodes that are resolved at the end of the frame, unless something needs them sooner.
    pub(crate) put_off: EntityHashSet,
}

impl Prefabs {
    pub(crate) fn contains(&self, entity: Entity) -> bool {
        self.nodes.contains_key(&entity)
    }

    pub(crate) fn group_of(&self, base: Entity) -> Entity {
        self.nodes
            .get(&base)
            .and_then(|node| node.placing.group)
            .unwrap_or(base)
    }

    /// The prefab that the user knows a base as: the first base of a blend, or else that base
    /// itself.
    pub(crate) fn named_base(&self, base: Entity) -> Entity {
        match self.nodes.get(&base) {
            Some(node) if node.is_blend => node.bases.first().copied().unwrap_or(base),
            _ => base,
        }
    }

    pub(crate) fn origin(&self, part: Entity) -> Entity {
        self.nodes
            .get(&part)
            .and_then(|node| node.standing.origin)
            .unwrap_or(part)
    }

    pub(crate) fn put_off(&mut self, entity: Entity) {
        if let Some(node) = self.nodes.get_mut(&entity) {
            node.seen.is_stale = true;
            self.put_off.insert(entity);
        }
    }

    pub(crate) fn enqueue(&mut self, entity: Entity) {
        if let Some(node) = self.nodes.get_mut(&entity)
            && !core::mem::replace(&mut node.seen.is_queued, true)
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
    static PREFABS: Known<Prefabs> = Known::new();
    PREFABS.resource(world)?.nodes.get(&entity)
}

pub(crate) fn node_mut(world: &mut World, entity: Entity) -> Option<&mut Node> {
    world
        .get_resource_mut::<Prefabs>()?
        .into_inner()
        .nodes
        .get_mut(&entity)
}

/// Notes that the user has not set these components of a prefab, so that an inherited value wins.
pub(crate) fn hold(world: &mut World, entity: Entity, ids: &[ComponentId]) {
    let held: Vec<Held> = ids
        .iter()
        .filter_map(|&id| Held::as_is(world, entity, id))
        .collect();
    if let Some(node) = node_mut(world, entity) {
        node.copies
            .held
            .retain(|old| !ids.contains(&old.receipt.id));
        node.copies.held.extend(held);
    }
    world.increment_change_tick();
}

/// Equal for nodes whose instances could use each other's tables.
pub(crate) fn kind_of(node: &Node) -> Kind {
    let mut hasher = FixedHasher.build_hasher();
    (node.parent.is_some(), node.parts.is_empty(), node.is_blend).hash(&mut hasher);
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
    let value = node(world, base)?.value(id)?;
    matches!(value.policy, Policy::Look | Policy::Shared).then_some(value.author)
}

/// The prefab that holds the value which instances of `base` get, be it shared or copied.
pub fn author_of(world: &World, base: Entity, id: ComponentId) -> Option<Entity> {
    Some(node(world, base)?.value(id)?.author)
}

/// Whether a prefab or a part has or inherits `Folded`.
pub fn is_folded(world: &World, prefab: Entity) -> bool {
    node(world, prefab).is_some_and(|node| {
        node.is_preview
            || (world.component_id::<Folded>()).is_some_and(|id| node.value(id).is_some())
    })
}

/// Whether a part is an instance of a whole prefab, or a copy of such a part.
pub fn nests_prefab(world: &World, part: Entity) -> bool {
    let mut bases = node(world, part).into_iter().flat_map(|it| &it.bases);
    bases.any(|&base| {
        node(world, base).is_some_and(|it| it.parent.is_none() || nests_prefab(world, base))
    })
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
        let held = node
            .copies
            .held
            .iter_mut()
            .chain(&mut node.copies.kept)
            .flat_map(|held| {
                core::iter::once(&mut held.receipt.tick)
                    .chain(held.from.as_mut().map(|(_, tick)| tick))
            });
        let parts = node.parts.iter_mut().map(|part| &mut part.since);
        for tick in values.chain(held).chain(parts).chain([&mut node.reshaped]) {
            tick.check_tick(check);
        }
    }
}
