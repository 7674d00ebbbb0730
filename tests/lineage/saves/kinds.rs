//! Components with fields of every reflected kind. Fixtures hold these types, so only add to them.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    num::NonZeroU8,
    ops::Range,
    path::PathBuf,
    time::Duration,
};

use bevy::prelude::*;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(Reflect, Clone, Debug, Default, PartialEq)]
pub struct Unit;

#[derive(Reflect, Clone, Debug, Default, PartialEq)]
pub struct Hollow {}

/// It has no default.
#[derive(Reflect, Clone, Debug, PartialEq)]
#[reflect(no_field_bounds)]
pub struct Named {
    pub r#type: Vec<Value>,
    pub größe: Option<u8>,
}

#[derive(Reflect, Clone, Debug, PartialEq)]
#[reflect(Default)]
pub struct Preset {
    pub count: u8,
    pub list: Vec<u8>,
    pub choice: Option<Flat>,
}

/// What is left out of a text must not be taken for zero or empty.
impl Default for Preset {
    fn default() -> Self {
        let choice = Some(Flat { now: 1, most: 2 });
        Self {
            count: 1,
            list: vec![1],
            choice,
        }
    }
}

#[derive(Reflect, Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Flat {
    pub now: u8,
    pub most: u8,
}

#[derive(Reflect, Clone, Debug, PartialEq)]
pub struct Wrapper<T>(pub T);

/// Only serde can write it.
#[derive(Reflect, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[reflect(opaque, Clone, PartialEq, Serialize, Deserialize)]
pub enum Sealed {
    Empty,
    Text(String, char),
    Fields { number: Option<i8> },
}

#[derive(Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(no_field_bounds)]
#[expect(
    non_camel_case_types,
    clippy::enum_variant_names,
    reason = "some names mean something else to RON"
)]
pub enum Value {
    #[default]
    None,
    r#true,
    inf,
    Value,
    Empties(Unit, Hollow, (), [u8; 0]),
    NoFields(),
    NoNamedFields {},
    Integers(i8, u16, i64, u64, i128, u128, usize, NonZeroU8),
    Floats(f32, f64),
    Texts(String, char, Cow<'static, str>, Name, PathBuf),
    Bevys(Vec3, IVec2, Mat2, Color, Dir3, Val),
    Times(Duration, Timer),
    Range(Range<i32>),
    Sealed(Sealed),
    Some(Option<Flat>),
    Options(Option<Option<Unit>>, Option<(Flat,)>, Option<Wrapper<Flat>>),
    Result(Result<Flat, (u8, u8)>),
    Flat(Flat),
    Preset(Preset),
    Wrappers(
        Wrapper<Wrapper<Flat>>,
        Wrapper<(u8,)>,
        Wrapper<Option<Preset>>,
        Wrapper<[u8; 1]>,
    ),
    Sets(HashSet<Flat>, HashSet<(u8, bool)>),
    Named(Named),
    Fields {
        first: Option<Named>,
        rest: [Vec<Value>; 2],
    },
    Lists(VecDeque<Value>, SmallVec<[Flat; 2]>),
    Map(BTreeMap<String, Value>),
    Keyed(HashMap<Flat, Option<Value>>),
    Ordered(Wrapper<IndexMap<i8, Vec<Value>, std::hash::RandomState>>),
}

#[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
pub struct Whole(pub Value);

#[derive(Component, Reflect, Clone, Debug, PartialEq)]
#[reflect(Component)]
pub struct Parted {
    pub first: Value,
    pub rest: (Option<Named>, Preset),
}

/// The values that the fixtures of old releases hold, in their order.
pub fn samples() -> Vec<Value> {
    let flat = || Flat { now: 1, most: 2 };
    let named = || Named {
        r#type: vec![Value::Some(Some(flat()))],
        größe: Some(3),
    };
    let preset = || Preset {
        count: 0,
        list: Vec::new(),
        choice: Some(Flat::default()),
    };
    let text = "it's \"so\"\\\r\n\u{301}";
    vec![
        Value::Some(Some(flat())),
        Value::r#true,
        Value::inf,
        Value::Value,
        Value::Empties(Unit, Hollow {}, (), []),
        Value::NoFields(),
        Value::NoNamedFields {},
        Value::Integers(
            -1,
            2,
            i64::MIN,
            u64::MAX,
            i128::MIN,
            u128::MAX,
            3,
            NonZeroU8::MAX,
        ),
        Value::Floats(f32::NEG_INFINITY, 1e-300),
        Value::Texts(text.into(), '\'', text.into(), text.into(), text.into()),
        Value::Bevys(
            Vec3::ONE,
            IVec2::X,
            Mat2::IDENTITY,
            Color::hsl(9.0, 0.5, 0.5),
            Dir3::Y,
            px(4),
        ),
        Value::Times(
            Duration::from_millis(1500),
            Timer::from_seconds(2.0, TimerMode::Repeating),
        ),
        Value::Sealed(Sealed::Empty),
        Value::Sealed(Sealed::Text(text.into(), '\n')),
        Value::Sealed(Sealed::Fields { number: Some(1) }),
        Value::Options(Some(Some(Unit)), Some((flat(),)), Some(Wrapper(flat()))),
        Value::Options(Some(None), None, None),
        Value::Result(Ok(flat())),
        Value::Result(Err((1, 2))),
        Value::Flat(flat()),
        Value::Preset(preset()),
        Value::Wrappers(
            Wrapper(Wrapper(flat())),
            Wrapper((1,)),
            Wrapper(Some(preset())),
            Wrapper([2]),
        ),
        Value::Sets([flat()].into(), [(1, true)].into()),
        Value::Named(named()),
        Value::Fields {
            first: Some(named()),
            rest: [vec![Value::None], Vec::new()],
        },
        Value::Lists([Value::None].into(), vec![flat(); 3].into()),
        Value::Map([(text.into(), Value::Flat(flat()))].into()),
        Value::Keyed([(flat(), Some(Value::Flat(flat())))].into()),
        Value::Ordered(Wrapper([(2, Vec::new()), (1, vec![Value::None])].into())),
    ]
}
