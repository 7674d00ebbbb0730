//! Gives a part a component, and reads it.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{children, subtree},
};
use bevy_lineage_prefab::internal::looks::PoseRules;
use bevy_lineage_prefab::{
    IsA, Prefab, PrefabEntityExt, PrefabWorldExt,
    internal::{
        Carrier, author_of,
        authoring::{claim_parts, claim_tree},
        base_of, component_on, is_folded, is_part, origin_of,
        overriding::{copy_component, insert_values, keep_part, type_data},
        parts_of,
        saving::note_given_in_place,
    },
};
use bevy_lineage_support::internal::type_path_of;
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use tracing::error;

use super::{
    Attached, Override, Overrides, Recent,
    attaching::give_entity,
    reach::{Target, above_every_part, check_few_parts, has_few_parts},
    waiting::{Needs, when_ready},
};
use crate::{
    finding::{Spot, has_swarm, locate_or_complain, parts_base},
    part_key::PartKey,
    placing::Agenda,
};

/// Whether a folded part can have its own value of a component.
pub fn is_overridable(world: &World, id: ComponentId) -> bool {
    #[cfg(feature = "looks")]
    if crate::look::is_overridable(world, id) {
        return true;
    }
    world.component_id::<Transform>() == Some(id)
}

/// Takes bundles apart.
#[derive(Resource, Default)]
struct Unpacker {
    /// Only an entity can be given a bundle. This one is out of the game's sight.
    scratch: World,
    /// By the type of a bundle: its components, if all can be overrides.
    known: HashMap<TypeId, Option<Arc<[ReflectComponent]>>>,
}

/// The components of a bundle if all can be overrides, and else the bundle.
fn unpack<B: Bundle>(world: &mut World, bundle: B) -> Result<Vec<Box<dyn Reflect>>, B> {
    let known = world
        .get_resource_or_init::<Unpacker>()
        .known
        .get(&TypeId::of::<B>())
        .cloned();
    let types = known.unwrap_or_else(|| {
        let ids = world.register_bundle::<B>().explicit_components().to_vec();
        let each = ids.iter().map(|&id| {
            type_data::<ReflectComponent>(world, id).filter(|_| is_overridable(world, id))
        });
        // A bundle without components may still do something to an entity.
        let types = each
            .collect::<Option<Arc<_>>>()
            .filter(|_| !ids.is_empty() || size_of::<B>() == 0);
        (world.resource_mut::<Unpacker>().known).insert(TypeId::of::<B>(), types.clone());
        types
    });
    let Some(types) = types else {
        return Err(bundle);
    };
    let scratch = &mut world.resource_mut::<Unpacker>().into_inner().scratch;
    let holder = scratch.spawn(bundle);
    let values = types
        .iter()
        .filter_map(|it| it.reflect(&holder)?.reflect_clone().ok())
        .collect();
    holder.despawn();
    scratch.clear_trackers();
    Ok(values)
}

pub(super) fn insert_at(world: &mut World, entity: Entity, path: &str, bundle: impl Bundle) {
    match unpack(world, bundle) {
        Ok(values) => when_ready(world, entity, path, Needs::default(), move |world, path| {
            insert_looks(world, entity, path, values);
        }),
        Err(bundle) => {
            let needs = Needs {
                tree: false,
                entities: !path.is_empty(),
            };
            when_ready(world, entity, path, needs, move |world, path| {
                insert_others(world, entity, path, bundle);
            });
        }
    }
}

fn insert_looks(
    world: &mut World,
    entity: Entity,
    path: &str,
    values: Vec<Box<dyn Reflect>>,
) -> Option<()> {
    let above = above_every_part(path);
    let spot = locate_or_complain(world, entity, above.unwrap_or(path))?;
    insert_looks_at(world, entity, &spot, above, values)
}

/// `above` is the path of the spot, if every part below that is meant.
pub(super) fn insert_looks_at(
    world: &mut World,
    entity: Entity,
    spot: &Spot,
    above: Option<&str>,
    values: Vec<Box<dyn Reflect>>,
) -> Option<()> {
    let first = target_at(world, spot)?;
    let is_entity = first.nodes.is_empty();
    // Below a part it is for the parts of today, which is all that can be said of a folded one.
    let is_lasting = above.is_some()
        && is_entity
        && (above == Some("") || !has_few_parts(world, first.base(world)));
    if above.is_some() && !is_lasting {
        check_few_parts(world, entity, first.base(world))?;
    }
    let key = if is_entity {
        PartKey::default()
    } else {
        spot.key(world)?
    };
    for value in values {
        let component = value.reflect_type_info().type_path_table();
        let new = Recent::share(world, (!is_lasting).then(|| key.clone()), value);
        let others = match above {
            Some(_) if is_lasting => {
                insert_everywhere(world, first.entity, &new, true);
                continue;
            }
            Some(_) => first.clone().every_part_for(world, component),
            None => {
                if is_entity {
                    give(world, first.entity, &new);
                } else {
                    note_if_moving(world, first.entity, new.value_type());
                    Overrides::add(world, first.entity, new.clone());
                    if new.value_type() == TypeId::of::<Transform>()
                        && let Some((rules, &node)) =
                            world.get_resource::<PoseRules>().zip(first.nodes.last())
                    {
                        (rules.after_placing)(world, first.entity, node);
                    }
                }
                first.primitives_for(world, component)
            }
        };
        give_each(world, others, &new);
    }
    Some(())
}

