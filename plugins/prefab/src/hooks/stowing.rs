//! Keeps the components of `only_on_instances` out of sight on prefabs.
//!
//! Such a component is moved to its [`Stowed`] id as soon as a prefab has it. Bevy has run its hooks
//! and observers by then, so those get a guard, which passes over that insert and that removal.

use core::any::type_name;

use bevy_ecs::{
    component::{ComponentDescriptor, ComponentId},
    event::EntityComponentsTrigger,
    lifecycle::{ComponentHook, ComponentHooks, Discard, HookContext},
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_support::internal::{Stowed, observe_directly, requirements};
use bevy_platform::collections::HashSet;
use tracing::error;

use crate::{
    components::Prefab,
    copy::{copy_by_clone, insert_row, is_reflected},
    graph::is_template,
};

#[derive(Resource, Default)]
struct Guards {
    /// The components whose insert nobody has met, so that nobody is to meet their removal.
    unmet: HashSet<(Entity, ComponentId)>,
    /// Whether the event that is being observed is such an insert or removal.
    is_unmet_now: bool,
}

pub(crate) fn stow_on_prefabs<T: Component + Clone>(world: &mut World) {
    let id = world.register_component::<T>();
    if Stowed::id_for(world, id).is_some() {
        return;
    } else if world.archetypes().iter().any(|it| it.contains(id)) {
        return error!(
            "Prefabs keep their `{}`, because some entity has had one already. Call \
             `only_on_instances` while the app is built.",
            type_name::<T>(),
        );
    }
    let stowed = world.register_component_with_descriptor(ComponentDescriptor::new::<T>());
    world.get_resource_or_init::<Stowed>().0.push([id, stowed]);
    copy_by_clone::<T>(world);
    guard_hooks::<T>(world.register_component_hooks::<T>());

    world.init_resource::<Guards>();
    observe_directly(world, &[], on_arrival::<Add>);
    observe_directly(world, &[], on_arrival::<Insert>);
    observe_directly(world, &[], on_departure::<Discard>);
    observe_directly(world, &[], on_departure::<Remove>);
    // By its id, since a bundle of `T` would miss the requirements that are registered later.
    observe_directly(world, &[id], on_change::<Insert, (), T>);
    observe_directly(world, &[], on_change::<Add, Prefab, T>);
    observe_directly(world, &[], on_change::<Remove, Prefab, T>);
    observe_directly(
        world,
        &[],
        |event: On<Add, Observer>, mut world: DeferredWorld| {
            let observer = event.entity;
            // Behind the command that tells the observer its components.
            (world.commands()).queue(move |world: &mut World| guard_observer(world, observer));
        },
    );
    let mut observers = world.query_filtered::<Entity, With<Observer>>();
    for observer in Vec::from_iter(observers.iter(world)) {
        guard_observer(world, observer);
    }
}

fn is_unmet(world: &World, entity: Entity, id: ComponentId) -> bool {
    world.resource::<Guards>().unmet.contains(&(entity, id))
}

/// Only the hooks that the type declares can be called from a guard. Bevy shows no other.
fn guard_hooks<T: Component>(hooks: &mut ComponentHooks) {
    type Setter =
        for<'a> fn(&'a mut ComponentHooks, ComponentHook) -> Option<&'a mut ComponentHooks>;
    macro_rules! guarded {
        ($hook:ident, $setter:ident, |$world:ident, $at:ident| $is_hidden:expr) => {{
            let guard: ComponentHook = |$world, $at| {
                if let Some(hook) = T::$hook().filter(|_| !$is_hidden) {
                    hook($world, $at);
                }
            };
            (ComponentHooks::$setter as Setter, T::$hook().map(|_| guard))
        }};
    }

    let all = [
        guarded!(on_add, try_on_add, |world, at| is_template(
            &world, at.entity
        )),
        guarded!(on_insert, try_on_insert, |world, at| is_template(
            &world, at.entity
        )),
        guarded!(on_discard, try_on_discard, |world, at| is_unmet(
            &world,
            at.entity,
            at.component_id
        )),
        guarded!(on_remove, try_on_remove, |world, at| is_unmet(
            &world,
            at.entity,
            at.component_id
        )),
        guarded!(on_despawn, try_on_despawn, |world, at| is_unmet(
            &world,
            at.entity,
            at.component_id
        )),
    ];
    let is_set = |set: Setter| set(&mut hooks.clone(), |_, _| {}).is_none();
    if all
        .iter()
        .all(|&(set, guard)| guard.is_some() || !is_set(set))
    {
        *hooks = ComponentHooks::default();
        for (set, guard) in all {
            guard.and_then(|it| set(hooks, it));
        }
    }
}

