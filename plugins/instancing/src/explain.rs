//! Says how an entity is drawn.

use bevy_ecs::prelude::*;
use bevy_lineage_prefab::{Instanced, PrefabWorldExt};
use bevy_mesh::{Mesh2d, Mesh3d};
use bevy_sprite::Sprite;

use crate::assign::InstancesCell;

/// Whether an entity was drawn per group in the last frame, and if not, why.
pub fn explain_drawing(world: &World, entity: EntityRef) -> String {
    let id = entity.id();
    let is_planar =
        world.get_shared::<Sprite>(id).is_some() || world.get_shared::<Mesh2d>(id).is_some();
    if !is_planar && world.get_shared::<Mesh3d>(id).is_none() {
        return "no, it has no mesh or sprite".to_owned();
    }
    if !entity.contains::<Instanced>() {
        return "no, Bevy draws it, because it is no instance of an `Instanced` prefab".to_owned();
    }
    let instances = world
        .get_resource::<InstancesCell>()
        .and_then(|cell| cell.0.as_ref());
    let group = instances.and_then(|instances| {
        let wanted = instances.slots.get(id).group;
        instances
            .groups
            .iter()
            .find_map(|(id, group)| (id == wanted).then_some(group))
    });
    match group {
        Some(group) => match group.fallback {
            Some(reason) => format!("no, Bevy draws it, because {}", reason.explain()),
            None => format!("yes, in a group of {}", group.members),
        },
        None if is_planar && crate::planar::draws(world, id) => "yes, in 2D".to_owned(),
        None if entity.contains::<Mesh3d>() || entity.contains::<Mesh2d>() || entity.contains::<Sprite>() => {
            "no, Bevy draws it, because it overrides its whole look".to_owned()
        }
        None => "no: it has no material, is disabled or has had no frame yet, or the app has no renderer".to_owned(),
    }
}
