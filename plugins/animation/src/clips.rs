//! What is known of each clip that has been asked for.

use alloc::sync::Arc;

use bevy_animation::{
    AnimationClip, VariableCurve, animated_field,
    animation_curves::{AnimatableProperty, AnimatedField},
};
use bevy_asset::{AssetEvent, AssetId, AssetServer, Assets, Handle, LoadState};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{Channels, Motion, TrackId, longest_bakeable};
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;
use tracing::error;

use crate::compat::{ClipEvent, events_of};

pub(crate) type ClipId = AssetId<AnimationClip>;

pub(crate) struct Clip {
    pub(crate) motion: Arc<Motion>,
    /// By their time.
    pub(crate) events: Vec<ClipEvent>,
    /// Whether it animates more than transforms, such as morph weights.
    pub(crate) has_other_curves: bool,
}

enum State {
    Loading,
    /// The reason has been logged.
    Unplayable,
    Ready(Clip),
}

pub(crate) enum Found<'a> {
    Loading,
    Unplayable,
    Ready(&'a Clip),
}

#[derive(Default)]
pub(crate) struct Clips {
    all: HashMap<ClipId, State>,
    events: MessageCursor<AssetEvent<AnimationClip>>,
}

impl Clips {
    pub(crate) fn get(&self, id: ClipId) -> Option<&Clip> {
        match self.all.get(&id)? {
            State::Ready(clip) => Some(clip),
            _ => None,
        }
    }

    /// `player` is named if the clip turns out to be unplayable.
    pub(crate) fn find(
        &mut self,
        world: &World,
        handle: &Handle<AnimationClip>,
        player: Entity,
    ) -> Found<'_> {
        let state = self.all.entry(handle.id()).or_insert_with(|| {
            prepare(world, handle.id()).unwrap_or_else(|problem| {
                error!(
                    "{} keeps its rest pose, because {} {problem}",
                    world.path(player),
                    describe(handle)
                );
                State::Unplayable
            })
        });
        match state {
            State::Loading => Found::Loading,
            State::Unplayable => Found::Unplayable,
            State::Ready(clip) => Found::Ready(clip),
        }
    }

    pub(crate) fn any_loading(&self) -> bool {
        self.all.values().any(|it| matches!(it, State::Loading))
    }

    /// Forgets the clips that have been loaded, edited or dropped, or have failed to load. Returns
    /// those whose players must be looked at again.
    pub(crate) fn forget_changed(&mut self, world: &World) -> Vec<ClipId> {
        let mut changed = Vec::new();
        let events = world.get_resource().map(|all| self.events.read(all));
        for event in events.into_iter().flatten() {
            // A clip that is added may have been found before it is announced.
            let is_known = |id| match self.all.get(&id) {
                Some(State::Ready(_)) => true,
                Some(State::Unplayable) => !can_play(world, id),
                _ => false,
            };
            match *event {
                AssetEvent::Unused { id } => _ = self.all.remove(&id),
                AssetEvent::Added { id } if is_known(id) => {}
                AssetEvent::Added { id }
                | AssetEvent::Modified { id }
                | AssetEvent::Removed { id } => {
                    changed.extend(self.all.remove(&id).map(|_| id));
                }
                AssetEvent::LoadedWithDependencies { .. } => {}
            }
        }
        let has_ended = |&id: &ClipId, state: &mut State| {
            matches!(state, State::Loading) && !is_loading(world, id)
        };
        changed.extend(self.all.extract_if(has_ended).map(|(id, _)| id));
        changed
    }
}

pub(crate) fn describe(clip: &Handle<AnimationClip>) -> String {
    clip.path().map_or_else(
        || "its clip".to_owned(),
        |path| format!("the clip `{path}`"),
    )
}

fn asset(world: &World, id: ClipId) -> Option<&AnimationClip> {
    world.get_resource::<Assets<AnimationClip>>()?.get(id)
}

fn load_state(world: &World, id: ClipId) -> Option<LoadState> {
    world.get_resource::<AssetServer>()?.get_load_state(id)
}

fn is_loading(world: &World, id: ClipId) -> bool {
    asset(world, id).is_none()
        && matches!(
            load_state(world, id),
            Some(LoadState::Loading | LoadState::NotLoaded)
        )
}

fn can_play(world: &World, id: ClipId) -> bool {
    asset(world, id).is_some_and(|clip| check(clip).is_ok())
}

/// An error goes on from the clip's name.
fn check(clip: &AnimationClip) -> Result<(), String> {
    let (duration, longest) = (clip.duration(), longest_bakeable(clip.curves().len()));
    if duration.is_nan() || duration <= 0.0 {
        return Err("has no length. Give it a second keyframe, or call `set_duration`.".to_owned());
    }
    if duration > longest {
        return Err(format!(
            "is too large to bake: it lasts {duration} s, and one with {} targets may last {longest:.0} s. \
             Split it, or play it with Bevy's `AnimationPlayer` on an unfolded instance.",
            clip.curves().len()
        ));
    }
    Ok(())
}

fn prepare(world: &World, id: ClipId) -> Result<State, String> {
    let Some(clip) = asset(world, id) else {
        return match load_state(world, id) {
            _ if is_loading(world, id) => Ok(State::Loading),
            Some(LoadState::Failed(error)) => Err(format!(
                "failed to load. Check its path and its label. {error}"
            )),
            _ => Err(
                "does not exist. Load or add it, in an app that has Bevy's `AnimationPlugin`."
                    .to_owned(),
            ),
        };
    };
    check(clip)?;
    let (mut tracks, mut has_other_curves) =
        (HashMap::<TrackId, [Option<VariableCurve>; 3]>::new(), false);
    let fields = (
        animated_field!(Transform::translation),
        animated_field!(Transform::rotation),
        animated_field!(Transform::scale),
    );
    let fields = [
        fields.0.evaluator_id(),
        fields.1.evaluator_id(),
        fields.2.evaluator_id(),
    ];
    for (target, curves) in clip.curves() {
        let track = tracks.entry(target.0.as_u128()).or_default();
        for curve in curves {
            match fields
                .iter()
                .position(|field| *field == curve.0.evaluator_id())
            {
                Some(field) => track[field] = Some(curve.clone()),
                None => has_other_curves = true,
            }
        }
    }
    let ids = tracks.keys().copied().collect();
    let sample = move |track, time| {
        fn at<T: 'static>(curve: &Option<VariableCurve>, time: f32) -> Option<T> {
            Some(*curve.as_ref()?.0.sample_clamped(time).downcast().ok()?)
        }
        tracks
            .get(&track)
            .map_or_else(Channels::default, |[translation, rotation, scale]| {
                Channels {
                    translation: at(translation, time),
                    rotation: at(rotation, time),
                    scale: at(scale, time),
                }
            })
    };
    Ok(State::Ready(Clip {
        motion: Arc::new(Motion::new(clip.duration(), ids, sample)),
        events: events_of(clip),
        has_other_curves,
    }))
}
