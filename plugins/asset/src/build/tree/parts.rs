//! Giving an entity of a prefab the parts that its node lists, in their order.

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
    relationship::RelationshipTarget,
};
use bevy_lineage_hierarchy::internal::{children, name_of};
use bevy_lineage_prefab::internal::{
    authoring::{claim_parts, pair_by, resolve_after},
    origin_of, parts_of, settle,
};

use super::Update;
use crate::{
    build::identity::{Unpaired, pair_parts},
    document::Node,
};

impl Update<'_> {
    /// The entity of each node: an inherited namesake, or the one that it had before.
    fn find_parts(&self, parent: Entity, nodes: &[Node]) -> Vec<Option<Entity>> {
        let world = &*self.world;
        let declared = |part: Entity| {
            let likeness = self.old.get(&part)?.declared.as_ref()?;
            (origin_of(world, part) == part).then_some((part, likeness))
        };
        let mut free = Unpaired {
            nodes: (0..nodes.len()).collect(),
            parts: parts_of(world, parent).filter_map(declared).collect(),
        };
        let mut inherited: Vec<Entity> = parts_of(world, parent)
            .filter(|&part| declared(part).is_none())
            .collect();
        let mut entities = vec![None; nodes.len()];
        pair_by(
            (&mut free.nodes, &mut inherited),
            |index| nodes[index].name.as_deref(),
            |part| Some(name_of(world, part)),
            |index, part| entities[index] = Some(part),
        );
        let base_of = |node: &Node| node.base.as_ref().and_then(self.context.prefab);
        pair_parts(world, nodes, base_of, free, &mut entities);
        entities
    }

    /// The entity of each node, which is a new one if it has none.
    pub(super) fn declare_parts(&mut self, parent: Entity, nodes: &[Node]) -> Vec<Option<Entity>> {
        let mut entities = self.find_parts(parent, nodes);
        let is_foreign =
            |part: &Entity| self.old.get(part).is_none_or(|old| old.declared.is_none());
        let (indices, foreign): (Vec<usize>, Vec<Entity>) = (entities.iter().enumerate())
            .filter_map(|(index, part)| Some((index, part.filter(is_foreign)?)))
            .unzip();
        let mut is_own = vec![true; nodes.len()];
        for (index, part) in indices
            .into_iter()
            .zip(claim_parts(self.world, parent, &foreign))
        {
            (entities[index], is_own[index]) = (part, part.is_none());
            if let Some((part, name)) = part.zip(nodes[index].name.as_ref()) {
                self.note_found(part, name);
            }
        }

        resolve_after(self.world, |world| {
            for (entity, node) in entities.iter_mut().zip(nodes) {
                let name = node.name.as_deref().unwrap_or_default();
                match *entity {
                    Some(part) if name_of(world, part) == name => continue,
                    Some(part) => {
                        _ = world
                            .get_entity_mut(part)
                            .map(|mut part| _ = part.insert(Name::new(name.to_owned())))
                    }
                    None if world.get_entity(parent).is_err() => continue,
                    None if name.is_empty() => *entity = Some(world.spawn(ChildOf(parent)).id()),
                    None => {
                        *entity = Some(
                            world
                                .spawn((Name::new(name.to_owned()), ChildOf(parent)))
                                .id(),
                        )
                    }
                }
                self.changed = true;
            }
        });

        let mut own = Vec::new();
        for ((entity, node), is_own) in entities.iter().zip(nodes).zip(is_own) {
            if is_own && let Some(entity) = *entity {
                self.new.entry(entity).or_default().declared = Some(node.likeness.clone());
                own.extend((origin_of(self.world, entity) == entity).then_some(entity));
            }
        }
        self.put_in_order(parent, &own);
        settle(self.world, parent);
        entities
    }

    /// Puts the file's own parts behind the inherited ones, in the order of the file.
    fn put_in_order(&mut self, parent: Entity, parts: &[Entity]) {
        let ranks: EntityHashMap<usize> = parts.iter().copied().zip(1..).collect();
        let rank = |child: &Entity| ranks.get(child).copied().unwrap_or(0);
        // Children that the game has added to the prefab have no place in that order.
        let is_listed = |child: &&Entity| {
            ranks.contains_key(*child) || origin_of(self.world, **child) != **child
        };
        if !children(self.world, parent)
            .iter()
            .filter(is_listed)
            .is_sorted_by_key(rank)
            && let Some(mut children) = self.world.get_mut::<Children>(parent)
        {
            children.collection_mut_risky().sort_by_key(rank);
            self.changed = true;
        }
    }

    /// Moves the parts that have a `before` ahead of that sibling.
    pub(super) fn move_parts(&mut self) {
        let moves = core::mem::take(&mut self.moved);
        let parents = moves
            .keys()
            .filter_map(|&part| self.world.get(part).map(ChildOf::parent));
        for parent in parents.collect::<EntityHashSet>() {
            let places: EntityHashMap<usize> = children(self.world, parent)
                .iter()
                .copied()
                .zip(0..)
                .collect();
            let key = |child: &Entity| match moves.get(child).and_then(|next| places.get(next)) {
                Some(&place) => (place, false),
                None => (places[child], true),
            };
            if let Some(mut children) = self.world.get_mut::<Children>(parent) {
                children.collection_mut_risky().sort_by_key(key);
            }
            self.changed = true;
        }
    }
}
