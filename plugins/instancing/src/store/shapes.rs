//! A model's 3D meshes as culling needs them, which is its *shape*.
//!
//! A small model is one list of leaves, and the GPU's thread for a slot goes through all of it. A
//! large one is cut into *chunks* of leaves that are near each other, as slots are into cells, and
//! the CPU culls the chunks of each instance that it may see.
//!
//! From afar, a model with merged levels shows those in place of its merged leaves. Its other leaves
//! are its *remainder*, which is drawn at any distance.

mod making;

use core::ops::Range;

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::boxes::{Extent, NOWHERE, finite, merge};
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::NONE;
use bevy_math::{Affine3A, bounding::Aabb3d};

use super::{covers::Covers, leaves::LeafParams, needs::Needs, rigs::PosedRig};
use crate::{
    batch::groups::DrawGroupId,
    model::{ModelId, Nested},
    source::Sources,
};
use making::Maker;

/// Where some meshes are, and between which distances any of them is drawn.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub(crate) bounds: Aabb3d,
    pub(crate) range: [f32; 2],
    /// Whether any is shown under a hidden root too.
    pub(crate) outlasts_hiding: bool,
    /// The least and the most that one with levels of detail is enlarged.
    pub(crate) stretches: [f32; 2],
}

impl Reach {
    const NONE: Self = Self {
        bounds: NOWHERE,
        range: [f32::MAX, 0.0],
        outlasts_hiding: false,
        stretches: [f32::MAX, 0.0],
    };

    fn merge(self, other: &Self) -> Self {
        Self {
            bounds: merge(&self.bounds, &other.bounds),
            range: [
                self.range[0].min(other.range[0]),
                self.range[1].max(other.range[1]),
            ],
            outlasts_hiding: self.outlasts_hiding || other.outlasts_hiding,
            stretches: [
                self.stretches[0].min(other.stretches[0]),
                self.stretches[1].max(other.stretches[1]),
            ],
        }
    }

    #[inline]
    pub(crate) fn bounds_at(&self, place: &Affine3A) -> Aabb3d {
        finite(Extent::around(&self.bounds).at(place))
    }
}

/// At most a cell's worth of leaves, or of nested models.
pub(crate) struct Chunk {
    pub(crate) reach: Reach,
    /// Among those of its shape.
    pub(crate) items: Range<u32>,
    /// Each draw group with its number of leaves. For nested models those are the merged meshes.
    pub(crate) groups: Vec<(DrawGroupId, u32)>,
    /// Whether the merged levels of its shape have it.
    pub(crate) is_merged: bool,
    /// For nested models: the error from which each is shown merged, and has no remainder.
    pub(crate) far_error: f32,
}

/// What a slot shows in place of its shape's leaves, in a view that allows a large enough error.
pub(crate) struct Far {
    pub(crate) error: f32,
    /// Counted from the shape's first leaf: the remainder if the shape is small, and the merged meshes.
    pub(crate) leaves: Range<u32>,
    /// Each draw group of those with its number of leaves.
    pub(crate) groups: Vec<(DrawGroupId, u32)>,
    pub(crate) merged: Vec<DrawGroupId>,
}

pub(crate) struct Shape {
    pub(crate) reach: Reach,
    /// What the boxes of its slots are made from. It has room to spare once it has grown.
    pub(super) extent: Extent,
    /// The longest side of its box while it plays nothing.
    pub(crate) side_at_rest: f32,
    pub(crate) is_large: bool,
    /// Whether its leaves are the garments of a wardrobe, by their numbers. It counts as small, and
    /// [`Wearers`](super::wearers::Wearers) knows the draw groups of its slots.
    pub(crate) is_dressed: bool,
    /// Those of its garments that may have to be sorted, in order.
    pub(super) sorted_garments: Vec<u32>,
    /// What all its leaves need, at any depth.
    pub(crate) needs: Needs,
    pub(crate) far: Option<Far>,
    pub(crate) has_remainder: bool,
    /// Counted from its first leaf: rows with a merged mesh of each nested model, or a vacant leaf.
    pub(crate) nested_far: Range<u32>,
    /// A small shape has one.
    pub(crate) chunks: Vec<Chunk>,
    pub(crate) nested: Vec<Nested>,
    pub(crate) nested_chunks: Vec<Chunk>,
    /// In [`Shapes::leaves`].
    pub(crate) leaves: Range<u32>,
    /// How many more come after those: merged meshes, and leaves that only hold the offset of a grip.
    more_leaves: u32,
    /// `None` if none of its leaves is posed.
    pub(crate) rig: Option<PosedRig>,
    covers: Covers,
    /// Whether a leaf that moves with a bone may have to be sorted.
    pub(super) sorts_by_pose: bool,
}

