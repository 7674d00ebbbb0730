//! The tags that tell queries what an instance or a variant shares.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_support::internal::set_changed_tick;

use super::{
    inheritors::instances_with_base,
    links::base_of,
    node::{Value, node},
};
use crate::{
    components::Instanced,
    copy::{Tag, insert_row, remove_all},
    policy::{Policies, Policy},
};

/// Leaves an entity with the tags of the components that `base` shares, and no others.
pub(crate) fn set_tags(world: &mut World, entity: Entity, base: Option<Entity>) {
    let Ok(entity_ref) = world.get_entity(entity) else {
        return;
    };
    let base = base.and_then(|base| node(world, base));
    let (mut missing, mut surplus) = (Vec::<Tag>::new(), Vec::new());
    for (&id, &tag) in &world.resource::<Policies>().tags {
        let value = base.and_then(|base| base.value(id));
        let wanted =
            value.is_some_and(|value| value.policy == Policy::Shared && value.author != entity);
        match (wanted, entity_ref.contains_id(tag.id)) {
            (true, false) => missing.push(tag),
            (false, true) => surplus.push(tag.id),
            _ => {}
        }
    }
    remove_all(world, entity, surplus);
    insert_row(world, entity, |row, world| {
        missing.iter().for_each(|tag| tag.push(row, world))
    });
}

/// Whether an entity takes this value of its base by sharing.
pub(crate) fn sees(world: &World, entity: Entity, value: &Value) -> bool {
    let (Ok(entity), policies) = (world.get_entity(entity), world.resource::<Policies>()) else {
        return false;
    };
    let inherits = match value.policy {
        Policy::Shared => policies
            .tags
            .get(&value.id)
            .is_some_and(|tag| entity.contains_id(tag.id)),
        Policy::Look => entity.contains::<Instanced>(),
        _ => false,
    };
    let opted_out = policies
        .opt_outs
        .get(&value.id)
        .is_some_and(|&id| entity.contains_id(id));
    inherits && !opted_out && !entity.contains_id(value.id)
}

/// Makes `SharedRef` report a change: the entity sees another value of component `id` from now on.
pub(crate) fn touch_tag(world: &mut World, entity: Entity, id: ComponentId) {
    let Some(policies) = world.get_resource::<Policies>() else {
        return;
    };
    let tag = match policies.known(id) {
        Some(Policy::Shared) => policies.tags.get(&id).copied(),
        Some(Policy::Look) => Some(policies.instanced),
        _ => None,
    };
    if let Some(tag) = tag {
        let now = world.change_tick();
        set_changed_tick(world, entity, tag.id, now);
    }
}

/// For when `bases` have gained or lost a shared component.
pub(super) fn retag_instances(world: &mut World, bases: &EntityHashSet) {
    for instance in instances_with_base(world, bases) {
        set_tags(world, instance, base_of(world, instance));
    }
}
