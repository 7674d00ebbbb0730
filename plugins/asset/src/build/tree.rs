//! Making a prefab's entities what its nodes say, with as few changes as that takes.

use alloc::collections::VecDeque;
use core::hash::Hash;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipTarget,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::name_of};
use bevy_lineage_prefab::internal::{
    claim_part, drop_part, forget_lost_part, parts_of, release_part, resolve_after, restore_parts,
    settle, state_bases, stated_bases, unstate_components,
};
use bevy_platform::collections::HashMap;

use super::{Built, assets::Handles, follow::Follower};
use crate::document::{Document, Node, PartPath, PrefabName};

/// What a file has done to one entity.
#[derive(Default)]
pub(super) struct Applied {
    /// The node's fingerprint, if the file has spawned the entity.
    declared: Option<u64>,
    has_bases: bool,
    renamed: bool,
    has_dropped_parts: bool,
    pub(super) components: Vec<ComponentId>,
    pub(super) without: Vec<ComponentId>,
}

pub(super) struct Context<'a> {
    pub(super) document: &'a Document,
    pub(super) prefab: &'a dyn Fn(&PrefabName) -> Option<Entity>,
    pub(super) handles: &'a Handles,
}

/// One update of one prefab. The document has been checked, so what cannot be found any more has
/// been despawned by an observer, and is skipped.
pub(super) struct Update<'a> {
    pub(super) world: &'a mut World,
    pub(super) context: &'a Context<'a>,
    pub(super) root: Entity,
    pub(super) old: EntityHashMap<Applied>,
    pub(super) new: EntityHashMap<Applied>,
    pub(super) followers: Vec<Follower>,
    pub(super) changed: bool,
    /// The entity for each of an imported scene's.
    pub(super) imported: EntityHashMap<Entity>,
    targets: Vec<(Entity, &'a Node)>,
    dropped: Vec<Entity>,
    /// The parts of the parents that paths have led through.
    namesakes: EntityHashMap<HashMap<String, Vec<Entity>>>,
}

/// Returns whether instances may get anything else than before.
pub(super) fn update(
    world: &mut World,
    built: &mut Built,
    name: String,
    node: &Node,
    context: &Context,
) -> bool {
    let mut update = Update {
        world,
        context,
        root: built.root,
        old: core::mem::take(&mut built.applied),
        new: EntityHashMap::new(),
        followers: Vec::new(),
        changed: false,
        imported: EntityHashMap::new(),
        targets: Vec::new(),
        dropped: Vec::new(),
        namesakes: EntityHashMap::new(),
    };
    // Paths lead through the parts as the bases have them, so these two steps come last, and are
    // undone first.
    update.restore_inherited_parts();
    update.visit(built.root, node);
    update.remove_parts();
    update.rename(built.root, &name);
    update.rename_parts();

    update.namesakes.clear();
    for (entity, node) in core::mem::take(&mut update.targets) {
        update.state_components(entity, node);
    }
    for entity in update.old.keys().copied().collect::<Vec<_>>() {
        update.set_bases(entity, &Node::default());
        update.state_components(entity, &Node::default());
        if !update.new.contains_key(&entity) {
            release_part(update.world, entity);
        }
    }
    (built.applied, built.followers) = (update.new, update.followers);
    update.changed
}

/// Pairs the nodes that have no entity yet with those of `free` that have an equal key, in order.
fn pair_by<K: Hash + Eq>(
    entities: &mut [Option<Entity>],
    free: &mut Vec<Entity>,
    node_key: impl Fn(usize) -> Option<K>,
    entity_key: impl Fn(Entity) -> Option<K>,
) {
    let mut waiting = HashMap::<K, VecDeque<usize>>::new();
    for index in (0..entities.len()).filter(|&index| !free.is_empty() && entities[index].is_none())
    {
        if let Some(key) = node_key(index) {
            waiting.entry(key).or_default().push_back(index);
        }
    }
    free.retain(|&entity| {
        let index = entity_key(entity).and_then(|key| waiting.get_mut(&key)?.pop_front());
        index.map(|index| entities[index] = Some(entity)).is_none()
    });
}

