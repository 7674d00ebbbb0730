//! What cannot be drawn per group is lent its mesh and material, and Bevy draws it.

use bevy_asset::{AssetId, Assets};
use bevy_camera::visibility::VisibilityRange;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::copy_component;
use bevy_material::AlphaMode;
use bevy_mesh::{Mesh, Mesh3d};
use bevy_pbr::{Material, StandardMaterial};

use crate::{
    group::Group,
    key::{DrawKey, Holders, KeyReader},
    material::MaterialId,
};

/// Why a group is drawn as stock entities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Device,
    Sorted,
    Deformed,
    Individual,
}

impl Reason {
    pub(crate) fn explain(self) -> &'static str {
        match self {
            Self::Device => "the device has no compute shaders or indirect draws",
            Self::Sorted => "its material is blended or transmissive, so each entity is sorted",
            Self::Deformed => "its mesh has joints or morph targets",
            Self::Individual => "it has a skin, morph weights or a lightmap",
        }
    }
}

/// What the main world can tell against drawing a group. Such a group needs no proxy.
pub(crate) fn objection(world: &World, group: &Group, device_is_capable: bool) -> Option<Reason> {
    let material = group
        .standard
        .and_then(|id| world.get_resource::<Assets<StandardMaterial>>()?.get(id));
    let sorted = material.is_some_and(|material| {
        let unsorted = matches!(
            material.alpha_mode,
            AlphaMode::Opaque | AlphaMode::Mask(_) | AlphaMode::AlphaToCoverage
        );
        !unsorted || material.reads_view_transmission_texture()
    });
    let mesh = world
        .get_resource::<Assets<Mesh>>()
        .and_then(|meshes| meshes.get(group.key.mesh));
    let jointed = mesh.is_some_and(|mesh| {
        matches!(
            mesh.try_contains_attribute(Mesh::ATTRIBUTE_JOINT_INDEX),
            Ok(true)
        )
    });
    [
        (!device_is_capable, Reason::Device),
        (group.key.individual, Reason::Individual),
        (sorted, Reason::Sorted),
        (jointed, Reason::Deformed),
    ]
    .into_iter()
    .find_map(|(applies, reason)| applies.then_some(reason))
}

/// The components that an instance has only for Bevy to draw it. One whose value has changed since
/// is the user's.
#[derive(Component, Clone)]
pub(crate) struct StandIn {
    mesh: Option<AssetId<Mesh>>,
    material: Option<MaterialId>,
    range: Option<VisibilityRange>,
}

impl StandIn {
    pub(crate) fn still_lent(&self, reader: &KeyReader, entity: EntityRef) -> Vec<ComponentId> {
        let mesh = self
            .mesh
            .filter(|&mesh| entity.get::<Mesh3d>().map(|own| own.id()) == Some(mesh));
        let material = self.material.filter(|&lent| {
            reader
                .materials
                .iter()
                .any(|material| material.read(entity) == Some(lent))
        });
        let range = self
            .range
            .as_ref()
            .filter(|&range| entity.get() == Some(range));
        let ids = [
            mesh.map(|_| reader.mesh),
            material.map(|material| material.component),
            range.map(|_| reader.range),
        ];
        ids.into_iter().flatten().collect()
    }
}

/// Gives an instance what it lacks of `key`.
pub(crate) fn lend(
    world: &mut World,
    reader: &KeyReader,
    entity: Entity,
    key: &DrawKey,
    holders: Holders,
) {
    let stand_in = StandIn {
        mesh: (holders.mesh != entity).then_some(key.mesh),
        material: (holders.material != entity).then_some(key.material),
        range: key.range.clone().filter(|_| holders.range != Some(entity)),
    };
    let wanted = [
        stand_in.mesh.map(|_| (reader.mesh, holders.mesh)),
        stand_in
            .material
            .map(|material| (material.component, holders.material)),
        stand_in
            .range
            .as_ref()
            .and(holders.range)
            .map(|holder| (reader.range, holder)),
    ];
    let Ok(entity_ref) = world.get_entity(entity) else {
        return;
    };
    let right = stand_in.still_lent(reader, entity_ref);
    let mut surplus = entity_ref
        .get::<StandIn>()
        .map(|old| old.still_lent(reader, entity_ref))
        .unwrap_or_default();
    surplus.retain(|id| wanted.iter().flatten().all(|(wanted, _)| wanted != id));

    let mut entity_mut = world.entity_mut(entity);
    entity_mut.insert(stand_in);
    if !surplus.is_empty() {
        entity_mut.remove_by_ids(&surplus);
    }
    for (id, holder) in wanted
        .into_iter()
        .flatten()
        .filter(|(id, _)| !right.contains(id))
    {
        copy_component(world, id, holder, entity);
    }
}

/// Ends the loan. With `keep`, the entity owns the components from now on.
pub(crate) fn take_back(world: &mut World, reader: &KeyReader, entity: Entity, keep: bool) {
    let Some((stand_in, entity_ref)) = world
        .get::<StandIn>(entity)
        .zip(world.get_entity(entity).ok())
    else {
        return;
    };
    let mut ids = if keep {
        Vec::new()
    } else {
        stand_in.still_lent(reader, entity_ref)
    };
    ids.push(world.register_component::<StandIn>());
    world.entity_mut(entity).remove_by_ids(&ids);
}
