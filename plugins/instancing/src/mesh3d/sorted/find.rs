//! Lists the sorted meshes that one camera sees, each with its distance.

use bevy_lineage_model::internal::boxes::stretch_of;
use bevy_lineage_spatial::internal::{CELL, ShownCell};
use bevy_lineage_support::internal::{NONE, set_bits};
use bevy_math::{Affine3A, Vec3A};

use super::{Key, SortedMesh};
use crate::{
    batch::groups::DrawGroupId,
    compat::pbr::phases::Phase,
    mesh3d::{
        catalog::Catalog,
        horizon::Overflow,
        large::{Found, Root, SeenChunk, push_placement},
        sight::Sight,
        switches::Switches,
    },
    store::{Store, shapes::Shape},
};

pub(super) struct Finder<'a> {
    pub(super) store: &'a Store,
    pub(super) catalog: &'a Catalog,
    pub(super) sight: Sight<'a>,
    pub(super) found: &'a mut Vec<SortedMesh>,
    /// Of the blended meshes, and of the transmissive ones.
    pub(super) keys: &'a mut [Vec<Key>; 2],
    /// With where those of this camera begin.
    pub(super) extras: (&'a mut Vec<u32>, usize),
    pub(super) room: u64,
    /// The chunks and nested models that have been looked into, which count against the room too.
    pub(super) visits: u64,
}

/// Where a slot is.
#[derive(Clone, Copy)]
struct Whereabouts {
    place: Affine3A,
    /// It is `false` for one frame after a custom material has been edited to be blended. The place
    /// is then the middle of the cell, which is good enough to sort by but not to cull by.
    is_exact: bool,
}

