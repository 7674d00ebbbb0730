//! The two observers of `ChildOf`. Every child in the app passes through them, so they only
//! decide who else has to know.
//!
//! Only an observer sees the old parent, which a refused cycle goes
//! back to.

use bevy_ecs::{lifecycle::Discard, prelude::*, world::DeferredWorld};
use bevy_lineage_support::internal::prefetch_rows;

use crate::{
    cycle,
    depth::{Attachment, DepthLog},
    fresh::{is_fresh, is_fresh_part},
    grouped,
    known::{CHILD_OF, CHILDREN, GROUPED, NAME},
    names, removal,
    tree::Tree,
};

pub(crate) fn on_attach(event: On<Insert, ChildOf>, mut world: DeferredWorld) {
    let child = event.entity;
    if is_fresh_part(child, event.trigger()) {
        return;
    }
    let Some(parent) = world.parent(child) else {
        return;
    };
    let named = (event.trigger().new_archetype).is_some_and(|it| NAME.is_in(&world, it));

    // An entity that did not exist a moment ago has no descendants, and no depth to lose.
    if let Some(before) = event.trigger().old_archetype {
        let had_children = before.component_count() > 0
            && !is_fresh(child, event.trigger())
            && CHILDREN.is_on(&world, child);
        cycle::check(&mut world, &event, parent);
        if let Some(mut log) = world.get_resource_mut::<DepthLog>() {
            log.0.push(Attachment {
                entity: child,
                had_children,
            });
        }
    }
    if named {
        names::index_child(&mut world, child, parent);
    }
    if GROUPED.is_on(&world, parent) {
        grouped::on_join(&mut world, child, parent);
    }
}

/// Runs just before Bevy takes the child out of its parent's `Children`.
pub(crate) fn on_detach(event: On<Discard, ChildOf>, mut world: DeferredWorld) {
    let child = event.entity;
    let Some(parent) = world.parent(child) else {
        return;
    };
    let grouped = GROUPED.is_on(&world, parent);
    if grouped && event.trigger().new_archetype.is_none() {
        // One of a crowd is out of the cache, and so are the children that are about to follow it.
        prefetch_rows(&world, &[child]);
        prefetch_rows(&world, world.children(child));
    }
    if grouped {
        removal::swap_to_end(&mut world, parent, child);
    }
    let Some(after) = event.trigger().new_archetype else {
        return;
    };
    if grouped {
        grouped::on_leave(&mut world, child);
    }
    if CHILD_OF.is_in(&world, after) {
        let position = removal::shift_to_end(&mut world, parent, child);
        cycle::remember_place(&mut world, parent, position);
        return;
    }
    names::index_root(&mut world, child);
    if let Some(mut log) = world.get_resource_mut::<DepthLog>() {
        log.0.push(Attachment {
            entity: child,
            had_children: true,
        });
    }
}
