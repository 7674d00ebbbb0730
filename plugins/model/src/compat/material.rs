//! Components of Bevy's whose types cannot be named, found through reflection: materials of any
//! type. The tests in `instancing` and `planar` depend on them.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::{StrongHandle, UntypedAssetId, UntypedHandle};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_reflect::{TypePathTable, TypeRegistration};

/// The module and the name of a generic component. `MaterialPlugin<M>` registers `MeshMaterial3d<M>`,
/// so no material has to be announced to us.
pub type Generic = (&'static str, &'static str);
pub const SOLID_MATERIAL: Generic = ("bevy_pbr::mesh_material", "MeshMaterial3d");
pub const FLAT_MATERIAL: Generic = ("bevy_sprite_render::mesh2d::material", "MeshMaterial2d");

pub fn is_like(path: &TypePathTable, (module, name): Generic) -> bool {
    (path.module_path(), path.ident()) == (Some(module), Some(name))
}

/// Type data: the `ReflectComponent` of a type that shows its lent values too.
#[derive(Clone)]
pub struct Unfiltered(pub ReflectComponent);

fn unfiltered(registration: &TypeRegistration) -> Option<&ReflectComponent> {
    (registration.data::<Unfiltered>().map(|it| &it.0)).or_else(|| registration.data())
}

/// Tells material assets apart, whatever their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MaterialId {
    pub component: ComponentId,
    pub asset: UntypedAssetId,
}

impl MaterialId {
    /// Whether an entity owns this material.
    pub fn is_on(self, world: &World, entity: Entity) -> bool {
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
pub struct MaterialType {
    pub component: ComponentId,
    /// The type `M`.
    asset_type: TypeId,
    reflect: ReflectComponent,
}

impl MaterialType {
    /// The registered types that differ only in the material.
    pub fn all(world: &mut World, generic: Generic) -> Vec<Self> {
        let registry = world.resource::<AppTypeRegistry>().clone();
        let registry = registry.read();
        let materials = registry
            .iter()
            .filter(|registration| is_like(registration.type_info().type_path_table(), generic));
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
    pub fn read(&self, entity: EntityRef) -> Option<MaterialId> {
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
