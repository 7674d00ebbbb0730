//! How an instance finds its prefabs again after Bevy's world serialization.
//!
//! A prefab's *label* is its `Name`, unless it was given another, such as the path of its file.
//! Bevy saves an `Entity` as a number, which means nothing in the next run. So the root of an
//! instance is saved with the label of its own prefab, and with those of the other prefabs that its
//! components name.
//!
//! Bevy tells nobody that it is saving. It only asks each type's `ReflectComponent` for the value,
//! so that is where the labels are gathered. It gets no world there, which is why a root points to
//! a [`Directory`].

mod referrers;

use alloc::sync::{Arc, Weak};
use core::{
    any::TypeId,
    fmt,
    hash::{Hash, Hasher},
};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bevy_ecs::{
    archetype::ArchetypeId,
    entity::{EntityHashMap, EntityIndexSet, EntityMapper, MapEntities},
    prelude::*,
    reflect::ReflectComponentFns,
    world::FilteredEntityRef,
};
use bevy_lineage_support::internal::is_bevys_path;
use bevy_platform::{collections::HashMap, sync::LazyLock};
use bevy_reflect::{
    Reflect, ReflectDeserialize, ReflectSerialize, TypeRegistryArc, std_traits::ReflectDefault,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use referrers::may_name_prefabs;
pub use referrers::{NamedPrefabs, Referrer, ReflectNamesPrefab, has_entity_field};
pub(crate) use referrers::{Unlabelled, can_hold_entity, give_labels};

use crate::{
    components::{Instanced, IsA, Mixins, intern},
    copy::entities_in,
};

/// Stands between the fields of a root's text. A root that 0.1 has saved has only the first.
pub(crate) const SEPARATOR: char = '\u{1f}';
/// The label of a prefab's part is that of its whole prefab, and then two fields for each step down:
/// the part's name, and its place among its namesakes. This stands before each field.
pub(crate) const STEP: char = '\u{1e}';

/// On the root of an instance, and not on its parts. By it, an instance that Bevy's world
/// serialization has saved finds its prefab again, so a save that lists its components must allow
/// it.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq, Eq)]
#[component(map_entities)]
#[reflect(opaque)]
#[reflect(Component, Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[type_path = "bevy_lineage"]
pub struct InstanceRoot(pub(crate) &'static Labels);

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Labels {
    /// Of a saved root: the label of its prefab. It is empty if the prefab has none.
    pub(crate) own: &'static str,
    /// Of a saved root: the other prefabs that its instance may name.
    pub(crate) others: Vec<(Entity, &'static str)>,
    /// Of a saved root: what [`Directory::count`] gave for it.
    pub(crate) count: Option<usize>,
    /// Of a live root.
    directory: Pointer,
}

#[derive(Clone, Default)]
struct Pointer(Weak<Directory>);

impl PartialEq for Pointer {
    fn eq(&self, other: &Self) -> bool {
        self.0.ptr_eq(&other.0)
    }
}

impl Eq for Pointer {}

impl Hash for Pointer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.as_ptr().hash(state);
    }
}

impl fmt::Debug for Labels {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.own.fmt(formatter)
    }
}

impl Labels {
    /// Equal roots are kept once and for good, so that no instance allocates its own.
    fn intern(self) -> &'static InstanceRoot {
        &self.intern_named().0
    }

    fn intern_named(self) -> &'static NamedPrefabs {
        static ALL: LazyLock<Mutex<HashMap<&Labels, &NamedPrefabs>>> =
            LazyLock::new(Mutex::default);
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.get(&self).copied().unwrap_or_else(|| {
            let root = InstanceRoot(Box::leak(Box::new(self)));
            let named: &NamedPrefabs = Box::leak(Box::new(NamedPrefabs(root)));
            all.insert(root.0, named);
            named
        })
    }
}

impl Default for InstanceRoot {
    fn default() -> Self {
        *Labels::default().intern()
    }
}

