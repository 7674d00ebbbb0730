//! Keeps the references to parts that have left their instance, such as a sword that was given away.

use bevy_ecs::{entity::EntityHashMap, prelude::*};

use crate::{
    copy::{Remap, references},
    graph::authoring::origin_of,
    instance::{matching::origin_of_part, plan::IntoInstance},
};

/// Maps a prefab's parts to an instance's, also to those that the plan no longer finds in it.
pub(super) struct WithDeparted<'a> {
    at: &'a IntoInstance<'a>,
    /// By the prefab's part.
    departed: EntityHashMap<Entity>,
}

impl<'a> WithDeparted<'a> {
    /// Only if the instance `has_gaps` can any part have left it.
    pub(super) fn new(world: &World, at: &'a IntoInstance<'a>, has_gaps: bool) -> Self {
        let (mut departed, sources) = (EntityHashMap::new(), &at.plan.recipe(at.step).copies);
        for source in sources
            .iter()
            .filter(|it| has_gaps && it.refers(world) == Some(true))
        {
            let named = |holder| references(world, source.id, holder).unwrap_or_default();
            let own = named(at.entities[at.step]);
            for part in named(source.author) {
                let is_it =
                    |&&old: &&Entity| origin_of_part(world, old) == Some(origin_of(world, part));
                if at.remap(source.author, part) == Entity::PLACEHOLDER {
                    departed.extend(own.iter().find(is_it).map(|&old| (part, old)));
                }
            }
        }
        Self { at, departed }
    }
}

impl Remap for WithDeparted<'_> {
    fn remap(&self, author: Entity, entity: Entity) -> Entity {
        match self.at.remap(author, entity) {
            none if none == Entity::PLACEHOLDER => *self.departed.get(&entity).unwrap_or(&none),
            part => part,
        }
    }
}
