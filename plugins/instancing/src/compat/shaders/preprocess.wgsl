// The input of a styled mesh names a second input, which has its styling and its lightmap's place.
fn lineage_style(input_index: u32, output_index: u32) {
    if (current_input[input_index].flags & $STYLED) != 0u {
        let second = current_input[input_index].lightmap_uv_rect.x;
        let values = current_input[second].world_from_local;
        let lightmap = current_input[second].lightmap_uv_rect;
        let packed = lineage_pack_tint(values[0], values[1], values[2].rgb);
        if packed.x != 0u && all(lightmap == vec2(0u)) {
            output[output_index].lightmap_uv_rect = packed;
            output[output_index].flags ^= $STYLED | $TINTED;
        } else {
            output[output_index].lightmap_uv_rect = lightmap;
            output[output_index].local_from_world_transpose_a = mat2x4(values[0], values[1]);
            output[output_index].local_from_world_transpose_b = lineage_pack_glow(values[2].rgb);
        }
    }
}
