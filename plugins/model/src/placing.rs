//! What follows transform propagation, for the entities that do not simply follow their parents.
//!
//! - `bends` takes each offset, and each move of a bone, to all the entities that it concerns.
//! - `sockets` finds where the part of each [`Socket`] is.
//! - `binding` pairs the joints of attached clothes with those of their wearer.
//!
//! The `GlobalTransform`s at and below those entities are then written anew. Their `Transform`s stay
//! as the game has set them.

mod bends;
#[cfg(feature = "looks")]
mod binding;
mod sockets;
mod tracks;

use bevy_app::PostUpdate;
use bevy_ecs::{
    entity::EntityHashMap, entity_disabling::DefaultQueryFilters, lifecycle::HookContext,
    prelude::*, world::DeferredWorld,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_lineage_prefab::{Prefab, internal::overriding::awaits_prefab};
use bevy_lineage_support::internal::{TableRef, Turn, nodes_of};
use bevy_math::Affine3A;
use bevy_platform::collections::HashSet;
use bevy_transform::{
    TransformSystems,
    components::{GlobalTransform, Transform},
    systems::{propagate_parent_transforms, sync_simple_transforms},
};
use tracing::error;

use crate::{
    finding::{describe_absence, parts_base},
    pose::{ClipPose, HandedBends},
};
pub(crate) use bends::LastOffsets;
use bends::Offset;
pub use sockets::Socket;

/// On an attachment that is an entity: each of its joints, with the wearer's bone that it follows.
#[derive(Component)]
#[component(clone_behavior = Ignore)]
#[cfg_attr(
    not(feature = "looks"),
    expect(dead_code, reason = "there are no skins")
)]
pub(crate) struct Binding(Vec<[Entity; 2]>);

/// The components that are worked out here, or for what happens here.
pub(crate) type Derived = (Offset, HandedBends, LastOffsets, ClipPose, Binding);

/// The set of the system that places sockets and offsets.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
pub struct PlaceParts;

/// What hooks and commands have left for [`place_parts`].
#[derive(Resource, Default)]
pub(crate) struct Agenda {
    /// Whether any entity has ever had something that is placed here.
    is_in_use: bool,
    /// Whether some system has `PartTransforms`.
    pub(crate) copies_offsets: bool,
    /// Entities whose instances may have other bends than before.
    pub(crate) bent: Vec<Entity>,
    /// Entities that follow their parents again.
    freed: Vec<Entity>,
    attached: Vec<Entity>,
}

impl Agenda {
    pub(crate) fn of(world: &mut World) -> Mut<'_, Self> {
        let mut agenda = world.resource_mut::<Self>();
        agenda.is_in_use = true;
        agenda
    }

    fn note(mut world: DeferredWorld, note: impl FnOnce(&mut Self)) {
        if let Some(mut agenda) = world.get_resource_mut::<Self>() {
            agenda.is_in_use = true;
            note(&mut agenda);
        }
    }
}

pub(crate) fn note_use(world: DeferredWorld, _: HookContext) {
    Agenda::note(world, |_| {});
}

pub(crate) fn note_unbent(world: DeferredWorld, context: HookContext) {
    Agenda::note(world, |it| it.bent.push(context.entity));
}

fn note_freed(world: DeferredWorld, context: HookContext) {
    Agenda::note(world, |it| it.freed.push(context.entity));
}

pub(crate) fn note_attached(world: DeferredWorld, context: HookContext) {
    if cfg!(feature = "looks") {
        Agenda::note(world, |it| it.attached.push(context.entity));
    }
}

/// It waits for startup, because `TransformPlugin` may be added after this plugin.
pub(crate) fn install(world: &mut World) {
    _ = world.try_schedule_scope(PostUpdate, |_, schedule| {
        let system = (place_parts.run_if(has_work).in_set(PlaceParts)).ambiguous_with_all();
        // Bevy refuses an order against a system that has been added twice, as avian's set-up does.
        if nodes_of(schedule.graph(), propagate_parent_transforms).len() > 1 {
            schedule.add_systems(system.after(TransformSystems::Propagate));
        } else {
            let system = system
                .in_set(TransformSystems::Propagate)
                .in_set(Turn::Propagated);
            schedule.add_systems(
                system
                    .after(propagate_parent_transforms)
                    .after(sync_simple_transforms),
            );
        }
    });
}

