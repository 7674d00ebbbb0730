//! Recomputes a span of one table, in the order of its rows.

use core::cell::UnsafeCell;

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_support::internal::with_wide_vectors;
use bevy_transform::components::GlobalTransform;

use super::{Row, Span, Tables, Worker};

/// The columns of a table that holds parents, and the row of the one that was found last.
#[derive(Clone, Copy, Default)]
struct Cursor<'w> {
    /// Empty if neighbours must be looked up too.
    entities: &'w [Entity],
    globals: &'w [UnsafeCell<GlobalTransform>],
    ticks: &'w [UnsafeCell<Tick>],
    row: usize,
}

impl Cursor<'_> {
    /// Neighbours tend to have the same parent or the next, which saves looking the entity up.
    #[inline(always)]
    fn advance_to(&mut self, parent: Entity) -> bool {
        self.row += usize::from(self.entities.get(self.row) != Some(&parent));
        self.entities.get(self.row) == Some(&parent)
    }
}

impl Span {
    /// Visits the offsets of the changed rows, or with `all` of every row.
    #[inline(always)]
    fn for_each(&self, all: bool, mut visit: impl FnMut(usize)) {
        if all || self.changed.count() == self.rows.len() {
            for offset in 0..self.rows.len() {
                visit(offset);
            }
        } else {
            self.changed.for_each(visit);
        }
    }

    #[inline(always)]
    fn row(&self, offset: usize) -> Row {
        Row {
            view: self.view as u32,
            row: (self.rows.start + offset) as u32,
        }
    }
}

impl<'w> Tables<'w> {
    /// # Safety
    /// No other thread may access the span's rows, or write to a table of another level.
    pub(super) unsafe fn sweep(&self, span: &Span, worker: &mut Worker) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.views[span.view].child_of {
                None => with_wide_vectors(
                    #[inline(always)]
                    || self.sweep_roots(span, worker),
                ),
                Some(parents) => with_wide_vectors(
                    #[inline(always)]
                    || self.sweep_children(span, parents, worker),
                ),
            }
        }
    }

    /// As in Bevy, a root always counts as changed.
    ///
    /// # Safety
    /// As for [`Self::sweep`].
    #[inline(always)]
    unsafe fn sweep_roots(&self, span: &Span, worker: &mut Worker) {
        let (view, rows, now) = (&self.views[span.view], || span.rows.clone(), self.now);
        let (locals, globals, ticks) = (
            &view.locals[rows()],
            &view.globals[rows()],
            &view.global_ticks[rows()],
        );
        span.for_each(
            false,
            #[inline(always)]
            |offset| {
                let value = locals[offset].compute_affine().into();
                // SAFETY: the row is in the span, which is this thread's alone.
                unsafe { (*globals[offset].get(), *ticks[offset].get()) = (value, now) };
            },
        );
        worker.written += span.changed.count();
        if let Some(children) = view.children.map(|all| &all[rows()]) {
            span.for_each(false, |offset| {
                worker.push_moved(span.row(offset), children[offset].len())
            });
        }
    }

    /// # Safety
    /// As for [`Self::sweep`].
    #[inline(always)]
    unsafe fn sweep_children(&self, span: &Span, parents: &[ChildOf], worker: &mut Worker) {
        let (view, rows, now) = (&self.views[span.view], || span.rows.clone(), self.now);
        let (locals, globals, ticks) = (
            &view.locals[rows()],
            &view.globals[rows()],
            &view.global_ticks[rows()],
        );
        let (parents, children) = (&parents[rows()], view.children.map(|all| &all[rows()]));
        let (mut cursor, mut covered, mut written) = (Cursor::default(), 0, 0);
        span.for_each(
            view.pull,
            #[inline(always)]
            |offset| {
                let parent = parents[offset].parent();
                if !cursor.advance_to(parent) {
                    let Some(found) = self.find_parent(parent, view.level) else {
                        return;
                    };
                    cursor = found;
                }
                // SAFETY: the table is of another level, which nothing writes to.
                let (has_moved, above) = unsafe {
                    (
                        *cursor.ticks[cursor.row].get() == now,
                        &*cursor.globals[cursor.row].get(),
                    )
                };
                if !has_moved && !span.changed.contains(offset) {
                    return;
                }
                covered += u32::from(has_moved);
                // SAFETY: the row is in the span, which is this thread's alone.
                let (global, tick) =
                    unsafe { (&mut *globals[offset].get(), &mut *ticks[offset].get()) };
                if self.store(global, above.mul_transform(locals[offset]), *tick) {
                    *tick = now;
                    written += 1;
                    if let Some(children) = children {
                        worker.push_moved(span.row(offset), children[offset].len());
                    }
                }
            },
        );
        worker.written += written;
        worker.covered += covered as usize;
        worker.reached[span.view] += covered;
    }

    /// Finds a parent, on another level than that of its child.
    #[inline(always)]
    fn find_parent(&self, parent: Entity, level: Option<usize>) -> Option<Cursor<'w>> {
        let at = self.locate(parent)?;
        let view = self.view(at);
        debug_assert!(
            view.level != level,
            "a parent is on the level being written"
        );
        (view.level != level).then(|| Cursor {
            entities: if view.has_hidden_rows() {
                &[]
            } else {
                view.entities
            },
            globals: view.globals,
            ticks: view.global_ticks,
            row: at.row as usize,
        })
    }
}
