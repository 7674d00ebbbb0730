//! Tells Bevy's own types and systems from a game's, for which there is only their name.
//!
//! The tests of plain queries in `diagnostics`, and of filtered saves in `saves::serialization`,
//! depend on it.

/// What follows `bevy_` in the names of Bevy's crates. A game's may begin that way too.
const BEVYS: &str = "a11y android animation anti_alias app asset audio camera camera_controller clipboard \
    color core_pipeline dev_tools diagnostic dylib ecs feathers gilrs gizmos gizmos_render \
    gltf image input input_focus internal light log material math mesh pbr picking platform \
    post_process ptr reflect remote render scene settings shader solari sprite sprite_render \
    state tasks text time transform ui ui_render ui_widgets utils window winit \
    world_serialization";

/// What follows `bevy_lineage_` in the names of ours.
const OURS: &str = "animation asset diagnostics format groups hierarchy instancing model packing \
    prefab save spatial streaming support transform";

/// Whether the path of a type, a system or a shader module is in one of Bevy's crates, or in ours.
pub fn is_bevys_path(path: &str) -> bool {
    let name = path.split_once("::").map_or(path, |(name, _)| name);
    let is_among = |start, ends: &str| {
        (name.strip_prefix(start)).is_some_and(|end| ends.split(' ').any(|it| it == end))
    };
    name == "bevy_lineage" || is_among("bevy_", BEVYS) || is_among("bevy_lineage_", OURS)
}

/// Without Bevy's `debug` feature, the name of every system is the same hint to turn that on.
pub fn is_name_known(system_name: &str) -> bool {
    system_name.contains("::")
}
