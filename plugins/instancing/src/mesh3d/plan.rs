//! Works out, for each view, the cells to cull on the GPU and the draws that may come of them.
//!
//! A view is cut into *portions*, each of which fits the device's bindings: its cells are on one
//! page of the store, and its records in one buffer. Nearly every view is one portion.

use core::ops::Range;

use bevy_asset::AssetId;
use bevy_lineage_groups::internal::set_bits;
use bevy_mesh::Mesh;

use super::{
    catalog::{Catalog, DrawKey, Geometry},
    sight::{distances, may_see},
};
use crate::{
    compat::{occlusion::Pyramid, phases::Phase, pipelines::Pipeline, views::View},
    registry::NONE,
    store::cells::{CELL, Cells, SeenCell},
};

/// What the device allows.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) cells_per_page: u32,
    pub(super) records_per_buffer: u32,
    /// `Some` if an indirect draw cannot name its first instance. The records of each bin then get a
    /// binding of their own, and must start at a multiple of this.
    pub(super) bin_alignment: Option<u32>,
}

pub(super) struct PlannedView {
    pub(super) view: View,
    /// Whether Bevy draws its prepass or its shadows twice.
    pub(super) has_late_pass: bool,
    pub(super) pyramid: Option<Pyramid>,
    /// In [`Plan::portions`].
    pub(super) portions: Range<usize>,
}

pub(super) struct Portion {
    pub(super) page: usize,
    /// Which of the buffers has its records.
    pub(super) buffer: usize,
    /// Where its three lists start in [`Plan::lists`]. `cull.wgsl` describes them.
    pub(super) cells_at: u32,
    pub(super) table_at: u32,
    pub(super) bins_at: u32,
    pub(super) cell_count: u32,
    pub(super) bin_count: u32,
    /// In [`Plan::batches`].
    pub(super) batches: Range<usize>,
}

/// Neighbouring bins that one call draws.
pub(super) struct Batch {
    /// For each of the view's passes.
    pub(super) pipelines: [Option<Pipeline>; 2],
    pub(super) shading: u32,
    /// [`NONE`] if no pass reads the material.
    pub(super) material_slab: u32,
    /// Any of its meshes, and where that is.
    pub(super) mesh: AssetId<Mesh>,
    pub(super) geometry: Geometry,
    /// Where its bins' arguments start in [`Plan::arguments`].
    pub(super) arguments_at: u32,
    pub(super) bins: u32,
    pub(super) first_record: u32,
}

impl Batch {
    pub(super) fn pipeline(&self, phase: Phase) -> Option<Pipeline> {
        let mut pipelines = self.pipelines.into_iter().flatten();
        pipelines.find(|pipeline| pipeline.phase == phase)
    }
}

/// Sorts the draws of a view so that those of a bin, and the bins of a batch, are neighbours.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Order {
    /// The shading, the slabs of the vertices and the indices, and the slab of the material.
    batch: [u32; 4],
    /// The first vertex and the first index.
    bin: [u32; 2],
    draw: u32,
}

/// In [`Plan::counts`]: the view does not show this draw.
const UNWANTED: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Plan {
    /// Those of one root follow each other.
    pub(super) views: Vec<PlannedView>,
    pub(super) portions: Vec<Portion>,
    pub(super) batches: Vec<Batch>,
    pub(super) lists: Vec<u32>,
    /// The most bins in a portion, and then the indirect draws, each with no instances yet.
    pub(super) arguments: Vec<u32>,
    /// The records that each buffer needs room for. Roots are drawn one after another, so they take
    /// turns with the buffers.
    pub(super) buffers: Vec<u32>,
    /// The buffer that the present root is filling, and its next record.
    cursor: (usize, u32),
    /// By draw: its slots in the portion that is being made.
    counts: Vec<u32>,
    /// The draws whose count is not zero.
    met: Vec<u32>,
    order: Vec<Order>,
}

/// The portion that is being made.
#[derive(Clone, Copy, Default)]
struct Draft {
    page: u32,
    cells_at: u32,
    cell_count: u32,
    slots: u32,
}

