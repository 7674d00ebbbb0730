//! A steady frame allocates nothing in our code.

use bevy::{
    app::MainScheduleOrder,
    ecs::schedule::{ScheduleLabel, SystemWithAccess},
    prelude::*,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use scenes::{Build, asteroids::AsteroidsPlugin, souls::SoulsPlugin, traffic::TrafficPlugin};

use crate::{allocations, instancing::rendering};

const BUILD: Build = Build::Prefabs;

/// wgpu's commands and Bevy's tasks allocate, so what counts is who asks for the memory.
#[track_caller]
fn assert_steady(scene: impl Plugin) {
    let mut app = rendering(|app| _ = app.add_plugins(scene)).app;
    // The allocations are collected by thread.
    harness::run_systems_on_one_thread(&mut app);
    (0..12).for_each(|_| app.update());
    assert_eq!(allocations::by_plugins(|| app.update()), [""; 0]);
    assert!(app.world().resource::<InstancingStats>().uploaded_bytes > 0);
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "inlining hides the callers")]
fn an_allocation_of_the_plugins_is_noticed() {
    let mut world = World::new();
    let entity = world.spawn(Name::new("unit")).id();
    assert_ne!(allocations::by_plugins(|| _ = world.path(entity)), [""; 0]);
    assert_eq!(
        allocations::by_plugins(|| _ = world.spawn_batch(vec![Name::new("unit"); 100])),
        [""; 0]
    );
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "inlining hides the callers")]
fn meshes_with_shadows() {
    assert_steady(TrafficPlugin {
        build: BUILD,
        scale: 0.001,
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "inlining hides the callers")]
fn meshes_in_2d() {
    assert_steady(AsteroidsPlugin {
        build: BUILD,
        scale: 0.05,
    });
}

#[test]
#[cfg_attr(not(debug_assertions), ignore = "inlining hides the callers")]
fn a_swarm_of_sprites() {
    assert_steady(SoulsPlugin {
        build: BUILD,
        swarm: true,
        scale: 0.25,
    });
}

#[test]
fn the_systems_of_the_main_world_call_nothing_that_allocates() {
    let mut app = rendering(|app| {
        _ = app.add_plugins(TrafficPlugin {
            build: BUILD,
            scale: 0.001,
        })
    })
    .app;
    app.world_mut().run_schedule(PreStartup);
    // Our systems leave their schedules, to be run and counted one by one.
    let mut ours = Vec::new();
    for label in [PreUpdate.intern(), PostUpdate.intern()] {
        let mut schedules = app.world_mut().resource_mut::<Schedules>();
        let systems = &mut schedules.get_mut(label).unwrap().graph_mut().systems;
        let keys = systems
            .iter()
            .filter(|(_, system, _)| system.name().starts_with("bevy_lineage"));
        for key in keys.map(|(key, ..)| key).collect::<Vec<_>>() {
            let nothing = SystemWithAccess::new(Box::new(IntoSystem::into_system(|| {})));
            ours.push(std::mem::replace(&mut systems[key], nothing));
        }
    }
    app.world_mut()
        .resource_mut::<MainScheduleOrder>()
        .startup_labels
        .retain(|&label| label != PreStartup.intern());
    ours.iter_mut()
        .for_each(|system| _ = system.initialize(app.world_mut()));
    assert!(ours.len() > 10);

    for frame in 0..40 {
        app.update();
        for system in &mut ours {
            let count = allocations::count(|| system.run((), app.world_mut()).unwrap());
            assert!(
                frame < 20 || count == 0,
                "{} allocates {count} times",
                system.name()
            );
        }
    }
    assert!(app.world().resource::<InstancingStats>().uploaded_bytes > 0);
}
