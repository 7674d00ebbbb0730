//! What is known of each graph that a folded instance plays, and the making of its arrangements.

use alloc::sync::Arc;
use core::{hash::BuildHasher, sync::atomic::Ordering::Relaxed};

use bevy_animation::{
    AnimationTargetId,
    graph::{AnimationGraph, AnimationMask, AnimationNodeIndex, AnimationNodeType},
};
use bevy_asset::{AssetEvent, AssetId, Assets, uuid::Uuid};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_lineage_model::internal::{Layer, Mix, Motion, Run, TrackId, Weight};
use bevy_platform::{collections::HashMap, hash::FixedHasher};

use super::arrangement::{Arrangement, Nodes, Source};
use crate::clips::{Clips, Found};

/// Beyond so many of one graph, the arrangements that no player has are forgotten.
const MOST_SPARE: usize = 256;
/// A graph that is deeper is left to Bevy.
const MOST_DEPTH: usize = 200;

type GraphId = AssetId<AnimationGraph>;

/// Bevy reads a graph's edges and masks when it hears of an edit, and all else in each frame. So do we.
#[derive(Default)]
struct Plan {
    /// For each node: its children in order, and its mask with those of the nodes above it.
    nodes: Vec<(Vec<AnimationNodeIndex>, AnimationMask)>,
    root: AnimationNodeIndex,
    /// Of all that is read in each frame. `None` while there is no such graph.
    fingerprint: Option<u64>,
    arrangements: HashMap<Nodes, Arc<Arrangement>>,
    /// How many of those were in use when the others were last forgotten.
    kept: usize,
}

#[derive(Default)]
pub(crate) struct Plans {
    all: HashMap<GraphId, Plan>,
    events: MessageCursor<AssetEvent<AnimationGraph>>,
}

fn graph_in(world: &World, id: GraphId) -> Option<&AnimationGraph> {
    world.get_resource::<Assets<AnimationGraph>>()?.get(id)
}

fn fingerprint(graph: &AnimationGraph) -> u64 {
    let nodes = graph.graph.node_weights().enumerate().map(|(index, node)| {
        let clip = match &node.node_type {
            AnimationNodeType::Clip(clip) => Ok(clip.id()),
            other => Err(matches!(other, AnimationNodeType::Add)),
        };
        FixedHasher.hash_one((index, clip, node.weight.to_bits()))
    });
    let groups = graph.mask_groups.iter().map(|it| FixedHasher.hash_one(it));
    nodes.chain(groups).fold(0, u64::wrapping_add)
}

impl Plan {
    fn of(graph: &AnimationGraph) -> Self {
        let children = |node| {
            let mut all = Vec::from_iter(graph.graph.neighbors(node));
            all.sort_unstable();
            (all, 0)
        };
        let mut nodes = Vec::from_iter(graph.nodes().map(children));
        // A node with several parents has the mask of the first way to it, as in Bevy.
        let (mut is_met, mut unvisited) = (vec![false; nodes.len()], vec![(graph.root, 0)]);
        while let Some((index, above)) = unvisited.pop() {
            if let Some(node) = graph.get(index)
                && !core::mem::replace(&mut is_met[index.index()], true)
            {
                let (children, mask) = &mut nodes[index.index()];
                *mask = above | node.mask;
                unvisited.extend(children.iter().rev().map(|&child| (child, *mask)));
            }
        }
        Self {
            nodes,
            root: graph.root,
            fingerprint: Some(fingerprint(graph)),
            ..Self::default()
        }
    }

    fn outdate(&mut self) {
        (self.arrangements.drain()).for_each(|(_, it)| it.is_stale.store(true, Relaxed));
    }
}

impl Plans {
    pub(super) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Marks the arrangements of the graphs that have changed as stale, or else `all` of them.
    pub(super) fn follow_edits(&mut self, world: &World, all: bool) {
        let events = world.get_resource().map(|it| self.events.read(it));
        for event in events.into_iter().flatten() {
            if let AssetEvent::Added { id } | AssetEvent::Modified { id } = event
                && let Some(mut plan) = self.all.remove(id)
            {
                plan.outdate();
            }
        }
        self.all.retain(|&id, plan| {
            let new = graph_in(world, id).map(fingerprint);
            let old = core::mem::replace(&mut plan.fingerprint, new);
            let is_used = plan
                .arrangements
                .values()
                .any(|it| Arc::strong_count(it) > 1);
            if all || old != new {
                plan.outdate();
            }
            is_used && old.is_some() == new.is_some()
        });
    }

