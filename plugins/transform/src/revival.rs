//! Notices entities that stop or start passing transforms on, without having been reparented.

use bevy_ecs::{
    component::ComponentId, entity_disabling::DefaultQueryFilters,
    lifecycle::RemovedComponentEntity, message::MessageCursor, prelude::*, world::DeferredWorld,
};
use bevy_lineage_hierarchy::internal::{Attachment, DepthLog};
use bevy_lineage_support::internal::observe_directly;
use bevy_transform::components::{GlobalTransform, Transform};

#[derive(Default)]
pub(crate) struct Revivals {
    /// The disabling components that have observers.
    watched: Vec<ComponentId>,
    removals: [MessageCursor<RemovedComponentEntity>; 2],
    /// Whether there is an observer for transforms that come back.
    watching_returns: bool,
}

fn log_subtree(world: &mut DeferredWorld, entity: Entity) {
    world.resource_mut::<DepthLog>().0.push(Attachment {
        entity,
        had_children: true,
    });
}

fn on_hidden(event: On<Add>, mut world: DeferredWorld) {
    if event.trigger().old_archetype.is_some() {
        log_subtree(&mut world, event.entity);
    }
}

fn on_shown(event: On<Remove>, mut world: DeferredWorld) {
    if event.trigger().new_archetype.is_some() {
        log_subtree(&mut world, event.entity);
    }
}

fn on_transform_added(event: On<Add, (Transform, GlobalTransform)>, mut world: DeferredWorld) {
    if (event.trigger().old_archetype).is_some_and(|before| before.component_count() > 0) {
        log_subtree(&mut world, event.entity);
    }
}

impl Revivals {
    /// Adds what has happened since the last call to the [`DepthLog`].
    pub(crate) fn log(&mut self, world: &mut World) {
        self.watch_disabling_components(world);

        // These lists name every despawned entity too, but are cheaper than an observer of all.
        let ids = [
            world.register_component::<Transform>(),
            world.register_component::<GlobalTransform>(),
        ];
        let mut stripped = Vec::new();
        for (id, cursor) in ids.into_iter().zip(&mut self.removals) {
            if let Some(messages) = world.removed_components().get(id) {
                let entities = cursor.read(messages).cloned().map(Entity::from);
                stripped
                    .extend(entities.filter(|&entity| world.entities().contains_spawned(entity)));
            }
        }
        if stripped.is_empty() {
            return;
        }
        // Only apps that remove transforms pay for watching every spawn.
        if !core::mem::replace(&mut self.watching_returns, true) {
            observe_directly(world, &[], on_transform_added);
        }
        for entity in stripped {
            log_subtree(&mut world.into(), entity);
        }
    }

    /// A disabling component that has no observers yet.
    pub(crate) fn unwatched(&self, filters: Option<&DefaultQueryFilters>) -> Option<ComponentId> {
        (filters?.disabling_ids()).find(|id| !self.watched.contains(id))
    }

    fn watch_disabling_components(&mut self, world: &mut World) {
        while let Some(id) = self.unwatched(world.get_resource()) {
            self.watched.push(id);
            observe_directly(world, &[id], on_hidden);
            observe_directly(world, &[id], on_shown);
        }
    }
}
