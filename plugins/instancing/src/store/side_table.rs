//! Values on the GPU that only some slots have: their tints and data, or their playbacks.
//!
//! They are kept apart from the slots, so that a scene without any pays nothing. Only a cell in
//! which some slot has one gets *entries*, one for each of its slots.

use bevy_ecs::{change_detection::Tick, prelude::*};
use bevy_lineage_spatial::internal::{CELL, Cells};
use bevy_lineage_support::internal::{NONE, Registry};
use bevy_render::render_resource::{
    BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, Buffer, ComputePipeline,
    binding_types::{storage_buffer_read_only_sized, storage_buffer_sized},
};
use wgpu::{
    BindingResource, BufferBinding, BufferSize, BufferUsages, CommandEncoder, ShaderStages,
};

use super::{
    inputs::{Changes, Inputs, Ticks},
    seats::{Pending, Seats},
};
use crate::{
    gpu::{
        Failure, Gpu,
        buffer::{ElasticBuffer, RecentPeak, Slack},
        kernel::{WORKGROUP, begin_pass},
        mapped::fill,
        staging::StagedBuffer,
    },
    source::rows::Rows,
};

/// Every device can dispatch this many threads.
const MOST_UPDATES: u64 = 1 << 21;

/// Where the values of a table come from.
pub(super) struct Values<F> {
    pub(super) are_in: fn(&Rows) -> bool,
    /// The change ticks of the columns that the entries are made from.
    pub(super) ticks: for<'a, 'w> fn(&'a Ticks<'w>) -> &'a [&'w [Tick]],
    pub(super) of_row: F,
}

/// Each value has `WORDS` words of 16 bytes.
#[derive(Default)]
pub(crate) struct SideTable<const WORDS: usize> {
    /// The cells that have entries. The id tells where those are.
    cells: Registry<u32, ()>,
    entries: ElasticBuffer,
    /// Each value is followed by a word that names its entry.
    unsent: Vec<[u32; 4]>,
    updates: StagedBuffer,
    recent: RecentPeak,
    kernel: Option<(BindGroupLayout, ComputePipeline)>,
}

impl<const WORDS: usize> SideTable<WORDS> {
    const CELL_BYTES: u64 = (CELL * WORDS * 16) as u64;
    const UPDATE_BYTES: u64 = (WORDS as u64 + 1) * 16;

    /// The first entry of a cell, or [`NONE`].
    #[inline]
    pub(crate) fn first_entry(&self, cell: u32) -> u32 {
        (self.cells.find(&cell)).map_or(NONE, |id| id * CELL as u32)
    }

