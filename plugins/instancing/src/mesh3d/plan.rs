//! Works out, for each view, the items to cull on the GPU and the draws that may come of them.
//!
//! A view is cut into *portions*, each of which fits the device's bindings: its slots are on one
//! page of the store, its poses on one shelf, and its records in one buffer. Nearly every view is one portion.

mod making;

use core::ops::Range;

use bevy_asset::AssetId;
use bevy_lineage_spatial::internal::BLOCK;
use bevy_lineage_support::internal::NONE;
use bevy_mesh::Mesh;

use super::{
    catalog::{Catalog, Geometry},
    counts::Counts,
    horizon::Horizons,
    posing::Posing,
    sight::Errors,
    switches::Switches,
    tally::Tallies,
};
use crate::compat::pbr::{
    occlusion::Pyramid, phases::Phase, pipelines::Pipeline, record::RECORD_BYTES, views::View,
};
use crate::{gpu::kernel::WORKGROUP, tolerance::Tolerance};

/// The most workgroups that every device can dispatch at once.
const MOST_ITEMS: u32 = 65_535;

/// What the device allows.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) cells_per_page: u32,
    pub(super) records_per_buffer: u32,
    pub(super) pose_matrices: u64,
    /// `Some` if an indirect draw cannot name its first instance. The records of each bin then get
    /// a binding of their own, and must start at a multiple of this.
    pub(super) bin_alignment: Option<u32>,
}

pub(super) struct PlannedView {
    pub(super) view: View,
    /// Whether Bevy draws its prepass or its shadows twice.
    pub(super) has_late_pass: bool,
    pub(super) pyramid: Option<Pyramid>,
    pub(super) tolerance: Option<Tolerance>,
    /// In [`Plan::portions`].
    pub(super) portions: Range<usize>,
}

#[derive(Clone, Default)]
pub(super) struct Portion {
    pub(super) page: usize,
    pub(super) shelf: u32,
    /// Which of the buffers has its records.
    pub(super) buffer: usize,
    /// Where its five lists start in [`Plan::lists`]. `meshes.wgsl` describes them.
    pub(super) items_at: u32,
    pub(super) workgroups_at: u32,
    pub(super) extras_at: u32,
    pub(super) table_at: u32,
    pub(super) bins_at: u32,
    pub(super) item_count: u32,
    pub(super) bin_count: u32,
    /// One for each slot or leaf of its items.
    pub(super) threads: u32,
    /// In the notes that culling keeps between its passes: a word for each bin, and in a view that
    /// culls by occlusion one for each thread.
    pub(super) notes_at: u32,
    /// `Some` if its items are sorted meshes, each with the next record. It then has no bins.
    pub(super) first_record: Option<u32>,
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
    /// Which of the buffers has its records.
    pub(super) buffer: usize,
    pub(super) shelf: u32,
    pub(super) first_record: u32,
    /// Whether its meshes are sorted. The CPU has then counted the instances of each bin.
    pub(super) is_sorted: bool,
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
    /// The views of one root follow each other.
    pub(super) views: Vec<PlannedView>,
    pub(super) portions: Vec<Portion>,
    pub(super) batches: Vec<Batch>,
    /// The batches of each item of [`Sorted`](super::sorted::Sorted).
    pub(super) sorted_batches: Vec<Range<usize>>,
    /// What culling only reads. It begins with the draw groups, and the models follow.
    pub(super) lists: Vec<u32>,
    pub(super) models_at: u32,
    /// The most bins in a portion, and then the indirect draws, each with no instances yet. The lists of
    /// the poses come last.
    pub(super) arguments: Vec<u32>,
    /// The words that all portions need for their notes.
    notes: u32,
    pub(super) switches: Switches,
    /// The records that each buffer needs room for. Roots are drawn one after another, so they take
    /// turns with the buffers.
    pub(super) buffers: Vec<u32>,
    /// The buffer that the present root is filling, and its next record.
    cursor: (usize, u32),
    /// Of the portion that is being made.
    pub(super) counts: Counts,
    pub(super) draft: Draft,
    pub(super) tallies: Tallies,
    pub(super) horizons: Horizons,
    pub(super) posing: Posing,
    /// See `InstancingSettings::lod_error`.
    pub(super) lod_error: f32,
    /// See `max_visible_meshes` and `max_camera_bytes` there.
    pub(super) most_meshes: u64,
    pub(super) camera_bytes: u64,
    /// Whether Bevy's shaders have been taught to read a styling.
    pub(super) writes_styles: bool,
    order: Vec<Order>,
}

/// Some slots of a cell, or some leaves of a chunk. `meshes.wgsl` describes its words.
#[derive(Clone, Copy)]
pub(super) struct Item {
    pub(super) first_word: u32,
    pub(super) wanted: u64,
    pub(super) styles: u32,
    /// In the units of its slots, or of its leaves.
    pub(super) errors: Errors,
    /// For slots that stand for others too.
    pub(super) enlargement: f32,
}

/// The portion that is being made.
#[derive(Default)]
pub(super) struct Draft {
    pub(super) page: u32,
    pub(super) shelf: u32,
    items_at: u32,
    item_count: u32,
    threads: u32,
    /// The item that each workgroup's first thread has.
    workgroups: Vec<u32>,
    /// Whether its view culls by occlusion.
    pub(super) postpones: bool,
    /// What the items need besides their own words.
    pub(super) extras: Vec<u32>,
}

impl Plan {
    /// Gives each view its room. The views of one root need theirs at the same time.
    pub(super) fn share_out_room(&mut self) {
        let roots = self.views.chunk_by(|a, b| a.view.root == b.view.root);
        let views = roots.map(<[_]>::len).max().unwrap_or(1) as u64;
        self.horizons.limit = (self.most_meshes).min(self.camera_bytes / RECORD_BYTES / views);
    }

