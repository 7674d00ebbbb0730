//! Merges the batches by z, with each other and with all else that a view blends.

use alloc::collections::BinaryHeap;
use core::cmp::Reverse;

use bevy_camera::visibility::RenderLayers;
use bevy_core_pipeline::core_2d::Transparent2d;
use bevy_ecs::prelude::*;
use bevy_math::FloatOrd;
use bevy_render::{
    render_phase::{
        DrawFunctionId, DrawFunctions, PhaseItemExtraIndex, SortedRenderPhase,
        ViewSortedRenderPhases,
    },
    render_resource::{CachedRenderPipelineId, PipelineCache},
    sync_world::MainEntity,
};
use bevy_sprite_render::SpritePipeline;

use super::{
    draw::DrawSprites,
    frame::{Frame, Item, Paint},
    pipeline::{SpritePipelines, Target},
};

/// How a batch is drawn in one view.
#[derive(Clone, Copy)]
struct Route {
    function: DrawFunctionId,
    pipelines: [CachedRenderPipelineId; 3],
    /// `None` for sprites.
    proxy: Option<MainEntity>,
    bias: f32,
    indexed: bool,
}

#[derive(Default)]
pub(super) struct Merge {
    /// By batch. `None` for one that the view does not blend.
    routes: Vec<Option<Route>>,
    /// The z of everything else, the lowest first.
    others: Vec<FloatOrd>,
    /// The z of each batch's next layer, the batch and that layer.
    heads: BinaryHeap<Reverse<(FloatOrd, usize, usize)>>,
}

pub(super) fn queue(
    mut frame: ResMut<Frame>,
    mut phases: ResMut<ViewSortedRenderPhases<Transparent2d>>,
    views: Query<(Target, Option<&RenderLayers>)>,
    (mut pipelines, stock, cache): (
        ResMut<SpritePipelines>,
        Res<SpritePipeline>,
        Res<PipelineCache>,
    ),
    functions: Res<DrawFunctions<Transparent2d>>,
    mut merge: Local<Merge>,
) {
    if frame.batches.is_empty() {
        return;
    }
    for (target, layers) in &views {
        let Some(phase) = phases.get_mut(&target.view.retained_view_entity) else {
            continue;
        };
        merge.routes.clear();
        merge.routes.extend(frame.batches.iter().map(|batch| {
            match batch.paint {
                Paint::Image(_) => batch
                    .layers
                    .intersects(layers.unwrap_or_default())
                    .then(|| Route {
                        function: functions.read().id::<DrawSprites>(),
                        pipelines: pipelines.get(&target, &stock, &cache),
                        proxy: None,
                        bias: 0.0,
                        indexed: true,
                    }),
                Paint::Proxy(proxy) => {
                    phase
                        .items
                        .get(&(Entity::PLACEHOLDER, proxy))
                        .map(|item| Route {
                            function: item.draw_function,
                            pipelines: [item.pipeline; 3],
                            proxy: Some(proxy),
                            bias: item.sort_key.0,
                            indexed: item.indexed,
                        })
                }
            }
        }));
        merge.run(&mut frame, phase);
    }
}

impl Merge {
    fn run(&mut self, frame: &mut Frame, phase: &mut SortedRenderPhase<Transparent2d>) {
        self.others.clear();
        self.others
            .extend(phase.items.values().map(|item| item.sort_key));
        self.others.sort_unstable();
        for (index, (batch, route)) in frame.batches.iter().zip(&self.routes).enumerate() {
            if let Some((route, layer)) = route.zip(frame.layers[batch.stack.clone()].first()) {
                self.heads.push(Reverse((
                    FloatOrd(layer.z + route.bias),
                    index,
                    batch.stack.start,
                )));
            }
        }

        // The z up to which the last item may take more sprites.
        let mut open = None;
        while let Some(Reverse((z, batch, mut next))) = self.heads.pop()
            && let Some(route) = self.routes[batch]
        {
            let above = self
                .others
                .get(self.others.partition_point(|&other| other < z));
            let ceiling = above.copied().unwrap_or(FloatOrd(f32::INFINITY));
            if route.proxy.is_some() || open != Some(ceiling) {
                add_item(frame, phase, route, z);
            }
            open = route.proxy.is_none().then_some(ceiling);

            let limit = self
                .heads
                .peek()
                .map_or(ceiling, |Reverse((other, ..))| ceiling.min(*other));
            let first_draw = frame.draws.len();
            for layer in &frame.layers[next..frame.batches[batch].stack.end] {
                let z = FloatOrd(layer.z + route.bias);
                if z > limit {
                    self.heads.push(Reverse((z, batch, next)));
                    break;
                }
                let last = frame.draws[first_draw..].last_mut();
                if !last.is_some_and(|(_, last)| last.absorb(layer.records)) {
                    frame.draws.push((batch, layer.records));
                }
                next += 1;
            }
            if let Some(item) = frame.items.last_mut() {
                item.draws.end = frame.draws.len();
            }
        }
    }
}

fn add_item(
    frame: &mut Frame,
    phase: &mut SortedRenderPhase<Transparent2d>,
    route: Route,
    z: FloatOrd,
) {
    // The phase needs a key for each item, and the draw function the item's index.
    let key = Entity::from_raw_u32(frame.items.len() as u32).unwrap_or(Entity::PLACEHOLDER);
    frame.items.push(Item {
        draws: frame.draws.len()..frame.draws.len(),
        pipelines: route.pipelines,
    });
    phase.add_transient(Transparent2d {
        sort_key: z,
        entity: (key, route.proxy.unwrap_or(Entity::PLACEHOLDER.into())),
        pipeline: route.pipelines[0],
        draw_function: route.function,
        batch_range: 0..1,
        // No sprite of Bevy's has it, which ends the batch that they were in.
        extracted_index: usize::MAX,
        extra_index: PhaseItemExtraIndex::None,
        indexed: route.indexed,
    });
}
