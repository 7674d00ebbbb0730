//! Makes the shape of one model.

use core::ops::Range;

use bevy_asset::Assets;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Bond,
    boxes::{Extent, finite, is_unbounded, stretch_of},
};
use bevy_lineage_model::internal::{
    Channels, TrackId,
    boxes::{longest_side, merge},
};
use bevy_lineage_spatial::internal::{CELL, Item, Kind, sort_into_cells};
use bevy_lineage_support::internal::NONE;
use bevy_math::{Affine3A, bounding::Aabb3d};
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;

use super::{Chunk, Far, Reach, Shape, Shapes};
use crate::{
    batch::{groups::DrawGroupId, key::ANY_DISTANCE},
    model::{Leaf, Model, ModelId, Nested},
    source::Sources,
    store::{covers::Covers, leaves::LeafParams, needs::Needs, rigs::RigLayout},
};

pub(super) struct Maker<'a> {
    /// Those of the nested models are up to date.
    pub(super) shapes: &'a Shapes,
    pub(super) world: &'a World,
    pub(super) sources: &'a Sources,
    /// This and the next are indexed by draw group.
    pub(super) extents: &'a [Extent],
    pub(super) needs: &'a [Needs],
}

/// A leaf or a nested model that is drawn.
#[derive(Clone, Copy)]
struct Thing<T> {
    value: T,
    reach: Reach,
    is_merged: bool,
}

