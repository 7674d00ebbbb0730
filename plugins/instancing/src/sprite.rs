//! What may differ among the sprites of one draw group.

use bevy_color::{Color, LinearRgba};
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::ReflectMemberComponent;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// On an instance that shares its `Sprite`: multiplies the sprite's colour.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct SpriteTint(pub LinearRgba);

impl SpriteTint {
    /// A tint of any colour space.
    pub fn new(color: impl Into<Color>) -> Self {
        Self(color.into().to_linear())
    }
}

impl Default for SpriteTint {
    fn default() -> Self {
        Self(LinearRgba::WHITE)
    }
}

/// On an instance that shares its `Sprite`: takes the place of the index of the sprite's atlas.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct AtlasIndex(pub usize);
