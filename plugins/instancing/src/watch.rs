//! Finds the instances whose key may have changed.

use bevy_ecs::{
    change_detection::Tick,
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    lifecycle::Discard,
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_groups::internal::{ChangeWindow, TableRef, changed_tick, observe_directly};
use bevy_lineage_prefab::{
    Instanced, IsA, Prefab,
    internal::{Blend, InstancedLog, epoch, instances_with_base, look_sources},
};
use bevy_mesh::MeshTag;

use crate::key::KeyReader;

/// Lists an instance that has gone, or has gained or lost a component that matters.
fn touch(world: &mut DeferredWorld, entity: Entity) {
    if world.get::<Instanced>(entity).is_some() {
        let touched = &mut world.resource_mut::<InstancedLog>().0;
        if touched.last() != Some(&entity) {
            touched.push(entity);
        }
    }
}

pub(crate) fn observe(world: &mut World, reader: &KeyReader) {
    fn on_add(event: On<Add>, mut world: DeferredWorld) {
        touch(&mut world, event.entity);
    }

    fn on_remove(event: On<Remove, Instanced>, mut world: DeferredWorld) {
        touch(&mut world, event.entity);
    }

    fn on_rebase(event: On<Discard, (IsA, Blend)>, mut world: DeferredWorld) {
        if event.trigger().new_archetype.is_some() {
            touch(&mut world, event.entity);
        }
    }

    let mut ids = world
        .register_bundle::<(Blend, MeshTag)>()
        .explicit_components()
        .to_vec();
    ids.extend(reader.valued.iter().chain(&reader.flags));
    observe_directly(world, &ids, on_add);
    observe_directly(world, &ids, on_remove);
    observe_directly(world, &[], on_rebase);

    // Those that were spawned while the app was being built.
    let existing = TableRef::having::<Instanced>(world)
        .flat_map(TableRef::entities)
        .copied()
        .collect();
    world.insert_resource(InstancedLog(existing));
}

/// Adds the instances that own a part of their key and have changed it.
pub(crate) fn find_edited(world: &World, reader: &KeyReader, touched: &mut Vec<Entity>) {
    let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
    for table in TableRef::having::<Instanced>(world) {
        let columns = reader
            .valued
            .iter()
            .filter_map(|&id| table.changed_ticks(id));
        for ticks in columns {
            window.for_each(ticks, |row| touched.push(table.entities()[row]));
        }
    }
}

type Look = (ComponentId, Entity, Option<Tick>);

/// What each base in use looked like when its instances were last assigned.
#[derive(Default)]
pub(crate) struct WatchedBases {
    looks: EntityHashMap<Vec<Look>>,
    epoch: u64,
}

fn looks<'a>(
    world: &'a World,
    reader: &'a KeyReader,
    base: Entity,
) -> impl Iterator<Item = Look> + 'a {
    let sources = look_sources(world, base).filter(|(id, _)| reader.valued.contains(id));
    sources.map(|(id, author)| (id, author, changed_tick(world, author, id)))
}

impl WatchedBases {
    pub(crate) fn watch(&mut self, world: &World, reader: &KeyReader, base: Entity) {
        self.looks
            .entry(base)
            .or_insert_with(|| looks(world, reader, base).collect());
    }

    /// Adds the instances of the bases whose looks have changed. Returns whether any has.
    pub(crate) fn find_edited(
        &mut self,
        world: &World,
        reader: &KeyReader,
        touched: &mut Vec<Entity>,
    ) -> bool {
        let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
        let has_edit = |table: TableRef| {
            reader
                .valued
                .iter()
                .filter_map(|&id| table.changed_ticks(id))
                .any(|ticks| window.any(ticks))
        };
        if core::mem::replace(&mut self.epoch, epoch(world)) == self.epoch
            && !TableRef::having::<Prefab>(world).any(has_edit)
        {
            return false;
        }
        let mut edited = EntityHashSet::new();
        self.looks.retain(|&base, seen| {
            let same = world.entities().contains_spawned(base)
                && looks(world, reader, base).eq(seen.iter().copied());
            if !same {
                edited.insert(base);
            }
            same
        });
        touched.extend(instances_with_base(world, &edited));
        !edited.is_empty()
    }
}
