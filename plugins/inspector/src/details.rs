//! The values of the selected part, each with where it comes from.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_egui::egui::{self, Color32, RichText};
use bevy_inspector_egui::bevy_inspector::ui_for_value;
use bevy_lineage_asset::internal::WrappedAsset;
use bevy_lineage_diagnostics::{
    Change, Difference, InspectionWorldExt, Part, PartValue, Provenance,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    IsA, Prefab, PrefabWorldExt,
    internal::{authoring::is_inheritable, is_derived},
};
use bevy_lineage_support::internal::is_engine_owned;
use bevy_reflect::Reflect;

use crate::{
    gizmo,
    material::MaterialEditor,
    saving::{self, Saving},
};

/// The colour of what differs from the prefab.
pub(crate) const OWN: Color32 = Color32::from_rgb(255, 184, 64);

/// A refresh that takes longer than so many seconds waits until a drag has ended.
const QUICK: f32 = 0.03;

struct Row {
    id: ComponentId,
    name: String,
    source: String,
    /// A clone, since the widgets need the whole world.
    value: Option<Box<dyn Reflect>>,
}

#[derive(Default)]
pub(crate) struct Details {
    /// How the last Apply, Revert or Save has ended.
    message: Option<Result<String, String>>,
    saving: Saving,
    material: MaterialEditor,
    /// A prefab that has been edited, and whose instances have not been refreshed.
    edited: Option<Entity>,
    is_refresh_slow: bool,
}

fn component_of(difference: &Difference) -> Option<ComponentId> {
    match difference.change {
        Change::Field(id, _) | Change::Added(id) => Some(id),
        _ => None,
    }
}

/// Without what Bevy and the plugins work out, which an edit could only damage.
fn rows_of(world: &World, part: &Part) -> Vec<Row> {
    let links = [world.component_id::<IsA>(), world.component_id::<Prefab>()];
    let entity = part.entity(world).or(part.prefab(world));
    let is_worked_out = |it: &PartValue| {
        let info = world.components().get_info(it.id);
        let is_lent_or_posed =
            matches!(it.provenance, Provenance::Shared(_)) || it.name == "Transform";
        info.is_none_or(|it| is_engine_owned(it) || it.relationship_accessor().is_some())
            || links.contains(&Some(it.id))
            || matches!(it.provenance, Provenance::Missing(_) | Provenance::Derived)
            || (!is_lent_or_posed && entity.is_some_and(|entity| is_derived(world, entity, it.id)))
    };
    let all = world
        .values_of(part)
        .into_iter()
        .filter(|it| !is_worked_out(it));
    let rows = all.map(|it| Row {
        id: it.id,
        source: it.provenance.describe(world),
        value: it.value.and_then(|it| it.reflect_clone().ok()),
        name: it.name,
    });
    rows.collect()
}

/// Returns whether it has changed.
fn widget(ui: &mut egui::Ui, world: &mut World, value: &mut dyn Reflect) -> bool {
    let Some(name) = value.downcast_mut::<Name>() else {
        let before = value.reflect_clone();
        // The widget of a handle edits the asset, and leaves the handle as it is.
        return ui_for_value(value, ui, world)
            && !before
                .is_ok_and(|it| it.reflect_partial_eq(value.as_partial_reflect()) == Some(true));
    };
    let mut text = name.to_string();
    let is_edited = ui.text_edit_singleline(&mut text).changed();
    name.set(text);
    is_edited
}

impl Details {
    pub(crate) fn forget_message(&mut self) {
        (self.message, self.saving) = Default::default();
    }

