//! Tells the components that a file must state from those that Bevy works out anew.
//!
//! Whatever is not known to be derived is stated. So an unknown component can make a save fail,
//! but cannot go missing from one.

use core::any::TypeId;

use bevy_camera::{
    Camera2d, Camera3d,
    primitives::Aabb,
    visibility::{NoAutoAabb, VisibilityClass},
};
use bevy_ecs::{component::ComponentInfo, prelude::*, relationship::RelationshipAccessor};
use bevy_lineage_prefab::Instanced;
use bevy_lineage_support::internal::{WorkedOut, is_bevys_path, is_engine_owned};
use bevy_reflect::{Reflect, TypeRegistry};
use bevy_world_serialization::WorldInstance;

use crate::compat;

/// Where the value of a component comes from.
#[derive(Clone, Copy)]
pub enum Origin {
    Stated,
    Derived,
    /// It is derived on the entities for which this holds.
    DerivedIf(fn(EntityRef, &dyn Reflect) -> bool),
}

/// The path of a registered component, without its generic arguments.
fn path_of(registry: &TypeRegistry, info: &ComponentInfo) -> Option<&'static str> {
    let registration = registry
        .get(info.type_id()?)
        .filter(|it| it.contains::<ReflectComponent>())?;
    registration.type_info().type_path().split('<').next()
}

fn infos_of<'w>(
    world: &'w World,
    entity: EntityRef<'w>,
) -> impl Iterator<Item = &'w ComponentInfo> {
    let ids = world.archetypes()[entity.location().archetype_id].iter_components();
    ids.filter_map(|id| world.components().get_info(id))
}

fn requires(owner: &ComponentInfo, required: &ComponentInfo) -> bool {
    owner
        .required_components()
        .iter_ids()
        .any(|id| id == required.id())
}

pub fn is_always_derived(type_path: &str) -> bool {
    compat::DERIVED_COMPONENTS.contains(&type_path)
}

/// Whether one of an entity's components brings another along, and none of the game's does.
pub fn is_required_only_by_bevy(
    world: &World,
    registry: &TypeRegistry,
    entity: EntityRef,
    info: &ComponentInfo,
) -> bool {
    let mut owners = infos_of(world, entity)
        .filter(|owner| requires(owner, info))
        .peekable();
    owners.peek().is_some()
        && owners.all(|owner| path_of(registry, owner).is_some_and(is_bevys_path))
}

/// The result is the same for all entities of one archetype. The entity need not have the component.
pub fn origin_of_component(
    world: &World,
    registry: &TypeRegistry,
    entity: EntityRef,
    info: &ComponentInfo,
) -> Origin {
    let (is, path) = (
        |other| info.type_id() == Some(other),
        path_of(registry, info),
    );
    let has = |path| infos_of(world, entity).any(|it| path_of(registry, it) == Some(path));
    let is_derived = match path {
        _ if matches!(
            info.relationship_accessor(),
            Some(RelationshipAccessor::RelationshipTarget { .. })
        ) =>
        {
            true
        }
        _ if WorkedOut::contains(world, info.id()) => true,
        Some(compat::RENDER_GRAPH) => return Origin::DerivedIf(is_usual_render_graph),
        Some(_) if is(TypeId::of::<Aabb>()) => {
            let is_drawn = entity.contains::<VisibilityClass>() || entity.contains::<Instanced>();
            is_drawn && !entity.contains::<NoAutoAabb>()
        }
        Some(path) => {
            is_always_derived(path)
                || (is_bevys_path(path) && is_engine_owned(info))
                || (compat::DERIVED_BESIDE.iter())
                    .any(|&(derived, other)| derived == path && has(other))
        }
        None => {
            let is_bevys =
                |owner: &ComponentInfo| path_of(registry, owner).is_some_and(is_bevys_path);
            let mut owners = infos_of(world, entity).filter(|owner| requires(owner, info));
            let name = info.name().to_string();
            // A marker has no value to lose, and what requires it brings it back.
            owners
                .any(|owner| info.layout().size() == 0 || (is_bevys(owner) && is_bevys_path(&name)))
                || is_engine_owned(info)
                || is(TypeId::of::<WorldInstance>())
                || (compat::UNREFLECTED_DERIVED.iter()).any(|start| name.starts_with(start))
        }
    };
    if is_derived {
        Origin::Derived
    } else {
        Origin::Stated
    }
}

fn is_usual_render_graph(entity: EntityRef, graph: &dyn Reflect) -> bool {
    let has_camera = [entity.contains::<Camera2d>(), entity.contains::<Camera3d>()];
    let mut usual = compat::USUAL_RENDER_GRAPHS.iter().zip(has_camera);
    usual.any(|(usual, has_camera)| has_camera && format!("{graph:?}") == *usual)
}
