//! Gives a part what a save states of it without unfolding it, where that can be done.

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::{Link, PartPath, Statement};
use bevy_lineage_model::internal::{
    Attachment, PartKey, is_folded_in, is_overridable, parts_base, restore_override,
    revert_wildcard,
};
use bevy_lineage_prefab::{
    UnfoldedNearby,
    internal::{author_of, nearby::is_keepable},
};

use super::{Loading, changes::Target, values::author_for};
use crate::document::{Changes, List, OtherChanges};

pub(super) fn is_attachment(statement: &Statement) -> bool {
    statement.component.info.is::<Attachment>()
}

/// A part that `is_nearby` keeps any value as an override, unless that names an entity.
fn can_stay_folded(world: &mut World, changes: &Changes, is_nearby: bool) -> bool {
    changes.other.is_none()
        && changes.components.iter().all(|(list, statement)| {
            let id = statement.component.reflect.register_component(world);
            let is_kept_away =
                is_nearby && !statement.links.iter().any(Link::is_entity) && is_keepable(world, id);
            is_attachment(statement)
                || (*list != List::Inherited && (is_overridable(world, id) || is_kept_away))
        })
}

/// `nodes` are the prefab parts that lead from a carrier to the part.
fn can_stay_at(world: &mut World, changes: &Changes, nodes: &[Entity]) -> bool {
    let marker = world.register_component::<UnfoldedNearby>();
    let is_nearby = (nodes.iter()).any(|&it| author_of(world, it, marker).is_some());
    can_stay_folded(world, changes, is_nearby)
}

impl Loading<'_> {
    /// The entity that carries the part at a path, and the prefab part of each step from there.
    /// `None` if the part is an entity.
    fn find_folded(
        &mut self,
        world: &mut World,
        mut entity: Entity,
        path: &PartPath,
    ) -> Option<(Entity, Vec<Entity>)> {
        let mut nodes = Vec::new();
        for step in &*path.steps {
            let above = nodes
                .last()
                .copied()
                .or_else(|| parts_base(world, entity))?;
            let part = self.finder.step(world, above, step).ok()?;
            if !nodes.is_empty() || is_folded_in(world, entity, part.1) {
                nodes.push(part.1);
            } else {
                entity = self.parts.find(world, entity, part)?;
            }
        }
        (!nodes.is_empty()).then_some((entity, nodes))
    }

    /// Whether the part at a path is folded, and has to become an entity for some changes.
    pub(super) fn needs_keeping(
        &mut self,
        world: &mut World,
        root: Entity,
        (path, changes): &(PartPath, Changes),
    ) -> bool {
        (self.find_folded(world, root, path))
            .is_some_and(|(_, nodes)| !can_stay_at(world, changes, &nodes))
    }

    /// `None` if the part is an entity, or has to become one for these changes.
    pub(super) fn change_folded(
        &mut self,
        world: &mut World,
        root: Entity,
        path: &PartPath,
        changes: &Changes,
    ) -> Option<()> {
        can_stay_folded(world, changes, true).then_some(())?;
        let (carrier, nodes) = self.find_folded(world, root, path)?;
        can_stay_at(world, changes, &nodes).then_some(())?;
        let key = PartKey::of(world, parts_base(world, carrier)?, &nodes);
        let mut statements = Vec::from_iter(&changes.components);
        // An attachment may give the part an entity, which takes over what it has got by then.
        statements.sort_by_key(|(_, statement)| is_attachment(statement));
        for (list, statement) in statements {
            let id = statement.component.reflect.register_component(world);
            let author = author_for(world, (*list, statement), id, nodes.last().copied());
            if let Some(value) = self.evaluate(world, statement, author, root) {
                restore_override(world, carrier, Some(key.clone()), value);
            }
        }
        Some(())
    }

    /// This comes before an entity's other changes and those of its parts, which win over it.
    pub(super) fn change_every_part(
        &mut self,
        world: &mut World,
        Target { entity, root }: Target,
        other: &OtherChanges,
    ) {
        for component in &other.reverted {
            let id = component.reflect.register_component(world);
            revert_wildcard(world, entity, id);
        }
        for statement in other.every_part.iter().rev() {
            if let Some(value) = self.evaluate(world, statement, None, root) {
                restore_override(world, entity, None, value);
            }
        }
    }

    pub(super) fn attach(&mut self, world: &mut World, target: Target, statement: &Statement) {
        if let Some(value) = self.evaluate(world, statement, None, target.root) {
            restore_override(world, target.entity, Some(PartKey::default()), value);
        }
    }
}
