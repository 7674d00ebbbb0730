//! Works out what each prefab inherits, and keeps that up to date.
//!
//! Edits that an observer sees are resolved at once. The rest, such as a value changed in place,
//! are found by comparison: before each spawn, and once a frame.
//!
//! The nodes to resolve wait in a queue. A node whose base is out of date queues that base and then
//! itself again, so no order has to be kept. A node that has changed queues the nodes that inherit
//! from it, and so an edit travels only as far as it makes a difference.

mod parts;
mod values;

use bevy_ecs::{entity::EntityHashSet, observer::ObservedBy, prelude::*, world::DeferredWorld};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::children};
use bevy_lineage_support::internal::changed_tick;
use tracing::{error, warn};

pub(super) use parts::adopt_parts;
pub use parts::inherited_parts;

use super::{
    labels::list_label,
    links::{declared_bases, fault_of, is_pending, set_declared_bases},
    node::{Bases, Node, Prefabs, Seen, node, node_mut},
    placements::{leave_groups, regroup},
    tags::retag_instances,
};
use crate::components::{IsA, Mixins};

/// Resolving takes time for each part, so doing it for each edit of a part would be quadratic.
/// A prefab with more parts than this waits for the next spawn, or for the end of the frame.
const WIDE: usize = 64;

/// Resolves a prefab once the present operation is over, if anything could tell the difference.
pub(crate) fn note_edit(world: &mut DeferredWorld, entity: Entity) {
    // A prefab that is being put together would otherwise be resolved again for each new part.
    let matters = |node: &Node| node.used || !node.bases.is_empty() || !node.dependents.is_empty();
    if node(world, entity).is_some_and(matters) {
        world
            .commands()
            .queue(move |world: &mut World| resolve(world, [entity]));
    }
}

/// For a prefab one of whose parts has come, gone or been renamed.
pub(crate) fn resolve_soon(world: &mut World, parent: Entity) {
    let width = children(world, parent).len();
    match node(world, parent) {
        Some(node) if width.max(node.parts.len()) > WIDE => {
            world.resource_mut::<Prefabs>().put_off(parent);
        }
        _ => resolve(world, [parent]),
    }
}

fn name_hash(world: &World, entity: Entity) -> Option<u64> {
    world.get::<Name>(entity).map(Name::pre_hash)
}

/// Whether what instances get from a node is still what was worked out.
pub(crate) fn is_current(world: &World, entity: Entity, node: &Node) -> bool {
    let Ok(entity_ref) = world.get_entity(entity) else {
        return true;
    };
    !node.seen.is_stale
        && node.seen.archetype == Some(entity_ref.archetype().id())
        && node.seen.name == name_hash(world, entity)
        && node.seen.children == children(world, entity)
        && (node.copies.held.iter()).all(|held| held.receipt.is_untouched(world, entity))
}

/// Resolves the prefabs that have been edited unseen, or whose copies are behind their bases.
pub fn resolve_edited(world: &mut World) {
    let all: Vec<Entity> = world.resource::<Prefabs>().nodes.keys().copied().collect();
    resolve_edited_among(world, all);
}

pub(crate) fn resolve_edited_among(world: &mut World, prefabs: impl IntoIterator<Item = Entity>) {
    let copies_current = |node: &Node| {
        let mut copies = node
            .copies
            .held
            .iter()
            .filter_map(|held| Some((held.receipt.id, held.from?)));
        copies.all(|(id, (author, tick))| changed_tick(world, author, id) == Some(tick))
    };
    let is_edited = |&entity: &Entity| {
        node(world, entity)
            .is_some_and(|node| !is_current(world, entity, node) || !copies_current(node))
    };
    let edited: Vec<Entity> = prefabs.into_iter().filter(is_edited).collect();
    resolve(world, edited);
}

/// Resolves whatever an instance of `prefab` depends on and has been edited unseen.
pub fn resolve_tree(world: &mut World, prefab: Entity) {
    // Resolving can bring in parts that have edits of their own.
    while !world.resource::<Prefabs>().resolving {
        let prefabs = world.resource::<Prefabs>();
        let involved = prefabs.closure([prefab], |node| {
            let parts = node.parts.iter().map(|part| part.entity);
            node.bases.iter().copied().chain(parts)
        });
        let edited = involved
            .into_iter()
            .filter(|entity| !is_current(world, *entity, &prefabs.nodes[entity]));
        let edited: Vec<Entity> = edited.collect();
        if edited.is_empty() {
            return;
        }
        resolve(world, edited);
    }
}

/// Runs `edit`, and only then resolves what it has touched.
pub fn resolve_after(world: &mut World, edit: impl FnOnce(&mut World)) {
    let outer = core::mem::replace(&mut world.resource_mut::<Prefabs>().resolving, true);
    edit(world);
    world.resource_mut::<Prefabs>().resolving = outer;
    resolve(world, []);
}

pub(crate) fn resolve_all(world: &mut World) {
    let all: Vec<Entity> = world.resource::<Prefabs>().nodes.keys().copied().collect();
    resolve(world, all);
}

/// Resolves some prefabs, then those that inherit from any that changed, and so on.
pub(crate) fn resolve(world: &mut World, entities: impl IntoIterator<Item = Entity>) {
    let mut prefabs = world.resource_mut::<Prefabs>();
    entities
        .into_iter()
        .for_each(|entity| prefabs.enqueue(entity));
    // Resolving inserts components, whose observers come back here.
    if prefabs.queue.is_empty() || core::mem::replace(&mut prefabs.resolving, true) {
        return;
    }

    let (mut reshared, mut regrouped) = (EntityHashSet::new(), EntityHashSet::new());
    while let Some(entity) = world.resource_mut::<Prefabs>().queue.pop_front() {
        if let Some(node) = node_mut(world, entity) {
            node.seen.is_queued = false;
            resolve_node(world, entity, &mut reshared, &mut regrouped);
        }
    }
    world.resource_mut::<Prefabs>().resolving = false;
    leave_groups(world, &regrouped);
    retag_instances(world, &reshared);
}