impl Maker<'_> {
    /// Returns all that it has among the leaves too.
    pub(super) fn make(
        &self,
        (id, model): (ModelId, &Model),
        mut covers: Covers,
    ) -> (Shape, Vec<LeafParams>) {
        let layout = (model.rig.as_ref()).map(|rig| RigLayout::new(self.world, rig, &model.leaves));
        let (drawn, at_rest) = self.leaves_of((id, model), layout.as_ref(), &mut covers);
        let remainder = drawn.iter().filter(|it| !it.is_merged).count() as u32;
        let (mut leaves, mut chunks) = if model.is_dressed {
            let is_any_drawn = drawn.iter().any(|it| it.value.group != NONE);
            (
                drawn.iter().map(|it| it.value).collect(),
                Vec::from_iter(is_any_drawn.then(|| chunk_of(&drawn, 0))),
            )
        } else {
            into_chunks(drawn, !model.is_small())
        };
        for chunk in chunks.iter_mut().filter(|_| !model.is_dressed) {
            chunk.groups = count_groups(&leaves, chunk.items.clone());
        }
        let near = leaves.len() as u32;
        let far = (!model.merging.groups.is_empty()).then(|| {
            leaves.extend(model.merging.far_leaves().map(far_params));
            let own = near - remainder * u32::from(model.is_small())..leaves.len() as u32;
            Far {
                error: model.merging.error,
                groups: count_groups(&leaves, own.clone()),
                leaves: own,
                merged: model.merging.groups.iter().map(|it| it.0).collect(),
            }
        });
        let (nested, mut nested_chunks) = into_chunks(self.nested_in(model), true);
        let nested_far = self.add_nested_far(&nested, &mut nested_chunks, &mut leaves);
        let count = leaves.len() as u32;
        for (index, leaf) in (0..)
            .zip(&mut leaves)
            .filter(|it| it.1.is_on_bone() && it.1.grip > 0)
        {
            leaf.grip += count - 1 - index;
        }
        leaves.extend(
            model
                .rig
                .iter()
                .flat_map(|it| &it.grips)
                .map(|it| LeafParams::vacant(it.1)),
        );

        let reaches = chunks.iter().chain(&nested_chunks).map(|it| &it.reach);
        let reach = reaches.fold(Reach::NONE, Reach::merge);
        let is_posed = leaves.iter().any(|it| it.posed_box().is_some());
        let has_remainder = remainder > 0
            || nested_chunks.iter().any(|it| !it.is_merged)
            || nested
                .iter()
                .any(|it| self.shapes.get(it.model).has_remainder);
        let own_needs = leaves[..near as usize]
            .iter()
            .filter_map(|it| self.needs.get(it.group as usize).copied());
        let nested_needs = nested.iter().map(|it| self.shapes.get(it.model).needs);
        let mut needs = own_needs
            .chain(nested_needs)
            .fold(Needs::default(), Needs::with);
        // Only what one thread draws can be enlarged.
        needs.stays_whole |=
            model.is_dressed || (!model.is_small() && (far.is_none() || has_remainder));
        let shape = Shape {
            reach,
            extent: Extent::around(&reach.bounds),
            side_at_rest: longest_side(
                &(nested_chunks.iter()).fold(at_rest, |all, it| merge(&all, &it.reach.bounds)),
            ),
            is_large: !model.is_small(),
            is_dressed: model.is_dressed,
            more_leaves: leaves.len() as u32 - near,
            rig: layout.filter(|_| is_posed).map(|it| it.finish(&reach)),
            needs,
            far,
            has_remainder,
            nested_far,
            chunks,
            nested,
            nested_chunks,
            covers,
            ..Shape::EMPTY
        };
        (shape, leaves)
    }

    /// A dressed model has one for each garment, drawn or not.
    fn leaves_of(
        &self,
        (id, model): (ModelId, &Model),
        layout: Option<&RigLayout>,
        covers: &mut Covers,
    ) -> (Vec<Thing<LeafParams>>, Aabb3d) {
        let meshes = self.world.resource::<Assets<Mesh>>();
        // The garments of one part mostly have one mesh, which is measured once.
        let (mut boxes, mut boxes_by_mesh) = (Vec::new(), HashMap::new());
        let mut describe = |index: usize, leaf: &Leaf| {
            let group = leaf.group?;
            let entry =
                (self.sources.groups.get(group)).filter(|it| it.value.fallback.is_none())?;
            let settings = &entry.key.settings;
            // A mesh that is still loading must not keep every instance from being culled.
            let extent = if meshes.contains(entry.key.mesh) {
                self.extents[group as usize]
            } else {
                Extent::POINT
            };
            let reach = Reach {
                bounds: finite(extent.at(&leaf.offset)),
                range: settings.distances(),
                outlasts_hiding: leaf.is_always_shown,
                stretches: stretches(settings.has_levels, [stretch_of(&leaf.offset); 2]),
            };
            let (mut value, mut boxes_at) = (LeafParams::of(leaf, group), None);
            if let Some((layout, rig)) = layout
                .zip(model.rig.as_ref())
                .filter(|_| leaf.bond != Bond::Fixed)
            {
                value.first_matrix = layout.first_matrix(leaf.bond);
                if let Bond::Grip(grip) = leaf.bond {
                    value.grip = grip as u32 + 1;
                }
                let alike = (
                    leaf.bond,
                    entry.key.mesh,
                    settings.is_culled,
                    settings.bounds,
                );
                boxes_at = Some(*boxes_by_mesh.entry(alike).or_insert_with(|| {
                    boxes.push(rig.boxes_of(
                        self.world,
                        leaf.bond,
                        meshes.get(entry.key.mesh),
                        extent,
                    ));
                    boxes.len() - 1
                }));
            }
            let is_merged = model.merging.leaves.get(index) == Some(&true);
            Some((
                Thing {
                    value,
                    reach,
                    is_merged,
                },
                boxes_at,
            ))
        };
        let vacant = Thing {
            value: LeafParams::vacant(Affine3A::IDENTITY),
            reach: Reach::NONE,
            is_merged: false,
        };
        let all = model.leaves.iter().enumerate();
        let drawn =
            Vec::from_iter(all.filter_map(|it| {
                describe(it.0, it.1).or(model.is_dressed.then_some((vacant, None)))
            }));
        let no_poses = core::iter::empty::<fn(TrackId) -> Channels>;
        let posed_at_rest = (model.rig.iter()).flat_map(|it| it.cover(&boxes, no_poses(), &[]));
        let fixed = drawn.iter().filter(|it| it.1.is_none());
        let at_rest = (posed_at_rest.map(|it| it.bounds))
            .chain(fixed.map(|it| it.0.reach.bounds))
            .fold(Reach::NONE.bounds, |a, b| merge(&a, &b));
        let played = (self.sources.models.repertoire_of(id), &self.sources.bakery);
        let covers =
            (model.rig.as_ref()).map_or_else(Vec::new, |rig| covers.of(rig, boxes, played));
        let posed = |(mut leaf, boxes_at): (Thing<LeafParams>, Option<usize>)| {
            if let Some(cover) = boxes_at.map(|it| covers[it]) {
                leaf.reach.bounds = leaf.value.keep_to(&cover.bounds);
                leaf.reach.stretches = stretches(
                    self.needs[leaf.value.group as usize].levels,
                    [cover.stretch; 2],
                );
                if !leaf.value.is_on_bone() {
                    leaf.value.grip = cover.stretch.to_bits();
                }
            }
            leaf
        };
        (drawn.into_iter().map(posed).collect(), at_rest)
    }

    /// The large models that one refers to, each with what it reaches there.
    fn nested_in(&self, model: &Model) -> Vec<Thing<Nested>> {
        let nested = model
            .nested
            .iter()
            .enumerate()
            .filter_map(|(index, &value)| {
                let shape = (self.shapes.all.get(value.model as usize))
                    .filter(|shape| !shape.is_empty())?;
                let reach = Reach {
                    bounds: shape.reach.bounds_at(&value.placement.offset),
                    // They are those of its merged meshes, since its leaves have chunks of their own.
                    stretches: stretches(
                        shape.far.is_some(),
                        [stretch_of(&value.placement.offset); 2],
                    ),
                    ..shape.reach
                };
                Some(Thing {
                    value,
                    reach,
                    is_merged: model.merging.nested.get(index) == Some(&true),
                })
            });
        nested.collect()
    }

    /// Adds the rows of [`Shape::nested_far`], and returns where they are.
    fn add_nested_far(
        &self,
        nested: &[Nested],
        chunks: &mut [Chunk],
        leaves: &mut Vec<LeafParams>,
    ) -> Range<u32> {
        let (first, merging) = (leaves.len() as u32, |it: &Nested| {
            &self.sources.models[it.model].merging
        });
        for row in 0..nested
            .iter()
            .map(|it| merging(it).groups.len())
            .max()
            .unwrap_or(0)
        {
            leaves.extend(nested.iter().map(|it| {
                let own = merging(it)
                    .far_leaves()
                    .nth(row)
                    .map(|leaf| far_params(leaf.below(&it.placement)));
                own.unwrap_or(LeafParams::vacant(Affine3A::IDENTITY))
            }));
        }
        for Chunk {
            items,
            groups,
            far_error,
            ..
        } in chunks.iter_mut().filter(|_| leaves.len() as u32 > first)
        {
            *groups = count_groups(leaves, first + items.start..first + items.end);
            let error_of = |it: &Nested| {
                let shape = self.shapes.get(it.model);
                let far = shape.far.as_ref().filter(|_| !shape.has_remainder);
                far.map_or(f32::INFINITY, |far| {
                    far.error * stretch_of(&it.placement.offset)
                })
            };
            *far_error = nested[items.start as usize..items.end as usize]
                .iter()
                .map(error_of)
                .fold(0.0, f32::max);
        }
        first..leaves.len() as u32
    }
}

