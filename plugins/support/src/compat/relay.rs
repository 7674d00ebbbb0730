//! Observers that Bevy never meets while it looks for those of an event. One *relay* for each type
//! of event picks the ones to run, so the others cost nothing.
//!
//! Bevy runs an observer through a function that only its tables hold. So each relayed observer
//! watches an entity to which nothing ever happens, and the relay looks the function up there. The
//! tests of `observe_instances` depend on that.
#![expect(unsafe_code, reason = "Bevy runs observers through untyped pointers")]

use core::{any::TypeId, marker::PhantomData};

use bevy_ecs::{
    observer::{ObserverRunner, TriggerContext},
    prelude::*,
    ptr::PtrMut,
    system::IntoObserverSystem,
    world::DeferredWorld,
};

/// Tells which relayed observers are meant for the target of an event.
pub trait Audience: Send + Sync + 'static {
    /// It may list observers of other events too.
    fn of(world: &World, target: Entity) -> Vec<Entity>;
}

/// Its entity is the one that the relayed observers watch.
#[derive(Resource, Default)]
struct Perch;

/// Its entity has the relay. A teardown of the world leaves that alone.
#[derive(Resource)]
struct Relay<E: EntityEvent, B: Bundle, A: Audience>(PhantomData<fn(E, B, A)>);

/// On a relayed observer: the type of its event and its components.
#[derive(Component, PartialEq)]
struct Relayed(TypeId);

fn entity_of<R: Resource>(world: &World) -> Option<Entity> {
    world.resource_entities().get(world.component_id::<R>()?)
}

/// Spawns an observer that runs only for the targets whose audience it is in.
pub fn observe_by_relay<A: Audience, E: EntityEvent, B: Bundle, M>(
    world: &mut World,
    observer: impl IntoObserverSystem<E, B, M>,
    more: impl Bundle,
) {
    if !world.contains_resource::<Relay<E, B, A>>() {
        world.init_resource::<Perch>();
        world.insert_resource(Relay::<E, B, A>(PhantomData));
        let key = world.register_event_key::<E>();
        let components = world.register_bundle::<B>().explicit_components().to_vec();
        // SAFETY: the runner expects an `E` and its trigger, and `key` is that of `E`.
        let relay = unsafe { Observer::with_dynamic_runner(run::<E, B, A>).with_event_key(key) };
        let home = entity_of::<Relay<E, B, A>>(world).expect("it has just been inserted");
        (world.entity_mut(home)).insert(relay.with_components(components));
    }
    let perch = entity_of::<Perch>(world).expect("it is inserted with the first relay");
    let observer = Observer::new(observer).with_entity(perch);
    world.spawn((observer, Relayed(TypeId::of::<(E, B)>()), more));
}

fn runner_of<E: Event, B: Bundle>(
    world: &World,
    observer: Entity,
    context: &TriggerContext,
) -> Option<ObserverRunner> {
    (world.get(observer) == Some(&Relayed(TypeId::of::<(E, B)>()))).then_some(())?;
    let all = world.observers().try_get_observers(context.event_key)?;
    let watching = match world
        .get::<Observer>(observer)?
        .descriptor()
        .components()
        .first()
    {
        Some(id) => all
            .component_observers()
            .get(id)?
            .entity_component_observers(),
        None => all.entity_observers(),
    };
    watching
        .get(&entity_of::<Perch>(world)?)?
        .get(&observer)
        .copied()
}

/// # Safety
/// The pointers must be to an `E` and its trigger.
unsafe fn run<E: EntityEvent, B: Bundle, A: Audience>(
    mut world: DeferredWorld,
    _: Entity,
    context: &TriggerContext,
    mut event: PtrMut,
    mut trigger: PtrMut,
) {
    // SAFETY: the caller's promise.
    let target = unsafe { event.as_ref().deref::<E>() }.event_target();
    for observer in A::of(&world, target) {
        if let Some(runner) = runner_of::<E, B>(&world, observer, context) {
            // SAFETY: Bevy keeps this runner for this observer and this key of event, so it expects
            // what the caller has given us.
            unsafe {
                runner(
                    world.reborrow(),
                    observer,
                    context,
                    event.reborrow(),
                    trigger.reborrow(),
                );
            }
        }
    }
}
