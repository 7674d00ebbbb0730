//! Keeps an entity's [`Directives`] true, and gives a loaded entity what they list.

use core::any::TypeId;

use bevy_ecs::{
    lifecycle::HookContext, prelude::*, relationship::RelationshipHookMode, world::DeferredWorld,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use tracing::error;

use crate::{components::Directives, policy::Directive};

/// `None` for a type that is not reflected.
fn entry<T: Component>(world: &World, directive: Directive) -> Option<String> {
    let registry = world.get_resource::<AppTypeRegistry>()?.read();
    Some(format!(
        "{directive:?} {}",
        registry.get_type_info(TypeId::of::<T>())?.type_path()
    ))
}

pub(super) fn list<T: Component>(
    mut world: DeferredWorld,
    context: HookContext,
    directive: Directive,
) {
    if let Some((entry, mut all)) =
        entry::<T>(&world, directive).zip(world.get_mut::<Directives>(context.entity))
        && !all.0.contains(&entry)
    {
        all.bypass_change_detection().0.push(entry);
    }
}

pub(super) fn unlist<T: Component>(
    mut world: DeferredWorld,
    context: HookContext,
    directive: Directive,
) {
    if let Some((entry, mut all)) =
        entry::<T>(&world, directive).zip(world.get_mut::<Directives>(context.entity))
    {
        all.bypass_change_detection()
            .0
            .retain(|other| *other != entry);
    }
}

pub(super) fn restore(mut world: DeferredWorld, context: HookContext) {
    let is_loading = matches!(context.relationship_hook_mode, RelationshipHookMode::Skip);
    if !is_loading {
        return;
    }
    let entity = context.entity;
    let Some(Directives(entries)) = world.get(entity).cloned() else {
        return;
    };
    world.commands().queue(move |world: &mut World| {
        for entry in entries {
            if insert(world, entity, &entry).is_none() {
                error!(
                    "{} has lost its `{entry}`, because this app does not share that type. Call \
                     `share_component` for it.",
                    world.path(entity),
                );
            }
        }
    });
}

fn insert(world: &mut World, entity: Entity, entry: &str) -> Option<()> {
    let (name, path) = entry.split_once(' ')?;
    let type_id = world
        .get_resource::<AppTypeRegistry>()?
        .read()
        .get_with_type_path(path)?
        .type_id();
    let (directive, subject) = (Directive::named(name)?, world.components().get_id(type_id)?);
    directive.component(world, subject)?;
    directive.insert(world, entity, subject);
    Some(())
}
