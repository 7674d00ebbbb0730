//! Searches and rays. Only the pointers need a renderer.

mod listing;
mod model;
mod pointers;
mod rays;
mod regions;
mod views;

use bevy::{ecs::system::SystemState, mesh::MeshPlugin, prelude::*};
use bevy_lineage::prelude::*;

use crate::{fixture::Game, logs};

/// A game with meshes and nothing to draw them, whose index is awake from the start.
fn server() -> Game {
    server_with(|_| {})
}

fn server_with(setup: impl FnOnce(&mut App)) -> Game {
    let mut app = App::new();
    app.add_plugins((
        logs::watch,
        MinimalPlugins,
        TransformPlugin,
        AssetPlugin::default(),
        MeshPlugin,
    ));
    setup(&mut app);
    app.add_plugins(LineagePlugins).finish();
    SystemState::<InstanceSearch>::new(app.world_mut());
    Game { app }
}

fn cube(game: &mut Game, side: f32) -> Mesh3d {
    Mesh3d(game.add_asset(Cuboid::from_length(side)))
}

fn at(x: f32, y: f32, z: f32) -> Transform {
    Transform::from_xyz(x, y, z)
}

/// A prefab with a unit cube `trunk` at its origin, and another, `crown`, two above it.
fn tree(game: &mut Game, kind: impl Bundle) -> Entity {
    let (prefab, mesh) = (game.prefab((kind, Transform::default())), cube(game, 1.0));
    game.child(prefab, "trunk", mesh.clone());
    game.child(prefab, "crown", (mesh, at(0.0, 2.0, 0.0)));
    prefab
}

fn sorted(found: impl IntoIterator<Item = Entity>) -> Vec<Entity> {
    let mut found = Vec::from_iter(found);
    found.sort_unstable();
    found
}

fn within(game: &mut Game, center: Vec3, radius: f32) -> Vec<Entity> {
    game.run(move |search: InstanceSearch| sorted(search.within(center, radius)))
}

/// All that a ray from a point meets on its way down the z axis.
pub fn hits_from(game: &mut Game, origin: Vec3) -> Vec<InstanceHit> {
    game.run(move |rays: InstanceRayCast| {
        let settings = MeshRayCastSettings::default().never_early_exit();
        rays.hits(Ray3d::new(origin, Dir3::NEG_Z), &settings)
    })
}
