//! One array of structs.

use bevy_ecs::{
    prelude::*,
    query::{QueryData, QueryFilter},
};

/// An array with one `T` for each gathered entity. Best for a loop that uses all of a row at once.
#[derive(Clone, Debug)]
pub struct PackedRows<T> {
    entities: Vec<Entity>,
    rows: Vec<T>,
    /// The rows as the world has them. It stays empty until they are first handed out to be
    /// written.
    stored: Vec<T>,
}

impl<T> Default for PackedRows<T> {
    fn default() -> Self {
        Self {
            entities: Vec::new(),
            rows: Vec::new(),
            stored: Vec::new(),
        }
    }
}

impl<T> PackedRows<T> {
    /// Replaces the rows. Changes that have not been written back are dropped.
    #[inline]
    pub fn gather(&mut self, rows: impl IntoIterator<Item = (Entity, T)>) {
        self.entities.clear();
        self.rows.clear();
        self.stored.clear();
        // A query is quicker from the inside than through `next`.
        rows.into_iter().for_each(|(entity, row)| {
            self.entities.push(entity);
            self.rows.push(row);
        });
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.entities.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.entities.is_empty()
    }

    /// The entity of each row.
    pub fn entities(&self) -> &[Entity] {
        &self.entities
    }

    /// The rows, in the order in which they were gathered.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }
}

impl<T: Clone + PartialEq> PackedRows<T> {
    /// The rows, to be written. A row belongs to the entity at its index, so do not reorder them.
    pub fn rows_mut(&mut self) -> &mut [T] {
        if self.stored.is_empty() {
            self.stored.extend_from_slice(&self.rows);
        }
        &mut self.rows
    }

    /// Calls `write` for each row that differs from what was gathered or last written back, with
    /// its entity's item in `query`. It skips an entity that has gone or does not match.
    ///
    /// Returns the number of calls.
    #[inline]
    pub fn write_back<D: QueryData, F: QueryFilter>(
        &mut self,
        query: &mut Query<D, F>,
        mut write: impl FnMut(&T, D::Item<'_, '_>),
    ) -> usize {
        let mut written = 0;
        for ((row, stored), &entity) in self.rows.iter().zip(&mut self.stored).zip(&self.entities) {
            if row != stored
                && let Ok(item) = query.get_mut(entity)
            {
                write(row, item);
                stored.clone_from(row);
                written += 1;
            }
        }
        written
    }
}
