//! Edits instances at random, and compares them with what a new app loads.

use bevy::prelude::*;
use bevy_lineage::{hierarchy::internal::subtree, prelude::*};
use proptest::{prelude::*, sample::Index};

use super::*;

fn prefabs(game: &mut Game) -> [Entity; 3] {
    let soldier = prefab_named(game, "Soldier");
    let tent = game.prefab((Name::new("Tent"), Folded, Transform::default()));
    game.child(tent, "pole", Transform::default());
    let camp = game.prefab((Name::new("Camp"), Health(1)));
    game.child(camp, "tent", IsA(tent));
    game.child(camp, "guard", (IsA(soldier), Health(2)));
    game.add((ChildOf(camp), Attack(3)));
    [soldier, tent, camp]
}

fn everything(game: &Game, roots: &[Entity]) -> Vec<Entity> {
    roots
        .iter()
        .flat_map(|&root| subtree(game, root, |_| true))
        .collect()
}

/// All that a game can see of some trees, with each entity as its place in them.
fn describe(game: &mut Game, roots: &[Entity]) -> Vec<String> {
    let all = everything(game, roots);
    let place = |entity| all.iter().position(|&it| it == entity);
    let describe = |&it: &Entity| {
        let links = (
            game.parent(it).and_then(place),
            game.own::<Aim>(it).map(|aim| place(aim.0)),
        );
        let values = (
            game.own::<Name>(it),
            game.own::<Health>(it),
            game.own::<Stats>(it),
            game.own::<Transform>(it),
        );
        format!(
            "{links:?} {values:?} {:?}",
            (game.own::<Attack>(it), game.get_shared::<Attack>(it))
        )
    };
    all.iter().map(describe).collect()
}

fn edited(edits: &[(u8, Index, Index, u8)]) -> (Game, Vec<Entity>) {
    let mut game = Game::eager();
    soldier(&mut game);
    let prefabs = prefabs(&mut game);
    let mut roots = prefabs.map(|prefab| game.add(IsA(prefab))).to_vec();
    for &(kind, a, b, number) in edits {
        let (all, number) = (everything(&game, &roots), u32::from(number));
        let (entity, other) = (*a.get(&all), *b.get(&all));
        let is_root = roots.contains(&entity);
        match kind {
            0 => game.set(entity, Health(number)),
            1 => game.set(entity, Attack(number)),
            2 => game.set(entity, Aim(other)),
            3 => game.set(entity, Name::new(format!("n/{number}"))),
            4 => game.set(entity, OptOut::<Attack>::default()),
            5 => game.unset::<Health>(entity),
            6 => game.unset::<Name>(entity),
            7 => game
                .get_mut::<Stats>(entity)
                .into_iter()
                .for_each(|mut it| it.strength = number),
            8 => game
                .get_mut::<Transform>(entity)
                .into_iter()
                .for_each(|mut it| it.rotate_y(number as f32)),
            9 => _ = game.add((Health(number), ChildOf(entity))),
            10 => _ = game.add((IsA(*b.get(&prefabs)), ChildOf(entity))),
            11 => roots.push(game.add((IsA(prefabs[0]), Mixins(vec![prefabs[2]])))),
            12 if !is_root => _ = game.despawn(entity),
            13 if !is_root && !everything(&game, &[entity]).contains(&other) => {
                _ = game.entity_mut(other).insert_children(0, &[entity])
            }
            14 if game.is_instance_of(entity, prefabs[1]) => _ = game.entity_mut(entity).unfold(),
            _ => game.update(),
        }
    }
    (game, roots)
}

fn edits() -> impl Strategy<Value = Vec<(u8, Index, Index, u8)>> {
    prop::collection::vec((0..16_u8, any::<Index>(), any::<Index>(), 0..12_u8), 0..30)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_new_app_loads_what_was_saved(edits in edits()) {
        let (mut game, roots) = edited(&edits);
        let (mut next, loaded) = reload(&game, &roots, |game| _ = prefabs(game));
        prop_assert_eq!(describe(&mut next, &loaded), describe(&mut game, &roots));
        assert_sound(&mut next);
    }

    #[test]
    fn a_mutated_save_loads_or_spawns_nothing(edits in edits(), mutations in prop::collection::vec((any::<Index>(), any::<Index>(), 0..9_usize), 30), is_lenient: bool) {
        let (mut game, roots) = edited(&edits);
        let on_missing = if is_lenient { OnMissing::LoadTheRest } else { OnMissing::Refuse };
        game.insert_resource(SaveSettings::default().with_on_missing(on_missing));
        let text = game.instances_to_ron(&roots).unwrap();
        let words: Vec<&str> = text.split_inclusive(|it: char| !it.is_alphanumeric()).collect();
        for (at, from, length) in mutations {
            let (mut mutated, at, count) = (words.clone(), at.index(words.len()), game.entity_count());
            mutated.splice(at..words.len().min(at + length % 3), words[from.index(words.len())..].iter().copied().take(length / 3));
            if game.instances_from_ron(&mutated.concat()).is_err() {
                prop_assert_eq!(game.entity_count(), count);
            }
        }
        game.update();
        assert_sound(&mut game);
    }
}
