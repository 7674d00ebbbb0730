//! What the 2D scenes share.

use bevy::{
    asset::RenderAssetUsages,
    camera::ScalingMode,
    ecs::bundle::NoBundleEffect,
    prelude::*,
    render::render_resource::{Extent3d, TextureDimension, TextureFormat},
};
use bevy_lineage::prelude::*;

use crate::Build;

/// Half of what the camera sees at least.
pub(crate) const HALF_SCREEN: Vec2 = Vec2::new(640.0, 360.0);
/// The time of one step. It is fixed, so that every run is the same.
pub(crate) const STEP: f32 = 1.0 / 60.0;

pub(crate) fn spawn_camera(world: &mut World, background: Color) {
    let scaling_mode = ScalingMode::AutoMin {
        min_width: HALF_SCREEN.x * 2.0,
        min_height: HALF_SCREEN.y * 2.0,
    };
    let projection = OrthographicProjection {
        scaling_mode,
        ..OrthographicProjection::default_2d()
    };
    world.insert_resource(ClearColor(background));
    world.spawn((Camera2d, Projection::from(projection)));
}

/// A white disc with a soft edge.
pub(crate) fn disc(world: &mut World, color: Color, size: Vec2) -> Sprite {
    const SIDE: u32 = 32;
    let texels = (0..SIDE * SIDE).flat_map(|index| {
        let at = (UVec2::new(index % SIDE, index / SIDE).as_vec2() + 0.5) * 2.0 / SIDE as f32 - 1.0;
        [
            255,
            255,
            255,
            (((1.0 - at.length()) * 4.0).clamp(0.0, 1.0) * 255.0) as u8,
        ]
    });
    let image = Image::new(
        Extent3d {
            width: SIDE,
            height: SIDE,
            depth_or_array_layers: 1,
        },
        TextureDimension::D2,
        texels.collect(),
        TextureFormat::Rgba8UnormSrgb,
        RenderAssetUsages::default(),
    );
    let image = world
        .get_resource_mut::<Assets<Image>>()
        .map(|mut images| images.add(image));
    Sprite {
        image: image.unwrap_or_default(),
        color,
        custom_size: Some(size),
        ..default()
    }
}

pub(crate) fn spawn_box(world: &mut World, area: Rect, z: f32, color: Color, extra: impl Bundle) {
    world.spawn((
        Sprite::from_color(color, area.size()),
        Transform::from_translation(area.center().extend(z)),
        extra,
    ));
}

/// A prefab, or the components that stock entities get in its place.
#[derive(Clone)]
pub(crate) enum Kind<L> {
    Prefab(Entity),
    Stock(L),
}

impl<L: Bundle<Effect: NoBundleEffect> + Clone> Kind<L> {
    pub(crate) fn new(world: &mut World, build: Build, look: L) -> Self {
        match build {
            Build::Prefabs | Build::Folded | Build::Animated => {
                Self::Prefab(world.spawn((Prefab, Instanced, look)).id())
            }
            // Bevy draws nothing in 2D that has `NoCpuCulling`.
            Build::Stock | Build::StockGpuCulled => Self::Stock(look),
        }
    }

    pub(crate) fn spawn(
        &self,
        world: &mut World,
        bundles: impl Iterator<Item: Bundle<Effect: NoBundleEffect>>,
    ) {
        match self {
            Self::Prefab(prefab) => _ = world.spawn_instances(*prefab, bundles),
            Self::Stock(look) => _ = world.spawn_batch(bundles.map(|own| (own, look.clone()))),
        }
    }
}
