//! Takes the place of the two visibility systems of Bevy's that test every entity in every frame.
//!
//! They give the same results, but pass over a block of rows at a time if its ticks are old.
//! The tests of `visibility` fail if Bevy's are no longer found.

use core::marker::PhantomData;

use bevy_app::{App, PostUpdate, PreStartup};
use bevy_camera::visibility::{
    InheritedVisibility, NoCpuCulling, ViewVisibility, Visibility, check_visibility_cpu_culling,
    check_visibility_gpu_culling,
};
use bevy_ecs::{
    entity_disabling::Disabled, prelude::*, system::SystemChangeTick, world::DeferredWorld,
};
use bevy_lineage_support::internal::{
    ChangeWindow, Turn, nodes_of, observe_directly, replace_system,
};

pub(crate) fn install_at_startup(app: &mut App) {
    app.add_systems(
        PreStartup,
        install
            .in_set(crate::Stage::Install)
            .after(Turn::First)
            .ambiguous_with_all(),
    );
}

/// Where it does not find Bevy's systems, as in a schedule that has been built, they stay.
fn install(world: &mut World) {
    _ = world.try_schedule_scope(PostUpdate, |world, schedule| {
        let graph = schedule.graph_mut();
        if let [key] = nodes_of(graph, check_visibility_gpu_culling)[..] {
            Received::<NoCpuCulling>::watch(world);
            replace_system(graph, key, show_unculled);
        }

        // Bevy's propagation is private. It is added two places before this system.
        let landmark = nodes_of(graph, check_visibility_cpu_culling);
        let keys: Vec<_> = graph.systems.iter().map(|(key, ..)| key).collect();
        let inherited = world.register_component::<InheritedVisibility>();
        if let Some(&[key, ..]) = keys.windows(3).find(|keys| landmark.contains(&keys[2]))
            && let Some(system) = graph.systems.get_mut(key)
            && system
                .initialize(world)
                .combined_access()
                .has_write(inherited)
        {
            Received::<ChildOf>::watch(world);
            replace_system(graph, key, propagate);
        }
    });
}

/// Entities that have got a `T` after they were spawned, or have been enabled. Listing them saves a
/// scan of its ticks.
#[derive(Resource)]
struct Received<T: Component>(Vec<Entity>, PhantomData<T>);

impl<T: Component> Received<T> {
    fn watch(world: &mut World) {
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

fn propagate(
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

/// An entity that the CPU does not cull is in view whenever it is not hidden.
fn show_unculled(
    mut entities: Query<(&mut ViewVisibility, Ref<InheritedVisibility>), With<NoCpuCulling>>,
    mut converted: ResMut<Received<NoCpuCulling>>,
    ticks: SystemChangeTick,
) {
    let in_view = |inherited: &InheritedVisibility| {
        if inherited.get() {
            ViewVisibility::VISIBLE
        } else {
            ViewVisibility::HIDDEN
        }
    };
    let window = ChangeWindow::new(ticks.last_run(), ticks.this_run());
    for entity in converted.0.drain(..) {
        if let Ok((mut view, inherited)) = entities.get_mut(entity) {
            view.set_if_neq(in_view(&inherited));
        }
    }
    if let Ok(tables) = entities.contiguous_iter_mut() {
        for (mut views, inherited) in tables {
            window.for_each(inherited.changed_ticks_slice(), |row| {
                let new = in_view(&inherited[row]);
                if core::mem::replace(&mut views.bypass_change_detection()[row], new) != new {
                    views.changed_ticks_slice_mut()[row] = ticks.this_run();
                }
            });
        }
        return;
    }
    for (mut view, inherited) in &mut entities {
        if inherited.is_changed() {
            view.set_if_neq(in_view(&inherited));
        }
    }
}
