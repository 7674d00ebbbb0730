//! Edits the systems of a schedule that has not been built yet.
//!
//! The tests in `transform` and `visibility` fail if Bevy's systems are no longer found or
//! replaced.

use bevy_ecs::{
    prelude::*,
    schedule::{ScheduleGraph, SystemKey, SystemWithAccess},
};

/// The nodes that hold a system.
pub fn nodes_of<M>(graph: &ScheduleGraph, system: impl IntoSystem<(), (), M>) -> Vec<SystemKey> {
    let wanted = IntoSystem::into_system(system).system_type();
    let matching = graph
        .systems
        .iter()
        .filter(|(_, other, _)| other.system_type() == wanted);
    matching.map(|(key, ..)| key).collect()
}

/// Puts another system into a node. Whatever is ordered against the old function keeps its order.
pub fn replace_system<M>(
    graph: &mut ScheduleGraph,
    key: SystemKey,
    system: impl IntoSystem<(), (), M>,
) {
    graph.systems[key] = SystemWithAccess::new(Box::new(IntoSystem::into_system(system)));
}
