//! Puts a prefab on a part of an instance.
//!
//! On a folded part, a prefab that is only a look is an [`Attachment`] among the overrides. Any
//! other is an instance with [`Attached`], and a child of its part.

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{ancestors, children, despawn_trees, inherit_disabling, subtree},
};
use bevy_lineage_prefab::{
    IsA, Prefab,
    internal::{
        Carrier,
        authoring::{claim_parts, depends_on, drop_parts, resolve_tree},
        carried_parts, is_part,
        looks::log_if_instanced,
        overriding::{is_attachment, is_preview, keep_part, release_part},
        parts_of,
    },
};
use bevy_lineage_support::internal::TableRef;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use tracing::error;

use super::{
    Override, Overrides, Recent,
    editing::entity_for,
    waiting::{Needs, when_ready},
};
use crate::{
    facts::Facts,
    finding::{Spot, has_swarm, locate_or_complain, parts_base},
    part_key::PartKey,
};

/// Marks what [`attach_at`](crate::PartEntityExt::attach_at) has put on its parent. A skin at or
/// below it follows the wearer's bones of the same names.
///
/// Put it on a part of a prefab for something that all instances wear until they get another.
#[derive(Component, Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Component, Default, Clone, Debug, PartialEq)]
#[component(on_add = crate::placing::note_attached)]
#[type_path = "bevy_lineage"]
pub struct Attached;

/// As an override: the prefab on a folded part. With `Entity::PLACEHOLDER`, the part only goes
/// without what its prefab attaches there. No entity has it.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq, Eq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct Attachment(pub Entity);

/// The prefabs that may be attached without entities, each with what was known of it then.
#[derive(Resource, Default)]
pub(crate) struct FoldedAttachments(pub(super) EntityHashMap<Facts>);

fn holders(world: &World, prefab: Entity) -> impl Iterator<Item = (Entity, &Override)> {
    let is_known =
        (world.get_resource::<FoldedAttachments>()).is_some_and(|it| it.0.contains_key(&prefab));
    let tables = TableRef::having::<Overrides>(world).filter(move |_| is_known);
    let rows = tables.flat_map(|it| {
        it.entities()
            .iter()
            .zip(it.column::<Overrides>().unwrap_or_default())
    });
    let entries = rows.flat_map(|(&entity, all)| all.iter().map(move |it| (entity, it)));
    entries.filter(move |(_, it)| it.attached_prefab() == Some(prefab))
}

/// Whether a prefab is on some folded part.
pub(super) fn is_attached(world: &World, prefab: Entity) -> bool {
    holders(world, prefab).next().is_some()
}

pub(super) fn carriers_of(world: &World, prefab: Entity) -> Vec<Entity> {
    holders(world, prefab).map(|it| it.0).collect()
}

/// Takes a prefab off all folded parts. If it `wants_holders`, it returns those as entities.
pub(crate) fn detach_all(world: &mut World, prefab: Entity, wants_holders: bool) -> Vec<Entity> {
    let all: Vec<_> = holders(world, prefab)
        .map(|(at, it)| (at, it.clone()))
        .collect();
    world.resource_mut::<FoldedAttachments>().0.remove(&prefab);
    // Keeping one part may move the overrides of others to another entity.
    for (carrier, entry) in &all {
        entry
            .part()
            .and_then(|key| attach(world, (*carrier, key), None));
    }
    let keep =
        |(carrier, entry): (Entity, Override)| keep_part(world, carrier, entry.part()?.origins());
    (all.into_iter().filter(|_| wants_holders).filter_map(keep)).collect()
}

pub(super) fn attach_at(world: &mut World, entity: Entity, path: &str, prefab: Option<Entity>) {
    when_ready(world, entity, path, Needs::default(), move |world, path| {
        attach_now(world, entity, path, prefab);
    });
}

