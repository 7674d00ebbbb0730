//! Random play, beside a plain table of what the world should hold.

use std::collections::BTreeMap;

use proptest::prelude::*;
use tempfile::tempdir;

use super::*;
use crate::logs;

#[derive(Clone, Debug, PartialEq)]
struct House {
    cell: u8,
    health: u32,
    /// A name, which may be that of one which has gone.
    home: Option<String>,
}

/// Each `usize` picks one of the houses that are loaded.
#[derive(Clone, Debug)]
enum Operation {
    Build(u8, usize),
    Move(usize, u8),
    Hurt(usize),
    Link(usize, usize),
    Demolish(usize),
    DemolishAndUndo(usize),
    Walk(u8),
    ThroughText(u8),
    Save,
    Restart,
}

fn operation() -> impl Strategy<Value = Operation> {
    use Operation::*;
    let (cell, pick) = (0..3_u8, 0..50_usize);
    prop_oneof![
        3 => (cell.clone(), 1..12_usize).prop_map(|it| Build(it.0, it.1)),
        3 => (pick.clone(), cell.clone()).prop_map(|it| Move(it.0, it.1)),
        2 => pick.clone().prop_map(Hurt),
        5 => (pick.clone(), pick.clone()).prop_map(|it| Link(it.0, it.1)),
        2 => pick.clone().prop_map(Demolish),
        1 => pick.prop_map(DemolishAndUndo),
        4 => cell.clone().prop_map(Walk),
        1 => cell.prop_map(ThroughText),
        4 => Just(Save),
        2 => Just(Restart),
    ]
}

fn x_of(cell: u8) -> f32 {
    f32::from(cell) * 50.0 + 5.0
}

fn assert_agrees(valley: &mut Valley, all: &BTreeMap<String, House>, here: u8) {
    let expected = Vec::from_iter(all.iter().filter(|it| it.1.cell == here));
    assert_eq!(
        valley.names(),
        Vec::from_iter(expected.iter().map(|it| it.0.as_str())).join(" ")
    );
    for ((name, house), (_, entity)) in expected.into_iter().zip(valley.loaded()) {
        assert_eq!(valley.own(entity), Some(Health(house.health)), "{name}");
        let home = house.home.as_ref().map(|home| match all.get(home) {
            None => "gone".to_owned(),
            Some(it) if it.cell == here => format!("/{home}"),
            Some(_) => "unloaded".to_owned(),
        });
        assert_eq!(
            valley.own(entity).map(|Home(it)| valley.target(it)),
            home,
            "{name}"
        );
        let work = valley.own(entity).map(|WorksAt(it)| valley.target(it));
        assert_eq!(work, home.filter(|it| it != "gone"), "{name}");
    }
}

fn play(operations: &[Operation]) {
    let folder = tempdir().unwrap();
    let (mut valley, mut here) = (Valley::open(&folder), 0);
    let (mut all, mut saved) = (BTreeMap::<String, House>::new(), BTreeMap::new());
    for (step, operation) in operations.iter().enumerate() {
        let loaded = valley.loaded();
        let pick = |index: usize| &loaded[index % loaded.len()];
        match *operation {
            Operation::Build(cell, count) => {
                for name in (0..count).map(|it| format!("h{step}_{it}")) {
                    valley.build(&name, x_of(cell));
                    all.insert(
                        name,
                        House {
                            cell,
                            health: 10,
                            home: None,
                        },
                    );
                }
            }
            Operation::Walk(cell) => here = cell,
            Operation::ThroughText(cell) => {
                let cell = IVec2::new(i32::from(cell) * 5, 0);
                let text = valley.region_to_ron(cell).unwrap();
                valley.region_from_ron(cell, &text).unwrap();
            }
            Operation::Save => {
                valley.save().unwrap();
                saved = all.clone();
            }
            Operation::Restart => {
                drop(valley);
                (valley, all) = (Valley::open(&folder), saved.clone());
            }
            _ if loaded.is_empty() => {}
            Operation::Move(it, cell) => {
                valley.set(pick(it).1, at(x_of(cell)));
                all.get_mut(&pick(it).0).unwrap().cell = cell;
            }
            Operation::Hurt(it) => {
                valley.set(pick(it).1, Health(step as u32));
                all.get_mut(&pick(it).0).unwrap().health = step as u32;
            }
            Operation::Link(from, to) if pick(from) != pick(to) => {
                valley.set(pick(from).1, (Home(pick(to).1), WorksAt(pick(to).1)));
                all.get_mut(&pick(from).0).unwrap().home = Some(pick(to).0.clone());
            }
            Operation::Link(..) => {}
            Operation::Demolish(it) => {
                valley.despawn(pick(it).1);
                all.remove(&pick(it).0);
            }
            Operation::DemolishAndUndo(it) => {
                let snapshot = valley.snapshot(pick(it).1).unwrap();
                valley.despawn(pick(it).1);
                valley.update();
                valley.restore(&snapshot).unwrap();
            }
        }
        valley.walk_to(x_of(here));
        assert_agrees(&mut valley, &all, here);
    }
    for cell in 0..3 {
        valley.walk_to(x_of(cell));
        assert_agrees(&mut valley, &all, cell);
    }
    logs::assert_quiet();
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn nothing_is_lost_doubled_or_mistaken(operations in prop::collection::vec(operation(), 20..60)) {
        play(&operations);
    }
}
