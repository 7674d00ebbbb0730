//! Makes a shared component, or an exception to sharing, show at once when it comes or goes.

use bevy_ecs::{component::ComponentId, lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_support::internal::observe_directly;

use super::directives;
use crate::{
    components::{AutoOverride, OptOut},
    copy::Copiers,
    graph::{note_edit, touch_tag},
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
