//! Reads the queries of the app's systems, to find those that would miss what instances share.
//!
//! Bevy shows a system's access only when it is initialised. So a pass in the building of each
//! schedule asks for it, before the system first runs.

use bevy_app::{
    App, FixedPostUpdate, FixedPreUpdate, FixedUpdate, Last, PostUpdate, PreStartup, PreUpdate,
    Update,
};
use bevy_ecs::{
    intern::Interned,
    prelude::*,
    schedule::{
        FlattenedDependencies, NodeId, ScheduleBuildError, ScheduleBuildPass, ScheduleGraph,
        ScheduleLabel, SystemKey, SystemSetKey, graph::DiGraph,
    },
};
use bevy_lineage_support::internal::Turn;
use bevy_platform::{collections::HashSet, hash::FixedHasher};
use indexmap::IndexSet;

use super::plain_queries::{Suspects, note_suspects};
use crate::policy::Policies;

/// In [`PreStartup`]: adds the pass to the schedules that the app has by then.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct InspectSchedules;

#[derive(Debug)]
struct Inspection {
    /// Whether Bevy leaves this schedule to the game.
    is_for_games: bool,
    /// A schedule is built again when it gains a system.
    seen: HashSet<SystemKey>,
}

/// The schedules that may still be missing at startup, each with whether Bevy leaves it to the game.
fn usual_schedules() -> [(Interned<dyn ScheduleLabel>, bool); 7] {
    [
        (FixedPreUpdate.intern(), true),
        (FixedUpdate.intern(), true),
        (FixedPostUpdate.intern(), true),
        (PreUpdate.intern(), false),
        (Update.intern(), true),
        (PostUpdate.intern(), false),
        (Last.intern(), false),
    ]
}

fn inspect(schedule: &mut Schedule, is_for_games: bool) {
    let seen = HashSet::new();
    schedule.add_build_pass(Inspection { is_for_games, seen });
}

pub(crate) fn inspect_schedules(app: &mut App) {
    for (label, is_for_games) in usual_schedules() {
        app.edit_schedule(label, |schedule| inspect(schedule, is_for_games));
    }
    app.init_resource::<Suspects>().add_systems(
        PreStartup,
        (inspect_the_rest.in_set(InspectSchedules))
            .after(Turn::Second)
            .after(Turn::First)
            .ambiguous_with_all(),
    );
}

fn inspect_the_rest(mut schedules: ResMut<Schedules>) {
    for (_, schedule) in schedules.iter_mut() {
        if usual_schedules().iter().all(|it| it.0 != schedule.label()) {
            inspect(schedule, false);
        }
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
        let Policies { tags, looks, .. } = world.resource();
        let looks = looks.map(|it| it.0);
        if tags.is_empty() && looks.is_none() {
            return Ok(());
        }
        let keys = graph.systems.iter().map(|(key, ..)| key);
        for key in Vec::from_iter(keys.filter(|&key| self.seen.insert(key))) {
            // Initialising again would reset an exclusive system's `Local`s. Any other keeps all
            // but its tick.
            let Some(system) = (graph.systems.get_mut(key)).filter(|it| !it.is_exclusive()) else {
                continue;
            };
            let last_run = system.get_last_run();
            let access = system.initialize(world);
            system.set_last_run(last_run);
            let (name, queries) = (system.name().to_string(), access.filtered_accesses());
            let served = looks.map_or_else(Vec::new, |it| (it.serve)(world, &name, queries));
            for (index, query) in queries.iter().enumerate() {
                let is_served = served.contains(&index);
                note_suspects(world, (&name, self.is_for_games), query, is_served);
            }
        }
        Ok(())
    }
}
