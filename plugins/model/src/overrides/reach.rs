//! Which parts a change reaches: the one at a path, its primitives, or all those below it.

use core::any::TypeId;

use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::children};
use bevy_lineage_prefab::{
    Prefab, PrefabSettings,
    internal::{
        author_of,
        authoring::claim_parts,
        origin_of,
        overriding::{keep_part, origin_in_place},
        parts_of,
    },
};
use bevy_lineage_support::internal::settings;
use bevy_reflect::TypePathTable;
use tracing::error;

use super::{is_folded_in, mesh_for_material};
use crate::{
    compat::primitives::{is_for_meshes, is_primitive},
    facts::count_parts,
    finding::parts_base,
    part_key::PartKey,
};

/// For a path that means every part below something: the path of that.
pub(super) fn above_every_part(path: &str) -> Option<&str> {
    path.strip_suffix("/**").or((path == "**").then_some(""))
}

/// Whether a prefab has few enough parts to change each by itself.
pub(super) fn has_few_parts(world: &World, base: Option<Entity>) -> bool {
    let limit = settings::<PrefabSettings>(world).max_instance_size as usize;
    base.is_none_or(|base| count_parts(world, base) < limit)
}

/// The same, and if not, it logs why `entity` is not changed.
pub(super) fn check_few_parts(world: &World, entity: Entity, base: Option<Entity>) -> Option<()> {
    if has_few_parts(world, base) {
        return Some(());
    }
    error!(
        "{} stays as it is, because too many parts would each have to be changed. Name one part, \
         or raise `PrefabSettings::max_instance_size`.",
        world.path(entity)
    );
    None
}

/// An entity, or a part that it carries.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) entity: Entity,
    /// The prefab part of each step from the entity.
    pub(super) nodes: Vec<Entity>,
}

impl Target {
    pub(super) fn of(entity: Entity) -> Self {
        Self {
            entity,
            nodes: Vec::new(),
        }
    }

    /// The prefab or prefab part that it has its parts from.
    pub(super) fn base(&self, world: &World) -> Option<Entity> {
        (self.nodes.last().copied()).or_else(|| parts_base(world, self.entity))
    }

    pub(super) fn key(&self, world: &World) -> Option<PartKey> {
        Some(PartKey::of(
            world,
            parts_base(world, self.entity)?,
            &self.nodes,
        ))
    }

    /// Its entity, which is spawned if need be.
    pub(super) fn keep(&self, world: &mut World) -> Option<Entity> {
        let origins = Vec::from_iter(self.nodes.iter().map(|&it| origin_of(world, it)));
        keep_part(world, self.entity, &origins)
    }

    pub(super) fn has(&self, world: &World, component: TypeId) -> bool {
        world.components().get_id(component).is_some_and(|id| {
            let own = world
                .get_entity(self.entity)
                .ok()
                .filter(|_| self.nodes.is_empty());
            own.is_some_and(|it| it.contains_id(id))
                || self
                    .base(world)
                    .is_some_and(|base| author_of(world, base, id).is_some())
        })
    }

    /// Its parts, of those that `is_wanted` picks from its base's.
    fn parts(&self, world: &mut World, is_wanted: fn(&World, Entity) -> bool) -> Vec<Self> {
        let all = self
            .base(world)
            .into_iter()
            .flat_map(|it| parts_of(world, it));
        let wanted = Vec::from_iter(all.filter(|&it| is_wanted(world, it)));
        if wanted.is_empty() {
            return Vec::new();
        } else if world.get::<Prefab>(self.entity).is_some() {
            return claim_parts(world, self.entity, &wanted)
                .into_iter()
                .flatten()
                .map(Self::of)
                .collect();
        }
        let children = children(world, self.entity)
            .iter()
            .filter(|_| self.nodes.is_empty());
        let by_origin = EntityHashMap::from_iter(
            children.filter_map(|&it| Some((origin_in_place(world, it)?, it))),
        );
        let find = |part| {
            if self.nodes.is_empty() && !is_folded_in(world, self.entity, part) {
                return by_origin
                    .get(&origin_of(world, part))
                    .copied()
                    .map(Self::of);
            }
            Some(Self {
                entity: self.entity,
                nodes: [&self.nodes[..], &[part]].concat(),
            })
        };
        wanted.into_iter().filter_map(find).collect()
    }

    /// The others that get a component along with it.
    pub(super) fn primitives_for(&self, world: &mut World, component: &TypePathTable) -> Vec<Self> {
        if is_for_meshes(component) {
            self.parts(world, is_primitive)
        } else {
            Vec::new()
        }
    }

    /// Those that get a component which is for every part below it, parents first. A material goes
    /// to all that have a mesh, this one included.
    pub(super) fn every_part_for(self, world: &mut World, component: &TypePathTable) -> Vec<Self> {
        let (mut all, mut next) = (vec![self], 0);
        while let Some(parent) = all.get(next) {
            all.extend(parent.parts(world, |_, _| true));
            next += 1;
        }
        match mesh_for_material(component) {
            Some(mesh) => all.retain(|it| it.has(world, mesh)),
            None => _ = all.remove(0),
        }
        all
    }
}
