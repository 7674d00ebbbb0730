use bevy::{log::Level, prelude::*};
use bevy_lineage::prelude::*;

use super::*;
use crate::logs;

fn with_soldier() -> (Game, Entity) {
    let mut game = next_run();
    let prefab = soldier(&mut game);
    (game, prefab)
}

fn save_of(entries: &str) -> String {
    format!("(version: 1, instances: [\n{entries}\n])")
}

#[test]
fn a_patch_reaches_an_old_save() {
    let (mut game, prefab) = with_soldier();
    let root = game.add(IsA(prefab));
    game.get_mut::<Stats>(root).unwrap().speed = 0.5;
    let text = game.instances_to_ron(&[root]).unwrap();

    let (mut patched, prefab) = with_soldier();
    patched.set(prefab, (Health(20), stats(7, 7.0), Speed(1)));
    patched.child(prefab, "helmet", ());
    let root = patched.instances_from_ron(&text).unwrap()[0];
    assert_eq!(
        (patched.own(root), patched.own(root), patched.own(root)),
        (Some(Health(20)), Some(stats(7, 0.5)), Some(Speed(1)))
    );
    assert_eq!(patched.outline(root), format!("{OUTLINE} helmet"));
    patched.set(prefab, (Health(30), stats(9, 9.0)));
    patched.refresh_instances(prefab);
    assert_eq!(
        (patched.own(root), patched.own(root)),
        (Some(Health(30)), Some(stats(7, 0.5)))
    );
}

#[test]
fn a_changed_part_keeps_its_change_when_its_prefab_has_become_folded() {
    let mut game = next_run();
    let house = game.prefab((Name::new("House"), Folded));
    game.child(house, "door", Transform::default());
    let text = save_of(
        r#"(base: "House"), (base: "House", overrides: {"door": (components: [Transform(scale: (x: 2))])})"#,
    );
    let roots = game.instances_from_ron(&text).unwrap();
    assert_eq!(game.outline(roots[0]), "");
    assert_eq!(game.outline(roots[1]), "");
    assert_eq!(
        game.get_at::<Transform>(roots[1], "door").unwrap().scale,
        vec3(2.0, 1.0, 1.0)
    );
}

const OUTDATED: &str = r#"(id: 1, base: "Archer", parts: [(name: "bow")]),
(id: 2, base: "Soldier", mixins: ["Cursed"], components: [Mana(3), Stats(luck: 1, speed: 0.5), Aim(Instance(1))], overrides: {"wing": (name: "stub")}),
(base: "Soldier", components: [Mana(4)]),
(name: "feather", parent: Instance(2, "wing")),"#;

#[test]
fn what_has_gone_is_named_and_nothing_is_spawned() {
    let (mut game, _) = with_soldier();
    let count = game.entity_count();
    let error = game.instances_from_ron(&save_of(OUTDATED)).unwrap_err();
    assert_says(
        error,
        &[
            "`Archer`",
            "`Cursed`",
            "`Mana`",
            "`luck`",
            "\"wing\"",
            "on_missing",
        ],
    );
    assert_eq!(game.entity_count(), count);
}

#[test]
fn by_a_setting_the_rest_is_loaded_with_a_warning_for_each_loss() {
    let (mut game, _) = with_soldier();
    game.insert_resource(SaveSettings::default().with_on_missing(OnMissing::LoadTheRest));
    let roots = game.instances_from_ron(&save_of(OUTDATED)).unwrap();
    assert_eq!(
        (roots.len(), game.outline(roots[0])),
        (2, format!("{OUTLINE} feather"))
    );
    assert_eq!(
        (game.own(roots[0]), game.own(roots[0])),
        (Some(stats(2, 0.5)), Some(Aim(Entity::PLACEHOLDER)))
    );
    let warnings = logs::take(Level::WARN);
    assert_eq!(warnings.len(), 6, "{warnings:#?}");
    assert_says(
        warnings.join("\n"),
        &[
            "instances:2:",
            "`Archer`",
            "parent",
            "`Cursed`",
            "`Mana`",
            "in 2 places",
            "`luck`",
            "\"wing\"",
        ],
    );
}

