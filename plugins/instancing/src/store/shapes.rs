//! A model's 3D meshes as culling needs them, which is its *shape*.
//!
//! A small model is one list of leaves, and the GPU's thread for a slot goes through all of it. A
//! large one is cut into *chunks* of leaves that are near each other, as slots are into cells, and
//! the CPU culls the chunks of each instance that it may see.

use core::ops::Range;

use bevy_asset::Assets;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Bond,
    boxes::{Extent, NOWHERE, finite, is_unbounded, merge, rows_of},
};
use bevy_lineage_spatial::internal::{CELL, Content, Item, Kind, sort_into_cells};
use bevy_lineage_support::internal::NONE;
use bevy_math::{Affine3A, Vec3A, bounding::Aabb3d};
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;
use bytemuck::{Pod, Zeroable};

use super::{
    covers::Covers,
    needs::Needs,
    rigs::{PosedRig, RigLayout},
};
use crate::{
    batch::{groups::DrawGroupId, key::ANY_DISTANCE},
    model::{Leaf, Model, ModelId, Nested},
    source::Sources,
    tolerance::stretch_of,
};

const NO_STRETCHES: [f32; 2] = [f32::MAX, 0.0];

fn widen([least, most]: [f32; 2], other: [f32; 2]) -> [f32; 2] {
    [least.min(other[0]), most.max(other[1])]
}

/// `Leaf` in `meshes.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct LeafParams {
    offset: [[f32; 4]; 3],
    /// The tint, the data and the glow.
    style: [[f32; 4]; 3],
    pub(crate) group: DrawGroupId,
    tag: u32,
    /// Which parts of `style` it has itself.
    style_mask: u32,
    flags: u32,
    /// For a leaf that is posed: a box that it keeps to, from its offset.
    center: [f32; 3],
    /// The matrix of a pose that it begins to read at.
    pub(super) first_matrix: u32,
    half_extents: [f32; 3],
    /// For a leaf that is at an offset from its bone: so many leaves further is one with that offset.
    pub(super) grip: u32,
}

impl LeafParams {
    pub(crate) const TAKES_ROOT_TAG: u32 = 1;
    pub(crate) const ALWAYS_SHOWN: u32 = 2;
    pub(crate) const ON_BONE: u32 = 4;
    pub(crate) const SKINNED: u32 = 8;

    fn of(leaf: &Leaf, group: DrawGroupId) -> Self {
        let bond = match leaf.bond {
            Bond::Fixed => 0,
            Bond::Bone(_) | Bond::Grip(_) => Self::ON_BONE,
            Bond::Skin(_) => Self::SKINNED,
        };
        Self {
            offset: rows_of(leaf.offset),
            group,
            tag: leaf.tag.unwrap_or(0),
            style: leaf.styling.values().map(Into::into),
            style_mask: leaf.styling.mask(),
            flags: bond
                | (u32::from(leaf.tag.is_none()) * Self::TAKES_ROOT_TAG)
                | (u32::from(leaf.is_always_shown) * Self::ALWAYS_SHOWN),
            ..Self::zeroed()
        }
    }

    /// One that no view draws.
    fn vacant() -> Self {
        Self {
            group: NONE,
            ..Self::zeroed()
        }
    }

    /// Gives a posed leaf its box, which is told from the root. Returns one that holds that.
    fn keep_to(&mut self, bounds: &Aabb3d) -> Aabb3d {
        // A part may be scaled to nothing while it is at rest.
        if !self.offset().inverse().is_finite() {
            self.offset = rows_of(Affine3A::IDENTITY);
        }
        let own = finite(Extent::around(bounds).at(&self.offset().inverse()));
        self.center = ((own.min + own.max) / 2.0).into();
        self.half_extents = ((own.max - own.min) / 2.0).into();
        let origin = self.offset().translation;
        merge(
            &finite(Extent::around(&own).at(&self.offset())),
            &Aabb3d {
                min: origin,
                max: origin,
            },
        )
    }

