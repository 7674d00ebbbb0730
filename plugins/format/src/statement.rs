//! One entry of a list of components, checked against the app's types.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, TypeInfo, TypeRegistration};

use crate::{
    error::Fault,
    patch::{Maker, Patch},
    paths::{PartPath, PrefabName},
};

#[derive(Clone)]
pub struct ComponentType {
    /// The byte of the file at which it is named.
    pub at: usize,
    pub info: &'static TypeInfo,
    pub reflect: Arc<ReflectComponent>,
    maker: Arc<Maker>,
}

impl ComponentType {
    pub fn of(registration: &TypeRegistration, at: usize) -> Option<Self> {
        let info = registration.type_info();
        Some(Self {
            at,
            info,
            reflect: Arc::new(registration.data::<ReflectComponent>()?.clone()),
            maker: Arc::new(Maker::new(Some(info), Some(registration))),
        })
    }

    /// Clones a value of this type, even if it has fields that reflection does not see.
    pub fn clone_value(&self, value: &dyn Reflect) -> Option<Box<dyn Reflect>> {
        self.maker.clone_value(value.as_partial_reflect())
    }

    /// What a value of it is read by.
    pub fn key(&self) -> (TypeId, &ReflectComponent) {
        (self.info.type_id(), &self.reflect)
    }

    pub fn name(&self) -> &'static str {
        self.info.type_path_table().short_path()
    }
}

pub struct Statement {
    pub component: ComponentType,
    pub patch: Patch,
    pub links: Box<[Link]>,
    /// What is missing, if the value cannot be made without a base's.
    pub gap: Option<Box<Gap>>,
    pub amendment: Option<Arc<Amendment>>,
}

impl Statement {
    pub fn whole(component: ComponentType, patch: Patch) -> Self {
        Self {
            component,
            patch,
            links: Box::default(),
            gap: None,
            amendment: None,
        }
    }

    /// Whether any of its value comes from the base.
    pub fn follows_base(&self) -> bool {
        !self.patch.is_whole() || self.amendment.is_some()
    }
}

/// A field that is not stated, of a type that has no default.
#[derive(Clone, Copy)]
pub struct Gap {
    pub(crate) at: usize,
    pub(crate) owner: &'static str,
    /// Its name and its index. `None` if the whole value is missing.
    pub(crate) field: Option<(Option<&'static str>, usize)>,
}

impl Gap {
    pub fn fault(self) -> Fault {
        let what = match self.field {
            Some((Some(name), _)) => format!("its field `{name}`"),
            Some((None, index)) => format!("its field `{index}`"),
            None => "a value".to_owned(),
        };
        let message = format!(
            "`{}` needs {what}, since there is no value to take it from. State it, or give the \
             type a `Default` and add `#[reflect(Default)]`.",
            self.owner
        );
        Fault::new(self.at, message)
    }
}

/// `Inherited(..)` in place of a component's handle: some fields of the inherited asset, changed.
pub struct Amendment {
    /// Equal for those that are written alike in one file.
    pub key: Arc<str>,
    /// The whole component, as it has been written.
    pub text: Arc<str>,
    /// Its links are the statement's.
    pub patch: Patch,
}

/// A part of a value that only a world can fill in.
pub enum Link {
    /// An index into `Dependencies::assets`.
    Asset(usize),
    /// An index into `Dependencies::inline_assets`.
    InlineAsset(usize),
    /// From the root of the prefab, or of the entry.
    Part(PartPath),
    /// In a saved game: from the entry with this `id`.
    Instance(u64, PartPath),
    /// In a region or a snapshot: what has this identity, with the place of the reference.
    Elsewhere(u64, usize),
    /// A prefab, or the part of it at the end of the path.
    Prefab(Box<(PrefabName, PartPath)>),
}

impl Link {
    pub fn is_entity(&self) -> bool {
        !matches!(self, Self::Asset(_) | Self::InlineAsset(_))
    }
}
