//! How one entity of an instance differs from its prefab, for a save to write down.

use bevy_ecs::{component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::internal::children;
use bevy_reflect::Reflect;

use super::{
    handed::{handed_values, has_handed, value_at},
    kept::{keep_part, keep_parts},
    loss::is_derived,
    matching::{is_in_place, origin_of_part},
    ownership::{Owners, Ownership},
    root::{Unready, is_part},
    underway::{is_being_handed_out, is_underway},
};
use crate::{
    components::{Carrier, Instanced},
    graph::{Links, Node, Prefabs, is_pending},
    label::InstanceRoot,
    policy::{Policies, Policy},
};

/// An instance or a part of one, beside its prefab.
#[derive(Clone, Copy)]
pub struct Differences<'w> {
    world: &'w World,
    entity: EntityRef<'w>,
    own: Ownership<'w>,
    base: &'w Node,
}

/// Compares many entities with their prefabs.
pub struct Comparer<'w> {
    owners: Owners<'w>,
    prefabs: &'w Prefabs,
}

impl<'w> Comparer<'w> {
    /// The world must have the plugin.
    pub fn new(world: &'w World) -> Self {
        Self {
            owners: Owners::new(world),
            prefabs: world.resource(),
        }
    }

    /// `None` unless the entity's base is a prefab.
    #[inline]
    pub fn compare(&self, entity: EntityRef<'w>) -> Option<Differences<'w>> {
        let own = self.owners.of(entity)?;
        Some(Differences {
            world: own.world,
            entity,
            own,
            base: self.prefabs.nodes.get(&own.stamp.base)?,
        })
    }
}

impl<'w> Differences<'w> {
    /// The prefab that it takes its values from, which for several bases is their blend.
    pub fn base(&self) -> Entity {
        self.own.stamp.base
    }

    /// The origin of its prefab part, if it is a part that still has the parent which it was
    /// spawned under.
    pub fn origin_in_place(&self, child_of: ComponentId) -> Option<Entity> {
        let is_in_place = self.is_untouched(child_of) && !self.entity.contains::<InstanceRoot>();
        is_in_place.then(|| self.base.standing.origin.unwrap_or(self.base()))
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

    /// Whether the user has inserted a component, so that it never follows the prefab.
    pub fn is_given(&self, id: ComponentId) -> bool {
        self.own.is_given(id)
    }

    /// Whether the prefab has handed a component out, though it may have lost it since.
    pub fn was_handed(&self, id: ComponentId) -> bool {
        has_handed(self.world, self.base(), id)
    }

    /// The values of a component that the prefab has handed out since its last refresh.
    pub fn handed_values(
        &self,
        id: ComponentId,
    ) -> impl Iterator<Item = &'w dyn Reflect> + use<'w> {
        handed_values(self.world, self.base(), id)
    }

    /// The value that it was handed. A refresh that follows by field compares with this one.
    pub fn handed_value(&self, id: ComponentId) -> Option<&'w dyn Reflect> {
        value_at(self.world, self.base(), id, self.own.stamp.tick)
    }

    /// The components that a new instance would own, and that it lacks.
    pub fn lacking(&self) -> impl Iterator<Item = ComponentId> {
        (self.base.values.iter().map(|value| value.id)).filter(|&id| self.lacks(id))
    }

    fn lacks(&self, id: ComponentId) -> bool {
        !self.entity.contains_id(id) && self.inherits(id).is_some_and(|(_, is_copied)| is_copied)
    }

    /// The components that it was handed and no longer has.
    pub fn removed(&self) -> impl Iterator<Item = ComponentId> {
        let removed = self.base.values.iter().filter(|value| {
            self.lacks(value.id)
                && self.own.stamp.covers(self.world, value.since)
                && !is_derived(self.world, self.entity.id(), value.id)
        });
        removed.map(|value| value.id)
    }

