//! Warns of a `Query<&T>` or a `With<T>` that misses instances because they share their `T`.
//!
//! The *suspects* are the plain queries of a type that can be shared. The warning comes when an
//! instance exists that a suspect would otherwise have matched.

use bevy_ecs::{component::ComponentId, prelude::*, query::FilteredAccess};
use bevy_lineage_support::internal::{
    TableRef, component_name, is_bevys_path, is_name_known, settings,
};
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

/// Notes what one query of a system could miss. If it `is_served`, instances are lent their looks.
pub(super) fn note_suspects(
    world: &mut World,
    (system, is_in_games_schedule): (&str, bool),
    query: &FilteredAccess,
    is_served: bool,
) {
    if !settings::<PrefabSettings>(world).warn_of_plain_queries || knows_of_sharing(world, query) {
        return;
    }
    // Bevy's own queries of meshes are meant to miss instances: that is how those are drawn.
    let is_games = is_in_games_schedule || (is_name_known(system) && !is_bevys_path(system));
    let can_be_shared = |id: &ComponentId| {
        world.resource::<Policies>().tags.contains_key(id)
            || (is_games && !is_served && is_look(world, *id))
    };
    let (shared, with): (Vec<_>, Vec<_>) = query.with_filters().partition(can_be_shared);
    let suspect = |shared| Suspect {
        shared,
        system: system.to_owned(),
        with: with.clone(),
        without: query.without_filters().collect(),
    };
    (world.resource_mut::<Suspects>().0).extend(shared.into_iter().map(suspect));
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
