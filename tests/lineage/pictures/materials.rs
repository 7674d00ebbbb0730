use bevy::{
    asset::{RenderAssetUsages, uuid_handle},
    mesh::MeshTag,
    pbr::{ExtendedMaterial, MaterialExtension},
    prelude::*,
    render::render_resource::{AsBindGroup, Extent3d, TextureDimension, TextureFormat},
    shader::ShaderRef,
};
use bevy_lineage::instancing::InstancingStats;

use super::stage::*;

const CUSTOM: Handle<Shader> = uuid_handle!("3d1c1a52-6f0b-4a53-9a43-5d0c5a1e7b01");
const STRIPES: Handle<Shader> = uuid_handle!("3d1c1a52-6f0b-4a53-9a43-5d0c5a1e7b02");

pub fn add_shaders(app: &mut App) {
    // Without the plugins there is no such library, and the data is in the material.
    let get_data = if app.world().contains_resource::<InstancingStats>() {
        "bevy_lineage::instance::get_instance_data(index)"
    } else {
        "settings.data"
    };
    let custom = include_str!("custom.wgsl").replace("$DATA", get_data);
    let mut shaders = app.world_mut().resource_mut::<Assets<Shader>>();
    shaders
        .insert(&CUSTOM, Shader::from_wgsl(custom, "custom.wgsl"))
        .unwrap();
    shaders
        .insert(
            &STRIPES,
            Shader::from_wgsl(include_str!("stripes.wgsl"), "stripes.wgsl"),
        )
        .unwrap();
}

/// Leans its mesh and colours it by `MeshTag` and `InstanceData`, or shows one of the prepass textures.
#[derive(Asset, AsBindGroup, TypePath, Clone)]
pub struct Custom {
    /// What it shows, and whether it is blended.
    #[uniform(0)]
    mode: UVec4,
    #[uniform(0)]
    data: Vec4,
}

impl Custom {
    pub const TAGS: Self = Self::with_data(Vec4::ZERO);
    pub const BLENDED: Self = Self::blended(0);
    pub const DEPTH: Self = Self::blended(1);
    pub const NORMALS: Self = Self::blended(2);
    pub const MOTION: Self = Self::blended(3);

    pub const NORMAL_MATRIX: Self = Self {
        mode: UVec4::new(4, 0, 0, 0),
        ..Self::TAGS
    };

    /// For a stock entity, in place of `InstanceData`.
    pub const fn with_data(data: Vec4) -> Self {
        let mode = UVec4::ZERO;
        Self { mode, data }
    }

    const fn blended(shown: u32) -> Self {
        let mode = UVec4::new(shown, 1, 0, 0);
        Self { mode, ..Self::TAGS }
    }
}

impl Material for Custom {
    fn vertex_shader() -> ShaderRef {
        CUSTOM.into()
    }

    fn fragment_shader() -> ShaderRef {
        CUSTOM.into()
    }

    fn alpha_mode(&self) -> AlphaMode {
        if self.mode.y == 1 {
            AlphaMode::Blend
        } else {
            AlphaMode::Opaque
        }
    }
}

#[derive(Asset, AsBindGroup, TypePath, Clone)]
pub struct Stripes {
    #[uniform(100)]
    color: LinearRgba,
}

impl Stripes {
    pub const RED: Self = Self {
        color: LinearRgba::RED,
    };
}

impl MaterialExtension for Stripes {
    fn fragment_shader() -> ShaderRef {
        STRIPES.into()
    }
}

/// A chequer of two pixel values.
pub fn chequer(stage: &mut Stage, pixels: [[u8; 4]; 2], format: TextureFormat) -> Handle<Image> {
    let data = (0..256)
        .flat_map(|index| pixels[(index / 4 + index / 64) % 2])
        .collect();
    let size = Extent3d {
        width: 16,
        height: 16,
        depth_or_array_layers: 1,
    };
    stage.resource_mut::<Assets<Image>>().add(Image::new(
        size,
        TextureDimension::D2,
        data,
        format,
        RenderAssetUsages::all(),
    ))
}

