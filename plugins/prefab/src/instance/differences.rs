//! How one entity of an instance differs from its prefab, for a save to write down.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_hierarchy::internal::{ancestors, children};

use super::{
    fold::set_folded,
    loss::is_derived,
    matching::{is_in_place, origin_of_part},
    ownership::Ownership,
    root::is_part,
};
use crate::{
    components::{Carrier, Instanced},
    graph::{Node, Prefabs, base_of, is_folded, node},
    policy::Policy,
};

/// An instance or a part of one, beside its prefab.
pub struct Differences<'w> {
    world: &'w World,
    entity: EntityRef<'w>,
    own: Ownership<'w>,
    base: &'w Node,
}

impl<'w> Differences<'w> {
    /// `None` unless the entity's base is a prefab.
    pub fn of(world: &'w World, entity: Entity) -> Option<Self> {
        let own = Ownership::of(world, entity)?;
        Some(Self {
            world,
            entity: world.get_entity(entity).ok()?,
            own,
            base: node(world, own.stamp.base)?,
        })
    }

    /// The prefab that holds the value which it would have of a component, and whether it would own
    /// a copy.
    pub fn inherits(&self, id: ComponentId) -> Option<(Entity, bool)> {
        let value = self.base.value(id)?;
        let is_copied = match value.policy {
            Policy::Directive | Policy::Private => return None,
            Policy::Copied => true,
            Policy::Shared => value.owned,
            Policy::Look => value.owned || !self.entity.contains::<Instanced>(),
        };
        Some((value.author, is_copied))
    }

    /// Whether a component is still as it was handed out.
    pub fn is_untouched(&self, id: ComponentId) -> bool {
        self.own.is_untouched(id)
    }

    /// The components that it was handed and no longer has.
    pub fn removed(&self) -> impl Iterator<Item = ComponentId> {
        let removed = self.base.values.iter().filter(|value| {
            !self.entity.contains_id(value.id)
                && self
                    .inherits(value.id)
                    .is_some_and(|(_, is_copied)| is_copied)
                && self.own.stamp.covers(self.world, value.since)
                && !is_derived(self.world, self.entity.id(), value.id)
        });
        removed.map(|value| value.id)
    }

    /// The parts for which it should have a child: the index of each among those of the prefab, the
    /// origin by which that child is known, and whether it has been given that child at all.
    pub fn expected_parts(&self) -> impl Iterator<Item = (usize, Entity, bool)> {
        let carrier = self.entity.get::<Carrier>();
        let parts = self.base.parts.iter().enumerate();
        let expected =
            parts.filter(move |(_, part)| !carrier.is_some_and(|it| it.carries(part.origin)));
        expected.map(|(index, part)| {
            (
                index,
                part.origin,
                self.own.stamp.covers(self.world, part.since),
            )
        })
    }
}

/// The origin of a part that still has the parent which it was spawned under.
pub fn origin_in_place(world: &World, child: Entity) -> Option<Entity> {
    (is_part(world, child) && is_in_place(world, child)).then(|| origin_of_part(world, child))?
}

/// The child that an entity has for a part of its prefab. If that part is folded, it unfolds.
/// `index` is the part's place among its siblings, where its entity is most likely to be too.
pub fn entity_of_part(
    world: &mut World,
    parent: Entity,
    (index, part): (usize, Entity),
) -> Option<Entity> {
    let origin = world.resource::<Prefabs>().origin(part);
    let find = |world: &World| {
        let children = children(world, parent);
        let mut children = children.get(index).into_iter().chain(children).copied();
        children.find(|&child| origin_in_place(world, child) == Some(origin))
    };
    while world
        .get::<Carrier>(parent)
        .is_some_and(|it| it.carries(origin))
    {
        let is_folded_root = |&it: &Entity| {
            world.get::<Carrier>(it).is_some()
                && base_of(world, it).is_some_and(|it| is_folded(world, it))
        };
        let root = core::iter::once(parent)
            .chain(ancestors(world, parent))
            .find(is_folded_root)?;
        set_folded(world, root, false);
        // It has been refused or put off.
        if world.get::<Carrier>(root).is_some() {
            break;
        }
    }
    find(world)
}
