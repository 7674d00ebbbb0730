//! What a game may do, through the public API.

use std::time::Duration;

use bevy::{animation::RepeatAnimation, ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::{
    hierarchy::internal::{is_in_disabled_tree, subtree},
    prelude::*,
};
use proptest::{prelude::*, sample::Index};

use super::{
    parts::{OfPart, of_part},
    run::{Life, OwnedBy, Patch, Run, Selected, Wanted},
    view::Place,
};
use crate::{
    files::project::Aim,
    fixture::{Attack, Health, root_of},
};

#[derive(Clone, Debug)]
pub enum Operation {
    /// With the index of a base.
    Spawn(usize),
    SpawnKnight,
    /// One that has a graph of its own, and Bevy's player.
    SpawnActor,
    SpawnSwarm(usize),
    Patch(Patch),
    SaveAndLoad,
    /// In the saved run, a root is despawned and restored.
    Undo(Index),
    /// In the saved run, all is unloaded with its region, and loaded again.
    Stream,
    /// The player leaves and comes back, perhaps in a game that was saved meanwhile.
    Travel {
        saves: bool,
    },
    /// Of the entity at one of the places.
    Edit(Index, Edit),
    OfRoot(Index, OfRoot),
    /// Of the part at one of the places, by its path.
    OfPart(Index, OfPart),
}

#[derive(Clone, Copy, Debug)]
pub enum Edit {
    /// The values below 3 call up an observer.
    SetHealth(u32),
    RemoveHealth,
    RevertHealth,
    Hurt(u32),
    SetAttack(u32),
    OptOut,
    Move(u8),
    AimAt(Index),
    GiveTo(Index),
    Attach(Option<usize>),
    MoveTo(Index),
    Despawn,
    DisableTree,
    EnableTree,
}

#[derive(Clone, Copy, Debug)]
pub enum OfRoot {
    Rebase(usize),
    MixIn(bool),
    Fold,
    Unfold,
    AutoLod(bool),
    Select(bool),
    Clone,
    /// Of all its differences.
    Revert,
    Disable(bool),
    /// The fade is in frames.
    Play {
        clip: usize,
        once: bool,
        fade: u8,
    },
    SetSpeed(u8),
    AddMember(u32),
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        (0..6_u32).prop_map(Edit::SetHealth),
        Just(Edit::RemoveHealth),
        Just(Edit::RevertHealth),
        (0..9_u32).prop_map(Edit::Hurt),
        (0..9_u32).prop_map(Edit::SetAttack),
        Just(Edit::OptOut),
        (1..9_u8).prop_map(Edit::Move),
        any::<Index>().prop_map(Edit::AimAt),
        any::<Index>().prop_map(Edit::GiveTo),
        prop::option::of(0..4_usize).prop_map(Edit::Attach),
        any::<Index>().prop_map(Edit::MoveTo),
        Just(Edit::Despawn),
        Just(Edit::DisableTree),
        Just(Edit::EnableTree),
    ]
}

fn of_root() -> impl Strategy<Value = OfRoot> {
    prop_oneof![
        (0..4_usize).prop_map(OfRoot::Rebase),
        any::<bool>().prop_map(OfRoot::MixIn),
        Just(OfRoot::Fold),
        Just(OfRoot::Unfold),
        any::<bool>().prop_map(OfRoot::AutoLod),
        any::<bool>().prop_map(OfRoot::Select),
        Just(OfRoot::Clone),
        Just(OfRoot::Revert),
        any::<bool>().prop_map(OfRoot::Disable),
        (0..3_usize, any::<bool>(), 0..4_u8).prop_map(|(clip, once, fade)| OfRoot::Play {
            clip,
            once,
            fade
        }),
        (0..4_u8).prop_map(OfRoot::SetSpeed),
        (0..9_u32).prop_map(OfRoot::AddMember),
    ]
}

