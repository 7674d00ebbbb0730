//! Numbers that name an entity beyond its life, for references into regions and snapshots.
//!
//! Only what is referred to gets an *identity*. While such a thing is unloaded, whatever names it
//! names a *stand-in*. When it is back, as another `Entity`, those references are rewritten.

mod assets;
mod referrers;
mod values;

use alloc::sync::{Arc, Weak};
use core::hash::BuildHasher;
use std::hash::RandomState;

use bevy_ecs::{entity::EntityHashMap, lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_hierarchy::internal::children;
use bevy_platform::collections::{HashMap, HashSet};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

pub(crate) use assets::AssetIdentities;
pub(crate) use referrers::{Referrers, check_ticks, relationships_to, retarget};
pub(crate) use values::replace_entity;

/// On an entity that stands in for something in a region that is not loaded.
///
/// So the target of a reference is unloaded if it has this, and gone if it does not exist.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Unloaded;

#[derive(Component, Clone, Copy)]
#[component(immutable, clone_behavior = Ignore, on_remove = forget)]
pub(crate) struct Identity(pub(crate) u64);

#[derive(Resource)]
pub(crate) struct Identities {
    next: u64,
    /// The thing itself or its stand-in. Or, while a snapshot could bring it back, what it last was.
    entities: HashMap<u64, Entity>,
    /// The despawned ones among `entities`.
    former: EntityHashMap<u64>,
    /// For each identity in a snapshot: a token that all such snapshots keep.
    pins: HashMap<u64, Weak<()>>,
    /// How many pins were left when the lapsed ones were last dropped.
    pin_count: usize,
    /// What has come back since references were last rewritten, each after what it was.
    arrivals: Vec<[Entity; 2]>,
    /// How many worlds of regions have been closed.
    pub(crate) closings: u64,
    /// The page of the open world that has each identity.
    pub(crate) stored: HashMap<u64, u64>,
    /// Those whose entry in `stored` has changed since the last save.
    pub(crate) unsaved: HashSet<u64>,
}

impl Default for Identities {
    /// Counting from a random place keeps apart the numbers of different runs and worlds.
    fn default() -> Self {
        Self {
            next: RandomState::new().hash_one(()) >> 2,
            entities: HashMap::new(),
            former: EntityHashMap::new(),
            pins: HashMap::new(),
            pin_count: 0,
            arrivals: Vec::new(),
            closings: 0,
            stored: HashMap::new(),
            unsaved: HashSet::new(),
        }
    }
}

fn forget(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let is_stand_in = world.get::<Unloaded>(entity).is_some();
    let id = world.get::<Identity>(entity).map(|it| it.0);
    if let Some((id, mut all)) = id.zip(world.get_resource_mut::<Identities>())
        && all.entities.get(&id) == Some(&entity)
    {
        if !is_stand_in && all.stored.remove(&id).is_some() {
            all.unsaved.insert(id);
        }
        if all.pins.get(&id).is_some_and(|it| it.strong_count() > 0) {
            all.former.insert(entity, id);
        } else {
            all.entities.remove(&id);
        }
    }
}

impl Identities {
    /// A number that nothing has yet. It is never 0.
    pub(crate) fn new_number(world: &mut World) -> u64 {
        let mut all = world.get_resource_or_init::<Self>();
        all.next += 1;
        all.next
    }

    pub(crate) fn of(world: &World, entity: Entity) -> Option<u64> {
        let former = || world.get_resource::<Self>()?.former.get(&entity).copied();
        world.get::<Identity>(entity).map(|it| it.0).or_else(former)
    }

    /// The entity must exist.
    pub(crate) fn ensure(world: &mut World, entity: Entity) -> u64 {
        Self::of(world, entity).unwrap_or_else(|| {
            let id = Self::new_number(world);
            Self::give(world, entity, id);
            id
        })
    }

    /// What has an identity, unless that is unloaded or gone.
    pub(crate) fn find(world: &World, id: u64) -> Option<Entity> {
        let entity = *world.get_resource::<Self>()?.entities.get(&id)?;
        (!world.get_entity(entity).ok()?.contains::<Unloaded>()).then_some(entity)
    }

    pub(crate) fn is_gone(world: &World, id: u64) -> bool {
        let is_stored = |all: &Self| all.stored.contains_key(&id);
        Self::find(world, id).is_none() && !world.get_resource().is_some_and(is_stored)
    }

    /// A copy, as from an old text of a region, does not take the identity of what is still there.
    pub(crate) fn give(world: &mut World, entity: Entity, id: u64) {
        if Self::find(world, id).is_none() && world.entities().contains_spawned(entity) {
            world.get_resource_or_init::<Self>().hand_over(id, entity);
            world.entity_mut(entity).insert(Identity(id));
        }
    }

    fn hand_over(&mut self, id: u64, entity: Entity) {
        if let Some(old) = self.entities.insert(id, entity) {
            self.former.remove(&old);
            self.arrivals.push([old, entity]);
        }
    }

    /// Makes a stand-in, to which [`Self::rewrite_references`] will turn the references.
    pub(crate) fn stand_in_for(world: &mut World, id: u64) -> Entity {
        let entity = world.spawn((Identity(id), Unloaded)).id();
        world.resource_mut::<Self>().hand_over(id, entity);
        entity
    }

    /// The entity that a reference to an identity is to name now.
    pub(crate) fn resolve(world: &mut World, id: u64) -> Option<Entity> {
        let all = world.get_resource::<Self>()?;
        let known = all.entities.get(&id).copied();
        if known.is_none_or(|it| all.former.contains_key(&it)) && all.stored.contains_key(&id) {
            return Some(Self::stand_in_for(world, id));
        }
        known
    }

    pub(crate) fn rewrite_references(world: &mut World) {
        let arrivals = core::mem::take(&mut world.get_resource_or_init::<Self>().arrivals);
        if !arrivals.is_empty() {
            Referrers::refresh(world);
        }
        for [old, new] in arrivals {
            retarget(world, old, new);
            if world.get::<Unloaded>(old).is_some() {
                let given = children(world, old).to_vec();
                if let Some(mut new) = world.get_entity_mut(new).ok().filter(|_| !given.is_empty())
                {
                    new.add_children(&given);
                }
                world.despawn(old);
            }
        }
    }

    /// While the token lives, references to the entity still find it after it has been despawned
    /// and spawned again.
    pub(crate) fn pin(world: &mut World, entity: Entity) -> Arc<()> {
        let id = Self::ensure(world, entity);
        let all = world.resource_mut::<Self>().into_inner();
        if all.pins.len() > 2 * all.pin_count {
            all.pins.retain(|_, token| token.strong_count() > 0);
            for (_, id) in all.former.extract_if(|_, id| !all.pins.contains_key(id)) {
                all.entities.remove(&id);
            }
            all.pin_count = all.pins.len();
        }
        let pin = all.pins.entry(id).or_default();
        let token = pin.upgrade().unwrap_or_default();
        *pin = Arc::downgrade(&token);
        token
    }
}
