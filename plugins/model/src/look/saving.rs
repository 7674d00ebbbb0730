//! Keeps what an instance has only in order to be drawn out of Bevy's world serialization.
//!
//! Bevy saves whatever a type's `ReflectComponent` gives it. So for the types that we lend, that is
//! replaced by one which gives only an entity's own value. A lent material of the user's own type
//! is saved all the same, and dropped when it is loaded.

use core::any::TypeId;

use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, RenderLayers, VisibilityClass, VisibilityRange},
};
use bevy_ecs::{prelude::*, reflect::ReflectComponentFns, world::FilteredEntityRef};
use bevy_light::NotShadowCaster;
use bevy_lineage_prefab::{Instanced, Prefab};
use bevy_mesh::{Mesh2d, Mesh3d, MeshTag};
use bevy_reflect::{FromReflect, Reflect, TypePath};

use super::{Loan, Overlaid};
use crate::compat::material::Unfiltered;

/// A type of which an instance may have a value that is not its own. `Marker` lets the renderer
/// implement it for one of Bevy's types.
pub trait Lent<Marker = ()>: Component + FromReflect + Reflect + TypePath {
    fn own<'w>(entity: FilteredEntityRef<'w, '_>) -> Option<&'w Self>;
}

macro_rules! lent_types {
    ($($type_:ty => |$entity:ident| $own:expr,)+) => {
        $(impl Lent for $type_ {
            fn own<'w>($entity: FilteredEntityRef<'w, '_>) -> Option<&'w Self> {
                $own
            }
        })+

        pub fn hide_loans(world: &mut World) {
            $(hide_loan::<$type_, ()>(world);)+
        }
    };
}

lent_types! {
    Mesh2d => |it| {
        let lent = it.get::<Loan>().and_then(|loan| loan.mesh);
        it.get::<Self>().filter(|mesh| lent != Some(mesh.id()))
    },
    Mesh3d => |it| {
        let lent = it.get::<Loan>().and_then(|loan| loan.mesh);
        it.get::<Self>().filter(|mesh| lent != Some(mesh.id()))
    },
    VisibilityRange => |it| {
        let lent = it.get::<Loan>().and_then(|loan| loan.range.as_ref());
        Overlaid::own(it, |handed| &handed.range).filter(|&own| Some(own) != lent)
    },
    RenderLayers => |it| Overlaid::own(it, |handed| &handed.layers),
    MeshTag => |it| Overlaid::own(it, |handed| &handed.tag),
    NotShadowCaster => |it| Overlaid::own(it, |handed| &handed.shadows),
    VisibilityClass => |it| it.get().filter(|_| !it.contains::<Instanced>() || it.contains::<Prefab>()),
    Aabb => |it| it.get().filter(|_| !it.contains::<Loan>() || it.contains::<NoAutoAabb>()),
}

/// Gives a type the `ReflectComponent` that shows only own values.
pub fn hide_loan<T: Lent<Marker>, Marker>(world: &World) {
    let mut registry = world.resource::<AppTypeRegistry>().write();
    if let Some(registration) = registry
        .get_mut(TypeId::of::<T>())
        .filter(|it| it.contains::<ReflectComponent>())
    {
        let plain = ReflectComponentFns::new::<T>();
        registration.insert(Unfiltered(ReflectComponent::new(plain.clone())));
        registration.insert(ReflectComponent::new(ReflectComponentFns {
            reflect: |entity| Some(T::own(entity)?),
            // An inspector takes one to mean the other.
            contains: |entity| T::own(entity).is_some(),
            ..plain
        }));
    }
}
