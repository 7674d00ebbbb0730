//! The parts that a prefab has or inherits, and a variant's own copies of them.

use alloc::collections::VecDeque;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipTarget,
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{children, subtree},
};
use bevy_platform::collections::HashMap;

use crate::{
    IsA, Prefab, link,
    registry::{Bases, Node, Part, Prefabs, node, node_mut},
};

/// One inherited part, merged from the bases that have it.
struct Slot {
    /// In order of precedence.
    links: Bases,
    origin: Entity,
    /// Whether the prefab gets a copy of its own.
    mirrored: bool,
    /// The prefab's child that stands for it.
    child: Option<Entity>,
}

#[derive(Default)]
struct Slots {
    slots: Vec<Slot>,
    by_origin: EntityHashMap<usize>,
    by_name: HashMap<Name, VecDeque<usize>>,
}

/// Returns whether the list of parts has changed.
pub(super) fn resolve_parts(world: &mut World, entity: Entity) -> bool {
    let Some(mut slots) = node(world, entity).map(|node| inherited_slots(world, entity, node))
    else {
        return false;
    };
    let own: Vec<Entity> = (children(world, entity).iter().copied())
        .filter(|&child| node(world, child).is_some_and(|child| child.parent == Some(entity)))
        .collect();
    let unmatched = match_children(world, &mut slots, own);

    let mut declared = Vec::new();
    for child in unmatched {
        if node(world, child).is_some_and(|child| child.generated_from.is_some()) {
            declared.extend(discard(world, child, entity));
        } else {
            stand_for(world, child, None);
            declared.push(child);
        }
    }

    let offered: EntityHashSet = node(world, entity)
        .iter()
        .flat_map(|node| &node.offered)
        .copied()
        .collect();
    let mut still_offered = Vec::new();
    let mut parts = Vec::new();
    for slot in &slots.slots {
        let removed = slot.child.is_none() && offered.contains(&slot.origin);
        let generates = !removed && (slot.mirrored || slot.links.len() > 1);
        let child = slot.child.or_else(|| {
            generates
                .then(|| generate(world, entity, slot.links[0]))
                .flatten()
        });
        if let Some(child) = child {
            stand_for(world, child, Some(slot));
        }
        if removed
            || child
                .and_then(|child| node(world, child)?.generated_from)
                .is_some()
        {
            still_offered.push(slot.origin);
        }
        parts.extend((!removed).then(|| child.unwrap_or(slot.links[0])));
    }
    parts.extend(declared);
    if !slots.slots.is_empty() {
        sort_children(world, entity, &parts);
    }
    store(world, entity, parts, still_offered)
}

/// Merges the bases' parts: those of one origin, and then those of one name from different bases.
fn inherited_slots(world: &World, entity: Entity, node: &Node) -> Slots {
    let prefabs = world.resource::<Prefabs>();
    let mut merged = Slots::default();
    for &base in node.bases.iter().filter(|&&base| base != entity) {
        let mirrors = match node.stands_for.contains(&base) {
            true => node.mirrors,
            false => node.parent.is_none() && !node.anonymous,
        };
        let parts = prefabs
            .nodes
            .get(&base)
            .into_iter()
            .flat_map(|base| &base.parts);
        let parts: Vec<Entity> = parts
            .map(|part| part.entity)
            .filter(|&part| prefabs.contains(part))
            .collect();
        let origins: EntityHashSet = parts.iter().map(|&part| prefabs.origin(part)).collect();
        let mut free_names = merged.by_name.clone();

        for part in parts {
            let origin = prefabs.origin(part);
            let name = world.get::<Name>(part);
            let by_name = || {
                let free = free_names.get_mut(name?)?;
                core::iter::from_fn(|| free.pop_front())
                    .find(|&slot| !origins.contains(&merged.slots[slot].origin))
            };
            let index = merged.by_origin.get(&origin).copied().or_else(by_name);
            let index = index.unwrap_or_else(|| merged.add(origin, name));
            merged.by_origin.insert(origin, index);

            let slot = &mut merged.slots[index];
            slot.mirrored |= mirrors && prefabs.nodes[&part].parent == Some(base);
            if !slot.links.contains(&part) {
                slot.links.push(part);
            }
        }
    }
    merged
}

