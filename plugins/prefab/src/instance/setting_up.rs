//! Tells what the game has changed of an `UnfoldedNearby` part from what merely comes with its entity.
//!
//! A physics engine gives each new collider a dozen components of its own. They must not keep the part
//! from folding, and must not come back with it. Bevy does not tell who has written a component, so
//! the rule is about time: what happens to a part in its first frame, and in its first fixed step, is
//! its *setting up*, and will happen again the next time. That does not hold for what the prefab
//! states, which is compared by value, nor for what is *meant*: an override, or a loaded value.

use bevy_ecs::{
    change_detection::Tick, component::ComponentId, entity::EntityHashMap,
    entity_disabling::DefaultQueryFilters, prelude::*,
};
use bevy_lineage_hierarchy::internal::{ancestors, children, despawn_trees, subtree};
use bevy_lineage_support::internal::{
    changed_tick, has_insert_hook, is_bevys_path, is_engine_owned, type_path_of,
};

use super::root::is_part;
use crate::{
    components::UnfoldedNearby,
    copy::{clone_reflected, is_reflected, is_required, references},
    graph::{base_of, node},
    label::can_hold_entity,
    policy::{OverrideRules, is_foldable, is_look},
};

/// An engine takes a few steps to settle what it has added, such as the bounds of a collider. So in
/// this many, and in as many runs of `PostUpdate`, writing such a component is still setting up.
const ROUNDS: u8 = 4;

#[derive(Default)]
struct Record {
    /// Each component as setting up has left it: its change tick, or `None` if it has been removed.
    left: Vec<(ComponentId, Option<Tick>)>,
    meant: Vec<ComponentId>,
    /// When the part came, if that was for being near. Only then can its children be set up too.
    came: Option<Tick>,
    /// With all that was below them.
    children: Vec<Entity>,
}

/// The records of the parts that come and go. An app has it if something brings those.
#[derive(Resource, Default)]
pub struct SettingUp {
    records: EntityHashMap<Record>,
    /// The parts that are being set up, each with the frames that it has had.
    in_frames: Vec<(Entity, u8)>,
    /// The same with the fixed steps, which count from the end of the first frame.
    in_steps: Vec<(Entity, u8)>,
    /// What [`Self::find_intact`] gave at the start of the present step or `PostUpdate`.
    intact: Vec<(Entity, usize)>,
    /// How many records were left when those of despawned parts were last dropped.
    count: usize,
}

/// Whether an entity is an `UnfoldedNearby` part, or a part below one.
pub(super) fn comes_and_goes(world: &World, entity: Entity) -> bool {
    let line = core::iter::once(entity).chain(ancestors(world, entity));
    (line.take_while(|&it| is_part(world, it))).any(|it| world.get::<UnfoldedNearby>(it).is_some())
}

/// The components that a part has, and those of its prefab.
fn state_of(world: &World, part: Entity) -> Vec<(ComponentId, Option<Tick>)> {
    let Ok(found) = world.get_entity(part) else {
        return Vec::new();
    };
    let base = base_of(world, part).and_then(|it| node(world, it));
    let inherited = base.into_iter().flat_map(|it| &it.values).map(|it| it.id);
    let ids =
        (found.archetype().iter_components()).chain(inherited.filter(|&id| !found.contains_id(id)));
    Vec::from_iter(ids.map(|id| (id, changed_tick(world, part, id))))
}

impl SettingUp {
    fn record(world: &World, part: Entity) -> Option<&Record> {
        world.get_resource::<Self>()?.records.get(&part)
    }

    pub(super) fn begin(world: &mut World, new_parts: &[Entity]) {
        let parts = Vec::from_iter(
            new_parts
                .iter()
                .copied()
                .filter(|&it| comes_and_goes(world, it)),
        );
        if let Some(mut all) = world.get_resource_mut::<Self>() {
            all.records
                .extend(parts.iter().map(|&it| (it, Record::default())));
            all.in_frames.extend(parts.into_iter().map(|it| (it, 0)));
        }
    }

    /// What some parts still have as it was set up, each with its place in the record. Pass it to
    /// [`Self::renew`] after work that sets them up further.
    pub(super) fn find_intact(world: &World, parts: &[Entity]) -> Vec<(Entity, usize)> {
        let records = parts
            .iter()
            .filter_map(|&it| Some((it, Self::record(world, it)?)));
        let intact = records.flat_map(|(part, record)| {
            let is_intact =
                move |&(_, &(id, tick)): &(_, &(_, _))| changed_tick(world, part, id) == tick;
            (record.left.iter().enumerate().filter(is_intact)).map(move |it| (part, it.0))
        });
        intact.collect()
    }

