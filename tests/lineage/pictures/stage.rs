//! One script, played with instances and with stock entities.

use std::{
    ops::{Deref, DerefMut},
    path::PathBuf,
    sync::Arc,
};

use bevy::{
    light::CascadeShadowConfigBuilder,
    log::Level,
    pbr::ExtendedMaterial,
    prelude::*,
    render::{
        RenderApp,
        render_resource::{CachedPipeline, CachedPipelineState, PipelineCache, PipelineDescriptor},
    },
};
use bevy_lineage::{instancing::InstancingStats, prelude::*};
use harness::{Device, Offscreen, capture};
use image::RgbaImage;

use super::materials::{Custom, Stripes};
use crate::logs;

/// Frames in which new assets and pipelines get ready.
const SETTLING: usize = 4;
pub const SIZE: UVec2 = UVec2::new(320, 240);

/// A prefab, or the components that stock entities get in its place.
#[derive(Clone)]
pub struct Kind {
    pub prefab: Option<Entity>,
    build: Arc<dyn Fn(&mut EntityWorldMut)>,
}

impl Kind {
    /// The same, but its entities are no instances on either stage.
    pub fn as_stock(&self) -> Self {
        Self {
            prefab: None,
            ..self.clone()
        }
    }

    /// Makes an entity one of this kind.
    pub fn make(&self, entity: &mut EntityWorldMut) {
        match self.prefab {
            Some(prefab) => _ = entity.insert(IsA(prefab)),
            None => (self.build)(entity),
        }
    }
}

/// How many entities are drawn per group, and how many fall back to Bevy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Paths {
    pub grouped: usize,
    pub fallen_back: usize,
}

pub fn grouped(grouped: usize) -> Paths {
    Paths {
        grouped,
        fallen_back: 0,
    }
}

pub fn fallen_back(fallen_back: usize) -> Paths {
    Paths {
        grouped: 0,
        fallen_back,
    }
}

pub struct Stage {
    pub app: App,
    pub instanced: bool,
    pub camera: Entity,
    pub sun: Entity,
    pub placed: Vec<Entity>,
    pictures: Vec<RgbaImage>,
}

impl Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        self.app.world()
    }
}

impl DerefMut for Stage {
    fn deref_mut(&mut self) -> &mut World {
        self.app.world_mut()
    }
}

/// Whether Bevy's clustering on the GPU finds a lamp depends on the order of its systems.
pub fn cluster_on_cpu(world: &mut World) {
    (world.resource_mut::<bevy::light::cluster::GlobalClusterSettings>()).gpu_clustering = None;
}

/// One of a grid of places, six wide, in front of the camera.
pub fn spot(index: usize) -> Transform {
    let (column, row) = ((index % 6) as f32, (index / 6) as f32);
    Transform::from_xyz(column * 1.6 - 4.0, 0.7, 2.0 - row * 1.8).with_rotation(Quat::from_euler(
        EulerRot::YXZ,
        index as f32,
        0.3,
        0.0,
    ))
}

impl Stage {
    /// A floor, which is an ordinary mesh, a sun and a camera.
    pub fn new(device: Device, instanced: bool, setup: fn(&mut App)) -> Self {
        Self::build(device, instanced, |offscreen, own| {
            offscreen.build(|app| {
                own(app);
                setup(app);
            })
        })
    }

    /// A stage for instances that compiles its pipelines as Bevy does by default.
    pub fn compiling_in_the_background() -> Self {
        Self::build(Device::adapter(), true, |offscreen, own| {
            offscreen.build_compiling_in_the_background(own)
        })
    }

    /// Runs frames until some in a row have had all their pipelines.
    pub fn finish_compiling(&mut self) {
        let mut quiet = 0;
        while quiet < SETTLING {
            self.app.update();
            let cache = self
                .app
                .sub_app(RenderApp)
                .world()
                .resource::<PipelineCache>();
            let is_creating =
                |it: &CachedPipeline| matches!(it.state, CachedPipelineState::Creating(_));
            quiet = if cache.pipelines().any(is_creating) {
                0
            } else {
                quiet + 1
            };
        }
    }

