//! Cuts the rows into spans, sorts those of each batch by z, and writes their records.

use bevy_ecs::prelude::*;
use bevy_lineage_groups::internal::{for_each_parallel, radix_sort, recycle};
use bevy_platform::collections::HashMap;
use bevy_sprite::Sprite;
use bevy_sprite_render::ColorMaterial;
use smallvec::SmallVec;

use super::{
    frame::{Batch, Frame, Layer, Paint, Records},
    quads::Frames,
    records::{Origin, Sides, SpriteRecord, Style},
};
use crate::{
    compat::{shaders::COLOR_MATERIAL, sorted::ordered_bits},
    gpu::{
        Failure, Gpu,
        mapped::{Exclusive, fill, share_out},
        staging::StagedBuffer,
    },
    source::{
        Sources,
        rows::Rows,
        runs::{self, Look},
    },
};

/// The most rows that one thread takes at a time.
const SPAN: usize = 2048;
const PARALLEL_ROWS: usize = 1 << 14;
/// Fewer rows than this do not repay a draw of their own for the smaller upload.
const FEWEST_FLAT: usize = 64;

/// Rows of one batch.
struct Span<'w> {
    rows: Rows<'w>,
    batch: usize,
    /// Its place among the spans as they were found.
    order: usize,
    /// In [`Scratch::frames`]. `None` for meshes.
    frames: Option<usize>,
    /// For meshes: whether it has the rows that are faded or the others, and the flags of a styled
    /// record.
    mesh: Option<(bool, u32)>,
    /// Where its origins go, if it may turn out to be flat.
    first_flat: Option<u32>,
    /// The z of all its rows, if they are sorted as one.
    z: Option<f32>,
    /// If it is flat, and has been written.
    style: Option<Style>,
}

impl Span<'_> {
    fn list(&self, index: u32, all_frames: &[Frames], entries: &mut Vec<Entry>) {
        let mut shown = (0..self.rows.len()).filter(|&row| {
            self.rows.is_visible(row)
                && self
                    .mesh
                    .is_none_or(|(is_faded, _)| self.rows.fades(row) == is_faded)
        });
        if let Some(z) = self.z {
            return entries.extend(shown.next().map(|_| Entry {
                z,
                span: index,
                row: 0,
                quad: 0,
            }));
        }
        for row in shown {
            let z = self.rows.place(row).translation.z;
            let quads = self.frames.map_or(1, |frames| {
                self.rows.quads(&all_frames[frames], row).len() as u32
            });
            entries.extend((0..quads).map(|quad| Entry {
                z,
                span: index,
                row: row as u32,
                quad,
            }));
        }
    }
}

/// What is sorted: a whole span, or one quad or mesh of it.
#[derive(Clone, Copy)]
struct Entry {
    z: f32,
    span: u32,
    row: u32,
    quad: u32,
}

/// What a scene knows of its sprites, and the memory that it keeps from frame to frame.
#[derive(Default)]
pub(super) struct Scratch {
    spans: Vec<Span<'static>>,
    /// Those beyond the scene's are spare.
    frames: Vec<Frames>,
    /// By the holder of the sprite, and whether every atlas index is needed.
    known_frames: HashMap<(Entity, bool), Option<usize>>,
    known_batches: HashMap<(Paint, SmallVec<[u64; 1]>), usize>,
    entries: Vec<Entry>,
    sorting: Vec<Entry>,
}

pub(super) struct Scene<'w> {
    spans: Vec<Span<'w>>,
    scratch: &'w mut Scratch,
    pub(super) rows: usize,
    /// The rows that may turn out to be flat sprites.
    pub(super) flat: usize,
    /// `false` if folded parts have been left out for lack of room.
    pub(super) is_whole: bool,
}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        self.scratch.spans = recycle(core::mem::take(&mut self.spans));
    }
}

