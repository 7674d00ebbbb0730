//! Lends an instance its mesh and its material while some system wants to find them on it.
//!
//! `requests` tells which instances a system is after, and `trees` has those that the app has
//! named with `needs_meshes`. Such an instance is marked [`Asked`], and gets a [`Loan`]. A loan
//! begins in the command that has brought it about, so that no system comes too early. It ends in
//! `PostUpdate`. An app in which nobody asks has no [`Lender`], and pays nothing.

mod requests;
mod trees;

use alloc::sync::Arc;

use bevy_app::{App, PostUpdate};
use bevy_ecs::{
    archetype::ArchetypeId, entity::EntityHashSet, prelude::*, query::FilteredAccess,
    world::DeferredWorld,
};
use bevy_lineage_prefab::{
    Instanced, Prefab, PrefabSystems,
    internal::{
        Resolved, base_of,
        looks::{InstancedLog, LogReader},
        overriding::{call_after_work, is_underway},
    },
};
use bevy_lineage_support::internal::{TableRef, component_name, observe_directly};
use bevy_platform::collections::HashMap;

use crate::{
    edits::PrefabEdits,
    look::{Asked, Loan, Resolver, Space, log::read_log},
    overrides::waiting::MakeChanges,
};
use requests::Request;
pub use requests::is_bevys_usual;
pub use trees::MeshAppExt;
use trees::Trees;

#[derive(Resource)]
struct Lender {
    requests: Vec<Request>,
    /// By archetype and by [`Space`]: the first request that is for it.
    known: HashMap<ArchetypeId, [Option<usize>; 2]>,
    trees: Trees,
    /// Whether every 2D mesh is wanted.
    wants_all_flat: bool,
    /// It is made when it is first needed, by when the app has registered its materials.
    resolver: Option<Arc<Resolver>>,
    log: LogReader,
    /// The entities to look at, besides those in the log.
    touched: Vec<Entity>,
    /// The entities that are marked, and that nobody may want any more.
    ending: Vec<Entity>,
    edits: PrefabEdits,
}

/// Why an instance is lent its mesh.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cause {
    Request(usize),
    /// It is at or below this entity, which has a component that `needs_meshes` was called for.
    Tree(Entity),
    Wireframes,
}

