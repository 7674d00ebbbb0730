//! The exceptions to sharing: [`AutoOverride`] and [`OptOut`].

use bevy_ecs::{component::ComponentId, lifecycle::HookContext, prelude::*, world::DeferredWorld};

use super::{Policies, Policy};
use crate::{
    AutoOverride, OptOut,
    copy::{Copier, insert_row},
    instance::touch_tag,
    instanced_log::log_if_instanced,
};

/// `AutoOverride<T>` or `OptOut<T>`, for a `T` that is known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    /// [`AutoOverride`].
    AutoOverride,
    /// [`OptOut`].
    OptOut,
}

impl Directive {
    /// The directive's own component, if `subject` can be shared.
    pub fn component(self, world: &World, subject: ComponentId) -> Option<ComponentId> {
        Some(world.resource::<Policies>().directives.get(&subject)?[self as usize].id)
    }

    /// The directive that a component is, and its subject.
    pub fn of(world: &World, id: ComponentId) -> Option<(Self, ComponentId)> {
        let mut all = world.resource::<Policies>().directives.iter();
        all.find_map(|(&subject, tags)| {
            let mut kinds = [Self::AutoOverride, Self::OptOut].into_iter();
            Some((kinds.find(|&kind| tags[kind as usize].id == id)?, subject))
        })
    }

    /// Inserts the directive.
    pub fn insert(self, world: &mut World, prefab: Entity, subject: ComponentId) {
        if let Some(tags) = world.resource::<Policies>().directives.get(&subject) {
            let tag = tags[self as usize];
            insert_row(world, prefab, |row, world| tag.push(row, world));
        }
    }
}

pub(crate) fn on_auto_override<T: Component>(mut world: DeferredWorld, context: HookContext) {
    let directive = context.component_id;
    let Some(mut policies) = world.get_resource_mut::<Policies>() else {
        return;
    };
    if policies
        .chosen
        .insert(directive, Policy::Directive)
        .is_some()
    {
        return;
    }
    policies
        .copiers
        .insert(directive, Copier::typed::<AutoOverride<T>>());
    let id = world.components_queue().queue_register_component::<T>();
    world
        .resource_mut::<Policies>()
        .auto_overrides
        .insert(directive, id);
}

/// The id of `OptOut<T>` for the id of `T`, if any entity has had that directive.
pub fn opt_out_of(world: &World, id: ComponentId) -> Option<ComponentId> {
    world.get_resource::<Policies>()?.opt_outs.get(&id).copied()
}

pub(crate) fn on_opt_out<T: Component>(mut world: DeferredWorld, context: HookContext) {
    log_if_instanced(&mut world, context.entity);
    let id = world.components_queue().queue_register_component::<T>();
    if let Some(mut policies) = world.get_resource_mut::<Policies>()
        && policies.opt_outs.insert(id, context.component_id).is_none()
    {
        policies
            .copiers
            .insert(context.component_id, Copier::typed::<OptOut<T>>());
    }
}

pub(crate) fn on_opt_in<T: Component>(mut world: DeferredWorld, context: HookContext) {
    log_if_instanced(&mut world, context.entity);
    world.commands().queue(move |world: &mut World| {
        let id = world.register_component::<T>();
        touch_tag(world, context.entity, id);
    });
}
