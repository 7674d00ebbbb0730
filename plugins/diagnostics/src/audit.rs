//! What a whole world would gain from the plugins, in words.

use core::cmp::Reverse;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    InstanceRoot, UnfoldedNearby,
    internal::{
        base_of, explaining::entities_if_folded, group_of, is_folded, named_base,
        nearby::why_not_away,
    },
};
use bevy_lineage_support::internal::TableRef;

/// Fewer entities than this are not worth a change.
const WORTHWHILE: usize = 100;
/// The most findings under one heading.
const LISTED: usize = 20;

/// A line, and the number of entities that it is about.
type Finding = (usize, String);

pub(crate) fn audit(world: &World) -> String {
    let mut lines = Vec::new();
    let drawing = drawing::find(world);
    let has_renderer = drawing.is_some();
    let [repeated, fallbacks] = drawing.unwrap_or_default();
    add_section(&mut lines, "would gain from `Instanced`:", repeated);
    add_section(&mut lines, "would gain from `Folded`:", foldable(world));
    add_section(&mut lines, "falls back to Bevy:", fallbacks);
    #[cfg(feature = "looks")]
    add_section(&mut lines, "is lent its look:", loans(world));
    add_section(&mut lines, "cannot fold when it is far:", stuck(world));
    if lines.is_empty() {
        lines.push("nothing was found".to_owned());
    }
    if !has_renderer {
        lines.push("meshes were not checked: the app has no renderer or no instancing".to_owned());
    }
    lines.join("\n")
}

/// The largest findings come first.
fn add_section(lines: &mut Vec<String>, heading: &str, mut findings: Vec<Finding>) {
    if findings.is_empty() {
        return;
    }
    findings.sort_unstable_by(|a, b| (Reverse(a.0), &a.1).cmp(&(Reverse(b.0), &b.1)));
    lines.push(heading.to_owned());
    let listed = findings.iter().take(LISTED);
    lines.extend(listed.map(|(_, line)| format!("  {line}")));
    if findings.len() > LISTED {
        lines.push(format!("  and {} more", findings.len() - LISTED));
    }
}

fn foldable(world: &World) -> Vec<Finding> {
    let mut instances = EntityHashMap::<usize>::new();
    for &root in TableRef::having::<InstanceRoot>(world).flat_map(TableRef::entities) {
        if let Some(base) = base_of(world, root) {
            *instances.entry(group_of(world, base)).or_default() += 1;
        }
    }
    let finding = |(prefab, count): (Entity, usize)| {
        let (now, folded) = entities_if_folded(world, prefab)?;
        let saved = count.saturating_mul(now.saturating_sub(folded));
        let path = world.path(named_base(world, prefab));
        (saved >= WORTHWHILE).then(|| {
            let line =
                format!("{path}: {count} instances of {now} entities would have {folded} each");
            (saved, line)
        })
    };
    let unfolded = instances
        .into_iter()
        .filter(|&(prefab, _)| !is_folded(world, prefab));
    unfolded.filter_map(finding).collect()
}

/// The `UnfoldedNearby` parts that have a change which no override can hold, by their prefab.
fn stuck(world: &World) -> Vec<Finding> {
    let mut tallies = EntityHashMap::<(String, usize)>::new();
    for &part in TableRef::having::<UnfoldedNearby>(world).flat_map(TableRef::entities) {
        if let Some((base, loss)) = base_of(world, part).zip(why_not_away(world, part)) {
            tallies.entry(base).or_insert((loss, 0)).1 += 1;
        }
    }
    let finding = |(base, (loss, count))| {
        (
            count,
            format!("{count} of {}, as when {loss}", world.path(base)),
        )
    };
    tallies.into_iter().map(finding).collect()
}

/// The instances that have their meshes for the sake of a system.
#[cfg(feature = "looks")]
fn loans(world: &World) -> Vec<Finding> {
    use std::collections::BTreeMap;

    use bevy_lineage_model::internal::{borrowers, why_asked};

    let mut tallies = BTreeMap::<_, (Entity, usize)>::new();
    for (entity, lent) in borrowers(world).filter(|it| !it.1.is_empty()) {
        if let Some(cause) = why_asked(world, entity) {
            tallies.entry((cause, lent)).or_insert((entity, 0)).1 += 1;
        }
    }
    let finding = |((cause, lent), (example, count)): ((String, Vec<String>), _)| {
        let (example, lent) = (world.path(example), lent.join("`, `"));
        (
            count,
            format!("{count}, such as {example}: `{lent}`, because {cause}"),
        )
    };
    tallies.into_iter().map(finding).collect()
}

#[cfg(not(feature = "instancing"))]
mod drawing {
    /// Without the instancing crate, nothing is known of meshes.
    pub(super) fn find(_: &bevy_ecs::world::World) -> Option<[Vec<super::Finding>; 2]> {
        None
    }
}

#[cfg(feature = "instancing")]
mod drawing {
    use bevy_ecs::prelude::*;
    use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
    use bevy_lineage_instancing::internal::{Tally, find_unbatched};
    use bevy_lineage_prefab::IsA;

    use super::{Finding, WORTHWHILE};

    /// What would gain from `Instanced`, and what falls back.
    pub(super) fn find(world: &World) -> Option<[Vec<Finding>; 2]> {
        let found = find_unbatched(world)?;
        let repeated = |Tally { example, count }| {
            let remedy = match world.get::<IsA>(example) {
                Some(&IsA(base)) => {
                    let prefab = ancestors(world, base).last().unwrap_or(base);
                    format!("Add it to {}.", world.path(prefab))
                }
                None => "Make them instances of a prefab that has it.".to_owned(),
            };
            let example = world.path(example);
            (
                count,
                format!("{count} entities look like {example}. {remedy}"),
            )
        };
        let fallback = |(reason, Tally { example, count })| {
            let example = world.path(example);
            (
                count,
                format!("{count}, such as {example}, because {reason}"),
            )
        };
        let many = found.alike.into_iter().filter(|it| it.count >= WORTHWHILE);
        let fallbacks = found.fallbacks.into_iter().map(fallback);
        Some([many.map(repeated).collect(), fallbacks.collect()])
    }
}
