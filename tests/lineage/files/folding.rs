//! Folded prefabs from files.

use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;
use scenes::model::Model;

use super::project::*;
use crate::{fixture::Health, logs};

fn house(roof: &str) -> String {
    format!(
        r#""House": (components: [Folded], parts: [
            (name: "door", components: [Unfolded, Transform]),
            (name: "roof", components: [{roof}]),
        ])"#
    )
}

#[test]
fn a_reload_moves_a_folded_part_or_gives_it_an_entity() {
    let mut project = Project::new();
    let instance = project.instance_of("House", &house("Transform(translation: (0, 3, 0))"));
    let height = |project: &Project| {
        project
            .part_transform(instance, "roof")
            .unwrap()
            .translation()
            .y
    };
    assert_eq!(
        (project.outline(instance).as_str(), height(&project)),
        ("door", 3.0)
    );
    let door = project.at(instance, "door");

    project.edit(&house("Transform(translation: (0, 4, 0))"));
    assert_eq!(
        (project.outline(instance).as_str(), height(&project)),
        ("door", 4.0)
    );
    project.edit(&house("Transform, Health(2)"));
    assert_eq!(project.own(project.at(instance, "roof")), Some(Health(2)));
    assert_eq!(project.at(instance, "door"), door);
    logs::assert_quiet();
}

#[test]
fn a_reload_keeps_an_unfolded_instance_unfolded() {
    let mut project = Project::new();
    let instance = project.instance_of("House", &house("Transform"));
    project.entity_mut(instance).unfold();
    let roof = project.at(instance, "roof");
    project.edit(&house("Transform(translation: (0, 4, 0))"));
    assert_eq!(project.own(roof), Some(Transform::from_xyz(0.0, 4.0, 0.0)));
}

#[test]
fn a_gltf_folds_but_for_its_light() {
    let (mut project, mut model) = (Project::full(), Model::totem(6));
    let lamp = model.add_box(None, "lamp", Vec3::X, Srgba::WHITE);
    model.add_light(lamp);
    model.add_extra(0, "weight", 3);
    project.write("totem.glb", model.glb());
    let source = PrefabSource(project.load("totem.glb"));
    let prefab = project.prefab((Folded, source));
    // It is spawned while the file is still loading.
    let instance = project.add(IsA(prefab));
    project.until(|project| project.announcements(instance) == 1);
    project.update();
    assert_eq!(project.outline(instance), "lamp(bulb)");
    let place = project.part_transform(instance, "body/box 1/box 3");
    assert_eq!(place.unwrap().translation(), Vec3::new(-0.5, 1.0, 0.0));
    project.entity_mut(instance).unfold();
    project.update();
    assert_eq!(project.part_transform(instance, "body/box 1/box 3"), place);
    project.entity_mut(instance).fold();
    assert_eq!(logs::take(Level::ERROR), [""; 0]);
}
