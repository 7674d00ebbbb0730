//! Figures, explanations and the warning of plain queries.

use bevy::{diagnostic::DiagnosticsStore, ecs::schedule::ScheduleLabel, log::Level, prelude::*};
use bevy_lineage::{
    diagnostics::LineageDiagnosticsPlugin as Figures, prefab::PrefabSettings, prelude::*,
};

use crate::{
    fixture::*,
    instancing::{jointed_cube, with_crates},
    logs,
};

#[track_caller]
fn assert_lines(text: &str, lines: &[&str]) {
    for line in lines {
        assert!(
            text.lines().any(|other| other.trim().starts_with(line)),
            "{line:?} is not in\n{text}"
        );
    }
}

#[test]
fn the_diagnostics_count_what_a_frame_did() {
    let (mut game, prefab) = with_crates(|app| _ = app.add_plugins(Figures));
    let crates = game.spawn_instances(prefab, [(); 40]);
    (0..4).for_each(|_| game.update());
    for step in [1.0, 2.0] {
        crates[..3]
            .iter()
            .for_each(|&root| game.set(root, Transform::from_xyz(step, 0.0, 0.0)));
        game.update();
    }
    let value = |path| {
        game.resource::<DiagnosticsStore>()
            .get(&path)
            .unwrap()
            .value()
            .unwrap() as usize
    };
    assert_eq!(
        [
            Figures::MARKERS,
            Figures::PROPAGATED_ROWS,
            Figures::GROUPS,
            Figures::UPLOADED_BYTES,
            Figures::DRAWS,
            Figures::ARCHETYPES
        ]
        .map(value),
        [3, 6, 1, 3 * 64, 1, game.archetypes().len()]
    );
}

#[test]
fn the_stages_have_spans() {
    let (mut game, prefab) = with_crates(|_| {});
    harness::run_systems_on_one_thread(&mut game.app);
    game.update();
    logs::take_spans();
    game.spawn_instances(prefab, [(); 40]);
    game.update();
    let spans = logs::take_spans();
    for stage in [
        "spawn_instances",
        "stream_entities",
        "assign_instances",
        "scan_transforms",
        "propagate_levels",
        "upload_instances",
        "prepare_instances",
    ] {
        assert!(spans.contains(&stage), "{stage} is not among {spans:?}");
    }
}

#[test]
fn bases_are_explained_in_their_order_of_precedence() {
    let mut game = Game::new();
    let unit = game.prefab(Name::new("Unit"));
    let [archer, rider] = ["Archer", "Rider"].map(|name| game.prefab((Name::new(name), IsA(unit))));
    let scout = game.prefab((Name::new("Scout"), IsA(rider), Mixins(vec![archer])));
    let one = game.add(IsA(scout));
    assert_lines(
        &game.explain(one),
        &["bases: /Scout, /Rider, /Unit, /Archer"],
    );
}

#[test]
fn an_explanation_has_the_bases_and_the_source_of_each_component() {
    let mut game = Game::new();
    let unit = game.prefab((
        Name::new("Unit"),
        Health(1),
        Speed(1),
        Attack(1),
        Loot(vec![]),
    ));
    let warrior = game.prefab((Name::new("Warrior"), IsA(unit), Attack(2)));
    let army = game.add((Name::new("army"), GroupedChildren));
    let hero = game.child(
        army,
        "hero",
        (IsA(warrior), Speed(9), Note(0), OptOut::<Loot>::default()),
    );
    assert_lines(
        &game.explain(hero),
        &[
            &format!("/army/hero ({hero}) is an instance"),
            "bases: /Warrior, /Unit",
            "Attack: shared from /Warrior",
            "Health: copied from /Unit",
            "Speed: its own, over that of /Unit",
            "Loot: not taken from /Unit",
            "Note: its own",
            "grouped by prefab: no, its group has 1, and a table needs 32",
            "instanced: no, it has no mesh",
        ],
    );
    assert_lines(
        &game.explain(warrior),
        &[
            "bases: /Unit",
            "Health: copied from /Unit",
            "Attack: its own, over",
        ],
    );

    game.spawn_instances(warrior, [(); 40].map(|()| ChildOf(army)));
    game.update();
    assert_lines(
        &game.explain(hero),
        &[
            "grouped by prefab: yes, as one of 41",
            "grouped by parent: yes, as one of 41",
        ],
    );
    game.despawn(hero);
    assert_eq!(game.explain(hero), format!("{hero} does not exist"));
}