impl Shape {
    const EMPTY: Self = Self {
        reach: Reach::NONE,
        extent: Extent::UNBOUNDED,
        side_at_rest: f32::MAX,
        is_large: false,
        is_dressed: false,
        sorted_garments: Vec::new(),
        more_leaves: 0,
        needs: Needs {
            sorting: false,
            levels: false,
            stays_whole: false,
        },
        far: None,
        has_remainder: true,
        nested_far: 0..0,
        chunks: Vec::new(),
        nested: Vec::new(),
        nested_chunks: Vec::new(),
        leaves: 0..0,
        rig: None,
        covers: Covers::NONE,
        sorts_by_pose: false,
    };

    /// All that it has among the leaves.
    fn stored(&self) -> Range<u32> {
        self.leaves.start..self.leaves.end + self.more_leaves
    }

    /// The least and the most that a slot's thread enlarges a leaf. Merged meshes are at the root.
    #[inline]
    pub(crate) fn own_stretches(&self) -> [f32; 2] {
        match (self.reach.stretches, &self.far) {
            ([least, most], _) if self.is_large || least > most => [1.0; 2],
            ([least, most], Some(_)) => [least.min(1.0), most.max(1.0)],
            (stretches, None) => stretches,
        }
    }

    /// Of a small shape.
    pub(crate) fn groups(&self) -> &[(DrawGroupId, u32)] {
        self.chunks.first().map_or(&[], |chunk| &chunk.groups)
    }
}

#[derive(Default)]
pub(crate) struct Shapes {
    /// Indexed by model.
    pub(crate) all: Vec<Shape>,
    pub(crate) leaves: Vec<LeafParams>,
    /// How many of the leaves belong to no shape any more.
    abandoned: usize,
    /// The leaves that the GPU has yet to get.
    pub(crate) unsent: Vec<Range<usize>>,
    /// It changes whenever a shape that may have been counted gets other draw groups.
    pub(crate) version: u64,
    /// Whether any shape has leaves that are shown under a hidden root.
    pub(crate) outlast_hiding: bool,
    pub(super) sort_by_pose: bool,
    /// The words of all rigs, and whether the GPU has yet to get them.
    pub(crate) rigs: Vec<[u32; 4]>,
    pub(crate) has_unsent_rigs: bool,
}

/// What the slots have to hear of the shapes' changes.
#[derive(Default)]
pub(super) struct Reshaped {
    /// The models whose slots must be seated anew.
    pub(super) unlike: Vec<Content>,
    /// The models whose slots have other needs than before.
    pub(super) needy: Vec<Content>,
    /// The most that a side of another model's extent has moved outwards.
    pub(super) growth: f32,
    /// Whether a garment that is being worn has come to need sorting.
    pub(super) is_resorted: bool,
}

impl Shapes {
    #[inline]
    pub(crate) fn get(&self, model: ModelId) -> &Shape {
        &self.all[model as usize]
    }

    /// `None` if the model has no such garment any more, or we do not draw it.
    #[inline]
    pub(crate) fn garment(&self, model: ModelId, garment: u32) -> Option<&LeafParams> {
        let leaves = &self.all.get(model as usize)?.leaves;
        let all = &self.leaves[leaves.start as usize..leaves.end as usize];
        all.get(garment as usize).filter(|it| it.group != NONE)
    }

    pub(crate) fn has_rigs(&self) -> bool {
        !self.rigs.is_empty()
    }

    fn gather_rigs(&mut self) {
        self.rigs.clear();
        for rig in self.all.iter_mut().filter_map(|shape| shape.rig.as_mut()) {
            rig.first_word = self.rigs.len() as u32;
            self.rigs.extend(&rig.words);
        }
        self.has_unsent_rigs = true;
    }

