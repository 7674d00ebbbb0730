//! One buffer with the leaves, the rigs and the outfits, since a shader may bind only eight.

use core::ops::Range;

use wgpu::{BindingResource, BufferUsages};

use crate::gpu::{
    Failure, Gpu,
    buffer::{ElasticBuffer, Slack},
};

/// Sending the bytes between two changes is cheaper than another write, up to so many.
const GAP: usize = 2048;

/// Some bytes, and those of them that the GPU has yet to get.
pub(super) type Region<'a> = (&'a [u8], Vec<Range<usize>>);

#[derive(Default)]
pub(crate) struct Table {
    buffer: ElasticBuffer,
    /// The bytes that each region has room for.
    rooms: [usize; 3],
}

impl Table {
    pub(crate) fn binding(&self) -> Option<BindingResource<'_>> {
        self.buffer.binding()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.buffer.size()
    }

    /// Where the rigs begin, in words of 16 bytes. The leaves are at the start.
    pub(crate) fn rigs_at(&self) -> u32 {
        (self.rooms[0] / 16) as u32
    }

    /// Where the outfits begin, in words of four bytes.
    pub(crate) fn outfits_at(&self) -> u32 {
        ((self.rooms[0] + self.rooms[1]) / 4) as u32
    }

    pub(super) fn update(&mut self, gpu: &Gpu, regions: [Region; 3]) -> Result<(), Failure> {
        let mut is_laid_anew = self.buffer.get().is_none();
        for (room, (bytes, _)) in self.rooms.iter_mut().zip(&regions) {
            if !(bytes.len()..=bytes.len() * 2 + 4096).contains(room) {
                // What is there from the start often stays as it is, as in a level that has been loaded.
                let spare = if *room > 0 { bytes.len() / 4 } else { 0 };
                (*room, is_laid_anew) = ((bytes.len() + spare).next_multiple_of(16), true);
            }
        }
        if is_laid_anew {
            let kind = (
                "lineage table",
                BufferUsages::STORAGE | BufferUsages::COPY_DST,
            );
            (self.buffer).fit(
                gpu,
                kind,
                self.rooms.iter().sum::<usize>() as u64,
                Slack::Quarter,
            )?;
        }
        let mut start = 0;
        for ((bytes, mut unsent), (room, buffer)) in regions
            .into_iter()
            .zip(self.rooms.iter().zip(self.buffer.get().into_iter().cycle()))
        {
            if is_laid_anew {
                unsent = Vec::from_iter(core::iter::once(0..bytes.len()));
            }
            unsent.sort_unstable_by_key(|it| it.start);
            unsent.dedup_by(|next, last| {
                let is_near = next.start <= last.end + GAP;
                last.end = if is_near {
                    last.end.max(next.end)
                } else {
                    last.end
                };
                is_near
            });
            for range in unsent.into_iter().filter(|it| !it.is_empty()) {
                (gpu.queue).write_buffer(buffer, (start + range.start) as u64, &bytes[range]);
            }
            start += room;
        }
        Ok(())
    }
}
