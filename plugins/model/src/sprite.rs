//! What may differ among the sprites of one draw group.

use bevy_color::{Color, LinearRgba};
use bevy_ecs::prelude::*;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_sprite::Sprite;

use crate::ReflectMemberComponent;

/// On an instance with a `Sprite`: multiplies the sprite's colour.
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

/// On an instance with a `Sprite`: takes the place of the index of the sprite's atlas.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct AtlasIndex(pub usize);

type Written = Or<(Changed<Sprite>, Changed<AtlasIndex>)>;

fn is_wrong(sprite: &Sprite, index: &AtlasIndex) -> bool {
    (sprite.texture_atlas.as_ref()).is_some_and(|atlas| atlas.index != index.0)
}

pub fn has_wrong_index(sprites: Query<(&Sprite, &AtlasIndex), Written>) -> bool {
    sprites
        .iter()
        .any(|(sprite, index)| is_wrong(sprite, index))
}

/// Bevy draws an instance that owns its `Sprite`, and knows only the index in there.
pub fn index_own_sprites(
    world: &mut World,
    sprites: &mut QueryState<(&mut Sprite, &AtlasIndex), Written>,
) {
    for (mut sprite, index) in sprites.iter_mut(world) {
        if is_wrong(&sprite, index)
            && let Some(atlas) = &mut sprite.texture_atlas
        {
            atlas.index = index.0;
        }
    }
}
