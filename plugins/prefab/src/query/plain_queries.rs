//! Warns of a `Query<&T>` that misses instances because `T` is shared.
//!
//! Bevy shows a system's access only when it is initialised, so a pass in the building of the usual
//! schedules asks for it once.

use bevy_app::{
    App, FixedPostUpdate, FixedPreUpdate, FixedUpdate, Last, PostUpdate, PreUpdate, Update,
};
use bevy_ecs::{
    component::ComponentId,
    prelude::*,
    query::FilteredAccess,
    schedule::{
        FlattenedDependencies, NodeId, ScheduleBuildError, ScheduleBuildPass, ScheduleGraph,
        ScheduleLabel, SystemKey, SystemSetKey, graph::DiGraph,
    },
};
use bevy_lineage_groups::internal::{TableRef, component_name, settings};
use bevy_platform::hash::FixedHasher;
use indexmap::IndexSet;
use tracing::warn;

use crate::{
    components::{IsA, Prefab},
    policy::Policies,
    settings::PrefabSettings,
};

/// Systems that query a shared component plainly, each with that. It may have no instances yet.
#[derive(Resource, Default)]
pub(crate) struct Suspects(Vec<(ComponentId, String)>);

#[derive(Debug, Default)]
struct Inspection {
    is_done: bool,
}

pub(crate) fn inspect_schedules(app: &mut App) {
    app.init_resource::<Suspects>();
    let fixed = [
        FixedPreUpdate.intern(),
        FixedUpdate.intern(),
        FixedPostUpdate.intern(),
    ];
    for label in fixed.into_iter().chain([
        PreUpdate.intern(),
        Update.intern(),
        PostUpdate.intern(),
        Last.intern(),
    ]) {
        app.edit_schedule(label, |schedule| {
            _ = schedule.add_build_pass(Inspection::default())
        });
    }
}

/// A query that names `Prefab` or `IsA` is taken to know what it does.
fn misses_instances(world: &World, query: &FilteredAccess, shared: ComponentId) -> bool {
    let names_is_a = |id| {
        query.contains(id)
            || query.access().has_read(id)
            || query.without_filters().any(|other| other == id)
    };
    query.with_filters().any(|id| id == shared)
        && query
            .without_filters()
            .any(|id| Some(id) == world.component_id::<Prefab>())
        && !world.component_id::<IsA>().is_some_and(names_is_a)
}

impl ScheduleBuildPass for Inspection {
    type EdgeOptions = ();

    fn add_dependency(&mut self, _: NodeId, _: NodeId, _: Option<&()>) {}

    fn collapse_set(
        &mut self,
        _: SystemSetKey,
        _: &IndexSet<SystemKey, FixedHasher>,
        _: &DiGraph<NodeId>,
    ) -> impl Iterator<Item = (NodeId, NodeId)> {
        core::iter::empty()
    }

    fn build(
        &mut self,
        world: &mut World,
        graph: &mut ScheduleGraph,
        _: FlattenedDependencies,
    ) -> Result<(), ScheduleBuildError> {
        let shared: Vec<ComponentId> = world.resource::<Policies>().tags.keys().copied().collect();
        if core::mem::replace(&mut self.is_done, true)
            || shared.is_empty()
            || !settings::<PrefabSettings>(world).warn_of_plain_queries
        {
            return Ok(());
        }
        for key in graph
            .systems
            .iter()
            .map(|(key, ..)| key)
            .collect::<Vec<_>>()
        {
            // Initialising again would reset an exclusive system's `Local`s. Any other keeps all
            // but its tick.
            let Some(system) = graph
                .systems
                .get_mut(key)
                .filter(|system| !system.is_exclusive())
            else {
                continue;
            };
            let last_run = system.get_last_run();
            let access = system.initialize(world);
            system.set_last_run(last_run);
            for &id in &shared {
                if access
                    .filtered_accesses()
                    .iter()
                    .any(|query| misses_instances(world, query, id))
                {
                    world
                        .resource_mut::<Suspects>()
                        .0
                        .push((id, system.name().to_string()));
                }
            }
        }
        Ok(())
    }
}

/// A component that something inherits, and the system that has a plain query of it.
pub(crate) fn find_miss(world: &World) -> Option<(ComponentId, &str)> {
    let (suspects, policies) = (
        &world.resource::<Suspects>().0,
        world.resource::<Policies>(),
    );
    let is_inherited = |id| {
        let mut tables = policies
            .tags
            .get(&id)
            .into_iter()
            .flat_map(|tag| TableRef::with(world, tag.id));
        tables.any(|table| !table.has(id))
    };
    let (id, system) = suspects.iter().find(|&&(id, _)| is_inherited(id))?;
    Some((*id, system))
}

/// Warns once for each component.
pub(crate) fn warn_of_misses(world: &mut World) {
    let Some((id, system)) = find_miss(world) else {
        return;
    };
    let name = component_name(world, id);
    warn!(
        "`{system}` has a plain query of `{name}`, which misses the instances that share it. Use \
         `Shared<{name}>`. If only the entities that own one are meant, name `IsA` in the query, as \
         in `Option<&IsA>`, or turn `PrefabSettings::warn_of_plain_queries` off."
    );
    world
        .resource_mut::<Suspects>()
        .0
        .retain(|&(other, _)| other != id);
}