/// The part at a spot. A prefab, and an attachment, can be changed only on an entity.
pub(super) fn target_at(world: &mut World, spot: &Spot) -> Option<Target> {
    let is_whole = spot.attached_at.is_some() || world.get::<Prefab>(spot.entity).is_some();
    if is_whole {
        return entity_for(world, spot).map(Target::of);
    }
    Some(Target {
        entity: spot.entity,
        nodes: spot.nodes().to_vec(),
    })
}

fn give_each(world: &mut World, mut targets: Vec<Target>, new: &Override) {
    targets.sort_by_key(|it| (it.nodes.is_empty(), it.entity));
    for same in targets.chunk_by(|a, b| a.entity == b.entity && !b.nodes.is_empty()) {
        if same[0].nodes.is_empty() {
            give(world, same[0].entity, new);
            continue;
        }
        let each = same
            .iter()
            .filter_map(|it| new.moved_to(world, Some(it.key(world)?)))
            .collect();
        note_if_moving(world, same[0].entity, new.value_type());
        Overrides::add_each(world, same[0].entity, each);
    }
}

/// A part that moves may be a joint of a skin which another entity carries.
pub(super) fn note_if_moving(world: &mut World, carrier: Entity, type_id: TypeId) {
    if type_id == TypeId::of::<Transform>() && is_part(world, carrier) {
        Agenda::of(world).bent.push(carrier);
    }
}

/// Makes an override a real component of an entity.
pub(super) fn give(world: &mut World, entity: Entity, new: &Override) -> Option<()> {
    let id = match world.components().get_id(new.value_type()) {
        Some(id) => id,
        None => {
            let registry = world.resource::<AppTypeRegistry>().clone();
            let registry = registry.read();
            (registry.get_type_data::<ReflectComponent>(new.value_type())?)
                .register_component(world)
        }
    };
    #[cfg(feature = "looks")]
    if let Some(mesh) = new.mesh_for_material() {
        crate::compat::material::remove_other_materials(world, entity, mesh, id);
    }
    insert_values(world, entity, vec![(id, new.value().reflect_clone().ok()?)]);
    Some(())
}

/// Whether an override for every part is of use to one that is an entity.
pub(super) fn suits(world: &World, part: Entity, wildcard: &Override) -> bool {
    let part = Target::of(part);
    wildcard
        .mesh_for_material()
        .is_none_or(|mesh| part.has(world, mesh))
}

/// An entity, and those of its parts that are entities, parents first.
pub(crate) fn part_entities(world: &World, top: Entity) -> Vec<Entity> {
    let belongs = |it| it == top || is_part(world, it);
    let mut all = subtree(world, top, belongs);
    all.retain(|&it| belongs(it));
    all
}

/// The root is no part, but its mesh belongs to the look of the whole. So a material goes to it
/// too, if this `includes_top`.
pub(super) fn insert_everywhere(
    world: &mut World,
    top: Entity,
    new: &Override,
    includes_top: bool,
) {
    let is_prefab = world.get::<Prefab>(top).is_some();
    let all = match is_prefab {
        true if check_few_parts(world, top, Some(top)).is_some() => claim_tree(world, top),
        true => return,
        false => part_entities(world, top),
    };
    for entity in all {
        if (entity != top || (includes_top && new.mesh_for_material().is_some()))
            && suits(world, entity, new)
        {
            give(world, entity, new);
        }
        let keeps_it = entity == top
            || world.get::<Carrier>(entity).is_some()
            || world.get::<Overrides>(entity).is_some();
        if keeps_it && !is_prefab {
            Overrides::add(world, entity, new.clone());
        }
    }
}

