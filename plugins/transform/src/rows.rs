//! The tables that hold transforms, and every write to a `GlobalTransform`.
//!
//! Several threads write to one column, and read other rows of it. What keeps them apart is
//! checked here, at run time, so no hierarchy and no marker can make this file unsound:
//! - A *sweep* writes disjoint spans of the tables of one level, and reads no table of that level.
//! - A *walk* reads only rows that were stamped with this run's tick before it began, and writes
//!   only rows that it could stamp itself.
#![expect(
    unsafe_code,
    reason = "threads write disjoint rows of the same columns"
)]

use core::{
    ops::Range,
    sync::atomic::{AtomicU32, Ordering},
};

use bevy_ecs::{change_detection::Tick, entity::Entities, prelude::*};
use bevy_lineage_groups::internal::{ChangeWindow, for_each_parallel, recycle};
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    spans::{RowSet, SPAN},
    views::{NO_VIEW, SpareViews, View, ViewIndex},
};

/// Fewer rows than this are done before another thread has woken up.
const PARALLEL_ROWS: usize = 4096;
const PARALLEL_TICKS: usize = 1 << 18;
/// The most children of one parent, and the most parents, that a task takes at a time.
const CHILDREN_PER_TASK: usize = 1024;
const PARENTS_PER_TASK: usize = 128;

/// An entity that takes part in propagation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) view: u32,
    pub(crate) row: u32,
}

/// Some rows of one table.
pub(crate) struct Span {
    view: usize,
    rows: Range<usize>,
    changed: RowSet,
}

/// A parent that was written in this run, and some of its children.
#[derive(Clone)]
struct Moved {
    parent: Row,
    children: Range<u32>,
}

/// What one thread has done.
#[derive(Default)]
#[repr(align(128))]
struct Worker {
    moved: Vec<Moved>,
    /// The children of the parents in `moved`.
    children: usize,
    /// Rows that a sweep found to have a moved parent.
    covered: usize,
    /// The rows that it has changed.
    written: usize,
    /// For each view, the rows that had a moved parent or were done one by one.
    reached: Vec<u32>,
}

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

/// Read access to the tables.
pub(crate) struct Tables<'w> {
    entities: &'w Entities,
    views: Vec<View<'w>>,
    view_of_archetype: &'w [u32],
    now: Tick,
    window: ChangeWindow,
    /// Whether every row counts as changed.
    everything: bool,
}

/// Lets threads share the tables, for the phases in this file only.
struct Shared<'a, 'w>(&'a Tables<'w>);

// SAFETY: only `sweep`, `walk` and `scan` make one, and they keep threads to separate cells.
unsafe impl Sync for Shared<'_, '_> {}

impl<'w> Shared<'_, 'w> {
    fn get(&self) -> &Tables<'w> {
        self.0
    }
}

/// One run of propagation, which has the world to itself.
pub(crate) struct Run<'w> {
    pub(crate) tables: Tables<'w>,
    spare_views: &'w mut SpareViews,
    order: &'w mut Vec<usize>,
    spans: &'w mut Vec<Span>,
    workers: &'w mut Vec<Worker>,
    /// The parents that moved on the level before.
    parents: &'w mut Vec<Moved>,
}

impl<'w> Tables<'w> {
    pub(crate) fn views(&self) -> &[View<'w>] {
        &self.views
    }

