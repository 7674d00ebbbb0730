//! What the looks have done to an entity, for the crates that are built without them too.

use bevy_ecs::prelude::*;

#[cfg(feature = "looks")]
use crate::look::{Loan, Opened, Overlaid};

/// Whether it is unfolded only because its meshes are asked for.
#[inline]
pub fn is_opened(_entity: EntityRef) -> bool {
    #[cfg(feature = "looks")]
    return _entity.contains::<Opened>();
    #[cfg(not(feature = "looks"))]
    false
}

/// Whether some of its components are lent or handed down to it.
#[inline]
pub fn has_imposed_look(_entity: EntityRef) -> bool {
    #[cfg(feature = "looks")]
    return _entity.contains::<Loan>() || _entity.contains::<Overlaid>();
    #[cfg(not(feature = "looks"))]
    false
}
