//! The parts that a prefab has or inherits, and a variant's own copies of them.
//!
//! 1. The parts of all bases are merged into *slots*, one for each part that is inherited.
//! 2. The prefab's children are matched with the slots, by their origin and then by their name.
//! 3. A slot without a child gets a generated one, unless the user has despawned that before.
//! 4. A child without a slot is a new part if the user made it. If it was generated, its base has
//!    lost the part, and it goes.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipTarget,
};
use bevy_lineage_hierarchy::internal::{children, despawn_trees, subtree};
use bevy_platform::collections::HashMap;

use crate::{
    components::{IsA, Prefab},
    graph::{
        links::{quietly, set_base},
        merge::{PartMerger, pair_by},
        node::{Bases, Node, Part, Prefabs, Standing, node, node_mut},
    },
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
    merger: PartMerger<Entity, Name>,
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
    let anchors = find_anchors(world, &slots, &own);
    let unmatched = match_children(world, &mut slots, own);

    // Each with the slot that it comes before.
    let (mut declared, mut lost) = (Vec::new(), Vec::new());
    for child in unmatched {
        let anchor = anchors.get(&child).copied().unwrap_or(slots.slots.len());
        keep_if_claimed(world, child);
        if node(world, child).is_some_and(|child| child.standing.generated_from.is_some()) {
            lost.push(child);
            let added = rescue_added(world, child, entity).into_iter();
            declared.extend(added.map(|added| (slots.slots.len(), added)));
        } else {
            stand_for(world, child, None);
            declared.push((anchor, child));
        }
    }
    despawn_trees(world, &lost);
    declared.sort_by_key(|&(anchor, _)| anchor);
    let mut declared = declared.into_iter().peekable();

    let offered: EntityHashSet = node(world, entity)
        .iter()
        .flat_map(|node| &node.copies.offered)
        .copied()
        .collect();
    let mut still_offered = Vec::new();
    let mut parts = Vec::new();
    for (index, slot) in slots.slots.iter().enumerate() {
        while let Some((_, child)) = declared.next_if(|&(anchor, _)| anchor == index) {
            parts.push(child);
        }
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
                .and_then(|child| node(world, child)?.standing.generated_from)
                .is_some()
        {
            still_offered.push(slot.origin);
        }
        parts.extend((!removed).then(|| child.unwrap_or(slot.links[0])));
    }
    parts.extend(declared.map(|(_, child)| child));
    if !slots.slots.is_empty() {
        sort_children(world, entity, &parts);
    }
    store(world, entity, parts, still_offered)
}

/// For each child, the slot of the next sibling that is in its place as an inherited part. That
/// keeps a part where the user has put it, between two inherited ones.
///
/// A sibling that is only now coming to stand for a part was appended, and says nothing of order.
fn find_anchors(world: &World, slots: &Slots, children: &[Entity]) -> EntityHashMap<usize> {
    let (prefabs, mut anchors) = (world.resource::<Prefabs>(), EntityHashMap::new());
    let mut next = None;
    for &child in children.iter().rev() {
        anchors.extend(next.map(|slot| (child, slot)));
        let node = &prefabs.nodes[&child];
        let mut origin = node.standing.origin;
        if origin.is_none() && node.standing.generated_from.is_none() && !node.standing.is_duplicate
        {
            // A variant that has been loaded has its copies already.
            origin = world.get::<IsA>(child).map(|is_a| prefabs.origin(is_a.0));
        }
        next = origin
            .and_then(|origin| slots.merger.slot_of(origin))
            .or(next);
    }
    anchors
}

