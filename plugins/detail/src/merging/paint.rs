//! What a material looks like at one point.

use alloc::sync::Arc;

use bevy_color::{ColorToComponents, LinearRgba};
use bevy_image::{Image, ImageAddressMode, ImageSampler};
use bevy_math::{Affine2, Vec2, Vec3, Vec4, Vec4Swizzles};

/// An image that the CPU can read.
#[derive(Clone)]
pub struct Texture(Arc<Image>);

impl Texture {
    /// Whether an image has its data, and is not compressed.
    pub fn can_read(image: &Image) -> bool {
        image.get_color_at(0, 0).is_ok()
    }

    /// It shows as white unless [it can be read](Self::can_read).
    pub fn new(image: Arc<Image>) -> Self {
        Self(image)
    }

    fn at(&self, uv: Vec2) -> Vec4 {
        let (size, image) = (self.0.size().as_vec2(), &self.0);
        let modes = match &image.sampler {
            ImageSampler::Descriptor(it) => [it.address_mode_u, it.address_mode_v],
            ImageSampler::Default => [ImageAddressMode::ClampToEdge; 2],
        };
        let [x, y] = [0, 1].map(|axis| {
            let share = match modes[axis] {
                ImageAddressMode::Repeat => uv[axis].rem_euclid(1.0),
                ImageAddressMode::MirrorRepeat => 1.0 - (uv[axis].rem_euclid(2.0) - 1.0).abs(),
                _ => uv[axis],
            };
            (share * size[axis]).min(size[axis] - 1.0) as u32
        });
        image
            .get_color_at(x, y)
            .map_or(Vec4::ONE, |it| LinearRgba::from(it).to_vec4())
    }
}

/// The parts of a standard material that a merged level keeps. Each factor comes with its texture.
#[derive(Clone)]
pub struct Paint {
    /// Linear, with alpha.
    pub color: (Vec4, Option<Texture>),
    /// The roughness and how metallic it is, which a texture has as green and blue.
    pub finish: (Vec2, Option<Texture>),
    /// Linear.
    pub emissive: (Vec3, Option<Texture>),
    /// It is laid over the mesh's coordinates.
    pub uv_transform: Affine2,
    /// The alpha below which it has holes.
    pub cutoff: Option<f32>,
    /// Whether the front of a triangle is drawn, and its back.
    pub sides: [bool; 2],
}

/// A paint at one point, or the mean of several.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Shade {
    pub(super) color: Vec3,
    pub(super) finish: Vec2,
    pub(super) emissive: Vec3,
}

impl Shade {
    /// Goes a share of the way towards another.
    pub(super) fn towards(self, other: Self, share: f32) -> Self {
        Self {
            color: self.color + (other.color - self.color) * share,
            finish: self.finish + (other.finish - self.finish) * share,
            emissive: self.emissive + (other.emissive - self.emissive) * share,
        }
    }
}

impl Paint {
    /// Bevy leaves the textures off a mesh that has no coordinates.
    fn texel(&self, texture: Option<&Texture>, uv: Option<Vec2>) -> Vec4 {
        (texture.zip(uv)).map_or(Vec4::ONE, |(it, uv)| {
            it.at(self.uv_transform.transform_point2(uv))
        })
    }

    pub(super) fn color_at(&self, uv: Option<Vec2>) -> Vec4 {
        self.color.0 * self.texel(self.color.1.as_ref(), uv)
    }

    pub(super) fn shade_at(&self, uv: Option<Vec2>, tint: Vec4) -> Shade {
        Shade {
            color: (self.color_at(uv) * tint).xyz(),
            finish: self.finish.0 * self.texel(self.finish.1.as_ref(), uv).yz(),
            emissive: self.emissive.0 * self.texel(self.emissive.1.as_ref(), uv).xyz(),
        }
    }
}
