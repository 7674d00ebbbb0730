//! Lets any entity be saved with the labels of the prefabs that it names, as a root is.
//!
//! Bevy saves nothing of an entity but its components. So an entity that names a prefab, as a gun
//! does its bullet, needs a component that the labels can go into: [`NamedPrefabs`].

use core::any::TypeId;

use bevy_ecs::{
    archetype::{Archetype, ArchetypeId},
    component::ComponentId,
    entity::{EntityHashSet, EntityIndexSet},
    prelude::*,
};
use bevy_lineage_support::internal::{
    ChangeWindow, TableRef, changed_tick, for_each_changed, is_bevys_path,
};
use bevy_platform::collections::HashSet;
use bevy_reflect::{
    FromType, Reflect, TypeInfo, TypeRegistration, TypeRegistry, enums::VariantInfo,
};

use super::{InstanceRoot, WorldDirectory};
use crate::{
    components::{IsA, Prefab},
    copy::references,
};

/// On an entity that is no root of an instance, and may name a prefab.
#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component, Clone)]
#[type_path = "bevy_lineage"]
pub struct NamedPrefabs(#[entities] pub(crate) InstanceRoot);

/// Type data of a component of the plugins' own that can name a prefab, as any of a game's can.
#[derive(Clone)]
pub struct ReflectNamesPrefab;

impl<T> FromType<T> for ReflectNamesPrefab {
    fn from_type() -> Self {
        Self
    }
}

/// Whether a component is one in which a game can name a prefab.
pub(super) fn may_name_prefabs(type_: &TypeRegistration) -> bool {
    type_.contains::<ReflectNamesPrefab>() || !is_bevys_path(type_.type_info().type_path())
}

fn can_name_prefabs(world: &World, registry: &TypeRegistry, id: ComponentId) -> bool {
    let type_ = (world.components().get_info(id)).and_then(|info| registry.get(info.type_id()?));
    type_.is_some_and(|it| may_name_prefabs(it) && has_entity_field(registry, it.type_id()))
}

/// Whether reflection shows an `Entity` anywhere in the type of a component.
pub(crate) fn can_hold_entity(world: &World, id: ComponentId) -> bool {
    let registry = world.resource::<WorldDirectory>().0.registry.read();
    let type_id = world.components().get_info(id).and_then(|it| it.type_id());
    type_id.is_some_and(|it| has_entity_field(&registry, it))
}

/// The same for any type.
pub fn has_entity_field(registry: &TypeRegistry, type_id: TypeId) -> bool {
    let (mut unvisited, mut seen) = (vec![type_id], HashSet::new());
    while let Some(type_id) = unvisited.pop() {
        match registry.get_type_info(type_id) {
            _ if type_id == TypeId::of::<Entity>() => return true,
            Some(info) if seen.insert(type_id) => unvisited.extend(inner_types(info)),
            _ => {}
        }
    }
    false
}

fn inner_types(info: &TypeInfo) -> Vec<TypeId> {
    let of_variant = |variant: &VariantInfo| match variant {
        VariantInfo::Struct(fields) => fields.iter().map(|it| it.type_id()).collect(),
        VariantInfo::Tuple(fields) => fields.iter().map(|it| it.type_id()).collect(),
        VariantInfo::Unit(_) => Vec::new(),
    };
    match info {
        TypeInfo::Struct(fields) => fields.iter().map(|it| it.type_id()).collect(),
        TypeInfo::TupleStruct(fields) => fields.iter().map(|it| it.type_id()).collect(),
        TypeInfo::Tuple(fields) => fields.iter().map(|it| it.type_id()).collect(),
        TypeInfo::Enum(variants) => variants.iter().flat_map(of_variant).collect(),
        TypeInfo::List(list) => vec![list.item_ty().id()],
        TypeInfo::Array(array) => vec![array.item_ty().id()],
        TypeInfo::Set(set) => vec![set.value_ty().id()],
        TypeInfo::Map(map) => vec![map.key_ty().id(), map.value_ty().id()],
        TypeInfo::Opaque(_) => Vec::new(),
    }
}

/// The components that can hold an entity, in the archetypes that have no place for labels.
#[derive(Default)]
pub(crate) struct Unlabelled {
    columns: Vec<(ArchetypeId, ComponentId)>,
    known_archetypes: usize,
}

impl Unlabelled {
    fn learn(&mut self, world: &World, archetype: &Archetype) {
        let exempt = [
            world.component_id::<InstanceRoot>(),
            world.component_id::<NamedPrefabs>(),
            world.component_id::<Prefab>(),
            Some(bevy_ecs::resource::IS_RESOURCE),
        ];
        if (exempt.into_iter().flatten()).any(|id| archetype.contains(id)) {
            return;
        }
        let registry = world.resource::<WorldDirectory>().0.registry.read();
        for id in archetype.iter_components() {
            if can_name_prefabs(world, &registry, id) {
                self.columns.push((archetype.id(), id));
            }
        }
    }

    /// The entities that need [`NamedPrefabs`] because of what has been written within `window`.
    pub(crate) fn find(&mut self, world: &World, window: ChangeWindow) -> EntityIndexSet {
        let mut found = EntityIndexSet::new();
        if TableRef::having::<Prefab>(world).next().is_none() {
            return found;
        }
        while self.known_archetypes < world.archetypes().len() {
            let id = ArchetypeId::new(self.known_archetypes);
            self.learn(world, &world.archetypes()[id]);
            self.known_archetypes += 1;
        }
        for &(archetype, id) in &self.columns {
            for_each_changed(
                world,
                &world.archetypes()[archetype],
                id,
                Some(window),
                |entity| {
                    found.extend(needs_labels(world, entity, id).then_some(entity));
                },
            );
        }
        found
    }
}

/// A value is looked into once, when it is added. One that is written later may be so in every
/// frame, so its entity gets the component whatever it names, and is not looked at again.
fn needs_labels(world: &World, entity: Entity, id: ComponentId) -> bool {
    let found = world.entity(entity);
    let names_prefab = || {
        let mut named = references(world, id, entity).into_iter().flatten();
        named.any(|it| world.get::<Prefab>(it).is_some())
    };
    found.get_change_ticks_by_id(id).is_some_and(|ticks| {
        // The root has the labels for what its parts have inherited.
        let is_inherited =
            (found.get_change_ticks::<IsA>()).is_some_and(|it| it.changed == ticks.changed);
        !is_inherited && (ticks.added != ticks.changed || names_prefab())
    })
}

pub(crate) fn give_labels(world: &mut World, entities: impl IntoIterator<Item = Entity>) {
    let labels = NamedPrefabs(world.resource::<WorldDirectory>().root());
    for entity in entities {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert(labels);
        }
    }
}

/// A component that names a prefab or a part.
#[derive(Clone, Copy)]
pub struct Referrer(Entity, ComponentId);

impl Referrer {
    /// Looks into every component of the game's that can hold an entity, until it finds one.
    pub fn find(world: &World, prefabs: &EntityHashSet) -> Option<Self> {
        let registry = world.resource::<WorldDirectory>().0.registry.clone();
        let may_refer = |&id: &ComponentId| can_name_prefabs(world, &registry.read(), id);
        let archetypes = world.archetypes().iter().filter(|it| !it.is_empty());
        let columns = archetypes.flat_map(|archetype| {
            let ids = archetype.iter_components().filter(may_refer);
            ids.map(move |id| (archetype, id))
        });
        let mut all = columns.flat_map(|(archetype, id)| {
            (archetype.entities().iter()).map(move |entity| Self(entity.id(), id))
        });
        all.find(|it| !prefabs.contains(&it.0) && it.names(world, prefabs))
    }

    /// Whether it is still there, and names one of `prefabs`.
    pub fn names(self, world: &World, prefabs: &EntityHashSet) -> bool {
        changed_tick(world, self.0, self.1).is_some()
            && (references(world, self.1, self.0).iter().flatten()).any(|it| prefabs.contains(it))
    }
}
