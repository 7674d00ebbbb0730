//! What is selected, and the tree of its parts.

use bevy_ecs::prelude::*;
use bevy_egui::egui::{self, RichText, collapsing_header::CollapsingState};
use bevy_lineage_diagnostics::{InspectionWorldExt, Part};
use bevy_lineage_prefab::{IsA, Prefab};

use crate::details::OWN;

/// The most parts of one parent that are listed.
const LISTED: usize = 200;

pub(crate) fn name_of(world: &World, part: &Part) -> String {
    let name = part.name(world).filter(|it| !it.is_empty());
    name.map_or_else(
        || format!("#{}", part.entity(world).unwrap_or(part.root())),
        Name::to_string,
    )
}

struct Tree<'a> {
    world: &'a World,
    /// The selected part, and those above it.
    line: Vec<Part>,
    differing: Vec<Part>,
    selection: &'a mut Option<Part>,
}

pub(crate) fn show(ui: &mut egui::Ui, world: &World, part: &Part, selection: &mut Option<Part>) {
    let root = part.root();
    ui.horizontal_wrapped(|ui| {
        let (is_prefab, base) = (world.get::<Prefab>(root).is_some(), world.get::<IsA>(root));
        ui.label(match (is_prefab, base) {
            (true, None) => "A prefab",
            (true, Some(_)) => "A variant of",
            (false, None) => "A plain entity",
            (false, Some(_)) => "An instance of",
        });
        let parent = world.get(root).map(|it: &ChildOf| ("below", it.parent()));
        for (word, other) in base.map(|it| ("", it.0)).into_iter().chain(parent) {
            let other = Part::of(world, other);
            if !word.is_empty() {
                ui.label(word);
            }
            if ui.link(name_of(world, &other)).clicked() {
                *selection = Some(other);
            }
        }
    });
    let mut tree = Tree {
        world,
        line: core::iter::successors(Some(part.clone()), Part::parent).collect(),
        differing: world
            .differences(root)
            .into_iter()
            .map(|it| it.part)
            .collect(),
        selection,
    };
    let area = egui::ScrollArea::both().id_salt("parts").max_height(170.0);
    area.auto_shrink([false, true])
        .show(ui, |ui| tree.show(ui, &Part::of(world, root)));
}

impl Tree<'_> {
    fn show(&mut self, ui: &mut egui::Ui, part: &Part) {
        let children = part.children(self.world);
        if children.is_empty() {
            ui.horizontal(|ui| {
                ui.add_space(ui.spacing().indent);
                self.show_name(ui, part);
            });
            return;
        }
        let mut state = CollapsingState::load_with_default_open(
            ui.ctx(),
            ui.id().with(part),
            self.line.last() == Some(part),
        );
        if self.line[1..].contains(part) {
            state.set_open(true);
        }
        state
            .show_header(ui, |ui| self.show_name(ui, part))
            .body(|ui| {
                for (index, child) in children.iter().enumerate() {
                    if index < LISTED || self.line.contains(child) {
                        self.show(ui, child);
                    }
                }
                if children.len() > LISTED {
                    ui.weak(format!("{} in all", children.len()));
                }
            });
    }

    fn show_name(&mut self, ui: &mut egui::Ui, part: &Part) {
        let name = RichText::new(name_of(self.world, part));
        let name = if self.differing.contains(part) {
            name.color(OWN)
        } else {
            name
        };
        let (is_selected, shown) = (self.line[0] == *part, egui::Id::new("shown part"));
        let label = ui.selectable_label(is_selected, name);
        // The parts above it take a moment to open.
        if is_selected {
            let now = ui.input(|it| it.time);
            let known = ui
                .data(|it| it.get_temp::<(Part, f64)>(shown))
                .filter(|it| it.0 == *part);
            let since = known.map_or(now, |it| it.1);
            ui.data_mut(|it| it.insert_temp(shown, (part.clone(), since)));
            if now < since + 0.5 {
                label.scroll_to_me(None);
            }
        }
        if label.clicked() {
            *self.selection = Some(part.clone());
        }
        if part.entity(self.world).is_none() && self.world.get::<Prefab>(part.root()).is_none() {
            ui.label(RichText::new("folded").italics());
        }
    }
}
