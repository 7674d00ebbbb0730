//! The end of a prefab. Its instances and variants get their own copy of what they took from it.

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    lifecycle::HookContext,
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_groups::{
    Markers,
    internal::{GroupKey, MarkerPool, TableRef, changed_tick},
};
use bevy_lineage_hierarchy::internal::{ancestors, despawning_tree, subtree};

use crate::{
    Instanced, IsA, Mixins, Prefab,
    components::Blend,
    copy::{Copier, Snapshot, insert_row},
    instance::{
        adopt_former_prefabs, base_of, instances_with_base, is_root, note_restored, set_marker,
        set_tags, stop_being_instance,
    },
    link::{declared_bases, quietly},
    policy::Policy,
    registry::{Bases, Held, Node, Prefabs, Value, node, node_mut},
    resolve::{resolve, resolve_after, set_bases},
    shared::sees,
};

/// A node that has gone, and what it shared.
struct Retired {
    node: Node,
    shared: Vec<(Value, Snapshot)>,
}

struct Retirement {
    nodes: EntityHashMap<Retired>,
    /// The same, parents first.
    order: Vec<Entity>,
    /// The prefab that has lost a part, unless a whole prefab has gone.
    parent: Option<Entity>,
}

pub(crate) fn on_despawn_prefab(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if node(&world, entity).is_none() {
        return;
    }
    // `despawn_tree` starts at the leaves, which must not look like edits of the prefab.
    let mut root = entity;
    if let Some(top) = despawning_tree(&world)
        .filter(|&top| ancestors(&world, entity).any(|ancestor| ancestor == top))
    {
        while let Some(parent) = node(&world, root)
            .and_then(|node| node.parent)
            .filter(|_| root != top)
        {
            root = parent;
        }
    }
    let mut tree = subtree(&world, root, |_| true);
    tree.retain(|&entity| node(&world, entity).is_some());
    let retirement = Retirement::begin(&mut world, tree);
    world
        .commands()
        .queue(move |world: &mut World| retirement.finish(world));
}

pub(crate) fn on_remove_prefab(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if node(&world, entity).is_none() {
        return;
    }
    let goes = |other| other == entity || node(&world, other).is_some_and(|node| node.implicit);
    let (tree, staying): (Vec<Entity>, Vec<Entity>) = subtree(&world, entity, goes)
        .into_iter()
        .partition(|&other| goes(other));
    let retirement = Retirement::begin(&mut world, tree);
    world.commands().queue(move |world: &mut World| {
        for entity in staying {
            if let Some(node) = node_mut(world, entity) {
                node.parent = None;
            }
        }
        let generated =
            |part: Entity| part != entity && retirement.nodes[&part].node.generated_from.is_some();
        let former: Vec<(Entity, bool)> = retirement
            .order
            .iter()
            .map(|&entity| (entity, generated(entity)))
            .collect();
        retirement.finish(world);
        for &(entity, _) in &former {
            if let Ok(mut entity) = world.get_entity_mut(entity) {
                entity.remove::<Prefab>();
            }
        }
        adopt_former_prefabs(world, &former);
    });
}

impl Retirement {
    /// Runs in a hook, the last moment at which the values can be read.
    fn begin(world: &mut DeferredWorld, order: Vec<Entity>) -> Self {
        let mut nodes = EntityHashMap::new();
        for &entity in &order {
            world
                .resource_mut::<Markers>()
                .retire(GroupKey::Base(entity));
            let prefabs = world.resource_mut::<Prefabs>().into_inner();
            prefabs.epoch += 1;
            let bases = prefabs
                .nodes
                .get(&entity)
                .map(|node| node.bases.clone())
                .unwrap_or_default();
            set_bases(prefabs, entity, Bases::new());
            let Some(mut node) = prefabs.nodes.remove(&entity) else {
                continue;
            };
            node.bases = bases;

            let needed = node.used || !node.dependents.is_empty();
            let shared = (node.values.iter())
                .filter(|value| needed && matches!(value.policy, Policy::Shared | Policy::Look))
                .filter_map(|&value| {
                    Some((
                        value,
                        Copier::find(world, value.id)?.snapshot(world, value.id, value.author)?,
                    ))
                })
                .collect();
            nodes.insert(entity, Retired { node, shared });
        }
        let parent = nodes.get(&order[0]).and_then(|retired| retired.node.parent);
        Self {
            nodes,
            order,
            parent,
        }
    }

    fn is_gone(&self, entity: Entity) -> bool {
        self.nodes.contains_key(&entity)
    }

    fn finish(&self, world: &mut World) {
        let used = self.nodes.iter().filter(|(_, retired)| retired.node.used);
        let used: EntityHashSet = used.map(|(&entity, _)| entity).collect();
        for instance in instances_with_base(world, &used) {
            self.release_instance(world, instance);
        }

        let dependents = self
            .order
            .iter()
            .flat_map(|entity| &self.nodes[entity].node.dependents);
        let dependents: Vec<Entity> = dependents
            .copied()
            .filter(|&dependent| !self.is_gone(dependent))
            .collect();
        resolve_after(world, |world| {
            for &dependent in &dependents {
                self.release_variant(world, dependent);
            }
            resolve(world, dependents.iter().copied());
        });
        if !dependents.is_empty() {
            self.unlink_blended(world);
        }
        resolve(world, self.parent);
    }

