//! The fields that a file leaves out follow the base, also when the base is edited at run time.

use alloc::sync::Arc;

use bevy_ecs::{change_detection::Tick, component::ComponentId, prelude::*};
use bevy_lineage_format::internal::Statement;
use bevy_lineage_prefab::internal::authoring::{Receipt, inherited_from, state_components};
use bevy_lineage_support::internal::changed_tick;
use bevy_reflect::Reflect;

use super::value::{evaluate, has_value};
use crate::build::Library;

/// A component of which a file states only some fields.
pub(super) struct Follower {
    entity: Entity,
    /// For the value as the file last made it.
    receipt: Receipt,
    statement: Arc<Statement>,
    links: Vec<Box<dyn Reflect>>,
    /// The entity that the other fields came from, and the tick of its value.
    source: Option<(Entity, Tick)>,
}

fn source(world: &World, entity: Entity, id: ComponentId) -> Option<(Entity, Tick)> {
    let author = inherited_from(world, entity, id)?;
    Some((author, changed_tick(world, author, id)?))
}

impl Follower {
    pub(super) fn new(
        world: &World,
        entity: Entity,
        id: ComponentId,
        statement: Arc<Statement>,
        links: Vec<Box<dyn Reflect>>,
    ) -> Option<Self> {
        Some(Self {
            entity,
            receipt: Receipt::of(world, entity, id)?,
            statement,
            links,
            source: source(world, entity, id),
        })
    }

    /// For `Inherited(..)` that nothing has replaced: where it is, and the text of its component.
    pub(super) fn amendment_text(
        &self,
        world: &World,
    ) -> Option<((Entity, ComponentId), Arc<str>)> {
        let text = self.statement.amendment.as_ref()?.text.clone();
        (self.receipt.is_untouched(world, self.entity))
            .then_some(((self.entity, self.receipt.id), text))
    }

    fn is_behind(&self, world: &World) -> bool {
        source(world, self.entity, self.receipt.id) != self.source
    }

    /// Returns `false` once something else has set the component, which then follows no more.
    fn catch_up(&mut self, world: &mut World) -> bool {
        let (entity, id) = (self.entity, self.receipt.id);
        if !self.is_behind(world) {
            return true;
        } else if !self.receipt.is_untouched(world, entity) {
            return false;
        }
        self.source = source(world, entity, id);
        if let Some(value) = evaluate(world, entity, id, &self.statement, &self.links)
            && !has_value(world, entity, id, &self.statement, &*value)
        {
            state_components(world, entity, vec![(id, value)]);
            self.receipt = Receipt::of(world, entity, id).unwrap_or(self.receipt);
        }
        true
    }
}

pub(crate) fn follow_bases(world: &mut World) {
    world.resource_scope(|world, mut library: Mut<Library>| {
        let files = library.files.values_mut();
        let mut prefabs: Vec<_> = files.flat_map(|file| file.prefabs.values_mut()).collect();
        if (prefabs.iter().flat_map(|built| &built.followers))
            .any(|follower| follower.is_behind(world))
        {
            prefabs.sort_unstable_by_key(|built| built.rank);
            for built in prefabs {
                built
                    .followers
                    .retain_mut(|follower| follower.catch_up(world));
            }
        }
    });
}
