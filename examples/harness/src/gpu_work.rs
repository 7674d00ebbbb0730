//! Measures what a frame asks of the GPU.

use std::time::Duration;

use bevy::{
    prelude::*,
    render::{RenderApp, renderer::RenderDevice},
};
use bevy_lineage::instancing::InstancingStats;

use crate::{
    draw_counts::{self, Triangles},
    gpu_time, wait_for_gpu,
};

/// The work of one frame. What the device cannot tell is `None`.
#[derive(Clone, Copy, Debug)]
pub struct GpuWork {
    /// The triangles that reach the clipper, in all passes over meshes.
    pub triangles: Option<Triangles>,
    /// The calls that draw meshes. A multi-draw is one.
    pub draws: usize,
    /// All that is allocated on the device.
    pub bytes: Option<u64>,
    /// On a real adapter, the time of the render graph. On a software one, the driver's CPU time.
    pub time: Option<Duration>,
}

impl GpuWork {
    /// Readies an app whose plugins have been finished, and that has had no frame.
    pub fn install(app: &mut App) {
        let render_app = app.sub_app_mut(RenderApp);
        draw_counts::install(render_app.world_mut());
        gpu_time::install(render_app);
    }

    /// Runs `timed` frames for the median time, and two more for the counts, which slow a frame
    /// down. `None` if the renderer fails.
    pub fn measure(app: &mut App, timed: usize) -> Option<Self> {
        let mut times: Vec<_> = (0..timed).filter_map(|_| gpu_time::of_frame(app)).collect();
        times.sort_unstable();
        let (triangles, stock_draws) = draw_counts::of_frame(app);
        // The plugins report the draws of a frame in the next.
        app.update();
        wait_for_gpu(app);
        let stats = app.world().get_resource::<InstancingStats>();
        let device = app.world().resource::<RenderDevice>().wgpu_device();
        app.should_exit().is_none().then(|| Self {
            triangles,
            draws: stock_draws + stats.map_or(0, |stats| stats.draws),
            bytes: (device.generate_allocator_report()).map(|report| report.total_allocated_bytes),
            time: times.get(times.len() / 2).copied(),
        })
    }
}
