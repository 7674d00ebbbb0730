//! Turning and shifting the parts of one instance, after its clip.

use core::fmt;
use std::sync::{LazyLock, PoisonError, RwLock};

use bevy_ecs::prelude::*;
use bevy_math::{Quat, Vec3};
use bevy_platform::collections::HashMap;
use bevy_reflect::{Reflect, ReflectDeserialize, ReflectSerialize, std_traits::ReflectDefault};
use bevy_transform::components::Transform;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::ReflectMemberComponent;

/// On an instance: moves some of its parts, whether they are folded or not. The local transform of
/// such a part is its own, or its clip's, times the offset. Its `Transform` is not written.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_model::PartOffsets;
/// # use bevy_math::Quat;
/// # use bevy_transform::components::Transform;
/// # #[derive(Component)] struct Gaze(Quat);
/// fn look(mut heads: Query<(&mut PartOffsets, &Gaze)>) {
///     for (mut offsets, gaze) in &mut heads {
///         offsets.set("**/head", Transform::from_rotation(gaze.0));
///     }
/// }
/// ```
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[component(on_add = crate::placing::note_use, on_remove = crate::placing::note_unbent)]
#[type_path = "bevy_lineage"]
pub struct PartOffsets(SmallVec<[PartOffset; 1]>);

/// It is no larger than a `Transform`, whose padding has the path.
#[derive(Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
struct PartOffset {
    part: PartPath,
    translation: Vec3,
    rotation: Quat,
    scale: Vec3,
}

impl PartOffset {
    fn new(part: PartPath, offset: Transform) -> Self {
        Self {
            part,
            translation: offset.translation,
            rotation: offset.rotation,
            scale: offset.scale,
        }
    }

    fn transform(&self) -> Transform {
        Transform {
            translation: self.translation,
            rotation: self.rotation,
            scale: self.scale,
        }
    }
}

impl Default for PartOffset {
    fn default() -> Self {
        Self::new(PartPath::new(""), Transform::IDENTITY)
    }
}

impl PartOffsets {
    /// Gives the part at a path an offset, in place of the one that was set with that path.
    #[inline]
    pub fn set(&mut self, path: impl AsRef<str>, offset: Transform) -> &mut Self {
        let path = path.as_ref();
        match self.0.iter_mut().find(|it| *it.part.0 == path) {
            Some(old) => *old = PartOffset::new(old.part, offset),
            None => self.0.push(PartOffset::new(PartPath::new(path), offset)),
        }
        self
    }

    /// As [`set`](Self::set), for building one.
    pub fn with(mut self, path: impl AsRef<str>, offset: Transform) -> Self {
        self.set(path, offset);
        self
    }

    /// The offset that was set with a path.
    pub fn get(&self, path: &str) -> Option<Transform> {
        self.iter().find(|it| it.0 == path).map(|it| it.1)
    }

    /// Takes away the offset that was set with a path.
    pub fn remove(&mut self, path: &str) -> Option<Transform> {
        let index = self.iter().position(|it| it.0 == path)?;
        Some(self.0.remove(index).transform())
    }

    /// Each path with its offset.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, Transform)> {
        self.entries().map(|(path, offset)| (path.text(), offset))
    }

    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = (PartPath, Transform)> {
        self.0.iter().map(|it| (it.part, it.transform()))
    }
}

/// A path of which one copy is kept for good, so that it takes eight bytes and compares at once.
#[derive(Reflect, Clone, Copy)]
#[reflect(opaque)]
#[reflect(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[type_path = "bevy_lineage"]
pub(crate) struct PartPath(&'static String);

impl PartPath {
    fn new(text: &str) -> Self {
        static ALL: LazyLock<RwLock<HashMap<&str, PartPath>>> = LazyLock::new(RwLock::default);
        let known = ALL
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(text)
            .copied();
        known.unwrap_or_else(|| {
            let new = Self(Box::leak(Box::new(text.to_owned())));
            *ALL.write()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(new.text())
                .or_insert(new)
        })
    }

    pub(crate) fn text(self) -> &'static str {
        self.0
    }
}

impl PartialEq for PartPath {
    fn eq(&self, other: &Self) -> bool {
        core::ptr::eq(self.0, other.0)
    }
}

impl Eq for PartPath {}

impl core::hash::Hash for PartPath {
    fn hash<H: core::hash::Hasher>(&self, state: &mut H) {
        core::ptr::hash(self.0, state);
    }
}

impl fmt::Debug for PartPath {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Serialize for PartPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PartPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::new(&String::deserialize(deserializer)?))
    }
}
