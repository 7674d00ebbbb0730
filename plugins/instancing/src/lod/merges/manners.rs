//! Which leaves can be merged with each other, and the material that they get.
//!
//! A merged mesh has each leaf's colour, roughness, metal and glow in its textures. All else of its
//! material and its draw group is its *manner*, in which the leaves must agree.

use alloc::sync::Arc;
use core::hash::BuildHasher;

use bevy_asset::{AssetId, Assets, Handle, RenderAssetUsages};
use bevy_color::{Color, ColorToComponents, LinearRgba};
use bevy_ecs::prelude::*;
use bevy_image::{Image, ImageSampler};
use bevy_lineage_detail::internal::{Atlas, Paint, Texture};
use bevy_material::AlphaMode;
use bevy_math::{Affine2, Vec2, Vec4};
use bevy_mesh::UvChannel;
use bevy_pbr::StandardMaterial;
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use wgpu::{Extent3d, Face, TextureDimension, TextureFormat};

use crate::batch::key::{DrawGroupKey, Settings};

#[derive(Clone)]
pub(super) struct Manner {
    /// Those that are alike agree in this.
    pub(super) fingerprint: u64,
    /// That of any leaf with this manner.
    pub(super) key: DrawGroupKey,
    /// Whether the leaves have tints of their own, so that one from above does not reach them.
    pub(super) is_tinted: bool,
}

impl Manner {
    /// `None` if the material cannot be merged, or has not been loaded.
    pub(super) fn of(world: &World, key: &DrawGroupKey) -> Option<Self> {
        let material = material_of(world, key)?;
        let is_opaque = matches!(
            material.alpha_mode,
            AlphaMode::Opaque | AlphaMode::Mask(_) | AlphaMode::AlphaToCoverage
        );
        let channels = [
            &material.base_color_channel,
            &material.metallic_roughness_channel,
            &material.emissive_channel,
        ];
        let can_read = |id| {
            image_of(world, id).is_some_and(|it| {
                it.asset_usage.contains(RenderAssetUsages::MAIN_WORLD) && Texture::can_read(it)
            })
        };
        let is_mergeable = is_opaque
            && material.specular_transmission == 0.0
            && material.base_color.to_linear().to_vec3().max_element() <= 1.0
            && channels.iter().all(|it| **it == UvChannel::Uv0)
            && images_of(material).all(can_read);
        let numbers = [
            material.reflectance,
            material.diffuse_transmission,
            material.clearcoat,
            material.clearcoat_perceptual_roughness,
            material.emissive_exposure_weight,
            material.depth_bias,
        ];
        let Settings {
            range,
            casts_shadows,
            receives_shadows,
            receives_transmitted_shadows,
            is_culled,
            ..
        } = &key.settings;
        let flags = [
            material.unlit,
            material.fog_enabled,
            *casts_shadows,
            *receives_shadows,
            *receives_transmitted_shadows,
            *is_culled,
        ];
        is_mergeable.then(|| Self {
            fingerprint: FixedHasher.hash_one((
                numbers.map(f32::to_bits),
                flags,
                material.opaque_render_method as u8,
                range,
                &key.layers,
            )),
            key: key.clone(),
            is_tinted: false,
        })
    }

    pub(super) fn id(&self) -> (u64, bool) {
        (self.fingerprint, self.is_tinted)
    }
}

pub(super) fn material_of<'w>(
    world: &'w World,
    key: &DrawGroupKey,
) -> Option<&'w StandardMaterial> {
    (world.get_resource::<Assets<StandardMaterial>>()?).get(key.material.asset.try_typed().ok()?)
}

fn image_of(world: &World, id: AssetId<Image>) -> Option<&Image> {
    world.get_resource::<Assets<Image>>()?.get(id)
}

/// Those that a merged mesh is painted from.
pub(super) fn images_of(material: &StandardMaterial) -> impl Iterator<Item = AssetId<Image>> {
    let all = [
        &material.base_color_texture,
        &material.metallic_roughness_texture,
        &material.emissive_texture,
    ];
    all.into_iter().flatten().map(Handle::id)
}

/// `images` has the copies that have been made so far.
pub(super) fn paint_of(
    world: &World,
    material: &StandardMaterial,
    images: &mut HashMap<AssetId<Image>, Texture>,
) -> Paint {
    let mut texture = |handle: &Option<Handle<Image>>| {
        let (id, image) = handle
            .as_ref()
            .and_then(|it| Some((it.id(), image_of(world, it.id())?)))?;
        Some(
            images
                .entry(id)
                .or_insert_with(|| Texture::new(Arc::new(image.clone())))
                .clone(),
        )
    };
    Paint {
        color: (
            material.base_color.to_linear().to_vec4(),
            texture(&material.base_color_texture),
        ),
        finish: (
            Vec2::new(material.perceptual_roughness, material.metallic),
            texture(&material.metallic_roughness_texture),
        ),
        emissive: (
            material.emissive.to_vec3(),
            texture(&material.emissive_texture),
        ),
        uv_transform: material.uv_transform,
        cutoff: match material.alpha_mode {
            AlphaMode::Opaque => None,
            AlphaMode::Mask(cutoff) => Some(cutoff),
            _ => Some(0.5),
        },
        sides: [Face::Front, Face::Back].map(|it| material.cull_mode != Some(it)),
    }
}

/// The material of a merged mesh. `like` is that of one of its leaves.
pub(super) fn material_for(
    world: &mut World,
    atlas: Atlas,
    like: &StandardMaterial,
) -> StandardMaterial {
    let size = Extent3d {
        width: atlas.size.x,
        height: atlas.size.y,
        depth_or_array_layers: 1,
    };
    let mut add = |bytes, format| {
        let mut image = Image::new(
            size,
            TextureDimension::D2,
            bytes,
            format,
            RenderAssetUsages::default(),
        );
        image.sampler = ImageSampler::linear();
        world.resource_mut::<Assets<Image>>().add(image)
    };
    StandardMaterial {
        base_color: Color::WHITE,
        base_color_texture: Some(add(atlas.color, TextureFormat::Rgba8UnormSrgb)),
        perceptual_roughness: atlas.finish.0.x,
        metallic: atlas.finish.0.y,
        metallic_roughness_texture: atlas.finish.1.map(|it| add(it, TextureFormat::Rgba8Unorm)),
        emissive: LinearRgba::from_vec4(Vec4::from((atlas.emissive.0, 1.0))),
        emissive_texture: atlas
            .emissive
            .1
            .map(|it| add(it, TextureFormat::Rgba8UnormSrgb)),
        alpha_mode: if atlas.has_holes {
            AlphaMode::Mask(0.5)
        } else {
            AlphaMode::Opaque
        },
        uv_transform: Affine2::IDENTITY,
        reflectance: like.reflectance,
        specular_tint: like.specular_tint,
        diffuse_transmission: like.diffuse_transmission,
        clearcoat: like.clearcoat,
        clearcoat_perceptual_roughness: like.clearcoat_perceptual_roughness,
        emissive_exposure_weight: like.emissive_exposure_weight,
        depth_bias: like.depth_bias,
        unlit: like.unlit,
        fog_enabled: like.fog_enabled,
        opaque_render_method: like.opaque_render_method,
        ..StandardMaterial::default()
    }
}
