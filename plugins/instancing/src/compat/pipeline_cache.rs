//! Whether Bevy has finished compiling a pipeline.

use bevy_render::render_resource::{CachedPipelineState, CachedRenderPipelineId, PipelineCache};
use bevy_shader::ShaderCacheError;

/// Whether there is nothing more to wait for. That goes for a shader with an error too.
pub(crate) fn is_compiled(cache: &PipelineCache, id: CachedRenderPipelineId) -> bool {
    matches!(
        cache.get_render_pipeline_state(id),
        CachedPipelineState::Ok(_)
            | CachedPipelineState::Err(
                ShaderCacheError::ProcessShaderError(_) | ShaderCacheError::CreateShaderModule(_)
            )
    )
}

/// As [`is_compiled`], but it first starts on the pipelines that are only queued.
pub(super) fn are_compiled(cache: &mut PipelineCache, ids: &[CachedRenderPipelineId]) -> bool {
    let check = |cache: &PipelineCache| ids.iter().all(|&id| is_compiled(cache, id));
    check(cache) || {
        cache.process_queue();
        check(cache)
    }
}
