//! Cuts the rows into spans, and finds each span of the last frame again by its signature.

use core::hash::{BuildHasher, Hash, Hasher};

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_model::internal::Holder;
use bevy_lineage_support::internal::{ChangeWindow, TableRef, for_each_parallel, recycle};
use bevy_math::Vec2;
use bevy_platform::{collections::HashMap, hash::FixedHasher};
use bevy_sprite::Sprite;
use bevy_sprite_render::ColorMaterial;

use super::{
    frame::{Frame, Paint},
    quads::{Frames, Reach},
    shown::{Now, Shown, Writes},
    sight::Sight,
    span::{PARALLEL_ROWS, SPAN, Shape, Span},
};
use crate::{
    batch::bounds::MeshBounds,
    compat::shaders::{COLOR_MATERIAL, EditedShaders, STYLED},
    source::{
        Sources,
        runs::{self, Home, Look, Run},
    },
};

/// What is kept of the spans from frame to frame.
#[derive(Default)]
pub(super) struct Memory {
    spans: Vec<Span<'static>>,
    writes: Vec<Writes<'static>>,
    /// Entries that this frame does not use are kept for their memory.
    frames: Vec<Frames>,
    /// By the holder of the sprite, and whether every atlas index is needed.
    known_frames: HashMap<(Holder, bool), Option<usize>>,
    /// By the order of the spans, each with its signature.
    shown: Vec<(u64, Shown)>,
    by_signature: HashMap<u64, Shown>,
    sight: Sight,
    read_at: Tick,
    reads: usize,
}

/// The spans of one frame.
pub(super) struct Spans<'w> {
    pub(super) all: Vec<Span<'w>>,
    writes: Vec<Writes<'w>>,
    memory: &'w mut Memory,
    /// The rows, whether they are shown or not.
    pub(super) rows: usize,
    /// `false` if folded parts have been left out for lack of room.
    pub(super) is_whole: bool,
}

impl Drop for Spans<'_> {
    fn drop(&mut self) {
        self.memory.spans = recycle(core::mem::take(&mut self.all));
        self.memory.writes = recycle(core::mem::take(&mut self.writes));
    }
}

impl<'w> Spans<'w> {
    /// Also lists the batches in `frame`, and notes there which have changed. Nothing may have been
    /// written with a later tick than `now`.
    pub(super) fn read(
        (world, sources): (&'w World, &'w Sources),
        now: Tick,
        frame: &mut Frame,
        memory: &'w mut Memory,
    ) -> Self {
        let window = ChangeWindow::new(core::mem::replace(&mut memory.read_at, now), now);
        memory.known_frames.clear();
        memory.by_signature.extend(memory.shown.drain(..));
        let mut spans = Self {
            all: recycle(core::mem::take(&mut memory.spans)),
            writes: recycle(core::mem::take(&mut memory.writes)),
            memory,
            rows: 0,
            is_whole: true,
        };
        let mut last_table = None;
        spans.is_whole = runs::visit(world, sources, |run| {
            match run.selection.home {
                Home::Table(id, ..) if last_table == Some(id) => {}
                Home::Table(id, entities, _) => {
                    last_table = Some(id);
                    let table = TableRef::of(world, world.entity(entities[0]).archetype());
                    spans.writes.push(Writes::in_table(world, table, window));
                }
                Home::Swarm(swarm) => {
                    last_table = None;
                    let changed = swarm.read(world).map(|it| it.changed);
                    (spans.writes)
                        .push(Writes::Swarm(changed.is_none_or(|it| window.contains(it))));
                }
            }
            spans.add(world, sources, &run, frame);
        });
        spans.memory.by_signature.clear();
        spans.find_shown(world, window, frame);
        spans
    }

