//! The key by which Bevy picks its sprite pipeline for a view.

use bevy_camera::CompositingSpace;
use bevy_core_pipeline::tonemapping::{DebandDither, Tonemapping};
use bevy_ecs::query::QueryData;
use bevy_render::{
    camera::ExtractedCamera,
    view::{ExtractedView, Msaa},
};
use bevy_sprite_render::SpritePipelineKey as Key;

/// What the pipeline depends on.
#[derive(QueryData)]
pub(crate) struct Target {
    pub(crate) view: &'static ExtractedView,
    camera: &'static ExtractedCamera,
    msaa: &'static Msaa,
    tonemapping: Option<&'static Tonemapping>,
    dither: Option<&'static DebandDither>,
}

const TONEMAPPERS: [(Tonemapping, Key); 8] = [
    (Tonemapping::AcesFitted, Key::TONEMAP_METHOD_ACES_FITTED),
    (Tonemapping::AgX, Key::TONEMAP_METHOD_AGX),
    (
        Tonemapping::BlenderFilmic,
        Key::TONEMAP_METHOD_BLENDER_FILMIC,
    ),
    (
        Tonemapping::KhronosPbrNeutral,
        Key::TONEMAP_METHOD_PBR_NEUTRAL,
    ),
    (Tonemapping::Reinhard, Key::TONEMAP_METHOD_REINHARD),
    (
        Tonemapping::ReinhardLuminance,
        Key::TONEMAP_METHOD_REINHARD_LUMINANCE,
    ),
    (
        Tonemapping::SomewhatBoringDisplayTransform,
        Key::TONEMAP_METHOD_SOMEWHAT_BORING_DISPLAY_TRANSFORM,
    ),
    (
        Tonemapping::TonyMcMapface,
        Key::TONEMAP_METHOD_TONY_MC_MAPFACE,
    ),
];

impl TargetItem<'_, '_> {
    pub(crate) fn key(&self) -> Key {
        let (space, in_shader) = (self.camera.compositing_space, !self.camera.hdr);
        let tonemapping = if in_shader { self.tonemapping } else { None };
        let flags = [
            (space == Some(CompositingSpace::Srgb), Key::SRGB_COMPOSITING),
            (
                space == Some(CompositingSpace::Oklab),
                Key::OKLAB_COMPOSITING,
            ),
            (tonemapping.is_some(), Key::TONEMAP_IN_SHADER),
            (
                in_shader && self.dither == Some(&DebandDither::Enabled),
                Key::DEBAND_DITHER,
            ),
        ];
        let method = TONEMAPPERS.map(|(method, key)| (tonemapping == Some(&method), key));
        let fixed = Key::from_target_format(self.view.target_format)
            | Key::from_msaa_samples(self.msaa.samples());
        let applying = flags
            .into_iter()
            .chain(method)
            .filter(|&(applies, _)| applies);
        applying.fold(fixed, |key, (_, flag)| key | flag)
    }
}
