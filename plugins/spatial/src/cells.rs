//! The cells: which of their slots are taken, by whom, and the box around each.

pub(crate) mod cluster;
mod content;
pub(crate) mod sweep;
pub(crate) mod tidy;

use alloc::collections::BTreeSet;

use bevy_lineage_model::internal::boxes::{self, NOWHERE, longest_side, merge, size_class};
use bevy_lineage_support::internal::set_bits;
use bevy_math::{Affine3A, Vec3A, bounding::Aabb3d};

pub use content::Content;

/// The slots in a cell. One workgroup culls them, and one `u64` tells which are taken.
pub const CELL: usize = 64;
/// The cells in a *block*, which has a box of its own. Cells that were made together lie together.
pub const BLOCK: usize = 32;
/// A cell whose box has grown by this factor no longer belongs with those made with it.
const LOOSE: f32 = 3.0;

/// Whose a slot is.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    /// [`Self::ENTITIES`], or one more than the id of a swarm.
    pub source: u32,
    /// The index of the entity, or of the member.
    pub index: u32,
}

impl Owner {
    pub const ENTITIES: u32 = 0;

    pub fn entity(index: u32) -> Self {
        Self {
            source: Self::ENTITIES,
            index,
        }
    }
}

/// Names the cells that were clustered together, and so hardly overlap.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lot(u64);

impl Lot {
    /// For a cell that clustering cannot make smaller, or that is still being filled.
    pub const SETTLED: Self = Self(0);
    /// A size class that every cell is smaller than.
    pub const ANY_SIZE: i32 = i32::MAX;
}

#[derive(Clone, Copy, Default)]
struct Cell {
    taken: u64,
    /// The slots that are taken and not hidden.
    shown: u64,
    /// The slots that are taken by a model.
    models: u64,
    /// The slots whose places the CPU keeps.
    placed: u64,
    grain: Grain,
    lot: Lot,
    /// The longest side of its box when it got its lot.
    size: f32,
}

/// What the renderer knows of the slots of a cell that have levels of detail. Its numbers only grow.
#[derive(Clone, Copy, Default)]
pub struct Grain {
    /// The most that one is shrunk, and the most that one is enlarged. They are zero if there is none.
    pub shrinking: f32,
    pub stretch: f32,
    /// The slots that may be thinned out from afar, and the longest side of any.
    pub thinned: u64,
    pub size: f32,
}

impl Grain {
    #[inline]
    pub fn holds(&self, other: &Self) -> bool {
        (self.shrinking >= other.shrinking)
            & (self.stretch >= other.stretch)
            & (self.size >= other.size)
            & (other.thinned & !self.thinned == 0)
    }
}

/// A cell that may have something to show.
pub struct ShownCell<'a> {
    pub index: u32,
    pub bounds: &'a Aabb3d,
    /// One bit for each slot that is taken and not hidden.
    pub shown: u64,
    /// One for each slot that is taken by a model, hidden or not.
    pub models: u64,
    pub contents: &'a [Content; CELL],
    /// One for each slot that has an entry in `places`: large models, and what may be sorted.
    pub placed: u64,
    pub places: Option<&'a [Affine3A; CELL]>,
    pub grain: &'a Grain,
}

impl ShownCell<'_> {
    /// Splits some of the slots that have models by their model.
    #[inline]
    pub fn by_model(&self, mut slots: u64) -> impl Iterator<Item = (u32, u64)> {
        core::iter::from_fn(move || {
            let first = *self.contents.get(slots.trailing_zeros() as usize)?;
            let is_same = |(bit, &content)| u64::from(content == first) << bit;
            let same = slots & self.contents.iter().enumerate().map(is_same).sum::<u64>();
            slots &= !same;
            Some((first.model()?, same))
        })
    }
}

pub struct Block<'a> {
    pub index: usize,
    pub bounds: &'a Aabb3d,
    /// It changes whenever what is shown in the block's slots does.
    pub version: u64,
    all: &'a Cells,
}

