//! Observers that are plain function calls.
//!
//! An ordinary observer is a system, and starting one costs more than most of ours do in all.
//! Every child and every name in the app passes through them.
#![expect(unsafe_code, reason = "Bevy runs observers through untyped pointers")]

use bevy_ecs::{
    component::ComponentId, observer::TriggerContext, prelude::*, ptr::PtrMut, world::DeferredWorld,
};

/// Runs `react` on each event for a component of `B` or among `more`.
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
    let mut ids = world.register_bundle::<B>().explicit_components().to_vec();
    ids.extend(more);
    // SAFETY: the runner expects an `E` and its trigger, and `key` is that of `E`.
    let observer = unsafe { Observer::with_dynamic_runner(run::<E, B, F>).with_event_key(key) };
    world.spawn(observer.with_components(ids));
}

/// # Safety
/// The pointers must be to an `E` and its trigger, and a value of `F`, which has no size, must exist.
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
