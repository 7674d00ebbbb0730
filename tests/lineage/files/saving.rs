//! Saving prefabs that were made at run time.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::project::*;
use crate::fixture::{Attack, Health, Speed};

#[test]
fn only_the_differences_are_written() {
    let mut project = Project::new();
    let unit = project.prefab((
        Name::new("Unit"),
        Health(50),
        Attack(1),
        Transform::from_xyz(1.0, 0.0, 0.0),
    ));
    project.child(
        unit,
        "arm",
        (
            Stats {
                strength: 1,
                speed: 2.0,
            },
            children![Name::new("hand")],
        ),
    );
    project.child(unit, "tail", Weapon::Sword);
    let giant = project.prefab((Name::new("Giant"), IsA(unit), Health(50)));
    project.get_mut::<Transform>(giant).unwrap().scale.y = 2.0;
    let [hand, tail] = ["arm/hand", "tail"].map(|path| project.at(giant, path));
    project.set(hand, Aim(giant));
    project.despawn(tail);
    assert_eq!(
        project.prefabs_to_ron(&[giant]).unwrap(),
        r#"(
    version: 1,
    prefabs: {
        "Giant": (
            base: "Unit",
            components: [Transform(scale: (1.0, 2.0, 1.0))],
            overrides: {"arm/hand": (components: [Aim("")])},
            without_parts: ["tail"],
        ),
        "Unit": (
            components: [Attack(1), Health(50), Transform(translation: (1.0, 0.0, 0.0))],
            parts: [
                (
                    name: "arm",
                    components: [Stats(strength: 1, speed: 2.0)],
                    parts: [(name: "hand")],
                ),
                (name: "tail", components: [Weapon(Sword)]),
            ],
        ),
    },
)
"#
    );
}

#[test]
fn meshes_and_materials_without_a_path_are_written_out() {
    let mut project = Project::full();
    let (mesh, material) = (
        Mesh::from(Cone::default()),
        StandardMaterial {
            metallic: 0.5,
            ..Color::from(Srgba::BLUE).into()
        },
    );
    let look = (
        Mesh3d(project.add_asset(mesh.clone())),
        MeshMaterial3d::<StandardMaterial>(project.add_asset(material)),
    );
    let cone = project.prefab((
        Name::new("Cone"),
        Instanced,
        look,
        children![PointLight {
            range: 3.0,
            ..default()
        }],
    ));
    let text = project.prefabs_to_ron(&[cone]).unwrap();
    assert!(!text.contains("Visibility"), "{text}");
    project.write(MAIN, text);
    let copy = project.instance("main.prefab.ron#Cone");
    let loaded = project
        .resource::<Assets<Mesh>>()
        .get(project.get_shared::<Mesh3d>(copy).unwrap());
    assert_eq!((loaded, project.color(copy)), (Some(&mesh), Srgba::BLUE));
    assert_eq!(
        project
            .get::<PointLight>(project.children(copy)[0])
            .unwrap()
            .range,
        3.0
    );
}

#[test]
fn a_loaded_file_is_saved_again_alike() {
    let mut project = Project::new();
    project.write(MAIN, include_str!("version_1.prefab.ron"));
    let level = project.instance(MAIN);
    let prefabs =
        ["Unit", "Glowing", "Warrior", "Ghost"].map(|name| project.prefab_named(name).unwrap());
    let text = project.prefabs_to_ron(&prefabs).unwrap();

    let mut other = Project::new();
    other.write(MAIN, &text);
    let ghost = other.instance("main.prefab.ron#Ghost");
    assert_eq!(
        other.outline(ghost),
        project.outline(project.children(level)[1])
    );
    let prefabs =
        ["Unit", "Glowing", "Warrior", "Ghost"].map(|name| other.prefab_named(name).unwrap());
    assert_eq!(other.prefabs_to_ron(&prefabs).unwrap(), text);
}

#[test]
fn what_a_file_cannot_say_is_an_error_and_the_old_file_stays() {
    let mut project = Project::new();
    let (outsider, unnamed) = (project.add(()), project.prefab(()));
    let named = |name: &'static str| Name::new(name);
    let cases = [
        (
            project.prefab((named("A"), children![(named("leg"), Speed(1))])),
            "/A/leg cannot be saved: `lineage::fixture::Speed` is not registered",
        ),
        (
            project.prefab((named("B"), Aim(outsider))),
            "not a whole prefab",
        ),
        (project.prefab((named("C"), IsA(unnamed))), "needs a `Name`"),
        (project.prefab(named("a#b")), "needs a `Name`"),
        (outsider, "not a whole prefab"),
        (Entity::PLACEHOLDER, "not a whole prefab"),
    ];
    project.write(MAIN, "old");
    let path = project.folder.path().join(MAIN);
    for (prefab, words) in cases {
        let error = project
            .save_prefabs(&[prefab], &path)
            .unwrap_err()
            .to_string();
        assert!(error.contains(words), "{error}");
    }
    let twins = [(); 2].map(|()| project.prefab(named("Twin")));
    assert!(
        project
            .save_prefabs(&twins, &path)
            .unwrap_err()
            .to_string()
            .contains("same name")
    );
    assert_eq!(std::fs::read_to_string(path).unwrap(), "old");
}

