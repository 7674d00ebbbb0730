//! Entities in words.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_groups::{
    GroupSettings,
    internal::{GroupKey, MarkerPool},
};
use bevy_lineage_hierarchy::{GroupedChildren, HierarchyWorldExt};
use bevy_lineage_model::{
    Part,
    internal::{has_swarm, parts_base},
};
use bevy_lineage_prefab::{
    IsA, Prefab, PrefabWorldExt,
    internal::{Carrier, base_of, bases_of, explaining::staying_parts, group_of, is_folded},
};
use bevy_lineage_support::internal::settings;

use crate::{Change, InspectionWorldExt};

/// The most children of one parent that a tree lists.
const LISTED_CHILDREN: usize = 50;

/// Methods on [`World`] that describe it to a person. Their wording may change.
///
/// A component is named if it is reflected, or if Bevy's `debug` feature is on.
pub trait DiagnosticsWorldExt {
    /// What would gain from `Instanced` or `Folded`, and which instances fall back to Bevy and why.
    ///
    /// It reads every mesh and every instance, so call it on a key press and not in each frame.
    fn audit(&self) -> String;

    /// An entity's path and bases, where each of its components comes from, and why it is or is
    /// not grouped and instanced. For a `Folded` prefab and its instances, also which parts stay
    /// entities and why.
    fn explain(&self, entity: Entity) -> String;

    /// An entity and its descendants, one to a line, with their bases. It lists the first 50
    /// children of each, and counts the rest.
    fn format_tree(&self, root: Entity) -> String;
}

impl DiagnosticsWorldExt for World {
    fn audit(&self) -> String {
        crate::audit::audit(self)
    }

    fn explain(&self, id: Entity) -> String {
        let Ok(entity) = self.get_entity(id) else {
            return format!("{id} does not exist");
        };
        let is_prefab = entity.contains::<Prefab>();
        let bases: Vec<String> = bases_of(self, id)
            .into_iter()
            .map(|base| self.path(base))
            .collect();
        let kind = match (is_prefab, bases.is_empty()) {
            (true, true) => "a prefab",
            (true, false) => "a variant",
            (false, true) if has_swarm(self, id) => &format!(
                "a swarm of {}",
                self.path(parts_base(self, id).unwrap_or(Entity::PLACEHOLDER))
            ),
            (false, true) => "a plain entity",
            (false, false) => "an instance",
        };
        let mut lines = vec![format!("{} ({id}) is {kind}", self.path(id))];
        lines.extend((!bases.is_empty()).then(|| format!("bases: {}", bases.join(", "))));
        lines.push("components:".to_owned());
        let part = Part::of(self, id);
        let values = self.values_of(&part).into_iter();
        lines.extend(values.map(|it| format!("  {}: {}", it.name, it.provenance.describe(self))));
        lines.extend(folding(self, entity));
        let mut differences = self.differences(id);
        // Those of its own components are in the lines above.
        differences.retain(|it| {
            it.part != part
                || !matches!(
                    it.change,
                    Change::Field(..) | Change::Added(_) | Change::Removed(_)
                )
        });
        let (listed, rest) = differences.split_at(differences.len().min(LISTED_CHILDREN));
        lines.extend((!listed.is_empty()).then(|| "overrides:".to_owned()));
        lines.extend(
            listed
                .iter()
                .map(|it| format!("  {:?}: {}", it.part.path(self), it.describe(self))),
        );
        lines.extend((!rest.is_empty()).then(|| format!("  and {} more", rest.len())));
        if !is_prefab {
            lines.extend(grouping(self, entity));
            #[cfg(feature = "instancing")]
            lines.push(format!(
                "instanced: {}",
                bevy_lineage_instancing::internal::explain_drawing(self, entity)
            ));
        }
        lines.join("\n")
    }

    fn format_tree(&self, root: Entity) -> String {
        let (mut lines, mut seen) = (Vec::new(), EntityHashSet::new());
        // An entity, or the number of siblings that are left out.
        let mut unvisited: Vec<(usize, Result<Entity, usize>)> = vec![(0, Ok(root))];
        while let Some((depth, next)) = unvisited.pop() {
            let text = next.map_or_else(
                |rest| format!("and {rest} more"),
                |entity| label(self, entity),
            );
            lines.push("  ".repeat(depth) + &text);
            let children = next
                .ok()
                .filter(|&entity| seen.insert(entity))
                .and_then(|entity| self.get::<Children>(entity));
            let children = children.map_or(&[][..], |children| children);
            let (listed, rest) = children.split_at(children.len().min(LISTED_CHILDREN));
            unvisited.extend((!rest.is_empty()).then_some((depth + 1, Err(rest.len()))));
            unvisited.extend(listed.iter().rev().map(|&child| (depth + 1, Ok(child))));
        }
        lines.join("\n")
    }
}

