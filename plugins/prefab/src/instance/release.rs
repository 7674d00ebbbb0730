//! What becomes of instances when their prefab goes: they get their own copy of what they shared.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::children;
use bevy_transform::components::Transform;

use super::{
    bases::link,
    fold::set_folded,
    handed::Handed,
    marker::{set_marker, stop_being_instance},
    marking::UnmarkedSpawns,
    matching::{FormerOrigin, is_in_place, origin_of_part},
    ownership::{Stamp, note_given, note_restored},
    plan::Plans,
    root::{is_part, is_root},
    spawn::Ids,
    underway::when_idle,
};
use crate::{
    components::{Carrier, Instanced, IsA, Mixins, Preview, Unfolded},
    copy::{Probed, insert_row, snapshot},
    graph::{
        Prefabs, Retired, Retirement, Value, authoring::origin_of, base_of, is_folded, merged_base,
        node, quietly, sees, set_declared_bases, set_tags,
    },
    policy::Policy,
};

pub(crate) fn release_instances(world: &mut World, retirement: &Retirement) {
    for prefab in &retirement.order {
        world.resource_mut::<Handed>().0.remove(prefab);
        world.resource_mut::<Probed>().0.remove(prefab);
        world.resource_mut::<Plans>().0.remove(prefab);
        world.resource_mut::<UnmarkedSpawns>().0.remove(prefab);
    }
    for &instance in &retirement.instances {
        if let Some(base) = base_of(world, instance).and_then(|base| retirement.nodes.get(&base)) {
            let stays_part = retirement.parent.is_some() && !is_root(world, instance);
            release(world, instance, base, stays_part);
        }
    }
}

fn release(world: &mut World, instance: Entity, base: &Retired, stays_part: bool) {
    let seen: Vec<_> = (base.shared.iter())
        .filter(|(value, _)| sees(world, instance, value))
        .collect();
    insert_row(world, instance, |row, world| {
        seen.iter().for_each(|(_, snapshot)| snapshot(row, world));
    });
    if stays_part {
        // The next refresh removes it, or matches it with a namesake.
        let ids: Vec<_> = seen.iter().map(|(value, _)| value.id).collect();
        note_restored(world, instance, &ids);
        set_marker(world, instance, None);
        set_tags(world, instance, None);
        if let (Some(origin), Ok(mut part)) =
            (base.node.standing.origin, world.get_entity_mut(instance))
        {
            part.insert(FormerOrigin(origin));
        }
    } else {
        stop_being_instance(world, instance);
        quietly(world, instance, |instance| _ = instance.remove::<IsA>());
    }
    if let Ok(mut instance) = world.get_entity_mut(instance) {
        instance.remove::<(Instanced, Carrier)>();
    }
}

/// For instances with mixins, one of whose bases has gone. Each owns what came from that base, as
/// any instance would, and goes on as an instance of its other bases.
pub(crate) fn leave_blends(world: &mut World, instances: Vec<Entity>) {
    when_idle(world, move |world| {
        for root in instances {
            leave_blend(world, root);
        }
    });
}

fn leave_blend(world: &mut World, root: Entity) -> Option<()> {
    let stays = |base: &Entity| node(world, *base).is_some();
    let is_a = world.get::<IsA>(root).copied().filter(|it| stays(&it.0));
    let mixins: Vec<Entity> = (world.get::<Mixins>(root).into_iter())
        .flat_map(|it| it.0.iter().copied())
        .filter(stays)
        .collect();
    set_declared_bases(
        world,
        root,
        is_a,
        (!mixins.is_empty()).then_some(Mixins(mixins)),
    );

    let new = merged_base(world, root).map(|it| it.0);
    // A preview has nothing to keep.
    let mut unvisited = Vec::from_iter(world.get::<Preview>(root).is_none().then_some((root, new)));
    while let Some((entity, new)) = unvisited.pop() {
        let Some(old) = base_of(world, entity) else {
            continue;
        };
        let is_unfolded_by_user = world.get::<Unfolded>(entity).is_some();
        // The parts that it is about to own need entities.
        if is_folded(world, old) && (entity == root || new.is_none()) {
            set_folded(world, entity, false);
        }
        let parts = children(world, entity)
            .iter()
            .filter(|&&it| is_part(world, it) && is_in_place(world, it));
        unvisited
            .extend(parts.map(|&part| (part, new.and_then(|new| counterpart(world, part, new)))));
        own_values(world, entity, old, |world, value| {
            let kept = new.and_then(|new| node(world, new)?.value(value.id));
            kept.is_none_or(|it| it.author != value.author)
        });
        if !is_unfolded_by_user
            && new.is_none_or(|new| !is_folded(world, new))
            && let Ok(mut entity) = world.get_entity_mut(entity)
        {
            entity.remove::<Unfolded>();
        }
        if new.is_none() {
            stop_being_instance(world, entity);
            quietly(world, entity, |entity| {
                _ = entity.remove::<(IsA, Instanced)>()
            });
        }
    }
    link(world, root, Some(Stamp::of(world, root)?), &[]);
    Some(())
}

