//! Tints, blending and ranges, against Bevy's ways to the same picture.

use bevy::{
    asset::uuid_handle,
    camera::visibility::{NoCpuCulling, VisibilityRange},
    ecs::bundle::NoBundleEffect,
    mesh::MeshTag,
    pbr::{ExtendedMaterial, MaterialExtension},
    prelude::*,
    render::render_resource::AsBindGroup,
    shader::ShaderRef,
};
use bevy_lineage::prelude::*;
use scenes::{Build, forest::ForestPlugin};

use crate::{
    comparison::{Comparisons, Contestant},
    frames::{changing, still},
    setup::settled,
};

const TINTED: usize = 200_000;
const QUADS: usize = 50_000;

/// The entities that a benchmark changes.
#[derive(Resource, Default)]
struct Crowd(Vec<Entity>);

/// A square of places that the camera sees whole.
fn places(count: usize) -> impl Iterator<Item = Transform> {
    let (across, mut rng) = (count.isqrt(), fastrand::Rng::with_seed(1));
    (0..count).map(move |index| {
        let cell = Vec2::new((index % across) as f32, (index / across) as f32);
        let at = (cell / across as f32 - 0.5) * 400.0;
        Transform::from_xyz(at.x, rng.f32() * 10.0, at.y)
    })
}

/// Spawns entities of one look, as instances if the build has prefabs.
fn spawn_crowd<B: Bundle<Effect: NoBundleEffect>>(
    world: &mut World,
    build: Build,
    look: impl Bundle<Effect: NoBundleEffect> + Clone,
    each: impl Iterator<Item = B>,
) {
    let crowd: Vec<Entity> = if build.has_prefabs() {
        let prefab = world.spawn((Prefab, Instanced, look)).id();
        world.spawn_instances(prefab, each)
    } else {
        world
            .spawn_batch(each.map(|own| (look.clone(), own)))
            .collect()
    };
    if build == Build::StockGpuCulled {
        world.insert_batch(crowd.iter().map(|&entity| (entity, NoCpuCulling)));
    }
    world.resource_mut::<Crowd>().0.extend(crowd);
}

fn scene(
    build: Build,
    meshes: usize,
    spawn: impl Fn(&mut World) + Copy + Send + Sync + 'static,
    change: fn(&mut World, u32),
) -> Box<dyn Contestant> {
    let start = move |world: &mut World| {
        let at = Transform::from_xyz(0.0, 500.0, 200.0);
        world.spawn((Camera3d::default(), at.looking_at(Vec3::ZERO, Vec3::Y)));
        world.spawn((
            DirectionalLight::default(),
            at.looking_at(Vec3::X * 200.0, Vec3::Y),
        ));
        spawn(world);
    };
    let plugin = move |app: &mut App| {
        _ = app
            .init_resource::<Crowd>()
            .add_plugins(add_tagged)
            .add_systems(Startup, start)
    };
    changing(settled(build, plugin), meshes, change)
}

/// Bevy's quickest way to a colour for each entity: a shader that reads it from the `MeshTag`.
#[derive(Asset, AsBindGroup, TypePath, Clone)]
struct ColorFromTag {}

type Tagged = ExtendedMaterial<StandardMaterial, ColorFromTag>;
const TAGGED: Handle<Shader> = uuid_handle!("5c0d1f7e-8a34-4a0b-b1a9-6e2f4c7d9013");

impl MaterialExtension for ColorFromTag {
    fn fragment_shader() -> ShaderRef {
        TAGGED.into()
    }
}

fn add_tagged(app: &mut App) {
    let shader = Shader::from_wgsl(include_str!("color_from_tag.wgsl"), "color_from_tag.wgsl");
    app.add_plugins(MaterialPlugin::<Tagged>::default());
    (app.world_mut().resource_mut::<Assets<Shader>>())
        .insert(&TAGGED, shader)
        .unwrap();
}

fn color(number: usize) -> Srgba {
    let [_, red, green, blue] = (number as u32).wrapping_mul(0x9e37_79b9).to_le_bytes();
    Srgba::rgb_u8(red, green, blue)
}

fn tag(color: Srgba) -> MeshTag {
    MeshTag(u32::from_le_bytes(color.to_u8_array()))
}

/// Gives another hundredth of the crowd a new colour in each frame.
fn recolor(world: &mut World, frame: u32, paint: impl Fn(&mut World, Entity, Srgba)) {
    for index in (frame as usize % 100..TINTED).step_by(100) {
        let entity = world.resource::<Crowd>().0[index];
        paint(world, entity, color(index + frame as usize));
    }
}

fn cube(world: &mut World) -> Mesh3d {
    Mesh3d(world.add_asset(Cuboid::from_length(0.6)))
}

fn white_cube(world: &mut World) -> (Mesh3d, MeshMaterial3d<StandardMaterial>) {
    (cube(world), MeshMaterial3d(world.add_asset(Color::WHITE)))
}

