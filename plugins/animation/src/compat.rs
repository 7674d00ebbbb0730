//! Reads the events of a clip, which Bevy lets only its own `AnimationPlayer` fire. The tests of
//! clips' events fail when this no longer matches.

#![expect(unsafe_code, reason = "the function of an event is in a private type")]

use alloc::sync::Arc;

use bevy_animation::{AnimationClip, AnimationTargetId};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::TrackId;
use bevy_reflect::{PartialReflect, structs::Struct};

/// What `AnimationClip::add_event_fn` was given. It takes the target, the time and the weight.
pub(crate) type EventFn = Arc<dyn Fn(&mut Commands, Entity, f32, f32) + Send + Sync>;

#[derive(Clone)]
pub(crate) struct ClipEvent {
    /// `None` for one that is for the player.
    pub(crate) target: Option<TrackId>,
    pub(crate) time: f32,
    pub(crate) fire: EventFn,
}

/// The events of all targets, by their time.
pub(crate) fn events_of(clip: &AnimationClip) -> Vec<ClipEvent> {
    let by_target = clip
        .field("events")
        .and_then(|it| it.reflect_ref().as_map().ok());
    let lists = (by_target.iter().flat_map(|map| map.iter()))
        .filter_map(|(target, it)| Some((track_in(target), it.reflect_ref().as_list().ok()?)));
    let mut events: Vec<ClipEvent> = lists
        .flat_map(|(target, list)| list.iter().filter_map(move |it| read(target, it)))
        .collect();
    events.sort_by(|a, b| a.time.total_cmp(&b.time).then(a.target.cmp(&b.target)));
    events
}

fn field<'a>(value: &'a dyn PartialReflect, name: &str) -> Option<&'a dyn PartialReflect> {
    value.reflect_ref().as_struct().ok()?.field(name)
}

fn track_in(target: &dyn PartialReflect) -> Option<TrackId> {
    let id = target.reflect_ref().as_enum().ok()?.field_at(0)?;
    Some(id.try_downcast_ref::<AnimationTargetId>()?.0.as_u128())
}

fn read(target: Option<TrackId>, event: &dyn PartialReflect) -> Option<ClipEvent> {
    let time = *field(event, "time")?.try_downcast_ref()?;
    let function = field(event, "event")?;
    if function.reflect_type_path() != "bevy_animation::AnimationEventData"
        || size_of_val(function) != size_of::<EventFn>()
    {
        return None;
    }
    // SAFETY: In Bevy 0.19 that type has one field, a struct whose one field is an `EventFn`, and
    // the public `add_event_fn` fixes the signature. The sizes are equal, so the function is at the
    // start. The value is borrowed from the clip for as long as it is read.
    let fire = unsafe { &*core::ptr::from_ref(function).cast::<EventFn>() }.clone();
    Some(ClipEvent { target, time, fire })
}
