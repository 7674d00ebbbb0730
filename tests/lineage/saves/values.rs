//! The writer and the reader against each other, over values of every reflected kind.

use std::{num::NonZeroU8, time::Duration};

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use proptest::{
    collection::{btree_map, btree_set, vec},
    option,
    prelude::*,
};
use serde::{Deserialize, Serialize};

use super::{
    assert_says,
    kinds::{Flat, Hollow, Named, Parted, Preset, Sealed, Unit, Value, Whole, Wrapper},
    next_run,
};
use crate::{
    files::project::{MAIN, Project},
    fixture::{Game, seeded},
};

fn flat() -> impl Strategy<Value = Flat> {
    (0..3_u8, 0..3_u8).prop_map(|(now, most)| Flat { now, most })
}

fn preset() -> impl Strategy<Value = Preset> {
    (0..2_u8, vec(0..2_u8, 0..2), option::of(flat())).prop_map(|(count, list, choice)| Preset {
        count,
        list,
        choice,
    })
}

fn text() -> impl Strategy<Value = String> {
    let awkward = prop::sample::select(Vec::from_iter("\"'\\\r\n\0#/*,)\u{feff}\u{301}é".chars()));
    vec(prop_oneof![any::<char>(), awkward], 0..5).prop_map(String::from_iter)
}

fn leaf() -> impl Strategy<Value = Value> {
    use proptest::num::{f32, f64};
    let bare = vec![
        Value::None,
        Value::r#true,
        Value::inf,
        Value::Value,
        Value::Empties(Unit, Hollow {}, (), []),
        Value::NoFields(),
        Value::NoNamedFields {},
    ];
    let sealed = prop_oneof![
        Just(Sealed::Empty),
        (text(), any::<char>()).prop_map(|(text, char)| Sealed::Text(text, char)),
        any::<Option<i8>>().prop_map(|number| Sealed::Fields { number }),
    ];
    let floats = (
        f32::POSITIVE | f32::NEGATIVE | f32::NORMAL | f32::SUBNORMAL | f32::ZERO | f32::INFINITE,
        f64::POSITIVE | f64::NEGATIVE | f64::NORMAL | f64::SUBNORMAL | f64::ZERO | f64::INFINITE,
    );
    prop_oneof![
        prop::sample::select(bare),
        any::<(i8, u16, i64, u64, i128, u128, usize, NonZeroU8)>()
            .prop_map(|it| Value::Integers(it.0, it.1, it.2, it.3, it.4, it.5, it.6, it.7)),
        floats.prop_map(|(a, b)| Value::Floats(a, b)),
        (text(), any::<char>()).prop_map(|(it, char)| {
            Value::Texts(
                it.clone(),
                char,
                it.clone().into(),
                it.clone().into(),
                it.into(),
            )
        }),
        (-1e9_f32..1e9, any::<i32>()).prop_map(|(x, n)| {
            let (color, direction) = (Color::hsl(x, 0.5, 1.0), Dir3::from_xyz(x, 1.0, 2.0));
            let matrix = Mat2::from_angle(x);
            Value::Bevys(
                Vec3::splat(x),
                ivec2(n, 0),
                matrix,
                color,
                direction.unwrap(),
                px(x),
            )
        }),
        any::<Duration>().prop_map(|it| Value::Times(it, Timer::new(it, TimerMode::Repeating))),
        any::<(i32, i32)>().prop_map(|(a, b)| Value::Range(a..b)),
        sealed.prop_map(Value::Sealed),
        option::of(flat()).prop_map(Value::Some),
        (option::of(option::of(Just(Unit))), option::of(flat())).prop_map(|(units, flat)| {
            Value::Options(units, flat.clone().map(|it| (it,)), flat.map(Wrapper))
        }),
        prop::result::maybe_ok(flat(), any::<(u8, u8)>()).prop_map(Value::Result),
        flat().prop_map(Value::Flat),
        preset().prop_map(Value::Preset),
        (flat(), option::of(preset())).prop_map(|(flat, preset)| {
            let (tuple, array) = (Wrapper((flat.now,)), Wrapper([flat.most]));
            Value::Wrappers(Wrapper(Wrapper(flat)), tuple, Wrapper(preset), array)
        }),
        (
            btree_set(flat(), 0..3),
            btree_set(any::<(u8, bool)>(), 0..3)
        )
            .prop_map(|(a, b)| Value::Sets(a.into_iter().collect(), b.into_iter().collect())),
    ]
}

