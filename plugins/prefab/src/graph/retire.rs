//! The end of a prefab. Its variants get their own copy of what they took from it.

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_groups::internal::{GroupKey, retire};

use super::{
    inheritors::instances_with_base,
    links::{declared_bases, quietly, set_declared_bases},
    node::{Bases, Held, Node, Prefabs, Value, node, node_mut},
    receipt::Receipt,
    resolve::{resolve, resolve_after, resolve_soon, set_bases},
};
use crate::{
    components::{IsA, Mixins},
    copy::{Snapshot, insert_row, snapshot},
    policy::Policy,
};

/// A node that has gone, and what it shared.
pub(crate) struct Retired {
    pub(crate) node: Node,
    pub(crate) shared: Vec<(Value, Snapshot)>,
}

/// Nodes that have gone together.
pub(crate) struct Retirement {
    pub(crate) nodes: EntityHashMap<Retired>,
    /// The same, parents first.
    pub(crate) order: Vec<Entity>,
    /// The prefab that has lost a part, unless a whole prefab has gone.
    pub(crate) parent: Option<Entity>,
    /// The instances and instance parts that they had.
    pub(crate) instances: Vec<Entity>,
}

impl Retirement {
    /// Runs in a hook, the last moment at which the values can be read.
    pub(crate) fn begin(world: &mut DeferredWorld, order: Vec<Entity>) -> Self {
        let instances = instances_with_base(world, &order.iter().copied().collect());
        let mut nodes = EntityHashMap::new();
        for &entity in &order {
            retire(world, GroupKey::Base(entity));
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
                .filter_map(|&value| Some((value, snapshot(world, value.id, value.author)?)))
                .collect();
            nodes.insert(entity, Retired { node, shared });
        }
        let parent = nodes.get(&order[0]).and_then(|retired| retired.node.parent);
        Self {
            nodes,
            order,
            parent,
            instances,
        }
    }

    fn is_gone(&self, entity: Entity) -> bool {
        self.nodes.contains_key(&entity)
    }

    pub(crate) fn release_variants(&self, world: &mut World) {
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
        self.unlink_blended(world, &dependents);
        if let Some(parent) = self.parent {
            resolve_soon(world, parent);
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
        let is_orphan = self.parent.is_some() && known.generated_from.is_some();
        let parent = known.parent.and_then(|parent| node(world, parent));
        let is_stopgap = is_orphan && (known.claimed || parent.is_some_and(|it| it.is_stopgap));
        let will_go = is_orphan && !is_stopgap;
        let independent =
            is_stopgap || (!will_go && known.origin.is_some_and(|origin| self.is_gone(origin)));
        let relinks = !will_go && (independent || known.stands_for.is_empty());
        let mut bases = self.surviving_bases(&known.bases);
        if is_stopgap {
            // It has kept all that came through the lost part, and needs only the bases that it names.
            bases = declared_bases(world, variant)
                .filter(|&base| !self.is_gone(base))
                .collect();
        }

        insert_row(world, variant, |row, world| {
            missing
                .iter()
                .for_each(|(_, snapshot)| snapshot(row, world))
        });
        let keep = |&id: &ComponentId| {
            let receipt = Receipt::of(world, variant, id)?;
            let from = Some((Entity::PLACEHOLDER, receipt.tick));
            Some(Held { receipt, from })
        };
        let kept: Vec<Held> = orphaned
            .iter()
            .filter(|_| loses_part)
            .filter_map(keep)
            .collect();
        let Some(known) = node_mut(world, variant) else {
            return;
        };
        known.is_stopgap |= is_stopgap;
        known.kept.extend(kept);
        known
            .held
            .retain(|held| !orphaned.contains(&held.receipt.id));
        if independent {
            known.stands_for.clear();
            (known.origin, known.generated_from) = (None, None);
        }
        if relinks {
            known.has_kept_bases |= loses_part && !is_stopgap;
            let anonymous = known.anonymous;
            relink(world, variant, bases, anonymous);
        }
    }

    /// `bases`, with each that has gone replaced by its own.
    fn surviving_bases(&self, bases: &[Entity]) -> Vec<Entity> {
        let (mut found, mut seen) = (Vec::new(), EntityHashSet::new());
        let mut unvisited: Vec<Entity> = bases.iter().rev().copied().collect();
        while let Some(base) = unvisited.pop() {
            match self.nodes.get(&base) {
                Some(retired) => unvisited.extend(retired.node.bases.iter().rev()),
                None if seen.insert(base) => found.push(base),
                None => {}
            }
        }
        found
    }

    /// An instance with mixins goes on with its blend, and only stops naming what has gone.
    fn unlink_blended(&self, world: &mut World, dependents: &[Entity]) {
        let is_blend = |&entity: &Entity| node(world, entity).is_some_and(|node| node.anonymous);
        let blends = dependents.iter().copied().filter(is_blend).collect();
        for entity in instances_with_base(world, &blends) {
            if (world.get::<IsA>(entity)).is_some_and(|is_a| self.is_gone(is_a.0)) {
                quietly(world, entity, |entity| _ = entity.remove::<IsA>());
            }
        }
    }
}

fn relink(world: &mut World, entity: Entity, mut bases: Vec<Entity>, only_mixins: bool) {
    if declared_bases(world, entity).eq(bases.iter().copied()) {
        return;
    }
    let is_a = (!only_mixins && !bases.is_empty()).then(|| IsA(bases.remove(0)));
    set_declared_bases(
        world,
        entity,
        is_a,
        (!bases.is_empty()).then_some(Mixins(bases)),
    );
}