impl Finder<'_> {
    /// Returns the number of meshes.
    pub(super) fn find(&mut self) -> Result<u64, Overflow> {
        let (store, sight) = (self.store, self.sight);
        let has_unplaced = self.catalog.has_unplaced;
        for block in (store.cells.blocks()).filter(|block| sight.may_see(block.bounds)) {
            for cell in block.cells() {
                let candidates = if has_unplaced { u64::MAX } else { cell.placed };
                let slots = candidates & (cell.shown | cell.models);
                if slots != 0 && sight.may_see(cell.bounds) {
                    self.add_cell(&cell, slots)?;
                }
            }
        }
        Ok(self.found.len() as u64)
    }

    fn check_room(&self) -> Result<(), Overflow> {
        if self.found.len() as u64 + self.visits > self.room {
            return Err(Overflow);
        }
        Ok(())
    }

    fn add_cell(&mut self, cell: &ShownCell, slots: u64) -> Result<(), Overflow> {
        let styles = self.store.styles.first_entry(cell.index);
        for bit in set_bits(slots) {
            let exact = if cell.placed >> bit & 1 == 1 {
                cell.places
            } else {
                None
            };
            let middle =
                || Affine3A::from_translation(((cell.bounds.min + cell.bounds.max) / 2.0).into());
            let at = Whereabouts {
                place: exact.map_or_else(middle, |places| places[bit]),
                is_exact: exact.is_some(),
            };
            let mesh = SortedMesh {
                slot: cell.index * CELL as u32 + bit as u32,
                leaf: NONE,
                styles,
                placement: NONE,
                group: cell.contents[bit].0,
            };
            match cell.contents[bit].model() {
                Some(model) => {
                    let root = Root {
                        model,
                        place: at.place,
                        is_hidden: cell.shown >> bit & 1 == 0,
                        is_merged: false,
                    };
                    self.add_model(&root, mesh, at)?;
                }
                None => self.add(mesh, &at, (None, || stretch_of(&at.place)), || None),
            }
        }
        self.check_room()
    }

    fn add_model(
        &mut self,
        root: &Root,
        mesh: SortedMesh,
        at: Whereabouts,
    ) -> Result<(), Overflow> {
        let (shapes, catalog, sight) = (&self.store.shapes, self.catalog, self.sight);
        let is_wanted = |shape: &Shape| shape.needs.sorting || catalog.has_unplaced;
        let shape = shapes.get(root.model);
        if shape.is_dressed {
            for worn in self.store.wearers.sorted_on(mesh.slot) {
                if shapes.garment(root.model, worn.garment).is_some() {
                    let leaf = shape.leaves.start + worn.garment;
                    self.add_leaf((leaf, worn.index), root.is_hidden, mesh, at);
                }
            }
            return Ok(());
        } else if !shape.is_large {
            self.add_leaves(shape.leaves.clone(), root.is_hidden, mesh, at);
            return Ok(());
        }
        // Sorted meshes are never merged.
        root.search((shapes, &Switches::default()), &sight, is_wanted, |found| {
            let is_sorted =
                |&(group, _): &(DrawGroupId, u32)| catalog.sorting[group as usize].is_some();
            match found {
                Found::Chunk(SeenChunk {
                    chunk,
                    first_leaf,
                    placement,
                    ..
                }) if chunk.groups.iter().any(is_sorted) => {
                    let mesh = SortedMesh {
                        placement: (self.extras.0.len() - self.extras.1) as u32,
                        ..mesh
                    };
                    push_placement(self.extras.0, placement);
                    let place = at.place * placement.offset;
                    let leaves = first_leaf..first_leaf + chunk.items.len() as u32;
                    self.add_leaves(leaves, root.is_hidden, mesh, Whereabouts { place, ..at });
                    self.visits += 1;
                }
                Found::Chunk(_) | Found::Far(..) => self.visits += 1,
                Found::Nested(count) => self.visits += count as u64,
            }
            self.check_room()
        })
    }

    fn add_leaves(
        &mut self,
        leaves: core::ops::Range<u32>,
        is_hidden: bool,
        mesh: SortedMesh,
        at: Whereabouts,
    ) {
        for leaf in leaves {
            self.add_leaf((leaf, leaf), is_hidden, mesh, at);
        }
    }

    /// `index` is among all leaves. So is `leaf`, or else it is within the outfit of a slot that has one.
    #[inline]
    fn add_leaf(
        &mut self,
        (index, leaf): (u32, u32),
        is_hidden: bool,
        mesh: SortedMesh,
        at: Whereabouts,
    ) {
        let params = &self.store.shapes.leaves[index as usize];
        if self.catalog.sorting[params.group as usize].is_some()
            && (!is_hidden || params.is_always_shown())
        {
            let store = self.store;
            let (group, place) = (params.group, at.place * params.offset());
            self.add(
                SortedMesh {
                    leaf,
                    group,
                    ..mesh
                },
                &Whereabouts { place, ..at },
                (params.posed_box(), || {
                    params
                        .skin_stretch()
                        .map_or_else(|| stretch_of(&place), |it| it * stretch_of(&at.place))
                }),
                || {
                    (params
                        .is_on_bone()
                        .then(|| store.posed_offset(mesh.slot, index))?)
                    .map(|it| at.place * it)
                },
            );
        }
    }

    /// A mesh that is posed has a box of its own. `posed_place` tells where it is if a bone moves it.
    #[inline]
    fn add(
        &mut self,
        mut mesh: SortedMesh,
        Whereabouts { place, is_exact }: &Whereabouts,
        (posed_box, stretch): (Option<[Vec3A; 2]>, impl FnOnce() -> f32),
        posed_place: impl FnOnce() -> Option<Affine3A>,
    ) {
        let (catalog, view) = (self.catalog, self.sight.view);
        let Some(sorting) = &catalog.sorting[mesh.group as usize] else {
            return;
        };
        let group = &catalog.params[mesh.group as usize];
        let [center, half] =
            posed_box.unwrap_or([group.center, group.half_extents].map(Into::into));
        let center = place.transform_point3a(center);
        if !view.layers.intersects(&sorting.layers) {
            return;
        }
        if self.sight.has_ranges {
            let measured = if sorting.measures_to_bounds {
                center
            } else {
                place.translation
            };
            let distance = measured.distance(view.lod_origin.into());
            if distance < group.range[0] || distance >= group.range[1] {
                return;
            }
        }
        let reach = place.matrix3.abs() * half;
        if *is_exact && sorting.is_culled && !self.sight.may_see_box(center, reach) {
            return;
        }
        if *is_exact
            && group.coarser != NONE
            && let Some(tolerance) = self.sight.tolerance
        {
            let allowed = tolerance.within(center, reach)[0] / stretch();
            mesh.group = catalog.level_for(mesh.group, allowed);
        }
        let place = posed_place().unwrap_or(*place);
        let distance = view.depth_of(place.transform_point3a(sorting.center)) + sorting.depth_bias;
        self.keys[usize::from(sorting.phase == Phase::Transmissive)].push(Key {
            // Bevy draws such a mesh first.
            distance: if distance.is_nan() {
                f32::NEG_INFINITY
            } else {
                distance
            },
            mesh: self.found.len() as u32,
        });
        self.found.push(mesh);
    }
}
