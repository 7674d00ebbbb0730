//! Finding an entity by its path.

use std::collections::VecDeque;

use bevy_ecs::prelude::*;

use crate::{
    names::{NameIndex, name_hash},
    path::{PathStyle, Segment},
    tree::Tree,
};

/// A hierarchy whose names may have an index.
pub(crate) trait Indexed: Tree {
    fn name_index(&self) -> Option<&NameIndex>;
}

impl Indexed for World {
    fn name_index(&self) -> Option<&NameIndex> {
        self.get_resource()
    }
}

pub(crate) fn lookup(
    tree: &impl Indexed,
    from: Option<Entity>,
    path: &str,
    style: PathStyle,
) -> Option<Entity> {
    let (mut scope, path) = match path.strip_prefix(style.root_prefix) {
        Some(rest) if !style.root_prefix.is_empty() => (None, rest),
        _ => (from, path),
    };
    let mut segments = style.segments(path);
    while let Some(segment) = segments.next() {
        scope = Some(match find(tree, scope, segment) {
            Some(child) => child,
            // A child may really be named `**`, which is why that is tried first.
            None if segment.is_any_depth() => {
                let name = segments.find(|segment| !segment.is_any_depth())?;
                find_below(tree, scope?, name)?
            }
            None => return None,
        });
    }
    scope.filter(|&entity| tree.exists(entity))
}

/// Finds the nearest descendant with a name, by searching one level after another.
fn find_below(tree: &impl Indexed, root: Entity, name: Segment) -> Option<Entity> {
    let mut unvisited = VecDeque::from([root]);
    while let Some(parent) = unvisited.pop_front() {
        if let Some(found) = find(tree, Some(parent), name) {
            return Some(found);
        }
        // Following only links that both ends agree on, a cycle can only lead back to the root.
        let children = tree.children(parent).iter().copied();
        unvisited.extend(children.filter(|&it| it != root && tree.parent(it) == Some(parent)));
    }
    None
}

/// Finds a child of `scope`, or a root if there is no scope.
fn find(tree: &impl Indexed, scope: Option<Entity>, segment: Segment) -> Option<Entity> {
    let in_scope = |entity| tree.exists(entity) && tree.parent(entity) == scope;
    if let Some(entity) = segment.as_id().filter(|&entity| in_scope(entity)) {
        return Some(entity);
    }
    let matches =
        |entity| tree.name(entity).is_some_and(|name| segment.is(&name)) && in_scope(entity);

    let index = tree.name_index();
    let hinted = index.and_then(|index| index.find(scope, name_hash(segment.chars()), matches));
    if hinted.is_some() {
        return hinted;
    }

    // Few children have no index, and no index hears of a `Name` that is changed in place.
    let parent = scope?;
    let siblings = tree.children(parent);
    let found = (siblings.iter().rev().copied())
        .filter(|&child| matches(child))
        .min_by_key(|&child| age(tree, child))?;
    if let Some(index) = index {
        index.note_scan(parent, siblings.len());
    }
    Some(found)
}

/// The ticks since a child got its name or its parent, whichever was later.
fn age(tree: &impl Indexed, child: Entity) -> Option<u32> {
    let named = tree.name(child)?.last_changed();
    let attached = tree.child_of(child)?.last_changed();
    let since = |tick: bevy_ecs::change_detection::Tick| tree.now().get().wrapping_sub(tick.get());
    Some(since(named).min(since(attached)))
}