    /// The frames of the sprites, and what each span shows, by its order.
    pub(super) fn split(&mut self) -> (&mut [Span<'w>], &[Frames], &[(u64, Shown)]) {
        (&mut self.all, &self.memory.frames, &self.memory.shown)
    }

    /// `None` until the run's image has loaded, or its draw group has a proxy.
    fn add(
        &mut self,
        world: &World,
        sources: &Sources,
        run: &Run<'w>,
        frame: &mut Frame,
    ) -> Option<()> {
        let (selection, mut hasher) = (run.selection, FixedHasher.build_hasher());
        let mut is_repeated = false;
        let (paint, shape, reach) = match &run.look {
            Look::Sprite(holder) => {
                let sprite = holder.get::<Sprite>(world)?;
                let every_index = !selection.rows.indices.is_absent();
                let index = self
                    .memory
                    .frames_of(world, (holder.clone(), every_index), sprite)?;
                let frames = &self.memory.frames[index];
                frames.digest.hash(&mut hasher);
                let paint = Paint::Image(sprite.image.id());
                (paint, Shape::Sprite(index), Some(frames.reach()))
            }
            Look::Mesh(key, _) => {
                let is_color = key.material.asset.try_typed::<ColorMaterial>().is_ok();
                // The same rows come again for those of them that are not faded.
                is_repeated = key.settings.is_faded;
                let shape = Shape::Mesh {
                    faded: selection.rows.is_tinted().then_some(is_repeated),
                    flags: match (EditedShaders::of(world).read_flat(), is_color) {
                        (false, _) => 0,
                        (true, false) => STYLED,
                        (true, true) => STYLED | COLOR_MATERIAL,
                    },
                };
                shape.hash(&mut hasher);
                let bounds = world.resource::<MeshBounds>().0.get(&key.mesh);
                let reach = bounds.copied().flatten().map(|bounds| Reach {
                    centered: bounds.center.abs() + bounds.half_extents,
                    anchored: Vec2::ZERO,
                });
                (
                    Paint::Proxy(sources.groups.proxy_of(key)?.into()),
                    shape,
                    reach,
                )
            }
        };
        let reach = if run.is_culled { reach } else { None };
        let size = reach.map(|it| it.centered.to_array().map(f32::to_bits));
        (paint, run.layers.bits(), size, selection.number).hash(&mut hasher);
        if let Some(range) = run.range {
            range.map(f32::to_bits).hash(&mut hasher);
        }
        match selection.home {
            Home::Table(id, _, first) => (id.as_u32(), first).hash(&mut hasher),
            Home::Swarm(swarm) => swarm.hash(&mut hasher),
        }
        selection.rows.hash_what_is_common(&mut hasher);

        let batch = frame.batch_of(paint, run.layers);
        self.rows += if is_repeated { 0 } else { selection.len() };
        for (index, selection) in selection.chunks(SPAN).enumerate() {
            let signature = FixedHasher.hash_one((hasher.finish(), index));
            let shown = self.memory.by_signature.remove(&signature);
            (self.memory.shown).push((signature, shown.unwrap_or_default()));
            self.all.push(Span {
                selection,
                layers: run.layers,
                range: run.range,
                batch,
                order: self.all.len(),
                shape,
                reach,
                signature,
                writes: self.writes.len() - 1,
                first_flat: None,
                z: None,
                style: None,
            });
        }
        Some(())
    }

    fn find_shown(&mut self, world: &World, window: ChangeWindow, frame: &mut Frame) {
        let Memory {
            shown,
            sight,
            reads,
            ..
        } = self.memory;
        sight.follow(world);
        *reads += 1;
        let (frame_number, writes) = (*reads, &self.writes);
        let now = Now {
            sight,
            window,
            frame: frame_number,
        };
        // Comparing ticks and entities is over before another thread has woken up.
        let is_written = |writes: &Writes| match writes {
            Writes::Columns(columns) => columns.iter().any(|ticks| !ticks.is_empty()),
            &Writes::Swarm(has_changed) => has_changed,
        };
        let busy = self
            .all
            .iter()
            .filter(|span| now.sight.has_moved_for(span) || is_written(&writes[span.writes]));
        let parallel = busy.map(|span| span.selection.len()).sum::<usize>() >= PARALLEL_ROWS;
        for_each_parallel(
            self.all.iter().zip(&mut *shown),
            &mut Vec::new(),
            parallel,
            |(span, (_, shown)), (): &mut ()| shown.update(span, writes[span.writes], &now),
        );
        for (span, (_, shown)) in self.all.iter().zip(&*shown) {
            if shown.count > 0 {
                frame.batches[span.batch].add_span(span.signature, shown.count, shown.has_changed);
            }
        }
    }
}

impl Memory {
    fn frames_of(&mut self, world: &World, key: (Holder, bool), sprite: &Sprite) -> Option<usize> {
        let (all, next) = (&mut self.frames, self.known_frames.len());
        *self.known_frames.entry(key).or_insert_with_key(|key| {
            all.resize_with(all.len().max(next + 1), Frames::default);
            all[next].read(world, sprite, key.1).map(|()| next)
        })
    }
}
