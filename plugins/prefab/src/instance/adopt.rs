//! Instances that arrive complete: clones, and those loaded from a scene.

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashSet, EntityIndexSet},
    prelude::*,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use tracing::{error, warn};

use super::{
    bases::{label_of_instance, link, merged_base, set_blend},
    matching::match_parts,
    refresh::{Missing, sync_instance},
    spawn::{Ids, announce},
    stamp::{Stamp, base_of, in_own_tick, is_root, set_stamp, untouched_components},
    tags::{set_marker, set_tags},
};
use crate::{
    IsA, Prefab,
    components::InstanceRoot,
    copy::same_value,
    link::{Cloning, declared_bases, quietly},
    membership::{enroll, hold, is_template},
    plan::plan_for,
    registry::{Prefabs, node},
    resolve::{resolve, resolve_after},
};

/// A scene is inserted one component at a time, so its entities are dealt with when it is all there.
#[derive(Resource, Default)]
pub(crate) struct Loaded {
    entities: EntityIndexSet,
    /// Roots whose parts were still being cloned, or whose prefab was incomplete.
    pub(super) unannounced: EntityIndexSet,
    /// Roots whose prefab does not exist yet.
    waiting: EntityIndexSet,
    /// The prefabs' epoch at the last attempt to find those.
    tried_at: u64,
    /// Prefabs whose base is still loading.
    pub(crate) incomplete: EntityHashSet,
}

impl Loaded {
    pub(crate) fn push(&mut self, entity: Entity) {
        self.entities.insert(entity);
    }

    /// Whether an instance's `InstanceReady` is still to come.
    pub(crate) fn contains(&self, entity: Entity) -> bool {
        [&self.entities, &self.unannounced, &self.waiting]
            .iter()
            .any(|set| set.contains(&entity))
    }
}

/// Lets an entity that has all its own components see what its base shares.
pub(crate) fn adopt(world: &mut World, entity: Entity) {
    if let Some(base) = base_of(world, entity).filter(|&base| node(world, base).is_some())
        && !is_template(world, entity)
    {
        set_tags(world, entity, Some(base));
        set_marker(world, entity, Some(base));
    }
}

/// Adopts an entity, of whose components only `untouched` will follow a refresh.
fn adopt_with(world: &mut World, entity: Entity, untouched: impl IntoIterator<Item = ComponentId>) {
    if let Some(base) = merged_base(world, entity) {
        set_blend(world, entity, base);
    }
    adopt(world, entity);
    in_own_tick(world, |world| {
        let now = world.change_tick();
        set_stamp(world, entity, now, untouched);
    });
}

fn spawn_missing_parts(world: &mut World, root: Entity) {
    if let Some(stamp) = Stamp::of(world, root)
        && let Some(plan) = plan_for(world, stamp.base)
    {
        in_own_tick(world, |world| {
            sync_instance(world, root, &plan, stamp, &[], Missing::Spawn)
        });
    }
}

pub(crate) fn adopt_clone(
    world: &mut World,
    Cloning {
        source,
        target,
        linked,
    }: Cloning,
) {
    if is_template(world, target) {
        enroll(world, target);
        let held = node(world, source).into_iter().flat_map(|node| &node.held);
        let inherited: Vec<ComponentId> = held
            .filter(|held| held.is_untouched(world, source))
            .map(|held| held.id)
            .chain(untouched_if_instance(world, source))
            .collect();
        hold(world, target, &inherited);
        let parent = node(world, target).and_then(|node| node.parent);
        return resolve(world, core::iter::once(target).chain(parent));
    }

    adopt_with(world, target, untouched_if_instance(world, source));
    if !linked {
        spawn_missing_parts(world, target);
        announce(world, target);
    } else if is_root(world, target) {
        world.resource_mut::<Loaded>().unannounced.insert(target);
    }
}

fn untouched_if_instance(world: &World, entity: Entity) -> Vec<ComponentId> {
    match node(world, entity) {
        Some(_) => Vec::new(),
        None => untouched_components(world, entity),
    }
}

/// Makes instances of entities that have stopped being prefabs. Each comes with whether it was a
/// variant's copy of a part.
pub(crate) fn adopt_former_prefabs(world: &mut World, entities: &[(Entity, bool)]) {
    let child_of = Ids::new(world).child_of;
    let mut roots = Vec::new();
    for &(entity, generated) in entities {
        if declared_bases(world, entity).next().is_some() && !is_template(world, entity) {
            if !generated {
                let label = label_of_instance(world, entity);
                world.entity_mut(entity).insert(label);
                roots.push(entity);
            }
            adopt_with(world, entity, [child_of]);
        }
    }
    for root in roots {
        spawn_missing_parts(world, root);
        announce(world, root);
    }
}

