//! Which garments the slots of each cell wear, for a view to count and to sort.

use bevy_lineage_spatial::internal::{CELL, Cells};
use bevy_platform::collections::HashMap;

use super::{inputs::Inputs, seats::Owner, shapes::Shapes};
use crate::{
    batch::groups::DrawGroupId,
    model::{ModelId, outfits::Outfits},
};

/// A garment that may have to be sorted, on one slot.
#[derive(Clone, Copy)]
pub(crate) struct SortedGarment {
    pub(crate) bit: u8,
    /// In the slot's outfit.
    pub(crate) index: u32,
    pub(crate) garment: u32,
}

/// It may still have slots that have left since, which only makes a view keep more room.
#[derive(Default)]
struct OfCell {
    /// A model, one of its garments, and how many slots wear that.
    counts: Vec<(ModelId, u32, u32)>,
    sorted: Vec<SortedGarment>,
    /// The slots that have been counted on top, since all were counted.
    added: usize,
}

/// Counting a whole cell for one changed slot would be most of the cost of that change.
const MOST_ADDED: usize = 8;

#[derive(Default)]
pub(crate) struct Wearers {
    cells: HashMap<u32, OfCell>,
    /// By garment: one more than its place among the counts that are being made, or zero.
    places: Vec<u32>,
}

impl Wearers {
    /// The draw groups of the garments in a cell, each with a number of meshes.
    #[inline]
    pub(crate) fn groups_in<'a>(
        &'a self,
        cell: u32,
        shapes: &'a Shapes,
    ) -> impl Iterator<Item = (DrawGroupId, u32)> + Clone {
        let counts = self.cells.get(&cell).map_or(&[][..], |it| &it.counts);
        (counts.iter()).filter_map(|&(model, garment, count)| {
            Some((shapes.garment(model, garment)?.group, count))
        })
    }

    pub(crate) fn sorted_on(&self, slot: u32) -> impl Iterator<Item = SortedGarment> {
        let all = self
            .cells
            .get(&(slot / CELL as u32))
            .map_or(&[][..], |it| &it.sorted);
        let bit = (slot % CELL as u32) as u8;
        all[all.partition_point(|it| it.bit < bit)..]
            .iter()
            .copied()
            .take_while(move |it| it.bit == bit)
    }

    /// Goes through the cells with some slots again, or through all that it knows.
    pub(super) fn follow(
        &mut self,
        (cells, shapes): (&Cells, &Shapes),
        (inputs, outfits): (&Inputs, &Outfits),
        slots: impl Iterator<Item = u32>,
        is_all_stale: bool,
    ) {
        if outfits.words.is_empty() {
            return *self = Self::default();
        }
        let is_dressed = |&slot: &u32| {
            (cells.content_of(slot).model()).is_some_and(|it| shapes.get(it).is_dressed)
        };
        let mut changed: Vec<u32> = slots.filter(is_dressed).collect();
        let is_all_stale = is_all_stale || self.cells.len() > cells.len() as usize;
        if is_all_stale {
            self.cells.retain(|&cell, _| cell < cells.len());
            changed.extend(self.cells.keys().map(|cell| cell * CELL as u32));
        }
        changed.sort_unstable();
        changed.dedup();
        let mut worn: Vec<(ModelId, u32, Owner)> = Vec::new();
        for changed in changed.chunk_by(|a, b| a / CELL as u32 == b / CELL as u32) {
            let cell = changed[0] / CELL as u32;
            let OfCell {
                counts,
                sorted,
                added,
            } = self.cells.entry(cell).or_default();
            *added += changed.len();
            let is_anew = is_all_stale || counts.is_empty() || *added > MOST_ADDED;
            if is_anew {
                *added = 0;
                counts.clear();
            }
            sorted.retain(|it| {
                !is_anew && !changed.contains(&(cell * CELL as u32 + u32::from(it.bit)))
            });
            worn.clear();
            let slots = cells
                .slots_of(cell)
                .filter(|it| (is_anew || changed.contains(it)) && is_dressed(it));
            worn.extend(
                slots
                    .filter_map(|it| Some((cells.content_of(it).model()?, it, cells.owner_of(it)))),
            );
            worn.sort_by_key(|it| it.0);
            for alike in worn.chunk_by(|a, b| a.0 == b.0) {
                let shape = shapes.get(alike[0].0);
                self.places
                    .resize(self.places.len().max(shape.leaves.len()), 0);
                let places = self.places.len();
                let is_own =
                    |it: &(ModelId, u32, u32)| it.0 == alike[0].0 && (it.1 as usize) < places;
                for (count, place) in counts.iter().zip(1..).filter(|it| is_own(it.0)) {
                    self.places[count.1 as usize] = place;
                }
                for &(model, slot, owner) in alike {
                    let outfit = inputs
                        .outfit_of(owner)
                        .filter(|&it| outfits.model_of(it) == model);
                    for it in outfit.into_iter().flat_map(|it| outfits.get(it).worn()) {
                        let Some(place) = self.places.get_mut(it.garment as usize) else {
                            continue;
                        };
                        if *place == 0 {
                            counts.push((model, it.garment, 0));
                            *place = counts.len() as u32;
                        }
                        counts[*place as usize - 1].2 += 1;
                        if shape.sorted_garments.binary_search(&it.garment).is_ok() {
                            let (bit, index, garment) =
                                ((slot % CELL as u32) as u8, it.index, it.garment);
                            sorted.push(SortedGarment {
                                bit,
                                index,
                                garment,
                            });
                        }
                    }
                }
                counts
                    .iter()
                    .filter(|it| is_own(it))
                    .for_each(|it| self.places[it.1 as usize] = 0);
            }
            sorted.sort_by_key(|it| it.bit);
        }
    }
}
