//! The tints and data of the slots, on the GPU.
//!
//! They are kept apart from the slots, so that a scene without any pays nothing. Only a cell with
//! a styled slot has a *style cell*, which has an entry for each of its slots.

use bevy_ecs::prelude::*;
use bevy_math::Vec4;
use bevy_render::render_resource::{
    BindGroupEntries, BindGroupLayout, BindGroupLayoutEntries, Buffer, ComputePipeline,
    binding_types::{storage_buffer_read_only_sized, storage_buffer_sized},
};
use bytemuck::{Pod, Zeroable};
use wgpu::{
    BindingResource, BufferBinding, BufferSize, BufferUsages, CommandEncoder, ShaderStages,
};

use super::{
    cells::{CELL, Cells},
    inputs::{Changes, Inputs},
    seats::{Pending, Seats},
    upload::SLOTS_WGSL,
};
use crate::{
    gpu::{
        Failure, Gpu,
        buffer::{ElasticBuffer, RecentPeak, Slack},
        kernel::{WORKGROUP, begin_pass},
        mapped::fill,
        staging::StagedBuffer,
    },
    registry::{NONE, Registry},
    style::Styling,
};

const CELL_BYTES: u64 = (CELL * size_of::<[Vec4; 2]>()) as u64;
const UPDATE_BYTES: u64 = size_of::<Restyling>() as u64;
/// Every device can dispatch this many threads.
const MOST_UPDATES: u64 = 1 << 21;

/// As `restyle.wgsl` has it.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Restyling {
    values: [[f32; 4]; 2],
    entry: u32,
    padding: [u32; 3],
}

#[derive(Default)]
pub(crate) struct Styles {
    /// By the cell. The id is that of its style cell.
    cells: Registry<u32, ()>,
    entries: ElasticBuffer,
    unsent: Vec<Restyling>,
    updates: StagedBuffer,
    recent: RecentPeak,
    kernel: Option<(BindGroupLayout, ComputePipeline)>,
}

impl Styles {
    /// The first entry of a cell's style cell, or [`NONE`].
    #[inline]
    pub(crate) fn first_entry(&self, cell: u32) -> u32 {
        (self.cells.find(&cell)).map_or(NONE, |id| id * CELL as u32)
    }

    /// `None` if no slot is styled.
    pub(crate) fn binding(&self) -> Option<BindingResource<'_>> {
        self.entries.binding()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.entries.size() + self.updates.bytes()
    }

    /// Sends the stylings that have changed or have got another slot. Returns their bytes.
    pub(super) fn update(
        &mut self,
        (world, gpu): (&World, &Gpu),
        inputs: &Inputs,
        (seats, cells): (&Seats, &Cells),
        pending: &[Pending],
    ) -> Result<usize, Failure> {
        let styled = || inputs.iter().filter(|input| input.rows.is_styled());
        if styled().next().is_none() {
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
            if let Some((input, row)) = inputs.find(world, owner).filter(|it| it.0.rows.is_styled())
            {
                self.add(seats.get(owner).slot, input.rows.styling(row));
            }
        }
        let arrivals = self.unsent.len();
        for input in styled() {
            let seats = seats.of_source(input.source);
            let mut add = |row| {
                let seat = input.seat(seats, row);
                if seat.is_settled() {
                    self.add(seat.slot, input.rows.styling(row));
                }
            };
            match input.changes {
                Changes::Ticks { styling, .. } => {
                    for ticks in styling {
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

    fn add(&mut self, slot: u32, styling: Styling) {
        let cell = slot / CELL as u32;
        let id = (self.cells.find(&cell)).unwrap_or_else(|| self.cells.acquire(&cell, || ()));
        self.unsent.push(Restyling {
            values: styling.values().map(Into::into),
            entry: id * CELL as u32 + slot % CELL as u32,
            padding: [0; 3],
        });
    }

    fn resize(&mut self, gpu: &Gpu) -> Result<(), Failure> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let bytes = self.cells.id_limit() as u64 * CELL_BYTES;
        let old = (self.entries).fit(gpu, ("lineage styles", usage), bytes, Slack::Half)?;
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
            self.unsent.len(),
            (gpu.binding_limit() / UPDATE_BYTES).min(MOST_UPDATES),
        );
        let room = self
            .recent
            .note((total - arrivals) as u64)
            .max(total as u64);
        (self.updates).fit(gpu, BufferUsages::STORAGE, room.min(limit) * UPDATE_BYTES)?;
        let (layout, pipeline) = self.kernel.get_or_insert_with(|| make_kernel(gpu));
        for batch in self.unsent.chunks(limit as usize) {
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
                let bind_group = gpu
                    .device
                    .create_bind_group("lineage restyle", layout, &entries);
                let mut pass = begin_pass(encoder, "lineage restyle");
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &*bind_group, &[]);
                pass.dispatch_workgroups((batch.len() as u32).div_ceil(WORKGROUP), 1, 1);
            };
            let write = |output: wgpu::WriteOnly<[u8]>| {
                fill(output, batch.iter().copied());
                bytes
            };
            self.updates.send(gpu, bytes as u64, write, dispatch)?;
        }
        bevy_lineage_groups::internal::reset(&mut self.unsent);
        Ok(total * UPDATE_BYTES as usize)
    }
}

fn make_kernel(gpu: &Gpu) -> (BindGroupLayout, ComputePipeline) {
    let buffers = (
        storage_buffer_read_only_sized(false, None),
        storage_buffer_sized(false, None),
    );
    let entries = BindGroupLayoutEntries::sequential(ShaderStages::COMPUTE, buffers);
    let layout = (gpu.device).create_bind_group_layout("lineage restyle", &entries);
    let source = [SLOTS_WGSL, include_str!("restyle.wgsl")].concat();
    let pipeline = gpu.kernel(
        &gpu.shader("lineage restyle", &source),
        "restyle",
        &[&layout],
    );
    (layout, pipeline)
}