impl Lender {
    fn of(world: &mut World) -> Mut<'_, Self> {
        if !world.contains_resource::<Self>() {
            call_after_work(world, lend);
            let meshes = crate::look::ids_of::<(bevy_mesh::Mesh3d, bevy_mesh::Mesh2d)>(world);
            let log = read_log(world, &meshes, &[]);
            world.insert_resource(Self {
                requests: Vec::new(),
                known: HashMap::new(),
                trees: Trees::default(),
                wants_all_flat: false,
                resolver: None,
                log,
                touched: Vec::new(),
                ending: Vec::new(),
                edits: PrefabEdits::default(),
            });
        }
        world.resource_mut()
    }

    fn requests_for(&self, world: &World, archetype: ArchetypeId) -> [Option<usize>; 2] {
        self.known.get(&archetype).copied().unwrap_or_else(|| {
            let archetype = &world.archetypes()[archetype];
            [Space::Flat, Space::Solid].map(|space| {
                (self.requests.iter()).position(|it| it.space == space && it.is_for(archetype))
            })
        })
    }

    fn cause(&self, world: &World, entity: EntityRef, space: Space) -> Option<Cause> {
        let request = self.requests_for(world, entity.archetype().id())[space as usize];
        (request.map(Cause::Request))
            .or_else(|| self.trees.top_of(world, entity.id()).map(Cause::Tree))
            .or((self.wants_all_flat && space == Space::Flat).then_some(Cause::Wireframes))
    }

    /// Why an entity is to have a loan, if it is an instance with a mesh that somebody wants.
    fn due(&self, world: &World, entity: Entity) -> Option<Cause> {
        let (resolver, found) = (self.resolver.as_ref()?, world.get_entity(entity).ok()?);
        [Space::Solid, Space::Flat].into_iter().find_map(|space| {
            let cause = self.cause(world, found, space)?;
            let subject = resolver
                .any_instance(world, entity)
                .filter(|_| !found.contains::<Prefab>())?;
            subject.shared(resolver.mesh(space)).map(|_| cause)
        })
    }

    /// Takes the entities that are still to be looked at, without those that plainly need nothing.
    fn take_news(world: &mut World) -> Vec<Entity> {
        world.resource_scope(|world, mut lender: Mut<Self>| {
            let mut news = core::mem::take(&mut lender.touched);
            (world.resource_mut::<InstancedLog>()).take(lender.log, &mut news);
            let (asked, mut last) = (world.component_id::<Asked>(), None);
            let may_be_any = lender.wants_all_flat || lender.trees.are_any();
            news.retain(|&entity| {
                let Ok(id) = world
                    .entities()
                    .get_spawned(entity)
                    .map(|it| it.archetype_id)
                else {
                    return false;
                };
                if last.is_none_or(|(last, _)| last != id) {
                    let requests = lender.requests_for(world, id);
                    lender.known.insert(id, requests);
                    let is_marked = asked.is_some_and(|it| world.archetypes()[id].contains(it));
                    last = Some((id, is_marked || requests != [None; 2]));
                }
                may_be_any || last.is_some_and(|it| it.1)
            });
            news
        })
    }

    fn resolver(world: &mut World) -> Arc<Resolver> {
        if let Some(known) = &world.resource::<Self>().resolver {
            return known.clone();
        }
        let resolver = Arc::new(Resolver::new(world, true));
        world.resource_mut::<Self>().resolver = Some(resolver.clone());
        resolver
    }

    /// Has every instance looked at, in the tables that `matters` picks.
    fn touch_tables(world: &mut World, matters: impl Fn(TableRef) -> bool) {
        let tables = TableRef::having::<Instanced>(world).filter(|&it| matters(it));
        let entities = Vec::from_iter(tables.flat_map(TableRef::entities).copied());
        Self::of(world).touched.extend(entities);
    }
}

pub(crate) fn add_systems(app: &mut App) {
    app.add_systems(
        PostUpdate,
        (maintain.run_if(has_work))
            .in_set(PrefabSystems::Maintain)
            .after(Resolved)
            .after(MakeChanges)
            .ambiguous_with_all(),
    );
}

/// Lends to the instances that a system is after, from now on. Returns the indices of the queries
/// that will find them.
pub fn serve(world: &mut World, system: &str, queries: &[FilteredAccess]) -> Vec<usize> {
    fn on_add(event: On<Add>, world: DeferredWorld) {
        touch(world, event.entity);
    }

    fn on_remove(event: On<Remove>, world: DeferredWorld) {
        if event.trigger().new_archetype.is_some() {
            touch(world, event.entity);
        }
    }

    let (requests, served) = requests::requests_of(world, system, queries);
    if !requests.is_empty() {
        let named = requests
            .iter()
            .flat_map(|it| it.with.iter().chain(&it.without));
        let named = Vec::from_iter(named.copied());
        observe_directly(world, &named, on_add);
        observe_directly(world, &named, on_remove);
        let mut lender = Lender::of(world);
        lender.requests.extend(requests);
        lender.known.clear();
        Lender::touch_tables(world, |_| true);
        lend(world);
    }
    served
}

fn touch(mut world: DeferredWorld, entity: Entity) {
    // An entity that becomes an instance later is logged then.
    if world.get::<Instanced>(entity).is_some() {
        world.resource_mut::<Lender>().touched.push(entity);
        if !is_underway(&world) {
            world.commands().queue(lend);
        }
    }
}

/// Has Bevy draw all 2D meshes of instances, or no longer, for the sake of its global wireframes.
pub fn lend_all_flat(world: &mut World, is_wanted: bool) {
    if (world.get_resource::<Lender>()).is_some_and(|it| it.wants_all_flat) != is_wanted {
        Lender::of(world).wants_all_flat = is_wanted;
        Lender::touch_tables(world, |_| true);
        maintain(world);
    }
}

