//! The plugins' own observers: plain function calls that outlast a teardown of the world.
//!
//! An ordinary observer is a system, and starting one costs more than most of ours do in all.
//! Every child and every name in the app passes through them.
//!
//! An observer is also an entity, and games despawn every entity that is no resource between
//! levels. So each of ours sits on the entity of a resource. The tests in `teardown` depend on
//! that.
#![expect(unsafe_code, reason = "Bevy runs observers through untyped pointers")]

use core::marker::PhantomData;

use bevy_ecs::{
    component::ComponentId, observer::TriggerContext, prelude::*, ptr::PtrMut, world::DeferredWorld,
};

/// The components that the observer `F` watches.
#[derive(Resource)]
struct Watched<F: Send + Sync + 'static>(Vec<ComponentId>, PhantomData<F>);

/// Runs `react` on each event for a component of `B` or among `more`, or on every `E` if there are
/// none. Calling this again with the same function adds to its components.
///
/// Unlike an ordinary observer, it runs once for each of those components that an event is about.
/// `react` must capture nothing.
pub fn observe_directly<E, B, F>(world: &mut World, more: &[ComponentId], react: F)
where
    E: Event,
    B: Bundle,
    F: Fn(On<E, B>, DeferredWorld) + Copy + Send + Sync + 'static,
{
    const { assert!(size_of::<F>() == 0) };
    let _exists = react;
    let key = world.register_event_key::<E>();
    let own = world.register_bundle::<B>().explicit_components().to_vec();
    let mut watched = world.get_resource_or_insert_with(|| Watched::<F>(own, PhantomData));
    watched.0.extend(more);
    // SAFETY: the runner expects an `E` and its trigger, and `key` is that of `E`.
    let observer = unsafe { Observer::with_dynamic_runner(run::<E, B, F>).with_event_key(key) };
    let observer = observer.with_components(watched.0.iter().copied());

    let resource = world.register_component::<Watched<F>>();
    let home = world.resource_entities().get(resource);
    let mut home = world.entity_mut(home.expect("the resource has just been inserted"));
    // Bevy registers an observer when it is added, and not when it is replaced.
    home.remove::<Observer>().insert(observer);
}

/// # Safety
/// The pointers must be to an `E` and its trigger, and a value of `F`, which has no size, must
/// exist.
unsafe fn run<E: Event, B: Bundle, F: Fn(On<E, B>, DeferredWorld) + Copy>(
    world: DeferredWorld,
    observer: Entity,
    context: &TriggerContext,
    event: PtrMut,
    trigger: PtrMut,
) {
    // SAFETY: the caller's promises. All values of a type without size are the same, and `F` is
    // `Copy`, so this is a copy of the one that exists.
    let (react, event, trigger) = unsafe {
        (
            core::ptr::dangling::<F>().read(),
            event.deref_mut::<E>(),
            trigger.deref_mut::<E::Trigger<'_>>(),
        )
    };
    react(On::new(event, observer, trigger, context), world);
}
