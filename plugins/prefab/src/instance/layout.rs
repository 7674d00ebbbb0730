//! Finds the plan for one live instance, which depends on what has been unfolded in it.
//!
//! An entity with `Unfolded` has its parts. So has one that would lose something by folding, as
//! when a reload makes a prefab `Folded` after a door has fallen off one of its houses.

use alloc::sync::Arc;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::internal::children;
use bevy_platform::collections::HashSet;

use super::{
    kept,
    loss::{Loss, is_attachment, loss_in_tree, missing_parts},
    matching::{Matched, match_parts, origin_of_part},
    ownership::Stamp,
    plan::{Openings, Plan, plan_for, plan_with},
};
use crate::{
    components::{Carrier, Unfolded},
    graph::{authoring::origin_of, node},
};

/// What the entities of an instance say about its past.
#[derive(Clone, Copy)]
pub(super) enum History {
    /// It was in step at this stamp, so a part that it lacks has been taken away.
    Since(Stamp),
    /// It is new or a clone, and may lack parts for no reason.
    Bare,
    /// It has been loaded. Its parts do not know their prefab parts yet.
    Loaded,
}

pub(super) struct Layout {
    pub(super) plan: Arc<Plan>,
    /// The entities without `Unfolded` that the plan leaves unfolded, and what they would lose.
    pub(super) spared: Vec<(Entity, Loss)>,
}

/// What is about to be done to an instance.
#[derive(Clone, Copy, Default)]
pub(super) struct Change<'a> {
    /// An entity that counts as having `Unfolded` if it has not, and the other way round.
    pub(super) toggled: Option<Entity>,
    /// Whether changes of looks can become overrides, and so are no loss.
    pub(super) takes_back: bool,
    /// Each is an entity, and the origins that lead from it to a part which is to be kept. They are
    /// sorted by the entity.
    pub(super) kept: &'a [(Entity, &'a [Entity])],
}

impl Layout {
    /// If there is none, the reason has been logged.
    pub(super) fn of(
        world: &mut World,
        (root, base): (Entity, Entity),
        history: History,
        change: Change,
    ) -> Option<Self> {
        let is_unfolded = |world: &World, entity| {
            world.get::<Unfolded>(entity).is_some() != (change.toggled == Some(entity))
        };
        let (mut openings, mut spared) = (Openings::default(), Vec::new());
        if is_unfolded(world, root) {
            openings.open([]);
        }
        if !change.kept.is_empty()
            || kept::has_kept_parts(world, root)
            || kept::may_lack_nearby_part(world, root)
        {
            let plan = plan_for(world, base)?;
            if let Some(staying) = &plan.staying {
                spared = kept::add_openings(world, (root, base), staying, change, &mut openings);
                spared.retain(|it| !is_unfolded(world, it.0));
            }
        }
        // Each round opens one more level of nested `Folded` prefabs.
        loop {
            let plan = plan_with(world, base, &openings)?;
            let may_differ = !children(world, root).is_empty()
                || (matches!(history, History::Since(_)) && world.get::<Carrier>(root).is_none());
            if plan.staying.is_none() || !may_differ {
                return Some(Self { plan, spared });
            }
            let matched = match_parts(world, root, &plan, history);
            let mut steps: Vec<usize> = (0..plan.steps.len())
                .filter(|&step| is_folded_root(&plan, step))
                .filter(|&step| is_unfolded(world, matched.entities[step]))
                .collect();
            if steps.is_empty() {
                for (step, loss) in find_losses(world, &plan, &matched, (history, change)) {
                    steps.push(step);
                    spared.push((matched.entities[step], loss));
                }
            }
            if steps.is_empty() {
                return Some(Self { plan, spared });
            }
            for step in steps {
                let mut path: Vec<Entity> = (plan.line(step))
                    .map(|step| plan.recipe(step).prefab)
                    .collect();
                path.pop();
                openings.open(path.into_iter().rev());
            }
        }
    }
}

/// The plan to sync an instance with. What has to stay unfolded gets `Unfolded`.
pub(super) fn plan_of_instance(
    world: &mut World,
    root: Entity,
    base: Entity,
    history: History,
) -> Option<Arc<Plan>> {
    let Layout { plan, spared } = Layout::of(world, (root, base), history, Change::default())?;
    for (entity, _) in spared {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert(Unfolded);
        }
    }
    Some(plan)
}

fn is_folded_root(plan: &Plan, step: usize) -> bool {
    let recipe = plan.recipe(step);
    recipe.traits.is_folded && recipe.carrier.is_some() && !recipe.traits.is_preview
}

/// The parts that a step carries, for telling whether some other part corresponds to one of them.
struct Carried<'w> {
    origins: EntityHashSet,
    names: HashSet<&'w Name>,
}

impl<'w> Carried<'w> {
    fn of(world: &'w World, prefab: Entity, carrier: &Carrier) -> Self {
        let parts = node(world, prefab).into_iter().flat_map(|it| &it.parts);
        let parts = parts.filter(|part| carrier.carries(part.origin));
        Self {
            origins: parts.clone().map(|part| part.origin).collect(),
            names: parts.filter_map(|part| world.get(part.entity)).collect(),
        }
    }

    fn has(&self, origin: Option<Entity>, name: Option<&Name>) -> bool {
        origin.is_some_and(|origin| self.origins.contains(&origin))
            || name.is_some_and(|name| self.names.contains(name))
    }
}

/// One loss for each step of a `Folded` prefab that has any.
fn find_losses(
    world: &World,
    plan: &Plan,
    matched: &Matched,
    (history, change): (History, Change),
) -> impl Iterator<Item = (usize, Loss)> + use<> {
    let mut surplus = EntityHashMap::<Vec<Entity>>::new();
    for &part in &matched.surplus {
        if let Some(child_of) = world.get::<ChildOf>(part) {
            surplus.entry(child_of.parent()).or_default().push(part);
        }
    }
    let mut losses = alloc::collections::BTreeMap::new();
    for (step, &entity) in matched.entities.iter().enumerate() {
        let recipe = plan.recipe(step);
        let Some(carrier) = &recipe.carrier else {
            continue;
        };
        let carried = core::cell::LazyCell::new(|| Carried::of(world, recipe.prefab, carrier));
        let changed = surplus
            .get(&entity)
            .into_iter()
            .flatten()
            .find_map(|&part| {
                if let History::Loaded = history {
                    return Some(Loss::Attached(part));
                }
                // One that the prefab no longer has goes in any case.
                let is_carried = carried.has(origin_of_part(world, part), world.get(part));
                is_carried.then(|| loss_in_tree(world, part, change.takes_back))?
            });
        let missing = || {
            let stamp = match history {
                History::Since(stamp) if step == 0 => stamp,
                History::Since(_) => Stamp::of(world, entity)?,
                History::Bare | History::Loaded => return None,
            };
            let part = missing_parts(world, entity, stamp)
                .filter(|&part| !(change.takes_back && is_attachment(world, part)))
                .find(|&part| carried.has(Some(origin_of(world, part)), world.get(part)))?;
            Some(Loss::Missing(entity, part))
        };
        if let Some(loss) = changed.or_else(missing)
            && let Some(owner) = plan.line(step).find(|&step| is_folded_root(plan, step))
        {
            losses.entry(owner).or_insert(loss);
        }
    }
    losses.into_iter()
}
