//! One observer for all the instances of a prefab.
//!
//! An instance costs nothing, where an observer of its own would be another entity. An event goes
//! only to the observers of its target's bases, however many other prefabs have one.

use bevy_ecs::{prelude::*, system::IntoObserverSystem};
use bevy_lineage_support::internal::{Audience, TableRef, observe_by_relay};

use crate::graph::{Prefabs, base_of, is_preview, node};

/// Makes an observer go with its prefab.
#[derive(Component)]
#[relationship(relationship_target = InstanceObservers)]
struct ObservesInstancesOf(Entity);

#[derive(Component)]
#[relationship_target(relationship = ObservesInstancesOf, linked_spawn)]
struct InstanceObservers(Vec<Entity>);

/// The observers of an instance's bases.
struct OfBases;

impl Audience for OfBases {
    fn of(world: &World, target: Entity) -> Vec<Entity> {
        let observers = |prefab| {
            world
                .get(prefab)
                .map_or(&[][..], |it: &InstanceObservers| &it.0)
        };
        let mut next = base_of(world, target)
            .filter(|&base| node(world, target).is_none() && !is_preview(world, base));
        let mut found = Vec::new();
        // Most prefabs have one line of bases, and following that allocates nothing.
        while let Some(base) = next {
            let bases = node(world, base).map_or(&[][..], |node| &node.bases);
            if bases.len() > 1 {
                let lineage = world.resource::<Prefabs>().lineage(base);
                found.extend(lineage.into_iter().flat_map(observers));
                break;
            }
            found.extend(observers(base));
            next = bases.first().copied();
        }
        found
    }
}

pub(crate) fn observe_instances<E: EntityEvent, B: Bundle, M>(
    world: &mut World,
    prefab: Entity,
    observer: impl IntoObserverSystem<E, B, M>,
) {
    observe_by_relay::<OfBases, E, B, M>(world, observer, ObservesInstancesOf(prefab));
    // A part that was folded so far needs entities to be observed on.
    let now = world.change_tick();
    if let Some(mut prefabs) = world.get_resource_mut::<Prefabs>() {
        prefabs.epoch += 1;
        (prefabs.nodes.entry(prefab)).and_modify(|node| node.reshaped = now);
    }
}

pub(super) fn observed_prefabs(world: &World) -> impl Iterator<Item = Entity> {
    (TableRef::having::<InstanceObservers>(world).flat_map(TableRef::entities)).copied()
}