fn named(value: impl Strategy<Value = Value>) -> impl Strategy<Value = Named> {
    (vec(value, 0..3), any::<Option<u8>>()).prop_map(|(r#type, größe)| Named { r#type, größe })
}

fn value() -> BoxedStrategy<Value> {
    let nested = leaf().prop_recursive(4, 24, 3, |inner| {
        let list = || vec(inner.clone(), 0..3);
        prop_oneof![
            named(inner.clone()).prop_map(Value::Named),
            (option::of(named(inner.clone())), [list(), list()])
                .prop_map(|(first, rest)| Value::Fields { first, rest }),
            (list(), vec(flat(), 0..4)).prop_map(|(a, b)| Value::Lists(a.into(), b.into())),
            btree_map(text(), inner.clone(), 0..3).prop_map(Value::Map),
            btree_map(flat(), option::of(inner.clone()), 0..3)
                .prop_map(|it| Value::Keyed(it.into_iter().collect())),
            vec((any::<i8>(), list()), 0..3)
                .prop_map(|it| Value::Ordered(Wrapper(it.into_iter().collect()))),
        ]
    });
    nested.boxed()
}

fn components() -> impl Strategy<Value = (Whole, Parted)> {
    (value(), value(), option::of(named(value())), preset()).prop_map(
        |(whole, first, named, preset)| {
            (
                Whole(whole),
                Parted {
                    first,
                    rest: (named, preset),
                },
            )
        },
    )
}

type Values = (Whole, Parted);

fn values_of(game: &Game, entity: Entity) -> Values {
    (game.own(entity).unwrap(), game.own(entity).unwrap())
}

/// Each has the `own` values: a plain entity, an instance that was given them, and an instance on
/// which they were written over the prefab's.
fn spawn_holders(game: &mut Game, prefab: Entity, own: &Values) -> [Entity; 3] {
    let written = game.add(IsA(prefab));
    *game.get_mut(written).unwrap() = own.0.clone();
    *game.get_mut(written).unwrap() = own.1.clone();
    [
        game.add(own.clone()),
        game.add((IsA(prefab), own.clone())),
        written,
    ]
}

proptest! {
    #![proptest_config(seeded(8))]

    /// An app takes longer to make than many values to save, so each case has several.
    #[test]
    fn any_value_comes_back_from_a_saved_game(cases in vec((components(), components()), 1..60)) {
        let (mut game, mut next) = (Game::new(), next_run());
        for (index, (inherited, own)) in cases.into_iter().enumerate() {
            let name = Name::new(format!("P{index}"));
            let [prefab, _] = [&mut game, &mut next].map(|it| it.prefab((name.clone(), inherited.clone())));
            let roots = spawn_holders(&mut game, prefab, &own);
            let text = game.instances_to_ron(&roots).unwrap();
            let loaded = next.instances_from_ron(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
            for &entity in &loaded {
                prop_assert_eq!(&values_of(&next, entity), &own, "{}", text);
            }
            // `IndexMap`s are equal in any order.
            prop_assert_eq!(next.instances_to_ron(&loaded).unwrap(), text);
        }
    }

    #[test]
    fn any_value_comes_back_from_a_prefab_file(cases in vec((components(), components()), 1..60)) {
        let (mut project, mut game, mut prefabs) = (Project::new(), Game::new(), Vec::new());
        for (index, (inherited, own)) in cases.iter().enumerate() {
            let base = game.prefab((Name::new(format!("Base{index}")), inherited.clone()));
            prefabs.extend([base, game.prefab((Name::new(format!("Variant{index}")), IsA(base), own.clone()))]);
        }
        let text = game.prefabs_to_ron(&prefabs).unwrap();
        project.write(MAIN, &text);
        for (index, (inherited, own)) in cases.iter().enumerate() {
            for (name, expected) in [("Base", inherited), ("Variant", own)] {
                let instance = project.instance(&format!("{MAIN}#{name}{index}"));
                prop_assert_eq!(&values_of(&project, instance), expected);
            }
        }
    }
}

#[test]
fn a_number_that_is_none_comes_back() {
    let (mut game, mut next) = (Game::new(), next_run());
    let root = game.add(Whole(Value::Floats(f32::NAN, f64::NAN)));
    let root = next
        .instances_from_ron(&game.instances_to_ron(&[root]).unwrap())
        .unwrap()[0];
    assert!(matches!(next.own(root), Some(Whole(Value::Floats(a, b))) if a.is_nan() && b.is_nan()));
}

#[test]
fn a_value_of_any_depth_is_refused_or_comes_back() {
    let (mut game, mut next, mut value) = (Game::new(), next_run(), Value::None);
    let (prefab, _) = (super::soldier(&mut game), super::soldier(&mut next));
    let root = game.add(IsA(prefab));
    for depth in 0.. {
        game.set(game.at(root, "arm"), Whole(value.clone()));
        match game.instances_to_ron(&[root]) {
            Ok(text) => {
                let root = next.instances_from_ron(&text).unwrap()[0];
                assert_eq!(next.own(next.at(root, "arm")), Some(Whole(value.clone())));
            }
            Err(error) => {
                assert_eq!(depth, 30);
                return assert_says(error, &["Whole", "60 deep"]);
            }
        }
        value = Value::Lists([value].into(), default());
    }
}

#[test]
fn a_type_that_cannot_read_what_it_writes_is_refused() {
    #[derive(Component, Reflect, Clone, PartialEq, Serialize, Deserialize)]
    #[reflect(opaque, Component, Clone, PartialEq, Serialize, Deserialize)]
    struct Lopsided {
        #[serde(rename(serialize = "written"))]
        read: u8,
    }
    let mut game = Game::new();
    let root = game.add(Lopsided { read: 1 });
    assert_says(
        game.instances_to_ron(&[root]).unwrap_err(),
        &["Lopsided", "cannot read again"],
    );
}
