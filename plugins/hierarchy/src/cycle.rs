//! Refuses a parent that is the child itself or one of its descendants.
//!
//! Bevy has made the attachment by the time an observer hears of it, so a cycle is undone
//! afterwards. The check climbs from the new parent. If that soon reaches a root, there is no
//! cycle, which settles nearly every case at once. Only a longer climb is looked into, by a
//! command.

use bevy_ecs::{
    prelude::*,
    relationship::{OrderedRelationshipSourceCollection, RelationshipTarget},
    world::DeferredWorld,
};
use tracing::error;

use crate::{known::CHILD_OF, path::full_path, tree::Tree};

/// A climb that reaches a root within this many levels ends the check.
const SHALLOW: usize = 16;

/// Where a child was before it was reparented.
#[derive(Clone, Copy)]
pub struct Place {
    parent: Entity,
    position: usize,
}

#[derive(Resource, Default)]
pub(crate) struct Cycles {
    /// The place of the child whose `ChildOf` was replaced last.
    replaced: Option<Place>,
    /// Parents that were refused a child in this frame.
    refused: Vec<Entity>,
}

pub(crate) fn remember_place(world: &mut DeferredWorld, parent: Entity, position: usize) {
    world.resource_mut::<Cycles>().replaced = Some(Place { parent, position });
}

/// Where the child of this event was before it, if it had a parent.
pub fn previous_place(world: &World, event: &On<Insert, ChildOf>) -> Option<Place> {
    if CHILD_OF.is_in(world, event.trigger().old_archetype?) {
        world.resource::<Cycles>().replaced
    } else {
        None
    }
}

/// Undoes the attachment that has just been made, if it closes a cycle.
pub(crate) fn check(world: &mut DeferredWorld, event: &On<Insert, ChildOf>, parent: Entity) {
    let mut above = core::iter::successors(Some(parent), |&entity| world.parent(entity));
    if above.nth(SHALLOW).is_none() {
        return;
    }
    let (child, before) = (event.entity, previous_place(world, event));
    world.commands().queue(move |world: &mut World| {
        // Bevy has already detached an entity that was its own parent.
        if child == parent
            || (world.parent(child) == Some(parent) && is_within(world, parent, child))
        {
            undo_attachment(world, child, parent, before);
            log_refusal(world, child, parent);
        }
    });
}

/// Whether `entity` is `root` or one of its descendants.
///
/// It climbs no further than the subtree is large, so joining a long chain at either end is cheap.
pub(crate) fn is_within(world: &World, entity: Entity, root: Entity) -> bool {
    let mut unvisited = vec![core::slice::from_ref(&root).iter()];
    let below = core::iter::from_fn(|| {
        loop {
            match unvisited.last_mut()?.next() {
                Some(&next) => {
                    unvisited.push(world.children(next).iter());
                    return Some(next);
                }
                None => drop(unvisited.pop()),
            }
        }
    });
    let above = core::iter::once(entity).chain(world.ancestors(entity));
    above.zip(below).any(|(ancestor, _)| ancestor == root)
}

pub(crate) fn log_refusal(world: &World, child: Entity, parent: Entity) {
    error!(
        "{} cannot become a child of {}, because it would be its own ancestor. It keeps its \
         place. Detach the new parent from it first.",
        full_path(world, child),
        full_path(world, parent),
    );
}

/// Takes a child from the parent that it has just been given, and puts it back where it was.
pub fn undo_attachment(world: &mut World, child: Entity, parent: Entity, before: Option<Place>) {
    if !world.exists(child) {
        return;
    }
    match before
        .filter(|place| world.exists(place.parent) && !is_within(world, place.parent, child))
    {
        Some(place) => {
            world.entity_mut(child).insert(ChildOf(place.parent));
            if let Some(mut children) = world.get_mut::<Children>(place.parent) {
                children.collection_mut_risky().place(child, place.position);
            }
        }
        None => {
            world.entity_mut(child).remove::<ChildOf>();
        }
    }

    // Bevy's `insert_children` goes on to expect `Children` on the parent, and `replace_children`
    // to list the child there. Both are put right at the end of the frame.
    if let Ok(mut parent) = world.get_entity_mut(parent) {
        parent.insert_if_new(Children::default());
    }
    world.resource_mut::<Cycles>().refused.push(parent);
}

pub(crate) fn has_refused(cycles: Res<Cycles>) -> bool {
    !cycles.refused.is_empty()
}

pub(crate) fn tidy_refused(world: &mut World) {
    for parent in core::mem::take(&mut world.resource_mut::<Cycles>().refused) {
        let mut real = world.children(parent).to_vec();
        real.retain(|&child| world.parent(child) == Some(parent));
        let empty = real.is_empty();
        let Some(mut children) = world.get_mut::<Children>(parent) else {
            continue;
        };
        *children.collection_mut_risky() = real;
        if empty {
            world.entity_mut(parent).remove::<Children>();
        }
    }
}
