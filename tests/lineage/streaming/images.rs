//! Uploading images. The tests in `pictures` read the textures back.

use std::{io::Cursor, path::Path};

use bevy::{
    asset::{RenderAssetUsages, io::embedded::EmbeddedAssetRegistry},
    prelude::*,
    render::{RenderApp, render_asset::RenderAssets, texture::GpuImage},
};
use bevy_lineage::{prelude::*, streaming::StreamingStats};
use harness::{Device, Offscreen};
use wgpu::{Extent3d, TextureDimension, TextureFormat, TextureUsages};

use super::{endings, record_endings};
use crate::{fixture::*, logs};

fn streaming(device: Device, budget: usize) -> Game {
    logs::install();
    let mut game = Game {
        app: Offscreen {
            device,
            size: UVec2::splat(64),
            lineage: true,
        }
        .build(logs::watch),
    };
    record_endings(&mut game);
    game.resource_mut::<StreamingSettings>().bytes_per_frame = budget;
    game
}

fn noise(bytes: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(bytes as u64);
    (0..bytes).map(|_| rng.u8(..)).collect()
}

fn png(width: u32, height: u32, texels: Vec<u8>) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    image::RgbaImage::from_raw(width, height, texels)
        .unwrap()
        .write_to(&mut file, image::ImageFormat::Png)
        .unwrap();
    file.into_inner()
}

/// Streams a file with these bytes, or one that is missing.
fn load(game: &mut Game, name: &'static str, file: Option<Vec<u8>>) -> (Handle<Image>, Entity) {
    if let Some(file) = file {
        game.resource::<EmbeddedAssetRegistry>()
            .insert_asset(default(), Path::new(name), file);
    }
    game.run(move |mut images: ImageStreams| {
        images.load_with_settings(format!("embedded://{name}"), |settings| {
            settings.usage |= TextureUsages::COPY_SRC
        })
    })
}

fn add(game: &mut Game, image: Image) -> (Handle<Image>, Entity) {
    game.run(move |mut images: ImageStreams| images.add(image.clone(), Image::default()))
}

fn on_gpu<'a>(game: &'a Game, image: &Handle<Image>) -> &'a GpuImage {
    game.app
        .sub_app(RenderApp)
        .world()
        .resource::<RenderAssets<GpuImage>>()
        .get(image)
        .unwrap()
}

/// Runs a stream to its end, and returns the bytes that it sent. No frame may exceed the budget,
/// or show anything but the placeholder before the end.
fn finish(game: &mut Game, (image, stream): &(Handle<Image>, Entity)) -> usize {
    let mut total = 0;
    loop {
        game.update();
        assert!(game.app.should_exit().is_none(), "the renderer failed");
        let uploaded = game.resource::<StreamingStats>().uploaded_bytes;
        assert!(uploaded <= game.resource::<StreamingSettings>().bytes_per_frame);
        total += uploaded;
        if !game.exists(*stream) {
            return total;
        }
        assert_eq!(on_gpu(game, image).size_2d(), UVec2::ONE);
    }
}

#[test]
fn a_file_takes_the_place_of_its_placeholder_once_it_is_whole() {
    let mut game = streaming(Device::Noop, 1000);
    let loading = load(&mut game, "a.png", Some(png(50, 30, noise(6000))));
    while game.own::<StreamProgress>(loading.1).unwrap().done == 0 {
        game.update();
    }
    assert_eq!(
        game.own::<StreamProgress>(loading.1).unwrap().fraction(),
        Some(1.0 / 6.0)
    );
    assert_eq!(finish(&mut game, &loading), 5000);
    assert_eq!(on_gpu(&game, &loading.0).size_2d(), UVec2::new(50, 30));
    assert_eq!(
        game.resource::<Assets<Image>>()
            .get(&loading.0)
            .unwrap()
            .size(),
        UVec2::new(50, 30)
    );
    assert_eq!(endings(&game), [(loading.1, Ok(()))]);
}

