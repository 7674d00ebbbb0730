//! What cannot be drawn per group.

use bevy::{
    log::Level,
    mesh::{
        VertexAttributeValues,
        morph::{MeshMorphWeights, MorphAttributes},
        skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    },
    pbr::Lightmap,
    prelude::*,
    render::{
        render_resource::TextureFormat,
        settings::{WgpuSettings, WgpuSettingsPriority},
    },
};
use harness::Device;

use super::{materials::chequer, stage::*, swarms::Members};
use crate::logs;

/// Shoots twelve of a kind beside six opaque cubes, and checks the one line that says why.
fn falls_back(stage: &mut Stage, kind: &Kind, why: &str) {
    let opaque = stage.cubes(Srgba::RED);
    stage.fill(kind, 0..12);
    stage.fill(&opaque, 12..18);
    stage.shoot(Paths {
        grouped: 6,
        fallen_back: 12,
    });
    if stage.instanced {
        logs::assert_one(Level::INFO, &["Bevy draws 12 of", why]);
    }
}

pub fn skinned_cubes(stage: &mut Stage, color: impl Into<Color>) -> Kind {
    let mesh = Mesh::from(Cuboid::default())
        .with_inserted_attribute(
            Mesh::ATTRIBUTE_JOINT_INDEX,
            VertexAttributeValues::Uint16x4(vec![[0; 4]; 24]),
        )
        .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, vec![Vec4::X; 24]);
    let look = (stage.mesh(mesh), stage.color(color));
    let inverse_bindposes = stage
        .resource_mut::<Assets<SkinnedMeshInverseBindposes>>()
        .add(vec![Mat4::IDENTITY]);
    stage.kind_with(move |root| {
        let id = root.insert(look.clone()).id();
        let joint = root.world_scope(|world| {
            world
                .spawn((Transform::from_scale(Vec3::new(0.5, 2.0, 0.5)), ChildOf(id)))
                .id()
        });
        root.insert(SkinnedMesh {
            inverse_bindposes: inverse_bindposes.clone(),
            joints: vec![joint],
        });
    })
}