    pub(crate) fn show(&mut self, ui: &mut egui::Ui, world: &mut World, part: &Part) {
        if world.get::<Prefab>(part.root()).is_some() {
            self.message = self
                .saving
                .show(ui, world, part.root())
                .or(self.message.take());
        } else {
            gizmo::show_modes(ui, world);
        }
        match &self.message {
            Some(Ok(text)) => _ = ui.label(text),
            Some(Err(text)) => _ = ui.colored_label(ui.visuals().error_fg_color, text),
            None => {}
        }
        let mut differences = world.differences(part.root());
        differences.retain(|it| it.part == *part);
        egui::ScrollArea::both()
            .id_salt("values")
            .auto_shrink(false)
            .show(ui, |ui| {
                let mut rows = rows_of(world, part);
                let is_in_row =
                    |it: &Difference| rows.iter().any(|row| Some(row.id) == component_of(it));
                for difference in differences.iter().filter(|it| !is_in_row(it)) {
                    self.show_difference(ui, world, difference);
                }
                // A place is what is edited most.
                rows.sort_by_key(|it| it.name != "Transform");
                for row in rows {
                    let own = Vec::from_iter(
                        differences
                            .iter()
                            .filter(|it| component_of(it) == Some(row.id)),
                    );
                    ui.push_id(row.id, |ui| self.show_row(ui, world, part, row, &own));
                }
            });
        let is_dragging = ui.input(|it| it.pointer.any_down());
        if let Some(prefab) = self
            .edited
            .take_if(|_| !(is_dragging && self.is_refresh_slow))
        {
            let start = std::time::Instant::now();
            world.refresh_instances(prefab);
            self.is_refresh_slow = start.elapsed().as_secs_f32() > QUICK;
        }
    }

    fn show_row(
        &mut self,
        ui: &mut egui::Ui,
        world: &mut World,
        part: &Part,
        row: Row,
        own: &[&Difference],
    ) {
        ui.add_space(4.0);
        ui.horizontal(|ui| {
            let name = RichText::new(&row.name).strong();
            ui.label(if own.is_empty() {
                name
            } else {
                name.color(OWN)
            });
            ui.add(egui::Label::new(RichText::new(&row.source).italics()).truncate());
        });
        ui.indent("value", |ui| {
            // A marker has nothing to show, and a mesh would list each of its vertices.
            let info = world.components().get_info(row.id);
            let is_shown = info.is_some_and(|it| it.layout().size() > 0)
                && !["Mesh3d", "Mesh2d"].contains(&&*row.name);
            let may_be_large = info.is_some_and(|it| it.drop().is_some());
            match row.value.map(|it| (row.id, it)) {
                _ if !is_shown => {}
                Some(value) if may_be_large => {
                    _ = ui.collapsing("Value", |ui| self.edit(ui, world, part, value))
                }
                Some(value) => self.edit(ui, world, part, value),
                None => _ = ui.label("It is not reflected."),
            }
            own.iter()
                .for_each(|it| self.show_difference(ui, world, it));
        });
    }

    fn edit(
        &mut self,
        ui: &mut egui::Ui,
        world: &mut World,
        part: &Part,
        (id, mut value): (ComponentId, Box<dyn Reflect>),
    ) {
        let is_material = value
            .reflect_type_ident()
            .is_some_and(|it| it.starts_with("MeshMaterial"));
        let material = WrappedAsset::of(world, value.reflect_type_info()).filter(|_| is_material);
        let is_changed = match material {
            Some(kind) => self.material.show(ui, world, (&mut *value, kind)) == Some(true),
            None => widget(ui, world, &mut *value),
        };
        if is_changed
            && part.insert(world, value)
            && world.get::<Prefab>(part.root()).is_some()
            && is_inheritable(world, id)
        {
            self.edited = Some(part.root());
        }
    }

    fn show_difference(&mut self, ui: &mut egui::Ui, world: &mut World, difference: &Difference) {
        ui.horizontal_wrapped(|ui| {
            ui.colored_label(OWN, difference.describe(world));
            let root = difference.part.root();
            let base = world.get::<IsA>(root).map_or(root, |it| it.0);
            // A variant's file would lose the value to one that cannot be written.
            let is_safe = world.get::<Prefab>(root).is_none() || saving::can_be_saved(world, base);
            let apply = ui.add_enabled(is_safe, egui::Button::new("Apply").small());
            let apply = apply.on_disabled_hover_text("The file of its base cannot be written.");
            let outcome = if apply
                .on_hover_text(format!("Changes {}.", world.path(base)))
                .clicked()
            {
                world.apply_difference(difference)
            } else if ui
                .small_button("Revert")
                .on_hover_text("Follows the prefab again.")
                .clicked()
            {
                world.revert_difference(difference)
            } else {
                return;
            };
            self.message = outcome.err().map(|it| Err(it.to_string()));
        });
    }
}
