//! The tree spawner: one insert for each entity, straight into its final table.

mod batch;

use bevy_ecs::{
    archetype::ArchetypeId,
    bundle::BundleScratch,
    change_detection::Tick,
    component::ComponentId,
    prelude::*,
    relationship::{RelationshipHookMode, RelationshipTarget},
};
use bevy_lineage_groups::{
    Markers,
    internal::{GroupKey, MarkerPool, changed_tick, reserve_like},
};
use bevy_lineage_hierarchy::internal::{fill_fresh, passes_transforms};
use bevy_transform::components::Transform;
use smallvec::SmallVec;

pub(crate) use batch::spawn_batch;

use super::{
    adopt::Loaded,
    handed,
    placement::Placement,
    stamp::{base_of, is_root, set_stamp},
};
use crate::{
    InstanceReady, IsA,
    components::InstanceRoot,
    copy::{Insertion, Source, remove_all},
    instanced_log::InstancedLog,
    link::hush,
    plan::{IntoInstance, Plan},
    registry::node,
};

/// The ids of the components that the spawner writes itself.
#[derive(Clone, Copy)]
pub(super) struct Ids {
    pub(super) is_a: ComponentId,
    pub(super) root: ComponentId,
    pub(super) name: ComponentId,
    pub(super) child_of: ComponentId,
    children: ComponentId,
    transform: ComponentId,
}

impl Ids {
    pub(super) fn new(world: &mut World) -> Self {
        Self {
            is_a: world.register_component::<IsA>(),
            root: world.register_component::<InstanceRoot>(),
            name: world.register_component::<Name>(),
            child_of: world.register_component::<ChildOf>(),
            children: world.register_component::<Children>(),
            transform: world.register_component::<Transform>(),
        }
    }
}

/// An iterator may promise more than it has, or than memory holds.
const MOST_RESERVED: usize = 1 << 22;

/// How an entity of an instance comes about.
#[derive(Clone, Copy)]
pub(super) enum Arrival {
    /// A root, with its whole tree.
    Root,
    /// A part in a whole tree, with its depth marker if any. Its parent lists it already, and it
    /// lists its own children.
    InTree(Option<ComponentId>),
    /// A part that joins a live instance.
    Alone,
}

/// Spawns instances of one plan.
pub(super) struct Spawner<'a> {
    plan: &'a Plan,
    ids: Ids,
    placement: Placement,
    scratch: BundleScratch,
    /// The entity for each step, of one instance after another.
    pub(super) entities: Vec<Entity>,
    /// The depth of each of those instances' roots, if transforms reach it.
    depths: SmallVec<[Option<u8>; 8]>,
    /// The instances to make room for, until the first of them has shown which tables they go to.
    unreserved: usize,
}

fn children_of(plan: &Plan, entities: &[Entity], step: usize) -> Option<Children> {
    let mut children = Vec::with_capacity(plan.steps[step].children as usize);
    children.extend(plan.children(step).map(|child| entities[child]));
    (!children.is_empty()).then(|| Children::from_collection_risky(children))
}

impl<'a> Spawner<'a> {
    pub(super) fn new(world: &mut World, plan: &'a Plan, count: usize) -> Self {
        handed::record(world, plan);
        Self {
            plan,
            ids: Ids::new(world),
            placement: Placement::new(world, plan, count),
            scratch: BundleScratch::default(),
            entities: Vec::new(),
            depths: SmallVec::new(),
            unreserved: count,
        }
    }

    /// Every entity exists before any is filled, so references among them hold from the start.
    fn allocate(&mut self, world: &mut World, roots: &[Entity]) {
        let size = self.plan.steps.len();
        self.depths.clear();
        self.entities.clear();
        self.entities
            .resize(roots.len() * size, Entity::PLACEHOLDER);
        for (instance, &root) in self.entities.chunks_exact_mut(size).zip(roots) {
            instance[0] = root;
        }
        let places = || {
            (1..size).flat_map(|step| (0..roots.len()).map(move |instance| instance * size + step))
        };
        let ids = world
            .entity_allocator()
            .alloc_many((self.entities.len() - roots.len()) as u32);
        places()
            .zip(ids)
            .for_each(|(place, id)| self.entities[place] = id);
        // Backwards, so that each is the last of the empty entities when it leaves them.
        for place in places().rev() {
            _ = world.spawn_empty_at(self.entities[place]);
        }
    }

