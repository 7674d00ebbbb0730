//! An order for the systems of plugins that do not know each other.

use bevy_ecs::schedule::SystemSet;

/// Where such systems conflict in a schedule, one of them runs in the first turn, one in the second
/// and after the first, and the rest after both.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub enum Turn {
    /// Before the others.
    First,
    /// After [`Turn::First`].
    Second,
}
