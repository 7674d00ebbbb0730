//! Reads from the device.

use bevy::{
    prelude::*,
    render::renderer::{RenderDevice, RenderQueue},
};
use wgpu::{Buffer, BufferUsages, CommandEncoder, QuerySet};

/// Waits until the device has done all that it has been given.
pub fn wait_for_gpu(app: &App) {
    let device = app.world().resource::<RenderDevice>();
    device
        .poll(wgpu::PollType::wait_indefinitely())
        .expect("the device is not lost");
}

fn create_buffer(app: &App, size: u64, usage: BufferUsages) -> Buffer {
    let device = app.world().resource::<RenderDevice>().wgpu_device();
    device.create_buffer(&wgpu::BufferDescriptor {
        label: Some("readback"),
        size,
        usage,
        mapped_at_creation: false,
    })
}

/// The bytes that the commands of `copy` put into a buffer.
fn read(app: &App, size: u64, copy: impl FnOnce(&mut CommandEncoder, &Buffer)) -> Vec<u8> {
    let buffer = create_buffer(app, size, BufferUsages::COPY_DST | BufferUsages::MAP_READ);
    let mut encoder = (app.world().resource::<RenderDevice>()).create_command_encoder(&default());
    copy(&mut encoder, &buffer);
    app.world()
        .resource::<RenderQueue>()
        .submit([encoder.finish()]);
    buffer.map_async(wgpu::MapMode::Read, .., |result| {
        result.expect("the buffer can be read")
    });
    wait_for_gpu(app);
    buffer.get_mapped_range(..).to_vec()
}

/// The results of the first queries of a set.
pub(crate) fn read_queries(app: &App, set: &QuerySet, count: u32) -> Vec<u64> {
    let size = u64::from(count * wgpu::QUERY_SIZE);
    let results = create_buffer(
        app,
        size,
        BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
    );
    let bytes = read(app, size, |encoder, buffer| {
        encoder.resolve_query_set(set, 0..count, &results, 0);
        encoder.copy_buffer_to_buffer(&results, 0, buffer, 0, size);
    });
    let numbers = bytes.as_chunks().0.iter();
    numbers.copied().map(u64::from_ne_bytes).collect()
}

/// The bytes of one mip level of a colour texture, layer by layer.
pub fn read_texture(app: &App, texture: &wgpu::Texture, mip_level: u32) -> Vec<u8> {
    let (format, size) = (
        texture.format(),
        texture
            .size()
            .mip_level_size(mip_level, texture.dimension()),
    );
    let (size, (block_width, block_height)) =
        (size.physical_size(format), format.block_dimensions());
    let row =
        size.width / block_width * format.block_copy_size(None).expect("it is a colour format");
    let (padded_row, rows) = (
        row.next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT),
        size.height / block_height,
    );
    let layout = wgpu::TexelCopyBufferLayout {
        offset: 0,
        bytes_per_row: Some(padded_row),
        rows_per_image: Some(rows),
    };
    let source = wgpu::TexelCopyTextureInfo {
        mip_level,
        ..texture.as_image_copy()
    };
    let length = u64::from(padded_row * rows * size.depth_or_array_layers);
    let bytes = read(app, length, |encoder, buffer| {
        encoder.copy_texture_to_buffer(source, wgpu::TexelCopyBufferInfo { buffer, layout }, size);
    });
    bytes
        .chunks(padded_row as usize)
        .flat_map(|padded| &padded[..row as usize])
        .copied()
        .collect()
}
