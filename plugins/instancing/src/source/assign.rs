//! Sorts what is new or changed into groups.

use bevy_asset::AssetEvent;
use bevy_ecs::{archetype::ArchetypeId, message::MessageCursor, prelude::*};
use bevy_lineage_groups::internal::{TableRef, reset};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    Instanced,
    internal::{InstancedLog, base_of, marked_base},
};
use bevy_pbr::StandardMaterial;
use bevy_platform::collections::HashMap;
use tracing::debug;

use super::{
    Sources,
    members::Members,
    runs::{self, Look},
    watch::{self, WatchedBases},
};
use crate::{
    batch::{
        groups::{GroupId, Groups},
        key::GroupKey,
    },
    look::{Loan, Resolver, Space, Surface},
};

pub(crate) fn assign_instances(world: &mut World, mut flat: Local<Vec<(GroupKey, Surface)>>) {
    let _span = tracing::debug_span!("assign_instances").entered();
    Sources::scope(world, |world, sources| {
        sources.swarms.find_parts(world);
        if sources.draws_flat && runs::is_needed(world, sources, false) {
            runs::visit(world, sources, |run| {
                if let Look::Mesh(key, surface) = run.look {
                    flat.push((key, surface));
                }
            });
            for (key, surface) in flat.drain(..) {
                sources.groups.hold(world, &key, surface);
            }
        }
        let Sources {
            resolver,
            groups,
            members,
            swarms,
            sorter,
            ..
        } = sources;
        if let Some(sorter) = sorter {
            let mut targets = Targets {
                resolver,
                groups,
                members,
            };
            sorter.sort(world, &mut targets);
            swarms.assign(world, resolver, groups);
        }
        if groups.end_unused(world)
            && let Some(sorter) = sorter
        {
            sorter.known.clear();
        }
    });
}

/// Hands the instances whose material has turned blended to Bevy in the same frame, and takes back
/// those whose material has turned opaque.
pub(crate) fn follow_materials(
    world: &mut World,
    mut cursor: Local<MessageCursor<AssetEvent<StandardMaterial>>>,
) {
    Sources::scope(world, |world, sources| {
        let Some((events, sorter)) = world.get_resource().zip(sources.sorter.as_mut()) else {
            return;
        };
        for event in cursor.read(events) {
            if let AssetEvent::Added { id } | AssetEvent::Modified { id } = *event {
                sources.groups.follow_material(world, id);
            }
        }
        let mut targets = Targets {
            resolver: &sources.resolver,
            groups: &mut sources.groups,
            members: &mut sources.members,
        };
        let mut touched = Vec::new();
        sorter.review(&mut targets, &mut touched);
        sorter.assign_all(world, &mut targets, &touched);
    });
}

/// Sorts the 3D instances.
pub(super) struct Sorter {
    bases: WatchedBases,
    /// The group of all entities with this archetype and base, where they own no part of their key.
    known: HashMap<(ArchetypeId, Option<Entity>), Option<GroupId>>,
}

/// What instances are sorted into.
struct Targets<'a> {
    resolver: &'a Resolver,
    groups: &'a mut Groups,
    members: &'a mut Members,
}

impl Targets<'_> {
    fn put(&mut self, entity: Entity, group: Option<GroupId>) {
        match group {
            Some(group) => self.members.insert(entity, group, self.groups),
            None => self.members.remove(entity, self.groups),
        }
    }
}

impl Sorter {
    pub(super) fn new(world: &mut World, resolver: &Resolver) -> Self {
        watch::observe(world, resolver);
        Self {
            bases: WatchedBases::default(),
            known: HashMap::default(),
        }
    }

    fn sort(&mut self, world: &mut World, targets: &mut Targets) {
        let mut touched = core::mem::take(&mut world.resource_mut::<InstancedLog>().0);
        watch::find_edited(world, targets.resolver, &mut touched);
        if (self.bases).find_edited(world, targets.resolver, &mut touched) {
            self.known.clear();
        }
        targets.groups.restore_proxies(world);
        self.review(targets, &mut touched);
        self.assign_all(world, targets, &touched);
        // The log gets its memory back, with what has been logged meanwhile.
        reset(&mut touched);
        let log = &mut world.resource_mut::<InstancedLog>().0;
        touched.append(log);
        *log = touched;
    }

    /// Adds the members of the groups that must be drawn another way.
    fn review(&mut self, targets: &mut Targets, touched: &mut Vec<Entity>) {
        let rejudged = targets.groups.review();
        if !rejudged.is_empty() {
            self.known.clear();
            touched.extend(targets.members.of(|id| rejudged.binary_search(&id).is_ok()));
        }
    }

    /// A batch of instances comes a table at a time, and a marked table is of one kind.
    fn assign_all(&mut self, world: &mut World, targets: &mut Targets, entities: &[Entity]) {
        let mut last = None;
        for &entity in entities {
            let Ok(location) = world.entities().get_spawned(entity) else {
                targets.put(entity, None);
                continue;
            };
            let archetype = location.archetype_id;
            if let Some((known, group)) = last
                && known == archetype
            {
                targets.put(entity, group);
                continue;
            }
            self.assign(world, targets, entity);
            let table = TableRef::of(world, &world.archetypes()[archetype]);
            last = marked_base(world, table)
                .and_then(|base| Some((archetype, *self.known.get(&(archetype, Some(base)))?)));
        }
    }

    fn assign(&mut self, world: &mut World, targets: &mut Targets, entity: Entity) {
        let (resolver, found) = (targets.resolver, world.entity(entity));
        let kind = (found.archetype().id(), base_of(world, entity));
        if let Some(&group) = self.known.get(&kind) {
            return targets.put(entity, group);
        }

        if let Some(base) = kind.1 {
            self.bases.watch(world, resolver, base);
        }
        let is_instance = found.contains::<Instanced>();
        let like_its_kind =
            !found.contains::<Loan>() && !resolver.valued.iter().any(|&id| found.contains_id(id));
        let key = (resolver.instance(world, entity))
            .and_then(|subject| GroupKey::of(resolver, &subject, Space::Solid));
        let group = key.map(|(key, surface)| targets.groups.hold(world, &key, surface));
        targets.put(entity, group);

        if let Some(group) = group.filter(|&group| targets.groups.fallback(group).is_some()) {
            if let Some(reason) = targets.groups.news_of(group) {
                debug!(
                    "{} and its like are drawn as stock entities, because {}.",
                    world.path(entity),
                    reason.explain()
                );
            }
            Loan::lend(world, resolver, entity);
        } else if like_its_kind {
            self.known.insert(kind, group);
        } else {
            // An entity whose prefab has gone keeps what it shows.
            Loan::end(world, resolver, entity, !is_instance);
        }
    }
}