    fn build(
        device: Device,
        instanced: bool,
        make: impl FnOnce(Offscreen, fn(&mut App)) -> App,
    ) -> Self {
        let offscreen = Offscreen {
            device,
            size: SIZE,
            lineage: instanced,
        };
        let mut app = make(offscreen, |app| {
            app.add_plugins((
                logs::watch,
                MaterialPlugin::<Custom>::default(),
                MaterialPlugin::<ExtendedMaterial<StandardMaterial, Stripes>>::default(),
            ));
            super::materials::add_shaders(app);
        });
        let world = app.world_mut();
        cluster_on_cpu(world);
        let camera = world
            .spawn((
                Camera3d::default(),
                Msaa::Off,
                Transform::from_xyz(0.0, 6.0, 9.0).looking_at(Vec3::ZERO, Vec3::Y),
            ))
            .id();
        let sun = world.spawn((
            DirectionalLight {
                shadow_maps_enabled: true,
                illuminance: 5000.0,
                ..default()
            },
            CascadeShadowConfigBuilder {
                num_cascades: 2,
                first_cascade_far_bound: 10.0,
                maximum_distance: 40.0,
                ..default()
            }
            .build(),
            Transform::default().looking_to(Vec3::new(0.7, -1.0, 0.3), Vec3::Y),
        ));
        let sun = sun.id();
        world.insert_resource(bevy::light::DirectionalLightShadowMap { size: 512 });
        world.insert_resource(bevy::light::PointLightShadowMap { size: 256 });

        let mut stage = Self {
            app,
            instanced,
            camera,
            sun,
            placed: Vec::new(),
            pictures: Vec::new(),
        };
        let floor = (
            stage.mesh(Plane3d::new(Vec3::Y, Vec2::splat(12.0))),
            stage.color(Color::srgb(0.6, 0.6, 0.6)),
        );
        stage.spawn(floor);
        stage
    }

    pub fn mesh(&mut self, mesh: impl Into<Mesh>) -> Mesh3d {
        Mesh3d(self.resource_mut::<Assets<Mesh>>().add(mesh))
    }

    pub fn material<M: Material>(&mut self, material: M) -> MeshMaterial3d<M> {
        MeshMaterial3d(self.resource_mut::<Assets<M>>().add(material))
    }

    pub fn color(&mut self, color: impl Into<Color>) -> MeshMaterial3d<StandardMaterial> {
        self.material(StandardMaterial::from(color.into()))
    }

    /// A kind that `build` puts together, parts and all.
    pub fn kind_with(&mut self, build: impl Fn(&mut EntityWorldMut) + 'static) -> Kind {
        let prefab = self.instanced.then(|| {
            let mut prefab = self.spawn((Prefab, Instanced));
            build(&mut prefab);
            prefab.id()
        });
        Kind {
            prefab,
            build: Arc::new(build),
        }
    }

    pub fn kind(&mut self, components: impl Bundle + Clone) -> Kind {
        self.kind_with(move |entity| _ = entity.insert(components.clone()))
    }

    pub fn cubes(&mut self, color: impl Into<Color>) -> Kind {
        let look = (self.mesh(Cuboid::default()), self.color(color));
        self.kind(look)
    }

    /// A red cube with a blue ball on it, the part `top`.
    pub fn snowmen(&mut self) -> Kind {
        let body = (self.mesh(Cuboid::default()), self.color(Srgba::RED));
        let top = (
            Name::new("top"),
            self.mesh(Sphere::new(0.45)),
            self.color(Srgba::BLUE),
            Transform::from_xyz(0.0, 0.9, 0.0),
        );
        self.kind_with(move |entity| _ = entity.insert(body.clone()).with_child(top.clone()))
    }

    pub fn place(&mut self, kind: &Kind, own: impl Bundle) -> Entity {
        let mut entity = self.spawn_empty();
        kind.make(&mut entity);
        let entity = entity.insert(own).id();
        self.placed.push(entity);
        entity
    }

    pub fn fill(&mut self, kind: &Kind, spots: std::ops::Range<usize>) -> Vec<Entity> {
        spots.map(|index| self.place(kind, spot(index))).collect()
    }

    pub fn set(&mut self, entity: Entity, bundle: impl Bundle) {
        self.entity_mut(entity).insert(bundle);
    }

    pub fn top(&self, entity: Entity) -> Entity {
        self.get::<Children>(entity).unwrap()[0]
    }

    /// Edits a prefab, or each of the stock entities that stand for its instances.
    pub fn edit(&mut self, kind: &Kind, members: &[Entity], change: impl Bundle + Clone) {
        for &entity in kind.prefab.as_ref().map_or(members, std::slice::from_ref) {
            self.set(entity, change.clone());
        }
    }

