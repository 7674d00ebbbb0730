//! The tables that hold transforms, and every write to a `GlobalTransform`.
//!
//! Several threads write to one column, and read other rows of it. What keeps them apart is
//! checked here, at run time, so no hierarchy and no marker can make this module unsound:
//! - A *sweep* writes disjoint spans of the tables of one level, and reads no table of that level.
//! - A *walk* reads only rows that were stamped with this run's tick before it began, and writes
//!   only rows that it could stamp itself.
#![expect(
    unsafe_code,
    reason = "threads write disjoint rows of the same columns"
)]

mod run;
mod sweep;
mod walk;

use core::{ops::Range, sync::atomic::AtomicU32};

use bevy_ecs::{change_detection::Tick, entity::Entities, prelude::*};
use bevy_lineage_support::internal::ChangeWindow;
use bevy_transform::components::GlobalTransform;

pub(crate) use run::{Buffers, Run};

use crate::{
    access::TransformTables,
    spans::RowSet,
    views::{NO_VIEW, View},
};

/// The most children of one parent that a task takes at a time.
const CHILDREN_PER_TASK: usize = 1024;

/// An entity that takes part in propagation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row {
    pub(crate) view: u32,
    pub(crate) row: u32,
}

/// Some rows of one table.
struct Span {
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

/// Read access to the tables.
pub(crate) struct Tables<'w> {
    source: &'w TransformTables<'w>,
    entities: &'w Entities,
    views: Vec<View<'w>>,
    view_of_archetype: &'w [u32],
    now: Tick,
    window: ChangeWindow,
    /// Whether every row counts as changed.
    everything: bool,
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

    /// The children of an entity that may take no part.
    pub(crate) fn children_of_any(&self, entity: Entity) -> &'w [Entity] {
        self.source
            .children(entity)
            .map_or(&[], |children| children)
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
        // SAFETY: as in `global`: those phases need the `Run` that this borrows from.
        // `UnsafeCell<Tick>` has the layout of `Tick`.
        let ticks =
            unsafe { core::slice::from_raw_parts(cells.as_ptr().cast::<Tick>(), cells.len()) };
        let window = if in_this_run {
            ChangeWindow::new(Tick::new(self.now.get().wrapping_sub(1)), self.now)
        } else {
            self.window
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

    /// Writes a child's new value, and returns whether it counts as changed. So does a value that
    /// was added or written by someone else, which its children have not seen.
    #[inline(always)]
    fn store(&self, global: &mut GlobalTransform, value: GlobalTransform, old_tick: Tick) -> bool {
        let (old, new) = (global.affine(), value.affine());
        // One branch, where `==` has four that are hard to predict.
        let same = old.matrix3.x_axis.cmpeq(new.matrix3.x_axis)
            & old.matrix3.y_axis.cmpeq(new.matrix3.y_axis)
            & old.matrix3.z_axis.cmpeq(new.matrix3.z_axis)
            & old.translation.cmpeq(new.translation);
        if same.all() && !self.window.contains(old_tick) {
            return false;
        }
        *global = value;
        true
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
