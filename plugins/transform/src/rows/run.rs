//! The phases of one run, and how their work is dealt out to the threads.
//!
//! A run is on the main thread, and shares its rows with the pool. On two cores Bevy's pool has one
//! thread, and the main thread runs no task while it waits. A system in the pool would have nobody
//! to share with.

use core::{ops::Range, sync::atomic::Ordering};

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_support::internal::{ChangeWindow, for_each_parallel, recycle};

use super::{CHILDREN_PER_TASK, Moved, Row, Span, Tables, Worker};
use crate::{
    spans::{RowSet, SPAN},
    views::{Scene, SpareViews, View, ViewIndex},
};

/// Fewer rows than this are done before another thread has woken up.
const PARALLEL_ROWS: usize = 4096;
const PARALLEL_TICKS: usize = 1 << 18;
/// The most parents that a task takes at a time.
const PARENTS_PER_TASK: usize = 128;

/// Buffers that are kept between runs.
#[derive(Default)]
pub(crate) struct Buffers {
    index: ViewIndex,
    views: SpareViews,
    /// The views by level.
    order: Vec<usize>,
    spans: Vec<Span>,
    workers: Vec<Worker>,
    parents: Vec<Moved>,
}

/// Lets threads share the tables, for the phases in this file only.
struct SyncTables<'a, 'w>(&'a Tables<'w>);

// SAFETY: only `sweep`, `walk` and `scan` make one, and they keep threads to separate cells.
unsafe impl Sync for SyncTables<'_, '_> {}

impl<'w> SyncTables<'_, 'w> {
    fn get(&self) -> &Tables<'w> {
        self.0
    }
}

/// One run of propagation, which has all `GlobalTransform`s to itself.
pub(crate) struct Run<'w> {
    pub(crate) tables: Tables<'w>,
    spare_views: &'w mut SpareViews,
    order: &'w mut Vec<usize>,
    spans: &'w mut Vec<Span>,
    workers: &'w mut Vec<Worker>,
    /// The parents that moved on the level before.
    parents: &'w mut Vec<Moved>,
}

impl<'w> Run<'w> {
    /// Starts a run that stamps what it writes with `now`, which must be a new tick.
    pub(crate) fn new(
        scene: &'w mut Scene,
        buffers: &'w mut Buffers,
        [last_run, now]: [Tick; 2],
        everything: bool,
    ) -> Self {
        let (scene, spare) = (&*scene, core::mem::take(&mut buffers.views));
        let views = View::collect(scene, &mut buffers.index, spare);

        buffers.workers.resize_with(thread_count(), Worker::default);
        for worker in &mut buffers.workers {
            worker.moved.clear();
            worker.reached.clear();
            worker.reached.resize(views.len(), 0);
            (worker.children, worker.covered, worker.written) = (0, 0, 0);
        }
        buffers.parents.clear();
        Self {
            tables: Tables {
                source: &scene.tables,
                entities: scene.tables.entities(),
                views,
                view_of_archetype: &buffers.index.of_archetype,
                now,
                window: ChangeWindow::new(last_run, now),
                everything,
            },
            spare_views: &mut buffers.views,
            order: &mut buffers.order,
            spans: &mut buffers.spans,
            workers: &mut buffers.workers,
            parents: &mut buffers.parents,
        }
    }

    /// Finds the changed rows. Returns the spans of each level, those without a level first.
    pub(crate) fn scan(&mut self) -> impl Iterator<Item = (Option<usize>, Range<usize>)> {
        let views = &self.tables.views;
        self.order.clear();
        self.order.extend(0..views.len());
        // With the leaves last, rows that were spawned from the top down need no sorting by depth.
        self.order.sort_unstable_by_key(|&view| {
            (views[view].level, views[view].children.is_none(), view)
        });
        let (mut count, mut rows) = (0, 0);
        for &view in &*self.order {
            let len = views[view].entities.len();
            rows += len;
            for start in (0..len).step_by(SPAN) {
                let rows = start..len.min(start + SPAN);
                match self.spans.get_mut(count) {
                    Some(span) => (span.view, span.rows) = (view, rows),
                    None => self.spans.push(Span {
                        view,
                        rows,
                        changed: RowSet::EMPTY,
                    }),
                }
                count += 1;
            }
        }
        self.spans.truncate(count);

        let shared = SyncTables(&self.tables);
        let tasks = self.spans.chunks_mut(8);
        for_each_parallel(tasks, self.workers, rows >= PARALLEL_TICKS, |spans, _| {
            let tables = shared.get();
            for span in spans {
                let view = &tables.views[span.view];
                // Bevy recomputes an entity without relatives only when it has changed.
                let all = tables.everything && (view.child_of.is_some() || view.children.is_some());
                let ticks = &view.local_ticks[span.rows.clone()];
                span.changed.scan(ticks, (!all).then_some(tables.window));
            }
        });

        let mut start = 0;
        let levels = self
            .spans
            .chunk_by(|a, b| views[a.view].level == views[b.view].level);
        levels.map(move |spans| {
            start += spans.len();
            (views[spans[0].view].level, start - spans.len()..start)
        })
    }

