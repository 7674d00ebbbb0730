//! The tree spawner: one insert for each entity, straight into its final table.

use bevy_ecs::{
    archetype::ArchetypeId,
    bundle::{BundleScratch, NoBundleEffect},
    change_detection::Tick,
    component::ComponentId,
    prelude::*,
    relationship::{RelationshipHookMode, RelationshipTarget},
};
use bevy_lineage_groups::{
    Markers,
    internal::{GroupKey, MarkerPool, reserve_like, set_changed_tick},
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{fill_fresh, passes_transforms},
};
use bevy_transform::components::Transform;
use smallvec::SmallVec;
use tracing::{debug_span, error};

use super::{
    adopt::{Loaded, finish_loading},
    bases::root_label,
    handed,
    placement::Placement,
    stamp::{base_of, in_own_tick, is_root, set_stamp},
};
use crate::{
    InstanceReady, IsA, Mixins, Prefab,
    arrivals::Arrivals,
    components::InstanceRoot,
    copy::{Insertion, Source, remove_all},
    link::hush,
    plan::{IntoInstance, Plan, plan_for},
    registry::{changed_tick, node},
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

/// The most entities that are spawned at a time. Within those, one table is filled after another,
/// since writing to all of a large prefab's tables in turn would miss the cache at every column.
const CHUNK: usize = 1 << 14;

/// An iterator may promise more than it has, or than memory holds.
const MOST_RESERVED: usize = 1 << 22;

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

    /// Fills the root of the next instance, which is empty, with a bundle.
    fn spawn_root<B: Bundle<Effect: NoBundleEffect>>(
        &mut self,
        world: &mut World,
        bundle: B,
        batch: &Batch,
        scratch: &mut BundleScratch,
    ) {
        let (plan, ids, recipe) = (self.plan, self.ids, self.plan.recipe(0));
        let start = self.depths.len() * plan.steps.len();
        let root = self.entities[start];
        // An observer may have despawned it.
        if !world.entities().contains_spawned(root) {
            return self.depths.push(None);
        }
        let mut insertion = Insertion::new(world, scratch);
        let parent = insertion.row.push_bundle(world, bundle);
        let markers = self.place_root(world, parent, batch.has_transform);
        insertion.row.push_markers(world, markers);

        let entities = &self.entities[start..][..plan.steps.len()];
        let remap = IntoInstance {
            plan,
            step: 0,
            entities,
        };
        (batch.given.iter()).for_each(|source| insertion.copy(world, source, &remap));
        for tag in (recipe.tags.iter()).filter(|tag| !batch.own.contains(&tag.id)) {
            tag.push(&mut insertion.row, world);
        }
        if let Some(children) = children_of(plan, entities, 0) {
            insertion.row.push(world, ids.children, children);
        }
        insertion.row.push(world, ids.root, batch.label);
        insertion.row.push(world, ids.is_a, IsA(recipe.prefab));

        let tick = world.change_tick();
        if write_new(world, root, insertion, RelationshipHookMode::Run, &remap) {
            restamp(world, root, tick, &batch.given);
        }
        // The bundle's components must not look as if they had been handed out.
        for &id in &batch.own {
            set_changed_tick(world, root, id, Tick::new(tick.get().wrapping_sub(1)));
        }
        if !batch.hiding.is_empty() {
            remove_all(world, root, batch.hiding.iter().copied());
        }
        if plan.steps.len() > 1 {
            self.doubt_depth(world, root);
        }
        if start == 0 {
            self.reserve(world, 0);
        }
    }

    fn spawn_parts(&mut self, world: &mut World) {
        let size = self.plan.steps.len();
        if let Some(mut arrivals) = world.get_resource_mut::<Arrivals>() {
            for step in (0..size).filter(|&step| self.plan.recipe(step).instanced) {
                arrivals
                    .0
                    .extend(self.entities.iter().skip(step).step_by(size));
            }
        }
        for step in 1..size {
            for instance in 0..self.depths.len() {
                let depth = self.depths[instance].filter(|_| self.plan.steps[step].is_reached);
                let depth_marker = self.placement.depth_marker(world, self.plan, step, depth);
                self.spawn_part(world, instance, step, Some(depth_marker));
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

    /// Fills the empty entity of one step. In a whole tree, which comes with its depth marker if
    /// any, its parent lists it already, and it lists its own children.
    pub(super) fn spawn_part(
        &mut self,
        world: &mut World,
        instance: usize,
        step: usize,
        whole_tree: Option<Option<ComponentId>>,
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
        row.push_markers(
            world,
            [self.placement.base_marker(plan, step), whole_tree.flatten()],
        );
        if let Some(name) = &recipe.name {
            row.push(world, ids.name, name.clone());
        }
        if let Some(children) = whole_tree.and_then(|_| children_of(plan, entities, step)) {
            row.push(world, ids.children, children);
        }
        row.push(world, ids.child_of, ChildOf(parent));
        row.push(world, ids.is_a, IsA(recipe.prefab));

        let tick = world.change_tick();
        let mode = whole_tree.map_or(RelationshipHookMode::Run, |_| {
            RelationshipHookMode::RunIfNotLinked
        });
        if write_new(world, entity, insertion, mode, &remap) {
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
    mode: RelationshipHookMode,
    remap: &IntoInstance,
) -> bool {
    let is_part = matches!(mode, RelationshipHookMode::RunIfNotLinked);
    let location = world.entities().get_spawned(entity);
    // A part that comes alone is in no list of arrivals.
    if (is_part || remap.step == 0)
        && location.is_ok_and(|location| location.archetype_id == ArchetypeId::EMPTY)
    {
        return fill_fresh(entity, is_part, || {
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

/// What all the roots of a batch have in common.
struct Batch {
    /// The bundle's components.
    own: Vec<ComponentId>,
    given: Vec<Source>,
    /// Shared components that come along only as requirements.
    hiding: Vec<ComponentId>,
    has_transform: bool,
    label: InstanceRoot,
}

impl Batch {
    fn new<B: Bundle>(world: &mut World, plan: &Plan) -> Self {
        let (recipe, transform) = (plan.recipe(0), world.register_component::<Transform>());
        let bundle = world.register_bundle::<B>();
        let own = bundle.explicit_components().to_vec();
        let required = |id: &ComponentId| {
            bundle.required_components().contains(id)
                || recipe.lent.iter().any(|lent| lent.id == *id)
        };
        Self {
            given: recipe
                .copies
                .iter()
                .chain(&recipe.lent)
                .filter(|source| !own.contains(&source.id))
                .cloned()
                .collect(),
            hiding: recipe
                .shared
                .iter()
                .copied()
                .filter(|id| required(id) && !own.contains(id))
                .collect(),
            has_transform: recipe.has_transform
                || bundle.contributed_components().contains(&transform),
            own,
            label: root_label(world, recipe.prefab),
        }
    }
}

/// Spawns an instance for each bundle, on the empty entity beside it if there is one.
pub(crate) fn spawn_batch<B: Bundle<Effect: NoBundleEffect>>(
    world: &mut World,
    prefab: Entity,
    bundles: impl Iterator<Item = (Option<Entity>, B)>,
) -> Vec<Entity> {
    let _span = debug_span!("spawn_instances").entered();
    world.flush();
    finish_loading(world);
    let mut roots = Vec::with_capacity(bundles.size_hint().0);
    let root_for = |world: &mut World, reserved: Option<Entity>| match reserved {
        Some(root) => world.entities().contains_spawned(root).then_some(root),
        None => Some(world.spawn_empty().id()),
    };

    let plan = match node(world, prefab) {
        Some(_) => plan_for(world, prefab),
        None if !world.entities().contains_spawned(prefab) => {
            error!(
                "No instances are spawned, because the prefab {prefab} does not exist. Spawn it first, and keep it alive."
            );
            None
        }
        None => return spawn_one_by_one(world, prefab, bundles, root_for),
    };
    let Some(plan) = plan else {
        bundles
            .filter_map(|(reserved, _)| reserved)
            .for_each(|root| _ = world.despawn_tree(root));
        return roots;
    };
    let batch = Batch::new::<B>(world, &plan);
    let structural = world
        .register_bundle::<(IsA, Mixins, Prefab, Children)>()
        .explicit_components();
    if structural.iter().any(|id| batch.own.contains(id)) {
        return spawn_one_by_one(world, prefab, bundles, root_for);
    }

    in_own_tick(world, |world| {
        // An iterator that does not know its length is taken in growing helpings.
        let (mut bundles, mut chunk) = (bundles.peekable(), Vec::new());
        let mut scratch = BundleScratch::default();
        while bundles.peek().is_some() {
            let count = bundles.size_hint().0.max(roots.len());
            let mut spawner = Spawner::new(world, &plan, count);
            let mut helping = bundles.by_ref().take(count).peekable();
            while helping.peek().is_some() {
                let first = roots.len();
                for (reserved, bundle) in helping.by_ref().take(CHUNK.div_ceil(plan.steps.len())) {
                    if let Some(root) = root_for(world, reserved) {
                        roots.push(root);
                        chunk.push(bundle);
                    }
                }
                spawner.allocate(world, &roots[first..]);
                (chunk.drain(..))
                    .for_each(|bundle| spawner.spawn_root(world, bundle, &batch, &mut scratch));
                spawner.spawn_parts(world);
            }
        }
    });
    let observers = world
        .event_key::<InstanceReady>()
        .and_then(|key| world.observers().try_get_observers(key));
    if observers.is_some() || !world.resource::<Loaded>().incomplete.is_empty() {
        roots.iter().for_each(|&root| announce(world, root));
    }
    roots
}

/// For what the fast path does not cover: an ordinary base, or a bundle with bases of its own.
fn spawn_one_by_one<B: Bundle>(
    world: &mut World,
    prefab: Entity,
    bundles: impl Iterator<Item = (Option<Entity>, B)>,
    root_for: impl Fn(&mut World, Option<Entity>) -> Option<Entity>,
) -> Vec<Entity> {
    let is_a = world.register_component::<IsA>();
    let has_is_a = world
        .register_bundle::<B>()
        .explicit_components()
        .contains(&is_a);
    let spawn = |(reserved, bundle)| {
        let mut root = root_for(world, reserved).map(|root| world.entity_mut(root))?;
        match has_is_a {
            true => root.insert(bundle),
            false => root.insert((bundle, IsA(prefab))),
        };
        Some(root.id())
    };
    bundles.filter_map(spawn).collect()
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
