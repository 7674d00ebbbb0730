//! Keeps what a playback holds in a component of its own, so that it is cloned and saved.

use bevy_animation::AnimationTargetId;
use bevy_asset::uuid::Uuid;
use bevy_ecs::{
    entity::{ComponentCloneCtx, SourceComponent},
    lifecycle::HookContext,
    prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_model::{
    ReflectMemberComponent,
    internal::{Channels, Held, Playback, Poses, ReflectSavedAs, Stack},
};
use bevy_math::{Quat, Vec3};
use bevy_reflect::{FromType, Reflect, std_traits::ReflectDefault};

use crate::{
    graphs::{self, Followed},
    staying,
};

/// The fields of bones that an earlier clip has moved and the present ones do not, as that left them.
///
/// An instance that follows a graph has one even if it is empty, so that a save can fill it.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, MemberComponent, SavedAs, Default, Clone, Debug, PartialEq)]
#[component(on_insert = fill_playback)]
#[require(Playback)]
#[type_path = "bevy_lineage"]
pub(crate) struct HeldPose(Vec<HeldBone>);

#[derive(Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
struct HeldBone {
    target: Uuid,
    translation: Option<Vec3>,
    rotation: Option<Quat>,
    scale: Option<Vec3>,
}

impl HeldPose {
    pub(crate) fn of(playback: &Playback) -> Option<Self> {
        let bones = playback.held.as_ref()?.iter().map(|&(track, it)| HeldBone {
            target: Uuid::from_u128(track),
            translation: it.translation,
            rotation: it.rotation,
            scale: it.scale,
        });
        Some(Self(bones.collect()))
    }

    /// Gives a playback that has just been loaded or cloned what it held.
    pub(crate) fn fill(&self, playback: &mut Playback) {
        if playback.held.is_none() && !self.0.is_empty() {
            let mut all = Vec::from_iter(self.0.iter().map(|it| {
                let (translation, rotation, scale) = (it.translation, it.rotation, it.scale);
                (
                    it.target.as_u128(),
                    Channels {
                        translation,
                        rotation,
                        scale,
                    },
                )
            }));
            all.sort_by_key(|it| it.0);
            playback.held = Some(all.into());
            playback.measure();
        }
    }
}

/// The whole pose of an instance whose graph has just been changed. Nothing else could tell a copy
/// where the clips that have been stopped have left the bones.
fn parting_pose(world: &World, root: Entity) -> Option<HeldPose> {
    let root = (world.get_entity(root).ok()).filter(|&it| graphs::is_outdated(it))?;
    let mut playback = root.get::<Playback>()?.clone();
    playback.replace(Stack::new(), world.get_resource::<Poses>()?.now);
    HeldPose::of(&playback)
}

impl FromType<HeldPose> for ReflectSavedAs {
    fn from_type() -> Self {
        Self(|world, entity, _| Some(Box::new(parting_pose(world, entity?)?)))
    }
}

pub(crate) fn give_clone_the_pose(_: &SourceComponent, context: &mut ComponentCloneCtx) {
    let (source, target) = (context.source(), context.target());
    context.queue_deferred(move |world, _| {
        if let Some((held, mut clone)) =
            parting_pose(world, source).zip(world.get_entity_mut(target).ok())
        {
            clone.insert((Playback::default(), held));
        }
    });
}

pub(crate) fn drop_if_empty(entity: &mut EntityWorldMut) {
    if entity.get().is_some_and(|it: &HeldPose| it.0.is_empty()) {
        entity.remove::<HeldPose>();
    }
}

/// Lets go of a folded bone that the game has put somewhere else. `node` is its part of the prefab.
pub(crate) fn after_placing(world: &mut World, carrier: Entity, node: Entity) -> Option<()> {
    let track = world.get::<AnimationTargetId>(node)?.0.as_u128();
    let root = staying::player_above(world, carrier)?;
    let playback = world.get::<Playback>(root);
    let mut playback = (playback.filter(|it| it.held_on(track) != Channels::default())?).clone();
    let others = playback.held.as_ref()?.iter().filter(|it| it.0 != track);
    playback.held = Some(others.copied().collect()).filter(|it: &Held| !it.is_empty());
    playback.measure();
    store(&mut world.entity_mut(root), playback);
    staying::take_in_parts(world, root)
}

fn fill_playback(mut world: DeferredWorld, context: HookContext) {
    let mut entity = world.entity_mut(context.entity);
    if let Ok((held, mut playback)) = entity.get_components_mut::<(&HeldPose, &mut Playback)>() {
        held.fill(&mut playback);
    }
}

/// Gives a player its playback.
pub(crate) fn store(entity: &mut EntityWorldMut, playback: Playback) {
    let old = entity.get::<Playback>().and_then(|it| it.held.as_ref());
    let held = (old.map(Held::as_ptr) != playback.held.as_ref().map(Held::as_ptr))
        .then(|| HeldPose::of(&playback));
    match entity.get_mut::<Playback>() {
        Some(mut old) => *old = playback,
        None => _ = entity.insert(playback),
    }
    match held {
        Some(Some(held)) => _ = entity.insert(held),
        Some(None) if entity.contains::<Followed>() => _ = entity.insert(HeldPose::default()),
        Some(None) => _ = entity.remove::<HeldPose>(),
        None => {}
    }
}

/// Has a player hold what the game has since written to the bones that are entities.
pub(crate) fn take_from_bones(world: &mut World, root: Entity) -> Option<()> {
    let mut playback = world
        .get::<Playback>(root)
        .filter(|it| it.held.is_some())?
        .clone();
    let mut held = playback.held.as_deref()?.to_vec();
    for &part in &staying::governed(world, root)[1..] {
        if let Some((target, &place)) = world.get::<AnimationTargetId>(part).zip(world.get(part))
            && let Ok(index) = held.binary_search_by_key(&target.0.as_u128(), |it| it.0)
        {
            held[index].1 = held[index].1.fields().of(place);
        }
    }
    playback.held = Some(held.into());
    playback.measure();
    store(&mut world.entity_mut(root), playback);
    Some(())
}