impl<'a> Update<'a> {
    fn restore_inherited_parts(&mut self) {
        let name = self.world.register_component::<Name>();
        for (&entity, applied) in &self.old {
            if applied.has_dropped_parts {
                restore_parts(self.world, entity);
            }
            if applied.renamed {
                unstate_components(self.world, entity, &[name]);
            }
            self.changed |= applied.has_dropped_parts || applied.renamed;
        }
    }

    fn set_bases(&mut self, entity: Entity, node: &Node) {
        let has_bases = node.bases().next().is_some();
        if has_bases || self.old.get(&entity).is_some_and(|old| old.has_bases) {
            let base = node.base.as_ref().and_then(self.context.prefab);
            let mixins = node.mixins.iter().filter_map(self.context.prefab).collect();
            if state_bases(self.world, entity, base, mixins) {
                self.changed = true;
                self.namesakes.clear();
            }
        }
    }

    fn visit(&mut self, entity: Entity, node: &'a Node) {
        self.targets.push((entity, node));
        self.imported
            .extend(node.imported.map(|imported| (imported, entity)));
        let applied = self.new.entry(entity).or_default();
        applied.has_bases = node.bases().next().is_some();
        forget_lost_part(self.world, entity);
        self.set_bases(entity, node);
        settle(self.world, entity);

        if !node.parts.is_empty() {
            let parts = self.declare_parts(entity, &node.parts);
            self.namesakes.remove(&entity);
            for (part, node) in parts.into_iter().zip(&node.parts) {
                if let Some(part) = part {
                    self.visit(part, node);
                }
            }
        }
        for (path, node) in &node.overrides {
            if let Some(part) = self.follow_path(entity, path) {
                self.visit(part, node);
            }
        }
        for path in &node.without_parts {
            let part = self.follow_path(entity, path);
            self.dropped.extend(part);
        }
    }

    /// The entity of each node: an inherited namesake, the one that it had before, or a new one.
    fn declare_parts(&mut self, parent: Entity, nodes: &[Node]) -> Vec<Option<Entity>> {
        let (world, old) = (&*self.world, &self.old);
        let mut entities = vec![None; nodes.len()];
        let mut free: Vec<Entity> = parts_of(world, parent).collect();
        let name = |index: usize| nodes[index].name.as_deref();
        pair_by(&mut entities, &mut free, name, |part| {
            Some(name_of(world, part))
        });

        let declared = |part: Entity| old.get(&part)?.declared;
        free.retain(|&part| declared(part).is_some() && name_of(world, part).is_empty());
        let unnamed = |index: usize| Some(&nodes[index]).filter(|node| node.name.is_none());
        pair_by(
            &mut entities,
            &mut free,
            |index| Some(unnamed(index)?.fingerprint),
            declared,
        );
        pair_by(
            &mut entities,
            &mut free,
            |index| Some(unnamed(index)?.base.as_ref().and_then(self.context.prefab)),
            |part| Some(stated_bases(world, part).0),
        );

        let mut ours: Vec<bool> = (entities.iter())
            .map(|entity| entity.is_none_or(|entity| declared(entity).is_some()))
            .collect();
        for (entity, ours) in entities.iter_mut().zip(&mut ours) {
            if let Some(part) = entity.filter(|_| !*ours) {
                *entity = claim_part(self.world, parent, part);
                *ours = entity.is_none();
            }
        }
        resolve_after(self.world, |world| {
            for (entity, node) in entities.iter_mut().zip(nodes) {
                if entity.is_none() && world.get_entity(parent).is_ok() {
                    self.changed = true;
                    *entity = Some(match &node.name {
                        Some(name) => world
                            .spawn((Name::new(name.to_string()), ChildOf(parent)))
                            .id(),
                        None => world.spawn(ChildOf(parent)).id(),
                    });
                }
            }
        });

        let mut own = Vec::new();
        for ((entity, node), ours) in entities.iter().zip(nodes).zip(ours) {
            if let Some(entity) = entity.filter(|_| ours) {
                self.new.entry(entity).or_default().declared = Some(node.fingerprint);
                own.push(entity);
            }
        }
        self.put_in_order(parent, &own);
        settle(self.world, parent);
        entities
    }

