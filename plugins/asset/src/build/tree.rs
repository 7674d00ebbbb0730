//! Making a prefab's entities what its nodes say, with as few changes as that takes.
//!
//! Despawning a reloaded prefab and building it anew would cost its instances their parts. So the
//! file's last version has left a note on what it did to each entity. The new version is applied
//! over that, and whatever only the old one did is undone.

mod components;
mod parts;
mod paths;

use alloc::sync::Arc;

use bevy_ecs::{
    component::ComponentId,
    entity::{EntityHashMap, EntityHashSet, EntityIndexMap},
    prelude::*,
};
use bevy_lineage_format::internal::{Handles, Link, PartPath, PrefabName};
use bevy_lineage_hierarchy::internal::{despawn_trees, name_of, subtree};
use bevy_lineage_model::internal::Primitive;
use bevy_lineage_prefab::internal::{
    authoring::{
        Receipt, allow_placements, claim_tree, detach_from_renamed, drop_parts, forget_lost_part,
        inherited_from, release_parts, resolve_after, restore_parts, state_bases,
        unstate_components,
    },
    settle,
};
use bevy_platform::collections::HashMap;

use super::{
    Built,
    follow::Follower,
    primitives::{claim_primitives, is_for_meshes},
    quotes::ForEveryPart,
    wildcards::{Spellings, has_wildcard, reaches},
};
use crate::document::{Document, Likeness, Node};

/// What a file has done to one entity.
#[derive(Default)]
pub(super) struct Applied {
    /// What its node was like, if the file has spawned the entity.
    declared: Option<Likeness>,
    /// The name by which the file has found an inherited part.
    found_as: Option<Arc<str>>,
    has_bases: bool,
    renamed: bool,
    has_dropped_parts: bool,
    components: Vec<ComponentId>,
    without: Vec<ComponentId>,
    pub(super) for_every_part: ForEveryPart,
}

pub(super) struct Context<'a> {
    pub(super) document: &'a Document,
    pub(super) prefab: &'a dyn Fn(&PrefabName) -> Option<Entity>,
    pub(super) handles: &'a Handles,
    pub(super) spellings: &'a Spellings,
}

/// How the components of a node reach another entity than its own.
#[derive(Clone, Copy)]
enum Passed {
    ToPrimitive,
    ToAll { is_part: bool },
}

/// One update of one prefab. The document has been checked, so what cannot be found any more has
/// been despawned by an observer, and is skipped.
struct Update<'a> {
    world: &'a mut World,
    context: &'a Context<'a>,
    root: Entity,
    old: EntityHashMap<Applied>,
    new: EntityHashMap<Applied>,
    followers: Vec<Follower>,
    changed: bool,
    /// The entity for each of an imported scene's.
    imported: EntityHashMap<Entity>,
    targets: Vec<(Entity, &'a Node)>,
    /// The overrides of `"**"`, each with its entity. Inner ones come first.
    for_every_part: Vec<(Entity, &'a Node)>,
    dropped: Vec<Entity>,
    /// The parts that come before an inherited one, each with that.
    moved: EntityHashMap<Entity>,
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
        for_every_part: Vec::new(),
        dropped: Vec::new(),
        moved: EntityHashMap::new(),
        namesakes: EntityHashMap::new(),
    };
    release_parts(update.world, built.root);
    // Paths lead through the parts as the bases have them, so dropping, moving and renaming come
    // last, and are undone first.
    update.restore_inherited_parts();
    update.visit(built.root, node);
    update.remove_parts();
    update.move_parts();
    update.rename(built.root, &name);
    update.rename_parts();
    update.settle_all();

    update.namesakes.clear();
    update.state_all_components();
    for entity in update.old.keys().copied().collect::<Vec<_>>() {
        update.set_bases(entity, &Node::default());
        update.state_components(entity, &Node::default());
    }
    update.settle_all();
    (built.applied, built.followers) = (update.new, update.followers);
    update.changed
}

