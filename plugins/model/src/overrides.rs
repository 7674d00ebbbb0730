//! How the folded parts of one instance differ from those of its prefab.
//!
//! An [`Override`] is one component for one part. It is kept on the entity that carries that part.
//! When the part becomes an entity, `settling` makes the override a real component, and it takes
//! it back when the part folds again.

mod addressing;
mod attaching;
mod editing;
mod ext;
mod reach;
mod reverting;
mod saving;
pub(crate) mod settling;
mod values;
pub(crate) mod waiting;

use bevy_ecs::{
    entity::{EntityMapper, MapEntities},
    prelude::*,
};
use bevy_lineage_prefab::internal::ReflectNamesPrefab;
use bevy_platform::collections::HashSet;
use bevy_reflect::{
    Reflect,
    serde::{ReflectDeserializeWithRegistry, ReflectSerializeWithRegistry},
    std_traits::ReflectDefault,
};

pub use addressing::{Part, tools};
pub use attaching::{Attached, Attachment};
pub use editing::is_overridable;
pub use ext::{PartEntityExt, PartWorldExt};
pub use saving::{Wildcards, is_folded_in, restore_override, revert_wildcard};
pub(crate) use values::Recent;
pub use values::{Override, mesh_for_material};
pub use waiting::{PartChangesWaitingForPrefab, with_waiting_changes};

use crate::part_key::PartKey;

/// On an entity that carries folded parts, or has a swarm: what those parts have in place of their
/// prefab's values. An unfolded one keeps what is for every part, for the parts that it may gain.
///
/// Instances that have the same value for the same part mostly share one [`Override`], so each
/// costs them eight bytes. Those that are for every part come first, and a later one wins.
#[derive(Component, Reflect, Clone, Default, PartialEq, Eq, Hash)]
#[reflect(opaque)]
#[reflect(Component, Clone, PartialEq, NamesPrefab)]
#[reflect(Default, SerializeWithRegistry, DeserializeWithRegistry)]
#[component(map_entities, on_insert = waiting::note_overrides)]
#[type_path = "bevy_lineage"]
pub struct Overrides(Box<[Override]>);

impl FromIterator<Override> for Overrides {
    fn from_iter<I: IntoIterator<Item = Override>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

impl core::ops::Deref for Overrides {
    type Target = [Override];

    fn deref(&self) -> &[Override] {
        &self.0
    }
}

impl MapEntities for Overrides {
    fn map_entities<M: EntityMapper>(&mut self, mapper: &mut M) {
        for entry in &mut self.0 {
            if let Some(old) = entry.attached_prefab() {
                let new = mapper.get_mapped(old);
                if new != old {
                    *entry = Override::new(entry.part().cloned(), Box::new(Attachment(new)));
                }
            }
        }
    }
}

impl Overrides {
    pub fn of(world: &World, entity: Entity) -> &[Override] {
        world.get::<Self>(entity).map_or(&[], |it| it)
    }

    /// Those that hold for the part with some origins.
    pub(crate) fn reaching<'a>(
        all: &'a [Override],
        origins: &[Entity],
    ) -> impl DoubleEndedIterator<Item = &'a Override> {
        (all.iter()).filter(move |it| {
            it.part()
                .map_or(!origins.is_empty(), |it| it.origins() == origins)
        })
    }

    /// Gives an entity one more, in place of those that it displaces.
    pub(crate) fn add(world: &mut World, entity: Entity, new: Override) {
        let is_displaced = |old: &Override| {
            let is_covered = match (new.part(), old.part()) {
                (None, _) => true,
                (Some(new), old) => old.is_some_and(|old| old.origins() == new.origins()),
            };
            is_covered && new.displaces(old)
        };
        let old = Self::of(world, entity);
        let mut all = Vec::with_capacity(old.len() + 1);
        all.extend(old.iter().filter(|it| !is_displaced(it)).cloned());
        all.insert(if new.part().is_some() { all.len() } else { 0 }, new);
        Self::set(world, entity, all);
    }

    /// Gives an entity one value for each of many parts.
    pub(crate) fn add_each(world: &mut World, entity: Entity, new: Vec<Override>) {
        let parts: HashSet<&[Entity]> = new
            .iter()
            .filter_map(|it| Some(it.part()?.origins()))
            .collect();
        let is_displaced = |old: &Override| {
            old.part().is_some_and(|it| parts.contains(it.origins())) && new[0].displaces(old)
        };
        let old = Self::of(world, entity)
            .iter()
            .filter(|it| !is_displaced(it));
        Self::set(world, entity, old.chain(&new).cloned().collect());
    }

    /// Makes the parts of an instance of the same prefab alike, whether or not that is folded.
    pub(crate) fn give_to(self, world: &mut World, instance: Entity) {
        waiting::when_ready(world, instance, "", Default::default(), move |world, _| {
            for entry in self.0 {
                match entry.part() {
                    None => editing::insert_everywhere(world, instance, &entry, true),
                    Some(_) => Self::add(world, instance, entry),
                }
            }
            for entity in editing::part_entities(world, instance) {
                settling::hand_down(world, entity);
            }
        });
    }

    pub(crate) fn retain(world: &mut World, entity: Entity, keep: impl Fn(&Override) -> bool) {
        let old = Self::of(world, entity);
        if !old.iter().all(&keep) {
            Self::set(
                world,
                entity,
                old.iter().filter(|it| keep(it)).cloned().collect(),
            );
        }
    }

    pub(crate) fn set(world: &mut World, entity: Entity, all: Vec<Override>) {
        let Ok(mut entity) = world.get_entity_mut(entity) else {
            return;
        };
        match entity.get_mut::<Self>() {
            _ if all.is_empty() => _ = entity.remove::<Self>(),
            Some(mut old) => _ = old.set_if_neq(Self(all.into())),
            None => _ = entity.insert(Self(all.into())),
        }
    }
}

/// The key for an entity itself.
pub(crate) fn itself() -> Option<PartKey> {
    Some(PartKey::default())
}