fn guard_observer(world: &mut World, entity: Entity) {
    let watches_stowed = world.get::<Observer>(entity).is_some_and(|observer| {
        let mut watched = observer.descriptor().components().iter();
        observer.descriptor().entities().is_empty()
            && watched.any(|&id| Stowed::id_for(world, id).is_some())
    });
    let Some(mut observer) = world.get_mut::<Observer>(entity).filter(|_| watches_stowed) else {
        return;
    };
    let plain = core::mem::replace(&mut *observer, Observer::new(|_: On<Add>| {}));
    *observer = plain.run_if(|guards: Res<Guards>| !guards.is_unmet_now);
    // The hook is what initialises a condition. Running it again changes nothing else.
    let context = HookContext {
        entity,
        component_id: world.register_component::<Observer>(),
        caller: bevy_ecs::change_detection::MaybeLocation::caller(),
        relationship_hook_mode: RelationshipHookMode::Run,
    };
    if let Some(hook) = Observer::on_add() {
        hook(world.into(), context);
        world.flush();
    }
}

/// Bevy runs an observer of all components, as this is, before those that name one.
fn on_arrival<E>(event: On<E>, mut world: DeferredWorld)
where
    E: EntityEvent + for<'a> Event<Trigger<'a> = EntityComponentsTrigger<'a>>,
{
    let entity = event.event_target();
    let mut hidden = Vec::new();
    if is_template(&world, entity) {
        let ids = event.trigger().components.iter();
        hidden.extend(
            ids.filter(|&&id| Stowed::id_for(&world, id).is_some())
                .map(|&id| (entity, id)),
        );
    }
    let mut guards = world.resource_mut::<Guards>();
    guards.is_unmet_now = !hidden.is_empty();
    guards.unmet.extend(hidden);
}

fn on_departure<E>(event: On<E>, mut world: DeferredWorld)
where
    E: EntityEvent + for<'a> Event<Trigger<'a> = EntityComponentsTrigger<'a>>,
{
    let mut ids = event.trigger().components.iter();
    let is_hidden = ids.any(|&id| is_unmet(&world, event.event_target(), id));
    world.resource_mut::<Guards>().is_unmet_now = is_hidden;
}

fn on_change<E: EntityEvent, B: Bundle, T: Component + Clone>(
    event: On<E, B>,
    mut world: DeferredWorld,
) {
    let entity = event.event_target();
    if is_template(&world, entity) {
        (world.commands()).queue(move |world: &mut World| _ = settle::<T>(world, entity));
    }
}

/// Puts the component where it belongs: out of sight on a prefab, and in sight on anything else.
fn settle<T: Component + Clone>(world: &mut World, entity: Entity) -> Option<()> {
    let id = world.component_id::<T>()?;
    let stowed = Stowed::id_for(world, id)?;
    let (from, to) = match is_template(world, entity) {
        true => (id, stowed),
        false => (stowed, id),
    };
    let has_it = world
        .get_entity(entity)
        .is_ok_and(|it| it.contains_id(from));
    if let Some(value) = crate::copy::read::<T>(world, entity, from)
        .filter(|_| has_it)
        .cloned()
    {
        insert_row(world, entity, |row, world| row.push(world, to, value));
        // A private marker cannot be copied, and an instance gets it as a requirement anyway.
        let is_private_marker = |&it: &ComponentId| {
            let size = world.components().get_info(it).map(|it| it.layout().size());
            from == id
                && size == Some(0)
                && !is_reflected(world, it)
                && world.entity(entity).contains_id(it)
        };
        let gone = Vec::from_iter(
            requirements(world, id)
                .filter(is_private_marker)
                .chain([from]),
        );
        crate::copy::remove_all(world, entity, gone);
    }
    let mut guards = world.resource_mut::<Guards>();
    guards.unmet.remove(&(entity, id));
    guards.is_unmet_now = false;
    Some(())
}
