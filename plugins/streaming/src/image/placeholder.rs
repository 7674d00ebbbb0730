//! Gives a placeholder the shape of the image that it stands for.
//!
//! A shader that takes a cube, an array or a volume cannot take a flat picture, and Bevy quits if
//! it is given one. So a flat placeholder is repeated into the image's shape. While that shape is
//! not known, the placeholder is kept from the GPU, as an image is that has not loaded.

use bevy_asset::{AssetId, Assets, RenderAssetUsages};
use bevy_ecs::prelude::*;
use bevy_image::Image;
use wgpu::{
    Extent3d, TextureDimension, TextureFormat, TextureSampleType, TextureViewDescriptor,
    TextureViewDimension,
};

/// What a shader must know of an image.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    view: TextureViewDimension,
    /// The image's format, if it holds integers.
    integers: Option<TextureFormat>,
}

impl Shape {
    const FLAT: Self = Self {
        view: TextureViewDimension::D2,
        integers: None,
    };

    pub(super) fn of(image: &Image) -> Self {
        let texture = &image.texture_descriptor;
        let stated = image.texture_view_descriptor.as_ref();
        let implied = match texture.dimension {
            TextureDimension::D1 => TextureViewDimension::D1,
            TextureDimension::D2 if texture.array_layer_count() > 1 => {
                TextureViewDimension::D2Array
            }
            TextureDimension::D2 => TextureViewDimension::D2,
            TextureDimension::D3 => TextureViewDimension::D3,
        };
        let has_integers = matches!(
            texture.format.sample_type(None, None),
            Some(TextureSampleType::Uint | TextureSampleType::Sint)
        );
        Self {
            view: stated.and_then(|view| view.dimension).unwrap_or(implied),
            integers: has_integers.then_some(texture.format),
        }
    }

    pub(super) fn of_ktx2(header: &ktx2::Header) -> Self {
        let view = match (header.face_count, header.layer_count, header.pixel_depth) {
            (6, 2.., _) => TextureViewDimension::CubeArray,
            (6, ..) => TextureViewDimension::Cube,
            (_, 2.., _) => TextureViewDimension::D2Array,
            (.., 2..) => TextureViewDimension::D3,
            _ => TextureViewDimension::D2,
        };
        Self { view, ..Self::FLAT }
    }

    /// One texel of `flat`'s first colour, in each face or layer.
    fn filled_from(self, flat: &Image) -> Image {
        // OpenGL tells the kinds of texture apart by the number of their layers.
        let layers = match self.view {
            TextureViewDimension::D2Array => 2,
            TextureViewDimension::Cube => 6,
            TextureViewDimension::CubeArray => 12,
            _ => 1,
        };
        let size = Extent3d {
            depth_or_array_layers: layers,
            ..Extent3d::default()
        };
        let format = self.integers.unwrap_or(TextureFormat::Rgba8UnormSrgb);
        let texel = match (self.integers, flat.get_color_at(0, 0)) {
            (None, Ok(color)) => bevy_color::ColorToPacked::to_u8_array(color.to_srgba()).to_vec(),
            _ => vec![0; format.block_copy_size(None).unwrap_or_default() as usize],
        };
        let dimension = self.view.compatible_texture_dimension();
        Image {
            texture_view_descriptor: Some(TextureViewDescriptor {
                dimension: Some(self.view),
                ..Default::default()
            }),
            ..Image::new_fill(size, dimension, &texel, format, flat.asset_usage)
        }
    }
}

/// Keeps a flat placeholder from the GPU until [`fit`] is called. Another is taken to fit already.
pub(super) fn withhold(placeholder: &mut Image) {
    if Shape::of(placeholder) == Shape::FLAT {
        placeholder.asset_usage = RenderAssetUsages::MAIN_WORLD;
    }
}

/// Makes a placeholder fit wherever an image of this shape does.
pub(super) fn fit(placeholder: &mut Image, shape: Shape) {
    if needs_fitting(placeholder, shape) {
        placeholder.asset_usage |= RenderAssetUsages::RENDER_WORLD;
        if shape != Shape::FLAT {
            *placeholder = shape.filled_from(placeholder);
        }
    }
}

fn needs_fitting(placeholder: &Image, shape: Shape) -> bool {
    let is_withheld = placeholder.asset_usage == RenderAssetUsages::MAIN_WORLD;
    Shape::of(placeholder) == Shape::FLAT && (shape != Shape::FLAT || is_withheld)
}

/// The same for one that is an asset already. It is marked as changed only if it does change.
pub(super) fn fit_asset(world: &mut World, id: AssetId<Image>, shape: Shape) {
    if let Some(mut placeholder) = world.resource_mut::<Assets<Image>>().get_mut(id)
        && needs_fitting(&placeholder, shape)
    {
        fit(&mut placeholder, shape);
    }
}