/// The part of `prefab` that a re-base will match an instance's part with.
fn counterpart(world: &World, part: Entity, prefab: Entity) -> Option<Entity> {
    let (base, parts) = (base_of(world, part)?, &node(world, prefab)?.parts);
    let by_origin = parts.iter().find(|it| it.origin == origin_of(world, base));
    let by_name = || {
        parts.iter().find(|it| {
            world
                .get::<Name>(it.entity)
                .is_some_and(|name| Some(name) == world.get(base))
        })
    };
    Some(by_origin.or_else(by_name)?.entity)
}

/// For a part that gets another `IsA`. What its outer prefab has given it becomes its own, as if it
/// had been spawned with that: a hut in a level keeps its place, its owner and its flag. A part that
/// nests no prefab keeps only its place.
pub(super) fn keep_placement(world: &mut World, part: Entity, old: Entity) {
    let is_whole =
        |world: &World, it| node(world, it).is_some_and(|it| it.parent.is_none() && !it.is_blend);
    if !world
        .get::<IsA>(part)
        .is_some_and(|it| is_whole(world, it.0))
    {
        return;
    }
    let lineage = world.resource::<Prefabs>().lineage(old);
    let nests = lineage.iter().any(|&it| is_whole(world, it));
    if !nests {
        let transform = world.component_id::<Transform>();
        return own_values(world, part, old, |_, value| Some(value.id) == transform);
    }
    // Whether a prefab part is the outer prefab's placement, or is below that.
    let is_outer = |world: &World, entity| {
        let mut line = core::iter::successors(Some(entity), |&it| node(world, it)?.parent);
        line.any(|it| lineage.contains(&it) && !is_whole(world, it))
    };
    let child_of = Ids::new(world).child_of;
    let mut unvisited = vec![(part, old)];
    while let Some((entity, base)) = unvisited.pop() {
        own_values(world, entity, base, |world, value| {
            is_outer(world, value.author)
        });
        for child in children(world, entity).to_vec() {
            let origin = origin_of_part(world, child).filter(|_| is_part(world, child));
            if origin.is_some_and(|it| is_outer(world, it)) {
                note_given(&mut world.into(), child, &[child_of]);
            } else if origin.is_some() && is_in_place(world, child) {
                unvisited.extend(base_of(world, child).map(|base| (child, base)));
            }
        }
    }
}

/// Makes the chosen values of the prefab `old` an entity's own.
fn own_values(
    world: &mut World,
    entity: Entity,
    old: Entity,
    is_chosen: impl Fn(&World, &Value) -> bool,
) {
    let lost = node(world, old)
        .into_iter()
        .flat_map(|old| &old.values)
        .filter(|value| {
            matches!(value.policy, Policy::Copied | Policy::Shared | Policy::Look)
                && is_chosen(world, value)
        });
    let (mut ids, mut shared) = (Vec::new(), Vec::new());
    for value in lost {
        if sees(world, entity, value) {
            shared.extend(snapshot(world, value.id, value.author));
            ids.push(value.id);
        } else if world
            .get_entity(entity)
            .is_ok_and(|it| it.contains_id(value.id))
            && world.component_id::<Instanced>() != Some(value.id)
        {
            ids.push(value.id);
        }
    }
    note_given(&mut world.into(), entity, &ids);
    insert_row(world, entity, |row, world| {
        shared.iter().for_each(|snapshot| snapshot(row, world))
    });
}
