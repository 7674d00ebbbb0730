//! Paths and depths in a system.

use bevy_ecs::{
    change_detection::Tick,
    entity::Entities,
    prelude::*,
    system::{SystemChangeTick, SystemParam},
};
use bevy_lineage_support::internal::AllowHidden;

use crate::{
    PathStyle,
    lookup::{Indexed, lookup},
    names::NameIndex,
    tree::Tree,
};

/// Paths and depths in a system, as [`HierarchyWorldExt`](crate::HierarchyWorldExt) has them.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_hierarchy::Hierarchy;
/// # #[derive(Component)] struct Tank;
/// fn aim(tanks: Query<Entity, With<Tank>>, hierarchy: Hierarchy) {
///     for tank in &tanks {
///         let barrel = hierarchy.lookup(tank, "turret/barrel");
///     }
/// }
/// ```
#[derive(SystemParam)]
pub struct Hierarchy<'w, 's> {
    parents: Query<'w, 's, Ref<'static, ChildOf>, AllowHidden>,
    children: Query<'w, 's, &'static Children, AllowHidden>,
    names: Query<'w, 's, Ref<'static, Name>, AllowHidden>,
    index: Option<Res<'w, NameIndex>>,
    entities: &'w Entities,
    ticks: SystemChangeTick,
}

impl Hierarchy<'_, '_> {
    /// See [`HierarchyWorldExt::lookup`](crate::HierarchyWorldExt::lookup).
    pub fn lookup(&self, root: impl Into<Option<Entity>>, path: &str) -> Option<Entity> {
        self.lookup_with(root, path, PathStyle::default())
    }

    /// See [`HierarchyWorldExt::lookup_with`](crate::HierarchyWorldExt::lookup_with).
    pub fn lookup_with(
        &self,
        root: impl Into<Option<Entity>>,
        path: &str,
        style: PathStyle,
    ) -> Option<Entity> {
        lookup(self, root.into(), path, style)
    }

    /// See [`HierarchyWorldExt::path`](crate::HierarchyWorldExt::path).
    pub fn path(&self, entity: Entity) -> String {
        self.path_from(None, entity)
    }

    /// See [`HierarchyWorldExt::path_from`](crate::HierarchyWorldExt::path_from).
    pub fn path_from(&self, root: impl Into<Option<Entity>>, entity: Entity) -> String {
        self.path_with(root, entity, PathStyle::default())
    }

    /// See [`HierarchyWorldExt::path_with`](crate::HierarchyWorldExt::path_with).
    pub fn path_with(
        &self,
        root: impl Into<Option<Entity>>,
        entity: Entity,
        style: PathStyle,
    ) -> String {
        style.write(self, root.into(), entity)
    }

    /// The number of an entity's ancestors, or `None` if it does not exist.
    pub fn depth(&self, entity: Entity) -> Option<usize> {
        Tree::depth(self, entity)
    }
}

impl Indexed for Hierarchy<'_, '_> {
    fn name_index(&self) -> Option<&NameIndex> {
        self.index.as_deref()
    }
}

impl Tree for Hierarchy<'_, '_> {
    fn exists(&self, entity: Entity) -> bool {
        self.entities.contains_spawned(entity)
    }

    fn child_of(&self, entity: Entity) -> Option<Ref<'_, ChildOf>> {
        self.parents.get(entity).ok()
    }

    fn children(&self, entity: Entity) -> &[Entity] {
        self.children.get(entity).map_or(&[], |children| children)
    }

    fn name(&self, entity: Entity) -> Option<Ref<'_, Name>> {
        self.names.get(entity).ok()
    }

    fn now(&self) -> Tick {
        self.ticks.this_run()
    }

    fn entity_limit(&self) -> usize {
        self.entities.len() as usize
    }
}