fn attach_now(world: &mut World, entity: Entity, path: &str, prefab: Option<Entity>) -> Option<()> {
    if let Some(prefab) = prefab.filter(|&it| world.get::<Prefab>(it).is_none()) {
        error!(
            "Nothing is attached to {}, because {} is no prefab. Give `attach_at` an entity with \
             `Prefab`, or make this one a child with a `Socket`.",
            world.path(entity),
            world.path(prefab),
        );
        return None;
    }
    let spot = locate_or_complain(world, entity, path)?;
    attach_spot(world, entity, spot, prefab)
}

pub(super) fn attach_spot(
    world: &mut World,
    entity: Entity,
    spot: Spot,
    prefab: Option<Entity>,
) -> Option<()> {
    if world.get::<Prefab>(entity).is_some() {
        let top = ancestors(world, entity).last().unwrap_or(entity);
        if let Some(prefab) = prefab.filter(|&it| it == top || depends_on(world, it, top)) {
            error!(
                "{} is not attached to {}, because that would then contain itself.",
                world.path(prefab),
                world.path(entity),
            );
            return None;
        }
        let part = entity_for(world, &spot)?;
        attach_to_prefab(world, part, prefab);
        return Some(());
    }
    let spot = match spot.attached_at {
        Some(_) => Spot::of(entity_for(world, &spot)?),
        None => spot,
    };
    let key = spot.key(world)?;
    attach(world, (spot.entity, &key), prefab)?;
    if prefab.is_none() && key.origins().is_empty() {
        release_part(world, spot.entity);
    }
    Some(())
}

fn attach_to_prefab(world: &mut World, part: Entity, prefab: Option<Entity>) {
    let old: Vec<Entity> = parts_of(world, part)
        .filter(|&it| is_attachment(world, it))
        .collect();
    let old: Vec<Entity> = claim_parts(world, part, &old)
        .into_iter()
        .flatten()
        .collect();
    drop_parts(world, &old);
    if let Some(prefab) = prefab {
        spawn(world, part, prefab);
    }
}

fn spawn(world: &mut World, holder: Entity, prefab: Entity) -> Entity {
    let own = (IsA(prefab), Attached, ChildOf(holder));
    let attachment = match world.get::<Name>(prefab).cloned() {
        Some(name) => world.spawn((own, name)).id(),
        None => world.spawn(own).id(),
    };
    if world.get::<Prefab>(holder).is_none() && world.get_entity(attachment).is_ok() {
        let tree = subtree(world, attachment, |_| true);
        tree.into_iter().for_each(|it| inherit_disabling(world, it));
        // What a folded root lays over its parts has to reach it.
        log_if_instanced(&mut world.into(), holder);
    }
    attachment
}

/// Whether an entity can show a prefab on one of its parts, or on itself, with no entity for that.
pub(super) fn can_carry(world: &World, carrier: Entity, prefab: Entity) -> bool {
    let Some(base) = parts_base(world, carrier) else {
        return false;
    };
    // Neither has entities for parts, so each shows the look of any prefab.
    if has_swarm(world, carrier) || is_preview(world, base) {
        return true;
    }
    let attached = Facts::of(world, prefab);
    world.get::<Carrier>(carrier).is_some()
        && attached.folds_whole
        && attached.is_small
        && Facts::of(world, base).is_small
        // The bones of a part's wearer are not all below that part.
        && !(attached.has_skin && is_part(world, carrier))
}

/// Whether the prefab of an entity, or of its folded part, has an attachment that is folded.
fn has_folded_part_attached(world: &World, carrier: Entity, key: &PartKey) -> Option<bool> {
    let base = parts_base(world, carrier)?;
    let is_attached = |it| is_attachment(world, it);
    Some(
        match (
            key.nodes(world, base)?.last(),
            world.get::<Carrier>(carrier),
        ) {
            (Some(&node), _) => parts_of(world, node).any(is_attached),
            (None, Some(exceptions)) => carried_parts(world, base, exceptions).any(is_attached),
            (None, None) => has_swarm(world, carrier) && parts_of(world, base).any(is_attached),
        },
    )
}

