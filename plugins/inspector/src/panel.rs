//! The window, with its tabs.

use bevy_ecs::prelude::*;
use bevy_egui::{EguiContext, PrimaryEguiContext, egui};
use bevy_lineage_diagnostics::{DiagnosticsWorldExt, Part};

use crate::{Inspector, catalogue::Catalogue, details::Details, gizmo, outline, timing::Timing};

#[derive(Clone, Copy, Default, PartialEq)]
enum Tab {
    #[default]
    Prefabs,
    Selection,
    Frame,
}

#[derive(Default)]
pub(crate) struct Panel {
    tab: Tab,
    catalogue: Catalogue,
    details: Details,
    timing: Timing,
    audit: Option<String>,
    /// The selection of the frame before.
    shown: Option<Part>,
}

pub(crate) fn show(world: &mut World, mut panel: Local<Panel>) {
    let mut contexts = world.query_filtered::<&mut EguiContext, With<PrimaryEguiContext>>();
    let Ok(context) = contexts
        .single_mut(world)
        .map(|mut it| it.get_mut().clone())
    else {
        return;
    };
    let screen = context.content_rect();
    let window = egui::Window::new("Lineage")
        .default_pos(screen.right_top() + egui::vec2(-400.0, 8.0))
        .default_size([380.0, screen.height() - 70.0]);
    window.show(&context, |ui| panel.show(ui, world));
    gizmo::paint(&context, world);
}

impl Panel {
    fn show(&mut self, ui: &mut egui::Ui, world: &mut World) {
        let mut selection = world.resource::<Inspector>().selection.clone();
        if selection != self.shown {
            (self.tab, self.shown) = (Tab::Selection, selection.clone());
            self.details.forget_message();
        }
        self.timing.record(world);
        ui.horizontal(|ui| {
            for (tab, name) in [
                (Tab::Prefabs, "Prefabs"),
                (Tab::Selection, "Selection"),
                (Tab::Frame, "Frame"),
            ] {
                ui.selectable_value(&mut self.tab, tab, name);
            }
        });
        ui.separator();
        match (self.tab, selection.clone()) {
            (Tab::Prefabs, _) => {
                if let Some(prefab) = self.catalogue.show(ui, world) {
                    (selection, self.tab) = (Some(Part::of(world, prefab)), Tab::Selection);
                }
            }
            (Tab::Selection, None) => {
                _ = ui.label("Click on something in the scene, or choose a prefab.")
            }
            (Tab::Selection, Some(part)) if !part.exists(world) => {
                _ = ui.label("What was selected has gone.")
            }
            (Tab::Selection, Some(part)) => {
                outline::show(ui, world, &part, &mut selection);
                ui.separator();
                self.details.show(ui, world, &part);
            }
            (Tab::Frame, _) => self.show_frame(ui, world),
        }
        world.resource_mut::<Inspector>().selection = selection;
    }

    fn show_frame(&mut self, ui: &mut egui::Ui, world: &World) {
        self.timing.show(ui, world);
        ui.separator();
        // An audit reads every instance.
        if ui.button("Audit again").clicked() {
            self.audit = None;
        }
        let audit = self.audit.get_or_insert_with(|| world.audit());
        egui::ScrollArea::both().show(ui, |ui| ui.monospace(audit));
    }
}
