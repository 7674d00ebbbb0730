//! Replaces some prefabs of a file, and leaves the rest as its author wrote it.

use core::ops::Range;

use bevy_lineage_format::internal::{self as format, quote};
use bevy_platform::collections::HashMap;

use super::{Result, checked_source, nodes::file_fields};

/// `old`, with `entries` in place of its prefabs of the same names or ahead of the others. An
/// entry is a name in quotes and the text of a node. `None` if `old` is blank.
pub(crate) fn splice_prefabs(old: &str, entries: &[(String, String)]) -> Result<Option<String>> {
    let source = checked_source(old)?;
    let Some(root) = source.root() else {
        return Ok(None);
    };
    let [_, prefabs, _] = file_fields(root)?;
    let mut places = HashMap::<String, Range<usize>>::new();
    for (name, node) in format::entries(prefabs)? {
        places.insert(quote(&name.string()?), node.at..node.at + node.text().len());
    }

    let (mut edits, mut added) = (Vec::new(), String::new());
    for (quoted, node) in entries {
        match places.remove(quoted) {
            Some(place) => edits.push((place, node.as_str())),
            None => added += &format!("\n        {quoted}: {node},"),
        }
    }
    if prefabs.is_none() {
        added = format!("\n    prefabs: {{{added}\n    }},");
    }
    let inside = prefabs.unwrap_or(root.unnamed()).at + 1;
    edits.push((inside..inside, &added));
    edits.sort_by_key(|(place, _)| place.start);

    let (mut text, mut copied) = (String::new(), 0);
    for (place, new) in edits {
        text.extend([&old[copied..place.start], new]);
        copied = place.end;
    }
    Ok(Some(text + &old[copied..]))
}
