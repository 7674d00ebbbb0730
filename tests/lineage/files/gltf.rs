//! The scenes of a glTF as prefabs.

use std::time::Duration;

use bevy::{
    color::color_difference::EuclideanDistance, gltf::GltfExtras, mesh::skinning::SkinnedMesh,
    prelude::*, time::TimeUpdateStrategy,
};
use bevy_lineage::prelude::*;
use scenes::model::Model;

use super::project::*;
use crate::{fixture::Health, logs};

fn lamp(shade: Srgba, height: f32) -> Model {
    let mut model = Model::default();
    let foot = model.add_box(None, "foot", Vec3::ZERO, Srgba::BLACK);
    let top = model.add_box(Some(foot), "shade", Vec3::Y * height, shade);
    model.add_light(top);
    model.add_extra(foot, "weight", 3);
    for side in [-1.0, 1.0] {
        model.add_node(Some(foot), "screw", Vec3::X * side);
    }
    model
}

const OUTLINE: &str = "foot(shade(bulb) screw screw)";
const SHADE: &str = "foot/shade";

#[track_caller]
fn assert_color(project: &Project, entity: Entity, expected: Srgba) {
    assert!(
        project.color(entity).distance(&expected) < 1e-3,
        "{:?}",
        project.color(entity)
    );
}

#[test]
fn a_scene_has_its_names_materials_lights_and_extras() {
    let (mut project, model) = (Project::full(), lamp(Srgba::RED, 2.0));
    let (text, buffer) = model.gltf("lamp.bin");
    project.write("lamp.glb", model.glb());
    project.write("lamp.gltf", text);
    project.write("lamp.bin", buffer);
    for path in ["lamp.glb#Scene0", "lamp.gltf#Scene0", "lamp.glb"] {
        let lamp = project.instance(path);
        project.set(lamp, Transform::from_xyz(5.0, 0.0, 0.0));
        project.update();
        assert_eq!(project.outline(lamp), OUTLINE);
        assert_color(&project, project.at(lamp, SHADE), Srgba::RED);
        let bulb = project.at(lamp, "foot/shade/bulb");
        assert!(project.get::<PointLight>(bulb).is_some());
        assert_eq!(
            project.get::<GlobalTransform>(bulb).unwrap().translation(),
            Vec3::new(5.0, 2.0, 0.0)
        );
        assert_eq!(
            project
                .get::<GltfExtras>(project.at(lamp, "foot"))
                .unwrap()
                .value,
            r#"{"weight":3}"#
        );
    }
    assert_eq!(project.prefabs().len(), 2);
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
}

const VARIANT: &str = r##""Blue": (
    base: "lamp.glb",
    components: [Instanced],
    overrides: {
        "foot/shade": (
            components: [MeshMaterial3d(StandardMaterial(base_color: "#0000ff")), Transform(scale: (2, 2, 2))],
            parts: [(name: "tassel")],
        ),
        ["foot", ("screw", 1)]: (components: [Health(1)]),
    },
)"##;

#[test]
fn a_variant_recolours_and_extends_nodes_by_path() {
    let mut project = Project::full();
    project.write("lamp.glb", lamp(Srgba::RED, 2.0).glb());
    let (blue, plain) = (
        project.instance_of("Blue", VARIANT),
        project.instance("lamp.glb#Scene0"),
    );
    assert_eq!(
        project.outline(blue),
        OUTLINE.replace("bulb", "bulb tassel")
    );
    assert_color(&project, project.at(blue, SHADE), Srgba::BLUE);
    assert_color(&project, project.at(plain, SHADE), Srgba::RED);
    assert!(project.own::<Mesh3d>(project.at(blue, SHADE)).is_none());
    let screws = project.children(project.at(blue, "foot"));
    assert_eq!(
        [project.own(screws[1]), project.own(screws[2])],
        [None, Some(Health(1))]
    );
}

#[test]
fn saving_the_gltf_updates_instances_in_place() {
    let mut project = Project::full();
    project.write("lamp.glb", lamp(Srgba::RED, 2.0).glb());
    let (blue, plain) = (
        project.instance_of("Blue", VARIANT),
        project.instance("lamp.glb"),
    );
    let shades = [blue, plain].map(|lamp| project.at(lamp, "foot/shade"));
    project.set(shades[1], Health(4));

    let mut taller = lamp(Srgba::GREEN, 3.0);
    taller.add_node(None, "cord", Vec3::ZERO);
    project.save("lamp.glb", taller.glb());
    project.until(|project| project.lookup(blue, "cord").is_some());
    let raised = Transform::from_xyz(0.0, 3.0, 0.0);
    assert_eq!(
        shades.map(|shade| project.own(shade)),
        [Some(raised.with_scale(Vec3::splat(2.0))), Some(raised)]
    );
    assert_eq!(
        (project.own(shades[1]), project.outline(plain)),
        (Some(Health(4)), format!("{OUTLINE} cord"))
    );
    assert_color(&project, project.at(blue, SHADE), Srgba::BLUE);
    assert_color(&project, project.at(plain, SHADE), Srgba::GREEN);
}

