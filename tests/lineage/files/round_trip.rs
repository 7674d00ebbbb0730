//! Random prefabs come back from a file as they were, loaded anew or over other ones.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use proptest::prelude::*;

use super::project::*;
use crate::{
    fixture::{Attack, Game, Health, seeded},
    logs,
};

const PREFABS: usize = 4;
const NAMES: [&str; 5] = ["", "a", "b", "c/d", "é\\\"'"];

/// Which prefab, which of its entities, what to do, and a number for it.
type Step = (usize, usize, u8, u8);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((0..PREFABS, 0..8_usize, 0..16_u8, any::<u8>()), 0..30)
}

fn tree(game: &Game, root: Entity) -> Vec<Entity> {
    let below = game
        .children(root)
        .into_iter()
        .flat_map(|child| tree(game, child));
    std::iter::once(root).chain(below).collect()
}

/// Each prefab is finished before the next, which may use it, is begun.
fn build(game: &mut Game, steps: &[Step]) -> Vec<Entity> {
    let mut prefabs = Vec::new();
    for index in 0..PREFABS {
        let root = game.prefab(Name::new(format!("P{index}")));
        let mut aims = Vec::new();
        for &(_, place, action, number) in steps.iter().filter(|step| step.0 == index) {
            let entities = tree(game, root);
            let (entity, value) = (entities[place % entities.len()], u32::from(number % 3));
            let earlier = prefabs.get(number as usize % index.max(1)).copied();
            match (action, earlier) {
                (0..3, _) | (3, None) => match NAMES[number as usize % NAMES.len()] {
                    "" => _ = game.add(ChildOf(entity)),
                    name => _ = game.child(entity, name, ()),
                },
                (3, Some(base)) => _ = game.child(entity, "b", IsA(base)),
                (4 | 5, Some(base)) => game.set(root, IsA(base)),
                (6, Some(base)) => game.set(root, Mixins(vec![base])),
                (7, _) => game.set(entity, Attack(value)),
                (8, _) => game.set(
                    entity,
                    Transform::from_xyz(value as f32 / 3.0, 0.0, 0.0)
                        .with_scale(Vec3::splat(f32::from(number / 128))),
                ),
                (9, _) => game.unset::<Health>(entity),
                (10, _) if entity != root => _ = game.despawn(entity),
                (11, _) => aims.push((place, number as usize)),
                (12, _) => game.set(
                    entity,
                    Inventory {
                        items: NAMES[..number as usize % 6]
                            .iter()
                            .map(|&name| name.into())
                            .collect(),
                        prices: (0..value).map(|price| (price.to_string(), price)).collect(),
                        spare: [
                            None,
                            Some(Weapon::Bow(value)),
                            Some(Weapon::Staff {
                                power: -1e-20,
                                spell: "\n".into(),
                            }),
                        ][number as usize / 100]
                            .clone(),
                        slots: [number, 0],
                        mark: (number.into(), value == 1),
                    },
                ),
                (13, _) => game.set(entity, AutoOverride::<Attack>::default()),
                _ => game.set(entity, Health(value)),
            }
            game.update();
        }
        let entities = tree(game, root);
        for (from, to) in aims {
            game.set(
                entities[from % entities.len()],
                Aim(entities[to % entities.len()]),
            );
        }
        prefabs.push(root);
    }
    prefabs
}

/// All that an instance shows. Siblings may be sorted, since a refresh does not reorder them.
fn describe(game: &Game, entity: Entity, root: Entity, sorted: bool) -> String {
    let inventory = game.own::<Inventory>(entity).map(|mut inventory| {
        let prices: std::collections::BTreeMap<_, _> = inventory.prices.drain().collect();
        (inventory, prices)
    });
    let aim = game.own::<Aim>(entity).map(|Aim(target)| {
        let position = tree(game, root).iter().position(|&part| part == target);
        (
            position.map(|position| position * usize::from(!sorted)),
            game.own::<Name>(target),
        )
    });
    let mut parts: Vec<_> = game
        .children(entity)
        .into_iter()
        .map(|child| describe(game, child, root, sorted))
        .collect();
    if sorted {
        parts.sort();
    }
    let values = (
        game.own::<Health>(entity),
        game.own::<Attack>(entity),
        game.get_shared::<Attack>(entity),
        game.own::<Transform>(entity),
    );
    format!(
        "{:?} {values:?} {inventory:?} {aim:?} [\n{}]\n",
        game.own::<Name>(entity),
        parts.concat()
    )
}

fn describe_new(game: &mut Game, prefab: Entity, sorted: bool) -> String {
    let instance = game.add(IsA(prefab));
    describe(game, instance, instance, sorted)
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn random_prefabs_load_and_reload_as_they_were_saved(first in steps(), second in steps()) {
        let mut project = Project::new();
        let mut live = Vec::new();
        for (round, steps) in [first, second].iter().enumerate() {
            let mut game = Game::new();
            let mut prefabs = build(&mut game, steps);
            let mark = format!("round {round}");
            prefabs.push(game.prefab(Name::new(mark.clone())));
            let text = game.prefabs_to_ron(&prefabs).unwrap();
            project.save(MAIN, &text);
            if round == 0 {
                live.extend((0..PREFABS).map(|index| project.instance(&format!("{MAIN}#P{index}"))));
            }
            let file = project.load("main.prefab.ron#P0");
            project.until(|project| project.prefab_named(&mark).is_some() || project.outcome(&file).is_err());
            prop_assert_eq!(logs::take(bevy::log::Level::ERROR), [""; 0], "{}", text);

            for (index, &instance) in live.iter().enumerate() {
                let loaded = project.prefab_named(&format!("P{index}")).unwrap();
                let expected = describe_new(&mut game, prefabs[index], false);
                prop_assert_eq!(describe_new(&mut project, loaded, false), expected, "P{} of {}", index, text);
                let expected = describe_new(&mut game, prefabs[index], true);
                prop_assert_eq!(describe(&project, instance, instance, true), expected, "a live P{} of {}", index, text);
            }
        }
    }
}
