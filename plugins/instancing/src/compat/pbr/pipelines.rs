//! Asks a material for the pipeline that Bevy would pick for a mesh entity with it.
//!
//! The keys are put together by Bevy's rules. Where they differ, wgpu refuses the draw or the
//! picture tests of that pass fail.
//!
//! A proxy entity would have Bevy do this. But only the render world knows which draw groups share
//! a pipeline, so a proxy for each batch would come a frame late, and one for each draw group would
//! cost CPU time in every view.

use alloc::sync::Arc;
use core::{any::TypeId, mem::Discriminant};

use bevy_ecs::prelude::*;
use bevy_material::{
    AlphaMode, MaterialProperties, OpaqueRendererMethod, RenderPhaseType,
    key::{ErasedMaterialKey, ErasedMaterialPipelineKey, ErasedMeshPipelineKey},
};
use bevy_mesh::{Mesh, MeshVertexBufferLayoutRef};
use bevy_pbr::{
    MeshPipelineKey, PrepassFragmentShader, PrepassPipeline, PrepassVertexShader,
    alpha_mode_pipeline_key,
};
use bevy_render::{
    mesh::RenderMesh,
    render_resource::{CachedRenderPipelineId, PipelineCache},
    view::Msaa,
};
use tracing::error;

use super::phases::Phase;

/// All that a mesh and a material add to the choice of their pipelines.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ShadingKey {
    pub(crate) material_type: TypeId,
    material_key: ErasedMaterialKey,
    material_bits: ErasedMeshPipelineKey,
    alpha_mode: Discriminant<AlphaMode>,
    is_deferred: bool,
    layout: MeshVertexBufferLayoutRef,
    mesh_bits: u64,
    cross_fades: bool,
}

impl ShadingKey {
    pub(crate) fn new(
        material_type: TypeId,
        material: &MaterialProperties,
        mesh: &RenderMesh,
        cross_fades: bool,
    ) -> Self {
        Self {
            material_type,
            material_key: material.material_key.clone(),
            material_bits: material.mesh_pipeline_key_bits,
            alpha_mode: core::mem::discriminant(&material.alpha_mode),
            is_deferred: material.render_method == OpaqueRendererMethod::Deferred,
            layout: mesh.layout.clone(),
            mesh_bits: mesh.key_bits.bits(),
            cross_fades,
        }
    }

    pub(crate) fn with_mesh_bits(mut self, bits: MeshPipelineKey) -> Self {
        self.mesh_bits |= bits.bits();
        self
    }

    /// Whether its pipelines can draw a mesh.
    pub(crate) fn takes(&self, mesh: &RenderMesh) -> bool {
        self.layout == mesh.layout && self.mesh_bits == mesh.key_bits.bits()
    }

    pub(crate) fn has_joints(&self) -> bool {
        [Mesh::ATTRIBUTE_JOINT_INDEX, Mesh::ATTRIBUTE_JOINT_WEIGHT]
            .into_iter()
            .all(|it| self.layout.0.contains(it))
    }
}

/// The phase that a material is sorted in, if it is.
pub(crate) fn sorted_phase(material: &MaterialProperties) -> Option<Phase> {
    match material.render_phase_type {
        RenderPhaseType::Opaque | RenderPhaseType::AlphaMask => None,
        RenderPhaseType::Transmissive => Some(Phase::Transmissive),
        RenderPhaseType::Transparent => Some(Phase::Blended),
    }
}

/// What Bevy would have made of a material if it were blended.
pub(crate) fn faded(material: &Arc<MaterialProperties>) -> Arc<MaterialProperties> {
    if sorted_phase(material) == Some(Phase::Blended) {
        return material.clone();
    }
    Arc::new(MaterialProperties {
        alpha_mode: AlphaMode::Blend,
        render_phase_type: RenderPhaseType::Transparent,
        material_layout: material.material_layout.clone(),
        draw_functions: material.draw_functions.clone(),
        shaders: material.shaders.clone(),
        material_key: material.material_key.clone(),
        ..**material
    })
}

/// What an entity of Bevy's has added to the key of its pipeline, if that is compiled. Bevy keeps
/// some of it private, so it is read back from the definitions that the shaders were given.
pub(crate) fn entity_bits(
    cache: &PipelineCache,
    id: CachedRenderPipelineId,
) -> Option<MeshPipelineKey> {
    cache.get_render_pipeline(id)?;
    let given = &cache.get_render_pipeline_descriptor(id).vertex.shader_defs;
    let known = [
        ("LIGHTMAP", MeshPipelineKey::LIGHTMAPPED),
        (
            "LIGHTMAP_BICUBIC_SAMPLING",
            MeshPipelineKey::LIGHTMAP_BICUBIC_SAMPLING,
        ),
        ("HAS_PREVIOUS_MORPH", MeshPipelineKey::HAS_PREVIOUS_MORPH),
        (
            "VISIBILITY_RANGE_DITHER",
            MeshPipelineKey::VISIBILITY_RANGE_DITHER,
        ),
    ];
    let set = known.into_iter().filter(|it| given.contains(&it.0.into()));
    Some(set.map(|it| it.1).collect())
}

/// A pass of a view, with all that the view adds to the choice of a pipeline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pass {
    Main(MeshPipelineKey),
    Prepass {
        key: MeshPipelineKey,
        is_deferred: bool,
    },
    Shadow(MeshPipelineKey),
}

