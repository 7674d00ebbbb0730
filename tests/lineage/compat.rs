//! Each hold on Bevy's internals, tried on wgpu's noop device. After an upgrade of Bevy these fail
//! first, and name the hold.
//!
//! Those on visibility are in `visibility`, and that on a material's `cull_mode` in `files::gltf`.

mod pbr;
mod sprite;

use bevy::{
    prelude::*,
    render::{
        Render, RenderApp,
        render_phase::{SortedPhaseItem, ViewSortedRenderPhases},
        render_resource::{PipelineCache, PipelineDescriptor, RenderPipelineDescriptor},
        sync_world::MainEntity,
    },
    shader::Source,
};
use bevy_lineage::{instancing::InstancingStats, prelude::*, spatial::SpatialPlugin};
use harness::{Device, Offscreen};

use crate::{
    fixture::*,
    instancing::{next_frame, rendering},
    logs,
};

fn render_world(game: &Game) -> &World {
    game.app.sub_app(RenderApp).world()
}

fn settle(game: &mut Game) -> InstancingStats {
    (0..6).map(|_| next_frame(game)).last().unwrap()
}

fn pipelines(game: &Game) -> Vec<RenderPipelineDescriptor> {
    let all = render_world(game).resource::<PipelineCache>().pipelines();
    let drawing = all.filter_map(|it| match &it.descriptor {
        PipelineDescriptor::RenderPipelineDescriptor(it) => Some((**it).clone()),
        PipelineDescriptor::ComputePipelineDescriptor(_) => None,
    });
    drawing.collect()
}

/// The entity of each item in the sorted phases of one type, in the order of drawing.
fn sorted_items<P: SortedPhaseItem>(game: &Game) -> Vec<MainEntity> {
    let phases = render_world(game).resource::<ViewSortedRenderPhases<P>>();
    let items = phases.values().flat_map(|phase| phase.items.values());
    items.map(|item| item.main_entity()).collect()
}

/// Waits for the shaders that Bevy loads in the background, and returns the files of those edited.
fn wait_for_shaders(game: &mut Game) -> Vec<String> {
    let is_loading = |game: &Game| {
        let cache = render_world(game).resource::<PipelineCache>();
        cache.waiting_pipelines().next().is_some()
    };
    let edited = |game: &Game| {
        let is_edited = |it: &&Shader| matches!(&it.source, Source::Wgsl(text) if text.starts_with("// Edited by bevy_lineage"));
        let all = game.resource::<Assets<Shader>>().iter().map(|it| it.1);
        let files = all.filter(is_edited).map(|it| it.path.rsplit('/').next());
        Vec::from_iter(files.flatten().map(str::to_owned))
    };
    for _ in 0..500 {
        game.update();
        if !is_loading(game) && edited(game).len() == 7 {
            break;
        }
    }
    edited(game)
}

#[test]
fn every_shader_that_we_edit_has_the_text_that_we_look_for() {
    let mut edited = wait_for_shaders(&mut rendering(|_| {}));
    edited.sort_unstable();
    let expected = [
        "color_material.wgsl",
        "mesh2d.wgsl",
        "mesh2d_functions.wgsl",
        "mesh_functions.wgsl",
        "mesh_preprocess.wgsl",
        "pbr_fragment.wgsl",
        "pbr_prepass_functions.wgsl",
        "sprite.wgsl",
    ];
    assert_eq!(edited, expected);
}

#[test]
fn every_system_that_builds_the_records_of_meshes_on_the_cpu_adds_the_styling() {
    let mut game = rendering(|_| {});
    game.update();
    let schedules = render_world(&game).resource::<Schedules>();
    let systems = schedules.get(Render).unwrap().systems().unwrap();
    let names = systems.map(|(_, system)| system.name().to_string());
    let (styled, bare): (Vec<_>, Vec<_>) = names
        .filter(|name| name.contains("no_gpu_preprocessing::batch_and_prepare"))
        .partition(|name| name.contains("WithStyles"));
    assert_eq!((styled.len(), bare), (12, vec![]));
}

#[test]
fn bevy_draws_the_instances_of_an_app_that_has_its_renderer_and_not_ours() {
    logs::install();
    let offscreen = Offscreen {
        device: Device::Noop,
        size: UVec2::splat(100),
        lineage: false,
    };
    let app = offscreen.build(|app| _ = app.add_plugins((logs::watch, SpatialPlugin)));
    let mut game = Game { app };
    game.run(|_: InstanceSearch| {});
    let mesh = Mesh3d(game.add_asset(Cuboid::default()));
    let material = MeshMaterial3d::<StandardMaterial>(game.add_asset(StandardMaterial::default()));
    let prefab = game.prefab((Folded, Transform::default(), Visibility::default()));
    game.child(prefab, "body", (mesh, material));
    game.add((Camera3d::default(), Transform::from_xyz(0.0, 0.0, 10.0)));
    let instance = game.add(IsA(prefab));
    (0..3).for_each(|_| game.update());
    let body = game.at(instance, "body");
    assert!(game.own::<Mesh3d>(body).is_some() && game.own::<ViewVisibility>(body).unwrap().get());
    let near = game.run(|it: InstanceSearch| Vec::from_iter(it.within(Vec3::X, 0.6)));
    assert_eq!(near, [instance]);

    game.add(Swarm::<()>::new(prefab));
    (0..3).for_each(|_| game.update());
    let warnings = logs::take(bevy::log::Level::WARN);
    assert_eq!(warnings.iter().filter(|it| it.contains("swarm")).count(), 1);
}

/// Bevy opens one on another thread for each shader that it compiles.
#[test]
fn an_error_scope_belongs_to_its_thread() {
    let (device, _) = wgpu::Device::noop(&Default::default());
    let own = device.push_error_scope(wgpu::ErrorFilter::OutOfMemory);
    let other = || std::mem::forget(device.push_error_scope(wgpu::ErrorFilter::Validation));
    std::thread::scope(|scope| _ = scope.spawn(other));
    assert!(bevy::tasks::block_on(own.pop()).is_none());
}
