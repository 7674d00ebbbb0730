// The input of a styled mesh names a second input, which has its styling and its lightmap's place.
fn lineage_style(input_index: u32, output_index: u32) {
    if (current_input[input_index].flags & $STYLED) != 0u {
        let second = current_input[input_index].lightmap_uv_rect.x;
        let values = current_input[second].world_from_local;
        output[output_index].local_from_world_transpose_a = mat2x4(values[0], values[1]);
        output[output_index].lightmap_uv_rect = current_input[second].lightmap_uv_rect;
    }
}
