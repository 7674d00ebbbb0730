//! Which rows of a span are shown, and whether any of those has changed since the last frame.
//!
//! A row is tested again only if one of its components has changed, another entity has taken its
//! place in the table, or a camera has left its margin.

use core::ops::Range;

use bevy_camera::visibility::InheritedVisibility;
use bevy_ecs::{change_detection::Tick, component::ComponentId, prelude::*};
use bevy_lineage_model::{AtlasIndex, Glow, InstanceData, SpriteTint, Tint, internal::FromAbove};
use bevy_lineage_support::internal::{BLOCK, ChangeWindow, TableRef, set_bits};
use bevy_mesh::MeshTag;
use bevy_sprite::Anchor;
use bevy_transform::components::GlobalTransform;

use super::{sight::Sight, span::Span};
use crate::source::runs::{Home, Selection};

/// The components that a record is made from.
const COLUMNS: usize = 12;

/// What has been written in the home of some rows.
#[derive(Clone, Copy)]
pub(super) enum Writes<'w> {
    /// The ticks of each column of a table. Those without any change are left empty.
    Columns([&'w [Tick]; COLUMNS]),
    /// A swarm has one tick for all its members.
    Swarm(bool),
}

impl<'w> Writes<'w> {
    pub(super) fn in_table(world: &World, table: TableRef<'w>, window: ChangeWindow) -> Self {
        let ids: [Option<ComponentId>; COLUMNS] = [
            world.component_id::<GlobalTransform>(),
            world.component_id::<InheritedVisibility>(),
            world.component_id::<Anchor>(),
            world.component_id::<AtlasIndex>(),
            world.component_id::<SpriteTint>(),
            world.component_id::<MeshTag>(),
            world.component_id::<Tint>(),
            world.component_id::<FromAbove<Tint>>(),
            world.component_id::<InstanceData>(),
            world.component_id::<FromAbove<InstanceData>>(),
            world.component_id::<Glow>(),
            world.component_id::<FromAbove<Glow>>(),
        ];
        Self::Columns(ids.map(|id| {
            let ticks = id.and_then(|id| table.changed_ticks(id));
            // A column in which all moves is known by its first rows.
            let has_change = |ticks: &&[Tick]| ticks.chunks(1 << 12).any(|it| window.any(it));
            ticks.filter(has_change).unwrap_or_default()
        }))
    }
}

/// What one frame knows that all spans need.
pub(super) struct Now<'a> {
    pub(super) sight: &'a Sight,
    pub(super) window: ChangeWindow,
    pub(super) frame: usize,
}

/// A crowd that moves in full view is culled only in one of this many frames. That would cost as
/// much as drawing it, and find next to nothing.
const CROWD_FRAMES: usize = 16;

#[derive(Default)]
pub(super) struct Shown {
    /// The entity at each position. Empty for a swarm.
    entities: Vec<Entity>,
    len: usize,
    /// One for each position.
    bits: Vec<u64>,
    pub(super) count: usize,
    /// Whether the records of the last frame are of no more use.
    pub(super) has_changed: bool,
}

impl Shown {
    /// Whether so many rows are shown that it is quickest to draw them all.
    pub(super) fn is_dense(&self) -> bool {
        self.count * 2 > self.len
    }

    pub(super) fn positions(&self) -> impl Iterator<Item = usize> {
        let blocks = (0..).step_by(BLOCK).zip(&self.bits);
        blocks.flat_map(|(start, &bits)| set_bits(bits).map(move |bit| start + bit))
    }

    pub(super) fn update(&mut self, span: &Span, writes: Writes, now: &Now) {
        let (selection, was_dense) = (&span.selection, self.is_dense());
        let (len, old_len) = (selection.len(), self.len);
        let has_moved = now.sight.has_moved_for(span);
        let is_crowd = self.count * 8 > old_len * 7
            && !(now.frame + span.order).is_multiple_of(CROWD_FRAMES)
            && !has_moved
            && span.range.is_none();
        let (is_in_view, rows) = (now.sight.test_for(span.layers), &selection.rows);
        let are_all_drawn =
            || selection.picks.is_none() && span.faded().is_none() && rows.are_all_visible();
        let mut all_drawn = None;

        self.has_changed = false;
        self.bits.resize(len.div_ceil(BLOCK), 0);
        for block in 0..self.bits.len() {
            let positions = block * BLOCK..len.min((block + 1) * BLOCK);
            let all = u64::MAX >> (BLOCK - positions.len());
            let changed = self.find_changed(selection, writes, now.window, &positions) & all;
            let skips_culling = is_crowd && changed == all;
            let tested = if has_moved { all } else { changed };
            let (old, mut new) = (self.bits[block], self.bits[block] & all & !tested);
            if skips_culling && *all_drawn.get_or_insert_with(are_all_drawn) {
                new = all;
            } else {
                for bit in set_bits(tested) {
                    let row = selection.row(positions.start + bit);
                    let is_shown = rows.is_visible(row)
                        && span.faded().is_none_or(|faded| rows.fades(row) == faded)
                        && span.range.is_none_or(|range| {
                            (now.sight).is_within(range, rows.place(row).translation, span.layers)
                        })
                        && (skips_culling
                            || (span.reach_of(row))
                                .is_none_or(|reach| is_in_view(&rows.place(row), reach)));
                    new |= u64::from(is_shown) << bit;
                }
            }
            self.bits[block] = new;
            // A dense span has records for the rows that are out of view too.
            self.has_changed |= old != new || changed & if was_dense { all } else { new } != 0;
        }
        let count = self.bits.iter().map(|it| it.count_ones() as usize).sum();
        self.has_changed |= count != self.count || (was_dense && len != old_len);
        (self.len, self.count) = (len, count);
        self.has_changed |= self.is_dense() != was_dense;
        self.entities.truncate(len);
    }

    /// One bit for each of at most [`BLOCK`] positions. It remembers the entities that are there
    /// now.
    fn find_changed(
        &mut self,
        selection: &Selection,
        writes: Writes,
        window: ChangeWindow,
        positions: &Range<usize>,
    ) -> u64 {
        let (Home::Table(_, entities, first), Writes::Columns(columns)) = (selection.home, writes)
        else {
            let is_unchanged = matches!(writes, Writes::Swarm(false)) && positions.end <= self.len;
            return if is_unchanged { 0 } else { u64::MAX };
        };
        if self.entities.len() < positions.end {
            self.entities.resize(positions.end, Entity::PLACEHOLDER);
        }
        let known = &mut self.entities[positions.clone()];
        let columns = columns.into_iter().filter(|ticks| !ticks.is_empty());
        let row_at = |bit| first + selection.row(positions.start + bit);
        let mut changed = 0;
        if selection.picks.is_none() {
            let rows = row_at(0)..row_at(0) + positions.len();
            changed = columns.fold(0, |mask, ticks| mask | window.mask(&ticks[rows.clone()]));
            let pairs = known.iter().zip(&entities[rows]);
            // No early exit, so that the loop vectorises.
            if pairs.fold(0, |bits, (a, b)| bits | (a.to_bits() ^ b.to_bits())) == 0 {
                return changed;
            }
        } else {
            for ticks in columns {
                for bit in 0..positions.len() {
                    changed |= u64::from(window.contains(ticks[row_at(bit)])) << bit;
                }
            }
        }
        for (bit, known) in known.iter_mut().enumerate() {
            let entity = entities[row_at(bit)];
            changed |= u64::from(core::mem::replace(known, entity) != entity) << bit;
        }
        changed
    }
}