#[test]
fn a_component_that_its_prefab_no_longer_completes_is_missing() {
    let mut game = next_run();
    game.prefab(Name::new("Soldier"));
    let error = game.instances_from_ron(&save_of(
        r#"(base: "Soldier", components: [Stats(speed: 1)])"#,
    ));
    assert_says(error.unwrap_err(), &["`Stats` needs its field `strength`"]);
}

#[test]
fn a_broken_save_spawns_nothing_and_says_where() {
    let (mut game, _) = with_soldier();
    game.insert_resource(SaveSettings::default().with_on_missing(OnMissing::LoadTheRest));
    let (count, whole) = (
        game.entity_count(),
        save_of(r#"(base: "Soldier"), (base: "Soldier")"#),
    );
    for end in 0..whole.len() {
        assert!(
            game.instances_from_ron(&whole[..end]).is_err(),
            "{}",
            &whole[..end]
        );
    }
    let cases = [
        ("(version: 3, things: [])".to_owned(), "Update bevy_lineage"),
        ("(prefabs: {})".to_owned(), "no field `prefabs`"),
        (save_of("(id: 1), (id: 1)"), "Another entry"),
        (save_of("(id: 1, parent: Instance(1))"), "comes before"),
        (
            save_of("(components: [Aim(Instance(4))])"),
            "No entry has `id: 4`",
        ),
        (
            save_of("(bsae: \"Soldier\")"),
            "instances:2:2: An entry has no field `bsae`. Did you mean `base`?",
        ),
        (
            save_of(&format!(
                "(components: [{}{}])",
                "[".repeat(90),
                "]".repeat(90)
            )),
            "Brackets nest",
        ),
    ];
    for (text, words) in cases {
        assert_says(game.instances_from_ron(&text).unwrap_err(), &[words]);
    }
    assert_eq!(game.entity_count(), count);
}

/// Every later release must load this file. Never edit it.
#[test]
fn a_save_of_version_1_loads() {
    let (mut game, prefab) = with_soldier();
    game.app.register_type::<Swarm<Stats>>();
    game.prefab((Name::new("Brave"), Speed(1)));
    let house = game.prefab((Name::new("House"), Folded));
    game.child(house, "door", Transform::default());
    let text = include_str!("version_1.save.ron");
    for text in [
        text.to_owned(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        let [ada, pet, house, crowd] = game.instances_from_ron(&text).unwrap()[..] else {
            panic!("it has four roots");
        };
        assert_eq!(game.outline(ada), "pet(leg arm(hand) leg hand) stump leg");
        let (hand, stump) = (game.at(pet, "hand"), game.at(ada, "stump"));
        assert_eq!(
            (game.own(ada), game.own(ada), game.own(ada)),
            (Some(Aim(hand)), Some(stats(2, 9.5)), Some(Speed(1)))
        );
        assert_eq!(
            (game.own::<Health>(stump), game.own(game.at(ada, "leg"))),
            (None, Some(Health(7)))
        );
        assert_eq!(
            (game.seen::<Attack>(ada), game.seen(hand), game.own(pet)),
            (None, Some(Attack(5)), Some(Aim(prefab)))
        );
        assert_eq!(
            game.own(ada),
            Some(
                Transform::from_xyz(1.0, 2.0, 3.0)
                    .with_rotation(Quat::from_xyzw(0.0, 1.0, 0.0, 0.0))
            )
        );
        assert_eq!(game.outline(house), "door");
        let swarm = game.get::<Swarm<Stats>>(crowd).unwrap();
        assert_eq!(
            (swarm.data(), swarm.get(1)),
            (
                &[stats(1, 1.0), stats(2, 2.0)][..],
                Some(&Tint(Color::BLACK))
            )
        );
        assert_eq!(swarm.transforms()[1].translation.x, 4.0);
    }
    logs::assert_quiet();
}
