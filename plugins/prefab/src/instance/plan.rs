//! The tree spawner's plan: a prefab, its parts and all that they nest, as one flat list.
//!
//! A plan has a *step* for each entity of an instance, parents first. Each step names a *recipe*,
//! which lists the components. A prefab that is nested a hundred times has a hundred steps and one
//! recipe.
//!
//! Working out inheritance for each instance would cost more than spawning it. So a plan is kept
//! until one of its prefabs gains or loses a component or a part. It holds no values, and an edit
//! of a value leaves it as it is.

use alloc::sync::Arc;
use std::sync::OnceLock;

use bevy_ecs::{change_detection::Tick, component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_groups::internal::Kind;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_support::internal::settings;
use bevy_platform::collections::{HashMap, HashSet};
use tracing::{error, warn};

use super::{
    recipe::{Recipe, recipe},
    staying::Staying,
};
use crate::{
    components::{Carrier, CarriesNearby, UnfoldedNearby},
    copy::{Remap, Tag, is_watched},
    graph::{Prefabs, is_current, is_folded, is_preview, node, resolve_tree},
    settings::PrefabSettings,
};

/// The last plans that were made for each prefab: for a new instance, and for an unfolded one.
#[derive(Resource, Default)]
pub(super) struct Plans(pub(super) EntityHashMap<[Option<Arc<Plan>>; 2]>);

/// Which entities of one instance are unfolded, as a tree of prefab parts. Each part in that tree
/// gets an entity.
#[derive(Default)]
pub(super) struct Openings {
    is_open: bool,
    /// Of the root: it is instanced whatever its prefab says, as a part of an `Instanced` prefab is.
    pub(super) is_instanced: bool,
    parts: EntityHashMap<Self>,
}

impl Openings {
    /// Unfolds the entity that these parts lead to from the root.
    pub(super) fn open(&mut self, path: impl IntoIterator<Item = Entity>) {
        self.keep(path).is_open = true;
    }

    /// Gives an entity to each of the parts that lead from the root to one.
    pub(super) fn keep(&mut self, path: impl IntoIterator<Item = Entity>) -> &mut Self {
        (path.into_iter()).fold(self, |at, part| at.parts.entry(part).or_default())
    }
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
    /// Whether it and each part above it has a transform and is not disabled.
    pub(crate) is_reached: bool,
    /// When its parent got this part.
    pub(crate) since: Tick,
}

pub(crate) struct Plan {
    epoch: u64,
    /// Parents before children. The first is the root.
    pub(crate) steps: Vec<Step>,
    pub(crate) recipes: Vec<Recipe>,
    /// `None` if no `Folded` prefab is involved.
    pub(super) staying: Option<Arc<Staying>>,
    /// Whether each component had a hook or an observer. One that gets an observer must come later.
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

    /// A step, its parent, and so on up to the root.
    pub(super) fn line(&self, step: usize) -> impl Iterator<Item = usize> {
        core::iter::successors(Some(step), |&step| {
            (step > 0).then(|| self.steps[step].parent as usize)
        })
    }

    fn is_current(&self, world: &World, limit: u32) -> bool {
        let prefabs = world.resource::<Prefabs>();
        let is_node_current = |node: &Entity| {
            (prefabs.nodes.get(node)).is_some_and(|known| is_current(world, *node, known))
        };
        self.epoch == prefabs.epoch
            && self.steps.len() <= limit as usize
            && self.tops.keys().all(is_node_current)
            && (self.watched.iter()).all(|&(id, was_watched)| is_watched(world, id) == was_watched)
            && (self.staying.as_ref()).is_none_or(|staying| staying.is_current(world))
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
        let frame = (self.line(step).map(|step| step as u32))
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
    world.resource::<Plans>().0.get(&prefab)?[0].as_ref()
}

/// The entities of the last instance that was spawned of a prefab, and those that it would have if
/// the prefab were `Folded`.
pub fn entities_if_folded(world: &World, prefab: Entity) -> Option<(usize, usize)> {
    let now = last_plan(world, prefab)?.steps.len();
    let (staying, mut sizes) = (
        Staying::foresee(world, prefab),
        EntityHashMap::<usize>::new(),
    );
    for &entity in &staying.nodes {
        let parts = node(world, entity)?.parts.iter().map(|part| part.entity);
        let below = parts
            .filter(|&part| staying.stays(part))
            .filter_map(|part| sizes.get(&part));
        let size = below.fold(1, |sum, size| size.saturating_add(sum));
        sizes.insert(entity, size);
    }
    Some((now, *sizes.get(&prefab)?))
}

/// The up-to-date plan for a new instance. If there is none, the reason has been logged.
pub(crate) fn plan_for(world: &mut World, prefab: Entity) -> Option<Arc<Plan>> {
    plan_with(world, prefab, &Openings::default())
}

/// The same for an instance in which some entities are unfolded.
pub(super) fn plan_with(
    world: &mut World,
    prefab: Entity,
    openings: &Openings,
) -> Option<Arc<Plan>> {
    let limit = settings::<PrefabSettings>(world).max_instance_size;
    node(world, prefab)?;
    // There are too many ways to unfold nested prefabs to keep a plan for each.
    let slot = (openings.parts.is_empty() && !openings.is_instanced)
        .then_some(usize::from(openings.is_open));
    let known = world.resource::<Plans>().0.get(&prefab);
    if let Some(plan) = known
        .zip(slot)
        .and_then(|(known, slot)| known[slot].as_ref())
        && plan.is_current(world, limit)
    {
        return Some(plan.clone());
    }

    let staying = if slot == Some(0) {
        resolve_tree(world, prefab);
        Staying::of(world, prefab).map(Arc::new)
    } else {
        plan_for(world, prefab)?.staying.clone()
    };
    node(world, prefab)?;
    let root = Seed {
        prefab,
        is_below_folded: false,
        openings: Some(openings),
    };
    if !fits(world, root, staying.as_deref(), limit.into()) {
        error!(
            "{} is not instantiated, because its nested prefabs come to more than {limit} \
             entities. Nest less, or raise `PrefabSettings::max_instance_size`.",
            world.path(prefab),
        );
        return None;
    }
    let plan = Arc::new(build(world, root, staying));
    if slot == Some(0) && last_plan(world, prefab).is_none() {
        warn_of_idle_markers(world, &plan);
    }
    if let Some(slot) = slot {
        world.resource_mut::<Plans>().0.entry(prefab).or_default()[slot] = Some(plan.clone());
    }
    Some(plan)
}

/// An `UnfoldedNearby` does nothing on a root, or where nothing folds.
fn warn_of_idle_markers(world: &World, plan: &Plan) {
    let has_marker = |it: &&Recipe| {
        (world.component_id::<UnfoldedNearby>())
            .is_some_and(|id| it.copies.iter().any(|it| it.id == id))
    };
    // A nested instance that comes and goes has a plan of its own, in which it is the root.
    let is_nested = node(world, plan.recipe(0).prefab).is_some_and(|it| it.parent.is_some());
    let count = if is_nested {
        0
    } else if plan.staying.is_some() {
        1
    } else {
        usize::MAX
    };
    if let Some(recipe) = plan.recipes.iter().take(count).find(has_marker) {
        warn!(
            "{} is an entity at any distance. `UnfoldedNearby` is for a part of a `Folded` prefab.",
            world.path(recipe.prefab),
        );
    }
}

/// A prefab or a part, with all that decides which entities an instance gets for it.
#[derive(Clone, Copy)]
struct Seed<'a> {
    prefab: Entity,
    is_below_folded: bool,
    openings: Option<&'a Openings>,
}

impl<'a> Seed<'a> {
    fn folds(self, world: &World) -> bool {
        (self.is_below_folded || is_folded(world, self.prefab))
            && (!self.openings.is_some_and(|it| it.is_open) || is_preview(world, self.prefab))
    }

    /// Its parts that get an entity, each with the tick at which it got that part.
    fn parts(
        self,
        world: &World,
        staying: Option<&Staying>,
    ) -> impl DoubleEndedIterator<Item = (Self, Tick)> {
        let folding = if self.folds(world) { staying } else { None };
        let prefabs = world.resource::<Prefabs>();
        let node = &prefabs.nodes[&self.prefab];
        (if node.is_preview {
            &[]
        } else {
            &node.parts[..]
        })
        .iter()
        .filter(move |part| {
            let is_kept = || (self.openings).is_some_and(|it| it.parts.contains_key(&part.entity));
            prefabs.contains(part.entity)
                && folding.is_none_or(|it| it.stays(part.entity) || is_kept())
        })
        .map(move |part| {
            let seed = Self {
                prefab: part.entity,
                is_below_folded: folding.is_some(),
                openings: self.openings.and_then(|it| it.parts.get(&part.entity)),
            };
            (seed, part.since)
        })
    }

    /// Seeds with equal keys grow into the same entities.
    fn key(self) -> (Entity, bool, Option<*const Openings>) {
        let openings = self.openings.map(core::ptr::from_ref);
        (self.prefab, self.is_below_folded, openings)
    }
}

/// Whether an instance has at most `limit` entities. It visits each part once, however often it
/// nests.
fn fits(world: &World, root: Seed, staying: Option<&Staying>, limit: u64) -> bool {
    let mut sizes = HashMap::<_, u64>::new();
    let mut stack = vec![(root, false)];
    while let Some((seed, parts_done)) = stack.pop() {
        let parts = seed.parts(world, staying).map(|(part, _)| part);
        if parts_done {
            let size = parts.fold(1, |size: u64, part| size.saturating_add(sizes[&part.key()]));
            sizes.insert(seed.key(), size);
        } else if !sizes.contains_key(&seed.key()) {
            // Until its parts are done, so that a prefab that contained itself would not fit.
            sizes.insert(seed.key(), u64::MAX);
            stack.push((seed, true));
            stack.extend(parts.map(|part| (part, false)));
        }
    }
    sizes[&root.key()] <= limit
}

fn build(world: &mut World, root: Seed, staying: Option<Arc<Staying>>) -> Plan {
    let mut plan = Plan {
        epoch: world.resource::<Prefabs>().epoch,
        steps: Vec::new(),
        recipes: Vec::new(),
        staying: staying.clone(),
        watched: Vec::new(),
        tops: EntityHashMap::new(),
        occurrences: OnceLock::new(),
    };
    let staying = staying.as_deref();
    let mut known = HashMap::<_, u32>::new();
    let mut stack = vec![(root, None::<u32>, Tick::new(0))];
    while let Some((seed, parent, since)) = stack.pop() {
        let instanced = parent.map_or(root.openings.is_some_and(|it| it.is_instanced), |parent| {
            plan.recipe(parent as usize).traits.instanced
        });
        let folds = staying.is_some() && seed.folds(world);
        let kept =
            (seed.openings.filter(|it| folds && !it.parts.is_empty())).map(core::ptr::from_ref);
        let recipe = *(known.entry((seed.prefab, instanced, folds, kept))).or_insert_with(|| {
            let carrier = folds.then(|| {
                let prefabs = world.resource::<Prefabs>();
                let kept = seed.parts(world, staying);
                Carrier::except(kept.map(|(part, _)| prefabs.origin(part.prefab)).collect())
            });
            let mut recipe = recipe(world, seed.prefab, instanced, carrier);
            if folds && staying.is_some_and(|it| it.leading_away.contains(&seed.prefab)) {
                recipe.tags.push(Tag::of::<CarriesNearby>(world));
            }
            plan.recipes.push(recipe);
            plan.recipes.len() as u32 - 1
        });
        plan.recipes[recipe as usize].uses.own += 1;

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
                    && plan.recipes[recipe as usize].traits.passes_transforms
            }),
            since,
        });
        if let Some(parent) = parent {
            plan.steps[parent as usize].children += 1;
        }
        let parts = seed.parts(world, staying).rev();
        stack.extend(parts.map(|(part, since)| (part, Some(index), since)));
    }
    for index in (1..plan.steps.len()).rev() {
        let Step { parent, end, .. } = plan.steps[index];
        let parent = &mut plan.steps[parent as usize];
        parent.end = parent.end.max(end);
    }
    count_uses(&mut plan.recipes);
    plan.watched = find_watched(world, &plan.recipes);
    let prefabs = world.resource::<Prefabs>();
    let folded = staying.iter().flat_map(|staying| &staying.nodes).copied();
    let folded = prefabs.closure(folded, |node| node.bases.iter().copied());
    let lineages = plan.recipes.iter().flat_map(|recipe| &recipe.lineage);
    plan.tops = find_tops(prefabs, lineages.chain(&folded));
    plan
}

