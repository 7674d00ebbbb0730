//! Components of Bevy's whose types cannot be named, found through reflection: materials of any
//! type. The picture tests of custom materials depend on them.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::{StrongHandle, UntypedAssetId, UntypedHandle};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_reflect::{TypePath, TypePathTable, TypeRegistration};

/// `MaterialPlugin<M>` registers `MeshMaterial3d<M>`, so no material has to be announced to us.
pub(crate) fn is_like<Example: TypePath>(path: &TypePathTable) -> bool {
    (path.module_path(), path.ident()) == (Example::module_path(), Example::type_ident())
}

/// Type data: the `ReflectComponent` of a type that shows its lent values too.
#[derive(Clone)]
pub(crate) struct Unfiltered(pub(crate) ReflectComponent);

fn unfiltered(registration: &TypeRegistration) -> Option<&ReflectComponent> {
    (registration.data::<Unfiltered>().map(|it| &it.0)).or_else(|| registration.data())
}

/// Tells material assets apart, whatever their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MaterialId {
    pub(crate) component: ComponentId,
    pub(crate) asset: UntypedAssetId,
}

impl MaterialId {
    /// Whether an entity owns this material.
    pub(crate) fn is_on(self, world: &World, entity: Entity) -> bool {
        let read = || {
            let type_id = world.components().get_info(self.component)?.type_id()?;
            let registry = world.get_resource::<AppTypeRegistry>()?.read();
            let kind = MaterialType {
                component: self.component,
                asset_type: self.asset.type_id(),
                reflect: unfiltered(registry.get(type_id)?)?.clone(),
            };
            kind.read(world.get_entity(entity).ok()?)
        };
        read() == Some(self)
    }
}

/// One `MeshMaterial3d<M>` or `MeshMaterial2d<M>`.
pub(crate) struct MaterialType {
    pub(crate) component: ComponentId,
    /// The type `M`.
    asset_type: TypeId,
    reflect: ReflectComponent,
}

impl MaterialType {
    /// The registered types that differ from `Example` only in the material.
    pub(crate) fn all<Example: TypePath>(world: &mut World) -> Vec<Self> {
        let registry = world.resource::<AppTypeRegistry>().clone();
        let registry = registry.read();
        let materials = registry
            .iter()
            .filter(|registration| is_like::<Example>(registration.type_info().type_path_table()));
        let describe = |registration: &TypeRegistration| {
            let reflect = unfiltered(registration)?;
            Some(Self {
                component: reflect.register_component(world),
                asset_type: registration.type_info().generics().first()?.ty().id(),
                reflect: reflect.clone(),
            })
        };
        materials.filter_map(describe).collect()
    }

    /// The material of this type that an entity owns.
    pub(crate) fn read(&self, entity: EntityRef) -> Option<MaterialId> {
        let component = self
            .reflect
            .reflect(entity)?
            .reflect_ref()
            .as_tuple_struct()
            .ok()?;
        let handle = component
            .field(0)?
            .reflect_ref()
            .as_enum()
            .ok()?
            .field_at(0)?;
        let asset = match handle.try_downcast_ref::<Arc<StrongHandle>>() {
            Some(strong) => UntypedHandle::Strong(strong.clone()).id(),
            None => UntypedAssetId::Uuid {
                type_id: self.asset_type,
                uuid: *handle.try_downcast_ref()?,
            },
        };
        Some(MaterialId {
            component: self.component,
            asset,
        })
    }
}
