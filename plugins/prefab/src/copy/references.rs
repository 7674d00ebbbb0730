//! Finds the entities that a prefab's component refers to, without copying it into an instance.

use core::cell::RefCell;

use bevy_ecs::{
    change_detection::Tick,
    component::ComponentId,
    entity::{EntityHashMap, EntityMapper},
    entity_disabling::Disabled,
    prelude::*,
    reflect::ReflectMapEntities,
};
use bevy_lineage_support::internal::changed_tick;
use bevy_reflect::Reflect;

use super::{
    Copiers, Remap, Source,
    compare::{clone_reflected, type_data},
    copy_all, copy_component, insert_row,
};

/// What [`probe_references`] has found in each prefab's components, and at which change tick.
#[derive(Resource, Default)]
pub(crate) struct Probed(pub(crate) EntityHashMap<Vec<Finding>>);

pub(crate) struct Finding {
    id: ComponentId,
    tick: Option<Tick>,
    entities: Vec<Entity>,
}

struct Collector(Vec<Entity>);

impl EntityMapper for Collector {
    fn get_mapped(&mut self, entity: Entity) -> Entity {
        self.0.push(entity);
        entity
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// Whether a type has room for an entity, or for a pointer to one.
pub fn may_refer(world: &World, id: ComponentId) -> bool {
    (world.components().get_info(id)).is_some_and(|info| {
        info.layout().size() > 0 && info.layout().align() >= align_of::<usize>()
    })
}

/// A clone of a value whose entities only `#[reflect(MapEntities)]` tells, with that mapping. Bevy's
/// cloner knows nothing of it.
pub(super) fn reflected_mapping(
    world: &World,
    id: ComponentId,
    holder: Entity,
) -> Option<(ReflectMapEntities, Box<dyn Reflect>)> {
    let mapping = type_data::<ReflectMapEntities>(world, id)?;
    let (mut value, mut known) = (clone_reflected(world, id, holder)?, Collector(Vec::new()));
    type_data::<ReflectComponent>(world, id)?.map_entities(&mut *value, &mut known);
    known.0.is_empty().then_some((mapping, value))
}

/// A clone of a reflected component, with its entities replaced.
pub(super) fn clone_mapped(
    world: &World,
    id: ComponentId,
    holder: Entity,
    mapper: &mut dyn EntityMapper,
) -> Option<Box<dyn Reflect>> {
    if let Some((mapping, mut value)) = reflected_mapping(world, id, holder) {
        mapping.map_entities(value.as_partial_reflect_mut(), mapper);
        return Some(value);
    }
    let mut value = clone_reflected(world, id, holder)?;
    if let Some(component) = type_data::<ReflectComponent>(world, id) {
        component.map_entities(&mut *value, mapper);
    }
    Some(value)
}

/// The entities in a value. `None` if only Bevy's cloner can tell, and it has not been asked.
pub fn references(world: &World, id: ComponentId, author: Entity) -> Option<Vec<Entity>> {
    let mut collector = Collector(Vec::new());
    if let Some((mapping, mut value)) = reflected_mapping(world, id, author) {
        mapping.map_entities(value.as_partial_reflect_mut(), &mut collector);
    } else if let Some(typed) = world.resource::<Copiers>().typed.get(&id) {
        (typed.push)(None, world, id, author, &mut collector);
    } else if let Some(component) = type_data::<ReflectComponent>(world, id)
        && let Some(mut value) = clone_reflected(world, id, author)
    {
        component.map_entities(&mut *value, &mut collector);
    } else {
        let findings = world.resource::<Probed>().0.get(&author)?;
        let wanted = (id, changed_tick(world, author, id));
        let finding = findings.iter().find(|it| (it.id, it.tick) == wanted)?;
        return Some(finding.entities.clone());
    }
    Some(collector.0)
}

/// The entities in a reflected value, unless it cannot be cloned.
pub fn entities_in(component: &ReflectComponent, value: &dyn Reflect) -> Option<Vec<Entity>> {
    let (mut value, mut collector) = (super::row::clone_reflected(value)?, Collector(Vec::new()));
    component.map_entities(&mut *value, &mut collector);
    Some(collector.0)
}

/// Replaces the entities in one of an entity's reflected components.
pub(crate) fn redirect(
    world: &mut World,
    entity: Entity,
    id: ComponentId,
    mapper: &mut dyn EntityMapper,
) {
    if type_data::<ReflectComponent>(world, id).is_some()
        && let Some(value) = clone_mapped(world, id, entity, mapper)
    {
        insert_row(world, entity, |row, world| {
            row.push_reflected(world, id, value)
        });
    }
}

impl Remap for EntityHashMap<Entity> {
    fn remap(&self, _: Entity, entity: Entity) -> Entity {
        self.get(&entity).copied().unwrap_or(entity)
    }
}

/// Replaces the entities in a component of any type that can be copied. Returns whether the
/// component had any of them.
pub(crate) fn retarget(
    world: &mut World,
    entity: Entity,
    id: ComponentId,
    targets: &mut EntityHashMap<Entity>,
) -> bool {
    if !may_refer(world, id) {
        return false;
    }
    if world.resource::<Copiers>().referring.contains(&id) {
        probe_references(world, id, entity);
    }
    let named = references(world, id, entity).unwrap_or_default();
    if !named.iter().any(|it| targets.contains_key(it)) {
        return false;
    }
    if type_data::<ReflectComponent>(world, id).is_some() {
        redirect(world, entity, id, targets);
    } else {
        // The cloner maps entities only on the way from one entity to another.
        let (source, carrier) = (Source::new(world, id, entity), world.spawn(Disabled).id());
        copy_all(world, carrier, &source, targets);
        copy_component(world, id, carrier, entity);
        _ = world.try_despawn(carrier);
    }
    true
}

/// Notes each entity, and keeps the copy's hooks away from it.
struct Decoy(Entity, RefCell<Vec<Entity>>);

impl Remap for Decoy {
    fn remap(&self, _: Entity, entity: Entity) -> Entity {
        self.1.borrow_mut().push(entity);
        self.0
    }
}

/// Makes [`references`] know a value that is not reflected. The cloner shows the entities in one
/// only while it copies it, so it copies it onto an entity that is despawned at once.
pub(crate) fn probe_references(world: &mut World, id: ComponentId, author: Entity) {
    if references(world, id, author).is_some() {
        return;
    }
    let Some(source) = Source::new(world, id, author) else {
        return;
    };
    let [copy, decoy] = [(); 2].map(|()| world.spawn(Disabled).id());
    let decoy = Decoy(decoy, RefCell::default());
    copy_all(world, copy, [&source], &decoy);
    for entity in [copy, decoy.0] {
        _ = world.try_despawn(entity);
    }
    let finding = Finding {
        id,
        tick: changed_tick(world, author, id),
        entities: decoy.1.into_inner(),
    };
    let mut probed = world.resource_mut::<Probed>();
    let findings = probed.0.entry(author).or_default();
    findings.retain(|old| old.id != id);
    findings.push(finding);
}
