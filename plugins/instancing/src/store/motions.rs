//! The baked motions, as `pose.wgsl` reads them.

use core::ops::Range;

use bevy_lineage_support::internal::NONE;
use bevy_platform::collections::HashMap;

use crate::baking::{Baked, Bakery};

#[derive(Default)]
pub(crate) struct Motions {
    /// The keys of all motions, one after another.
    pub(crate) words: Vec<[u32; 4]>,
    /// The words that the GPU has yet to get.
    pub(crate) unsent: Option<Range<usize>>,
    /// By a motion's index: its first word, or [`NONE`] while it is being baked.
    pub(crate) firsts: Vec<u32>,
    /// The first word of each motion by its id. Some may have gone.
    placed: HashMap<u64, u32>,
}

impl Motions {
    pub(super) fn follow(&mut self, bakery: &Bakery) {
        let needed: usize = bakery.baked().map(|(.., baked)| baked.words.len()).sum();
        if self.words.len() > needed * 2 {
            *self = Self::default();
        }
        self.firsts.clear();
        for (index, id, baked) in bakery.baked() {
            let keys =
                (baked.whole).and_then(|whole| Some(self.place(whole, bakery.get(whole)?, None)));
            let first = self.place(id, baked, keys);
            self.firsts.resize(index as usize, NONE);
            self.firsts.push(first);
        }
    }

    /// Returns its first word. `keys` is that of the motion whose keys it shares.
    fn place(&mut self, id: u64, baked: &Baked, keys: Option<u32>) -> u32 {
        *self.placed.entry(id).or_insert_with(|| {
            let first = self.words.len();
            self.words.extend(&baked.words);
            self.words[first][2] = keys.unwrap_or(first as u32);
            self.unsent.get_or_insert(first..first).end = self.words.len();
            first as u32
        })
    }
}