fn inherited_slots(world: &World, entity: Entity, node: &Node) -> Slots {
    let prefabs = world.resource::<Prefabs>();
    let (mut merged, mut seen) = (Slots::default(), EntityHashSet::new());
    let stands_for: EntityHashSet = node.standing.stands_for.iter().copied().collect();
    for &base in node.bases.iter().filter(|&&base| base != entity) {
        let mirrors = if stands_for.contains(&base) {
            node.standing.mirrors
        } else {
            node.parent.is_none() && !node.is_blend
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
        let keys: Vec<_> = (parts.iter())
            .map(|&part| (prefabs.origin(part), world.get::<Name>(part).cloned()))
            .collect();
        for (part, index) in parts.into_iter().zip(merged.merger.add_base(&keys)) {
            if index == merged.slots.len() {
                merged.slots.push(Slot {
                    links: Bases::new(),
                    origin: prefabs.origin(part),
                    mirrored: false,
                    child: None,
                });
            }
            let slot = &mut merged.slots[index];
            slot.mirrored |= mirrors && prefabs.nodes[&part].parent == Some(base);
            slot.links.extend(seen.insert(part).then_some(part));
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
    fn claim_by_origin(&mut self, world: &World, child: Entity) -> bool {
        let prefabs = world.resource::<Prefabs>();
        // A child that is a part of a base is that part's copy, as in a clone of a variant.
        let is_a = world.get::<IsA>(child).map(|is_a| prefabs.origin(is_a.0));
        let origins = prefabs.nodes[&child]
            .standing
            .origin
            .into_iter()
            .chain(is_a);
        let mut indices = origins.filter_map(|origin| self.merger.slot_of(origin));
        let free = indices.find(|&index| self.slots[index].child.is_none());
        free.map(|index| self.slots[index].child = Some(child))
            .is_some()
    }

    /// Takes the children that get a slot out of the list.
    fn claim_by_name(&mut self, world: &World, children: &mut Vec<Entity>) {
        let free = (self.slots.iter().enumerate()).filter(|(_, slot)| slot.child.is_none());
        let mut free: Vec<_> = free.map(|(index, slot)| (index, slot.links[0])).collect();
        pair_by(
            (&mut free, children),
            |(_, link)| world.get::<Name>(link),
            |child| world.get::<Name>(child),
            |(index, _), child| self.slots[index].child = Some(child),
        );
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
    let prefabs = world.resource::<Prefabs>();
    let candidates =
        (children.iter().copied()).filter(|child| !prefabs.nodes[child].standing.is_duplicate);
    let (replaceable, edited): (Vec<Entity>, Vec<Entity>) =
        candidates.partition(|&child| is_untouched_copy(world, child));
    for mut turn in [edited, replaceable] {
        turn.retain(|&child| !slots.claim_by_origin(world, child));
        slots.claim_by_name(world, &mut turn);
    }
    let matched: EntityHashSet = slots.slots.iter().filter_map(|slot| slot.child).collect();
    children.retain(|child| !matched.contains(child));
    children
}

fn is_untouched_copy(world: &World, root: Entity) -> bool {
    let prefabs = world.resource::<Prefabs>();
    let tree = subtree(world, root, |_| true);
    tree.into_iter().all(|entity| {
        prefabs.nodes.get(&entity).is_some_and(|node| {
            let unresolved = node.seen.archetype.is_none();
            let as_inherited = node.values.iter().all(|value| value.author != entity)
                && node.copies.dropped.is_empty();
            node.standing.generated_from.is_some()
                && !node.standing.claimed
                && (unresolved || (as_inherited && super::is_current(world, entity, node)))
        })
    })
}

/// Gives a prefab copies of its own of parts that it has through nesting.
pub(crate) fn adopt_parts(
    world: &mut World,
    parent: Entity,
    parts: &[Entity],
) -> Vec<Option<Entity>> {
    let mut copies = Vec::new();
    super::resolve_after(world, |world| {
        copies.extend(parts.iter().map(|&part| generate(world, parent, part)));
        super::resolve(world, [parent]);
    });
    copies
}

fn generate(world: &mut World, parent: Entity, link: Entity) -> Option<Entity> {
    // An observer may have despawned it.
    node(world, parent)?;
    let child = world.spawn_empty().id();
    let node = Node {
        parent: Some(parent),
        implicit: true,
        standing: Standing {
            generated_from: Some(link),
            ..Standing::default()
        },
        ..Node::default()
    };
    world.resource_mut::<Prefabs>().nodes.insert(child, node);
    quietly(world, child, |child| {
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
    if (
        &node.standing.stands_for,
        node.standing.origin,
        node.standing.mirrors,
    ) == (&links, origin, mirrors)
    {
        return;
    }
    let was_stopgap = slot.is_some() && core::mem::take(&mut node.standing.is_stopgap);
    let follows_link = was_stopgap
        || is_a.is_some_and(|is_a| {
            node.standing.generated_from == Some(is_a) || links.contains(&is_a)
        });
    let first = links.first().copied();
    if first.is_some() {
        node.release_kept();
    }
    (
        node.standing.stands_for,
        node.standing.origin,
        node.standing.mirrors,
    ) = (links, origin, mirrors);
    if follows_link && let Some(first) = first {
        node.standing.generated_from = Some(first);
        if is_a != Some(first) {
            set_base(world, child, first);
        }
    }
    world.resource_mut::<Prefabs>().enqueue(child);
}

/// Makes a stopgap of a claimed part that no base has any more. It goes on inheriting from the part
/// that it stood for.
fn keep_if_claimed(world: &mut World, part: Entity) {
    let name = world.register_component::<Name>();
    if let Some(node) = node_mut(world, part).filter(|node| node.standing.claimed)
        && node.standing.generated_from.take().is_some()
    {
        node.standing.is_stopgap = true;
        (node.copies.kept).extend(
            node.copies
                .held
                .extract_if(.., |held| held.receipt.id == name),
        );
    }
}

/// For a generated part that no base has any more: moves what the user has added below it up to
/// `parent`, and returns that.
fn rescue_added(world: &mut World, part: Entity, parent: Entity) -> Vec<Entity> {
    let generated =
        |entity| node(world, entity).is_some_and(|node| node.standing.generated_from.is_some());
    let mut added = subtree(world, part, generated);
    // An override of an inherited part has no meaning without that part.
    added.retain(|&entity| {
        node(world, entity).is_some_and(|node| node.standing.origin.is_none() && !generated(entity))
    });
    for &entity in &added {
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert(ChildOf(parent));
        }
    }
    added
}

/// Lists the children in the order of the parts.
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
    // A part is as old as its entity's place here, or else as that of the entity which it replaces.
    let present: EntityHashSet = parts.iter().copied().collect();
    let age_of = |part: &Part| match present.contains(&part.entity) {
        true => ((part.entity, true), part.since),
        false => ((part.origin, false), part.since),
    };
    let known: HashMap<_, _> = node.parts.iter().map(age_of).collect();
    let parts: Vec<Part> = (parts.into_iter())
        .map(|entity| {
            let origin = prefabs.origin(entity);
            let since = known.get(&(entity, true)).or(known.get(&(origin, false)));
            Part {
                entity,
                origin,
                since: since.copied().unwrap_or(now),
            }
        })
        .collect();
    let changed = parts != node.parts;
    if let Some(node) = node_mut(world, entity) {
        (node.parts, node.copies.offered) = (parts, offered);
    }
    changed
}
