//! The order of an instance's parts after a sync.

use bevy_ecs::{entity::EntityHashMap, prelude::*, relationship::RelationshipTarget};
use bevy_lineage_hierarchy::internal::children;
use bevy_lineage_support::internal::set_changed_tick;

use crate::instance::{
    ownership::{Ownership, Stamp, disown},
    spawn::Ids,
};

/// Orders the children of `parent`. `parts` are in the prefab's order, each with whether it is new.
///
/// If the user has left the children alone, they take the prefab's order. Otherwise only the new
/// parts are placed, each behind the part that precedes it in the prefab.
pub(super) fn order_parts(
    world: &mut World,
    ids: Ids,
    parent: Entity,
    parts: impl Iterator<Item = (Entity, bool)> + Clone,
    is_as_handed: bool,
) {
    let present = children(world, parent);
    let is_in_order = parts
        .clone()
        .map(|(part, _)| part)
        .eq(present.iter().copied());
    if !is_in_order && (is_as_handed || parts.clone().any(|(_, is_new)| is_new)) {
        // A part that moves gets the place of the one that it follows, and its rank after that.
        let mut keys: EntityHashMap<(usize, usize)> = (present.iter().zip(1..))
            .map(|(&child, place)| (child, (place, 0)))
            .collect();
        let mut place = 0;
        for ((part, is_new), rank) in parts.zip(1..) {
            match keys.get_mut(&part) {
                Some(key) if is_new || is_as_handed => *key = (place, rank),
                Some(key) => place = key.0,
                None => {}
            }
        }
        if !present.is_sorted_by_key(|child| keys[child])
            && let Some(mut children) = world.get_mut::<Children>(parent)
        {
            children
                .collection_mut_risky()
                .sort_by_key(|child| keys[child]);
        }
    }

    // What the sync itself has done to the list is not the user's doing.
    if is_as_handed
        && Ownership::of(world, parent).is_some_and(|own| !own.is_untouched(ids.children))
        && let Some(stamp) = Stamp::of(world, parent)
    {
        set_changed_tick(world, parent, ids.children, stamp.tick);
        disown(world, parent, &[ids.children]);
    }
}