pub fn operations() -> impl Strategy<Value = Vec<Operation>> {
    let operation = prop_oneof![
        3 => (0..4_usize).prop_map(Operation::Spawn),
        1 => Just(Operation::SpawnKnight),
        1 => Just(Operation::SpawnActor),
        1 => (0..4_usize).prop_map(Operation::SpawnSwarm),
        1 => (0..9_u32).prop_map(|it| Operation::Patch(Patch::Rebalance(it))),
        1 => (0..4_u32).prop_map(|it| Operation::Patch(Patch::Reload(it))),
        1 => (0..4_usize, 0..9_u8).prop_map(|(base, it)| Operation::Patch(Patch::Apply(base, it))),
        2 => Just(Operation::SaveAndLoad),
        2 => any::<Index>().prop_map(Operation::Undo),
        1 => Just(Operation::Stream),
        3 => any::<bool>().prop_map(|saves| Operation::Travel { saves }),
        14 => (any::<Index>(), edit()).prop_map(|(at, it)| Operation::Edit(at, it)),
        14 => (any::<Index>(), of_part()).prop_map(|(at, it)| Operation::OfPart(at, it)),
        9 => (any::<Index>(), of_root()).prop_map(|(at, it)| Operation::OfRoot(at, it)),
    ];
    prop::collection::vec(operation, 1..60)
}

impl Operation {
    /// `places` are those of all entities of the unfolded twin. `step` makes names unique.
    pub fn apply(&self, run: &mut Run, places: &[Place], step: usize) {
        let spawn = |run: &mut Run, root| run.roots.push(root);
        let at = Transform::from_xyz(0.0, 0.0, step as f32);
        match *self {
            Self::Spawn(base) => {
                let base = run.bases[base];
                let root = run.add((IsA(base), at));
                spawn(run, root);
            }
            Self::SpawnKnight => {
                let knight = (IsA(run.knight), ClipPlayer::new(run.clips[0].clone()), at);
                let root = run.add(knight);
                spawn(run, root);
            }
            Self::SpawnActor => {
                let (graph, nodes) = AnimationGraph::from_clips(run.clips.clone());
                let (mut player, mut transitions) =
                    (AnimationPlayer::default(), AnimationTransitions::new());
                transitions
                    .play(&mut player, nodes[0], Duration::ZERO)
                    .repeat();
                let (graph, knight) = (AnimationGraphHandle(run.add_asset(graph)), run.knight);
                let root = run.add((IsA(knight), graph, player, transitions, at));
                spawn(run, root);
                // Bevy plays a new graph only from the frame after next.
                (0..2).for_each(|_| run.frame());
            }
            Self::SpawnSwarm(base) => {
                let swarm = Swarm::<()>::new(run.bases[base]);
                let root = run.add((swarm, at));
                spawn(run, root);
            }
            Self::Patch(patch) => run.patch(patch),
            Self::Travel { .. } => run.walk(true),
            Self::Edit(index, edit) => {
                // A clip writes the joints, whatever a game does to them.
                let is_free = |it: &&Place| {
                    it.names.is_empty() || !run.is_instance_of(run.roots[it.root], run.knight)
                };
                let places = Vec::from_iter(places.iter().filter(is_free));
                if !places.is_empty() {
                    edit.apply(run, index.get::<&Place>(&places), &places, step);
                }
            }
            Self::OfRoot(index, operation) if !run.roots.is_empty() => {
                let root = *index.get(&run.roots);
                operation.apply(run, root);
            }
            Self::OfPart(index, operation) if !places.is_empty() => {
                operation.apply(run, index.get(places), step);
            }
            Self::OfRoot(..)
            | Self::OfPart(..)
            | Self::SaveAndLoad
            | Self::Undo(_)
            | Self::Stream => {}
        }
        run.flush();
    }
}

impl Edit {
    fn apply(self, run: &mut Run, place: &Place, places: &[&Place], step: usize) {
        let (entity, name) = (place.unfold(run), Name::new(format!("new {step}")));
        match self {
            Self::SetHealth(value) => run.set(entity, Health(value)),
            Self::RemoveHealth => run.unset::<Health>(entity),
            Self::RevertHealth => _ = run.entity_mut(entity).revert_component::<Health>(),
            Self::Hurt(value) => run
                .get_mut::<Life>(entity)
                .into_iter()
                .for_each(|mut it| it.now = value),
            Self::SetAttack(value) => run.set(entity, Attack(value)),
            Self::OptOut => run.set(entity, OptOut::<Attack>::default()),
            Self::Move(by) => {
                run.get_mut::<Transform>(entity).unwrap().translation.y += f32::from(by);
            }
            Self::AimAt(other) => {
                let other = other.get(places).unfold(run);
                run.set(entity, Aim(other));
                run.set(other, Wanted(other));
            }
            Self::GiveTo(other) => {
                let other = other.get(places).unfold(run);
                if other != entity {
                    run.set(entity, OwnedBy(other));
                }
            }
            Self::Attach(None) => _ = run.add((name, Transform::default(), ChildOf(entity))),
            Self::Attach(Some(base)) => {
                let base = run.bases[base];
                run.add((name, IsA(base), ChildOf(entity)));
            }
            // A refresh gives no new parts to a nested prefab that has left its instance.
            Self::MoveTo(other)
                if place.names.last().is_some_and(|it| it != "hut")
                    && !other.get(places).is_within(place) =>
            {
                let parent = other.get(places).unfold(run);
                run.set(entity, (name, ChildOf(parent)));
            }
            Self::MoveTo(_) => {}
            Self::Despawn => _ = run.despawn(entity),
            Self::DisableTree => _ = run.entity_mut(entity).disable_tree(),
            Self::EnableTree => _ = run.entity_mut(entity).enable_tree(),
        }
    }
}

