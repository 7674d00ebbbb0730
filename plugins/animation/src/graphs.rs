//! Poses folded instances by Bevy's own `AnimationPlayer` and graph.
//!
//! Bevy goes on keeping the time, the weights and the transitions, and moves whatever is an entity.
//! In each frame we bring the playback up to date with its player. The playback counts as changed only
//! if the GPU could not have foreseen that, so one that plays on uploads nothing.

mod arrangement;
mod errands;
mod plans;
mod wiring;
pub(crate) mod written;

use alloc::sync::Arc;

use bevy_animation::{
    AnimationPlayer, graph::AnimationGraphHandle, transition::AnimationTransitions,
};
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_model::internal::{Playback, Poses, Stack};
use bevy_lineage_prefab::{
    Prefab, Unfolded,
    internal::{Carrier, is_part},
};
use bevy_lineage_support::internal::{AllowHidden, TableRef};
use bevy_utils::Parallel;

use crate::{
    ClipPlayer,
    compat::ClipEvent,
    director::{Director, Frame},
    handover::Graphs,
    held::{self, HeldPose},
    playing::Outlook,
    staying,
};
use arrangement::Arrangement;
use errands::{Errand, Follower, due_events};
pub(crate) use plans::Plans;
pub(crate) use wiring::{reaches_beyond_its_part, wire};

/// The GPU is told again where a player is once it may be so many seconds off. Bevy adds its time up
/// in single precision.
const MOST_DRIFT: f32 = 1e-4;

/// On an instance whose playback follows Bevy's player.
#[derive(Component)]
#[component(clone_behavior = Custom(held::give_clone_the_pose))]
pub(crate) struct Followed {
    arrangement: Arc<Arrangement>,
    drift: f32,
}

/// Whether the game has changed which clips a graph plays, since its playback was last updated.
pub(crate) fn is_outdated(entity: EntityRef) -> bool {
    entity.get().is_some_and(|Followed { arrangement, .. }| {
        let graph = entity.get::<AnimationGraphHandle>().map(|it| it.id());
        graph != Some(arrangement.graph)
            || entity
                .get()
                .and_then(|it| arrangement.actives(it))
                .is_none()
    })
}

/// Whether an entity has a graph that is not one of those which stand for a `ClipPlayer`.
pub(crate) fn has_games_graph(world: &World, entity: EntityRef) -> bool {
    let is_ours = |it: &AnimationGraphHandle| {
        world
            .get_resource::<Graphs>()
            .is_some_and(|all| all.has(it.id()))
    };
    entity.get().is_some_and(|it| !is_ours(it))
}

/// Whether an entity's pose comes from a graph, or will from this frame on.
pub(crate) fn plays_graph(world: &World, entity: EntityRef) -> bool {
    let has_begun = |it: &AnimationPlayer| {
        entity.contains::<Followed>() || it.playing_animations().next().is_some()
    };
    entity.get().is_some_and(has_begun)
        && (entity.contains::<Carrier>() || entity.contains::<Unfolded>())
        && has_games_graph(world, entity)
}

/// Takes the graph away, for a `ClipPlayer` that takes over.
pub(crate) fn dismiss(world: &mut World, root: Entity) {
    wiring::unwire(world, root);
    (world.entity_mut(root))
        .remove::<(Followed, AnimationGraphHandle, AnimationTransitions)>()
        .insert(AnimationPlayer::default());
    held::drop_if_empty(&mut world.entity_mut(root));
}

type MayFold = Or<(With<Carrier>, With<Unfolded>)>;
type Candidates = QueryState<
    EntityRef<'static>,
    (
        With<AnimationPlayer>,
        With<AnimationGraphHandle>,
        MayFold,
        Without<Followed>,
        Without<Prefab>,
        AllowHidden,
    ),
>;
type Lost = QueryState<
    Entity,
    (
        With<Followed>,
        Or<(
            Without<AnimationPlayer>,
            Without<AnimationGraphHandle>,
            (Without<Carrier>, Without<Unfolded>),
            Without<Playback>,
        )>,
        AllowHidden,
    ),
>;
type Following = QueryState<(
    Entity,
    &'static AnimationPlayer,
    &'static AnimationGraphHandle,
    &'static mut Followed,
    &'static mut Playback,
    (
        Option<Ref<'static, Children>>,
        Option<Ref<'static, Carrier>>,
    ),
)>;
type Rivals = QueryState<Entity, (Added<AnimationGraphHandle>, With<ChildOf>)>;

/// The events of folded parts, each with its instance and its weight. They wait for Bevy's own.
#[derive(Resource, Default)]
pub(crate) struct DueEvents(Vec<(Entity, ClipEvent, f32)>);

pub(crate) fn any_graphs(
    players: Query<
        (),
        (
            Or<(With<Followed>, (With<AnimationGraphHandle>, MayFold))>,
            Without<Prefab>,
            AllowHidden,
        ),
    >,
    outlook: Res<Outlook>,
) -> bool {
    outlook.has_plans || !players.is_empty()
}

