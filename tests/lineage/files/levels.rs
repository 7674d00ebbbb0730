//! glTF levels whose nodes are instances.

use bevy::{asset::io::embedded::EmbeddedAssetRegistry, log::Level, prelude::*};
use bevy_lineage::prelude::*;
use scenes::model::Model;

use super::project::*;
use crate::{
    fixture::Health,
    instancing::{next_frame, rendering},
    logs,
};

const HOUSE: &str = "props/house.prefab.ron#House";

fn project() -> Project {
    let mut project = Project::full();
    project.app.add_systems(Update, |_: InstanceSearch| {});
    let house = "\"House\": (components: [Folded, Health(7), Transform, Visibility], parts: [
        (name: \"walls\", components: [Mesh3d(Cuboid()), MeshMaterial3d(StandardMaterial())]),
    ])";
    project.write("props/house.prefab.ron", file_of(house));
    project
}

/// Houses 10 apart in a collection, each shown by a box with a roof.
fn street(houses: usize, prefab: Option<&str>) -> Model {
    let mut model = Model::default();
    model.add_box(None, "ground", Vec3::NEG_Y * 50.0, Srgba::GREEN);
    let street = model.add_node(None, "street", Vec3::Z * 5.0);
    for index in 0..houses {
        let place = Vec3::X * 10.0 * index as f32;
        let house = model.add_box(
            Some(street),
            &format!("House.{index:03}"),
            place,
            Srgba::RED,
        );
        model.add_box(Some(house), "roof", Vec3::Y, Srgba::RED);
        prefab.inspect(|&it| model.add_extra(house, "lineage_prefab", it));
    }
    model
}

fn found_at(project: &mut Project, place: Vec3) -> Vec<Entity> {
    (0..2).for_each(|_| project.update());
    project.run(move |search: InstanceSearch| Vec::from_iter(search.within(place, 1.0)))
}

fn tables_of_houses(project: &mut Project) -> usize {
    let mut houses = project.query_filtered::<Entity, With<Health>>();
    let houses = Vec::from_iter(houses.iter(project));
    std::collections::HashSet::<_>::from_iter(houses.iter().map(|&it| project.table(it).as_u32()))
        .len()
}

#[test]
fn each_house_is_an_instance_with_its_gameplay_whatever_the_level_is() {
    for components in ["", "Instanced", "Folded"] {
        let mut project = project();
        project.write("town.glb", street(100, Some(HOUSE)).glb());
        let town = format!("\"Town\": (base: \"town.glb\", components: [{components}])");
        let town = project.instance_of("Town", &town);
        let house = project.at(town, "street/House.042");
        assert!(project.is_instance_of(house, project.prefab_named("House").unwrap()));
        assert_eq!(
            (project.own(house), project.outline(house)),
            (Some(Health(7)), String::new())
        );
        assert_eq!(
            found_at(&mut project, Vec3::new(420.0, 0.0, 5.0)),
            [house],
            "{components}"
        );
        assert_eq!(tables_of_houses(&mut project), 1);
        logs::assert_quiet();
    }
}

#[test]
fn a_rule_finds_a_prefab_that_the_game_makes_later() {
    let mut project = project();
    project.app.add_level_rule("levels", |node| {
        (node.stem == "House").then(|| "Hut".to_owned())
    });
    for path in ["levels/town.glb", "model.glb"] {
        project.write(path, street(2, None).glb());
    }
    let model = project.instance("model.glb");
    assert_eq!(
        project.outline(model),
        "ground street(House.000(roof) House.001(roof))"
    );
    let handle = project.load("levels/town.glb");
    let error = project.outcome(&handle).unwrap_err();
    assert!(error.contains("`House.000` stands for `Hut`"), "{error}");

    let town = project.add(PrefabSource(handle));
    let hut = project.prefab((Name::new("Hut"), Health(2)));
    project.child(hut, "door", ());
    project.until(|it| it.announcements(town) == 1);
    assert_eq!(
        project.outline(town),
        "ground street(House.000(door) House.001(door))"
    );
}

#[test]
fn a_prefab_below_a_placeholder_keeps_its_place() {
    let (mut project, mut model) = (project(), Model::default());
    let wagon = model.add_node(None, "wagon", Vec3::X);
    let floor = model.add_box(Some(wagon), "floor", Vec3::Y, Srgba::RED);
    let load = model.add_node(Some(floor), "load", Vec3::Z);
    for node in [wagon, load] {
        model.add_extra(
            node,
            "lineage_prefab",
            " ..\\props\\house.prefab.ron#House ",
        );
    }
    project.write("levels/town.glb", model.glb());
    let town = project.instance("levels/town.glb");
    assert_eq!(project.outline(town), "wagon(load)");
    assert_eq!(
        project
            .part_transform(town, "wagon/load")
            .unwrap()
            .translation(),
        Vec3::ONE
    );
}

