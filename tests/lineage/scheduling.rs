//! How the plugins' systems fit into Bevy's schedules.

use bevy::{
    app::MainScheduleOrder,
    ecs::{
        change_detection::Tick,
        schedule::{LogLevel, NodeId, ScheduleBuildSettings, ScheduleLabel, SystemKey},
        system::ScheduleSystem,
    },
    prelude::*,
    render::RenderApp,
};
use bevy_lineage::{diagnostics::LineageDiagnosticsPlugin, prelude::*};
use harness::{Device, Offscreen};
use scenes::{Build, traffic::TrafficPlugin};

fn is_ours(system: &ScheduleSystem) -> bool {
    system.name().starts_with("bevy_lineage")
}

/// An app whose schedules have been searched for ambiguities. Without `exempts`, no system is exempt.
fn checked(exempts: bool) -> App {
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::splat(64),
        lineage: true,
    };
    let mut app = offscreen.build(|app| _ = app.add_plugins(LineageDiagnosticsPlugin));
    app.world_mut().spawn(Camera3d::default());
    let settings = ScheduleBuildSettings {
        ambiguity_detection: LogLevel::Warn,
        ..default()
    };
    let configure = |app: &mut App| {
        for sub_app in app.sub_apps_mut().iter_mut() {
            let mut schedules = sub_app.world_mut().resource_mut::<Schedules>();
            schedules.configure_schedules(settings.clone());
            for (_, schedule) in schedules.iter_mut().filter(|_| !exempts) {
                schedule.graph_mut().ambiguous_with_all.clear();
            }
        }
    };
    // The plugins add some systems in `PreStartup`, so that runs ahead of the first frame.
    configure(&mut app);
    app.world_mut().run_schedule(PreStartup);
    let mut order = app.world_mut().resource_mut::<MainScheduleOrder>();
    order.startup_labels.retain(|&it| it != PreStartup.intern());
    configure(&mut app);
    (0..2).for_each(|_| app.update());
    app
}

fn schedules(app: &App) -> impl Iterator<Item = &Schedule> {
    let worlds = [app.world(), app.sub_app(RenderApp).world()];
    (worlds.into_iter()).flat_map(|world| world.resource::<Schedules>().iter().map(|it| it.1))
}

fn systems(schedule: &Schedule) -> impl Iterator<Item = (SystemKey, &ScheduleSystem)> {
    schedule.systems().into_iter().flatten()
}

/// The unordered pairs of systems that conflict, of which at least so many are ours.
fn ambiguities(app: &App, ours: usize) -> Vec<String> {
    let mut found = Vec::new();
    for schedule in schedules(app) {
        for conflict in schedule.graph().conflicting_systems().iter() {
            let pair = systems(schedule).filter(|(key, _)| [conflict.0, conflict.1].contains(key));
            let pair: Vec<&ScheduleSystem> = pair.map(|it| it.1).collect();
            if pair.iter().filter(|it| is_ours(it)).count() >= ours {
                found.push(format!("{} and {}", pair[0].name(), pair[1].name()));
            }
        }
    }
    found
}

#[test]
fn our_systems_are_ordered_among_themselves() {
    let app = checked(false);
    assert_eq!(ambiguities(&app, 2), [""; 0]);
    assert!(!ambiguities(&app, 1).is_empty(), "the exemptions are gone");
}

#[test]
fn no_ambiguity_with_bevy_is_reported() {
    assert_eq!(ambiguities(&checked(true), 1), [""; 0]);
}

#[test]
fn in_post_update_only_systems_that_take_the_whole_world_are_exempt() {
    let app = checked(true);
    let schedule = app.get_schedule(PostUpdate).unwrap();
    for (key, system) in systems(schedule).filter(|it| is_ours(it.1)) {
        let is_exempt = schedule
            .graph()
            .ambiguous_with_all
            .contains(&NodeId::System(key));
        assert_eq!(is_exempt, system.is_exclusive(), "{}", system.name());
    }
}

#[test]
fn each_system_has_a_set() {
    let (app, mut ours) = (checked(true), 0);
    for schedule in schedules(&app) {
        let graph = schedule.graph();
        for (key, system) in systems(schedule).filter(|it| is_ours(it.1)) {
            let mut sets = (graph.system_sets.iter())
                .filter(|(_, set, _)| set.system_type().is_none() && !set.is_anonymous());
            assert!(
                sets.any(|(set, ..)| graph
                    .hierarchy()
                    .graph()
                    .contains_edge(set.into(), key.into())),
                "{} has no set",
                system.name()
            );
            ours += 1;
        }
    }
    assert!(ours > 25);
}

#[test]
fn while_things_only_move_no_system_takes_the_main_world() {
    let mut game = crate::instancing::rendering(|app| {
        app.add_plugins(TrafficPlugin {
            build: Build::Prefabs,
            scale: 0.002,
        });
    });
    let last_runs = |app: &App| -> Vec<(String, bool, Tick)> {
        let all = app.world().resource::<Schedules>().iter();
        let ours = all.flat_map(|it| systems(it.1)).filter(|it| is_ours(it.1));
        ours.map(|(_, it)| (it.name().to_string(), it.is_exclusive(), it.get_last_run()))
            .collect()
    };
    (0..20).for_each(|_| game.update());
    let before = last_runs(&game.app);
    game.update();
    let mut ran = last_runs(&game.app);
    ran.retain(|it| !before.contains(it));
    assert!(ran.iter().any(|it| it.0.ends_with("propagate_transforms")));
    // Groups that are too small for a marker are counted again now and then.
    ran.retain(|(name, is_exclusive, _)| *is_exclusive && !name.ends_with("regroup"));
    assert_eq!(ran, []);
}

#[test]
fn an_entity_that_is_reparented_just_before_propagation_is_placed_in_that_frame() {
    #[derive(Resource)]
    struct Late(Entity, Entity);

    fn reparent(world: &mut World) {
        if let Some(Late(child, parent)) = world.remove_resource() {
            world.entity_mut(child).insert(ChildOf(parent));
        }
    }

    fn shift(mut places: Query<&mut Transform>) {
        places.iter_mut().for_each(|mut it| it.translation.x += 1.0);
    }

    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, LineagePlugins));
    let late = reparent
        .after(bevy::transform::systems::mark_dirty_trees)
        .before(bevy::transform::systems::propagate_parent_transforms);
    app.add_systems(Update, shift).add_systems(PostUpdate, late);
    let world = app.world_mut();
    let root = world.spawn(Transform::default()).id();
    let children: Vec<Entity> = (0..300)
        .map(|_| world.spawn((Transform::default(), ChildOf(root))).id())
        .collect();
    // By then they have the marker of their depth.
    (0..10).for_each(|_| app.update());
    app.insert_resource(Late(children[0], children[299]));
    for frame in 11..14 {
        app.update();
        let x = |entity| {
            app.world()
                .get::<GlobalTransform>(entity)
                .unwrap()
                .translation()
                .x
        };
        assert_eq!(
            [x(children[0]), x(children[1])],
            [3 * frame, 2 * frame].map(|x| x as f32)
        );
    }
}