    /// `None` if no slot has a value.
    pub(crate) fn binding(&self) -> Option<BindingResource<'_>> {
        self.entries.binding()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.entries.size() + self.updates.bytes()
    }

    /// Sends the values that have changed or have got another slot. Returns their bytes.
    pub(super) fn update(
        &mut self,
        (world, gpu): (&World, &Gpu),
        inputs: &Inputs,
        (seats, cells): (&Seats, &Cells),
        pending: &[Pending],
        values: Values<impl Fn(&Rows, usize) -> [[u32; 4]; WORDS]>,
    ) -> Result<usize, Failure> {
        let owning = || inputs.iter().filter(|input| (values.are_in)(&input.rows));
        if owning().next().is_none() {
            let kernel = self.kernel.take();
            *self = Self {
                kernel,
                ..Self::default()
            };
            return Ok(0);
        }
        let is_empty = |cell| cell >= cells.len() || cells.taken_in(cell) == 0;
        for id in 0..self.cells.id_limit() as u32 {
            if self.cells.get(id).is_some_and(|entry| is_empty(entry.key)) {
                self.cells.release(id);
            }
        }

        for &Pending { owner, .. } in pending {
            if let Some((input, row)) = inputs
                .find(world, owner)
                .filter(|it| (values.are_in)(&it.0.rows))
            {
                self.add(seats.get(owner).slot, (values.of_row)(&input.rows, row));
            }
        }
        let arrivals = self.unsent.len() / (WORDS + 1);
        for input in owning() {
            let seats = seats.of_source(input.source);
            let mut add = |row| {
                let seat = input.seat(seats, row);
                if seat.is_settled() {
                    self.add(seat.slot, (values.of_row)(&input.rows, row));
                }
            };
            match &input.changes {
                Changes::Ticks(all) => {
                    for ticks in (values.ticks)(all) {
                        inputs.window.for_each(ticks, &mut add);
                    }
                }
                Changes::All => (0..input.rows.len()).for_each(add),
                Changes::None => {}
            }
        }
        self.resize(gpu)?;
        self.send(gpu, arrivals)
    }

    fn add(&mut self, slot: u32, value: [[u32; 4]; WORDS]) {
        let cell = slot / CELL as u32;
        let id = (self.cells.find(&cell)).unwrap_or_else(|| self.cells.acquire(&cell, || ()));
        self.unsent.extend(value);
        self.unsent
            .push([id * CELL as u32 + slot % CELL as u32, 0, 0, 0]);
    }

    fn resize(&mut self, gpu: &Gpu) -> Result<(), Failure> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let bytes = self.cells.id_limit() as u64 * Self::CELL_BYTES;
        let old = (self.entries).fit(gpu, ("lineage side table", usage), bytes, Slack::Half)?;
        if let Some((old, new)) = old.zip(self.entries.get()) {
            let mut encoder = gpu.encoder();
            encoder.copy_buffer_to_buffer(&old, 0, new, 0, old.size().min(new.size()));
            gpu.queue.submit([encoder.finish()]);
        }
        Ok(())
    }

    /// `arrivals` of the updates are for slots that were filled anew, which is rare for so many.
    fn send(&mut self, gpu: &Gpu, arrivals: usize) -> Result<usize, Failure> {
        let (total, limit) = (
            self.unsent.len() / (WORDS + 1),
            (gpu.binding_limit() / Self::UPDATE_BYTES).min(MOST_UPDATES),
        );
        let room = self
            .recent
            .note((total - arrivals) as u64)
            .max(total as u64);
        (self.updates).fit(
            gpu,
            BufferUsages::STORAGE,
            room.min(limit) * Self::UPDATE_BYTES,
        )?;
        let (layout, pipeline) = self.kernel.get_or_insert_with(|| make_kernel(gpu, WORDS));
        for batch in self.unsent.chunks(limit as usize * (WORDS + 1)) {
            let bytes = size_of_val(batch);
            let dispatch = |encoder: &mut CommandEncoder, buffer: &Buffer| {
                let Some(entries) = self.entries.binding() else {
                    return;
                };
                let updates = BufferBinding {
                    buffer,
                    offset: 0,
                    size: BufferSize::new(bytes as u64),
                };
                let entries = BindGroupEntries::sequential((updates, entries));
                let bind_group =
                    gpu.device
                        .create_bind_group("lineage side table", layout, &entries);
                let mut pass = begin_pass(encoder, "lineage side table");
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &*bind_group, &[]);
                pass.dispatch_workgroups(
                    ((batch.len() / (WORDS + 1)) as u32).div_ceil(WORKGROUP),
                    1,
                    1,
                );
            };
            let write = |output: wgpu::WriteOnly<[u8]>| {
                fill(output, batch.iter().copied());
                bytes
            };
            self.updates.send(gpu, bytes as u64, write, dispatch)?;
        }
        bevy_lineage_support::internal::reset(&mut self.unsent);
        Ok(total * Self::UPDATE_BYTES as usize)
    }
}

fn make_kernel(gpu: &Gpu, words: usize) -> (BindGroupLayout, ComputePipeline) {
    let buffers = (
        storage_buffer_read_only_sized(false, None),
        storage_buffer_sized(false, None),
    );
    let entries = BindGroupLayoutEntries::sequential(ShaderStages::COMPUTE, buffers);
    let layout = (gpu.device).create_bind_group_layout("lineage side table", &entries);
    let source = format!(
        "const WORDS = {words};\n{}",
        include_str!("side_table.wgsl")
    );
    let pipeline = gpu.kernel(
        &gpu.shader("lineage side table", &source),
        "write_entries",
        &[&layout],
    );
    (layout, pipeline)
}
