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
};
use bevy_sprite_render::{DrawSprite, SpritePipeline};

use super::{
    draw::DrawSprites,
    frame::{Draw, Frame, Paint, Records},
    loose::{self, should_be_loose},
    pipeline::SpritePipelines,
};
use crate::compat::{
    items::key_of,
    sprite::{extracted::BevysSprites, target::Target},
};

/// How a batch is drawn in one view.
#[derive(Clone, Copy)]
struct Route {
    function: DrawFunctionId,
    /// For sprites, as `SpritePipelines::get` has them.
    pipelines: [CachedRenderPipelineId; 3],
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
    mut bevys: BevysSprites,
    mut merge: Local<Merge>,
) {
    if frame.batches.is_empty() {
        return;
    }
    for (target, layers) in &views {
        let Some(phase) = phases.get_mut(&target.view.retained_view_entity) else {
            continue;
        };
        let sees = |batch: &super::frame::Batch| {
            (batch.render_layers).intersects(layers.unwrap_or_default())
        };
        merge.list_others(phase);
        let mut has_joined = false;
        for index in 0..frame.batches.len() {
            let batch = &frame.batches[index];
            if !matches!(batch.paint, Paint::Image(_)) || !sees(batch) {
                continue;
            }
            if batch.is_loose {
                let pipeline = bevys.pipelines.specialize(&cache, &stock, target.key());
                let function = functions.read().id::<DrawSprite>();
                loose::join(&mut bevys, (&frame, index), phase, (function, pipeline));
                has_joined = true;
            }
            let is_cut = should_be_loose(frame.layers_of(index), &merge.others, batch.is_loose);
            frame.batches[index].should_be_loose |= is_cut;
        }

        merge.routes.clear();
        merge
            .routes
            .extend(frame.batches.iter().map(|batch| match batch.paint {
                Paint::Image(_) => (sees(batch) && !batch.is_loose).then(|| Route {
                    function: functions.read().id::<DrawSprites>(),
                    pipelines: pipelines.get(&target, &stock, &cache),
                    bias: 0.0,
                    indexed: true,
                }),
                Paint::Proxy(proxy) => phase.items.get(&(Entity::PLACEHOLDER, proxy)).map(|item| {
                    Route {
                        function: item.draw_function,
                        pipelines: [item.pipeline; 3],
                        bias: item.sort_key.0,
                        indexed: item.indexed,
                    }
                }),
            }));
        if has_joined && merge.routes.iter().any(Option::is_some) {
            merge.list_others(phase);
        }
        merge.run(&mut frame, phase);
    }
}

impl Merge {
    fn list_others(&mut self, phase: &SortedRenderPhase<Transparent2d>) {
        self.others.clear();
        (self.others).extend(phase.items.values().map(|item| item.sort_key));
        self.others.sort_unstable();
    }

    fn run(&mut self, frame: &mut Frame, phase: &mut SortedRenderPhase<Transparent2d>) {
        for (batch, route) in self.routes.iter().enumerate() {
            if let Some((route, layer)) = route.zip(frame.layers_of(batch).first()) {
                (self.heads).push(Reverse((FloatOrd(layer.z + route.bias), batch, 0)));
            }
        }

        // The z up to which the last item may take more draws, and its function.
        let mut open = None;
        let mut above = &self.others[..];
        while let Some(Reverse((z, batch, first))) = self.heads.pop()
            && let Some(route) = self.routes[batch]
        {
            above = &above[above.iter().take_while(|&&other| other < z).count()..];
            let ceiling = above.first().copied().unwrap_or(FloatOrd(f32::INFINITY));
            if open.replace((ceiling, route.function)) != open {
                add_item(frame, phase, route, z);
            }

            let next_head = self.heads.peek().map(|Reverse((z, ..))| *z);
            let limit = next_head.map_or(ceiling, |other| ceiling.min(other));
            let (first_draw, stack) = (frame.draws.len(), frame.batches[batch].stack);
            for next in first..frame.layers_of(batch).len() {
                let layer = frame.layers_of(batch)[next];
                let z = FloatOrd(layer.z + route.bias);
                if z > limit {
                    self.heads.push(Reverse((z, batch, next)));
                    break;
                }
                let (records, last) = (layer.records, frame.draws[first_draw..].last_mut());
                if !last.is_some_and(|last| last.records.absorb(records)) {
                    let pipeline = route.pipelines[kind_of(frame, stack, records)];
                    frame.draws.push(Draw {
                        batch,
                        records,
                        pipeline,
                    });
                }
            }
            if let Some(item) = frame.items.last_mut() {
                item.end = frame.draws.len();
            }
        }
    }
}

/// Which of a route's pipelines draws some records.
fn kind_of(frame: &Frame, stack: usize, records: Records) -> usize {
    match records.style {
        None => 0,
        Some(style) if frame.stacks[stack].styles[style as usize].has_sides() => 1,
        Some(_) => 2,
    }
}

fn add_item(
    frame: &mut Frame,
    phase: &mut SortedRenderPhase<Transparent2d>,
    route: Route,
    z: FloatOrd,
) {
    phase.add_transient(Transparent2d {
        sort_key: z,
        entity: (Entity::PLACEHOLDER, key_of(frame.items.len()).into()),
        pipeline: route.pipelines[0],
        draw_function: route.function,
        batch_range: 0..1,
        // No sprite of Bevy's has it, which ends the batch that they were in.
        extracted_index: usize::MAX,
        extra_index: PhaseItemExtraIndex::None,
        indexed: route.indexed,
    });
    frame.items.push(frame.draws.len()..frame.draws.len());
}
