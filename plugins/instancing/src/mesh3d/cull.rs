//! Runs the kernels of `cull.wgsl` for the camera or lamp that is being drawn, and its cascades.

use bevy_core_pipeline::mip_generation::experimental::depth::DownsampleDepthPipelines;
use bevy_ecs::prelude::*;
use bevy_render::{
    render_resource::{ComputePipeline, PipelineCache},
    renderer::{CurrentView, RenderContext},
};

use super::{
    Renderer,
    kernels::Kernels,
    output::PortionParams,
    plan::{PlannedView, Portion},
};
use crate::gpu::{
    buffer::Uniforms,
    kernel::{WORKGROUP, begin_pass},
};

/// A kernel, and the number of its workgroups for a portion.
type Dispatch<'a> = Option<(&'a ComputePipeline, fn(&Portion) -> u32)>;

fn each_thread(portion: &Portion) -> u32 {
    portion.threads.div_ceil(WORKGROUP)
}

fn each_mesh(portion: &Portion) -> u32 {
    portion.item_count.div_ceil(WORKGROUP)
}

fn each_bin(portion: &Portion) -> u32 {
    portion.bin_count.div_ceil(WORKGROUP)
}

impl Renderer {
    /// Runs the kernel that `choose` picks for each view of a root, on its portions that are sorted
    /// or on those that are not.
    fn dispatch(
        &self,
        root: Entity,
        context: &mut RenderContext,
        (label, is_sorted): (&str, bool),
        choose: impl for<'a> Fn(&'a Kernels, &PlannedView) -> Dispatch<'a>,
    ) {
        let (plan, output) = (&self.plan, &self.output);
        let views = plan.views.iter().zip(&output.pyramid_bindings);
        let portions = |planned: &PlannedView| {
            (planned.portions.clone())
                .filter(move |&index| plan.portions[index].first_record.is_some() == is_sorted)
        };
        let mut work = views
            .filter(|(planned, _)| planned.view.root == root && portions(planned).next().is_some())
            .filter_map(|(planned, pyramid)| {
                Some((planned, pyramid, choose(output.kernels.as_ref()?, planned)?))
            })
            .peekable();
        if work.peek().is_none() {
            return;
        }
        let mut pass = begin_pass(context.command_encoder(), label);
        for (planned, pyramid, (kernel, workgroups)) in work {
            pass.set_pipeline(kernel);
            if let Some(pyramid) = pyramid {
                pass.set_bind_group(1, &**pyramid, &[]);
            }
            for index in portions(planned) {
                let portion = &plan.portions[index];
                if let Some(buffers) = output.cull_binding(portion) {
                    pass.set_bind_group(0, &**buffers, &[Uniforms::<PortionParams>::offset(index)]);
                    pass.dispatch_workgroups(workgroups(portion), 1, 1);
                }
            }
        }
    }
}

pub(super) fn cull_early(
    root: Res<CurrentView>,
    renderer: Res<Renderer>,
    mut context: RenderContext,
) {
    renderer.output.begin_frame(&mut context);
    renderer.dispatch(
        root.0,
        &mut context,
        ("lineage cull", false),
        |kernels, planned| match planned.pyramid {
            Some(_) => Some((&kernels.occluding.as_ref()?[0], each_thread)),
            None => Some((&kernels.cull, each_thread)),
        },
    );
    renderer.dispatch(
        root.0,
        &mut context,
        ("lineage sorted", true),
        |kernels, _| Some((&kernels.place_sorted, each_mesh)),
    );
}

/// Leaves in the bins only what the early pass left out wrongly.
pub(super) fn cull_late(
    root: Res<CurrentView>,
    renderer: Res<Renderer>,
    downsampling: Option<Res<DownsampleDepthPipelines>>,
    cache: Res<PipelineCache>,
    mut context: RenderContext,
) {
    let views = renderer.plan.views.iter();
    for planned in views.filter(|planned| planned.view.root == root.0) {
        if let Some((pyramid, pipelines)) = planned.pyramid.as_ref().zip(downsampling.as_ref()) {
            pyramid.fill(&mut context, pipelines, &cache);
        }
    }
    renderer.dispatch(
        root.0,
        &mut context,
        ("lineage late bins", false),
        |kernels, planned| {
            planned
                .has_late_pass
                .then_some((&kernels.begin_late, each_bin))
        },
    );
    renderer.dispatch(
        root.0,
        &mut context,
        ("lineage late cull", false),
        |kernels, planned| {
            planned
                .pyramid
                .is_some()
                .then_some((&kernels.occluding.as_ref()?[1], each_thread))
        },
    );
}

/// Gives a camera's main pass what both of its prepasses had.
pub(super) fn join_passes(
    root: Res<CurrentView>,
    renderer: Res<Renderer>,
    mut context: RenderContext,
) {
    renderer.dispatch(
        root.0,
        &mut context,
        ("lineage main bins", false),
        |kernels, planned| {
            (planned.has_late_pass && !planned.view.is_shadow())
                .then_some((&kernels.join, each_bin))
        },
    );
}
