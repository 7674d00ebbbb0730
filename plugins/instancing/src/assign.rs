//! Sorts instances into groups.

use bevy_ecs::{archetype::ArchetypeId, prelude::*};
use bevy_lineage_groups::internal::{TableRef, reset};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    Instanced,
    internal::{InstancedLog, base_of, marked_base},
};
use bevy_mesh::Mesh3d;
use bevy_pbr::{MeshMaterial3d, StandardMaterial};
use bevy_platform::collections::HashMap;
use tracing::{debug, error};

use crate::{
    fallback::{StandIn, lend, objection, take_back},
    group::{Group, GroupId, Groups, spawn_proxy},
    key::{DrawKey, Holders, KeyReader},
    proxy::is_intact,
    render,
    slots::Slots,
    swarm_slots::SwarmSlots,
    swarms::SwarmParts,
    watch::{self, WatchedBases},
};

/// It is taken out of the world while in use, because assigning spawns and inserts.
#[derive(Resource)]
pub(crate) struct InstancesCell(pub(crate) Option<Box<Instances>>);

pub(crate) struct Instances {
    pub(crate) groups: Groups,
    pub(crate) slots: Slots,
    pub(crate) swarms: SwarmSlots,
    pub(crate) reader: KeyReader,
    bases: WatchedBases,
    /// The group of all entities with this archetype and base, where they own no part of their key.
    known: HashMap<(ArchetypeId, Option<Entity>), Option<GroupId>>,
    device_is_capable: bool,
}

pub(crate) fn init(world: &mut World) {
    let reader = KeyReader::new(world);
    watch::observe(world, &reader);
    world.insert_resource(InstancesCell(Some(Box::new(Instances {
        groups: Groups::default(),
        // The device is known by the first frame.
        slots: Slots::new(0),
        swarms: SwarmSlots::default(),
        reader,
        bases: WatchedBases::default(),
        known: HashMap::default(),
        device_is_capable: false,
    }))));
}

pub(crate) fn with_instances(world: &mut World, act: impl FnOnce(&mut World, &mut Instances)) {
    if let Some(mut instances) = world.resource_mut::<InstancesCell>().0.take() {
        act(world, &mut instances);
        world.resource_mut::<InstancesCell>().0 = Some(instances);
    }
}

pub(crate) fn assign_instances(world: &mut World) {
    let _span = tracing::debug_span!("assign_instances").entered();
    with_instances(world, |world, instances| {
        if instances.slots.page_size == 0 {
            let page_size = render::page_size(world);
            instances.device_is_capable = page_size.is_some();
            instances.slots.page_size = page_size.unwrap_or(1);
        }
        let mut touched = core::mem::take(&mut world.resource_mut::<InstancedLog>().0);
        watch::find_edited(world, &instances.reader, &mut touched);
        if instances
            .bases
            .find_edited(world, &instances.reader, &mut touched)
        {
            instances.known.clear();
        }
        instances.review_groups(world, &mut touched);
        instances.assign_all(world, &touched);
        reset(&mut touched);
        let log = &mut world.resource_mut::<InstancedLog>().0;
        touched.append(log);
        *log = touched;
        instances.assign_swarms(world);
        if instances.groups.remove_empty(world) {
            instances.known.clear();
        }
    });
}

impl Instances {
    /// Adds the members of the groups that must be drawn another way, or need a new proxy.
    fn review_groups(&mut self, world: &mut World, touched: &mut Vec<Entity>) {
        let mut changed = Vec::new();
        for (id, group) in self.groups.iter_mut() {
            let objection = objection(world, group, self.device_is_capable);
            if let Some(proxy) = group.proxy.take_if(|&mut proxy| {
                objection.is_some()
                    || !is_intact::<Mesh3d>(world, proxy, group.key.mesh, group.key.material)
            }) {
                _ = world.try_despawn(proxy);
            }
            let fallback = objection.or(group.renderer_objects);
            if fallback != group.fallback || (objection.is_none() && group.proxy.is_none()) {
                group.explained &= fallback == group.fallback;
                group.fallback = fallback;
                changed.push(id);
            }
        }
        if !changed.is_empty() {
            self.known.clear();
            touched.extend(
                self.slots
                    .members(world, |id| changed.binary_search(&id).is_ok()),
            );
        }
    }

    /// A batch of instances comes a table at a time, and a marked table is of one kind.
    fn assign_all(&mut self, world: &mut World, entities: &[Entity]) {
        let mut last = None;
        for &entity in entities {
            let archetype = world
                .entities()
                .get_spawned(entity)
                .ok()
                .map(|location| location.archetype_id);
            match last {
                Some((known, group)) if Some(known) == archetype => {
                    self.move_to(entity, group, true)
                }
                _ if archetype.is_none() => self.move_to(entity, None, false),
                _ => {
                    self.assign(world, entity);
                    last = archetype.and_then(|archetype| {
                        let table = TableRef::of(world, &world.archetypes()[archetype]);
                        let base = marked_base(world, table)?;
                        Some((archetype, *self.known.get(&(archetype, Some(base)))?))
                    });
                }
            }
        }
    }

