//! Sprites and 2D meshes.

use bevy::{
    asset::RenderAssetUsages,
    camera::{CompositingSpace, Hdr, visibility::RenderLayers},
    core_pipeline::tonemapping::{DebandDither, Tonemapping},
    ecs::entity_disabling::Disabled,
    prelude::*,
    render::{
        render_resource::{Extent3d, TextureDimension, TextureFormat},
        settings::{WgpuSettings, WgpuSettingsPriority},
    },
    sprite::{Anchor, SpriteScalingMode},
    sprite_render::AlphaMode2d,
};
use bevy_lineage::prelude::*;
use harness::Device;

use super::stage::{Kind, Stage, compare, grouped};

/// One of a grid of places, six wide.
pub fn cell(index: usize) -> Transform {
    Transform::from_xyz(
        (index % 6) as f32 * 50.0 - 125.0,
        75.0 - (index / 6) as f32 * 50.0,
        0.0,
    )
}

/// Overlapping places, each with a z of its own in no order.
fn heap(index: usize) -> Transform {
    let at = Vec2::from_angle(index as f32 * 2.4) * (index as f32).sqrt() * 9.0;
    Transform::from_translation(at.extend((index * 37 % 151) as f32 - 70.5))
        .with_rotation(Quat::from_rotation_z(index as f32))
}

/// Places that do not overlap, and are enough for the upload without styles.
pub fn field(index: usize) -> Transform {
    Transform::from_xyz(
        (index % 15) as f32 * 20.0 - 140.0,
        (index / 15) as f32 * 20.0 - 100.0,
        1.0,
    )
    .with_rotation(Quat::from_rotation_z(index as f32))
    .with_scale(Vec3::splat(0.4))
}

impl Stage {
    /// Swaps the camera for a 2D one. Returns a sprite that is 32 by 24, and alike in no two places.
    pub fn flatten(&mut self) -> Sprite {
        let camera = self.camera;
        self.despawn(camera);
        self.camera = self.spawn((Camera2d, Msaa::Off)).id();
        let texels = (0..24u8).flat_map(|y| {
            (0..32u8).flat_map(move |x| {
                [
                    x * 8,
                    y * 10,
                    (x / 4 + y / 4) % 2 * 255,
                    if x < 6 && y < 6 { 60 } else { 255 },
                ]
            })
        });
        let size = Extent3d {
            width: 32,
            height: 24,
            depth_or_array_layers: 1,
        };
        let image = Image::new(
            size,
            TextureDimension::D2,
            texels.collect(),
            TextureFormat::Rgba8UnormSrgb,
            RenderAssetUsages::default(),
        );
        Sprite::from_image(self.add_asset(image))
    }

    fn shape(
        &mut self,
        mesh: impl Into<Mesh>,
        color: Color,
        alpha_mode: AlphaMode2d,
    ) -> (Mesh2d, MeshMaterial2d<ColorMaterial>) {
        (
            Mesh2d(self.add_asset(mesh)),
            MeshMaterial2d(self.add_asset(ColorMaterial {
                color,
                alpha_mode,
                ..default()
            })),
        )
    }

    pub fn with_atlas(&mut self, sprite: Sprite) -> Sprite {
        let layout = self.add_asset(TextureAtlasLayout::from_grid(
            UVec2::new(16, 12),
            2,
            2,
            None,
            None,
        ));
        Sprite {
            texture_atlas: Some(TextureAtlas { layout, index: 1 }),
            custom_size: Some(Vec2::splat(36.0)),
            ..sprite
        }
    }

    /// Gives an entity a tint and an atlas index, or their effect on its own sprite.
    fn style(&mut self, entity: Entity, tint: LinearRgba, index: usize) {
        match self.get_mut::<Sprite>(entity) {
            Some(mut sprite) => {
                sprite.color =
                    LinearRgba::from_vec4(sprite.color.to_linear().to_vec4() * tint.to_vec4())
                        .into();
                sprite.texture_atlas.as_mut().unwrap().index = index;
            }
            None => self.set(entity, (SpriteTint(tint), AtlasIndex(index))),
        }
    }

    fn scatter(&mut self, kind: &Kind, places: impl Iterator<Item = Transform>) -> Vec<Entity> {
        places.map(|place| self.place(kind, place)).collect()
    }

    /// One kind for each sprite, side by side, off their centre.
    fn line_up(&mut self, sprites: impl IntoIterator<Item = Sprite>, anchor: Anchor) {
        for sprite in sprites {
            let kind = self.kind((sprite, anchor));
            self.place(&kind, cell(self.placed.len()));
        }
    }
}