picture_tests! {
    fn skinned(stage) {
        let kind = skinned_cubes(stage, Srgba::GREEN);
        falls_back(stage, &kind, "skin");
    }

    fn morphed(stage) {
        let lift = |index| MorphAttributes { position: Vec3::Y * (index % 2) as f32, ..default() };
        let mesh = Mesh::from(Cuboid::default()).with_morph_targets((0..24).map(lift).collect());
        let look = (stage.mesh(mesh), stage.color(Srgba::GREEN), MeshMorphWeights::Value { weights: vec![0.7] });
        let kind = stage.kind(look);
        falls_back(stage, &kind, "morph");
    }

    fn a_morphed_swarm(stage) {
        let lift = |index| MorphAttributes { position: Vec3::Y * (index % 2) as f32, ..default() };
        let mesh = Mesh::from(Cuboid::default()).with_morph_targets((0..24).map(lift).collect());
        let look = (stage.mesh(mesh), stage.color(Srgba::GREEN));
        let weights = |weight| MorphWeights::new(vec![weight], None).unwrap();
        let kind = stage.kind_with(move |root| {
            let of_root = MeshMorphWeights::Reference(root.id());
            root.insert((weights(0.7), Visibility::default(), Transform::default())).with_child((look.clone(), of_root));
        });
        // Bevy does not morph an entity that comes in the same frame as its mesh, until it moves.
        stage.app.update();
        Members::new(stage, kind.clone()).push(stage, (0..12).map(spot));
        stage.shoot(fallen_back(12));
        let members = stage.placed.clone();
        stage.edit(&kind, &members, weights(-0.4));
        stage.shoot_next_frame(fallen_back(12));
    }

    fn lightmapped(stage) {
        let mut mesh = Mesh::from(Cuboid::default());
        mesh.insert_attribute(Mesh::ATTRIBUTE_UV_1, mesh.attribute(Mesh::ATTRIBUTE_UV_0).unwrap().clone());
        let image = chequer(stage, [[255, 0, 255, 255], [0, 0, 0, 255]], TextureFormat::Rgba8UnormSrgb);
        let material = StandardMaterial { lightmap_exposure: 2000.0, ..default() };
        let look = (stage.mesh(mesh), stage.material(material), Lightmap { image, ..default() });
        let kind = stage.kind(look);
        falls_back(stage, &kind, "lightmap");
        Members::new(stage, kind).push(stage, (18..24).map(spot));
        stage.shoot(Paths { grouped: 6, fallen_back: 18 });
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn a_device_without_compute_shaders() {
    // Bevy remembers for the whole process whether its first device had storage buffers.
    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    let device = Device::Adapter(Box::new(WgpuSettings {
        priority: WgpuSettingsPriority::WebGL2,
        limits: wgpu::Limits::downlevel_webgl2_defaults(),
        ..default()
    }));
    compare("no_compute", device, |stage| {
        let kind = stage.cubes(Srgba::RED);
        stage.fill(&kind, 0..12);
        stage.shoot(Paths {
            grouped: 0,
            fallen_back: 12,
        });
        if stage.instanced {
            logs::assert_one(Level::INFO, &["Bevy draws 12 of", "compute shaders"]);
        }
    });
}

mod wireframes {
    use bevy::{
        pbr::wireframe::{Wireframe, WireframeConfig, WireframePlugin},
        sprite_render::{Wireframe2d, Wireframe2dConfig, Wireframe2dPlugin},
    };
    use bevy_lineage::prelude::*;

    use super::*;

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn show_one_instance_or_all() {
        let setup = |app: &mut App| _ = app.add_plugins(WireframePlugin::default());
        compare_with("wireframes", Device::adapter(), setup, |stage| {
            let (cubes, snowmen) = (stage.cubes(Srgba::RED), stage.snowmen());
            snowmen
                .prefab
                .into_iter()
                .for_each(|it| stage.set(it, Folded));
            let first = stage.fill(&cubes, 0..6)[0];
            stage.fill(&snowmen, 6..12);
            stage.set(first, Wireframe);
            let one = Paths {
                grouped: 17,
                fallen_back: 1,
            };
            stage.shoot(one);
            for (global, paths) in [(true, fallen_back(18)), (false, one)] {
                stage.resource_mut::<WireframeConfig>().global = global;
                stage.shoot(paths);
            }
            logs::take(Level::INFO);
        });
    }

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn show_one_instance_or_all_in_2d() {
        let setup = |app: &mut App| _ = app.add_plugins(Wireframe2dPlugin::default());
        compare_with("wireframes_2d", Device::adapter(), setup, |stage| {
            let camera = stage.camera;
            stage.despawn(camera);
            stage.spawn(Camera2d);
            let mesh = Mesh2d(stage.add_asset(RegularPolygon::new(24.0, 6)));
            let look = (
                mesh,
                MeshMaterial2d::<ColorMaterial>(stage.add_asset(Color::from(Srgba::RED))),
            );
            let coins = stage.kind(look.clone());
            let purses = stage.kind((Transform::default(), Visibility::default()));
            let purse = purses.prefab.unwrap_or_else(|| {
                stage
                    .spawn((Transform::default(), Visibility::default()))
                    .id()
            });
            stage.spawn((look, Transform::from_xyz(0.0, 60.0, 0.0), ChildOf(purse)));
            if stage.instanced {
                stage.set(purse, Folded);
                stage.spawn(IsA(purse));
            }
            let [first, _] =
                [-60.0, 60.0].map(|x| stage.place(&coins, Transform::from_xyz(x, 0.0, 0.0)));
            stage.set(first, Wireframe2d);
            stage.shoot(grouped(2));
            for (global, count) in [(true, 0), (false, 2)] {
                stage.resource_mut::<Wireframe2dConfig>().global = global;
                stage.shoot(grouped(count));
            }
        });
    }
}