/// A part that a prefab's bases offer.
pub struct InheritedPart {
    /// The part of the first base that has it.
    pub source: Entity,
    /// What stands for it in the prefab, unless it has been dropped.
    pub part: Option<Entity>,
}

/// The parts that a resolved prefab's bases offer, in order.
pub fn inherited_parts(world: &World, prefab: Entity) -> Vec<InheritedPart> {
    let Some(node) = node(world, prefab) else {
        return Vec::new();
    };
    let present: EntityHashMap<Entity> = (node.parts.iter())
        .map(|part| (part.origin, part.entity))
        .collect();
    let slots = inherited_slots(world, prefab, node).slots;
    let describe = |slot: &Slot| InheritedPart {
        source: slot.links[0],
        part: present.get(&slot.origin).copied(),
    };
    slots.iter().map(describe).collect()
}

impl Slots {
    fn add(&mut self, origin: Entity, name: Option<&Name>) -> usize {
        let index = self.slots.len();
        if let Some(name) = name {
            self.by_name
                .entry(name.clone())
                .or_default()
                .push_back(index);
        }
        self.slots.push(Slot {
            links: Bases::new(),
            origin,
            mirrored: false,
            child: None,
        });
        index
    }

    fn claim_by_origin(&mut self, world: &World, child: Entity) -> bool {
        let prefabs = world.resource::<Prefabs>();
        // A child that is a part of a base is that part's copy, as in a clone of a variant.
        let is_a = world.get::<IsA>(child).map(|is_a| prefabs.origin(is_a.0));
        let origins = prefabs.nodes[&child].origin.into_iter().chain(is_a);
        let mut indices = origins.filter_map(|origin| self.by_origin.get(&origin).copied());
        let free = indices.find(|&index| self.slots[index].child.is_none());
        free.map(|index| self.slots[index].child = Some(child))
            .is_some()
    }

    fn claim_by_name(&mut self, world: &World, child: Entity) -> bool {
        let Some(indices) = world
            .get::<Name>(child)
            .and_then(|name| self.by_name.get_mut(name))
        else {
            return false;
        };
        let free = core::iter::from_fn(|| indices.pop_front())
            .find(|&index| self.slots[index].child.is_none());
        free.map(|index| self.slots[index].child = Some(child))
            .is_some()
    }
}

/// Gives each slot the child that stands for it, and returns the other children.
///
/// A child that the user added takes the place of a generated one of its name, unless that one has
/// been edited.
fn match_children(world: &World, slots: &mut Slots, mut children: Vec<Entity>) -> Vec<Entity> {
    if slots.slots.is_empty() {
        return children;
    }
    let replaceable: EntityHashSet = children
        .iter()
        .copied()
        .filter(|&child| is_untouched_copy(world, child))
        .collect();
    for late in [false, true] {
        let in_turn = |child: &Entity| replaceable.contains(child) == late;
        children.retain(|child| !(in_turn(child) && slots.claim_by_origin(world, *child)));
        children.retain(|child| !(in_turn(child) && slots.claim_by_name(world, *child)));
    }
    children
}

fn is_untouched_copy(world: &World, root: Entity) -> bool {
    let prefabs = world.resource::<Prefabs>();
    let tree = subtree(world, root, |_| true);
    tree.into_iter().all(|entity| {
        prefabs.nodes.get(&entity).is_some_and(|node| {
            let unresolved = node.seen.archetype.is_none();
            let as_inherited =
                node.values.iter().all(|value| value.author != entity) && node.dropped.is_empty();
            node.generated_from.is_some()
                && !node.claimed
                && (unresolved || (as_inherited && super::is_current(world, entity, node)))
        })
    })
}

