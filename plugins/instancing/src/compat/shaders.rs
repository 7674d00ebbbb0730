//! Teaches Bevy's shaders to read a styling, by editing their text as it is loaded.
//!
//! A record has no field for one. A 3D mesh that has only a tint, and no lightmap, carries the tint
//! in the place of the lightmap's rectangle, and has the flag [`TINTED`]. Any other styling takes
//! the place of the normal matrix, and has the flag [`STYLED`]. The shaders then work that matrix
//! out from the transform, and the last of its nine numbers holds the glow.
//! A record with neither flag is read as before.
//!
//! No styling is written until [`EditedShaders`] says that it will be read rightly.
//!
//! The tag is no place for a styling, since it is the user's. An extension of `StandardMaterial`
//! would change the type of every material.

use bevy_app::App;
use bevy_asset::{AssetEvent, Assets};
use bevy_ecs::prelude::*;
use bevy_math::{UVec2, UVec3, Vec3, Vec4};
use bevy_shader::{Shader, Source};

/// In the flags of a 3D or a 2D record. Bevy does not use this bit.
pub(crate) const STYLED: u32 = 1 << 20;
/// In the flags of a styled 2D record whose material is a `ColorMaterial`.
pub(crate) const COLOR_MATERIAL: u32 = 1 << 21;

/// In the flags of a 3D record whose tint is packed.
pub(crate) const TINTED: u32 = 1 << 22;
/// What packing takes off the exponent of a float, at the place that it has in the 16 bits.
const BIAS: u32 = 112 << 11;
pub(super) const PACK_TINT_WGSL: &str = include_str!("shaders/pack_tint.wgsl");

/// As `pack_tint.wgsl`. The least value stands for zero, so that no packed tint is all zeros.
pub(crate) fn pack_tint([tint, data, glow]: [Vec4; 3]) -> Option<UVec2> {
    let fits = tint.to_array().iter().all(|it| (0.0..65536.0).contains(it));
    let pack = |value: f32| ((value.abs().to_bits() + 0x800) >> 12).max(BIAS + 1) - BIAS;
    (fits && data == Vec4::ZERO && glow == Vec4::ZERO).then(|| {
        let [r, g, b, a] = tint.to_array().map(pack);
        UVec2::new(r | g << 16, b | a << 16)
    })
}

/// As `pack_tint.wgsl`: nine bits for the root of each channel, which suits the eye, and three for a
/// scale. Two more are fixed, so that the float is finite and no device changes its bits.
pub(crate) fn pack_glow(glow: Vec4) -> f32 {
    let roots = glow
        .truncate()
        .max(Vec3::ZERO)
        .min(Vec3::splat(4096.0))
        .map(f32::sqrt);
    let exponent = ((roots.max_element().max(0.5) * 2.0).log2().ceil() as u32).min(7);
    let steps = (roots * 1022.0 / (1 << exponent) as f32)
        .round()
        .as_uvec3()
        .min(UVec3::splat(511));
    let scale = (exponent & 3) << 27 | (exponent >> 2) << 31;
    f32::from_bits(0x4000_0000 | scale | steps.x | steps.y << 9 | steps.z << 18)
}

/// The colour of a sprite's record that has a glow too. An alpha below -1 tells the shader that each
/// channel is two floats of 16 bits, the colour above the glow.
pub(crate) fn glowing_sprite(color: Vec4, glow: Vec4) -> Vec4 {
    let bounded = |value: f32| if value > 0.0 { value.min(60000.0) } else { 0.0 };
    let pack = |value: f32| ((bounded(value).to_bits() + 0x1000) >> 13).max(0x1c001) - 0x1c000;
    let both = |channel: usize| {
        f32::from_bits((pack(color[channel]) << 16 | pack(glow[channel])) + (1 << 23))
    };
    Vec4::new(both(0), both(1), both(2), -2.0 - color.w.max(0.0))
}

/// It begins every edited shader.
const MARK: &str = "// Edited by bevy_lineage.\n";

struct Edit {
    /// The end of the shader's path.
    file: &'static str,
    /// Each piece of text, and what takes its place. `$0` stands for the old text.
    replacements: &'static [(&'static str, &'static str)],
    /// Declarations to add.
    additions: &'static [&'static str],
}

const NORMALS: (&str, &str) = (
    "mesh[instance_index].local_from_world_transpose_a",
    "lineage_normals(instance_index)",
);
const LAST_NORMAL: (&str, &str) = (
    "mesh[instance_index].local_from_world_transpose_b",
    "lineage_last_normal(instance_index)",
);
const GLOW_WGSL: &str = include_str!("shaders/glow.wgsl");
const NORMALS_WGSL: &str = include_str!("shaders/normals.wgsl");
const MATERIAL_WGSL: &str = include_str!("shaders/material.wgsl");

