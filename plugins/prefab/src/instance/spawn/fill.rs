//! Fills one entity of an instance, whatever observers have done to it while it waited.

use bevy_ecs::{
    archetype::ArchetypeId,
    component::ComponentId,
    prelude::*,
    relationship::{RelationshipHookMode, RelationshipTarget},
};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{CHILDREN, fill_fresh},
};
use bevy_transform::components::Transform;

use crate::{
    components::{Carrier, IsA, Prefab},
    copy::Insertion,
    graph::{declared_bases, hush},
    instance::plan::{IntoInstance, Plan},
    label::InstanceRoot,
};

/// The ids of the components that the spawner writes itself.
#[derive(Clone, Copy)]
pub(in crate::instance) struct Ids {
    pub(in crate::instance) is_a: ComponentId,
    pub(in crate::instance) root: ComponentId,
    pub(in crate::instance) name: ComponentId,
    pub(in crate::instance) child_of: ComponentId,
    pub(in crate::instance) children: ComponentId,
    pub(in crate::instance) carrier: ComponentId,
    pub(super) transform: ComponentId,
    prefab: ComponentId,
}

impl Ids {
    pub(in crate::instance) fn new(world: &mut World) -> Self {
        Self {
            is_a: world.register_component::<IsA>(),
            root: world.register_component::<InstanceRoot>(),
            name: world.register_component::<Name>(),
            child_of: world.register_component::<ChildOf>(),
            children: world.register_component::<Children>(),
            carrier: world.register_component::<Carrier>(),
            transform: world.register_component::<Transform>(),
            prefab: world.register_component::<Prefab>(),
        }
    }
}

/// How an entity of an instance comes about.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::instance) enum Arrival {
    /// A root that has its `IsA` already.
    Linked(InstanceRoot),
    /// A root in a batch.
    Root(InstanceRoot),
    /// A part in a whole tree. Its parent lists it already, and it lists its own children.
    InTree,
    /// A part that joins a live instance. Its parent lists it already too.
    Alone,
}

/// What one entity gets besides its recipe.
pub(super) struct Filling<'a> {
    pub(super) step: usize,
    pub(super) arrival: Arrival,
    /// The parent that it is to be given.
    pub(super) parent: Option<Entity>,
    /// The components that it has or is about to get, which win over the prefab's.
    pub(super) own: &'a [ComponentId],
    /// Whether it has no component yet.
    pub(super) is_empty: bool,
    pub(super) markers: [Option<ComponentId>; 3],
}

/// The entities of one instance.
#[derive(Clone, Copy)]
pub(super) struct Tree<'a> {
    plan: &'a Plan,
    ids: Ids,
    entities: &'a [Entity],
}

/// Where a parent lists a child. Siblings before it may have gone since it was `expected` there.
fn position(children: &[Entity], child: Entity, expected: usize) -> Option<usize> {
    let (before, after) = children.split_at(children.len().min(expected + 1));
    let is_child = |&other: &Entity| other == child;
    (before.iter().rposition(is_child))
        .or_else(|| Some(before.len() + after.iter().position(is_child)?))
}

impl<'a> Tree<'a> {
    #[inline]
    pub(super) fn new(plan: &'a Plan, ids: Ids, all: &'a [Entity], instance: usize) -> Self {
        let entities = &all[instance * plan.steps.len()..][..plan.steps.len()];
        Self {
            plan,
            ids,
            entities,
        }
    }

    #[inline]
    pub(super) fn entity(self, step: usize) -> Entity {
        self.entities[step]
    }

    #[inline]
    pub(super) fn parent(self, step: usize) -> Entity {
        self.entities[self.plan.steps[step].parent as usize]
    }

