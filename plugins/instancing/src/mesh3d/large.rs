//! Finds the chunks of a large model that one view may see, through all that is nested in it.

use bevy_lineage_model::internal::{
    Placement,
    boxes::{rows_of, stretch_of},
};
use bevy_math::Affine3A;
use smallvec::SmallVec;

use super::{
    horizon::Overflow,
    sight::{Remoteness, Sight},
    switches::Switches,
};
use crate::{
    model::ModelId,
    store::shapes::{Chunk, Reach, Shape, Shapes},
};

/// The slot of a model.
pub(super) struct Root {
    pub(super) model: ModelId,
    pub(super) place: Affine3A,
    pub(super) is_hidden: bool,
    /// Whether the view shows its merged levels, so that only its remainder is left to find.
    pub(super) is_merged: bool,
}

pub(super) enum Found<'a> {
    Chunk(SeenChunk<'a>),
    /// A chunk of the nested models of a shape, with a bit for each that is shown merged.
    Far(SeenChunk<'a>, &'a Shape, u64),
    /// So many nested models will be looked into.
    Nested(usize),
}

pub(super) struct SeenChunk<'a> {
    pub(super) chunk: &'a Chunk,
    /// In [`Shapes::leaves`].
    pub(super) first_leaf: u32,
    /// Of the chunk's model, from the root.
    pub(super) placement: &'a Placement,
    /// In the units of its meshes.
    pub(super) remoteness: Remoteness,
}

impl Root {
    /// Whether the view allows a shape some error everywhere.
    #[inline]
    pub(super) fn is_far(&self, shape: &Shape, error: f32, sight: &Sight) -> bool {
        allows(sight, shape, &self.place, error)
    }

    /// It passes over the models of which `is_wanted` says that they have nothing to find.
    #[inline]
    pub(super) fn search(
        &self,
        (shapes, switches): (&Shapes, &Switches),
        sight: &Sight,
        is_wanted: impl Fn(&Shape) -> bool,
        mut found: impl FnMut(Found) -> Result<(), Overflow>,
    ) -> Result<(), Overflow> {
        let mut unvisited: SmallVec<[_; 8]> = SmallVec::new();
        unvisited.push((self.model, Placement::default(), self.is_merged));
        while let Some((model, placement, is_merged)) = unvisited.pop() {
            let (shape, place) = (shapes.get(model), self.place * placement.offset);
            if !is_wanted(shape) || self.look_at(sight, &shape.reach, &place).is_none() {
                continue;
            }
            let stretch = sight.tolerance.map_or(1.0, |_| stretch_of(&place));
            let seen = |chunk, remoteness: Remoteness| SeenChunk {
                chunk,
                first_leaf: shape.leaves.start + chunk.items.start,
                placement: &placement,
                remoteness: remoteness.within(chunk.reach.stretches.map(|it| it * stretch)),
            };
            for chunk in shape
                .chunks
                .iter()
                .filter(|it| !(is_merged && it.is_merged))
            {
                if let Some(remoteness) = self.look_at(sight, &chunk.reach, &place) {
                    found(Found::Chunk(seen(chunk, remoteness)))?;
                }
            }
            for chunk @ Chunk { reach, items, .. } in &shape.nested_chunks {
                let Some(remoteness) = self.look_at(sight, reach, &place) else {
                    continue;
                };
                let (is_taken_in, [least, most]) =
                    (is_merged && chunk.is_merged, remoteness.errors.0);
                if !is_taken_in && switches.are_ready && least >= chunk.far_error * stretch {
                    found(Found::Far(
                        seen(chunk, remoteness),
                        shape,
                        u64::MAX >> (u64::BITS as usize - items.len()),
                    ))?;
                    continue;
                }
                let (mut far, before) = (0, unvisited.len());
                for (bit, nested) in shape.nested[items.start as usize..items.end as usize]
                    .iter()
                    .enumerate()
                {
                    let (below, switch) = (shapes.get(nested.model), switches.of(nested.model));
                    let is_far = !is_taken_in
                        && most > 0.0
                        && switch.is_finite()
                        && allows(sight, below, &(place * nested.placement.offset), switch);
                    far |= u64::from(is_far) << bit;
                    if below.has_remainder || !(is_far || is_taken_in) {
                        unvisited.push((
                            nested.model,
                            nested.placement.below(&placement),
                            is_far || is_taken_in,
                        ));
                    }
                }
                found(Found::Nested(unvisited.len() - before))?;
                if far != 0 {
                    found(Found::Far(seen(chunk, remoteness), shape, far))?;
                }
            }
        }
        Ok(())
    }

    /// `None` if the view shows none of some meshes.
    #[inline]
    fn look_at(&self, sight: &Sight, reach: &Reach, place: &Affine3A) -> Option<Remoteness> {
        let bounds = reach.bounds_at(place);
        if (self.is_hidden && !reach.outlasts_hiding) || !sight.may_see(&bounds) {
            return None;
        }
        Some(sight.remoteness(&bounds)).filter(|it| it.may_be_within(reach.range))
    }
}

#[inline]
fn allows(sight: &Sight, shape: &Shape, place: &Affine3A, error: f32) -> bool {
    sight.errors(&shape.reach.bounds_at(place)).0[0] >= error * stretch_of(place)
}

/// Adds the words that `place_model` in `meshes.wgsl` reads.
pub(super) fn push_placement(words: &mut Vec<u32>, Placement { offset, styling }: &Placement) {
    words.extend(bytemuck::cast::<_, [u32; 12]>(rows_of(*offset)));
    words.push(styling.mask());
    if styling.is_set() {
        let values = styling.values().map(|value| value.to_array());
        words.extend(bytemuck::cast::<_, [u32; 12]>(values));
    }
}
