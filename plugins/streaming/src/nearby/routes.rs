//! Where the `UnfoldedNearby` parts of a prefab are.
//!
//! A part is near if its *anchor* is: the innermost instance that it belongs to. That is the root, or
//! a part that nests a prefab, as a tree in a folded forest does.

use alloc::sync::Arc;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_model::internal::Override;
use bevy_lineage_prefab::internal::{
    author_of,
    nearby::{nests_prefab, parts_away},
    origin_of, parts_of,
};
use bevy_math::{Affine3A, Vec3A};
use bevy_transform::components::Transform;

/// The parts of one prefab or part that are `UnfoldedNearby`, or have such parts.
#[derive(Default)]
pub(super) struct Route {
    branches: Vec<Branch>,
    /// Whether any of them has the same anchor as the prefab itself.
    has_own: bool,
    /// How far the anchors among its parts are from it at most. `None` if there are none.
    reach: Option<f32>,
}

struct Branch {
    origin: Entity,
    place: Affine3A,
    is_nearby: bool,
    is_anchor: bool,
    below: Arc<Route>,
}

/// How many times as long a distance can become.
fn stretch_of(place: &Affine3A) -> f32 {
    let axes = [place.x_axis, place.y_axis, place.z_axis];
    axes.map(Vec3A::length).into_iter().fold(0.0, f32::max)
}

impl Route {
    pub(super) fn of(world: &World, prefab: Entity) -> Arc<Self> {
        Self::below(
            world,
            prefab,
            &parts_away(world, prefab),
            &mut EntityHashMap::new(),
        )
    }

    fn below(
        world: &World,
        node: Entity,
        away: &EntityHashSet,
        known: &mut EntityHashMap<Arc<Self>>,
    ) -> Arc<Self> {
        if let Some(route) = known.get(&node) {
            return route.clone();
        }
        let mut route = Self::default();
        for part in parts_of(world, node) {
            let (below, is_nearby) = (Self::below(world, part, away, known), away.contains(&part));
            if !is_nearby && below.branches.is_empty() {
                continue;
            }
            let author =
                (world.component_id::<Transform>()).and_then(|id| author_of(world, part, id));
            let place = author
                .and_then(|it| world.get(it))
                .map_or(Affine3A::IDENTITY, Transform::compute_affine);
            let is_anchor = nests_prefab(world, part);
            if let Some(reach) = below.reach.or(is_anchor.then_some(0.0)) {
                let reach = place.translation.length() + reach * stretch_of(&place);
                route.reach = Some(route.reach.unwrap_or(0.0).max(reach));
            }
            route.has_own |= !is_anchor && (is_nearby || below.has_own);
            let origin = origin_of(world, part);
            route.branches.push(Branch {
                origin,
                place,
                is_nearby,
                is_anchor,
                below,
            });
        }
        known.entry(node).or_insert(Arc::new(route)).clone()
    }

    /// Whether a test holds for the origin of any of the parts that it goes through first.
    pub(super) fn any_branch(&self, test: impl Fn(Entity) -> bool) -> bool {
        self.branches.iter().any(|it| test(it.origin))
    }

    pub(super) fn reach(&self, place: &Affine3A) -> Option<f32> {
        self.reach.map(|it| it * stretch_of(place))
    }
}

/// Finds the folded parts of one entity that are near.
pub(super) struct Walk<'a, G, C> {
    /// Those of the entity, which may move its parts.
    pub(super) overrides: &'a [Override],
    pub(super) carries: C,
    /// The gap to a ball with some centre and radius, if that counts as near.
    pub(super) gap: G,
    /// The origins that lead to each part, with its gap.
    pub(super) found: Vec<(Vec<Entity>, f32)>,
}

impl<G: FnMut(Vec3A, f32) -> Option<f32>, C: Fn(Entity) -> bool> Walk<'_, G, C> {
    /// `gap` is that of the anchor, and `path` leads to where the route begins.
    pub(super) fn follow(
        &mut self,
        route: &Route,
        (place, gap): (Affine3A, Option<f32>),
        path: &mut Vec<Entity>,
    ) {
        for branch in &route.branches {
            if path.is_empty() && !(self.carries)(branch.origin) {
                continue;
            }
            path.push(branch.origin);
            let (mut own_place, mut is_moved_below) = (branch.place, false);
            for entry in self.overrides {
                if let Some((moved, key)) = entry.get::<Transform>().zip(entry.part()) {
                    is_moved_below |= key.origins().starts_with(path);
                    if key.origins() == *path {
                        own_place = moved.compute_affine();
                    }
                }
            }
            let (place, below) = (place * own_place, &branch.below);
            let gap = if branch.is_anchor {
                (self.gap)(place.translation, 0.0)
            } else {
                gap
            };
            self.found.extend(
                gap.filter(|_| branch.is_nearby)
                    .map(|it| (path.clone(), it)),
            );
            let reaches = below
                .reach(&place)
                .and_then(|it| (self.gap)(place.translation, it));
            if (gap.is_some() && below.has_own) || reaches.is_some() || is_moved_below {
                self.follow(below, (place, gap), path);
            }
            path.pop();
        }
    }
}
