//! Keeps the hooks and observers of a game from undoing a load.
//!
//! They ran before the save too, so what they did is in it. One that gives `Mana(100)` must not
//! refill a saved `Mana(7)`, and one that spawns a gun must not put a second beside the saved gun.

use core::any::TypeId;

use bevy_camera::visibility::Visibility;
use bevy_ecs::{archetype::ArchetypeId, component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::Statement;
use bevy_lineage_hierarchy::internal::{children, despawn_trees};
use bevy_lineage_prefab::{
    IsA,
    internal::{base_of, is_part},
};
use bevy_lineage_support::internal::{is_bevys_path, is_engine_owned, is_insert_watched};
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;

use super::{Loading, changes::Target, values::author_for};
use crate::document::{Entry, List};

#[derive(Default)]
pub(super) struct SideEffects {
    /// Whether one of the game's components in an archetype has a hook or an observer.
    is_watched: HashMap<ArchetypeId, bool>,
    /// By parent: the children that are neither parts nor entries, and that no entry has taken over.
    strangers: EntityHashMap<Vec<Entity>>,
}

fn is_games(world: &World, id: ComponentId) -> bool {
    (world.components().get_info(id))
        .is_some_and(|it| it.type_id().is_some() && !is_bevys_path(&it.name()))
}

/// Whether a child that a hook has spawned is the one that was saved with this name and base.
/// `shares` tells whether the saved one has a component, which is all that is left to go by if it
/// has neither.
fn is_twin(
    world: &World,
    child: Entity,
    (name, base): (Option<&str>, Option<Entity>),
    shares: impl Fn(TypeId) -> bool,
) -> bool {
    let usual = [TypeId::of::<Transform>(), TypeId::of::<Visibility>()];
    let has_common_type = || {
        let infos = world.inspect_entity(child).into_iter().flatten();
        (infos.filter_map(|it| it.type_id())).any(|it| !usual.contains(&it) && shares(it))
    };
    world.entities().contains_spawned(child)
        && world.get::<Name>(child).map(Name::as_str) == name
        && world.get::<IsA>(child).map(|it| it.0) == base
        && (name.is_some() || base.is_some() || has_common_type())
}

impl SideEffects {
    pub(super) fn may_reach(&mut self, world: &World, entity: Entity) -> bool {
        world.get_entity(entity).is_ok_and(|entity| {
            let (archetype, known) = (entity.archetype(), &mut self.is_watched);
            *known.entry(archetype.id()).or_insert_with(|| {
                (archetype.iter_components())
                    .any(|id| is_insert_watched(world, id) && is_games(world, id))
            })
        })
    }

    /// The child that a hook of `parent` has spawned in place of an entry, which takes it over.
    pub(super) fn take_twin(
        &mut self,
        world: &World,
        parent: Entity,
        entry: &Entry,
        base: Option<Entity>,
    ) -> Option<Entity> {
        // This is asked before the first entry is attached to the parent.
        let strangers = self.strangers.entry(parent).or_insert_with(|| {
            let all = children(world, parent).iter().copied();
            all.filter(|&it| !is_part(world, it)).collect()
        });
        let name = (entry.changes.other.as_ref()).and_then(|it| it.name.as_ref()?.as_deref());
        let shares = |type_id| {
            (entry.changes.components.iter()).any(|it| it.1.component.info.type_id() == type_id)
        };
        let index = (strangers.iter()).position(|&it| is_twin(world, it, (name, base), shares))?;
        Some(strangers.remove(index))
    }
}

/// What an entity has before it gets a component that was postponed, and that has hooks.
pub(super) struct Before {
    entity: Entity,
    children: usize,
    values: Vec<(ReflectComponent, Box<dyn Reflect>)>,
}

impl Before {
    pub(super) fn of(world: &mut World, entity: Entity, statement: &Statement) -> Option<Self> {
        let id = statement.component.reflect.register_component(world);
        let is_relationship = world
            .components()
            .get_info(id)?
            .relationship_accessor()
            .is_some();
        (!is_relationship && is_insert_watched(world, id) && is_games(world, id)).then_some(())?;
        let (registry, found) = (
            world.resource::<AppTypeRegistry>().read(),
            world.entity(entity),
        );
        let infos = world.inspect_entity(entity).ok()?;
        let values = infos
            .filter(|it| it.mutable() && it.id() != id && !is_engine_owned(it))
            .filter_map(|info| {
                let component = registry.get_type_data::<ReflectComponent>(info.type_id()?)?;
                Some((
                    component.clone(),
                    component.reflect(found)?.reflect_clone().ok()?,
                ))
            });
        Some(Self {
            entity,
            children: children(world, entity).len(),
            values: values.collect(),
        })
    }

    pub(super) fn restore(self, world: &mut World) {
        despawn_twins(world, self.entity, self.children);
        for (component, value) in self.values {
            put_back(world, self.entity, &component, value);
        }
    }
}

/// Writes in place, so that no hook runs a second time. A value that is right but for the fields that
/// reflection does not see stays, since those are for the hooks to fill in.
fn put_back(
    world: &mut World,
    entity: Entity,
    component: &ReflectComponent,
    value: Box<dyn Reflect>,
) -> Option<()> {
    let mut own = component.reflect_mut(world.get_entity_mut(entity).ok()?)?;
    (own.reflect_partial_eq(value.as_partial_reflect()) == Some(false))
        .then(|| own.set(value).ok())?
}

/// Despawns the children from the index `first` on that a hook has spawned a second time.
fn despawn_twins(world: &mut World, parent: Entity, first: usize) {
    let all = children(world, parent);
    let (old, new) = all.split_at(first.min(all.len()));
    let has_twin = |&child: &Entity| {
        old.iter()
            .filter_map(|&it| world.get_entity(it).ok())
            .any(|old| {
                let key = (
                    old.get::<Name>().map(Name::as_str),
                    old.get::<IsA>().map(|it| it.0),
                );
                let is_games = |it| {
                    world
                        .components()
                        .get_id(it)
                        .is_some_and(|id| is_games(world, id))
                };
                is_twin(world, child, key, |it| {
                    old.contains_type_id(it) && is_games(it)
                })
            })
    };
    let twins = Vec::from_iter(new.iter().copied().filter(has_twin));
    despawn_trees(world, &twins);
}

impl Loading<'_> {
    /// Gives components their stated values again.
    pub(super) fn restate(
        &mut self,
        world: &mut World,
        target: Target,
        statements: &[(List, Statement)],
    ) {
        if statements.is_empty() || !self.side_effects.may_reach(world, target.entity) {
            return;
        }
        for (list, statement) in statements {
            self.restate_one(world, target, (*list, statement));
        }
    }

    fn restate_one(
        &mut self,
        world: &mut World,
        target: Target,
        stated: (List, &Statement),
    ) -> Option<()> {
        let (statement, reflect) = (stated.1, &stated.1.component.reflect);
        let id = reflect.register_component(world);
        world
            .components()
            .get_info(id)
            .filter(|it| it.mutable() && stated.0 != List::Inherited)?;
        let author = author_for(world, stated, id, base_of(world, target.entity));
        let holder = author.map(|it| {
            if self.needs_own_copy(world, statement, id, it) {
                target.entity
            } else {
                it
            }
        });
        let value = self.evaluate(world, statement, holder, target.root)?;
        put_back(world, target.entity, reflect, value)
    }
}
