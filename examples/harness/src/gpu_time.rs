//! Times the GPU's part of a frame.

use std::{fs, time::Duration};

use bevy::{
    app::SubApp,
    prelude::*,
    render::{
        RenderApp,
        renderer::{
            RenderAdapterInfo, RenderContext, RenderDevice, RenderGraph, RenderGraphSystems,
            RenderQueue,
        },
    },
};
use wgpu::{Backend, DeviceType, Features, QuerySet};

use crate::{readback::read_queries, wait_for_gpu};

/// Written before and after the render graph's commands.
#[derive(Resource)]
struct Timestamps(QuerySet);

fn stamp<const INDEX: u32>(timestamps: Res<Timestamps>, mut context: RenderContext) {
    (context.command_encoder()).write_timestamp(&timestamps.0, INDEX);
}

pub(crate) fn install(render_app: &mut SubApp) {
    let world = render_app.world();
    let (device, adapter) = (
        world.resource::<RenderDevice>(),
        world.resource::<RenderAdapterInfo>(),
    );
    let needed = Features::TIMESTAMP_QUERY | Features::TIMESTAMP_QUERY_INSIDE_ENCODERS;
    if adapter.device_type == DeviceType::Cpu || !device.features().contains(needed) {
        return;
    }
    let set = (device.wgpu_device()).create_query_set(&wgpu::QuerySetDescriptor {
        label: Some("frame"),
        ty: wgpu::QueryType::Timestamp,
        count: 2,
    });
    render_app.insert_resource(Timestamps(set)).add_systems(
        RenderGraph,
        (
            stamp::<0>.in_set(RenderGraphSystems::Begin),
            stamp::<1>
                .after(RenderGraphSystems::Render)
                .before(RenderGraphSystems::Submit),
        ),
    );
}

/// Runs a frame and waits for the device. `None` if there is no way to time it.
pub(crate) fn of_frame(app: &mut App) -> Option<Duration> {
    let before = driver_time();
    app.update();
    wait_for_gpu(app);
    let adapter = app.world().resource::<RenderAdapterInfo>();
    if adapter.backend == Backend::Noop || app.should_exit().is_some() {
        return None;
    }
    if adapter.device_type == DeviceType::Cpu {
        return Some(driver_time()?.saturating_sub(before?));
    }
    let timestamps = app
        .sub_app(RenderApp)
        .world()
        .get_resource::<Timestamps>()?;
    let ticks = read_queries(app, &timestamps.0, 2);
    let period = app.world().resource::<RenderQueue>().get_timestamp_period();
    let nanoseconds = ticks[1].saturating_sub(ticks[0]) as f64 * f64::from(period);
    Some(Duration::from_nanos(nanoseconds as u64))
}

/// The CPU time so far of the threads that are neither this one nor Bevy's. Only Linux tells it.
fn driver_time() -> Option<Duration> {
    let this = fs::canonicalize("/proc/thread-self").ok()?;
    let mut nanoseconds = 0;
    for thread in fs::read_dir(this.parent()?).ok()?.flatten() {
        let read = |file| fs::read_to_string(thread.path().join(file)).unwrap_or_default();
        let (name, times) = (read("comm"), read("schedstat"));
        let is_bevys = ["Task", "Async Compute"]
            .iter()
            .any(|pool| name.contains(pool));
        if !is_bevys && thread.path() != this {
            nanoseconds += times.split(' ').next()?.parse::<u64>().ok()?;
        }
    }
    Some(Duration::from_nanos(nanoseconds))
}
