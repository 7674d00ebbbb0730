//! Long work that must not hold a frame up: simplifying, merging and baking.
//!
//! It goes to Bevy's pool if that has threads. In a browser it has none, and would do a whole task
//! before the next frame. There the work is done here, from one of its pauses to the next, for a few
//! milliseconds in each frame.

use core::{pin::Pin, time::Duration};

use bevy_platform::{cell::SyncCell, time::Instant};
use bevy_tasks::futures::check_ready;

/// For each kind of work, in each frame.
const ALLOWANCE: Duration = Duration::from_millis(4);

/// Dropping it stops the work at its next pause.
pub(crate) struct Job<T>(SyncCell<Pin<Box<dyn Future<Output = T> + Send>>>);

/// The time in which the jobs of one kind may work on this thread.
pub(crate) struct Shift(Option<Instant>);

impl Shift {
    pub(crate) fn begin() -> Self {
        Self((!bevy_tasks::cfg::multi_threaded!()).then(|| Instant::now() + ALLOWANCE))
    }
}

impl<T: Send + 'static> Job<T> {
    pub(crate) fn start(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(SyncCell::new(bevy_tasks::cfg::multi_threaded! {
            if { Box::pin(bevy_tasks::AsyncComputeTaskPool::get_or_init(bevy_tasks::TaskPool::new).spawn(work)) }
            else { Box::pin(work) }
        }))
    }

    /// The result, once it is there. Ask no more after that.
    pub(crate) fn check(&mut self, shift: &Shift) -> Option<T> {
        let Some(end) = shift.0 else {
            return check_ready(self.0.get());
        };
        let mut steps =
            core::iter::from_fn(|| (Instant::now() < end).then(|| check_ready(self.0.get())));
        steps.find_map(|it| it)
    }
}
