//! The components that make prefabs and instances.

use core::marker::PhantomData;

use bevy_ecs::{intern::Interner, prelude::*};
use bevy_reflect::{Reflect, ReflectDeserialize, ReflectSerialize, std_traits::ReflectDefault};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{instanced_log, link, membership, policy, retire};

/// Marks a template.
///
/// Its descendants, its *parts*, get the marker too. Queries skip all of them unless they name it,
/// as in `With<Prefab>` or `Allow<Prefab>`. Hooks and observers do run for prefabs.
///
/// Despawning a prefab leaves its instances with their own copy of what they shared.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[component(
    on_insert = membership::on_insert_prefab,
    on_despawn = retire::on_despawn_prefab,
    on_remove = retire::on_remove_prefab
)]
pub struct Prefab;

/// Makes an entity an *instance* of a prefab, or makes a prefab a *variant* of it.
///
/// The entity gets the base's components, except those that it has already, and a copy of its
/// parts. Each part of an instance has `IsA` too, naming the prefab part that it came from.
///
/// Inserting another `IsA` re-bases the entity. Removing it ends the sharing, and keeps the rest.
/// A base that is no prefab is copied from once, without its children.
#[derive(Component, FromTemplate, Reflect, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[reflect(Component, Clone, Debug, PartialEq, Hash)]
#[type_path = "bevy_lineage"]
#[component(immutable, on_insert = link::note_mode, clone_behavior = Custom(link::clone_is_a))]
#[repr(transparent)]
pub struct IsA(#[entities] pub Entity);

/// Further bases. An entity's own components win, then those of its [`IsA`], then these in order.
///
/// Parts of the same name from different bases merge into one.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[component(immutable, on_insert = link::note_mode)]
pub struct Mixins(#[entities] pub Vec<Entity>);

/// On a prefab: its meshes and materials, and those of its parts, are shared and drawn per group.
///
/// Variants inherit it. Instances and their parts get it in place of a `Mesh3d` and a material,
/// which [`Shared`](crate::Shared) reads. It has no effect without the instancing plugin.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
#[component(on_add = instanced_log::on_add_instanced)]
pub struct Instanced;

/// On a prefab: its instances own a copy of `T`, though `T` is shared. Variants inherit it.
#[derive(Component, Reflect)]
#[reflect(Component, Default, Clone)]
#[type_path = "bevy_lineage"]
#[component(on_add = policy::on_auto_override::<T>)]
pub struct AutoOverride<T: Component>(#[reflect(ignore)] PhantomData<fn() -> T>);

/// On an instance: it does not see the `T` that its prefab shares. On a prefab: its instances do not.
#[derive(Component, Reflect)]
#[reflect(Component, Default, Clone)]
#[type_path = "bevy_lineage"]
#[component(on_add = policy::on_opt_out::<T>, on_remove = policy::on_opt_in::<T>)]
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

/// On an instance with [`Mixins`]: the hidden variant that merges its bases, and stands in for them.
#[derive(Component, Clone, Copy)]
#[component(immutable, clone_behavior = Ignore)]
#[repr(transparent)]
pub struct Blend(pub(crate) Entity);

/// Tells the root of an instance from its parts.
///
/// It holds the prefab's name, if any, by which a saved instance finds its prefab again.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(opaque)]
#[reflect(Component, Default, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[type_path = "bevy_lineage"]
pub(crate) struct InstanceRoot(pub(crate) &'static str);

impl Serialize for InstanceRoot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0)
    }
}

impl<'de> Deserialize<'de> for InstanceRoot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(intern(&String::deserialize(deserializer)?)))
    }
}

/// Keeps one copy of each prefab name for good, so that no instance allocates its own.
pub(crate) fn intern(name: &str) -> &'static str {
    static NAMES: Interner<str> = Interner::new();
    NAMES.intern(name).0
}
