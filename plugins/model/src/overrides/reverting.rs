//! Gives a part its prefab's value of a component again.

use core::any::TypeId;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{ancestors, subtree},
};
use bevy_lineage_prefab::{
    Prefab,
    internal::{
        is_part,
        overriding::{release_part, revert_component},
    },
};
use bevy_lineage_support::internal::{component_name, type_path_of};
use bevy_platform::collections::HashSet;
use tracing::error;

use super::{
    Attached, Override, Overrides,
    editing::{note_if_moving, part_entities, target_at},
    is_overridable, mesh_for_material,
    reach::{Target, above_every_part, check_few_parts},
    settling::wildcards_above,
    waiting::{Needs, when_ready},
};
use crate::finding::{Spot, has_swarm, locate_or_complain};

pub(super) fn revert_at(world: &mut World, top: Entity, path: &str, id: ComponentId) {
    let needs = Needs {
        tree: false,
        entities: !path.is_empty() && !is_overridable(world, id),
    };
    when_ready(world, top, path, needs, move |world, path| {
        _ = revert_now(world, top, path, id)
    });
}

pub(super) fn revert_entity(world: &mut World, entity: Entity, id: ComponentId) {
    let Ok(is_own) = world.get_entity(entity).map(|it| it.contains_id(id)) else {
        return;
    };
    if revert_component(world, entity, id).is_none() && is_own {
        world.entity_mut(entity).remove_by_id(id);
    }
}

/// Lets a part fold again if it can, and the attachment that it belongs to.
fn release(world: &mut World, part: Entity) {
    let mut line = core::iter::once(part).chain(ancestors(world, part));
    let attachment = line
        .find(|&it| !is_part(world, it))
        .filter(|&it| world.get::<Attached>(it).is_some());
    drop(line);
    let holder = attachment.and_then(|it| world.get(it)).map(ChildOf::parent);
    (core::iter::once(part).chain(holder)).for_each(|it| release_part(world, it));
}

/// Whether a part has a component from an override for every part.
fn has_wildcard(world: &World, target: &Target, type_id: TypeId) -> bool {
    let own = Overrides::of(world, target.entity)
        .iter()
        .filter(|_| !target.nodes.is_empty());
    let above = wildcards_above(world, target.entity, &[]);
    own.chain(&above).any(|it| {
        it.part().is_none()
            && it.value_type() == type_id
            && it
                .mesh_for_material()
                .is_none_or(|it| target.has(world, it))
    })
}

fn revert_everywhere(
    world: &mut World,
    top: Entity,
    id: ComponentId,
    type_id: TypeId,
    includes_top: bool,
) {
    let all = match world.get::<Prefab>(top) {
        Some(_) => subtree(world, top, |_| true),
        None => part_entities(world, top),
    };
    for &entity in &all {
        Overrides::retain(world, entity, |it| it.value_type() != type_id);
        note_if_moving(world, entity, type_id);
        if entity != top || includes_top {
            revert_entity(world, entity, id);
        }
    }
    all.iter().rev().for_each(|&it| release(world, it));
}

fn revert_now(world: &mut World, top: Entity, path: &str, id: ComponentId) -> Option<()> {
    let above = above_every_part(path);
    // A folded attachment has nothing of its own.
    let spot = locate_or_complain(world, top, above.unwrap_or(path))
        .filter(|it| it.attached_at.is_none())?;
    revert_spot(world, top, &spot, above, id)
}

/// `above` is the path of the spot, if every part below that is meant.
pub(super) fn revert_spot(
    world: &mut World,
    top: Entity,
    spot: &Spot,
    above: Option<&str>,
    id: ComponentId,
) -> Option<()> {
    let type_id = world.components().get_info(id)?.type_id()?;
    let component = type_path_of(world, id);
    let first = target_at(world, spot)?;
    let is_entity = first.nodes.is_empty() && !has_wildcard(world, &first, type_id);
    let all = match component {
        _ if above.is_some() && is_entity => {
            revert_everywhere(
                world,
                first.entity,
                id,
                type_id,
                component.and_then(mesh_for_material).is_some(),
            );
            return Some(());
        }
        Some(component) if above.is_some() => {
            check_few_parts(world, top, first.base(world))?;
            first.every_part_for(world, component)
        }
        Some(component) => [first.primitives_for(world, component), vec![first]].concat(),
        None => vec![first],
    };
    let (kept, others): (Vec<_>, Vec<_>) = all
        .into_iter()
        .partition(|it| has_wildcard(world, it, type_id));
    if !kept.is_empty() && has_swarm(world, top) {
        error!(
            "The swarm on {} keeps its `{}`, because that is for every part. Revert it at \"**\".",
            world.path(top),
            component_name(world, id)
        );
        return None;
    }
    let (whole, folded): (Vec<_>, Vec<_>) = others.into_iter().partition(|it| it.nodes.is_empty());
    for same in folded.chunk_by(|a, b| a.entity == b.entity) {
        let keys = Vec::from_iter(same.iter().filter_map(|it| it.key(world)));
        let keys: HashSet<&[Entity]> = keys.iter().map(|it| it.origins()).collect();
        let is_meant = |it: &Override| it.part().is_some_and(|it| keys.contains(it.origins()));
        Overrides::retain(world, same[0].entity, |it| {
            !(it.value_type() == type_id && is_meant(it))
        });
        note_if_moving(world, same[0].entity, type_id);
    }
    // Only an entity can go without what every part has.
    let kept = Vec::from_iter(kept.iter().filter_map(|it| it.keep(world)));
    (kept.into_iter().chain(whole.iter().map(|it| it.entity)))
        .for_each(|it| revert_entity(world, it, id));
    (whole.iter().rev().chain(&folded[..folded.len().min(1)]))
        .for_each(|it| release(world, it.entity));
    Some(())
}