fn resolve_node(
    world: &mut World,
    entity: Entity,
    reshared: &mut EntityHashSet,
    regrouped: &mut EntityHashSet,
) {
    if !is_pending(world, entity) {
        drop_cyclic_bases(world, entity);
        let bases = find_bases(world, entity);
        set_bases(&mut world.resource_mut::<Prefabs>(), entity, bases);
    }
    let prefabs = world.resource::<Prefabs>();
    let behind = |base: &Entity| !is_current(world, *base, &prefabs.nodes[base]);
    let Some(Node { bases, .. }) = prefabs.nodes.get(&entity) else {
        return;
    };
    let behind: Bases = bases.iter().copied().filter(behind).collect();
    if !behind.is_empty() {
        let mut prefabs = world.resource_mut::<Prefabs>();
        return behind
            .into_iter()
            .chain([entity])
            .for_each(|next| prefabs.enqueue(next));
    }

    warn_of_observer(world, entity);
    let outcome = values::resolve_values(world, entity);
    let restructured = parts::resolve_parts(world, entity);
    let has_other_group = regroup(world, entity);
    list_label(world, entity);

    let seen = Seen {
        archetype: world
            .get_entity(entity)
            .ok()
            .map(|entity| entity.archetype().id()),
        name: name_hash(world, entity),
        children: children(world, entity).to_vec(),
        is_stale: false,
        is_queued: node(world, entity).is_some_and(|node| node.seen.is_queued),
    };
    let now = world.change_tick();
    let prefabs = world.resource_mut::<Prefabs>().into_inner();
    let Some(node) = prefabs.nodes.get_mut(&entity) else {
        return;
    };
    let renamed = core::mem::replace(&mut node.seen, seen).name != node.seen.name;
    if outcome.reshared && node.used {
        reshared.insert(entity);
    }
    if has_other_group && node.used {
        regrouped.insert(entity);
    }
    if !(outcome.changed || restructured || renamed || has_other_group) {
        return;
    }
    prefabs.epoch += 1;
    node.reshaped = now;
    let (dependents, parent) = (Vec::from_iter(node.dependents.iter().copied()), node.parent);
    dependents
        .into_iter()
        .for_each(|next| prefabs.enqueue(next));

    // Parts merge by name, so the parent and whatever inherits this part from it look again.
    if renamed
        && let Some(parent) = parent
        && let Some(node) = prefabs.nodes.get(&parent)
    {
        let merging = (!node.bases.is_empty()).then_some(parent);
        let affected: Vec<Entity> = (merging.iter().chain(&node.dependents)).copied().collect();
        affected
            .into_iter()
            .for_each(|next| resolve_soon(world, next));
    }
}

fn warn_of_observer(world: &mut World, prefab: Entity) {
    if world.get::<ObservedBy>(prefab).is_some()
        && !core::mem::replace(
            &mut world.resource_mut::<Prefabs>().has_warned_of_observer,
            true,
        )
    {
        warn!(
            "{} has an observer, which runs for the prefab itself and not for its instances. For \
             those, call `observe_instances` in place of `observe`.",
            world.path(prefab),
        );
    }
}

/// The hooks refuse most cycles as they are made. This catches those whose bases were loaded, or
/// were inserted before their entity became a prefab.
fn drop_cyclic_bases(world: &mut World, entity: Entity) {
    let is_new =
        |&base: &Entity| node(world, base).is_some_and(|base| !base.dependents.contains(&entity));
    if let Some(fault) = fault_of(world, entity, declared_bases(world, entity).filter(is_new)) {
        error!("{} loses its bases, because {fault}", world.path(entity));
        set_declared_bases(world, entity, None, None);
    }
}

fn find_bases(world: &World, entity: Entity) -> Bases {
    let prefabs = world.resource::<Prefabs>();
    let Some(node) = prefabs.nodes.get(&entity) else {
        return Bases::new();
    };
    let is_a = world.get::<IsA>(entity).map(|is_a| is_a.0);
    let own = is_a.filter(|&base| Some(base) != node.standing.generated_from);
    let mixins = world
        .get::<Mixins>(entity)
        .into_iter()
        .flat_map(|mixins| &mixins.0);

    let mut bases = Bases::new();
    let mut seen = EntityHashSet::new();
    for &base in own.iter().chain(&node.standing.stands_for).chain(mixins) {
        if prefabs.contains(base) && base != entity && seen.insert(base) {
            bases.push(base);
        }
    }
    bases
}

pub(super) fn set_bases(prefabs: &mut Prefabs, entity: Entity, bases: Bases) {
    let Some(node) = prefabs
        .nodes
        .get_mut(&entity)
        .filter(|node| node.bases != bases)
    else {
        return;
    };
    for old in core::mem::replace(&mut node.bases, bases.clone()) {
        if let Some(old) = prefabs.nodes.get_mut(&old) {
            old.dependents.swap_remove(&entity);
        }
    }
    for base in bases {
        if let Some(base) = prefabs.nodes.get_mut(&base) {
            base.dependents.insert(entity);
        }
    }
    prefabs.epoch += 1;
}