    pub(super) fn renew(world: &mut World, intact: &[(Entity, usize)]) {
        world.try_resource_scope(|world, mut all: Mut<Self>| {
            for &(part, index) in intact {
                if let Some((id, tick)) = all
                    .records
                    .get_mut(&part)
                    .and_then(|it| it.left.get_mut(index))
                {
                    *tick = changed_tick(world, part, *id);
                }
            }
        });
    }

    /// Declares that a part and those below it have come for being near, no sooner than `since`.
    pub fn note_brought(world: &mut World, part: Entity, since: Tick) {
        for part in subtree(world, part, |_| true) {
            if let Some(record) = world.resource_mut::<Self>().records.get_mut(&part) {
                record.came.get_or_insert(since);
            }
        }
    }

    /// Declares that the game wants a part to have some components as they are, or to lack them.
    pub fn note_meant(world: &mut World, part: Entity, ids: &[ComponentId]) {
        if let Some(record) =
            (world.get_resource_mut::<Self>()).and_then(|it| it.into_inner().records.get_mut(&part))
        {
            let new = Vec::from_iter(ids.iter().filter(|id| !record.meant.contains(id)));
            record.meant.extend(new);
        }
    }

    /// Whether some part is still being set up in its frames.
    pub fn awaits_frame(&self) -> bool {
        !self.in_frames.is_empty()
    }

    /// The same for fixed steps.
    pub fn awaits_step(&self) -> bool {
        !self.in_steps.is_empty()
    }

    pub(super) fn is_new(world: &World, part: Entity) -> bool {
        Self::record(world, part).is_some_and(|it| it.left.is_empty())
    }

    fn note_intact(world: &mut World, parts: fn(&Self) -> &[(Entity, u8)]) {
        let parts = Vec::from_iter(parts(world.resource()).iter().map(|it| it.0));
        world.resource_mut::<Self>().intact = Self::find_intact(world, &parts);
    }

    fn renew_intact(world: &mut World) {
        let intact = core::mem::take(&mut world.resource_mut::<Self>().intact);
        Self::renew(world, &intact);
    }

    /// Call it between the game's systems and those of `PostUpdate`.
    pub fn end_update(world: &mut World) {
        Self::note_intact(world, |it| &it.in_frames);
    }

    /// Call it at the end of a frame.
    pub fn end_frame(world: &mut World) {
        Self::renew_intact(world);
        world.resource_scope(|world, all: Mut<Self>| {
            let all = all.into_inner();
            for &(part, _) in all.in_frames.iter().filter(|it| it.1 == 0) {
                let record = all.records.entry(part).or_default();
                record.left = state_of(world, part);
                record.children = record
                    .came
                    .map_or_else(Vec::new, |it| children_since(world, part, it));
                all.in_steps.push((part, 0));
            }
            count_round(&mut all.in_frames);
            if all.records.len() > 2 * all.count {
                all.records
                    .retain(|&it, _| world.entities().contains_spawned(it));
                all.in_steps.retain(|it| all.records.contains_key(&it.0));
                all.count = all.records.len();
            }
        });
    }

    /// Call it before a fixed step. What has changed since the first frame is the game's doing.
    pub fn begin_step(world: &mut World) {
        Self::note_intact(world, |it| &it.in_steps);
        world.resource_scope(|world, all: Mut<Self>| {
            let Self {
                records, in_steps, ..
            } = all.into_inner();
            for &(part, _) in in_steps.iter().filter(|it| it.1 == 0) {
                if let Some(Record { left, meant, .. }) = records.get_mut(&part) {
                    let changed = state_of(world, part)
                        .into_iter()
                        .filter(|it| !left.contains(it));
                    meant.extend(changed.map(|it| it.0).filter(|&id| !is_bevys(world, id)));
                }
            }
        });
    }

    /// Call it after that step.
    pub fn end_step(world: &mut World) {
        Self::renew_intact(world);
        world.resource_scope(|world, all: Mut<Self>| {
            let Self {
                records, in_steps, ..
            } = all.into_inner();
            for &(part, _) in in_steps.iter().filter(|it| it.1 == 0) {
                if let Some(record) = records.get_mut(&part) {
                    record.left = state_of(world, part);
                }
            }
            count_round(in_steps);
        });
    }
}

