//! Many instances of one prefab, each with a bundle of its own.

use alloc::borrow::Cow;
use core::iter::Peekable;

use bevy_ecs::{
    archetype::ArchetypeId, bundle::NoBundleEffect, component::ComponentId, prelude::*,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_transform::components::Transform;
use tracing::{debug_span, error};

use super::{Arrival, Filling, Spawner, Tree};
use crate::{
    components::{IsA, Mixins, Prefab, Preview, Unfolded},
    copy::{Insertion, Row, Scratch},
    graph::node,
    instance::{
        ownership::{RecordId, Records, record_of_new},
        plan::{Plan, plan_for},
        root::{Unready, announce, live_root},
        underway::hand_out,
    },
    label::InstanceRoot,
    ready::InstanceReady,
};

/// The most entities that are spawned at a time. Within those, one table is filled after another,
/// since writing to all of a large prefab's tables in turn would miss the cache at every column.
const CHUNK: usize = 1 << 14;

/// The components that one root of a batch is given.
pub(crate) trait Given {
    /// The components that all the roots are given, and the ones that these require.
    fn ids(&self, world: &mut World) -> [Vec<ComponentId>; 2];

    /// Returns the parent that they name.
    fn push(self, world: &World, row: &mut Row) -> Option<Entity>;

    /// Gives them to an entity, along with a base.
    fn insert(self, world: &mut World, root: Entity, prefab: Entity);
}

struct Typed<B>(B);

impl<B: Bundle<Effect: NoBundleEffect>> Given for Typed<B> {
    fn ids(&self, world: &mut World) -> [Vec<ComponentId>; 2] {
        let bundle = world.register_bundle::<B>();
        [bundle.explicit_components(), bundle.required_components()].map(<[_]>::to_vec)
    }

    #[inline]
    fn push(self, world: &World, row: &mut Row) -> Option<Entity> {
        row.push_bundle(world, self.0)
    }

    fn insert(self, world: &mut World, root: Entity, prefab: Entity) {
        let is_a = world.register_component::<IsA>();
        if world
            .register_bundle::<B>()
            .explicit_components()
            .contains(&is_a)
        {
            world.entity_mut(root).insert(self.0);
        } else {
            world.entity_mut(root).insert((self.0, IsA(prefab)));
        }
    }
}

/// What all the roots of a batch have in common.
struct Batch {
    /// The bundle's components.
    own: Vec<ComponentId>,
    record: RecordId,
    /// Whether a root has late components, or shared ones that come only as requirements.
    needs_finish: bool,
    has_transform: bool,
    label: InstanceRoot,
}

impl Batch {
    fn new(world: &mut World, plan: &Plan, [own, required]: [Vec<ComponentId>; 2]) -> Self {
        let (recipe, transform) = (plan.recipe(0), world.register_component::<Transform>());
        let brings_shared = (recipe.shared.iter()).any(|id| required.contains(id));
        Self {
            needs_finish: recipe.traits.needs_finish || brings_shared,
            has_transform: recipe.traits.has_transform
                || own.contains(&transform)
                || required.contains(&transform),
            record: record_of_new(world, &own),
            own,
            label: live_root(world),
        }
    }
}

/// Spawns an instance for each bundle, on the empty entity beside it if there is one.
pub(crate) fn spawn_batch<B: Bundle<Effect: NoBundleEffect>>(
    world: &mut World,
    prefab: Entity,
    bundles: impl Iterator<Item = (Option<Entity>, B)>,
) -> Vec<Entity> {
    spawn_given(
        world,
        prefab,
        bundles.map(|(root, bundle)| (root, Typed(bundle))),
    )
}

pub(crate) fn spawn_given<G: Given>(
    world: &mut World,
    prefab: Entity,
    bundles: impl Iterator<Item = (Option<Entity>, G)>,
) -> Vec<Entity> {
    let _span = debug_span!("spawn_instances").entered();
    let mut roots = Vec::with_capacity(bundles.size_hint().0);
    let plan = match node(world, prefab) {
        Some(_) => plan_for(world, prefab),
        None if !world.entities().contains_spawned(prefab) => {
            error!(
                "No instances are spawned, because the prefab {prefab} does not exist. Spawn it first, and keep it alive."
            );
            None
        }
        None => return spawn_one_by_one(world, prefab, bundles),
    };
    let Some(plan) = plan else {
        bundles
            .filter_map(|(reserved, _)| reserved)
            .for_each(|root| _ = world.despawn_tree(root));
        return roots;
    };
    let mut bundles = bundles.peekable();
    let Some(ids) = bundles.peek().map(|(_, first)| first.ids(world)) else {
        return roots;
    };
    let batch = Batch::new(world, &plan, ids);
    let structural = world
        .register_bundle::<(IsA, Mixins, Prefab, Preview, Unfolded, Children)>()
        .explicit_components();
    if structural.iter().any(|id| batch.own.contains(id)) {
        return spawn_one_by_one(world, prefab, bundles);
    }

    hand_out(world, |world| {
        spawn_in_chunks(world, &plan, &batch, bundles, &mut roots);
    });
    if node(world, prefab).is_none() {
        error!(
            "Some instances are not spawned, or not whole, because an observer has despawned their prefab {prefab}. Keep it alive until `InstanceReady`."
        );
        roots.retain(|&root| world.entities().contains_spawned(root));
    }
    let observers = world
        .event_key::<InstanceReady>()
        .and_then(|key| world.observers().try_get_observers(key));
    if observers.is_some() || !world.resource::<Unready>().incomplete.is_empty() {
        roots.iter().for_each(|&root| announce(world, root));
    }
    roots
}

/// `None` if the entity that was reserved for a root has been despawned since.
fn root_for(world: &mut World, reserved: Option<Entity>) -> Option<Entity> {
    match reserved {
        Some(root) => world.entities().contains_spawned(root).then_some(root),
        None => Some(world.spawn_empty().id()),
    }
}

fn spawn_in_chunks<G: Given>(
    world: &mut World,
    plan: &Plan,
    batch: &Batch,
    mut bundles: Peekable<impl Iterator<Item = (Option<Entity>, G)>>,
    roots: &mut Vec<Entity>,
) {
    let (mut chunk, mut scratch) = (Vec::new(), Scratch::default());
    // Markers are chosen by the number of instances. If the iterator does not know its length, each
    // round takes as many as have been spawned so far.
    while bundles.peek().is_some() {
        let count = bundles.size_hint().0.max(roots.len());
        let mut spawner = Spawner::new(world, plan, count);
        let mut round = bundles.by_ref().take(count).peekable();
        while round.peek().is_some() {
            let first = roots.len();
            for (reserved, bundle) in round.by_ref().take(CHUNK.div_ceil(plan.steps.len())) {
                if let Some(root) = root_for(world, reserved) {
                    roots.push(root);
                    chunk.push(bundle);
                }
            }
            spawner.allocate(world, &roots[first..]);
            for bundle in chunk.drain(..) {
                spawner.spawn_root(world, bundle, batch, &mut scratch);
            }
            spawner.spawn_parts(world);
        }
    }
}

/// For what the fast path does not cover: an ordinary base, or a bundle with bases of its own.
fn spawn_one_by_one<G: Given>(
    world: &mut World,
    prefab: Entity,
    bundles: impl Iterator<Item = (Option<Entity>, G)>,
) -> Vec<Entity> {
    let spawn = |(reserved, bundle): (_, G)| {
        let root = root_for(world, reserved)?;
        bundle.insert(world, root, prefab);
        Some(root)
    };
    bundles.filter_map(spawn).collect()
}

impl Spawner<'_> {
    /// Fills the root of the next instance with a bundle.
    fn spawn_root(
        &mut self,
        world: &mut World,
        bundle: impl Given,
        batch: &Batch,
        scratch: &mut Scratch,
    ) {
        let (plan, instance) = (self.plan, self.depths.len());
        let root = self.entities[instance * plan.steps.len()];
        // An observer may have despawned the root or the prefab, or have added to the root.
        let has_prefab = world.entities().contains_spawned(plan.recipe(0).prefab);
        let (true, Ok(location)) = (has_prefab, world.entities().get_spawned(root)) else {
            world.despawn_tree(root);
            return self.depths.push(None);
        };
        let (mut own, mut record) = (Cow::Borrowed(&batch.own[..]), batch.record);
        let mut parent = None;
        if location.archetype_id != ArchetypeId::EMPTY {
            (own.to_mut()).extend(world.archetypes()[location.archetype_id].iter_components());
            record = record_of_new(world, &own);
            parent = world.get::<ChildOf>(root).map(ChildOf::parent);
        }
        world.resource_mut::<Records>().set(root, record);

        let mut insertion = Insertion::new(world, scratch);
        let parent = bundle.push(world, &mut insertion.row).or(parent);
        let filling = Filling {
            step: 0,
            arrival: Arrival::Root(batch.label),
            parent: None,
            own: &own,
            is_empty: location.archetype_id == ArchetypeId::EMPTY,
            markers: self.place_root(world, parent, batch.has_transform),
        };
        if batch.needs_finish {
            self.await_finish(world, instance, 0);
        }
        Tree::new(plan, self.ids, &self.entities, instance).fill(world, insertion, filling);
        if plan.steps.len() > 1 {
            self.check_root_passes_transforms(world, root);
        }
    }
}
