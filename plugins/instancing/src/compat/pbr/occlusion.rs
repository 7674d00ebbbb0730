//! Bevy's two-phase occlusion culling: which views have it, and their depth pyramids.
//!
//! Such a view draws its prepass or its shadows twice. The *early* pass has what last frame's depth
//! does not hide. A pyramid is made of the new depth, and the *late* pass has what that shows to
//! have been left out wrongly.

use bevy_camera::MainPassResolutionOverride;
use bevy_core_pipeline::{
    deferred::node::late_deferred_prepass,
    mip_generation::experimental::depth::{
        DepthPyramidDummyTexture, DownsampleDepthPipelines, ViewDepthPyramid,
        early_downsample_depth,
    },
    prepass::{DepthPrepass, node::late_prepass},
    schedule::Core3dSystems,
};
use bevy_ecs::{
    prelude::*,
    schedule::ScheduleConfigs,
    system::{ScheduleSystem, SystemParam},
};
use bevy_math::{Mat4, UVec2, Vec2, Vec4Swizzles};
use bevy_pbr::{
    EARLY_SHADOW_PASS, ExtractedDirectionalLight, LATE_SHADOW_PASS, LightEntity,
    per_view_shadow_pass, shared_shadow_pass,
};
use bevy_render::{
    batching::gpu_preprocessing::GpuPreprocessingSupport,
    occlusion_culling::{OcclusionCulling, OcclusionCullingSubview},
    render_resource::{BindGroup, PipelineCache, TextureView},
    renderer::{RenderContext, RenderDevice},
    texture::TextureCache,
    view::{ExtractedView, NoIndirectDrawing, ViewDepthTexture},
};

use super::views::View;

type Systems = ScheduleConfigs<ScheduleSystem>;

/// Orders three systems of `Core3d`: before the early passes, between those and the late passes,
/// and between those and the main pass.
pub(crate) fn around_passes(early: Systems, late: Systems, main: Systems) -> Systems {
    (
        early
            .before(Core3dSystems::Prepass)
            .before(per_view_shadow_pass::<EARLY_SHADOW_PASS>)
            .before(shared_shadow_pass::<EARLY_SHADOW_PASS>),
        late.after(early_downsample_depth)
            .before(late_prepass)
            .before(per_view_shadow_pass::<LATE_SHADOW_PASS>),
        main.after(late_deferred_prepass)
            .after(per_view_shadow_pass::<LATE_SHADOW_PASS>)
            .before(Core3dSystems::MainPass),
    )
        .into_configs()
}

/// The farthest depth of each part of a view, at every scale.
pub(crate) struct Pyramid {
    pub(crate) texture: TextureView,
    pub(crate) clip_from_world: Mat4,
    /// The view's corner and size, in texels of the finest level.
    pub(crate) viewport: [Vec2; 2],
    own: Option<OwnPyramid>,
}

/// Bevy fills the pyramids of a sun's cascades only for a camera that has one too.
struct OwnPyramid {
    levels: ViewDepthPyramid,
    bind_group: BindGroup,
    depth_size: UVec2,
}

impl Pyramid {
    /// Fills the pyramid from the early pass, unless Bevy has.
    pub(crate) fn fill(
        &self,
        context: &mut RenderContext,
        pipelines: &DownsampleDepthPipelines,
        cache: &PipelineCache,
    ) {
        let steps = [&pipelines.first, &pipelines.second]
            .map(|step| cache.get_compute_pipeline(step.pipeline_id?));
        if let (Some(own), [Some(first), Some(second)]) = (&self.own, steps) {
            own.levels.downsample_depth_with_ctx(
                "lineage depth pyramid",
                context,
                own.depth_size,
                &own.bind_group,
                first,
                second,
            );
        }
    }
}

