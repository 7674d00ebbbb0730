//! System parameters that read the hierarchy the same way over both storages.

mod cascade;
mod children;
mod hierarchy;
mod up;

pub use cascade::Cascade;
pub use children::ChildQuery;
pub use hierarchy::Hierarchy;
pub use up::Up;
