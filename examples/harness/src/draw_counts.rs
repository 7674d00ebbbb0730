//! Counts the calls of the draw functions of Bevy's 3D phases, and the triangles that they draw.

use std::sync::Mutex;

use bevy::{
    core_pipeline::{
        core_3d::{AlphaMask3d, Opaque3d, Transparent3d},
        deferred::{AlphaMask3dDeferred, Opaque3dDeferred},
        prepass::{AlphaMask3dPrepass, Opaque3dPrepass},
    },
    pbr::{LightEntity, Shadow, Transmissive3d},
    prelude::*,
    render::{
        RenderApp,
        render_phase::{Draw, DrawError, DrawFunctions, PhaseItem, TrackedRenderPass},
        renderer::RenderDevice,
    },
};
use wgpu::{Features, PipelineStatisticsTypes, QUERY_SET_MAX_QUERIES, QuerySet, QueryType};

use crate::readback::read_queries;

/// The triangles of each kind of view.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Triangles {
    /// In the prepasses and the main passes of cameras.
    pub cameras: u64,
    /// In the shadows of directional lights.
    pub cascades: u64,
    /// In the shadows of point and spot lights.
    pub lamps: u64,
}

/// Picks the count of one kind of view.
type Kind = fn(&mut Triangles) -> &mut u64;

/// It exists during the frame that is counted.
#[derive(Resource, Default)]
struct Counting(Mutex<Counts>);

#[derive(Default)]
struct Counts {
    /// Each with the kind of view of each query that has been used.
    queries: Vec<(QuerySet, Vec<Kind>)>,
    stock_draws: usize,
}

impl Counts {
    fn next_query(&mut self, device: &RenderDevice, kind: Kind) -> (&QuerySet, u32) {
        let is_full = |(_, kinds): &(_, Vec<_>)| kinds.len() == QUERY_SET_MAX_QUERIES as usize;
        if self.queries.last().is_none_or(is_full) {
            let set = (device.wgpu_device()).create_query_set(&wgpu::QuerySetDescriptor {
                label: Some("triangles"),
                ty: QueryType::PipelineStatistics(PipelineStatisticsTypes::CLIPPER_INVOCATIONS),
                count: QUERY_SET_MAX_QUERIES,
            });
            self.queries.push((set, Vec::new()));
        }
        let (set, kinds) = self.queries.last_mut().expect("there is a set with room");
        kinds.push(kind);
        (set, kinds.len() as u32 - 1)
    }
}

fn has_statistics(world: &World) -> bool {
    let device = world.resource::<RenderDevice>();
    (device.features()).contains(Features::PIPELINE_STATISTICS_QUERY)
        && world
            .resource::<bevy::render::renderer::RenderAdapterInfo>()
            .backend
            != wgpu::Backend::Noop
}

struct Counted<P>(Box<dyn Draw<P>>);

impl<P: PhaseItem> Draw<P> for Counted<P> {
    fn prepare(&mut self, world: &World) {
        self.0.prepare(world);
    }

    fn draw<'w>(
        &mut self,
        world: &'w World,
        pass: &mut TrackedRenderPass<'w>,
        view: Entity,
        item: &P,
    ) -> Result<(), DrawError> {
        let Some(counting) = world.get_resource::<Counting>() else {
            return self.0.draw(world, pass, view, item);
        };
        let mut counts = counting.0.lock().expect("no draw has panicked");
        // The plugins' items name entities beyond any real one, and make any number of calls.
        counts.stock_draws += usize::from(item.main_entity().index_u32() < u32::MAX / 2);
        if !has_statistics(world) {
            return self.0.draw(world, pass, view, item);
        }
        let kind: Kind = match world.get(view) {
            None => |all| &mut all.cameras,
            Some(LightEntity::Directional { .. }) => |all| &mut all.cascades,
            Some(_) => |all| &mut all.lamps,
        };
        let (set, index) = counts.next_query(world.resource(), kind);
        pass.wgpu_pass().begin_pipeline_statistics_query(set, index);
        let result = self.0.draw(world, pass, view, item);
        pass.wgpu_pass().end_pipeline_statistics_query();
        result
    }
}

fn count_in<P: PhaseItem>(world: &World) {
    let all = &mut world.resource::<DrawFunctions<P>>().write().draw_functions;
    for function in std::mem::take(all) {
        all.push(Box::new(Counted(function)));
    }
}

pub(crate) fn install(render_world: &mut World) {
    count_in::<Opaque3d>(render_world);
    count_in::<AlphaMask3d>(render_world);
    count_in::<Transparent3d>(render_world);
    count_in::<Transmissive3d>(render_world);
    count_in::<Opaque3dPrepass>(render_world);
    count_in::<AlphaMask3dPrepass>(render_world);
    count_in::<Opaque3dDeferred>(render_world);
    count_in::<AlphaMask3dDeferred>(render_world);
    count_in::<Shadow>(render_world);
}

/// Runs a frame. Returns its triangles, and the draws of Bevy's own meshes.
pub(crate) fn of_frame(app: &mut App) -> (Option<Triangles>, usize) {
    app.sub_app_mut(RenderApp).init_resource::<Counting>();
    app.update();
    let render_world = app.sub_app_mut(RenderApp).world_mut();
    let counting = render_world
        .remove_resource::<Counting>()
        .unwrap_or_default();
    let counts = counting.0.into_inner().expect("no draw has panicked");
    let mut triangles = Triangles::default();
    // The queries of a frame that failed never end.
    if !has_statistics(app.world()) || app.should_exit().is_some() {
        return (None, counts.stock_draws);
    }
    for (set, kinds) in &counts.queries {
        for (kind, count) in kinds.iter().zip(read_queries(app, set, kinds.len() as u32)) {
            *kind(&mut triangles) += count;
        }
    }
    (Some(triangles), counts.stock_draws)
}
