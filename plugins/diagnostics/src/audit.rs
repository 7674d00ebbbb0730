//! What a whole world would gain from the plugins, in words.

use core::cmp::Reverse;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    InstanceRoot,
    internal::{base_of, explaining::entities_if_folded, group_of, is_folded, named_base},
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