impl Plan {
    /// Plans the views that are listed in [`Self::views`].
    pub(super) fn make(&mut self, cells: &Cells, catalog: &Catalog, limits: Limits) {
        self.portions.clear();
        self.batches.clear();
        self.lists.clear();
        self.arguments.clear();
        self.arguments.push(0);
        self.buffers.clear();
        self.counts.resize(catalog.draws.id_limit(), 0);
        let mut views = core::mem::take(&mut self.views);
        for planned in &mut views {
            let (view, first) = (&planned.view, self.portions.len());
            if view.root == view.entity {
                self.cursor = (0, 0);
            }
            self.plan_view(view, cells, catalog, limits);
            planned.portions = first..self.portions.len();
        }
        self.views = views;
    }

    fn plan_view(&mut self, view: &View, cells: &Cells, catalog: &Catalog, limits: Limits) {
        let padding = limits.bin_alignment.map_or(0, |alignment| alignment - 1);
        let mut draft = Draft::default();
        cells.cull(
            |bounds| may_see(view, bounds),
            |cell| {
                let (page, slots) = (
                    cell.index / limits.cells_per_page,
                    draft.slots + CELL as u32,
                );
                let bins = (self.met.len() + CELL) as u32;
                if page != draft.page || slots + bins * padding > limits.records_per_buffer {
                    self.finish_portion(core::mem::take(&mut draft), view, catalog, limits);
                    draft.page = page;
                }
                let wanted = self.count_slots(&cell, view, catalog);
                if wanted == 0 {
                    return;
                }
                if draft.cell_count == 0 {
                    draft.cells_at = self.lists.len() as u32;
                }
                let in_page = cell.index % limits.cells_per_page;
                (self.lists).extend([in_page, wanted as u32, (wanted >> 32) as u32, 0, 0]);
                draft.cell_count += 1;
                draft.slots += wanted.count_ones();
            },
        );
        self.finish_portion(draft, view, catalog, limits);
    }

    /// Counts the slots of a cell that the view may show, and returns them. The GPU tests no others,
    /// so no bin can overflow.
    #[inline]
    fn count_slots(&mut self, cell: &SeenCell, view: &View, catalog: &Catalog) -> u64 {
        let distances = (catalog.ranged > 0).then(|| distances(view, cell.bounds));
        let mut count = |group: u32, slots: u32| {
            if let Some([nearest, farthest]) = distances {
                let [start, end] = catalog.params[group as usize].range;
                if farthest < start || nearest >= end {
                    return false;
                }
            }
            let draw = catalog.draw_of[group as usize];
            let Some(count) = self.counts.get_mut(draw as usize) else {
                return false;
            };
            if *count == 0 {
                self.met.push(draw);
                if !shows(view, &catalog.draws[draw].key, catalog) {
                    *count = UNWANTED;
                }
            }
            *count = count.saturating_add(slots);
            *count != UNWANTED
        };
        let first = cell.groups[0];
        if cell
            .groups
            .iter()
            .fold(0, |bits, group| bits | (group ^ first))
            == 0
        {
            return if count(first, cell.shown.count_ones()) {
                cell.shown
            } else {
                0
            };
        }
        let mut wanted = cell.shown;
        for slot in set_bits(cell.shown) {
            if !count(cell.groups[slot], 1) {
                wanted &= !(1 << slot);
            }
        }
        wanted
    }

    /// Turns the counts into bins and batches.
    fn finish_portion(&mut self, draft: Draft, view: &View, catalog: &Catalog, limits: Limits) {
        let mut order = core::mem::take(&mut self.order);
        order.clear();
        let wanted = (self.met.iter()).filter(|&&draw| self.counts[draw as usize] != UNWANTED);
        order.extend(wanted.map(|&draw| order_of(draw, view, catalog)));
        order.sort_unstable();
        if !order.is_empty() {
            self.add_portion(draft, &order, view, catalog, limits);
        }
        for draw in self.met.drain(..) {
            self.counts[draw as usize] = 0;
        }
        self.order = order;
    }

