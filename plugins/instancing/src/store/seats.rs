//! The slot and the content of each entity and swarm member.

pub(super) use bevy_lineage_spatial::internal::Owner;
use bevy_lineage_spatial::internal::{Cells, Content};
use bevy_lineage_support::internal::NONE;

/// An owner that is uploaded whatever its change ticks say.
#[derive(Clone, Copy)]
pub(super) struct Pending {
    pub(super) owner: Owner,
    /// The slot that has its last transform, or [`NONE`].
    pub(super) before: u32,
}

/// It is read for every mesh that moves, so it is kept to eight bytes.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    /// [`NONE`] if it has none.
    pub(super) slot: u32,
    /// The two highest bits tell whether the owner is [`Pending`], and whether it is hidden.
    content: u32,
}

impl Seat {
    const EMPTY: Self = Self {
        slot: NONE,
        content: 0,
    };
    const PENDING: u32 = 1 << 31;
    const HIDDEN: u32 = 1 << 30;
    const FLAGS: u32 = Self::PENDING | Self::HIDDEN;

    #[inline]
    pub(super) fn content(self) -> Content {
        Content(self.content & !Self::FLAGS)
    }

    pub(super) fn set_content(&mut self, content: Content) {
        self.content = self.content & Self::FLAGS | content.0;
    }

    #[inline]
    pub(super) fn is_pending(self) -> bool {
        self.content & Self::PENDING != 0
    }

    pub(super) fn set_pending(&mut self, is_pending: bool) {
        self.set_flag(Self::PENDING, is_pending);
    }

    #[inline]
    pub(super) fn is_shown(self) -> bool {
        self.content & Self::HIDDEN == 0
    }

    pub(super) fn set_shown(&mut self, is_shown: bool) {
        self.set_flag(Self::HIDDEN, !is_shown);
    }

    fn set_flag(&mut self, flag: u32, is_set: bool) {
        self.content = self.content & !flag | if is_set { flag } else { 0 };
    }

    /// Whether a change of the owner's has to be uploaded by itself.
    #[inline]
    pub(super) fn is_settled(self) -> bool {
        self.slot != NONE && !self.is_pending()
    }

    #[inline]
    pub(super) fn at(seats: &[Self], index: u32) -> Self {
        seats.get(index as usize).copied().unwrap_or(Self::EMPTY)
    }
}

/// By the source of an [`Owner`], and then by its index.
#[derive(Default)]
pub(super) struct Seats(Vec<Vec<Seat>>);

impl Seats {
    pub(super) fn of_source(&self, source: u32) -> &[Seat] {
        self.0.get(source as usize).map_or(&[], Vec::as_slice)
    }

    #[inline]
    pub(super) fn get(&self, owner: Owner) -> Seat {
        Seat::at(self.of_source(owner.source), owner.index)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, owner: Owner) -> &mut Seat {
        let (source, index) = (owner.source as usize, owner.index as usize);
        if self.0.len() <= source {
            self.0.resize(source + 1, Vec::new());
        }
        let seats = &mut self.0[source];
        if seats.len() <= index {
            seats.resize(index + 1, Seat::EMPTY);
        }
        &mut seats[index]
    }

    pub(super) fn vacate(&mut self, owner: Owner, cells: &mut Cells) {
        let slot = self.get(owner).slot;
        if slot != NONE {
            cells.vacate(slot);
            *self.get_mut(owner) = Seat::EMPTY;
        }
    }

    /// Vacates the seats of a source from the index `count` on.
    pub(super) fn truncate(&mut self, source: u32, count: usize, cells: &mut Cells) {
        if let Some(seats) = self.0.get_mut(source as usize) {
            let gone = seats.drain(count.min(seats.len())..);
            gone.for_each(|seat| cells.vacate(seat.slot));
            seats.shrink_to(count * 4);
        }
    }
}
