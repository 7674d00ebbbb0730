//! Makes the value of a statement: its stated fields, over those of the prefab or the default.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_asset::internal::pin;
use bevy_lineage_format::internal::{Link, Statement};
use bevy_lineage_prefab::internal::{
    author_of, base_of, references,
    saving::{
        entities_in, follows_by_field, insert_values, may_refer, note_given_in_place,
        note_restored, note_written,
    },
    value_on,
};
use bevy_lineage_support::internal::is_relationship;
use bevy_reflect::Reflect;
use tracing::error;

use super::{Loading, changes::Target};
use crate::{document::List, identity::Identities};

/// The prefab that has the value which a statement starts from.
pub(super) fn author_for(
    world: &World,
    (list, statement): (List, &Statement),
    id: ComponentId,
    prefab: Option<Entity>,
) -> Option<Entity> {
    author_of(
        world,
        prefab.filter(|_| list != List::Added && statement.follows_base())?,
        id,
    )
}

fn value_of<'w>(
    world: &'w World,
    statement: &Statement,
    holder: Entity,
) -> Option<&'w dyn Reflect> {
    value_on(world, holder, statement.component.key())
}

/// Whether a value is a relationship whose target has gone. Bevy removes those, or panics.
fn is_dangling(world: &World, statement: &Statement, id: ComponentId, value: &dyn Reflect) -> bool {
    let is_gone = |&it: &Entity| !world.entities().contains_spawned(it);
    world.components().get_info(id).is_some_and(|info| {
        !info.mutable()
            && entities_in(&statement.component.reflect, value)
                .is_some_and(|all| all.first().is_some_and(is_gone))
            && is_relationship(info)
    })
}

impl Loading<'_> {
    /// Whether a component is to count as changed in place, and not as inserted.
    pub(super) fn is_written(&self, world: &World, list: List, id: ComponentId) -> bool {
        // Version 1 does not say, and it matters only to those that follow by field.
        list == List::Components && (self.game.version > 1 || follows_by_field(world, id))
    }

    /// The value, if it can be made before the entity is spawned.
    pub(super) fn early_value(
        &mut self,
        world: &mut World,
        (list, statement): (List, &Statement),
        id: ComponentId,
        prefab: Option<Entity>,
    ) -> Option<Box<dyn Reflect>> {
        let author = author_for(world, (list, statement), id, prefab);
        if list == List::Inherited
            || statement.links.iter().any(Link::is_entity)
            || author.is_some_and(|it| self.needs_own_copy(world, statement, id, it))
        {
            return None;
        }
        self.evaluate(world, statement, author, Entity::PLACEHOLDER)
            .filter(|value| !is_dangling(world, statement, id, &**value))
    }

    /// The entities in an inherited value are right only in the instance's own copy. And only that
    /// has the fields which reflection cannot clone.
    pub(super) fn needs_own_copy(
        &mut self,
        world: &World,
        statement: &Statement,
        id: ComponentId,
        author: Entity,
    ) -> bool {
        *self.needs_own_copy.entry((author, id)).or_insert_with(|| {
            (may_refer(world, id)
                && references(world, id, author).is_some_and(|all| !all.is_empty()))
                || value_of(world, statement, author).is_some_and(|it| it.reflect_clone().is_err())
        })
    }

    /// Gives some components to an entity that has been spawned.
    pub(super) fn insert(
        &mut self,
        world: &mut World,
        Target { entity, root }: Target,
        statements: &[(List, Statement)],
    ) {
        let (mut values, mut written, mut inherited) = (Vec::new(), Vec::new(), Vec::new());
        for (list, statement) in statements {
            let id = statement.component.reflect.register_component(world);
            let author = author_for(world, (*list, statement), id, base_of(world, entity));
            let holder = author.map(|author| {
                if world.entity(entity).contains_id(id) {
                    entity
                } else {
                    author
                }
            });
            written.extend(self.is_written(world, *list, id).then_some(id));
            inherited.extend((*list == List::Inherited).then_some(id));
            if holder != Some(entity)
                || self
                    .write_in_place(world, Target { entity, root }, statement, id)
                    .is_none()
            {
                match self.evaluate(world, statement, holder, root) {
                    Some(value) if is_dangling(world, statement, id, &*value) => {
                        self.dangling.push((entity, id, value));
                    }
                    value => values.extend(value.map(|value| (id, value))),
                }
            }
        }
        insert_values(world, entity, values);
        if world.entities().contains_spawned(entity) {
            note_written(world, &[entity], &written);
            note_restored(world, entity, &inherited);
        }
    }

    /// For a value with fields that reflection cannot clone, which a new value would lose.
    fn write_in_place(
        &mut self,
        world: &mut World,
        target: Target,
        statement: &Statement,
        id: ComponentId,
    ) -> Option<()> {
        world
            .components()
            .get_info(id)
            .filter(|info| info.mutable())?;
        value_of(world, statement, target.entity)?
            .reflect_clone()
            .err()?;
        let links = self.resolve(world, &statement.links, target.root);
        note_given_in_place(world, target.entity, id);
        let mut value = statement
            .component
            .reflect
            .reflect_mut(world.get_entity_mut(target.entity).ok()?)?;
        statement
            .patch
            .write(value.as_partial_reflect_mut(), &links)
    }

    /// The stated fields, over those that `holder` has.
    pub(super) fn evaluate(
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
        let start =
            holder.and_then(|holder| component.clone_value(value_of(world, statement, holder)?));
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

    pub(super) fn resolve(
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
                &Link::Elsewhere(id, _) => {
                    (self.identities.as_ref()).and_then(|_| Identities::resolve(world, id))
                }
                Link::Prefab(target) => {
                    let prefab = self
                        .finder
                        .prefab(world, &self.game.dependencies, &target.0)
                        .ok();
                    prefab.inspect(|&it| pin(world, it));
                    self.finder.part(world, prefab, &target.1).ok().flatten()
                }
                Link::Asset(_) | Link::InlineAsset(_) => {
                    return self.handles.get(&self.game.dependencies, link);
                }
            };
            Some(Box::new(entity.unwrap_or(Entity::PLACEHOLDER)))
        };
        links.iter().map_while(resolve).collect()
    }
}
