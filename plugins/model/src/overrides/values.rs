//! One component for one folded part.

use alloc::sync::{Arc, Weak};
use core::{
    any::TypeId,
    hash::{BuildHasher, Hash, Hasher},
};

use bevy_ecs::prelude::*;
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use bevy_reflect::{PartialReflect, Reflect, ReflectRef, TypePathTable};
use smallvec::SmallVec;

use super::Attachment;
use crate::part_key::PartKey;

/// What one part, or every part, has in place of a component of its prefab.
#[derive(Clone)]
pub struct Override(Arc<Stated>);

struct Stated {
    part: Option<PartKey>,
    value: Box<dyn Reflect>,
    /// That of the value, which is asked for in every frame.
    type_id: TypeId,
    hash: u64,
}

/// Words that are equal only for equal values of one type.
///
/// Reflection can compare few of the types of a look and hash none, and a NaN must equal itself here.
fn fingerprint(value: &dyn PartialReflect, words: &mut SmallVec<[u64; 16]>) {
    let mut each = |fields: &mut dyn Iterator<Item = &dyn PartialReflect>, tag: usize| {
        words.push(tag as u64);
        fields.for_each(|field| fingerprint(field, words));
    };
    match value.reflect_ref() {
        ReflectRef::Struct(it) => each(&mut (0..).map_while(|at| it.field_at(at)), 0),
        ReflectRef::TupleStruct(it) => each(&mut it.iter_fields(), 0),
        ReflectRef::Tuple(it) => each(&mut it.iter_fields(), 0),
        ReflectRef::List(it) => each(&mut it.iter(), it.len()),
        ReflectRef::Enum(it) => each(
            &mut it.iter_fields().map(|it| it.value()),
            it.variant_index(),
        ),
        _ => words.push(word_of(value)),
    }
}

fn word_of(value: &dyn PartialReflect) -> u64 {
    #[cfg(feature = "looks")]
    if let Some(handle) = value.try_downcast_ref::<Arc<bevy_asset::StrongHandle>>() {
        return Arc::as_ptr(handle).addr() as u64;
    }
    let float = (value.try_downcast_ref::<f32>()).map(|it| it.to_bits().into());
    // A value that cannot be looked into equals only itself.
    (float.or_else(|| value.reflect_hash())).unwrap_or(core::ptr::from_ref(value).addr() as u64)
}

fn fingerprint_of(value: &dyn Reflect) -> SmallVec<[u64; 16]> {
    let mut words = SmallVec::new();
    fingerprint(value.as_partial_reflect(), &mut words);
    words
}

impl PartialEq for Override {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
            || (self.0.hash == other.0.hash
                && self.part() == other.part()
                && self.has_value(other.value()))
    }
}

impl Eq for Override {}

impl Hash for Override {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl Override {
    pub(crate) fn new(part: Option<PartKey>, value: Box<dyn Reflect>) -> Self {
        let type_id = value.as_any().type_id();
        let hash = FixedHasher.hash_one((&part, type_id, fingerprint_of(&*value)));
        Self(Arc::new(Stated {
            part,
            value,
            type_id,
            hash,
        }))
    }

    /// `None` for every part.
    pub fn part(&self) -> Option<&PartKey> {
        self.0.part.as_ref()
    }

    pub fn value(&self) -> &dyn Reflect {
        &*self.0.value
    }

    pub fn get<T: 'static>(&self) -> Option<&T> {
        (self.0.type_id == TypeId::of::<T>()).then(|| self.value().downcast_ref())?
    }

    pub(crate) fn value_type(&self) -> TypeId {
        self.0.type_id
    }

    pub(crate) fn has_value(&self, other: &dyn Reflect) -> bool {
        self.value_type() == other.as_any().type_id()
            && fingerprint_of(self.value()) == fingerprint_of(other)
    }

    /// `None` if it is no attachment, or only takes the prefab's off.
    pub fn attached_prefab(&self) -> Option<Entity> {
        Some(self.get::<Attachment>()?.0).filter(|&it| it != Entity::PLACEHOLDER)
    }

    /// The same value for another part.
    pub(crate) fn moved_to(&self, world: &mut World, part: Option<PartKey>) -> Option<Self> {
        Some(Recent::share(
            world,
            part,
            self.value().reflect_clone().ok()?,
        ))
    }

    /// Whether a part cannot have both. It has one material, whatever the type.
    pub(crate) fn displaces(&self, other: &Self) -> bool {
        self.value_type() == other.value_type()
            || (self
                .mesh_for_material()
                .is_some_and(|it| other.mesh_for_material() == Some(it)))
    }

    /// If it is a material: the type of the mesh that it is for.
    pub(crate) fn mesh_for_material(&self) -> Option<TypeId> {
        mesh_for_material(self.value().reflect_type_info().type_path_table())
    }
}

/// For the type of a material's component: that of the mesh which it is for.
#[cfg_attr(
    not(feature = "looks"),
    expect(unused_variables, reason = "there are no materials")
)]
pub fn mesh_for_material(component: &TypePathTable) -> Option<TypeId> {
    cfg_select! { feature = "looks" => crate::compat::material::mesh_for(component), _ => None }
}

/// The latest overrides, so that an equal one need not be stored again.
#[derive(Resource, Default)]
pub(crate) struct Recent(HashMap<u64, Weak<Stated>>);

impl Recent {
    /// A list of all would take more memory than it saves, where each instance has its own tint.
    const MOST: usize = 1 << 13;

    pub(crate) fn share(
        world: &mut World,
        part: Option<PartKey>,
        value: Box<dyn Reflect>,
    ) -> Override {
        let (new, mut recent) = (Override::new(part, value), world.resource_mut::<Self>());
        let known = recent
            .0
            .get(&new.0.hash)
            .and_then(Weak::upgrade)
            .map(Override);
        known.filter(|it| *it == new).unwrap_or_else(|| {
            if recent.0.len() == Self::MOST {
                recent.0.clear();
            }
            recent.0.insert(new.0.hash, Arc::downgrade(&new.0));
            new
        })
    }
}
