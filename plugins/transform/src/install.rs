//! Takes the place of Bevy's propagation systems.
//!
//! They are replaced in their nodes of the schedule. Removing them would drop the order of every
//! system that names one of those functions.

use bevy_app::{App, PostStartup, PostUpdate, PreStartup};
use bevy_ecs::{
    prelude::*,
    schedule::{ScheduleCleanupPolicy, ScheduleLabel},
};
use bevy_lineage_support::internal::{Turn, nodes_of, replace_system};
use bevy_transform::{
    TransformSystems,
    systems::{mark_dirty_trees, propagate_parent_transforms, sync_simple_transforms},
};

use crate::{PropagationSystems, markers, propagate::propagate_transforms};

/// Waits for startup, because `TransformPlugin` may be added after this plugin.
pub(crate) fn install_at_startup(app: &mut App) {
    app.init_schedule(PostStartup)
        .init_schedule(PostUpdate)
        .add_systems(
            PreStartup,
            install
                .in_set(PropagationSystems::Install)
                .in_set(Turn::First)
                .ambiguous_with_all(),
        );
}

fn install(world: &mut World) {
    // A physics engine propagates before each of its steps too.
    let usual = [PostStartup.intern(), PostUpdate.intern()];
    for (_, schedule) in world.resource_mut::<Schedules>().iter_mut() {
        if !usual.contains(&schedule.label()) {
            swap_in_place(schedule);
        }
    }
    for label in usual {
        world.schedule_scope(label, |world, schedule| {
            // Bevy refuses an order against a system that has been added twice, as avian's set-up
            // does. A run is right even if the markers have not been updated before it.
            let is_single = nodes_of(schedule.graph(), mark_dirty_trees).len() <= 1;
            if !swap_in_place(schedule) {
                remove_and_add(world, schedule);
            }
            let update = markers::update_markers
                .run_if(markers::has_work)
                .in_set(TransformSystems::Propagate)
                // Bevy's first system is gone if ours could not take its node.
                .before(propagate_transforms)
                .ambiguous_with_all();
            schedule.add_systems(if is_single {
                update.before(mark_dirty_trees)
            } else {
                update
            });
        });
    }
}

/// Puts ours into the nodes of Bevy's systems, so that whatever is ordered against those
/// functions keeps its order. It works only until the schedule is first built.
fn swap_in_place(schedule: &mut Schedule) -> bool {
    let graph = schedule.graph_mut();
    let main = nodes_of(graph, propagate_parent_transforms);
    let others = [
        nodes_of(graph, mark_dirty_trees),
        nodes_of(graph, sync_simple_transforms),
    ];
    if main.is_empty() {
        return false;
    }

    for key in main {
        replace_system(graph, key, propagate_transforms);
    }
    for key in others.into_iter().flatten() {
        replace_system(graph, key, ordering_point);
    }
    true
}

fn ordering_point() {}

fn remove_and_add(world: &mut World, schedule: &mut Schedule) {
    // Removing builds the schedule. If it is not built yet, Bevy's systems are not in it.
    // Building moves the systems out of their nodes. `Schedule::systems` would also deny that a
    // schedule is built if it has been given another executor since.
    let nodes = &schedule.graph().systems;
    if nodes.iter().count() < nodes.len() {
        let policy = ScheduleCleanupPolicy::RemoveSystemsOnly;
        // An error means that the system is absent, which is the goal.
        _ = schedule.remove_systems_in_set(mark_dirty_trees, world, policy);
        _ = schedule.remove_systems_in_set(propagate_parent_transforms, world, policy);
        _ = schedule.remove_systems_in_set(sync_simple_transforms, world, policy);
    }
    schedule.add_systems(
        (propagate_transforms.in_set(TransformSystems::Propagate)).before(Turn::Propagated),
    );
}
