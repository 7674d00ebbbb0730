//! Names one part of an instance for good.
//!
//! A key is made of origins and not of positions, so that overrides stay on their parts when others
//! come and go.

use alloc::sync::Arc;
use core::hash::{Hash, Hasher};

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::name_of;
use bevy_lineage_prefab::{
    Prefab,
    internal::{origin_of, parts_of},
};

/// A name, and which of the siblings of that name is meant.
pub(crate) type NameStep = (String, usize);

/// The way from an entity down to one of its parts. It has no steps for the entity itself.
///
/// Each step is the origin of a part. So it is the same in all variants of a prefab, and holds
/// while parts come, go, are renamed or change their order. The names are for when the origins lead
/// nowhere, as after a re-base or a load.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PartKey(Arc<Steps>);

#[derive(Default, PartialEq, Eq)]
struct Steps {
    origins: Vec<Entity>,
    names: Vec<NameStep>,
}

impl Hash for PartKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0.origins.len(), self.0.origins.last()).hash(state);
    }
}

impl PartKey {
    /// Each of `nodes` is a part of the one before, and the first is one of `base`.
    pub fn of(world: &World, mut base: Entity, nodes: &[Entity]) -> Self {
        let name_step = |&node: &Entity| {
            let (parent, name) = (core::mem::replace(&mut base, node), name_of(world, node));
            let earlier = parts_of(world, parent).take_while(|&it| it != node);
            let nth = earlier.filter(|&it| name_of(world, it) == name).count();
            (name.to_owned(), nth)
        };
        Self(Arc::new(Steps {
            names: nodes.iter().map(name_step).collect(),
            origins: nodes.iter().map(|&it| origin_of(world, it)).collect(),
        }))
    }

    pub(crate) fn by_names(names: Vec<NameStep>) -> Self {
        let origins = vec![Entity::PLACEHOLDER; names.len()];
        Self(Arc::new(Steps { origins, names }))
    }

    pub fn origins(&self) -> &[Entity] {
        &self.0.origins
    }

    pub(crate) fn names(&self) -> &[NameStep] {
        &self.0.names
    }

    /// The same part, seen from the part of the first step.
    pub(crate) fn after_first(&self) -> Self {
        Self(Arc::new(Steps {
            origins: self.0.origins[1..].to_vec(),
            names: self.0.names[1..].to_vec(),
        }))
    }

    pub(crate) fn followed_by(&self, rest: &Self) -> Self {
        Self(Arc::new(Steps {
            origins: [self.origins(), rest.origins()].concat(),
            names: [self.names(), rest.names()].concat(),
        }))
    }

    /// The prefab part of each step, below `base`. `None` if that has no such part.
    pub fn nodes(&self, world: &World, mut base: Entity) -> Option<Vec<Entity>> {
        let step = |(&origin, (name, nth)): (&Entity, &NameStep)| {
            let by_name = || {
                // The part may have been renamed since the key was made.
                let present = world.get::<Prefab>(origin).map(|_| name_of(world, origin));
                [name.as_str()].into_iter().chain(present).find_map(|name| {
                    (parts_of(world, base).filter(|&it| name_of(world, it) == name)).nth(*nth)
                })
            };
            let by_origin = parts_of(world, base).find(|&it| origin_of(world, it) == origin);
            base = by_origin.or_else(by_name)?;
            Some(base)
        };
        self.origins().iter().zip(self.names()).map(step).collect()
    }
}