/// Reverting one difference may end others.
fn revert_all(run: &mut Run, root: Entity) {
    for _ in 0..500 {
        let Some(difference) = run.differences(root).pop() else {
            return;
        };
        let outcome = run.revert_difference(&difference);
        assert_eq!(outcome, Ok(()), "{}", difference.describe(run));
    }
    panic!("{} still differs", run.explain(root));
}

impl OfRoot {
    fn apply(self, run: &mut Run, root: Entity) {
        let (bases, mixin, clips) = (run.bases, run.mixin, run.clips.clone());
        let is_knight = run.is_instance_of(root, run.knight);
        let is_folded = run.folds
            && [bases[1], bases[2], run.knight]
                .iter()
                .any(|&it| run.is_instance_of(root, it));
        // Bevy's cloner panics on a relationship within the tree that it clones.
        let can_clone = subtree(run, root, |_| true)
            .into_iter()
            .all(|it| (run.get::<OwnedBy>(it)).is_none_or(|owner| root_of(run, owner.0) != root));
        let mut entity = run.entity_mut(root);
        match self {
            Self::Rebase(base) if !is_knight => _ = entity.insert(IsA(bases[base])),
            Self::MixIn(true) if !is_knight => _ = entity.insert(Mixins(vec![mixin])),
            Self::MixIn(false) => _ = entity.remove::<Mixins>(),
            Self::Fold if is_folded => _ = entity.fold(),
            Self::Unfold => _ = entity.unfold(),
            Self::AutoLod(true) => _ = entity.insert(AutoLod::default()),
            Self::AutoLod(false) => _ = entity.remove::<AutoLod>(),
            Self::Select(true) => _ = entity.insert(Selected),
            Self::Select(false) => _ = entity.remove::<Selected>(),
            Self::Clone if can_clone => {
                let clone = entity.clone_and_spawn_with_opt_out(|it| _ = it.linked_cloning(true));
                run.roots.push(clone);
            }
            Self::Revert if !is_knight => revert_all(run, root),
            // That would end a disabled tree for its folded parts, and not for those that are entities.
            Self::Disable(_) if is_in_disabled_tree(entity.world(), root) => {}
            Self::Disable(true) if !is_knight => _ = entity.insert(Disabled),
            Self::Disable(false) => _ = entity.remove::<Disabled>(),
            Self::Play { clip, once, fade } if is_knight => {
                let fade = Duration::from_millis(137) * fade.into();
                if let Some(mut player) = entity.get_mut::<ClipPlayer>() {
                    player.play(clips[clip].clone(), fade).set_once(once);
                } else {
                    let (mut transitions, mut player) = (entity
                        .get_components_mut::<(&mut AnimationTransitions, &mut AnimationPlayer)>())
                    .unwrap();
                    let repeat = if once {
                        RepeatAnimation::Never
                    } else {
                        RepeatAnimation::Forever
                    };
                    (transitions.play(&mut player, AnimationNodeIndex::new(clip + 1), fade))
                        .set_repeat(repeat);
                }
            }
            Self::SetSpeed(speed) if is_knight => {
                if let Some(mut player) = entity.get_mut::<ClipPlayer>() {
                    player.set_speed(speed.into());
                } else {
                    let mut player = entity.get_mut::<AnimationPlayer>().unwrap();
                    (player.playing_animations_mut())
                        .for_each(|it| _ = it.1.set_speed(speed.into()));
                }
            }
            Self::AddMember(number) => {
                if let Some(mut swarm) = entity.get_mut::<Swarm>() {
                    swarm.push(Transform::from_xyz(number as f32, 0.0, 0.0), ());
                    swarm.insert(
                        number as usize / 3,
                        Tint(Color::linear_rgb(number as f32, 0.0, 0.0)),
                    );
                }
            }
            _ => {}
        }
    }
}
