//! The exceptions to sharing: `AutoOverride` and `OptOut`.

use bevy_ecs::{component::ComponentId, prelude::*};

use super::Policies;
use crate::copy::insert_row;

/// `AutoOverride<T>` or `OptOut<T>`, for a `T` that is known only at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Directive {
    /// [`AutoOverride`](crate::AutoOverride).
    AutoOverride,
    /// [`OptOut`](crate::OptOut).
    OptOut,
}

impl Directive {
    /// The one whose component has this name.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "AutoOverride" => Some(Self::AutoOverride),
            "OptOut" => Some(Self::OptOut),
            _ => None,
        }
    }

    /// The directive's own component, if `subject` can be shared.
    pub fn component(self, world: &World, subject: ComponentId) -> Option<ComponentId> {
        Some(world.resource::<Policies>().directives.get(&subject)?[self as usize].id)
    }

    /// The directive that a component is, and its subject.
    pub fn of(world: &World, id: ComponentId) -> Option<(Self, ComponentId)> {
        let mut all = world.resource::<Policies>().directives.iter();
        all.find_map(|(&subject, tags)| {
            let mut kinds = [Self::AutoOverride, Self::OptOut].into_iter();
            Some((kinds.find(|&kind| tags[kind as usize].id == id)?, subject))
        })
    }

    /// Inserts the directive.
    pub fn insert(self, world: &mut World, prefab: Entity, subject: ComponentId) {
        if let Some(tags) = world.resource::<Policies>().directives.get(&subject) {
            let tag = tags[self as usize];
            insert_row(world, prefab, |row, world| tag.push(row, world));
        }
    }
}

/// The id of `OptOut<T>` for the id of `T`, if any entity has had that directive.
pub fn opt_out_of(world: &World, id: ComponentId) -> Option<ComponentId> {
    world.get_resource::<Policies>()?.opt_outs.get(&id).copied()
}