    /// The parts for which it should have a child: the index of each among those of the prefab, the
    /// origin by which that child is known, and whether it has been given that child at all.
    pub fn expected_parts(&self) -> impl Iterator<Item = (usize, Entity, bool)> {
        let carrier = (!self.base.parts.is_empty())
            .then(|| self.entity.get::<Carrier>())
            .flatten();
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

/// Whether a component follows its prefab field by field.
pub fn follows_by_field(world: &World, id: ComponentId) -> bool {
    world.resource::<Policies>().by_field.contains(&id)
}

/// Whether [`is_unfinished`] can hold for any entity.
pub fn may_be_unfinished(world: &World) -> bool {
    let unready = world.resource::<Unready>();
    is_underway(world)
        || !world.resource::<Links>().pending.is_empty()
        || !unready.loaded.is_empty()
        || !unready.waiting.is_empty()
}

/// Whether an entity is still being spawned, re-based or linked, as an observer may find it. It
/// cannot be compared with its prefab yet.
pub fn is_unfinished(world: &World, entity: Entity) -> bool {
    let unready = world.resource::<Unready>();
    is_being_handed_out(world, entity)
        || is_pending(world, entity)
        || unready.loaded.contains(&entity)
        || unready.waiting.contains(&entity)
}

/// The origin of a child's prefab part, if it is a part that has not been moved.
pub fn origin_in_place(world: &World, child: Entity) -> Option<Entity> {
    (is_part(world, child) && is_in_place(world, child)).then(|| origin_of_part(world, child))?
}

/// The children of an entity that are parts in their place.
pub(super) fn children_by_origin(world: &World, parent: Entity) -> EntityHashMap<Entity> {
    let children = children(world, parent).iter();
    (children.filter_map(|&child| Some((origin_in_place(world, child)?, child)))).collect()
}

fn is_carried(world: &World, parent: Entity, origin: Entity) -> bool {
    (world.get::<Carrier>(parent)).is_some_and(|it| it.carries(origin))
}

/// Finds the entities of parts. It remembers the children of large parents, so that finding each
/// of them in turn takes linear time.
#[derive(Default)]
pub struct PartFinder(EntityHashMap<(usize, EntityHashMap<Entity>)>);

impl PartFinder {
    /// Keeps those of some parts that are folded, all at once. Each is given as its parent's entity
    /// and its prefab part.
    pub fn keep_all(world: &mut World, parts: impl Iterator<Item = (Entity, Entity)>) {
        let prefabs = world.resource::<Prefabs>();
        let folded = parts
            .map(|(parent, part)| (parent, prefabs.origin(part)))
            .filter(|&(parent, origin)| is_carried(world, parent, origin));
        let folded = Vec::from_iter(folded);
        keep_parts(world, &folded);
    }

    /// The child that an entity has for a part of its prefab. If that part is folded, it is kept.
    /// `index` is the part's place among its siblings, where its entity is most likely to be too.
    pub fn find(
        &mut self,
        world: &mut World,
        parent: Entity,
        (index, part): (usize, Entity),
    ) -> Option<Entity> {
        const FEW: usize = 16;
        let origin = world.resource::<Prefabs>().origin(part);
        if is_carried(world, parent, origin) {
            return keep_part(world, parent, &[origin]);
        }
        let children = children(world, parent);
        let is_wanted = |&child: &Entity| origin_in_place(world, child) == Some(origin);
        if let Some(likely) = children.get(index).copied().filter(is_wanted) {
            return Some(likely);
        } else if children.len() <= FEW {
            return children.iter().copied().find(is_wanted);
        }
        let (count, by_origin) = self.0.entry(parent).or_default();
        let look_up =
            |by_origin: &EntityHashMap<Entity>| by_origin.get(&origin).copied().filter(is_wanted);
        if look_up(by_origin).is_none()
            && core::mem::replace(count, children.len()) != children.len()
        {
            *by_origin = children_by_origin(world, parent);
        }
        look_up(by_origin)
    }
}