impl<'a> Block<'a> {
    pub fn cells(&self) -> impl Iterator<Item = ShownCell<'a>> + use<'a> {
        let all = self.all;
        let indices = self.index * BLOCK..all.cells.len().min((self.index + 1) * BLOCK);
        let cells = indices.map(|index| all.cell(index));
        cells.filter(|cell| cell.shown | cell.models != 0)
    }
}

#[derive(Default)]
pub struct Cells {
    cells: Vec<Cell>,
    /// Indexed by cell. They are read for every mesh that moves, so they are kept apart.
    boxes: Vec<Aabb3d>,
    contents: Vec<[Content; CELL]>,
    places: Vec<Option<Box<[Affine3A; CELL]>>>,
    owners: Vec<[Owner; CELL]>,
    blocks: Vec<Aabb3d>,
    /// Indexed by block: the number of the last edit of its slots. It never gets shorter.
    versions: Vec<u64>,
    edits: u64,
    stale_blocks: Vec<u32>,
    free: BTreeSet<u32>,
    /// Cells that have become empty, and are not free yet.
    emptied: Vec<u32>,
    /// The cell that takes newcomers who come in small numbers.
    open: Option<u32>,
    /// Whether new cells go to the end, and so lie together.
    pub appends: bool,
    lots: u64,
    live: usize,
}

impl Cells {
    /// One more than the highest cell in use.
    pub fn len(&self) -> u32 {
        self.cells.len() as u32
    }

    /// The number of slots that are taken.
    pub fn live(&self) -> usize {
        self.live
    }

