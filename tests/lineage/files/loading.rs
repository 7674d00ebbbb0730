//! Instances that come before their file, and prefabs that outlive their handles.

use bevy::{prelude::*, world_serialization::DynamicWorldBuilder};
use bevy_lineage::prelude::*;

use super::project::*;
use crate::{
    fixture::{Attack, Game, Health},
    logs,
};

const UNIT: &str = "main.prefab.ron#Unit";

fn project() -> Project {
    let project = Project::new();
    project.write(
        MAIN,
        file_of(
            r#"
        "Unit": (components: [Health(5), Attack(1), Mesh3d(Cuboid)], parts: [(name: "arm")]),
        "Other": (components: [Health(6)], parts: [(name: "arm"), (name: "leg")]),
    "#,
        ),
    );
    project
}

#[test]
fn an_instance_completes_when_its_file_has_loaded() {
    let mut project = project();
    let bundle = (PrefabSource(project.load(UNIT)), Attack(9));
    let hero = project.add(bundle);
    assert_eq!(
        (project.announcements(hero), project.own::<Health>(hero)),
        (0, None)
    );
    project.until(|project| project.announcements(hero) > 0);
    assert_eq!(
        (project.own(hero), project.seen(hero)),
        (Some(Health(5)), Some(Attack(9)))
    );
    assert_eq!(project.outline(hero), "arm");
    project.update();
    assert_eq!(project.announcements(hero), 1);
}

#[test]
fn an_instance_of_a_loaded_file_is_complete_at_once() {
    let mut project = project();
    project.instance(UNIT);
    let source = PrefabSource(project.load("main.prefab.ron#Other"));
    let other = project.add(source);
    assert_eq!(
        (project.announcements(other), project.outline(other)),
        (1, "arm leg".into())
    );
}

#[test]
fn another_source_re_bases() {
    let mut project = project();
    let hero = project.instance(UNIT);
    let (arm, source) = (
        project.at(hero, "arm"),
        PrefabSource(project.load("main.prefab.ron#Other")),
    );
    project.set(hero, source);
    assert_eq!(
        (project.own(hero), project.at(hero, "arm")),
        (Some(Health(6)), arm)
    );
}

#[test]
fn an_instance_may_go_before_its_file_comes() {
    let mut project = project();
    let handle = project.load(UNIT);
    let hero = project.add(PrefabSource(handle.clone()));
    project.despawn(hero);
    project.outcome(&handle).unwrap();
    assert_eq!(project.announcements(hero), 0);
    logs::assert_quiet();
}

#[test]
fn instances_of_a_variant_wait_for_its_base() {
    let mut project = project();
    let source = PrefabSource(project.load(UNIT));
    let variant = project.prefab((source, Health(7)));
    let hero = project.add(IsA(variant));
    assert_eq!(project.announcements(hero), 0);
    project.until(|project| project.announcements(hero) > 0);
    assert_eq!(
        (project.own(hero), project.outline(hero)),
        (Some(Health(7)), "arm".into())
    );
    assert!(project.own::<PrefabSource>(hero).is_none());
}

fn assert_freed(project: &mut Project) {
    project.until(|project| {
        project.prefab_entities() == 0
            && project.resource::<Assets<PrefabAsset>>().is_empty()
            && project.resource::<Assets<Mesh>>().is_empty()
    });
    (0..40).for_each(|_| project.update());
    assert_eq!(project.prefab_entities(), 0);
}

#[test]
fn a_prefab_stays_for_a_handle_and_then_goes() {
    let mut project = project();
    let handle = project.load(UNIT);
    let prefab = project.outcome(&handle).unwrap();
    (0..40).for_each(|_| project.update());
    assert!(project.exists(prefab));
    drop(handle);
    assert_freed(&mut project);
    let again = project.instance(UNIT);
    assert_eq!(project.own(again), Some(Health(5)));
}

#[test]
fn a_prefab_stays_for_an_instance_without_a_handle_and_still_reloads() {
    let mut project = project();
    let handle = project.load(UNIT);
    let prefab = project.outcome(&handle).unwrap();
    let hero = project.spawn_instances(prefab, [()])[0];
    drop(handle);
    (0..40).for_each(|_| project.update());
    project.edit(r#""Unit": (components: [Health(8)])"#);
    assert_eq!(project.own(hero), Some(Health(8)));
    project.despawn(hero);
    assert_freed(&mut project);
}

#[test]
fn a_base_stays_for_the_file_that_names_it() {
    let mut project = project();
    project.write(
        "hero.prefab.ron",
        file_of(r#""Hero": (base: "main.prefab.ron#Unit")"#),
    );
    let hero = project.instance("hero.prefab.ron#Hero");
    (0..40).for_each(|_| project.update());
    assert!(project.is_instance_of(hero, project.prefab_named("Unit").unwrap()));
    project.despawn(hero);
    assert_freed(&mut project);
}

#[test]
fn a_saved_instance_finds_its_file_again() {
    let mut project = project();
    let hero = project.instance(UNIT);
    project.set(hero, Health(2));
    let registry = project.resource::<AppTypeRegistry>().clone();
    let saved = DynamicWorldBuilder::from_world(&project, &registry.read())
        .extract_entities([hero, project.at(hero, "arm")].into_iter())
        .build();
    project.despawn(hero);

    let mut entities = default();
    saved.write_to_world(&mut project, &mut entities).unwrap();
    let hero = entities[&hero];
    project.until(|project| project.announcements(hero) > 0);
    assert_eq!(
        (project.own(hero), project.seen(hero)),
        (Some(Health(2)), Some(Attack(1)))
    );
    assert_eq!(project.outline(hero), "arm");
    logs::assert_quiet();
}

#[test]
fn an_app_without_an_asset_server_says_what_it_lacks() {
    let mut game = Game::new();
    game.add(PrefabSource(default()));
    game.update();
    logs::assert_error(&["AssetPlugin"]);
}

#[test]
fn what_a_bundle_only_requires_does_not_hide_the_value_of_its_source() {
    let mut project = Project::new();
    project.write(
        MAIN,
        file_of(r#""Lamp": (components: [Transform(translation: (0, 3, 0))])"#),
    );
    let (handle, high) = (
        project.load("main.prefab.ron#Lamp"),
        Transform::from_xyz(0.0, 3.0, 0.0),
    );
    let lamp = || (PrefabSource(handle.clone()), PointLight::default());
    let [early, placed, moved] = [
        project.add(lamp()),
        project.add((lamp(), Transform::default())),
        project.add(lamp()),
    ];
    project.get_mut::<Transform>(moved).unwrap().translation.x = 1.0;
    let text = project.instances_to_ron(&[early, placed]).unwrap();
    let clones = [early, placed].map(|it| project.entity_mut(it).clone_and_spawn());
    project.outcome(&handle).unwrap();
    assert_eq!(
        clones.map(|it| project.own(it)),
        [Some(high), Some(default())]
    );
    let (late, loaded) = (
        project.add(lamp()),
        project.instances_from_ron(&text).unwrap(),
    );
    assert_eq!(
        [early, late, loaded[0], placed, loaded[1], moved]
            .map(|it| project.own::<Transform>(it).unwrap()),
        [
            high,
            high,
            high,
            default(),
            default(),
            Transform::from_xyz(1.0, 0.0, 0.0)
        ]
    );
}
