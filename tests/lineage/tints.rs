//! What tints cost, and what is said of them.

use bevy::{log::Level, prelude::*, render::render_resource::AsBindGroup, shader::ShaderRef};
use bevy_lineage::prelude::*;

use crate::{
    fixture::*,
    instancing::{next_frame, with_crates},
    logs,
};

const BYTES_PER_TINT: usize = 64;

fn grey(index: usize) -> Tint {
    Tint(Color::hsl(0.0, 0.0, index as f32 / 10_000.0))
}

#[test]
fn tints_split_no_group_and_only_a_changed_one_is_uploaded() {
    let (mut game, prefab) = with_crates(|_| {});
    let roots = game.spawn_instances(prefab, (0..10_000).map(grey));
    (0..3).for_each(|_| game.update());
    let still = next_frame(&mut game);
    assert_eq!((still.groups, still.draws, still.uploaded_bytes), (1, 1, 0));
    game.set(roots[17], grey(0));
    assert_eq!(next_frame(&mut game).uploaded_bytes, BYTES_PER_TINT);
}

#[test]
fn instances_without_a_tint_take_no_memory_for_one() {
    let (mut game, prefab) = with_crates(|_| {});
    let roots = game.spawn_instances(prefab, [(); 10_000]);
    let settled = |game: &mut Game| (0..65).map(|_| next_frame(game)).last().unwrap().gpu_bytes;
    let plain = settled(&mut game);
    game.set(roots[0], grey(0));
    // One cell has entries of 32 bytes, and the rest have none.
    assert!((plain + 64 * 32..plain + 4096).contains(&settled(&mut game)));
    game.unset::<Tint>(roots[0]);
    assert!(settled(&mut game) < plain + 64 * 32);
}

#[test]
fn a_promoted_member_keeps_its_tint() {
    let (mut game, prefab) = with_crates(|_| {});
    let mut swarm = Swarm::new(prefab);
    swarm.extend([(Transform::default(), ()); 3]);
    assert_eq!(
        [1, 2, 3].map(|index| swarm.insert(index, grey(index))),
        [true, true, false]
    );
    let swarm = game.add(swarm);
    let promoted = game.run(|mut swarm: Single<&mut Swarm>, mut commands: Commands| {
        swarm.promote(1, &mut commands)
    });
    assert_eq!(game.own(promoted.unwrap().0), Some(grey(1)));
    let swarm = game.get::<Swarm>(swarm).unwrap();
    assert_eq!(
        [0, 1].map(|index| swarm.get(index).copied()),
        [None, Some(grey(2))]
    );
}

#[derive(Asset, AsBindGroup, TypePath, Clone)]
struct Unlit {}

const UNLIT: Handle<Shader> = bevy::asset::uuid_handle!("3d1c1a52-6f0b-4a53-9a43-5d0c5a1e7b03");

impl Material for Unlit {
    fn fragment_shader() -> ShaderRef {
        UNLIT.into()
    }
}

/// The warnings about tinted instances whose fragment shader returns `color`.
fn warnings_for(color: &str) -> Vec<String> {
    let (mut game, prefab) =
        with_crates(|app| _ = app.add_plugins(MaterialPlugin::<Unlit>::default()));
    let text = format!(
        "#import bevy_pbr::forward_io::VertexOutput\n\
         @fragment fn fragment(in: VertexOutput) -> @location(0) vec4<f32> {{ return {color}; }}"
    );
    let shader = Shader::from_wgsl(text, "unlit.wgsl");
    game.resource_mut::<Assets<Shader>>()
        .insert(&UNLIT, shader)
        .unwrap();
    let (body, unlit) = (
        game.at(prefab, "body"),
        MeshMaterial3d::<Unlit>(game.add_asset(Unlit {})),
    );
    game.unset::<MeshMaterial3d<StandardMaterial>>(body);
    game.set(body, unlit);
    harness::run_systems_on_one_thread(&mut game.app);
    game.update();
    logs::take(Level::WARN);
    game.spawn_instances(prefab, (0..5).map(grey));
    (0..10).for_each(|_| game.update());
    logs::take(Level::WARN)
}

#[test]
fn a_material_that_does_not_read_the_tint_gets_one_warning() {
    let warnings = warnings_for("vec4(1.0)");
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(
        ["Unlit", "get_tint"]
            .iter()
            .all(|it| warnings[0].contains(it))
    );
}

#[test]
fn a_material_that_reads_the_tint_gets_none() {
    let color = "bevy_lineage::instance::get_tint(in.instance_index)";
    assert_eq!(warnings_for(color), [""; 0]);
}
