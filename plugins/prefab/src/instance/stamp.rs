//! Which of an instance's components are still as they were handed out.
//!
//! Values are handed out in a change tick that nothing else gets, and the instance's `IsA` is
//! stamped with the same one. A component whose change tick equals the stamp has not been written
//! since. That takes no memory and no `PartialEq`.

use bevy_ecs::{
    change_detection::{MAX_CHANGE_AGE, Tick},
    component::ComponentId,
    prelude::*,
};
use bevy_lineage_groups::internal::{changed_tick, set_changed_tick};

use crate::{
    IsA, Prefab,
    components::{Blend, InstanceRoot},
};

/// The prefab that an instance or instance part takes its shared values from.
#[inline]
pub fn base_of(world: &World, entity: Entity) -> Option<Entity> {
    let entity = world.get_entity(entity).ok()?;
    let blend = entity.get::<Blend>().map(|blend| blend.0);
    blend.or_else(|| entity.get::<IsA>().map(|is_a| is_a.0))
}

pub(crate) fn is_root(world: &World, entity: Entity) -> bool {
    world.get::<InstanceRoot>(entity).is_some()
}

/// Whether an entity was spawned as a part of an instance.
pub(super) fn is_part(world: &World, entity: Entity) -> bool {
    world.get_entity(entity).is_ok_and(|entity| {
        entity.contains::<IsA>()
            && !entity.contains::<InstanceRoot>()
            && !entity.contains::<Prefab>()
    })
}

/// What an instance was last brought in step with, and when.
#[derive(Clone, Copy)]
pub(crate) struct Stamp {
    pub(crate) base: Entity,
    /// The component that carries the tick.
    pub(crate) component: ComponentId,
    pub(crate) tick: Tick,
}

impl Stamp {
    pub(crate) fn of(world: &World, entity: Entity) -> Option<Self> {
        let component = match world.get::<Blend>(entity) {
            Some(_) => world.component_id::<Blend>(),
            None => world.component_id::<IsA>(),
        }?;
        Some(Self {
            base: base_of(world, entity)?,
            component,
            tick: changed_tick(world, entity, component)?,
        })
    }

    fn age(world: &World, tick: Tick) -> u32 {
        world.read_change_tick().get().wrapping_sub(tick.get())
    }

    pub(super) fn is_untouched(self, world: &World, entity: Entity, id: ComponentId) -> bool {
        changed_tick(world, entity, id).is_some_and(|tick| {
            let restored = || {
                world
                    .get::<Restored>(entity)
                    .is_some_and(|restored| restored.0.contains(&(id, tick)))
            };
            // Bevy makes all very old ticks equal. In doubt, the value is the instance's own.
            (tick == self.tick || restored()) && Self::age(world, tick) < MAX_CHANGE_AGE
        })
    }

    /// Whether something that the prefab got at `since` has been handed to the instance.
    pub(super) fn covers(self, world: &World, since: Tick) -> bool {
        Self::age(world, since) >= Self::age(world, self.tick)
    }
}

/// Components that were handed out one at a time, after the stamp, with the tick of each.
#[derive(Component, Default)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
struct Restored(Vec<(ComponentId, Tick)>);

/// Declares that some components are, right now, as the prefab handed them out.
pub(crate) fn note_restored(
    world: &mut World,
    entity: Entity,
    ids: impl IntoIterator<Item = ComponentId>,
) {
    for id in ids {
        if let Some(tick) = changed_tick(world, entity, id) {
            let mut entity = world.entity_mut(entity);
            let mut restored = entity.entry::<Restored>().or_default();
            let list = &mut restored.get_mut().into_inner().0;
            list.retain(|&(other, _)| other != id);
            list.push((id, tick));
        }
    }
    world.increment_change_tick();
}

/// The components of an instance that are as they were handed out.
pub(crate) fn untouched_components(world: &World, entity: Entity) -> Vec<ComponentId> {
    let (Some(stamp), Ok(entity_ref)) = (Stamp::of(world, entity), world.get_entity(entity)) else {
        return Vec::new();
    };
    let ids = entity_ref.archetype().iter_components();
    ids.filter(|&id| stamp.is_untouched(world, entity, id))
        .collect()
}

/// Runs `hand_out` in a change tick of its own. The tick before that one is unused too.
pub(super) fn in_own_tick<R>(world: &mut World, hand_out: impl FnOnce(&mut World) -> R) -> R {
    world.increment_change_tick();
    world.increment_change_tick();
    let result = hand_out(world);
    world.increment_change_tick();
    result
}

/// Declares that `untouched` are as they were handed out at `tick`, and no other component is.
pub(super) fn set_stamp(
    world: &mut World,
    entity: Entity,
    tick: Tick,
    untouched: impl IntoIterator<Item = ComponentId>,
) {
    if let Some(stamp) = Stamp::of(world, entity) {
        for id in untouched.into_iter().chain([stamp.component]) {
            set_changed_tick(world, entity, id, tick);
        }
    }
}
