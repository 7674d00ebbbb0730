//! Logs the instances whose look may have changed.

use bevy_ecs::{
    component::ComponentId, entity_disabling::DefaultQueryFilters, lifecycle::Discard, prelude::*,
    world::DeferredWorld,
};
use bevy_lineage_prefab::{
    Instanced, IsA,
    internal::{
        Blend,
        looks::{InstancedLog, LogReader, log_if_instanced},
    },
};
use bevy_lineage_support::internal::observe_directly;
use bevy_mesh::MeshTag;

/// Has an instance logged when it comes, goes, is disabled or gets another base, when it gains or
/// loses one of `present`, and when one of `replaced` is replaced or removed.
pub fn read_log(world: &mut World, present: &[ComponentId], replaced: &[ComponentId]) -> LogReader {
    fn on_add(event: On<Add>, mut world: DeferredWorld) {
        log_if_instanced(&mut world, event.entity);
    }

    fn on_remove(event: On<Remove, Instanced>, mut world: DeferredWorld) {
        log_if_instanced(&mut world, event.entity);
    }

    fn on_rebase(event: On<Discard, (IsA, Blend)>, mut world: DeferredWorld) {
        if event.trigger().new_archetype.is_some() {
            log_if_instanced(&mut world, event.entity);
        }
    }

    let mut ids = world
        .register_bundle::<(Blend, MeshTag)>()
        .explicit_components()
        .to_vec();
    ids.extend(present);
    ids.extend(world.resource::<DefaultQueryFilters>().disabling_ids());
    observe_directly(world, &ids, on_add);
    observe_directly(world, &ids, on_remove);
    observe_directly(world, replaced, on_rebase);
    world.get_resource_or_init::<InstancedLog>().add_reader()
}
