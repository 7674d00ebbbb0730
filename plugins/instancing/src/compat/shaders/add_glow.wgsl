#ifndef MESHLET_MESH_MATERIAL_PASS
$READ_GLOW
fn lineage_add_glow(plain: pbr_types::StandardMaterial, glow: vec3<f32>) -> pbr_types::StandardMaterial {
    var material = plain;
    if (material.flags & pbr_types::STANDARD_MATERIAL_FLAGS_UNLIT_BIT) != 0u {
        material.base_color += vec4(glow, 0.0);
    } else {
        // A material may have its own emission go by the camera's exposure. A glow does not.
        material.emissive += vec4(glow / mix(1.0, view.exposure, material.emissive.a), 0.0);
    }
    return material;
}
#endif