    #[inline]
    pub(crate) fn view(&self, at: Row) -> &View<'w> {
        &self.views[at.view as usize]
    }

    /// Where an entity is, if it is enabled and has both transforms.
    #[inline]
    pub(crate) fn locate(&self, entity: Entity) -> Option<Row> {
        let location = self.entities.get_spawned(entity).ok()?;
        let view = self.view_of_archetype[location.archetype_id.index()];
        let row = location.table_row.index_u32();
        debug_assert!(
            view == NO_VIEW || self.views[view as usize].entities[row as usize] == entity
        );
        (view != NO_VIEW).then_some(Row { view, row })
    }

    #[inline]
    pub(crate) fn parent(&self, at: Row) -> Option<Entity> {
        Some(self.view(at).child_of?[at.row as usize].parent())
    }

    #[inline]
    pub(crate) fn children(&self, at: Row) -> &'w [Entity] {
        (self.view(at).children).map_or(&[], |children| &children[at.row as usize])
    }

    #[inline]
    pub(crate) fn local_changed(&self, at: Row) -> bool {
        self.everything
            || self
                .window
                .contains(self.view(at).local_ticks[at.row as usize])
    }

    pub(crate) fn global(&self, at: Row) -> GlobalTransform {
        // SAFETY: `Tables` is not `Sync`, and the phases that write return before anyone else can
        // call this.
        unsafe { *self.view(at).globals[at.row as usize].get() }
    }

    /// The rows of a view whose `GlobalTransform` has changed since the last
    /// run, or, if `in_this_run` is set, in this one.
    pub(crate) fn written(&self, view: u32, in_this_run: bool) -> impl Iterator<Item = Row> {
        let cells = self.views[view as usize].global_ticks;
        // SAFETY: as in `global`: those phases need the `Run` that this borrows from. `UnsafeCell<Tick>`
        // has the layout of `Tick`.
        let ticks =
            unsafe { core::slice::from_raw_parts(cells.as_ptr().cast::<Tick>(), cells.len()) };
        let window = match in_this_run {
            true => ChangeWindow::new(Tick::new(self.now.get().wrapping_sub(1)), self.now),
            false => self.window,
        };
        let ticks = if window.any(ticks) { ticks } else { &[] };
        let changed = (0..)
            .zip(ticks)
            .filter(move |&(_, &tick)| window.contains(tick));
        changed.map(move |(row, _)| Row { view, row })
    }

    /// Whether a sweep takes care of this row.
    #[inline]
    fn is_swept(&self, at: Row) -> bool {
        let view = self.view(at);
        view.level.is_some() && (view.pull || self.local_changed(at))
    }

    #[inline]
    fn stamp(&self, at: Row) -> &AtomicU32 {
        const { assert!(size_of::<Tick>() == 4 && align_of::<Tick>() == align_of::<AtomicU32>()) };
        // SAFETY: a `Tick` is one `u32`, and the cell lives for `'w`. Within a phase, a tick that
        // two threads can reach is only accessed through this.
        unsafe { AtomicU32::from_ptr(self.view(at).global_ticks[at.row as usize].get().cast()) }
    }

    /// Writes a row's new value, and returns whether it counts as changed.
    ///
    /// # Safety
    /// No other thread may access the row's `GlobalTransform`.
    #[inline(always)]
    unsafe fn store(
        &self,
        view: &View,
        at: Row,
        value: GlobalTransform,
        old_tick: Tick,
        worker: &mut Worker,
    ) -> bool {
        // SAFETY: the caller's promise.
        let global = unsafe { &mut *view.globals[at.row as usize].get() };
        // As in Bevy, a root always counts as changed. So does a value that was added or written
        // by someone else, which the children have not seen.
        if view.child_of.is_some() && *global == value && !self.window.contains(old_tick) {
            return false;
        }
        *global = value;
        worker.written += 1;
        if let Some(children) = view.children {
            worker.push_moved(at, children[at.row as usize].len());
        }
        true
    }

    /// # Safety
    /// No other thread may access the span's rows, or write to a table of another level.
    unsafe fn sweep_span(&self, span: &Span, worker: &mut Worker) {
        let view = &self.views[span.view];
        let all = view.pull || span.changed.count() == span.rows.len();
        let mut parents = Parents {
            tables: self,
            level: view.level,
            last: None,
        };
        let shared_parent = view.parent.map(|parent| parents.find(parent));
        let mut covered = 0;
        for (start, mut block) in span.changed.blocks(span.rows.len(), all) {
            while block != 0 {
                let offset = start + block.trailing_zeros() as usize;
                let row = span.rows.start + offset;
                block &= block - 1;
                let value = match view.child_of {
                    None => view.locals[row].compute_affine().into(),
                    Some(child_of) => {
                        let parent = match shared_parent {
                            Some(parent) => parent,
                            None => parents.find(child_of[row].parent()),
                        };
                        let Some((above, at)) = parent else {
                            continue;
                        };
                        // SAFETY: the table is of another level, which nothing writes to.
                        let (tick, above) =
                            unsafe { (*above.global_ticks[at].get(), &*above.globals[at].get()) };
                        if tick != self.now && !span.changed.contains(offset) {
                            continue;
                        }
                        covered += u32::from(tick == self.now);
                        above.mul_transform(view.locals[row])
                    }
                };
                let at = Row {
                    view: span.view as u32,
                    row: row as u32,
                };
                // SAFETY: the row is in the span, which is this thread's alone.
                unsafe {
                    let tick = &mut *view.global_ticks[row].get();
                    if self.store(view, at, value, *tick, worker) {
                        *tick = self.now;
                    }
                }
            }
        }
        worker.covered += covered as usize;
        worker.reached[span.view] += covered;
    }

    /// # Safety
    /// As for [`Self::update`]. The parents must have been stamped in an earlier phase.
    #[inline(always)]
    unsafe fn walk<const ALONE: bool>(&self, parents: &[Moved], worker: &mut Worker) {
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
    unsafe fn update<const ALONE: bool>(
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
        let value = above.map_or_else(
            || local.compute_affine().into(),
            |above| above.mul_transform(local),
        );
        worker.reached[at.view as usize] += 1;
        // SAFETY: this thread set the stamp, so no other writes the row or reads it as a parent.
        if !unsafe { self.store(view, at, value, Tick::new(old), worker) } {
            stamp.store(old, Ordering::Release);
        }
    }
}

