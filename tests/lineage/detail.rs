//! Levels of detail as far as the CPU sees them.

use bevy::{
    asset::RenderAssetUsages,
    camera::visibility::VisibilityRange,
    log::Level,
    mesh::{
        Indices, VertexAttributeValues,
        morph::{MeshMorphWeights, MorphAttributes},
        skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    },
    prelude::*,
};
use bevy_lineage::prelude::*;
use harness::finish_preparing;

use crate::{
    fixture::*,
    instancing::{next_frame, with_crates},
    logs,
};

fn ball() -> Mesh {
    Sphere::new(1.0).mesh().uv(32, 16)
}

/// A game with one instance of an `AutoLod` prefab, which is far away. Returns its `body`.
fn with_levels_of(mesh: Mesh, more: impl FnOnce(&mut Game, Entity)) -> (Game, Entity) {
    let (mut game, prefab) = with_crates(|_| {});
    let (part, mesh) = (game.at(prefab, "body"), Mesh3d(game.add_asset(mesh)));
    game.set(prefab, AutoLod::default());
    game.set(part, mesh);
    more(&mut game, part);
    let instance = game.add((IsA(prefab), Transform::from_xyz(0.0, 0.0, -50.0)));
    finish_preparing(&mut game.app);
    let body = game.at(instance, "body");
    (game, body)
}

fn lent_triangles(game: &Game, body: Entity) -> usize {
    let mesh = game
        .resource::<Assets<Mesh>>()
        .get(game.get::<Mesh3d>(body).unwrap());
    mesh.unwrap().indices().unwrap().len() / 3
}

#[test]
fn two_thousand_ranges_are_one_draw() {
    let (mut game, prefab) = with_crates(|_| {});
    for (index, root) in game
        .spawn_instances(prefab, [(); 2000])
        .into_iter()
        .enumerate()
    {
        let body = game.at(root, "body");
        game.set(body, VisibilityRange::abrupt(0.0, 20.0 + index as f32));
    }
    (0..3).for_each(|_| game.update());
    let stats = next_frame(&mut game);
    assert_eq!(
        (stats.instances, stats.groups, stats.draws),
        (2000, 2000, 1)
    );
}

#[test]
fn levels_follow_an_edit_of_their_mesh_and_go_with_it() {
    let (mut game, body) = with_levels_of(ball(), |_, _| {});
    let explanation = game.explain(body);
    let has = |count: &usize| explanation.contains(&format!("with {count} levels"));
    let levels = (2..=8).find(has).expect(&explanation);
    let (mesh, before) = (
        game.seen::<Mesh3d>(body).unwrap().id(),
        game.resource::<Assets<Mesh>>().len(),
    );
    *game.resource_mut::<Assets<Mesh>>().get_mut(mesh).unwrap() = Triangle3d::default().into();
    finish_preparing(&mut game.app);
    assert!(game.explain(body).contains("with 0 levels"));
    let after = game.resource::<Assets<Mesh>>().len();
    assert_eq!(before - after, levels);
}

#[test]
fn a_skinned_instance_is_lent_the_level_for_its_distance() {
    let count = ball().count_vertices();
    let mesh = ball()
        .with_inserted_attribute(
            Mesh::ATTRIBUTE_JOINT_INDEX,
            VertexAttributeValues::Uint16x4(vec![[0; 4]; count]),
        )
        .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, vec![Vec4::X; count]);
    let (mut game, body) = with_levels_of(mesh, |game, part| {
        let inverse_bindposes = game.add_asset::<SkinnedMeshInverseBindposes>(vec![Mat4::IDENTITY]);
        game.set(
            part,
            SkinnedMesh {
                inverse_bindposes,
                joints: vec![part],
            },
        );
    });
    let full = ball().indices().unwrap().len() / 3;
    assert!(lent_triangles(&game, body) * 5 < full);
    game.set(body, Transform::from_xyz(0.0, 0.0, 59.0));
    (0..2).for_each(|_| game.update());
    assert_eq!(lent_triangles(&game, body), full);
}

#[test]
fn a_morphed_instance_keeps_its_full_mesh() {
    let mesh = ball().with_morph_targets(vec![MorphAttributes::default(); ball().count_vertices()]);
    let (game, body) = with_levels_of(mesh, |game, part| {
        game.set(part, MeshMorphWeights::Value { weights: vec![0.5] });
    });
    assert_eq!(
        lent_triangles(&game, body),
        ball().indices().unwrap().len() / 3
    );
}

#[test]
fn a_broken_mesh_gets_no_levels() {
    let nowhere = vec![[f32::NAN; 3]; ball().count_vertices()];
    for mesh in [
        ball().with_inserted_indices(Indices::U32(vec![0, 1, 1 << 20])),
        ball().with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, nowhere),
    ] {
        let (game, body) = with_levels_of(mesh, |_, _| {});
        assert!(game.explain(body).contains("with 0 levels"));
    }
}

#[test]
fn a_mesh_that_only_the_gpu_has_says_why_it_gets_no_levels() {
    let (mut game, prefab) = with_crates(|_| {});
    let mut mesh = ball();
    mesh.asset_usage = RenderAssetUsages::RENDER_WORLD;
    let (part, mesh) = (game.at(prefab, "body"), Mesh3d(game.add_asset(mesh)));
    game.set(part, (mesh, AutoLod::default()));
    (0..2).for_each(|_| game.update());
    logs::take(Level::WARN);
    game.add(IsA(prefab));
    finish_preparing(&mut game.app);
    logs::assert_one(Level::WARN, &["AutoLod", "MAIN_WORLD"]);
}
