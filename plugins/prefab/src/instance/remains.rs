//! Keeps the folded parts of instances whose prefab goes, by making plain entities of them.

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{ancestors, inherit_disabling, subtree},
};
use bevy_lineage_support::internal::settings;
use tracing::error;

use super::{loss::is_derived, root::is_root, sync::settle_overrides};
use crate::{
    components::Carrier,
    copy::{Snapshot, insert_row, may_refer, references, retarget, snapshot},
    graph::{Part, Prefabs, Value, base_of, instances_where, is_preview, node},
    policy::{OverrideRules, Policy},
    settings::PrefabSettings,
};

/// A prefab part, as it was when the prefab went.
struct Remnant {
    values: Vec<Snapshot>,
    parts: Vec<Entity>,
    /// The components that name other parts, as a skinned mesh names its joints.
    referring: Vec<ComponentId>,
}

#[derive(Default)]
pub(crate) struct Remains {
    /// Each carrier, with the prefab parts that it is about to lose.
    carriers: Vec<(Entity, Vec<Entity>)>,
    /// The prefab, if it is attached to parts of other instances.
    attached: Option<Entity>,
    remnants: EntityHashMap<Remnant>,
    /// For each prefab part, those that it is a copy of, itself included. It is filled only if a
    /// remnant names other parts.
    lineages: EntityHashMap<EntityHashSet>,
    /// Likewise, the entities of each instance with the prefab parts that they come from.
    instances: EntityHashMap<Vec<(Entity, Entity)>>,
}

fn parts(world: &World, prefab: Entity) -> &[Part] {
    node(world, prefab).map_or(&[], |node| &node.parts)
}

impl Remains {
    /// For a prefab and its parts that are about to go, the prefab first.
    pub(crate) fn of(world: &World, tree: &[Entity]) -> Self {
        // The loss of one part is an edit, which folded instances follow at once.
        let is_whole = node(world, tree[0]).is_some_and(|node| node.parent.is_none());
        if !is_whole {
            return Self::default();
        }
        let Some(carrier) = world.component_id::<Carrier>() else {
            return Self::default();
        };
        let going: EntityHashSet = tree.iter().copied().collect();
        let mut bases = going.clone();
        let dependents = node(world, tree[0])
            .into_iter()
            .flat_map(|it| &it.dependents);
        bases.extend(dependents.filter(|&&heir| node(world, heir).is_some_and(|it| it.is_blend)));

        let lost_parts = |entity: Entity| {
            let (carrier, base) = (world.get::<Carrier>(entity)?, base_of(world, entity)?);
            // As plain entities, its parts would be more than a look.
            (!is_preview(world, base)).then_some(())?;
            let is_lost = |part: &&Part| {
                carrier.carries(part.origin)
                    && (going.contains(&base) || going.contains(&part.entity))
            };
            let lost = parts(world, base).iter().filter(is_lost);
            Some((entity, lost.map(|part| part.entity).collect()))
        };
        let carriers = instances_where(world, &bases, |archetype| archetype.contains(carrier));
        let mut remains = Self {
            carriers: carriers.into_iter().filter_map(lost_parts).collect(),
            attached: Some(tree[0]).filter(|&prefab| {
                (world.get_resource::<OverrideRules>())
                    .is_some_and(|it| (it.is_attached)(world, prefab))
            }),
            ..Self::default()
        };
        let limit = settings::<PrefabSettings>(world).max_instance_size;
        if !remains.take_snapshots(world, limit) {
            error!(
                "The instances of {} lose their folded parts with their prefab, because those come \
                 to more than {limit} entities. Call `despawn_with_instances`, or keep the prefab.",
                world.path(tree[0]),
            );
            return Self::default();
        }
        if (remains.remnants.values()).any(|it| !it.referring.is_empty()) {
            remains.note_sources(world);
        }
        remains
    }

    fn note_sources(&mut self, world: &World) {
        for &(carrier, _) in &self.carriers {
            let root = root_of(world, carrier);
            self.instances.entry(root).or_insert_with(|| {
                let entities = subtree(world, root, |it| it == root || !is_root(world, it));
                let with_base = |entity| Some((entity, base_of(world, entity)?));
                entities.into_iter().filter_map(with_base).collect()
            });
        }
        let bases = self.instances.values().flatten().map(|(_, base)| base);
        for &part in bases.chain(self.remnants.keys()) {
            (self.lineages.entry(part))
                .or_insert_with(|| world.resource::<Prefabs>().lineage(part));
        }
    }