fn label(world: &World, id: Entity) -> String {
    let Ok(entity) = world.get_entity(id) else {
        return format!("{id} does not exist");
    };
    let name = entity
        .get::<Name>()
        .map_or_else(|| format!("#{id}"), Name::to_string);
    let base = entity
        .get::<IsA>()
        .map(|base| format!(" is a {}", world.path(base.0)));
    let grouped = if entity.contains::<GroupedChildren>() {
        ", with grouped children"
    } else {
        ""
    };
    name + &base.unwrap_or_default() + grouped
}

fn folding(world: &World, entity: EntityRef) -> Vec<String> {
    let is_prefab = entity.contains::<Prefab>();
    let prefab = if is_prefab {
        Some(entity.id())
    } else {
        base_of(world, entity.id())
    };
    let is_carrier = entity.contains::<Carrier>();
    let Some(prefab) = prefab.filter(|&prefab| is_carrier || is_folded(world, prefab)) else {
        return Vec::new();
    };
    if !is_prefab && !is_carrier {
        return vec!["folded: no, it has its parts as entities".to_owned()];
    }
    let staying = staying_parts(world, prefab);
    if staying.is_empty() {
        return vec!["folded: yes, all its parts".to_owned()];
    }
    let mut lines = vec!["folded: yes, but for these parts".to_owned()];
    let (listed, rest) = staying.split_at(staying.len().min(LISTED_CHILDREN));
    for (part, reason) in listed {
        lines.push(format!("  {} stays, because {reason}", world.path(*part)));
    }
    lines.extend((!rest.is_empty()).then(|| format!("  and {} more", rest.len())));
    lines
}

fn grouping(world: &World, entity: EntityRef) -> Vec<String> {
    let Some(markers) = world.get_resource::<MarkerPool>() else {
        return vec!["grouped: no, the app lacks the plugins".to_owned()];
    };
    let settings = settings::<GroupSettings>(world);
    let keys: Vec<GroupKey> = markers.of(entity.archetype()).map(|(_, key)| key).collect();
    let verdict = |key: GroupKey, size: &dyn Fn() -> usize| {
        match (keys.contains(&key), size()) {
        (true, size) => format!("yes, as one of {size}"),
        (false, size) if size < settings.min_group_size => format!(
            "no, its group has {size}, and a table needs {}",
            settings.min_group_size
        ),
        _ if markers.get(key).is_none() && markers.in_use() >= settings.max_markers => {
            "no, other groups hold all the markers; raise `GroupSettings::max_markers`".to_owned()
        }
        _ => "no, it waits for a regrouping, or markers have split off as many tables or rows as they may"
            .to_owned(),
    }
    };
    let group = |entity| base_of(world, entity).map(|base| group_of(world, base));
    let by_prefab = match group(entity.id()) {
        Some(base) => verdict(GroupKey::Base(base), &|| {
            world
                .instances_of(base)
                .into_iter()
                .filter(|&other| group(other) == Some(base))
                .count()
        }),
        None => "no, it has no base".to_owned(),
    };
    let by_parent = match entity.get().map(ChildOf::parent) {
        Some(parent) if world.get::<GroupedChildren>(parent).is_some() => {
            verdict(GroupKey::Parent(parent), &|| {
                world
                    .get::<Children>(parent)
                    .map_or(0, |children| children.len())
            })
        }
        Some(_) => "no, its parent has no `GroupedChildren`".to_owned(),
        None => "no, it has no parent".to_owned(),
    };
    let by_depth = match keys.iter().find(|key| matches!(key, GroupKey::Depth(_))) {
        Some(GroupKey::Depth(depth)) => format!("yes, at depth {depth}"),
        _ if !entity.contains::<ChildOf>() => "no, a root needs none".to_owned(),
        _ => "no, that is for transforms that are spawned in numbers or keep moving".to_owned(),
    };
    vec![
        format!("grouped by prefab: {by_prefab}"),
        format!("grouped by parent: {by_parent}"),
        format!("grouped by depth: {by_depth}"),
    ]
}
