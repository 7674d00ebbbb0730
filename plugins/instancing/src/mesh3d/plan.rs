//! Works out, for each view, the cells to cull on the GPU and the draws that may come of them.
//!
//! A view is cut into *portions*, each of which fits the device's bindings: its cells are on one
//! page of the store, and its records in one buffer. Nearly every view is one portion.

use core::ops::Range;

use bevy_asset::AssetId;
use bevy_mesh::Mesh;
use smallvec::SmallVec;

use super::{
    catalog::{Catalog, Geometry},
    counts::Counts,
    sight::may_see,
    tally::Tallies,
};
use crate::{
    compat::{occlusion::Pyramid, phases::Phase, pipelines::Pipeline, views::View},
    registry::NONE,
    store::cells::{BLOCK, Block, CELL, Cells},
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
    slots: u32,
}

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
    /// Of the portion that is being made.
    counts: Counts,
    tallies: Tallies,
    order: Vec<Order>,
}

/// The portion that is being made.
#[derive(Clone, Copy, Default)]
struct Draft {
    page: u32,
    cells_at: u32,
    cell_count: u32,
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
        self.counts.reset(catalog);
        self.tallies.fit(cells, catalog);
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
        const SLOTS: u32 = (BLOCK * CELL) as u32;
        let padding = limits.bin_alignment.map_or(0, |alignment| alignment - 1);
        let mut draft = Draft::default();
        for block in cells.blocks().filter(|block| may_see(view, block.bounds)) {
            let page = (block.index * BLOCK) as u32 / limits.cells_per_page;
            let records = self.counts.total() + SLOTS + (self.counts.draws_met() + SLOTS) * padding;
            if page != draft.page || records > limits.records_per_buffer {
                self.finish_portion(core::mem::take(&mut draft), view, catalog, limits);
                draft.page = page;
            }
            if draft.cell_count == 0 {
                draft.cells_at = self.lists.len() as u32;
            }
            draft.cell_count += self.add_block(&block, view, catalog, page * limits.cells_per_page);
        }
        self.finish_portion(draft, view, catalog, limits);
    }

    /// Lists the cells of a block that a view may see. Returns their number.
    fn add_block(
        &mut self,
        block: &Block,
        view: &View,
        catalog: &Catalog,
        first_of_page: u32,
    ) -> u32 {
        let seen: SmallVec<[_; BLOCK]> = (block.cells())
            .filter(|cell| may_see(view, cell.bounds))
            .collect();
        // The rest of the block gets room too, which is cheaper than counting slot by slot.
        let is_counted = seen.len() >= BLOCK * 3 / 4
            && (self.counts).add_block(block, self.tallies.of(block, catalog), view, catalog);
        let mut listed = 0;
        for cell in &seen {
            let wanted = if is_counted {
                cell.shown
            } else {
                self.counts.add_cell(cell, view, catalog)
            };
            if wanted != 0 {
                let in_page = cell.index - first_of_page;
                (self.lists).extend([in_page, wanted as u32, (wanted >> 32) as u32, 0, 0]);
                listed += 1;
            }
        }
        listed
    }

    /// Turns the counts into bins and batches.
    fn finish_portion(&mut self, draft: Draft, view: &View, catalog: &Catalog, limits: Limits) {
        let mut order = core::mem::take(&mut self.order);
        order.clear();
        order.extend(
            self.counts
                .iter()
                .map(|count| order_of(count, view, catalog)),
        );
        order.sort_unstable();
        if !order.is_empty() {
            self.add_portion(draft, &order, view, catalog, limits);
        }
        self.counts.reset(catalog);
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
        let room = |bin: &[Order]| {
            let slots = bin.iter().map(|each| each.slots);
            (slots.sum::<u32>()).next_multiple_of(limits.bin_alignment.unwrap_or(1))
        };
        let records: u32 = bins().map(room).sum();
        let (buffer, mut first_record) = self.reserve(records, limits);

        let (table_at, first_batch) = (self.lists.len(), self.batches.len());
        let bins_at = table_at + catalog.draws.id_limit();
        self.lists.resize(bins_at, NONE);
        let mut last_batch = None;
        for bin in bins() {
            let key = &catalog.draws[bin[0].draw].key;
            if limits.bin_alignment.is_some() || last_batch != Some(bin[0].batch) {
                last_batch = Some(bin[0].batch);
                self.batches.push(Batch {
                    pipelines: catalog.pipelines(bin[0].draw, view),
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
            first_record += room(bin);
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

fn order_of((draw, slots): (u32, u32), view: &View, catalog: &Catalog) -> Order {
    let key = &catalog.draws[draw].key;
    let mut pipelines = catalog.pipelines(draw, view).into_iter().flatten();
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
        slots,
    }
}