#[test]
fn skinned_instances_animate_independently() {
    let mut model = Model::default();
    let rig = model.add_node(None, "rig", Vec3::ZERO);
    let (bone, skin) = (
        model.add_node(Some(rig), "bone", Vec3::ZERO),
        model.add_box(Some(rig), "skin", Vec3::ZERO, Srgba::RED),
    );
    model.add_skin(skin, bone);
    let mut project = Project::full();
    project.write("worm.glb", model.glb());
    project.insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_millis(
        100,
    )));
    let worms = [
        project.instance_of(
            "Worm",
            r#""Worm": (base: "worm.glb", components: [Instanced])"#,
        ),
        project.instance("main.prefab.ron#Worm"),
    ];

    let clip: Handle<AnimationClip> = project.server().load("worm.glb#Animation0");
    project.until(|project| project.server().is_loaded(&clip));
    let (graph, index) = AnimationGraph::from_clip(clip);
    let graph = AnimationGraphHandle(project.add_asset(graph));
    for (worm, time) in worms.into_iter().zip([0.25, 0.75]) {
        let rig = project.at(worm, "rig");
        project.set(rig, graph.clone());
        project
            .get_mut::<AnimationPlayer>(rig)
            .unwrap()
            .play(index)
            .seek_to(time)
            .pause();
    }
    (0..3).for_each(|_| project.update());
    for (worm, height) in worms.into_iter().zip([0.25, 0.75]) {
        let bone = project.at(worm, "rig/bone");
        assert_eq!(
            project
                .get::<GlobalTransform>(bone)
                .unwrap()
                .translation()
                .y,
            height
        );
        assert_eq!(
            project
                .get::<SkinnedMesh>(project.at(worm, "rig/skin"))
                .unwrap()
                .joints,
            [bone]
        );
    }
}

#[test]
fn a_gltf_goes_with_its_last_instance() {
    let mut project = Project::full();
    project.write("lamp.glb", Model::totem(3).glb());
    for path in ["lamp.glb#Scene0", "lamp.glb"] {
        let lamp = project.instance(path);
        project.despawn(lamp);
        project.until(|project| {
            project.prefab_entities() == 0 && project.resource::<Assets<WorldAsset>>().is_empty()
        });
    }
}

#[test]
fn a_broken_gltf_is_an_error_where_it_is_named() {
    let mut project = Project::full();
    project.write("lamp.glb", "no model");
    project.write(MAIN, file_of(VARIANT));
    let error = project.outcome(&project.load(MAIN)).unwrap_err();
    assert!(
        error.contains("main.prefab.ron:3:11") && error.contains("lamp.glb"),
        "{error}"
    );
}

#[test]
fn a_variant_of_a_gltf_is_saved_as_its_changes() {
    let mut project = Project::full();
    project.write("lamp.glb", lamp(Srgba::RED, 2.0).glb());
    project.instance_of("Blue", VARIANT);
    let blue = project.prefab_named("Blue").unwrap();
    let text = project.prefabs_to_ron(&[blue]).unwrap();
    assert!(
        text.contains(r#"base: "lamp.glb#Scene0""#)
            && !text.contains("Mesh3d")
            && !text.contains("translation"),
        "{text}"
    );
    project.write("copy.prefab.ron", text);
    let copy = project.instance("copy.prefab.ron#Blue");
    assert_eq!(
        project.outline(copy),
        OUTLINE.replace("bulb", "bulb tassel")
    );
    assert_color(&project, project.at(copy, SHADE), Srgba::BLUE);
}

#[test]
fn several_primitives_stay_below_their_node() {
    let mut model = lamp(Srgba::RED, 2.0);
    model.double_primitive(0);
    let mut project = Project::full();
    project.write("lamp.glb", model.glb());
    let lamp = project.instance_of("Blue", VARIANT);
    assert_eq!(
        project.outline(lamp),
        "foot(cube.paint cube.paint shade(bulb tassel) screw screw)"
    );
    assert!(
        project
            .get_shared::<Mesh3d>(project.at(lamp, "foot"))
            .is_none()
    );
    for path in ["foot/cube.paint", SHADE] {
        let name = project.get_shared::<bevy::gltf::GltfMaterialName>(project.at(lamp, path));
        assert_eq!(name.unwrap().0, "paint");
    }
}