fn tinted(build: Build) -> Box<dyn Contestant> {
    let spawn = move |world: &mut World| {
        let (look, tints) = (
            white_cube(world),
            (0..).map(|index| Tint(color(index).into())),
        );
        spawn_crowd(world, build, look, places(TINTED).zip(tints));
    };
    scene(build, TINTED, spawn, |world, frame| {
        recolor(world, frame, |world, entity, color| {
            world.get_mut::<Tint>(entity).unwrap().0 = color.into()
        });
    })
}

fn tagged(build: Build) -> Box<dyn Contestant> {
    let spawn = move |world: &mut World| {
        let material = Tagged {
            base: default(),
            extension: ColorFromTag {},
        };
        let look = (
            cube(world),
            MeshMaterial3d::<Tagged>(world.add_asset(material)),
        );
        spawn_crowd(
            world,
            build,
            look,
            places(TINTED).zip((0..).map(color).map(tag)),
        );
    };
    scene(build, TINTED, spawn, |world, frame| {
        recolor(world, frame, |world, entity, color| {
            *world.get_mut(entity).unwrap() = tag(color)
        });
    })
}

fn own_materials(build: Build) -> Box<dyn Contestant> {
    type Own = MeshMaterial3d<StandardMaterial>;
    let spawn = move |world: &mut World| {
        let own = |index| MeshMaterial3d(world.add_asset(Color::from(color(index))));
        let (materials, look): (Vec<Own>, _) = ((0..TINTED).map(own).collect(), cube(world));
        spawn_crowd(world, build, look, places(TINTED).zip(materials));
    };
    scene(build, TINTED, spawn, |world, frame| {
        recolor(world, frame, |world, entity, color| {
            let id = world.get::<Own>(entity).unwrap().id();
            world
                .resource_mut::<Assets<StandardMaterial>>()
                .get_mut(id)
                .unwrap()
                .base_color = color.into();
        });
    })
}

fn drift(world: &mut World, frame: u32) {
    let mut crowd =
        world.query_filtered::<&mut Transform, (Without<Camera>, Without<DirectionalLight>)>();
    for (index, mut place) in crowd.iter_mut(world).enumerate() {
        place.translation.y += if (index as u32 + frame / 16).is_multiple_of(2) {
            0.1
        } else {
            -0.1
        };
    }
}

/// Quads of several kinds, each of which has a mesh of its own. With `are_half_stock`, every other
/// kind is made of plain entities.
fn quads(build: Build, kinds: usize, are_half_stock: bool) -> Box<dyn Contestant> {
    let spawn = move |world: &mut World| {
        let glass =
            MeshMaterial3d::<StandardMaterial>(world.add_asset(Color::WHITE.with_alpha(0.5)));
        for kind in 0..kinds {
            let quad = Mesh3d(
                world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(1.0 + kind as f32 * 0.1))),
            );
            let is_stock = are_half_stock && kind % 2 == 1 && build.has_prefabs();
            let build = if is_stock { Build::Stock } else { build };
            spawn_crowd(
                world,
                build,
                (quad, glass.clone()),
                places(QUADS).skip(kind).step_by(kinds),
            );
        }
    };
    scene(build, QUADS / 2, spawn, drift)
}

fn ranges(build: Build) -> Box<dyn Contestant> {
    let spawn = move |world: &mut World| {
        let ranges =
            (0..).map(|index| VisibilityRange::abrupt(0.0, 500.0 + (index % 2000) as f32 * 0.1));
        let look = white_cube(world);
        spawn_crowd(world, build, look, places(TINTED).zip(ranges));
    };
    scene(build, TINTED, spawn, still)
}

pub fn all(comparisons: &mut Comparisons) {
    comparisons.compare_each(
        "looks: frame of 200,000 colours, 1% changing",
        &[
            ("Tint", &|| tinted(Build::Prefabs)),
            ("Bevy, a material each", &|| own_materials(Build::Stock)),
            ("Bevy, a material each, NoCpuCulling", &|| {
                own_materials(Build::StockGpuCulled)
            }),
            ("Bevy, a shader and MeshTag", &|| tagged(Build::Stock)),
            ("Bevy, a shader and MeshTag, NoCpuCulling", &|| {
                tagged(Build::StockGpuCulled)
            }),
            ("its camera and sun alone", &|| {
                scene(Build::Prefabs, 0, |_| {}, still)
            }),
        ],
    );
    let scenes: [(&str, &dyn Fn(Build) -> Box<dyn Contestant>); 5] = [
        ("50,000 moving blended quads", &|build| {
            quads(build, 1, false)
        }),
        ("50,000 moving blended quads of 8 meshes", &|build| {
            quads(build, 8, false)
        }),
        (
            "50,000 moving blended quads, half of them plain",
            &|build| quads(build, 2, true),
        ),
        ("200,000 instances with 2,000 ranges", &ranges),
        ("Forest", &|build| {
            changing(
                settled(build, ForestPlugin { build, scale: 1.0 }),
                190_000,
                still,
            )
        }),
    ];
    for (title, scene) in scenes {
        comparisons.compare(
            &format!("looks: frame of {title}"),
            &[
                ("bevy_lineage", &|| scene(Build::Prefabs)),
                ("Bevy", &|| scene(Build::Stock)),
                ("Bevy, NoCpuCulling", &|| scene(Build::StockGpuCulled)),
            ],
        );
    }
}
