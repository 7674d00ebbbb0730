//! An order for the systems of plugins that do not know each other.

use bevy_ecs::schedule::SystemSet;

/// Two plugins that do not depend on each other cannot name each other's sets. If their systems
/// touch the same data, each names a turn instead: it runs in that turn, or after it.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub enum Turn {
    /// Before the others.
    First,
    /// After [`Turn::First`].
    Second,
    /// In `TransformSystems::Propagate`, after the system that propagates.
    Propagated,
}
