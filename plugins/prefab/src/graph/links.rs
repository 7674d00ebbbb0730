//! The bases that an entity names, and ways to change them that our own observers ignore.

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::CHILD_OF};

use super::{
    node::{Prefabs, node},
    receipt::Receipt,
};
use crate::components::{BLEND, IS_A, IsA, Mixins, Prefab};

/// What the hooks of `IsA` and `Mixins` and the rest of the crate tell each other.
#[derive(Resource, Default)]
pub(crate) struct Links {
    /// The entity that this crate is editing, which needs no reaction.
    pub(crate) quiet: Option<Entity>,
    /// Entities whose new bases have not been checked yet.
    pub(crate) pending: EntityHashSet,
    /// For entities whose `IsA` is still to come: the components that came only as requirements.
    pub(crate) implied: EntityHashMap<Vec<Receipt>>,
    /// A clone that is about to be filled, and what its original has in `implied`.
    pub(crate) implied_on_clone: Option<(Entity, Vec<ComponentId>)>,
    /// The latest clone that has the same parent as its original.
    pub(crate) duplicate: Option<Entity>,
}

/// Makes the next insert or removal of an entity's `IsA` or `Mixins` have no effect of its own.
#[inline]
pub(crate) fn hush(world: &mut World, entity: Entity) {
    world.resource_mut::<Links>().quiet = Some(entity);
}

/// Makes one insert or removal of `IsA` or `Mixins` that has no effect of its own.
pub(crate) fn quietly(world: &mut World, entity: Entity, edit: impl FnOnce(&mut EntityWorldMut)) {
    hush(world, entity);
    if let Ok(mut entity) = world.get_entity_mut(entity) {
        edit(&mut entity);
    }
    world.resource_mut::<Links>().quiet = None;
}

/// Points an entity at another prefab, and changes nothing else.
pub fn set_base(world: &mut World, entity: Entity, base: Entity) {
    quietly(world, entity, |entity| _ = entity.insert(IsA(base)));
}

/// Quietly leaves an entity with this `IsA` and these `Mixins`.
pub(crate) fn set_declared_bases(
    world: &mut World,
    entity: Entity,
    is_a: Option<IsA>,
    mixins: Option<Mixins>,
) {
    fn set<T: Component + PartialEq>(world: &mut World, entity: Entity, value: Option<T>) {
        if world.get::<T>(entity) != value.as_ref() {
            quietly(world, entity, |entity| {
                match value {
                    Some(value) => entity.insert(value),
                    None => entity.remove::<T>(),
                };
            });
        }
    }
    set(world, entity, is_a);
    set(world, entity, mixins);
}

/// The components that an entity has only as requirements, while it waits for its `IsA`.
pub(crate) fn implied_before_link(
    world: &World,
    entity: Entity,
) -> impl Iterator<Item = ComponentId> {
    let receipts = world
        .resource::<Links>()
        .implied
        .get(&entity)
        .into_iter()
        .flatten();
    (receipts.filter(move |it| it.is_untouched(world, entity))).map(|it| it.id)
}

/// Whether a command is still to link an entity to the bases that it has just been given.
pub fn is_pending(world: &World, entity: Entity) -> bool {
    world.resource::<Links>().pending.contains(&entity)
}

/// The bases that an entity names, in order of precedence.
pub(crate) fn declared_bases(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    let mixins = world.get::<Mixins>(entity).into_iter();
    let is_a = world.get::<IsA>(entity).map(|is_a| is_a.0);
    (is_a.into_iter()).chain(mixins.flat_map(|mixins| mixins.0.iter().copied()))
}

/// The prefab that an instance or instance part takes its shared values from.
#[inline]
pub fn base_of(world: &World, entity: Entity) -> Option<Entity> {
    let blend = BLEND.get(world, entity).map(|blend| blend.0);
    blend.or_else(|| IS_A.get(world, entity).map(|is_a| is_a.0))
}

/// Whether an entity is an instance of `prefab`, directly or through variants and mixins.
pub(crate) fn is_instance_of(world: &World, entity: Entity, prefab: Entity) -> bool {
    if node(world, entity).is_some() {
        return false;
    }
    let Some(base) = base_of(world, entity) else {
        return false;
    };
    let prefabs = world.get_resource::<Prefabs>();
    base == prefab || prefabs.is_some_and(|prefabs| prefabs.descends_from(base, prefab))
}

/// Whether an entity is a prefab, or is about to become one through its parent.
pub(crate) fn is_template(world: &World, entity: Entity) -> bool {
    world.get::<Prefab>(entity).is_some() || prefab_parent(world, entity).is_some()
}

pub(crate) fn prefab_parent(world: &World, entity: Entity) -> Option<Entity> {
    let parent = CHILD_OF.get(world, entity)?.parent();
    (parent != entity && node(world, parent).is_some()).then_some(parent)
}

/// Why `entity` cannot get one of `new_bases`, with the remedy.
pub(crate) fn fault_of(
    world: &World,
    entity: Entity,
    mut new_bases: impl Iterator<Item = Entity>,
) -> Option<String> {
    let users = core::cell::LazyCell::new(|| world.resource::<Prefabs>().users([entity]));
    new_bases.find_map(|base| {
        if !world.entities().contains_spawned(base) {
            return Some(format!(
                "its new base {base} does not exist. Spawn the prefab first, and keep it alive."
            ));
        }
        (base == entity || users.contains(&base)).then(|| {
            format!(
                "its new base {} is, inherits from or contains it. Move what the two have in \
                 common into a third prefab.",
                world.path(base),
            )
        })
    })
}
