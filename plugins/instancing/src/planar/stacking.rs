//! Sorts the rows of each batch by z, and writes their records.
//!
//! Sprites that lie *flat*, at one z and with one colour and image, are sorted a span at a time,
//! and upload only their origins.

use core::ops::Range;

use bevy_lineage_support::internal::{for_each_parallel, radix_sort};
use bevy_render::render_resource::GpuArrayBuffer;
use bevy_sprite_render::Mesh2dUniform;
use bytemuck::{Pod, Zeroable};
use wgpu::{BufferUsages, WriteOnly};

use super::{
    frame::{Batch, Layer, Records, Stack},
    quads::Frames,
    records::{Origin, Sides},
    shown::Shown,
    span::{PARALLEL_ROWS, SPAN, Shape, Span},
};
use crate::{
    compat::{
        items::ordered_bits,
        sprite::records::{MeshRecord, SpriteRecord},
    },
    gpu::{
        Failure, Gpu,
        buffer::ElasticBuffer,
        mapped::{Exclusive, fill, share_out},
        staging::{Parcel, StagedBuffer},
    },
};

/// Fewer rows than this do not repay a draw of their own for the smaller upload.
const FEWEST_FLAT: usize = 64;

/// The sprites and the meshes of one stack.
#[derive(Default)]
pub(super) struct StackBuffers {
    pub(super) records: StagedBuffer,
    pub(super) flat: StagedBuffer,
    pub(super) styles: ElasticBuffer,
    pub(super) meshes: Parcel,
}

/// What is sorted: a whole span, or one quad or mesh of it.
#[derive(Clone, Copy)]
struct Entry {
    z: f32,
    span: u32,
    row: u32,
    quad: u32,
}

/// Where whole records go.
#[derive(Clone, Copy)]
enum Output {
    Sprites,
    /// Sprites that join Bevy's own.
    Loose,
    Meshes,
}

/// Memory that is kept from frame to frame.
#[derive(Default)]
pub(super) struct Scratch {
    /// By [`Output`], in the order of the records.
    entries: [Vec<Entry>; 3],
    sorting: Vec<Entry>,
}

/// The spans that make up one stack. Those of a batch are neighbours.
pub(super) struct Stacker<'a, 'w> {
    pub(super) spans: &'a mut [Span<'w>],
    pub(super) batches: &'a mut [Batch],
    pub(super) frames: &'a [Frames],
    /// By the order of the spans.
    pub(super) shown: &'a [(u64, Shown)],
    pub(super) scratch: &'a mut Scratch,
    /// Whether the device can give many sprites one style.
    pub(super) shares_styles: bool,
}

impl Stacker<'_, '_> {
    /// Returns the number of bytes that are uploaded.
    pub(super) fn fill(
        mut self,
        stack: &mut Stack,
        buffers: &mut StackBuffers,
        gpu: &Gpu,
    ) -> Result<usize, Failure> {
        let rows: usize = self
            .spans
            .iter()
            .map(|it| self.shown[it.order].1.count)
            .sum();
        let parallel = rows >= PARALLEL_ROWS;
        let flat_bytes = self.write_flat(stack, &mut buffers.flat, gpu, parallel)?;
        self.find_level_spans(parallel);
        let [sprites, loose, meshes] = self.sort(stack);
        stack.rows = rows;

        let sprite = |span: &Span, row, quad| match span.shape {
            Shape::Sprite(frames) => {
                (span.selection.rows).sprite_record(&self.frames[frames], row, quad)
            }
            Shape::Mesh { .. } => SpriteRecord::zeroed(),
        };
        let mesh = |span: &Span, row, _| match span.shape {
            Shape::Mesh { flags, .. } => span.selection.rows.mesh_record(row, flags),
            Shape::Sprite(_) => Zeroable::zeroed(),
        };
        let sprite_bytes = sprites * size_of::<SpriteRecord>();
        buffers.records.write_vertices(gpu, sprite_bytes, |room| {
            self.write(Output::Sprites, room, parallel, sprite);
            sprite_bytes
        })?;
        self.write(
            Output::Loose,
            room_in(&mut stack.loose, loose),
            parallel,
            sprite,
        );
        let mesh_bytes = meshes * size_of::<MeshRecord>();
        let write = |room: WriteOnly<[u8]>| self.write(Output::Meshes, room, parallel, mesh);
        if GpuArrayBuffer::<Mesh2dUniform>::batch_size(&gpu.device.limits()).is_some() {
            write(room_in(&mut stack.meshes, meshes));
        } else {
            buffers.meshes.write(gpu, mesh_bytes, write)?;
        }
        stack.mesh_count = meshes;
        stack.are_meshes_sent = false;
        let styles = bytemuck::cast_slice(&stack.styles);
        if !styles.is_empty() {
            buffers.styles.write(gpu, BufferUsages::VERTEX, styles)?;
        }
        Ok(flat_bytes + sprite_bytes + styles.len() + mesh_bytes)
    }

