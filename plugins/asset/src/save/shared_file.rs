//! Saving into a file that the app has loaded, and that may hold more than what is saved.

use std::{fs, io, path::Path};

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::decode_text;
use bevy_lineage_hierarchy::internal::name_of;
use bevy_lineage_prefab::internal::authoring::depends_on;

use super::{Saved, unsupported};
use crate::{
    SaveError,
    build::{File, Library},
    document::Document,
    limits,
    outline::splice_prefabs,
};

/// The file's text with the saved prefabs in it, or `None` if nothing in it is needed.
pub(super) fn merge(
    world: &World,
    saved: &Saved,
    path: &Path,
) -> Result<Option<String>, SaveError> {
    let (Some(library), Ok(real_path)) = (world.get_resource::<Library>(), fs::canonicalize(path))
    else {
        return Ok(None);
    };
    // Bevy does not tell where its asset folders are, so any file with that end to its path counts.
    let is_at_path = |document: &Document| {
        let end = document.path.path();
        document.text.is_some() && (real_path.ends_with(end) || path.ends_with(end))
    };
    let loaded: Vec<(&File, &Document)> = (library.files.values())
        .filter_map(|file| {
            Some((
                file,
                file.latest
                    .as_deref()
                    .filter(|document| is_at_path(document))?,
            ))
        })
        .collect();
    let Some(&(_, document)) = loaded.first() else {
        return Ok(None);
    };

    for &prefab in &saved.prefabs {
        let mut namesakes = loaded
            .iter()
            .filter_map(|(file, _)| file.prefabs.get(name_of(world, prefab)));
        let needs = |old: Entity| saved.prefabs.iter().any(|&new| depends_on(world, new, old));
        if namesakes.any(|old| !saved.prefabs.contains(&old.root) && needs(old.root)) {
            let reason =
                "it would replace a prefab of that name which the saved ones build on. Rename it.";
            return Err(unsupported(world, prefab, reason));
        }
    }

    let unreadable = |error| {
        let message =
            format!("its other prefabs would be lost, because it cannot be read: {error}");
        io::Error::new(io::ErrorKind::InvalidData, message)
    };
    let bytes = fs::read(path)?;
    let old = decode_text(&bytes, &document.path, limits::FILE).map_err(unreadable)?;
    // A file that a tool has emptied for a moment still holds what was last read from it.
    for text in [Some(&*old), document.text.as_deref()]
        .into_iter()
        .flatten()
    {
        let merged = splice_prefabs(text, &saved.entries)
            .map_err(|fault| fault.locate(&document.path, Some(text)));
        if let Some(merged) = merged.map_err(unreadable)? {
            return Ok(Some(merged));
        }
    }
    Ok(None)
}
