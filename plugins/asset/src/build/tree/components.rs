//! Giving one entity of a prefab the components that its node states.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_format::internal::{Link, Statement};
use bevy_lineage_prefab::internal::{
    authoring::{drop_components, is_stated, state_components, unstate_components},
    settle,
};
use bevy_reflect::Reflect;

use super::Update;
use crate::{
    build::{
        follow::Follower,
        value::{Mapping, evaluate, has_value},
    },
    document::Node,
};

impl Update<'_> {
    fn resolve_link(&mut self, link: &Link) -> Option<Box<dyn Reflect>> {
        let entity = match link {
            Link::Part(path) => self.follow_paths(self.root, &[path])[0],
            Link::Prefab(prefab) => (self.context.prefab)(&prefab.0),
            _ => {
                return self
                    .context
                    .handles
                    .get(&self.context.document.dependencies, link);
            }
        };
        Some(Box::new(entity.unwrap_or(Entity::PLACEHOLDER)))
    }

    /// Points the references in a value from a glTF's entities to the prefab's.
    fn map_imported(&self, statement: &Statement, value: &mut dyn Reflect) {
        let own = |entity| *self.imported.get(&entity).unwrap_or(&Entity::PLACEHOLDER);
        (statement.component.reflect).map_entities(value, &mut Mapping(own));
    }

    pub(super) fn state_components(&mut self, entity: Entity, node: &Node) {
        let old = self.old.remove(&entity).unwrap_or_default();
        if self.world.get_entity(entity).is_err() {
            return;
        }
        let world = &mut *self.world;
        let mut register = |component: &ReflectComponent| component.register_component(world);
        let mut stated: Vec<ComponentId> = (node.components.iter())
            .map(|statement| register(&statement.component.reflect))
            .collect();
        let without: Vec<ComponentId> = node
            .without
            .iter()
            .map(|type_| register(&type_.reflect))
            .collect();
        let subjects: Vec<ComponentId> = (node.directives.iter())
            .map(|(_, type_)| register(&type_.reflect))
            .collect();
        for (&(directive, _), subject) in node.directives.iter().zip(subjects) {
            let id = directive.component(world, subject);
            if id.is_some_and(|id| !is_stated(world, entity, id)) {
                directive.insert(world, entity, subject);
                self.changed = true;
            }
            stated.extend(id);
        }

        let mut gone = old.components;
        gone.retain(|id| !stated.contains(id));
        if !gone.is_empty() {
            unstate_components(world, entity, &gone);
        }
        // Inserting the others again brings back what they require.
        let insert_all = !gone.is_empty() || old.without != without;

        let (mut values, mut partial) = (Vec::new(), Vec::new());
        for (statement, &id) in node.components.iter().zip(&stated) {
            let links = statement.links.iter().map(|link| self.resolve_link(link));
            let links = links.collect::<Option<Vec<_>>>().unwrap_or_default();
            let Some(mut value) = evaluate(self.world, entity, id, statement, &links) else {
                continue;
            };
            if node.imported.is_some() {
                self.map_imported(statement, &mut *value);
            }
            if insert_all || !has_value(self.world, entity, id, statement, &*value) {
                values.push((id, value));
            }
            partial.extend(statement.follows_base().then_some((id, statement, links)));
        }
        self.changed |= insert_all || !values.is_empty();
        if !values.is_empty() {
            state_components(self.world, entity, values);
        }
        if !without.is_empty() || !old.without.is_empty() {
            drop_components(self.world, entity, &without);
        }
        settle(self.world, entity);

        for (id, statement, links) in partial {
            self.followers.extend(Follower::new(
                self.world,
                entity,
                id,
                statement.clone(),
                links,
            ));
        }
        if let Some(applied) = self.new.get_mut(&entity) {
            (applied.components, applied.without) = (stated, without);
        }
    }
}
