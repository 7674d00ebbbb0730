//! Edits the material of one part.
//!
//! An edit goes into a copy. The original may be a glTF's, which no save could write, and other
//! prefabs may have it too.

use bevy_asset::UntypedAssetId;
use bevy_ecs::prelude::*;
use bevy_egui::egui;
use bevy_inspector_egui::bevy_inspector::ui_for_value;
use bevy_lineage_asset::internal::WrappedAsset;
use bevy_reflect::Reflect;

#[derive(Default)]
pub(crate) struct MaterialEditor {
    /// The copy of the present drag. It is edited in place, since a material that is new in each
    /// frame would never be ready to draw.
    dragged: Option<UntypedAssetId>,
}

impl MaterialEditor {
    /// Returns whether `component` has got another handle.
    pub(crate) fn show(
        &mut self,
        ui: &mut egui::Ui,
        world: &mut World,
        (component, kind): (&mut dyn Reflect, WrappedAsset),
    ) -> Option<bool> {
        self.dragged
            .take_if(|_| !ui.input(|it| it.pointer.any_down()));
        let mut id = kind.handle_of(component)?.id();
        let mut material = kind.store.get(world, id)?.reflect_clone().ok()?;
        if !ui_for_value(&mut *material, ui, world) {
            return Some(false);
        }
        let is_new = self.dragged != Some(id);
        if is_new {
            let copy = kind.store.add(world, material.as_partial_reflect());
            id = *self.dragged.insert(copy.id());
            kind.set_handle(component, copy)?;
        }
        // `add` has lost the fields that reflection does not see.
        kind.store.get_mut(world, id)?.set(material).ok()?;
        Some(is_new)
    }
}
