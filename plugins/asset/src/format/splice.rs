//! Replaces some prefabs of a file, and leaves the rest as its author wrote it.

use core::ops::Range;

use bevy_platform::collections::HashMap;

use super::{Result, syntax::Source};

/// `old`, with `entries` in place of its prefabs of the same names or ahead of the others. An
/// entry is a name in quotes and the text of a node. `None` if `old` is blank.
pub(crate) fn splice_prefabs(old: &str, entries: &[(String, String)]) -> Result<Option<String>> {
    let source = Source::new(old);
    let Some(root) = source.root()? else {
        return Ok(None);
    };
    let fields = root.fields("`prefabs` or `scene`")?;
    let prefabs = fields
        .iter()
        .find(|(name, _)| name.text() == "prefabs")
        .map(|field| field.1);
    let mut places = HashMap::<String, Range<usize>>::new();
    for (name, node) in prefabs.map_or(Ok(Vec::new()), |prefabs| prefabs.entries())? {
        places.insert(name.parse()?, node.at..node.at + node.text().len());
    }

    let (mut edits, mut added) = (Vec::new(), String::new());
    for (quoted, node) in entries {
        match ron::from_str::<String>(quoted)
            .ok()
            .and_then(|name| places.remove(&name))
        {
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