/// Puts a prefab, or nothing, on an entity or on a part that it carries.
pub(super) fn attach(
    world: &mut World,
    (entity, key): (Entity, &PartKey),
    prefab: Option<Entity>,
) -> Option<()> {
    world.get_entity(entity).ok()?;
    if key.origins().is_empty() {
        let mut old = children(world, entity).to_vec();
        old.retain(|&it| world.get::<Attached>(it).is_some());
        despawn_trees(world, &old);
    }
    if let Some(prefab) = prefab {
        if !world
            .resource::<FoldedAttachments>()
            .0
            .contains_key(&prefab)
        {
            resolve_tree(world, prefab);
        }
        if can_carry(world, entity, prefab) {
            note_folded(world, prefab);
            let new = Recent::share(world, Some(key.clone()), Box::new(Attachment(prefab)));
            Overrides::add(world, entity, new);
        } else {
            clear(world, entity, key);
            // One that can be folded must not hold back a later `fold()`.
            let is_at_hand = key.origins().is_empty()
                && world.get::<Carrier>(entity).is_none()
                && Facts::of(world, prefab).folds_whole;
            let holder = if is_at_hand {
                entity
            } else {
                keep_part(world, entity, key.origins())?
            };
            give_entity(world, holder, prefab);
        }
        return Some(());
    }
    clear(world, entity, key);
    Some(())
}

pub(super) fn note_folded(world: &mut World, prefab: Entity) {
    if !world
        .resource::<FoldedAttachments>()
        .0
        .contains_key(&prefab)
    {
        let facts = Facts::of(world, prefab);
        world
            .resource_mut::<FoldedAttachments>()
            .0
            .insert(prefab, facts);
    }
}

/// Leaves a part without a folded attachment, be it the instance's or its prefab's.
fn clear(world: &mut World, entity: Entity, key: &PartKey) {
    if has_folded_part_attached(world, entity, key) == Some(true) {
        let none = Recent::share(
            world,
            Some(key.clone()),
            Box::new(Attachment(Entity::PLACEHOLDER)),
        );
        Overrides::add(world, entity, none);
    } else {
        let is_there = |it: &Override| it.part().is_some_and(|it| it.origins() == key.origins());
        Overrides::retain(world, entity, |it| {
            !(it.get::<Attachment>().is_some() && is_there(it))
        });
    }
}

/// Attaches a prefab to an entity as a child, in place of a folded attachment.
pub(super) fn give_entity(world: &mut World, holder: Entity, prefab: Entity) -> Option<Entity> {
    world.get::<Prefab>(prefab)?;
    world.get_entity(holder).ok()?;
    clear(world, holder, &PartKey::default());
    Some(spawn(world, holder, prefab))
}

pub(super) fn attached_at(world: &World, spot: &Spot) -> Option<Entity> {
    let prefab_of = |it| Some(world.get::<IsA>(it)?.0);
    let mut own = Overrides::reaching(Overrides::of(world, spot.entity), &spot.trail.origins)
        .filter(|it| it.get::<Attachment>().is_some() && spot.attached_at.is_none());
    let children = children(world, spot.entity)
        .iter()
        .filter(|_| spot.nodes().is_empty());
    let child = children
        .copied()
        .find(|&it| world.get::<Attached>(it).is_some());
    let mut attached = match (child, own.next(), spot.nodes().last()) {
        (Some(child), ..) => prefab_of(child)?,
        (_, Some(own), _) => return own.attached_prefab(),
        (.., Some(&node)) => parts_of(world, node).find(|&it| is_attachment(world, it))?,
        _ => {
            let (base, carrier) = (parts_base(world, spot.entity)?, world.get(spot.entity)?);
            carried_parts(world, base, carrier).find(|&it| is_attachment(world, it))?
        }
    };
    // A prefab's attachment is a part of it, which nests the prefab that is meant.
    while world.get::<ChildOf>(attached).is_some()
        && let Some(base) = prefab_of(attached)
    {
        attached = base;
    }
    Some(attached)
}
