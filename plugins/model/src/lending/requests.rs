//! Tells from a system's queries which instances it wants the meshes of.
//!
//! `Query<(&Outline, &Mesh3d)>` wants those of the instances that have an `Outline`. So does a system
//! with a `Query<&Outline>` and a `Query<&Mesh3d>`, since the second is there to look the entities
//! of the first up. `Query<(&Transform, &Mesh3d)>` singles no instance out, and gets none.

use bevy_ecs::{
    archetype::Archetype,
    component::ComponentId,
    prelude::*,
    query::{AccessFilters, ComponentIdSet, FilteredAccess},
    resource::IS_RESOURCE,
};
use bevy_lineage_prefab::{Instanced, Prefab};
use bevy_lineage_support::internal::is_bevys_path;
use bevy_mesh::{Mesh2d, Mesh3d};

use crate::{
    compat::material::space_of,
    look::{Space, is_common},
};

/// The modules of Bevy that draw a mesh in another way, if its entity has one of their components.
/// Bevy's other queries of meshes are meant to miss instances: that is how those are left to us.
const BEVYS_EXTRAS: [&str; 4] = [
    "bevy_gizmos::",
    "bevy_pbr::wireframe::",
    "bevy_solari::",
    "bevy_sprite_render::mesh2d::wireframe2d::",
];

/// The instances that one query is after.
#[derive(Clone, PartialEq)]
pub(super) struct Request {
    pub(super) system: String,
    pub(super) space: Space,
    pub(super) with: Vec<ComponentId>,
    pub(super) without: Vec<ComponentId>,
}

impl Request {
    pub(super) fn is_for(&self, archetype: &Archetype) -> bool {
        self.with.iter().all(|&id| archetype.contains(id))
            && !self.without.iter().any(|&id| archetype.contains(id))
    }
}

/// Whether a system, with the types that it is generic over, is one of those that Bevy draws with.
pub fn is_bevys_usual(system: &str) -> bool {
    let paths = system.split(|it: char| !(it.is_alphanumeric() || "_:".contains(it)));
    let is_standard = |path: &str| ["core::", "alloc::"].iter().any(|it| path.starts_with(it));
    (paths.filter(|it| it.contains("::") && !it.starts_with(':')))
        .all(|it| is_standard(it) || (is_bevys_path(it) && !it.starts_with("bevy_solari::")))
}

struct Reader<'a> {
    world: &'a World,
    system: &'a str,
}

impl Reader<'_> {
    /// For a mesh or a material.
    fn space_of(&self, id: ComponentId) -> Option<Space> {
        let meshes = [
            (self.world.component_id::<Mesh3d>(), Space::Solid),
            (self.world.component_id::<Mesh2d>(), Space::Flat),
        ];
        let mesh = meshes.into_iter().find(|it| it.0 == Some(id));
        mesh.map(|it| it.1).or_else(|| space_of(self.world, id))
    }

    /// Whether having a component sets an instance apart, in the eyes of this system.
    fn singles_out(&self, id: ComponentId) -> bool {
        let name = self.world.components().get_name(id);
        let name = name.map(|it| it.to_string()).unwrap_or_default();
        let is_bevys_own = is_bevys_path(self.system)
            && is_bevys_path(&name)
            && !BEVYS_EXTRAS.iter().any(|it| name.starts_with(it));
        !is_bevys_own && !is_common(self.world, id)
    }

    fn has<T: Component>(&self, ids: &ComponentIdSet) -> bool {
        (self.world.component_id::<T>()).is_some_and(|id| ids.contains(id))
    }

    /// The alternatives of a query's filter that an instance could meet.
    fn alternatives<'q>(&self, query: &'q FilteredAccess) -> Vec<&'q AccessFilters> {
        Vec::from_iter(query.filter_sets().iter().filter(|it| {
            !it.with().contains(IS_RESOURCE)
                && !self.has::<Prefab>(it.with())
                && !self.has::<Instanced>(it.without())
        }))
    }

    /// The kinds of mesh that a query asks for.
    fn spaces(&self, query: &FilteredAccess) -> Vec<Space> {
        let alternatives = self.alternatives(query);
        let reads = query.access().try_reads_and_writes().ok();
        // `Shared<Mesh3d>` reads both, and finds the mesh without our help.
        let knows_sharing = reads.is_some_and(|it| self.has::<Instanced>(it))
            || (alternatives.iter()).any(|it| self.has::<Instanced>(it.with()));
        let is_required = |id| alternatives.iter().all(|it| it.with().contains(id));
        let named = (reads.into_iter().flat_map(ComponentIdSet::iter)).chain(query.with_filters());
        let asked =
            named.filter(|&id| !alternatives.is_empty() && (!knows_sharing || is_required(id)));
        let asked = Vec::from_iter(asked.filter_map(|id| self.space_of(id)));
        Vec::from_iter(
            [Space::Flat, Space::Solid]
                .into_iter()
                .filter(|it| asked.contains(it)),
        )
    }

    /// Whether a query does nothing but give the mesh or the material of any entity.
    fn is_lookup(&self, query: &FilteredAccess) -> bool {
        let is_look = |id| self.space_of(id).is_some();
        let is_name = |id| self.world.component_id::<Name>() == Some(id);
        (query.access().try_reads_and_writes()).is_ok_and(|reads| {
            reads.iter().any(is_look)
                && (reads.iter().chain(query.with_filters())).all(|id| is_look(id) || is_name(id))
        })
    }

    fn requests(&self, query: &FilteredAccess, spaces: &[Space]) -> Vec<Request> {
        let mut requests = Vec::new();
        for filter in self.alternatives(query) {
            let [with, without] = [filter.with(), filter.without()]
                .map(|ids| Vec::from_iter(ids.iter().filter(|&id| self.singles_out(id))));
            requests.extend(
                spaces
                    .iter()
                    .filter(|_| !with.is_empty())
                    .map(|&space| Request {
                        system: self.system.to_owned(),
                        space,
                        with: with.clone(),
                        without: without.clone(),
                    }),
            );
        }
        requests
    }
}

/// What a system is after, and the indices of the queries that are served by lending that.
pub(super) fn requests_of(
    world: &World,
    system: &str,
    queries: &[FilteredAccess],
) -> (Vec<Request>, Vec<usize>) {
    let reader = Reader { world, system };
    let (mut requests, mut served) = (Vec::new(), Vec::new());
    for (index, query) in queries.iter().enumerate() {
        let spaces = reader.spaces(query);
        if spaces.is_empty() {
            continue;
        }
        let sources = match reader.is_lookup(query) {
            true => queries,
            false => &queries[index..=index],
        };
        let new = Vec::from_iter(sources.iter().flat_map(|it| reader.requests(it, &spaces)));
        served.extend((!new.is_empty()).then_some(index));
        requests.extend(new);
    }
    (requests, served)
}
