//! Saving a file while its instances live.

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;

use super::project::*;
use crate::{
    fixture::{Attack, Health, Note},
    logs,
};

#[test]
fn entities_overrides_and_state_stay() {
    let mut project = Project::new();
    let calm = project.instance_of(
        "Unit",
        r#""Unit": (
        components: [Health(5), Attack(1), Weapon(Sword)],
        parts: [(name: "arm", components: [Health(1)]), (name: "tail"), ()],
    )"#,
    );
    let hurt = project.instance("main.prefab.ron#Unit");
    project.set(hurt, (Health(2), Attack(9), Note(1)));
    let [arm, _, unnamed] = project.children(hurt)[..] else {
        panic!()
    };
    project.child(arm, "torch", ());

    project.edit(
        r#""Unit": (
        components: [Health(6), Attack(2), Stats(1, 1)],
        parts: [(name: "head"), (name: "arm", components: [Health(3)]), (components: [Health(4)])],
    )"#,
    );
    assert_eq!(
        (project.own(calm), project.seen(calm)),
        (Some(Health(6)), Some(Attack(2)))
    );
    assert_eq!(
        (project.own(hurt), project.seen(hurt), project.own(hurt)),
        (Some(Health(2)), Some(Attack(9)), Some(Note(1)))
    );
    assert!(project.own::<Weapon>(calm).is_none() && project.own::<Stats>(calm).is_some());
    assert_eq!(project.outline(hurt), "head arm(torch) _");
    assert_eq!(
        (project.own(arm), project.own(unnamed)),
        (Some(Health(3)), Some(Health(4)))
    );
    assert_eq!(project.announcements(hurt), 1);
    logs::assert_quiet();
}

#[test]
fn an_untouched_prefabs_instances_are_not_written_to() {
    let mut project = Project::new();
    let prefabs = |health| {
        format!(
            r#""Rock": (components: [Health(1), Mesh3d(Cuboid), Transform(scale: (y: 2))]), "Unit": (components: [Health({health})])"#
        )
    };
    let rock = project.instance_of("Rock", &prefabs(1));
    let ticks = |project: &Project| {
        project
            .entity(rock)
            .get_change_ticks::<Health>()
            .unwrap()
            .changed
    };
    let before = (ticks(&project), project.own::<Mesh3d>(rock));
    project.edit(&prefabs(2));
    assert_eq!((ticks(&project), project.own(rock)), before);
}

#[test]
fn a_base_in_another_file() {
    let mut project = Project::new();
    let base = |x| {
        file_of(&format!(
            r#""Unit": (components: [Transform(translation: ({x}, 0, 0))], parts: [(name: "arm", components: [Stats({x}, 1)])])"#
        ))
    };
    project.write("base.prefab.ron", base(1));
    let giant = project.instance_of(
        "Giant",
        r#""Giant": (
        base: "base.prefab.ron#Unit",
        components: [Transform(scale: (2, 2, 2))],
        overrides: { "arm": (components: [Stats(speed: 9)]) },
    )"#,
    );
    let arm = project.at(giant, "arm");
    project.save("base.prefab.ron", base(4));
    project.until(|project| {
        project.own(arm)
            == Some(Stats {
                strength: 4,
                speed: 9.0,
            })
    });
    assert_eq!(
        project.own(giant),
        Some(Transform::from_xyz(4.0, 0.0, 0.0).with_scale(Vec3::splat(2.0)))
    );
}

