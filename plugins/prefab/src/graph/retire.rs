//! The end of a prefab. Its variants get their own copy of what they took from it.
//!
//! It takes two steps. A hook runs while the prefab's components can still be read, and takes
//! snapshots of the shared ones. A command then hands those out, since a hook cannot insert
//! anything.

mod references;
mod succession;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipHookMode,
    world::DeferredWorld,
};
use bevy_lineage_groups::internal::{GroupKey, retire};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_support::internal::{changed_tick, component_name};
use tracing::error;

use super::{
    inheritors::instances_with_base,
    links::{declared_bases, set_declared_bases},
    node::{Bases, Held, Node, Prefabs, Value, node, node_mut},
    receipt::Receipt,
    resolve::{resolve, resolve_after, resolve_soon, set_bases},
};
use crate::{
    components::{IsA, Mixins},
    copy::{Snapshot, insert_row, insert_row_with, snapshot},
    policy::Policy,
};
use references::Retargeting;
use succession::Successor;

/// A node that has gone, and what it shared.
pub(crate) struct Retired {
    pub(crate) node: Node,
    pub(crate) shared: Vec<(Value, Snapshot)>,
    /// Variants hold no copy of these either, since one would show up at its target.
    relationships: Vec<(Value, Snapshot)>,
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

/// What becomes of a variant, or of a variant's part, whose base has gone.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It is a generated copy of a lost part, and goes when its parent is resolved.
    Goes,
    /// The same, but it is claimed, and so stays.
    Stopgap,
    /// It stood for a part that has gone, and is a part of its own from now on.
    Independent,
    /// It only loses what it inherited from that base.
    Stays,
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
            let relationships = relationships_for_variants(world, entity, &node);
            nodes.insert(
                entity,
                Retired {
                    node,
                    shared,
                    relationships,
                },
            );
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

    /// Returns the instances with mixins that have named one of the nodes.
    pub(crate) fn release_variants(&self, world: &mut World) -> Vec<Entity> {
        let dependents = self
            .order
            .iter()
            .flat_map(|entity| &self.nodes[entity].node.dependents);
        let dependents: Vec<Entity> = dependents
            .copied()
            .filter(|&dependent| !self.is_gone(dependent))
            .collect();
        resolve_after(world, |world| {
            // A prefab that loses a part changes what its variants have.
            let heirs = dependents.iter().filter(|_| self.parent.is_none());
            let successors: Vec<_> = heirs.filter_map(|&it| Successor::of(world, it)).collect();
            let is_whole = self.parent.is_none() && self.is_gone(self.order[0]);
            let retargetings = is_whole.then(|| Retargeting::all(world, self));
            let unlinked: Vec<_> = (dependents.iter())
                .flat_map(|&it| self.relationships_to_keep(world, it))
                .collect();
            for &dependent in &dependents {
                self.release_variant(world, dependent);
            }
            successors.iter().for_each(|it| it.succeed(world));
            (retargetings.into_iter().flatten()).for_each(|it| it.apply(world));
            for (variant, id) in unlinked {
                if let Some(value) = snapshot(world, id, variant) {
                    insert_row(world, variant, |row, world| value(row, world));
                }
            }
            resolve(world, dependents.iter().copied());
        });
        if let Some(parent) = self.parent {
            resolve_soon(world, parent);
        }
        let is_blend = |&entity: &Entity| node(world, entity).is_some_and(|node| node.is_blend);
        instances_with_base(world, &dependents.into_iter().filter(is_blend).collect())
    }

    /// The relationships that a variant is about to get a copy of. Their targets hear of them last.
    fn relationships_to_keep(&self, world: &World, variant: Entity) -> Vec<(Entity, ComponentId)> {
        let bases = node(world, variant)
            .into_iter()
            .flat_map(|it| self.lost_bases(it));
        let ids = bases.flat_map(|base| &base.relationships).map(|it| it.0.id);
        let lacking = ids.filter(|&id| changed_tick(world, variant, id).is_none());
        lacking.map(|id| (variant, id)).collect()
    }

