//! A world without end. Each region is generated when the camera first comes near, and is then stored
//! as it is left, so that a felled tree stays felled.

use std::{
    collections::HashMap,
    io::Cursor,
    path::{Path, PathBuf},
    time::Duration,
};

use bevy::{
    asset::io::embedded::EmbeddedAssetRegistry, prelude::*, time::common_conditions::on_real_timer,
};
use bevy_lineage::prelude::*;
use fastrand::Rng;

use crate::{
    Build,
    daylight::spawn_daylight,
    shape::{Shape, hex},
};

const REGION: f32 = 200.0;
const RADIUS: f32 = 500.0;
const TREES_PER_REGION: f32 = 2000.0;
/// The trees within this of a click are felled.
const CLEARING: f32 = 20.0;
const TEXTURE_SIDE: u32 = 1024;
/// The colour of the ground, and that of the trees.
const LANDS: [(u32, u32); 4] = [
    (0x6f9a45, 0x2f6b34),
    (0xc2ad6b, 0x7b8a3a),
    (0x8a7355, 0xb5622b),
    (0xdfe6ea, 0x2c5549),
];

/// Flies the camera on, and keeps the regions around it.
#[derive(Clone)]
pub struct EndlessPlugin {
    /// What it is built from. Stock regions and their textures come and go in one piece, and nothing
    /// of them is remembered.
    pub build: Build,
    /// The number of trees in a region, as a multiple of 2,000.
    pub scale: f32,
    /// Where the world is stored.
    pub folder: PathBuf,
}

/// It follows the camera and is stored, so the next run goes on from there.
#[derive(Component, Reflect, Default)]
#[reflect(Component, Default)]
struct Traveller;

#[derive(Resource)]
struct Map {
    ground: Mesh3d,
    /// The look of each land's tree.
    trees: Vec<(Mesh3d, MeshMaterial3d<StandardMaterial>)>,
    /// The same as prefabs, and then the stump.
    prefabs: Vec<Entity>,
    density: usize,
    grounds: HashMap<IVec2, Entity>,
}

#[derive(Resource)]
struct Velocity(Vec3);

impl Plugin for EndlessPlugin {
    fn build(&self, app: &mut App) {
        let scene = self.clone();
        app.insert_resource(Velocity(Vec3::new(20.0, 0.0, -100.0)))
            .add_systems(Startup, move |world: &mut World| scene.spawn(world))
            .add_systems(Update, fly);
        if !self.build.has_prefabs() {
            app.add_systems(Update, keep_stock_regions.after(fly));
            return;
        }
        let is_save_due = on_real_timer(Duration::from_secs(5)).or_else(on_message::<AppExit>);
        app.insert_resource(RegionSettings {
            size: REGION,
            ..default()
        })
        .add_observer(plant)
        .add_observer(lay_ground)
        .add_observer(
            |it: On<RegionUnloaded>, mut map: ResMut<Map>, mut commands: Commands| {
                map.grounds
                    .remove(&it.cell)
                    .inspect(|&it| commands.entity(it).despawn());
            },
        )
        .add_systems(Update, (follow_camera.after(fly), fell))
        .add_systems(
            Last,
            (|mut commands: Commands| _ = commands.save_regions()).run_if(is_save_due),
        );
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
    fn spawn(&self, world: &mut World) {
        let camera =
            Transform::from_xyz(0.0, 70.0, 0.0).looking_to(Vec3::new(0.2, -0.5, -1.0), Vec3::Y);
        spawn_daylight(world, camera);
        let cone = Mesh3d(
            world.add_asset(
                Shape::default()
                    .cone([0.0; 3], 1.2, 5.0, Color::WHITE)
                    .finish(),
            ),
        );
        let trees = LANDS
            .into_iter()
            .enumerate()
            .map(|(index, (ground, trees))| {
                let (name, files) = (
                    format!("land{index}.png"),
                    world.resource::<EmbeddedAssetRegistry>(),
                );
                files.insert_asset(default(), Path::new(&name), ground_file(ground));
                (cone.clone(), MeshMaterial3d(world.add_asset(hex(trees))))
            });
        let mut map = Map {
            trees: trees.collect(),
            prefabs: Vec::new(),
            ground: Mesh3d(world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(REGION / 2.0)))),
            density: (TREES_PER_REGION * self.scale) as usize,
            grounds: HashMap::new(),
        };
        if self.build.has_prefabs() {
            let stump = Shape::default()
                .post([0.0; 3], 0.6, 0.6, Color::WHITE)
                .finish();
            let stump = (
                Mesh3d(world.add_asset(stump)),
                MeshMaterial3d(world.add_asset(hex(0xd9b382))),
            );
            let names = ["Spruce", "Cypress", "Larch", "Fir", "Stump"].map(Name::new);
            let looks = map.trees.iter().cloned().chain([stump]).zip(names);
            map.prefabs
                .extend(looks.map(|it| world.spawn((Prefab, Instanced, Persistent, it)).id()));
            world.commands().open_regions(&self.folder).observe(resume);
        }
        world.insert_resource(map);
    }
}

