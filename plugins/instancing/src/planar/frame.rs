//! What is drawn in this frame, and what of it is left from the frames before.
//!
//! The records of each batch are in one of two *stacks*. A batch that changes goes to the busy
//! stack, which is then written anew. One that has stood still for a while goes to the calm stack,
//! so that a few moving sprites do not have a whole level sorted and uploaded again.

use core::{hash::BuildHasher, ops::Range, sync::atomic::AtomicUsize};

use bevy_asset::AssetId;
use bevy_camera::visibility::RenderLayers;
use bevy_ecs::prelude::*;
use bevy_image::Image;
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use bevy_render::{
    render_phase::PhaseItemExtraIndex,
    render_resource::{BindGroup, CachedRenderPipelineId},
    sync_world::{MainEntity, MainEntityHashMap},
};
use smallvec::SmallVec;

use super::records::Style;
use crate::compat::sprite::records::{MeshRecord, SpriteRecord};

/// The indices of the stacks.
pub(super) const CALM: usize = 0;
pub(super) const BUSY: usize = 1;
/// A batch has stood still for a while after this many frames.
const CALM_FRAMES: u32 = 3;

/// What the records of a batch are drawn with.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Paint {
    Image(AssetId<Image>),
    Proxy(MainEntity),
}

type BatchKey = (Paint, SmallVec<[u64; 1]>);

pub(super) struct Batch {
    pub(super) paint: Paint,
    pub(super) render_layers: RenderLayers,
    pub(super) image: Option<BindGroup>,
    pub(super) stack: usize,
    /// In [`Stack::layers`].
    pub(super) layers: Range<usize>,
    /// Whether its sprites join Bevy's own.
    pub(super) is_loose: bool,
    /// Whether they should. That is found out when they are queued, and holds from the next frame
    /// on.
    pub(super) should_be_loose: bool,
    /// A hash of the spans that show anything, in this frame and in the last.
    digests: [u64; 2],
    shown: usize,
    /// For how many frames it has not changed.
    calm_frames: u32,
}

impl Batch {
    pub(super) fn add_span(&mut self, signature: u64, shown: usize, has_changed: bool) {
        self.digests[0] = FixedHasher.hash_one((self.digests[0], signature));
        self.shown += shown;
        if has_changed {
            self.calm_frames = 0;
        }
    }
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

/// The records of some batches. It may still hold those of a batch that has left it.
#[derive(Default)]
pub(super) struct Stack {
    /// Batch by batch, the lowest first.
    pub(super) layers: Vec<Layer>,
    pub(super) styles: Vec<Style>,
    /// Where the sides follow the origins, in the buffer of flat sprites.
    pub(super) sides_start: u64,
    pub(super) loose: Vec<SpriteRecord>,
    pub(super) mesh_count: usize,
    /// The records of the meshes, on a device without storage buffers. Others have them in a `Parcel`.
    pub(super) meshes: Vec<MeshRecord>,
    pub(super) are_meshes_sent: bool,
    /// The rows that it was made from.
    pub(super) rows: usize,
}

/// Some records of a batch, in one view.
#[derive(Clone, Copy)]
pub(super) struct Draw {
    pub(super) batch: usize,
    pub(super) records: Records,
    pub(super) pipeline: CachedRenderPipelineId,
}

/// Mesh records that are neighbours in Bevy's buffer too.
pub(super) struct HandedOver {
    /// The records of the calm stack are counted first.
    pub(super) ours: Range<u32>,
    pub(super) first: u32,
    pub(super) binding: PhaseItemExtraIndex,
}

#[derive(Resource, Default)]
pub(super) struct Frame {
    /// In the order in which they were found, which is that of their draws at equal z.
    pub(super) batches: Vec<Batch>,
    batch_of_key: HashMap<BatchKey, usize>,
    /// The batches of the last frame that have not been found again yet.
    former: HashMap<BatchKey, Batch>,
    pub(super) batch_of_proxy: MainEntityHashMap<usize>,
    pub(super) stacks: [Stack; 2],
    /// The rows of calm batches that have been written with the busy stack, for nothing.
    wasted_rows: usize,
    pub(super) handed_over: Vec<HandedOver>,
    /// For each of our phase items, its place in `draws`.
    pub(super) items: Vec<Range<usize>>,
    pub(super) draws: Vec<Draw>,
    pub(super) draw_count: AtomicUsize,
}

impl Frame {
    pub(super) fn begin(&mut self) {
        let key_of = |batch: &Batch| (batch.paint, batch.render_layers.bits().into());
        self.former.clear();
        (self.former).extend(self.batches.drain(..).map(|it| (key_of(&it), it)));
        self.batch_of_key.clear();
        self.batch_of_proxy.clear();
        self.items.clear();
        self.draws.clear();
    }

    /// The index of a batch, which is added if this frame lacks it.
    pub(super) fn batch_of(&mut self, paint: Paint, render_layers: &RenderLayers) -> usize {
        let entry = (self.batch_of_key).entry((paint, render_layers.bits().into()));
        *entry.or_insert_with_key(|key| {
            if let Paint::Proxy(proxy) = paint {
                self.batch_of_proxy.insert(proxy, self.batches.len());
            }
            let mut batch = Batch {
                paint,
                render_layers: render_layers.clone(),
                image: None,
                stack: BUSY,
                layers: 0..0,
                is_loose: false,
                should_be_loose: false,
                digests: [0; 2],
                shown: 0,
                calm_frames: 0,
            };
            if let Some(old) = self.former.remove(key) {
                (batch.stack, batch.layers) = (old.stack, old.layers);
                (batch.is_loose, batch.digests[1]) = (old.should_be_loose, old.digests[0]);
                if old.is_loose == old.should_be_loose {
                    batch.calm_frames = old.calm_frames.saturating_add(1);
                }
            }
            self.batches.push(batch);
            self.batches.len() - 1
        })
    }

    /// Puts each batch into its stack, once it has all its spans. Returns which stacks must be
    /// written anew.
    pub(super) fn choose_stacks(&mut self) -> [bool; 2] {
        let mut is_stale = [false; 2];
        for batch in &mut self.batches {
            if batch.digests[0] != batch.digests[1] {
                batch.calm_frames = 0;
            }
            if batch.calm_frames == 0 {
                (batch.stack, is_stale[BUSY]) = (BUSY, true);
            }
        }
        let is_due = |batch: &Batch| batch.stack == BUSY && batch.calm_frames >= CALM_FRAMES;
        if is_stale[BUSY] {
            let due = self.batches.iter().filter(|it| is_due(it));
            self.wasted_rows += due.map(|it| it.shown).sum::<usize>();
        }
        // Waiting until as much has been wasted keeps a batch that often stops from costing more.
        if self.wasted_rows > self.stacks[CALM].rows {
            (self.wasted_rows, is_stale[CALM]) = (0, true);
            let due = self.batches.iter_mut().filter(|it| is_due(it));
            due.for_each(|batch| batch.stack = CALM);
        }
        for (index, stack) in self.stacks.iter().enumerate() {
            is_stale[index] |= stack.rows > 0 && self.batches.iter().all(|it| it.stack != index);
        }
        for batch in self.batches.iter_mut().filter(|it| is_stale[it.stack]) {
            batch.layers = 0..0;
        }
        is_stale
    }

    pub(super) fn layers_of(&self, batch: usize) -> &[Layer] {
        let batch = &self.batches[batch];
        &self.stacks[batch.stack].layers[batch.layers.clone()]
    }
}