const EDITS: [Edit; 8] = [
    Edit {
        file: "bevy_pbr/render/mesh_functions.wgsl",
        replacements: &[NORMALS, LAST_NORMAL],
        additions: &[NORMALS_WGSL],
    },
    Edit {
        file: "bevy_pbr/render/pbr_fragment.wgsl",
        replacements: &[
            (
                "pbr_input.material.base_color *= base_color;",
                "$0\n#ifndef MESHLET_MESH_MATERIAL_PASS\n\
                 let lineage_color = lineage_tint(in.instance_index);\n\
                 pbr_input.material.base_color *= lineage_color;\n#endif\n",
            ),
            (
                "pbr_input.material.alpha_cutoff = alpha_cutoff;",
                "$0\n#ifndef MESHLET_MESH_MATERIAL_PASS\n\
                 pbr_input.material.flags = lineage_flags(flags, lineage_color);\n#endif\n",
            ),
            (
                "#endif\n    }\n\n    return pbr_input;",
                "#endif\n}\n#ifndef MESHLET_MESH_MATERIAL_PASS\n\
                 pbr_input.material = lineage_add_glow(pbr_input.material, lineage_glow(in.instance_index));\n\
                 #endif\nreturn pbr_input;",
            ),
        ],
        additions: &[MATERIAL_WGSL, include_str!("shaders/add_glow.wgsl")],
    },
    Edit {
        file: "bevy_pbr/render/pbr_prepass_functions.wgsl",
        replacements: &[(
            "let alpha_mode = flags &",
            "#ifdef MESHLET_MESH_MATERIAL_PASS\nlet lineage_mode = flags;\n#else\n\
             let lineage_color = lineage_tint(in.instance_index);\n\
             let lineage_mode = lineage_flags(flags, lineage_color);\n\
             output_color *= lineage_color;\n#endif\n\
             let alpha_mode = lineage_mode &",
        )],
        additions: &[MATERIAL_WGSL],
    },
    Edit {
        file: "bevy_pbr/render/mesh_preprocess.wgsl",
        replacements: &[(
            "= current_input[input_index].morph_descriptor_index;",
            "$0\nlineage_style(input_index, mesh_output_index);",
        )],
        additions: &[PACK_TINT_WGSL, include_str!("shaders/preprocess.wgsl")],
    },
    Edit {
        file: "bevy_sprite_render/mesh2d/mesh2d_functions.wgsl",
        replacements: &[NORMALS, LAST_NORMAL],
        additions: &[NORMALS_WGSL],
    },
    // The fragment stage of a `ColorMaterial` is not told its instance, and adding a field to what
    // it gets would break users' vertex shaders. So the tint and the glow go in two fields that it never
    // reads.
    Edit {
        file: "bevy_sprite_render/mesh2d/mesh2d.wgsl",
        replacements: &[
            (
                "#import bevy_sprite::{",
                "#import bevy_sprite::mesh2d_bindings::mesh\n$0",
            ),
            (
                "return out;",
                "if (mesh[vertex.instance_index].flags & $COLOR_MATERIAL) != 0u {\n\
                 out.world_position = mesh[vertex.instance_index].local_from_world_transpose_a[0];\n\
                 out.world_normal = lineage_glow(vertex.instance_index);\n\
                 out.world_normal.x = (out.world_normal.x + 1.0) * select(1e30, -1e30, out.world_position.a < 1.0);\n}\n$0",
            ),
        ],
        additions: &[GLOW_WGSL],
    },
    Edit {
        file: "bevy_sprite_render/mesh2d/color_material.wgsl",
        replacements: &[(
            "output_color = alpha_discard(material, output_color);",
            "if abs(mesh.world_normal.x) > 1e29 {\noutput_color *= mesh.world_position;\n\
             output_color += vec4(abs(mesh.world_normal.x) * 1e-30 - 1.0, mesh.world_normal.yz, 0.0);\n}\n\
             if !(mesh.world_normal.x < -1e29) {\n$0\n}",
        )],
        additions: &[],
    },
    Edit {
        file: "bevy_sprite_render/render/sprite.wgsl",
        replacements: &[(
            "in.color * textureSample(sprite_texture, sprite_sampler, in.uv)",
            "lineage_sprite(in.color, textureSample(sprite_texture, sprite_sampler, in.uv))",
        )],
        additions: &[include_str!("shaders/sprite.wgsl")],
    },
];