pub(crate) fn finish_loading(world: &mut World) {
    if world.resource::<Loaded>().entities.is_empty() {
        return;
    }
    let loaded = core::mem::take(&mut world.resource_mut::<Loaded>().entities);
    let (prefabs, instances): (Vec<Entity>, Vec<Entity>) = (loaded.into_iter())
        .filter(|&entity| world.entities().contains_spawned(entity))
        .partition(|&entity| world.get::<Prefab>(entity).is_some());
    enroll_loaded(world, &prefabs);

    let child_of = Ids::new(world).child_of;
    let mut roots = Vec::new();
    for entity in instances {
        let is_whole_prefab = |base| node(world, base).is_some_and(|node| node.parent.is_none());
        if is_template(world, entity) {
            continue;
        } else if is_root(world, entity) {
            roots.push(entity);
        } else if declared_bases(world, entity).any(is_whole_prefab) {
            // The scene names a prefab, and does not hold an instance that was saved.
            link(world, entity, None, &[]);
            continue;
        }
        adopt_with(world, entity, [child_of]);
    }
    for root in roots {
        if !relink(world, root) {
            warn!(
                "{} shares nothing yet, because its prefab `{}` does not exist. Spawn a prefab of that name.",
                world.path(root),
                world.get::<InstanceRoot>(root).map_or("", |label| label.0),
            );
            world.resource_mut::<Loaded>().waiting.insert(root);
        }
    }
}

fn enroll_loaded(world: &mut World, prefabs: &[Entity]) {
    resolve_after(world, |world| {
        for &prefab in prefabs {
            let unknown = |&entity: &Entity| {
                world.get::<Prefab>(entity).is_some() && node(world, entity).is_none()
            };
            let top = ancestors(world, prefab).take_while(unknown).last();
            enroll(world, top.unwrap_or(prefab));
        }
    });
    // A saved variant does not say which of its values were only copies.
    for &prefab in prefabs {
        let Some(known) = node(world, prefab) else {
            continue;
        };
        let is_copy = |&id: &ComponentId| {
            let inherited = known
                .bases
                .iter()
                .find_map(|&base| node(world, base)?.value(id));
            inherited.is_some_and(|value| same_value(world, id, prefab, value.author))
        };
        let copies: Vec<ComponentId> = known
            .values
            .iter()
            .map(|value| value.id)
            .filter(is_copy)
            .collect();
        hold(world, prefab, &copies);
    }
    resolve(world, prefabs.iter().copied());
}

/// Finds the prefab of a loaded instance, and that of each part. Returns `false` if it has to wait.
fn relink(world: &mut World, root: Entity) -> bool {
    let Some(&InstanceRoot(label)) = world.get(root) else {
        return true;
    };
    if world
        .get::<IsA>(root)
        .is_some_and(|is_a| !world.entities().contains_spawned(is_a.0))
    {
        if label.is_empty() {
            error!(
                "{} shares nothing, because its prefab was not saved with it and had no name. Give \
                 the prefab a `Name`, or save it too.",
                world.path(root),
            );
            return true;
        }
        let Some(prefab) = prefab_named(world, label) else {
            return false;
        };
        set_base(world, root, prefab);
    }

    if let Some(plan) = merged_base(world, root).and_then(|(base, _)| plan_for(world, base)) {
        let ids = Ids::new(world);
        let entities = match_parts(world, root, &plan, true).entities;
        for (step, &entity) in entities
            .iter()
            .enumerate()
            .filter(|(_, entity)| **entity != Entity::PLACEHOLDER)
        {
            let recipe = plan.recipe(step);
            if step > 0 {
                set_base(world, entity, recipe.prefab);
            }
            let equal = recipe
                .copies
                .iter()
                .filter(|source| same_value(world, source.id, entity, source.author));
            let mut untouched: Vec<ComponentId> = equal
                .map(|source| source.id)
                .chain([ids.child_of])
                .collect();
            untouched.extend(
                (step > 0 && world.get::<Name>(entity) == recipe.name.as_ref()).then_some(ids.name),
            );
            adopt_with(world, entity, untouched);
        }
        if entities[1..]
            .iter()
            .all(|&part| part == Entity::PLACEHOLDER)
        {
            spawn_missing_parts(world, root);
        }
    }
    announce(world, root);
    true
}

/// Points an entity at another prefab, and changes nothing else.
pub fn set_base(world: &mut World, entity: Entity, base: Entity) {
    quietly(world, entity, |entity| {
        entity.insert(IsA(base));
    });
}

fn prefab_named(world: &World, name: &str) -> Option<Entity> {
    let tops = world
        .resource::<Prefabs>()
        .nodes
        .iter()
        .filter(|(_, node)| node.parent.is_none());
    let named = tops.map(|(&entity, _)| entity).filter(|&entity| {
        world
            .get::<Name>(entity)
            .is_some_and(|other| other.as_str() == name)
    });
    named.max_by_key(|entity| entity.index_u32())
}

/// Announces the clones that are complete by now, and links the instances whose prefab has come.
pub(crate) fn retry_waiting(world: &mut World) {
    let epoch = world.resource::<Prefabs>().epoch;
    let mut loaded = world.resource_mut::<Loaded>();
    let unannounced = core::mem::take(&mut loaded.unannounced);
    let waiting = match core::mem::replace(&mut loaded.tried_at, epoch) == epoch {
        true => EntityIndexSet::default(),
        false => core::mem::take(&mut loaded.waiting),
    };
    unannounced
        .into_iter()
        .for_each(|root| announce(world, root));
    for root in waiting {
        if !relink(world, root) {
            world.resource_mut::<Loaded>().waiting.insert(root);
        }
    }
}
