//! Refuses a text that is past a limit, before anything is parsed or built.

use super::{
    Result,
    tokens::{Token, Tokens},
};
use crate::{error::Fault, limits};

/// What a pair of brackets holds.
#[derive(Clone, Copy, PartialEq)]
enum Content {
    File,
    /// The entries of `prefabs`, `scene`, `parts` or `overrides`.
    Nodes,
    Node,
    Other,
}

/// Checks the depth of brackets, and counts the prefabs and parts that the text spells out.
pub(crate) fn check_extent(text: &str) -> Result<()> {
    let (mut open, mut entities) = (Vec::new(), 0);
    // How many of the open brackets are the outline's. The rest are a value's.
    let mut outline = 0;
    let (mut word, mut field) = ("", "");
    for (token, place) in Tokens::new(text) {
        match token {
            Token::Word => word = &text[place],
            Token::Colon => field = word,
            Token::Comma => field = "",
            Token::Close => {
                outline -= usize::from(open.pop().is_some_and(|it| it != Content::Other))
            }
            Token::Open(bracket) => {
                let content = match (open.last(), field, bracket) {
                    (None, _, b'(') => Content::File,
                    (Some(Content::File), "prefabs" | "scene", _)
                    | (Some(Content::Node), "parts" | "overrides", _) => Content::Nodes,
                    (Some(Content::Nodes), _, b'(') => Content::Node,
                    _ => Content::Other,
                };
                // A scene has a root.
                let is_scene = content == Content::Nodes && field == "scene";
                entities += u64::from(content == Content::Node || is_scene);
                open.push(content);
                outline += usize::from(content != Content::Other);
                if entities > limits::PREFAB_ENTITIES {
                    return Err(limits::too_many_entities(place.start));
                }
                if outline.max(open.len() - outline) > limits::BRACKET_DEPTH {
                    return Err(Fault::new(
                        place.start,
                        format!(
                            "Brackets nest more than {} deep. Make a prefab of the inner parts, and \
                             name it as a base.",
                            limits::BRACKET_DEPTH
                        ),
                    ));
                }
            }
        }
    }
    Ok(())
}
