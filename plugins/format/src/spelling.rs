//! The types that have a spelling of their own, each with its writing beside its reading.
//!
//! Some are here because reflection has no way into them, such as ranges. Numbers and vectors are
//! here because they are most of a large level, and `ron` takes ten times as long over them.

use core::{
    any::TypeId,
    fmt::{Debug, Write as _},
    ops::{Range, RangeInclusive},
    str::FromStr,
    time::Duration,
};

use bevy_camera::{CameraMainTextureUsages, Exposure};
use bevy_ecs::{name::HashedStr, prelude::*};
use bevy_math::{Quat, Vec2, Vec3};
use bevy_reflect::{PartialReflect, Reflect};

use crate::syntax::Raw;

trait Spelled: Sized {
    fn write(&self, out: &mut String);

    /// `None` if it is written in another way, which the general reader then tries.
    fn read(raw: Raw) -> Option<Self>;

    /// Unlike `==`, this holds between two NaNs.
    fn is_same(&self, other: &Self) -> bool;
}

/// [`Spelled`], for a type that is known only at run time.
#[derive(Clone, Copy)]
pub(crate) struct Spelling {
    pub(crate) write: fn(&dyn PartialReflect, &mut String) -> Option<()>,
    pub(crate) read: fn(Raw) -> Option<Box<dyn Reflect>>,
    pub(crate) is_same: fn(&dyn PartialReflect, &dyn PartialReflect) -> bool,
}

impl Spelling {
    fn new<T: Spelled + Reflect>() -> Self {
        Self {
            write: |value, out| value.try_downcast_ref::<T>().map(|it| it.write(out)),
            read: |raw| Some(Box::new(T::read(raw)?)),
            is_same: |a, b| {
                (a.try_downcast_ref::<T>().zip(b.try_downcast_ref()))
                    .is_some_and(|(a, b)| a.is_same(b))
            },
        }
    }

    pub(crate) fn of(type_id: TypeId) -> Option<Self> {
        macro_rules! try_each {
            ($($type_:ty),+) => {$(
                if type_id == TypeId::of::<$type_>() {
                    return Some(Self::new::<$type_>());
                }
            )+};
        }
        macro_rules! try_with_ranges {
            ($($number:ty),+) => {$(try_each!($number, Range<$number>, RangeInclusive<$number>);)+};
        }
        try_with_ranges!(f32, f64, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
        try_each!(
            u128, i128, bool, char, String, Name, HashedStr, Vec2, Vec3, Quat
        );
        try_each!(Duration, Exposure, CameraMainTextureUsages);
        None
    }
}

/// Rust reads plain digits sooner. `ron` also knows `0xff` and `1_000`.
macro_rules! spell_numbers {
    ($write:ident, $is_same:expr; $($type_:ty),+) => {$(
        impl Spelled for $type_ {
            fn write(&self, out: &mut String) {
                $write(*self, out);
            }

            #[inline]
            fn read(raw: Raw) -> Option<Self> {
                raw.text().parse().ok().or_else(|| raw.parse().ok())
            }

            #[inline]
            fn is_same(&self, other: &Self) -> bool {
                let is_same: fn(Self, Self) -> bool = $is_same;
                is_same(*self, *other)
            }
        }
    )+};
}
spell_numbers!(write_float, |a, b| a == b || (a.is_nan() && b.is_nan()); f32, f64);
spell_numbers!(write_debug, |a, b| a == b; u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize, bool);

pub(crate) fn write_float(value: impl zmij::Float, out: &mut String) {
    out.push_str(zmij::Buffer::new().format(value));
}

fn write_debug(value: impl Debug, out: &mut String) {
    _ = write!(out, "{value:?}");
}

impl Spelled for char {
    fn write(&self, out: &mut String) {
        write_debug(self, out);
    }

    fn read(raw: Raw) -> Option<Self> {
        raw.parse().ok()
    }