/// How meshes of one [`ShadingKey`] are drawn in one [`Pass`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pipeline {
    pub(crate) id: CachedRenderPipelineId,
    pub(crate) phase: Phase,
    /// A pipeline that only writes depth has an empty bind group in the material's place.
    pub(crate) reads_material: bool,
    pub(crate) joints: Joints,
}

/// The joints that a pipeline expects beside the records.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Joints {
    None,
    Present,
    /// With those of the frame before, for motion vectors.
    Both,
}

impl Pass {
    pub(crate) fn has_motion_vectors(self) -> bool {
        let (Self::Main(key) | Self::Prepass { key, .. } | Self::Shadow(key)) = self;
        key.contains(MeshPipelineKey::MOTION_VECTOR_PREPASS)
    }
}

/// `None` if the material takes no part in the pass. `material` is any that has the key.
pub(crate) fn specialize(
    world: &mut World,
    shading: &ShadingKey,
    material: &Arc<MaterialProperties>,
    pass: Pass,
) -> Option<Pipeline> {
    let (phase, bits) = phase_and_bits(shading, material, pass)?;
    let mut bits = bits | MeshPipelineKey::from_bits_retain(shading.mesh_bits);
    let joints = if !shading.has_joints() {
        Joints::None
    } else if pass.has_motion_vectors() {
        bits |= MeshPipelineKey::HAS_PREVIOUS_SKIN;
        Joints::Both
    } else {
        Joints::Present
    };
    let (specialize, reads_material) = match pass {
        Pass::Main(_) => (material.base_specialize, true),
        _ => (material.prepass_specialize, !is_depth_only(world, bits)),
    };
    let key = ErasedMaterialPipelineKey {
        mesh_key: ErasedMeshPipelineKey::new(bits),
        material_key: shading.material_key.clone(),
        type_id: shading.material_type,
    };
    let result = match specialize {
        Some(specialize) => {
            specialize(world, key, &shading.layout, material).map_err(|error| error.to_string())
        }
        None => Err("the material has no function to make one".to_owned()),
    };
    let report = |problem: &String| {
        error!(
            "Some instances are left out of the phase {phase:?}, which has no pipeline for their mesh and material: {problem}"
        );
    };
    Some(Pipeline {
        id: result.inspect_err(report).ok()?,
        phase,
        reads_material,
        joints,
    })
}

fn phase_and_bits(
    shading: &ShadingKey,
    material: &MaterialProperties,
    pass: Pass,
) -> Option<(Phase, MeshPipelineKey)> {
    let is_masked = matches!(material.render_phase_type, RenderPhaseType::AlphaMask);
    let either = |opaque, masked| if is_masked { masked } else { opaque };
    let bit_if = |bit, is_set| {
        if is_set { bit } else { MeshPipelineKey::NONE }
    };
    let of_camera = |view: MeshPipelineKey| {
        let msaa = Msaa::from_samples(view.msaa_samples());
        view | alpha_mode_pipeline_key(material.alpha_mode, &msaa)
            | bit_if(
                MeshPipelineKey::VISIBILITY_RANGE_DITHER,
                shading.cross_fades,
            )
    };
    let own_prepass = bit_if(
        MeshPipelineKey::PREPASS_READS_MATERIAL,
        material.get_shader(PrepassVertexShader).is_some()
            || material.get_shader(PrepassFragmentShader).is_some(),
    );
    let sorted = sorted_phase(material);
    match pass {
        Pass::Main(view) if let Some(phase) = sorted => {
            Some((phase, of_camera(view) | shading.material_bits.downcast()))
        }
        // Bevy draws a masked material forward even if it is deferred too.
        Pass::Main(view) => (is_masked || !shading.is_deferred).then(|| {
            (
                either(Phase::Opaque, Phase::Masked),
                of_camera(view) | shading.material_bits.downcast(),
            )
        }),
        Pass::Prepass { .. } if !material.prepass_enabled || sorted.is_some() => None,
        Pass::Prepass { key, is_deferred } if shading.is_deferred => is_deferred.then(|| {
            (
                either(Phase::OpaqueDeferred, Phase::MaskedDeferred),
                of_camera(key) | own_prepass | MeshPipelineKey::DEFERRED_PREPASS,
            )
        }),
        Pass::Prepass { key, .. } => Some((
            either(Phase::OpaquePrepass, Phase::MaskedPrepass),
            of_camera(key) | own_prepass,
        )),
        Pass::Shadow(view) => material.shadows_enabled.then(|| {
            let has_holes = !matches!(material.alpha_mode, AlphaMode::Opaque | AlphaMode::Multiply);
            let discard = bit_if(MeshPipelineKey::MAY_DISCARD, has_holes);
            (Phase::Shadow, view | own_prepass | discard)
        }),
    }
}

fn is_depth_only(world: &World, bits: MeshPipelineKey) -> bool {
    // Without this feature, a fragment shader clamps the depth of a sun's shadows.
    let clamps_in_shader = bits.contains(MeshPipelineKey::UNCLIPPED_DEPTH_ORTHO)
        && (world.get_resource::<PrepassPipeline>())
            .is_some_and(|prepass| !prepass.depth_clip_control_supported);
    let shaded = MeshPipelineKey::MAY_DISCARD | MeshPipelineKey::PREPASS_READS_MATERIAL;
    bits & MeshPipelineKey::ALL_PREPASS_BITS == MeshPipelineKey::DEPTH_PREPASS
        && !bits.intersects(shaded)
        && !clamps_in_shader
}