#[test]
fn a_new_export_and_a_save_keep_what_has_happened_to_a_house() {
    let mut project = project();
    project.write("town.glb", street(3, Some(HOUSE)).glb());
    let town = project.instance("town.glb");
    let [hurt, razed] = ["street/House.001", "street/House.002"].map(|it| project.at(town, it));
    project.set(hurt, Health(1));
    project.despawn(razed);
    let text = project.instances_to_ron(&[town]).unwrap();

    project.save("town.glb", street(4, Some(HOUSE)).glb());
    project.until(|it| it.lookup(town, "street/House.003").is_some());
    let loaded = project.instances_from_ron(&text).unwrap()[0];
    for town in [town, loaded] {
        assert_eq!(
            project.outline(town),
            "ground street(House.000 House.001 House.003)"
        );
        assert_eq!(
            project.own(project.at(town, "street/House.001")),
            Some(Health(1))
        );
    }
}

#[test]
fn gpu_instances_are_instances_of_their_mesh_or_of_their_nodes_prefab() {
    let (mut project, mut model) = (project(), Model::default());
    let turn = Quat::from_rotation_y(1.0);
    let places = [0.0, 20.0, 40.0].map(|x| {
        Transform::from_xyz(x, 0.0, 0.0)
            .with_rotation(turn)
            .with_scale(Vec3::splat(2.0))
    });
    for (name, z) in [("rocks", 0.0), ("houses", 30.0)] {
        let node = model.add_box(None, name, Vec3::Z * z, Srgba::RED);
        model.add_instances(node, &places);
        (z > 0.0).then(|| model.add_extra(node, "lineage_prefab", HOUSE));
    }
    project.write("field.glb", model.glb());
    let field = project.instance("field.glb");
    assert_eq!(
        project.outline(field),
        "rocks(rocks.0 rocks.1 rocks.2) houses(houses.0 houses.1 houses.2)"
    );
    let [rock, other, house] =
        ["rocks/rocks.1", "rocks/rocks.2", "houses/houses.2"].map(|it| project.at(field, it));
    let place = project.own::<Transform>(rock).unwrap();
    assert!(place.to_matrix().abs_diff_eq(places[1].to_matrix(), 1e-5));
    assert_eq!(project.table(rock), project.table(other));
    assert_eq!(found_at(&mut project, Vec3::new(21.2, 0.0, 0.0)), [rock]);
    assert_eq!(found_at(&mut project, Vec3::new(40.0, 0.0, 30.0)), [house]);
    assert_eq!(project.own(house), Some(Health(7)));
    assert_eq!(project.run(|all: InstanceMeshes| all.iter().count()), 6);

    project.despawn(rock);
    let text = project.instances_to_ron(&[field]).unwrap();
    let loaded = project.instances_from_ron(&text).unwrap()[0];
    assert_eq!(project.outline(loaded), project.outline(field));
    logs::assert_quiet();
}

#[test]
fn a_faulty_level_names_its_node_or_the_missing_file() {
    let faults: [(fn(&mut Model, usize), &str); 4] = [
        (
            |it, node| it.add_extra(node, "lineage_prefab", 3),
            "`well`: its `lineage_prefab` is 3",
        ),
        (
            |it, node| it.add_extra(node, "lineage_prefab", "no.prefab.ron#Well"),
            "`no.prefab.ron` is missing",
        ),
        (
            |it, node| it.add_extra(node, "lineage_prefab", "town.glb"),
            "cycle",
        ),
        (
            |it, node| it.add_instances(node, &[Transform::from_xyz(f32::NAN, 0.0, 0.0)]),
            "`well`: its `EXT_mesh_gpu_instancing` has been damaged",
        ),
    ];
    for (spoil, message) in faults {
        let (mut project, mut model) = (project(), Model::default());
        let well = model.add_box(None, "well", Vec3::ZERO, Srgba::RED);
        spoil(&mut model, well);
        project.write("town.glb", model.glb());
        let handle = project.load("town.glb");
        let error = project.outcome(&handle).unwrap_err();
        assert!(error.contains(message), "{error}");
        logs::take(Level::ERROR);
    }
}

#[test]
fn nodes_that_share_a_mesh_share_a_draw_group() {
    let mut model = Model::default();
    let first = model.add_box(None, "rock", Vec3::ZERO, Srgba::RED);
    for index in 1..40 {
        let node = model.add_node(None, &format!("rock.{index:03}"), Vec3::X * index as f32);
        model.share_mesh(node, first);
    }
    for is_folded in [false, true] {
        let mut game = rendering(|_| {});
        let files = game.resource::<EmbeddedAssetRegistry>();
        files.insert_asset(default(), "field.glb".as_ref(), model.glb());
        let level = game.resource::<AssetServer>().load("embedded://field.glb");
        let variant = game.prefab((PrefabSource(level), Instanced));
        is_folded.then(|| game.set(variant, Folded));
        game.add((Camera3d::default(), Transform::from_xyz(20.0, 0.0, 60.0)));
        game.add(IsA(variant));
        let start = std::time::Instant::now();
        while next_frame(&mut game).instances == 0 {
            assert!(start.elapsed().as_secs() < 30, "the level has not loaded");
        }
        let stats = next_frame(&mut game);
        assert_eq!((stats.instances, stats.groups, stats.fallbacks), (40, 1, 0));
    }
}