fn count_round(parts: &mut Vec<(Entity, u8)>) {
    parts.retain_mut(|(_, rounds)| {
        *rounds += 1;
        *rounds < ROUNDS
    });
}

/// The children of a part that have been spawned since a tick, and are neither parts nor attachments.
fn children_since(world: &World, part: Entity, since: Tick) -> Vec<Entity> {
    let attached = world.get_resource::<OverrideRules>().map(|it| it.attached);
    let is_new = |&child: &Entity| {
        let spawned = world.entities().entity_get_spawn_or_despawn_tick(child);
        !is_part(world, child)
            && attached.is_none_or(|id| changed_tick(world, child, id).is_none())
            && spawned.is_some_and(|it| !since.is_newer_than(it, world.read_change_tick()))
    };
    children(world, part)
        .iter()
        .copied()
        .filter(is_new)
        .flat_map(|it| subtree(world, it, |_| true))
        .collect()
}

fn is_bevys(world: &World, id: ComponentId) -> bool {
    match type_path_of(world, id) {
        Some(path) => is_bevys_path(path.path()),
        None => (world.components().get_name(id)).is_some_and(|it| is_bevys_path(&it.to_string())),
    }
}

/// Whether a part's value of a component can simply be compared with its prefab's, as one
/// with an entity in it cannot.
fn is_compared(world: &World, part: Entity, id: ComponentId) -> bool {
    let is_stated = base_of(world, part)
        .and_then(|it| node(world, it))
        .is_some_and(|base| {
            base.value(id).is_some() && !is_required(world, id, base.values.iter().map(|it| it.id))
        });
    is_foldable(world, id)
        || is_look(world, id)
        || (is_stated && is_reflected(world, id) && !can_hold_entity(world, id))
}

/// Whether a part has a component as it is, or lacks it, only because it has been set up.
pub(super) fn is_set_up(world: &World, part: Entity, id: ComponentId) -> bool {
    let Some(record) = SettingUp::record(world, part).filter(|it| !it.meant.contains(&id)) else {
        return false;
    };
    let now = changed_tick(world, part, id);
    let is_as_left = record.left.contains(&(id, now));
    // Bevy goes on writing what its own components require, such as the frusta of a light.
    let is_worked_out = || {
        let present = world.entity(part).archetype().components().to_vec();
        is_bevys(world, id)
            && is_required(
                world,
                id,
                present.into_iter().filter(|&it| is_bevys(world, it)),
            )
    };
    match now {
        None => is_as_left,
        Some(_) => !is_compared(world, part, id) && (is_as_left || is_worked_out()),
    }
}

/// Whether an entity is a child that a part has only because it has been set up, with nothing of
/// the game's below it.
pub(super) fn is_set_up_child(world: &World, child: Entity) -> bool {
    let record = (world.get::<ChildOf>(child)).and_then(|it| SettingUp::record(world, it.parent()));
    record.is_some_and(|record| {
        record.children.contains(&child)
            && (subtree(world, child, |_| true).iter()).all(|it| record.children.contains(it))
    })
}

pub(super) fn despawn_set_up_children(world: &mut World, parts: &[Entity]) {
    let all = parts.iter().flat_map(|&it| children(world, it)).copied();
    let set_up = Vec::from_iter(all.filter(|&it| is_set_up_child(world, it)));
    despawn_trees(world, &set_up);
}

/// Whether a type means nothing for how a folded part is drawn or found, as `Disabled` and `Swarm` do.
pub fn is_keepable(world: &World, id: ComponentId) -> bool {
    type_path_of(world, id).is_some_and(|it| !it.path().starts_with("bevy_lineage::"))
        && !world.components().get_info(id).is_some_and(is_engine_owned)
        && (world.resource::<DefaultQueryFilters>().disabling_ids()).all(|it| it != id)
}

/// Whether a part's value of a component can be an override while the part is away.
pub fn can_keep(world: &World, part: Entity, id: ComponentId) -> bool {
    // A hook that has run while the part was set up keeps a list somewhere, which has moved on by
    // the time that the value would come back.
    let is_listed = || {
        let record = SettingUp::record(world, part).filter(|it| !it.meant.contains(&id));
        record.is_some_and(|it| it.left.iter().any(|it| it.0 == id))
            && has_insert_hook(world, id)
            && !is_compared(world, part, id)
    };
    comes_and_goes(world, part)
        && is_reflected(world, id)
        && is_keepable(world, id)
        && clone_reflected(world, id, part).is_some()
        && references(world, id, part).is_some_and(|all| all.is_empty())
        && !is_listed()
}
