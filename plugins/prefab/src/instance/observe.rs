//! One observer for all the instances of a prefab.
//!
//! It watches every entity, and passes over the events of those that are no instances. So an
//! instance costs nothing, where an observer of its own would be another entity.

use core::marker::PhantomData;

use bevy_ecs::{
    prelude::*,
    system::{
        CombinatorSystem, Combine, IntoObserverSystem, ObserverSystem, RunSystemError, SystemIn,
    },
};

use bevy_lineage_support::internal::TableRef;

use crate::graph::{Prefabs, is_instance_of};

/// Makes an observer go with its prefab.
#[derive(Component)]
#[relationship(relationship_target = InstanceObservers)]
struct ObservesInstancesOf(Entity);

#[derive(Component)]
#[relationship_target(relationship = ObservesInstancesOf, linked_spawn)]
struct InstanceObservers(Vec<Entity>);

/// Runs an observer if a test of the event's target passes.
struct IfTarget<E, B>(PhantomData<fn(E, B)>);

impl<E, B, Test, Reaction> Combine<Test, Reaction> for IfTarget<E, B>
where
    E: EntityEvent,
    B: Bundle,
    Test: System<In = In<Entity>, Out = bool>,
    Reaction: ObserverSystem<E, B>,
{
    type In = On<'static, 'static, E, B>;
    type Out = ();

    fn combine<T>(
        event: <Self::In as SystemInput>::Inner<'_>,
        world: &mut T,
        test: impl FnOnce(SystemIn<'_, Test>, &mut T) -> Result<bool, RunSystemError>,
        react: impl FnOnce(SystemIn<'_, Reaction>, &mut T) -> Result<(), RunSystemError>,
    ) -> Result<(), RunSystemError> {
        if test(event.event_target(), world)? {
            // Bevy has passed a failure to the app's error handler already.
            _ = react(event, world);
        }
        Ok(())
    }
}

pub(crate) fn observe_instances<E: EntityEvent, B: Bundle, M>(
    world: &mut World,
    prefab: Entity,
    observer: impl IntoObserverSystem<E, B, M>,
) {
    let test = move |In(target): In<Entity>, world: &World| is_instance_of(world, target, prefab);
    let reaction = IntoObserverSystem::into_system(observer);
    let name = reaction.name();
    let system = CombinatorSystem::<IfTarget<E, B>, _, _>::new(
        IntoSystem::into_system(test),
        reaction,
        name,
    );
    world.spawn((Observer::new(system), ObservesInstancesOf(prefab)));
    // A part that was folded so far needs entities to be observed on.
    let now = world.change_tick();
    if let Some(mut prefabs) = world.get_resource_mut::<Prefabs>() {
        prefabs.epoch += 1;
        (prefabs.nodes.entry(prefab)).and_modify(|node| node.reshaped = now);
    }
}

pub(super) fn observed_prefabs(world: &World) -> impl Iterator<Item = Entity> {
    (TableRef::having::<InstanceObservers>(world).flat_map(TableRef::entities)).copied()
}
