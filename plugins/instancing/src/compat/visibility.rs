//! Takes the place of the two visibility systems of Bevy's that test every entity in every frame.
//!
//! They give the same results, but pass over a block of rows at a time if its ticks are old.
//! The tests of `visibility` fail if Bevy's are no longer found.

use bevy_app::{App, PostUpdate, PreStartup};
use bevy_camera::visibility::{
    InheritedVisibility, NoCpuCulling, ViewVisibility, check_visibility_cpu_culling,
    check_visibility_gpu_culling,
};
use bevy_ecs::{prelude::*, system::SystemChangeTick};
use bevy_lineage_model::internal::{Received, propagate_visibility};
use bevy_lineage_support::internal::{ChangeWindow, Turn, nodes_of, replace_system};

pub(crate) fn install_at_startup(app: &mut App) {
    app.add_systems(
        PreStartup,
        install
            .in_set(crate::Stage::Install)
            .in_set(Turn::Second)
            .after(Turn::First)
            .ambiguous_with_all(),
    );
}

/// Where it does not find Bevy's systems, as in a schedule that has been built, they stay.
fn install(world: &mut World) {
    _ = world.try_schedule_scope(PostUpdate, |world, schedule| {
        let graph = schedule.graph_mut();
        if let [key] = nodes_of(graph, check_visibility_gpu_culling)[..] {
            Received::<NoCpuCulling>::watch(world);
            replace_system(graph, key, show_unculled);
        }

        // Bevy's propagation is private. It is added two places before this system.
        let landmark = nodes_of(graph, check_visibility_cpu_culling);
        let keys: Vec<_> = graph.systems.iter().map(|(key, ..)| key).collect();
        let inherited = world.register_component::<InheritedVisibility>();
        if let Some(&[key, ..]) = keys.windows(3).find(|keys| landmark.contains(&keys[2]))
            && let Some(system) = graph.systems.get_mut(key)
            && system
                .initialize(world)
                .combined_access()
                .has_write(inherited)
        {
            Received::<ChildOf>::watch(world);
            replace_system(graph, key, propagate_visibility);
        }
    });
}

/// An entity that the CPU does not cull is in view whenever it is not hidden.
fn show_unculled(
    mut entities: Query<(&mut ViewVisibility, Ref<InheritedVisibility>), With<NoCpuCulling>>,
    mut converted: ResMut<Received<NoCpuCulling>>,
    ticks: SystemChangeTick,
) {
    let in_view = |inherited: &InheritedVisibility| {
        if inherited.get() {
            ViewVisibility::VISIBLE
        } else {
            ViewVisibility::HIDDEN
        }
    };
    let window = ChangeWindow::new(ticks.last_run(), ticks.this_run());
    for entity in converted.0.drain(..) {
        if let Ok((mut view, inherited)) = entities.get_mut(entity) {
            view.set_if_neq(in_view(&inherited));
        }
    }
    if let Ok(tables) = entities.contiguous_iter_mut() {
        for (mut views, inherited) in tables {
            window.for_each(inherited.changed_ticks_slice(), |row| {
                let new = in_view(&inherited[row]);
                if core::mem::replace(&mut views.bypass_change_detection()[row], new) != new {
                    views.changed_ticks_slice_mut()[row] = ticks.this_run();
                }
            });
        }
        return;
    }
    for (mut view, inherited) in &mut entities {
        if inherited.is_changed() {
            view.set_if_neq(in_view(&inherited));
        }
    }
}
