//! What the tests have in common.

use std::time::{Duration, Instant};

use bevy::prelude::*;
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::{Device, Offscreen};
use scenes::model::Model;
use tempfile::TempDir;

pub type Look = (Mesh3d, MeshMaterial3d<StandardMaterial>);

/// An app with Bevy's default plugins, on a device that draws nothing.
pub fn app(lineage: bool, setup: impl FnOnce(&mut App)) -> App {
    Offscreen {
        device: Device::Noop,
        size: UVec2::splat(64),
        lineage,
    }
    .build(setup)
}

pub fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 0.0)
}

pub fn cube(world: &mut World, size: f32) -> Look {
    let mesh = world.add_asset(Cuboid::from_length(size));
    (Mesh3d(mesh), MeshMaterial3d(world.add_asset(Color::WHITE)))
}

/// Writes a model into a folder, and begins to load it.
pub fn load(app: &App, model: &Model) -> (TempDir, PrefabSource) {
    let assets = bevy::asset::io::file::FileAssetReader::get_base_path().join("assets");
    std::fs::create_dir_all(&assets).unwrap();
    let folder = tempfile::tempdir_in(&assets).unwrap();
    std::fs::write(folder.path().join("model.glb"), model.glb()).unwrap();
    let path = format!("{}/model.glb", folder.path().file_name().unwrap().display());
    (
        folder,
        PrefabSource(app.world().resource::<AssetServer>().load_prefab(path)),
    )
}

#[track_caller]
pub fn until(app: &mut App, mut is_done: impl FnMut(&mut World) -> bool) {
    let start = Instant::now();
    while !is_done(app.world_mut()) {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "it never came about"
        );
        app.update();
    }
}

pub fn count<T: Component>(world: &mut World) -> usize {
    world.query::<&T>().iter(world).count()
}

/// The meshes of instances that are drawn by instancing, and those that Bevy draws.
pub fn paths(app: &App) -> (usize, usize) {
    let stats = app.world().resource::<InstancingStats>();
    (stats.instances, stats.fallbacks)
}