impl<'w> Scene<'w> {
    pub(super) fn read(
        world: &'w World,
        frame: &mut Frame,
        scratch: &'w mut Scratch,
        shares_styles: bool,
    ) -> Self {
        let mut scene = Self {
            spans: recycle(core::mem::take(&mut scratch.spans)),
            scratch,
            rows: 0,
            flat: 0,
            is_whole: true,
        };
        let Some(sources) = Sources::of(world).filter(|all| runs::is_needed(world, all, true))
        else {
            return scene;
        };
        let Scratch {
            frames: all_frames,
            known_frames,
            known_batches,
            ..
        } = scene.scratch;
        known_frames.clear();
        known_batches.clear();
        scene.is_whole = runs::visit(world, sources, |run| {
            let mut paint = || match run.look {
                Look::Sprite(holder) => {
                    let (sprite, every_index) =
                        (world.get::<Sprite>(holder)?, !run.rows.indices.is_absent());
                    let next = known_frames.len();
                    let frames = *known_frames
                        .entry((holder, every_index))
                        .or_insert_with(|| {
                            all_frames.resize_with(all_frames.len().max(next + 1), Frames::default);
                            all_frames[next]
                                .read(world, sprite, every_index)
                                .map(|()| next)
                        });
                    Some((Paint::Image(sprite.image.id()), Some(frames?)))
                }
                Look::Mesh(ref key, _) => {
                    Some((Paint::Proxy(sources.groups.proxy_of(key)?.into()), None))
                }
            };
            let Some((paint, frames)) = paint() else {
                return;
            };
            let batch = *known_batches
                .entry((paint, run.layers.bits().into()))
                .or_insert_with(|| {
                    if let Paint::Proxy(proxy) = paint {
                        frame.batch_of_proxy.insert(proxy, frame.batches.len());
                    }
                    frame.batches.push(Batch {
                        paint,
                        layers: run.layers.clone(),
                        stack: 0..0,
                        image: None,
                    });
                    frame.batches.len() - 1
                });
            let mesh = match &run.look {
                Look::Sprite(_) => None,
                Look::Mesh(key, _) => {
                    let is_color = key.material.asset.try_typed::<ColorMaterial>().is_ok();
                    Some((
                        key.settings.is_faded,
                        if is_color { COLOR_MATERIAL } else { 0 },
                    ))
                }
            };
            // The same rows come again for those of them that are not faded.
            let is_repeated = mesh.is_some_and(|(is_faded, _)| is_faded);
            let plain = shares_styles
                && run.rows.len() >= FEWEST_FLAT
                && run.rows.have_one_style()
                && frames.is_some_and(|frames| all_frames[frames].has_one_quad_each());
            for rows in run.rows.chunks(SPAN) {
                let first_flat = plain.then_some(scene.flat as u32);
                scene.flat += if plain { rows.len() } else { 0 };
                scene.rows += if is_repeated { 0 } else { rows.len() };
                scene.spans.push(Span {
                    rows,
                    batch,
                    order: scene.spans.len(),
                    frames,
                    mesh,
                    first_flat,
                    z: None,
                    style: None,
                });
            }
        });
        scene
    }

    /// Finds the spans of sprites that lie at one z, and uploads those that are flat: all
    /// origins, and then all sides. Returns the number of bytes.
    pub(super) fn survey(
        &mut self,
        buffer: &mut StagedBuffer,
        gpu: &Gpu,
    ) -> Result<usize, Failure> {
        let (frames, parallel) = (&self.scratch.frames, self.rows >= PARALLEL_ROWS);
        let sides_start = self.flat * size_of::<Origin>();
        let bytes = buffer.write_vertices(
            gpu,
            sides_start + self.flat * size_of::<Sides>(),
            |output| {
                let (origins, sides) = output.split_at(sides_start);
                let (mut origins, mut sides) = (Exclusive(origins), Exclusive(sides));
                let plain = self
                    .spans
                    .iter_mut()
                    .filter(|span| span.first_flat.is_some());
                let jobs = plain.map(move |span| {
                    let rows = span.rows.len();
                    (
                        span,
                        origins.split_off(rows * size_of::<Origin>()),
                        sides.split_off(rows * size_of::<Sides>()),
                    )
                });
                for_each_parallel(
                    jobs,
                    &mut Vec::new(),
                    parallel,
                    |(span, origins, sides), (): &mut ()| {
                        span.style = span
                            .frames
                            .and_then(|index| span.rows.write_flat(&frames[index], origins, sides));
                        span.z = span.style.map(|style| style.z);
                    },
                );
                let ends = self.spans.iter().filter_map(|span| {
                    let end = span.first_flat? as usize + span.rows.len();
                    Some(if span.style?.has_sides() {
                        end * size_of::<Origin>()
                    } else {
                        sides_start + end * size_of::<Sides>()
                    })
                });
                ends.max().unwrap_or(0)
            },
        )?;

        let may_be_whole = |span: &Span| {
            span.style.is_none()
                && span
                    .frames
                    .is_some_and(|index| frames[index].has_one_quad_each())
        };
        let parallel = parallel
            && self.spans.iter().filter(|span| may_be_whole(span)).count() > PARALLEL_ROWS / SPAN;
        let others = self.spans.iter_mut().filter(|span| may_be_whole(span));
        for_each_parallel(others, &mut Vec::new(), parallel, |span, (): &mut ()| {
            span.z = span.rows.common_z()
        });
        Ok(bytes)
    }