#[test]
fn a_meta_file_says_how_an_image_is_read() {
    let mut game = streaming(Device::Noop, 1 << 20);
    let meta = r#"(meta_format_version: "1.0", asset: Load(loader: "bevy_image::image_loader::ImageLoader", settings: (
        format: FromExtension, is_srgb: false, sampler: Default, asset_usage: ("MAIN_WORLD | RENDER_WORLD"),
        array_layout: Some(RowCount(rows: 2)),
    )))"#;
    (game.resource::<EmbeddedAssetRegistry>()).insert_meta(
        Path::new(""),
        Path::new("bumps.png"),
        meta.as_bytes(),
    );
    let (image, stream) = load(&mut game, "bumps.png", Some(png(4, 8, noise(128))));
    while game.exists(stream) {
        game.update();
    }
    let texture = &on_gpu(&game, &image).texture;
    assert_eq!(
        (texture.format(), texture.depth_or_array_layers()),
        (wgpu::TextureFormat::Rgba8Unorm, 2)
    );
}

#[test]
fn bad_images_fail_with_their_cause_and_hold_nothing_up() {
    let mut game = streaming(Device::Noop, 1000);
    let mut short = Image::default();
    short.texture_descriptor.size.width = 9;
    let mut huge = Image::default();
    huge.texture_descriptor.size.width = 1 << 20;
    let mut cut = ktx2_bc1(16, &[noise(128)]);
    cut.truncate(cut.len() - 20);
    const R8G8B8_SRGB: u8 = 29;
    let mut sparse = ktx2_bc1(16, &[noise(128)]);
    sparse[12] = R8G8B8_SRGB;
    let bad = [
        (load(&mut game, "sparse.ktx2", Some(sparse)), "fewer texels"),
        (
            load(&mut game, "missing.png", None),
            "missing.png` stays, because it cannot be read",
        ),
        (
            load(&mut game, "broken.png", Some(noise(99))),
            "broken.png` stays, because it cannot be decoded",
        ),
        (
            load(&mut game, "bare", Some(noise(99))),
            "cannot be decoded",
        ),
        (load(&mut game, "cut.ktx2", Some(cut)), "Export it again"),
        (add(&mut game, short), "has 4 bytes"),
        (add(&mut game, huge), "the device refuses"),
    ];
    let good = load(&mut game, "good.png", Some(png(4, 4, noise(64))));
    assert_eq!(finish(&mut game, &good), 64);
    for (stream, cause) in &bad {
        finish(&mut game, stream);
        let (_, ending) = endings(&game)
            .iter()
            .find(|(ended, _)| *ended == stream.1)
            .unwrap();
        assert!(
            ending.as_ref().is_err_and(|error| error.contains(cause)),
            "{ending:?}"
        );
        assert_eq!(on_gpu(&game, &stream.0).size_2d(), UVec2::ONE);
    }
    assert_eq!(logs::take(bevy::log::Level::ERROR).len(), bad.len());
}

#[test]
fn dropping_the_handle_or_despawning_the_stream_cancels() {
    let mut game = streaming(Device::Noop, 8);
    let (_, dropped) = load(&mut game, "a.png", Some(png(8, 8, noise(256))));
    let (kept, despawned) = load(&mut game, "a.png", None);
    game.update();
    game.despawn(despawned);
    (0..3).for_each(|_| game.update());
    assert!(!game.exists(dropped));
    assert_eq!(
        (
            endings(&game),
            game.resource::<StreamingStats>().uploaded_bytes
        ),
        (&[][..], 0)
    );
    assert_eq!(on_gpu(&game, &kept).size_2d(), UVec2::ONE);
}

