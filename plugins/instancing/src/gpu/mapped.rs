//! Writing to mapped memory, from one thread or several.

use bevy_lineage_support::internal::for_each_parallel;
use bytemuck::Pod;
use wgpu::WriteOnly;

/// Writes values one after another. `output` has room for them all.
#[inline(always)]
pub(crate) fn fill<T: Pod>(mut output: WriteOnly<[u8]>, values: impl Iterator<Item = T>) {
    for value in values {
        put(&mut output, value);
    }
}

/// Writes one value to the start of `output`, which is then the rest.
#[inline(always)]
pub(crate) fn put<T: Pod>(output: &mut WriteOnly<[u8]>, value: T) {
    let room = output.split_off(..size_of::<T>());
    room.expect("the output has room for every value")
        .copy_from_slice(bytemuck::bytes_of(&value));
}

/// Gives each job the next so many bytes of `output` to write, and its thread's entry of `workers`.
pub(crate) fn share_out<J: Send, W: Default + Send>(
    output: WriteOnly<[u8]>,
    jobs: impl Iterator<Item = (usize, J)> + Send,
    workers: &mut Vec<W>,
    parallel: bool,
    write: impl Fn(J, WriteOnly<[u8]>, &mut W) + Sync,
) {
    let mut rest = Exclusive(output);
    let shares = jobs.map(move |(bytes, job)| (job, rest.split_off(bytes)));
    for_each_parallel(shares, workers, parallel, |(job, share), worker| {
        write(job, share, worker)
    });
}

/// Mapped memory that may go to another thread. wgpu allows that only for single values.
pub(crate) struct Exclusive<'a>(pub(crate) WriteOnly<'a, [u8]>);

#[expect(
    unsafe_code,
    reason = "wgpu's `Send` for `WriteOnly<T>` leaves out slices"
)]
// SAFETY: it is a `&mut [u8]` that cannot be read, and bytes are `Send`.
unsafe impl Send for Exclusive<'_> {}

impl<'a> Exclusive<'a> {
    pub(crate) fn split_off(&mut self, bytes: usize) -> WriteOnly<'a, [u8]> {
        self.0
            .split_off(..bytes)
            .expect("the output has room for every job")
    }
}