    /// Notes the depth of the next root, and returns the markers that it gets.
    fn place_root(
        &mut self,
        world: &mut World,
        parent: Option<Entity>,
        has_transform: bool,
    ) -> [Option<ComponentId>; 3] {
        let (parent_marker, depth) = self.placement.enter(world, parent);
        let depth = depth.filter(|_| has_transform);
        self.depths.push(depth);
        let depth_marker = self.placement.depth_marker(world, self.plan, 0, depth);
        [
            self.placement.base_marker(self.plan, 0),
            parent_marker,
            depth_marker,
        ]
    }

    /// Instantiates the plan on an entity that exists, and that keeps its components except for
    /// the `implied` ones.
    pub(super) fn fill(
        &mut self,
        world: &mut World,
        root: Entity,
        label: InstanceRoot,
        implied: &[ComponentId],
    ) {
        let (plan, ids, recipe) = (self.plan, self.ids, self.plan.recipe(0));
        self.allocate(world, &[root]);
        let parent = world.get::<ChildOf>(root).map(ChildOf::parent);
        let archetype = world.entity(root).archetype().id();
        let has = |world: &World, id| world.archetypes()[archetype].contains(id);
        let mut markers = self.place_root(
            world,
            parent,
            recipe.has_transform || has(world, ids.transform),
        );
        let has_depth = (world
            .resource::<Markers>()
            .of(&world.archetypes()[archetype]))
        .any(|(_, key)| matches!(key, GroupKey::Depth(_)));
        markers[2] = markers[2].filter(|_| !has_depth);

        let mut children = children_of(plan, &self.entities, 0);
        if let Some(mut attached) = world.get_mut::<Children>(root)
            && let Some(parts) = children.take()
        {
            attached.collection_mut_risky().splice(0..0, parts.iter());
        }

        let remap = IntoInstance {
            plan,
            step: 0,
            entities: &self.entities,
        };
        let mut insertion = Insertion::new(world, &mut self.scratch);
        let is_own = |world: &World, id| has(world, id) && !implied.contains(&id);
        let given: SmallVec<[&Source; 8]> = (recipe.copies.iter().chain(&recipe.lent))
            .filter(|source| !is_own(world, source.id))
            .collect();
        given
            .iter()
            .for_each(|source| insertion.copy(world, source, &remap));
        for tag in recipe.tags.iter().filter(|tag| !has(world, tag.id)) {
            tag.push(&mut insertion.row, world);
        }
        insertion.row.push_markers(world, markers);
        if let Some(children) = children {
            insertion.row.push(world, ids.children, children);
        }
        insertion.row.push(world, ids.root, label);

        let tick = world.change_tick();
        insertion.write(world, root, RelationshipHookMode::Run, &remap);
        set_stamp(world, root, tick, given.iter().map(|source| source.id));
        let hiding: Vec<ComponentId> = recipe
            .shared
            .iter()
            .copied()
            .filter(|&id| !is_own(world, id))
            .collect();
        remove_all(world, root, hiding);
        self.doubt_depth(world, root);
        self.spawn_parts(world);
    }

    /// Nothing reaches the parts of a disabled root, so they get no depth markers.
    fn doubt_depth(&mut self, world: &World, root: Entity) {
        if let Some(depth) = self
            .depths
            .last_mut()
            .filter(|_| !passes_transforms(world, root))
        {
            *depth = None;
        }
    }

    fn spawn_parts(&mut self, world: &mut World) {
        let size = self.plan.steps.len();
        if let Some(mut log) = world.get_resource_mut::<InstancedLog>() {
            for step in (0..size).filter(|&step| self.plan.recipe(step).instanced) {
                log.0.extend(self.entities.iter().skip(step).step_by(size));
            }
        }
        for step in 1..size {
            for instance in 0..self.depths.len() {
                let depth = self.depths[instance].filter(|_| self.plan.steps[step].is_reached);
                let depth_marker = self.placement.depth_marker(world, self.plan, step, depth);
                self.spawn_part(world, instance, step, Arrival::InTree(depth_marker));
                if instance == 0 {
                    self.reserve(world, step);
                }
            }
        }
        self.unreserved = 0;
    }

