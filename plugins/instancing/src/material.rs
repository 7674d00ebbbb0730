//! Materials of any type, read through reflection.

use alloc::sync::Arc;

use bevy_asset::{StrongHandle, UntypedAssetId, UntypedHandle, uuid::Uuid};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_reflect::{TypePath, TypePathTable};

/// `MaterialPlugin<M>` registers `MeshMaterial3d<M>`, so no material has to be announced to us.
pub(crate) fn is_like<Example: TypePath>(path: &TypePathTable) -> bool {
    (path.module_path(), path.ident()) == (Example::module_path(), Example::type_ident())
}

/// Tells material assets apart, whatever their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MaterialId {
    pub(crate) component: ComponentId,
    asset: Asset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Asset {
    Strong(UntypedAssetId),
    Uuid(Uuid),
}

/// One `MeshMaterial3d<M>` or `MeshMaterial2d<M>`.
pub(crate) struct MaterialType {
    pub(crate) component: ComponentId,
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
        let materials =
            materials.filter_map(|registration| registration.data::<ReflectComponent>());
        let describe = |reflect: &ReflectComponent| Self {
            component: reflect.register_component(world),
            reflect: reflect.clone(),
        };
        materials.map(describe).collect()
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
            Some(strong) => Asset::Strong(UntypedHandle::Strong(strong.clone()).id()),
            None => Asset::Uuid(*handle.try_downcast_ref()?),
        };
        Some(MaterialId {
            component: self.component,
            asset,
        })
    }
}