#[test]
fn an_explanation_says_why_an_entity_is_not_drawn_per_group() {
    let (mut game, prefab) = with_crates(|_| {});
    let roots = game.spawn_instances(prefab, [(); 5]);
    let bodies: Vec<Entity> = roots.iter().map(|&root| game.at(root, "body")).collect();
    let glass = MeshMaterial3d::<StandardMaterial>(game.add_asset(Color::WHITE.with_alpha(0.5)));
    game.set(bodies[1], glass.clone());
    game.set(bodies[2], (glass, Mesh3d::default()));
    let jointed = jointed_cube(&mut game);
    game.set(bodies[3], jointed);
    let sprite = game.prefab((Instanced, Sprite::default()));
    let (flat, plain) = (game.add(IsA(sprite)), game.add(Sprite::default()));
    game.update();
    for (entity, verdict) in [
        (bodies[0], "yes, in a draw group of 2"),
        (bodies[1], "yes, in a draw group of 1, sorted by distance"),
        (bodies[3], "no, Bevy draws it, because its mesh has joints"),
        (bodies[2], "no, Bevy draws it, because it overrides"),
        (flat, "yes, in 2D"),
        (plain, "no, Bevy draws it, because it is no instance"),
    ] {
        assert_lines(&game.explain(entity), &[&format!("instanced: {verdict}")]);
    }
}

#[test]
fn a_tree_lists_names_and_bases_and_counts_a_crowd() {
    let mut game = Game::new();
    let tank = game.prefab(Name::new("Tank"));
    game.child(tank, "turret", ());
    let army = game.add((Name::new("army"), GroupedChildren));
    game.child(army, "first", IsA(tank));
    assert_eq!(
        game.format_tree(army),
        "army, with grouped children\n  first is a /Tank\n    turret is a /Tank/turret"
    );
    game.spawn_batch([(); 60].map(|()| ChildOf(army)));
    assert!(game.format_tree(army).ends_with("\n  and 11 more"));
}

/// A game with a system, after some frames without an instance and some with one.
fn with_system<M>(warns: bool, system: impl IntoSystem<(), (), M>) {
    let mut game = Game::new();
    game.insert_resource(PrefabSettings::default().with_warn_of_plain_queries(warns));
    game.app.add_systems(Update, system);
    // The log is collected by thread.
    game.app.edit_schedule(PostUpdate, |schedule| {
        _ = schedule.set_executor(bevy::ecs::schedule::SingleThreadedExecutor::new())
    });
    let prefab = game.prefab(Attack(1));
    (0..2).for_each(|_| game.update());
    logs::assert_quiet();
    game.add(IsA(prefab));
    (0..3).for_each(|_| game.update());
}

fn strike(_: Query<&Attack>) {}

#[test]
fn a_plain_query_of_a_shared_component_gets_one_warning_once_it_misses_something() {
    with_system(true, strike);
    logs::assert_one(Level::WARN, &["strike", "Shared<Attack>"]);
}

#[test]
fn queries_that_know_of_sharing_get_no_warning() {
    with_system(
        true,
        |_: Query<Shared<Attack>>,
         _: Query<&Attack, With<Prefab>>,
         _: Query<(&Attack, Option<&IsA>)>,
         _: Query<&Health>| {},
    );
    logs::assert_quiet();
    with_system(false, strike);
    logs::assert_quiet();
}

/// A game with a system, after some frames without instanced meshes and some with them.
fn with_mesh_system<M>(schedule: impl ScheduleLabel, system: impl IntoSystem<(), (), M>) {
    let (mut game, prefab) = with_crates(|app| _ = app.add_systems(schedule, system));
    harness::run_systems_on_one_thread(&mut game.app);
    (0..2).for_each(|_| game.update());
    logs::take(Level::WARN);
    game.add(IsA(prefab));
    (0..3).for_each(|_| game.update());
}

#[test]
fn a_query_of_meshes_gets_one_warning_once_it_misses_an_instance() {
    fn spin(_: Query<&mut Transform, With<Mesh3d>>) {}
    with_mesh_system(Update, spin);
    logs::assert_one(Level::WARN, &["spin", "Shared<Mesh3d>", "Instanced"]);
    with_mesh_system(PostUpdate, spin);
    logs::assert_one(Level::WARN, &["spin"]);
}

#[test]
fn queries_of_meshes_that_lose_no_instance_get_no_warning() {
    with_mesh_system(
        Update,
        |_: Query<Shared<Mesh3d>>,
         _: Query<&Mesh3d, With<Health>>,
         _: Query<&Mesh3d, Without<Instanced>>,
         _: Query<&Sprite>| {},
    );
    logs::assert_quiet();
}

