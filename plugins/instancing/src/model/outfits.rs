//! The outfits of the entities and swarm members that are shown through a wardrobe, as the GPU has
//! them.
//!
//! Each begins with a head: its model, the first of its entries among the bends, and the number of
//! those with the generation of its wardrobe above that. The words of an [`Outfit`] follow.

use core::ops::Range;

use bevy_lineage_model::internal::{Bend, Outfit};
use bevy_lineage_support::internal::{NONE, reset};
use bevy_math::Vec3;

use super::ModelId;
use crate::ranges::Ranges;

/// Where an outfit's head is among the words.
pub(crate) type OutfitId = u32;

pub(crate) const HEAD: usize = 3;

#[derive(Default)]
pub(crate) struct Outfits {
    pub(crate) words: Vec<u32>,
    ranges: Ranges,
    /// By the index of an entity: its outfit, or [`NONE`].
    pub(crate) by_entity: Vec<OutfitId>,
    /// The words that the GPU has yet to get.
    pub(crate) unsent: Vec<Range<usize>>,
    /// Only the GPU keeps the bends.
    bends: Ranges,
    /// As `bends.wgsl` reads them.
    pub(crate) unsent_bends: Vec<[u32; 4]>,
    /// A bend that was written in this frame was another in the one before.
    pub(crate) frame: u32,
}

impl Outfits {
    /// `words` has room for the head.
    pub(super) fn add(&mut self, model: ModelId, generation: u16, words: &mut [u32]) -> OutfitId {
        words[..HEAD].copy_from_slice(&[model, 0, u32::from(generation) << 16]);
        let id = self.ranges.take(words.len() as u32);
        let place = id as usize..id as usize + words.len();
        if self.words.len() < place.end {
            // Doubling would leave as much unused as all outfits take.
            self.words
                .reserve_exact(if self.words.capacity() < place.end {
                    words.len() + place.end / 8
                } else {
                    0
                });
            self.words.resize(place.end, 0);
        }
        self.words[place.clone()].copy_from_slice(words);
        self.note_unsent(place);
        id
    }

    fn note_unsent(&mut self, words: Range<usize>) {
        match self.unsent.last_mut() {
            Some(last) if (last.start..=last.end).contains(&words.start) => {
                last.end = last.end.max(words.end)
            }
            _ => self.unsent.push(words),
        }
    }

    pub(super) fn remove(&mut self, id: OutfitId) {
        let [_, first, count] = self.head(id);
        if count > 0 {
            self.bends.give_back(first, count);
        }
        self.ranges
            .give_back(id, (HEAD + self.get(id).0.len()) as u32);
        if self.ranges.taken == 0 {
            (self.words, self.by_entity, self.unsent) = Default::default();
        }
    }

    /// The model, the first bend and the number of bends.
    fn head(&self, id: OutfitId) -> [u32; 3] {
        let head = &self.words[id as usize..];
        [head[0], head[1], head[2] & 0xffff]
    }

    pub(crate) fn model_of(&self, id: OutfitId) -> ModelId {
        self.head(id)[0]
    }

    pub(super) fn generation_of(&self, id: OutfitId) -> u16 {
        (self.words[id as usize + 2] >> 16) as u16
    }

    pub(crate) fn has_bends(&self, id: OutfitId) -> bool {
        self.head(id)[2] > 0
    }

    #[inline]
    pub(crate) fn get(&self, id: OutfitId) -> Outfit<'_> {
        Outfit::at_start_of(&self.words[id as usize + HEAD..])
    }

    #[inline]
    pub(crate) fn of_entity(&self, index: u32) -> Option<OutfitId> {
        self.by_entity
            .get(index as usize)
            .copied()
            .filter(|&it| it != NONE)
    }

    /// The entries that the GPU needs for all bends.
    pub(crate) fn bend_entries(&self) -> u32 {
        self.bends.end
    }

    /// Gives an outfit its bends. If it `is_anew`, it had none in the last frame.
    #[inline]
    pub(super) fn bend(&mut self, id: OutfitId, bends: &[Bend], mut is_anew: bool) {
        let ([_, mut first, old], count) = (self.head(id), bends.len().min(0xffff) as u32);
        if count != old {
            if old > 0 {
                self.bends.give_back(first, old);
            }
            first = if count > 0 { self.bends.take(count) } else { 0 };
            let at = id as usize;
            (self.words[at + 1], self.words[at + 2]) = (first, self.words[at + 2] - old + count);
            self.note_unsent(at..at + HEAD);
            is_anew = true;
        }
        let with = |vector: Vec3, last: u32| {
            [
                vector.x.to_bits(),
                vector.y.to_bits(),
                vector.z.to_bits(),
                last,
            ]
        };
        for (
            entry,
            Bend {
                part,
                kind,
                transform,
            },
        ) in (first..first + count).zip(bends)
        {
            self.unsent_bends.extend([
                with(transform.translation, part << 2 | *kind as u32),
                transform.rotation.to_array().map(f32::to_bits),
                with(transform.scale, self.frame),
                [entry, is_anew.into(), 0, 0],
            ]);
        }
    }

    pub(super) fn end_frame(&mut self) {
        reset(&mut self.unsent);
        reset(&mut self.unsent_bends);
        self.frame = self.frame.wrapping_add(1);
    }
}
