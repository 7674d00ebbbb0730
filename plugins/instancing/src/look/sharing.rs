//! The components that `Instanced` shares: meshes, sprites, materials of any type, and visibility
//! ranges.

use core::any::TypeId;

use bevy_camera::primitives::Aabb;
use bevy_camera::visibility::{
    InheritedVisibility, NoAutoAabb, NoCpuCulling, ViewVisibility, Visibility, VisibilityClass,
    VisibilityRange,
};
use bevy_ecs::{component::ComponentId, prelude::*, world::DeferredWorld};
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{LookRules, copy_by_clone, prepare_sharing, set_look_rules},
};
use bevy_lineage_support::internal::{observe_directly, type_path_of};
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_pbr::{MeshMaterial3d, StandardMaterial};
use bevy_render::sync_world::SyncToRenderWorld;
use bevy_sprite::{Anchor, Sprite};
use bevy_sprite_render::{ColorMaterial, MeshMaterial2d};

use super::folding::{is_derived, is_foldable};
use crate::{
    AtlasIndex, AutoLod, InstanceData, SpriteTint, Tint,
    compat::{gltf::is_asset_name, material::is_like},
};

pub(crate) fn share_looks(world: &mut World) {
    prepare_sharing::<Mesh3d>(world);
    prepare_sharing::<MeshMaterial3d<StandardMaterial>>(world);
    prepare_sharing::<VisibilityRange>(world);
    prepare_sharing::<Sprite>(world);
    prepare_sharing::<Mesh2d>(world);
    prepare_sharing::<MeshMaterial2d<ColorMaterial>>(world);
    copy_by_clone::<Anchor>(world);
    copy_by_clone::<AtlasIndex>(world);
    copy_by_clone::<SpriteTint>(world);
    copy_by_clone::<Tint>(world);
    copy_by_clone::<InstanceData>(world);
    copy_by_clone::<AutoLod>(world);
    copy_by_clone::<Aabb>(world);
    copy_by_clone::<Visibility>(world);
    copy_by_clone::<InheritedVisibility>(world);
    copy_by_clone::<ViewVisibility>(world);
    set_look_rules::<NoCpuCulling>(
        world,
        LookRules {
            is_look,
            is_needless,
            wants_companion,
            is_foldable,
            is_derived,
        },
    );
    observe_directly(world, &[], resume_cpu_culling);
}

fn is_look(world: &World, id: ComponentId) -> bool {
    let Some(type_id) = world
        .components()
        .get_info(id)
        .and_then(|info| info.type_id())
    else {
        return false;
    };
    let known = [
        TypeId::of::<Mesh3d>(),
        TypeId::of::<MeshMaterial3d<StandardMaterial>>(),
        TypeId::of::<VisibilityRange>(),
        TypeId::of::<Sprite>(),
        TypeId::of::<Mesh2d>(),
        TypeId::of::<MeshMaterial2d<ColorMaterial>>(),
    ];
    known.contains(&type_id)
        || type_path_of(world, id).is_some_and(|path| {
            is_like::<MeshMaterial3d<StandardMaterial>>(path)
                || is_like::<MeshMaterial2d<ColorMaterial>>(path)
                || is_asset_name(path)
        })
}

/// Whether an instance can do without a copy of a component, because only the prefab's own mesh
/// needs it, or because Bevy works it out. A component that requires it still brings it along.
fn is_needless(world: &World, id: ComponentId, owned: &[ComponentId]) -> bool {
    let owns = |id: Option<ComponentId>| id.is_some_and(|id| owned.contains(&id));
    let is = |other: Option<ComponentId>| other == Some(id);
    // A draw group has the bounds of its mesh, unless the user has fixed others.
    (is(world.component_id::<Aabb>()) && !owns(world.component_id::<NoAutoAabb>()))
        || is(world.component_id::<SyncToRenderWorld>())
        || (owns(world.component_id::<Visibility>())
            && (is(world.component_id::<InheritedVisibility>())
                || is(world.component_id::<ViewVisibility>())))
}

/// `NoCpuCulling` keeps an entity out of three passes a frame. Lights and sprites need those.
fn wants_companion(world: &World, owned: &[ComponentId]) -> bool {
    let class = world.component_id::<VisibilityClass>();
    let mut required = (owned.iter())
        .filter_map(|&id| world.components().get_info(id))
        .flat_map(|info| info.required_components().iter_ids());
    world
        .component_id::<Visibility>()
        .is_some_and(|id| owned.contains(&id))
        && !required.any(|id| Some(id) == class)
}

/// An instance that gets something for Bevy to draw needs Bevy's culling after all.
fn resume_cpu_culling(event: On<Add, VisibilityClass>, mut world: DeferredWorld) {
    let entity = world.entity(event.entity);
    if entity.contains::<Instanced>()
        && entity.contains::<NoCpuCulling>()
        && !entity.contains::<Prefab>()
    {
        world
            .commands()
            .entity(event.entity)
            .try_remove::<NoCpuCulling>();
    }
}
