//! Spawning and inserting components whose types are known only at run time, as loading a save
//! does.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_reflect::Reflect;

use super::{
    ownership::{Stamp, note_given},
    plan::{Openings, plan_with},
    setting_up::SettingUp,
    spawn::{Given, spawn_given},
    sync::{Missing, sync_instance},
    underway::hand_out,
};
use crate::{
    components::{IsA, Mixins},
    copy::{Row, insert_row},
    graph::is_folded,
    policy::Directive,
};

/// Components for one entity, each of another type.
#[derive(Default)]
pub struct Values {
    /// Its `ChildOf`.
    pub parent: Option<Entity>,
    /// Its `Mixins`, unless this is empty.
    pub mixins: Vec<Entity>,
    /// The others.
    pub components: Vec<(ComponentId, Box<dyn Reflect>)>,
}

impl Given for Values {
    fn ids(&self, world: &mut World) -> [Vec<ComponentId>; 2] {
        let mut own: Vec<ComponentId> = self.components.iter().map(|&(id, _)| id).collect();
        own.extend(self.parent.map(|_| world.register_component::<ChildOf>()));
        own.extend((!self.mixins.is_empty()).then(|| world.register_component::<Mixins>()));
        let infos = own.iter().filter_map(|&id| world.components().get_info(id));
        let required = infos.flat_map(|info| info.required_components().iter_ids());
        let required = required.filter(|id| !own.contains(id)).collect();
        [own, required]
    }

    fn push(self, world: &World, row: &mut Row) -> Option<Entity> {
        for (id, value) in self.components {
            row.push_reflected(world, id, value);
        }
        row.push(
            world,
            world.component_id::<ChildOf>()?,
            ChildOf(self.parent?),
        );
        self.parent
    }

    fn insert(mut self, world: &mut World, root: Entity, prefab: Entity) {
        let ([own, _], mixins) = (self.ids(world), core::mem::take(&mut self.mixins));
        let (is_a, mixins_id) = (
            world.register_component::<IsA>(),
            world.register_component::<Mixins>(),
        );
        // In one insert, so that the prefab's values win over those that are only required.
        insert_row(world, root, |row, world| {
            self.push(world, row);
            if prefab != Entity::PLACEHOLDER {
                row.push(world, is_a, IsA(prefab));
            }
            if own.contains(&mixins_id) {
                row.push(world, mixins_id, Mixins(mixins));
            }
        });
        world.flush();
    }
}

/// Spawns an entity for each of some lists of the same types: an instance of `prefab` if there is
/// one.
pub fn spawn_with_values(
    world: &mut World,
    prefab: Option<Entity>,
    all: Vec<Values>,
) -> Vec<Entity> {
    if let Some(prefab) = prefab {
        return spawn_given(world, prefab, all.into_iter().map(|values| (None, values)));
    }
    let spawn = |values: Values| {
        let entity = world.spawn_empty().id();
        values.insert(world, entity, Entity::PLACEHOLDER);
        entity
    };
    all.into_iter().map(spawn).collect()
}

/// Gives an entity some components as its own.
pub fn insert_values(
    world: &mut World,
    entity: Entity,
    components: Vec<(ComponentId, Box<dyn Reflect>)>,
) {
    if components.is_empty() || !world.entities().contains_spawned(entity) {
        return;
    }
    let ids: Vec<ComponentId> = components.iter().map(|&(id, _)| id).collect();
    note_given(&mut world.into(), entity, &ids);
    SettingUp::note_meant(world, entity, &ids);
    insert_row(world, entity, |row, world| {
        _ = Values {
            components,
            ..Values::default()
        }
        .push(world, row)
    });
}

/// Makes a component the entity's own, as if it had been inserted.
pub fn note_given_in_place(world: &mut World, entity: Entity, id: ComponentId) {
    note_given(&mut world.into(), entity, &[id]);
    SettingUp::note_meant(world, entity, &[id]);
}

/// Gives an entity an `AutoOverride` or an `OptOut` as its own.
pub fn give_directive(
    world: &mut World,
    entity: Entity,
    directive: Directive,
    subject: ComponentId,
) {
    if world.get_entity(entity).is_ok()
        && let Some(id) = directive.component(world, subject)
    {
        note_given(&mut world.into(), entity, &[id]);
        directive.insert(world, entity, subject);
    }
}

/// For a new instance of a prefab's part that was instanced in the instance which it has left.
pub fn make_instanced(world: &mut World, root: Entity) -> Option<()> {
    let (stamp, mut openings) = (Stamp::of(world, root)?, Openings::default());
    openings.is_instanced = !is_folded(world, stamp.base);
    let plan = openings
        .is_instanced
        .then(|| plan_with(world, stamp.base, &openings))??;
    hand_out(world, |world| {
        _ = sync_instance(world, root, &plan, stamp, &[], Missing::Keep)
    });
    Some(())
}