/// Begins the loans that are due.
fn lend(world: &mut World) {
    if is_underway(world) {
        return;
    }
    trees::welcome(world);
    for entity in Lender::take_news(world) {
        let resolver = Lender::resolver(world);
        trees::open(world, entity);
        if world.resource::<Lender>().due(world, entity).is_some() {
            world.entity_mut(entity).insert_if_new(Asked);
            Loan::lend(world, &resolver, entity, None);
        } else if world.get::<Asked>(entity).is_some() {
            world.resource_mut::<Lender>().ending.push(entity);
        }
    }
}

fn has_work(world: &World) -> bool {
    world.get_resource::<Lender>().is_some_and(|lender| {
        !(lender.touched.is_empty() && lender.ending.is_empty())
            || lender.trees.has_work()
            || lender.edits.has_news(world)
            || !(world.resource::<InstancedLog>().unread(lender.log)).is_empty()
    })
}

/// Follows the edits of prefabs, and ends the loans that nobody wants.
fn maintain(world: &mut World) {
    let Some(mut lender) = world.get_resource_mut::<Lender>() else {
        return;
    };
    let mut edits = core::mem::take(&mut lender.edits);
    let edited = edits.read(world);
    world.resource_mut::<Lender>().edits = edits;
    touch_instances_of(world, &edited);
    lend(world);

    let mut ended = core::mem::take(&mut world.resource_mut::<Lender>().ending);
    ended.retain(|&entity| {
        let is_over = world.get::<Asked>(entity).is_some()
            && world.resource::<Lender>().due(world, entity).is_none();
        if is_over {
            // An entity whose prefab has gone keeps what it shows.
            let (resolver, keep) = (
                Lender::resolver(world),
                world.get::<Instanced>(entity).is_none(),
            );
            world.entity_mut(entity).remove::<Asked>();
            Loan::end(world, &resolver, entity, keep);
        }
        is_over
    });
    trees::close(world, ended);
}

/// An edited prefab may have another mesh, or its first one.
fn touch_instances_of(world: &mut World, edited: &EntityHashSet) {
    let lender = world.resource::<Lender>();
    let may_be_any = lender.wants_all_flat;
    let tables = world.archetypes().iter().filter(|it| {
        !edited.is_empty()
            && !it.is_empty()
            && (may_be_any || lender.requests_for(world, it.id()) != [None; 2])
    });
    let requested = tables.flat_map(|it| it.entities()).map(|it| it.id());
    let all = requested.chain(lender.trees.entities(world).filter(|_| !edited.is_empty()));
    let is_edited = |&it: &Entity| base_of(world, it).is_some_and(|it| edited.contains(&it));
    let touched = Vec::from_iter(all.filter(is_edited));
    world.resource_mut::<Lender>().touched.extend(touched);
}

/// Why an instance has been lent its mesh, in words.
pub fn why_asked(world: &World, entity: Entity) -> Option<String> {
    let lender = world.get_resource::<Lender>()?;
    let names = |ids: &[_]| {
        Vec::from_iter(
            ids.iter()
                .map(|&id| format!("`{}`", component_name(world, id))),
        )
        .join(" and ")
    };
    Some(match lender.due(world, entity)? {
        Cause::Request(index) => {
            let Request { system, with, .. } = &lender.requests[index];
            format!(
                "`{system}` asks for the mesh or the material of what has {}",
                names(with)
            )
        }
        Cause::Tree(top) => format!(
            "{} needs meshes",
            names(&lender.trees.components_of(world, top))
        ),
        Cause::Wireframes => "`Wireframe2dConfig::global` is on".to_owned(),
    })
}

/// The instances that have been lent their mesh for the sake of a system, each with what it was lent.
pub fn borrowers(world: &World) -> impl Iterator<Item = (Entity, Vec<String>)> {
    let resolver = (world.get_resource::<Lender>()).and_then(|it| it.resolver.as_ref());
    let marked = TableRef::having::<Asked>(world).flat_map(TableRef::entities);
    marked.filter_map(move |&entity| {
        let lent = (world.get::<Loan>(entity)?).still_lent(resolver?, world.entity(entity));
        Some((
            entity,
            Vec::from_iter(lent.iter().map(|&id| component_name(world, id))),
        ))
    })
}
