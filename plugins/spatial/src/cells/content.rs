//! What a slot of the renderer shows. The index of searches has no use for it.

/// What an entity or a swarm's member shows: the mesh of a draw group, or a model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Content(pub u32);

impl Content {
    /// Set for a model. The two bits above it are left for flags.
    pub const MODEL: u32 = 1 << 29;

    pub const fn of_group(group: u32) -> Self {
        Self(group)
    }

    pub fn of_model(model: u32) -> Self {
        Self(model | Self::MODEL)
    }

    #[inline(always)]
    pub fn model(self) -> Option<u32> {
        (self.0 & Self::MODEL != 0).then_some(self.0 & !Self::MODEL)
    }

    #[inline(always)]
    pub fn group(self) -> Option<u32> {
        (self.0 & Self::MODEL == 0).then_some(self.0)
    }
}
