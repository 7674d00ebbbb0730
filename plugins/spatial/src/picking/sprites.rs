//! Where a ray meets a sprite that is shared.

use bevy_asset::Assets;
use bevy_color::Alpha;
use bevy_ecs::prelude::*;
use bevy_image::Image;
use bevy_lineage_model::{AtlasIndex, internal::Subject};
use bevy_math::{Ray3d, Vec3, Vec3Swizzles};
use bevy_picking::mesh_picking::ray_cast::RayMeshHit;
use bevy_sprite::{Anchor, Sprite};

use crate::{body::Piece, compat::sprite_picking::SpritePicking, reader::Target};

pub(super) fn hit(
    world: &World,
    settings: &SpritePicking,
    ray: Ray3d,
    target: &Target,
    piece: &Piece,
) -> Option<RayMeshHit> {
    let mut sprite = piece.outline.sprite.as_ref()?.get::<Sprite>(world)?.clone();
    if let Some((atlas, index)) = sprite
        .texture_atlas
        .as_mut()
        .zip(value_for::<AtlasIndex>(world, target, piece))
    {
        atlas.index = index.0;
    }
    let local = piece.place.inverse();
    let (start, step) = (
        local.transform_point3(ray.origin),
        local.transform_vector3(*ray.direction),
    );
    let distance = Some(-start.z / step.z).filter(|it| it.is_finite() && *it >= 0.0)?;

    let images = world.get_resource::<Assets<Image>>()?;
    let anchor = value_for::<Anchor>(world, target, piece).unwrap_or_default();
    let point = (start + step * distance).xy();
    let pixel =
        (sprite.compute_pixel_space_point(point, anchor, images, world.get_resource()?)).ok()?;
    // A sprite of one colour may have no image.
    if let Some((threshold, image)) = settings.alpha_threshold.zip(images.get(&sprite.image)) {
        let color = image.get_color_at(pixel.x as u32, pixel.y as u32);
        color.ok().filter(|it| it.alpha() > threshold)?;
    }
    Some(RayMeshHit {
        point: ray.get_point(distance),
        normal: piece.place.matrix3.z_axis.normalize_or_zero().into(),
        barycentric_coords: Vec3::ZERO,
        distance,
        triangle: None,
        uv: None,
        triangle_index: None,
    })
}

/// The `T` of the entity or the member that has the sprite, or else the `T` of the prefab's part.
fn value_for<T: Component + Copy>(world: &World, target: &Target, piece: &Piece) -> Option<T> {
    let of_part = || {
        Subject::any_part(world, piece.part)
            .with(piece.overrides)
            .get()
            .copied()
    };
    match target.member {
        Some((swarm, index)) => {
            let column = swarm.read(world)?.column::<T>();
            column.and_then(|all| *all.get(index)?).or_else(of_part)
        }
        None if piece.is_own => world.get(target.entity).copied(),
        None => of_part(),
    }
}
