//! Orders meshes so that each 64 in a row are near each other.
//!
//! It halves the list again and again along its longest side, as a k-d tree would. Splitting at the
//! median makes every cell full, and takes the same time for any scale and any outlier.

use bevy_lineage_support::internal::for_each_parallel;
use bevy_math::{Vec3A, bounding::Aabb3d};

use crate::cells::{CELL, Cells, Lot};

/// The longest side is judged by about this many items.
const SAMPLE: usize = 32;
/// The most items that one thread takes at a time.
const PIECE: usize = 1 << 14;

/// Kinds never share a cell, since one would spoil the box of the other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Still,
    Moving,
    Unbounded,
}

#[derive(Clone, Copy)]
pub struct Item {
    min: [f32; 3],
    max: [f32; 3],
    index: u32,
    pub kind: Kind,
}

impl Item {
    pub fn new(bounds: Aabb3d, kind: Kind, index: usize) -> Self {
        Self {
            min: bounds.min.into(),
            max: bounds.max.into(),
            index: index as u32,
            kind,
        }
    }

    pub fn index(&self) -> usize {
        self.index as usize
    }

    pub fn is_moving(&self) -> bool {
        self.kind == Kind::Moving
    }

    pub fn bounds(&self) -> Aabb3d {
        Aabb3d {
            min: self.min.into(),
            max: self.max.into(),
        }
    }
}

/// Clusters items into new cells, and calls `occupy` with each and its cell. `old_size` is the size
/// class of the cells which they come from, or `None` for newcomers.
pub fn fill_cells(
    cells: &mut Cells,
    items: &mut [Item],
    old_size: Option<i32>,
    mut occupy: impl FnMut(&mut Cells, u32, &Item),
) {
    sort_into_cells(items);
    let (lot, kinds) = (cells.new_lot(), items.chunk_by(|a, b| a.kind == b.kind));
    for items in kinds.flat_map(|kind| kind.chunks(CELL)) {
        // A few newcomers share a cell with those of the next frames.
        if old_size.is_none() && items.len() < CELL && items[0].kind != Kind::Unbounded {
            for item in items {
                let cell = cells.open_cell();
                occupy(cells, cell, item);
            }
        } else {
            let cell = cells.add_cell();
            items.iter().for_each(|item| occupy(cells, cell, item));
            cells.close(cell, lot, old_size.unwrap_or(Lot::ANY_SIZE));
        }
    }
}

/// Sorts by kind, and each kind into cells.
pub fn sort_into_cells(items: &mut [Item]) {
    items.sort_unstable_by_key(|item| item.kind);
    let parallel = items.len() > PIECE;
    let mut pieces = Vec::new();
    for kind in items.chunk_by_mut(|a, b| a.kind == b.kind) {
        divide(kind, PIECE, &mut |piece| pieces.push(piece));
    }
    for_each_parallel(
        pieces.into_iter(),
        &mut Vec::new(),
        parallel,
        |piece, (): &mut ()| {
            divide(piece, CELL, &mut |_| {});
        },
    );
}

/// Splits between whole cells until no piece has more than `limit` items.
fn divide<'a>(items: &'a mut [Item], limit: usize, found: &mut impl FnMut(&'a mut [Item])) {
    if items.len() <= limit {
        return found(items);
    }
    let middle = halve(items, CELL);
    let (first, second) = items.split_at_mut(middle);
    divide(first, limit, found);
    divide(second, limit, found);
}

/// Orders items along their longest side, as far as to tell two halves. Returns the length of the
/// first, which is a multiple of `unit`. There must be more items than that.
pub fn halve(items: &mut [Item], unit: usize) -> usize {
    let sample = items.iter().step_by(items.len() / SAMPLE);
    let (low, high) = sample.fold((Vec3A::MAX, Vec3A::MIN), |(low, high), item| {
        let center = Vec3A::from(item.min) + Vec3A::from(item.max);
        (low.min(center), high.max(center))
    });
    let (axis, middle) = (
        (high - low).max_position(),
        (items.len() / 2).next_multiple_of(unit),
    );
    let center = |item: &Item| item.min[axis] + item.max[axis];
    items.select_nth_unstable_by(middle, |a, b| center(a).total_cmp(&center(b)));
    middle
}
