//! Teaches Bevy's shaders to read a styling, by editing their text as it is loaded.
//!
//! A record has no room for one. But its normal matrix follows from its transform, so a record with
//! the flag [`STYLED`] has the tint and the data in that matrix's place, and the shaders work the
//! matrix out. Any other record is read as before.
//!
//! An edit that no longer finds its place is logged, and the picture tests of `tints` fail.

use bevy_app::App;
use bevy_asset::{AssetEvent, Assets};
use bevy_ecs::prelude::*;
use bevy_shader::{Shader, Source};
use tracing::warn;

/// In the flags of a 3D or a 2D record. Bevy does not use this bit.
pub(crate) const STYLED: u32 = 1 << 20;
/// In the flags of a styled 2D record whose material is a `ColorMaterial`.
pub(crate) const COLOR_MATERIAL: u32 = 1 << 21;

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
const NORMALS_WGSL: &str = include_str!("shaders/normals.wgsl");
const MATERIAL_WGSL: &str = include_str!("shaders/material.wgsl");

const EDITS: [Edit; 7] = [
    Edit {
        file: "bevy_pbr/render/mesh_functions.wgsl",
        replacements: &[NORMALS],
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
        ],
        additions: &[MATERIAL_WGSL],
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
        additions: &[include_str!("shaders/preprocess.wgsl")],
    },
    Edit {
        file: "bevy_sprite_render/mesh2d/mesh2d_functions.wgsl",
        replacements: &[NORMALS],
        additions: &[NORMALS_WGSL],
    },
    // The fragment stage of a `ColorMaterial` is not told its instance, and adding a field to what
    // it gets would break users' vertex shaders. So the tint goes in two fields that it never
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
                 out.world_normal = vec3(select(1e30, -1e30, out.world_position.a < 1.0));\n}\n$0",
            ),
        ],
        additions: &[],
    },
    Edit {
        file: "bevy_sprite_render/mesh2d/color_material.wgsl",
        replacements: &[(
            "output_color = alpha_discard(material, output_color);",
            "if abs(mesh.world_normal.x) > 1e29 {\noutput_color *= mesh.world_position;\n}\n\
             if !(mesh.world_normal.x < -1e29) {\n$0\n}",
        )],
        additions: &[],
    },
];

fn with_flags(text: &str) -> String {
    (text.replace("$STYLED", &format!("{STYLED}u")))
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
        Some(with_flags(
            &[MARK, &text, "\n", &self.additions.concat()].concat(),
        ))
    }
}

/// The render world takes a shader at the end of the frame in which it is announced.
pub(crate) fn edit_shaders(
    mut events: MessageReader<AssetEvent<Shader>>,
    mut shaders: ResMut<Assets<Shader>>,
) {
    for event in events.read() {
        let (AssetEvent::Added { id } | AssetEvent::Modified { id }) = *event else {
            continue;
        };
        if let Some(shader) = shaders.get_mut_untracked(id)
            && let Some(edit) = EDITS.iter().find(|edit| shader.path.ends_with(edit.file))
            && let Source::Wgsl(text) = &shader.source
            && !text.starts_with(MARK)
        {
            let Some(edited) = edit.apply(text) else {
                warn!(
                    "`Tint` and `InstanceData` will look wrong, because {} is not as Bevy 0.19 has it.",
                    edit.file
                );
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
        ("instance", "bevy_pbr::mesh_bindings"),
        ("instance_2d", "bevy_sprite::mesh2d_bindings"),
    ];
    let mut shaders = app.world_mut().resource_mut::<Assets<Shader>>();
    let handles = libraries.map(|(name, bindings)| {
        let head = format!("#define_import_path bevy_lineage::{name}\n#import {bindings}::mesh\n");
        let text = head + &with_flags(include_str!("shaders/instance.wgsl"));
        shaders.add(Shader::from_wgsl(text, format!("bevy_lineage/{name}.wgsl")))
    });
    app.insert_resource(Libraries(handles.into()));
}