fn has_work(world: &World) -> bool {
    world.resource::<Agenda>().is_in_use || bends::may_have_staying_joints(world)
}

/// The paths that have been reported to name nothing, each with its prefab.
#[derive(Default)]
struct Complaints(HashSet<(Option<Entity>, String)>);

impl Complaints {
    /// `what` is the start of a sentence that goes on with the instance's path.
    fn note(&mut self, world: &World, what: &str, instance: Entity, path: &str) {
        let is_early = awaits_prefab(world, instance);
        if !is_early
            && self
                .0
                .insert((parts_base(world, instance), path.to_owned()))
        {
            let why = describe_absence(world, instance, path);
            error!(
                "{what} {} has no effect, because {why}",
                world.path(instance)
            );
        }
    }
}

#[derive(Default)]
struct State {
    bends: bends::Bends,
    complaints: Complaints,
    /// What comes between each entity's parent and its `Transform`.
    seats: EntityHashMap<Affine3A>,
    found: Vec<sockets::Found>,
    tracks: tracks::Tracks,
    #[cfg(feature = "looks")]
    bindings: binding::Bindings,
}

/// The tables with a component whose rows transforms reach.
fn placed_tables<T: Component>(world: &World) -> impl Iterator<Item = TableRef<'_>> {
    TableRef::having::<T>(world).filter(|table| {
        let mut disabling = world.resource::<DefaultQueryFilters>().disabling_ids();
        !disabling.any(|id| table.has(id))
    })
}

fn place_parts(world: &mut World, mut state: Local<State>) {
    let _span = tracing::debug_span!("place_parts").entered();
    let state = &mut *state;
    state.bends.follow(world, &mut state.complaints);
    state.seats.clear();
    state.tracks.begin_frame(world);
    sockets::find_seats(
        world,
        (&mut state.found, &state.tracks),
        &mut state.seats,
        &mut state.complaints,
    );

    let mut tops = core::mem::take(&mut world.resource_mut::<Agenda>().freed);
    tops.extend(placed_tables::<Offset>(world).flat_map(TableRef::entities));
    tops.extend(state.seats.keys());
    let is_placed = |it| state.seats.contains_key(&it) || world.get::<Offset>(it).is_some();
    tops.retain(|&top| !ancestors(world, top).any(is_placed));
    let mut unvisited = Vec::new();
    for top in tops {
        let parent = world.get::<ChildOf>(top).map(ChildOf::parent);
        let above = parent.map_or(Some(GlobalTransform::IDENTITY), |it| world.get(it).copied());
        unvisited.extend(above.map(|it| (top, it.affine())));
        propagate(world, &mut unvisited, &state.seats, |_| None);
    }
    #[cfg(feature = "looks")]
    state.bindings.follow(world, &state.seats);
}

/// Writes the `GlobalTransform`s at and below some entities, each of which comes with its parent's.
/// Where `fixed` has a place for an entity, that holds.
fn propagate(
    world: &mut World,
    unvisited: &mut Vec<(Entity, Affine3A)>,
    seats: &EntityHashMap<Affine3A>,
    fixed: impl Fn(Entity) -> Option<Affine3A>,
) {
    while let Some((entity, above)) = unvisited.pop() {
        let Ok(mut found) = world.get_entity_mut(entity) else {
            continue;
        };
        let Some(local) = local_place(found.as_readonly()).filter(|_| !found.contains::<Prefab>())
        else {
            continue;
        };
        let place = fixed(entity)
            .unwrap_or_else(|| seats.get(&entity).map_or(above, |&it| above * it) * local);
        if let Some(mut global) = found.get_mut::<GlobalTransform>() {
            global.set_if_neq(place.into());
            let children = found.get::<Children>().into_iter().flatten();
            unvisited.extend(children.map(|&child| (child, place)));
        }
    }
}

/// An entity's `Transform`, with the offset that its instance has for it.
fn local_place(entity: EntityRef) -> Option<Affine3A> {
    let own = entity.get::<Transform>()?.compute_affine();
    Some(entity.get::<Offset>().map_or(own, |it| own * it.matrix))
}
