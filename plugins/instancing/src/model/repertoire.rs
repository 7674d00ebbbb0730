//! All that a model has been played with, which its bounds must cover.

use alloc::sync::{Arc, Weak};

use bevy_lineage_model::internal::{Motion, Playback, Span, TrackId};
use bevy_platform::{collections::HashSet, hash::NoOpHash};

/// A key that has been forgotten costs only another look at its playback.
const MOST_KEYS: usize = 1 << 12;

#[derive(Default)]
pub(crate) struct Repertoire {
    /// Of the playbacks that are not mixed.
    motions: Vec<Weak<Motion>>,
    /// The greatest of the others, in the order of the tracks.
    pub(crate) spans: Vec<(TrackId, Span)>,
    keys: HashSet<u64, NoOpHash>,
}

impl Repertoire {
    /// Whether this is the first playback of its kind that it is asked about.
    #[inline]
    pub(super) fn is_new(&mut self, playback: &Playback) -> bool {
        if self.keys.len() > MOST_KEYS {
            self.keys.clear();
        }
        self.keys.insert(playback.bounds_key())
    }

    /// Returns whether the bounds may have to grow.
    pub(super) fn add(&mut self, playback: &Playback) -> bool {
        let mut has_grown = false;
        for (track, span) in playback.spans() {
            match self.spans.binary_search_by_key(&track, |it| it.0) {
                Ok(index) if self.spans[index].1.max(span) == self.spans[index].1 => continue,
                Ok(index) => self.spans[index].1 = self.spans[index].1.max(span),
                Err(index) => self.spans.insert(index, (track, span)),
            }
            has_grown = true;
        }
        for motion in playback.motions().filter(|_| !playback.is_mixed()) {
            if self
                .motions
                .iter()
                .all(|it| it.as_ptr() != Arc::as_ptr(motion))
            {
                self.motions.retain(|it| it.strong_count() > 0);
                self.motions.push(Arc::downgrade(motion));
                has_grown = true;
            }
        }
        has_grown
    }

    /// The ids of those that are still there.
    pub(crate) fn motions(&self) -> impl Iterator<Item = u64> {
        self.motions.iter().filter_map(|it| Some(it.upgrade()?.id))
    }
}
