//! The prefabs as a tree of variants, with their instances counted.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_egui::egui;
use bevy_lineage_diagnostics::Part;
use bevy_lineage_prefab::{IsA, Prefab, PrefabWorldExt, internal::group_of};
use bevy_lineage_support::internal::TableRef;

use crate::outline::name_of;

/// Counting reads the `IsA` of each instance, so it is done once in so many seconds.
const INTERVAL: f64 = 0.5;

struct Row {
    prefab: Entity,
    name: String,
    depth: usize,
    instances: usize,
    /// With those of its variants.
    total: usize,
}

#[derive(Default)]
pub(crate) struct Catalogue {
    rows: Vec<Row>,
    counted_at: Option<f64>,
    filter: String,
}

fn count_instances(world: &World) -> EntityHashMap<usize> {
    let (mut by_base, mut by_group) = (EntityHashMap::<usize>::new(), EntityHashMap::new());
    let tables = TableRef::having::<IsA>(world).filter(|it| it.column::<Prefab>().is_none());
    for bases in tables.filter_map(TableRef::column::<IsA>) {
        (bases.chunk_by(|a, b| a == b))
            .for_each(|run| *by_base.entry(run[0].0).or_default() += run.len());
    }
    for (base, count) in by_base {
        *by_group.entry(group_of(world, base)).or_default() += count;
    }
    by_group
}

fn list(world: &World) -> Vec<Row> {
    let (counts, mut variants) = (count_instances(world), EntityHashMap::<Vec<_>>::new());
    let mut all = Vec::from_iter(
        world
            .prefabs()
            .into_iter()
            .map(|it| (name_of(world, &Part::of(world, it)), it)),
    );
    all.sort_unstable_by(|a, b| b.cmp(a));
    let mut unvisited = Vec::new();
    for (name, prefab) in all {
        let is_whole =
            |&it: &Entity| world.get::<Prefab>(it).is_some() && world.get::<ChildOf>(it).is_none();
        match world.get::<IsA>(prefab).map(|it| it.0).filter(is_whole) {
            Some(base) => variants.entry(base).or_default().push((name, prefab)),
            None => unvisited.push((name, prefab, 0)),
        }
    }
    // `bases` are the rows above the latest.
    let (mut rows, mut bases) = (Vec::<Row>::new(), Vec::<usize>::new());
    while let Some((name, prefab, depth)) = unvisited.pop() {
        let instances = counts.get(&prefab).copied().unwrap_or(0);
        bases.truncate(depth);
        bases.iter().for_each(|&it| rows[it].total += instances);
        bases.push(rows.len());
        rows.push(Row {
            prefab,
            name,
            depth,
            instances,
            total: instances,
        });
        unvisited.extend(
            variants
                .remove(&prefab)
                .into_iter()
                .flatten()
                .map(|it| (it.0, it.1, depth + 1)),
        );
    }
    rows
}

impl Catalogue {
    /// Returns the prefab that has been clicked.
    pub(crate) fn show(&mut self, ui: &mut egui::Ui, world: &World) -> Option<Entity> {
        let mut chosen = None;
        let now = ui.input(|it| it.time);
        if self.counted_at.is_none_or(|then| now > then + INTERVAL) {
            (self.rows, self.counted_at) = (list(world), Some(now));
        }
        ui.add(egui::TextEdit::singleline(&mut self.filter).hint_text("Filter"));
        let filter = self.filter.to_lowercase();
        let rows = Vec::from_iter(
            self.rows
                .iter()
                .filter(|it| filter.is_empty() || it.name.to_lowercase().contains(&filter)),
        );
        let (height, area) = (
            ui.spacing().interact_size.y,
            egui::ScrollArea::vertical().auto_shrink(false),
        );
        area.show_rows(ui, height, rows.len(), |ui, visible| {
            for row in &rows[visible] {
                ui.horizontal(|ui| {
                    ui.add_space(14.0 * row.depth.min(12) as f32);
                    if ui.button(&row.name).clicked() {
                        chosen = Some(row.prefab);
                    }
                    ui.label(match row.total - row.instances {
                        0 => row.instances.to_string(),
                        more => format!("{}, and {more} of variants", row.instances),
                    });
                });
            }
        });
        chosen
    }
}
