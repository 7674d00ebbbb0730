//! Tells Bevy's own types and systems from a game's, for which there is only their name.
//!
//! The tests of plain queries in `diagnostics`, and of filtered saves in `saves::serialization`,
//! depend on it.

/// Whether the path of a type, a system or a shader module is in one of Bevy's crates, or in ours.
pub fn is_bevys_path(path: &str) -> bool {
    path.starts_with("bevy_")
}

/// Without Bevy's `debug` feature, the name of every system is the same hint to turn that on.
pub fn is_name_known(system_name: &str) -> bool {
    system_name.contains("::")
}
