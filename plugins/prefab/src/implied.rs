//! Tells the components that a user inserted from those that only came as requirements.
//!
//! `(IsA(prefab), Mesh3d(mesh))` brings a default `Transform` along, which must not hide the
//! prefab's. Bevy shows an observer both kinds in one list, so the bundle has to be found.

use alloc::sync::Arc;

use bevy_ecs::{
    archetype::{Archetype, ArchetypeId},
    bundle::BundleInfo,
    component::ComponentId,
    event::EntityComponentsTrigger,
    prelude::*,
    world::DeferredWorld,
};
use bevy_platform::collections::HashMap;

pub(crate) type Implied = Arc<[ComponentId]>;

/// Keyed by the address of the trigger's list, which Bevy keeps for each bundle and archetype.
#[derive(Resource, Default)]
pub(crate) struct ImpliedCache(
    HashMap<(usize, Option<ArchetypeId>), (Box<[ComponentId]>, Implied)>,
);

/// The components of an insert that nothing but a requirement asked for.
pub(crate) fn implied_components(
    world: &mut DeferredWorld,
    trigger: &EntityComponentsTrigger,
) -> Implied {
    let inserted = trigger.components;
    let key = (
        inserted.as_ptr().addr(),
        trigger.old_archetype.map(Archetype::id),
    );
    if let Some((list, implied)) = world.resource::<ImpliedCache>().0.get(&key)
        && **list == *inserted
    {
        return implied.clone();
    }

    let fits = |bundle: &&BundleInfo| match trigger.old_archetype {
        None => core::ptr::eq(bundle.contributed_components(), inserted),
        Some(before) => {
            let required = bundle
                .iter_required_components()
                .filter(|&id| !before.contains(id));
            let expected: Vec<ComponentId> = match before
                .edges()
                .get_archetype_after_bundle_insert(bundle.id())
            {
                Some(_) => bundle.iter_explicit_components().chain(required).collect(),
                None => return false,
            };
            expected.len() == inserted.len() && expected.iter().all(|id| inserted.contains(id))
        }
    };
    // Two bundles can have the same effect. This one is met for the first time, so it is the later.
    let bundle = world.bundles().iter().filter(fits).last();
    let required = bundle
        .into_iter()
        .flat_map(BundleInfo::iter_required_components);
    let implied: Implied = required.filter(|id| inserted.contains(id)).collect();
    world
        .resource_mut::<ImpliedCache>()
        .0
        .insert(key, (inserted.into(), implied.clone()));
    implied
}
