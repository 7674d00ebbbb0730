//! Warns of each type of material that is given a `Tint` which its shaders do not read. Those of
//! Bevy's own materials do once they have been edited.

use core::any::TypeId;

use bevy_asset::{Assets, Handle};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{MaterialId, Space};
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::{is_bevys_path, type_path_of};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_render::{MainWorld, render_resource::PipelineCache};
use bevy_shader::{Shader, ShaderImport};
use tracing::warn;

use crate::{compat::shaders::EditedShaders, looks, source::Sources};

/// The pipelines of a material have been asked for by this many frames after its first use.
const PATIENCE: u32 = 3;
/// Bevy's own shaders have been loaded by this many.
const LOADING: u32 = 100;

/// The types of material that have been tinted.
#[derive(Default)]
pub(crate) struct TintedMaterials {
    /// The types still to be looked at, each with an example and the frames that it has waited.
    waiting: HashMap<TypeId, (MaterialId, Space, u32)>,
    judged: HashSet<TypeId>,
    /// What has just been looked at, and whether its root was tinted.
    pub(super) last_noted: Option<(Content, bool)>,
}

impl TintedMaterials {
    pub(crate) fn note(&mut self, material: MaterialId, space: Space) {
        let kind = material.asset.type_id();
        if !self.judged.contains(&kind) {
            self.waiting.entry(kind).or_insert((material, space, 0)).0 = material;
        }
    }
}

#[cfg(feature = "3d")]
type PreparedMaterials =
    bevy_render::erased_render_asset::ErasedRenderAssets<bevy_pbr::PreparedMaterial>;

pub(crate) fn warn_of_unread_tints(
    mut world: ResMut<MainWorld>,
    #[cfg(feature = "3d")] materials: Option<Res<PreparedMaterials>>,
    cache: Res<PipelineCache>,
) {
    Sources::scope(&mut world, |world, Sources { tinted, .. }| {
        let Some(shaders) = world.get_resource::<Assets<Shader>>() else {
            return;
        };
        tinted.waiting.retain(|&kind, (material, space, frames)| {
            *frames += 1;
            // While a pipeline waits, its shaders may still be loading.
            if *frames < PATIENCE || cache.waiting_pipelines().next().is_some() {
                return true;
            }
            let renderer = if *space == Space::Flat { "bevy_sprite" } else { "bevy_pbr" };
            if let Some(file) = EditedShaders::of(world).missing_in(renderer) {
                if *frames < LOADING {
                    return true;
                }
                warn!(
                    "`Tint` and `InstanceData` have no effect, because the shader {file} is missing \
                     or is not as Bevy 0.19 has it. Use Bevy's own."
                );
                tinted.judged.insert(kind);
                return false;
            }
            if looks::is_bevys(kind) {
                tinted.judged.insert(kind);
                return false;
            }
            let (is_read, library) = if *space == Space::Flat {
                // Only code that names the type could ask a 2D material for its shaders.
                let library = ShaderImport::Custom("bevy_lineage::instance_2d".to_owned());
                let mut users = shaders.iter().filter(|it| it.1.imports.contains(&library));
                (users.any(|it| reads_tint(it.1, shaders)), "instance_2d")
            } else {
                let handles: Option<Vec<Handle<Shader>>> = cfg_select! {
                    feature = "3d" => (materials.as_ref().and_then(|all| all.get(material.asset)))
                        .map(|it| it.properties.shaders.iter().map(|it| it.1.clone()).collect()),
                    _ => None,
                };
                let Some(handles) = handles else {
                    return true;
                };
                let mut own = handles.iter().filter_map(|it| shaders.get(it));
                (own.any(|shader| reads_tint(shader, shaders)), "instance")
            };
            if !is_read {
                let name = type_path_of(world, material.component);
                warn!(
                    "`Tint` does not change the colour of `{}`, because its shaders do not read it. \
                     Multiply their colour by `bevy_lineage::{library}::get_tint(instance_index)`.",
                    name.map_or("a custom material", |name| name.short_path()),
                );
            }
            tinted.judged.insert(kind);
            false
        });
    });
}

/// Whether a shader, or one of the app's that it imports, calls a function that reads the tint.
fn reads_tint(shader: &Shader, all: &Assets<Shader>) -> bool {
    let (mut unvisited, mut met) = (vec![shader], HashSet::new());
    while let Some(shader) = unvisited.pop() {
        let bevy_shader::Source::Wgsl(text) = &shader.source else {
            continue;
        };
        if text.contains("get_tint") || text.contains("pbr_input_from_standard_material") {
            return true;
        }
        // Our libraries and Bevy's define these functions, whether or not anything calls them.
        let imports = (shader.imports.iter()).filter(|it| !is_bevys_path(&it.module_name()));
        for import in imports.filter(|&import| met.insert(import)) {
            let is_meant = |other: &&Shader| match import {
                ShaderImport::AssetPath(path) => *path == other.path,
                ShaderImport::Custom(_) => *import == other.import_path,
            };
            unvisited.extend(all.iter().map(|it| it.1).filter(is_meant));
        }
    }
    false
}
