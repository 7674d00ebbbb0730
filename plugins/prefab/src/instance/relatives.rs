//! The rest of the instance that a part belongs to.

use alloc::sync::Arc;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::ancestors;

use super::{
    layout::{History, Layout},
    matching::match_parts,
    plan::{IntoInstance, Plan},
    root::is_root,
};
use crate::graph::base_of;

/// Finds the other entities of an entity's instance, so that a copy can refer to them.
#[derive(Default)]
pub(super) struct Relatives {
    /// The plan and the entities of each root that has been asked about.
    instances: EntityHashMap<(Arc<Plan>, Vec<Entity>)>,
    /// The root and the step of each of those entities.
    places: EntityHashMap<(Entity, usize)>,
}

impl Relatives {
    /// `None` for a part that has left its instance.
    pub(super) fn of(&mut self, world: &mut World, entity: Entity) -> Option<IntoInstance<'_>> {
        if !self.places.contains_key(&entity) {
            let mut above = core::iter::once(entity).chain(ancestors(world, entity));
            let root = above.find(|&entity| is_root(world, entity));
            drop(above);
            let root = root.filter(|root| !self.instances.contains_key(root))?;
            let instance = (root, base_of(world, root)?);
            let plan = Layout::of(world, instance, History::Bare, Default::default())?.plan;
            let entities = match_parts(world, root, &plan, History::Bare).entities;
            (self.places)
                .extend((entities.iter().zip(0..)).map(|(&entity, step)| (entity, (root, step))));
            self.instances.insert(root, (plan, entities));
        }
        let &(root, step) = self.places.get(&entity)?;
        let (plan, entities) = &self.instances[&root];
        Some(IntoInstance {
            plan,
            step,
            entities,
        })
    }
}