    /// Uploads the spans that turn out to be flat: all origins, and then all sides. Returns the
    /// number of bytes.
    fn write_flat(
        &mut self,
        stack: &mut Stack,
        buffer: &mut StagedBuffer,
        gpu: &Gpu,
        parallel: bool,
    ) -> Result<usize, Failure> {
        let (frames, mut flat) = (self.frames, 0);
        for index in 0..self.spans.len() {
            let span = &self.spans[index];
            // The last span of a large run may be small, and is drawn with the one before it.
            let follows_flat = index > 0 && self.spans[index - 1].first_flat.is_some();
            if self.shares_styles
                && (span.selection.len() >= FEWEST_FLAT || follows_flat)
                && matches!(span.shape, Shape::Sprite(_))
                && span.selection.rows.have_one_style()
                && may_be_whole(span, self.batches, frames, self.shown)
            {
                self.spans[index].first_flat = Some(flat as u32);
                flat += self.spans[index].selection.len();
            }
        }
        let sides_start = flat * size_of::<Origin>();
        stack.sides_start = sides_start as u64;
        buffer.write_vertices(gpu, sides_start + flat * size_of::<Sides>(), |output| {
            let (origins, sides) = output.split_at(sides_start);
            let (mut origins, mut sides) = (Exclusive(origins), Exclusive(sides));
            let plain = self.spans.iter_mut().filter(|it| it.first_flat.is_some());
            let jobs = plain.map(move |span| {
                let rows = span.selection.len();
                (
                    span,
                    origins.split_off(rows * size_of::<Origin>()),
                    sides.split_off(rows * size_of::<Sides>()),
                )
            });
            let write = |(span, origins, sides): (&mut Span, _, _), (): &mut ()| {
                if let Shape::Sprite(index) = span.shape {
                    span.style = (span.selection.rows).write_flat(&frames[index], origins, sides);
                    span.z = span.style.map(|style| style.z);
                }
            };
            for_each_parallel(jobs, &mut Vec::new(), parallel, write);
            let ends = self.spans.iter().filter_map(|span| {
                let end = span.first_flat? as usize + span.selection.len();
                Some(if span.style?.has_sides() {
                    end * size_of::<Origin>()
                } else {
                    sides_start + end * size_of::<Sides>()
                })
            });
            ends.max().unwrap_or(0)
        })
    }

    /// Finds the other spans that lie at one z.
    fn find_level_spans(&mut self, parallel: bool) {
        let (batches, frames, shown) = (&*self.batches, self.frames, self.shown);
        let is_open =
            |span: &Span| span.style.is_none() && may_be_whole(span, batches, frames, shown);
        let parallel =
            parallel && self.spans.iter().filter(|it| is_open(it)).count() > PARALLEL_ROWS / SPAN;
        let open = self.spans.iter_mut().filter(|it| is_open(it));
        for_each_parallel(open, &mut Vec::new(), parallel, |span, (): &mut ()| {
            span.z = span.selection.rows.common_z();
        });
    }

