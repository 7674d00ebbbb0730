//! The tree spawner, which puts each entity straight into its final table.
//!
//! All the entities of an instance first exist empty, so that references among them hold from the
//! start. They are filled parents first, and each parent lists its children at once. Components
//! with a hook or an observer follow when the whole tree stands, so those find it complete.
//!
//! An observer of anything else runs while some entities are still empty, and its commands may have
//! despawned, moved or added to one by the time of its turn. So each is looked at before it is
//! filled.
//!
//! All inserts are ordinary ones, so that every hook and observer runs. Bevy fills a table in one
//! go only for a bundle type. Faking such types saves a quarter of the instructions and 15% of the
//! time, but Bevy does not support it, and an observer's commands could despawn a parent before its
//! children are listed.

mod batch;
mod fill;

use bevy_ecs::{change_detection::Tick, component::ComponentId, prelude::*};
use bevy_lineage_groups::internal::{GroupKey, MarkerPool, unmark};
use bevy_lineage_hierarchy::internal::{inherit_disabling, is_in_disabled_tree, passes_transforms};
use smallvec::SmallVec;

pub(crate) use batch::{Given, spawn_batch, spawn_given};
pub(super) use fill::{Arrival, Ids};
use fill::{Filling, Tree};

use super::{
    handed,
    marking::Marking,
    ownership::{RecordId, Records, Stamp, is_given, record_of_new},
    plan::{IntoInstance, Plan},
};
use crate::{
    components::Prefab,
    copy::{Insertion, Scratch, remove_all},
    graph::note_instances,
    instanced_log::InstancedLog,
    label::InstanceRoot,
    policy::{OverrideRules, Policies},
};

/// An entity that waits for its late components, or has shared ones to give back.
struct Unfinished {
    instance: usize,
    step: usize,
    /// Its stamp.
    tick: Tick,
}

/// Spawns instances of one plan.
pub(super) struct Spawner<'a> {
    plan: &'a Plan,
    ids: Ids,
    marking: Marking,
    scratch: Scratch,
    /// The entity for each step, of one instance after another.
    entities: Vec<Entity>,
    /// The depth of each of those instances' roots, if transforms reach it.
    depths: SmallVec<[Option<u8>; 8]>,
    unfinished: Vec<Unfinished>,
}

impl<'a> Spawner<'a> {
    pub(super) fn new(world: &mut World, plan: &'a Plan, count: usize) -> Self {
        handed::record(world, plan);
        Self {
            plan,
            ids: Ids::new(world),
            marking: Marking::new(world, plan, count),
            scratch: Scratch::default(),
            entities: Vec::new(),
            depths: SmallVec::new(),
            unfinished: Vec::new(),
        }
    }

    /// For the `new` steps of a live instance, whose entities are empty.
    pub(super) fn of_parts(
        world: &mut World,
        plan: &'a Plan,
        entities: &[Entity],
        new: &[usize],
    ) -> Self {
        let mut spawner = Self::new(world, plan, 1);
        spawner.entities = entities.to_vec();
        spawner.depths.push(None);
        Self::introduce(
            world,
            new.iter()
                .map(|&step| (plan.recipe(step).prefab, entities[step])),
        );
        spawner
    }

    /// Gives new entities an empty record, and lists them under their bases. `new` is
    /// `(base, entity)`.
    fn introduce(world: &mut World, new: impl Iterator<Item = (Entity, Entity)> + Clone) {
        let mut records = world.resource_mut::<Records>();
        (new.clone()).for_each(|(_, entity)| records.set(entity, RecordId::default()));
        note_instances(world, new);
    }

    fn allocate(&mut self, world: &mut World, roots: &[Entity]) {
        let size = self.plan.steps.len();
        self.depths.clear();
        self.entities.clear();
        self.entities
            .resize(roots.len() * size, Entity::PLACEHOLDER);
        for (instance, &root) in self.entities.chunks_exact_mut(size).zip(roots) {
            instance[0] = root;
        }
        let places = || {
            (1..size).flat_map(|step| (0..roots.len()).map(move |instance| instance * size + step))
        };
        let ids = world
            .entity_allocator()
            .alloc_many((self.entities.len() - roots.len()) as u32);
        places()
            .zip(ids)
            .for_each(|(place, id)| self.entities[place] = id);
        // Backwards, so that each is the last of the empty entities when it leaves them.
        for place in places().rev() {
            _ = world.spawn_empty_at(self.entities[place]);
        }
        let bases = (0..size).map(|step| self.plan.recipe(step).prefab).cycle();
        Self::introduce(world, bases.zip(self.entities.iter().copied()));
    }

    /// Notes the depth of the next root, and returns the markers that it gets.
    fn place_root(
        &mut self,
        world: &mut World,
        parent: Option<Entity>,
        has_transform: bool,
    ) -> [Option<ComponentId>; 3] {
        let ([parent_marker, base_marker], depth) = self.marking.enter(world, parent);
        let depth = if has_transform { depth } else { None };
        self.depths.push(depth);
        let depth_marker = self.marking.depth_marker(world, self.plan, 0, depth);
        [base_marker, parent_marker, depth_marker]
    }