/// Sprites, blended meshes and opaque ones, through each other and among ordinary ones.
fn layered(stage: &mut Stage) {
    let sprite = stage.flatten();
    let plain = Sprite::from_color(Color::srgba(1.0, 0.2, 0.2, 0.7), Vec2::splat(30.0));
    let glass = stage.shape(
        Circle::new(16.0),
        Color::srgba(0.1, 0.9, 0.3, 0.6),
        AlphaMode2d::Blend,
    );
    let stone = stage.shape(
        RegularPolygon::new(14.0, 3),
        Color::srgb(0.9, 0.9, 0.1),
        AlphaMode2d::Opaque,
    );
    let kinds = [
        stage.kind(sprite.clone()),
        stage.kind(plain),
        stage.kind(glass.clone()),
        stage.kind(stone),
    ];
    for index in 0..150 {
        match index % 6 {
            4 => {
                _ = stage.spawn((
                    Sprite {
                        color: Color::srgb(0.3, 0.3, 1.0),
                        ..sprite.clone()
                    },
                    heap(index),
                ))
            }
            5 => _ = stage.spawn((glass.clone(), heap(index))),
            kind => _ = stage.place(&kinds[kind], heap(index)),
        }
    }
    stage.shoot(grouped(100));
}

picture_tests! {
    fn an_instance_that_owns_its_sprite_has_its_index_and_its_tint(stage) {
        let sprite = stage.flatten();
        let sprite = stage.with_atlas(sprite);
        let kind = stage.kind(sprite.clone());
        for (index, entity) in stage.scatter(&kind, (0..12).map(cell)).into_iter().enumerate() {
            stage.style(entity, LinearRgba::rgb(1.0, 0.3, 0.6), index % 4);
            if stage.instanced {
                stage.set(entity, sprite.clone());
            }
        }
        stage.shoot(grouped(0));
    }

    fn a_sprite_in_the_spawning_bundle_is_drawn(stage) {
        let sprite = stage.flatten();
        let kind = stage.kind(sprite.clone());
        for index in 0..12 {
            let mut entity = stage.spawn((Sprite { flip_x: true, ..sprite.clone() }, cell(index)));
            if let Some(prefab) = kind.prefab {
                entity.insert(IsA(prefab));
            }
            let entity = entity.id();
            stage.placed.push(entity);
        }
        stage.shoot(grouped(0));
    }

    fn sprites_with_colour_flip_size_and_rect(stage) {
        let sprite = stage.flatten();
        let variants = [
            sprite.clone(),
            Sprite { color: Color::srgba(1.0, 0.5, 0.2, 0.6), ..sprite.clone() },
            Sprite { flip_x: true, ..sprite.clone() },
            Sprite { flip_y: true, ..sprite.clone() },
            Sprite { custom_size: Some(Vec2::new(14.0, 40.0)), ..sprite.clone() },
            Sprite { rect: Some(Rect::new(4.0, 2.0, 28.0, 14.0)), flip_x: true, ..sprite },
        ];
        for anchor in [Anchor::CENTER, Anchor::TOP_LEFT, Anchor(Vec2::new(-0.25, 0.5))] {
            stage.line_up(variants.clone(), anchor);
        }
        stage.shoot(grouped(18));
    }

    fn sprites_scaled_sliced_and_tiled(stage) {
        use SpriteScalingMode::*;
        let sprite = stage.flatten();
        let sized = |image_mode, size| Sprite { image_mode, custom_size: Some(size), flip_x: true, ..sprite.clone() };
        for size in [Vec2::new(40.0, 15.0), Vec2::new(20.0, 36.0)] {
            let modes = [FillCenter, FillStart, FillEnd, FitCenter, FitStart, FitEnd];
            stage.line_up(modes.map(|mode| sized(SpriteImageMode::Scale(mode), size)), Anchor(Vec2::splat(0.25)));
        }
        let modes = [
            SpriteImageMode::Sliced(TextureSlicer { border: BorderRect::all(6.0), ..default() }),
            SpriteImageMode::Tiled { tile_x: true, tile_y: true, stretch_value: 0.5 },
        ];
        stage.line_up(modes.map(|mode| sized(mode, Vec2::new(44.0, 60.0))), Anchor::TOP_CENTER);
        stage.shoot(grouped(14));
    }

    fn sprites_with_their_own_tint_atlas_index_and_anchor(stage) {
        let sprite = stage.flatten();
        let sprite = Sprite { color: Color::srgb(1.0, 0.8, 1.0), ..stage.with_atlas(sprite) };
        let kind = stage.kind(sprite);
        let all = stage.scatter(&kind, (0..18).map(cell));
        stage.shoot(grouped(18));
        // The last index is not in the atlas.
        for (index, &entity) in all.iter().enumerate().skip(3) {
            stage.style(entity, Color::hsla(index as f32 * 40.0, 1.0, 0.7, 0.8).into(), index % 5);
        }
        stage.set(all[17], Anchor::TOP_LEFT);
        stage.shoot_next_frame(grouped(18));
        if stage.instanced {
            assert_eq!(stage.resource::<bevy_lineage::instancing::InstancingStats>().groups, 1);
        }
    }

    fn sprites_and_2d_meshes_layer_by_z(stage) {
        layered(stage);
    }

    fn a_flat_crowd_between_ordinary_sprites(stage) {
        let sprite = stage.flatten();
        let kind = stage.kind(sprite);
        let all = stage.scatter(&kind, (0..165).map(field));
        for (x, z) in [(-60.0, 0.5), (60.0, 1.5)] {
            stage.spawn((Sprite::from_color(Color::srgba(1.0, 1.0, 1.0, 0.8), Vec2::splat(90.0)), Transform::from_xyz(x, 0.0, z)));
        }
        stage.shoot(grouped(165));
        all[..30].iter().for_each(|&entity| stage.set(entity, Visibility::Hidden));
        all[30..45].iter().for_each(|&entity| _ = stage.despawn(entity));
        all[150..].iter().for_each(|&entity| stage.set(entity, Disabled));
        stage.shoot_next_frame(grouped(135));
        // These leave the plane that the others share.
        for index in 80..90 {
            stage.set(all[index], field(index).with_translation(field(index).translation.with_z(2.0)).with_scale(Vec3::splat(0.5)));
            stage.get_mut::<Transform>(all[index - 30]).unwrap().rotate_x(1.0);
        }
        stage.shoot_next_frame(grouped(135));
    }

    fn a_flat_crowd_that_is_turned_alike(stage) {
        let sprite = stage.flatten();
        let kind = stage.kind(sprite);
        let all = stage.scatter(&kind, (0..165).map(|index| field(index).with_rotation(Quat::from_rotation_z(0.3))));
        all[..15].iter().for_each(|&entity| stage.set(entity, Anchor::TOP_LEFT));
        stage.shoot(grouped(165));
        if stage.instanced {
            assert!(stage.resource::<bevy_lineage::instancing::InstancingStats>().uploaded_bytes < 165 * 9);
        }
        all[..30].iter().for_each(|&entity| stage.set(entity, Visibility::Hidden));
        stage.shoot_next_frame(grouped(165));
    }

    fn sprites_follow_their_prefab_and_can_override_it(stage) {
        let sprite = stage.flatten();
        let hat = (Sprite::from_color(Color::WHITE, Vec2::splat(12.0)), Transform::from_xyz(0.0, 12.0, 1.0));
        let body = sprite.clone();
        let kind = stage.kind_with(move |entity| _ = entity.insert(body.clone()).with_child(hat.clone()));
        let all = stage.scatter(&kind, (0..12).map(cell));
        stage.shoot(grouped(24));
        stage.edit(&kind, &all, Sprite { flip_y: true, ..sprite });
        stage.shoot_next_frame(grouped(24));
        stage.set(all[0], Sprite::from_color(Color::BLACK, Vec2::splat(40.0)));
        stage.shoot_next_frame(grouped(23));
    }

    fn sprites_under_other_cameras(stage) {
        let sprite = stage.flatten();
        let kind = stage.kind(sprite);
        let all = stage.scatter(&kind, (0..165).map(field));
        let camera = stage.camera;
        stage.set(camera, (Msaa::Sample4, Tonemapping::TonyMcMapface, DebandDither::Enabled));
        stage.shoot(grouped(165));
        stage.set(camera, (Tonemapping::None, CompositingSpace::Srgb));
        stage.shoot(grouped(165));
        stage.set(camera, (Hdr, Tonemapping::Reinhard, CompositingSpace::Linear, RenderLayers::layer(1)));
        all[..80].iter().for_each(|&entity| stage.set(entity, RenderLayers::layer(1)));
        stage.shoot(grouped(165));
    }

    fn sprites_that_alternate_with_bevys_own(stage) {
        let sprite = stage.flatten();
        let sprite = Sprite { flip_x: true, color: Color::srgba(1.0, 0.6, 0.6, 0.9), ..stage.with_atlas(sprite) };
        let (kind, plain) = (stage.kind(sprite.clone()), stage.kind(Sprite { flip_y: true, ..sprite }).as_stock());
        let ours = stage.scatter(&kind, (0..150).step_by(2).map(heap));
        let bevys = stage.scatter(&plain, (1..150).step_by(2).map(heap));
        stage.shoot(grouped(75));
        ours[..30].iter().for_each(|&entity| stage.set(entity, Anchor::TOP_LEFT));
        stage.shoot_next_frame(grouped(75));
        bevys.into_iter().for_each(|entity| _ = stage.despawn(entity));
        stage.shoot(grouped(75));
    }

    fn a_level_is_culled_and_kept_while_the_camera_and_its_sprites_move(stage) {
        let sprite = stage.flatten();
        let blended = stage.shape(Circle::new(25.0), Color::srgba(0.2, 0.9, 0.3, 0.7), AlphaMode2d::Blend);
        let kinds = [stage.kind(sprite), stage.kind(blended)];
        let at = |index: usize| {
            let (x, y) = ((index % 30) as f32 * 47.0 - 700.0, (index / 30) as f32 * 41.0 - 400.0);
            Transform::from_xyz(x, y, index as f32 * 0.1).with_scale(Vec3::splat(1.0 + (index % 3) as f32))
        };
        let sprites = stage.scatter(&kinds[0], (0..600).step_by(2).map(at));
        let meshes = stage.scatter(&kinds[1], (1..600).step_by(2).map(at));
        stage.shoot(grouped(600));
        let camera = stage.camera;
        // Within the margin, and then far beyond it.
        for x in [35.0, 400.0] {
            stage.set(camera, Transform::from_xyz(x, x / 2.0 - 10.0, 0.0));
            stage.shoot_next_frame(grouped(600));
        }
        // The meshes go to the calm stack meanwhile.
        for step in 0..8 {
            stage.set(sprites[0], Transform::from_xyz(300.0 + step as f32 * 20.0, 190.0, 90.0));
            stage.app.update();
        }
        stage.shoot_next_frame(grouped(600));
        // The last row of each table takes the place of one that is in view.
        for entity in [sprites[221], meshes[221]] {
            stage.despawn(entity);
        }
        stage.set(meshes[0], Transform::from_xyz(350.0, 150.0, 95.0));
        stage.shoot_next_frame(grouped(598));
    }

    fn meshes_in_2d_with_overrides(stage) {
        let image = stage.flatten().image;
        let (mesh, material) = stage.shape(RegularPolygon::new(20.0, 5), Color::srgb(0.9, 0.4, 0.1), AlphaMode2d::Opaque);
        let masked = ColorMaterial { texture: Some(image), alpha_mode: AlphaMode2d::Mask(0.5), ..default() };
        let other = (Mesh2d(stage.add_asset(Rectangle::new(40.0, 30.0))), MeshMaterial2d::<ColorMaterial>(stage.add_asset(masked)));
        let kinds = [stage.kind((mesh, material)), stage.kind(other.clone())];
        let all = stage.scatter(&kinds[0], (0..12).map(cell));
        stage.scatter(&kinds[1], (12..18).map(|index| cell(index).with_scale(Vec3::new(-1.0, 1.0, 1.0))));
        stage.shoot(grouped(18));
        stage.set(all[0], other.0.clone());
        stage.set(all[1], other.1.clone());
        stage.set(all[2], other);
        stage.set(all[3], Visibility::Hidden);
        stage.shoot(grouped(17));
    }
}

#[test]
#[ignore = "needs a Vulkan driver"]
fn sprites_and_2d_meshes_without_storage_buffers() {
    if !crate::process::is_alone() {
        return crate::process::run_alone();
    }
    let settings = WgpuSettings {
        priority: WgpuSettingsPriority::WebGL2,
        limits: wgpu::Limits::downlevel_webgl2_defaults(),
        ..default()
    };
    compare(
        "no_storage_2d",
        Device::Adapter(Box::new(settings)),
        |stage| {
            layered(stage);
            // More than one uniform buffer holds.
            let dot = stage.shape(Circle::new(12.0), Color::WHITE, AlphaMode2d::Opaque);
            let kind = stage.kind(dot);
            let places = (0..165 * 5).map(|index| {
                field(index / 5) * Transform::from_xyz((index % 5) as f32 * 4.0, 0.0, 0.0)
            });
            stage.scatter(&kind, places);
            stage.shoot(grouped(100 + 165 * 5));
        },
    );
}