    fn release_variant(&self, world: &mut World, variant: Entity) {
        let Some(known) = node(world, variant) else {
            return;
        };
        // A part that another base still has is not lost, only the values that came from this one.
        let has_other_source = known
            .standing
            .stands_for
            .iter()
            .any(|&part| !self.is_gone(part));
        if self.parent.is_some() && has_other_source {
            return;
        }
        let loses_part = self.parent.is_some() && !known.standing.stands_for.is_empty();
        let orphaned = self.orphaned_values(world, known, loses_part);
        let missing = self.snapshots_for(known, &orphaned, world.entity(variant));
        let fate = self.fate_of(world, known);
        let relinks = match fate {
            Fate::Goes => false,
            Fate::Stopgap | Fate::Independent => true,
            Fate::Stays => known.standing.stands_for.is_empty(),
        };
        let bases = if fate == Fate::Stopgap {
            // It has kept all that came through the lost part, and needs only the bases that it
            // names.
            (declared_bases(world, variant).filter(|&base| !self.is_gone(base))).collect()
        } else {
            self.surviving_bases(&known.bases)
        };

        // A relationship may name the base, and Bevy would take it off for that.
        insert_row_with(world, variant, RelationshipHookMode::Skip, |row, world| {
            missing.iter().for_each(|snapshot| snapshot(row, world));
        });
        let mut kept = Vec::new();
        if loses_part {
            let receipts = (orphaned.iter()).filter_map(|&id| Receipt::of(world, variant, id));
            kept.extend(receipts.map(|receipt| Held {
                receipt,
                from: Some((Entity::PLACEHOLDER, receipt.tick)),
            }));
        }
        let Some(known) = node_mut(world, variant) else {
            return;
        };
        known.standing.is_stopgap |= fate == Fate::Stopgap;
        known.copies.kept.extend(kept);
        (known.copies.held).retain(|held| !orphaned.contains(&held.receipt.id));
        if matches!(fate, Fate::Stopgap | Fate::Independent) {
            known.standing.stands_for.clear();
            (known.standing.origin, known.standing.generated_from) = (None, None);
        }
        if relinks {
            known.copies.has_kept_bases |= loses_part && fate != Fate::Stopgap;
            let is_blend = known.is_blend;
            relink(world, variant, bases, is_blend);
        }
    }

    fn fate_of(&self, world: &World, variant: &Node) -> Fate {
        if self.parent.is_some() && variant.standing.generated_from.is_some() {
            let parent = variant.parent.and_then(|parent| node(world, parent));
            if variant.standing.claimed || parent.is_some_and(|parent| parent.standing.is_stopgap) {
                Fate::Stopgap
            } else {
                Fate::Goes
            }
        } else if variant
            .standing
            .origin
            .is_some_and(|origin| self.is_gone(origin))
        {
            Fate::Independent
        } else {
            Fate::Stays
        }
    }

    fn lost_bases<'a>(&'a self, variant: &Node) -> impl Iterator<Item = &'a Retired> {
        variant.bases.iter().filter_map(|base| self.nodes.get(base))
    }

    /// The components that a variant can no longer inherit.
    fn orphaned_values(&self, world: &World, variant: &Node, loses_part: bool) -> Vec<ComponentId> {
        let came_through_lost_base = |value: &Value| {
            let mut theirs = self
                .lost_bases(variant)
                .filter_map(|base| base.node.value(value.id));
            theirs.any(|other| other.author == value.author)
        };
        let orphaned = variant.values.iter().filter(|value| {
            node(world, value.author).is_none() || (loses_part && came_through_lost_base(value))
        });
        orphaned.map(|value| value.id).collect()
    }

    /// The values of those of `orphaned` that the variant has no copy of yet.
    fn snapshots_for(
        &self,
        variant: &Node,
        orphaned: &[ComponentId],
        entity: EntityRef,
    ) -> Vec<&Snapshot> {
        let lacking = orphaned.iter().filter(|&&id| !entity.contains_id(id));
        let snapshot_of = |id: &ComponentId| {
            let mut kept = (self.lost_bases(variant))
                .flat_map(|base| base.shared.iter().chain(&base.relationships));
            Some(&kept.find(|(value, _)| value.id == *id)?.1)
        };
        lacking.filter_map(snapshot_of).collect()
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
}

fn relationships_for_variants(world: &World, base: Entity, node: &Node) -> Vec<(Value, Snapshot)> {
    let is_inherited = |value: &&Value| {
        !node.dependents.is_empty()
            && value.policy == Policy::Copied
            && (world.components().get_info(value.id))
                .is_some_and(|info| info.relationship_accessor().is_some())
    };
    let keep = |&value: &Value| {
        let kept = snapshot(world, value.id, value.author);
        if kept.is_none() && value.author == base {
            error!(
                "The variants of {} lose its `{}`, which cannot be copied from a prefab that is \
                 being despawned. Derive `Reflect` for it, with `#[reflect(Component)]`.",
                world.path(base),
                component_name(world, value.id),
            );
        }
        Some((value, kept?))
    };
    node.values
        .iter()
        .filter(is_inherited)
        .filter_map(keep)
        .collect()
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
