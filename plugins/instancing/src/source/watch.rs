//! Finds the instances whose key may have changed.

use bevy_ecs::{
    change_detection::Tick,
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_model::{
    AutoLod, Tint,
    internal::{FromAbove, HandsDown, Resolver},
};
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{epoch, instances_in_groups, look_sources},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, changed_tick};
use bevy_mesh::MeshTag;

use super::Sources;

/// Adds the instances that own a part of their key and have changed it.
pub(super) fn find_edited(
    (world, window): (&World, ChangeWindow),
    resolver: &Resolver,
    touched: &mut Vec<Entity>,
) {
    for table in TableRef::having::<Instanced>(world) {
        let columns = resolver
            .valued
            .iter()
            .filter_map(|&id| table.changed_ticks(id));
        for ticks in columns {
            window.for_each(ticks, |row| touched.push(table.entities()[row]));
        }
    }
    let tag = world.component_id::<MeshTag>();
    for table in TableRef::having::<HandsDown>(world) {
        if let Some(ticks) = tag.and_then(|tag| table.changed_ticks(tag)) {
            window.for_each(ticks, |row| touched.push(table.entities()[row]));
        }
    }
}

/// Adds the instances whose tint has begun or ceased to fade them.
pub(super) fn find_faded(
    (world, window): (&World, ChangeWindow),
    sources: &Sources,
    touched: &mut Vec<Entity>,
) {
    for &id in &sources.resolver.styling[..2] {
        for table in TableRef::with(world, id) {
            let Some((ticks, tints)) = table
                .changed_ticks(id)
                .zip(FromAbove::<Tint>::column(table))
            else {
                continue;
            };
            window.for_each(ticks, |row| {
                let entity = table.entities()[row];
                if sources.members.was_faded(entity) == Some(!tints[row].fades()) {
                    touched.push(entity);
                }
            });
        }
    }
}

type Look = (ComponentId, Entity, Option<Tick>);

/// What each base in use looked like when its instances were last assigned.
#[derive(Default)]
pub(super) struct WatchedBases {
    looks: EntityHashMap<Vec<Look>>,
    epoch: u64,
}

fn looks<'a>(
    world: &'a World,
    resolver: &'a Resolver,
    base: Entity,
) -> impl Iterator<Item = Look> + 'a {
    let sources = look_sources(world, base).filter(|(id, _)| resolver.valued.contains(id));
    let levels = if AutoLod::holds_for(world, base) {
        world.component_id::<AutoLod>()
    } else {
        None
    };
    (sources.map(|(id, author)| (id, author, changed_tick(world, author, id))))
        .chain(levels.map(|id| (id, base, None)))
}

impl WatchedBases {
    pub(super) fn watch(&mut self, world: &World, resolver: &Resolver, base: Entity) {
        self.looks
            .entry(base)
            .or_insert_with(|| looks(world, resolver, base).collect());
    }

    pub(super) fn may_be_edited(
        &self,
        (world, window): (&World, ChangeWindow),
        resolver: &Resolver,
    ) -> bool {
        let has_edit = |table: TableRef| {
            let mut columns = resolver
                .valued
                .iter()
                .filter_map(|&id| table.changed_ticks(id));
            columns.any(|ticks| window.any(ticks))
        };
        self.epoch != epoch(world) || TableRef::having::<Prefab>(world).any(has_edit)
    }

    /// Adds the instances of the bases whose looks have changed. Returns whether any has.
    pub(super) fn find_edited(
        &mut self,
        (world, window): (&World, ChangeWindow),
        resolver: &Resolver,
        touched: &mut Vec<Entity>,
    ) -> bool {
        if !self.may_be_edited((world, window), resolver) {
            return false;
        }
        self.epoch = epoch(world);
        let mut edited = EntityHashSet::new();
        self.looks.retain(|&base, seen| {
            let same = world.entities().contains_spawned(base)
                && looks(world, resolver, base).eq(seen.iter().copied());
            if !same {
                edited.insert(base);
            }
            same
        });
        touched.extend(instances_in_groups(world, &edited));
        !edited.is_empty()
    }
}