#[test]
fn a_write_that_fails_leaves_the_folder_as_it_was() {
    let mut project = Project::new();
    let unit = project.prefab(Name::new("Unit"));
    project.write("taken.prefab.ron/inside", "old");
    project.write(MAIN, "old");
    let folder = project.folder.path().to_owned();
    let mut permissions = std::fs::metadata(folder.join(MAIN)).unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(folder.join(MAIN), permissions).unwrap();
    for path in ["taken.prefab.ron", "main.prefab.ron/new.prefab.ron", MAIN] {
        project
            .save_prefabs(&[unit], folder.join(path))
            .unwrap_err();
    }
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
    assert_eq!(std::fs::read_to_string(folder.join(MAIN)).unwrap(), "old");
}

const UNITS: &str = r#"// The artist's units.
(
    prefabs: {
        // All of them have this.
        "Unit": (components: [Health(50)]),
        "Orc": (base: "Unit", components: [Attack(1)]),
    },
    scene: [(name: "guard", base: "Orc")],
)
"#;

#[test]
fn saving_into_a_loaded_file_keeps_the_rest_of_it() {
    let mut project = Project::new();
    project.write(MAIN, UNITS);
    project.instance(MAIN);
    let orc = project.prefab_named("Orc").unwrap();
    project.set(orc, Attack(2));
    let chief = project.prefab((Name::new("Chief"), IsA(orc)));
    let path = project.folder.path().join(MAIN);
    project.save_prefabs(&[orc, chief], &path).unwrap();

    let text = std::fs::read_to_string(path).unwrap();
    assert!(
        text.contains("// All of them have this.\n        \"Unit\""),
        "{text}"
    );
    let mut other = Project::new();
    other.write(MAIN, text);
    let scene = other.instance(MAIN);
    for unit in [
        other.at(scene, "guard"),
        other.instance("main.prefab.ron#Chief"),
    ] {
        assert_eq!(
            (other.own(unit), other.seen(unit)),
            (Some(Health(50)), Some(Attack(2)))
        );
    }
}

#[test]
fn a_save_that_would_lose_what_is_needed_leaves_the_file_alone() {
    let mut project = Project::new();
    project.write(MAIN, UNITS);
    project.instance(MAIN);
    let (path, orc) = (
        project.folder.path().join(MAIN),
        project.prefab_named("Orc").unwrap(),
    );
    let usurper = project.prefab((Name::new("Unit"), IsA(orc)));
    assert!(
        project
            .save_prefabs(&[usurper], &path)
            .unwrap_err()
            .to_string()
            .contains("Rename")
    );
    assert_eq!(std::fs::read_to_string(&path).unwrap(), UNITS);

    let half_typed = UNITS.replace("(50)", "(50");
    project.write(MAIN, &half_typed);
    assert!(
        project
            .save_prefabs(&[orc], &path)
            .unwrap_err()
            .to_string()
            .contains("cannot be read")
    );
    assert_eq!(std::fs::read_to_string(&path).unwrap(), half_typed);
}

#[test]
fn a_part_between_inherited_ones_is_saved_in_its_place() {
    let mut project = Project::new();
    let menu = project.prefab((
        Name::new("Menu"),
        children![Name::new("play"), Name::new("quit")],
    ));
    let (variant, row) = (
        project.prefab((Name::new("Long"), IsA(menu))),
        project.add(Name::new("options")),
    );
    project.entity_mut(variant).insert_child(1, row);
    let text = project.prefabs_to_ron(&[variant]).unwrap();
    assert!(
        text.contains(r#"(name: "options", before: "quit")"#),
        "{text}"
    );
    project.write(MAIN, text);
    let instance = project.instance("main.prefab.ron#Long");
    assert_eq!(project.outline(instance), "play options quit");
}

#[test]
fn what_a_file_says_of_every_part_is_saved_as_that() {
    let mut project = Project::new();
    project.instance_of(
        "Giant",
        r#""Unit": (parts: [(name: "arm", parts: [(name: "hand", components: [Attack(1)])]), (name: "leg")]),
        "Giant": (base: "Unit", overrides: {"**": (components: [Health(3)]), "arm/**": (without: [Attack])})"#,
    );
    let giant = project.prefab_named("Giant").unwrap();
    let leg = project.at(giant, "leg");
    project.set(leg, Health(4));
    let text = project.prefabs_to_ron(&[giant]).unwrap();
    let lines = Vec::from_iter(
        text.lines()
            .map(str::trim)
            .filter(|it| it.contains("\": (") && it.ends_with("),")),
    );
    assert_eq!(
        lines,
        [
            r#""**": (components: [Health(3)]),"#,
            r#""arm/**": (without: [Attack]),"#,
            r#""leg": (components: [Health(4)]),"#
        ],
        "{text}"
    );

    // No file can say that one part has its base's value again.
    project.entity_mut(giant).revert_at::<Health>("arm");
    let text = project.prefabs_to_ron(&[giant]).unwrap();
    project.write("copy.prefab.ron", text);
    let copy = project.instance("copy.prefab.ron#Giant");
    let health = |path| project.get_at::<Health>(copy, path).map(|it| it.0);
    assert_eq!(
        ["arm", "arm/hand", "leg"].map(health),
        [None, Some(3), Some(4)]
    );
}
