//! Keeps what an instance has only in order to be drawn out of Bevy's world serialization.
//!
//! That saves whatever a type's `ReflectComponent` gives it. So for the types that we lend, that is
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
use bevy_mesh::{Mesh3d, MeshTag};
use bevy_pbr::{MeshMaterial3d, StandardMaterial};
use bevy_reflect::{FromReflect, Reflect, TypePath};

use super::{Handed, Loan};
use crate::compat::material::Unfiltered;

type Reader = for<'w> fn(FilteredEntityRef<'w, '_>) -> Option<&'w dyn Reflect>;

pub(crate) fn hide_loans(world: &mut World) {
    type Standard = MeshMaterial3d<StandardMaterial>;
    replace::<Mesh3d>(world, |it| {
        unless(it, |mesh: &Mesh3d| {
            it.get::<Loan>()
                .is_some_and(|loan| loan.mesh == Some(mesh.id()))
        })
    });
    replace::<Standard>(world, |it| {
        let lent = it.get::<Loan>().and_then(|loan| loan.material);
        unless(it, |material: &Standard| {
            lent.is_some_and(|lent| lent.asset == material.id().untyped())
        })
    });
    replace::<VisibilityRange>(world, |it| {
        let lent = it.get::<Loan>().and_then(|loan| loan.range.as_ref());
        Some(Handed::own(it, |handed| &handed.range).filter(|&own| Some(own) != lent)?)
    });
    replace::<RenderLayers>(world, |it| Some(Handed::own(it, |handed| &handed.layers)?));
    replace::<MeshTag>(world, |it| Some(Handed::own(it, |handed| &handed.tag)?));
    replace::<NotShadowCaster>(world, |it| Some(Handed::own(it, |handed| &handed.shadows)?));
    replace::<VisibilityClass>(world, |it| {
        unless(it, |_: &VisibilityClass| {
            it.contains::<Instanced>() && !it.contains::<Prefab>()
        })
    });
    replace::<Aabb>(world, |it| {
        unless(it, |_: &Aabb| {
            it.contains::<Loan>() && !it.contains::<NoAutoAabb>()
        })
    });
}

fn unless<'w, T: Component + Reflect>(
    entity: FilteredEntityRef<'w, '_>,
    is_lent: impl Fn(&T) -> bool,
) -> Option<&'w dyn Reflect> {
    Some(entity.get::<T>().filter(|value| !is_lent(value))?)
}

fn replace<T: Component + FromReflect + Reflect + TypePath>(world: &World, reflect: Reader) {
    let mut registry = world.resource::<AppTypeRegistry>().write();
    if let Some(registration) = registry
        .get_mut(TypeId::of::<T>())
        .filter(|it| it.contains::<ReflectComponent>())
    {
        let plain = ReflectComponentFns::new::<T>();
        registration.insert(Unfiltered(ReflectComponent::new(plain.clone())));
        registration.insert(ReflectComponent::new(ReflectComponentFns {
            reflect,
            ..plain
        }));
    }
}