    fn put_in_order(&mut self, parent: Entity, parts: &[Entity]) {
        let Some(mut children) = self.world.get_mut::<Children>(parent) else {
            return;
        };
        let ours: EntityHashSet = parts.iter().copied().collect();
        let present: Vec<Entity> = children
            .iter()
            .filter(|child| ours.contains(child))
            .collect();
        if present != parts && present.len() == parts.len() {
            let places = children.collection_mut_risky().iter_mut();
            (places.filter(|child| ours.contains(*child)).zip(parts))
                .for_each(|(place, &part)| *place = part);
            self.changed = true;
        }
    }

    /// The prefab's own entity at the end of a path.
    pub(super) fn follow_path(&mut self, from: Entity, path: &PartPath) -> Option<Entity> {
        path.steps.iter().try_fold(from, |parent, step| {
            if !self.namesakes.contains_key(&parent) {
                // One of them may stand for the inherited part that the path means.
                let children = self.world.get::<Children>(parent).into_iter().flatten();
                self.remove_stale(children.copied().collect());
            }
            let world = &mut *self.world;
            let by_name = self.namesakes.entry(parent).or_insert_with(|| {
                settle(world, parent);
                let mut by_name = HashMap::<_, Vec<_>>::new();
                for part in parts_of(world, parent) {
                    by_name
                        .entry(name_of(world, part).to_owned())
                        .or_default()
                        .push(part);
                }
                by_name
            });
            let part = by_name
                .get_mut(&*step.name)?
                .get_mut(step.nth.unwrap_or(0))?;
            let own = claim_part(world, parent, *part)?;
            self.changed |= core::mem::replace(part, own) != own;
            self.new.entry(own).or_default();
            Some(own)
        })
    }

    /// Despawns those of `parts` that only an earlier version of the file declares.
    fn remove_stale(&mut self, mut parts: Vec<Entity>) {
        let declares = |version: &EntityHashMap<Applied>, part: &Entity| {
            version
                .get(part)
                .is_some_and(|applied| applied.declared.is_some())
        };
        parts.retain(|part| declares(&self.old, part) && !declares(&self.new, part));
        self.changed |= !parts.is_empty();
        resolve_after(self.world, |world| {
            parts
                .into_iter()
                .for_each(|part| _ = world.despawn_tree(part));
        });
    }

    fn remove_parts(&mut self) {
        self.changed |= !self.dropped.is_empty();
        resolve_after(self.world, |world| {
            for &part in &self.dropped {
                if let Some(parent) = world.get(part).map(ChildOf::parent) {
                    self.new.entry(parent).or_default().has_dropped_parts = true;
                    drop_part(world, part);
                }
            }
        });
        self.remove_stale(self.old.keys().copied().collect());
    }

    fn rename(&mut self, entity: Entity, name: &str) -> bool {
        let differs = name_of(self.world, entity) != name;
        if let Some(mut entity) = self.world.get_entity_mut(entity).ok().filter(|_| differs) {
            entity.insert(Name::new(name.to_owned()));
            self.changed = true;
        }
        differs
    }

    fn rename_parts(&mut self) {
        for index in 1..self.targets.len() {
            let (entity, node) = self.targets[index];
            if node
                .name
                .as_ref()
                .is_some_and(|name| self.rename(entity, name))
            {
                self.new.entry(entity).or_default().renamed = true;
            }
        }
    }
}
