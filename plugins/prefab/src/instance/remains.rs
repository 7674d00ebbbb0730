//! Keeps the folded parts of instances whose prefab goes, by making plain entities of them.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::inherit_disabling};
use bevy_lineage_support::internal::settings;
use tracing::error;

use super::loss::is_derived;
use crate::{
    components::Carrier,
    copy::{Snapshot, insert_row, snapshot},
    graph::{Part, base_of, instances_where, node},
    policy::Policy,
    settings::PrefabSettings,
};

/// A prefab part, as it was when the prefab went.
struct Remnant {
    values: Vec<Snapshot>,
    parts: Vec<Entity>,
}

#[derive(Default)]
pub(crate) struct Remains {
    /// Each carrier, with the prefab parts that it is about to lose.
    carriers: Vec<(Entity, Vec<Entity>)>,
    remnants: EntityHashMap<Remnant>,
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
            remnants: EntityHashMap::new(),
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
        remains
    }

    /// Returns `false` if they would be more than `limit` entities.
    fn take_snapshots(&mut self, world: &World, limit: u32) -> bool {
        let lost = self.carriers.iter().flat_map(|(_, parts)| parts);
        let mut unvisited: Vec<Entity> = lost.copied().collect();
        for _ in 0..=limit {
            let Some(part) = unvisited.pop() else {
                return true;
            };
            let remnant = self.remnants.entry(part).or_insert_with(|| {
                let values = node(world, part).into_iter().flat_map(|it| &it.values);
                let kept = values.filter(|value| {
                    value.policy != Policy::Directive && !is_derived(world, part, value.id)
                });
                Remnant {
                    values: (kept.filter_map(|it| snapshot(world, it.id, it.author))).collect(),
                    parts: parts(world, part).iter().map(|it| it.entity).collect(),
                }
            });
            unvisited.extend(&remnant.parts);
        }
        false
    }

    pub(crate) fn spawn(self, world: &mut World) {
        let child_of = world.register_component::<ChildOf>();
        for (carrier, parts) in &self.carriers {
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
                unvisited.extend(remnant.parts.iter().rev().map(|part| (entity, part)));
            }
        }
    }
}
