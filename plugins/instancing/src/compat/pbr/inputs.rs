//! Where the GPU builds Bevy's records, it does so from an *input* for each mesh, which has no room
//! for a styling. So a styled mesh gets a second input, which only holds values, and which the
//! first names. `preprocess.wgsl` follows that link.

use bevy_ecs::prelude::*;
use bevy_pbr::{MeshCullingDataBuffer, MeshInputUniform, MeshUniform, RenderMeshInstances};
use bevy_render::{
    batching::gpu_preprocessing::BatchedInstanceBuffers, sync_world::MainEntityHashMap,
};

use crate::compat::{shaders::STYLED, styles::StockStyles};

/// The index of each styled mesh's second input.
#[derive(Resource, Default)]
pub(super) struct SecondInputs(MainEntityHashMap<u32>);

pub(super) fn link_inputs(
    styles: Res<StockStyles>,
    seconds: Option<ResMut<SecondInputs>>,
    instances: Option<Res<RenderMeshInstances>>,
    buffers: Option<ResMut<BatchedInstanceBuffers<MeshUniform, MeshInputUniform>>>,
    culling: Option<ResMut<MeshCullingDataBuffer>>,
) {
    let (Some(mut seconds), Some(instances), Some(mut buffers)) = (seconds, instances, buffers)
    else {
        return;
    };
    let inputs = &mut buffers.current_input_buffer;
    let first_of = |entity| {
        Some(
            instances
                .render_mesh_queue_data(entity)?
                .current_uniform_index
                .0,
        )
    };
    seconds.0.retain(|&entity, &mut second| {
        let first = first_of(entity);
        if first.is_some() && styles.solid.contains_key(&entity) {
            return true;
        }
        if let Some(first) = first {
            let mut input = inputs.get_unchecked(first);
            if input.flags & STYLED != 0 {
                input.flags &= !STYLED;
                input.lightmap_uv_rect = inputs.get_unchecked(second).lightmap_uv_rect;
                inputs.set(first, input);
            }
        }
        inputs.remove(second);
        false
    });

    for (&entity, styled) in &styles.solid {
        let Some(first) = first_of(entity) else {
            continue;
        };
        let second =
            *(seconds.0.entry(entity)).or_insert_with(|| inputs.add(MeshInputUniform::default()));
        let (mut input, old) = (inputs.get_unchecked(first), inputs.get_unchecked(second));
        let mut new = MeshInputUniform {
            world_from_local: styled.values,
            ..old
        };
        // Bevy writes the first input anew whenever the entity changes.
        if input.flags & STYLED == 0 {
            new.lightmap_uv_rect = input.lightmap_uv_rect;
            (input.flags, input.lightmap_uv_rect.x) = (input.flags | STYLED, second);
            inputs.set(first, input);
        }
        if (new.world_from_local, new.lightmap_uv_rect)
            != (old.world_from_local, old.lightmap_uv_rect)
        {
            inputs.set(second, new);
        }
    }
    // Bevy keeps a buffer as long as the inputs, and panics after it has had to lengthen that
    // itself.
    if let Some(mut culling) = culling.filter(|it| !it.is_empty() && !seconds.0.is_empty()) {
        for _ in culling.len() as usize..inputs.len() {
            culling.push(Default::default());
        }
    }
}