    fn assign(&mut self, world: &mut World, entity: Entity) {
        let Ok(entity_ref) = world.get_entity(entity) else {
            return self.move_to(entity, None, false);
        };
        let kind = (entity_ref.archetype().id(), base_of(world, entity));
        if let Some(&group) = self.known.get(&kind) {
            return self.move_to(entity, group, true);
        }

        if let Some(base) = kind.1 {
            self.bases.watch(world, &self.reader, base);
        }
        let is_instance = entity_ref.contains::<Instanced>();
        let like_its_kind = !entity_ref.contains::<StandIn>()
            && !self
                .reader
                .valued
                .iter()
                .any(|&id| entity_ref.contains_id(id));
        let Some((key, holders)) = self.reader.read(world, entity_ref) else {
            if like_its_kind {
                self.known.insert(kind, None);
            }
            // An entity whose prefab has gone keeps what it shows.
            take_back(world, &self.reader, entity, !is_instance);
            return self.move_to(entity, None, false);
        };

        let id = self.group_for(world, entity, &key, holders);
        let falls_back = self
            .groups
            .get_mut(id)
            .is_some_and(|group| group.fallback.is_some());
        if falls_back {
            lend(world, &self.reader, entity, &key, holders);
        } else if like_its_kind {
            self.known.insert(kind, Some(id));
        } else {
            take_back(world, &self.reader, entity, false);
        }
        self.move_to(entity, Some(id), !falls_back);
    }

    fn assign_swarms(&mut self, world: &mut World) {
        for index in 0..world.resource::<SwarmParts>().parts.len() {
            let part = world.resource::<SwarmParts>().parts[index];
            let Some((key, holders)) = self.reader.read_part(world, &part) else {
                continue;
            };
            let id = self.group_for(world, part.swarm.entity, &key, holders);
            let fallback = self.groups.get_mut(id).and_then(|group| group.fallback);
            let members = part.swarm.read(world).filter(|_| fallback.is_none());
            let count = members.map_or(0, |members| members.transforms.len());
            if self
                .swarms
                .place(part, id, count, &mut self.groups, &mut self.slots)
                && let Some(reason) = fallback
            {
                error!(
                    "{} is not drawn in the swarm on {}, because {}. Spawn instances in the swarm's place.",
                    world.path(holders.mesh),
                    world.path(part.swarm.entity),
                    reason.explain(),
                );
            }
        }
        self.swarms.sweep(&mut self.groups, &mut self.slots);
    }

    /// Finds or starts the group of a key, and sees that it has its proxy.
    fn group_for(
        &mut self,
        world: &mut World,
        member: Entity,
        key: &DrawKey,
        holders: Holders,
    ) -> GroupId {
        let id = self.groups.find(key).unwrap_or_else(|| {
            let standard = world.get::<MeshMaterial3d<StandardMaterial>>(holders.material);
            let is_standard = world.component_id::<MeshMaterial3d<StandardMaterial>>()
                == Some(key.material.component);
            let mut group = Group {
                key: key.clone(),
                proxy: None,
                members: 0,
                swarm_parts: 0,
                fallback: None,
                explained: false,
                renderer_objects: None,
                standard: standard
                    .filter(|_| is_standard)
                    .map(|material| material.id()),
            };
            group.fallback = objection(world, &group, self.device_is_capable);
            self.groups.add(group)
        });
        let Some(group) = self.groups.get_mut(id) else {
            return id;
        };
        // The renderer judges a group by its proxy, so one that it objects to keeps that.
        if group.proxy.is_none() && objection(world, group, self.device_is_capable).is_none() {
            group.proxy = Some(spawn_proxy(world, key, holders));
        }
        if let Some(reason) = group.fallback
            && !core::mem::replace(&mut group.explained, true)
        {
            debug!(
                "{} and its like are drawn as stock entities, because {}.",
                world.path(member),
                reason.explain()
            );
        }
        id
    }

    fn move_to(&mut self, entity: Entity, group: Option<GroupId>, with_slot: bool) {
        let old = self.slots.set(entity, group, with_slot);
        if let Some(old) = old.and_then(|old| self.groups.get_mut(old)) {
            old.members -= 1;
        }
        if let Some(new) = group.and_then(|new| self.groups.get_mut(new)) {
            new.members += 1;
        }
    }
}
