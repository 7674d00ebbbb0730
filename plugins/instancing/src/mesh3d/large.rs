//! Finds the chunks of a large model that one view may see, through all that is nested in it.

use bevy_lineage_model::internal::{Placement, boxes::rows_of};
use bevy_math::Affine3A;
use smallvec::SmallVec;

use super::{
    horizon::Overflow,
    sight::{Remoteness, Sight},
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
}

pub(super) enum Found<'a> {
    Chunk(SeenChunk<'a>),
    /// So many nested models will be looked into.
    Nested(usize),
}

pub(super) struct SeenChunk<'a> {
    pub(super) chunk: &'a Chunk,
    /// In [`Shapes::leaves`].
    pub(super) first_leaf: u32,
    /// Of the chunk's model, from the root.
    pub(super) placement: &'a Placement,
    pub(super) remoteness: Remoteness,
}

impl Root {
    /// It passes over the models of which `is_wanted` says that they have nothing to find.
    #[inline]
    pub(super) fn search(
        &self,
        shapes: &Shapes,
        sight: &Sight,
        is_wanted: impl Fn(&Shape) -> bool,
        mut found: impl FnMut(Found) -> Result<(), Overflow>,
    ) -> Result<(), Overflow> {
        let mut unvisited: SmallVec<[_; 8]> = SmallVec::new();
        unvisited.push((self.model, Placement::default()));
        while let Some((model, placement)) = unvisited.pop() {
            let (shape, place) = (shapes.get(model), self.place * placement.offset);
            if !is_wanted(shape) || self.look_at(sight, &shape.reach, &place).is_none() {
                continue;
            }
            for chunk in &shape.chunks {
                if let Some(remoteness) = self.look_at(sight, &chunk.reach, &place) {
                    found(Found::Chunk(SeenChunk {
                        chunk,
                        first_leaf: shape.leaves.start + chunk.items.start,
                        placement: &placement,
                        remoteness,
                    }))?;
                }
            }
            for Chunk { reach, items, .. } in &shape.nested_chunks {
                if self.look_at(sight, reach, &place).is_some() {
                    let nested = &shape.nested[items.start as usize..items.end as usize];
                    unvisited.extend(
                        (nested.iter()).map(|it| (it.model, it.placement.below(&placement))),
                    );
                    found(Found::Nested(nested.len()))?;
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

/// Adds the words that `place_model` in `meshes.wgsl` reads.
pub(super) fn push_placement(words: &mut Vec<u32>, Placement { offset, styling }: &Placement) {
    words.extend(bytemuck::cast::<_, [u32; 12]>(rows_of(*offset)));
    words.push(styling.mask());
    if styling.is_set() {
        let values = styling.values().map(|value| value.to_array());
        words.extend(bytemuck::cast::<_, [u32; 12]>(values));
    }
}
