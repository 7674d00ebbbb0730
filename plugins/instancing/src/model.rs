//! What is drawn for a folded instance or a swarm's member, which has no entities for its parts.
//!
//! A *model* is a list of *leaves*, each a part with a look and its offset from the root. All
//! instances that look alike share one model, so an edit of their prefab changes one list.
//!
//! Nested prefabs multiply, and a city may come to a hundred million leaves. So a model copies the
//! leaves of only those subtrees that are small. It refers to the model of any other, which it
//! shares with every other use of the same prefab.
//!
//! The instances that differ from their prefab share one model too, which is *dressed*. It has a leaf
//! for each garment of their wardrobe, and the outfit of each tells which of those it shows.

pub(crate) mod outfits;
mod read;
mod registry;
pub(crate) mod repertoire;

use bevy_camera::visibility::{RenderLayers, VisibilityRange};
use bevy_color::Color;
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Bond, Context, Folding, Overrides, Placement, Rig, Styling, Subject,
};
use bevy_math::Affine3A;

use crate::{Tint, batch::groups::DrawGroupId};

pub(crate) use registry::Models;

pub(crate) type ModelId = u32;

/// The most leaves of a *small* model. One thread on the GPU handles all of them, and notes in one
/// `u32` which were occluded.
pub(crate) const SMALL: u64 = 32;

/// All that decides what a model consists of.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ModelKey {
    pub(crate) parts: Folding,
    pub(crate) context: Context,
    /// The draw group of the 3D mesh that a carrier has itself.
    pub(crate) own: Option<DrawGroupId>,
    pub(crate) is_dressed: bool,
}

/// The least distance from a camera at which something is shown, and that at which it ends.
pub(crate) type Distances = [f32; 2];

pub(crate) fn distances(range: &VisibilityRange) -> Distances {
    [range.start_margin.start, range.end_margin.end]
}

/// A part that has a mesh or a sprite.
#[derive(Clone)]
pub(crate) struct Leaf {
    /// From the model's root, at rest.
    pub(crate) offset: Affine3A,
    pub(crate) bond: Bond,
    /// What it has, or a part between it and the model's root.
    pub(crate) styling: Styling,
    /// The prefab or prefab part. `Subject::part` tells what it shows.
    pub(crate) node: Entity,
    /// With these laid over it.
    pub(crate) overrides: Overrides,
    /// The draw group of its 3D mesh.
    pub(crate) group: Option<DrawGroupId>,
    /// Whether it has a sprite or a 2D mesh.
    pub(crate) is_flat: bool,
    pub(crate) layers: RenderLayers,
    /// For 2D. That of a 3D mesh is in the key of its draw group.
    pub(crate) range: Option<Distances>,
    /// `None` if it takes that of the root.
    pub(crate) tag: Option<u32>,
    /// Whether it is shown under a hidden root too.
    pub(crate) is_always_shown: bool,
}

impl Leaf {
    /// One at the root that shows only a 3D mesh, if even that.
    fn of_root(node: Entity, group: Option<DrawGroupId>) -> Self {
        Self {
            offset: Affine3A::IDENTITY,
            bond: Bond::Fixed,
            styling: Styling::default(),
            node,
            overrides: Overrides::default(),
            group,
            is_flat: false,
            layers: RenderLayers::default(),
            range: None,
            tag: None,
            is_always_shown: false,
        }
    }

    /// `None` if its part is disabled.
    pub(crate) fn subject<'w>(&'w self, world: &'w World) -> Option<Subject<'w>> {
        Some(Subject::part(world, self.node)?.with(&self.overrides))
    }

    /// The same leaf in a model further up.
    pub(crate) fn below(&self, above: &Placement) -> Self {
        Self {
            offset: above.offset * self.offset,
            styling: self.styling.below(above.styling),
            ..self.clone()
        }
    }
}

/// One model as a part of another.
#[derive(Clone, Copy)]
pub(crate) struct Nested {
    pub(crate) placement: Placement,
    pub(crate) model: ModelId,
}

/// How many leaves of each kind a model has, nested ones included.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amounts {
    pub(crate) all: u64,
    /// The 3D meshes that are drawn by instancing.
    pub(crate) drawn: u64,
    /// The 3D meshes whose draw group falls back.
    pub(crate) fallen_back: u64,
    pub(crate) flat: u64,
}

impl Amounts {
    fn add(&mut self, other: Self) {
        self.all = self.all.saturating_add(other.all);
        self.drawn = self.drawn.saturating_add(other.drawn);
        self.fallen_back = self.fallen_back.saturating_add(other.fallen_back);
        self.flat = self.flat.saturating_add(other.flat);
    }
}

/// What becomes of a model from afar, under `AutoLod`.
#[derive(Clone, Default)]
pub(crate) struct Merging {
    /// For each leaf, whether the merged levels have it: the model's own, and those of a model that
    /// takes this one in. It is empty if they have none.
    pub(crate) leaves: Vec<bool>,
    /// The same for each nested model. Its leaves that cannot be merged are drawn all the same.
    pub(crate) nested: Vec<bool>,
    /// The draw groups of its merged meshes, each with whether a tint from above leaves it as it is.
    pub(crate) groups: Vec<(DrawGroupId, bool)>,
    /// The error from which those are drawn.
    pub(crate) error: f32,
}

impl Merging {
    pub(crate) fn far_leaves(&self) -> impl Iterator<Item = Leaf> {
        self.groups.iter().map(|&(group, is_tinted)| {
            let mut leaf = Leaf::of_root(Entity::PLACEHOLDER, Some(group));
            leaf.styling.tint = is_tinted.then_some(Tint(Color::WHITE));
            leaf
        })
    }
}

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) leaves: Vec<Leaf>,
    /// None of them is small.
    pub(crate) nested: Vec<Nested>,
    pub(crate) amounts: Amounts,
    /// `None` if no leaf is posed. Those of nested models never are.
    pub(crate) rig: Option<Rig>,
    /// Whether its leaves are the garments of a wardrobe, by their numbers.
    pub(crate) is_dressed: bool,
    /// Whether any part has a tint.
    pub(crate) has_tints: bool,
    /// It is higher than every model that it was made from.
    pub(crate) height: u32,
    pub(crate) merging: Merging,
}

impl Model {
    pub(crate) fn is_small(&self) -> bool {
        self.amounts.all <= SMALL || self.is_dressed
    }
}
