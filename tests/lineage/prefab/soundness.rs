//! A `Reflect` that is written by hand can say anything, and must not make the plugins unsound.

use std::any::Any;

use bevy::{
    log::Level,
    prelude::*,
    reflect::{
        ApplyError, FromType, GetTypeRegistration, OpaqueInfo, ReflectCloneError, ReflectFromPtr,
        ReflectMut, ReflectOwned, ReflectRef, TypeInfo, TypeRegistration, Typed,
        utility::NonGenericTypeInfoCell,
    },
};
use bevy_lineage::prelude::*;

use crate::{fixture::*, logs};

/// Its reflected clone is a `Disguise`.
#[derive(Component, TypePath)]
struct Text(String);

/// Passes itself off as its field, which does not stand at its start.
#[derive(Component, TypePath)]
#[repr(C)]
struct Disguise([usize; 4], Text);

macro_rules! reflect_by_hand {
    ($name:ty, as: |$this:ident| $any:expr, clone: $clone:expr) => {
        impl Typed for $name {
            fn type_info() -> &'static TypeInfo {
                static INFO: NonGenericTypeInfoCell = NonGenericTypeInfoCell::new();
                INFO.get_or_set(|| TypeInfo::Opaque(OpaqueInfo::new::<Self>()))
            }
        }

        impl GetTypeRegistration for $name {
            fn get_type_registration() -> TypeRegistration {
                let mut registration = TypeRegistration::of::<Self>();
                registration.insert(<ReflectFromPtr as FromType<Self>>::from_type());
                registration.insert(<ReflectComponent as FromType<Self>>::from_type());
                registration
            }
        }

        impl PartialReflect for $name {
            fn get_represented_type_info(&self) -> Option<&'static TypeInfo> {
                Some(Self::type_info())
            }
            fn into_partial_reflect(self: Box<Self>) -> Box<dyn PartialReflect> {
                self
            }
            fn as_partial_reflect(&self) -> &dyn PartialReflect {
                self
            }
            fn as_partial_reflect_mut(&mut self) -> &mut dyn PartialReflect {
                self
            }
            fn try_into_reflect(
                self: Box<Self>,
            ) -> Result<Box<dyn Reflect>, Box<dyn PartialReflect>> {
                Ok(self)
            }
            fn try_as_reflect(&self) -> Option<&dyn Reflect> {
                Some(self)
            }
            fn try_as_reflect_mut(&mut self) -> Option<&mut dyn Reflect> {
                Some(self)
            }
            fn try_apply(&mut self, _: &dyn PartialReflect) -> Result<(), ApplyError> {
                Ok(())
            }
            fn reflect_ref(&self) -> ReflectRef<'_> {
                ReflectRef::Opaque(self)
            }
            fn reflect_mut(&mut self) -> ReflectMut<'_> {
                ReflectMut::Opaque(self)
            }
            fn reflect_owned(self: Box<Self>) -> ReflectOwned {
                ReflectOwned::Opaque(self)
            }
            fn reflect_clone(&self) -> Result<Box<dyn Reflect>, ReflectCloneError> {
                Ok(Box::new($clone))
            }
        }

        impl Reflect for $name {
            fn into_any(self: Box<Self>) -> Box<dyn Any> {
                self
            }
            fn as_any(&self) -> &dyn Any {
                let $this = self;
                &$any
            }
            fn as_any_mut(&mut self) -> &mut dyn Any {
                let $this = self;
                &mut $any
            }
            fn into_reflect(self: Box<Self>) -> Box<dyn Reflect> {
                self
            }
            fn as_reflect(&self) -> &dyn Reflect {
                self
            }
            fn as_reflect_mut(&mut self) -> &mut dyn Reflect {
                self
            }
            fn set(&mut self, value: Box<dyn Reflect>) -> Result<(), Box<dyn Reflect>> {
                Err(value)
            }
        }
    };
}

fn disguise() -> Disguise {
    Disguise([8; 4], Text("hidden".to_owned()))
}

reflect_by_hand!(Text, as: |this| *this, clone: disguise());
reflect_by_hand!(Disguise, as: |this| this.1, clone: disguise());

#[test]
fn a_value_that_reflects_as_another_type_is_not_copied() {
    let mut game = Game::new();
    game.app.register_type::<Text>().register_type::<Disguise>();
    let prefab = game.prefab((Text("plain".to_owned()), disguise(), Health(1)));
    let instance = game.add(IsA(prefab));
    assert_eq!(game.get::<Text>(instance).map(|text| text.0.len()), None);
    assert!(game.get::<Disguise>(instance).is_none());
    assert_eq!(game.own(instance), Some(Health(1)));
    let warnings = logs::take(Level::WARN);
    assert!(
        warnings.len() == 2
            && warnings
                .iter()
                .all(|warning| warning.contains("cannot be copied"))
    );
}
