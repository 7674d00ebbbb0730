//! Tells the components that a user inserted from those that only came as requirements.
//!
//! `(IsA(prefab), Mesh3d(mesh))` brings a default `Transform` along, which must not hide the
//! prefab's. Bevy shows an observer both kinds in one list, so the bundle has to be found.
//!
//! Two bundles can have the same list, as `(IsA, Soldier)` and `(IsA, Soldier, Health)` do if
//! `Soldier` requires `Health`. But Bevy keeps a list for each bundle and archetype, at an address
//! of its own. So a list that is met for the first time belongs to a bundle that has none yet.

use alloc::sync::Arc;

use bevy_ecs::{
    archetype::{Archetype, ArchetypeId},
    bundle::{BundleId, BundleInfo},
    component::ComponentId,
    event::EntityComponentsTrigger,
    prelude::*,
    world::DeferredWorld,
};
use bevy_platform::collections::HashMap;

use crate::copy::is_default;

/// What is known of the bundle behind an insert.
#[derive(Default)]
pub(super) struct FoundBundle {
    implied: Vec<ComponentId>,
    /// If several bundles fit: the components that some of them list, and others only require.
    doubtful: Vec<ComponentId>,
}

#[derive(Resource, Default)]
pub(super) struct KnownBundles {
    /// By the address and the length of the list.
    by_list: HashMap<(usize, usize), Arc<FoundBundle>>,
    /// The address of the list of each bundle that has been found.
    addresses: HashMap<(BundleId, ArchetypeId), usize>,
}

/// Whether inserting `bundle` into an entity of the archetype `before` shows observers this list.
fn has_list(bundle: &BundleInfo, before: &Archetype, list: &[ComponentId]) -> bool {
    let added = bundle
        .iter_contributed_components()
        .filter(|&id| !before.contains(id));
    // `insert_if_new` lists only what it adds.
    let replaced = bundle
        .iter_explicit_components()
        .filter(|&id| before.contains(id));
    let is_list = |ids: &mut dyn Iterator<Item = ComponentId>| ids.eq(list.iter().copied());
    (before
        .edges()
        .get_archetype_after_bundle_insert(bundle.id()))
    .is_some()
        && (is_list(&mut added.clone().chain(replaced)) || is_list(&mut { added }))
}

pub(super) fn find_bundle(
    world: &mut DeferredWorld,
    insert: &EntityComponentsTrigger,
) -> Arc<FoundBundle> {
    let (list, known) = (insert.components, world.resource::<KnownBundles>());
    let address = list.as_ptr().addr();
    if let Some(found) = known.by_list.get(&(address, list.len())) {
        return found.clone();
    }
    let fits = |bundle: &&BundleInfo| match insert.old_archetype {
        None => core::ptr::eq(bundle.contributed_components(), list),
        Some(before) => {
            let other = known.addresses.get(&(bundle.id(), before.id()));
            has_list(bundle, before, list) && other.is_none_or(|&other| other == address)
        }
    };
    let candidates: Vec<&BundleInfo> = world.bundles().iter().filter(fits).collect();
    let mut found = FoundBundle::default();
    for id in list {
        match (candidates.iter())
            .filter(|bundle| bundle.required_components().contains(id))
            .count()
        {
            0 => {}
            count if count == candidates.len() => found.implied.push(*id),
            _ => found.doubtful.push(*id),
        }
    }

    let only = (candidates.len() == 1).then(|| candidates[0].id());
    let (found, mut known) = (Arc::new(found), world.resource_mut::<KnownBundles>());
    if let Some((bundle, before)) = only.zip(insert.old_archetype) {
        known.addresses.insert((bundle, before.id()), address);
    }
    known.by_list.insert((address, list.len()), found.clone());
    found
}

/// The components of an insert that nothing but a requirement asked for.
///
/// Several bundles still fit if one of them was first used on an entity that we do not observe. A
/// doubtful component then counts as implied if it has its default value.
pub(super) fn implied_components(
    world: &World,
    entity: Entity,
    bundle: &FoundBundle,
) -> Vec<ComponentId> {
    let defaults = (bundle.doubtful.iter()).filter(|&&id| is_default(world, entity, id));
    bundle.implied.iter().chain(defaults).copied().collect()
}