    fn is_same(&self, other: &Self) -> bool {
        self == other
    }
}

/// Spells a type as another, into which it converts both ways.
macro_rules! spell_as {
    ($type_:ty $(where $generic:ident)?, $spelled:ty, $into:expr, $from:expr) => {
        impl$(<$generic: Spelled + Copy + FromStr>)? Spelled for $type_ {
            fn write(&self, out: &mut String) {
                let into: fn(&Self) -> $spelled = $into;
                into(self).write(out);
            }

            #[inline]
            fn read(raw: Raw) -> Option<Self> {
                let from: fn($spelled) -> Self = $from;
                <$spelled>::read(raw).map(from)
            }

            #[inline]
            fn is_same(&self, other: &Self) -> bool {
                let into: fn(&Self) -> $spelled = $into;
                into(self).is_same(&into(other))
            }
        }
    };
}
spell_as!(Vec2, [f32; 2], Vec2::to_array, Vec2::from_array);
spell_as!(Vec3, [f32; 3], Vec3::to_array, Vec3::from_array);
spell_as!(Quat, [f32; 4], |it| it.to_array(), Quat::from_array);
spell_as!(Range<T> where T, Bounds<T>, |it| Bounds([it.start, it.end]), |Bounds([start, end])| start..end);
spell_as!(RangeInclusive<T> where T, Bounds<T>, |it| Bounds([*it.start(), *it.end()]), |Bounds([start, end])| start..=end);
spell_as!(HashedStr, Name, |it| Name(it.clone()), |name| name.0);
spell_as!(Exposure, f32, |it| it.ev100, |ev100| Exposure { ev100 });
spell_as!(CameraMainTextureUsages, u32, |it| it.0.bits(), |bits| {
    // The type of the flags is `wgpu`'s, which is named nowhere here.
    let mut usages = CameraMainTextureUsages::default();
    let all_flags = (usages.0 | !usages.0).into_iter();
    usages.0 = all_flags.filter(|flag| bits & flag.bits() != 0).collect();
    usages
});

/// `(1.0, 2.0, 3.0)`
impl<T: Spelled + Copy + FromStr, const N: usize> Spelled for [T; N] {
    fn write(&self, out: &mut String) {
        for (index, number) in self.iter().enumerate() {
            out.push_str(if index == 0 { "(" } else { ", " });
            number.write(out);
        }
        out.push(')');
    }

    #[inline]
    fn read(raw: Raw) -> Option<Self> {
        // Most are plain digits between commas, which need no tokens.
        let plain = || {
            let mut words = raw.text().strip_prefix('(')?.strip_suffix(')')?.split(',');
            let mut next = || words.next()?.trim_ascii_start().parse().ok();
            let mut numbers = [next()?; N];
            for number in &mut numbers[1..] {
                *number = next()?;
            }
            words.next().is_none().then_some(numbers)
        };
        if let Some(numbers) = plain() {
            return Some(numbers);
        }
        let words: [Raw; N] = raw.name().is_none().then(|| raw.arguments())??;
        let mut numbers = [T::read(words[0])?; N];
        for (number, word) in numbers.iter_mut().zip(words).skip(1) {
            *number = T::read(word)?;
        }
        Some(numbers)
    }

    #[inline]
    fn is_same(&self, other: &Self) -> bool {
        self.iter().zip(other).all(|(a, b)| a.is_same(b))
    }
}

/// `(8, 9)`, or `(start: 8, end: 9)` as serde has it.
struct Bounds<T>([T; 2]);

impl<T: Spelled + Copy + FromStr> Spelled for Bounds<T> {
    fn write(&self, out: &mut String) {
        self.0.write(out);
    }

    fn read(raw: Raw) -> Option<Self> {
        let named = || {
            let [start, end] = raw.fields(&["start", "end"], "", "").ok()?;
            Some([T::read(start?)?, T::read(end?)?])
        };
        Spelled::read(raw).or_else(named).map(Self)
    }

    fn is_same(&self, other: &Self) -> bool {
        self.0.is_same(&other.0)
    }
}

/// `(secs: 1, nanos: 0)`, as serde has it. Each `Timer` has two.
impl Spelled for Duration {
    fn write(&self, out: &mut String) {
        _ = write!(
            out,
            "(secs: {}, nanos: {})",
            self.as_secs(),
            self.subsec_nanos()
        );
    }

    fn read(raw: Raw) -> Option<Self> {
        let [seconds, nanos] = raw.fields(&["secs", "nanos"], "", "").ok()?;
        Self::from_secs(u64::read(seconds?)?)
            .checked_add(Self::from_nanos(u32::read(nanos?)?.into()))
    }

    fn is_same(&self, other: &Self) -> bool {
        self == other
    }
}

macro_rules! spell_strings {
    ($($type_:ty),+) => {$(
        impl Spelled for $type_ {
            fn write(&self, out: &mut String) {
                write_debug(self.as_str(), out);
            }

            fn read(raw: Raw) -> Option<Self> {
                Some(raw.string().ok()?.into_owned().into())
            }

            fn is_same(&self, other: &Self) -> bool {
                self.as_str() == other.as_str()
            }
        }
    )+};
}
spell_strings!(String, Name);
