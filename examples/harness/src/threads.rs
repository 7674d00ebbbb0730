//! The use of threads that is quickest on this machine, with the plugins and without them.

use bevy::{
    ecs::schedule::SingleThreadedExecutor,
    prelude::*,
    tasks::{ComputeTaskPool, TaskPoolBuilder, available_parallelism},
};

/// With no more cores than this, handing a system to another thread costs more than it saves.
const FEW_CORES: usize = 2;

/// Gives the compute pool a thread for each core. Bevy would keep two for other pools, which on a
/// small machine leaves every parallel loop serial. Call it before any app is built.
pub fn compute_on_all_cores() {
    ComputeTaskPool::get_or_init(|| {
        TaskPoolBuilder::new()
            .num_threads(available_parallelism())
            .build()
    });
}

/// With few cores, runs the systems of each schedule one after another. Their own loops stay parallel.
pub fn choose_executors(app: &mut App) {
    if available_parallelism() <= FEW_CORES {
        run_systems_on_one_thread(app);
    }
}

/// Gives every schedule Bevy's single-threaded executor.
pub fn run_systems_on_one_thread(app: &mut App) {
    for sub_app in app.sub_apps_mut().iter_mut() {
        if let Some(mut schedules) = sub_app.world_mut().get_resource_mut::<Schedules>() {
            for (_, schedule) in schedules.iter_mut() {
                schedule.set_executor(SingleThreadedExecutor::new());
            }
        }
    }
}