/// The land of a region, and the places of its trees.
fn generate(cell: IVec2, trees: usize) -> (usize, impl Iterator<Item = Transform>) {
    let mut rng =
        Rng::with_seed(u64::from(cell.x.cast_unsigned()) << 32 | u64::from(cell.y.cast_unsigned()));
    let land = rng.usize(..LANDS.len());
    let places = (0..trees).map(move |_| {
        let at = (cell.as_vec2() + Vec2::new(rng.f32(), rng.f32())) * REGION;
        Transform::from_xyz(at.x, 0.0, at.y).with_scale(Vec3::splat(0.6 + rng.f32()))
    });
    (land, places)
}

fn texture_path(cell: IVec2) -> String {
    format!("embedded://land{}.png", generate(cell, 0).0)
}

impl Map {
    fn spawn_ground(
        &mut self,
        commands: &mut Commands,
        cell: IVec2,
        material: Handle<StandardMaterial>,
    ) -> Entity {
        let middle = (cell.as_vec2() + 0.5) * REGION;
        let ground = (
            self.ground.clone(),
            MeshMaterial3d(material),
            Transform::from_xyz(middle.x, 0.0, middle.y),
        );
        *self
            .grounds
            .entry(cell)
            .or_insert(commands.spawn(ground).id())
    }
}

fn soil(texture: Handle<Image>) -> StandardMaterial {
    StandardMaterial {
        perceptual_roughness: 1.0,
        ..texture.into()
    }
}

fn plant(region: On<RegionEntered>, map: Res<Map>, mut commands: Commands) {
    let (land, places) = generate(region.cell, map.density);
    commands.spawn_instances(map.prefabs[land], Vec::from_iter(places));
}

fn lay_ground(
    region: On<RegionLoaded>,
    mut map: ResMut<Map>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    mut images: ImageStreams,
    mut commands: Commands,
) {
    let material = materials.add(soil(images.load(texture_path(region.cell)).0));
    map.spawn_ground(&mut commands, region.cell, material);
}

fn resume(
    _: On<StreamFinished>,
    traveller: Option<Single<&Transform, With<Traveller>>>,
    mut camera: Single<&mut Transform, (With<Camera3d>, Without<Traveller>)>,
    mut commands: Commands,
) {
    match traveller {
        Some(place) => camera.translation = place.translation,
        None => _ = commands.spawn((Traveller, Persistent, RegionLoader { radius: RADIUS })),
    }
    commands.insert_resource(Resumed);
}

/// Until then, the traveller is where the last run has ended, and the camera is not.
#[derive(Resource)]
struct Resumed;

fn follow_camera(
    _: If<Res<Resumed>>,
    mut traveller: Single<&mut Transform, With<Traveller>>,
    camera: Single<&Transform, (With<Camera3d>, Without<Traveller>)>,
) {
    traveller.translation = camera.translation;
}

fn fly(
    mut camera: Single<&mut Transform, With<Camera3d>>,
    (mut velocity, mut is_hovering): (ResMut<Velocity>, Local<bool>),
    keys: Res<ButtonInput<KeyCode>>,
    time: Res<Time>,
) {
    *is_hovering ^= keys.just_pressed(KeyCode::Space);
    if keys.just_pressed(KeyCode::KeyB) {
        velocity.0 *= -1.0;
    }
    if !*is_hovering {
        camera.translation += velocity.0 * time.delta_secs();
    }
}

fn fell(
    buttons: Res<ButtonInput<MouseButton>>,
    window: Single<&Window>,
    camera: Single<(&Camera, &GlobalTransform)>,
    (search, map): (InstanceSearch, Res<Map>),
    mut commands: Commands,
) {
    if buttons.pressed(MouseButton::Left)
        && let Some(cursor) = window.cursor_position()
        && let Ok(ray) = camera.0.viewport_to_world(camera.1, cursor)
        && let Some(spot) = ray.plane_intersection_point(Vec3::ZERO, InfinitePlane3d::default())
    {
        for tree in search.within(spot, CLEARING) {
            commands.entity(tree).insert(IsA(map.prefabs[LANDS.len()]));
        }
    }
}

fn keep_stock_regions(
    camera: Single<&Transform, With<Camera3d>>,
    mut map: ResMut<Map>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    server: Res<AssetServer>,
    mut commands: Commands,
) {
    let here = camera.translation.xz();
    let distance = |cell: IVec2| {
        here.distance(here.clamp(cell.as_vec2() * REGION, (cell + 1).as_vec2() * REGION))
    };
    for (_, ground) in map
        .grounds
        .extract_if(|&cell, _| distance(cell) > RADIUS + REGION / 2.0)
    {
        commands.entity(ground).despawn();
    }
    let (middle, reach) = (
        (here / REGION).floor().as_ivec2(),
        (RADIUS / REGION) as i32 + 1,
    );
    for cell in
        (-reach..=reach).flat_map(|x| (-reach..=reach).map(move |z| middle + IVec2::new(x, z)))
    {
        if distance(cell) <= RADIUS && !map.grounds.contains_key(&cell) {
            let material = materials.add(soil(server.load(texture_path(cell))));
            let ground = map.spawn_ground(&mut commands, cell, material);
            let ((land, places), middle) =
                (generate(cell, map.density), (cell.as_vec2() + 0.5) * REGION);
            let tree = map.trees[land].clone();
            commands.spawn_batch(Vec::from_iter(places.map(|mut place| {
                place.translation -= middle.extend(0.0).xzy();
                (place, tree.clone(), ChildOf(ground))
            })));
        }
    }
}
