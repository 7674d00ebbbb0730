//! The components that make prefabs and instances.
//!
//! A type with hooks gets its `Component` in `hooks/components.rs`, so that this file needs no
//! other.

use alloc::sync::Arc;
use core::marker::PhantomData;

use bevy_ecs::{intern::Interner, prelude::*};
use bevy_lineage_support::internal::Known;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Marks a template.
///
/// Its descendants, its *parts*, get the marker too. Queries skip all of them unless they name it,
/// as in `With<Prefab>` or `Allow<Prefab>`. Hooks and observers do run for prefabs.
///
/// Despawning a prefab leaves its instances with their own copy of what they shared.
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Prefab;

/// Makes an entity an *instance* of a prefab, or makes a prefab a *variant* of it.
///
/// The entity gets the base's components, except those that it has already, and a copy of its
/// parts. Each part of an instance has `IsA` too, naming the prefab part that it came from.
///
/// Inserting another `IsA` re-bases the entity. Removing it ends the sharing, and keeps the rest.
/// A base that is no prefab is copied from once, without its children.
#[derive(FromTemplate, Reflect, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[reflect(Component, Clone, Debug, PartialEq, Hash)]
#[type_path = "bevy_lineage"]
#[repr(transparent)]
pub struct IsA(pub Entity);

/// Further bases. An entity's own components win, then those of its [`IsA`], then these in order.
///
/// Parts of the same name from different bases merge into one.
#[derive(Reflect, Clone, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Mixins(pub Vec<Entity>);

/// On a prefab: its meshes and materials, and those of its parts, are shared, and drawn by
/// instancing.
///
/// Variants inherit it. Instances and their parts get it in place of a `Mesh3d` and a material,
/// which [`Shared`](crate::Shared) reads. It has no effect without the instancing plugin.
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Instanced;

/// On a prefab: each instance is its root alone, and the parts are drawn from the prefab.
///
/// It brings [`Instanced`], and variants inherit it. A part that has more than a place, a name and
/// a look stays an entity, and so do the parts above it. [`unfold`](crate::PrefabEntityExt::unfold)
/// gives one instance all its parts.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[require(Instanced)]
#[type_path = "bevy_lineage"]
pub struct Folded;

/// On a part of a [`Folded`] prefab: it stays an entity in folded instances.
///
/// On an instance of such a prefab: it has its parts. Spawn one with it, or call
/// [`unfold`](crate::PrefabEntityExt::unfold), which inserts it.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Unfolded;

/// On a part of a prefab: it is a thing of its own, as a house in a level is. It stays an entity,
/// and searches and rays name it in place of the root.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Standalone;

/// On a part of a [`Folded`] prefab: it and the parts below it are entities only while their instance is
/// near an `UnfoldRadius`. It suits a collider or a light. Their look is drawn at any distance.
///
/// What the game has changed of them is kept as an override while they are away.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct UnfoldedNearby;

/// On a carrier: there is an [`UnfoldedNearby`] part among those of its base, at some depth.
#[derive(Component, Clone, Default)]
pub struct CarriesNearby;

/// Names the prefab of an instance in a way that holds in another process, where an [`IsA`] does not.
///
/// An instance that is given the default has it filled in, and keeps it up to date. An entity that is
/// given another becomes an instance of the prefab with that label, which is the path of its file or
/// else its name. It waits if there is none yet, and a file is loaded for it.
#[derive(Reflect, Clone, Debug, Default, PartialEq, Eq, Hash)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct PrefabLabel(pub String);

impl Serialize for PrefabLabel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PrefabLabel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self)
    }
}

/// On a part of an instance: it stays an entity in this instance, though its prefab folds it.
///
/// `insert_at` gives it to a part that gets more than a look, and to the parts above that.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct KeptPart;

/// Beside [`IsA`]: the instance gets its prefab's look and nothing else, as the ghost of a building
/// that is being placed does. Removing it builds the instance.
///
/// A preview is one entity, and is drawn as a [`Folded`] instance is. It has no lights, no gameplay
/// and no [`InstanceReady`](crate::InstanceReady) until it is built. On a variant, or on a part that
/// nests a prefab, it makes all the instances of that previews.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Preview;

/// On an entity of a folded instance: it *carries* the parts of its base, which have no entities.
///
/// It lists the exceptions, the parts that it was given as entities. So a part that the prefab
/// gains is carried at once, and none is ever drawn twice or not at all between an edit and a
/// refresh.
#[derive(Component, Clone, Default, PartialEq, Eq, Hash)]
pub struct Carrier(Option<Arc<Vec<Entity>>>);

impl Carrier {
    /// Carries all parts but those with these origins.
    pub(crate) fn except(mut origins: Vec<Entity>) -> Self {
        origins.sort_unstable();
        Self((!origins.is_empty()).then(|| Arc::new(origins)))
    }

    /// Whether none of its parts is an entity.
    pub fn carries_all(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the part with an origin has no entity.
    pub fn carries(&self, origin: Entity) -> bool {
        (self.0.as_ref()).is_none_or(|exceptions| exceptions.binary_search(&origin).is_err())
    }
}

/// On a prefab: its instances own a copy of `T`, though `T` is shared. Variants inherit it.
#[derive(Reflect)]
#[reflect(Component, Default, Clone)]
#[type_path = "bevy_lineage"]
pub struct AutoOverride<T: Component>(#[reflect(ignore)] PhantomData<fn() -> T>);

/// On an instance: it does not see the `T` that its prefab shares. On a prefab: its instances do
/// not.
#[derive(Reflect)]
#[reflect(Component, Default, Clone)]
#[type_path = "bevy_lineage"]
pub struct OptOut<T: Component>(#[reflect(ignore)] PhantomData<fn() -> T>);

/// Lets a query match the entities that inherit `T` without visiting every instance. It counts as
/// changed when the entity starts to see another entity's `T`.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
pub(crate) struct Inherits<T: Component>(PhantomData<fn() -> T>);

/// Deriving these would ask the same of `T`.
macro_rules! impl_tag {
    ($($tag:ident),+) => {$(
        impl<T: Component> Default for $tag<T> {
            fn default() -> Self {
                Self(PhantomData)
            }
        }

        impl<T: Component> Clone for $tag<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T: Component> Copy for $tag<T> {}
    )+};
}
impl_tag!(AutoOverride, OptOut, Inherits);

/// On an instance with [`Mixins`]: the hidden variant that merges its bases, and stands in for
/// them.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Blend(pub(crate) Entity);

/// Lists an entity's `AutoOverride`s and `OptOut`s, as `"OptOut game::Attack"`. Those cannot be
/// registered for all types, so Bevy's world serialization saves this in their place.
#[derive(Reflect, Clone, Debug, Default)]
#[reflect(Component, Default, Clone, Debug)]
#[type_path = "bevy_lineage"]
pub struct Directives(pub(crate) Vec<String>);

// The components that are asked about for every child in the app, or for every table in each frame.
pub(crate) static BLEND: Known<Blend> = Known::new();
pub(crate) static IS_A: Known<IsA> = Known::new();
pub(crate) static PREFAB: Known<Prefab> = Known::new();

/// Keeps one copy of a text for good.
pub(crate) fn intern(name: &str) -> &'static str {
    static NAMES: Interner<str> = Interner::new();
    NAMES.intern(name).0
}
