//! Reading instances from systems.

mod bases;
mod inspection;
mod instance_groups;
mod plain_queries;
mod shared;

pub use bases::{Bases, carried_parts};
pub(crate) use inspection::inspect_schedules;
pub use instance_groups::InstanceGroups;
pub(crate) use plain_queries::{has_miss, warn_of_misses};
pub(crate) use shared::get_shared;
pub use shared::{Shared, SharedRef, SharedValue};
