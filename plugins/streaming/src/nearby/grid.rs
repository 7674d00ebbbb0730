//! Finds the entities near a place among millions, most of which stand still.

use bevy_ecs::prelude::*;
use bevy_math::{IVec3, Vec3, Vec3A};
use bevy_platform::collections::HashMap;

/// A cell, or `None` for the list of the balls that are larger than a cell.
type Key = Option<IVec3>;

#[derive(Clone, Copy)]
struct Ball {
    entity: Entity,
    center: Vec3,
    radius: f32,
}

pub(super) struct Grid {
    cell_size: f32,
    cells: HashMap<Key, Vec<Ball>>,
    /// By the index of an entity: its cell, and its place there.
    homes: Vec<Option<(Key, u32)>>,
}

impl Grid {
    pub(super) fn new(cell_size: f32) -> Self {
        Self {
            cell_size,
            cells: HashMap::new(),
            homes: Vec::new(),
        }
    }

    /// Whether searches of some radius look into few cells, and find much of what those hold.
    pub(super) fn suits(&self, radius: f32) -> bool {
        (0.25..=4.0).contains(&(radius / self.cell_size))
    }

    fn cell_at(&self, point: Vec3A) -> IVec3 {
        (point / self.cell_size).floor().as_ivec3()
    }

    pub(super) fn insert(&mut self, entity: Entity, center: Vec3A, radius: f32) {
        self.remove(entity);
        let (key, index) = (
            (radius <= self.cell_size / 2.0).then(|| self.cell_at(center)),
            entity.index_u32() as usize,
        );
        let cell = self.cells.entry(key).or_default();
        self.homes.resize(self.homes.len().max(index + 1), None);
        self.homes[index] = Some((key, cell.len() as u32));
        cell.push(Ball {
            entity,
            center: center.into(),
            radius,
        });
    }

    pub(super) fn remove(&mut self, entity: Entity) -> Option<()> {
        let (key, place) = self.homes.get_mut(entity.index_u32() as usize)?.take()?;
        let cell = self.cells.get_mut(&key)?;
        cell.swap_remove(place as usize);
        if let Some(moved) = cell.get(place as usize) {
            self.homes[moved.entity.index_u32() as usize] = Some((key, place));
        } else if cell.is_empty() {
            self.cells.remove(&key);
        }
        Some(())
    }

    /// Visits the entities whose balls touch another.
    pub(super) fn touching(&self, center: Vec3A, radius: f32, mut visit: impl FnMut(Entity)) {
        let mut search = |cell: &Vec<Ball>| {
            let touches = |it: &&Ball| center.distance(it.center.into()) <= radius + it.radius;
            cell.iter().filter(touches).for_each(|it| visit(it.entity));
        };
        let [low, high] =
            [-1.0, 1.0].map(|side| self.cell_at(center + side * (radius + self.cell_size / 2.0)));
        let count = (high.as_vec3() - low.as_vec3() + 1.0).element_product();
        if count > self.cells.len() as f32 {
            return self.cells.values().for_each(search);
        }
        self.cells.get(&None).into_iter().for_each(&mut search);
        for x in low.x..=high.x {
            for y in low.y..=high.y {
                let keys = (low.z..=high.z).map(|z| Some(IVec3::new(x, y, z)));
                keys.filter_map(|it| self.cells.get(&it))
                    .for_each(&mut search);
            }
        }
    }
}
