//! Spawns the entries of a saved game that has been checked.

use core::any::TypeId;

use bevy_ecs::{component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::{
    HierarchyWorldExt,
    internal::{children, despawn_trees},
};
use bevy_lineage_prefab::{
    FoldExt, Unfolded,
    internal::{
        Values, author_of, base_of, entity_of_part, give_directive, insert_values, may_refer,
        references, spawn_with_values,
    },
};
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use tracing::error;

use super::{
    document::{Changes, Entry, Member, SavedSwarm},
    loading::{Late, Loading, Postponed},
    pinned::pin,
};
use crate::{
    document::{Link, PartPath, Statement},
    error::Fault,
};

/// Adding so many members to a swarm takes about as long as spawning one entry.
const MEMBERS_PER_STEP: usize = 4;

/// An entry whose first components are ready.
struct Prepared {
    index: usize,
    base: Option<Entity>,
    values: Values,
    entry: Entry,
}

impl Prepared {
    /// Entries that agree in this can be spawned together.
    fn kind(
        &self,
    ) -> (
        Option<Entity>,
        bool,
        bool,
        impl Iterator<Item = ComponentId>,
    ) {
        let Values {
            parent,
            mixins,
            components,
        } = &self.values;
        (
            self.base,
            parent.is_some(),
            mixins.is_empty(),
            components.iter().map(|&(id, _)| id),
        )
    }

    fn compare(&self, other: &Self) -> core::cmp::Ordering {
        let (a, b) = (self.kind(), other.kind());
        (a.0, a.1, a.2)
            .cmp(&(b.0, b.1, b.2))
            .then_with(|| a.3.cmp(b.3))
    }
}

impl Loading {
    /// Spawns the next entries, at least one and at most `count`. Returns how many.
    pub(super) fn spawn_entries(
        &mut self,
        world: &mut World,
        count: usize,
    ) -> Result<usize, Fault> {
        let (first, mut slice) = (self.spawned.len(), Vec::new());
        let has_its_parent =
            |entry: &mut Entry| entry.parent.as_ref().is_none_or(|&(it, _)| it < first);
        while self.spawned.len() - first < count
            && let Some(entry) = self.game.entries.pop_front_if(has_its_parent)
        {
            self.spawned.push(None);
            if !entry.is_omitted {
                slice.push(self.prepare(world, entry)?);
            }
        }
        // Siblings must be spawned in their order.
        slice.sort_by(|a, b| match (a.values.parent, b.values.parent) {
            (None, None) => a.compare(b),
            (a, b) => a.is_some().cmp(&b.is_some()),
        });
        for batch in slice.chunk_by_mut(|a, b| a.compare(b).is_eq()) {
            let values = batch
                .iter_mut()
                .map(|it| core::mem::take(&mut it.values))
                .collect();
            let entities = spawn_with_values(world, batch[0].base, values);
            if entities.len() != batch.len() {
                return Err(Fault::new(
                    batch[0].entry.at,
                    "The load stops here, because this prefab has gone or is too large.",
                ));
            }
            (batch.iter().zip(entities))
                .for_each(|(it, entity)| self.spawned[it.index] = Some(entity));
        }
        slice.sort_unstable_by_key(|it| it.index);
        for Prepared { index, entry, .. } in slice {
            if let Some(root) = self.spawned[index] {
                self.complete(world, root, entry);
            }
        }
        Ok(self.spawned.len() - first)
    }

    /// Takes the components that an entry can be spawned with out of it.
    fn prepare(&mut self, world: &mut World, mut entry: Entry) -> Result<Prepared, Fault> {
        let base = self.finder.base(world, &entry)?;
        let parent = (entry.parent.as_ref())
            .and_then(|(it, path)| self.follow(world, self.spawned[*it]?, path));
        let mixins = entry
            .mixins
            .iter()
            .map(|&it| self.finder.prefabs[it].clone());
        let mut values = Values {
            parent,
            mixins: mixins.collect::<Result<_, _>>()?,
            components: Vec::new(),
        };
        if let Some(name) = entry.changes.name.take_if(|name| !name.is_empty()) {
            values.components.push((
                world.register_component::<Name>(),
                Box::new(Name::new(name)),
            ));
        }
        entry.changes.components.retain(|statement| {
            let id = statement.component.reflect.register_component(world);
            let mut bases = base.iter().chain(&values.mixins);
            let author = if statement.follows_base() {
                bases.find_map(|&base| author_of(world, base, id))
            } else {
                None
            };
            // The entities in an inherited value are right only in the instance's own copy.
            let is_late = statement.links.iter().any(Link::is_entity)
                || author.is_some_and(|it| self.refers(world, it, id));
            if !is_late {
                let value = self.evaluate(world, statement, author, Entity::PLACEHOLDER);
                values.components.extend(value.map(|value| (id, value)));
            }
            is_late
        });
        Ok(Prepared {
            index: self.spawned.len() - 1,
            base,
            values,
            entry,
        })
    }

    fn refers(&mut self, world: &World, author: Entity, id: ComponentId) -> bool {
        let has_entities = || references(world, id, author).is_some_and(|all| !all.is_empty());
        may_refer(world, id) && *self.refers.entry((author, id)).or_insert_with(has_entities)
    }

    fn complete(&mut self, world: &mut World, root: Entity, entry: Entry) {
        match entry.root {
            Some(place) => self.roots.1.push((place, root)),
            None if entry.parent.is_none() => self.roots.0.push(root),
            None => {}
        }
        self.change(world, (root, root), entry.changes);
        for (path, changes) in entry.overrides {
            if let Some(part) = self.follow(world, root, &path) {
                self.change(world, (part, root), changes);
            }
        }
        if !entry.without_parts.is_empty() {
            let gone: Vec<Entity> = (entry.without_parts.iter())
                .filter_map(|path| self.follow(world, root, path))
                .collect();
            despawn_trees(world, &gone);
        }
        if let Some(sibling) = &entry.before {
            self.put_before(world, root, sibling);
        }
    }

    fn put_before(&mut self, world: &mut World, child: Entity, sibling: &PartPath) -> Option<()> {
        let parent = world.get::<ChildOf>(child)?.parent();
        let sibling = self.follow(world, parent, sibling)?;
        let index = children(world, parent)
            .iter()
            .position(|&it| it == sibling)?;
        world.entity_mut(parent).insert_children(index, &[child]);
        Some(())
    }

    /// The entity of a part. A part that is folded now, though it was not when it was saved,
    /// unfolds.
    fn follow(&mut self, world: &mut World, root: Entity, path: &PartPath) -> Option<Entity> {
        world.get_entity(root).ok()?;
        path.steps.iter().try_fold(root, |parent, step| {
            let part = self.finder.step(world, base_of(world, parent)?, step)?;
            entity_of_part(world, parent, part)
        })
    }

    /// An observer may despawn the entity at any time.
    fn change(
        &mut self,
        world: &mut World,
        (entity, root): (Entity, Entity),
        changes: Changes,
    ) -> Option<()> {
        match changes.name {
            Some(name) if name.is_empty() => {
                _ = world.get_entity_mut(entity).ok()?.remove::<Name>()
            }
            Some(name) => _ = world.get_entity_mut(entity).ok()?.insert(Name::new(name)),
            None => {}
        }
        let mut values = Vec::new();
        for statement in changes.components {
            let is_ahead = |link: &Link| matches!(link, Link::Instance(id, _) if self.game.by_id[id] >= self.spawned.len());
            if statement.component.info.type_id() == TypeId::of::<Unfolded>() {
                world.get_entity_mut(entity).ok()?.unfold();
            } else if statement.links.iter().any(is_ahead) {
                self.postponed.push_back(Postponed {
                    entity,
                    root,
                    what: Late::Component(statement),
                });
            } else {
                values.extend(self.value_for(world, (entity, root), &statement));
            }
        }
        insert_values(world, entity, values);
        for (directive, subject) in changes.directives {
            let subject = subject.reflect.register_component(world);
            give_directive(world, entity, directive, subject);
        }
        for (directive, component) in changes.without {
            let id = component.reflect.register_component(world);
            if let Some(id) = directive.map_or(Some(id), |it| it.component(world, id)) {
                world.get_entity_mut(entity).ok()?.remove_by_id(id);
            }
        }
        if !changes.order.is_empty() {
            let parts = changes
                .order
                .iter()
                .filter_map(|path| self.follow(world, entity, path));
            let places: EntityHashMap<usize> = parts.zip(0..).collect();
            if let Some(mut children) = world.get_mut::<Children>(entity) {
                children.sort_by_key(|child| places.get(child).copied().unwrap_or(usize::MAX));
            }
        }
        for swarm in changes.swarms {
            let prefab = *self.finder.prefabs[swarm.prefab].as_ref().ok()?;
            pin(world, prefab);
            (swarm.kind.insert)(&mut world.get_entity_mut(entity).ok()?, prefab);
            self.postponed.push_back(Postponed {
                entity,
                root,
                what: Late::Members(swarm),
            });
        }
        Some(())
    }

    /// A statement's value on an entity that has been spawned.
    fn value_for(
        &mut self,
        world: &mut World,
        (entity, root): (Entity, Entity),
        statement: &Statement,
    ) -> Option<(ComponentId, Box<dyn Reflect>)> {
        let id = statement.component.reflect.register_component(world);
        let author = base_of(world, entity).and_then(|base| author_of(world, base, id));
        let holder = author.map(|author| {
            if world.entity(entity).contains_id(id) {
                entity
            } else {
                author
            }
        });
        Some((id, self.evaluate(world, statement, holder, root)?))
    }

    /// The stated fields, over those that `holder` has.
    fn evaluate(
        &mut self,
        world: &mut World,
        statement: &Statement,
        holder: Option<Entity>,
        root: Entity,
    ) -> Option<Box<dyn Reflect>> {
        let (component, links) = (
            &statement.component,
            self.resolve(world, &statement.links, root),
        );
        let start = holder.and_then(|holder| {
            if !statement.follows_base() {
                return None;
            }
            component.clone_value(component.reflect.reflect(world.get_entity(holder).ok()?)?)
        });
        let value = statement
            .patch
            .evaluate(start, &links, component.info.type_id());
        if value.is_none() {
            error!(
                "A saved `{}` is not loaded, because none can be made of what the save states. Add \
                 `#[reflect(Clone, Default)]` to the type.",
                component.name(),
            );
        }
        value
    }

    fn resolve(
        &mut self,
        world: &mut World,
        links: &[Link],
        root: Entity,
    ) -> Vec<Box<dyn Reflect>> {
        let resolve = |link: &Link| -> Option<Box<dyn Reflect>> {
            let entity = match link {
                Link::Part(path) => self.follow(world, root, path),
                Link::Instance(id, path) => {
                    self.spawned[self.game.by_id[id]].and_then(|it| self.follow(world, it, path))
                }
                Link::Prefab(name) => (self.finder.prefab(world, &self.game.document, name).ok())
                    .inspect(|&it| pin(world, it)),
                Link::Asset(_) | Link::InlineAsset(_) => {
                    return self.handles.as_ref()?.get(&self.game.document, link);
                }
            };
            Some(Box::new(entity.unwrap_or(Entity::PLACEHOLDER)))
        };
        links.iter().map_while(resolve).collect()
    }

    /// Returns `false` if nothing has been postponed.
    pub(super) fn take_postponed_step(&mut self, world: &mut World) -> bool {
        let Some(Postponed { entity, root, what }) = self.postponed.pop_front() else {
            return false;
        };
        match what {
            _ if world.get_entity(entity).is_err() => {}
            Late::Component(statement) => {
                let value = self.value_for(world, (entity, root), &statement);
                insert_values(world, entity, Vec::from_iter(value));
            }
            Late::Members(mut swarm) => {
                let next = core::iter::from_fn(|| swarm.members.pop_front()).take(MEMBERS_PER_STEP);
                for member in next.collect::<Vec<_>>() {
                    if self
                        .add_member(world, (entity, root), &swarm, member)
                        .is_none()
                    {
                        error!(
                            "A member of the swarm on {} is not loaded, because its data cannot be made through reflection.",
                            world.path(entity)
                        );
                    }
                }
                if !swarm.members.is_empty() {
                    self.postponed.push_front(Postponed {
                        entity,
                        root,
                        what: Late::Members(swarm),
                    });
                }
            }
        }
        true
    }

    fn add_member(
        &mut self,
        world: &mut World,
        (entity, root): (Entity, Entity),
        swarm: &SavedSwarm,
        member: Member,
    ) -> Option<()> {
        let mut transform = Transform::IDENTITY;
        if let Some(patch) = &member.transform {
            patch.write(&mut transform, &[])?;
        }
        let data = member.data.evaluate(
            None,
            &self.resolve(world, &member.links, root),
            swarm.kind.data_type,
        )?;
        let components = member.components.into_iter();
        let components = components
            .filter_map(|(kind, it)| Some((kind, self.evaluate(world, &it, None, root)?)))
            .collect();
        (swarm.kind.push)(
            &mut world.get_entity_mut(entity).ok()?,
            (transform, data, components),
        )
    }
}
