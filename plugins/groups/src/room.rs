//! Keeps the memory of the markers' tables level.
//!
//! Bevy never shrinks a table, so a marker's table stays as large as the largest group that has
//! ever had it. If groups come and go and each takes any marker, all those tables end up large.
//!
//! So each table has a *room*: the rows that it may hold. Tables of entities with the same
//! components draw their rooms from one budget, which is an eighth more than the most rows that
//! they have ever held at one time. A new group gets the spare marker whose room suits it best. An
//! entity for which there is no room stays unmarked, in a table that all such entities share.

use core::cmp::Reverse;

use bevy_ecs::component::ComponentId;
use bevy_platform::collections::HashMap;

/// The rows that a budget has on top, so that a small game never runs into it.
const FREE_ROWS: usize = 2048;
/// A room is too good for a group that is this many times smaller.
const MOST_SLACK: usize = 8;
/// A room of this size is not too good for any group.
const SMALL_ROOM: usize = 256;

/// Tells groups apart whose entities have other components, and so could not use each other's
/// tables. Any hash of those components will do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Kind(pub u64);

/// The rows that have the same markers of a parent and of a base, and at least one of the two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    pub(crate) parent: Option<ComponentId>,
    pub(crate) base: Option<ComponentId>,
    pub(crate) kind: Kind,
}

#[derive(Default)]
struct Room {
    rows: usize,
    /// At least this many of them are empty. It saves counting for each arrival.
    vacant: usize,
}

#[derive(Default)]
struct Budget {
    splits: Vec<Split>,
    /// The sum of their rooms.
    granted: usize,
    /// What `granted` was when the rows were last counted.
    granted_at_count: usize,
    /// The most rows that they have been seen to hold at one time.
    peak: usize,
    /// The arrivals to turn away before all the rows are counted again.
    patience: usize,
}

impl Budget {
    fn allows(&self, more: usize) -> bool {
        self.granted.saturating_add(more) <= self.peak.saturating_add(self.peak / 8 + FREE_ROWS)
    }
}

#[derive(Default)]
pub(crate) struct Rooms {
    rooms: HashMap<Split, Room>,
    budgets: HashMap<Kind, Budget>,
    /// Each marker's largest room, of whatever kind. A room of two markers is the parent's.
    largest: HashMap<ComponentId, usize>,
    /// The markers that are the base's in a room of two, with its kind.
    under_parents: HashMap<ComponentId, Kind>,
}

impl Rooms {
    pub(crate) fn size(&self, split: Split) -> usize {
        self.rooms.get(&split).map_or(0, |room| room.rows)
    }

    /// Whether a room is known to have space for `arriving` rows.
    pub(crate) fn has_space(&self, split: Split, arriving: usize) -> bool {
        (self.rooms.get(&split)).is_some_and(|room| room.vacant >= arriving)
    }

    /// Makes space for `arriving` rows, if the budget allows. `expected` are all the rows of this
    /// kind that are on their way, and `count` tells how many a split holds now.
    pub(crate) fn admit(
        &mut self,
        split: Split,
        arriving: usize,
        expected: usize,
        count: impl Fn(Split) -> usize,
    ) -> bool {
        if let Some(room) = self.rooms.get_mut(&split)
            && let Some(vacant) = room.vacant.checked_sub(arriving)
        {
            room.vacant = vacant;
            return true;
        }
        let budget = self.budgets.entry(split.kind).or_default();
        let room = self.rooms.entry(split).or_insert_with(|| {
            budget.splits.push(split);
            Room::default()
        });
        let needed = count(split).saturating_add(arriving);
        if needed > room.rows {
            let more = (needed - room.rows).max(room.rows / 16);
            budget.patience = budget.patience.saturating_sub(arriving);
            let has_grown =
                budget.granted.saturating_add(more) - budget.granted_at_count > budget.granted / 32;
            if budget.patience == 0 && (has_grown || !budget.allows(more)) {
                budget.granted_at_count = budget.granted;
                let held: usize = budget.splits.iter().map(|&split| count(split)).sum();
                budget.peak = budget.peak.max(held.saturating_add(expected));
                if !budget.allows(more) {
                    budget.patience = budget.splits.len();
                }
            }
            if !budget.allows(more) {
                return false;
            }
            room.rows = room.rows.saturating_add(more);
            budget.granted = budget.granted.saturating_add(more);
            if let (Some(_), Some(base)) = (split.parent, split.base) {
                self.under_parents.insert(base, split.kind);
            }
            if let Some(marker) = split.parent.or(split.base) {
                let largest = self.largest.entry(marker).or_default();
                *largest = room.rows.max(*largest);
            }
        }
        room.vacant = room.rows - needed;
        true
    }

    /// The index of the one of `spare` that suits a group of `size` best: the smallest room that
    /// holds it, or else the largest. A marker that other entities or a much larger group will want
    /// is left alone, unless the group is `in_need`.
    pub(crate) fn best_fit(
        &self,
        spare: impl Iterator<Item = (ComponentId, Split)>,
        size: usize,
        in_need: bool,
    ) -> Option<usize> {
        let rooms = spare.enumerate().filter_map(|(index, (marker, split))| {
            let room = self.size(split);
            let largest = self.largest.get(&marker).copied().unwrap_or(0);
            let is_fair = room > 0 && (in_need || largest <= size.saturating_mul(MOST_SLACK));
            // The rooms that it shares with parents are of use only while it stands for such a
            // base.
            let shared = self.under_parents.get(&marker);
            let stays_base =
                shared.is_none_or(|&kind| split.parent.is_none() && split.kind == kind);
            // Among equals, the marker freed last is the likeliest to have the right archetypes.
            let rank = (
                room < size,
                room.abs_diff(size),
                shared.is_none(),
                Reverse(index),
            );
            (stays_base && (largest <= SMALL_ROOM || is_fair)).then_some((rank, index))
        });
        rooms.min().map(|(_, index)| index)
    }
}
