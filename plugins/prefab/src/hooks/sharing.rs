//! Makes a shared component, or an exception to sharing, show at once when it comes or goes.

use bevy_ecs::{
    component::ComponentId, event::EntityComponentsTrigger, lifecycle::HookContext, prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_support::internal::observe_directly;

use super::{
    directives,
    implied::{find_bundle, implied_components},
};
use crate::{
    components::{AutoOverride, OptOut},
    copy::{Copiers, remove_all},
    graph::{node, note_edit, touch_tag},
    instance::disown,
    instanced_log::log_if_instanced,
    policy::{Directive, Policies, Policy},
};

pub(crate) fn watch_shared(world: &mut World, id: ComponentId) {
    observe_directly(world, &[id], on_add);
    observe_directly(world, &[id], on_remove);
}

fn on_add(event: On<Add>, mut world: DeferredWorld) {
    note_edit(&mut world, event.entity);
}

fn on_remove(event: On<Remove>, mut world: DeferredWorld) {
    let entity = event.entity;
    if event.trigger().new_archetype.is_none() {
        return;
    }
    note_edit(&mut world, entity);
    let removed = event.trigger().components.to_vec();
    world.commands().queue(move |world: &mut World| {
        for id in removed {
            touch_tag(world, entity, id);
        }
    });
}

/// Takes a default away again that an insert has brought over a value which an instance shares.
pub(super) fn drop_implied(
    world: &mut DeferredWorld,
    entity: Entity,
    insert: &EntityComponentsTrigger,
) {
    let (policies, Some(before)) = (world.resource::<Policies>(), insert.old_archetype) else {
        return;
    };
    let was_shared = |id: &ComponentId| {
        let opts_out = || (policies.opt_outs.get(id)).is_some_and(|&it| before.contains(it));
        (policies.tags.get(id)).is_some_and(|tag| before.contains(tag.id))
            && !before.contains(*id)
            && !opts_out()
    };
    if insert.components.len() < 2 || !insert.components.iter().any(was_shared) {
        return;
    }
    let mut hidden: Vec<ComponentId> = insert
        .components
        .iter()
        .copied()
        .filter(was_shared)
        .collect();
    let bundle = find_bundle(world, insert);
    let implied = implied_components(world, entity, &bundle);
    hidden.retain(|id| implied.contains(id));
    if !hidden.is_empty() && node(world, entity).is_none() {
        world.commands().queue(move |world: &mut World| {
            remove_all(world, entity, hidden.iter().copied());
            disown(world, entity, &hidden);
        });
    }
}

pub(super) fn on_auto_override<T: Component>(mut world: DeferredWorld, context: HookContext) {
    directives::list::<T>(world.reborrow(), context, Directive::AutoOverride);
    let directive = context.component_id;
    let id = world.components_queue().queue_register_component::<T>();
    if let Some(mut policies) = world.get_resource_mut::<Policies>()
        && policies
            .chosen
            .insert(directive, Policy::Directive)
            .is_none()
    {
        policies.auto_overrides.insert(directive, id);
        world
            .resource_mut::<Copiers>()
            .add::<AutoOverride<T>>(directive);
    }
}

pub(super) fn on_opt_out<T: Component>(mut world: DeferredWorld, context: HookContext) {
    directives::list::<T>(world.reborrow(), context, Directive::OptOut);
    log_if_instanced(&mut world, context.entity);
    let id = world.components_queue().queue_register_component::<T>();
    if let Some(mut policies) = world.get_resource_mut::<Policies>()
        && policies.opt_outs.insert(id, context.component_id).is_none()
    {
        world
            .resource_mut::<Copiers>()
            .add::<OptOut<T>>(context.component_id);
    }
}

pub(super) fn on_opt_in<T: Component>(mut world: DeferredWorld, context: HookContext) {
    directives::unlist::<T>(world.reborrow(), context, Directive::OptOut);
    log_if_instanced(&mut world, context.entity);
    world.commands().queue(move |world: &mut World| {
        let id = world.register_component::<T>();
        touch_tag(world, context.entity, id);
    });
}