    /// Lists all that is drawn, batch by batch and the lowest first, with its records' places.
    /// Returns the number of whole sprite records.
    pub(super) fn stack(&mut self, frame: &mut Frame) -> usize {
        self.spans
            .sort_unstable_by_key(|span| (span.batch, span.order));
        let Scratch {
            frames,
            entries,
            sorting,
            ..
        } = self.scratch;
        let (mut sprites, mut index) = (0, 0);
        entries.clear();
        for spans in self.spans.chunk_by(|a, b| a.batch == b.batch) {
            let (start, first_layer) = (entries.len(), frame.layers.len());
            for span in spans {
                span.list(index, frames, entries);
                index += 1;
            }
            radix_sort(&mut entries[start..], sorting, |entry| {
                ordered_bits(entry.z)
            });
            for entry in &entries[start..] {
                let span = &self.spans[entry.span as usize];
                let count = span.z.map_or(1, |_| span.rows.len() as u32);
                let (first, style) = match (span.style.zip(span.first_flat), span.frames) {
                    (Some((style, first)), _) => {
                        frame
                            .styles
                            .extend((frame.styles.last() != Some(&style)).then_some(style));
                        (first, Some(frame.styles.len() as u32 - 1))
                    }
                    (None, Some(_)) => {
                        sprites += count;
                        (sprites - count, None)
                    }
                    (None, None) => {
                        let flags = span.mesh.map_or(0, |(_, flags)| flags);
                        (frame.meshes).push(span.rows.mesh_record(entry.row as usize, flags));
                        (frame.meshes.len() as u32 - 1, None)
                    }
                };
                let records = Records {
                    first,
                    count,
                    style,
                };
                let last = frame.layers[first_layer..].last_mut();
                if !last.is_some_and(|last| last.z == entry.z && last.records.absorb(records)) {
                    frame.layers.push(Layer {
                        z: entry.z,
                        records,
                    });
                }
            }
            frame.batches[spans[0].batch].stack = first_layer..frame.layers.len();
        }
        sprites as usize
    }

    /// Writes the whole sprite records, in the order in which [`Self::stack`] counted them.
    pub(super) fn write_sprites(&mut self, output: wgpu::WriteOnly<[u8]>) {
        let Scratch {
            frames: all_frames,
            entries,
            ..
        } = self.scratch;
        let span_of = |entry: &Entry| &self.spans[entry.span as usize];
        entries.retain(|entry| span_of(entry).style.is_none() && span_of(entry).frames.is_some());
        let rows_of = |entry: &Entry| match span_of(entry) {
            Span {
                z: Some(_), rows, ..
            } => 0..rows.len(),
            _ => entry.row as usize..entry.row as usize + 1,
        };
        let mut rest = &entries[..];
        let jobs = core::iter::from_fn(|| {
            let mut count = 0;
            let taken = rest.iter().take_while(|entry| {
                let has_room = count < SPAN;
                count += if has_room { rows_of(entry).len() } else { 0 };
                has_room
            });
            let job = rest
                .split_off(..taken.count())
                .filter(|job| !job.is_empty())?;
            Some((count * size_of::<SpriteRecord>(), job))
        });
        share_out(
            output,
            jobs,
            &mut Vec::new(),
            self.rows >= PARALLEL_ROWS,
            |job, mut output, (): &mut ()| {
                for entry in job {
                    let (span, rows) = (span_of(entry), rows_of(entry));
                    if let Some((frames, output)) = span
                        .frames
                        .zip(output.split_off(..rows.len() * size_of::<SpriteRecord>()))
                    {
                        fill(
                            output,
                            rows.map(|row| {
                                span.rows.sprite_record(
                                    &all_frames[frames],
                                    row,
                                    entry.quad as usize,
                                )
                            }),
                        );
                    }
                }
            },
        );
    }
}
