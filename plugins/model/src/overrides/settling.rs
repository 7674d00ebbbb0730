//! Moves overrides to the parts that have become entities, and takes them back when those fold.

use bevy_ecs::{component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_hierarchy::internal::{children, despawn_trees, name_of};
use bevy_lineage_prefab::{
    InstanceRoot, IsA, Prefab,
    internal::{
        Carrier, base_of, is_part,
        nearby::can_keep,
        overriding::{
            OverrideRules, awaits_prefab, has_lost_attachment, is_whole, origin_in_place,
            own_components, type_data, when_idle,
        },
    },
};

use super::{
    Attached, Attachment, Override, Overrides, Recent,
    attaching::{FoldedAttachments, attach, can_carry, detach_all, is_attached, note_folded},
    editing::{give, is_overridable, part_entities, suits},
    itself,
};
use crate::{
    facts::Facts,
    finding::{has_swarm, parts_base},
    part_key::PartKey,
    placing::{Agenda, Derived},
};

pub(crate) fn install(world: &mut World) {
    world.init_resource::<Recent>();
    world.register_component::<Attachment>();
    world.init_resource::<FoldedAttachments>();
    let derived = world
        .register_bundle::<Derived>()
        .explicit_components()
        .try_into();
    let rules = OverrideRules {
        derived: derived.expect("the rules have room for each"),
        overrides: world.register_component::<Overrides>(),
        attached: world.register_component::<Attached>(),
        settle,
        takes_component,
        lacks_component,
        takes_child,
        take_back,
        mark_attached: |world, entity| {
            _ = world
                .get_entity_mut(entity)
                .map(|mut it| _ = it.insert(Attached))
        },
        is_attached,
        detach_all,
    };
    world.insert_resource(rules);
}

/// The overrides for every part that reach an entity from above, the nearest first. The entities
/// in `new` count as parts.
pub(super) fn wildcards_above(world: &World, mut entity: Entity, new: &[Entity]) -> Vec<Override> {
    let mut found: Vec<Override> = Vec::new();
    while (is_part(world, entity) || new.contains(&entity))
        && let Some(child_of) = world.get::<ChildOf>(entity)
    {
        entity = child_of.parent();
        for wildcard in Overrides::of(world, entity)
            .iter()
            .take_while(|it| it.part().is_none())
        {
            if !found.iter().any(|it| it.displaces(wildcard)) {
                found.push(wildcard.clone());
            }
        }
    }
    found
}

/// `entities` come parents first.
pub(super) fn settle(world: &mut World, entities: &[Entity], new: &[Entity]) {
    let new_ones: EntityHashSet = new.iter().copied().collect();
    for &entity in entities {
        let (is_new, is_carrier) = (
            new_ones.contains(&entity),
            world.get::<Carrier>(entity).is_some(),
        );
        if !is_new && !is_carrier {
            continue;
        }
        for wildcard in wildcards_above(world, entity, new) {
            if is_new && suits(world, entity, &wildcard) {
                give(world, entity, &wildcard);
            }
            let own = Overrides::of(world, entity);
            if is_carrier
                && !own
                    .iter()
                    .any(|it| it.part().is_none() && it.displaces(&wildcard))
            {
                Overrides::set(
                    world,
                    entity,
                    [wildcard].into_iter().chain(own.to_vec()).collect(),
                );
            }
        }
    }
    for &entity in entities {
        if world.get::<Overrides>(entity).is_some() && !awaits_prefab(world, entity) {
            hand_down(world, entity);
        }
    }
    if let [root, _, ..] = entities {
        Agenda::of(world).bent.push(*root);
    }
}

/// Where an override belongs by now.
enum Home {
    /// The entity still carries its part, which has this key.
    Here(PartKey),
    /// With the key from that child.
    Child(Entity, PartKey),
    /// Its part has gone.
    Nowhere,
}

fn home_of(world: &World, entity: Entity, key: &PartKey) -> Home {
    let children = children(world, entity);
    let Some((name, nth)) = key.names().first() else {
        return Home::Here(key.clone());
    };
    let Some(base) = parts_base(world, entity) else {
        // Its prefab has gone, and has left plain entities.
        let child = children
            .iter()
            .filter(|&&it| name_of(world, it) == name)
            .nth(*nth);
        return child.map_or(Home::Nowhere, |&it| Home::Child(it, key.after_first()));
    };
    let Some(key) = key
        .nodes(world, base)
        .map(|it| PartKey::of(world, base, &it))
    else {
        return Home::Nowhere;
    };
    let first = key.origins()[0];
    if has_swarm(world, entity)
        || world
            .get::<Carrier>(entity)
            .is_some_and(|it| it.carries(first))
    {
        return Home::Here(key);
    }
    let child = children
        .iter()
        .find(|&&it| origin_in_place(world, it) == Some(first));
    child.map_or(Home::Nowhere, |&it| Home::Child(it, key.after_first()))
}

/// Leaves an entity with only the overrides that are its to keep.
pub(super) fn hand_down(world: &mut World, entity: Entity) {
    let (mut kept, mut leaving) = (Vec::new(), Vec::new());
    for entry in Overrides::of(world, entity).to_vec() {
        match entry.part().map(|key| home_of(world, entity, key)) {
            None => kept.push(entry),
            Some(Home::Here(key)) if Some(&key) == entry.part() => kept.push(entry),
            Some(Home::Here(key)) => kept.extend(entry.moved_to(world, Some(key))),
            Some(Home::Child(child, key)) => leaving.push((child, key, entry)),
            Some(Home::Nowhere) => {}
        }
    }
    let is_carrier = world.get::<Carrier>(entity).is_some() || has_swarm(world, entity);
    let attachments = kept.iter().filter(|it| it.get::<Attachment>().is_some());
    let attachments: Vec<Override> = attachments.cloned().collect();
    Overrides::set(world, entity, kept);
    for entry in attachments {
        let prefab = entry.attached_prefab();
        let has_child = entry.part() == itself().as_ref()
            && (children(world, entity).iter())
                .any(|&it| is_part(world, it) && world.get::<Attached>(it).is_some());
        if is_carrier && !has_child && prefab.is_none_or(|it| can_carry(world, entity, it)) {
            prefab.into_iter().for_each(|it| note_folded(world, it));
        } else {
            when_idle(world, move |world| attach_anew(world, entity, &entry));
        }
    }
    for (child, key, entry) in leaving {
        if key.origins().is_empty() && entry.get::<Attachment>().is_none() {
            give(world, child, &entry);
        } else if let Some(entry) = entry.moved_to(world, Some(key)) {
            Overrides::add(world, child, entry);
        }
    }
}

/// For an attachment that may need an entity now, or has to displace one.
fn attach_anew(world: &mut World, entity: Entity, entry: &Override) {
    // It has moved on if its part has got an entity meanwhile.
    if let Some(key) = entry
        .part()
        .filter(|_| Overrides::of(world, entity).contains(entry))
    {
        let prefab = entry
            .attached_prefab()
            .filter(|&it| world.get::<Prefab>(it).is_some());
        attach(world, (entity, key), prefab);
    }
}

fn can_override(world: &World, part: Entity, id: ComponentId) -> bool {
    is_overridable(world, id)
        || (world.component_id::<Overrides>() != Some(id) && can_keep(world, part, id))
}

fn takes_component(world: &World, part: Entity, id: ComponentId) -> bool {
    if world.component_id::<Overrides>() != Some(id) {
        return can_override(world, part, id) && type_data::<ReflectComponent>(world, id).is_some();
    }
    // An entity has no way to say "every part below this one" of a part that it carries.
    let above = wildcards_above(world, part, &[]);
    let mut own = Overrides::of(world, part).iter();
    own.all(|it| it.part().is_some() || above.contains(it))
}

fn lacks_component(world: &World, part: Entity) -> Option<ComponentId> {
    let wildcards = wildcards_above(world, part, &[]);
    let given = wildcards.iter().filter(|it| suits(world, part, it));
    let mut ids = given.filter_map(|it| world.components().get_id(it.value_type()));
    ids.find(|&id| !world.entity(part).contains_id(id))
}

fn takes_child(world: &World, child: Entity) -> bool {
    let given = [
        world.component_id::<IsA>(),
        world.component_id::<InstanceRoot>(),
        world.component_id::<ChildOf>(),
        world.component_id::<Attached>(),
    ];
    world.get::<Attached>(child).is_some()
        && !is_part(world, child)
        && base_of(world, child).is_some_and(|it| Facts::of(world, it).folds_whole)
        && own_components(world, child)
            .into_iter()
            .all(|id| given.contains(&Some(id)))
        && is_whole(world, child)
}

/// `folding` are the parts below `top` that are about to lose their entities, parents first.
fn take_back(world: &mut World, top: Entity, folding: &[Entity]) {
    let going: EntityHashSet = folding.iter().copied().collect();
    for part in part_entities(world, top) {
        let mut taken = take_attachment(world, part, going.contains(&part));
        let (mut carrier, mut nodes) = (part, Vec::new());
        while going.contains(&carrier)
            && let Some((base, child_of)) =
                base_of(world, carrier).zip(world.get::<ChildOf>(carrier))
        {
            nodes.insert(0, base);
            carrier = child_of.parent();
        }
        if carrier != part {
            taken.extend(own_values(world, part));
        }
        let Some(base) = base_of(world, carrier).filter(|_| !taken.is_empty()) else {
            continue;
        };
        let key = PartKey::of(world, base, &nodes);
        for entry in taken {
            let key = entry.part().map(|rest| key.followed_by(rest));
            if let Some(entry) = entry.moved_to(world, key) {
                Overrides::add(world, carrier, entry);
            }
        }
    }
}

/// Despawns the attachment of a part if that can be folded, and returns the override for it.
fn take_attachment(world: &mut World, part: Entity, is_folding: bool) -> Vec<Override> {
    let child = children(world, part)
        .iter()
        .copied()
        .find(|&it| takes_child(world, it));
    let prefab = child.and_then(|it| base_of(world, it));
    despawn_trees(world, child.as_slice());
    let none = (is_folding || prefab.is_none()) && has_lost_attachment(world, part);
    let has_other = children(world, part)
        .iter()
        .any(|&it| world.get::<Attached>(it).is_some());
    let value = prefab.or((none && !has_other).then_some(Entity::PLACEHOLDER));
    Vec::from_iter(value.map(|it| Override::new(itself(), Box::new(Attachment(it)))))
}

/// What a part that is about to be folded has of its own, each with the key from that part.
fn own_values(world: &World, part: Entity) -> Vec<Override> {
    let wildcards = wildcards_above(world, part, &[]);
    let mut ids = own_components(world, part);
    // A value that equals the prefab's still differs from what every other part has.
    ids.extend(
        wildcards
            .iter()
            .filter_map(|it| world.components().get_id(it.value_type())),
    );
    ids.sort_unstable();
    ids.dedup();
    let own = ids
        .into_iter()
        .filter(|&id| can_override(world, part, id))
        .filter_map(|id| {
            let value = type_data::<ReflectComponent>(world, id)?.reflect(world.entity(part))?;
            let is_common = wildcards.iter().any(|it| it.has_value(value));
            (!is_common).then(|| Some(Override::new(itself(), value.reflect_clone().ok()?)))?
        });
    let below = Overrides::of(world, part)
        .iter()
        .filter(|it| it.part().is_some());
    own.chain(below.cloned()).collect()
}
