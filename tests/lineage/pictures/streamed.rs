//! A streamed image in each place where Bevy takes one, against an ordinary image.

use bevy::{
    asset::RenderAssetUsages,
    core_pipeline::prepass::DepthPrepass,
    light::{IrradianceVolume, Skybox},
    pbr::{
        ExtendedMaterial, Lightmap,
        decal::{ForwardDecal, ForwardDecalMaterial},
    },
    prelude::*,
    render::render_asset::RenderAssetBytesPerFrame,
    sprite_render::{TileData, TilemapChunk, TilemapChunkTileData},
};
use bevy_lineage::prelude::*;
use wgpu::{
    Extent3d, TextureDimension, TextureFormat, TextureViewDescriptor, TextureViewDimension,
};

use super::{
    devices::{lose_device, recover},
    materials::Stripes,
    stage::{Stage, grouped, spot},
};

/// An image that is alike in no two places.
fn painted(size: UVec3, view: TextureViewDimension) -> Image {
    let texels = (0..size.element_product()).flat_map(|index| {
        let (x, y, z) = (
            index % size.x,
            index / size.x % size.y,
            index / (size.x * size.y),
        );
        [x * 255 / size.x, y * 255 / size.y, 255 - z * 40, 255].map(|channel| channel as u8)
    });
    let extent = Extent3d {
        width: size.x,
        height: size.y,
        depth_or_array_layers: size.z,
    };
    let dimension: TextureDimension = view.compatible_texture_dimension();
    Image {
        texture_view_descriptor: Some(TextureViewDescriptor {
            dimension: Some(view),
            ..default()
        }),
        ..Image::new(
            extent,
            dimension,
            texels.collect(),
            TextureFormat::Rgba8UnormSrgb,
            RenderAssetUsages::default(),
        )
    }
}

fn flat() -> Image {
    painted(UVec3::new(64, 48, 1), TextureViewDimension::D2)
}

fn cube() -> Image {
    painted(UVec3::new(16, 16, 6), TextureViewDimension::Cube)
}

impl Stage {
    /// An ordinary image, or one whose stream is held up until [`Self::let_images_arrive`].
    fn image(&mut self, image: Image) -> Handle<Image> {
        if !self.instanced {
            return self.add_asset(image);
        }
        self.resource_mut::<StreamingSettings>().bytes_per_frame = 0;
        let stream = |In(image), mut images: ImageStreams| images.add(image, Image::default()).0;
        self.run_system_cached_with(stream, image).unwrap()
    }

    /// Draws the placeholders for a few frames first.
    fn let_images_arrive(&mut self) {
        (0..3).for_each(|_| self.app.update());
        if self.instanced {
            self.resource_mut::<StreamingSettings>().bytes_per_frame = 1 << 20;
        }
        self.app.update();
    }

    fn show(&mut self, bundle: impl Bundle) -> Entity {
        let entity = self.spawn(bundle).id();
        self.placed.push(entity);
        entity
    }

    /// A ball in no light but what the test adds.
    fn unlit_ball(&mut self, metallic: f32) -> Entity {
        let sun = self.sun;
        self.despawn(sun);
        let material = self.material(StandardMaterial {
            metallic,
            perceptual_roughness: 0.1,
            ..default()
        });
        let mut mesh = Mesh::from(Sphere::new(3.0));
        let uvs = mesh.attribute(Mesh::ATTRIBUTE_UV_0).unwrap().clone();
        mesh.insert_attribute(Mesh::ATTRIBUTE_UV_1, uvs);
        let mesh = self.mesh(mesh);
        self.show((mesh, material, Transform::from_xyz(0.0, 2.0, 0.0)))
    }

    fn textured_cubes(&mut self, image: Handle<Image>) -> Vec<Entity> {
        let look = (
            self.mesh(Cuboid::default()),
            self.material(StandardMaterial::from(image)),
        );
        (0..12)
            .map(|index| self.show((look.clone(), spot(index))))
            .collect()
    }
}