    /// Calls `visit` for each changed row in some spans.
    pub(crate) fn for_each_changed(&self, spans: Range<usize>, mut visit: impl FnMut(Row)) {
        for span in &self.spans[spans] {
            span.changed.for_each(|offset| {
                visit(Row {
                    view: span.view as u32,
                    row: (span.rows.start + offset) as u32,
                });
            });
        }
    }

    /// Moves on to the next level. Returns how many children the parents that moved have.
    #[inline]
    pub(crate) fn descend(&mut self) -> usize {
        self.parents.clear();
        let mut children = 0;
        for worker in self.workers.iter_mut().filter(|worker| worker.children > 0) {
            if self.parents.is_empty() {
                core::mem::swap(self.parents, &mut worker.moved)
            } else {
                self.parents.append(&mut worker.moved)
            }
            children += core::mem::take(&mut worker.children);
        }
        children
    }

    /// Whether an entity has been written in this run.
    pub(crate) fn has_moved(&self, entity: Entity) -> bool {
        let stamp = |at| self.tables.stamp(at).load(Ordering::Relaxed);
        self.tables.locate(entity).map(stamp) == Some(self.tables.now.get())
    }

    /// The number of rows that have changed so far.
    pub(crate) fn written(&self) -> usize {
        self.workers.iter().map(|worker| worker.written).sum()
    }

    /// Has the rows of an entity's table reached through their parents, whatever its marker says.
    pub(crate) fn distrust_marker(&mut self, entity: Entity) {
        if let Some(at) = self
            .tables
            .locate(entity)
            .filter(|&at| self.tables.parent(at).is_some())
        {
            self.tables.views[at.view as usize].level = None;
        }
    }

    pub(crate) fn set_pull(&mut self, view: usize) {
        self.tables.views[view].pull = true;
    }

    /// The rows of a view that had a moved parent or were done one by one.
    pub(crate) fn reached(&self, view: usize) -> usize {
        let counts = self.workers.iter().map(|worker| worker.reached[view]);
        counts.sum::<u32>() as usize
    }

    /// Recomputes the tables of one level. Returns how many of their rows had a moved parent.
    pub(crate) fn sweep(&mut self, spans: Range<usize>) -> usize {
        let spans = &self.spans[spans];
        let views = &self.tables.views;
        let level = spans.first().and_then(|span| views[span.view].level);
        assert!(
            spans
                .iter()
                .all(|span| level.is_some() && views[span.view].level == level)
        );

        let shared = SyncTables(&self.tables);
        let rows_to_do = |span: &Span| {
            if shared.get().views[span.view].pull {
                span.rows.len()
            } else {
                span.changed.count()
            }
        };
        let parallel = spans.iter().map(rows_to_do).sum::<usize>() >= PARALLEL_ROWS;
        let busy = spans.iter().filter(|span| rows_to_do(span) > 0);
        for_each_parallel(busy, self.workers, parallel, |span, worker| {
            // SAFETY: `scan` cut each table into disjoint spans, each goes to one thread, and all
            // are of one level.
            unsafe { shared.get().sweep(span, worker) };
        });
        let covered = self.workers.iter_mut();
        covered
            .map(|worker| core::mem::take(&mut worker.covered))
            .sum()
    }

    /// Recomputes the children of the parents that moved, except for those that a sweep does.
    #[inline]
    pub(crate) fn walk(&mut self, children: usize) {
        if children < PARALLEL_ROWS {
            // SAFETY: there is no other thread.
            return unsafe { self.tables.walk::<true>(self.parents, &mut self.workers[0]) };
        }
        let shared = SyncTables(&self.tables);
        let per_task =
            (self.parents.len() * CHILDREN_PER_TASK / children).clamp(1, PARENTS_PER_TASK);
        for_each_parallel(
            self.parents.chunks(per_task),
            self.workers,
            true,
            |parents, worker| {
                // SAFETY: every thread of this phase runs this and nothing else.
                unsafe { shared.get().walk::<false>(parents, worker) };
            },
        );
    }

    /// Recomputes one row from its parent.
    #[inline]
    pub(crate) fn recompute(&mut self, at: Row) {
        let tables = &self.tables;
        // A sweep of its table is no excuse: that passes over a row whose new parent stood still.
        if tables.stamp(at).load(Ordering::Relaxed) == tables.now.get() {
            return;
        }
        let above = match tables.parent(at).map(|parent| tables.locate(parent)) {
            Some(Some(parent)) => Some(tables.global(parent)),
            Some(None) => return,
            None => None,
        };
        // SAFETY: there is no other thread.
        unsafe { tables.update::<true>(at, above.as_ref(), &mut self.workers[0]) };
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        *self.spare_views = recycle(core::mem::take(&mut self.tables.views));
    }
}

fn thread_count() -> usize {
    bevy_tasks::ComputeTaskPool::try_get().map_or(1, |pool| pool.thread_num() + 1)
}
