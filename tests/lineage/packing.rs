//! Gathering, and writing back.

use bevy::{ecs::system::SystemState, prelude::*};
use bevy_lineage::prelude::*;

use crate::{allocations, fixture::*};

type Units<'w, 's> = Query<'w, 's, (Entity, &'static mut Health, Shared<Attack>)>;

/// Ten units with 10, 11 and so on of health, and a shared attack of 3.
fn army() -> (Game, Vec<Entity>, SystemState<Units<'static, 'static>>) {
    let mut game = Game::new();
    let prefab = game.prefab(Attack(3));
    let units = game.spawn_instances(prefab, (10..20).map(Health));
    let state = SystemState::new(&mut game);
    (game, units, state)
}

fn even<'a>(units: &'a Units) -> impl Iterator<Item = (Entity, (u32, u32))> + 'a {
    let all = units
        .iter()
        .map(|(entity, health, attack)| (entity, (health.0, attack.0)));
    all.filter(|(_, (health, _))| health % 2 == 0)
}

macro_rules! for_both_layouts {
    ($($layout:ident: $packed:ident, $hurt:expr;)+) => {$(
        mod $layout {
            use super::*;

            /// Takes the attack off the health of those that have more than 13.
            const HURT: fn(&mut $packed<(u32, u32)>) = $hurt;

            fn write_back(packed: &mut $packed<(u32, u32)>, units: &mut Units) -> usize {
                packed.write_back(units, |row, (_, mut health, _)| health.0 = row.0)
            }

            #[test]
            fn only_the_rows_that_changed_are_written_and_only_once() {
                let (mut game, units, mut state) = army();
                let mut packed = $packed::default();
                let mut query = state.get_mut(&mut game).unwrap();
                packed.gather(even(&query));
                assert_eq!(packed.entities(), [0, 2, 4, 6, 8].map(|index| units[index]));
                assert_eq!(write_back(&mut packed, &mut query), 0);
                HURT(&mut packed);
                assert_eq!([(); 2].map(|()| write_back(&mut packed, &mut query)), [3, 0]);

                let healths: Vec<u32> = units.iter().map(|&unit| game.own::<Health>(unit).unwrap().0).collect();
                assert_eq!(healths, [10, 11, 12, 13, 11, 15, 13, 17, 15, 19]);
            }

            #[test]
            fn an_entity_that_has_gone_or_no_longer_matches_is_skipped() {
                let (mut game, units, mut state) = army();
                let mut packed = $packed::default();
                packed.gather(even(&state.get_mut(&mut game).unwrap()));
                HURT(&mut packed);
                game.despawn(units[4]);
                game.unset::<Health>(units[6]);
                assert_eq!(write_back(&mut packed, &mut state.get_mut(&mut game).unwrap()), 1);
                assert_eq!(game.own(units[8]), Some(Health(15)));
            }

            #[test]
            fn gathering_again_allocates_nothing() {
                let (mut game, _, mut state) = army();
                let (mut packed, mut query) = ($packed::default(), state.get_mut(&mut game).unwrap());
                let mut frame = || {
                    packed.gather(query.iter().map(|(entity, health, attack)| (entity, (health.0, attack.0))));
                    HURT(&mut packed);
                    assert!(write_back(&mut packed, &mut query) > 0);
                };
                assert!(allocations::count(&mut frame) > 0);
                assert_eq!(allocations::count(frame), 0);
            }
        }
    )+};
}

for_both_layouts! {
    rows: PackedRows, |packed| {
        packed.rows_mut().iter_mut().filter(|row| row.0 > 13).for_each(|row| row.0 -= row.1);
    };
    columns: PackedColumns, |packed| {
        let (healths, attacks) = packed.columns_mut();
        healths.iter_mut().zip(attacks).filter(|row| *row.0 > 13).for_each(|(health, attack)| *health -= *attack);
    };
}