    pub fn blocks(&self) -> impl ExactSizeIterator<Item = Block<'_>> {
        (0..self.blocks.len()).map(|index| self.block(index))
    }

    #[inline]
    pub fn block(&self, index: usize) -> Block<'_> {
        Block {
            index,
            bounds: &self.blocks[index],
            version: self.versions[index],
            all: self,
        }
    }

    #[inline]
    pub fn cell(&self, index: usize) -> ShownCell<'_> {
        ShownCell {
            index: index as u32,
            bounds: &self.boxes[index],
            shown: self.cells[index].shown,
            models: self.cells[index].models,
            contents: &self.contents[index],
            placed: self.cells[index].placed,
            places: self.places[index].as_deref(),
            grain: &self.cells[index].grain,
        }
    }

    #[inline]
    fn note_edit(&mut self, slot: u32) {
        self.edits += 1;
        self.versions[slot as usize / (BLOCK * CELL)] = self.edits;
    }

    pub fn boxes(&self) -> &[Aabb3d] {
        &self.boxes
    }

    pub fn lot_of(&self, cell: u32) -> Lot {
        (self.cells.get(cell as usize)).map_or(Lot::SETTLED, |cell| cell.lot)
    }

    /// Tells whether any cell has got another lot since it last had this value.
    pub fn lots_made(&self) -> u64 {
        self.lots
    }

    pub fn taken_in(&self, cell: u32) -> usize {
        self.cells[cell as usize].taken.count_ones() as usize
    }

    pub fn free_cells(&self) -> impl Iterator<Item = u32> {
        self.free.iter().copied()
    }

    pub fn slots_of(&self, cell: u32) -> impl Iterator<Item = u32> + use<> {
        set_bits(self.cells[cell as usize].taken).map(move |bit| cell * CELL as u32 + bit as u32)
    }

    pub fn owner_of(&self, slot: u32) -> Owner {
        self.owners.as_flattened()[slot as usize]
    }

    pub fn content_of(&self, slot: u32) -> Content {
        self.contents.as_flattened()[slot as usize]
    }

    pub fn has_models(&self, cell: u32) -> bool {
        self.cells[cell as usize].models != 0
    }

    #[inline]
    pub fn set_content(&mut self, slot: u32, content: Content) {
        self.contents.as_flattened_mut()[slot as usize] = content;
        let (cell, bit) = (&mut self.cells[slot as usize / CELL], slot as usize % CELL);
        cell.models = cell.models & !(1 << bit) | u64::from(content.model().is_some()) << bit;
        cell.placed &= !(1 << bit);
        cell.grain.thinned &= !(1 << bit);
        self.note_edit(slot);
    }

    /// Keeps a slot out of every view, because the GPU has not got its contents.
    pub fn blank(&mut self, slot: u32) {
        self.cells[slot as usize / CELL].models &= !(1 << (slot as usize % CELL));
        self.set_shown(slot, false);
    }

    pub fn set_place(&mut self, slot: u32, place: Affine3A) {
        let places = &mut self.places[slot as usize / CELL];
        places.get_or_insert_with(|| Box::new([place; CELL]))[slot as usize % CELL] = place;
        self.cells[slot as usize / CELL].placed |= 1 << (slot as usize % CELL);
    }

    pub fn forget_place(&mut self, slot: u32) {
        let cell = &mut self.cells[slot as usize / CELL];
        cell.placed &= !(1 << (slot as usize % CELL));
        if cell.placed == 0 {
            self.places[slot as usize / CELL] = None;
        }
    }

    #[inline]
    pub fn grain_around(&self, slot: u32) -> &Grain {
        &self.cells[slot as usize / CELL].grain
    }

    /// Takes in the grain of one slot.
    pub fn add_grain(&mut self, slot: u32, own: Grain) {
        let grain = &mut self.cells[slot as usize / CELL].grain;
        *grain = Grain {
            shrinking: grain.shrinking.max(own.shrinking),
            stretch: grain.stretch.max(own.stretch),
            thinned: grain.thinned & !(1 << (slot as usize % CELL)) | own.thinned,
            size: grain.size.max(own.size),
        };
    }

    pub fn set_shown(&mut self, slot: u32, is_shown: bool) {
        let (cell, bit) = (&mut self.cells[slot as usize / CELL], slot as usize % CELL);
        cell.shown = cell.shown & !(1 << bit) | u64::from(is_shown) << bit;
        self.note_edit(slot);
    }

    pub fn new_lot(&mut self) -> Lot {
        self.lots += 1;
        Lot(self.lots)
    }

    /// An empty cell, the lowest that there is, which lets the buffers shrink.
    pub fn add_cell(&mut self) -> u32 {
        let free = (!self.appends).then(|| self.free.pop_first()).flatten();
        let cell = free.unwrap_or_else(|| {
            self.cells.push(Cell::default());
            self.boxes.push(NOWHERE);
            self.contents.push([Content::of_group(0); CELL]);
            self.places.push(None);
            self.owners.push([Owner::default(); CELL]);
            let blocks = self.cells.len().div_ceil(BLOCK);
            self.versions.resize(self.versions.len().max(blocks), 0);
            self.len() - 1
        });
        self.mark_stale(cell);
        cell
    }

    /// A cell with a free slot for a newcomer.
    pub fn open_cell(&mut self) -> u32 {
        if self.open.is_some_and(|open| self.taken_in(open) == CELL) {
            self.close_open();
        }
        let open = self.open.unwrap_or_else(|| self.add_cell());
        self.mark_stale(open);
        *self.open.insert(open)
    }

    fn close_open(&mut self) {
        if let Some(open) = self.open.take() {
            let lot = self.new_lot();
            self.close(open, lot, Lot::ANY_SIZE);
        }
    }

    /// Takes a free slot of a cell, and returns it.
    #[inline]
    pub fn occupy(&mut self, cell: u32, owner: Owner, bounds: Aabb3d) -> u32 {
        let index = cell as usize;
        let bit = self.cells[index].taken.trailing_ones() as usize;
        self.cells[index].taken |= 1 << bit;
        self.cells[index].shown |= 1 << bit;
        self.boxes[index] = merge(&self.boxes[index], &bounds);
        self.owners[index][bit] = owner;
        self.live += 1;
        (index * CELL + bit) as u32
    }

    /// Gives a cell its lot, unless it is no smaller than the cells that its meshes come from.
    pub fn close(&mut self, cell: u32, lot: Lot, old_size: i32) {
        let (cell, bounds) = (&mut self.cells[cell as usize], &self.boxes[cell as usize]);
        let has_shrunk = size_class(bounds) < old_size;
        cell.lot = if has_shrunk { lot } else { Lot::SETTLED };
        cell.size = longest_side(bounds);
    }

    /// Frees a slot. The GPU need not hear of it, since a view lists only the slots that are taken.
    pub fn vacate(&mut self, slot: u32) {
        self.note_edit(slot);
        let index = slot / CELL as u32;
        let cell = &mut self.cells[index as usize];
        cell.taken &= !(1 << (slot as usize % CELL));
        cell.shown &= cell.taken;
        cell.models &= cell.taken;
        cell.placed &= cell.taken;
        self.live -= 1;
        if cell.taken == 0 {
            self.open.take_if(|open| *open == index);
            self.emptied.push(index);
        }
    }

    /// Frees a slot whose old contents the upload will still read.
    pub fn leave_behind(&mut self, slot: u32) {
        if self.open == Some(slot / CELL as u32) {
            self.close_open();
        }
        self.vacate(slot);
    }

    /// Makes a cell's box hold a mesh that has moved out of it.
    pub fn widen(&mut self, cell: u32, bounds: Aabb3d) {
        let index = cell as usize;
        let (old, size) = (self.boxes[index], self.cells[index].size);
        if boxes::holds(&old, &bounds) {
            return;
        }
        // What has moved this way will likely move further.
        let margin = Vec3A::splat(size / 8.0);
        self.boxes[index] = boxes::finite(Aabb3d {
            min: Vec3A::select(bounds.min.cmplt(old.min), bounds.min - margin, old.min),
            max: Vec3A::select(bounds.max.cmpgt(old.max), bounds.max + margin, old.max),
        });
        self.mark_stale(cell);
        if longest_side(&self.boxes[index]) > size * LOOSE && self.open != Some(cell) {
            let lot = self.new_lot();
            self.close(cell, lot, Lot::ANY_SIZE);
        }
    }

    /// Lets the cells that have become empty be used again.
    pub fn reclaim(&mut self) {
        while let Some(cell) = self.emptied.pop() {
            (self.cells[cell as usize], self.boxes[cell as usize]) = (Cell::default(), NOWHERE);
            self.places[cell as usize] = None;
            self.free.insert(cell);
            self.mark_stale(cell);
        }
        let mut count = self.cells.len();
        while self
            .free
            .last()
            .is_some_and(|&last| last as usize + 1 == count)
        {
            self.free.pop_last();
            count -= 1;
        }
        shorten(&mut self.cells, count);
        shorten(&mut self.boxes, count);
        shorten(&mut self.contents, count);
        shorten(&mut self.places, count);
        shorten(&mut self.owners, count);
    }

    fn mark_stale(&mut self, cell: u32) {
        let block = cell / BLOCK as u32;
        if self.stale_blocks.last() != Some(&block) {
            self.stale_blocks.push(block);
        }
    }

    pub fn refit_blocks(&mut self) {
        (self.blocks).resize(self.cells.len().div_ceil(BLOCK), NOWHERE);
        self.stale_blocks.sort_unstable();
        self.stale_blocks.dedup();
        for block in self.stale_blocks.drain(..) {
            if let Some(boxes) = self.boxes.chunks(BLOCK).nth(block as usize) {
                self.blocks[block as usize] = (boxes.iter()).fold(NOWHERE, |a, b| merge(&a, b));
            }
        }
    }
}

fn shorten<T>(list: &mut Vec<T>, count: usize) {
    list.truncate(count);
    if list.capacity() > count * 4 {
        list.shrink_to(count * 2);
    }
}
