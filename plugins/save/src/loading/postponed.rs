//! What is given to entities only when all entries have been spawned.

use alloc::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
};

use bevy_ecs::{
    entity::{EntityHashMap, EntityIndexMap},
    prelude::*,
};
use bevy_lineage_format::internal::Statement;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_transform::components::Transform;
use tracing::error;

use super::{
    Loading,
    changes::{Target, remove},
    side_effects::Before,
};
use crate::document::{List, Member, Removal, SavedSwarm};

/// Adding so many members to a swarm takes about as long as spawning one entry.
const MEMBERS_PER_STEP: usize = 4;

pub(super) enum Late {
    /// With what the entity is to go without.
    Component(List, Statement, Vec<Removal>),
    Members(SavedSwarm),
}

/// The roots that loads have spawned and not completed. Each is so while its load keeps the token.
#[derive(Resource, Default)]
pub(crate) struct Incomplete(EntityHashMap<Weak<()>>);

impl Incomplete {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn contains(&self, root: Entity) -> bool {
        self.0
            .get(&root)
            .is_some_and(|token| token.strong_count() > 0)
    }
}

#[derive(Default)]
pub(super) struct Postponed {
    /// By rank. A relationship's target lists its members in the order in which they get it.
    queues: BTreeMap<Option<u32>, VecDeque<(Target, Late)>>,
    /// For each parent: the children that were attached between its parts, each with the next part.
    moves: EntityIndexMap<EntityHashMap<Entity>>,
    /// Kept until the queues are empty. See [`Incomplete`].
    token: Arc<()>,
    /// The incomplete roots that would have had their `InstanceReady` otherwise.
    unannounced: VecDeque<Entity>,
}

impl Postponed {
    pub(super) fn add(&mut self, world: &mut World, target: Target, rank: Option<u32>, what: Late) {
        (world.get_resource_or_init::<Incomplete>().0)
            .insert(target.root, Arc::downgrade(&self.token));
        self.queues
            .entry(rank)
            .or_default()
            .push_back((target, what));
    }

    pub(super) fn put_before(&mut self, parent: Entity, child: Entity, sibling: Entity) {
        self.moves.entry(parent).or_default().insert(child, sibling);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.moves.is_empty()
    }

    pub(super) fn holds_announcements(&self) -> bool {
        !self.unannounced.is_empty()
    }

    /// Keeps the incomplete ones of the roots that have just been spawned, and returns the others.
    /// Once nothing is postponed any more, it adds as many of the kept ones as there are
    /// `spare_steps`.
    pub(super) fn pass_on_ready(
        &mut self,
        world: &mut World,
        mut roots: Vec<Entity>,
        spare_steps: Option<usize>,
    ) -> Vec<Entity> {
        let Some(mut incomplete) = world.get_resource_mut::<Incomplete>() else {
            return roots;
        };
        (self.unannounced).extend(roots.extract_if(.., |root| incomplete.contains(*root)));
        if spare_steps.is_some() && Arc::weak_count(&core::mem::take(&mut self.token)) > 0 {
            incomplete.0.retain(|_, token| token.strong_count() > 0);
            incomplete.0.shrink_to_fit();
        }
        roots.extend(
            self.unannounced
                .drain(..spare_steps.unwrap_or(0).min(self.unannounced.len())),
        );
        roots
    }

    fn pop(&mut self) -> Option<(Target, Late)> {
        let mut queue = self.queues.first_entry()?;
        let first = queue.get_mut().pop_front();
        if queue.get().is_empty() {
            queue.remove();
        }
        first
    }
}

/// Puts each of the `moves` ahead of its sibling.
fn move_children(world: &mut World, parent: Entity, moves: &EntityHashMap<Entity>) {
    if let Some(mut children) = world.get_mut::<Children>(parent) {
        let places: EntityHashMap<usize> = children.iter().zip(0..).collect();
        children.sort_by_key(
            |child| match moves.get(child).and_then(|next| places.get(next)) {
                Some(&place) => (place, false),
                None => (places[child], true),
            },
        );
    }
}

impl Loading<'_> {
    /// Returns `false` if nothing has been postponed.
    pub(super) fn take_postponed_step(&mut self, world: &mut World) -> bool {
        if let Some((parent, moves)) = self.postponed.moves.pop() {
            move_children(world, parent, &moves);
            return true;
        }
        match self.postponed.pop() {
            None => return false,
            Some((target, _)) if world.get_entity(target.entity).is_err() => {}
            Some((target, Late::Component(list, statement, without))) => {
                let before = Before::of(world, target.entity, &statement);
                let stated = [(list, statement)];
                self.insert(world, target, &stated);
                before.into_iter().for_each(|it| it.restore(world));
                self.restate(world, target, &stated);
                remove(world, target.entity, &without);
            }
            Some((target, Late::Members(mut swarm))) => {
                for _ in 0..MEMBERS_PER_STEP {
                    if let Some(member) = swarm.members.pop_front()
                        && self.add_member(world, target, &swarm, member).is_none()
                    {
                        error!(
                            "A member of the swarm on {} is not loaded, because its data cannot be made through reflection.",
                            world.path(target.entity)
                        );
                    }
                }
                if !swarm.members.is_empty() {
                    self.postponed
                        .queues
                        .entry(None)
                        .or_default()
                        .push_front((target, Late::Members(swarm)));
                }
            }
        }
        true
    }

    fn add_member(
        &mut self,
        world: &mut World,
        Target { entity, root }: Target,
        swarm: &SavedSwarm,
        member: Member,
    ) -> Option<()> {
        let mut transform = Transform::IDENTITY;
        if let Some(patch) = &member.transform {
            patch.write(&mut transform, &[])?;
        }
        let links = self.resolve(world, &member.links, root);
        let data = member
            .data
            .evaluate(None, &links, swarm.kind.data_type.type_id())?;
        let components = member.components.into_iter();
        let components = components
            .filter_map(|(kind, it)| Some((kind, self.evaluate(world, &it, None, root)?)))
            .collect();
        // The game may have taken the swarm away meanwhile, and with it the need for its members.
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            (swarm.kind.push)(&mut entity, (transform, data, components));
        }
        Some(())
    }
}