pub(crate) fn follow_graphs(
    world: &mut World,
    (candidates, lost): (&mut Candidates, &mut Lost),
    (following, rivals): (&mut Following, &mut Rivals),
    mut errands: Local<Parallel<Vec<(Entity, Errand)>>>,
) {
    let _span = tracing::debug_span!("follow_graphs").entered();
    let Some(frame) = (world.get_resource::<Poses>()).map(|it| Frame {
        start: it.before,
        end: it.now,
    }) else {
        return;
    };
    for root in Vec::from_iter(lost.iter(world)) {
        let_go(world, root, frame);
    }
    for rival in Vec::from_iter(rivals.iter(world)) {
        let root = ancestors(world, rival).find(|&it| world.get::<Followed>(it).is_some());
        if let Some(root) = root.filter(|_| is_part(world, rival)) {
            wiring::unwire(world, root);
            wire(world, root);
        }
    }
    world.try_resource_scope(|world, mut director: Mut<Director>| {
        let has_news = core::mem::take(&mut director.has_news_for_graphs);
        director.plans.follow_edits(world, has_news);
        following.par_iter_mut(world).for_each_init(
            || errands.borrow_local_mut(),
            |errands, (entity, player, graph, mut followed, mut playback, (children, carrier))| {
                let Followed { arrangement, drift } = followed.bypass_change_detection();
                let has_other_parts = has_news
                    || children.as_ref().is_some_and(Ref::is_changed)
                    || carrier.as_ref().is_some_and(Ref::is_changed);
                let actives = arrangement.actives(player);
                let Some(actives) =
                    actives.filter(|_| arrangement.graph == graph.id() && !has_other_parts)
                else {
                    return errands.push((entity, Errand::Rearrange { has_other_parts }));
                };
                let own = playback.bypass_change_detection();
                let since = core::mem::replace(&mut own.since, frame.start);
                let times = [since, frame.start].map(|it| frame.end.saturating_sub(it));
                let difference = arrangement.tell(&mut own.layers, &actives, times);
                *drift += difference.drift;
                if difference.is_steered || *drift > MOST_DRIFT || arrangement.is_beyond_gpu {
                    *drift = 0.0;
                    playback.measure();
                    errands.extend(children.map(|_| (entity, Errand::Share)));
                }
                errands.extend(due_events(arrangement, &actives).map(|it| (entity, it)));
            },
        );
        let mut all = Vec::new();
        errands.drain_into(&mut all);
        let new = candidates.iter(world).filter(|&it| plays_graph(world, it));
        all.extend(new.map(|it| {
            (
                it.id(),
                Errand::Rearrange {
                    has_other_parts: true,
                },
            )
        }));
        // The same world fires its events in the same order, whichever thread has met them.
        all.sort_by_key(|it| it.0.index_u32());
        let mut follower = Follower {
            is_early: false,
            director: &mut director,
            frame,
        };
        for (root, errand) in all {
            follower.run(world, root, errand);
        }
        let mut outlook = world.resource_mut::<Outlook>();
        outlook.is_waiting |= director.clips.any_loading();
        outlook.has_plans = !director.plans.is_empty();
    });
}

pub(crate) fn fire_events(world: &mut World) {
    world.try_resource_scope(|world, mut due: Mut<DueEvents>| {
        for (root, event, weight) in due.0.drain(..) {
            (event.fire)(&mut world.commands(), root, event.time, weight);
        }
    });
    world.flush();
}

/// The players that have played before and are not followed yet, as after a load.
pub(crate) fn resumed(world: &World) -> impl Iterator<Item = Entity> {
    let tables = TableRef::having::<AnimationGraphHandle>(world).filter(|it| {
        (it.column::<Carrier>().is_some() || it.column::<Unfolded>().is_some())
            && it.column::<Followed>().is_none()
            && it.column::<Prefab>().is_none()
    });
    let players = tables.flat_map(|it| {
        it.entities()
            .iter()
            .zip(it.column::<AnimationPlayer>().unwrap_or_default())
    });
    let played = players.filter(|it| it.1.playing_animations().any(|it| it.1.elapsed() > 0.0));
    played
        .map(|it| *it.0)
        .filter(|&it| plays_graph(world, world.entity(it)))
}

/// Gives those the pose that they had, before Bevy goes on. A clip that ends in this very frame then
/// leaves its bones where they were.
pub(crate) fn resume(world: &mut World, director: &mut Director) {
    let frame = Frame {
        end: director.frame.start,
        ..director.frame
    };
    let mut follower = Follower {
        director,
        frame,
        is_early: true,
    };
    for root in Vec::from_iter(resumed(world)) {
        follower.run(
            world,
            root,
            Errand::Rearrange {
                has_other_parts: true,
            },
        );
    }
}

/// For a player that has lost its graph. The pose stays as it is, as in Bevy.
fn let_go(world: &mut World, root: Entity, frame: Frame) -> Option<()> {
    world.get_entity(root).ok()?;
    wiring::unwire(world, root);
    let mut own = world.entity_mut(root);
    held::drop_if_empty(own.remove::<Followed>());
    if let Some(mut player) = own.get_mut::<ClipPlayer>() {
        player.yielded = false;
    } else if !own.contains::<Carrier>() {
        own.remove::<(Playback, HeldPose)>();
        return None;
    }
    let mut playback = own.get::<Playback>()?.clone();
    playback.replace(Stack::new(), frame.start);
    held::store(&mut own, playback);
    staying::take_in_parts(world, root)
}