    /// Takes a picture once everything new is ready.
    #[track_caller]
    pub fn shoot(&mut self, paths: Paths) {
        (0..SETTLING).for_each(|_| self.app.update());
        // Bevy loads its shaders in the background, which a busy machine puts off.
        while self.pictures.is_empty() && self.awaits_shader() {
            (0..SETTLING).for_each(|_| self.app.update());
        }
        self.shoot_next_frame(paths);
    }

    fn awaits_shader(&self) -> bool {
        let cache = self
            .app
            .sub_app(RenderApp)
            .world()
            .resource::<PipelineCache>();
        let server = self.resource::<AssetServer>();
        let mut waiting = cache
            .pipelines()
            .filter(|it| !matches!(it.state, CachedPipelineState::Ok(_)));
        waiting.any(|it| match &it.descriptor {
            PipelineDescriptor::RenderPipelineDescriptor(it) => {
                let mut shaders = it
                    .fragment
                    .iter()
                    .map(|it| &it.shader)
                    .chain([&it.vertex.shader]);
                shaders.any(|it| server.load_state(it).is_loading())
            }
            PipelineDescriptor::ComputePipelineDescriptor(it) => {
                server.load_state(&it.shader).is_loading()
            }
        })
    }

    /// Takes a picture of the very next frame.
    #[track_caller]
    pub fn shoot_next_frame(&mut self, paths: Paths) {
        self.app.update();
        assert!(self.app.should_exit().is_none(), "the renderer failed");
        self.pictures.push(capture(&self.app));
        if self.instanced {
            let stats = self.resource::<InstancingStats>();
            assert_eq!(
                Paths {
                    grouped: stats.instances,
                    fallen_back: stats.fallbacks
                },
                paths
            );
        }
    }
}

/// The share of the pixels that differ by more than 2/255.
pub fn difference(a: &RgbaImage, b: &RgbaImage) -> f64 {
    let differs = |(a, b): &(&image::Rgba<u8>, &image::Rgba<u8>)| {
        a.0.iter().zip(b.0).any(|(a, b)| a.abs_diff(b) > 2)
    };
    a.pixels().zip(b.pixels()).filter(differs).count() as f64 / f64::from(a.width() * a.height())
}

/// Returns the folder.
pub fn save(name: &str, picture: &RgbaImage) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("pictures");
    std::fs::create_dir_all(&folder).unwrap();
    picture.save(folder.join(format!("{name}.png"))).unwrap();
    folder
}

/// Saves both pictures, and asserts that they are alike and not blank.
#[track_caller]
pub fn assert_alike(name: &str, instanced: &RgbaImage, stock: &RgbaImage) {
    save(&format!("{name}.instanced"), instanced);
    let folder = save(&format!("{name}.stock"), stock);

    let blank = RgbaImage::from_pixel(stock.width(), stock.height(), *stock.get_pixel(0, 0));
    assert!(difference(instanced, &blank) > 0.01, "{name} is blank");
    let difference = difference(instanced, stock);
    assert!(
        difference <= 0.001,
        "{:.2}% of {name} differs. See {}",
        difference * 100.0,
        folder.display()
    );
}

pub fn compare(name: &str, device: Device, script: impl Fn(&mut Stage)) {
    compare_with(name, device, |_| {}, script);
}

/// `setup` runs before the plugins finish.
pub fn compare_with(name: &str, device: Device, setup: fn(&mut App), script: impl Fn(&mut Stage)) {
    logs::install();
    let [instanced, stock] = [true, false].map(|instanced| {
        let mut stage = Stage::new(device.clone(), instanced, setup);
        script(&mut stage);
        // The bare stage, to show that the instances were what the pictures are of.
        for entity in std::mem::take(&mut stage.placed) {
            _ = stage.try_despawn(entity);
        }
        stage.app.update();
        (stage.pictures, capture(&stage.app))
    });
    assert_eq!(logs::take(Level::ERROR), [""; 0]);

    for (index, (picture, expected)) in instanced.0.iter().zip(&stock.0).enumerate() {
        assert_alike(&format!("{name}.{index}"), picture, expected);
    }
    assert!(
        difference(&instanced.1, &stock.1) <= 0.001,
        "despawned instances are still drawn"
    );
    let sequence: Vec<&RgbaImage> = stock.0.iter().chain([&stock.1]).collect();
    assert!(sequence.len() > 1, "the script takes no picture");
    for (index, pair) in sequence.windows(2).enumerate() {
        assert!(
            difference(pair[0], pair[1]) > 0.002,
            "nothing to speak of changes after picture {index}"
        );
    }
}