/// For a prefab that stays at its last good version: its parts keep the names by which the file
/// knows them, though a base has renamed them.
pub(crate) fn keep_names(world: &mut World, built: &mut Built) {
    for (&part, applied) in &mut built.applied {
        if let Some(name) = applied
            .found_as
            .as_deref()
            .filter(|&name| name_of(world, part) != name)
            && !applied.renamed
            && let Ok(mut part) = world.get_entity_mut(part)
        {
            part.insert(Name::new(name.to_owned()));
            applied.renamed = true;
        }
    }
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
        // A part that the file declares takes the place of an inherited one by its name alone.
        let declared = self.old.iter().filter(|(_, it)| it.declared.is_some());
        detach_from_renamed(self.world, declared.map(|(&part, _)| part));
    }

    /// Resolving a parent of many parts is put off, and the prefabs that build on this one need it.
    fn settle_all(&mut self) {
        for entity in subtree(self.world, self.root, |_| true) {
            settle(self.world, entity);
        }
    }

    fn state_all_components(&mut self) {
        let targets = core::mem::take(&mut self.targets);
        let statements = targets.iter().flat_map(|(_, node)| &node.components);
        let references: Vec<&PartPath> = (statements.flat_map(|statement| &statement.links))
            .filter_map(|link| match link {
                Link::Part(path) => Some(path),
                _ => None,
            })
            .collect();
        self.follow_paths(self.root, &references);

        // What else reaches each entity. The earlier of two wins.
        let mut passed = EntityIndexMap::<Vec<(Passed, &Node)>>::new();
        for &(entity, node) in &targets {
            for primitive in claim_primitives(self.world, entity, node) {
                passed
                    .entry(primitive)
                    .or_default()
                    .push((Passed::ToPrimitive, node));
            }
        }
        for (top, node) in core::mem::take(&mut self.for_every_part) {
            let applied = self.new.entry(top).or_default();
            applied.for_every_part.texts.extend(node.text.clone());
            for entity in claim_tree(self.world, top) {
                let is_part = entity != top;
                passed
                    .entry(entity)
                    .or_default()
                    .push((Passed::ToAll { is_part }, node));
            }
        }
        for (entity, node) in targets {
            match passed.swap_remove(&entity) {
                Some(others) => self.state_with(entity, node, &others),
                None => self.state_components(entity, node),
            }
        }
        for (entity, others) in passed {
            self.new.entry(entity).or_default();
            self.state_with(entity, &Node::default(), &others);
        }
    }

    fn state_with(&mut self, entity: Entity, own: &Node, others: &[(Passed, &Node)]) {
        let has = |type_id| {
            let id = self.world.components().get_id(type_id);
            own.components
                .iter()
                .any(|it| it.component.info.type_id() == type_id)
                || id.is_some_and(|id| inherited_from(self.world, entity, id).is_some())
        };
        let (mut node, mut nearer) = (None, [own.components.len(), own.without.len()]);
        for &(how, other) in others {
            let filled = (node.as_ref().unwrap_or(own)).filled_from(other, |it| match how {
                Passed::ToPrimitive => is_for_meshes(it),
                Passed::ToAll { is_part } => reaches(it, is_part, has),
            });
            if matches!(how, Passed::ToPrimitive) {
                nearer = [filled.components.len(), filled.without.len()];
            }
            node = Some(filled);
        }
        self.state_components(entity, node.as_ref().unwrap_or(own));

        // What is for every part has been added last.
        if let Some(applied) = self.new.get_mut(&entity) {
            let stated = node.map_or(0, |it| it.components.len());
            let given = applied.components.iter().take(stated).skip(nearer[0]);
            let given = given.map(|&id| (id, Receipt::of(self.world, entity, id)));
            let taken = applied.without.iter().skip(nearer[1]).map(|&id| (id, None));
            applied.for_every_part.results = given.chain(taken).collect();
        }
    }

    fn set_bases(&mut self, entity: Entity, node: &Node) {
        let has_bases = node.bases().next().is_some();
        if has_bases || self.old.get(&entity).is_some_and(|old| old.has_bases) {
            let base = node.base.as_ref().and_then(self.context.prefab);
            let mixins = node.mixins.iter().filter_map(self.context.prefab).collect();
            if state_bases(self.world, entity, base, mixins) {
                self.changed = true;
                for below in subtree(self.world, entity, |_| true) {
                    self.namesakes.remove(&below);
                }
            }
        }
    }

    fn visit(&mut self, entity: Entity, node: &'a Node) {
        self.targets.push((entity, node));
        self.imported
            .extend(node.imported.map(|imported| (imported, entity)));
        let applied = self.new.entry(entity).or_default();
        applied.has_bases = node.bases().next().is_some();
        if node.is_primitive
            && let Ok(mut primitive) = self.world.get_entity_mut(entity)
        {
            primitive.insert_if_new(Primitive);
        }
        forget_lost_part(self.world, entity);
        self.set_bases(entity, node);
        settle(self.world, entity);

        // The nodes of a level are in collections, at any depth.
        if node.imported.is_some() && node.parts.iter().any(|it| it.base.is_some()) {
            allow_placements(self.world, entity);
        }
        if !node.parts.is_empty() {
            let parts = self.declare_parts(entity, &node.parts);
            self.namesakes.remove(&entity);
            let parts =
                (parts.into_iter().zip(&node.parts)).filter_map(|(part, node)| Some((part?, node)));
            let (moved, next): (Vec<Entity>, Vec<&PartPath>) = (parts
                .clone()
                .filter_map(|(part, node)| Some((part, node.before.as_deref()?))))
            .unzip();
            for (part, next) in moved.into_iter().zip(self.follow_paths(entity, &next)) {
                self.moved.extend(next.map(|next| (part, next)));
            }
            parts.for_each(|(part, node)| self.visit(part, node));
        }
        // A part's new base may bring what a longer path leads to.
        let mut for_every_part = Vec::new();
        for overrides in (node.overrides)
            .chunk_by(|a, b| a.0.steps.len() == b.0.steps.len() && !has_wildcard(&b.0))
        {
            let paths: Vec<&PartPath> = overrides.iter().map(|(path, _)| path).collect();
            for (part, (path, node)) in self.follow_paths(entity, &paths).into_iter().zip(overrides)
            {
                match part {
                    Some(part) if self.context.spellings.is_every_part(path) => {
                        for_every_part.push((part, node))
                    }
                    Some(part) => self.visit(part, node),
                    None => {}
                }
            }
        }
        self.for_every_part.extend(for_every_part.into_iter().rev());
        let dropped = self.follow_paths(entity, &Vec::from_iter(&node.without_parts));
        self.dropped.extend(dropped.into_iter().flatten());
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
        // A part goes with its parent. By itself it would look like an edit, which variants follow.
        let stale: EntityHashSet = parts.iter().copied().collect();
        let parent = |part| self.world.get(part).map(ChildOf::parent);
        parts.retain(|&part| parent(part).is_none_or(|parent| !stale.contains(&parent)));
        resolve_after(self.world, |world| despawn_trees(world, &parts));
    }

    fn remove_parts(&mut self) {
        self.changed |= !self.dropped.is_empty();
        for &part in &self.dropped {
            if let Some(parent) = self.world.get(part).map(ChildOf::parent) {
                self.new.entry(parent).or_default().has_dropped_parts = true;
            }
        }
        drop_parts(self.world, &self.dropped);
        self.remove_stale(self.old.keys().copied().collect());
    }

    fn rename(&mut self, entity: Entity, name: &str) -> bool {
        let differs = name_of(self.world, entity) != name;
        if differs && let Some(mut entity) = self.world.get_entity_mut(entity).ok() {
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
