//! Follows the edits of the assets that 3D draw groups use.

use bevy_asset::AssetEvent;
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_mesh::{Mesh, skinning::SkinnedMeshInverseBindposes};
use bevy_pbr::StandardMaterial;

use super::{Sources, SourcesCell};

/// Follows this frame's edits of the draw groups' materials, meshes and skins.
pub(crate) fn follow_assets(
    world: &mut World,
    mut cursor: Local<MessageCursor<AssetEvent<StandardMaterial>>>,
    mut skins: Local<MessageCursor<AssetEvent<SkinnedMeshInverseBindposes>>>,
) {
    Sources::scope(world, |world, sources| {
        if let Some(events) = world.get_resource() {
            let edited = cursor.read(events).filter_map(|event| match *event {
                AssetEvent::Added { id } | AssetEvent::Modified { id } => Some(id.untyped()),
                _ => None,
            });
            sources.groups.follow_materials(world, edited);
        }
        if (world.get_resource()).is_some_and(|events| skins.read(events).count() > 0) {
            sources.models.reshape_rigged();
        }
        sources.levels.follow(world, &mut sources.groups);
        #[cfg(feature = "simplifier")]
        (sources.merges).follow(
            world,
            &sources.levels,
            (&mut sources.models, &mut sources.groups),
        );
    });
}

type Edits<'w, 's, A> = Option<MessageReader<'w, 's, AssetEvent<A>>>;

pub(crate) fn must_follow_assets(
    cell: Res<SourcesCell>,
    materials: Edits<StandardMaterial>,
    meshes: Edits<Mesh>,
    skins: Edits<SkinnedMeshInverseBindposes>,
    images: Edits<bevy_image::Image>,
) -> bool {
    let edits = [
        materials.map(|mut it| it.read().count()),
        meshes.map(|mut it| it.read().count()),
        skins.map(|mut it| it.read().count()),
    ];
    let is_any_image_edited = images.is_some_and(|mut it| it.read().count() > 0);
    let has_work = |it: &Sources| {
        it.simplifying() > 0
            || !it.groups.changed().is_empty()
            || (it.levels.are_any() && (is_any_image_edited || !it.models.changed().is_empty()))
    };
    edits.into_iter().flatten().any(|count| count > 0) || cell.0.as_deref().is_some_and(has_work)
}
