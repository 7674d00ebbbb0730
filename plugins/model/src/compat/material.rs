//! Components of Bevy's whose types cannot be named, found through reflection: materials of any
//! type. The tests in `instancing` and `planar` depend on them.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::{StrongHandle, UntypedAssetId, UntypedHandle};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_support::internal::type_path_of;
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_reflect::{Reflect, TypePathTable, TypeRegistration};

use crate::{look::Space, overrides::Override};

/// The module and the name of a generic component. `MaterialPlugin<M>` registers `MeshMaterial3d<M>`,
/// so no material has to be announced to us.
pub type Generic = (&'static str, &'static str);
pub const SOLID_MATERIAL: Generic = ("bevy_pbr::mesh_material", "MeshMaterial3d");
pub const FLAT_MATERIAL: Generic = ("bevy_sprite_render::mesh2d::material", "MeshMaterial2d");

pub fn is_like(path: &TypePathTable, (module, name): Generic) -> bool {
    (path.module_path(), path.ident()) == (Some(module), Some(name))
}

/// For the path of a material: the type of the meshes that it is for.
pub(crate) fn mesh_for(path: &TypePathTable) -> Option<TypeId> {
    let kinds = [
        (SOLID_MATERIAL, TypeId::of::<Mesh3d>()),
        (FLAT_MATERIAL, TypeId::of::<Mesh2d>()),
    ];
    kinds
        .into_iter()
        .find(|it| is_like(path, it.0))
        .map(|it| it.1)
}

/// For a material's component: the kind of mesh that it is for.
pub(crate) fn space_of(world: &World, id: ComponentId) -> Option<Space> {
    let is_solid = mesh_for(type_path_of(world, id)?)? == TypeId::of::<Mesh3d>();
    Some(if is_solid { Space::Solid } else { Space::Flat })
}

/// Takes the materials for one type of mesh off an entity, except for one.
pub(crate) fn remove_other_materials(
    world: &mut World,
    entity: Entity,
    mesh: TypeId,
    kept: ComponentId,
) {
    let found = world.get_entity(entity);
    let mut ids = found
        .map(|it| it.archetype().components().to_vec())
        .unwrap_or_default();
    ids.retain(|&id| id != kept && type_path_of(world, id).and_then(mesh_for) == Some(mesh));
    if !ids.is_empty() {
        world.entity_mut(entity).remove_by_ids(&ids);
    }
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
                type_id,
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
    type_id: TypeId,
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
                type_id: registration.type_id(),
                asset_type: registration.type_info().generics().first()?.ty().id(),
                reflect: reflect.clone(),
            })
        };
        materials.filter_map(describe).collect()
    }

    /// The material of this type that an entity owns.
    pub fn read(&self, entity: EntityRef) -> Option<MaterialId> {
        self.read_value(self.reflect.reflect(entity)?)
    }

    pub(crate) fn is_of(&self, entry: &Override) -> bool {
        entry.value_type() == self.type_id
    }

    /// For a value of this type.
    pub(crate) fn read_value(&self, value: &dyn Reflect) -> Option<MaterialId> {
        let component = value.reflect_ref().as_tuple_struct().ok()?;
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
