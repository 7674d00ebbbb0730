//! What a `.prefab.ron` can say.

use bevy::{
    camera::{primitives::MeshAabb, visibility::VisibilityRange},
    prelude::*,
};
use bevy_lineage::prelude::*;

use super::project::*;
use crate::{
    fixture::{Attack, Health},
    logs,
};

#[test]
fn a_file_of_version_1_loads_whole() {
    let mut project = Project::new();
    project.write(MAIN, include_str!("version_1.prefab.ron"));
    let level = project.instance(MAIN);
    assert_eq!(
        project.outline(level),
        "hero(halo socket(gem rivet rivet _) body) _(socket(gem rivet nail _) body)"
    );
    let [hero, ghost] = project.children(level)[..] else {
        panic!()
    };
    assert_eq!(
        (project.own(hero), project.own(ghost)),
        (Some(Health(9)), None::<Health>)
    );
    assert_eq!(project.own(hero), Some(Attack(1)));
    assert_eq!(
        project.own(hero),
        Some(Stats {
            strength: 7,
            speed: 3.0
        })
    );
    assert_eq!(project.own(hero), Some(Aim(project.at(hero, "socket/gem"))));
    assert_eq!(
        project.own(ghost),
        Some(Aim(project.prefab_named("Unit").unwrap()))
    );
    assert_eq!(
        project.own(hero),
        Some(Inventory {
            items: vec!["rope".into()],
            prices: [("rope".into(), 4)].into(),
            spare: Some(Weapon::Staff {
                power: 2.0,
                spell: String::new()
            }),
            slots: [1, 2],
            mark: ('x', true),
        })
    );
    let place: Transform = project.own(hero).unwrap();
    assert_eq!(
        (place.translation, place.scale),
        (Vec3::new(1.0, 2.0, 3.0), Vec3::splat(2.0))
    );
    assert!((place.rotation * Vec3::Z).abs_diff_eq(Vec3::X, 1e-6));
    assert!(project.own::<GroupedChildren>(hero).is_some());
    assert_eq!(
        project.own(project.at(hero, "socket")),
        Some(Weapon::Bow(12))
    );
    assert_eq!(
        project.own(project.at(ghost, "socket")),
        Some(Weapon::Sword)
    );
    assert!(
        project
            .own::<OptOut<Attack>>(project.at(ghost, "socket"))
            .is_some()
    );

    let body = project.at(hero, "body");
    assert_eq!(
        (project.own::<Mesh3d>(body), project.color(body)),
        (None, Srgba::RED)
    );
    let mesh = project
        .resource::<Assets<Mesh>>()
        .get(project.get_shared::<Mesh3d>(body).unwrap());
    assert_eq!(
        mesh.unwrap().compute_aabb().unwrap().half_extents,
        Vec3A::new(0.5, 1.0, 1.5)
    );
    logs::assert_quiet();
}