/// A function that reads the tint of a 3D or a 2D mesh.
fn tint_wgsl(name: &str, is_solid: bool) -> String {
    let unpack = if is_solid {
        include_str!("shaders/unpack_tint.wgsl")
    } else {
        ""
    };
    (include_str!("shaders/tint.wgsl").replace("$GET_TINT", name)).replace("$UNPACK_TINT", unpack)
}

pub(super) fn with_constants(text: &str) -> String {
    (text.replace("$STYLED", &format!("{STYLED}u")))
        .replace("$TINTED", &format!("{TINTED}u"))
        .replace("$BIAS", &format!("{BIAS}u"))
        .replace("$COLOR_MATERIAL", &format!("{COLOR_MATERIAL}u"))
}

impl Edit {
    fn apply(&self, original: &str) -> Option<String> {
        let mut text = original.to_owned();
        for (old, new) in self.replacements {
            text = text
                .contains(old)
                .then(|| text.replace(old, &new.replace("$0", old)))?;
        }
        let added =
            (self.additions.concat()).replace("$READ_TINT", &tint_wgsl("lineage_tint", true));
        let added = added
            .replace("$READ_GLOW", GLOW_WGSL)
            .replace("$GET_GLOW", "lineage_glow");
        Some(with_constants(&[MARK, &text, "\n", &added].concat()))
    }
}

/// Which of [`EDITS`] have been made.
#[derive(Resource, Clone, Copy, Default)]
pub(crate) struct EditedShaders([bool; EDITS.len()]);

impl EditedShaders {
    pub(crate) fn of(world: &World) -> Self {
        world.get_resource().copied().unwrap_or_default()
    }

    fn has(self, file: &str) -> bool {
        (EDITS.iter().zip(self.0)).any(|(edit, is_made)| is_made && edit.file.ends_with(file))
    }

    /// Whether a styled 3D record is drawn with the right normals.
    pub(crate) fn read_solid(self) -> bool {
        self.has("/mesh_functions.wgsl")
    }

    /// Whether the GPU makes such a record of a styled input.
    pub(crate) fn read_inputs(self) -> bool {
        self.has("/mesh_preprocess.wgsl")
    }

    pub(crate) fn read_flat(self) -> bool {
        self.has("/mesh2d_functions.wgsl")
    }

    /// A file of a crate that has not been edited. Bevy may have no use for its preprocessing.
    pub(crate) fn missing_in(self, name: &str) -> Option<&'static str> {
        let files = EDITS.iter().map(|edit| edit.file);
        files
            .filter(|file| file.starts_with(name) && !file.ends_with("preprocess.wgsl"))
            .find(|file| !self.has(file))
    }
}

/// The render world takes a shader at the end of the frame in which it is announced.
pub(crate) fn edit_shaders(
    mut events: MessageReader<AssetEvent<Shader>>,
    mut shaders: ResMut<Assets<Shader>>,
    mut made: ResMut<EditedShaders>,
) {
    for event in events.read() {
        let (AssetEvent::Added { id } | AssetEvent::Modified { id }) = *event else {
            continue;
        };
        if let Some(shader) = shaders.get_mut_untracked(id)
            && let Some(index) = EDITS.iter().position(|it| shader.path.ends_with(it.file))
            && let Source::Wgsl(text) = &shader.source
            && !text.starts_with(MARK)
        {
            let edited = EDITS[index].apply(text);
            made.0[index] = edited.is_some();
            let Some(edited) = edited else {
                continue;
            };
            let edited = Shader::from_wgsl(edited, shader.path.clone());
            (shader.source, shader.imports) = (edited.source, edited.imports);
        }
    }
}

/// Keeps the libraries that users' shaders import.
#[derive(Resource)]
struct Libraries(
    #[expect(dead_code, reason = "the handles keep the shaders alive")]
    Vec<bevy_asset::Handle<Shader>>,
);

pub(crate) fn add_libraries(app: &mut App) {
    let libraries = [
        ("instance", "bevy_pbr::mesh_bindings", true),
        ("instance_2d", "bevy_sprite::mesh2d_bindings", false),
    ];
    let mut shaders = app.world_mut().resource_mut::<Assets<Shader>>();
    let handles = libraries.map(|(name, bindings, is_solid)| {
        let head = format!("#define_import_path bevy_lineage::{name}\n#import {bindings}::mesh\n");
        let body = tint_wgsl("get_tint", is_solid)
            + &GLOW_WGSL.replace("$GET_GLOW", "get_glow")
            + include_str!("shaders/instance.wgsl");
        let text = head + &with_constants(&body);
        shaders.add(Shader::from_wgsl(text, format!("bevy_lineage/{name}.wgsl")))
    });
    app.insert_resource(Libraries(handles.into()));
}
