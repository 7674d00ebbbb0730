//! One array for each field.

use bevy_ecs::{
    prelude::*,
    query::{QueryData, QueryFilter},
};

mod sealed {
    /// How the fields of a tuple are stored.
    pub trait Storage: Sized {
        type Vectors: Default + Send + Sync;

        fn clear(vectors: &mut Self::Vectors);
        fn push(self, vectors: &mut Self::Vectors);
        fn copy(from: &Self::Vectors, to: &mut Self::Vectors);
        fn get(vectors: &Self::Vectors, row: usize) -> Self;
        fn set(self, vectors: &mut Self::Vectors, row: usize);
        fn differs(a: &Self::Vectors, b: &Self::Vectors, row: usize) -> bool;
    }
}

/// A tuple of up to eight fields, each of which is `Clone` and `PartialEq`.
pub trait Columns: sealed::Storage + 'static {
    /// A slice of each field.
    type Slices<'a>;
    /// A mutable slice of each field.
    type SlicesMut<'a>;

    #[doc(hidden)]
    fn slices(vectors: &Self::Vectors) -> Self::Slices<'_>;
    #[doc(hidden)]
    fn slices_mut(vectors: &mut Self::Vectors) -> Self::SlicesMut<'_>;
}

macro_rules! impl_columns {
    ($($field:ident $index:tt),+) => {
        impl<$($field: Clone + PartialEq + Send + Sync),+> sealed::Storage for ($($field,)+) {
            type Vectors = ($(Vec<$field>,)+);

            fn clear(vectors: &mut Self::Vectors) {
                $(vectors.$index.clear();)+
            }

            #[inline]
            fn push(self, vectors: &mut Self::Vectors) {
                $(vectors.$index.push(self.$index);)+
            }

            fn copy(from: &Self::Vectors, to: &mut Self::Vectors) {
                $(to.$index.clone_from(&from.$index);)+
            }

            #[inline]
            fn get(vectors: &Self::Vectors, row: usize) -> Self {
                ($(vectors.$index[row].clone(),)+)
            }

            #[inline]
            fn set(self, vectors: &mut Self::Vectors, row: usize) {
                $(vectors.$index[row] = self.$index;)+
            }

            #[inline]
            fn differs(a: &Self::Vectors, b: &Self::Vectors, row: usize) -> bool {
                $(a.$index[row] != b.$index[row])||+
            }
        }

        impl<$($field: Clone + PartialEq + Send + Sync + 'static),+> Columns for ($($field,)+) {
            type Slices<'a> = ($(&'a [$field],)+);
            type SlicesMut<'a> = ($(&'a mut [$field],)+);

            fn slices(vectors: &Self::Vectors) -> Self::Slices<'_> {
                ($(&vectors.$index[..],)+)
            }

            fn slices_mut(vectors: &mut Self::Vectors) -> Self::SlicesMut<'_> {
                ($(&mut vectors.$index[..],)+)
            }
        }
    };
}

impl_columns!(A 0);
impl_columns!(A 0, B 1);
impl_columns!(A 0, B 1, C 2);
impl_columns!(A 0, B 1, C 2, D 3);
impl_columns!(A 0, B 1, C 2, D 3, E 4);
impl_columns!(A 0, B 1, C 2, D 3, E 4, F 5);
impl_columns!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
impl_columns!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);

/// An array for each field of the tuple `T`. Best for a loop that the compiler can vectorise.
pub struct PackedColumns<T: Columns> {
    entities: Vec<Entity>,
    columns: T::Vectors,
    /// The columns as the world has them, if they have been handed out to be written.
    stored: T::Vectors,
    is_stored: bool,
}

impl<T: Columns> Default for PackedColumns<T> {
    fn default() -> Self {
        Self {
            entities: Vec::new(),
            columns: Default::default(),
            stored: Default::default(),
            is_stored: false,
        }
    }
}

impl<T: Columns> PackedColumns<T> {
    /// Replaces the rows. Changes that have not been written back are dropped.
    #[inline]
    pub fn gather(&mut self, rows: impl IntoIterator<Item = (Entity, T)>) {
        self.entities.clear();
        T::clear(&mut self.columns);
        self.is_stored = false;
        rows.into_iter().for_each(|(entity, row)| {
            self.entities.push(entity);
            row.push(&mut self.columns);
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

    /// The columns, in the order in which their rows were gathered.
    pub fn columns(&self) -> T::Slices<'_> {
        T::slices(&self.columns)
    }

    /// The columns, to be written. A row belongs to the entity at its index, so do not reorder
    /// them.
    pub fn columns_mut(&mut self) -> T::SlicesMut<'_> {
        if !core::mem::replace(&mut self.is_stored, true) {
            T::copy(&self.columns, &mut self.stored);
        }
        T::slices_mut(&mut self.columns)
    }

    /// As [`PackedRows::write_back`](crate::PackedRows::write_back).
    #[inline]
    pub fn write_back<D: QueryData, F: QueryFilter>(
        &mut self,
        query: &mut Query<D, F>,
        mut write: impl FnMut(&T, D::Item<'_, '_>),
    ) -> usize {
        if !self.is_stored {
            return 0;
        }
        let mut written = 0;
        for (index, &entity) in self.entities.iter().enumerate() {
            if T::differs(&self.columns, &self.stored, index)
                && let Ok(item) = query.get_mut(entity)
            {
                let row = T::get(&self.columns, index);
                write(&row, item);
                row.set(&mut self.stored, index);
                written += 1;
            }
        }
        written
    }
}
