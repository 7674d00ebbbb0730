//! Has Bevy look again at the entities whose mesh `RenderAssetBytesPerFrame` has held up.
//!
//! Bevy gives an entity up for good if its mesh is not on the GPU when all else is ready. An
//! ordinary image waits in the same queue and so hides that, but a streamed one comes sooner.

use bevy_asset::AssetId;
use bevy_ecs::prelude::*;
use bevy_mesh::{Mesh, Mesh2d, Mesh3d};
use bevy_platform::collections::HashSet;
use bevy_render::{
    MainWorld,
    mesh::RenderMesh,
    render_asset::{ExtractedAssets, RenderAssetBytesPerFrame, RenderAssets},
};

/// The meshes that are on their way, each with whether it has missed a frame.
#[derive(Default)]
pub(super) struct Waiting(Vec<(AssetId<Mesh>, bool)>);

/// Runs after Bevy has extracted the meshes.
pub(super) fn follow(
    mut world: ResMut<MainWorld>,
    extracted: If<Res<ExtractedAssets<RenderMesh>>>,
    prepared: If<Res<RenderAssets<RenderMesh>>>,
    mut waiting: Local<Waiting>,
) {
    let mut arrived = HashSet::new();
    waiting.0.retain_mut(|(id, is_late)| {
        let is_there = prepared.get(*id).is_some();
        arrived.extend((is_there && *is_late).then_some(*id));
        *is_late = true;
        !is_there && !extracted.removed.contains(id)
    });
    let budget = world.get_resource::<RenderAssetBytesPerFrame>();
    if budget.is_some_and(|budget| budget.max_bytes.is_some()) {
        (waiting.0).extend(extracted.extracted.iter().map(|mesh| (mesh.0, false)));
    }
    if !arrived.is_empty() {
        mark_changed(&mut world, |mesh: &Mesh3d| arrived.contains(&mesh.id()));
        mark_changed(&mut world, |mesh: &Mesh2d| arrived.contains(&mesh.id()));
    }
}

fn mark_changed<C: Component<Mutability = bevy_ecs::component::Mutable>>(
    world: &mut World,
    is_meant: impl Fn(&C) -> bool,
) {
    for mut mesh in world.query::<&mut C>().iter_mut(world) {
        if is_meant(&mesh) {
            mesh.set_changed();
        }
    }
}
