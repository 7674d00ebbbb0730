//! Finds the extraction systems that ask for meshes, so that instances are lent those.
//!
//! `Extract` keeps its queries to itself. They show only by the components that they register in the
//! main world, where most are registered already. So each system is rehearsed: it is initialised with
//! an empty main world, which then has just the components that it names, and is put back as it was.
#![expect(
    unsafe_code,
    reason = "Bevy has no way to take back a system's initialisation"
)]

use core::{
    any::TypeId,
    mem::{ManuallyDrop, MaybeUninit},
    panic::AssertUnwindSafe,
    ptr,
};

use bevy_app::SubApp;
use bevy_ecs::{
    component::ComponentId, prelude::*, query::FilteredAccess, schedule::SystemWithAccess,
};
use bevy_lineage_model::internal::{is_bevys_usual, serve};
use bevy_lineage_prefab::{Instanced, IsA};
use bevy_lineage_support::internal::requirements;
use bevy_render::{ExtractSchedule, MainWorld};

type AnySystem = dyn System<In = (), Out = ()>;

/// The main world is first handed over just before the schedule is built.
pub(crate) fn inspect_before_first_run(render_app: &mut SubApp) {
    let once = |event: On<Add, MainWorld>, mut commands: Commands| {
        commands.entity(event.observer()).despawn();
        commands.queue(|world: &mut World| world.schedule_scope(ExtractSchedule, inspect));
    };
    render_app.world_mut().add_observer(once);
}

fn inspect(render_world: &mut World, schedule: &mut Schedule) {
    let graph = schedule.graph_mut();
    let names = (graph.systems.iter()).map(|(key, system, _)| (key, system.name().to_string()));
    let foreign = Vec::from_iter(names.filter(|it| !is_bevys_usual(&it.1)));
    let named = Vec::from_iter(foreign.into_iter().filter_map(|(key, name)| {
        Some((
            name,
            types_named_by(graph.systems.get_mut(key)?, render_world)?,
        ))
    }));
    graph.initialize(render_world);
    let mut main_world = render_world.resource_mut::<MainWorld>();
    for (system, types) in named {
        let ids = types
            .iter()
            .filter_map(|&it| main_world.components().get_id(it));
        // Which of them are in one query does not show, so each counts as a query of its own.
        let queries = Vec::from_iter(ids.map(|id| {
            let mut query = FilteredAccess::default();
            query.add_read(id);
            query
        }));
        serve(&mut main_world, &system, &queries);
    }
}

/// The components that a system names in the main world. `None` if that cannot be told, or if it
/// knows of instances, as one with `Shared<Mesh3d>` does.
fn types_named_by(node: &mut SystemWithAccess, render_world: &mut World) -> Option<Vec<TypeId>> {
    let empty = World::new();
    let known = empty.components().len();
    let real = core::mem::replace(&mut **render_world.resource_mut::<MainWorld>(), empty);
    let mut system = unwrap(core::mem::replace(
        node,
        SystemWithAccess::new(Box::new(IntoSystem::into_system(|| {}))),
    ));
    let outcome = rehearse(&mut *system, render_world);
    *node = SystemWithAccess::new(system);
    let stage = core::mem::replace(&mut **render_world.resource_mut::<MainWorld>(), real);
    let knows_instances = (stage.component_id::<Instanced>()).or(stage.component_id::<IsA>());
    outcome.filter(|()| knows_instances.is_none())?;

    let new = || (known..stage.components().len()).map(ComponentId::new);
    let is_only_required = |id| new().any(|other| requirements(&stage, other).any(|it| it == id));
    let named = new().filter(|&id| !is_only_required(id) || is_mesh(&stage, id));
    Some(
        named
            .filter_map(|id| stage.components().get_info(id)?.type_id())
            .collect(),
    )
}

fn is_mesh(world: &World, id: ComponentId) -> bool {
    [
        world.component_id::<bevy_mesh::Mesh3d>(),
        world.component_id::<bevy_mesh::Mesh2d>(),
    ]
    .contains(&Some(id))
}

/// Takes the system out of a node that has not been initialised.
fn unwrap(node: SystemWithAccess) -> Box<AnySystem> {
    let node = ManuallyDrop::new(node);
    // SAFETY: the node is never used or dropped again, so the box has one owner.
    unsafe { ptr::read(node.system()) }
}

/// Initialises a system and undoes that. Its state is leaked, once. `None` for a system that is no
/// plain function.
fn rehearse(system: &mut AnySystem, world: &mut World) -> Option<()> {
    // Only Bevy can make this set, and only its function systems give one that has their own name.
    let own_set = format!("[SystemTypeSet:{}]", system.name());
    if system.is_exclusive() || format!("{:?}", system.default_system_sets()) != own_set {
        return None;
    }
    let (size, system) = (size_of_val(system), ptr::from_mut(system));
    let bytes = system.cast::<MaybeUninit<u8>>();
    // SAFETY: the pointer comes from an exclusive borrow of `size` bytes. The old bytes are still a
    // valid system afterwards: `initialize` of a function system frees nothing and leaves the
    // function alone. It only fills in the state, the flags and a tick, which are all inline.
    unsafe {
        let before = core::slice::from_raw_parts(bytes, size).to_vec();
        // A `FromWorld` may miss a resource in the empty world, which is no fault of the app.
        let outcome = std::panic::catch_unwind(AssertUnwindSafe(|| (*system).initialize(world)));
        ptr::copy_nonoverlapping(before.as_ptr(), bytes, size);
        outcome.ok().map(drop)
    }
}