    /// Makes room for the rest of a step's entities, once the first is in its table.
    fn reserve(&self, world: &mut World, step: usize) {
        let rows = self
            .unreserved
            .saturating_mul(self.plan.steps[step].alike as usize);
        reserve_like(
            world,
            self.entities[step],
            rows.saturating_sub(1).min(MOST_RESERVED),
        );
    }

    /// Fills the empty entity of one step.
    pub(super) fn spawn_part(
        &mut self,
        world: &mut World,
        instance: usize,
        step: usize,
        arrival: Arrival,
    ) {
        let (plan, ids, recipe) = (self.plan, self.ids, self.plan.recipe(step));
        let entities = &self.entities[instance * plan.steps.len()..][..plan.steps.len()];
        let (entity, parent) = (entities[step], entities[plan.steps[step].parent as usize]);
        // An observer may have despawned either.
        if !world.entities().contains_spawned(parent) || !world.entities().contains_spawned(entity)
        {
            _ = world.try_despawn(entity);
            return;
        }

        let remap = IntoInstance {
            plan,
            step,
            entities,
        };
        let mut insertion = Insertion::new(world, &mut self.scratch);
        for source in recipe.copies.iter().chain(&recipe.lent) {
            insertion.copy(world, source, &remap);
        }
        let row = &mut insertion.row;
        recipe.tags.iter().for_each(|tag| tag.push(row, world));
        let (depth_marker, children) = match arrival {
            Arrival::InTree(marker) => (marker, children_of(plan, entities, step)),
            _ => (None, None),
        };
        row.push_markers(
            world,
            [self.placement.base_marker(plan, step), depth_marker],
        );
        if let Some(name) = &recipe.name {
            row.push(world, ids.name, name.clone());
        }
        if let Some(children) = children {
            row.push(world, ids.children, children);
        }
        row.push(world, ids.child_of, ChildOf(parent));
        row.push(world, ids.is_a, IsA(recipe.prefab));

        let tick = world.change_tick();

        if write_new(world, entity, insertion, arrival, &remap) {
            restamp(world, entity, tick, &recipe.copies);
        }
        if !recipe.lent.is_empty() {
            remove_all(world, entity, recipe.lent.iter().map(|source| source.id));
        }
    }
}

/// Inserts an entity's `IsA` along with all that it stands for, so that no observer instantiates
/// it again. Returns whether that took two inserts.
#[inline]
fn write_new(
    world: &mut World,
    entity: Entity,
    insertion: Insertion,
    arrival: Arrival,
    remap: &IntoInstance,
) -> bool {
    let is_in_tree = matches!(arrival, Arrival::InTree(_));
    let mode = match is_in_tree {
        true => RelationshipHookMode::RunIfNotLinked,
        false => RelationshipHookMode::Run,
    };
    let location = world.entities().get_spawned(entity);
    // The spawner does not log a part that comes alone, so the hooks must see it.
    if !matches!(arrival, Arrival::Alone)
        && location.is_ok_and(|location| location.archetype_id == ArchetypeId::EMPTY)
    {
        return fill_fresh(entity, is_in_tree, || {
            insertion.write(world, entity, mode, remap)
        });
    }
    hush(world, entity);
    insertion.write(world, entity, mode, remap)
}

/// Observers move the tick on, between an entity's two inserts.
fn restamp(world: &mut World, entity: Entity, tick: Tick, given: &[Source]) {
    let now = world.change_tick();
    if now != tick {
        let late = given
            .iter()
            .map(|source| source.id)
            .filter(|&id| changed_tick(world, entity, id) == Some(now));
        let late: Vec<ComponentId> = late.collect();
        set_stamp(world, entity, tick, late);
    }
}

/// Triggers [`InstanceReady`], unless the root has gone or has become a prefab meanwhile.
/// An instance of a prefab that is still loading is put off.
pub(super) fn announce(world: &mut World, entity: Entity) {
    if !is_root(world, entity) {
        return;
    }
    let incomplete = &world.resource::<Loaded>().incomplete;
    let plan = || node(world, base_of(world, entity)?)?.plan.as_ref();
    if !incomplete.is_empty()
        && plan().is_some_and(|plan| incomplete.iter().any(|&prefab| plan.involves(prefab)))
    {
        world.resource_mut::<Loaded>().unannounced.insert(entity);
        return;
    }
    world.trigger(InstanceReady { entity });
    world.flush();
}
