//! The tree spawner's plan: a prefab, its parts and all that they nest, as one flat list.

use alloc::sync::Arc;
use std::sync::OnceLock;

use bevy_ecs::{
    change_detection::Tick, component::ComponentId, entity::EntityHashMap,
    entity_disabling::DefaultQueryFilters, prelude::*,
};
use bevy_lineage_groups::internal::{Kind, settings};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_platform::collections::{HashMap, HashSet};
use bevy_transform::components::Transform;
use tracing::error;

use crate::{
    components::intern,
    copy::{Remap, Source, Tag, defer_dependents, is_required, is_watched},
    graph::{Prefabs, is_current, kind_of, node, node_mut, resolve_tree},
    policy::{Policies, Policy},
    settings::PrefabSettings,
};

/// The last plan that was made for each prefab.
#[derive(Resource, Default)]
pub(super) struct Plans(pub(super) EntityHashMap<Arc<Plan>>);

/// What one entity of an instance consists of. The values are read from the prefab at each spawn.
pub(crate) struct Recipe {
    pub(crate) prefab: Entity,
    pub(crate) origin: Entity,
    /// It borrows its text, so a clone allocates nothing.
    pub(crate) name: Option<Name>,
    pub(crate) copies: Vec<Source>,
    pub(crate) tags: Vec<Tag>,
    /// Shared components that the entity is not to own.
    pub(crate) shared: Vec<ComponentId>,
    /// Those of `shared` that a copy requires. Their hooks see the prefab's value, and then they go.
    pub(crate) lent: Vec<Source>,
    /// Whether it has late components or lent ones.
    pub(crate) needs_finish: bool,
    pub(crate) instanced: bool,
    pub(crate) has_transform: bool,
    /// It has a transform, and is not disabled.
    passes_transforms: bool,
    /// How often it occurs in the plan.
    pub(crate) uses: usize,
    pub(crate) kind: Kind,
    /// How often recipes of its kind occur in the plan.
    pub(crate) uses_of_kind: usize,
    lineage: Vec<Entity>,
}

/// One entity of an instance.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    pub(crate) recipe: u32,
    pub(crate) parent: u32,
    /// The index after its last descendant.
    pub(crate) end: u32,
    pub(crate) depth: u32,
    pub(crate) children: u32,
    /// Its place among its siblings.
    pub(crate) position: u32,
    /// Whether transforms reach it, if they reach the root and pass through that.
    pub(crate) is_reached: bool,
    /// When its parent got this part.
    pub(crate) since: Tick,
}

pub(crate) struct Plan {
    epoch: u64,
    /// Parents before children. The first is the root.
    pub(crate) steps: Vec<Step>,
    pub(crate) recipes: Vec<Recipe>,
    /// Whether each component was watched, where that decided in which insert it comes.
    watched: Vec<(ComponentId, bool)>,
    /// The top-level prefab of every node that the plan was made from.
    tops: EntityHashMap<Entity>,
    /// For each of those nodes, the steps that inherit from it. Most plans never need it.
    occurrences: OnceLock<EntityHashMap<Vec<u32>>>,
}

impl Plan {
    pub(crate) fn recipe(&self, step: usize) -> &Recipe {
        &self.recipes[self.steps[step].recipe as usize]
    }

    pub(crate) fn children(&self, step: usize) -> impl Iterator<Item = usize> + Clone {
        let end = self.steps[step].end as usize;
        let within = move |child: usize| (child < end).then_some(child);
        core::iter::successors(within(step + 1), move |&child| {
            within(self.steps[child].end as usize)
        })
    }

    /// The prefabs and parts that the plan was made from.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Entity> {
        self.tops.keys().copied()
    }

    fn occurrences(&self, node: Entity) -> &[u32] {
        let all = self.occurrences.get_or_init(|| {
            let mut all = EntityHashMap::<Vec<u32>>::new();
            for (index, step) in (0..).zip(&self.steps) {
                for &node in &self.recipes[step.recipe as usize].lineage {
                    all.entry(node).or_default().push(index);
                }
            }
            all
        });
        all.get(&node).map_or(&[], Vec::as_slice)
    }

    /// The step that a reference to `target` means, in a value that `step` got from `author`.
    fn resolve_reference(&self, step: usize, author: Entity, target: Entity) -> Option<usize> {
        let top = *self.tops.get(&target)?;
        let within_prefab = self.tops.get(&author) == Some(&top);
        // Another prefab as a whole is something to spawn or compare with, even if it is a base.
        if target == top && !within_prefab {
            return None;
        }
        // A prefab can be nested several times. The reference stays within the same use of it.
        let uses = self.occurrences(top);
        let parent = |&step: &u32| (step > 0).then(|| self.steps[step as usize].parent);
        let mut enclosing = core::iter::successors(Some(step as u32), parent);
        let frame = enclosing
            .find(|step| uses.binary_search(step).is_ok())
            .or(within_prefab.then_some(0))?;

        let candidates = self.occurrences(target);
        let found = *candidates.get(candidates.partition_point(|&step| step < frame))?;
        (found < self.steps[frame as usize].end).then_some(found as usize)
    }
}

