//! A world without end, whose chunks and textures come and go around a flying camera.

use std::{collections::HashMap, io::Cursor, path::Path};

use bevy::{asset::io::embedded::EmbeddedAssetRegistry, prelude::*};
use bevy_lineage::prelude::*;
use fastrand::Rng;

use crate::{Build, daylight::spawn_daylight, shape::hex};

const CHUNK: f32 = 200.0;
/// The chunks on each side of the camera's that are kept.
const RANGE: i32 = 2;
const TREES_PER_CHUNK: f32 = 2000.0;
const TEXTURE_SIDE: u32 = 1024;
/// The colour of the ground, and that of the trees.
const LANDS: [(u32, u32); 4] = [
    (0x6f9a45, 0x2f6b34),
    (0xc2ad6b, 0x7b8a3a),
    (0x8a7355, 0xb5622b),
    (0xdfe6ea, 0x2c5549),
];

/// Flies the camera on, and keeps the chunks around it.
#[derive(Clone, Copy)]
pub struct EndlessPlugin {
    /// What it is built from. Stock chunks and their textures come and go in one piece.
    pub build: Build,
    /// The number of trees in a chunk, as a multiple of 2,000.
    pub scale: f32,
}

struct Land {
    tree: (Mesh3d, MeshMaterial3d<StandardMaterial>),
    prefab: Option<Entity>,
}

struct Chunk {
    root: Entity,
    /// The stream that plants its trees.
    planting: Option<Entity>,
}

#[derive(Resource)]
struct Map {
    ground: Mesh3d,
    lands: Vec<Land>,
    trees: usize,
    chunks: HashMap<IVec2, Chunk>,
}

impl Plugin for EndlessPlugin {
    fn build(&self, app: &mut App) {
        let scene = *self;
        app.add_systems(Startup, move |world: &mut World| scene.spawn(world))
            .add_systems(Update, (fly, keep_chunks).chain());
    }
}

/// Furrowed fields, as the bytes of a PNG file.
fn ground_file(color: u32) -> Vec<u8> {
    let [_, red, green, blue] = color.to_be_bytes();
    let image = image::RgbImage::from_fn(TEXTURE_SIDE, TEXTURE_SIDE, |x, y| {
        let field = (x / 128 * 7 + y / 128 * 13) % 5;
        let furrow = if field % 2 == 0 { x } else { y } / 8 % 2;
        image::Rgb(
            [red, green, blue]
                .map(|full| (u32::from(full) * (32 - field * 2 - furrow * 2) / 32) as u8),
        )
    });
    let mut file = Cursor::new(Vec::new());
    image
        .write_to(&mut file, image::ImageFormat::Png)
        .expect("memory can be written");
    file.into_inner()
}

impl EndlessPlugin {
    fn spawn(self, world: &mut World) {
        spawn_daylight(
            world,
            Transform::from_xyz(0.0, 70.0, 0.0).looking_to(Vec3::new(0.2, -0.5, -1.0), Vec3::Y),
        );
        let cone = Mesh3d(world.add_asset(Cone::new(1.2, 5.0).mesh().resolution(6)));
        let lands = LANDS
            .into_iter()
            .enumerate()
            .map(|(index, (ground, trees))| {
                let name = format!("land{index}.png");
                (world.resource::<EmbeddedAssetRegistry>()).insert_asset(
                    default(),
                    Path::new(&name),
                    ground_file(ground),
                );
                let tree = (cone.clone(), MeshMaterial3d(world.add_asset(hex(trees))));
                let prefab = (self.build == Build::Prefabs)
                    .then(|| world.spawn((Prefab, Instanced, tree.clone())).id());
                Land { tree, prefab }
            });
        let map = Map {
            lands: lands.collect(),
            ground: Mesh3d(world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(CHUNK / 2.0)))),
            trees: (TREES_PER_CHUNK * self.scale) as usize,
            chunks: HashMap::new(),
        };
        world.insert_resource(map);
    }
}

fn fly(mut camera: Single<&mut Transform, With<Camera3d>>, time: Res<Time>) {
    camera.translation += Vec3::new(20.0, 0.0, -100.0) * time.delta_secs();
}

fn keep_chunks(
    mut commands: Commands,
    camera: Single<&Transform, With<Camera3d>>,
    map: ResMut<Map>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut images: ImageStreams,
    server: Res<AssetServer>,
) {
    let Map {
        ground,
        lands,
        trees,
        chunks,
    } = map.into_inner();
    // A little ahead of the camera, where it looks.
    let middle = (camera.translation.xz() / CHUNK).round().as_ivec2() - IVec2::Y;
    for (_, chunk) in chunks.extract_if(|&at, _| (at - middle).abs().max_element() > RANGE) {
        match chunk.planting {
            Some(planting) => {
                commands.entity(planting).try_despawn();
                commands.stream_despawn([chunk.root]);
            }
            None => commands.entity(chunk.root).despawn(),
        }
    }

    let around =
        (-RANGE..=RANGE).flat_map(|x| (-RANGE..=RANGE).map(move |z| middle + IVec2::new(x, z)));
    for at in around {
        chunks.entry(at).or_insert_with(|| {
            let mut rng = Rng::with_seed(
                u64::from(at.x.cast_unsigned()) << 32 | u64::from(at.y.cast_unsigned()),
            );
            let index = rng.usize(..lands.len());
            let (land, path) = (&lands[index], format!("embedded://land{index}.png"));
            let texture = if land.prefab.is_some() {
                images.load(path).0
            } else {
                server.load(path)
            };
            let material = StandardMaterial {
                perceptual_roughness: 1.0,
                ..texture.into()
            };
            let place = Transform::from_xyz(at.x as f32 * CHUNK, 0.0, at.y as f32 * CHUNK);
            let root = commands
                .spawn((
                    ground.clone(),
                    MeshMaterial3d(materials.add(material)),
                    place,
                ))
                .id();

            let places = (0..*trees).map(move |_| {
                let size = 0.6 + rng.f32();
                let at = Vec3::new(
                    (rng.f32() - 0.5) * CHUNK,
                    2.5 * size,
                    (rng.f32() - 0.5) * CHUNK,
                );
                (
                    Transform::from_translation(at).with_scale(Vec3::splat(size)),
                    ChildOf(root),
                )
            });
            let tree = land.tree.clone();
            let planting = match land.prefab {
                Some(prefab) => Some(commands.stream_instances(prefab, places).id()),
                None => {
                    commands.spawn_batch(places.map(move |place| (place, tree.clone())));
                    None
                }
            };
            Chunk { root, planting }
        });
    }
}