impl MapEntities for InstanceRoot {
    fn map_entities<M: EntityMapper>(&mut self, mapper: &mut M) {
        if !self.0.others.is_empty() {
            let mut labels = self.0.clone();
            (labels.others.iter_mut()).for_each(|(prefab, _)| *prefab = mapper.get_mapped(*prefab));
            *self = *labels.intern();
        }
    }
}

impl Serialize for InstanceRoot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Labels {
            own, others, count, ..
        } = self.0;
        let count = count.map(|count| format!("{SEPARATOR}{count}"));
        let others = (others.iter())
            .map(|(prefab, label)| format!("{SEPARATOR}{}{SEPARATOR}{label}", prefab.to_bits()));
        serializer.serialize_str(
            &[own.to_string()]
                .into_iter()
                .chain(count)
                .chain(others)
                .collect::<String>(),
        )
    }
}

impl<'de> Deserialize<'de> for InstanceRoot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let mut fields = text.split(SEPARATOR);
        let (own, count) = (intern(fields.next().unwrap_or_default()), fields.next());
        let other = || {
            Some((
                Entity::try_from_bits(fields.next()?.parse().ok()?)?,
                intern(fields.next()?),
            ))
        };
        let labels = Labels {
            own,
            count: count.and_then(|count| count.parse().ok()),
            others: core::iter::from_fn(other).collect(),
            directory: Pointer::default(),
        };
        Ok(*labels.intern())
    }
}

/// What must be known of a world in order to save one of its roots.
pub(crate) struct Directory {
    registry: TypeRegistryArc,
    contents: Mutex<Contents>,
}

#[derive(Default)]
pub(crate) struct Contents {
    /// Every prefab and prefab part. Some may have been despawned.
    pub(crate) listings: EntityHashMap<Listing>,
    /// The prefabs that the parts of any instance have been given references to.
    pub(crate) named_by_parts: EntityIndexSet,
    /// The types that may name a prefab, each with whether [`Directory::count`] counts it.
    types: HashMap<ArchetypeId, Arc<[(ReflectComponent, bool)]>>,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// The label of a whole prefab, or the name of a part.
    pub(crate) name: String,
    pub(crate) parent: Option<Entity>,
    pub(crate) parts: Vec<Entity>,
}

impl Contents {
    fn label_of(&self, mut prefab: Entity) -> Option<String> {
        let (mut listing, mut path) = (self.listings.get(&prefab)?, String::new());
        while let Some(parent) = listing.parent {
            let (name, above) = (&listing.name, self.listings.get(&parent)?);
            let is_namesake =
                |it: &&Entity| self.listings.get(*it).is_some_and(|it| it.name == *name);
            let nth = (above.parts.iter().filter(is_namesake)).position(|&it| it == prefab)?;
            (prefab, listing, path) = (parent, above, format!("{STEP}{name}{STEP}{nth}{path}"));
        }
        (!listing.name.is_empty()).then(|| listing.name.clone() + &path)
    }
}

#[derive(Resource)]
pub(crate) struct WorldDirectory(pub(crate) Arc<Directory>, InstanceRoot);

impl FromWorld for WorldDirectory {
    fn from_world(world: &mut World) -> Self {
        let registry = world.get_resource_or_init::<AppTypeRegistry>().0.clone();
        let saving = ReflectComponentFns {
            reflect: reflect_for_saving,
            ..ReflectComponentFns::new::<InstanceRoot>()
        };
        let saving_named = ReflectComponentFns {
            reflect: named_for_saving,
            contains: |entity| named_for_saving(entity).is_some(),
            ..ReflectComponentFns::new::<NamedPrefabs>()
        };
        registry.write().register::<InstanceRoot>();
        registry.write().register::<NamedPrefabs>();
        let types = [TypeId::of::<InstanceRoot>(), TypeId::of::<NamedPrefabs>()];
        for (type_id, functions) in types.into_iter().zip([saving, saving_named]) {
            if let Some(registration) = registry.write().get_mut(type_id) {
                registration.insert(ReflectComponent::new(functions));
            }
        }
        let directory = Arc::new(Directory {
            registry,
            contents: Mutex::default(),
        });
        let live = Labels {
            directory: Pointer(Arc::downgrade(&directory)),
            ..Labels::default()
        };
        Self(directory, *live.intern())
    }
}

