//! Holds a change of a part back until the part is there, and follows the edits of attached prefabs.

use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_hierarchy::internal::subtree;
use bevy_lineage_prefab::{
    IsA, Prefab,
    internal::{
        base_of, is_prefab_loading,
        overriding::{
            awaits_prefab, is_any_prefab_loading, is_pending, is_preview, is_underway, when_idle,
        },
    },
};
use tracing::error;

use super::{
    Attached, Override, Overrides,
    attaching::{FoldedAttachments, carriers_of},
    reach::above_every_part,
    settling::hand_down,
};
use crate::{
    edits::PrefabEdits,
    facts::Facts,
    finding::{locate, parts_base},
};

/// What a change has to wait for, besides the prefab of its instance.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// Entities for parts, which a preview does not have.
    pub(super) entities: bool,
    /// The prefabs of all instances below.
    pub(super) tree: bool,
}

impl Needs {
    #[cfg(feature = "looks")]
    pub(crate) const TREE: Self = Self {
        entities: false,
        tree: true,
    };
}

pub(crate) fn awaits_prefab_below(world: &World, entity: Entity) -> bool {
    subtree(world, entity, |_| true)
        .into_iter()
        .any(|it| awaits_prefab(world, it) && !is_pending(world, it))
}

/// In `PrefabSystems::Maintain`: makes the changes whose prefabs have come.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MakeChanges;

type Change = Box<dyn FnOnce(&mut World, &str) + Send + Sync>;

/// The changes that an entity waits with, in their order. Each has its path.
#[derive(Component, Default)]
#[component(storage = "SparseSet")]
pub struct PartChangesWaitingForPrefab(Vec<(Needs, String, Change)>);

#[derive(Resource, Default)]
pub(crate) struct Waiting {
    with_changes: Vec<Entity>,
    /// The entities whose overrides have come from elsewhere, and may lack their origins.
    arrived: Vec<Entity>,
    edits: PrefabEdits,
}

pub fn with_waiting_changes(world: &World) -> impl Iterator<Item = Entity> {
    let listed = world
        .get_resource::<Waiting>()
        .into_iter()
        .flat_map(|it| &it.with_changes);
    (listed.copied()).filter(|&it| world.get::<PartChangesWaitingForPrefab>(it).is_some())
}

fn is_loading(world: &World, prefab: Entity) -> bool {
    awaits_prefab(world, prefab) || is_prefab_loading(world, prefab)
}

fn is_loaded(world: &World, entity: Entity) -> bool {
    !awaits_prefab(world, entity)
        && (base_of(world, entity).is_some() && world.get::<Prefab>(entity).is_none()
            || !parts_base(world, entity).is_some_and(|it| is_loading(world, it)))
}

/// Whether the part for a change is still to come: with an attachment that is loading, or when a
/// preview is built.
fn lacks_part(world: &World, entity: Entity, needs: Needs, path: &str) -> bool {
    let is_ghost = world.get::<Prefab>(entity).is_none()
        && base_of(world, entity).is_some_and(|it| is_preview(world, it));
    let has_loading_attachment = |holder| {
        let folded = Overrides::of(world, holder)
            .iter()
            .filter_map(Override::attached_prefab);
        let own = world.get::<Attached>(holder).and(world.get::<IsA>(holder));
        folded
            .chain(own.map(|it| it.0))
            .any(|it| is_loading(world, it))
    };
    if needs.tree {
        return awaits_prefab_below(world, entity);
    } else if !is_ghost && !is_any_prefab_loading(world) {
        return false;
    }
    match locate(world, entity, above_every_part(path).unwrap_or(path)) {
        Some(spot) => is_ghost && (needs.entities || spot.attached_at.is_some()),
        None => subtree(world, entity, |_| true)
            .into_iter()
            .any(has_loading_attachment),
    }
}

