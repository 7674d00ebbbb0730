//! Knows the parts of a file again in its next version.
//!
//! The game may have attached things to a part's instances, so each part should keep its entity
//! even if a namesake is put before it, or if it is renamed.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::name_of;
use bevy_lineage_prefab::internal::authoring::{pair_by, stated_bases};
use bevy_platform::collections::HashMap;

use crate::document::{Likeness, Node};

/// The nodes of one list that have no entity yet, and the parts that the last version declared.
pub(super) struct Unpaired<'a> {
    pub(super) nodes: Vec<usize>,
    pub(super) parts: Vec<(Entity, &'a Likeness)>,
}

/// Fills in `entities`, which has a place for each of `nodes`. The surest sign counts first.
pub(super) fn pair_parts(
    world: &World,
    nodes: &[Node],
    base_of: impl Fn(&Node) -> Option<Entity>,
    mut free: Unpaired,
    entities: &mut [Option<Entity>],
) {
    let name = |index: usize| nodes[index].name.as_deref().unwrap_or_default();
    pair_by(
        (&mut free.nodes, &mut free.parts),
        |index| Some((name(index), nodes[index].likeness.whole)),
        |(part, likeness)| Some((name_of(world, part), likeness.whole)),
        |index, (part, _)| entities[index] = Some(part),
    );
    pair_by_details(world, nodes, &mut free, entities);
    pair_by(
        (&mut free.nodes, &mut free.parts),
        |index| Some((name(index), base_of(&nodes[index]))),
        |(part, _)| Some((name_of(world, part), stated_bases(world, part).0)),
        |index, (part, _)| entities[index] = Some(part),
    );
    let named = |name: &&str| !name.is_empty();
    pair_by(
        (&mut free.nodes, &mut free.parts),
        |index| Some(name(index)).filter(named),
        |(part, _)| Some(name_of(world, part)).filter(named),
        |index, (part, _)| entities[index] = Some(part),
    );
    // Only the name has changed. Parts that have nothing but a name are all alike.
    let content = |name: &str, likeness: &Likeness| {
        (named(&name) && !likeness.details.is_empty()).then_some(likeness.whole)
    };
    pair_by(
        (&mut free.nodes, &mut free.parts),
        |index| content(name(index), &nodes[index].likeness),
        |(part, likeness)| content(name_of(world, part), likeness),
        |index, (part, _)| entities[index] = Some(part),
    );
}

/// Pairs namesakes by the details that only one node and one part have, such as a `Transform`.
fn pair_by_details(
    world: &World,
    nodes: &[Node],
    free: &mut Unpaired,
    entities: &mut [Option<Entity>],
) {
    if free.parts.is_empty() {
        return;
    }
    // How many nodes and parts have each detail, and the last such part.
    let mut holders = HashMap::<(&str, u64), (usize, usize, Entity)>::new();
    for &(part, likeness) in &free.parts {
        for &detail in &likeness.details {
            holders
                .entry((name_of(world, part), detail))
                .or_insert((0, 0, part))
                .1 += 1;
        }
    }
    let keys = |index: usize| {
        let name = nodes[index].name.as_deref().unwrap_or_default();
        nodes[index]
            .likeness
            .details
            .iter()
            .map(move |&detail| (name, detail))
    };
    for key in free.nodes.iter().flat_map(|&index| keys(index)) {
        holders.entry(key).and_modify(|holders| holders.0 += 1);
    }

    let mut taken = EntityHashSet::new();
    free.nodes.retain(|&index| {
        let mut votes: Vec<Entity> = (keys(index).filter_map(|key| holders.get(&key)))
            .filter(|&&(nodes, parts, part)| (nodes, parts) == (1, 1) && !taken.contains(&part))
            .map(|holders| holders.2)
            .collect();
        votes.sort_unstable();
        entities[index] = (votes
            .chunk_by(|a, b| a == b)
            .max_by_key(|votes| votes.len()))
        .map(|votes| votes[0]);
        taken.extend(entities[index]);
        entities[index].is_none()
    });
    free.parts.retain(|(part, _)| !taken.contains(part));
}