fn count_uses(recipes: &mut [Recipe]) {
    let (mut kinds, mut groups) = (HashMap::<Kind, usize>::new(), EntityHashMap::<usize>::new());
    for recipe in &*recipes {
        *kinds.entry(recipe.kind).or_default() += recipe.uses.own;
        *groups.entry(recipe.group).or_default() += recipe.uses.own;
    }
    for recipe in recipes {
        (recipe.uses.of_kind, recipe.uses.of_group) = (kinds[&recipe.kind], groups[&recipe.group]);
    }
}

/// The components whose insert depends on whether they are watched, each with whether it is now.
fn find_watched(world: &World, recipes: &[Recipe]) -> Vec<(ComponentId, bool)> {
    let sources = (recipes.iter()).flat_map(|recipe| recipe.copies.iter().chain(&recipe.lent));
    let untyped = sources.filter(|source| !source.is_typed());
    let ids: HashSet<ComponentId> = untyped.map(|source| source.id).collect();
    (ids.into_iter().map(|id| (id, is_watched(world, id)))).collect()
}

fn find_tops<'a>(
    prefabs: &Prefabs,
    nodes: impl Iterator<Item = &'a Entity>,
) -> EntityHashMap<Entity> {
    let (mut tops, mut line) = (EntityHashMap::new(), Vec::new());
    for &start in nodes {
        let mut top = start;
        while let Some(parent) = prefabs.nodes[&top]
            .parent
            .filter(|&parent| prefabs.contains(parent))
        {
            line.push(top);
            top = tops.get(&parent).copied().unwrap_or(parent);
        }
        tops.insert(start, top);
        tops.extend(line.drain(..).map(|node| (node, top)));
    }
    tops
}
