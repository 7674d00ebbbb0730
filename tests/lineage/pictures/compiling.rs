//! Bevy compiles pipelines in the background by default. A change of look neither waits for that,
//! nor leaves a gap.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use bevy::{
    core_pipeline::prepass::{DeferredPrepass, DepthPrepass},
    pbr::DefaultOpaqueRendererMethod,
    prelude::*,
    render::view::NoIndirectDrawing,
    tasks::AsyncComputeTaskPool,
};
use bevy_lineage::prelude::*;
use harness::capture;

use super::{
    materials::{Custom, masked},
    sprites::cell,
    stage::*,
    swarms::Members,
};
use crate::{logs, process};

const HALF: Tint = Tint(Color::linear_rgba(1.0, 1.0, 1.0, 0.5));

/// Runs `frames` while every thread that could compile is busy.
fn while_busy(frames: impl FnOnce()) {
    let pool = AsyncComputeTaskPool::get();
    let (is_over, busy) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicUsize::new(0)),
    );
    for _ in 0..pool.thread_num() {
        let (is_over, busy) = (is_over.clone(), busy.clone());
        let work = async move {
            busy.fetch_add(1, SeqCst);
            // It gives up in the end, so that a frame which waits for it fails and does not hang.
            for _ in (0..6000).take_while(|_| !is_over.load(SeqCst)) {
                thread::sleep(Duration::from_millis(10));
            }
            busy.fetch_sub(1, SeqCst);
        };
        pool.spawn(work).detach();
    }
    while busy.load(SeqCst) < pool.thread_num() {
        thread::yield_now();
    }
    frames();
    assert_eq!(busy.load(SeqCst), pool.thread_num(), "a frame has waited");
    is_over.store(true, SeqCst);
}

/// `build` returns the entities that `change` gives a look whose pipeline has never been used.
/// With `is_at_once`, the old pipeline already gives the new picture.
fn leaves_no_gap(
    (name, is_at_once): (&str, bool),
    build: impl FnOnce(&mut Stage) -> Vec<Entity>,
    change: impl Fn(&mut Stage, Entity),
) {
    // The pool is the whole process's.
    if !process::is_alone() {
        return process::run_alone();
    }
    logs::install();
    let mut stage = Stage::compiling_in_the_background();
    let entities = build(&mut stage);
    stage.finish_compiling();
    let before = capture(&stage.app);
    let mut meanwhile = Vec::new();
    while_busy(|| {
        (entities.iter()).for_each(|&entity| change(&mut stage, entity));
        for _ in 0..3 {
            stage.app.update();
            meanwhile.push(capture(&stage.app));
        }
    });
    stage.finish_compiling();
    let after = capture(&stage.app);
    save(&format!("compiling.{name}.after"), &after);
    let expected = if is_at_once { &after } else { &before };
    (meanwhile.iter()).for_each(|it| assert_alike(&format!("compiling.{name}"), it, expected));
    assert!(difference(&before, &after) > 0.01);
    assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0]);
}

fn cubes(stage: &mut Stage) -> Vec<Entity> {
    let kind = stage.cubes(Srgba::RED);
    stage.fill(&kind, 0..12)
}

fn folded(stage: &mut Stage) -> Vec<Entity> {
    let kind = stage.snowmen();
    stage.set(kind.prefab.unwrap(), Folded);
    stage.fill(&kind, 0..12)
}

fn plain(stage: &mut Stage) -> Vec<Entity> {
    let kind = masked(stage).as_stock();
    stage.fill(&kind, 0..12)
}

fn faded(build: fn(&mut Stage) -> Vec<Entity>) -> impl FnOnce(&mut Stage) -> Vec<Entity> {
    move |stage| {
        let all = build(stage);
        all.iter().for_each(|&it| stage.set(it, HALF));
        all
    }
}

fn fade(stage: &mut Stage, entity: Entity) {
    stage.set(entity, HALF);
}

macro_rules! tests {
    ($($name:ident: $build:expr, $change:expr;)+) => {$(
        #[test]
        #[ignore = "needs a Vulkan driver"]
        fn $name() {
            leaves_no_gap((stringify!($name), false), $build, $change);
        }
    )+};
}

tests! {
    an_instance_that_fades: cubes, fade;
    a_folded_instance_that_fades: folded, fade;
    an_instance_that_unfolds_and_fades: folded, |stage, entity| {
        stage.entity_mut(entity).insert(HALF).unfold();
    };
    an_instance_that_folds_and_fades: |stage| {
        let all = folded(stage);
        all.iter().for_each(|&it| _ = stage.entity_mut(it).unfold());
        all
    }, |stage, entity| _ = stage.entity_mut(entity).insert(HALF).fold();
    a_plain_mesh_that_fades: plain, fade;
    deferred_meshes_that_fade: |stage| {
        stage.insert_resource(DefaultOpaqueRendererMethod::deferred());
        let camera = stage.camera;
        stage.set(camera, (DepthPrepass, DeferredPrepass));
        let (kind, stock) = (stage.cubes(Srgba::RED), stage.cubes(Srgba::BLUE).as_stock());
        [stage.fill(&kind, 0..6), stage.fill(&stock, 6..12)].concat()
    }, fade;
    a_folded_instance_that_falls_back_and_fades: |stage| {
        let camera = stage.camera;
        stage.set(camera, NoIndirectDrawing);
        folded(stage)
    }, fade;
    a_swarm_that_fades: |stage| {
        let kind = stage.snowmen();
        Members::new(stage, kind).push(stage, (0..12).map(spot));
        stage.placed.clone()
    }, |stage, swarm| {
        let mut swarm = stage.get_mut::<Swarm<u8>>(swarm).unwrap();
        (0..12).for_each(|index| assert!(swarm.insert(index, HALF)));
    };
    an_instance_that_gets_another_type_of_material: cubes, |stage, cube| {
        let material = stage.material(Custom::BLENDED);
        stage.set(cube, material);
    };
    a_material_that_is_edited: |stage| {
        let kind = stage.cubes(Srgba::RED);
        stage.fill(&kind, 0..12);
        vec![kind.prefab.unwrap()]
    }, |stage, prefab| {
        let material = stage.get::<MeshMaterial3d<StandardMaterial>>(prefab).unwrap().id();
        let mut materials = stage.resource_mut::<Assets<StandardMaterial>>();
        materials.get_mut(material).unwrap().cull_mode = Some(wgpu::Face::Front);
    };
    a_plain_2d_mesh_that_fades: |stage| {
        stage.flatten();
        let material = ColorMaterial::from(Color::WHITE);
        let dot = (Mesh2d(stage.add_asset(Circle::new(15.0))), MeshMaterial2d::<ColorMaterial>(stage.add_asset(material)));
        (0..12).map(|index| stage.spawn((dot.clone(), cell(index))).id()).collect()
    }, fade;
}

/// The floor has no tangents, so the opaque pipeline of these meshes has never been used.
#[test]
#[ignore = "needs a Vulkan driver"]
fn meshes_that_have_faded_in() {
    let build = |stage: &mut Stage| {
        let mesh = Mesh::from(Cuboid::default()).with_generated_tangents();
        let look = (stage.mesh(mesh.unwrap()), stage.color(Srgba::RED));
        let kind = stage.kind(look);
        [stage.fill(&kind, 0..6), stage.fill(&kind.as_stock(), 6..12)].concat()
    };
    leaves_no_gap(("faded in", true), faded(build), |stage, entity| {
        stage.set(entity, Tint(Color::WHITE));
    });
}
