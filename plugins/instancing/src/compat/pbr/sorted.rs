//! How our draws get into Bevy's sorted phases.

use bevy_core_pipeline::core_3d::{Transparent3d, TransparentSortingInfo3d};
use bevy_ecs::{
    prelude::*,
    system::{ReadOnlySystemParam, SystemParam},
};
use bevy_pbr::{ScreenSpaceTransmission, Transmissive3d};
use bevy_render::{
    render_phase::{
        DrawFunctions, PhaseItemExtraIndex, RenderCommand, RenderCommandState,
        ViewSortedRenderPhases,
    },
    render_resource::CachedRenderPipelineId,
    view::RetainedViewEntity,
};

use super::phases::{MainView, Phase};
use crate::compat::items::key_of;

/// The name of our draw function among those of a phase.
struct SortedInstances;

pub(crate) fn add_draw_command<C>(world: &mut World)
where
    C: RenderCommand<Transparent3d, Param: ReadOnlySystemParam>
        + RenderCommand<Transmissive3d, Param: ReadOnlySystemParam>
        + Send
        + Sync
        + 'static,
{
    let blended = RenderCommandState::<Transparent3d, (MainView, C)>::new(world);
    let transmissive = RenderCommandState::<Transmissive3d, (MainView, C)>::new(world);
    if let Some(functions) = world.get_resource::<DrawFunctions<Transparent3d>>() {
        functions.write().add_with::<SortedInstances, _>(blended);
    }
    if let Some(functions) = world.get_resource::<DrawFunctions<Transmissive3d>>() {
        functions
            .write()
            .add_with::<SortedInstances, _>(transmissive);
    }
}

type Access<'w, P> = (
    ResMut<'w, ViewSortedRenderPhases<P>>,
    Res<'w, DrawFunctions<P>>,
);

#[derive(SystemParam)]
pub(crate) struct SortedPhases<'w, 's> {
    blended: Access<'w, Transparent3d>,
    transmissive: Access<'w, Transmissive3d>,
    transmission: Query<'w, 's, &'static ScreenSpaceTransmission>,
}

/// Runs the same code for either phase, whose types differ in nothing but their name.
macro_rules! in_phase {
    ($self:ident, $view:ident, $which:ident, |$phase:ident, $functions:pat_param, $item:ident| $body:expr) => {
        if $which == Phase::Transmissive {
            in_phase!(@one $self.transmissive, Transmissive3d, $view, $phase, $functions, $item, $body)
        } else {
            in_phase!(@one $self.blended, Transparent3d, $view, $phase, $functions, $item, $body)
        }
    };
    (@one $access:expr, $type:ty, $view:ident, $phase:ident, $functions:pat_param, $item:ident, $body:expr) => {
        if let (Some($phase), $functions) = ($access.0.get_mut(&$view), &$access.1) {
            type $item = $type;
            $body;
        }
    };
}

impl SortedPhases<'_, '_> {
    pub(crate) const BOTH: [Phase; 2] = [Phase::Blended, Phase::Transmissive];

    /// Fills `distances` with those of a phase that has been sorted.
    pub(crate) fn distances(
        &mut self,
        view: RetainedViewEntity,
        which: Phase,
        distances: &mut Vec<f32>,
    ) {
        distances.clear();
        in_phase!(self, view, which, |phase, _, Item| {
            distances.extend(phase.items.values().map(|item: &Item| item.distance))
        });
    }

    /// Whether Bevy divides the phase's items among several passes, so that each mesh must be one.
    pub(crate) fn is_drawn_in_steps(&self, camera: Entity, which: Phase) -> bool {
        which == Phase::Transmissive && self.transmission.get(camera).is_ok_and(|it| it.steps > 1)
    }

    /// Adds an item for this frame. The phase must then be [sorted](Self::sort).
    pub(crate) fn add(
        &mut self,
        view: RetainedViewEntity,
        which: Phase,
        distance: f32,
        index: usize,
    ) {
        let key = key_of(index);
        in_phase!(self, view, which, |phase, functions, Item| phase
            .add_transient(Item {
                // Bevy has worked out this frame's distances already.
                sorting_info: TransparentSortingInfo3d::AlwaysOnTop,
                distance,
                pipeline: CachedRenderPipelineId::INVALID,
                entity: (Entity::PLACEHOLDER, key.into()),
                draw_function: functions.read().id::<SortedInstances>(),
                batch_range: 0..1,
                extra_index: PhaseItemExtraIndex::None,
                indexed: false,
            }));
    }

    pub(crate) fn sort(&mut self, view: RetainedViewEntity, which: Phase) {
        in_phase!(self, view, which, |phase, _, Item| {
            bevy_render::render_phase::SortedRenderPhase::<Item>::sort(phase)
        });
    }
}