/// Gives a prefab a copy of its own of a part that it has through nesting.
pub(crate) fn adopt_part(world: &mut World, parent: Entity, part: Entity) -> Option<Entity> {
    let child = generate(world, parent, part)?;
    super::resolve(world, [parent]);
    Some(child)
}

fn generate(world: &mut World, parent: Entity, link: Entity) -> Option<Entity> {
    // An observer may have despawned it.
    node(world, parent)?;
    let child = world.spawn_empty().id();
    let node = Node {
        parent: Some(parent),
        implicit: true,
        generated_from: Some(link),
        ..Node::default()
    };
    world.resource_mut::<Prefabs>().nodes.insert(child, node);
    link::quietly(world, child, |child| {
        child.insert((Prefab, IsA(link), ChildOf(parent)));
    });
    Some(child)
}

/// Records which inherited part a child takes the place of.
fn stand_for(world: &mut World, child: Entity, slot: Option<&Slot>) {
    let is_a = world.get::<IsA>(child).map(|is_a| is_a.0);
    let Some(node) = node_mut(world, child) else {
        return;
    };
    let links = slot.map_or_else(Bases::new, |slot| slot.links.clone());
    let (origin, mirrors) = (
        slot.map(|slot| slot.origin),
        slot.is_some_and(|slot| slot.mirrored),
    );
    if (&node.stands_for, node.origin, node.mirrors) == (&links, origin, mirrors) {
        return;
    }
    let follows_link =
        is_a.is_some_and(|is_a| node.generated_from == Some(is_a) || links.contains(&is_a));
    let first = links.first().copied();
    if first.is_some() {
        node.release_kept();
    }
    (node.stands_for, node.origin, node.mirrors) = (links, origin, mirrors);
    if let Some(first) = first.filter(|_| follows_link) {
        node.generated_from = Some(first);
        if is_a != Some(first) {
            link::quietly(world, child, |child| {
                child.insert(IsA(first));
            });
        }
    }
    world.resource_mut::<Prefabs>().enqueue(child);
}

/// Despawns a generated part that no base has any more. What the user added below it moves up to
/// `parent`, and is returned.
fn discard(world: &mut World, part: Entity, parent: Entity) -> Vec<Entity> {
    let generated = |entity| node(world, entity).is_some_and(|node| node.generated_from.is_some());
    let mut added = subtree(world, part, generated);
    // An override of an inherited part has no meaning without that part.
    added.retain(|&entity| {
        node(world, entity).is_some_and(|node| node.origin.is_none() && !generated(entity))
    });
    for &entity in &added {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert(ChildOf(parent));
        }
    }
    world.despawn_tree(part);
    added
}

/// Lists the inherited parts first, in the bases' order.
fn sort_children(world: &mut World, entity: Entity, parts: &[Entity]) {
    let ranks: EntityHashMap<usize> = parts.iter().copied().zip(0..).collect();
    let rank = |child: &Entity| ranks.get(child).copied().unwrap_or(usize::MAX);
    if !children(world, entity).is_sorted_by_key(rank)
        && let Some(mut children) = world.get_mut::<Children>(entity)
    {
        children.collection_mut_risky().sort_by_key(rank);
    }
}

fn store(world: &mut World, entity: Entity, parts: Vec<Entity>, offered: Vec<Entity>) -> bool {
    let now = world.change_tick();
    let prefabs = world.resource::<Prefabs>();
    let Some(node) = prefabs.nodes.get(&entity) else {
        return false;
    };
    // A part is as old as its origin's place here, whichever entity stands for it.
    let known: EntityHashMap<_> = node
        .parts
        .iter()
        .map(|part| (part.origin, part.since))
        .collect();
    let parts: Vec<Part> = (parts.into_iter())
        .map(|entity| {
            let origin = prefabs.origin(entity);
            let since = known.get(&origin).copied().unwrap_or(now);
            Part {
                entity,
                origin,
                since,
            }
        })
        .collect();
    let changed = parts != node.parts;
    if let Some(node) = node_mut(world, entity) {
        (node.parts, node.offered) = (parts, offered);
    }
    changed
}
