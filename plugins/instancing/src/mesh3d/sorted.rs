//! Blended and transmissive meshes, which must be drawn from back to front.
//!
//! Culling on the GPU would not keep that order. So for each camera the CPU [finds](find) them and
//! sorts them by Bevy's key. The order is cut into *items* wherever one of Bevy's own meshes comes
//! between, and each item goes into Bevy's phase. The GPU then writes the records in that order,
//! and neighbours of one mesh share a draw.

mod draws;
mod find;

use core::ops::Range;

use bevy_lineage_support::internal::radix_sort;
use bevy_render::view::RetainedViewEntity;

use super::{
    catalog::Catalog,
    horizon::{Horizons, Overflow},
    sight::Sight,
};
use crate::{
    batch::groups::DrawGroupId,
    compat::{
        items::ordered_bits,
        pbr::{sorted::SortedPhases, views::View},
    },
    store::Store,
};

/// One mesh. `place_sorted` in `cull.wgsl` reads these words.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct SortedMesh {
    pub(super) slot: u32,
    /// `NONE` for a slot that has one mesh.
    leaf: u32,
    /// The first entry of its cell's styles.
    styles: u32,
    /// Where in the extras the placement of its model is, or `NONE`.
    placement: u32,
    /// The draw group of its level of detail.
    pub(super) group: DrawGroupId,
}

/// What is sorted.
#[derive(Clone, Copy)]
struct Key {
    distance: f32,
    mesh: u32,
}

/// What one camera has in one phase.
pub(super) struct SortedList {
    pub(super) view: RetainedViewEntity,
    /// In [`Sorted::items`].
    pub(super) items: Range<usize>,
    /// In [`Sorted::extras`].
    pub(super) extras: Range<usize>,
}

#[derive(Default)]
pub(super) struct Sorted {
    pub(super) lists: Vec<SortedList>,
    /// Each is a part of [`Self::meshes`].
    pub(super) items: Vec<Range<usize>>,
    /// List by list, the furthest first.
    pub(super) meshes: Vec<SortedMesh>,
    pub(super) extras: Vec<u32>,
    pub(super) horizons: Horizons,
    /// What has been found for the present camera, and the keys of its two phases.
    found: Vec<SortedMesh>,
    keys: [Vec<Key>; 2],
    scratch: Vec<Key>,
    others: Vec<f32>,
}

impl Sorted {
    pub(super) fn clear(&mut self) {
        self.lists.clear();
        self.items.clear();
        self.meshes.clear();
        self.extras.clear();
        self.horizons.begin_frame();
    }

    pub(super) fn add_camera(
        &mut self,
        view: &View,
        (store, catalog): (&Store, &Catalog),
        lod_error: f32,
        phases: &mut SortedPhases,
    ) {
        let first_extra = self.extras.len();
        let sight = |horizon| Sight::new(view, (store, catalog), lod_error, horizon);
        let room = self.horizons.room();
        let find = |horizon, _| {
            self.found.clear();
            self.keys.iter_mut().for_each(Vec::clear);
            self.extras.truncate(first_extra);
            let mut finder = find::Finder {
                store,
                catalog,
                sight: sight(horizon),
                found: &mut self.found,
                keys: &mut self.keys,
                extras: (&mut self.extras, first_extra),
                room,
                visits: 0,
            };
            finder.find().map_err(|Overflow| ())
        };
        (self.horizons).fit(view.id, || sight(f32::INFINITY).furthest(store), find);

        for (keys, phase) in self.keys.iter_mut().zip(SortedPhases::BOTH) {
            if keys.is_empty() {
                continue;
            }
            radix_sort(keys, &mut self.scratch, |key| ordered_bits(key.distance));
            let (first_item, mut start) = (self.items.len(), self.meshes.len());
            (self.meshes).extend(keys.iter().map(|key| self.found[key.mesh as usize]));

            phases.distances(view.id, phase, &mut self.others);
            let is_stepped = phases.is_drawn_in_steps(view.entity, phase);
            let (mut rest, mut others) = (&keys[..], &self.others[..]);
            while let Some(first) = rest.first() {
                let is_behind = |&&other: &&f32| other.is_nan() || other <= first.distance;
                others = &others[others.iter().take_while(is_behind).count()..];
                let count = match others.first() {
                    _ if is_stepped => 1,
                    Some(&other) => rest.iter().take_while(|key| key.distance < other).count(),
                    None => rest.len(),
                };
                phases.add(view.id, phase, first.distance, self.items.len());
                self.items.push(start..start + count);
                (start, rest) = (start + count, &rest[count..]);
            }
            phases.sort(view.id, phase);
            self.lists.push(SortedList {
                view: view.id,
                items: first_item..self.items.len(),
                extras: first_extra..self.extras.len(),
            });
        }
    }
}
