//! A graph of the latest frames.

use std::collections::VecDeque;

use bevy_ecs::prelude::*;
use bevy_egui::egui::{self, Color32};
use bevy_time::{Real, Time};

const FRAMES: usize = 180;
const SIXTIETH: f32 = 1000.0 / 60.0;

/// In milliseconds.
#[derive(Default)]
pub(crate) struct Timing(VecDeque<f32>);

impl Timing {
    pub(crate) fn record(&mut self, world: &World) {
        self.0.drain(..self.0.len().saturating_sub(FRAMES - 1));
        self.0.extend(
            world
                .get_resource::<Time<Real>>()
                .map(|it| it.delta_secs() * 1e3),
        );
    }

    pub(crate) fn show(&self, ui: &mut egui::Ui, world: &World) {
        let longest = self.0.iter().copied().fold(0.0, f32::max);
        let mean = self.0.iter().sum::<f32>() / self.0.len().max(1) as f32;
        ui.label(format!(
            "{mean:.1} ms a frame, and {longest:.1} at most; {} entities",
            world.entities().count_spawned()
        ));
        let (area, _) =
            ui.allocate_exact_size(egui::vec2(ui.available_width(), 90.0), egui::Sense::hover());
        let (painter, width) = (ui.painter_at(area), area.width() / FRAMES as f32);
        let level = |time: f32| area.bottom() - area.height() * time / longest.max(2.0 * SIXTIETH);
        painter.rect_filled(area, 2.0, ui.visuals().extreme_bg_color);
        for (index, &time) in self.0.iter().enumerate() {
            let left = area.left() + index as f32 * width;
            let color = if time > 1.2 * SIXTIETH {
                Color32::LIGHT_RED
            } else {
                Color32::LIGHT_GREEN
            };
            painter.rect_filled(
                egui::Rect::from_x_y_ranges(left..=left + width, level(time)..=area.bottom()),
                0.0,
                color,
            );
        }
        painter.hline(area.x_range(), level(SIXTIETH), (1.0, Color32::GRAY));
    }
}
