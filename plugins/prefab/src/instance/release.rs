//! What becomes of instances when their prefab goes: they get their own copy of what they shared.

use bevy_ecs::prelude::*;

use super::{
    handed::Handed,
    marker::{set_marker, stop_being_instance},
    matching::FormerOrigin,
    ownership::note_restored,
    placement::UnmarkedSpawns,
    plan::Plans,
    root::is_root,
};
use crate::{
    components::{Carrier, Instanced, IsA},
    copy::{Probed, insert_row},
    graph::{Retired, Retirement, base_of, quietly, sees, set_tags},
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