    /// The parent of a step. `None` if an observer has despawned that or the prefab part, or has
    /// made the parent a prefab, which then gets its parts by inheritance.
    #[inline]
    fn live_parent(self, world: &World, step: usize) -> Option<EntityRef<'_>> {
        let parent = world.get_entity(self.parent(step)).ok()?;
        let has_source = world
            .entities()
            .contains_spawned(self.plan.recipe(step).prefab);
        (has_source && !parent.contains_id(self.ids.prefab)).then_some(parent)
    }

    /// Lists a part that joins a live instance. Bevy's hook would do that only after the commands of
    /// the part's observers, which may move or despawn it.
    pub(super) fn list_alone(self, world: &mut World, step: usize) {
        let entity = self.entity(step);
        if let Ok(mut parent) = world.get_entity_mut(self.parent(step)) {
            match parent.get_mut::<Children>() {
                Some(mut children) => children.collection_mut_risky().push(entity),
                None => _ = parent.insert(Children::from_collection_risky(vec![entity])),
            }
        }
    }

    /// Whether a part is still empty, and where it was put.
    #[inline]
    pub(super) fn is_undisturbed(self, world: &World, step: usize, arrival: Arrival) -> bool {
        let (entity, place) = (self.entity(step), self.plan.steps[step].position as usize);
        let is_listed = |parent: EntityRef| {
            (CHILDREN.get(world, parent.id())).is_some_and(|children| match arrival {
                Arrival::Alone => children.last() == Some(&entity),
                _ => children.get(place) == Some(&entity),
            })
        };
        let location = world.entities().get_spawned(entity);
        location.is_ok_and(|location| location.archetype_id == ArchetypeId::EMPTY)
            && self.live_parent(world, step).is_some_and(is_listed)
    }

    /// Makes the hierarchy agree with what observers have done to a part that is still to be
    /// filled. Returns the parent that it needs and the components that it has, unless it is not to
    /// be filled.
    #[cold]
    pub(super) fn mend(
        self,
        world: &mut World,
        step: usize,
        arrival: Arrival,
    ) -> Option<(Option<Entity>, Vec<ComponentId>)> {
        let (entity, parent) = (self.entity(step), self.parent(step));
        let exists = world.entities().contains_spawned(entity);
        let has_moved = world.get::<ChildOf>(entity).is_some();
        let goes = !exists || (self.live_parent(world, step).is_none() && !has_moved);
        let is_attached = self.relist(world, step, !goes && !has_moved);
        if goes {
            world.despawn_tree(entity);
            return None;
        }

        let parent = (is_attached && !has_moved).then_some(parent);
        if declared_bases(world, entity).next().is_some() || world.get::<Prefab>(entity).is_some() {
            self.attach_stranger(world, step, parent, arrival);
            return None;
        }
        Some((
            parent,
            world.entity(entity).archetype().components().to_vec(),
        ))
    }

    /// Takes the part out of its parent's `Children`, unless it `stays`. Returns whether it was
    /// listed.
    fn relist(self, world: &mut World, step: usize, stays: bool) -> bool {
        let (entity, parent) = (self.entity(step), self.parent(step));
        // A part that an observer has attached to this very parent is listed twice.
        let has_rejoined = world.get::<ChildOf>(entity) == Some(&ChildOf(parent));
        let Some(mut children) = world.get_mut::<Children>(parent) else {
            return false;
        };
        let Some(index) = position(&children, entity, self.plan.steps[step].position as usize)
        else {
            return false;
        };
        if !stays && (!has_rejoined || children.iter().filter(|&child| child == entity).count() > 1)
        {
            children.collection_mut_risky().remove(index);
            if children.is_empty() {
                world.entity_mut(parent).remove::<Children>();
            }
        }
        true
    }

    /// A part that an observer has made an instance of something else gets only its name and place.
    fn attach_stranger(
        self,
        world: &mut World,
        step: usize,
        parent: Option<Entity>,
        arrival: Arrival,
    ) {
        let entity = self.entity(step);
        for child in self.plan.children(step).map(|child| self.entities[child]) {
            if world.get::<ChildOf>(child).is_none() {
                world.despawn_tree(child);
            }
        }
        if let Some(name) = &self.plan.recipe(step).name
            && let Ok(mut entity) = world.get_entity_mut(entity)
        {
            entity.insert_if_new(name.hand_out());
        }
        if let Some(parent) = parent
            && let Ok(mut entity) = world.get_entity_mut(entity)
        {
            entity.insert_with_relationship_hook_mode(ChildOf(parent), hook_mode(arrival));
        }
    }

    /// Lists the children of a step ahead of any that it has. Returns them if it has no list yet.
    #[inline]
    fn list_children(self, world: &mut World, step: usize, is_empty: bool) -> Option<Children> {
        let count = self.plan.steps[step].children as usize;
        if count == 0 {
            return None;
        }
        let mut parts = Vec::with_capacity(count);
        parts.extend(self.plan.children(step).map(|child| self.entities[child]));
        if !is_empty && let Some(mut attached) = world.get_mut::<Children>(self.entity(step)) {
            attached.collection_mut_risky().splice(0..0, parts);
            return None;
        }
        Some(Children::from_collection_risky(parts))
    }

    /// Inserts all but the late components. The entity must exist.
    #[inline]
    pub(super) fn fill(self, world: &mut World, mut insertion: Insertion, filling: Filling) {
        let Filling {
            step,
            arrival,
            own,
            is_empty,
            ..
        } = filling;
        let (entity, recipe, ids) = (self.entity(step), self.plan.recipe(step), self.ids);
        let remap = IntoInstance {
            plan: self.plan,
            step,
            entities: self.entities,
        };

        for source in recipe.copies.iter().chain(&recipe.lent) {
            if !source.is_late() && !own.contains(&source.id) {
                insertion.copy(world, source, &remap);
            }
        }
        let row = &mut insertion.row;
        for tag in recipe.tags.iter().filter(|tag| !own.contains(&tag.id)) {
            tag.push(row, world);
        }
        if let Some(carrier) = &recipe.carrier {
            row.push(world, ids.carrier, carrier.clone());
        }
        row.push_markers(world, filling.markers);
        if let Arrival::Linked(label) | Arrival::Root(label) = arrival {
            row.push(world, ids.root, label);
        } else if !own.contains(&ids.name)
            && let Some(name) = recipe.name.as_ref()
        {
            row.push(world, ids.name, name.hand_out());
        }
        if arrival != Arrival::Alone
            && let Some(children) = self.list_children(world, step, is_empty)
        {
            row.push(world, ids.children, children);
        }
        if let Some(parent) = filling.parent {
            row.push(world, ids.child_of, ChildOf(parent));
        }
        if let Arrival::Linked(_) = arrival {
            return insertion.write(world, entity, RelationshipHookMode::Run, &remap);
        }

        // `IsA` comes along with all that it stands for, so no observer may instantiate it again.
        row.push(world, ids.is_a, IsA(recipe.prefab));
        let mut from = ArchetypeId::EMPTY;
        if insertion.write_early(world, entity, &remap)
            && let Ok(at) = world.entities().get_spawned(entity)
        {
            from = at.archetype_id;
        }
        let mode = hook_mode(arrival);
        // The spawner does not log a part that comes alone, so the hooks must see it.
        if is_empty && arrival != Arrival::Alone {
            let write = || insertion.write(world, entity, mode, &remap);
            return fill_fresh(entity, from, arrival == Arrival::InTree, write);
        }
        hush(world, entity);
        insertion.write(world, entity, mode, &remap);
    }
}

fn hook_mode(arrival: Arrival) -> RelationshipHookMode {
    match arrival {
        Arrival::InTree | Arrival::Alone => RelationshipHookMode::RunIfNotLinked,
        _ => RelationshipHookMode::Run,
    }
}
