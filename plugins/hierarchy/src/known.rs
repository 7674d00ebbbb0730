//! The components that the observers ask about for every child in the app.

use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::Known;

use crate::GroupedChildren;

/// The id of `ChildOf`.
pub static CHILD_OF: Known<ChildOf> = Known::new();
/// The id of `Children`.
pub static CHILDREN: Known<Children> = Known::new();
pub(crate) static GROUPED: Known<GroupedChildren> = Known::new();
pub(crate) static NAME: Known<Name> = Known::new();
