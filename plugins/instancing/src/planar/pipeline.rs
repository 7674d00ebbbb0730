//! Bevy's sprite pipeline for each kind of view, and a twin that reads one style for many sprites.

use bevy_camera::CompositingSpace;
use bevy_core_pipeline::tonemapping::{DebandDither, Tonemapping};
use bevy_ecs::{prelude::*, query::QueryData};
use bevy_platform::collections::HashMap;
use bevy_render::{
    camera::ExtractedCamera,
    render_resource::{
        BindGroupLayoutDescriptor, CachedRenderPipelineId, PipelineCache, SpecializedRenderPipeline,
    },
    view::{ExtractedView, Msaa},
};
use bevy_sprite_render::{SpritePipeline, SpritePipelineKey as Key};

use super::records::Placement;

/// What the pipeline depends on.
#[derive(QueryData)]
pub(super) struct Target {
    pub(super) view: &'static ExtractedView,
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
    fn key(&self) -> Key {
        let (space, in_shader) = (self.camera.compositing_space, !self.camera.hdr);
        let tonemapping = self.tonemapping.filter(|_| in_shader);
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

#[derive(Resource, Default)]
pub(super) struct SpritePipelines {
    by_key: HashMap<Key, [CachedRenderPipelineId; 2]>,
    pub(super) image_layout: Option<BindGroupLayoutDescriptor>,
}

impl SpritePipelines {
    /// The pipeline for whole records, and that for placements with a style.
    pub(super) fn get(
        &mut self,
        target: &TargetItem,
        stock: &SpritePipeline,
        cache: &PipelineCache,
    ) -> [CachedRenderPipelineId; 2] {
        *self.by_key.entry(target.key()).or_insert_with_key(|&key| {
            let whole = stock.specialize(key);
            self.image_layout = whole.layout.get(1).cloned();

            let mut split = whole.clone();
            let (mut placements, mut style) = (
                whole.vertex.buffers[0].clone(),
                whole.vertex.buffers[0].clone(),
            );
            let cut = size_of::<Placement>() as u64;
            (placements.array_stride, style.array_stride) = (cut, 0);
            placements
                .attributes
                .retain(|attribute| attribute.offset < cut);
            style.attributes.retain(|attribute| attribute.offset >= cut);
            style
                .attributes
                .iter_mut()
                .for_each(|attribute| attribute.offset -= cut);
            split.vertex.buffers = vec![placements, style];
            [whole, split].map(|descriptor| cache.queue_render_pipeline(descriptor))
        })
    }
}
