//! The syntax of paths.

use core::fmt::Write;

use bevy_ecs::prelude::*;

use crate::tree::Tree;

const ESCAPE: char = '\\';
/// Starts the id that stands in for a missing name.
const ID_SIGN: char = '#';
/// Stands for any number of levels.
const ANY_DEPTH: &str = "**";

/// How a path is written. The default is `/tank/turret`.
///
/// A backslash takes the next character literally. A separator between `<` and `>` does not split,
/// so that type names can be names. An entity without a name appears as its id, such as `#12v0`.
///
/// `**` skips any number of levels: `**/hand` is the nearest descendant named `hand`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PathStyle<'a> {
    /// What stands between two names.
    pub separator: &'a str,
    /// What starts a path from the top of the world.
    pub root_prefix: &'a str,
}

impl Default for PathStyle<'_> {
    fn default() -> Self {
        Self {
            separator: "/",
            root_prefix: "/",
        }
    }
}

/// One name of a path, still escaped.
#[derive(Clone, Copy)]
pub struct Segment<'a>(&'a str);

/// The names in a path of the default style.
pub fn path_steps(path: &str) -> impl Iterator<Item = Segment<'_>> {
    PathStyle::default().segments(path)
}

/// An entity's path from the top of the world, for a message.
pub(crate) fn full_path(world: &World, entity: Entity) -> String {
    PathStyle::default().write(world, None, entity)
}

impl Segment<'_> {
    /// A path of this one name.
    pub fn text(&self) -> &str {
        self.0
    }

    pub(crate) fn chars(self) -> impl Iterator<Item = char> {
        let mut chars = self.0.chars();
        core::iter::from_fn(move || match chars.next()? {
            ESCAPE => chars.next().or(Some(ESCAPE)),
            plain => Some(plain),
        })
    }

    /// Whether it is `**`.
    pub fn is_any_depth(self) -> bool {
        self.0 == ANY_DEPTH
    }

    /// Whether it means this name.
    pub fn is(self, name: &str) -> bool {
        if self.0.contains(ESCAPE) {
            self.chars().eq(name.chars())
        } else {
            self.0 == name
        }
    }

    pub(crate) fn as_id(self) -> Option<Entity> {
        let (index, generation) = self.0.strip_prefix(ID_SIGN)?.split_once('v')?;
        let index = Entity::from_raw_u32(index.parse().ok()?)?.index();
        let generation = bevy_ecs::entity::EntityGeneration::from_bits(generation.parse().ok()?);
        Some(Entity::from_index_and_generation(index, generation))
    }
}

/// The length of `text`, which starts with `<`, up to and including the matching `>`.
fn bracketed_len(text: &str) -> Option<usize> {
    let mut open = 0_usize;
    let mut chars = text.char_indices();
    while let Some((at, char)) = chars.next() {
        match char {
            ESCAPE => drop(chars.next()),
            '<' => open += 1,
            '>' if open == 1 => return Some(at + 1),
            '>' => open -= 1,
            _ => {}
        }
    }
    None
}

impl PathStyle<'_> {
    /// The names in a path. Empty ones are skipped.
    pub(crate) fn segments(self, mut path: &str) -> impl Iterator<Item = Segment<'_>> {
        core::iter::from_fn(move || {
            if path.is_empty() {
                return None;
            }
            let (segment, rest) = path.split_at(self.segment_len(path));
            path = rest.strip_prefix(self.separator).unwrap_or(rest);
            Some(Segment(segment))
        })
        .filter(|segment| !segment.0.is_empty())
    }

    fn segment_len(self, path: &str) -> usize {
        let mut rest = path;
        while let Some(char) = rest.chars().next() {
            if !self.separator.is_empty() && rest.starts_with(self.separator) {
                break;
            }
            let len = match char {
                ESCAPE => 1 + rest[1..].chars().next().map_or(0, char::len_utf8),
                '<' => bracketed_len(rest).unwrap_or(1),
                _ => char.len_utf8(),
            };
            rest = &rest[len..];
        }
        path.len() - rest.len()
    }

    /// The path of `entity` below `from`, or from the top if `from` is not one of its ancestors.
    pub(crate) fn write(self, tree: &impl Tree, from: Option<Entity>, entity: Entity) -> String {
        let mut chain: Vec<Entity> = core::iter::once(entity)
            .chain(tree.ancestors(entity))
            .collect();
        let mut path = String::new();
        match chain.iter().position(|&link| Some(link) == from) {
            Some(below) => chain.truncate(below),
            None => path.push_str(self.root_prefix),
        }
        for (position, &link) in chain.iter().rev().enumerate() {
            if position > 0 {
                path.push_str(self.separator);
            }
            match tree.name(link).filter(|name| !name.is_empty()) {
                Some(name) => self.escape_into(&mut path, &name),
                // Writing to a string cannot fail.
                None => drop(write!(path, "{ID_SIGN}{link}")),
            }
        }
        path
    }

    fn escape_into(self, path: &mut String, name: &str) {
        for (at, char) in name.char_indices() {
            let special = char == ESCAPE
                || self.separator.starts_with(char)
                || (at == 0 && (char == ID_SIGN || self.root_prefix.starts_with(char)))
                // Left open, it could pair with a `>` in a later name.
                || (char == '<' && (name.contains(ESCAPE) || bracketed_len(&name[at..]).is_none()));
            if special {
                path.push(ESCAPE);
            }
            path.push(char);
        }
    }
}
