//! Still fields of boxes with so many different looks that grouping by look gains little.

use bevy::{
    asset::RenderAssetUsages,
    camera::visibility::NoCpuCulling,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use bevy_lineage::prelude::*;

use crate::{Build, daylight::spawn_daylight};

/// How the looks differ. The numbers are those of scale 1.
#[derive(Clone, Copy, Debug)]
pub enum Variety {
    /// 10,000 materials, each with a prefab of this many instances.
    Materials(usize),
    /// A prefab of two instances for each of 100 meshes with each of 100 textures.
    MeshesAndTextures,
    /// One prefab, whose 50,000 instances each override its material with one of their own.
    OwnMaterials,
}

/// Spawns the field, a sun and a camera that sees most of it.
#[derive(Clone, Copy)]
pub struct VarietyPlugin {
    /// What it is built from.
    pub build: Build,
    /// How the looks differ.
    pub variety: Variety,
    /// A multiple of the number of looks.
    pub scale: f32,
}

type Look = (Mesh3d, MeshMaterial3d<StandardMaterial>);

impl Plugin for VarietyPlugin {
    fn build(&self, app: &mut App) {
        let scene = *self;
        app.add_systems(Startup, move |world: &mut World| scene.spawn(world));
    }
}

impl VarietyPlugin {
    fn spawn(self, world: &mut World) {
        let (looks, each) = self.looks(world);
        let count = looks.len() * each;
        let across = count.isqrt() + 1;
        let field = world
            .spawn((Transform::default(), Visibility::default()))
            .id();
        let mut shared = None;
        for (index, look) in looks.iter().enumerate() {
            // The instances of one look are far apart.
            let places = (index..count).step_by(looks.len()).map(|spot| {
                let at = Vec3::new((spot % across) as f32, 0.0, (spot / across) as f32);
                (Transform::from_translation(at), ChildOf(field))
            });
            let mut prefab = || {
                let prefab = (Prefab, Instanced, look.clone(), Visibility::default());
                world.spawn(prefab).id()
            };
            match (self.build, self.variety) {
                (Build::Prefabs | Build::Folded | Build::Animated, Variety::OwnMaterials) => {
                    let prefab = *shared.get_or_insert_with(prefab);
                    world.spawn_instances(prefab, places.map(|place| (place, look.1.clone())));
                }
                (Build::Prefabs | Build::Folded | Build::Animated, _) => {
                    let prefab = prefab();
                    world.spawn_instances(prefab, places);
                }
                (Build::Stock, _) => _ = world.spawn_batch(places.map(|at| (at, look.clone()))),
                (Build::StockGpuCulled, _) => {
                    world.spawn_batch(places.map(|at| (at, look.clone(), NoCpuCulling)));
                }
            }
        }
        let side = across as f32;
        let camera = Transform::from_xyz(side / 2.0, side * 0.5, side * 1.3);
        spawn_daylight(
            world,
            camera.looking_at(Vec3::new(side, 0.0, side) / 2.0, Vec3::Y),
        );
    }

    /// The looks, and the number of boxes with each.
    fn looks(self, world: &mut World) -> (Vec<Look>, usize) {
        let scaled = |count: f32, scale: f32| (count * scale).ceil() as usize;
        let (meshes, materials, each) = match self.variety {
            Variety::Materials(each) => (1, scaled(10_000.0, self.scale), each),
            Variety::MeshesAndTextures => {
                let count = scaled(100.0, self.scale.sqrt());
                (count, count, 2)
            }
            Variety::OwnMaterials => (1, scaled(50_000.0, self.scale), 1),
        };
        let meshes: Vec<Handle<Mesh>> = (0..meshes)
            .map(|index| world.add_asset(Cuboid::new(0.6, 0.6 + (index % 10) as f32 * 0.1, 0.6)))
            .collect();
        let mut looks = Vec::new();
        for index in 0..materials {
            let color = Color::hsl(index as f32 * 37.0 % 360.0, 0.7, 0.5);
            let material: Handle<StandardMaterial> = match self.variety {
                Variety::MeshesAndTextures => {
                    let texture: Handle<Image> = world.add_asset(swatch(color));
                    world.add_asset(texture)
                }
                _ => world.add_asset(color),
            };
            let look =
                |mesh: &Handle<Mesh>| (Mesh3d(mesh.clone()), MeshMaterial3d(material.clone()));
            looks.extend(meshes.iter().map(look));
        }
        (looks, each)
    }
}

fn swatch(color: Color) -> Image {
    Image::new_fill(
        Extent3d::default(),
        TextureDimension::D2,
        &color.to_srgba().to_u8_array(),
        TextureFormat::Rgba8UnormSrgb,
        RenderAssetUsages::default(),
    )
}
