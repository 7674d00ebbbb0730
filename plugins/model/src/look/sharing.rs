//! The components that `Instanced` shares: meshes, sprites, materials of any type, and visibility
//! ranges.

use core::any::TypeId;

use bevy_app::{App, Last};
use bevy_camera::{
    Camera, Projection,
    primitives::Aabb,
    visibility::{
        InheritedVisibility, NoAutoAabb, NoCpuCulling, ViewVisibility, Visibility, VisibilityClass,
        VisibilityRange,
    },
};
use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*, world::DeferredWorld};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    Instanced, Prefab, PrefabAppExt,
    internal::{
        author_of,
        looks::{LookRules, copy_by_clone, prepare_sharing, set_look_rules},
        parts_of,
    },
};
use bevy_lineage_support::internal::{observe_directly, type_path_of};
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_sprite::{Anchor, Sprite};
use tracing::warn;

use super::{
    Space,
    folding::{is_among, is_derived, is_foldable},
};
use crate::{
    AtlasIndex, AutoLod, Glow, InstanceData, SpriteTint, Tint,
    compat::{
        gltf::is_asset_name,
        material::{FLAT_MATERIAL, SOLID_MATERIAL, is_like, mesh_for},
        renderer::has_renderer,
    },
    swarm::SwarmId,
};

/// The components of Bevy's renderer, which this crate cannot name. An app has them if it draws.
#[derive(Resource)]
pub struct RendererTypes {
    /// What this build of the plugins can draw.
    pub spaces: Vec<Space>,
    /// Bevy's own materials, which are looks even where nothing has registered them.
    pub materials: Vec<TypeId>,
    /// What the renderer gives an entity in order to draw it.
    pub bookkeeping: Vec<TypeId>,
    /// `SyncToRenderWorld`, which only an entity that owns its mesh needs.
    pub synced: TypeId,
    pub lightmap: Option<ComponentId>,
}

impl RendererTypes {
    pub(super) fn of(world: &World) -> Option<&Self> {
        world.get_resource()
    }
}

/// Tells that the app has Bevy's renderer, whether or not it has ours.
#[derive(Resource)]
struct BevyDraws;

/// Gives `Instanced` its meaning. Call it again after inserting [`RendererTypes`].
pub fn share_looks(app: &mut App) {
    // Bevy writes the size of the window into these.
    app.follow_by_field::<Camera>()
        .follow_by_field::<Projection>()
        .register_type::<AtlasIndex>()
        .register_type::<SpriteTint>()
        .register_type::<Tint>()
        .register_type::<InstanceData>()
        .register_type::<Glow>()
        .register_type::<AutoLod>();
    // An override is stored through reflection, and an app need not have registered Bevy's types.
    super::folding::register_settings(app);
    if has_renderer(app) {
        let draws_all = RendererTypes::of(app.world()).is_some_and(|it| it.spaces.len() == 2);
        if !draws_all && !app.world().contains_resource::<BevyDraws>() {
            app.add_systems(Last, warn_of_undrawn_swarms.ambiguous_with_all());
        }
        app.insert_resource(BevyDraws);
    }
    let world = app.world_mut();
    prepare_sharing::<Mesh3d>(world);
    prepare_sharing::<VisibilityRange>(world);
    prepare_sharing::<Sprite>(world);
    prepare_sharing::<Mesh2d>(world);
    copy_by_clone::<Anchor>(world);
    copy_by_clone::<AtlasIndex>(world);
    copy_by_clone::<SpriteTint>(world);
    copy_by_clone::<Tint>(world);
    copy_by_clone::<InstanceData>(world);
    copy_by_clone::<Glow>(world);
    copy_by_clone::<AutoLod>(world);
    copy_by_clone::<Aabb>(world);
    copy_by_clone::<Visibility>(world);
    copy_by_clone::<InheritedVisibility>(world);
    copy_by_clone::<ViewVisibility>(world);
    let bars_companion = world.register_component::<VisibilityClass>();
    set_look_rules::<NoCpuCulling>(
        world,
        LookRules {
            is_look,
            is_needless,
            wants_companion,
            bars_companion,
            is_foldable,
            is_derived,
            is_stray,
            serve: crate::lending::serve,
        },
    );
    observe_directly(world, &[], resume_cpu_culling);
}

/// A mesh that only Bevy can draw is no look, so each instance gets a copy of it for Bevy to find.
fn is_look(world: &World, id: ComponentId) -> bool {
    let (ours, path) = (RendererTypes::of(world), type_path_of(world, id));
    let is_shared = |space, types: [TypeId; 2], material| {
        (is_among(world, id, &types) || path.is_some_and(|path| is_like(path, material)))
            && (!world.contains_resource::<BevyDraws>()
                || ours.is_some_and(|it| it.spaces.contains(&space)))
    };
    let solid = [TypeId::of::<Mesh3d>(), TypeId::of::<VisibilityRange>()];
    let flat = [TypeId::of::<Sprite>(), TypeId::of::<Mesh2d>()];
    is_shared(Space::Solid, solid, SOLID_MATERIAL)
        || is_shared(Space::Flat, flat, FLAT_MATERIAL)
        || ours.is_some_and(|it| is_among(world, id, &it.materials))
        || path.is_some_and(is_asset_name)
}

/// A material without a mesh of ours is for something else that Bevy draws, such as a meshlet.
fn is_stray(world: &World, id: ComponentId, looks: &[ComponentId]) -> bool {
    let mesh = type_path_of(world, id).and_then(mesh_for);
    mesh.is_some_and(|mesh| !looks.iter().any(|&it| is_among(world, it, &[mesh])))
}

/// The members of a swarm are no entities, so Bevy cannot draw them in our place.
fn warn_of_undrawn_swarms(world: &World, mut seen: Local<EntityHashSet>) {
    seen.retain(|&prefab| world.entities().contains_spawned(prefab));
    let ids = [
        world.component_id::<Mesh3d>(),
        world.component_id::<Mesh2d>(),
        world.component_id::<Sprite>(),
    ];
    let undrawn = || ids.into_iter().flatten().filter(|&id| !is_look(world, id));
    for prefab in SwarmId::all(world).filter_map(|id| Some(id.read(world)?.prefab)) {
        let mut unvisited = Vec::from_iter(seen.insert(prefab).then_some(prefab));
        let mut met = EntityHashSet::new();
        while let Some(part) = unvisited.pop() {
            if undrawn().any(|id| author_of(world, part, id).is_some()) {
                warn!(
                    "The swarms of {} are not drawn. Add `InstancingPlugin`, with the cargo \
                     feature `instancing_2d` or `instancing_3d`.",
                    world.path(prefab),
                );
                break;
            }
            unvisited.extend(parts_of(world, part).filter(|&it| met.insert(it)));
        }
    }
}

/// Whether an instance can do without a copy of a component, because only the prefab's own mesh
/// needs it, or because Bevy works it out. A component that requires it still brings it along.
fn is_needless(world: &World, id: ComponentId, owned: &[ComponentId]) -> bool {
    let owns = |id: Option<ComponentId>| id.is_some_and(|id| owned.contains(&id));
    let is = |other: Option<ComponentId>| other == Some(id);
    // A draw group has the bounds of its mesh, unless the user has fixed others.
    (is(world.component_id::<Aabb>()) && !owns(world.component_id::<NoAutoAabb>()))
        || RendererTypes::of(world).is_some_and(|it| is_among(world, id, &[it.synced]))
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
