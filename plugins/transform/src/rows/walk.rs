//! Recomputes rows one by one, as it finds them in their parents' `Children`.

use core::sync::atomic::Ordering;

use bevy_ecs::change_detection::Tick;
use bevy_transform::components::GlobalTransform;

use super::{Moved, Row, Tables, Worker};

impl Tables<'_> {
    /// # Safety
    /// As for [`Self::update`]. The parents must have been stamped in an earlier phase.
    #[inline(always)]
    pub(super) unsafe fn walk<const ALONE: bool>(&self, parents: &[Moved], worker: &mut Worker) {
        for Moved { parent, children } in parents {
            let view = self.view(*parent);
            let entity = view.entities[parent.row as usize];
            // SAFETY: the parent is stamped, so `update` leaves it alone.
            let above = unsafe { &*view.globals[parent.row as usize].get() };
            for &child in &self.children(*parent)[children.start as usize..children.end as usize] {
                if let Some(at) = self.locate(child)
                    && !self.is_swept(at)
                    && self.parent(at) == Some(entity)
                {
                    // SAFETY: the caller's promise.
                    unsafe { self.update::<ALONE>(at, Some(above), worker) };
                }
            }
        }
    }

    /// Recomputes one row, unless it has been written in this run.
    ///
    /// # Safety
    /// Other threads may write only through this function, and may read only `GlobalTransform`s
    /// that were stamped before they began. With `ALONE` there may be no other thread.
    #[inline(always)]
    pub(super) unsafe fn update<const ALONE: bool>(
        &self,
        at: Row,
        above: Option<&GlobalTransform>,
        worker: &mut Worker,
    ) {
        let stamp = self.stamp(at);
        let old = if ALONE {
            let old = stamp.load(Ordering::Relaxed);
            stamp.store(self.now.get(), Ordering::Relaxed);
            old
        } else {
            stamp.swap(self.now.get(), Ordering::Acquire)
        };
        if old == self.now.get() {
            return;
        }
        let view = self.view(at);
        let local = view.locals[at.row as usize];
        worker.reached[at.view as usize] += 1;
        // SAFETY: this thread set the stamp, so no other writes the row or reads it as a parent.
        let global = unsafe { &mut *view.globals[at.row as usize].get() };
        match above {
            None => *global = local.into(),
            Some(above) if self.store(global, above.mul_transform(local), Tick::new(old)) => {}
            Some(_) => return stamp.store(old, Ordering::Release),
        }
        worker.written += 1;
        worker.push_moved(at, self.children(at).len());
    }
}
