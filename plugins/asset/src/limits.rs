//! What a file may hold. The manual states the same figures.

pub(crate) const FILE_BYTES: usize = 64 << 20;

/// How deep brackets may go. `ron` checks raw values against a fixed limit a little above it.
pub(crate) const BRACKET_DEPTH: usize = 60;

/// The levels of parts in an instance, nested prefabs included.
pub(crate) const PART_DEPTH: usize = 256;

/// The entities of a file's prefabs. A variant has a copy of each of its base's parts.
pub(crate) const PREFAB_ENTITIES: u64 = 1_000_000;

/// The different meshes and materials that are written out in a file.
pub(crate) const INLINE_ASSETS: usize = 50_000;
