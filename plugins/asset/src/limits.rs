//! What a prefab file may hold. The manual states the same figures.

use bevy_lineage_format::internal::{Fault, Limits, VALUE_DEPTH};

pub(crate) const FILE: Limits = Limits {
    bytes: 64 << 20,
    inline_assets: 50_000,
};

/// How deep brackets may go in a file's outline, which is 28 levels of `parts`, and again in a
/// value.
pub(crate) const BRACKET_DEPTH: usize = VALUE_DEPTH;

/// The levels of parts in an instance, nested prefabs included.
pub(crate) const PART_DEPTH: usize = 256;

/// The entities of a file's prefabs. A variant has a copy of each of its base's parts.
pub(crate) const PREFAB_ENTITIES: u64 = 1_000_000;

pub(crate) fn too_deep(at: usize) -> Fault {
    let limit = PART_DEPTH;
    Fault::new(
        at,
        format!("Parts nest more than {limit} deep. Flatten the hierarchy."),
    )
}

pub(crate) fn too_many_entities(at: usize) -> Fault {
    Fault::new(
        at,
        format!(
            "The file's prefabs come to more than {PREFAB_ENTITIES} entities, with each variant's copy of \
         its base's parts. Split the file, nest a large prefab as a part, or spawn crowds from code."
        ),
    )
}