#[test]
fn what_a_variant_stops_stating_comes_from_the_base_again() {
    const UNIT: &str = r#""Unit": (
        components: [Health(1), Weapon(Sword), Attack(3)],
        parts: [(name: "arm", components: [Health(2)]), (name: "leg"), (name: "tail")],
    ), "Winged": (parts: [(name: "wing")])"#;
    let mut project = Project::new();
    let odd = project.instance_of("Odd", &format!(r#"{UNIT}, "Odd": (
        base: "Unit", mixins: ["Winged"], components: [Health(9), AutoOverride(Attack)], without: [Weapon],
        overrides: {{ "arm": (name: "claw", components: [Health(8)], parts: [(name: "nail")]), "leg": (base: "Winged") }},
        without_parts: ["tail"],
    )"#));
    assert_eq!(project.outline(odd), "claw(nail) leg(wing) wing");
    let claw = project.at(odd, "claw");

    project.edit(&format!(r#"{UNIT}, "Odd": (base: "Unit")"#));
    assert_eq!(project.outline(odd), "arm leg tail");
    assert_eq!(
        (project.own(odd), project.own(odd)),
        (Some(Health(1)), Some(Weapon::Sword))
    );
    assert_eq!(
        (project.own::<Attack>(odd), project.own(claw)),
        (None, Some(Health(2)))
    );
    logs::assert_quiet();
}

#[test]
fn a_removed_component_that_another_requires_gets_its_default() {
    let mut project = Project::new();
    let rock = project.instance_of(
        "Rock",
        r#""Rock": (components: [Mesh3d(Cuboid), Transform(translation: (1, 1, 1))])"#,
    );
    project.edit(r#""Rock": (components: [Mesh3d(Cuboid)])"#);
    assert_eq!(project.own(rock), Some(Transform::IDENTITY));
}

#[test]
fn unnamed_entries_of_a_scene_keep_their_entities() {
    let scene = |entries: &[u32]| {
        let entries: Vec<_> = entries
            .iter()
            .map(|health| format!(r#"(base: "Tree", components: [Health({health})])"#))
            .collect();
        format!(
            r#"(prefabs: {{ "Tree": () }}, scene: [{}])"#,
            entries.join(",")
        )
    };
    let mut project = Project::new();
    project.write(MAIN, scene(&[1, 2, 3]));
    let level = project.instance(MAIN);
    let trees = project.children(level);
    project.save(MAIN, scene(&[1, 7, 3, 2, 8]));
    project.until(|project| project.children(level).len() == 5);
    let healths: Vec<_> = trees
        .iter()
        .map(|&tree| project.own::<Health>(tree).unwrap().0)
        .collect();
    assert_eq!(healths, [1, 2, 3]);
}

#[test]
fn two_prefabs_may_swap_places_as_base_and_variant() {
    let mut project = Project::new();
    let a = project.instance_of(
        "A",
        r#""A": (base: "B", components: [Health(1)]), "B": (components: [Attack(2)])"#,
    );
    let b = project.instance("main.prefab.ron#B");
    project.edit(r#""A": (components: [Health(1)]), "B": (base: "A", components: [Attack(2)])"#);
    assert_eq!(
        (project.seen::<Attack>(a), project.own(b)),
        (None, Some(Health(1)))
    );
    logs::assert_quiet();
}

#[test]
fn a_save_that_cannot_be_read_keeps_the_last_version() {
    let mut project = Project::new();
    let hero = project.instance_of("Unit", r#""Unit": (components: [Health(5)])"#);
    let file = project.load(MAIN);
    project.save(MAIN, "(prefabs: { \"Unit\": (components: [Health(6)");
    project.until(|project| project.server().load_state(&file).is_failed());
    let late = project.instance("main.prefab.ron#Unit");
    assert_eq!([project.own(hero), project.own(late)], [Some(Health(5)); 2]);
    project.edit(r#""Unit": (components: [Health(7)])"#);
    assert_eq!([project.own(hero), project.own(late)], [Some(Health(7)); 2]);
}

#[test]
fn a_save_that_cannot_be_built_keeps_the_last_version() {
    let mut project = Project::new();
    let hero = project.instance_of(
        "Unit",
        r#""Unit": (components: [Health(5)], parts: [(name: "arm")])"#,
    );
    let (file, before) = (project.load(MAIN), project.entity_count());
    project.save(
        MAIN,
        file_of(
            r#""Unit": (components: [Health(6)]), "New": (base: "Unit", without_parts: ["arm"])"#,
        ),
    );
    project.until(|project| {
        project
            .resource::<LoadedPrefabs>()
            .error(&file)
            .is_some_and(|error| error.position.is_some())
    });
    logs::assert_error(&["main.prefab.ron:2:", "last good version stays"]);
    assert_eq!(
        (
            project.own(hero),
            project.outline(hero),
            project.entity_count()
        ),
        (Some(Health(5)), "arm".into(), before)
    );
    project.edit(r#""Unit": (components: [Health(7)])"#);
    assert_eq!(project.own(hero), Some(Health(7)));
}

#[test]
fn an_instance_of_a_broken_file_completes_once_that_is_mended() {
    let mut project = Project::new();
    project.write(MAIN, file_of(r#""Hero": (base: "late.prefab.ron#Unit")"#));
    let handle = project.load("main.prefab.ron#Hero");
    let hero = project.add(PrefabSource(handle.clone()));
    project.outcome(&handle).unwrap_err();
    project.save(
        "late.prefab.ron",
        file_of(r#""Unit": (components: [Health(3)])"#),
    );
    project.until(|project| project.announcements(hero) == 1);
    assert_eq!(project.own(hero), Some(Health(3)));
}

#[test]
fn a_prefab_that_leaves_its_file_stays_for_its_instances() {
    let mut project = Project::new();
    let hero = project.instance_of("Unit", r#""Unit": (components: [Attack(1)]), "Idle": ()"#);
    project.edit(r#""Unti": (components: [Attack(2)])"#);
    logs::assert_one(Level::WARN, &["no longer has the prefab /Unit"]);
    assert_eq!(
        (project.seen(hero), project.prefab_named("Idle")),
        (Some(Attack(1)), None)
    );
    project.edit(r#""Unit": (components: [Attack(3)])"#);
    assert_eq!(project.seen(hero), Some(Attack(3)));
}

#[test]
fn bevys_file_watcher_sees_an_editors_save_and_ours() {
    let mut project = Project::watched();
    let hero = project.instance_of("Unit", r#""Unit": (components: [Health(1)])"#);
    project.write(MAIN, file_of(r#""Unit": (components: [Health(2)])"#));
    project.until(|project| project.own(hero) == Some(Health(2)));

    let (edited, path) = (
        project.prefab((Name::new("Unit"), Health(3))),
        project.folder.path().join(MAIN),
    );
    project.save_prefabs(&[edited], path).unwrap();
    project.until(|project| project.own(hero) == Some(Health(3)));
}

#[test]
fn a_file_that_is_empty_for_a_moment_is_a_broken_save() {
    let level = |health| {
        format!(r#"(scene: [(name: "chest"), (name: "door", components: [Health({health})])])"#)
    };
    let mut project = Project::new();
    project.write(MAIN, level(1));
    let (scene, handle) = (project.instance(MAIN), project.load(MAIN));
    let [chest, door] = ["chest", "door"].map(|name| project.at(scene, name));
    project.despawn(chest);

    for (blank, health) in [("", 1), ("// nothing\n", 2)] {
        let has_error =
            |project: &mut Project| project.resource::<LoadedPrefabs>().error(&handle).is_some();
        project.save(MAIN, blank);
        project.until(has_error);
        logs::assert_error(&["empty", "last good version"]);
        project.save(MAIN, level(health));
        project.until(|project| !has_error(project));
        assert_eq!(
            (project.children(scene), project.own(door)),
            (vec![door], Some(Health(health)))
        );
    }
}

#[test]
fn a_part_keeps_its_entity_when_a_namesake_comes_before_it() {
    let post = |x, health| {
        format!(
            r#"(name: "post", components: [Transform(translation: (x: {x})), Health({health})]),"#
        )
    };
    let fence = |posts: &[(i32, u32)]| {
        format!(
            r#""Fence": (parts: [{}])"#,
            posts
                .iter()
                .map(|&(x, health)| post(x, health))
                .collect::<String>()
        )
    };
    let mut project = Project::new();
    let instance = project.instance_of("Fence", &fence(&[(5, 1)]));
    let flagged = project.at(instance, "post");
    project.child(flagged, "flag", ());

    project.edit(&fence(&[(3, 1), (5, 1)]));
    assert_eq!(project.outline(instance), "post post(flag)");
    // It is edited in the same save.
    project.edit(&fence(&[(1, 2), (3, 2), (5, 2)]));
    assert_eq!(project.outline(instance), "post post post(flag)");
    assert_eq!(
        (project.own(flagged), project.own(flagged)),
        (Some(Transform::from_xyz(5.0, 0.0, 0.0)), Some(Health(2)))
    );
}

#[test]
fn a_variant_stays_whole_while_its_base_has_lost_a_part_that_it_edits() {
    let chest = |parts: &str| {
        file_of(&format!(
            r#""Chest": (components: [Health({})], parts: [{parts}])"#,
            parts.len()
        ))
    };
    let lid = r#"(name: "lid", components: [Attack(1), Health(1)], parts: [(name: "hinge")])"#;
    let blue = |path: &str| {
        format!(r#""Blue": (base: "chest.prefab.ron#Chest", overrides: {{ {path} }})"#)
    };
    let painted = r#""lid": (components: [Health(2)], parts: [(name: "gem")])"#;
    let mut project = Project::new();
    project.write("chest.prefab.ron", chest(lid));
    let instance = project.instance_of("Blue", &blue(painted));
    let part = project.at(instance, "lid");

    for (parts, errors) in [("", 1), (lid, 0), ("", 1)] {
        project.save("chest.prefab.ron", chest(parts));
        project.until(|project| project.own(instance) == Some(Health(parts.len() as u32)));
        assert_eq!(logs::take(bevy::log::Level::ERROR).len(), errors);
        assert_eq!(
            (
                project.outline(instance).as_str(),
                project.at(instance, "lid")
            ),
            ("lid(hinge gem)", part)
        );
        assert_eq!(
            (project.own(part), project.seen(part)),
            (Some(Health(2)), Some(Attack(1)))
        );
    }
    project.edit(&blue(""));
    assert_eq!(project.outline(instance), "");
}

#[test]
fn a_part_stops_overriding_an_inherited_one_that_is_renamed() {
    let version = |parts: &str| {
        format!(r#""Car": (parts: [{parts}]), "Taxi": (base: "Car", parts: [(name: "sign")])"#)
    };
    let mut project = Project::new();
    let taxi = project.instance_of("Taxi", &version(""));
    project.edit(&version(r#"(name: "sign", components: [Health(1)])"#));
    assert_eq!(project.own(project.at(taxi, "sign")), Some(Health(1)));
    project.edit(&version(r#"(name: "lamp", components: [Health(1)])"#));
    assert_eq!(project.outline(taxi), "lamp sign");
    let health = |name| project.own::<Health>(project.at(taxi, name));
    assert_eq!(["lamp", "sign"].map(health), [Some(Health(1)), None]);
}

#[test]
fn no_part_is_lost_when_a_base_moves_from_a_part_to_its_prefab() {
    let version = |base: &str, nested: &str| {
        format!(
            r#""Bare": (),
               "Tower": (parts: [(name: "top", parts: [(name: "flag")]), (name: "flag")]),
               "Fort": (base: "{base}", parts: [(name: "top", base: "{nested}")])"#
        )
    };
    let mut project = Project::new();
    let fort = project.instance_of("Fort", &version("Bare", "Tower"));
    assert_eq!(project.outline(fort), "top(top(flag) flag)");
    project.edit(&version("Tower", "Bare"));
    assert_eq!(project.outline(fort), "top(flag) flag");
}
