//! Hands out ranges of numbers, such as places in a buffer.

use bevy_platform::collections::HashMap;

/// It suits ranges of few lengths, where a freed one soon fits another.
#[derive(Default)]
pub(crate) struct Ranges {
    pub(crate) end: u32,
    pub(crate) taken: usize,
    /// By their length.
    free: HashMap<u32, Vec<u32>>,
}

impl Ranges {
    pub(crate) fn take(&mut self, length: u32) -> u32 {
        self.taken += 1;
        self.free
            .get_mut(&length)
            .and_then(Vec::pop)
            .unwrap_or_else(|| {
                self.end += length;
                self.end - length
            })
    }

    pub(crate) fn give_back(&mut self, first: u32, length: u32) {
        self.taken -= 1;
        match self.taken {
            0 => *self = Self::default(),
            _ if first + length == self.end => self.end = first,
            _ => self.free.entry(length).or_default().push(first),
        }
    }
}
