//! The components that a part can do without an entity for.

use core::any::TypeId;

use bevy_app::App;
use bevy_camera::{
    primitives::Aabb,
    visibility::{
        InheritedVisibility, NoAutoAabb, NoCpuCulling, NoFrustumCulling, RenderLayers,
        ViewVisibility, Visibility, VisibilityClass, VisibilityRange,
    },
};
use bevy_ecs::{component::ComponentId, entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_prefab::{InstanceRoot, Instanced, IsA, internal::overriding::is_look};
use bevy_lineage_support::internal::is_insert_watched;
use bevy_lineage_support::internal::type_path_of;
use bevy_mesh::{Mesh2d, Mesh3d, MeshTag};
use bevy_sprite::{Anchor, Sprite};
use bevy_transform::components::{GlobalTransform, Transform, TransformTreeChanged};

use super::{Asked, HandsDown, Loan, Opened, Overlaid, sharing::RendererTypes};
use crate::{
    AtlasIndex, AutoLod, Glow, InstanceData, SpriteTint, Tint,
    compat::gltf::{is_asset_name, is_gltf_note},
    style::FromAbove,
};

pub(super) fn is_among(world: &World, id: ComponentId, types: &[TypeId]) -> bool {
    let info = world.components().get_info(id);
    info.and_then(|info| info.type_id())
        .is_some_and(|type_id| types.contains(&type_id))
}

/// Whether Bevy or this crate gives an entity a component in order to draw it.
fn is_bookkeeping(world: &World, id: ComponentId) -> bool {
    let types = [
        TypeId::of::<InheritedVisibility>(),
        TypeId::of::<ViewVisibility>(),
        TypeId::of::<VisibilityClass>(),
        TypeId::of::<NoCpuCulling>(),
        TypeId::of::<Loan>(),
        TypeId::of::<Asked>(),
        TypeId::of::<Opened>(),
        TypeId::of::<Overlaid>(),
        TypeId::of::<HandsDown>(),
        TypeId::of::<FromAbove<Tint>>(),
        TypeId::of::<FromAbove<InstanceData>>(),
        TypeId::of::<FromAbove<Glow>>(),
    ];
    is_among(world, id, &types)
        || RendererTypes::of(world).is_some_and(|it| is_among(world, id, &it.bookkeeping))
}

/// Whether a part that has a component looks the same when it is drawn from a model.
pub(super) fn is_foldable(world: &World, id: ComponentId) -> bool {
    is_setting(world, id)
        || is_bookkeeping(world, id)
        // An observer may turn extras into the components of a game.
        || (type_path_of(world, id).is_some_and(is_gltf_note) && !is_insert_watched(world, id))
}

/// Whether a component tells no more of an instance than its name, its place or its look.
pub(crate) fn is_common(world: &World, id: ComponentId) -> bool {
    let types = [
        TypeId::of::<Name>(),
        TypeId::of::<Transform>(),
        TypeId::of::<GlobalTransform>(),
        TypeId::of::<TransformTreeChanged>(),
        TypeId::of::<ChildOf>(),
        TypeId::of::<Children>(),
        TypeId::of::<IsA>(),
        TypeId::of::<InstanceRoot>(),
        TypeId::of::<Instanced>(),
    ];
    is_among(world, id, &types)
        || is_setting(world, id)
        || is_bookkeeping(world, id)
        || is_look(world, id)
        || (world.resource::<DefaultQueryFilters>().disabling_ids()).any(|it| it == id)
}

/// Whether a component is a look or a setting of one, which a folded part may have its own of.
pub(crate) fn is_overridable(world: &World, id: ComponentId) -> bool {
    is_setting(world, id)
        || (is_look(world, id) && !type_path_of(world, id).is_some_and(is_asset_name))
}

pub(super) fn register_settings(app: &mut App) {
    app.register_type::<Visibility>()
        .register_type::<Aabb>()
        .register_type::<NoAutoAabb>()
        .register_type::<NoFrustumCulling>()
        .register_type::<NotShadowCaster>()
        .register_type::<NotShadowReceiver>()
        .register_type::<TransmittedShadowReceiver>()
        .register_type::<RenderLayers>()
        .register_type::<VisibilityRange>()
        .register_type::<MeshTag>()
        .register_type::<Anchor>()
        .register_type::<Mesh3d>()
        .register_type::<Mesh2d>()
        .register_type::<Sprite>();
}

fn is_setting(world: &World, id: ComponentId) -> bool {
    let types = [
        TypeId::of::<Visibility>(),
        TypeId::of::<Aabb>(),
        TypeId::of::<NoAutoAabb>(),
        TypeId::of::<NoFrustumCulling>(),
        TypeId::of::<NotShadowCaster>(),
        TypeId::of::<NotShadowReceiver>(),
        TypeId::of::<TransmittedShadowReceiver>(),
        TypeId::of::<RenderLayers>(),
        TypeId::of::<MeshTag>(),
        TypeId::of::<Anchor>(),
        TypeId::of::<SpriteTint>(),
        TypeId::of::<AtlasIndex>(),
        TypeId::of::<Tint>(),
        TypeId::of::<InstanceData>(),
        TypeId::of::<Glow>(),
        TypeId::of::<AutoLod>(),
    ];
    is_among(world, id, &types)
}

/// Whether an entity has a component only in order to be drawn.
pub(super) fn is_derived(world: &World, entity: Entity, id: ComponentId) -> bool {
    let is_drawn = |it: EntityRef| it.contains::<VisibilityClass>() || it.contains::<Instanced>();
    let is_measured = world.component_id::<Aabb>() == Some(id)
        && world
            .get_entity(entity)
            .is_ok_and(|it| is_drawn(it) && !it.contains::<NoAutoAabb>());
    is_measured
        || is_bookkeeping(world, id)
        || Overlaid::has_given(world, entity, id)
        || Loan::has_lent(world, entity, id)
}