    /// Returns `false` if they would be more than `limit` entities.
    fn take_snapshots(&mut self, world: &World, limit: u32) -> bool {
        let lost = self.carriers.iter().flat_map(|(_, parts)| parts);
        let mut unvisited: Vec<Entity> = lost.copied().chain(self.attached).collect();
        for _ in 0..=limit {
            let Some(part) = unvisited.pop() else {
                return true;
            };
            let remnant = self.remnants.entry(part).or_insert_with(|| {
                let values = node(world, part).into_iter().flat_map(|it| &it.values);
                let kept = values.filter(|value| {
                    value.policy != Policy::Directive && !is_derived(world, part, value.id)
                });
                let names_part = |value: &&Value| {
                    let named = may_refer(world, value.id)
                        .then(|| references(world, value.id, value.author));
                    (named.into_iter().flatten().flatten()).any(|it| node(world, it).is_some())
                };
                Remnant {
                    referring: kept.clone().filter(names_part).map(|it| it.id).collect(),
                    values: (kept.filter_map(|it| snapshot(world, it.id, it.author))).collect(),
                    parts: parts(world, part).iter().map(|it| it.entity).collect(),
                }
            });
            unvisited.extend(&remnant.parts);
        }
        false
    }

    pub(crate) fn spawn(mut self, world: &mut World) {
        let child_of = world.register_component::<ChildOf>();
        if let Some(prefab) = self.attached {
            let holders = (world.resource::<OverrideRules>().detach_all)(world, prefab, true);
            (self.carriers).extend(holders.into_iter().map(|holder| (holder, vec![prefab])));
        }
        for (carrier, parts) in &self.carriers {
            let mut spawned = vec![*carrier];
            let mut line = core::iter::once(*carrier).chain(ancestors(world, *carrier));
            let root = line.find(|it| self.instances.contains_key(it));
            drop(line);
            let mut instance = root.and_then(|root| self.instances.get_mut(&root));
            let mut unvisited: Vec<_> = parts.iter().rev().map(|part| (*carrier, part)).collect();
            while let Some((parent, part)) = unvisited.pop() {
                if !world.entities().contains_spawned(parent) {
                    continue;
                }
                let (entity, remnant) = (world.spawn_empty().id(), &self.remnants[part]);
                insert_row(world, entity, |row, world| {
                    remnant.values.iter().for_each(|value| value(row, world));
                    row.push(world, child_of, ChildOf(parent));
                });
                inherit_disabling(world, entity);
                if self.attached == Some(*part) {
                    (world.resource::<OverrideRules>().mark_attached)(world, entity);
                }
                spawned.push(entity);
                instance
                    .iter_mut()
                    .for_each(|all| all.push((entity, *part)));
                unvisited.extend(remnant.parts.iter().rev().map(|part| (entity, part)));
            }
            settle_overrides(world, &spawned, &spawned[1..]);
        }
        for entities in self.instances.values() {
            self.point_into_instance(world, entities);
        }
    }

    fn point_into_instance(&self, world: &mut World, entities: &[(Entity, Entity)]) {
        let mut copies = EntityHashMap::<Vec<Entity>>::new();
        for (entity, part) in entities {
            for &source in &self.lineages[part] {
                copies.entry(source).or_default().push(*entity);
            }
        }
        for &(entity, part) in entities {
            for &id in self
                .remnants
                .get(&part)
                .into_iter()
                .flat_map(|it| &it.referring)
            {
                let line: Vec<Entity> = ancestors(world, entity).collect();
                // A prefab can be nested several times. A reference stays within the same use of it.
                let distance = |&&copy: &&Entity| {
                    let mut above = core::iter::once(copy).chain(ancestors(world, copy));
                    above.find_map(|it| line.iter().position(|&other| other == it))
                };
                let named = references(world, id, entity).into_iter().flatten();
                let nearest = |it| Some((it, *copies.get(&it)?.iter().min_by_key(distance)?));
                let mut targets = named.filter_map(nearest).collect();
                retarget(world, entity, id, &mut targets);
            }
        }
    }
}

fn root_of(world: &World, entity: Entity) -> Entity {
    let mut line = core::iter::once(entity).chain(ancestors(world, entity));
    line.find(|&it| is_root(world, it)).unwrap_or(entity)
}
