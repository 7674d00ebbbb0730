//! The true depth of entities, and the check of their markers against it.
//!
//! Reparenting an entity changes the depth of its whole subtree, and no hook tells the descendants.
//! So each reparented entity is logged, and is checked here before a run trusts any marker.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::Attachment;
use bevy_lineage_support::internal::reset;

use crate::rows::{Row, Tables};

const UNKNOWN: u32 = 0;
/// Transforms do not reach it: an ancestor is disabled, has no transform or is its own ancestor.
const CUT_OFF: u32 = 1;
const FIRST_DEPTH: u32 = 2;

/// Remembers the depth of every ancestor that it climbs past, for one run.
#[derive(Default)]
pub(crate) struct Depths {
    /// Indexed by entity index.
    known: Vec<u32>,
    /// The indices in `known` that are not `UNKNOWN`.
    touched: Vec<u32>,
    /// The row that was asked for last, its parent, and the state of that parent.
    last: Option<(Entity, Entity, u32)>,
}

impl Depths {
    pub(crate) fn forget(&mut self) {
        for index in self.touched.drain(..) {
            self.known[index as usize] = UNKNOWN;
        }
        self.last = None;
    }

    /// The depth of a row, or `None` if transforms do not reach it. No marker is trusted.
    #[inline]
    pub(crate) fn of(&mut self, tables: &Tables, at: Row) -> Option<usize> {
        let Some(parent) = tables.parent(at) else {
            return Some(0);
        };
        let state = match self.last {
            Some((_, last_parent, state)) if last_parent == parent => state,
            Some((last, _, state @ FIRST_DEPTH..)) if last == parent => state + 1,
            _ => self.climb(tables, parent),
        };
        self.last = Some((tables.view(at).entities[at.row as usize], parent, state));
        state
            .checked_sub(FIRST_DEPTH)
            .map(|above| above as usize + 1)
    }

    fn climb(&mut self, tables: &Tables, start: Entity) -> u32 {
        let first = self.touched.len();
        let mut entity = start;
        // The state of the last entity climbed.
        let mut state = loop {
            let index = entity.index_u32();
            match self.known.get(index as usize).copied().unwrap_or(UNKNOWN) {
                UNKNOWN => {}
                CUT_OFF => return CUT_OFF,
                known if entity == start => return known,
                known => break known + 1,
            }
            let Some(at) = tables.locate(entity) else {
                return CUT_OFF;
            };
            if self.known.len() <= index as usize {
                self.known.resize(index as usize + 1, UNKNOWN);
            }
            // Until the root is found. A cycle runs into this and stays cut off.
            self.known[index as usize] = CUT_OFF;
            self.touched.push(index);
            match tables.parent(at) {
                Some(parent) => entity = parent,
                None => break FIRST_DEPTH,
            }
        };
        for &index in self.touched[first..].iter().rev() {
            self.known[index as usize] = state;
            state += 1;
        }
        state - 1
    }

    /// Empties the log of the moves in the hierarchy. It adds the entities that have moved, and
    /// their descendants, to `displaced`, and returns the depth markers that are no longer true.
    pub(crate) fn check(
        &mut self,
        tables: &Tables,
        log: &mut Vec<Attachment>,
        displaced: &mut Vec<Entity>,
    ) -> Vec<(Entity, ComponentId)> {
        let (mut stale, mut opened, mut next) = (Vec::new(), EntityHashSet::new(), 0);
        while let Some(&Attachment {
            entity,
            had_children,
        }) = log.get(next)
        {
            next += 1;
            let at = tables.locate(entity);
            let children = match at {
                _ if !had_children => &[],
                Some(at) => tables.children(at),
                None => tables.children_of_any(entity),
            };
            if !children.is_empty() && opened.insert(entity) {
                log.extend(children.iter().map(|&entity| Attachment {
                    entity,
                    had_children: true,
                }));
            }
            // An entity that takes no part keeps its marker, and is checked when it returns.
            let Some(at) = at else {
                continue;
            };
            let view = tables.view(at);
            if let Some(marker) = view.depth_marker
                && (view.child_of.is_none() || view.level != self.of(tables, at))
            {
                stale.push((entity, marker));
            }
            displaced.push(entity);
        }
        reset(log);
        self.forget();
        stale
    }
}