    /// The middle and half the size of its box, if it is posed.
    pub(crate) fn posed_box(&self) -> Option<[Vec3A; 2]> {
        (self.flags & (Self::ON_BONE | Self::SKINNED) != 0)
            .then(|| [self.center, self.half_extents].map(Into::into))
    }

    pub(crate) fn is_on_bone(&self) -> bool {
        self.flags & Self::ON_BONE != 0
    }

    pub(crate) fn is_always_shown(&self) -> bool {
        self.flags & Self::ALWAYS_SHOWN != 0
    }

    pub(crate) fn offset(&self) -> Affine3A {
        let [x, y, z] = self.offset;
        Affine3A::from_cols_array_2d(&core::array::from_fn(|axis| [x[axis], y[axis], z[axis]]))
    }
}

/// Where some meshes are, and between which distances any of them is drawn.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    pub(super) bounds: Aabb3d,
    pub(crate) range: [f32; 2],
    /// Whether any is shown under a hidden root too.
    pub(crate) outlasts_hiding: bool,
}

impl Reach {
    const NONE: Self = Self {
        bounds: NOWHERE,
        range: [f32::MAX, 0.0],
        outlasts_hiding: false,
    };

    fn merge(self, other: &Self) -> Self {
        Self {
            bounds: merge(&self.bounds, &other.bounds),
            range: [
                self.range[0].min(other.range[0]),
                self.range[1].max(other.range[1]),
            ],
            outlasts_hiding: self.outlasts_hiding || other.outlasts_hiding,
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
    /// Each draw group with its number of leaves. Empty for nested models.
    pub(crate) groups: Vec<(DrawGroupId, u32)>,
}

pub(crate) struct Shape {
    pub(crate) reach: Reach,
    /// What the boxes of its slots are made from. It has room to spare once it has grown.
    pub(super) extent: Extent,
    pub(crate) is_large: bool,
    /// Whether its leaves are the garments of a wardrobe, by their numbers. It counts as small, and
    /// [`Wearers`](super::wearers::Wearers) knows the draw groups of its slots.
    pub(crate) is_dressed: bool,
    /// Those of its garments that may have to be sorted, in order.
    pub(super) sorted_garments: Vec<u32>,
    /// What all its leaves need, at any depth.
    pub(crate) needs: Needs,
    /// The least and the most that a leaf with levels of detail is enlarged.
    stretches: [f32; 2],
    /// A small shape has one.
    pub(crate) chunks: Vec<Chunk>,
    pub(crate) nested: Vec<Nested>,
    pub(crate) nested_chunks: Vec<Chunk>,
    /// In [`Shapes::leaves`].
    pub(crate) leaves: Range<u32>,
    /// How many more come after those, which only hold the offset of a grip.
    grips: u32,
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
        is_large: false,
        is_dressed: false,
        sorted_garments: Vec::new(),
        grips: 0,
        needs: Needs {
            sorting: false,
            levels: false,
        },
        stretches: NO_STRETCHES,
        chunks: Vec::new(),
        nested: Vec::new(),
        nested_chunks: Vec::new(),
        leaves: 0..0,
        rig: None,
        covers: Covers::NONE,
        sorts_by_pose: false,
    };

    /// Its leaves with its grips.
    fn stored(&self) -> Range<u32> {
        self.leaves.start..self.leaves.end + self.grips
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
    /// The least and the most that any shape enlarges a leaf with levels of detail.
    pub(super) stretches: Option<[f32; 2]>,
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
            let (mut shape, leaves) = self.make(
                (id, model),
                world,
                sources,
                extents,
                core::mem::take(&mut old.covers),
            );
            (shape.needs, shape.stretches) = self.needs_of(model, needs);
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
            shape.leaves.end -= shape.grips;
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
        let stretches = self
            .all
            .iter()
            .map(|shape| shape.stretches)
            .fold(NO_STRETCHES, widen);
        self.stretches = (stretches[0] <= stretches[1]).then_some(stretches);
        self.compact();
        self.gather_rigs();
        reshaped
    }

    /// The needs of a model, and its stretches.
    fn needs_of(&self, model: &Model, of_groups: &[Needs]) -> (Needs, [f32; 2]) {
        let leaves = (model.leaves.iter())
            .filter_map(|leaf| Some((of_groups[leaf.group? as usize], &leaf.offset, [1.0; 2])));
        let nested = model.nested.iter().filter_map(|nested| {
            let shape = self.all.get(nested.model as usize)?;
            Some((shape.needs, &nested.placement.offset, shape.stretches))
        });
        let (mut all, mut stretches) = (Needs::default(), NO_STRETCHES);
        for (needs, offset, below) in leaves.chain(nested) {
            all = all.with(needs);
            let stretch = stretch_of(offset);
            if needs.levels && stretch.is_normal() {
                stretches = widen(stretches, below.map(|it| it * stretch));
            }
        }
        (all, stretches)
    }

    fn make(
        &self,
        (id, model): (ModelId, &Model),
        world: &World,
        sources: &Sources,
        extents: &[Extent],
        mut covers: Covers,
    ) -> (Shape, Vec<LeafParams>) {
        let meshes = world.resource::<Assets<Mesh>>();
        let layout = (model.rig.as_ref()).map(|rig| RigLayout::new(world, rig, &model.leaves));
        // The garments of one part mostly have one mesh, which is measured once.
        let (mut boxes, mut boxes_by_mesh) = (Vec::new(), HashMap::new());
        let mut describe = |leaf: &Leaf| {
            let group = leaf.group?;
            let entry = (sources.groups.get(group)).filter(|it| it.value.fallback.is_none())?;
            // A mesh that is still loading must not keep every instance from being culled.
            let extent = if meshes.contains(entry.key.mesh) {
                extents[group as usize]
            } else {
                Extent::POINT
            };
            let reach = Reach {
                bounds: finite(extent.at(&leaf.offset)),
                range: entry.key.settings.distances(),
                outlasts_hiding: leaf.is_always_shown,
            };
            let (mut params, mut boxes_at) = (LeafParams::of(leaf, group), None);
            if let Some((layout, rig)) = layout
                .as_ref()
                .zip(model.rig.as_ref())
                .filter(|_| leaf.bond != Bond::Fixed)
            {
                params.first_matrix = layout.first_matrix(leaf.bond);
                if let Bond::Grip(grip) = leaf.bond {
                    params.grip = grip as u32 + 1;
                }
                let alike = (
                    leaf.bond,
                    entry.key.mesh,
                    entry.key.settings.is_culled,
                    entry.key.settings.bounds,
                );
                boxes_at = Some(*boxes_by_mesh.entry(alike).or_insert_with(|| {
                    boxes.push(rig.boxes_of(world, leaf.bond, meshes.get(entry.key.mesh), extent));
                    boxes.len() - 1
                }));
            }
            Some((reach, params, boxes_at))
        };
        let vacant = || {
            model
                .is_dressed
                .then(|| (Reach::NONE, LeafParams::vacant(), None))
        };
        let drawn = Vec::from_iter(
            model
                .leaves
                .iter()
                .filter_map(|it| describe(it).or_else(vacant)),
        );
        let played = (sources.models.repertoire_of(id), &sources.bakery);
        let bounds =
            (model.rig.as_ref()).map_or_else(Vec::new, |rig| covers.of(rig, boxes, played));
        let drawn = drawn.into_iter().map(|(mut reach, mut params, boxes_at)| {
            if let Some(index) = boxes_at {
                reach.bounds = params.keep_to(&bounds[index]);
            }
            (reach, params)
        });
        let (mut leaves, chunks) = if model.is_dressed {
            let (reaches, leaves): (Vec<Reach>, Vec<LeafParams>) = drawn.unzip();
            let chunk = Chunk {
                reach: reaches.iter().fold(Reach::NONE, Reach::merge),
                items: 0..leaves.len() as u32,
                groups: Vec::new(),
            };
            let is_any_drawn = leaves.iter().any(|it| it.group != NONE);
            (leaves, Vec::from_iter(is_any_drawn.then_some(chunk)))
        } else {
            let (leaves, mut chunks) = into_chunks(drawn.collect(), !model.is_small());
            count_groups(&mut chunks, &leaves);
            (leaves, chunks)
        };
        let grips = model.rig.as_ref().map_or(&[][..], |it| &it.grips);
        let count = leaves.len() as u32;
        for (index, leaf) in (0..).zip(&mut leaves).filter(|it| it.1.grip > 0) {
            leaf.grip += count - 1 - index;
        }
        leaves.extend(grips.iter().map(|it| LeafParams {
            offset: rows_of(it.1),
            ..LeafParams::vacant()
        }));
        let (nested, nested_chunks) = into_chunks(self.nested_in(model), true);
        let reaches = chunks.iter().chain(&nested_chunks).map(|it| &it.reach);
        let reach = reaches.fold(Reach::NONE, Reach::merge);
        let is_posed = leaves.iter().any(|it| it.posed_box().is_some());
        let shape = Shape {
            reach,
            extent: Extent::around(&reach.bounds),
            is_large: !model.is_small(),
            is_dressed: model.is_dressed,
            grips: grips.len() as u32,
            chunks,
            nested,
            nested_chunks,
            rig: if is_posed {
                layout.map(|it| it.finish(&reach))
            } else {
                None
            },
            covers,
            ..Shape::EMPTY
        };
        (shape, leaves)
    }

    /// The large models that one refers to, each with what it reaches there.
    fn nested_in(&self, model: &Model) -> Vec<(Reach, Nested)> {
        let nested = model.nested.iter().filter_map(|&nested| {
            let shape = (self.all.get(nested.model as usize)).filter(|shape| !shape.is_empty())?;
            let reach = Reach {
                bounds: shape.reach.bounds_at(&nested.placement.offset),
                ..shape.reach
            };
            Some((reach, nested))
        });
        nested.collect()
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

/// Orders things into chunks. With `are_many` these are clustered, and levels of detail get chunks
/// of their own, so that a far instance leaves all its near detail out at once.
fn into_chunks<T: Copy>(mut things: Vec<(Reach, T)>, are_many: bool) -> (Vec<T>, Vec<Chunk>) {
    let level = |reach: &Reach| {
        let range = if are_many { reach.range } else { ANY_DISTANCE };
        range.map(|distance| distance.log2() as i32)
    };
    things.sort_by_key(|(reach, _)| level(reach));
    let (mut ordered, mut chunks) = (Vec::with_capacity(things.len()), Vec::new());
    for alike in things.chunk_by(|a, b| level(&a.0) == level(&b.0)) {
        let item = |(index, (reach, _)): (usize, &(Reach, T))| {
            let kind = if are_many && is_unbounded(&reach.bounds) {
                Kind::Unbounded
            } else {
                Kind::Still
            };
            Item::new(reach.bounds, kind, index)
        };
        let mut items: Vec<Item> = alike.iter().enumerate().map(item).collect();
        sort_into_cells(&mut items);
        let kinds = items.chunk_by(|a, b| a.kind == b.kind);
        for near in kinds.flat_map(|kind| kind.chunks(CELL)) {
            let (start, near) = (ordered.len(), near.iter().map(|item| &alike[item.index()]));
            ordered.extend(near.clone().map(|&(_, thing)| thing));
            chunks.push(Chunk {
                reach: near.map(|(reach, _)| reach).fold(Reach::NONE, Reach::merge),
                items: start as u32..ordered.len() as u32,
                groups: Vec::new(),
            });
        }
    }
    (ordered, chunks)
}

/// Notes in each chunk how many of its leaves each draw group has.
fn count_groups(chunks: &mut [Chunk], leaves: &[LeafParams]) {
    for Chunk { items, groups, .. } in chunks {
        let leaves = &leaves[items.start as usize..items.end as usize];
        let mut ids: Vec<DrawGroupId> = leaves.iter().map(|leaf| leaf.group).collect();
        ids.sort_unstable();
        groups.extend((ids.chunk_by(u32::eq)).map(|same| (same[0], same.len() as u32)));
    }
}
