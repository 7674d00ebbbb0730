//! Gives the sorted meshes their records and their draws, in the plan.

use core::ops::Range;

use bevy_lineage_spatial::internal::CELL;

use super::{Sorted, SortedList, SortedMesh};
use crate::{
    compat::pbr::views::View,
    mesh3d::{
        catalog::Catalog,
        plan::{Batch, Limits, Plan, Portion},
    },
};

/// The most draws that every device takes in one call.
const MOST_BINS: u32 = 65_535;

impl Plan {
    pub(in crate::mesh3d) fn add_sorted(
        &mut self,
        sorted: &Sorted,
        view: &View,
        catalog: &Catalog,
        limits: Limits,
    ) {
        for list in sorted.lists.iter().filter(|list| list.view == view.id) {
            let items = &sorted.items[list.items.clone()];
            let all = items[0].start..items[items.len() - 1].end;
            let extras_at = self.add_extras(sorted, list);
            let mut next_item = list.items.start;
            for start in all.clone().step_by(limits.records_per_buffer as usize) {
                let meshes = start..all.end.min(start + limits.records_per_buffer as usize);
                let (buffer, first_record) = self.reserve(meshes.len() as u32, limits);
                let first_batch = self.batches.len();
                // An item may go on in the next buffer.
                for (index, item) in (next_item..).zip(&sorted.items[next_item..list.items.end]) {
                    let part = item.start.max(meshes.start)..item.end.min(meshes.end);
                    if item.start >= meshes.start {
                        self.sorted_batches[index].start = self.batches.len();
                    }
                    let first = first_record + (part.start - meshes.start) as u32;
                    self.add_runs(sorted, part, (buffer, first), view, catalog);
                    self.sorted_batches[index].end = self.batches.len();
                    next_item = index + usize::from(item.end <= meshes.end);
                    if item.end >= meshes.end {
                        break;
                    }
                }
                let portion = Portion {
                    buffer,
                    extras_at,
                    first_record: Some(first_record),
                    batches: first_batch..self.batches.len(),
                    ..Portion::default()
                };
                self.add_sorted_portions(sorted, meshes, portion, limits);
            }
        }
    }

    fn add_extras(&mut self, sorted: &Sorted, list: &SortedList) -> u32 {
        let at = self.lists.len() as u32;
        self.lists.extend(&sorted.extras[list.extras.clone()]);
        at
    }

    /// Adds one portion for each page and shelf that have a slot of the meshes.
    fn add_sorted_portions(
        &mut self,
        sorted: &Sorted,
        meshes: Range<usize>,
        portion: Portion,
        limits: Limits,
    ) {
        let (meshes, items_at) = (&sorted.meshes[meshes], self.lists.len() as u32);
        self.lists.extend_from_slice(bytemuck::cast_slice(meshes));
        let page_slots = limits.cells_per_page * CELL as u32;
        let place_of = |mesh: &SortedMesh| {
            (
                mesh.slot / page_slots,
                self.posing.shelf_of(mesh.slot / CELL as u32),
            )
        };
        let mut places = Vec::new();
        for place in meshes.iter().map(place_of) {
            places.extend((!places.contains(&place)).then_some(place));
        }
        self.portions
            .extend(places.into_iter().map(|(page, shelf)| Portion {
                page: page as usize,
                shelf,
                items_at,
                item_count: meshes.len() as u32,
                ..portion.clone()
            }));
    }

    /// Gives each run of one draw a bin, and neighbouring bins a batch where they can share a call.
    fn add_runs(
        &mut self,
        sorted: &Sorted,
        meshes: Range<usize>,
        (buffer, mut first_record): (usize, u32),
        view: &View,
        catalog: &Catalog,
    ) {
        let draw_of = |group: u32| catalog.draw_of[group as usize];
        let mut open = None;
        let bits = self.posing.shelf_bits();
        let kind_of = |mesh: &SortedMesh| (draw_of(mesh.group), (mesh.slot / CELL as u32) >> bits);
        for run in sorted.meshes[meshes].chunk_by(|a, b| kind_of(a) == kind_of(b)) {
            let (draw, shelf) = kind_of(&run[0]);
            let (key, count) = (&catalog.draws[draw].key, run.len() as u32);
            let call = Some((key.shading, key.material_slab, key.geometry.slabs, shelf));
            let is_full = self
                .batches
                .last()
                .is_some_and(|last| last.bins == MOST_BINS);
            if core::mem::replace(&mut open, call) != call || is_full {
                self.batches.push(Batch {
                    pipelines: [catalog.sorted_pipeline(draw, view), None],
                    shading: key.shading,
                    material_slab: key.material_slab,
                    mesh: key.mesh,
                    geometry: key.geometry,
                    arguments_at: self.arguments.len() as u32,
                    bins: 0,
                    buffer,
                    shelf,
                    first_record: 0,
                    is_sorted: true,
                });
            }
            if let Some(batch) = self.batches.last_mut() {
                batch.bins += 1;
                self.arguments[0] = self.arguments[0].max(batch.bins);
            }
            self.add_arguments(&key.geometry, count, first_record);
            first_record += count;
        }
    }
}
