//! The children of one parent. Those with the parent's marker fill whole tables, and come as
//! slices.

use bevy_ecs::{
    archetype::Archetypes,
    entity::Entities,
    prelude::*,
    query::{ArchetypeFilter, QueryData, QueryFilter, ROQueryItem},
    system::SystemParam,
};
use bevy_lineage_groups::{
    SliceData,
    internal::{GroupKey, MarkerPool},
};
use bevy_lineage_support::internal::AllowHidden;

/// Queries the children of one parent.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_hierarchy::ChildQuery;
/// # #[derive(Component)] struct Army;
/// # #[derive(Component)] struct Health(u32);
/// fn heal(army: Single<Entity, With<Army>>, mut soldiers: ChildQuery<&mut Health>) {
///     soldiers.for_each_slice(*army, |_entities, healths| {
///         for health in healths {
///             health.0 += 1;
///         }
///     });
/// }
/// ```
#[derive(SystemParam)]
pub struct ChildQuery<'w, 's, D: QueryData + 'static, F: QueryFilter + 'static = ()> {
    query: Query<'w, 's, (Entity, D), (With<ChildOf>, F)>,
    children: Query<'w, 's, &'static Children, AllowHidden>,
    markers: Res<'w, MarkerPool>,
    entities: &'w Entities,
    archetypes: &'w Archetypes,
}

impl<'s, D: QueryData, F: QueryFilter> ChildQuery<'_, 's, D, F> {
    /// The data of the matching children of `parent`, in the order of its [`Children`].
    pub fn iter(&self, parent: Entity) -> impl Iterator<Item = ROQueryItem<'_, 's, D>> {
        let children = self.children.get(parent).into_iter().flatten();
        self.query.iter_many(children).map(|(_, data)| data)
    }

    /// Calls `visit` with the data of each matching child, in the order of [`Children`].
    pub fn for_each(&mut self, parent: Entity, mut visit: impl FnMut(D::Item<'_, 's>)) {
        for &child in self.children.get(parent).into_iter().flatten() {
            if let Ok((_, data)) = self.query.get_mut(child) {
                visit(data);
            }
        }
    }

    /// Calls `visit` with the matching children and their data, as slices.
    ///
    /// Grouped children come a table at a time. Others come one by one, in their order.
    pub fn for_each_slice(&mut self, parent: Entity, mut visit: impl FnMut(&[Entity], D::Slice<'_>))
    where
        D: SliceData,
        F: ArchetypeFilter,
    {
        let Ok(children) = self.children.get(parent) else {
            return;
        };
        let key = GroupKey::Parent(parent);
        let mut marker = self.markers.get(key);
        let carries = |marker, entity| {
            let location = self.entities.get_spawned(entity);
            location.is_ok_and(|location| self.archetypes[location.archetype_id].contains(marker))
        };

        if let Some(id) = marker {
            match self.query.contiguous_iter_mut() {
                Ok(tables) => {
                    for (entities, mut data) in tables {
                        if entities.first().is_some_and(|&first| carries(id, first)) {
                            visit(entities, D::rows(&mut data, 0..entities.len()));
                        }
                    }
                    if self.markers.marked_count(key, self.archetypes) == children.len() {
                        return;
                    }
                }
                // Sparse-set components are in no table.
                Err(_) => marker = None,
            }
        }
        for child in children {
            if !marker.is_some_and(|marker| carries(marker, *child))
                && let Ok((_, data)) = self.query.get_mut(*child)
            {
                visit(core::slice::from_ref(child), D::row(data));
            }
        }
    }
}