/// The entity of a part, which is spawned if the part is folded, and is not folded again.
pub(super) fn entity_for(world: &mut World, spot: &Spot) -> Option<Entity> {
    if world.get::<Prefab>(spot.entity).is_some() {
        let origins = spot.trail.origins.iter();
        return origins.copied().try_fold(spot.entity, |parent, origin| {
            let part = parts_of(world, parent).find(|&it| origin_of(world, it) == origin)?;
            claim_parts(world, parent, &[part])[0]
        });
    } else if has_swarm(world, spot.entity) && !spot.nodes().is_empty() {
        error!(
            "The swarm on {} stays as it is, because the parts of its members cannot be entities. \
             Give them only a place and a look, or spawn instances.",
            world.path(spot.entity)
        );
        return None;
    }
    let origins = &spot.trail.origins;
    let Some(at) = spot.attached_at else {
        return keep_part(world, spot.entity, origins);
    };
    let holder = keep_part(world, spot.entity, &origins[..at])?;
    // One that its holder cannot carry has just got its entity.
    let prefab = spot.nodes()[at];
    let is_it =
        |&it: &Entity| world.get::<Attached>(it).is_some() && world.get(it) == Some(&IsA(prefab));
    let spawned = children(world, holder).iter().copied().find(is_it);
    let attachment = spawned.or_else(|| give_entity(world, holder, prefab))?;
    keep_part(world, attachment, &origins[at + 1..])
}

fn insert_others<B: Bundle>(world: &mut World, top: Entity, path: &str, bundle: B) -> Option<()> {
    let above = above_every_part(path);
    let spot = locate_or_complain(world, top, above.unwrap_or(path))?;
    if above.is_some() {
        let base = spot
            .nodes()
            .last()
            .copied()
            .or(parts_base(world, spot.entity));
        check_few_parts(world, top, base)?;
    }
    let part = entity_for(world, &spot)?;
    if above.is_none() {
        world.get_entity_mut(part).ok()?.insert(bundle);
        for id in world.register_bundle::<B>().explicit_components().to_vec() {
            note_given_in_place(world, part, id);
            pass_to_primitives(world, part, id);
        }
        return Some(());
    }
    let all = open_all(world, part);
    let (&first, others) = all[1..].split_first()?;
    world.get_entity_mut(first).ok()?.insert(bundle);
    for id in world.register_bundle::<B>().explicit_components().to_vec() {
        note_given_in_place(world, first, id);
        others
            .iter()
            .for_each(|&other| copy(world, id, first, other));
    }
    Some(())
}

fn pass_to_primitives(world: &mut World, entity: Entity, id: ComponentId) -> Option<()> {
    let component = type_path_of(world, id)?;
    for primitive in Target::of(entity).primitives_for(world, component) {
        let primitive = primitive.keep(world)?;
        copy(world, id, entity, primitive);
    }
    Some(())
}

/// An observer may have despawned either, or have taken the component away.
fn copy(world: &mut World, id: ComponentId, from: Entity, to: Entity) {
    if world.get_entity(from).is_ok_and(|it| it.contains_id(id)) && world.get_entity(to).is_ok() {
        note_given_in_place(world, to, id);
        copy_component(world, id, from, to);
    }
}

/// Gives each part an entity for good. `top` comes first.
fn open_all(world: &mut World, top: Entity) -> Vec<Entity> {
    if world.get::<Prefab>(top).is_some() {
        return claim_tree(world, top);
    }
    let (mut all, mut next) = (vec![top], 0);
    while let Some(&entity) = all.get(next) {
        next += 1;
        let base = base_of(world, entity).filter(|_| world.get::<Carrier>(entity).is_some());
        if base.is_some_and(|it| is_folded(world, it)) {
            world.entity_mut(entity).unfold();
        }
        // A part that stays in a folded instance cannot be unfolded by itself.
        for part in Vec::from_iter(base.into_iter().flat_map(|it| parts_of(world, it))) {
            keep_part(world, entity, &[origin_of(world, part)]);
        }
        keep_part(world, entity, &[]);
        let children = world.get::<Children>(entity).into_iter().flatten().copied();
        all.extend(children.filter(|&it| is_part(world, it)));
    }
    all
}

pub(super) fn get_at<'w, T: Component>(world: &'w World, spot: &Spot) -> Option<&'w T> {
    let Some(&node) = spot.nodes().last() else {
        return world
            .get_shared(spot.entity)
            .or_else(|| world.get(spot.entity));
    };
    let all = spot
        .attached_at
        .map_or(Overrides::of(world, spot.entity), |_| &[]);
    let has = |type_id| {
        (world.components().get_id(type_id)).is_some_and(|id| author_of(world, node, id).is_some())
    };
    let mut reaching = Overrides::reaching(all, &spot.trail.origins)
        .filter(|it| it.part().is_some() || it.mesh_for_material().is_none_or(has));
    let own = reaching.rfind(|it| it.get::<T>().is_some());
    match own {
        Some(own) => own.get(),
        None => {
            let id = world.component_id::<T>()?;
            component_on(world, author_of(world, node, id)?, id)
        }
    }
}
