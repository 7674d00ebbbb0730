//! What may differ among the sprites of one draw group.

use bevy_color::{Color, LinearRgba};
use bevy_ecs::{entity::EntityHashMap, prelude::*};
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

/// The atlas indices of the sprites that an [`AtlasIndex`] has written into.
#[derive(Resource, Default)]
pub struct CoveredIndices(EntityHashMap<Covered>);

struct Covered {
    own: usize,
    written: usize,
}

pub fn has_wrong_index(
    sprites: Query<(&Sprite, &AtlasIndex), Written>,
    indexed: Query<(), With<AtlasIndex>>,
    covered: Option<Res<CoveredIndices>>,
) -> bool {
    (sprites.iter()).any(|(sprite, index)| is_wrong(sprite, index))
        || covered.is_some_and(|it| it.0.keys().any(|&entity| !indexed.contains(entity)))
}

/// Bevy draws an instance that owns its `Sprite`, and knows only the index in there.
pub fn index_own_sprites(
    world: &mut World,
    sprites: &mut QueryState<(Entity, &mut Sprite, &AtlasIndex), Written>,
) {
    let mut covered = core::mem::take(&mut world.get_resource_or_init::<CoveredIndices>().0);
    for (entity, mut sprite, &AtlasIndex(written)) in sprites.iter_mut(world) {
        if is_wrong(&sprite, &AtlasIndex(written))
            && let Some(atlas) = &mut sprite.texture_atlas
        {
            let found = core::mem::replace(&mut atlas.index, written);
            let old = covered.get(&entity).filter(|old| old.written == found);
            let own = old.map_or(found, |old| old.own);
            covered.insert(entity, Covered { own, written });
        }
    }
    covered.retain(|&entity, covered| {
        let stays = world.get::<AtlasIndex>(entity).is_some();
        if !stays
            && let Some(mut sprite) = world.get_mut::<Sprite>(entity)
            && let Some(atlas) = &mut sprite.texture_atlas
            && atlas.index == covered.written
        {
            atlas.index = covered.own;
        }
        stays
    });
    world.resource_mut::<CoveredIndices>().0 = covered;
}