#[test]
fn the_placeholder_of_a_file_has_its_shape_or_stays_off_the_gpu() {
    let mut game = streaming(Device::Noop, 0);
    let mut cube = ktx2_bc1(16, &[noise(128 * 6)]);
    // The number of faces.
    cube[36] = 6;
    let (cube, missing) = (
        load(&mut game, "cube.ktx2", Some(cube)),
        load(&mut game, "missing.ktx2", None),
    );
    let light = |map: &Handle<Image>| EnvironmentMapLight {
        diffuse_map: map.clone(),
        specular_map: map.clone(),
        ..default()
    };
    game.add((Camera3d::default(), light(&cube.0)));
    let second = Camera {
        order: 1,
        ..default()
    };
    game.add((Camera3d::default(), second, light(&missing.0)));
    while game.exists(missing.1) {
        game.update();
    }
    (0..3).for_each(|_| game.update());
    assert_eq!(on_gpu(&game, &cube.0).texture.depth_or_array_layers(), 6);
    game.resource_mut::<StreamingSettings>().bytes_per_frame = 500;
    assert_eq!(finish(&mut game, &cube), 128 * 6);
    assert_eq!(logs::take(bevy::log::Level::ERROR).len(), 1);
}

#[test]
fn an_image_that_is_reshaped_as_its_stream_ends_has_the_new_shape() {
    let mut game = streaming(Device::Noop, 1000);
    let loading = load(&mut game, "a.png", Some(png(4, 24, noise(384))));
    let image = loading.0.clone();
    game.entity_mut(loading.1).observe(
        move |_: On<StreamFinished>, mut images: ResMut<Assets<Image>>| {
            let mut image = images.get_mut(&image).unwrap();
            image.reinterpret_stacked_2d_as_array(6).unwrap();
        },
    );
    finish(&mut game, &loading);
    game.update();
    assert_eq!(on_gpu(&game, &loading.0).texture.depth_or_array_layers(), 6);
}

/// A square KTX2 file of BC1 blocks, with the given mip levels.
fn ktx2_bc1(side: u32, levels: &[Vec<u8>]) -> Vec<u8> {
    const BC1_RGBA_SRGB: u32 = 134;
    let descriptor: [u32; 11] = [
        44,
        0,
        2 | 40 << 16,
        128 | 1 << 8 | 2 << 16,
        3 | 3 << 8,
        8,
        0,
        63 << 16 | 1 << 24,
        0,
        0,
        u32::MAX,
    ];
    let descriptor_at = 80 + 24 * levels.len() as u32;
    let header = [
        BC1_RGBA_SRGB,
        1,
        side,
        side,
        0,
        0,
        1,
        levels.len() as u32,
        0,
        descriptor_at,
        44,
        0,
        0,
        0,
        0,
        0,
        0,
    ];
    let mut file = b"\xabKTX 20\xbb\r\n\x1a\n".to_vec();
    file.extend(header.iter().flat_map(|word| word.to_le_bytes()));
    let mut at = u64::from(descriptor_at + 44);
    for length in levels.iter().map(|level| level.len() as u64) {
        file.extend(
            [at, length, length]
                .iter()
                .flat_map(|word| word.to_le_bytes()),
        );
        at += length;
    }
    file.extend(descriptor.iter().flat_map(|word| word.to_le_bytes()));
    [file, levels.concat()].concat()
}

mod pictures {
    use bevy::{
        core_pipeline::tonemapping::{DebandDither, Tonemapping},
        render::{error_handler::RenderErrorHandler, renderer::RenderDevice},
    };
    use wgpu::util::TextureDataOrder;

    use super::*;