    /// Makes the shapes of the models that have changed, or have a leaf in one of the draw groups
    /// whose extent or needs have.
    pub(super) fn follow(
        &mut self,
        world: &World,
        sources: &Sources,
        (extents, needs): (&[Extent], &[Needs]),
        changed: &[DrawGroupId],
    ) -> Reshaped {
        let (models, mut reshaped) = (&sources.models, Reshaped::default());
        let mut ids = models.with_groups(changed);
        ids.extend(models.changed());
        if ids.is_empty() {
            return reshaped;
        }
        ids.sort_unstable_by_key(|&id| (models.to_extract(id).map(|it| it.0.height), id));
        ids.dedup();
        for id in ids {
            let index = id as usize;
            (self.all).resize_with(self.all.len().max(index + 1), || Shape::EMPTY);
            let mut old = core::mem::replace(&mut self.all[index], Shape::EMPTY);
            let Some((model, is_known)) = models.to_extract(id) else {
                self.abandoned += old.stored().len();
                continue;
            };
            let maker = Maker {
                shapes: self,
                world,
                sources,
                extents,
                needs,
            };
            let (mut shape, leaves) = maker.make((id, model), core::mem::take(&mut old.covers));
            shape.sorts_by_pose = leaves.iter().any(|it| {
                it.is_on_bone() && needs.get(it.group as usize).is_some_and(|it| it.sorting)
            });
            if model.is_dressed {
                let is_sorted = |&it: &u32| {
                    needs
                        .get(leaves[it as usize].group as usize)
                        .is_some_and(|it| it.sorting)
                };
                shape.sorted_garments = (0..model.leaves.len() as u32).filter(is_sorted).collect();
                let was_drawn = |it: u32| {
                    it < old.leaves.len() as u32
                        && self.leaves[(old.leaves.start + it) as usize].group != NONE
                };
                let is_news = |&it: &u32| old.sorted_garments.binary_search(&it).is_err();
                // One that has just stopped falling back has been worn all along.
                reshaped.is_resorted |= shape
                    .sorted_garments
                    .iter()
                    .any(|it| is_news(it) && (was_drawn(*it) || !changed.is_empty()));
                self.version += 1;
            }
            shape.leaves = self.store(old.stored(), &leaves);
            shape.leaves.end -= shape.more_leaves;
            if is_known && !old.is_empty() {
                reshaped
                    .needy
                    .extend((old.needs != shape.needs).then_some(Content::of_model(id)));
                let is_regrouped = old.is_large != shape.is_large || old.groups() != shape.groups();
                self.version += u64::from(is_regrouped);
                match old.extent.grown_to(&shape.extent) {
                    // Only the places of large models' slots are known on the CPU.
                    Some((extent, growth)) if old.is_large || !shape.is_large => {
                        shape.extent = extent;
                        reshaped.growth = reshaped.growth.max(growth);
                    }
                    _ => reshaped.unlike.push(Content::of_model(id)),
                }
            }
            self.all[index] = shape;
        }
        self.sort_by_pose = self.all.iter().any(|shape| shape.sorts_by_pose);
        self.outlast_hiding = self.all.iter().any(|shape| shape.reach.outlasts_hiding);
        self.compact();
        self.gather_rigs();
        reshaped
    }

    /// Puts a shape's leaves where its `old` ones were if they are as many, or else at the end.
    fn store(&mut self, old: Range<u32>, leaves: &[LeafParams]) -> Range<u32> {
        let mut place = old.start as usize..old.end as usize;
        if place.len() == leaves.len() {
            self.leaves[place.clone()].copy_from_slice(leaves);
        } else {
            self.abandoned += place.len();
            place = self.leaves.len()..self.leaves.len() + leaves.len();
            self.leaves.extend(leaves);
        }
        match self.unsent.last_mut() {
            Some(last) if last.end == place.start => last.end = place.end,
            _ => self.unsent.push(place.clone()),
        }
        place.start as u32..place.end as u32
    }

    fn compact(&mut self) {
        if self.abandoned * 2 > self.leaves.len() {
            let old = core::mem::take(&mut self.leaves);
            for shape in &mut self.all {
                let (start, stored) = (self.leaves.len() as u32, shape.stored());
                (self.leaves).extend(&old[stored.start as usize..stored.end as usize]);
                shape.leaves = start..start + shape.leaves.len() as u32;
            }
            self.abandoned = 0;
            self.unsent.clear();
            self.unsent.push(0..self.leaves.len());
        }
    }
}

impl Shape {
    fn is_empty(&self) -> bool {
        self.chunks.is_empty() && self.nested.is_empty()
    }
}