    /// Instantiates the plan on an entity that exists, and that keeps its components except for
    /// the `implied` ones.
    pub(super) fn fill(
        &mut self,
        world: &mut World,
        root: Entity,
        label: InstanceRoot,
        implied: &[ComponentId],
    ) {
        self.allocate(world, &[root]);
        let parent = world.get::<ChildOf>(root).map(ChildOf::parent);
        let entity = world.entity(root);
        let archetype = entity.archetype();
        let mut own: SmallVec<[ComponentId; 16]> = archetype
            .iter_components()
            .filter(|id| !implied.contains(id))
            .collect();
        let barred = (world.resource::<Policies>().looks)
            .filter(|(rules, _)| archetype.contains(rules.bars_companion));
        let carried: SmallVec<[_; 2]> = world.resource::<MarkerPool>().of(archetype).collect();
        let has_transform =
            self.plan.recipe(0).traits.has_transform || archetype.contains(self.ids.transform);

        let mut markers = self.place_root(world, parent, has_transform);
        for (marker, key) in carried {
            match key {
                GroupKey::Depth(_) => markers[2] = None,
                // The parent's table for this prefab has no room.
                GroupKey::Parent(_) if markers[1].is_none() => unmark(world, root, marker),
                _ => {}
            }
        }
        let record = record_of_new(world, &own);
        world.resource_mut::<Records>().set(root, record);
        Stamp::renew(world, root);
        self.await_finish(world, 0, 0);

        // What counts as its own is not inserted.
        own.extend(barred.map(|(_, companion)| companion.id));
        let filling = Filling {
            step: 0,
            arrival: Arrival::Linked(label),
            parent: None,
            own: &own,
            is_empty: false,
            markers,
        };
        let tree = Tree::new(self.plan, self.ids, &self.entities, 0);
        tree.fill(world, Insertion::new(world, &mut self.scratch), filling);
        self.check_root_passes_transforms(world, root);
        self.spawn_parts(world);
        if is_in_disabled_tree(world, root) {
            (self.entities[1..].iter()).for_each(|&part| inherit_disabling(world, part));
        }
        if let Some(rules) = world
            .get_resource::<OverrideRules>()
            .filter(|it| own.contains(&it.overrides))
        {
            (rules.settle)(world, &self.entities, &self.entities[1..]);
        }
    }

    /// Nothing reaches the parts of a disabled root, so they get no depth markers.
    fn check_root_passes_transforms(&mut self, world: &World, root: Entity) {
        if let Some(depth) = self.depths.last_mut()
            && !passes_transforms(world, root)
        {
            *depth = None;
        }
    }

    fn spawn_parts(&mut self, world: &mut World) {
        let size = self.plan.steps.len();
        if let Some(mut log) = world.get_resource_mut::<InstancedLog>() {
            for step in (0..size).filter(|&step| self.plan.recipe(step).traits.instanced) {
                log.entities
                    .extend(self.entities.iter().skip(step).step_by(size));
            }
        }
        for step in 1..size {
            for instance in 0..self.depths.len() {
                self.spawn_part(world, instance, step, Arrival::InTree);
            }
        }
        self.finish(world);
    }

    /// Fills the entity of one step.
    #[inline]
    pub(super) fn spawn_part(
        &mut self,
        world: &mut World,
        instance: usize,
        step: usize,
        arrival: Arrival,
    ) {
        let (plan, recipe) = (self.plan, self.plan.recipe(step));
        let tree = Tree::new(plan, self.ids, &self.entities, instance);
        let mut filling = Filling {
            step,
            arrival,
            parent: Some(tree.parent(step)),
            own: &[],
            is_empty: true,
            markers: [self.marking.base_marker(plan, step), None, None],
        };
        if arrival == Arrival::Alone && world.get::<ChildOf>(tree.entity(step)).is_none() {
            tree.list_alone(world, step);
        }
        let own;
        if !tree.is_undisturbed(world, step, arrival) {
            self.depths[instance] = None;
            let Some(place) = tree.mend(world, step, arrival) else {
                return;
            };
            (filling.parent, own) = place;
            (filling.own, filling.is_empty) = (&own, own.is_empty());
            let record = record_of_new(world, &own);
            world
                .resource_mut::<Records>()
                .set(tree.entity(step), record);
        }
        let depth = if plan.steps[step].is_reached {
            self.depths[instance]
        } else {
            None
        };
        filling.markers[2] = self.marking.depth_marker(world, plan, step, depth);

        let tick = world.change_tick();
        tree.fill(world, Insertion::new(world, &mut self.scratch), filling);
        if recipe.traits.needs_finish {
            self.unfinished.push(Unfinished {
                instance,
                step,
                tick,
            });
        }
    }

    /// For an entity that is about to be filled.
    fn await_finish(&mut self, world: &mut World, instance: usize, step: usize) {
        let tick = world.change_tick();
        self.unfinished.push(Unfinished {
            instance,
            step,
            tick,
        });
    }

    /// Inserts the late components, and takes back the shared ones that came as requirements.
    pub(super) fn finish(&mut self, world: &mut World) {
        let (plan, size) = (self.plan, self.plan.steps.len());
        for Unfinished {
            instance,
            step,
            tick,
        } in self.unfinished.drain(..)
        {
            let (recipe, entities) = (plan.recipe(step), &self.entities[instance * size..][..size]);
            let entity = entities[step];
            // One that has become a prefab has inherited the rest already.
            if world.get::<Prefab>(entity).is_some() {
                continue;
            }
            let mut late: SmallVec<[_; 4]> = (recipe.copies.iter().chain(&recipe.lent))
                .filter(|source| source.is_late() && !is_given(world, entity, source.id))
                .map(|source| (source.author, source.id))
                .collect();
            let remap = IntoInstance {
                plan,
                step,
                entities,
            };
            (self.scratch.cloners).clone_into(world, entity, &mut late, &remap, tick);

            let hiding: SmallVec<[_; 4]> = (recipe.shared.iter().copied())
                .filter(|&id| !is_given(world, entity, id))
                .collect();
            remove_all(world, entity, hiding);
        }
    }
}
