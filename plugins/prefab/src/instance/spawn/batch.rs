//! Many instances of one prefab, each with a bundle of its own.

use bevy_ecs::{
    bundle::{BundleScratch, NoBundleEffect},
    change_detection::Tick,
    component::ComponentId,
    prelude::*,
};
use bevy_lineage_groups::internal::set_changed_tick;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_transform::components::Transform;
use tracing::{debug_span, error};

use super::{Arrival, Spawner, announce, children_of, restamp, write_new};
use crate::{
    InstanceReady, IsA, Mixins, Prefab,
    components::InstanceRoot,
    copy::{Insertion, Source, remove_all},
    instance::{
        adopt::{Loaded, finish_loading},
        bases::root_label,
        stamp::in_own_tick,
    },
    plan::{IntoInstance, Plan, plan_for},
    registry::node,
};

/// The most entities that are spawned at a time. Within those, one table is filled after another,
/// since writing to all of a large prefab's tables in turn would miss the cache at every column.
const CHUNK: usize = 1 << 14;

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
    let mut bundles = bundles.peekable();
    if bundles.peek().is_none() {
        return roots;
    }
    let batch = Batch::new::<B>(world, &plan);
    let structural = world
        .register_bundle::<(IsA, Mixins, Prefab, Children)>()
        .explicit_components();
    if structural.iter().any(|id| batch.own.contains(id)) {
        return spawn_one_by_one(world, prefab, bundles, root_for);
    }

    in_own_tick(world, |world| {
        let (mut chunk, mut scratch) = (Vec::new(), BundleScratch::default());
        // An iterator that does not know its length is taken in growing helpings.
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

impl Spawner<'_> {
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
        if write_new(world, root, insertion, Arrival::Root, &remap) {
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
}
