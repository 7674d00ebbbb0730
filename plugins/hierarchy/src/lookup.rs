//! Finding an entity by its path.

use bevy_ecs::prelude::*;

use crate::{
    PathStyle,
    names::{NameIndex, name_hash},
    path::Segment,
    tree::Tree,
};

pub(crate) fn lookup(
    tree: &impl Tree,
    from: Option<Entity>,
    path: &str,
    style: PathStyle,
) -> Option<Entity> {
    let (mut scope, path) = match path.strip_prefix(style.root_prefix) {
        Some(rest) if !style.root_prefix.is_empty() => (None, rest),
        _ => (from, path),
    };
    for segment in style.segments(path) {
        scope = Some(find(tree, scope, segment)?);
    }
    scope.filter(|&entity| tree.exists(entity))
}

/// Finds a child of `scope`, or a root if there is no scope.
fn find(tree: &impl Tree, scope: Option<Entity>, segment: Segment) -> Option<Entity> {
    let in_scope = |entity| tree.exists(entity) && tree.parent(entity) == scope;
    if let Some(entity) = segment.as_id().filter(|&entity| in_scope(entity)) {
        return Some(entity);
    }
    let matches =
        |entity| tree.name(entity).is_some_and(|name| segment.is(&name)) && in_scope(entity);

    let index: Option<&NameIndex> = tree.name_index();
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
fn age(tree: &impl Tree, child: Entity) -> Option<u32> {
    let named = tree.name(child)?.last_changed();
    let attached = tree.child_of(child)?.last_changed();
    let since = |tick: bevy_ecs::change_detection::Tick| tree.now().get().wrapping_sub(tick.get());
    Some(since(named).min(since(attached)))
}
