//! Roots whose `GlobalTransform` the user has written.
//!
//! Bevy leaves such a value until anything in the root's tree changes, and then recomputes the
//! root from its `Transform`. Children never see the written value. Without `multi_threaded` it
//! leaves the value until the root itself moves, which needs nothing from here.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_transform::{components::GlobalTransform, systems::propagate_parent_transforms};

use crate::rows::{Row, Tables};

/// `None` where Bevy has its serial propagation.
pub(crate) struct OverwrittenRoots(Option<EntityHashSet>);

impl Default for OverwrittenRoots {
    fn default() -> Self {
        let bevys = core::any::type_name_of_val(&propagate_parent_transforms);
        Self((!bevys.contains("::serial::")).then(EntityHashSet::new))
    }
}

impl OverwrittenRoots {
    /// Adds the roots that are due to `displaced`, which holds this run's other surprises.
    pub(crate) fn update(&mut self, tables: &Tables, displaced: &mut Vec<Entity>) {
        let Some(roots) = &mut self.0 else {
            return;
        };
        for (index, view) in (0..).zip(tables.views()) {
            if view.child_of.is_some() || view.children.is_none() {
                continue;
            }
            for at in tables.written(index, false) {
                let row = at.row as usize;
                if !tables.local_changed(at)
                    && tables.global(at) != GlobalTransform::from(view.locals[row])
                {
                    roots.insert(view.entities[row]);
                }
            }
        }
        if roots.is_empty() {
            return;
        }

        let surprises: EntityHashSet = displaced.iter().copied().collect();
        roots.retain(|&root| {
            let Some(at) = tables
                .locate(root)
                .filter(|&at| tables.parent(at).is_none())
            else {
                return false;
            };
            let due = tree_changed(tables, at, &surprises);
            if due {
                displaced.push(root);
            }
            !due
        });
    }
}

fn tree_changed(tables: &Tables, root: Row, surprises: &EntityHashSet) -> bool {
    let mut unvisited = vec![root];
    while let Some(at) = unvisited.pop() {
        let entity = tables.view(at).entities[at.row as usize];
        if tables.local_changed(at) || surprises.contains(&entity) {
            return true;
        }
        let children = tables
            .children(at)
            .iter()
            .filter_map(|&child| tables.locate(child));
        unvisited.extend(children.filter(|&child| tables.parent(child) == Some(entity)));
    }
    false
}
