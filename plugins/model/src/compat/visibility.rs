//! Works out `InheritedVisibility` as Bevy does, but passes over a block of rows at a time if its
//! ticks are old. The tests of `visibility` compare it with a plain walk.

use core::marker::PhantomData;

use bevy_camera::visibility::{InheritedVisibility, Visibility};
use bevy_ecs::{
    entity_disabling::Disabled, prelude::*, system::SystemChangeTick, world::DeferredWorld,
};
use bevy_lineage_support::internal::{ChangeWindow, observe_directly};

/// Entities that have got a `T` after they were spawned, or have been enabled. Listing them saves a
/// scan of its ticks.
#[derive(Resource)]
pub struct Received<T: Component>(pub Vec<Entity>, PhantomData<T>);

impl<T: Component> Received<T> {
    pub fn watch(world: &mut World) {
        world.insert_resource(Self(Vec::new(), PhantomData));
        observe_directly(
            world,
            &[],
            |event: On<Insert, T>, mut world: DeferredWorld| {
                if (event.trigger().old_archetype).is_some_and(|old| old.component_count() > 0) {
                    Self::note(&mut world, event.entity);
                }
            },
        );
        // What has changed on a disabled entity has not been seen.
        observe_directly(
            world,
            &[],
            |event: On<Remove, Disabled>, mut world: DeferredWorld| {
                if event.trigger().new_archetype.is_some() {
                    Self::note(&mut world, event.entity);
                }
            },
        );
    }

    fn note(world: &mut DeferredWorld, entity: Entity) {
        let limit = 2 * world.entities().len() as usize;
        world.resource_mut::<Self>().push(entity, limit);
    }

    /// Nothing empties the list while a run condition holds its system back.
    fn push(&mut self, entity: Entity, limit: usize) {
        if self.0.len() >= limit {
            // The latest entity of each index stays.
            self.0.reverse();
            self.0.sort_by_key(|entity| entity.index_u32());
            self.0.dedup_by_key(|entity| entity.index_u32());
        }
        self.0.push(entity);
    }
}

fn inherited(visible: bool) -> InheritedVisibility {
    if visible {
        InheritedVisibility::VISIBLE
    } else {
        InheritedVisibility::HIDDEN
    }
}

/// It needs [`Received::watch`] for `ChildOf`.
pub fn propagate_visibility(
    causes: Query<(Entity, Ref<Visibility>, Option<&ChildOf>), With<InheritedVisibility>>,
    mut results: Query<(&Visibility, &mut InheritedVisibility, Option<&Children>)>,
    mut adopted: ResMut<Received<ChildOf>>,
    mut orphans: RemovedComponents<ChildOf>,
    ticks: SystemChangeTick,
    mut unvisited: Local<Vec<Entity>>,
) {
    let mut settle = |entity: Entity, own: Visibility, parent: Option<Entity>| {
        let above = || parent.and_then(|parent| Some(results.get(parent).ok()?.1.get()));
        let visible =
            own == Visibility::Visible || (own == Visibility::Inherited && above() != Some(false));
        // Its descendants follow, down to those that decide for themselves.
        let (mut next, mut is_top) = (Some(entity), true);
        while let Some(entity) = next {
            if let Ok((&own, mut result, children)) = results.get_mut(entity)
                && (is_top || own == Visibility::Inherited)
                && result.set_if_neq(inherited(visible))
            {
                unvisited.extend(children.into_iter().flatten());
            }
            (next, is_top) = (unvisited.pop(), false);
        }
    };

    let window = ChangeWindow::new(ticks.last_run(), ticks.this_run());
    match causes.contiguous_iter() {
        Ok(tables) => {
            for (entities, visibilities, parents) in tables {
                window.for_each(visibilities.changed_ticks_slice(), |row| {
                    settle(
                        entities[row],
                        visibilities[row],
                        parents.map(|parents| parents[row].parent()),
                    );
                });
            }
        }
        // A disabling component is in a sparse set.
        Err(_) => {
            for (entity, own, child_of) in &causes {
                if own.is_changed() {
                    settle(entity, *own, child_of.map(ChildOf::parent));
                }
            }
        }
    }
    for (entity, own, child_of) in causes.iter_many(orphans.read().chain(adopted.0.drain(..))) {
        settle(entity, *own, child_of.map(ChildOf::parent));
    }
}