/// Makes a change with its path now if it can be made, and else as soon as it can.
pub(crate) fn when_ready(
    world: &mut World,
    entity: Entity,
    path: &str,
    needs: Needs,
    change: impl FnOnce(&mut World, &str) + Send + Sync + 'static,
) {
    if !world.contains_resource::<Waiting>() {
        return error!(
            "The parts of {entity} cannot be changed without `ModelPlugin`. Add it, or `LineagePlugins`."
        );
    }
    world.flush();
    let is_ready = !is_underway(world)
        && world.get::<PartChangesWaitingForPrefab>(entity).is_none()
        && is_loaded(world, entity)
        && !lacks_part(world, entity, needs, path);
    let Ok(mut found) = world.get_entity_mut(entity) else {
        return;
    };
    if is_ready {
        return change(world, path);
    }
    let path = path.to_owned();
    let is_first = !found.contains::<PartChangesWaitingForPrefab>();
    let mut waiting = found.entry::<PartChangesWaitingForPrefab>().or_default();
    (waiting.get_mut().0).push((needs, path, Box::new(change)));
    (world.resource_mut::<Waiting>().with_changes).extend(is_first.then_some(entity));
    when_idle(world, move |world| _ = make_changes(world, entity));
}

/// Makes those of an entity's changes that can be made. Returns whether any is left.
fn make_changes(world: &mut World, entity: Entity) -> bool {
    loop {
        let Some(waiting) = world.get::<PartChangesWaitingForPrefab>(entity) else {
            return false;
        };
        // The others overtake one that waits for its part, since they are not for that part.
        let is_due =
            |(needs, path, _): &(Needs, String, _)| !lacks_part(world, entity, *needs, path);
        let Some(next) = is_loaded(world, entity)
            .then(|| waiting.0.iter().position(is_due))
            .flatten()
        else {
            return true;
        };
        let mut found = world.entity_mut(entity);
        let mut waiting = found
            .take::<PartChangesWaitingForPrefab>()
            .unwrap_or_default();
        let (_, path, change) = waiting.0.remove(next);
        if !waiting.0.is_empty() {
            found.insert(waiting);
        }
        change(world, &path);
    }
}

pub(super) fn note_overrides(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let known = world.get_resource::<FoldedAttachments>();
    let is_foreign = Overrides::of(&world, entity).iter().any(|it| {
        it.part()
            .is_some_and(|it| it.origins().contains(&Entity::PLACEHOLDER))
            || (it.attached_prefab().zip(known))
                .is_some_and(|(it, known)| !known.0.contains_key(&it))
    });
    if let Some(mut waiting) = world.get_resource_mut::<Waiting>().filter(|_| is_foreign) {
        waiting.arrived.push(entity);
    }
}

pub(crate) fn has_work(world: &World) -> bool {
    let waiting = world.resource::<Waiting>();
    !waiting.with_changes.is_empty()
        || !waiting.arrived.is_empty()
        || (!world.resource::<FoldedAttachments>().0.is_empty() && waiting.edits.has_news(world))
}

pub(crate) fn maintain(world: &mut World) {
    let mut waiting = core::mem::take(&mut *world.resource_mut::<Waiting>());
    if waiting.edits.skip(world) {
        for (prefab, old) in world.resource::<FoldedAttachments>().0.clone() {
            if Facts::of(world, prefab) != old {
                waiting.arrived.extend(carriers_of(world, prefab));
                world.resource_mut::<FoldedAttachments>().0.remove(&prefab);
            }
        }
    }
    waiting.arrived.retain(|&entity| {
        let is_early = awaits_prefab(world, entity);
        if !is_early {
            hand_down(world, entity);
        }
        is_early
    });
    waiting.with_changes.sort_unstable();
    waiting.with_changes.dedup();
    waiting.with_changes.retain(|&it| make_changes(world, it));
    let meanwhile = world.resource_mut::<Waiting>().into_inner();
    meanwhile.arrived.append(&mut waiting.arrived);
    meanwhile.with_changes.append(&mut waiting.with_changes);
    meanwhile.edits = waiting.edits;
}
