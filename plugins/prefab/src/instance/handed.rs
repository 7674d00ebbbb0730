//! The values that each prefab has handed out since its instances were last refreshed.
//!
//! They tell whether a value that an instance has written was really changed, and which of a
//! prefab's components a refresh has to look at.
//!
//! Bevy marks some components as changed without changing them, as it does with every new `Mesh3d`.
//! Such a value still equals one that was handed out, and so goes on following the prefab. The
//! values are kept once for each prefab, which costs an instance nothing.

use bevy_ecs::{
    change_detection::{CheckChangeTicks, Tick},
    component::ComponentId,
    entity::EntityHashMap,
    prelude::*,
};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_support::internal::changed_tick;
use bevy_reflect::Reflect;
use smallvec::SmallVec;

use super::plan::Plan;
use crate::{
    copy::{clone_reflected, has_value, may_refer, references},
    graph::{author_of, node},
    label::WorldDirectory,
};

/// The most versions that are kept of one component. Older ones are told by their ticks alone.
const KEPT: usize = 16;

struct Version {
    /// The author and its change tick.
    from: (Entity, Option<Tick>),
    /// When it was first handed out.
    since: Tick,
    /// `None` for a type that is not reflected.
    value: Option<Box<dyn Reflect>>,
}

/// The versions of one component, the latest last.
type History = (ComponentId, SmallVec<[Version; 1]>);

#[derive(Resource, Default)]
pub(super) struct Handed(pub(super) EntityHashMap<Histories>);

#[derive(Default)]
pub(super) struct Histories(Vec<History>);

impl Handed {
    pub(super) fn age_ticks(&mut self, check: CheckChangeTicks) {
        let histories = self.0.values_mut().flat_map(|histories| &mut histories.0);
        for version in histories.flat_map(|(_, versions)| versions) {
            version.since.check_tick(check);
        }
    }
}

fn histories(world: &World, prefab: Entity) -> &[History] {
    (world.resource::<Handed>().0.get(&prefab)).map_or(&[], |histories| &histories.0)
}

fn versions(histories: &[History], id: ComponentId) -> &[Version] {
    let history = histories.iter().find(|history| history.0 == id);
    history.map_or(&[], |history| &history.1)
}

fn is_latest(world: &World, histories: &[History], id: ComponentId, author: Entity) -> bool {
    let from = (author, changed_tick(world, author, id));
    (versions(histories, id).last()).is_some_and(|latest| latest.from == from)
}

fn add_version(world: &mut World, prefab: Entity, id: ComponentId, author: Entity) {
    if may_refer(world, id) && node(world, prefab).is_some_and(|it| it.parent.is_some()) {
        let named = references(world, id, author).into_iter().flatten();
        let named = named.filter(|&it| {
            let top = |entity| ancestors(world, entity).last().unwrap_or(entity);
            node(world, it).is_some() && top(it) != top(author)
        });
        (world
            .resource::<WorldDirectory>()
            .0
            .contents()
            .named_by_parts)
            .extend(named);
    }
    let version = Version {
        from: (author, changed_tick(world, author, id)),
        since: world.change_tick(),
        value: clone_reflected(world, id, author),
    };
    let mut handed = world.resource_mut::<Handed>();
    let histories = &mut handed.0.entry(prefab).or_default().0;
    match histories.iter_mut().find(|history| history.0 == id) {
        Some((_, versions)) => {
            if versions.len() == KEPT {
                versions.remove(0);
            }
            versions.push(version);
        }
        None => histories.push((id, SmallVec::from_buf([version]))),
    }
}

/// Remembers the values that a plan is about to hand out.
pub(super) fn record(world: &mut World, plan: &Plan) {
    for recipe in &plan.recipes {
        let known = histories(world, recipe.prefab);
        let new: SmallVec<[_; 8]> = (recipe.copies.iter().chain(&recipe.left_to_hooks))
            .filter(|source| !is_latest(world, known, source.id, source.author))
            .collect();
        for source in new {
            add_version(world, recipe.prefab, source.id, source.author);
        }
    }
}

/// The components of which an instance of `prefab` may have another version than the present one,
/// each with its author. It remembers the present ones, which are about to be handed out.
pub(super) fn record_edited(world: &mut World, prefab: Entity) -> Vec<(ComponentId, Entity)> {
    let ids: Vec<ComponentId> = histories(world, prefab)
        .iter()
        .map(|history| history.0)
        .collect();
    let mut edited = Vec::new();
    for id in ids {
        let Some(author) = author_of(world, prefab, id) else {
            continue;
        };
        if !is_latest(world, histories(world, prefab), id, author) {
            add_version(world, prefab, id, author);
        }
        if versions(histories(world, prefab), id).len() > 1 {
            edited.push((id, author));
        }
    }
    edited
}

/// For when all instances of `prefab` have been refreshed.
pub(super) fn forget_old(world: &mut World, prefab: Entity) {
    if let Some(histories) = world.resource_mut::<Handed>().0.get_mut(&prefab) {
        for (_, versions) in &mut histories.0 {
            versions.drain(..versions.len() - 1);
        }
    }
}

/// Whether an entity's component equals a value that `prefab` has handed out.
pub(super) fn holds_handed_value(
    world: &World,
    entity: Entity,
    prefab: Entity,
    id: ComponentId,
) -> bool {
    handed_values(world, prefab, id).any(|value| has_value(world, entity, id, value))
}

pub(super) fn handed_values(
    world: &World,
    prefab: Entity,
    id: ComponentId,
) -> impl Iterator<Item = &dyn Reflect> {
    (versions(histories(world, prefab), id).iter()).filter_map(|version| version.value.as_deref())
}

/// When each version of each component was first handed out.
pub(super) fn handing_ticks(world: &World, prefab: Entity) -> impl Iterator<Item = Tick> {
    let all = histories(world, prefab).iter().flat_map(|it| &it.1);
    all.map(|version| version.since)
}

pub(super) fn has_handed(world: &World, prefab: Entity, id: ComponentId) -> bool {
    !versions(histories(world, prefab), id).is_empty()
}

/// The value that an instance got from `prefab` at `tick`, or the oldest that is still known.
pub(super) fn value_at(
    world: &World,
    prefab: Entity,
    id: ComponentId,
    tick: Tick,
) -> Option<&dyn Reflect> {
    let (versions, now) = (
        versions(histories(world, prefab), id),
        world.read_change_tick(),
    );
    let known = versions
        .iter()
        .rfind(|version| !version.since.is_newer_than(tick, now));
    known.or(versions.first())?.value.as_deref()
}
