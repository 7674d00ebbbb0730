//! Bevy's `bsn!` scenes, as prefabs and with instances.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::project::*;
use crate::{
    fixture::{Attack, Health},
    logs,
};

fn warrior() -> impl Scene {
    bsn! {
        #Warrior Prefab Health(100) Attack(10)
        Children [(#socket Health(1) Children [#gem]), #body]
    }
}

#[test]
fn a_scene_defines_a_prefab() {
    let mut project = Project::new();
    let prefab = project.spawn_scene(warrior()).unwrap().id();
    let hero = project.add(IsA(prefab));
    assert_eq!(
        (project.own(hero), project.seen(hero)),
        (Some(Health(100)), Some(Attack(10)))
    );
    assert_eq!(project.outline(hero), "socket(gem) body");
    assert_eq!(project.query::<&Health>().iter(&project).count(), 2);
    logs::assert_quiet();
}

#[test]
fn a_scene_defines_a_variant_that_edits_a_part() {
    let mut project = Project::new();
    let base = project.spawn_scene(warrior()).unwrap().id();
    let giant = project
        .spawn_scene(bsn! { Prefab IsA(base) Children [(#socket Health(2)), #club] })
        .unwrap()
        .id();
    let hero = project.add(IsA(giant));
    assert_eq!(project.outline(hero), "socket(gem) body club");
    assert_eq!(project.own(project.at(hero, "socket")), Some(Health(2)));
}

#[test]
fn a_scene_holds_instances() {
    let mut project = Project::new();
    project.write(MAIN, file_of(r#""Tree": (parts: [(name: "trunk")])"#));
    let scenes = project.spawn_scene_list(bsn_list![
        (#Tent Prefab Attack(4) Children [#pole]),
        (Children [
            (#first IsA(#Tent) Health(7) Children [#flag]),
            (#second IsA(#Tent)),
            (#tree PrefabSource("main.prefab.ron#Tree")),
        ]),
    ]);
    let camp = scenes.unwrap()[1];
    let [first, _, tree] = project.children(camp)[..] else {
        panic!()
    };
    project.until(|project| project.announcements(tree) > 0);
    assert_eq!(
        project.outline(camp),
        "first(pole flag) second(pole) tree(trunk)"
    );
    assert_eq!(
        (
            project.own(first),
            project.seen(first),
            project.announcements(first)
        ),
        (Some(Health(7)), Some(Attack(4)), 1)
    );
    logs::assert_quiet();
}

#[derive(Component, FromTemplate, Clone, Debug, PartialEq)]
struct Watches(#[entities] Entity);

#[test]
fn a_reference_in_a_scenes_prefab_points_into_the_instance() {
    let mut project = Project::new();
    let prefab = project
        .spawn_scene(bsn! { Prefab Watches(#eye) Children [#eye] })
        .unwrap()
        .id();
    let guard = project.add(IsA(prefab));
    assert_eq!(project.own(guard), Some(Watches(project.at(guard, "eye"))));
}