/// Points the references in one step's values into an instance.
pub(crate) struct IntoInstance<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) step: usize,
    /// The instance's entity for each step.
    pub(crate) entities: &'a [Entity],
}

impl Remap for IntoInstance<'_> {
    fn remap(&self, author: Entity, entity: Entity) -> Entity {
        let step = self.plan.resolve_reference(self.step, author, entity);
        step.map_or(entity, |step| self.entities[step])
    }
}

pub(super) fn last_plan(world: &World, prefab: Entity) -> Option<&Arc<Plan>> {
    world.resource::<Plans>().0.get(&prefab)
}

/// The up-to-date plan of a prefab. If there is none, the reason has been logged.
pub(crate) fn plan_for(world: &mut World, prefab: Entity) -> Option<Arc<Plan>> {
    let limit = settings::<PrefabSettings>(world).max_instance_size;
    let prefabs = world.resource::<Prefabs>();
    let current = |node: &Entity| {
        prefabs
            .nodes
            .get(node)
            .is_some_and(|known| is_current(world, *node, known))
    };
    prefabs.nodes.get(&prefab)?;
    if let Some(plan) = last_plan(world, prefab)
        && plan.epoch == prefabs.epoch
        && plan.steps.len() <= limit as usize
        && plan.tops.keys().all(current)
        && (plan.watched.iter()).all(|&(id, was_watched)| is_watched(world, id) == was_watched)
    {
        return Some(plan.clone());
    }

    resolve_tree(world, prefab);
    if !fits(world.resource::<Prefabs>(), prefab, limit.into()) {
        error!(
            "{} is not instantiated, because its nested prefabs come to more than {limit} \
             entities. Nest less, or raise `PrefabSettings::max_instance_size`.",
            world.path(prefab),
        );
        return None;
    }
    node(world, prefab)?;
    let plan = Arc::new(build(world, prefab));
    world.resource_mut::<Plans>().0.insert(prefab, plan.clone());
    Some(plan)
}

/// The base of each entity that an instance would have, and the index of its parent.
pub fn outline(
    world: &mut World,
    prefab: Entity,
) -> Option<impl Iterator<Item = (Entity, Option<usize>)> + use<>> {
    let plan = plan_for(world, prefab)?;
    let steps = 0..plan.steps.len();
    Some(steps.map(move |step| {
        (
            plan.recipe(step).prefab,
            (step > 0).then(|| plan.steps[step].parent as usize),
        )
    }))
}

/// Whether an instance has at most `limit` entities. It visits each part once, however often it nests.
fn fits(prefabs: &Prefabs, prefab: Entity, limit: u64) -> bool {
    let parts = |entity| {
        prefabs
            .nodes
            .get(&entity)
            .into_iter()
            .flat_map(|node| &node.parts)
            .map(|part| part.entity)
    };
    let mut sizes = EntityHashMap::<u64>::new();
    let mut stack = vec![(prefab, false)];
    while let Some((entity, parts_done)) = stack.pop() {
        if parts_done {
            let size = parts(entity).fold(1, |size: u64, part| size.saturating_add(sizes[&part]));
            sizes.insert(entity, size);
        } else if !sizes.contains_key(&entity) {
            // Until its parts are done, so that a prefab that contained itself would not fit.
            sizes.insert(entity, u64::MAX);
            stack.push((entity, true));
            stack.extend(parts(entity).map(|part| (part, false)));
        }
    }
    sizes[&prefab] <= limit
}

