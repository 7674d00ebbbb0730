//! Warns of a `Query<&T>` or a `With<T>` that misses instances because they share their `T`.
//!
//! Bevy shows a system's access only when it is initialised. So a pass in the building of the usual
//! schedules asks for it once, and notes the *suspects*: the plain queries of a type that can be
//! shared. The warning comes when an instance exists that a suspect would otherwise have matched.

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
use bevy_lineage_support::internal::{
    TableRef, component_name, is_bevys_path, is_name_known, settings,
};
use bevy_platform::hash::FixedHasher;
use indexmap::IndexSet;
use tracing::warn;

use crate::{
    components::{Instanced, IsA, Prefab},
    graph::{base_of, node, sees},
    policy::{Policies, is_look},
    settings::PrefabSettings,
};

/// The rows of a table that are tested for whether they share a look. Most tables have one base.
const SAMPLE: usize = 64;

/// A plain query of a component that can be shared. It may have no instances to miss yet.
struct Suspect {
    shared: ComponentId,
    system: String,
    /// The other components that an entity must have to match.
    with: Vec<ComponentId>,
    without: Vec<ComponentId>,
}

#[derive(Resource, Default)]
pub(crate) struct Suspects(Vec<Suspect>);

#[derive(Debug)]
struct Inspection {
    /// Whether Bevy leaves this schedule to the game.
    is_for_games: bool,
    is_done: bool,
}

pub(crate) fn inspect_schedules(app: &mut App) {
    app.init_resource::<Suspects>();
    for (label, is_for_games) in [
        (FixedPreUpdate.intern(), true),
        (FixedUpdate.intern(), true),
        (FixedPostUpdate.intern(), true),
        (PreUpdate.intern(), false),
        (Update.intern(), true),
        (PostUpdate.intern(), false),
        (Last.intern(), false),
    ] {
        app.edit_schedule(label, |schedule| {
            schedule.add_build_pass(Inspection {
                is_for_games,
                is_done: false,
            });
        });
    }
}

/// A query that names `Prefab`, `IsA` or `Instanced` is taken to know what it does.
fn knows_of_sharing(world: &World, query: &FilteredAccess) -> bool {
    let is_named = |id| {
        query.contains(id)
            || query.access().has_read(id)
            || query.access().has_archetypal(id)
            || (query.with_filters().chain(query.without_filters())).any(|other| other == id)
    };
    // Bevy adds `Without<Prefab>` to every query that does not name it.
    let skips_prefabs =
        (query.without_filters()).any(|id| Some(id) == world.component_id::<Prefab>());
    let signs = [
        world.component_id::<IsA>(),
        world.component_id::<Instanced>(),
    ];
    !skips_prefabs || signs.into_iter().flatten().any(is_named)
}

impl Inspection {
    fn suspects(&self, world: &World, system: &str, query: &FilteredAccess) -> Vec<Suspect> {
        if knows_of_sharing(world, query) {
            return Vec::new();
        }
        // Bevy's own queries of meshes are meant to miss instances: that is how those are drawn.
        let is_games = self.is_for_games || (is_name_known(system) && !is_bevys_path(system));
        let can_be_shared = |id: &ComponentId| {
            world.resource::<Policies>().tags.contains_key(id) || (is_games && is_look(world, *id))
        };
        let (shared, with): (Vec<_>, Vec<_>) = query.with_filters().partition(can_be_shared);
        let suspect = |shared| Suspect {
            shared,
            system: system.to_owned(),
            with: with.clone(),
            without: query.without_filters().collect(),
        };
        shared.into_iter().map(suspect).collect()
    }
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
        let policies = world.resource::<Policies>();
        if core::mem::replace(&mut self.is_done, true)
            || (policies.tags.is_empty() && policies.looks.is_none())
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
            let name = system.name().to_string();
            for query in access.filtered_accesses() {
                let suspects = self.suspects(world, &name, query);
                world.resource_mut::<Suspects>().0.extend(suspects);
            }
        }
        Ok(())
    }
}

impl Suspect {
    fn misses_instances(&self, world: &World) -> bool {
        let policies = world.resource::<Policies>();
        if !policies.used.contains(&self.shared) {
            return false;
        }
        let tag = policies
            .tags
            .get(&self.shared)
            .unwrap_or(&policies.instanced);
        let shares_it = |&entity: &Entity| {
            let value =
                base_of(world, entity).and_then(|base| node(world, base)?.value(self.shared));
            value.is_some_and(|value| sees(world, entity, value))
        };
        TableRef::with(world, tag.id).any(|table| {
            let first = world.entity(table.entities()[0]);
            self.with.iter().all(|&id| first.contains_id(id))
                && !self.without.iter().any(|&id| first.contains_id(id))
                && table.entities().iter().take(SAMPLE).any(shares_it)
        })
    }
}

fn find_miss(world: &World) -> Option<&Suspect> {
    let mut suspects = world.resource::<Suspects>().0.iter();
    suspects.find(|suspect| suspect.misses_instances(world))
}

pub(crate) fn has_miss(world: &World) -> bool {
    find_miss(world).is_some()
}

/// Warns once for each component.
pub(crate) fn warn_of_misses(world: &mut World) {
    let Some(&Suspect {
        shared, ref system, ..
    }) = find_miss(world)
    else {
        return;
    };
    let name = component_name(world, shared);
    let (instances, sign) = if world.resource::<Policies>().tags.contains_key(&shared) {
        (
            "instances that share it",
            "name `IsA` in the query, as in `Option<&IsA>`",
        )
    } else {
        (
            "instances of `Instanced` prefabs, since they share it",
            "add `Without<Instanced>`",
        )
    };
    warn!(
        "`{system}` has a plain query of `{name}`, which misses the {instances}. Use \
         `Shared<{name}>`. If only the entities that own one are meant, {sign}, or turn \
         `PrefabSettings::warn_of_plain_queries` off."
    );
    (world.resource_mut::<Suspects>().0).retain(|suspect| suspect.shared != shared);
}
