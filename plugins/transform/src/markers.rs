//! Puts depth markers on and takes them off, just before a run. Only this moves entities.

use bevy_ecs::{change_detection::Tick, prelude::*, system::SystemState};
use bevy_lineage_groups::internal::unmark;
use bevy_lineage_hierarchy::internal::DepthLog;
use bevy_transform::components::{GlobalTransform, Transform};

use crate::{
    propagate::{Propagation, State},
    rows::Run,
    views::Scene,
};

pub(crate) fn has_work(
    (state, log): (Res<Propagation>, Res<DepthLog>),
    filters: Option<Res<bevy_ecs::entity_disabling::DefaultQueryFilters>>,
    entities: &bevy_ecs::entity::Entities,
    mut removed: (
        RemovedComponents<Transform>,
        RemovedComponents<GlobalTransform>,
    ),
) -> bool {
    let removed = removed.0.read().chain(removed.1.read());
    let stripped = removed.filter(|&it| entities.contains_spawned(it)).count();
    let is_due = |state: &State| {
        state.promotion.has_chosen() || state.revivals.unwatched(filters.as_deref()).is_some()
    };
    stripped > 0 || !log.0.is_empty() || state.0.as_deref().is_none_or(is_due)
}

pub(crate) fn update_markers(world: &mut World, scene: &mut SystemState<Scene<'static>>) {
    let _span = tracing::debug_span!("check_depths").entered();
    let mut state = (world.resource_mut::<Propagation>().0.take()).unwrap_or_default();
    state.promotion.apply(world);
    state.revivals.log(world);
    let mut log = core::mem::take(&mut world.resource_mut::<DepthLog>().0);
    let mut stale = Vec::new();
    if !log.is_empty()
        && let Ok(mut scene) = scene.get_mut(world)
    {
        let run = Run::new(&mut scene, &mut state.buffers, [Tick::new(0); 2], false);
        stale = (state.depths).check(&run.tables, &mut log, &mut state.displaced);
    }
    world.resource_mut::<DepthLog>().0 = log;
    for (entity, marker) in stale {
        unmark(world, entity, marker);
    }
    world.resource_mut::<Propagation>().0 = Some(state);
}
