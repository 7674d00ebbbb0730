//! Fills the plan, one view after another.
//!
//! A view that turns out to have more meshes than there is room for is taken out of the plan again,
//! and tried with a nearer horizon.

use bevy_lineage_spatial::internal::CELL;
use smallvec::SmallVec;

use super::{Limits, Plan};
use crate::{
    mesh3d::{
        catalog::Catalog,
        horizon::Overflow,
        items::Lister,
        posing::{ANY_VIEW, PosingCheckpoint},
        sight::Sight,
        sorted::Sorted,
    },
    store::Store,
};

/// How a plan stood before a view was added to it.
struct Checkpoint {
    lengths: [usize; 4],
    buffers: SmallVec<[u32; 8]>,
    cursor: (usize, u32),
    notes: u32,
    posing: PosingCheckpoint,
}

impl Plan {
    /// Plans the views that are listed in [`Self::views`].
    pub(in crate::mesh3d) fn make(
        &mut self,
        store: &Store,
        catalog: &Catalog,
        sorted: &Sorted,
        limits: Limits,
    ) {
        self.sorted_batches.clear();
        self.sorted_batches.resize(sorted.items.len(), 0..0);
        self.portions.clear();
        self.batches.clear();
        self.lists.clear();
        (self.lists).extend_from_slice(bytemuck::cast_slice(&catalog.params));
        (self.models_at, self.notes) = (self.lists.len() as u32, 0);
        let mut switches = core::mem::take(&mut self.switches);
        switches.list_models(&store.shapes, catalog, &mut self.lists);
        self.arguments.clear();
        self.arguments.push(0);
        self.buffers.clear();
        self.counts.reset(catalog);
        self.tallies.fit(&store.cells, catalog);
        let mut horizons = core::mem::take(&mut self.horizons);
        horizons.begin_frame();
        // Less room for meshes, after the device has run out of memory, is less for poses too.
        let matrices = horizons.room().max(1 << 10).saturating_mul(64);
        self.posing.begin(store, limits.pose_matrices, matrices);
        self.pose_sorted(store, sorted);
        let mut views = core::mem::take(&mut self.views);
        for (view_index, planned) in views.iter_mut().enumerate() {
            let (view, first) = (&planned.view, self.portions.len());
            if view.root == view.entity {
                self.cursor = (0, 0);
            }
            let lod_error = self.lod_error;
            let sight = |horizon| Sight::new(view, (store, catalog), lod_error, horizon);
            planned.tolerance = sight(0.0).tolerance;
            self.draft.postpones = planned.pyramid.is_some();
            let room = horizons.room();
            let plan_view = |horizon, must_keep: bool| {
                let before = self.checkpoint();
                let mut lister = Lister {
                    plan: self,
                    view_index,
                    store,
                    catalog,
                    sight: sight(horizon),
                    limits,
                    switches: &switches,
                    room,
                    used: 0,
                    visits: 0,
                };
                lister.list().map_err(|Overflow| {
                    if !must_keep {
                        self.go_back_to(before);
                    }
                })
            };
            horizons.fit(view.id, || sight(f32::INFINITY).furthest(store), plan_view);
            self.add_sorted(sorted, view, catalog, limits);
            planned.portions = first..self.portions.len();
        }
        let planes = views.iter().map(|planned| &planned.view);
        self.posing.finish(store, planes, &mut self.arguments);
        (self.views, self.horizons, self.switches) = (views, horizons, switches);
    }

    fn pose_sorted(&mut self, store: &Store, sorted: &Sorted) {
        for mesh in sorted.meshes.iter().take_while(|_| store.shapes.has_rigs()) {
            let (cell, bit) = (
                store.cells.cell(mesh.slot as usize / CELL),
                mesh.slot as usize % CELL,
            );
            // One that finds no room is not seen.
            _ = (self.posing).request(&cell, 1 << bit, ANY_VIEW, &store.shapes);
        }
    }

    fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            lengths: [
                self.portions.len(),
                self.batches.len(),
                self.lists.len(),
                self.arguments.len(),
            ],
            buffers: self.buffers.as_slice().into(),
            cursor: self.cursor,
            notes: self.notes,
            posing: self.posing.checkpoint(),
        }
    }

    fn go_back_to(&mut self, checkpoint: Checkpoint) {
        let [portions, batches, lists, arguments] = checkpoint.lengths;
        self.portions.truncate(portions);
        self.batches.truncate(batches);
        self.lists.truncate(lists);
        self.arguments.truncate(arguments);
        self.notes = checkpoint.notes;
        self.posing.go_back_to(checkpoint.posing);
        (self.buffers, self.cursor) = (checkpoint.buffers.into_vec(), checkpoint.cursor);
    }
}
