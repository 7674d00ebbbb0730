//! Gives `UnfoldedNearby` parts their entities near a *seeker*, which is an entity with an
//! [`UnfoldRadius`], and folds them again behind it.

mod carriers;
mod grid;
mod routes;

use core::time::Duration;

use bevy_app::{App, FixedFirst, FixedLast, Last, SpawnScene};
use bevy_ecs::{
    change_detection::Tick, entity::EntityHashMap, prelude::*, schedule::ScheduleLabel,
    system::SystemState,
};
use bevy_lineage_hierarchy::internal::{children, subtree};
use bevy_lineage_prefab::{
    KeptPart, UnfoldedNearby,
    internal::{
        nearby::{CarriesNearby, SettingUp, put_away},
        overriding::keep_part,
    },
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, Turn};
use bevy_math::Vec3A;
use bevy_platform::time::Instant;
use bevy_reflect::Reflect;
use bevy_transform::components::{GlobalTransform, Transform};

use carriers::{Carriers, anchor_of};

/// A part leaves this many times as far out as it comes, so that it does not flicker at the edge.
const MARGIN: f32 = 1.25;
/// The frames until a part that could not be folded is tried again.
const PAUSE: u32 = 32;

/// Parts with [`UnfoldedNearby`] are entities while their instances are within this distance of
/// the entity. They come nearest first, within the streaming budget, and go a quarter further out.
#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component, Clone, Debug, PartialEq)]
#[require(Transform)]
#[type_path = "bevy_lineage"]
pub struct UnfoldRadius(pub f32);

#[derive(Clone, Copy)]
struct Seeker {
    center: Vec3A,
    radius: f32,
}

impl Seeker {
    /// The distance to a ball, if that is in reach.
    fn gap(self, center: Vec3A, radius: f32) -> Option<f32> {
        Some(self.center.distance(center) - radius).filter(|&it| it <= self.radius)
    }
}

/// Around `PostUpdate` and each fixed step: notes how new parts have been set up.
#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct NoteSettingUp;

pub(crate) fn add_to(app: &mut App) {
    let awaits_frame: fn(Res<SettingUp>) -> bool = |it| it.awaits_frame();
    let awaits_step: fn(Res<SettingUp>) -> bool = |it| it.awaits_step();
    for (schedule, note, is_due) in [
        (
            SpawnScene.intern(),
            SettingUp::end_update as fn(&mut World),
            awaits_frame,
        ),
        (Last.intern(), SettingUp::end_frame, awaits_frame),
        (FixedFirst.intern(), SettingUp::begin_step, awaits_step),
        (FixedLast.intern(), SettingUp::end_step, awaits_step),
    ] {
        let note = note
            .run_if(is_due)
            .in_set(NoteSettingUp)
            .in_set(Turn::First);
        app.add_systems(schedule, note.ambiguous_with_all());
    }
    app.register_type::<UnfoldRadius>()
        .init_resource::<SettingUp>();
    Carriers::init(app.world_mut());
}

pub(crate) fn has_work(world: &World) -> bool {
    TableRef::having::<CarriesNearby>(world).next().is_some()
}

type Queries = (
    Query<'static, 'static, (&'static UnfoldRadius, Ref<'static, GlobalTransform>)>,
    Query<'static, 'static, Entity, (With<UnfoldedNearby>, With<KeptPart>)>,
);

/// What is kept from frame to frame.
#[derive(Default)]
pub(crate) struct Memory {
    queries: Option<SystemState<Queries>>,
    last_run: Tick,
    /// The far parts that could not be folded, each with the frames until it is tried again.
    pausing: EntityHashMap<u32>,
}

/// Brings and folds parts until `budget` is spent.
pub(crate) fn serve(world: &mut World, memory: &mut Memory, start: Instant, budget: Duration) {
    let _span = tracing::debug_span!("unfold_nearby").entered();
    let queries = memory
        .queries
        .get_or_insert_with(|| SystemState::new(world));
    let Ok((seekers, kept)) = queries.get(world) else {
        return;
    };
    // A new seeker is still at the origin.
    let is_any_new = seekers
        .iter()
        .any(|(_, at)| at.last_changed() == at.added());
    let seekers = seekers
        .iter()
        .filter(|(radius, at)| radius.0 >= 0.0 && at.last_changed() != at.added());
    let seekers = Vec::from_iter(seekers.map(|(radius, at)| Seeker {
        center: at.translation_vec3a(),
        radius: radius.0,
    }));
    let mut far = Vec::from_iter(kept.iter().filter(|_| !is_any_new));
    keep_far(world, &seekers, &mut far);
    memory.pausing.retain(|_, frames| {
        *frames -= 1;
        *frames > 0
    });
    far.retain(|it| !memory.pausing.contains_key(it));

    let (now, mut wanted) = (world.increment_change_tick(), Vec::new());
    let window = ChangeWindow::new(core::mem::replace(&mut memory.last_run, now), now);
    world.resource_scope(|world, mut carriers: Mut<Carriers>| {
        carriers.follow(
            world,
            window,
            seekers.iter().map(|it| it.radius).reduce(f32::max),
        );
        seekers
            .iter()
            .for_each(|&it| carriers.find_wanted(world, it, &mut wanted));
    });
    // Stable, so that a part comes before those below it.
    wanted.sort_by(|a, b| a.2.total_cmp(&b.2));

    // In turns, so that neither waits for the other.
    let (mut wanted, mut far) = (wanted.into_iter(), far.into_iter());
    let mut has_time = !budget.is_zero();
    while has_time && wanted.len() + far.len() > 0 {
        if let Some((carrier, origins, _)) = wanted.next() {
            let since = world.change_tick();
            if let Some(part) = keep_part(world, carrier, &origins) {
                SettingUp::note_brought(world, part, since);
            }
        }
        if let Some(part) = far.next().filter(|&it| put_away(world, it) == Some(false)) {
            memory.pausing.insert(part, PAUSE);
        }
        has_time = start.elapsed() < budget;
    }
}

/// Keeps the parts that are beyond the margin of every seeker, and have no such part below them.
fn keep_far(world: &World, seekers: &[Seeker], parts: &mut Vec<Entity>) {
    // Neighbours in a table have mostly come for the same seeker.
    let mut last = 0;
    parts.retain(|&part| {
        let Some(anchor) = anchor_of(world, part) else {
            return true;
        };
        let holds =
            |&it: &usize| seekers[it].center.distance(anchor) <= seekers[it].radius * MARGIN;
        let holder = (last..seekers.len()).chain(0..last).find(holds);
        last = holder.unwrap_or(last);
        let is_inner = |&it: &Entity| {
            it != part
                && world.get::<UnfoldedNearby>(it).is_some()
                && world.get::<KeptPart>(it).is_some()
        };
        holder.is_none()
            && (children(world, part).is_empty()
                || !subtree(world, part, |_| true).iter().any(is_inner))
    });
}
