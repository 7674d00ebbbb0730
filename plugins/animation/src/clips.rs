//! What is known of each clip that has been asked for.

use alloc::sync::Arc;
use std::sync::{Mutex, PoisonError};

use bevy_animation::{
    AnimationClip, VariableCurve, animated_field,
    animation_curves::{AnimatableProperty, AnimatedField},
};
use bevy_asset::{AssetEvent, AssetId, AssetServer, Assets, Handle, LoadState};
use bevy_ecs::{message::MessageCursor, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{Channels, Motion, TrackId, longest_bakeable};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_transform::components::Transform;
use tracing::error;

use crate::compat::{ClipEvent, events_of};

pub(crate) type ClipId = AssetId<AnimationClip>;

/// Beyond so many ways of masking one clip, those that nothing plays are forgotten.
const MOST_MASKS: usize = 64;

pub(crate) struct Clip {
    /// What a message calls it.
    pub(crate) name: String,
    pub(crate) motion: Arc<Motion>,
    /// By their time.
    pub(crate) events: Vec<ClipEvent>,
    /// The curves that animate more than transforms, such as morph weights.
    pub(crate) other_curves: Vec<(TrackId, VariableCurve)>,
    /// By the tracks that are left out.
    masked: Mutex<HashMap<Vec<TrackId>, Arc<Motion>>>,
}

impl Clip {
    /// Its motion without some tracks, which are in order.
    pub(crate) fn without(&self, tracks: Vec<TrackId>) -> Arc<Motion> {
        if tracks.is_empty() {
            return self.motion.clone();
        }
        let mut known = self.masked.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() > MOST_MASKS {
            known.retain(|_, it| Arc::strong_count(it) > 1);
        }
        (known
            .entry(tracks)
            .or_insert_with_key(|it| Arc::new(self.motion.without(it))))
        .clone()
    }
}

#[derive(Clone)]
pub(crate) enum Found {
    Loading,
    Unplayable,
    Ready(Arc<Clip>),
}

#[derive(Default)]
pub(crate) struct Clips {
    all: HashMap<ClipId, Found>,
    /// The clips whose problem has been logged.
    said: HashSet<ClipId>,
    events: MessageCursor<AssetEvent<AnimationClip>>,
}

impl Clips {
    pub(crate) fn get(&self, id: ClipId) -> Option<&Clip> {
        match self.all.get(&id)? {
            Found::Ready(clip) => Some(clip),
            _ => None,
        }
    }

    pub(crate) fn find(&mut self, world: &World, handle: &Handle<AnimationClip>) -> Found {
        let found =
            self.all
                .entry(handle.id())
                .or_insert_with(|| match asset(world, handle.id()) {
                    Some(clip) if has_length(clip) => {
                        Found::Ready(Arc::new(prepare(clip, describe(handle))))
                    }
                    None if is_loading(world, handle.id()) => Found::Loading,
                    _ => Found::Unplayable,
                });
        found.clone()
    }

    pub(crate) fn exists(&self, world: &World, handle: &Handle<AnimationClip>) -> bool {
        asset(world, handle.id()).is_some()
    }

    /// Says once what is wrong with a clip, if anything, and what that means for an entity.
    pub(crate) fn complain(
        &mut self,
        world: &World,
        handle: &Handle<AnimationClip>,
        (entity, effect): (Entity, &str),
    ) {
        if self.all.contains_key(&handle.id())
            && !self.said.contains(&handle.id())
            && let Some(problem) = problem_of(world, handle.id())
        {
            self.said.insert(handle.id());
            error!(
                "{} {effect}, because {} {problem}",
                world.path(entity),
                describe(handle)
            );
        }
    }

    pub(crate) fn any_loading(&self) -> bool {
        self.all.values().any(|it| matches!(it, Found::Loading))
    }

    /// Forgets the clips that have been loaded, edited or dropped, or have failed to load. Returns
    /// those whose players must be looked at again.
    pub(crate) fn forget_changed(&mut self, world: &World) -> Vec<ClipId> {
        let mut changed = Vec::new();
        let events = world.get_resource().map(|all| self.events.read(all));
        for event in events.into_iter().flatten() {
            // A clip that is added may have been found before it is announced.
            let is_known = |id| match self.all.get(&id) {
                Some(Found::Ready(_)) => true,
                Some(Found::Unplayable) => !asset(world, id).is_some_and(has_length),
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
        let has_ended = |&id: &ClipId, state: &mut Found| {
            matches!(state, Found::Loading) && !is_loading(world, id)
        };
        changed.extend(self.all.extract_if(has_ended).map(|(id, _)| id));
        self.said.retain(|id| self.all.contains_key(id));
        changed
    }
}

fn describe(clip: &Handle<AnimationClip>) -> String {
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

fn has_length(clip: &AnimationClip) -> bool {
    clip.duration() >= 0.0 && clip.duration().is_finite()
}

/// It goes on from the clip's name.
fn problem_of(world: &World, id: ClipId) -> Option<String> {
    let Some(clip) = asset(world, id) else {
        return Some(match load_state(world, id) {
            Some(LoadState::Failed(error)) => {
                format!("failed to load. Check its path and its label. {error}")
            }
            _ => "does not exist. Load or add it, in an app that has Bevy's `AnimationPlugin`."
                .to_owned(),
        });
    };
    let (duration, longest) = (clip.duration(), longest_bakeable(clip.curves().len()));
    if duration.is_nan() || duration < 0.0 {
        return Some(format!(
            "has no length: it lasts {duration} s. Call `set_duration`."
        ));
    }
    (duration > longest).then(|| {
        format!(
            "is too large to bake: it lasts {duration} s, and one with {} targets may last {longest:.0} s. \
             Split it, or play it with Bevy's `AnimationPlayer`.",
            clip.curves().len()
        )
    })
}

fn prepare(clip: &AnimationClip, name: String) -> Clip {
    let (mut tracks, mut other_curves) = (
        HashMap::<TrackId, [Option<VariableCurve>; 3]>::new(),
        Vec::new(),
    );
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
                None => other_curves.push((target.0.as_u128(), curve.clone())),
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
    Clip {
        name,
        motion: Arc::new(Motion::new(clip.duration(), ids, sample)),
        events: events_of(clip),
        other_curves,
        masked: Mutex::default(),
    }
}
