//! Finds the instances whose key may have changed.

use bevy_ecs::{
    change_detection::Tick,
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_model::{
    AutoLod, Tint,
    internal::{FromAbove, HandsDown, PrefabEdits, Resolver},
};
use bevy_lineage_prefab::{
    Instanced, Prefab,
    internal::{instances_in_groups, looks::look_sources},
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
///
/// Most edits of a prefab, such as a new value of a shared `Attack`, leave its look alone, and must
/// not have a million instances assigned again.
#[derive(Default)]
pub(super) struct WatchedBases {
    /// With the whole prefab that each base is in, since an `AutoLod` above it counts too.
    looks: EntityHashMap<(Entity, Vec<Look>)>,
    pub(super) edits: PrefabEdits,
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

fn top_of(world: &World, part: Entity) -> Entity {
    let parent = |&it: &Entity| Some(world.get::<ChildOf>(it)?.parent());
    let line = core::iter::successors(Some(part), parent);
    let prefabs = line.take_while(|&it| world.get::<Prefab>(it).is_some());
    prefabs.last().unwrap_or(part)
}

impl WatchedBases {
    pub(super) fn watch(&mut self, world: &World, resolver: &Resolver, base: Entity) {
        (self.looks.entry(base))
            .or_insert_with(|| (top_of(world, base), looks(world, resolver, base).collect()));
    }

    /// Adds the instances of the bases whose looks have changed. Returns whether any has.
    pub(super) fn find_edited(
        &mut self,
        world: &mut World,
        resolver: &Resolver,
        touched: &mut Vec<Entity>,
    ) -> bool {
        if !self.edits.has_news(world) {
            return false;
        }
        let (suspects, mut edited) = (self.edits.read(world), EntityHashSet::new());
        self.looks.retain(|&base, (top, seen)| {
            let is_prefab = |it| world.get::<Prefab>(it).is_some();
            let is_suspect = [base, *top]
                .iter()
                .any(|it| suspects.contains(it) || !is_prefab(*it));
            let is_same = !is_suspect
                || (is_prefab(base) && looks(world, resolver, base).eq(seen.iter().copied()));
            if !is_same {
                edited.insert(base);
            } else if is_suspect {
                *top = top_of(world, base);
            }
            is_same
        });
        touched.extend(instances_in_groups(world, &edited));
        !edited.is_empty()
    }
}
