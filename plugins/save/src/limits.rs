//! What a saved game may hold. The manual states the same figures.

use bevy_lineage_format::internal::{Fault, Limits, Source, Token, VALUE_DEPTH};

pub(crate) const FILE: Limits = Limits {
    bytes: 640 << 20,
    inline_assets: 1_000_000,
};

/// The entries and the members of swarms, together.
const ENTRIES: usize = 4_000_000;

/// The deepest value fits into the deepest place of the outline that the writer uses.
const BRACKET_DEPTH: usize = VALUE_DEPTH + 20;

#[inline]
pub(crate) fn check_count(count: usize) -> Result<(), String> {
    if count <= ENTRIES {
        return Ok(());
    }
    Err(format!(
        "The file has more than {ENTRIES} entries and members of swarms. Split it into several."
    ))
}

pub(crate) fn check_depth(depth: usize, at: usize) -> Result<(), Fault> {
    if depth <= BRACKET_DEPTH {
        return Ok(());
    }
    Err(Fault::new(
        at,
        format!("Brackets nest more than {BRACKET_DEPTH} deep."),
    ))
}

/// Checks the syntax and the limits of a text before anything is made of it. Also returns how many
/// entries and members it has.
pub(crate) fn checked_source(text: &str) -> Result<(Source<'_>, usize), Fault> {
    // The outermost brackets are those of the outline, and all further in belong to values. Each
    // of the outline's is listed with whether it holds entries or members.
    let (mut outline, mut name, mut count) = (Vec::<bool>::new(), 0..0, 0);
    let source = Source::new(text, |token, place, depth| {
        match token {
            Token::Word => name = place,
            Token::Close => outline.truncate(depth),
            Token::Open(_) if depth > BRACKET_DEPTH => check_depth(depth, place.start)?,
            // Brackets of the outline alternate: the fields of something, and then a list or a map.
            Token::Open(_) if depth == outline.len() + 1 && depth % 2 == 1 => {
                count += usize::from(outline.last() == Some(&true));
                check_count(count).map_err(|message| Fault::new(place.start, message))?;
                outline.push(false);
            }
            Token::Open(_) if depth == outline.len() + 1 => {
                match text[name.clone()].trim_start_matches("r#") {
                    "instances" | "parts" | "members" => outline.push(true),
                    "overrides" | "swarms" => outline.push(false),
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok((source, count))
}
