//! Assets that are made from the one that a prefab inherits, and follow it.
//!
//! `Inherited(base_color: ..)` changes some fields of the inherited asset. And a material for a
//! mirrored mesh needs the inherited one too: Bevy's glTF loader has that cull the other side, in a
//! field that reflection does not see and no file can state.

use alloc::sync::Arc;

use bevy_asset::{ReflectAsset, UntypedAssetId, UntypedHandle};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_format::internal::{Amendment, Links, Statement};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_prefab::internal::authoring::inherited_from;
use bevy_platform::hash::FixedHasher;
use bevy_reflect::{Reflect, std_traits::ReflectDefault};
use bevy_transform::components::Transform;
use indexmap::IndexMap;

use crate::{compat::is_material, wrapped::WrappedAsset};

/// What is done to the inherited asset.
enum Change {
    Amend(Arc<Amendment>, Vec<Box<dyn Reflect>>),
    /// All the fields that reflection sees come from this one.
    Replace(UntypedHandle),
}

#[derive(PartialEq, Eq, Hash)]
enum ChangeKey {
    Amend(Arc<str>),
    Replace(UntypedAssetId),
}

struct Derived {
    handle: UntypedHandle,
    store: ReflectAsset,
    inherited: Option<UntypedHandle>,
    change: Change,
    /// Whether it has been made since all that it is made of has loaded.
    is_complete: bool,
}

/// In the order of their making, so each comes after the one that it is made from. Parts that
/// change one asset alike share the result, and are drawn together.
#[derive(Resource, Default)]
pub(crate) struct DerivedAssets(
    IndexMap<(Option<UntypedAssetId>, ChangeKey), Derived, FixedHasher>,
);

impl Derived {
    /// `None` while an asset is still loading.
    fn make(&self, world: &World) -> Option<Box<dyn Reflect>> {
        let read = |handle: &UntypedHandle| self.store.get(world, handle.id());
        let mut start = None;
        if let Some(inherited) = &self.inherited {
            start = Some(read(inherited)?.reflect_clone().ok()?);
        }
        match &self.change {
            Change::Amend(amendment, links) => {
                amendment
                    .patch
                    .evaluate(start, links, self.handle.type_id())
            }
            Change::Replace(stated) => {
                let (mut value, stated) = (start?, read(stated)?.reflect_ref().as_struct().ok()?);
                for (name, field) in stated.iter_fields() {
                    let own = value.reflect_mut().as_struct().ok()?.field_mut(name)?;
                    own.try_as_reflect_mut()?
                        .set(field.reflect_clone().ok()?)
                        .ok()?;
                }
                Some(value)
            }
        }
    }

    fn update(&mut self, world: &mut World) {
        let Some(new) = self.make(world) else {
            return;
        };
        let old = self.store.get(world, self.handle.id());
        let is_equal = old.and_then(|old| old.reflect_partial_eq(&*new)) == Some(true);
        // `ReflectAsset::insert` would rebuild the value, and lose the fields that reflection does
        // not see.
        if !(core::mem::replace(&mut self.is_complete, true) && is_equal)
            && let Some(asset) = self.store.get_mut(world, self.handle.id())
        {
            _ = asset.set(new);
        }
    }
}

fn is_mirrored(world: &World, entity: Entity) -> bool {
    let places = (core::iter::once(entity).chain(ancestors(world, entity)))
        .filter_map(|entity| world.get::<Transform>(entity));
    places
        .filter(|place| place.scale.element_product() < 0.0)
        .count()
        % 2
        == 1
}

/// Puts a derived asset into `value`, if the statement needs one on this prefab.
pub(super) fn derive_asset(
    world: &mut World,
    (entity, id): (Entity, ComponentId),
    (statement, links): (&Statement, &Links),
    value: &mut dyn Reflect,
) -> Option<()> {
    let author = inherited_from(world, entity, id);
    if statement.amendment.is_none()
        && !(is_material(statement.component.info.type_path_table()) && is_mirrored(world, author?))
    {
        return None;
    }
    let kind = WrappedAsset::of(world, statement.component.info)?;
    let inherited = author
        .and_then(|author| {
            statement
                .component
                .reflect
                .reflect(world.get_entity(author).ok()?)
        })
        .and_then(|component| kind.handle_of(component));
    let (key, change, blank) = match &statement.amendment {
        Some(amendment) => {
            let blank = amendment
                .patch
                .evaluate(None, links, kind.handle_type.asset_type_id())?;
            let links = links
                .iter()
                .map(|link| link.reflect_clone().ok())
                .collect::<Option<_>>()?;
            (
                ChangeKey::Amend(amendment.key.clone()),
                Change::Amend(amendment.clone(), links),
                blank,
            )
        }
        None => {
            let stated = kind.handle_of(value)?;
            let registry = world.resource::<AppTypeRegistry>().read();
            let blank = registry
                .get_type_data::<ReflectDefault>(stated.type_id())?
                .default();
            (
                ChangeKey::Replace(stated.id()),
                Change::Replace(stated),
                blank,
            )
        }
    };

    let key = (inherited.as_ref().map(UntypedHandle::id), key);
    if !world.resource::<DerivedAssets>().0.contains_key(&key) {
        let handle = kind.store.add(world, &*blank);
        let mut derived = Derived {
            handle: handle.clone(),
            store: kind.store.clone(),
            inherited,
            change,
            is_complete: false,
        };
        derived.update(world);
        world.resource_mut::<DerivedAssets>().0.insert(key, derived);
        return kind.set_handle(value, handle);
    }
    let known = world.resource::<DerivedAssets>().0[&key].handle.clone();
    kind.set_handle(value, known)
}

impl Derived {
    fn is_used(&self) -> bool {
        matches!(&self.handle, UntypedHandle::Strong(handle) if Arc::strong_count(handle) > 1)
    }
}

pub(crate) fn may_assets_be_edited(
    world: &World,
    ticks: bevy_ecs::system::SystemChangeTick,
) -> bool {
    world.resource::<DerivedAssets>().0.values().any(|derived| {
        let store = (world.components()).get_id(derived.store.assets_resource_type_id());
        let changes = store.and_then(|store| world.get_resource_change_ticks_by_id(store));
        !derived.is_used()
            || changes.is_some_and(|it| it.is_changed(ticks.last_run(), ticks.this_run()))
    })
}

/// Passes on the edits and reloads of assets, and lets go of what nothing uses any more.
pub(crate) fn follow_assets(world: &mut World) {
    let mut all = core::mem::take(&mut world.resource_mut::<DerivedAssets>().0);
    all.retain(|_, derived| {
        let store = world
            .components()
            .get_id(derived.store.assets_resource_type_id());
        if store.is_some_and(|store| world.is_resource_changed_by_id(store)) {
            derived.update(world);
        }
        derived.is_used()
    });
    world.resource_mut::<DerivedAssets>().0 = all;
}