    fn release_instance(&self, world: &mut World, instance: Entity) {
        let Some(retired) = base_of(world, instance).and_then(|base| self.nodes.get(&base)) else {
            return;
        };
        let seen: Vec<_> = retired
            .shared
            .iter()
            .filter(|(value, _)| sees(world, instance, value))
            .collect();
        insert_all(world, instance, seen.iter().map(|(_, snapshot)| snapshot));
        if self.parent.is_some() && !is_root(world, instance) {
            // It stays a part, which the next refresh removes, or matches with a namesake.
            note_restored(world, instance, seen.iter().map(|(value, _)| value.id));
            set_marker(world, instance, None);
            set_tags(world, instance, None);
        } else {
            stop_being_instance(world, instance);
            remove_is_a(world, instance);
        }
        if let Ok(mut instance) = world.get_entity_mut(instance) {
            instance.remove::<Instanced>();
        }
    }

    fn release_variant(&self, world: &mut World, variant: Entity) {
        let Some(known) = node(world, variant) else {
            return;
        };
        // A part that another base still has is not lost, only the values that came from this one.
        let has_other_source = known.stands_for.iter().any(|&part| !self.is_gone(part));
        if self.parent.is_some() && has_other_source {
            return;
        }

        let loses_part = self.parent.is_some() && !known.stands_for.is_empty();
        let bases = || known.bases.iter().filter_map(|base| self.nodes.get(base));
        let is_lost = |value: &&Value| {
            let came_through = |base: &Retired| {
                base.node
                    .value(value.id)
                    .is_some_and(|other| other.author == value.author)
            };
            node(world, value.author).is_none() || (loses_part && bases().any(came_through))
        };
        let orphaned: Vec<ComponentId> = known
            .values
            .iter()
            .filter(is_lost)
            .map(|value| value.id)
            .collect();
        let mut missing: Vec<&(Value, Snapshot)> = Vec::new();
        for shared in bases().flat_map(|base| &base.shared) {
            let id = shared.0.id;
            if orphaned.contains(&id)
                && !world.entity(variant).contains_id(id)
                && missing.iter().all(|(other, _)| other.id != id)
            {
                missing.push(shared);
            }
        }
        // The copy of a part that its base has lost goes too, when its parent is resolved.
        let will_go = self.parent.is_some() && known.generated_from.is_some();
        let independent = !will_go && known.origin.is_some_and(|origin| self.is_gone(origin));
        let relinks = !will_go && (independent || known.stands_for.is_empty());
        let bases = self.surviving_bases(&known.bases);

        insert_all(world, variant, missing.iter().map(|(_, snapshot)| snapshot));
        let keep = |&id: &ComponentId| {
            let written = changed_tick(world, variant, id)?;
            let from = Some((Entity::PLACEHOLDER, written));
            Some(Held { id, written, from })
        };
        let kept: Vec<Held> = orphaned
            .iter()
            .filter(|_| loses_part)
            .filter_map(keep)
            .collect();
        let Some(known) = node_mut(world, variant) else {
            return;
        };
        known.kept.extend(kept);
        known.held.retain(|held| !orphaned.contains(&held.id));
        if independent {
            known.stands_for.clear();
            (known.origin, known.generated_from) = (None, None);
        }
        if relinks {
            let anonymous = known.anonymous;
            set_declared_bases(world, variant, bases, anonymous);
        }
    }

    /// `bases`, with each that has gone replaced by its own.
    fn surviving_bases(&self, bases: &[Entity]) -> Vec<Entity> {
        let mut found = Vec::new();
        let mut unvisited: Vec<Entity> = bases.iter().rev().copied().collect();
        while let Some(base) = unvisited.pop() {
            match self.nodes.get(&base) {
                Some(retired) => unvisited.extend(retired.node.bases.iter().rev()),
                None if !found.contains(&base) => found.push(base),
                None => {}
            }
        }
        found
    }

    /// An instance with mixins goes on with its blend, and only stops naming what has gone.
    fn unlink_blended(&self, world: &mut World) {
        let blend = world.register_component::<Blend>();
        let blended = TableRef::with(world, blend)
            .flat_map(TableRef::entities)
            .copied();
        let dangling = blended.filter(|&entity| {
            world
                .get::<IsA>(entity)
                .is_some_and(|is_a| self.is_gone(is_a.0))
        });
        for entity in dangling.collect::<Vec<_>>() {
            remove_is_a(world, entity);
        }
    }
}

fn remove_is_a(world: &mut World, entity: Entity) {
    quietly(world, entity, |entity| {
        entity.remove::<IsA>();
    });
}

fn set_declared_bases(
    world: &mut World,
    entity: Entity,
    mut bases: Vec<Entity>,
    only_mixins: bool,
) {
    if declared_bases(world, entity).eq(bases.iter().copied()) {
        return;
    }
    match (!only_mixins && !bases.is_empty()).then(|| bases.remove(0)) {
        Some(first) => quietly(world, entity, |entity| {
            entity.insert(IsA(first));
        }),
        None => remove_is_a(world, entity),
    }
    quietly(world, entity, |entity| {
        match bases.is_empty() {
            true => entity.remove::<Mixins>(),
            false => entity.insert(Mixins(bases)),
        };
    });
}

fn insert_all<'a>(
    world: &mut World,
    entity: Entity,
    snapshots: impl Iterator<Item = &'a Snapshot>,
) {
    insert_row(world, entity, |row, world| {
        snapshots.for_each(|snapshot| snapshot(row, world))
    });
}