#[derive(SystemParam)]
pub(crate) struct BevyOcclusion<'w, 's> {
    asking: Query<'w, 's, Has<NoIndirectDrawing>, With<OcclusionCulling>>,
    pyramids: Query<'w, 's, (&'static ExtractedView, &'static ViewDepthPyramid)>,
    cameras: Query<
        'w,
        's,
        (
            &'static ViewDepthTexture,
            Option<&'static MainPassResolutionOverride>,
        ),
        With<DepthPrepass>,
    >,
    cascades: Query<'w, 's, (&'static LightEntity, &'static OcclusionCullingSubview)>,
    suns: Query<'w, 's, &'static ExtractedDirectionalLight>,
    device: Res<'w, RenderDevice>,
    textures: ResMut<'w, TextureCache>,
    dummy: Option<Res<'w, DepthPyramidDummyTexture>>,
    pipelines: Option<Res<'w, DownsampleDepthPipelines>>,
    cache: Res<'w, PipelineCache>,
    support: Option<Res<'w, GpuPreprocessingSupport>>,
}

impl BevyOcclusion<'_, '_> {
    /// Whether Bevy runs a late pass for a view. It may do so for one that has no pyramid.
    pub(crate) fn has_late_pass(&self, view: &View) -> bool {
        (self.asking.get(view.entity)).is_ok_and(|is_direct| view.is_shadow() || !is_direct)
    }

    /// The pyramid of a view that has a late pass.
    pub(crate) fn pyramid(&mut self, view: &View) -> Option<Pyramid> {
        // Bevy knows the drivers whose compilers crash on kernels that read a pyramid.
        self.support
            .as_ref()
            .filter(|it| it.is_culling_supported())?;
        let (extracted, levels) = self.pyramids.get(view.entity).ok()?;
        let clip_from_world = extracted.clip_from_world.unwrap_or_else(|| {
            extracted.clip_from_view * extracted.world_from_view.to_matrix().inverse()
        });
        let mut texture = levels.all_mips.clone();
        let (corner, mut size) = (extracted.viewport.xy(), extracted.viewport.zw());
        let (mut depth_size, mut own) = (size, None);
        if !view.is_shadow() {
            let (depth, resolution) = self.cameras.get(view.entity).ok()?;
            depth_size = UVec2::new(depth.texture.width(), depth.texture.height());
            size = resolution.map_or(size, |resolution| resolution.0);
        } else if !self.sun_asks(view.entity)? {
            return None;
        } else if !self.pyramids.contains(view.root) {
            let pyramid = self.own_pyramid(view.entity, depth_size)?;
            texture = pyramid.levels.all_mips.clone();
            own = Some(pyramid);
        }
        // The finest level spans the whole depth texture, in the next lower power of two.
        let texels = depth_size.map(|side| 1 << side.max(1).ilog2());
        let scale = texels.as_vec2() / depth_size.as_vec2();
        Some(Pyramid {
            texture,
            clip_from_world,
            viewport: [corner, size].map(|pixels| pixels.as_vec2() * scale),
            own,
        })
    }

    /// A cascade keeps `OcclusionCulling` after its sun has lost it.
    fn sun_asks(&self, cascade: Entity) -> Option<bool> {
        let &LightEntity::Directional { light_entity, .. } = self.cascades.get(cascade).ok()?.0
        else {
            return None;
        };
        Some(self.suns.get(light_entity).ok()?.occlusion_culling)
    }

    /// Bevy's own pyramid must stay empty, or Bevy would cull its meshes by it.
    fn own_pyramid(&mut self, cascade: Entity, depth_size: UVec2) -> Option<OwnPyramid> {
        const LABEL: &str = "lineage depth pyramid";
        let (pipelines, dummy) = self.pipelines.as_ref().zip(self.dummy.as_ref())?;
        let levels = ViewDepthPyramid::new(
            &self.device,
            &mut self.textures,
            dummy,
            depth_size,
            LABEL,
            LABEL,
        );
        let bind_group = levels.create_bind_group(
            &self.device,
            LABEL,
            &(self.cache).get_bind_group_layout(&pipelines.first.bind_group_layout),
            &self.cascades.get(cascade).ok()?.1.depth_texture_view,
            &pipelines.sampler,
        );
        Some(OwnPyramid {
            levels,
            bind_group,
            depth_size,
        })
    }
}
