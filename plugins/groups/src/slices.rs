//! Query data as plain slices.

use core::ops::Range;

use bevy_ecs::{component::Mutable, prelude::*, query::ContiguousQueryData};

mod sealed {
    pub trait Sealed {}

    impl<T> Sealed for &T {}
    impl<T> Sealed for &mut T {}
    impl<D> Sealed for Option<D> {}
    impl Sealed for () {}
}

/// Query data that can be read as slices: `&T`, `&mut T`, `Option` of either, and tuples of them.
///
/// A `&mut [T]` counts as changed once it has been handed out.
pub trait SliceData: ContiguousQueryData + sealed::Sealed {
    /// The data of some neighbouring rows.
    type Slice<'a>;

    /// Cuts some rows out of a table.
    #[doc(hidden)]
    fn rows<'a>(table: &'a mut Self::Contiguous<'_, '_>, rows: Range<usize>) -> Self::Slice<'a>;

    /// Makes a slice of one row.
    #[doc(hidden)]
    fn row<'a>(item: Self::Item<'a, '_>) -> Self::Slice<'a>;
}

impl<T: Component> SliceData for &T {
    type Slice<'a> = &'a [T];

    fn rows<'a>(table: &'a mut Self::Contiguous<'_, '_>, rows: Range<usize>) -> &'a [T] {
        &table[rows]
    }

    fn row<'a>(item: Self::Item<'a, '_>) -> &'a [T] {
        core::slice::from_ref(item)
    }
}

impl<T: Component<Mutability = Mutable>> SliceData for &mut T {
    type Slice<'a> = &'a mut [T];

    fn rows<'a>(table: &'a mut Self::Contiguous<'_, '_>, rows: Range<usize>) -> &'a mut [T] {
        let now = table.this_run_tick();
        table.changed_ticks_slice_mut()[rows.clone()].fill(now);
        &mut table.bypass_change_detection()[rows]
    }

    fn row<'a>(item: Self::Item<'a, '_>) -> &'a mut [T] {
        core::slice::from_mut(item.into_inner())
    }
}

impl<D: SliceData> SliceData for Option<D> {
    type Slice<'a> = Option<D::Slice<'a>>;

    fn rows<'a>(table: &'a mut Self::Contiguous<'_, '_>, rows: Range<usize>) -> Self::Slice<'a> {
        table.as_mut().map(|table| D::rows(table, rows))
    }

    fn row<'a>(item: Self::Item<'a, '_>) -> Self::Slice<'a> {
        item.map(D::row)
    }
}

impl SliceData for () {
    type Slice<'a> = ();

    fn rows<'a>((): &'a mut Self::Contiguous<'_, '_>, _: Range<usize>) -> Self::Slice<'a> {}

    fn row<'a>((): Self::Item<'a, '_>) -> Self::Slice<'a> {}
}

macro_rules! impl_for_tuple {
    ($($data:ident $index:tt),+) => {
        impl<$($data),+> sealed::Sealed for ($($data,)+) {}

        impl<$($data: SliceData),+> SliceData for ($($data,)+) {
            type Slice<'a> = ($($data::Slice<'a>,)+);

            fn rows<'a>(
                table: &'a mut Self::Contiguous<'_, '_>,
                rows: Range<usize>,
            ) -> Self::Slice<'a> {
                ($($data::rows(&mut table.$index, rows.clone()),)+)
            }

            fn row<'a>(item: Self::Item<'a, '_>) -> Self::Slice<'a> {
                ($($data::row(item.$index),)+)
            }
        }
    };
}

impl_for_tuple!(A 0);
impl_for_tuple!(A 0, B 1);
impl_for_tuple!(A 0, B 1, C 2);
impl_for_tuple!(A 0, B 1, C 2, D 3);
impl_for_tuple!(A 0, B 1, C 2, D 3, E 4);
impl_for_tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
impl_for_tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
impl_for_tuple!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
