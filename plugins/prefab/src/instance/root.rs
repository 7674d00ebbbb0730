//! The root of an instance: how it is told from the parts, and when it is ready.

use bevy_ecs::{
    entity::{EntityHashSet, EntityIndexMap, EntityIndexSet},
    prelude::*,
};

use bevy_platform::collections::HashMap;

use super::plan::last_plan;
use crate::{
    components::{IsA, Mixins, Prefab, Preview},
    graph::{Links, Prefabs, base_of},
    label::{InstanceRoot, WorldDirectory},
    ready::InstanceReady,
};

/// The entities whose `InstanceReady` is still to come.
#[derive(Resource, Default)]
pub(crate) struct Unready {
    /// A scene is inserted one component at a time, so its entities wait until it is all there.
    pub(crate) loaded: EntityIndexSet,
    /// Other loaded entities, which name prefabs.
    pub(crate) referrers: EntityIndexSet,
    /// Roots whose parts were still being cloned, or whose prefab was incomplete.
    pub(super) unannounced: EntityIndexSet,
    /// The ones among those that are clones, and may still name the parts of their originals.
    /// Each has the bases that it is to get, if an observer has re-based it meanwhile.
    pub(super) cloned: EntityIndexMap<Option<(Option<IsA>, Option<Mixins>)>>,
    /// Roots and referrers that name a prefab which does not exist yet.
    pub(super) waiting: EntityIndexSet,
    /// The labels that those wait for, each with whether several prefabs have it.
    pub(super) awaited: HashMap<&'static str, bool>,
    /// Whether some plugin loads the prefab of a label.
    pub(super) is_loadable: Option<fn(&str) -> bool>,
    /// The roots that have been spawned within [`hold_announcements`].
    pub(super) held: Option<Vec<Entity>>,
    /// The prefabs' epoch at the last attempt to find the prefabs of `waiting`.
    pub(super) tried_at: u64,
    /// Prefabs whose base is still loading.
    pub(super) incomplete: EntityHashSet,
}

impl Unready {
    /// Whether there is any entity to link or to announce, while the prefabs are at this epoch.
    pub(crate) fn has_work(&self, epoch: u64) -> bool {
        let may_link = self.tried_at != epoch && !self.waiting.is_empty();
        let awaits_in_vain = self.waiting.is_empty() && !self.awaited.is_empty();
        may_link
            || awaits_in_vain
            || [&self.loaded, &self.referrers, &self.unannounced]
                .iter()
                .any(|set| !set.is_empty())
    }

    pub(crate) fn contains(&self, entity: Entity) -> bool {
        [
            &self.loaded,
            &self.referrers,
            &self.unannounced,
            &self.waiting,
        ]
        .iter()
        .any(|set| set.contains(&entity))
    }
}

pub(crate) fn is_root(world: &World, entity: Entity) -> bool {
    world.get::<InstanceRoot>(entity).is_some()
}

/// Whether an entity was spawned as a part of an instance.
pub fn is_part(world: &World, entity: Entity) -> bool {
    world.get_entity(entity).is_ok_and(|entity| {
        entity.contains::<IsA>()
            && !entity.contains::<InstanceRoot>()
            && !entity.contains::<Prefab>()
    })
}

/// The component for a root that has its prefab.
pub(super) fn live_root(world: &World) -> InstanceRoot {
    world.resource::<WorldDirectory>().root()
}

/// While a prefab waits for a base, so does the `InstanceReady` of the instances that contain it.
pub fn set_incomplete(world: &mut World, prefab: Entity, incomplete: bool) {
    let set = &mut world.resource_mut::<Unready>().into_inner().incomplete;
    if incomplete {
        set.insert(prefab);
    } else {
        set.remove(&prefab);
    }
}

/// Whether an instance contains a prefab that waits for a base.
pub fn is_loading(world: &World, instance: Entity) -> bool {
    let incomplete = &world.resource::<Unready>().incomplete;
    let plan = || last_plan(world, base_of(world, instance)?);
    !incomplete.is_empty()
        && plan().is_some_and(|plan| plan.nodes().any(|node| incomplete.contains(&node)))
}

/// Whether an entity is still to get its prefab, or some of that prefab's parts.
pub fn awaits_prefab(world: &World, entity: Entity) -> bool {
    let (links, unready) = (world.resource::<Links>(), world.resource::<Unready>());
    links.pending.contains(&entity)
        || links.implied.contains_key(&entity)
        || unready.loaded.contains(&entity)
        || unready.waiting.contains(&entity)
        || unready.incomplete.contains(&entity)
        || is_loading(world, entity)
}

/// Whether [`awaits_prefab`] or [`is_prefab_loading`] may hold for some prefab.
pub fn is_any_prefab_loading(world: &World) -> bool {
    let unready = world.resource::<Unready>();
    !(unready.incomplete.is_empty() && unready.waiting.is_empty())
}

/// Whether a prefab, or one that it inherits from or contains, waits for a base.
pub fn is_prefab_loading(world: &World, prefab: Entity) -> bool {
    let incomplete = &world.resource::<Unready>().incomplete;
    !incomplete.is_empty()
        && world
            .resource::<Prefabs>()
            .users(incomplete.iter().copied())
            .contains(&prefab)
}

/// Runs `work` without triggering [`InstanceReady`], and returns the roots to [`announce`] later.
pub fn hold_announcements<R>(
    world: &mut World,
    work: impl FnOnce(&mut World) -> R,
) -> (R, Vec<Entity>) {
    let outer = world.resource_mut::<Unready>().held.replace(Vec::new());
    let result = work(world);
    let held = core::mem::replace(&mut world.resource_mut::<Unready>().held, outer);
    (result, held.unwrap_or_default())
}

/// Triggers [`InstanceReady`], unless the root has gone, is a preview or has become a prefab.
/// An instance of a prefab that is still loading is put off.
pub fn announce(world: &mut World, entity: Entity) {
    if !is_root(world, entity) || world.get::<Preview>(entity).is_some() {
        return;
    }
    if let Some(held) = &mut world.resource_mut::<Unready>().held {
        return held.push(entity);
    }
    if is_loading(world, entity) {
        world.resource_mut::<Unready>().unannounced.insert(entity);
        return;
    }
    world.trigger(InstanceReady { entity });
    world.flush();
}
