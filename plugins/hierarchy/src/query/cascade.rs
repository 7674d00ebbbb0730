//! Visits entities from the roots down.
//!
//! Each match is ranked by its depth and its nearest matching ancestor, and the matches are sorted
//! by that. Siblings then follow each other, so their ancestor is fetched once for all of them.

use bevy_ecs::{
    entity::{Entities, EntityHashMap},
    prelude::*,
    query::{IterQueryData, QueryFilter},
    system::SystemParam,
};
use bevy_lineage_support::internal::AllowHidden;

/// Visits entities by depth, each beside its nearest ancestor that matches the same query.
///
/// The ancestor is fetched once for all the entities directly below it. The order within one depth
/// is not defined.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_hierarchy::Cascade;
/// #[derive(Component)]
/// struct Opacity(f32);
/// #[derive(Component)]
/// struct WorldOpacity(f32);
///
/// fn fade(mut cascade: Cascade<(&Opacity, &mut WorldOpacity)>) {
///     cascade.for_each(|parent, (own, mut world)| {
///         world.0 = own.0 * parent.map_or(1.0, |(_, above)| above.0);
///     });
/// }
/// ```
#[derive(SystemParam)]
pub struct Cascade<'w, 's, D: IterQueryData + 'static, F: QueryFilter + 'static = ()> {
    query: Query<'w, 's, (Entity, Option<&'static ChildOf>, D), F>,
    parents: Query<'w, 's, &'static ChildOf, AllowHidden>,
    entities: &'w Entities,
    order: Local<'s, Order>,
}

/// Where an entity is visited.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    depth: u32,
    /// The nearest ancestor that matches.
    ancestor: Option<Entity>,
}

/// Buffers that are kept between runs.
#[derive(Default)]
struct Order {
    visits: Vec<(Rank, Entity)>,
    /// The rank of each parent's children.
    below: EntityHashMap<Rank>,
    climbed: Vec<Entity>,
}

impl<'s, D: IterQueryData, F: QueryFilter> Cascade<'_, 's, D, F> {
    /// Calls `visit(ancestor, entity)` for every match, the shallowest first.
    pub fn for_each(&mut self, visit: impl FnMut(Option<&mut D::Item<'_, 's>>, D::Item<'_, 's>)) {
        self.sort();
        self.run(visit);
    }

    /// Calls `visit(ancestor, entity)` for every match, the deepest first.
    pub fn for_each_rev(
        &mut self,
        visit: impl FnMut(Option<&mut D::Item<'_, 's>>, D::Item<'_, 's>),
    ) {
        self.sort();
        self.order.visits.reverse();
        self.run(visit);
    }

    fn sort(&mut self) {
        let Order {
            visits,
            below,
            climbed,
        } = &mut *self.order;
        visits.clear();
        below.clear();

        let mut rank_below = |parent: Entity| {
            let mut rank = Rank::default();
            let mut next = Some(parent);
            while climbed.len() < self.entities.len() as usize
                && let Some(entity) = next
            {
                if let Some(&known) = below.get(&entity) {
                    rank = known;
                    break;
                }
                climbed.push(entity);
                next = self.parents.get(entity).ok().map(ChildOf::parent);
            }
            while let Some(entity) = climbed.pop() {
                rank.depth += 1;
                if self.query.contains(entity) {
                    rank.ancestor = Some(entity);
                }
                below.insert(entity, rank);
            }
            rank
        };

        // A table of grouped children has one parent, so it is ranked once.
        let mut last = (None, Rank::default());
        for (entity, child_of, _) in self.query.iter() {
            let parent = child_of.map(ChildOf::parent);
            if parent != last.0 {
                last = (parent, parent.map_or_else(Rank::default, &mut rank_below));
            }
            visits.push((last.1, entity));
        }
        visits.sort_by_key(|&(rank, _)| rank);
    }

    #[expect(
        unsafe_code,
        reason = "an entity and its ancestor are borrowed from one query"
    )]
    fn run(&mut self, mut visit: impl FnMut(Option<&mut D::Item<'_, 's>>, D::Item<'_, 's>)) {
        let fetch = |entity| {
            // SAFETY: `self` is borrowed exclusively, and at most two items are alive at a time:
            // an ancestor's and that of a different entity. `IterQueryData` allows that.
            unsafe { self.query.get_unchecked(entity) }
                .ok()
                .map(|item| item.2)
        };
        for siblings in self.order.visits.chunk_by(|a, b| a.0 == b.0) {
            let ancestor = siblings[0].0.ancestor;
            let mut above = ancestor.and_then(fetch);
            for &(_, entity) in siblings {
                // An entity is its own ancestor only in a cycle made behind the hooks' back.
                if Some(entity) != ancestor
                    && let Some(data) = fetch(entity)
                {
                    visit(above.as_mut(), data);
                }
            }
        }
    }
}