/// Cubes with holes.
pub fn masked(stage: &mut Stage) -> Kind {
    let texture = chequer(
        stage,
        [[40, 200, 40, 255], [0; 4]],
        TextureFormat::Rgba8UnormSrgb,
    );
    let material = StandardMaterial {
        base_color_texture: Some(texture),
        alpha_mode: AlphaMode::Mask(0.5),
        cull_mode: None,
        double_sided: true,
        ..default()
    };
    let look = (stage.mesh(Cuboid::default()), stage.material(material));
    stage.kind(look)
}

/// Cubes with a texture and a normal map.
pub fn bumpy(stage: &mut Stage) -> Kind {
    let material = StandardMaterial {
        base_color_texture: Some(chequer(
            stage,
            [[250, 200, 20, 255], [200, 30, 120, 255]],
            TextureFormat::Rgba8UnormSrgb,
        )),
        normal_map_texture: Some(chequer(
            stage,
            [[210, 128, 220, 255], [128, 40, 220, 255]],
            TextureFormat::Rgba8Unorm,
        )),
        ..default()
    };
    let mut mesh = Mesh::from(Cuboid::default());
    let normals = mesh
        .attribute(Mesh::ATTRIBUTE_NORMAL)
        .unwrap()
        .as_float3()
        .unwrap();
    let tangents: Vec<Vec4> = normals
        .iter()
        .map(|&normal| Vec3::from(normal).any_orthonormal_vector().extend(1.0))
        .collect();
    mesh.insert_attribute(Mesh::ATTRIBUTE_TANGENT, tangents);
    let look = (stage.mesh(mesh), stage.material(material));
    stage.kind(look)
}

picture_tests! {
    fn textured_and_normal_mapped(stage) {
        let kind = bumpy(stage);
        stage.fill(&kind, 0..18);
        stage.shoot(grouped(18));
    }

    fn alpha_mask(stage) {
        let kind = masked(stage);
        stage.fill(&kind, 0..18);
        stage.shoot(grouped(18));
    }

    fn extended_material(stage) {
        let material = ExtendedMaterial { base: StandardMaterial::from(Color::WHITE), extension: Stripes::RED };
        let look = (stage.mesh(Cuboid::default()), stage.material(material));
        let kind = stage.kind(look);
        stage.fill(&kind, 0..18);
        stage.shoot(grouped(18));
    }

    fn a_custom_vertex_shader_gets_each_instances_mesh_tag(stage) {
        let look = (stage.mesh(Cuboid::default()), stage.material(Custom::TAGS));
        let kind = stage.kind(look);
        let cubes: Vec<Entity> = (0..18).map(|index| stage.place(&kind, (spot(index), MeshTag(index as u32)))).collect();
        stage.shoot(grouped(18));
        assert!(stage.get_resource::<InstancingStats>().is_none_or(|stats| stats.groups == 1));

        [0, 3, 7].into_iter().for_each(|index| _ = stage.despawn(cubes[index]));
        stage.shoot_next_frame(grouped(15));
        stage.get_mut::<MeshTag>(cubes[1]).unwrap().0 = 6;
        stage.entity_mut(cubes[5]).remove::<MeshTag>();
        stage.shoot_next_frame(grouped(15));
    }

    fn meshes_with_and_without_indices(stage) {
        let meshes = [Mesh::from(Torus::new(0.3, 0.6)), Mesh::from(Cone::default()).with_duplicated_vertices(), Mesh::from(Cuboid::default()).with_duplicated_vertices()];
        for (row, mut mesh) in meshes.into_iter().enumerate() {
            // Such a mesh has no vertices left in the main world.
            mesh.asset_usage = RenderAssetUsages::RENDER_WORLD;
            let look = (stage.mesh(mesh), stage.color(Color::hsl(row as f32 * 100.0, 0.9, 0.5)));
            let kind = stage.kind(look);
            stage.fill(&kind, row * 6..row * 6 + 6);
        }
        stage.shoot(grouped(18));
    }
}