picture_tests! {
    fn a_streamed_cube_lights_the_scene_and_is_its_sky(stage) {
        stage.unlit_ball(1.0);
        let (map, camera) = (stage.image(cube()), stage.camera);
        let light = EnvironmentMapLight {
            diffuse_map: map.clone(),
            specular_map: map.clone(),
            intensity: 900.0,
            ..default()
        };
        stage.set(camera, (light, Skybox { image: Some(map), brightness: 900.0, ..default() }));
        stage.let_images_arrive();
        stage.shoot(grouped(0));
    }

    fn an_environment_map_is_generated_from_a_streamed_cube(stage) {
        stage.unlit_ball(1.0);
        let (environment_map, camera) = (stage.image(cube()), stage.camera);
        stage.set(camera, GeneratedEnvironmentMapLight { environment_map, intensity: 900.0, ..default() });
        stage.let_images_arrive();
        stage.shoot(grouped(0));
    }

    fn a_streamed_volume_and_a_streamed_lightmap_light_their_meshes(stage) {
        let ball = stage.unlit_ball(0.0);
        let image = stage.image(flat());
        stage.set(ball, Lightmap { image, ..default() });
        let material = stage.get::<MeshMaterial3d<StandardMaterial>>(ball).unwrap().id();
        let mut materials = stage.resource_mut::<Assets<StandardMaterial>>();
        materials.get_mut(material).unwrap().lightmap_exposure = 900.0;
        let voxels = stage.image(painted(UVec3::new(4, 8, 6), TextureViewDimension::D3));
        stage.show((
            IrradianceVolume { voxels, intensity: 900.0, affects_lightmapped_meshes: false },
            Transform::from_scale(Vec3::splat(20.0)),
        ));
        stage.let_images_arrive();
        stage.shoot(grouped(0));
    }

    fn sprites_tiles_and_the_interface_take_streamed_images(stage) {
        stage.flatten();
        let (image, camera) = (stage.image(flat()), stage.camera);
        // Its middle is off the screen, so it is culled while it has the placeholder's size.
        stage.show((Sprite::from(image.clone()), Transform::from_xyz(170.0, 0.0, 0.0)));
        stage.show((SpriteMesh::from_image(image.clone()), Transform::from_xyz(60.0, 70.0, 0.0)));
        let (mesh, material) = (
            stage.add_asset::<Mesh>(Circle::new(30.0)),
            stage.add_asset::<ColorMaterial>(image.clone()),
        );
        stage.show((Mesh2d(mesh), MeshMaterial2d(material), Transform::from_xyz(-90.0, -70.0, 0.0)));
        stage.show((ImageNode::new(image), UiTargetCamera(camera)));
        let tileset = stage.image(painted(UVec3::new(8, 8, 4), TextureViewDimension::D2Array));
        stage.show((
            TilemapChunk {
                chunk_size: UVec2::splat(2),
                tile_display_size: UVec2::splat(32),
                tileset,
                ..default()
            },
            TilemapChunkTileData((0..4).map(|index| Some(TileData::from_tileset_index(index))).collect()),
        ));
        stage.let_images_arrive();
        stage.shoot(grouped(0));
    }

    fn a_late_placeholder_does_not_replace_the_streamed_image(stage) {
        (0..3).for_each(|_| stage.app.update());
        // Bevy then uploads one image a frame, and the placeholder comes after these.
        stage.insert_resource(RenderAssetBytesPerFrame::new(1));
        let _busy: Vec<Handle<Image>> = (0..12).map(|_| stage.add_asset(flat())).collect();
        stage.app.update();
        let image = stage.image(flat());
        stage.let_images_arrive();
        (0..12).for_each(|_| stage.app.update());
        stage.insert_resource(RenderAssetBytesPerFrame::default());
        stage.textured_cubes(image);
        stage.shoot(grouped(0));
    }

    fn a_material_that_is_older_than_a_late_placeholder_is_drawn(stage) {
        (0..3).for_each(|_| stage.app.update());
        if stage.instanced {
            stage.insert_resource(RenderAssetBytesPerFrame::new(1));
        }
        let _busy: Vec<Handle<Image>> = (0..12).map(|_| stage.add_asset(flat())).collect();
        stage.app.update();
        let image = stage.image(flat());
        let material = stage.material(StandardMaterial::from(image));
        let mesh = stage.mesh(Cuboid::default());
        let kind = stage.kind((mesh, material));
        stage.fill(&kind, 0..6);
        stage.fill(&kind.as_stock(), 6..12);
        stage.let_images_arrive();
        (0..12).for_each(|_| stage.app.update());
        stage.shoot(grouped(6));
    }

    fn materials_without_reflection_get_a_streamed_image(stage) {
        let (image, camera) = (stage.image(flat()), stage.camera);
        stage.set(camera, DepthPrepass);
        let base = StandardMaterial::from(image);
        let decal = stage.material(ForwardDecalMaterial { base: base.clone(), extension: default() });
        stage.show((ForwardDecal, decal, Transform::from_xyz(0.0, 0.0, 3.0).with_scale(Vec3::splat(3.0))));
        let striped = stage.material(ExtendedMaterial { base, extension: Stripes::RED });
        let look = (stage.mesh(Cuboid::default()), striped);
        let kind = stage.kind(look);
        stage.fill(&kind, 6..12);
        stage.fill(&kind.as_stock(), 12..18);
        stage.let_images_arrive();
        stage.shoot(grouped(6));
    }

    fn a_streamed_image_is_edited_and_comes_back_on_a_new_device(stage) {
        let image = stage.image(flat());
        let cubes = stage.textured_cubes(image.clone());
        stage.let_images_arrive();
        stage.shoot(grouped(0));
        lose_device(stage, cubes[0], recover);
        stage.shoot(grouped(0));
        let mut images = stage.resource_mut::<Assets<Image>>();
        images.get_mut(&image).unwrap().data.as_mut().unwrap().fill(255);
        stage.shoot(grouped(0));
    }
}