    pub(super) fn has_motion_vectors(&self) -> bool {
        let mut passes = self.views.iter().flat_map(|it| it.view.passes).flatten();
        passes.any(|pass| pass.has_motion_vectors())
    }

    /// On the GPU the arguments are followed by the notes, and those by a word for each slot.
    pub(super) fn poses_at(&self) -> u32 {
        self.arguments.len() as u32 + self.notes
    }

    pub(super) fn unsorted_portions(&self, view: &PlannedView) -> impl Iterator<Item = &Portion> {
        (self.portions[view.portions.clone()].iter()).filter(|it| it.first_record.is_none())
    }

    /// Whether the portion can take a block's worth of items, with so many records of so many
    /// draws.
    pub(super) fn has_room_for(&self, records: u32, draws: u32, limits: Limits) -> bool {
        let padding = limits.bin_alignment.map_or(0, |alignment| alignment - 1);
        let padding = (self.counts.draws_met() + draws) * padding;
        self.counts.total() + records + padding <= limits.records_per_buffer
            && self.draft.item_count + BLOCK as u32 <= MOST_ITEMS
    }

    /// Adds an item, whose extras are those that come next.
    #[inline]
    pub(super) fn push_item(&mut self, item: Item) {
        let draft = &mut self.draft;
        if draft.item_count == 0 {
            draft.items_at = self.lists.len() as u32;
        }
        let [least, most] = item.errors.0.map(f32::to_bits);
        (self.lists).extend([
            item.first_word,
            item.wanted as u32,
            (item.wanted >> 32) as u32,
            draft.threads,
            draft.extras.len() as u32,
            item.styles,
            least,
            most,
            item.enlargement.to_bits(),
        ]);
        draft.threads += item.wanted.count_ones();
        if draft.threads > draft.workgroups.len() as u32 * WORKGROUP {
            draft.workgroups.push(draft.item_count);
        }
        draft.item_count += 1;
    }

    /// Turns the counts into bins and batches.
    pub(super) fn finish_portion(&mut self, view: &View, catalog: &Catalog, limits: Limits) {
        let mut order = core::mem::take(&mut self.order);
        order.clear();
        order.extend(
            self.counts
                .iter()
                .map(|count| order_of(count, view, catalog)),
        );
        order.sort_unstable();
        if !order.is_empty() {
            self.add_portion(&order, view, catalog, limits);
        }
        self.counts.reset(catalog);
        (self.draft.item_count, self.draft.threads) = (0, 0);
        self.draft.workgroups.clear();
        self.draft.extras.clear();
        self.order = order;
    }

    fn add_portion(&mut self, order: &[Order], view: &View, catalog: &Catalog, limits: Limits) {
        let bins = || order.chunk_by(|a, b| (a.batch, a.bin) == (b.batch, b.bin));
        let room = |bin: &[Order]| {
            let slots = bin.iter().map(|each| each.slots);
            (slots.sum::<u32>()).next_multiple_of(limits.bin_alignment.unwrap_or(1))
        };
        let records: u32 = bins().map(room).sum();
        let (buffer, mut first_record) = self.reserve(records, limits);

        let workgroups_at = self.lists.len() as u32;
        self.lists.extend(&self.draft.workgroups);
        self.lists.push(self.draft.item_count - 1);
        let extras_at = self.lists.len() as u32;
        self.lists.extend(&self.draft.extras);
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
                    buffer,
                    shelf: self.draft.shelf,
                    first_record,
                    is_sorted: false,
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
            page: self.draft.page as usize,
            shelf: self.draft.shelf,
            buffer,
            items_at: self.draft.items_at,
            extras_at,
            table_at: table_at as u32,
            bins_at: bins_at as u32,
            item_count: self.draft.item_count,
            bin_count,
            workgroups_at,
            threads: self.draft.threads,
            notes_at: self.notes,
            first_record: None,
            batches: first_batch..self.batches.len(),
        });
        self.notes += bin_count + self.draft.threads * u32::from(self.draft.postpones);
    }

    /// Finds room for some records. Returns their buffer and the first of them.
    pub(super) fn reserve(&mut self, records: u32, limits: Limits) -> (usize, u32) {
        // Sorted meshes, which may have come before, take any number of records.
        self.cursor.1 = (self.cursor.1).next_multiple_of(limits.bin_alignment.unwrap_or(1));
        if self.cursor.1 + records > limits.records_per_buffer {
            self.cursor = (self.cursor.0 + 1, 0);
        }
        let (buffer, first) = self.cursor;
        self.cursor.1 += records;
        self.buffers.resize(self.buffers.len().max(buffer + 1), 0);
        self.buffers[buffer] = self.buffers[buffer].max(self.cursor.1);
        (buffer, first)
    }

    /// Adds the arguments of one indirect draw.
    pub(super) fn add_arguments(
        &mut self,
        geometry: &Geometry,
        instances: u32,
        first_instance: u32,
    ) {
        self.arguments.extend([geometry.count, instances]);
        (self.arguments).extend(geometry.index_format.map(|_| geometry.first_index));
        (self.arguments).extend([geometry.first_vertex, first_instance]);
    }

    fn add_bin(&mut self, geometry: &Geometry, first_record: u32, limits: Limits) {
        let instance_count_at = self.arguments.len() as u32 + 1;
        let first_instance = limits.bin_alignment.map_or(first_record, |_| 0);
        self.add_arguments(geometry, 0, first_instance);
        let first_instance_at = self.arguments.len() as u32 - 1;
        (self.lists).extend([instance_count_at, first_instance_at, first_record]);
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
