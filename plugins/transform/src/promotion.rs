//! Gives depth markers to plain entities that keep moving.
//!
//! A marker costs a move to another table, so entities that stand still never get one.
//!
//! The old table would not shrink either. Instances need no move, since they are spawned into their
//! final table.

use bevy_ecs::{prelude::*, storage::TableId};
use bevy_lineage_groups::{GroupSettings, internal::mark};
use bevy_lineage_hierarchy::internal::{MAX_MARKED_DEPTH, depth_marker};

use crate::{compat::has_own_layout, depths::Depths, rows::Run};

/// A table's rows are marked after this many busy runs in a row.
const BUSY_RUNS: i32 = 4;
/// After a table had nothing to mark, it is left alone for this many runs.
const PAUSE: i32 = 256;
/// The most entities that are marked in one run, so that no frame hitches.
const PER_RUN: usize = 4096;
/// A table of plain entities is worth less than a group's, which saves more than a few lookups.
const GROUPS_PER_TABLE: usize = 4;

#[derive(Default)]
pub(crate) struct Promotion {
    /// Indexed by table id. Negative during a pause.
    busy_runs: Vec<i32>,
    /// The entities to mark before the next run, with their table and their depth.
    chosen: Vec<(TableId, usize, Vec<Entity>)>,
}

impl Promotion {
    pub(crate) fn min_rows(settings: GroupSettings) -> usize {
        (settings.min_group_size.saturating_mul(GROUPS_PER_TABLE)).max(1)
    }

    pub(crate) fn has_chosen(&self) -> bool {
        !self.chosen.is_empty()
    }

    /// Picks the entities to mark, from what a run had to do one by one.
    pub(crate) fn choose(&mut self, run: &Run, depths: &mut Depths, min_rows: usize) {
        let mut budget = PER_RUN;
        for (index, view) in (0..).zip(run.tables.views()) {
            if view.child_of.is_none() || view.depth_marker.is_some() {
                continue;
            }
            let table = view.id.as_usize();
            if self.busy_runs.len() <= table {
                self.busy_runs.resize(table + 1, 0);
            }
            let runs = &mut self.busy_runs[table];
            let busy = run.reached(index as usize) >= min_rows;
            *runs = if busy || *runs < 0 {
                runs.saturating_add(1)
            } else {
                0
            };
            if *runs < BUSY_RUNS || budget == 0 {
                continue;
            }

            let mut by_depth = vec![Vec::new(); MAX_MARKED_DEPTH + 1];
            for at in run.tables.written(index, true) {
                if let Some(entities) = depths
                    .of(&run.tables, at)
                    .and_then(|depth| by_depth.get_mut(depth))
                {
                    entities.push(view.entities[at.row as usize]);
                    if entities.len() >= budget.max(min_rows) {
                        break;
                    }
                }
            }
            let worthwhile = by_depth.into_iter().enumerate();
            for (depth, entities) in worthwhile.filter(|(_, entities)| entities.len() >= min_rows) {
                if budget > 0 {
                    budget = budget.saturating_sub(entities.len());
                    self.chosen.push((view.id, depth, entities));
                }
            }
            // Lifted again by `apply`, if any entity does get a marker.
            *runs = -PAUSE;
        }
    }

    pub(crate) fn apply(&mut self, world: &mut World) {
        if self.chosen.is_empty() {
            return;
        }
        for (table, depth, mut entities) in self.chosen.drain(..) {
            // One that has left the table may have a marker by now.
            entities.retain(|&it| {
                world
                    .entities()
                    .get_spawned(it)
                    .is_ok_and(|at| at.table_id == table)
            });
            let Some(first) = entities.first().map(|&first| world.entity(first)) else {
                continue;
            };
            // UI nodes of equal z stack in query order, which a move would change.
            if has_own_layout(world, first) {
                continue;
            }
            if let Some(marker) = depth_marker(world, depth)
                && entities
                    .into_iter()
                    .all(|entity| mark(world, entity, marker))
                && let Some(runs) = self.busy_runs.get_mut(table.as_usize())
            {
                *runs = BUSY_RUNS;
            }
        }
    }
}
