//! What is drawn for a folded instance or a swarm's member, which has no entities for its parts.
//!
//! A *model* is a list of *leaves*, each a part with a look and its offset from the root. All
//! instances that look alike share one model, so an edit of their prefab changes one list.
//!
//! Nested prefabs multiply, and a city may come to a hundred million leaves. So a model copies the
//! leaves of only those subtrees that are small. It refers to the model of any other, which it
//! shares with every other use of the same prefab.

mod read;
mod registry;
mod rig;

use alloc::sync::Arc;

use bevy_camera::visibility::RenderLayers;
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::internal::Carrier;
use bevy_math::Affine3A;

use crate::{batch::groups::DrawGroupId, look::Overlay, style::Styling};
pub(crate) use registry::Models;
pub(crate) use rig::{Bond, Rig};

pub(crate) type ModelId = u32;

/// The most leaves of a *small* model. One thread on the GPU handles all of them, and notes in one
/// `u32` which were occluded.
pub(crate) const SMALL: u64 = 32;

/// What an entity or a swarm's member shows: the mesh of a draw group, or a model.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Content(pub(crate) u32);

impl Content {
    /// Set for a model. The two bits above it are left for flags.
    pub(crate) const MODEL: u32 = 1 << 29;

    pub(crate) const fn of_group(group: DrawGroupId) -> Self {
        Self(group)
    }

    pub(crate) fn of_model(model: ModelId) -> Self {
        Self(model | Self::MODEL)
    }

    #[inline(always)]
    pub(crate) fn model(self) -> Option<ModelId> {
        (self.0 & Self::MODEL != 0).then_some(self.0 & !Self::MODEL)
    }

    #[inline(always)]
    pub(crate) fn group(self) -> Option<DrawGroupId> {
        (self.0 & Self::MODEL == 0).then_some(self.0)
    }
}

/// Whether a part is shown, by its own `Visibility` and that of the parts above it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) enum Shown {
    #[default]
    WithRoot,
    Always,
    Never,
}

/// What the parts at some place in a tree get from above.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Context {
    /// Without the tag if `takes_root_tag` is set.
    pub(crate) overlay: Overlay,
    /// The root's `MeshTag` is uploaded with its transform, so that tags need no model each.
    pub(crate) takes_root_tag: bool,
    pub(crate) shown: Shown,
    /// Whether the nearest tint above has an alpha below 1. The tint itself is no part of this, so
    /// that tints need no model each.
    pub(crate) is_faded: bool,
    /// Whether `AutoLod` is above.
    pub(crate) has_levels: bool,
}

impl Context {
    /// For the parts right below a root.
    pub(crate) fn of_root(mut overlay: Overlay) -> Self {
        Self {
            takes_root_tag: overlay.tag.take().is_some(),
            overlay,
            ..Self::default()
        }
    }
}

/// All that decides what a model consists of.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ModelKey {
    pub(crate) subject: ModelOf,
    pub(crate) context: Context,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum ModelOf {
    /// An entity of a folded instance: the parts that it carries, and the draw group of its own 3D
    /// mesh.
    Carrier {
        base: Entity,
        carrier: Carrier,
        own: Option<DrawGroupId>,
        /// Whether it has a `Playback`.
        is_played: bool,
    },
    /// A member of a swarm of this prefab.
    Member { prefab: Entity, is_played: bool },
    /// Some sibling parts. Two uses of one nested prefab have the same.
    Parts(Arc<[Entity]>),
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
    /// That of its 3D mesh.
    pub(crate) group: Option<DrawGroupId>,
    /// Whether it has a sprite or a 2D mesh.
    pub(crate) is_flat: bool,
    pub(crate) layers: RenderLayers,
    /// `None` if it takes that of the root.
    pub(crate) tag: Option<u32>,
    /// Whether it is shown under a hidden root too.
    pub(crate) is_always_shown: bool,
}

impl Leaf {
    /// The same leaf in a model further up.
    pub(crate) fn below(&self, above: &Placement) -> Self {
        Self {
            offset: above.offset * self.offset,
            styling: self.styling.below(above.styling),
            ..self.clone()
        }
    }
}

/// Where the root of one model is in another, and what the parts above it add to its styling.
#[derive(Clone, Copy, Default)]
pub(crate) struct Placement {
    pub(crate) offset: Affine3A,
    pub(crate) styling: Styling,
}

impl Placement {
    #[inline]
    pub(crate) fn below(&self, above: &Self) -> Self {
        Self {
            offset: above.offset * self.offset,
            styling: self.styling.below(above.styling),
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

#[derive(Default)]
pub(crate) struct Model {
    pub(crate) leaves: Vec<Leaf>,
    /// None of them is small.
    pub(crate) nested: Vec<Nested>,
    pub(crate) amounts: Amounts,
    /// `None` if no leaf is posed. Those of nested models never are.
    pub(crate) rig: Option<Rig>,
    /// Whether any part has a tint.
    pub(crate) has_tints: bool,
    /// It is higher than every model that it was made from.
    pub(crate) height: u32,
}

impl Model {
    pub(crate) fn is_small(&self) -> bool {
        self.amounts.all <= SMALL
    }
}
