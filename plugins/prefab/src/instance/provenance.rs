//! Where an entity's components come from.

use bevy_ecs::{component::ComponentId, entity::EntityIndexSet, prelude::*};
use bevy_lineage_hierarchy::HierarchyWorldExt;

use super::ownership::untouched_components;
use crate::{
    graph::{base_of, node, sees},
    policy::{Policies, Policy},
};

/// How an entity comes by a component. The entity in a variant is the prefab that set the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provenance {
    /// No base has it.
    Own,
    /// It owns a copy that has not been written.
    Copied(Entity),
    /// It owns a value that was given to it, or has been written.
    Overrides(Entity),
    /// It reads the prefab's.
    Shared(Entity),
    /// Bevy or the plugins work it out for the entity, as they do its bounds.
    Derived,
    /// A base has it, and the entity does not.
    Missing(Entity),
}

impl Provenance {
    /// The prefab that has a value of the component.
    pub fn prefab(self) -> Option<Entity> {
        match self {
            Self::Copied(it) | Self::Overrides(it) | Self::Shared(it) | Self::Missing(it) => {
                Some(it)
            }
            Self::Own | Self::Derived => None,
        }
    }

    /// In a few words, as `shared from /Tank`.
    pub fn describe(self, world: &World) -> String {
        let words = match self {
            Self::Own => "its own",
            Self::Derived => "worked out for it",
            Self::Copied(_) => "copied from ",
            Self::Overrides(_) => "its own, over that of ",
            Self::Shared(_) => "shared from ",
            Self::Missing(_) => "not taken from ",
        };
        words.to_owned() + &self.prefab().map(|it| world.path(it)).unwrap_or_default()
    }
}

/// Whether a component is known never to be inherited, as a link to a base or a parent is.
pub fn is_private(world: &World, id: ComponentId) -> bool {
    world.get_resource::<Policies>().and_then(|it| it.known(id)) == Some(Policy::Private)
}

/// An entity's bases and theirs, in order of precedence.
pub fn bases_of(world: &World, entity: Entity) -> Vec<Entity> {
    let start = node(world, entity)
        .map(|_| entity)
        .or_else(|| base_of(world, entity));
    let (mut listed, mut unvisited) = (EntityIndexSet::new(), Vec::from_iter(start));
    while let Some(next) = unvisited.pop() {
        if let Some(found) = node(world, next)
            && listed.insert(next)
        {
            unvisited.extend(found.bases.iter().rev());
        }
    }
    let is_named =
        |&base: &Entity| base != entity && node(world, base).is_some_and(|base| !base.is_blend);
    listed.into_iter().filter(is_named).collect()
}

/// Each component that an entity or its bases have.
pub fn provenance(world: &World, entity: EntityRef) -> Vec<(ComponentId, Provenance)> {
    let prefab = node(world, entity.id());
    let bases: Vec<Entity> = prefab.map_or_else(
        || base_of(world, entity.id()).into_iter().collect(),
        |prefab| prefab.bases.to_vec(),
    );
    let untouched = match prefab {
        Some(prefab) => (entity.archetype().iter_components())
            .filter(|&id| prefab.holds(world, entity.id(), id))
            .collect(),
        None => untouched_components(world, entity.id()),
    };

    let looks = world.get_resource::<Policies>().and_then(|it| it.looks);
    let is_for_drawing = |id| {
        prefab.is_none()
            && looks.is_some_and(|(rules, _)| (rules.is_derived)(world, entity.id(), id))
    };
    let mut all: Vec<(ComponentId, Provenance)> = Vec::new();
    let values = bases
        .iter()
        .filter_map(|&base| node(world, base))
        .flat_map(|base| &base.values);
    for value in values.filter(|value| !matches!(value.policy, Policy::Private | Policy::Directive))
    {
        let kind = if !entity.contains_id(value.id) {
            if sees(world, entity.id(), value) {
                Provenance::Shared
            } else {
                Provenance::Missing
            }
        } else if untouched.contains(&value.id) {
            Provenance::Copied
        } else if !is_for_drawing(value.id) {
            Provenance::Overrides
        } else if value.policy == Policy::Look {
            Provenance::Shared
        } else {
            Provenance::Copied
        };
        if all.iter().all(|&(id, _)| id != value.id) {
            all.push((value.id, kind(value.author)));
        }
    }
    for id in entity.archetype().iter_components() {
        if all.iter().all(|&(other, _)| other != id) {
            let kind = if is_for_drawing(id) {
                Provenance::Derived
            } else {
                Provenance::Own
            };
            all.push((id, kind));
        }
    }
    all
}
