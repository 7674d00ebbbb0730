//! Tells the morph curves that change nothing. Exporters write one for each clip of a character that
//! has a face, whether the clip moves that or not.

use bevy_animation::{AnimationEntityMut, VariableCurve, graph::AnimationNodeIndex};
use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{Motion, shared_weights};
use bevy_lineage_prefab::internal::author_of;
use bevy_reflect::GetPath;

/// Whether a curve gives a prefab part the morph weights that it has anyway, throughout a motion.
///
/// Bevy keeps the samples of such a curve private, so the curve is played on a copy of the weights.
pub(crate) fn leaves_weights_alone(
    world: &World,
    part: Entity,
    curve: &VariableCurve,
    motion: &Motion,
) -> bool {
    let check = || {
        let component = shared_weights(world)?;
        let mut scratch = World::new();
        let copy = scratch.spawn_empty().id();
        let type_id = {
            let id = component.register_component(&mut scratch);
            scratch.components().get_info(id)?.type_id()?
        };
        let author = author_of(world, part, world.components().get_id(type_id)?)?;
        let original = component.reflect(world.entity(author))?;
        let registry = world.resource::<AppTypeRegistry>().read();
        component.insert(
            &mut scratch.entity_mut(copy),
            original.as_partial_reflect(),
            &registry,
        );

        let at_rest = original.path::<Vec<f32>>("weights").ok()?;
        let mut evaluator = curve.0.create_evaluator();
        let mut targets = scratch.query::<AnimationEntityMut>();
        for time in motion.measured_times() {
            (curve
                .0
                .apply(&mut *evaluator, time, 1.0, AnimationNodeIndex::new(0)))
            .ok()?;
            evaluator
                .commit(targets.get_mut(&mut scratch, copy).ok()?)
                .ok()?;
            let played = component.reflect(scratch.entity(copy))?;
            (played.path::<Vec<f32>>("weights").ok()? == at_rest).then_some(())?;
        }
        Some(())
    };
    check().is_some()
}
