//! Gives the crate's components their hooks.

use bevy_ecs::{
    component::{
        ComponentCloneBehavior, ComponentId, Immutable, Mutable, RequiredComponentsRegistrator,
        StorageType,
    },
    entity::{EntityMapper, MapEntities},
    lifecycle::{ComponentHook, HookContext},
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_hierarchy::internal::is_being_filled;

use super::{directives, link, membership, retire, sharing};
use crate::{
    components::{
        AutoOverride, Blend, Directives, Instanced, IsA, Mixins, OptOut, Prefab, PrefabLabel,
    },
    graph::Blends,
    instance::on_insert_label,
    instanced_log::InstancedLog,
    policy::Directive,
};

/// What `#[derive(Component)]` would write. That needs the hooks' paths where the type is defined.
macro_rules! impl_component {
    (
        $name:ident $(<$generic:ident>)?: $mutability:ty,
        clone: $clone:expr,
        $(entities: $entities:tt,)?
        $(requires: $required:ty,)?
        hooks: { $($hook:ident: $function:expr),+ $(,)? } $(,)?
    ) => {
        impl $(<$generic: Component>)? Component for $name $(<$generic>)? {
            const STORAGE_TYPE: StorageType = StorageType::Table;
            type Mutability = $mutability;

            fn clone_behavior() -> ComponentCloneBehavior {
                $clone
            }

            $(fn map_entities<M: EntityMapper>(this: &mut Self, mapper: &mut M) {
                this.$entities.map_entities(mapper);
            })?

            $(fn register_required_components(_: ComponentId, required: &mut RequiredComponentsRegistrator) {
                required.register_required(<$required>::default);
            })?

            $(fn $hook() -> Option<ComponentHook> {
                Some($function)
            })+
        }
    };
}

impl_component! {
    Prefab: Mutable,
    clone: ComponentCloneBehavior::clone::<Self>(),
    hooks: {
        on_insert: membership::on_insert_prefab,
        on_despawn: retire::on_despawn_prefab,
        on_remove: retire::on_remove_prefab,
    },
}

impl_component! {
    IsA: Immutable,
    clone: ComponentCloneBehavior::Custom(link::clone_link::<Self>),
    entities: 0,
    hooks: { on_insert: link::note_mode },
}

impl_component! {
    Mixins: Immutable,
    clone: ComponentCloneBehavior::Custom(link::clone_link::<Self>),
    entities: 0,
    hooks: { on_insert: link::note_mode },
}

impl_component! {
    PrefabLabel: Immutable,
    clone: ComponentCloneBehavior::clone::<Self>(),
    hooks: { on_insert: on_insert_label },
}

impl_component! {
    Blend: Immutable,
    clone: ComponentCloneBehavior::Ignore,
    hooks: {
        on_insert: |world, context| count_blend(world, context, Blends::add_instance),
        on_discard: |world, context| count_blend(world, context, Blends::remove_instance),
    },
}

impl_component! {
    Instanced: Mutable,
    clone: ComponentCloneBehavior::clone::<Self>(),
    hooks: { on_add: log_instanced },
}

impl_component! {
    AutoOverride<T>: Mutable,
    clone: ComponentCloneBehavior::clone::<Self>(),
    requires: Directives,
    hooks: { on_add: sharing::on_auto_override::<T>, on_remove: |world, context| directives::unlist::<T>(world, context, Directive::AutoOverride) },
}

impl_component! {
    OptOut<T>: Mutable,
    clone: ComponentCloneBehavior::clone::<Self>(),
    requires: Directives,
    hooks: { on_add: sharing::on_opt_out::<T>, on_remove: sharing::on_opt_in::<T> },
}

impl_component! {
    Directives: Mutable,
    clone: ComponentCloneBehavior::clone::<Self>(),
    hooks: { on_insert: directives::restore },
}

fn count_blend(mut world: DeferredWorld, context: HookContext, count: fn(&mut Blends, Entity)) {
    if let Some(&Blend(blend)) = world.get(context.entity) {
        count(&mut world.resource_mut(), blend);
    }
}

/// The spawner lists the entities of a whole tree itself.
fn log_instanced(mut world: DeferredWorld, context: HookContext) {
    if !is_being_filled(context.entity)
        && let Some(mut log) = world.get_resource_mut::<InstancedLog>()
    {
        log.entities.push(context.entity);
    }
}
