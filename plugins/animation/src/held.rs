//! Keeps what a playback holds in a component of its own, so that it is cloned and saved.

use bevy_animation::AnimationTargetId;
use bevy_asset::uuid::Uuid;
use bevy_ecs::{lifecycle::HookContext, prelude::*, world::DeferredWorld};
use bevy_lineage_model::{
    ReflectMemberComponent,
    internal::{Channels, Held, Playback},
};
use bevy_math::{Quat, Vec3};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// The fields of bones that an earlier clip has moved and the present ones do not, as that left them.
#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, MemberComponent, Default, Clone, Debug, PartialEq)]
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
    for &part in &crate::staying::governed(world, root)[1..] {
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
