//! The movement of some parts over time, as a clip gives it.

use alloc::sync::Arc;
use core::{
    hash::BuildHasher,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use std::sync::OnceLock;

use bevy_math::Vec4;
use bevy_platform::hash::FixedHasher;

use super::{Channels, Fields, Span, TrackId};

/// How finely a motion is baked for the GPU. The keys of a clip that was made at 24, 30 or 60 frames
/// a second fall on these.
pub const KEYS_A_SECOND: f32 = 120.0;
/// The most bytes of one baked motion.
const MOST_BYTES: f32 = (64 << 20) as f32;
/// The poses of a motion are measured so many times a second, up to a limit for all of it.
const POSES_A_SECOND: f32 = 60.0;
const MOST_POSES: f32 = 1024.0;

/// The longest motion with so many tracks that can be baked, in seconds.
pub fn longest_bakeable(tracks: usize) -> f32 {
    MOST_BYTES / (tracks.max(1) * size_of::<[Vec4; 3]>()) as f32 / KEYS_A_SECOND
}

/// It never changes.
pub struct Motion {
    /// No other motion has it.
    pub id: u64,
    /// In seconds. It is finite, and zero for a single pose.
    pub duration: f32,
    /// In the order of their ids, each with the fields that it sets.
    pub tracks: Vec<(TrackId, Fields)>,
    /// The motion that this one is some tracks of, if a mask has left the others out.
    pub whole: Option<Arc<Motion>>,
    /// Motions that set the same fields of the same tracks agree in this.
    pub layout: u64,
    sample: Arc<dyn Fn(TrackId, f32) -> Channels + Send + Sync>,
    /// One for each track.
    spans: OnceLock<Vec<Span>>,
}

fn next_id() -> u64 {
    static MADE: AtomicU64 = AtomicU64::new(0);
    MADE.fetch_add(1, Relaxed)
}

impl Motion {
    /// `sample` gives a track's values at a time.
    pub fn new(
        duration: f32,
        mut tracks: Vec<TrackId>,
        sample: impl Fn(TrackId, f32) -> Channels + Send + Sync + 'static,
    ) -> Self {
        tracks.sort_unstable();
        let tracks = Vec::from_iter(tracks.into_iter().map(|it| (it, sample(it, 0.0).fields())));
        Self {
            id: next_id(),
            duration,
            layout: FixedHasher.hash_one(&tracks),
            tracks,
            whole: None,
            sample: Arc::new(sample),
            spans: OnceLock::new(),
        }
    }

    /// The same without some tracks, which are in order.
    pub fn without(self: &Arc<Self>, masked: &[TrackId]) -> Self {
        let mut tracks = self.tracks.clone();
        tracks.retain(|it| masked.binary_search(&it.0).is_err());
        Self {
            id: next_id(),
            duration: self.duration,
            layout: FixedHasher.hash_one(&tracks),
            tracks,
            whole: Some(self.clone()),
            sample: self.sample.clone(),
            spans: OnceLock::new(),
        }
    }

    /// Whether it is short enough for the GPU.
    pub fn is_bakeable(&self) -> bool {
        self.duration <= longest_bakeable(self.whole.as_deref().unwrap_or(self).tracks.len())
    }

    fn index_of(&self, track: TrackId) -> Option<usize> {
        self.tracks.binary_search_by_key(&track, |it| it.0).ok()
    }

    /// Whether it has a track.
    pub fn moves(&self, track: TrackId) -> bool {
        self.index_of(track).is_some()
    }

    /// The fields that it sets on a track.
    pub fn fields(&self, track: TrackId) -> Fields {
        (self.index_of(track)).map_or(Fields::NONE, |index| self.tracks[index].1)
    }

    /// A track's values at a time in seconds.
    pub fn sample(&self, track: TrackId, time: f32) -> Channels {
        if self.whole.is_some() && !self.moves(track) {
            return Channels::default();
        }
        (self.sample)(track, time)
    }

    /// The times whose poses stand for all of it, where a box around those is needed.
    pub fn measured_times(&self) -> impl Iterator<Item = f32> {
        let steps = (self.duration * POSES_A_SECOND)
            .ceil()
            .clamp(1.0, MOST_POSES);
        (0..=steps as u32).map(move |step| self.duration * step as f32 / steps)
    }

    /// The most that it shifts and enlarges a track.
    pub(super) fn span(&self, track: TrackId) -> Span {
        let measure = |&(track, _): &(TrackId, Fields)| match &self.whole {
            Some(whole) => whole.span(track),
            None => (self.measured_times())
                .map(|time| Span::of_channels(self.sample(track, time)))
                .fold(Span::default(), Span::max),
        };
        let all = (self.spans).get_or_init(|| self.tracks.iter().map(measure).collect());
        (self.index_of(track)).map_or_else(Span::default, |index| all[index])
    }
}