    fn add_portion(
        &mut self,
        draft: Draft,
        order: &[Order],
        view: &View,
        catalog: &Catalog,
        limits: Limits,
    ) {
        let bins = || order.chunk_by(|a, b| (a.batch, a.bin) == (b.batch, b.bin));
        let room = |counts: &[u32], bin: &[Order]| {
            let slots = bin.iter().map(|each| counts[each.draw as usize]);
            (slots.sum::<u32>()).next_multiple_of(limits.bin_alignment.unwrap_or(1))
        };
        let records: u32 = bins().map(|bin| room(&self.counts, bin)).sum();
        let (buffer, mut first_record) = self.reserve(records, limits);

        let (table_at, first_batch) = (self.lists.len(), self.batches.len());
        let bins_at = table_at + self.counts.len();
        self.lists.resize(bins_at, NONE);
        let mut last_batch = None;
        for bin in bins() {
            let key = &catalog.draws[bin[0].draw].key;
            if limits.bin_alignment.is_some() || last_batch != Some(bin[0].batch) {
                last_batch = Some(bin[0].batch);
                self.batches.push(Batch {
                    pipelines: pipelines(view, key, catalog),
                    shading: key.shading,
                    material_slab: bin[0].batch[3],
                    mesh: key.mesh,
                    geometry: key.geometry,
                    arguments_at: self.arguments.len() as u32,
                    bins: 0,
                    first_record,
                });
            }
            if let Some(batch) = self.batches.last_mut() {
                batch.bins += 1;
            }
            for each in bin {
                self.lists[table_at + each.draw as usize] = self.lists.len() as u32;
            }
            self.add_bin(&key.geometry, first_record, limits);
            first_record += room(&self.counts, bin);
        }
        let bin_count = bins().count() as u32;
        self.arguments[0] = self.arguments[0].max(bin_count);
        self.portions.push(Portion {
            page: draft.page as usize,
            buffer,
            cells_at: draft.cells_at,
            table_at: table_at as u32,
            bins_at: bins_at as u32,
            cell_count: draft.cell_count,
            bin_count,
            batches: first_batch..self.batches.len(),
        });
    }

    /// Finds room for some records. Returns their buffer and the first of them.
    fn reserve(&mut self, records: u32, limits: Limits) -> (usize, u32) {
        if self.cursor.1 + records > limits.records_per_buffer {
            self.cursor = (self.cursor.0 + 1, 0);
        }
        let (buffer, first) = self.cursor;
        self.cursor.1 += records;
        self.buffers.resize(self.buffers.len().max(buffer + 1), 0);
        self.buffers[buffer] = self.buffers[buffer].max(self.cursor.1);
        (buffer, first)
    }

    fn add_bin(&mut self, geometry: &Geometry, first_record: u32, limits: Limits) {
        let instance_count_at = self.arguments.len() as u32 + 1;
        let first_instance = limits.bin_alignment.map_or(first_record, |_| 0);
        self.arguments.extend([geometry.count, 0]);
        (self.arguments).extend(geometry.index_format.map(|_| geometry.first_index));
        (self.arguments).extend([geometry.first_vertex, first_instance]);
        let first_instance_at = self.arguments.len() as u32 - 1;
        (self.lists).extend([instance_count_at, first_instance_at, first_record, 0]);
    }
}

fn pipelines(view: &View, key: &DrawKey, catalog: &Catalog) -> [Option<Pipeline>; 2] {
    let shading = &catalog.shadings[key.shading].value;
    view.passes.map(|pass| shading.pipeline(pass))
}

#[cold]
fn shows(view: &View, key: &DrawKey, catalog: &Catalog) -> bool {
    (key.casts_shadows || !view.is_shadow())
        && view.layers.intersects(&key.layers.0)
        && pipelines(view, key, catalog) != [None; 2]
}

fn order_of(draw: u32, view: &View, catalog: &Catalog) -> Order {
    let key = &catalog.draws[draw].key;
    let mut pipelines = pipelines(view, key, catalog).into_iter().flatten();
    let reads_material = pipelines.any(|pipeline| pipeline.reads_material);
    let material_slab = if reads_material {
        key.material_slab
    } else {
        NONE
    };
    let Geometry { slabs, .. } = key.geometry;
    Order {
        batch: [key.shading, slabs[0], slabs[1], material_slab],
        bin: [key.geometry.first_vertex, key.geometry.first_index],
        draw,
    }
}