fn far_params(leaf: Leaf) -> LeafParams {
    LeafParams::of(&leaf, leaf.group.unwrap_or(NONE))
}

/// Games hide things by scaling them to nothing.
fn stretches(has_levels: bool, own: [f32; 2]) -> [f32; 2] {
    if has_levels && own[0].is_normal() {
        own
    } else {
        Reach::NONE.stretches
    }
}

fn chunk_of<T>(things: &[Thing<T>], start: usize) -> Chunk {
    Chunk {
        reach: things
            .iter()
            .map(|it| &it.reach)
            .fold(Reach::NONE, Reach::merge),
        items: start as u32..(start + things.len()) as u32,
        groups: Vec::new(),
        is_merged: things.iter().all(|it| it.is_merged),
        far_error: f32::INFINITY,
    }
}

/// Orders things into chunks, the merged ones first. With `are_many` these are clustered, and levels of
/// detail get chunks of their own, so that a far instance leaves all its near detail out at once.
fn into_chunks<T: Copy>(mut things: Vec<Thing<T>>, are_many: bool) -> (Vec<T>, Vec<Chunk>) {
    let level = |it: &Thing<T>| {
        let range = if are_many {
            it.reach.range
        } else {
            ANY_DISTANCE
        };
        (!it.is_merged, range.map(|distance| distance.log2() as i32))
    };
    things.sort_by_key(level);
    if !are_many {
        let chunk = (!things.is_empty()).then(|| chunk_of(&things, 0));
        return (
            things.iter().map(|it| it.value).collect(),
            Vec::from_iter(chunk),
        );
    }
    let (mut ordered, mut chunks) = (Vec::with_capacity(things.len()), Vec::new());
    for alike in things.chunk_by(|a, b| level(a) == level(b)) {
        let item = |(index, Thing { reach, .. }): (usize, &Thing<T>)| {
            let kind = if is_unbounded(&reach.bounds) {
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
            let near = Vec::from_iter(near.iter().map(|item| alike[item.index()]));
            chunks.push(chunk_of(&near, ordered.len()));
            ordered.extend(near.iter().map(|it| it.value));
        }
    }
    (ordered, chunks)
}

/// How many of some leaves each draw group has.
fn count_groups(leaves: &[LeafParams], range: Range<u32>) -> Vec<(DrawGroupId, u32)> {
    let own = leaves[range.start as usize..range.end as usize].iter();
    let mut ids = Vec::from_iter(own.map(|leaf| leaf.group).filter(|&it| it != NONE));
    ids.sort_unstable();
    (ids.chunk_by(u32::eq)
        .map(|same| (same[0], same.len() as u32)))
    .collect()
}