#[test]
fn a_named_prefab_has_real_instances() {
    let mut project = Project::new();
    let hero = project.instance_of("Warrior", r#"
        "Warrior": (base: "Unit", components: [Health(100), Attack(10)], parts: [(name: "socket", components: [Weapon(Sword)])]),
        "Unit": (components: [Health(50)]),
    "#);
    assert_eq!(
        (project.own(hero), project.own::<Attack>(hero)),
        (Some(Health(100)), None)
    );
    assert_eq!(project.seen(hero), Some(Attack(10)));
    assert_eq!(project.own(project.at(hero, "socket")), Some(Weapon::Sword));
    assert!(project.is_instance_of(hero, project.prefab_named("Unit").unwrap()));
    assert!(project.own::<Name>(hero).is_none());
}

#[test]
fn bases_and_mixins_come_from_other_files() {
    let mut project = Project::new();
    project.write(
        "units/base.prefab.ron",
        file_of(r#""Unit": (mixins: ["./near.prefab.ron#Armed"], components: [Health(5)])"#),
    );
    project.write(
        "units/near.prefab.ron",
        file_of(r#""Armed": (mixins: ["../top.prefab.ron#Tall"], components: [Attack(2)])"#),
    );
    project.write(
        "top.prefab.ron",
        file_of(r#""Tall": (parts: [(name: "hat")])"#),
    );
    let hero = project.instance_of("Hero", r#""Hero": (base: "units/base.prefab.ron#Unit")"#);
    assert_eq!(
        (project.own(hero), project.seen(hero)),
        (Some(Health(5)), Some(Attack(2)))
    );
    assert_eq!(project.outline(hero), "hat");
}

#[test]
fn two_files_may_name_each_other() {
    let mut project = Project::new();
    project.write(
        "other.prefab.ron",
        file_of(r#""Middle": (base: "main.prefab.ron#Top", parts: [(name: "b")])"#),
    );
    let low = project.instance_of(
        "Low",
        r#""Top": (parts: [(name: "a")]), "Low": (base: "other.prefab.ron#Middle")"#,
    );
    assert_eq!(project.outline(low), "a b");
    project.despawn(low);
    project.until(|project| {
        project.prefab_entities() == 0 && project.resource::<Assets<PrefabAsset>>().is_empty()
    });
}

#[test]
fn an_override_reaches_one_use_of_a_nested_prefab() {
    let mut project = Project::new();
    let car = project.instance_of("Car", r#"
        "Wheel": (parts: [(name: "hub", parts: [(name: "nut", components: [Health(1)]), (name: "cap")])]),
        "Car": (
            components: [Aim("right/hub/nut")],
            parts: [(name: "left", base: "Wheel"), (name: "right", base: "Wheel")],
            overrides: { "left/hub/nut": (components: [Health(2)], parts: [(name: "rust")]) },
            without_parts: ["right/hub/cap"],
        ),
    "#);
    assert_eq!(
        project.outline(car),
        "left(hub(nut(rust) cap)) right(hub(nut))"
    );
    let nuts = ["left/hub/nut", "right/hub/nut"].map(|path| project.at(car, path));
    assert_eq!(
        nuts.map(|nut| project.own(nut)),
        [Some(Health(2)), Some(Health(1))]
    );
    assert_eq!(project.own(car), Some(Aim(nuts[1])));
}

#[test]
fn a_part_of_an_inherited_name_merges_and_a_further_one_is_new() {
    let mut project = Project::new();
    let cake = project.instance_of(
        "Big",
        r#"
        "Cake": (parts: [(name: "candle", components: [Health(1), Attack(1)])]),
        "Big": (base: "Cake", parts: [(name: "candle", components: [Health(2)]), (name: "candle")]),
    "#,
    );
    let [first, second] = project.children(cake)[..] else {
        panic!()
    };
    assert_eq!(
        (project.own(first), project.seen(first)),
        (Some(Health(2)), Some(Attack(1)))
    );
    assert_eq!(project.seen::<Attack>(second), None);
}

#[test]
fn unstated_fields_follow_an_edit_of_the_base_at_run_time() {
    let mut project = Project::new();
    let giant = project.instance_of(
        "Giant",
        r#"
        "Unit": (components: [Transform(translation: (1, 0, 0))]),
        "Tall": (base: "Unit", components: [Transform(scale: (y: 2))]),
        "Giant": (base: "Tall", components: [Transform(scale: (x: 3))]),
    "#,
    );
    let unit = project.prefab_named("Unit").unwrap();
    project.get_mut::<Transform>(unit).unwrap().translation.x = 7.0;
    project.update();
    project.refresh_instances(unit);
    let expected = Transform::from_xyz(7.0, 0.0, 0.0).with_scale(Vec3::new(3.0, 2.0, 1.0));
    assert_eq!(project.own(giant), Some(expected));
}

#[test]
fn a_component_that_was_set_at_run_time_stops_following() {
    let mut project = Project::new();
    project.instance_of("Tall", r#""Unit": (components: [Transform]), "Tall": (base: "Unit", components: [Transform(scale: (y: 2))])"#);
    let [unit, tall] = ["Unit", "Tall"].map(|name| project.prefab_named(name).unwrap());
    project.set(tall, Transform::from_xyz(0.0, 0.0, 4.0));
    project.set(unit, Transform::from_xyz(7.0, 0.0, 0.0));
    project.update();
    assert_eq!(project.own(tall), Some(Transform::from_xyz(0.0, 0.0, 4.0)));
}

#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
struct Leash {
    #[entities]
    holder: Entity,
    length: u32,
}

#[test]
fn an_unstated_reference_to_the_root_still_means_the_instance() {
    let mut project = Project::new();
    let owner = project.instance_of(
        "Long",
        r#"
        "Owner": (parts: [(name: "dog", components: [Leash(holder: "", length: 1)])]),
        "Long": (base: "Owner", overrides: { "dog": (components: [Leash(length: 5)]) }),
    "#,
    );
    assert_eq!(
        project.own(project.at(owner, "dog")),
        Some(Leash {
            holder: owner,
            length: 5
        })
    );
}

#[test]
fn a_required_default_does_not_hide_the_bases_value() {
    let mut project = Project::new();
    let ball = project.instance_of("Ball", r#"
        "Raised": (components: [Transform(translation: (0, 3, 0))]),
        "Ball": (base: "Raised", components: [Mesh3d(Sphere(1)), VisibilityRange(start_margin: (0, 1), end_margin: (8, 9), use_aabb: false)]),
    "#);
    assert_eq!(project.own(ball), Some(Transform::from_xyz(0.0, 3.0, 0.0)));
    assert_eq!(
        project.get::<VisibilityRange>(ball).unwrap().end_margin,
        8.0..9.0
    );
}

#[test]
fn every_shape_makes_a_mesh_and_equal_ones_are_shared() {
    let shapes = [
        "Cuboid",
        "Sphere(2)",
        "Cylinder(height: 3)",
        "Capsule(1, 2)",
        "Cone()",
        "Torus(1, 2)",
        "Plane(4, 2)",
        "Rectangle(2, 4)",
        "Circle(3)",
        "Triangles(positions: [(0, 0, 0), (2, 0, 0), (0, 2, 0)])",
        "Cuboid",
    ];
    let half_widths = [0.5, 2.0, 0.5, 1.0, 0.5, 2.0, 2.0, 1.0, 3.0, 1.0, 0.5];
    let parts = shapes
        .map(|shape| format!("(components: [Mesh3d({shape})])"))
        .join(",");
    let mut project = Project::new();
    let shelf = project.instance_of("Shelf", &format!(r#""Shelf": (parts: [{parts}])"#));
    let meshes: Vec<Mesh3d> = project
        .children(shelf)
        .into_iter()
        .map(|part| project.own(part).unwrap())
        .collect();
    for ((mesh, expected), shape) in meshes.iter().zip(half_widths).zip(shapes) {
        let bounds = project
            .resource::<Assets<Mesh>>()
            .get(mesh)
            .unwrap()
            .compute_aabb()
            .unwrap();
        assert!(
            (bounds.half_extents.x / expected - 1.0).abs() < 0.02,
            "{shape}: {bounds:?}"
        );
    }
    assert_eq!(meshes[0], meshes[10]);
}

#[test]
fn a_handle_is_a_path_and_loads_with_the_file() {
    let mut project = Project::full();
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbaImage::new(3, 2)
        .write_to(&mut png, image::ImageFormat::Png)
        .unwrap();
    project.write("art/skin.png", png.into_inner());
    let sign = project.instance_of(
        "Sign",
        r#""Sign": (components: [
        Sprite(image: "art/skin.png"),
        MeshMaterial3d(StandardMaterial(base_color_texture: "art/skin.png")),
    ])"#,
    );
    let handle = project.own::<PrefabSource>(sign).unwrap().0;
    project.until(|project| project.server().is_loaded_with_dependencies(&handle));
    let image = project.own::<Sprite>(sign).unwrap().image;
    assert_eq!(
        project
            .resource::<Assets<Image>>()
            .get(&image)
            .unwrap()
            .size(),
        UVec2::new(3, 2)
    );
    let material = project
        .own::<MeshMaterial3d<StandardMaterial>>(sign)
        .unwrap();
    assert_eq!(
        project
            .resource::<Assets<StandardMaterial>>()
            .get(&material)
            .unwrap()
            .base_color_texture,
        Some(image)
    );
}

#[test]
fn brackets_in_strings_and_comments_are_no_structure() {
    let text = r####"#![enable(implicit_some)]
        /* ( /* [ */ { */ (prefabs: { // )
            r#"A"#: (components: [Inventory /* ( */ (r#items: ["),(", r##"]"#:"##, "\"["], mark: ('(', true))]),
        })"####;
    let mut project = Project::new();
    project.write(MAIN, text);
    let instance = project.instance("main.prefab.ron#A");
    let inventory = project.own::<Inventory>(instance).unwrap();
    assert_eq!(
        (inventory.items, inventory.mark),
        (
            ["),(", "]\"#:", "\"["].map(String::from).to_vec(),
            ('(', true)
        )
    );
}

#[test]
fn a_material_of_the_games_own_is_written_as_the_manual_shows() {
    #[derive(Asset, bevy::render::render_resource::AsBindGroup, Reflect, Clone, Default)]
    #[reflect(Default)]
    struct Water {
        #[uniform(0)]
        color: LinearRgba,
        #[uniform(0)]
        wave_height: f32,
    }
    impl Material for Water {}

    let mut project = Project::new();
    // The first two are what `MaterialPlugin` does in an app without a renderer.
    (project.app.init_asset::<Water>())
        .register_type::<MeshMaterial3d<Water>>()
        .register_asset_reflect::<Water>();
    let pond = project.instance_of(
        "Pond",
        r##""Pond": (components: [Mesh3d(Plane(x: 8, z: 8)), MeshMaterial3d(Water(color: "#2080c0", wave_height: 0.2))]),"##,
    );
    let handle = project.own::<MeshMaterial3d<Water>>(pond).unwrap();
    let water = project.resource::<Assets<Water>>().get(&handle).unwrap();
    assert_eq!(
        (water.color, water.wave_height),
        (Srgba::hex("#2080c0").unwrap().into(), 0.2)
    );
}
