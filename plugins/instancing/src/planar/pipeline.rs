//! Bevy's sprite pipeline for each kind of view, and its twins for flat sprites.

use bevy_asset::{Handle, load_embedded_asset};
use bevy_camera::CompositingSpace;
use bevy_core_pipeline::tonemapping::{DebandDither, Tonemapping};
use bevy_ecs::{prelude::*, query::QueryData};
use bevy_mesh::VertexBufferLayout;
use bevy_platform::collections::HashMap;
use bevy_render::{
    camera::ExtractedCamera,
    render_resource::{
        BindGroupLayoutDescriptor, CachedRenderPipelineId, PipelineCache, SpecializedRenderPipeline,
    },
    view::{ExtractedView, Msaa},
};
use bevy_sprite_render::{SpritePipeline, SpritePipelineKey as Key};

use bevy_shader::Shader;
use wgpu::{
    VertexFormat::{Float32, Float32x2, Float32x4},
    VertexStepMode,
};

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
    pub(super) fn key(&self) -> Key {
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

#[derive(Resource)]
pub(super) struct SpritePipelines {
    flat: Handle<Shader>,
    by_key: HashMap<Key, [CachedRenderPipelineId; 3]>,
    pub(super) image_layout: Option<BindGroupLayoutDescriptor>,
}

impl FromWorld for SpritePipelines {
    fn from_world(world: &mut World) -> Self {
        Self {
            flat: load_embedded_asset!(world, "flat.wgsl"),
            by_key: HashMap::default(),
            image_layout: None,
        }
    }
}

/// With `shared`, all instances read the same values.
fn layout(location: u32, formats: &[wgpu::VertexFormat], shared: bool) -> VertexBufferLayout {
    let mut layout =
        VertexBufferLayout::from_vertex_formats(VertexStepMode::Instance, formats.iter().copied())
            .offset_locations_by(location);
    if shared {
        layout.array_stride = 0;
    }
    layout
}

impl SpritePipelines {
    /// The pipelines for whole records, for flat sprites with the sides of their style, and for
    /// those with their own.
    pub(super) fn get(
        &mut self,
        target: &TargetItem,
        stock: &SpritePipeline,
        cache: &PipelineCache,
    ) -> [CachedRenderPipelineId; 3] {
        *self.by_key.entry(target.key()).or_insert_with_key(|&key| {
            let whole = stock.specialize(key);
            self.image_layout = whole.layout.get(1).cloned();

            let [alike, turned] = [true, false].map(|shared_sides| {
                let mut flat = whole.clone();
                flat.vertex.shader = self.flat.clone();
                flat.vertex.buffers = vec![
                    layout(0, &[Float32x2], false),
                    layout(1, &[Float32x4], shared_sides),
                    layout(2, &[Float32x4, Float32x4, Float32], true),
                ];
                flat
            });
            [whole, alike, turned].map(|descriptor| cache.queue_render_pipeline(descriptor))
        })
    }
}