#[test]
fn an_audit_names_what_would_gain_from_instancing_until_it_has_it() {
    let (mut game, prefab) = with_crates(|_| {});
    game.set(prefab, Name::new("Crate"));
    game.unset::<Instanced>(prefab);
    game.spawn_instances(prefab, [(); 150]);
    let rock = Mesh3d(game.add_asset(Sphere::default()));
    for (name, count) in [("rock", 120), ("gem", 99)] {
        let material = MeshMaterial3d::<StandardMaterial>(game.add_asset(Color::BLACK));
        game.spawn_batch(vec![(Name::new(name), rock.clone(), material); count]);
    }
    game.update();
    let audit = game.audit();
    let lines: Vec<&str> = audit.lines().map(str::trim).collect();
    assert_eq!(lines[0], "would gain from `Instanced`:");
    assert!(
        lines[1].starts_with("150 entities") && lines[1].ends_with("to /Crate."),
        "{audit}"
    );
    assert!(
        lines[2].starts_with("120 entities look like /rock. Make"),
        "{audit}"
    );
    assert_eq!(lines[3], "would gain from `Folded`:");

    game.set(prefab, Instanced);
    game.refresh_instances(prefab);
    game.update();
    assert!(!game.audit().contains("150 entities"));
}

#[test]
fn an_audit_counts_the_entities_that_folding_would_save() {
    let mut game = Game::new();
    let window = game.prefab((Transform::default(), children![Name::new("pane")]));
    let house = game.prefab((Name::new("House"), Transform::default()));
    game.child(house, "left", IsA(window));
    game.child(house, "right", IsA(window));
    game.child(house, "door", Health(3));
    game.spawn_instances(house, [(); 24]);
    assert_lines(
        &game.audit(),
        &["nothing was found", "meshes were not checked"],
    );

    let last = game.add(IsA(house));
    assert_lines(
        &game.audit(),
        &["/House: 25 instances of 6 entities would have 2 each"],
    );
    game.set(house, Folded);
    game.refresh_instances(house);
    assert_eq!(game.outline(last), "door");
    assert_lines(&game.audit(), &["nothing was found"]);
}

#[test]
fn an_audit_says_what_falls_back_and_why() {
    let (mut game, prefab) = with_crates(|_| {});
    let roots = game.spawn_instances(prefab, [(); 5]);
    let jointed = jointed_cube(&mut game);
    let material = MeshMaterial3d::<StandardMaterial>(game.add_asset(Color::BLACK));
    for &root in &roots[..2] {
        game.set(game.at(root, "body"), jointed.clone());
    }
    let own = (Mesh3d(game.add_asset(Sphere::default())), material.clone());
    game.set(game.at(roots[2], "body"), own);
    let folded = game.prefab((
        Folded,
        Visibility::default(),
        children![(jointed, material)],
    ));
    game.spawn_instances(folded, [(); 4]);
    (0..2).for_each(|_| game.update());

    let audit = game.audit();
    let lines: Vec<&str> = audit.lines().map(str::trim).collect();
    assert_eq!(
        (lines.len(), lines[0]),
        (3, "falls back to Bevy:"),
        "{audit}"
    );
    assert!(
        lines[1].starts_with("6, ") && lines[1].contains("has joints"),
        "{audit}"
    );
    assert!(
        lines[2].starts_with("1, ") && lines[2].ends_with("its whole look"),
        "{audit}"
    );
}

#[test]
fn an_audit_lists_the_morphed_parts_of_a_folded_model() {
    let mut model = scenes::model::Model::default();
    let rig = model.add_node(None, "rig", Vec3::ZERO);
    let bone = model.add_node(Some(rig), "bone", Vec3::ZERO);
    let [skin, face] =
        ["skin", "face"].map(|it| model.add_box(Some(rig), it, Vec3::ZERO, Srgba::RED));
    model.add_skin(skin, bone);
    model.add_morph(face, 0.0);
    let mut game = crate::instancing::rendering(|_| {});
    let files = game.resource::<bevy::asset::io::embedded::EmbeddedAssetRegistry>();
    files.insert_asset(default(), "robot.glb".as_ref(), model.glb());
    let source = PrefabSource(game.resource::<AssetServer>().load("embedded://robot.glb"));
    let robot = game.prefab((source, Folded));
    game.add((Camera3d::default(), Transform::from_xyz(0.0, 0.0, 9.0)));
    let all = game.spawn_instances(robot, [(); 3]);
    let start = std::time::Instant::now();
    while crate::instancing::next_frame(&mut game).instances == 0 {
        assert!(start.elapsed().as_secs() < 30, "the model has not loaded");
    }
    (0..3).for_each(|_| game.update());
    let audit = game.audit();
    assert!(
        audit.contains("3, such as") && audit.contains("morph"),
        "{audit}"
    );
    let face = game.explain(game.children(game.at(all[0], "rig/face"))[0]);
    assert!(face.contains("instanced: no, Bevy draws it"), "{face}");
}
