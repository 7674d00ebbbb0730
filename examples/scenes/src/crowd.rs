//! Many of one glTF in rows, each playing one of its clips.

use std::path::PathBuf;

use bevy::{
    asset::{AssetPath, RecursiveDependencyLoadState, handle_internal_asset_events},
    camera::{primitives::Aabb, visibility::NoCpuCulling},
    math::bounding::{Aabb3d, BoundingVolume},
    prelude::*,
    world_serialization::WorldInstanceReady,
};
use bevy_lineage::prelude::*;

use crate::{Build, daylight::spawn_daylight, shape::hex};

/// Each is scaled to this size, and has a little more room.
const SIZE: f32 = 2.0;
const PITCH: f32 = 2.6;
const MOST_CLIPS: usize = 6;

/// Loads the file at startup, and waits for that.
#[derive(Clone)]
pub struct CrowdPlugin {
    /// What it is built from.
    pub build: Build,
    /// From the asset folder.
    pub file: PathBuf,
    /// How many there are.
    pub count: usize,
}

/// Why there is no crowd.
#[derive(Resource)]
pub struct Failure(pub String);

/// For a plain scene: the node of the graph that it is to play, and from when.
#[derive(Component)]
struct Role(Handle<AnimationGraph>, AnimationNodeIndex, f32);

impl Plugin for CrowdPlugin {
    fn build(&self, app: &mut App) {
        let crowd = self.clone();
        app.add_systems(Startup, move |world: &mut World| {
            if let Err(error) = crowd.spawn(world) {
                world.insert_resource(Failure(format!(
                    "{} cannot be shown: {error}",
                    crowd.file.display()
                )));
            }
        })
        .add_observer(play);
        if self.build == Build::StockGpuCulled {
            app.add_observer(|it: On<Add, Visibility>, mut commands: Commands| {
                _ = commands.entity(it.entity).insert(NoCpuCulling)
            });
        }
    }
}

fn load(world: &mut World, file: AssetPath<'static>) -> Result<Handle<Gltf>, String> {
    let server = world.resource::<AssetServer>().clone();
    let handle = server.load(file);
    loop {
        handle_internal_asset_events(world);
        match server.recursive_dependency_load_state(&handle) {
            RecursiveDependencyLoadState::Loaded => return Ok(handle),
            RecursiveDependencyLoadState::Failed(error) => return Err(error.to_string()),
            _ => std::thread::sleep(std::time::Duration::from_millis(1)),
        }
    }
}

/// The box around a scene at rest. Its cameras and lights are taken out, since each copy would have them.
fn prepare(scene: &mut World) -> Option<Aabb3d> {
    type Unwanted = Or<(
        With<Camera>,
        With<DirectionalLight>,
        With<PointLight>,
        With<SpotLight>,
    )>;
    for entity in Vec::from_iter(scene.query_filtered::<Entity, Unwanted>().iter(scene)) {
        _ = scene.try_despawn(entity);
    }
    let mut meshes = scene.query::<(Entity, &Aabb)>();
    let boxes = meshes.iter(scene).map(|(entity, bounds)| {
        let line = std::iter::successors(Some(entity), |&it| scene.get(it).map(ChildOf::parent));
        let places = Vec::from_iter(line.filter_map(|it| scene.get::<Transform>(it)));
        let corner = |n: u32| {
            let corner = Vec3A::select(
                BVec3A::new(n & 1 > 0, n & 2 > 0, n & 4 > 0),
                bounds.min(),
                bounds.max(),
            );
            places.iter().fold(Vec3::from(corner), |point, place| {
                place.transform_point(point)
            })
        };
        Aabb3d::from_point_cloud(Isometry3d::IDENTITY, (0..8).map(corner))
    });
    boxes.reduce(|a, b| a.merge(&b))
}

