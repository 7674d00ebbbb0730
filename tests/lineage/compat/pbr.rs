use bevy::{
    core_pipeline::{
        core_3d::Transparent3d,
        prepass::{DeferredPrepass, DepthPrepass, MotionVectorPrepass, NormalPrepass},
    },
    light::CascadeShadowConfigBuilder,
    material::OpaqueRendererMethod,
    pbr::{MeshInputUniform, MeshUniform, RenderMeshInstances},
    render::{
        batching::gpu_preprocessing::BatchedInstanceBuffers, occlusion_culling::OcclusionCulling,
        view::NoIndirectDrawing,
    },
};

use super::*;

/// A game and its camera, which looks down the z axis.
fn scene() -> (Game, Entity) {
    let mut game = rendering(|_| {});
    let place = Transform::from_xyz(0.0, 0.0, 10.0);
    let camera = game.add((Camera3d::default(), Msaa::Off, place));
    (game, camera)
}

fn cube(game: &mut Game, material: StandardMaterial) -> impl Bundle + Clone + use<> {
    (
        Mesh3d(game.add_asset(Cuboid::default())),
        MeshMaterial3d::<StandardMaterial>(game.add_asset(material)),
    )
}

fn instance(game: &mut Game, look: impl Bundle) -> Entity {
    let prefab = game.prefab((Instanced, look));
    game.add(IsA(prefab))
}

fn sun() -> impl Bundle {
    let cascades = CascadeShadowConfigBuilder {
        num_cascades: 1,
        ..default()
    };
    let light = DirectionalLight {
        shadow_maps_enabled: true,
        ..default()
    };
    (light, cascades.build())
}

fn with_alpha(alpha_mode: AlphaMode) -> StandardMaterial {
    StandardMaterial {
        alpha_mode,
        ..default()
    }
}

#[test]
fn instances_get_the_pipelines_that_bevy_picks_in_every_pass() {
    let (mut game, camera) = scene();
    let prepasses = (DepthPrepass, NormalPrepass, MotionVectorPrepass);
    game.set(camera, (prepasses, DeferredPrepass));
    game.add(sun());
    let materials = [
        with_alpha(AlphaMode::Opaque),
        with_alpha(AlphaMode::Mask(0.5)),
        with_alpha(AlphaMode::Blend),
        StandardMaterial {
            opaque_render_method: OpaqueRendererMethod::Deferred,
            ..default()
        },
    ];
    let looks = materials.map(|material| cube(&mut game, material));
    looks.iter().for_each(|look| _ = game.add(look.clone()));
    wait_for_shaders(&mut game);
    settle(&mut game);
    let bevys = pipelines(&game).len();
    looks.into_iter().for_each(|it| _ = instance(&mut game, it));
    let stats = settle(&mut game);
    assert_eq!((stats.instances, pipelines(&game).len()), (4, bevys));
    // Each is in the shadows. Two have a prepass and a main pass, and two only one of these.
    assert_eq!(stats.draws, 4 + 2 * 2 + 2);
}

#[test]
fn each_kind_of_light_has_its_views() {
    let (mut game, _) = scene();
    let look = cube(&mut game, default());
    instance(&mut game, look);
    wait_for_shaders(&mut game);
    assert_eq!(settle(&mut game).draws, 1);
    game.add(sun());
    assert_eq!(settle(&mut game).draws, 2);
    let spot = SpotLight {
        shadow_maps_enabled: true,
        ..default()
    };
    game.add((spot, Transform::from_xyz(0.0, 0.0, 5.0)));
    assert_eq!(settle(&mut game).draws, 3);
    // Only one of its six faces has the cube.
    let lamp = PointLight {
        shadow_maps_enabled: true,
        ..default()
    };
    game.add((lamp, Transform::from_xyz(5.0, 0.0, 0.0)));
    assert_eq!(settle(&mut game).draws, 4);
}

#[test]
fn occlusion_culling_adds_a_late_pass() {
    let (mut game, camera) = scene();
    let look = cube(&mut game, default());
    instance(&mut game, look);
    game.set(camera, DepthPrepass);
    wait_for_shaders(&mut game);
    assert_eq!(settle(&mut game).draws, 2);
    game.set(camera, OcclusionCulling);
    assert_eq!(settle(&mut game).draws, 3);
}

#[test]
fn a_camera_without_indirect_drawing_leaves_the_instances_to_bevy() {
    let (mut game, camera) = scene();
    game.set(camera, NoIndirectDrawing);
    let look = cube(&mut game, default());
    instance(&mut game, look);
    let stats = settle(&mut game);
    assert_eq!((stats.instances, stats.fallbacks), (0, 1));
}

#[test]
fn blended_instances_are_sorted_among_bevys_meshes() {
    let (mut game, _) = scene();
    let look = cube(&mut game, with_alpha(AlphaMode::Blend));
    let stock = [-2.0, 2.0].map(|z| game.add((look.clone(), Transform::from_xyz(0.0, 0.0, z))));
    instance(&mut game, look);
    wait_for_shaders(&mut game);
    settle(&mut game);
    let items = sorted_items::<Transparent3d>(&game);
    let places = stock.map(|it| items.iter().position(|item| item.id() == it));
    assert_eq!((items.len(), places), (3, [Some(0), Some(2)]));
}

#[test]
fn a_faded_mesh_of_bevys_is_blended_for_as_long_as_it_fades() {
    let (mut game, _) = scene();
    let look = cube(&mut game, default());
    let mesh = game.add((look, Tint(Color::WHITE.with_alpha(0.5))));
    wait_for_shaders(&mut game);
    settle(&mut game);
    assert_eq!(sorted_items::<Transparent3d>(&game), [mesh.into()]);
    game.set(mesh, Tint(Color::WHITE));
    settle(&mut game);
    assert_eq!(sorted_items::<Transparent3d>(&game), []);
}

#[test]
fn the_input_of_a_tinted_mesh_of_bevys_names_a_second_with_the_tint() {
    let (mut game, _) = scene();
    let look = cube(&mut game, default());
    let mesh = game.add((look, Tint(LinearRgba::rgb(0.25, 0.5, 0.75).into())));
    wait_for_shaders(&mut game);
    settle(&mut game);
    let world = render_world(&game);
    let known = (world.resource::<RenderMeshInstances>()).render_mesh_queue_data(mesh.into());
    let buffers = world.resource::<BatchedInstanceBuffers<MeshUniform, MeshInputUniform>>();
    let inputs = &buffers.current_input_buffer;
    let first = inputs.get_unchecked(known.unwrap().current_uniform_index.0);
    let second = inputs.get_unchecked(first.lightmap_uv_rect.x);
    assert_eq!(second.world_from_local[0], vec4(0.25, 0.5, 0.75, 1.0));
}
