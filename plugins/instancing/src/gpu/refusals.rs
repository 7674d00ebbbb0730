//! A browser tells only some frames later that it had no memory for a buffer.
//!
//! By then that buffer has been drawn with, which is an error on which Bevy would quit. So the errors
//! right after such a *refusal* are passed over, while the renderer starts again with less.

use alloc::sync::Arc;
use core::time::Duration;
use std::sync::{Mutex, PoisonError};

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_platform::time::Instant;
use bevy_render::error_handler::{ErrorType, RenderErrorHandler, RenderErrorPolicy};
use bevy_tasks::IoTaskPool;

use super::Gpu;

/// How long the errors of the frames that were already on their way may go on.
const AFTERMATH: Duration = Duration::from_secs(5);

/// When the last refusal came.
#[derive(Clone, Default)]
pub(crate) struct Refusals(Arc<Mutex<Option<Instant>>>);

impl Refusals {
    pub(super) fn await_answer(
        &self,
        answer: impl Future<Output = Option<wgpu::Error>> + Send + 'static,
    ) {
        let last = self.0.clone();
        let note = async move {
            if answer.await.is_some() {
                *last.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
            }
        };
        IoTaskPool::get().spawn(note).detach();
    }

    fn last(&self) -> Option<Instant> {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether one has come since the last call with `seen`. No buffer can be trusted then.
    pub(crate) fn is_any_new(&self, seen: &mut Option<Instant>) -> bool {
        core::mem::replace(seen, self.last()) != *seen && seen.is_some()
    }
}

#[derive(Resource)]
struct AppsHandler(RenderErrorHandler);

/// Goes before the app's own handler of errors.
pub(crate) fn pass_over_aftermath(app: &mut App) {
    let Some(own) = app.world_mut().remove_resource::<RenderErrorHandler>() else {
        return;
    };
    app.insert_resource(AppsHandler(own))
        .insert_resource(RenderErrorHandler(|error, main_world, render_world| {
            let refusal = render_world
                .get_resource::<Gpu>()
                .and_then(|it| it.refusals.last());
            if error.ty == ErrorType::Validation
                && refusal.is_some_and(|it| it.elapsed() < AFTERMATH)
            {
                return RenderErrorPolicy::Ignore;
            }
            (main_world.resource::<AppsHandler>().0.0)(error, main_world, render_world)
        }));
}
