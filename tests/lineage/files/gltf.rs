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

fn chest(lid: &str, color: Srgba) -> Model {
    let mut model = Model::default();
    let body = model.add_box(None, "body", Vec3::ZERO, Srgba::BLACK);
    model.add_box(Some(body), lid, Vec3::Y, color);
    model
}

fn blue_chest(path: &str, material: &str) -> String {
    let changes =
        format!(r##"(components: [MeshMaterial3d({material})], parts: [(name: "gem")])"##);
    format!(r#""Blue": (base: "chest.glb", overrides: {{ "{path}": {changes} }})"#)
}

const BLUE: &str = r##"StandardMaterial(base_color: "#0000ff")"##;

fn material(project: &Project, entity: Entity) -> &StandardMaterial {
    let handle = project
        .get_shared::<MeshMaterial3d<StandardMaterial>>(entity)
        .unwrap();
    project
        .resource::<Assets<StandardMaterial>>()
        .get(handle)
        .unwrap()
}

#[test]
fn a_variant_stays_as_it_was_when_the_artist_renames_a_node() {
    let mut project = Project::full();
    project.write("chest.glb", chest("lid", Srgba::RED).glb());
    let (blue, plain) = (
        project.instance_of("Blue", &blue_chest("body/lid", BLUE)),
        project.instance("chest.glb"),
    );
    let lid = project.at(blue, "body/lid");

    project.save("chest.glb", chest("cover", Srgba::RED).glb());
    project.until(|project| project.lookup(plain, "body/cover").is_some());
    logs::assert_error(&["\"lid\"", "last good version"]);
    assert_eq!(project.outline(blue), "body(lid(gem))");
    assert_color(&project, lid, Srgba::BLUE);

    project.edit(&blue_chest("body/cover", BLUE));
    assert_eq!(
        (
            project.outline(blue).as_str(),
            project.at(blue, "body/cover")
        ),
        ("body(cover(gem))", lid)
    );
    assert_color(&project, lid, Srgba::BLUE);
}

#[test]
fn what_is_meant_for_a_mesh_reaches_all_the_primitives_of_a_node() {
    let (mut project, mut model) = (Project::full(), chest("lid", Srgba::RED));
    model.double_primitive(0);
    project.write("chest.glb", model.glb());
    let changes = format!("MeshMaterial3d({BLUE}), NotShadowCaster, Health(1)");
    let variant = |changes| {
        format!(
            r#""Blue": (base: "chest.glb", overrides: {{ "body": (components: [{changes}]) }})"#
        )
    };
    let blue = project.instance_of("Blue", &variant(changes.as_str()));
    let parts = project.children(project.at(blue, "body"));
    assert_eq!(project.outline(blue), "body(cube.paint cube.paint lid)");
    for (&part, color) in parts.iter().zip([Srgba::BLUE, Srgba::BLUE, Srgba::RED]) {
        assert_color(&project, part, color);
        assert_eq!(
            project.get::<bevy::light::NotShadowCaster>(part).is_some(),
            color == Srgba::BLUE
        );
        assert_eq!(project.own::<Health>(part), None);
    }

    project.edit(&variant(""));
    assert_color(&project, parts[0], Srgba::BLACK);
}

#[test]
fn a_mirrored_node_keeps_its_outside_under_any_new_material() {
    for stated in [
        BLUE,
        r##"Inherited(base_color: "#0000ff")"##,
        r##""blue.glb#Material1/std""##,
    ] {
        let (mut project, mut model) = (Project::full(), chest("lid", Srgba::RED));
        model.scale(0, Vec3::new(-1.0, 1.0, 1.0));
        project.write("chest.glb", model.glb());
        project.write("blue.glb", chest("lid", Srgba::BLUE).glb());
        let blue = project.instance_of("Blue", &blue_chest("body/lid", stated));
        let lid = project.at(blue, "body/lid");
        project.until(|project| project.color(lid).distance(&Srgba::BLUE) < 1e-3);
        assert_eq!(
            material(&project, lid).cull_mode,
            Some(bevy::render::render_resource::Face::Front)
        );
    }
}

#[test]
fn an_inherited_material_keeps_its_other_fields_and_follows_them() {
    let mut project = Project::full();
    project.write("chest.glb", chest("lid", Srgba::RED).glb());
    let (blue, plain) = (
        project.instance_of(
            "Blue",
            &blue_chest("body/lid", "Inherited(reflectance: 0.9)"),
        ),
        project.instance("chest.glb"),
    );
    let [lid, original] = [blue, plain].map(|chest| project.at(chest, "body/lid"));
    assert_color(&project, lid, Srgba::RED);
    assert_eq!(
        [lid, original].map(|lid| material(&project, lid).reflectance),
        [0.9, 0.5]
    );
    let count = project.resource::<Assets<StandardMaterial>>().len();

    project.save("chest.glb", chest("lid", Srgba::GREEN).glb());
    project.until(|project| project.color(lid).distance(&Srgba::GREEN) < 1e-3);
    project.edit(&blue_chest("body/lid", "Inherited(reflectance: 0.1)"));
    assert_eq!(material(&project, lid).reflectance, 0.1);
    project.until(|project| project.resource::<Assets<StandardMaterial>>().len() == count);
}

#[test]
fn any_labelled_asset_can_be_named_and_an_edit_beside_it_does_not_respawn_it() {
    #[derive(Component, Reflect)]
    #[reflect(Component)]
    struct Blueprint(Handle<bevy::gltf::GltfNode>);

    let mut project = Project::full();
    project.app.register_type::<Blueprint>();
    project.write("chest.glb", chest("lid", Srgba::RED).glb());
    let prefab = |health| {
        format!(
            r#""Chest": (components: [WorldAssetRoot("chest.glb#Scene0"), Blueprint("chest.glb#Node1"), Health({health})])"#
        )
    };
    let instance = project.instance_of("Chest", &prefab(1));
    project.until(|project| !project.children(instance).is_empty());
    let node = &project.get::<Blueprint>(instance).unwrap().0;
    assert_eq!(
        project
            .resource::<Assets<bevy::gltf::GltfNode>>()
            .get(node)
            .unwrap()
            .name,
        "lid"
    );

    // Bevy respawns a scene when its file has been read again for another label.
    // Nothing tells when the last of those reads has ended, so this waits for a long calm.
    let (mut model, mut calm) = (Vec::new(), 0);
    project.until(|project| {
        let before = std::mem::replace(&mut model, project.children(instance));
        calm = if before == model { calm + 1 } else { 0 };
        calm == 500
    });
    project.edit(&prefab(2));
    (0..3).for_each(|_| project.update());
    assert_eq!(
        (project.own(instance), project.children(instance)),
        (Some(Health(2)), model)
    );
}

#[test]
fn the_names_of_bevys_types_still_match() {
    use bevy_lineage::asset::internal::MORPH_WEIGHTS;
    use bevy_lineage_format::internal::USUAL_MATERIALS;
    use bevy_lineage_model::internal::FOR_MESHES;

    let project = Project::full();
    let registry = project.resource::<AppTypeRegistry>().read();
    let paths = || registry.iter().map(|it| it.type_info().type_path_table());
    for name in FOR_MESHES
        .into_iter()
        .chain(MORPH_WEIGHTS)
        .chain(USUAL_MATERIALS)
    {
        let mut bevys = paths().filter(|it| it.path().starts_with("bevy_"));
        assert!(bevys.any(|it| it.ident() == Some(name)), "{name}");
    }
}

#[test]
fn morph_weights_that_a_clip_leaves_as_they_are_do_not_unfold() {
    for (weight, unfolds) in [(0.0, false), (1.0, true)] {
        let mut model = Model::default();
        let rig = model.add_node(None, "rig", Vec3::ZERO);
        let bone = model.add_node(Some(rig), "bone", Vec3::ZERO);
        let [skin, face] =
            ["skin", "face"].map(|it| model.add_box(Some(rig), it, Vec3::ZERO, Srgba::RED));
        model.add_skin(skin, bone);
        model.add_morph(face, weight);
        let mut project = Project::full();
        project.write("robot.glb", model.glb());
        let robot = project.instance_of("Robot", r#""Robot": (base: "robot.glb", components: [Folded, ClipPlayer(clip: "robot.glb#Animation0")])"#);
        (0..3).for_each(|_| project.update());
        assert_eq!(project.lookup(robot, "rig/bone").is_some(), unfolds);
    }
}

#[test]
fn a_saved_prefab_keeps_what_it_inherits_of_a_material() {
    let mut project = Project::full();
    project.write("chest.glb", chest("lid", Srgba::RED).glb());
    let blue = project.instance_of(
        "Blue",
        &blue_chest("body/lid", "Inherited(reflectance: 0.9)"),
    );
    let prefab = project.prefab_named("Blue").unwrap();
    let text = project.prefabs_to_ron(&[prefab]).unwrap();
    project.write("copy.prefab.ron", &text);
    let copy = project.instance("copy.prefab.ron#Blue");
    let lids = [blue, copy].map(|it| project.at(it, "body/lid"));
    project.save("chest.glb", chest("lid", Srgba::GREEN).glb());
    project.until(|project| project.color(lids[0]).distance(&Srgba::GREEN) < 1e-3);
    assert_color(&project, lids[1], Srgba::GREEN);
    assert_eq!(material(&project, lids[1]).reflectance, 0.9);
}
