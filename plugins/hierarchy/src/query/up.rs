//! The nearest ancestor that matches a query.

use bevy_ecs::{
    entity::Entities,
    prelude::*,
    query::{QueryFilter, ReadOnlyQueryData},
    system::SystemParam,
};
use bevy_lineage_support::internal::AllowHidden;

/// Finds the nearest ancestor that matches a query.
///
/// `Up<&T>` finds one that owns a `T`, and `Up<Shared<T>>` one that owns or inherits it.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_hierarchy::Up;
/// # #[derive(Component)] struct Sword;
/// # #[derive(Component)] struct Team(u8);
/// fn whose(swords: Query<Entity, With<Sword>>, teams: Up<&Team>) {
///     for sword in &swords {
///         if let Some((holder, team)) = teams.get(sword) {
///             println!("{holder} of team {} holds {sword}", team.0);
///         }
///     }
/// }
/// ```
#[derive(SystemParam)]
pub struct Up<'w, 's, D: ReadOnlyQueryData + 'static, F: QueryFilter + 'static = ()> {
    query: Query<'w, 's, D, F>,
    parents: Query<'w, 's, &'static ChildOf, AllowHidden>,
    entities: &'w Entities,
}

impl<'s, D: ReadOnlyQueryData, F: QueryFilter> Up<'_, 's, D, F> {
    /// The nearest matching ancestor of `entity`, and its data.
    pub fn get(&self, entity: Entity) -> Option<(Entity, D::Item<'_, 's>)> {
        self.get_self_or_up(self.parents.get(entity).ok()?.parent())
    }

    /// The same, but `entity` itself is tried first.
    pub fn get_self_or_up(&self, entity: Entity) -> Option<(Entity, D::Item<'_, 's>)> {
        let parent = |&entity: &Entity| self.parents.get(entity).ok().map(ChildOf::parent);
        core::iter::successors(Some(entity), parent)
            .take(self.entities.len() as usize)
            .find_map(|entity| Some((entity, self.query.get(entity).ok()?)))
    }
}