/// Walks, runs and idles if it has any, and no single poses.
fn choose_clips(world: &World, gltf: &Gltf) -> Vec<Handle<AnimationClip>> {
    let clips = world.resource::<Assets<AnimationClip>>();
    let is_everyday = |clip: &Handle<AnimationClip>| {
        let mut names = gltf
            .named_animations
            .iter()
            .filter(|it| it.1 == clip)
            .map(|it| it.0.to_lowercase());
        names.any(|name| {
            ["walk", "run", "idle"]
                .iter()
                .any(|it| name.starts_with(it))
        })
    };
    let mut all = gltf.animations.clone();
    all.retain(|it| clips.get(it).is_some_and(|it| it.duration() > 0.1));
    if all.iter().any(is_everyday) {
        all.retain(is_everyday);
    }
    all.truncate(MOST_CLIPS);
    all
}

impl CrowdPlugin {
    fn spawn(&self, world: &mut World) -> Result<(), String> {
        let file = load(world, AssetPath::from_path_buf(self.file.clone()))?;
        let gltf = world
            .resource::<Assets<Gltf>>()
            .get(&file)
            .ok_or("it is no glTF")?;
        let scene = (gltf.default_scene.clone().or(gltf.scenes.first().cloned()))
            .ok_or("it has no scene")?;
        let clips = choose_clips(world, gltf);
        let mut scenes = world.resource_mut::<Assets<WorldAsset>>();
        let bounds = scenes
            .get_mut_untracked(&scene)
            .and_then(|it| prepare(&mut it.world))
            .ok_or("it has no mesh")?;

        let (scale, side) = (
            SIZE / (bounds.max - bounds.min).max_element(),
            self.count.isqrt(),
        );
        let foot = Vec3::from(bounds.center().with_y(bounds.min.y)) * scale;
        let members = (0..self.count).map(|index| {
            let spot = Vec3::new(
                (index % side) as f32 - side as f32 / 2.0,
                0.0,
                -((index / side) as f32),
            ) * PITCH;
            let clip = (!clips.is_empty()).then(|| index * 7 / 3 % clips.len());
            (
                Transform::from_translation(spot - foot).with_scale(Vec3::splat(scale)),
                clip,
                index as f32 * 0.37 % 1.0,
            )
        });
        if self.build.has_prefabs() {
            let source = PrefabSource(world.add_asset(scene));
            let prefab = world
                .spawn((
                    Prefab,
                    Folded,
                    AutoLod::default(),
                    Name::new("model"),
                    source,
                ))
                .id();
            for (place, clip, offset) in members {
                let mut member = world.spawn((IsA(prefab), place));
                clip.inspect(|&it| {
                    _ = member.insert(ClipPlayer::new(clips[it].clone()).with_offset(offset))
                });
            }
        } else {
            let (graph, nodes) = AnimationGraph::from_clips(clips.clone());
            let graph = world.add_asset(graph);
            for (place, clip, offset) in members {
                let mut member = world.spawn((WorldAssetRoot(scene.clone()), place));
                clip.inspect(|&it| _ = member.insert(Role(graph.clone(), nodes[it], offset)));
            }
        }

        let ground = Mesh3d(world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(3000.0))));
        let grass = MeshMaterial3d(world.add_asset::<StandardMaterial>(hex(0x6f8a45)));
        world.spawn((ground, grass));
        spawn_daylight(
            world,
            Transform::from_xyz(-3.0, 7.0, 10.0).looking_to(Vec3::new(0.15, -0.38, -1.0), Vec3::Y),
        );
        Ok(())
    }
}

fn play(
    ready: On<WorldInstanceReady>,
    (roles, children): (Query<&Role>, Query<&Children>),
    mut players: Query<&mut AnimationPlayer>,
    mut commands: Commands,
) {
    for entity in children.iter_descendants(ready.entity) {
        if let Ok(Role(graph, node, offset)) = roles.get(ready.entity)
            && let Ok(mut player) = players.get_mut(entity)
        {
            player.play(*node).repeat().set_seek_time(*offset);
            commands
                .entity(entity)
                .insert(AnimationGraphHandle(graph.clone()));
        }
    }
}
