//! What Bevy calls. It calls the other layers, and none of them calls it.

mod components;
mod defaults;
mod directives;
mod implied;
mod link;
mod membership;
mod retire;
mod sharing;
mod stowing;

use bevy_ecs::{
    change_detection::CheckChangeTicks, lifecycle::HookContext, prelude::*, world::DeferredWorld,
};
use bevy_lineage_support::internal::{Known, observe_directly};

pub use link::{forget_implied, link_components, share_implied, treat_as_link};
pub(crate) use sharing::watch_shared;
pub(crate) use stowing::stow_on_prefabs;

use crate::{
    components::{IS_A, IsA, Mixins, PREFAB, PrefabLabel, Preview},
    copy::take_copy_target,
    graph::{self, Prefabs},
    instance::{self, Unready, is_root},
    label::NamedPrefabs,
    ready::{InstanceReady, InstanceReadyTrigger},
};

pub(crate) fn observe(world: &mut World) {
    world.init_resource::<implied::KnownBundles>();
    world.init_resource::<link::Linking>();
    (world.register_component_hooks::<NamedPrefabs>()).on_insert(note_if_loaded);
    observe_directly(world, &[], link::on_link::<IsA>);
    observe_directly(world, &[], link::on_link::<Mixins>);
    observe_directly(world, &[], link::on_unlink::<IsA>);
    observe_directly(world, &[], link::on_unlink::<Mixins>);
    observe_directly(world, &[], link::on_preview::<Add>);
    observe_directly(world, &[], link::on_preview::<Remove>);
    observe_directly(world, &[], membership::on_attach);
    observe_directly(world, &[], membership::on_detach);
    observe_directly(world, &[], membership::on_name);
    observe_directly(world, &[], defaults::on_become_prefab);
    treat_as_link::<PrefabLabel>(world);
    observe_directly(world, &[], on_any_insert);
    observe_directly(world, &[], on_new_observer);
    observe_directly(world, &[], on_tick_check);
}

/// Notes what the user inserts into an instance or a prefab. Change ticks cannot tell an insert
/// from a write in place.
///
/// Bevy runs this for every insert into an entity that has a component with an `Insert` observer.
/// `IsA`, `Mixins` and `Prefab` each have one.
fn on_any_insert(event: On<Insert>, mut world: DeferredWorld) {
    let (entity, insert) = (event.entity, event.trigger());
    static MIXINS: Known<Mixins> = Known::new();
    let is_ours =
        |it| IS_A.is_in(&world, it) || PREFAB.is_in(&world, it) || MIXINS.is_in(&world, it);
    if take_copy_target(entity) || !insert.new_archetype.is_some_and(is_ours) {
        return;
    }
    if (insert.old_archetype).is_some_and(|old| old.component_count() > 0) {
        instance::note_insert(&mut world, entity, insert);
        sharing::drop_implied(&mut world, entity, insert);
    }
    if PREFAB.is_on(&world, entity) {
        defaults::on_insert(&mut world, entity, insert);
    }
}

/// Notes an entity that Bevy has loaded with the labels of the prefabs that it names.
fn note_if_loaded(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if (world.get::<NamedPrefabs>(entity)).is_some_and(|it| !it.0.0.others.is_empty())
        && let Some(mut unready) = world.get_resource_mut::<Unready>()
    {
        unready.referrers.insert(entity);
    }
}

fn on_tick_check(check: On<CheckChangeTicks>, mut world: DeferredWorld) {
    graph::age_ticks(&mut world.resource_mut::<Prefabs>(), *check);
    instance::age_ticks(&mut world, *check);
}

/// Gives `InstanceReady` to an observer that starts to watch a complete instance.
fn on_new_observer(event: On<Add, Observer>, mut world: DeferredWorld) {
    let observer = event.entity;
    let watched = world
        .get::<Observer>(observer)
        .map_or(&[][..], |observer| observer.descriptor().entities());
    let complete = watched
        .iter()
        .copied()
        .filter(|&entity| world.get::<Preview>(entity).is_none())
        .filter(|&entity| is_root(&world, entity) && !world.resource::<Unready>().contains(entity));
    for entity in complete.collect::<Vec<_>>() {
        // Queued behind the command that registers the observer.
        world.commands().trigger_with(
            InstanceReady { entity },
            InstanceReadyTrigger {
                latecomer: Some(observer),
            },
        );
    }
}