    pub(super) fn arrange(
        &mut self,
        world: &World,
        clips: &mut Clips,
        id: GraphId,
        nodes: Nodes,
    ) -> Arc<Arrangement> {
        let graph = graph_in(world, id);
        let plan = (self.all.entry(id)).or_insert_with(|| graph.map(Plan::of).unwrap_or_default());
        if let Some(known) = plan.arrangements.get(&nodes) {
            return known.clone();
        }
        let mut made = Arrangement {
            graph: id,
            nodes: nodes.clone(),
            ..Arrangement::default()
        };
        if let Some(graph) = graph {
            let mut pruner = Pruner {
                world,
                clips,
                graph,
                plan,
                made: &mut made,
            };
            match pruner.branch(plan.root, 0) {
                Some(Branch {
                    growth: Growth::Group(mix, all),
                    ..
                }) => lay_out(&mut made, all, (mix, 0)),
                only => lay_out(&mut made, Vec::from_iter(only), (Mix::Blend, 0)),
            }
        }
        made.is_beyond_gpu = !made.layers.iter().all(Layer::suits_gpu);
        if plan.arrangements.len() > plan.kept * 2 + MOST_SPARE {
            plan.arrangements.retain(|_, it| Arc::strong_count(it) > 1);
            plan.kept = plan.arrangements.len();
        }
        plan.arrangements
            .entry(nodes)
            .or_insert(Arc::new(made))
            .clone()
    }
}

/// A node that has an active clip at or below it.
struct Branch {
    weight: f32,
    growth: Growth,
}

enum Growth {
    Clip(Arc<Motion>, Source),
    Group(Mix, Vec<Branch>),
}

/// Cuts a graph down to the branches that take part.
struct Pruner<'a> {
    world: &'a World,
    clips: &'a mut Clips,
    graph: &'a AnimationGraph,
    plan: &'a Plan,
    made: &'a mut Arrangement,
}

impl Pruner<'_> {
    fn branch(&mut self, index: AnimationNodeIndex, depth: usize) -> Option<Branch> {
        let (node, (children, mask)) =
            (self.graph.get(index)?, self.plan.nodes.get(index.index())?);
        self.made.is_unknown |= depth > MOST_DEPTH;
        (!self.made.is_unknown).then_some(())?;
        let weight = if node.weight.is_finite() {
            node.weight
        } else {
            0.0
        };
        let mut below =
            Vec::from_iter(children.iter().filter_map(|&it| self.branch(it, depth + 1)));
        let growth = match &node.node_type {
            AnimationNodeType::Clip(handle) => {
                self.made.is_unknown |= !below.is_empty();
                let node = self.made.nodes.iter().position(|&it| it == index)?;
                let clip = match self.clips.find(self.world, handle) {
                    Found::Ready(clip) => clip,
                    Found::Loading => return None,
                    Found::Unplayable => {
                        self.made.is_unknown |= self.clips.exists(self.world, handle);
                        return None;
                    }
                };
                let is_masked = |&track: &TrackId| {
                    let groups = self
                        .graph
                        .mask_groups
                        .get(&AnimationTargetId(Uuid::from_u128(track)));
                    groups.is_some_and(|it| it & mask != 0)
                };
                let motion = clip.without(
                    clip.motion
                        .tracks
                        .iter()
                        .map(|it| it.0)
                        .filter(is_masked)
                        .collect(),
                );
                let events = clip
                    .events
                    .iter()
                    .filter(|it| it.target.is_some_and(|it| !is_masked(&it)));
                self.made.events.extend(events.map(|it| (node, it.clone())));
                self.made.clips.push((clip, motion.clone()));
                Growth::Clip(
                    motion,
                    Source {
                        node,
                        factor: Some(weight),
                    },
                )
            }
            _ if below.is_empty() => return None,
            // A blend of one is that one, with the weight of the blend.
            AnimationNodeType::Blend if below.len() == 1 => match below.pop()?.growth {
                Growth::Clip(motion, source) => Growth::Clip(
                    motion,
                    Source {
                        factor: None,
                        ..source
                    },
                ),
                group => group,
            },
            AnimationNodeType::Blend => Growth::Group(Mix::Blend, below),
            AnimationNodeType::Add => Growth::Group(Mix::Add, below),
        };
        Some(Branch { weight, growth })
    }
}

fn lay_out(made: &mut Arrangement, branches: Vec<Branch>, (mix, depth): (Mix, u8)) {
    for Branch { weight, growth } in branches {
        let (run, source) = match growth {
            Growth::Clip(motion, source) => (
                Some(Run {
                    motion,
                    position: 0.0,
                    speed: 0.0,
                    repeats: false,
                }),
                Some(source),
            ),
            Growth::Group(own_mix, below) => {
                lay_out(made, below, (own_mix, depth + 1));
                (None, None)
            }
        };
        made.layers.push(Layer {
            run,
            weight: Weight::steady(weight),
            mix,
            depth,
        });
        made.sources.push(source);
    }
}
