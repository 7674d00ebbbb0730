//! Reading instances from systems.

mod instance_groups;
mod parts;
mod plain_queries;
mod shared;

pub use instance_groups::InstanceGroups;
pub(crate) use parts::part_transform;
pub use parts::{Bases, PartTransforms, carried_parts};
pub(crate) use plain_queries::{has_miss, inspect_schedules, warn_of_misses};
pub(crate) use shared::get_shared;
pub use shared::{Shared, SharedRef, SharedValue};