    /// Lists the layers, batch by batch and the lowest first. Returns the number of records for
    /// each [`Output`].
    fn sort(&mut self, stack: &mut Stack) -> [usize; 3] {
        let (mut counts, mut next) = ([0; 3], 0);
        stack.layers.clear();
        stack.styles.clear();
        self.scratch.entries.iter_mut().for_each(Vec::clear);
        for spans in self.spans.chunk_by(|a, b| a.batch == b.batch) {
            let batch = &mut self.batches[spans[0].batch];
            let output = match spans[0].shape {
                Shape::Mesh { .. } => Output::Meshes,
                Shape::Sprite(_) if batch.is_loose => Output::Loose,
                Shape::Sprite(_) => Output::Sprites,
            } as usize;
            let entries = &mut self.scratch.entries[output];
            let (start, first_layer) = (entries.len(), stack.layers.len());
            for span in spans {
                list(span, next, &self.shown[span.order].1, self.frames, entries);
                next += 1;
            }
            radix_sort(&mut entries[start..], &mut self.scratch.sorting, |entry| {
                ordered_bits(entry.z)
            });
            for entry in &entries[start..] {
                let span = &self.spans[entry.span as usize];
                let count = rows_of(span, entry).len() as u32;
                let (mut first, mut style) = (counts[output] as u32, None);
                if let Some((own, first_flat)) = span.style.zip(span.first_flat) {
                    (stack.styles).extend((stack.styles.last() != Some(&own)).then_some(own));
                    (first, style) = (first_flat, Some(stack.styles.len() as u32 - 1));
                } else {
                    counts[output] += count as usize;
                }
                let (z, records) = (
                    entry.z,
                    Records {
                        first,
                        count,
                        style,
                    },
                );
                let last = stack.layers[first_layer..].last_mut();
                if !last.is_some_and(|last| last.z == z && last.records.absorb(records)) {
                    stack.layers.push(Layer { z, records });
                }
            }
            batch.layers = first_layer..stack.layers.len();
        }
        let sprites = &mut self.scratch.entries[Output::Sprites as usize];
        sprites.retain(|entry| self.spans[entry.span as usize].style.is_none());
        counts
    }

    /// Writes the records of an output, in the order in which [`Self::sort`] counted them.
    fn write<T: Pod>(
        &self,
        output: Output,
        room: WriteOnly<[u8]>,
        parallel: bool,
        record: impl Fn(&Span, usize, usize) -> T + Sync,
    ) {
        let (spans, mut rest) = (&*self.spans, &self.scratch.entries[output as usize][..]);
        let parallel = parallel && !rest.is_empty();
        let jobs = core::iter::from_fn(|| {
            let mut count = 0;
            let taken = rest.iter().take_while(|entry| {
                let has_room = count < SPAN;
                if has_room {
                    count += rows_of(&spans[entry.span as usize], entry).len();
                }
                has_room
            });
            let job = rest
                .split_off(..taken.count())
                .filter(|it| !it.is_empty())?;
            Some((count * size_of::<T>(), job))
        });
        share_out(
            room,
            jobs,
            &mut Vec::new(),
            parallel,
            |job, mut room, (): &mut ()| {
                for entry in job {
                    let span = &spans[entry.span as usize];
                    let rows = rows_of(span, entry);
                    if let Some(room) = room.split_off(..rows.len() * size_of::<T>()) {
                        fill(room, rows.map(|row| record(span, row, entry.quad as usize)));
                    }
                }
            },
        );
    }
}

/// Whether all the rows of a span may be drawn as one, if they lie at one z. A hidden sprite then
/// gets a quad without area.
fn may_be_whole(span: &Span, batches: &[Batch], frames: &[Frames], shown: &[(u64, Shown)]) -> bool {
    let shown = &shown[span.order].1;
    span.selection.picks.is_none()
        && match span.shape {
            Shape::Sprite(index) => {
                shown.is_dense()
                    && span.range.is_none()
                    && frames[index].has_one_quad_each()
                    && !batches[span.batch].is_loose
            }
            Shape::Mesh { .. } => shown.count == span.selection.len(),
        }
}

#[inline]
fn rows_of(span: &Span, entry: &Entry) -> Range<usize> {
    match span.z {
        Some(_) => 0..span.selection.len(),
        None => entry.row as usize..entry.row as usize + 1,
    }
}

/// Adds the entries of a span, whose index is `index`.
fn list(span: &Span, index: u32, shown: &Shown, frames: &[Frames], entries: &mut Vec<Entry>) {
    let (rows, mut push) = (&span.selection.rows, |z, row: usize, quad: usize| {
        entries.push(Entry {
            z,
            span: index,
            row: row as u32,
            quad: quad as u32,
        });
    });
    if let Some(z) = span.z {
        return push(z, 0, 0);
    }
    shown.positions().for_each(|position| {
        let row = span.selection.row(position);
        let quads = match span.shape {
            Shape::Sprite(index) => rows.quads(&frames[index], row).len(),
            Shape::Mesh { .. } => 1,
        };
        let z = rows.place(row).translation.z;
        (0..quads).for_each(|quad| push(z, row, quad));
    });
}

fn room_in<T: Pod>(records: &mut Vec<T>, count: usize) -> WriteOnly<'_, [u8]> {
    records.resize(count, T::zeroed());
    if records.capacity() > 4 * count {
        records.shrink_to_fit();
    }
    WriteOnly::from_mut(bytemuck::cast_slice_mut(records))
}