impl WorldDirectory {
    /// The component for a live root.
    pub(crate) fn root(&self) -> InstanceRoot {
        self.1
    }
}

impl Directory {
    pub(crate) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn types_of(&self, entity: FilteredEntityRef) -> Arc<[(ReflectComponent, bool)]> {
        let find = || {
            let ours = [
                TypeId::of::<Name>(),
                TypeId::of::<Children>(),
                TypeId::of::<Instanced>(),
                TypeId::of::<Mixins>(),
            ];
            let registry = self.registry.read();
            let all = registry.iter_with_data::<ReflectComponent>();
            (all.filter(|(type_, _)| entity.contains_type_id(type_.type_id())))
                .filter_map(|(type_, component)| {
                    let is_counted = ours.contains(&type_.type_id())
                        || !is_bevys_path(type_.type_info().type_path());
                    (is_counted || may_name_prefabs(type_)).then(|| (component.clone(), is_counted))
                })
                .collect()
        };
        self.contents()
            .types
            .entry(entity.archetype().id())
            .or_insert_with(find)
            .clone()
    }

    /// How many of an entity's components Bevy saves and never adds by itself. If a root has fewer
    /// after loading than before saving, then the save had a filter.
    pub(crate) fn count(&self, entity: FilteredEntityRef) -> usize {
        self.types_of(entity).iter().filter(|it| it.1).count()
    }
}

fn reflect_for_saving<'w>(entity: FilteredEntityRef<'w, '_>) -> Option<&'w dyn Reflect> {
    let root = entity.get::<InstanceRoot>()?;
    let saved = labels_for_saving(entity, root).map(Labels::intern);
    Some(saved.unwrap_or(root))
}

/// An entity that names no prefab at present is saved without the component.
fn named_for_saving<'w>(entity: FilteredEntityRef<'w, '_>) -> Option<&'w dyn Reflect> {
    let named = (entity.get::<NamedPrefabs>()).filter(|_| !entity.contains::<InstanceRoot>())?;
    let saved = labels_for_saving(entity, &named.0).map(Labels::intern_named);
    let named = saved.unwrap_or(named);
    (!named.0.0.others.is_empty()).then_some(named)
}

/// `None` for an entity that has been loaded and not linked, and so still has its saved labels.
fn labels_for_saving(entity: FilteredEntityRef, live: &InstanceRoot) -> Option<Labels> {
    let (directory, mut named) = (live.0.directory.0.upgrade()?, Vec::new());
    for (component, _) in &*directory.types_of(entity) {
        let value = component.reflect(entity);
        named.extend(
            value
                .and_then(|it| entities_in(component, it))
                .unwrap_or_default(),
        );
    }
    let (count, contents) = (directory.count(entity), directory.contents());
    if entity.contains::<Children>() && entity.contains::<InstanceRoot>() {
        named.extend(&contents.named_by_parts);
    }
    named.sort_unstable();
    named.dedup();
    let others = named
        .into_iter()
        .filter_map(|prefab| Some((prefab, intern(&contents.label_of(prefab)?))));
    let base = entity
        .get::<IsA>()
        .filter(|_| entity.contains::<InstanceRoot>());
    let own = base.and_then(|base| contents.listings.get(&base.0));
    Some(Labels {
        own: (own.filter(|it| it.parent.is_none())).map_or("", |it| intern(&it.name)),
        others: others.collect(),
        count: Some(count),
        directory: Pointer::default(),
    })
}