fn build(world: &mut World, prefab: Entity) -> Plan {
    let mut plan = Plan {
        epoch: world.resource::<Prefabs>().epoch,
        steps: Vec::new(),
        recipes: Vec::new(),
        watched: Vec::new(),
        tops: EntityHashMap::new(),
        occurrences: OnceLock::new(),
    };
    let mut known = HashMap::<(Entity, bool), u32>::new();
    let mut stack = vec![(prefab, None::<u32>, Tick::new(0))];
    while let Some((entity, parent, since)) = stack.pop() {
        let instanced = parent.is_some_and(|parent| plan.recipe(parent as usize).instanced);
        let recipe = *known.entry((entity, instanced)).or_insert_with(|| {
            plan.recipes.push(recipe(world, entity, instanced));
            plan.recipes.len() as u32 - 1
        });
        plan.recipes[recipe as usize].uses += 1;

        let index = plan.steps.len() as u32;
        plan.steps.push(Step {
            recipe,
            parent: parent.unwrap_or(0),
            end: index + 1,
            depth: parent.map_or(0, |parent| plan.steps[parent as usize].depth + 1),
            children: 0,
            position: parent.map_or(0, |parent| plan.steps[parent as usize].children),
            is_reached: parent.is_none_or(|parent| {
                plan.steps[parent as usize].is_reached
                    && plan.recipes[recipe as usize].passes_transforms
            }),
            since,
        });
        if let Some(parent) = parent {
            plan.steps[parent as usize].children += 1;
        }
        let prefabs = world.resource::<Prefabs>();
        let parts = prefabs.nodes[&entity]
            .parts
            .iter()
            .rev()
            .filter(|part| prefabs.contains(part.entity));
        stack.extend(parts.map(|part| (part.entity, Some(index), part.since)));
    }
    for index in (1..plan.steps.len()).rev() {
        let Step { parent, end, .. } = plan.steps[index];
        let parent = &mut plan.steps[parent as usize];
        parent.end = parent.end.max(end);
    }
    let mut kinds = HashMap::<Kind, usize>::new();
    for recipe in &plan.recipes {
        *kinds.entry(recipe.kind).or_default() += recipe.uses;
    }
    (plan.recipes.iter_mut()).for_each(|recipe| recipe.uses_of_kind = kinds[&recipe.kind]);

    let sources = (plan.recipes.iter()).flat_map(|recipe| recipe.copies.iter().chain(&recipe.lent));
    let untyped: HashSet<_> = (sources
        .filter(|source| !source.is_typed())
        .map(|source| source.id))
    .collect();
    plan.watched = untyped
        .into_iter()
        .map(|id| (id, is_watched(world, id)))
        .collect();
    plan.tops = find_tops(world.resource::<Prefabs>(), &plan.recipes);
    plan
}

fn find_tops(prefabs: &Prefabs, recipes: &[Recipe]) -> EntityHashMap<Entity> {
    let mut tops = EntityHashMap::new();
    for &start in recipes.iter().flat_map(|recipe| &recipe.lineage) {
        let mut top = start;
        while let Some(parent) = prefabs.nodes[&top]
            .parent
            .filter(|&parent| prefabs.contains(parent))
        {
            top = tops.get(&parent).copied().unwrap_or(parent);
        }
        tops.insert(start, top);
    }
    tops
}

fn recipe(world: &mut World, prefab: Entity, under_instanced: bool) -> Recipe {
    let name_id = world.register_component::<Name>();
    let transform_id = world.register_component::<Transform>();
    let node = node_mut(world, prefab).expect("the plan lists only known prefabs");
    node.used = true;
    let (values, kind) = (node.values.clone(), kind_of(node));

    let policies = world.resource_mut::<Policies>().into_inner();
    policies.used.extend(values.iter().map(|value| value.id));
    let instanced = policies.looks.is_some()
        && (under_instanced || values.iter().any(|value| value.id == policies.instanced.id));
    let mut tags: Vec<Tag> = (values.iter().filter(|value| value.policy == Policy::Shared))
        .filter_map(|value| policies.tags.get(&value.id).copied())
        .collect();
    let (looks, instanced_tag) = (policies.looks, policies.instanced);

    let (mut copies, mut shared, mut name) = (Vec::new(), Vec::new(), None);
    for value in &values {
        match value.policy {
            Policy::Directive | Policy::Private => {}
            _ if value.id == name_id => {
                name = world
                    .get::<Name>(value.author)
                    .map(|name| Name::new(intern(name)))
            }
            Policy::Shared if !value.owned => shared.push(*value),
            Policy::Look if instanced && !value.owned => shared.push(*value),
            _ => copies.extend(Source::new(world, value.id, value.author)),
        }
    }
    let mut owned: Vec<ComponentId> = copies.iter().map(|source| source.id).collect();
    if let Some((rules, _)) = looks.filter(|_| instanced) {
        copies.retain(|source| !(rules.is_needless)(world, source.id, &owned));
        owned.retain(|&id| copies.iter().any(|source| source.id == id));
    }
    let mut lent = Vec::new();
    for value in &shared {
        if is_required(world, value.id, owned.iter().copied()) {
            lent.extend(Source::new(world, value.id, value.author));
        }
    }
    defer_dependents(world, &mut copies);

    if let Some((rules, companion)) = looks.filter(|_| instanced) {
        tags.push(instanced_tag);
        if !owned.contains(&companion.id) && (rules.wants_companion)(world, &owned) {
            tags.push(companion);
        }
    }
    let prefabs = world.resource::<Prefabs>();
    Recipe {
        prefab,
        origin: prefabs.origin(prefab),
        name,
        has_transform: owned.contains(&transform_id),
        passes_transforms: owned.contains(&transform_id)
            && (world.resource::<DefaultQueryFilters>().disabling_ids())
                .all(|id| !owned.contains(&id)),
        needs_finish: !lent.is_empty() || copies.iter().any(Source::is_late),
        copies,
        tags,
        shared: shared.iter().map(|value| value.id).collect(),
        lent,
        instanced,
        uses: 0,
        kind,
        uses_of_kind: 0,
        lineage: prefabs.lineage(prefab).into_iter().collect(),
    }
}
