//! Making prefabs of entities, some of which may be instances.

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::subtree;

use super::{marker::stop_being_instance, ownership::untouched_components, root::is_root};
use crate::{
    components::Prefab,
    graph::{
        Copies, Held, Links, Node, Prefabs, Standing, is_pending, is_template, node, prefab_parent,
        resolve,
    },
};

/// Makes a template and its descendants known as prefabs.
pub(crate) fn enroll(world: &mut World, root: Entity) {
    if node(world, root).is_some() || !is_template(world, root) {
        return;
    }
    let tree = subtree(world, root, |entity| node(world, entity).is_none());
    for &entity in &tree {
        let parent = prefab_parent(world, entity);
        let implicit = world.get::<Prefab>(entity).is_none();
        // What an instance was handed stays inherited when it becomes a prefab.
        let mut held = Vec::new();
        if (implicit || is_root(world, entity)) && !is_pending(world, entity) {
            let untouched = untouched_components(world, entity).into_iter();
            held.extend(untouched.filter_map(|id| Held::as_is(world, entity, id)));
        }
        let new = Node {
            implicit,
            copies: Copies {
                held,
                ..Copies::default()
            },
            standing: Standing {
                is_duplicate: world.resource::<Links>().duplicate == Some(entity),
                ..Standing::default()
            },
            ..Node::default()
        };
        let mut prefabs = world.resource_mut::<Prefabs>();
        prefabs.nodes.entry(entity).or_insert(new).parent = parent;
    }
    for &entity in &tree {
        stop_being_instance(world, entity);
        if let Ok(mut entity) = world.get_entity_mut(entity) {
            entity.insert_if_new(Prefab);
        }
    }
    resolve(world, tree);
}
