//! An `AnimationGraph` as a file spells it. Reflection cannot see into Bevy's own.

use bevy_animation::{
    AnimationClip, AnimationTargetId,
    graph::{
        AnimationDiGraph, AnimationGraph, AnimationGraphNode, AnimationNodeIndex, AnimationNodeType,
    },
};
use bevy_app::App;
use bevy_asset::{Handle, uuid::Uuid};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::ReflectWrittenAs;
use bevy_reflect::{Reflect, Typed, std_traits::ReflectDefault};
use tracing::error;

#[derive(Reflect, Clone, Default)]
#[reflect(Default, Clone)]
#[type_path = "bevy_lineage"]
struct ClipGraph {
    /// In the order of their indices.
    nodes: Vec<ClipGraphNode>,
    root: u32,
    /// Each target with the bits of its groups.
    mask_groups: Vec<(Uuid, u64)>,
}

#[derive(Reflect, Clone)]
#[reflect(Default, Clone)]
#[type_path = "bevy_lineage"]
struct ClipGraphNode {
    kind: ClipGraphKind,
    weight: f32,
    mask: u64,
    children: Vec<u32>,
}

#[derive(Reflect, Clone)]
#[type_path = "bevy_lineage"]
enum ClipGraphKind {
    Blend,
    Add,
    Clip(Handle<AnimationClip>),
}

impl Default for ClipGraphNode {
    fn default() -> Self {
        Self {
            kind: ClipGraphKind::Blend,
            weight: 1.0,
            mask: 0,
            children: Vec::new(),
        }
    }
}

pub(crate) fn register(app: &mut App) {
    app.register_type::<AnimationGraph>()
        .register_type::<ClipGraph>();
    let mut registry = app.world().resource::<AppTypeRegistry>().write();
    if let Some(graph) = registry.get_mut(core::any::TypeId::of::<AnimationGraph>()) {
        graph.insert(ReflectWrittenAs {
            type_info: ClipGraph::type_info(),
            write: |graph| Some(Box::new(ClipGraph::of(graph.downcast_ref()?))),
            read: |written| Some(Box::new(written.downcast::<ClipGraph>().ok()?.build())),
        });
    }
}

impl ClipGraph {
    fn of(graph: &AnimationGraph) -> Self {
        let node_of = |index| {
            let (node, children) = (&graph[index], graph.graph.neighbors(index));
            let mut children = Vec::from_iter(children.map(|it| it.index() as u32));
            children.sort_unstable();
            let kind = match &node.node_type {
                AnimationNodeType::Clip(clip) => ClipGraphKind::Clip(clip.clone()),
                AnimationNodeType::Blend => ClipGraphKind::Blend,
                AnimationNodeType::Add => ClipGraphKind::Add,
            };
            ClipGraphNode {
                kind,
                weight: node.weight,
                mask: node.mask,
                children,
            }
        };
        let mut mask_groups = Vec::from_iter(
            graph
                .mask_groups
                .iter()
                .map(|(target, &bits)| (target.0, bits)),
        );
        mask_groups.sort_unstable();
        Self {
            nodes: graph.nodes().map(node_of).collect(),
            root: graph.root.index() as u32,
            mask_groups,
        }
    }

    /// Whether its numbers all name nodes, and no node is below itself. Bevy would crash otherwise.
    fn is_sound(&self) -> bool {
        let mut parents = vec![0_usize; self.nodes.len()];
        for &child in self.nodes.iter().flat_map(|it| &it.children) {
            match parents.get_mut(child as usize) {
                Some(count) => *count += 1,
                None => return false,
            }
        }
        let mut free = Vec::from_iter((0..parents.len()).filter(|&it| parents[it] == 0));
        while let Some(node) = free.pop() {
            for child in self.nodes[node].children.iter().map(|&it| it as usize) {
                parents[child] -= 1;
                free.extend((parents[child] == 0).then_some(child));
            }
        }
        (self.root as usize) < parents.len() && parents.iter().all(|&it| it == 0)
    }

    fn build(self) -> AnimationGraph {
        if !self.is_sound() {
            error!(
                "A `ClipGraph` in a file plays nothing, because its `root` or one of its `children` is \
                 not the number of one of its `nodes`, or a node is below itself. Count the nodes from 0."
            );
            return AnimationGraph::new();
        }
        let mut graph = AnimationDiGraph::default();
        for node in &self.nodes {
            let node_type = match &node.kind {
                ClipGraphKind::Clip(clip) => AnimationNodeType::Clip(clip.clone()),
                ClipGraphKind::Blend => AnimationNodeType::Blend,
                ClipGraphKind::Add => AnimationNodeType::Add,
            };
            graph.add_node(AnimationGraphNode {
                node_type,
                mask: node.mask,
                weight: node.weight,
            });
        }
        for (parent, node) in (0..).zip(&self.nodes) {
            graph.extend_with_edges(node.children.iter().map(|&child| (parent, child)));
        }
        AnimationGraph {
            graph,
            root: AnimationNodeIndex::from(self.root),
            mask_groups: self
                .mask_groups
                .into_iter()
                .map(|(target, bits)| (AnimationTargetId(target), bits))
                .collect(),
        }
    }
}
