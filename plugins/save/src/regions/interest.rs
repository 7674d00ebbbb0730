//! Which regions the loaders want.

use bevy_ecs::{entity_disabling::DefaultQueryFilters, prelude::*};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_support::internal::TableRef;
use bevy_math::{IVec2, Vec2, Vec3};
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;
use tracing::warn;

use super::{RegionLoader, RegionSettings, grid::EVERYWHERE};

/// A loader reaches at most so many regions each way.
const REACH: f32 = 128.0;
/// A region stays until it is this share of its size beyond the radius.
const MARGIN: f32 = 0.5;
/// A loader counts as moved after this share of a region's size.
const STEP: f32 = 1.0 / 16.0;

#[derive(Default)]
pub(super) struct Interest {
    /// Each with its place and its radius.
    loaders: Vec<(Vec2, f32)>,
    has_warned: bool,
}

/// A `GlobalTransform` would still be at the origin in the first frame.
fn place_of(world: &World, entity: Entity) -> Vec3 {
    let line = core::iter::once(entity).chain(ancestors(world, entity));
    (line.map_while(|it| world.get::<Transform>(it))).fold(Vec3::ZERO, |point, it| *it * point)
}

impl Interest {
    /// Returns whether the loaders have changed.
    pub(super) fn follow(&mut self, world: &World, grid: &RegionSettings) -> bool {
        let filters = world.resource::<DefaultQueryFilters>();
        let tables = TableRef::having::<RegionLoader>(world)
            .filter(|it| !filters.disabling_ids().any(|id| it.has(id)));
        let mut loaders = Vec::new();
        for (&entity, loader) in tables.flat_map(|it| {
            it.entities()
                .iter()
                .zip(it.column::<RegionLoader>().unwrap_or_default())
        }) {
            let (place, most) = (grid.flatten(place_of(world, entity)), REACH * grid.size);
            if loader.radius > most && !core::mem::replace(&mut self.has_warned, true) {
                warn!(
                    "A `RegionLoader` reaches only {most} far, which is {REACH} regions. Give a new world a larger `size` in `RegionSettings`."
                );
            }
            loaders.extend(
                place
                    .is_finite()
                    .then_some((place, loader.radius.max(0.0).min(most))),
            );
        }
        let is_near = |(old, new): (&(Vec2, f32), &(Vec2, f32))| {
            old.0.distance(new.0) + (old.1 - new.1).abs() < STEP * grid.size
                && grid.cell_of(old.0) == grid.cell_of(new.0)
        };
        let has_changed =
            self.loaders.len() != loaders.len() || !self.loaders.iter().zip(&loaders).all(is_near);
        if has_changed {
            self.loaders = loaders;
        }
        has_changed
    }

    /// The regions within a radius that are `missing`, the nearest last.
    pub(super) fn wanted(
        &self,
        grid: &RegionSettings,
        is_missing: impl Fn(IVec2) -> bool,
    ) -> Vec<IVec2> {
        let mut distances = HashMap::new();
        distances.extend(is_missing(EVERYWHERE).then_some((EVERYWHERE, -1.0)));
        for &(place, radius) in &self.loaders {
            let [first, last] = [place - radius, place + radius].map(|it| grid.cell_of(it));
            for cell in
                (first.y..=last.y).flat_map(|y| (first.x..=last.x).map(move |x| IVec2::new(x, y)))
            {
                let distance = grid.distance(cell, place);
                if distance <= radius && is_missing(cell) {
                    let nearest = distances.entry(cell).or_insert(distance);
                    *nearest = nearest.min(distance);
                }
            }
        }
        let mut all = Vec::from_iter(distances);
        all.sort_unstable_by(|a, b| {
            b.1.total_cmp(&a.1)
                .then(a.0.to_array().cmp(&b.0.to_array()))
        });
        all.into_iter().map(|it| it.0).collect()
    }

    pub(super) fn keeps(&self, grid: &RegionSettings, cell: IVec2) -> bool {
        let is_near = |&(place, radius): &(Vec2, f32)| {
            grid.distance(cell, place) <= radius + MARGIN * grid.size
        };
        cell == EVERYWHERE || self.loaders.is_empty() || self.loaders.iter().any(is_near)
    }
}
