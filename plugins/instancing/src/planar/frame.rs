//! What is drawn in this frame.

use core::{ops::Range, sync::atomic::AtomicUsize};

use bevy_asset::AssetId;
use bevy_camera::visibility::RenderLayers;
use bevy_ecs::prelude::*;
use bevy_image::Image;
use bevy_render::{
    render_phase::PhaseItemExtraIndex,
    render_resource::{BindGroup, CachedRenderPipelineId},
    sync_world::{MainEntity, MainEntityHashMap},
};
use bevy_sprite_render::Mesh2dUniform;

use super::records::Style;

/// What the records of a batch are drawn with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Paint {
    Image(AssetId<Image>),
    Proxy(MainEntity),
}

pub(super) struct Batch {
    pub(super) paint: Paint,
    pub(super) layers: RenderLayers,
    /// In [`Frame::layers`].
    pub(super) stack: Range<usize>,
    pub(super) image: Option<BindGroup>,
}

/// Neighbours in one of the buffers.
#[derive(Clone, Copy)]
pub(super) struct Records {
    pub(super) first: u32,
    pub(super) count: u32,
    /// If it has one, the records are flat sprites, and this is the index of their style.
    pub(super) style: Option<u32>,
}

impl Records {
    pub(super) fn range(self) -> Range<u32> {
        self.first..self.first + self.count
    }

    /// Adds records that follow on from these. Returns `false` for any others.
    #[inline]
    pub(super) fn absorb(&mut self, next: Self) -> bool {
        let follows = self.range().end == next.first && self.style == next.style;
        self.count += if follows { next.count } else { 0 };
        follows
    }
}

/// Records at one z.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub(super) z: f32,
    pub(super) records: Records,
}

/// The draws of one phase item.
pub(super) struct Item {
    /// In [`Frame::draws`].
    pub(super) draws: Range<usize>,
    /// For sprites, as `SpritePipelines::get` has them.
    pub(super) pipelines: [CachedRenderPipelineId; 3],
}

/// Mesh records that are neighbours in Bevy's buffer too.
pub(super) struct HandedOver {
    pub(super) ours: Range<u32>,
    pub(super) first: u32,
    pub(super) binding: PhaseItemExtraIndex,
}

#[derive(Resource, Default)]
pub(super) struct Frame {
    pub(super) batches: Vec<Batch>,
    pub(super) batch_of_proxy: MainEntityHashMap<usize>,
    /// Batch by batch, the lowest first.
    pub(super) layers: Vec<Layer>,
    pub(super) styles: Vec<Style>,
    /// Where the sides follow the origins, in the buffer of flat sprites.
    pub(super) sides_start: u64,
    pub(super) meshes: Vec<Mesh2dUniform>,
    pub(super) handed_over: Vec<HandedOver>,
    pub(super) items: Vec<Item>,
    /// Each with its batch.
    pub(super) draws: Vec<(usize, Records)>,
    pub(super) draw_count: AtomicUsize,
}

impl Frame {
    pub(super) fn clear(&mut self) {
        self.batches.clear();
        self.batch_of_proxy.clear();
        self.layers.clear();
        self.styles.clear();
        self.meshes.clear();
        self.handed_over.clear();
        self.items.clear();
        self.draws.clear();
    }
}
