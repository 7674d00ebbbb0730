//! Refuses a text that is past a limit, before anything is parsed or built.

use bevy_lineage_format::internal::{Fault, Source, Token};
use bevy_platform::collections::HashMap;

use super::Result;
use crate::limits;

/// What a pair of brackets holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    File,
    Prefabs,
    Prefab,
    /// The entries of `scene`, `parts` or `overrides`.
    Parts,
    Part,
    /// A value, or a piece of one. All the others are the file's outline.
    Value,
}

impl Content {
    /// `field` is the name before the bracket.
    fn of(bracket: u8, field: &str, outer: Option<Self>) -> Self {
        match (outer, field, bracket) {
            (None, _, b'(') => Self::File,
            (Some(Self::File), "prefabs", _) => Self::Prefabs,
            (Some(Self::Prefabs), _, b'(') => Self::Prefab,
            (Some(Self::File), "scene", _)
            | (Some(Self::Prefab | Self::Part), "parts" | "overrides", _) => Self::Parts,
            (Some(Self::Parts), _, b'(') => Self::Part,
            _ => Self::Value,
        }
    }
}

/// The least that a prefab or a scene comes to.
struct Tally<'a> {
    at: usize,
    /// In quotes, as is `base`.
    name: &'a str,
    base: Option<&'a str>,
    drops_parts: bool,
    entities: u64,
}

/// Checks the syntax and the depth of brackets, and counts the entities that the text is sure to make.
pub(crate) fn checked_source(text: &str) -> Result<Source<'_>> {
    let (mut open, mut outline_depth) = (Vec::<Content>::new(), 0);
    let (mut tallies, mut spelled) = (Vec::<Tally>::new(), 0);
    let (mut word, mut field) = ("", "");
    let source = Source::new(text, |token, place, _| {
        let (outer, at) = (open.last().copied(), place.start);
        match token {
            Token::Word => {
                word = &text[place];
                if let Some(tally) = tallies.last_mut() {
                    tally.drops_parts |= word == "without_parts";
                    if field == "base" && outer == Some(Content::Prefab) {
                        tally.base = Some(word);
                    }
                }
            }
            Token::Colon => field = word,
            Token::Comma | Token::Stray => field = "",
            Token::Close => {
                outline_depth -= usize::from(open.pop().is_some_and(|it| it != Content::Value))
            }
            Token::Open(bracket) => {
                let content = Content::of(bracket, field, outer);
                let is_root = content == Content::Prefab
                    || (outer, content) == (Some(Content::File), Content::Parts);
                if is_root {
                    tallies.push(Tally {
                        at,
                        name: field,
                        base: None,
                        drops_parts: false,
                        entities: 0,
                    });
                }
                if (is_root || content == Content::Part)
                    && let Some(tally) = tallies.last_mut()
                {
                    tally.entities += 1;
                    spelled += 1;
                }
                if spelled > limits::PREFAB_ENTITIES {
                    return Err(limits::too_many_entities(at));
                }
                open.push(content);
                outline_depth += usize::from(content != Content::Value);
                if outline_depth.max(open.len() - outline_depth) > limits::BRACKET_DEPTH {
                    return Err(too_many_brackets(at));
                }
            }
        }
        Ok(())
    })?;
    check_variants(&tallies).map(|()| source)
}

/// A variant has a copy of each part of its base. The exact count needs the other files, and comes
/// later.
fn check_variants(tallies: &[Tally]) -> Result<()> {
    let mut sizes: HashMap<&str, u64> = (tallies.iter().filter(|tally| !tally.drops_parts))
        .map(|tally| (tally.name, tally.entities))
        .collect();
    let mut total = 0;
    for tally in tallies {
        let mut size = tally.entities;
        if !tally.drops_parts
            && let Some(&base) = tally.base.and_then(|base| sizes.get(base))
        {
            size = size.max(base);
            sizes.insert(tally.name, size);
        }
        total += size;
        if total > limits::PREFAB_ENTITIES {
            return Err(limits::too_many_entities(tally.at));
        }
    }
    Ok(())
}

fn too_many_brackets(at: usize) -> Fault {
    let limit = limits::BRACKET_DEPTH;
    Fault::new(
        at,
        format!(
            "Brackets nest more than {limit} deep. Make a prefab of the inner parts, and name it as a base."
        ),
    )
}
