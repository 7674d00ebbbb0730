//! Bevy's sprite pipeline for each kind of view, and its twins for flat sprites.

use bevy_asset::{Handle, load_embedded_asset};
use bevy_ecs::prelude::*;
use bevy_mesh::VertexBufferLayout;
use bevy_platform::collections::HashMap;
use bevy_render::render_resource::{
    BindGroupLayoutDescriptor, CachedRenderPipelineId, PipelineCache, SpecializedRenderPipeline,
};
use bevy_shader::Shader;
use bevy_sprite_render::{SpritePipeline, SpritePipelineKey as Key};
use wgpu::{
    VertexFormat::{Float32, Float32x2, Float32x4},
    VertexStepMode,
};

use crate::compat::sprite::target::TargetItem;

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
