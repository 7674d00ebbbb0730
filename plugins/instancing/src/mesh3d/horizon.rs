//! When a view has more meshes than there is room for, the furthest go first.
//!
//! Such a view gets a *horizon*, beyond which it draws nothing. The plan finds one by trying, and
//! the next frame starts from it.

use bevy_platform::collections::HashMap;
use bevy_render::view::RetainedViewEntity;
use tracing::warn;

/// Less room than this is not worth trying for, after the device has run out of memory.
const LEAST_ROOM: u64 = 1 << 10;
/// How much nearer each try is than the one before. The first tries take small steps, since a
/// camera that moves needs no more. The last one has no choice but to fit.
const STEPS: [f32; 3] = [0.9, 0.8, 0.7];
const MOST_TRIES: usize = 64;
/// A view that uses less than this share of its room looks further in the next frame.
const COMFORTABLE: f32 = 0.75;
const WIDENING: f32 = 1.1;

/// A view has more meshes than room.
pub(super) struct Overflow;

#[derive(Default)]
pub(super) struct Horizons {
    /// The user's limit on the meshes of one view.
    pub(super) limit: u64,
    /// What is left of that after the device has run out of memory.
    afforded: Option<u64>,
    /// Of this frame and of the last, for the views that have one.
    all: [HashMap<RetainedViewEntity, f32>; 2],
    /// The most that a view has used in this frame.
    most_used: u64,
    /// The room at which a view first got a horizon.
    first_shortage: Option<u64>,
    has_warned: bool,
    /// Whether the device has had no memory for an unknown buffer before.
    was_refused: bool,
}

impl Horizons {
    pub(super) fn room(&self) -> u64 {
        self.afforded.map_or(self.limit, |it| it.min(self.limit))
    }

    pub(super) fn begin_frame(&mut self) {
        self.all.swap(0, 1);
        self.all[0].clear();
        self.most_used = 0;
    }

    pub(super) fn warn_once(&mut self, may_warn: bool) {
        if let Some(room) = self.first_shortage.take().filter(|_| may_warn)
            && !core::mem::replace(&mut self.has_warned, true)
        {
            warn!(
                "The furthest instances are not drawn, because a view has room for only {room} \
                 meshes, and for a gibibyte of animated poses at most. \
                 Give far things a `VisibilityRange`. For more meshes, raise \
                 `max_visible_meshes` and `max_camera_bytes` of `InstancingSettings`, if the GPU has the memory."
            );
        }
    }

    /// Halves what the fullest view may use. Returns `false` if that would leave next to nothing.
    pub(super) fn economise(&mut self) -> bool {
        self.afforded = Some(self.most_used.min(self.room()) / 2);
        self.room() >= LEAST_ROOM
    }

    /// The same where it is not known which buffer was too much, so the least room gets a try too.
    /// The first time it takes no room away, since starting again frees all buffers and may be enough.
    pub(super) fn economise_blindly(&mut self) -> bool {
        if !core::mem::replace(&mut self.was_refused, true) {
            return true;
        }
        let had_more = self.room() > LEAST_ROOM;
        if !self.economise() {
            self.afforded = Some(LEAST_ROOM);
        }
        had_more
    }

    /// Calls `plan` with ever nearer horizons until what it uses fits. It is told whether it must
    /// keep what it has planned even if that is not all. `extent` is how far the scene reaches.
    pub(super) fn fit(
        &mut self,
        view: RetainedViewEntity,
        extent: impl Fn() -> f32,
        mut plan: impl FnMut(f32, bool) -> Result<u64, ()>,
    ) {
        let (mut horizon, room) = (
            *self.all[1].get(&view).unwrap_or(&f32::INFINITY),
            self.room(),
        );
        let mut steps = STEPS.into_iter().chain([0.5; MOST_TRIES]).chain([0.0]);
        let used = loop {
            match plan(horizon, horizon == 0.0) {
                Ok(used) => break used,
                Err(()) if horizon == 0.0 => break room,
                Err(()) if horizon.is_finite() => horizon *= steps.next().unwrap_or(0.0),
                Err(()) => horizon = extent(),
            }
        };
        self.most_used = self.most_used.max(used);
        if horizon.is_infinite() {
            return;
        }
        self.first_shortage.get_or_insert(room);
        let extent = extent();
        if (used as f32) < room as f32 * COMFORTABLE {
            // With next to nothing in view, the crowd has gone, and there is no need to creep.
            let widening = if used < room / 16 { 4.0 } else { WIDENING };
            horizon = (horizon * widening).max(extent * 1e-3);
        }
        if horizon < extent {
            self.all[0].insert(view, horizon);
        }
    }
}
