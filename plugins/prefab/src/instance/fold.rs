//! Gives a folded instance its parts, and takes them back.
//!
//! Either is a sync with the other of the instance's two plans.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_transform::components::{GlobalTransform, Transform};
use tracing::error;

use super::{
    layout::{Change, History, Layout},
    matching::{is_in_place, match_parts},
    ownership::Stamp,
    plan::{Plan, last_plan},
    relink::finish_loading,
    root::is_part,
    sync::{Missing, sync_instance},
    underway::{hand_out, when_idle},
};
use crate::{
    components::{Carrier, Unfolded},
    graph::{base_of, is_folded, is_pending, is_preview, is_template, resolve_tree},
    instanced_log::FormerPlaces,
    policy::{OverrideRules, PoseRules},
};

/// Folds or unfolds an instance, once no other work on instances is underway.
pub(crate) fn set_folded(world: &mut World, entity: Entity, is_wanted: bool) {
    world.flush();
    when_idle(world, move |world| {
        finish_loading(world);
        if is_pending(world, entity) {
            // Its new base is linked by a command, or by a job that waits as this one did.
            let retry = move |world: &mut World| apply_or_complain(world, entity, is_wanted);
            return world.commands().queue(retry);
        }
        apply_or_complain(world, entity, is_wanted);
    });
}

/// Folds an instance unless something would be lost by that. No work on instances may be underway.
pub fn fold_if_whole(world: &mut World, entity: Entity) {
    _ = apply(world, entity, true);
}

fn apply_or_complain(world: &mut World, entity: Entity, is_wanted: bool) {
    if let Err(reason) = apply(world, entity, is_wanted) {
        error!("{} {reason}", world.path(entity));
    }
}

fn apply(world: &mut World, entity: Entity, is_wanted: bool) -> Result<(), String> {
    // Its prefab may have got `Folded` only just now.
    if let Some(base) = base_of(world, entity) {
        resolve_tree(world, base);
    }
    let Ok(found) = world.get_entity(entity) else {
        return Ok(());
    };
    let (is_carrier, is_marked) = (found.contains::<Carrier>(), found.contains::<Unfolded>());
    if let Some(fault) = fault_of(world, entity, is_wanted) {
        return Err(format!("stays as it is, because {fault}"));
    }
    if is_carrier == is_wanted {
        // This tells whoever has unfolded it for a while that it is now meant to stay so.
        if is_marked && !is_wanted {
            world.entity_mut(entity).insert(Unfolded);
        }
        return Ok(());
    }
    let root = sync_root(world, entity);
    let Some(stamp) = Stamp::of(world, root) else {
        return Ok(());
    };
    let change = Change {
        toggled: (is_marked == is_wanted).then_some(entity),
        takes_back: is_wanted,
        kept: &[],
    };
    let Some(layout) = Layout::of(world, (root, stamp.base), History::Since(stamp), change) else {
        return Ok(());
    };
    if let Some((_, loss)) = layout.spared.iter().find(|spared| spared.0 == entity) {
        let loss = loss.describe(world);
        return Err(format!(
            "is not folded, because {loss}. Undo that, or leave it unfolded."
        ));
    }

    hand_out(world, |world| {
        let poses = world.get_resource::<PoseRules>().cloned();
        if is_wanted {
            take_back(world, (root, entity), &layout.plan, stamp);
            poses
                .iter()
                .for_each(|it| (it.before_folding)(world, entity));
            world.entity_mut(entity).remove::<Unfolded>();
        } else {
            world.entity_mut(entity).insert(Unfolded);
        }
        note_place(world, entity);
        let parts = sync_instance(world, root, &layout.plan, stamp, &[], Missing::Keep);
        if !is_wanted && let Some(poses) = poses {
            (poses.after_unfolding)(world, entity);
        }
        for part in parts {
            place_part(world, part);
        }
    });
    Ok(())
}

/// Makes overrides of the changes that would be lost with the parts which a plan has no step for.
pub(super) fn take_back(
    world: &mut World,
    (root, entity): (Entity, Entity),
    plan: &Plan,
    stamp: Stamp,
) {
    if let Some(&rules) = world.get_resource::<OverrideRules>() {
        let surplus = match_parts(world, root, plan, History::Since(stamp)).surplus;
        (rules.take_back)(world, entity, &surplus);
    }
}

fn fault_of(world: &World, entity: Entity, is_wanted: bool) -> Option<String> {
    if !is_wanted && base_of(world, entity).is_some_and(|base| is_preview(world, base)) {
        return Some("it is a `Preview`, which has no parts. Remove that first.".into());
    }
    if is_template(world, entity) {
        return Some(
            "it is a prefab. Insert or remove `Folded` on it, and refresh its instances.".into(),
        );
    }
    if base_of(world, entity).is_some_and(|base| is_folded(world, base)) {
        return None;
    }
    let is_folded_root = |&above: &Entity| {
        world.get::<Carrier>(above).is_some()
            && base_of(world, above).is_some_and(|base| is_folded(world, base))
    };
    let root = world
        .get::<Carrier>(entity)
        .and_then(|_| ancestors(world, entity).find(is_folded_root));
    match root {
        Some(root) if !is_wanted => Some(format!(
            "it is folded as a part of {}. Unfold that.",
            world.path(root)
        )),
        None if is_wanted => {
            Some("it is no instance of a `Folded` prefab. Add that to its prefab.".into())
        }
        // It is already as it should be.
        _ => None,
    }
}

/// The entity to sync for the sake of one part. That is the part itself, so that the work does not
/// grow with the city around a house, unless components refer to parts across the two.
pub(super) fn sync_root(world: &World, part: Entity) -> Entity {
    let mut line = core::iter::once(part).chain(ancestors(world, part));
    let top = line.find(|&each| !is_part(world, each) || !is_in_place(world, each));
    let has_references = |&top: &Entity| {
        let plan = base_of(world, top).and_then(|base| last_plan(world, base));
        let staying = plan.and_then(|plan| plan.staying.as_ref());
        (staying.zip(base_of(world, part)))
            .is_some_and(|(it, base)| !it.is_self_contained(world, base))
    };
    top.filter(has_references).unwrap_or(part)
}

/// Gives a new part the place at which it was drawn while it was folded.
pub(super) fn place_part(world: &mut World, part: Entity) -> Option<()> {
    let parent = world.get::<ChildOf>(part)?.parent();
    let place = (placed_at(world, parent)?).mul_transform(*world.get::<Transform>(part)?);
    // In a tick of its own, by which it is told from the default.
    world.increment_change_tick();
    *world.get_mut(part)? = place;
    note_place(world, part)
}

/// `None` for an entity that transforms have not reached yet.
fn placed_at(world: &World, entity: Entity) -> Option<GlobalTransform> {
    let place = world
        .get_entity(entity)
        .ok()?
        .get_ref::<GlobalTransform>()?;
    (place.last_changed() != place.added()).then(|| *place)
}

fn note_place(world: &mut World, entity: Entity) -> Option<()> {
    let place = placed_at(world, entity)?;
    (world.get_resource_mut::<FormerPlaces>()?.0).push((entity, place));
    Some(())
}