/// Finds the parents of one table's rows, on other levels than its own.
struct Parents<'a, 'w> {
    tables: &'a Tables<'w>,
    level: Option<usize>,
    last: Option<(&'a View<'w>, usize)>,
}

impl<'a, 'w> Parents<'a, 'w> {
    /// Neighbours tend to have the same parent or the next, which saves looking the entity up.
    #[inline(always)]
    fn find(&mut self, parent: Entity) -> Option<(&'a View<'w>, usize)> {
        if let Some((view, row)) = &mut self.last {
            *row += usize::from(view.entities.get(*row) != Some(&parent));
            if view.entities.get(*row) == Some(&parent) {
                return self.last;
            }
        }
        let at = self.tables.locate(parent)?;
        let view = self.tables.view(at);
        debug_assert!(
            view.level != self.level,
            "a parent is on the level being written"
        );
        let found = (view.level != self.level).then_some((view, at.row as usize));
        self.last = found.filter(|_| !view.has_hidden_rows());
        found
    }
}

impl Worker {
    #[inline]
    fn push_moved(&mut self, parent: Row, children: usize) {
        self.children += children;
        let mut start = 0;
        while start < children {
            let end = children.min(start + CHILDREN_PER_TASK);
            self.moved.push(Moved {
                parent,
                children: start as u32..end as u32,
            });
            start = end;
        }
    }
}

impl<'w> Run<'w> {
    /// Starts a run that stamps what it writes with the world's present tick, which must be new.
    pub(crate) fn new(
        world: &'w mut World,
        buffers: &'w mut Buffers,
        last_run: Tick,
        everything: bool,
    ) -> Self {
        let ids = [
            world.register_component::<Transform>(),
            world.register_component::<GlobalTransform>(),
        ];
        let now = world.change_tick();
        let world = &*world;
        let views = View::collect(
            world,
            ids,
            &mut buffers.index,
            core::mem::take(&mut buffers.views),
        );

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
                entities: world.entities(),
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
        self.order
            .sort_unstable_by_key(|&view| (views[view].level, view));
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

        let shared = Shared(&self.tables);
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
            match self.parents.is_empty() {
                true => core::mem::swap(self.parents, &mut worker.moved),
                false => self.parents.append(&mut worker.moved),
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

        let shared = Shared(&self.tables);
        let rows_to_do = |span: &Span| match shared.get().views[span.view].pull {
            true => span.rows.len(),
            false => span.changed.count(),
        };
        let parallel = spans.iter().map(rows_to_do).sum::<usize>() >= PARALLEL_ROWS;
        let busy = spans.iter().filter(|span| rows_to_do(span) > 0);
        for_each_parallel(busy, self.workers, parallel, |span, worker| {
            // SAFETY: `scan` cut each table into disjoint spans, each goes to one thread, and all
            // are of one level.
            unsafe { shared.get().sweep_span(span, worker) };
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
        let shared = Shared(&self.tables);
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
