//! Components whose only field is a handle, such as `MeshMaterial3d`.

use bevy_asset::{ReflectAsset, ReflectHandle, UntypedHandle};
use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, TypeInfo};

/// Reads and writes the handle of one such type of component.
pub struct WrappedAsset {
    pub(crate) handle_type: ReflectHandle,
    /// The type data of the asset.
    pub store: ReflectAsset,
}

impl WrappedAsset {
    /// `None` for any other type, and if the asset is not reflected.
    pub fn of(world: &World, component: &TypeInfo) -> Option<Self> {
        let registry = world.resource::<AppTypeRegistry>().read();
        let field = component.as_tuple_struct().ok()?.field_at(0)?;
        let handle_type = registry.get_type_data::<ReflectHandle>(field.type_id())?;
        let store = registry.get_type_data::<ReflectAsset>(handle_type.asset_type_id())?;
        Some(Self {
            handle_type: handle_type.clone(),
            store: store.clone(),
        })
    }

    /// The handle that a component has.
    pub fn handle_of(&self, component: &dyn Reflect) -> Option<UntypedHandle> {
        let field = component.reflect_ref().as_tuple_struct().ok()?.field(0)?;
        (self.handle_type).downcast_handle_untyped(field.try_as_reflect()?.as_any())
    }

    /// Gives a component another handle.
    pub fn set_handle(&self, component: &mut dyn Reflect, handle: UntypedHandle) -> Option<()> {
        let fields = component.reflect_mut().as_tuple_struct().ok()?;
        let field = fields.field_mut(0)?.try_as_reflect_mut()?;
        field.set(self.handle_type.typed(handle)).ok()
    }
}