    /// Each mip level's bytes, with all its layers.
    fn read_back(game: &Game, image: &Handle<Image>) -> Vec<Vec<u8>> {
        let texture = &on_gpu(game, image).texture;
        (0..texture.mip_level_count())
            .map(|mip| harness::read_texture(&game.app, texture, mip))
            .collect()
    }

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn every_byte_of_a_png_arrives_whatever_the_budget() {
        let (mut game, texels) = (streaming(Device::adapter(), 0), noise(37 * 5 * 4));
        // Less than a row, a little more, and the whole.
        for budget in [50, 170, 10_000] {
            game.resource_mut::<StreamingSettings>().bytes_per_frame = budget;
            let loading = load(&mut game, "a.png", Some(png(37, 5, texels.clone())));
            assert_eq!(finish(&mut game, &loading), texels.len());
            assert_eq!(read_back(&game, &loading.0), std::slice::from_ref(&texels));
        }
    }

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn an_upload_starts_again_on_a_new_device() {
        let (mut game, texels) = (streaming(Device::adapter(), 50), noise(37 * 5 * 4));
        game.insert_resource(RenderErrorHandler(crate::pictures::devices::recover));
        let (image, stream) = load(&mut game, "a.png", Some(png(37, 5, texels.clone())));
        while game.own::<StreamProgress>(stream).unwrap().done == 0 {
            game.update();
        }
        let device = game.resource::<RenderDevice>();
        device.wgpu_device().destroy();
        _ = device.poll(wgpu::PollType::wait_indefinitely());
        while game.exists(stream) {
            game.update();
        }
        assert_eq!(read_back(&game, &image), [texels]);
    }

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn every_byte_of_a_compressed_file_with_mip_levels_arrives() {
        let mut game = streaming(Device::adapter(), 100);
        let levels = [40, 20, 10, 5, 2, 1].map(|side: usize| noise(side.div_ceil(4).pow(2) * 8));
        let loading = load(&mut game, "a.ktx2", Some(ktx2_bc1(40, &levels)));
        assert_eq!(finish(&mut game, &loading), levels.concat().len());
        assert_eq!(read_back(&game, &loading.0), levels);
    }

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn layers_and_volumes_arrive_as_bevy_would_upload_them() {
        let mut game = streaming(Device::adapter(), 150);
        for (dimension, order, format, bytes) in [
            (
                TextureDimension::D2,
                TextureDataOrder::LayerMajor,
                TextureFormat::Bc7RgbaUnorm,
                (6 + 2 + 1) * 16 * 4,
            ),
            (
                TextureDimension::D2,
                TextureDataOrder::MipMajor,
                TextureFormat::R8Unorm,
                (96 + 24 + 6) * 4,
            ),
            (
                TextureDimension::D3,
                TextureDataOrder::LayerMajor,
                TextureFormat::Rg8Unorm,
                (96 * 4 + 24 * 2 + 6) * 2,
            ),
        ] {
            let size = Extent3d {
                width: 12,
                height: 8,
                depth_or_array_layers: 4,
            };
            let mut image =
                Image::new_uninit(size, dimension, format, RenderAssetUsages::default());
            (
                image.data,
                image.data_order,
                image.texture_descriptor.mip_level_count,
            ) = (Some(noise(bytes)), order, 3);
            image.texture_descriptor.usage |= TextureUsages::COPY_SRC;
            let (whole, streamed) = (game.add_asset(image.clone()), add(&mut game, image));
            assert_eq!(finish(&mut game, &streamed), bytes);
            assert_eq!(read_back(&game, &streamed.0), read_back(&game, &whole));
        }
    }

    #[test]
    #[ignore = "needs a Vulkan driver"]
    fn a_material_and_a_sprite_show_the_placeholder_and_then_the_image() {
        for flat in [false, true] {
            let mut game = streaming(Device::adapter(), 0);
            let loading = load(
                &mut game,
                "red.png",
                Some(png(4, 4, [255, 0, 0, 255].repeat(16))),
            );
            let plain = (Tonemapping::None, DebandDither::Disabled);
            if flat {
                game.add((Camera2d, plain));
                game.add(Sprite {
                    custom_size: Some(Vec2::splat(64.0)),
                    ..loading.0.clone().into()
                });
            } else {
                let material = game.add_asset(StandardMaterial {
                    unlit: true,
                    ..loading.0.clone().into()
                });
                let mesh = game.add_asset(Cuboid::default());
                game.add((
                    Camera3d::default(),
                    plain,
                    Transform::from_xyz(0.0, 0.0, 2.0),
                ));
                game.add((Mesh3d(mesh), MeshMaterial3d::<StandardMaterial>(material)));
            }
            let middle = |game: &Game| harness::capture(&game.app).get_pixel(32, 32).0;
            (0..5).for_each(|_| game.update());
            assert_eq!(middle(&game), [128, 128, 128, 255]);
            game.insert_resource(StreamingSettings::default().with_bytes_per_frame(16));
            finish(&mut game, &loading);
            assert_eq!(middle(&game), [255, 0, 0, 255]);
        }
    }
}
