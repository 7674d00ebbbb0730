//! Still trees of ten meshes each, on a square. The camera sees a few thousand of a million.

use bevy::{light::CascadeShadowConfigBuilder, prelude::*};

use crate::{
    Build,
    catalog::{Catalog, ModelId, Models},
    shape::hex,
};

/// The meshes of one tree.
pub const MESHES: usize = 10;
const PITCH: f32 = 4.0;

/// Spawns the trees, a sun and a camera at startup.
#[derive(Clone, Copy)]
pub struct PlantationPlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of trees.
    pub trees: usize,
}

impl Plugin for PlantationPlugin {
    fn build(&self, app: &mut App) {
        let plantation = *self;
        app.add_systems(Startup, move |world: &mut World| {
            world.spawn((
                Camera3d::default(),
                Transform::from_xyz(0.0, 150.0, 80.0).looking_at(Vec3::ZERO, Vec3::Y),
            ));
            world.spawn((
                DirectionalLight {
                    shadow_maps_enabled: true,
                    ..default()
                },
                CascadeShadowConfigBuilder {
                    maximum_distance: 250.0,
                    ..default()
                }
                .build(),
                Transform::default().looking_to(Vec3::new(0.7, -0.7, -0.2), Vec3::Y),
            ));
            Plantation::new(world, plantation.build).plant(world, plantation.trees);
        });
    }
}

/// A kind of tree that is ready to be planted.
pub struct Plantation {
    build: Build,
    models: Models,
    tree: ModelId,
}

impl Plantation {
    /// Adds the meshes and the materials.
    pub fn new(world: &mut World, build: Build) -> Self {
        let mut catalog = Catalog::new(world, build);
        let (post, cone) = (
            catalog.asset(Cuboid::new(0.3, 2.0, 0.3)),
            catalog.asset(Cone::default().mesh().resolution(6).build()),
        );
        let (bark, needles) = (catalog.paint(hex(0x7a5230)), catalog.paint(hex(0x3f7d3a)));
        let (trunk, bough) = (
            catalog.solid("trunk", &post, &bark),
            catalog.solid("bough", &cone, &needles),
        );
        let boughs = (1..MESHES).map(|index| {
            let place = Transform::from_xyz(0.0, 1.2 + index as f32 * 0.5, 0.0);
            let width = 3.0 - index as f32 * 0.28;
            (place.with_scale(Vec3::new(width, 1.0, width)), bough)
        });
        let trunk = (Transform::from_xyz(0.0, 1.0, 0.0), trunk);
        Self {
            build,
            tree: catalog.group("tree", boughs.chain([trunk])),
            models: catalog.into_models(),
        }
    }

    /// Spawns trees around the origin.
    pub fn plant(&mut self, world: &mut World, trees: usize) {
        let across = trees.isqrt().max(1);
        let places = (0..trees).map(|index| {
            let cell = Vec2::new((index % across) as f32, (index / across) as f32);
            let at = (cell - across as f32 / 2.0) * PITCH;
            Transform::from_xyz(at.x, 0.0, at.y)
        });
        let mut catalog = Catalog::resume(world, self.build, std::mem::take(&mut self.models));
        catalog.spawn(self.tree, places);
        self.models = catalog.into_models();
    }
}
