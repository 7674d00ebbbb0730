use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::prelude::*;

use super::*;
use crate::logs;

#[test]
fn only_what_differs_is_written() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let roots = [
        game.add(IsA(prefab)),
        game.add((IsA(prefab), Transform::from_xyz(1.0, 2.0, 3.0))),
    ];
    game.get_mut::<Stats>(roots[1]).unwrap().speed = 9.5;
    let leg = game.children(roots[1])[2];
    game.set(leg, Health(0));
    game.update();
    let expected = r#"(
    version: 2,
    instances: [
        (base: "Soldier"),
        (base: "Soldier", components: [Stats(speed: 9.5)], inserted: [Transform(translation: (1.0, 2.0, 3.0))], overrides: {[("leg", 1, 0)]: (inserted: [Health(0)])}),
    ],
    types: [
        "bevy_transform::components::transform::Transform",
        "lineage::files::project::Stats",
        "lineage::fixture::Health",
    ],
    namesakes: [
        "0.a39c.0.582633ac 0.a39c.0.413d02ed",
    ],
)
"#;
    assert_eq!(game.instances_to_ron(&roots).unwrap(), expected);
}

#[test]
fn components_that_were_changed_added_and_removed_come_back() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let root = game.add((IsA(prefab), Name::new("Ada"), Attack(1), Disabled));
    let (arm, hand) = (game.at(root, "arm"), game.at(root, "arm/hand"));
    game.unset::<Health>(root);
    game.set(arm, (stats(8, 8.0), Name::new("stump")));
    game.set(hand, OptOut::<Attack>::default());
    let (mut next, loaded) = reload(&game, &[root], |_| {});
    let (root, arm) = (loaded[0], next.children(loaded[0])[0]);
    assert_eq!(
        (next.own(root), next.own(root), next.own::<Health>(root)),
        (Some(Name::new("Ada")), Some(Attack(1)), None)
    );
    assert!(next.entity(root).contains::<Disabled>());
    assert_eq!(
        (next.outline(root), next.own(arm)),
        ("stump(hand) leg leg".to_owned(), Some(stats(8, 8.0)))
    );
    let hand = next.at(arm, "hand");
    assert_eq!(
        (next.seen::<Attack>(hand), next.own(root)),
        (None, Some(Aim(hand)))
    );
    logs::assert_quiet();
}

#[test]
fn parts_that_were_removed_moved_or_attached_come_back_in_their_order() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let [giver, taker] = [(); 2].map(|()| game.add(IsA(prefab)));
    let (hand, leg) = (game.at(giver, "arm/hand"), game.children(giver)[1]);
    game.despawn(leg);
    game.set(hand, ChildOf(taker));
    let (arm, pet) = (
        game.at(taker, "arm"),
        game.add((IsA(prefab), Name::new("pet"))),
    );
    game.entity_mut(taker).insert_children(1, &[pet]);
    let ring = game.child(arm, "ring", Health(1));
    game.child(ring, "stone", ());
    let (mut next, loaded) = reload(&game, &[giver, taker], |_| {});
    assert_eq!(next.outline(loaded[0]), "arm leg");
    assert_eq!(
        next.outline(loaded[1]),
        format!("arm(hand ring(stone)) pet({OUTLINE}) leg leg hand")
    );
    let hand = next.at(loaded[1], "hand");
    assert_eq!(
        (next.own(loaded[0]), next.seen(hand)),
        (Some(Aim(hand)), Some(Attack(5)))
    );
    assert_eq!(next.own(next.at(loaded[0], "leg")), Some(Health(7)));
}

#[test]
fn references_lead_to_the_loaded_entities_and_to_prefabs() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let roots = [
        game.add(IsA(prefab)),
        game.add(Aim(prefab)),
        game.add(IsA(prefab)),
        game.add(()),
    ];
    let (hand, gone) = (game.at(roots[2], "arm/hand"), game.add(()));
    game.despawn(gone);
    game.set(roots[0], Aim(hand));
    game.set(roots[2], Aim(roots[1]));
    game.set(roots[3], Aim(gone));
    let (next, loaded) = reload(&game, &roots, |_| {});
    let aims = Vec::from_iter(loaded.iter().map(|&it| next.own::<Aim>(it).unwrap().0));
    assert_eq!(
        aims,
        [
            next.at(loaded[2], "arm/hand"),
            prefab_named(&next, "Soldier"),
            loaded[1],
            Entity::PLACEHOLDER
        ]
    );
}

#[test]
fn roots_keep_their_order_though_one_is_below_another() {
    let mut game = Game::new();
    let [outer, last] = [1, 3].map(|health| game.add(Health(health)));
    let inner = game.add((Health(2), ChildOf(outer)));
    let (next, loaded) = reload(&game, &[inner, last, outer], |_| {});
    assert_eq!(
        Vec::from_iter(loaded.iter().map(|&it| next.own::<Health>(it).unwrap().0)),
        [2, 3, 1]
    );
    assert_eq!(next.parent(loaded[0]), Some(loaded[2]));
}

#[test]
fn a_plain_hierarchy_may_be_deeper_than_brackets_may() {
    let mut game = Game::new();
    let root = game.add(());
    (0..300).fold(root, |parent, health| {
        game.add((Health(health), ChildOf(parent)))
    });
    let (mut next, _) = reload(&game, &[root], |_| {});
    assert_eq!(
        next.query_filtered::<&Health, With<ChildOf>>()
            .iter(&next)
            .len(),
        300
    );
}

#[test]
fn mixins_and_folding_come_back() {
    fn prefabs(game: &mut Game) -> [Entity; 2] {
        let house = game.prefab((Name::new("House"), Folded, Transform::default()));
        game.child(house, "door", Transform::default());
        let street = game.prefab((Name::new("Street"), Folded));
        game.child(street, "a", IsA(house));
        game.child(street, "b", IsA(house));
        [
            street,
            game.prefab((Name::new("Brave"), Health(99), Speed(1))),
        ]
    }
    let mut game = Game::new();
    let (soldier, [street, brave]) = (soldier(&mut game), prefabs(&mut game));
    let roots = [
        game.add(IsA(street)),
        game.add((IsA(street), Unfolded)),
        game.add((IsA(soldier), Mixins(vec![brave]), stats(5, 3.0))),
    ];
    let house = game.at(roots[1], "b");
    game.entity_mut(house).unfold();
    let (next, loaded) = reload(&game, &roots, |game| _ = prefabs(game));
    assert_eq!(
        [next.outline(loaded[0]), next.outline(loaded[1])],
        ["", "a b(door)"]
    );
    assert_eq!(
        (
            next.own(loaded[2]),
            next.own(loaded[2]),
            next.own(loaded[2])
        ),
        (Some(Health(10)), Some(Speed(1)), Some(stats(5, 3.0)))
    );
    logs::assert_quiet();
}

#[test]
fn a_swarm_comes_back_with_its_data_and_its_components() {
    let mut game = Game::new();
    game.app.register_type::<Swarm<Stats>>();
    let prefab = soldier(&mut game);
    let (mut bare, mut full) = (Swarm::new(prefab), Swarm::new(prefab));
    bare.push(Transform::IDENTITY, ());
    full.extend((0..9).map(|x| (Transform::from_xyz(x as f32, 0.0, 0.0), stats(x, 1.0))));
    full.insert(4, Tint(Color::BLACK));
    let root = game.add((bare, full.clone()));
    let (next, loaded) = reload(&game, &[root], |game| {
        _ = game.app.register_type::<Swarm<Stats>>()
    });
    let swarm = next.get::<Swarm<Stats>>(loaded[0]).unwrap();
    assert_eq!(
        (swarm.prefab(), swarm.transforms(), swarm.data()),
        (
            prefab_named(&next, "Soldier"),
            full.transforms(),
            full.data()
        )
    );
    assert_eq!(
        [swarm.get(3), swarm.get(4)],
        [None, Some(&Tint(Color::BLACK))]
    );
    assert_eq!(next.get::<Swarm>(loaded[0]).unwrap().len(), 1);
}

#[test]
fn an_instance_is_ready_only_with_its_differences() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let root = game.add(IsA(prefab));
    let arm = game.at(root, "arm");
    game.despawn(arm);
    game.set(root, Health(0));
    let (next, loaded) = reload(&game, &[root], |game| {
        game.add_observer(
            |ready: On<InstanceReady>, parts: Query<&Children>, mut commands: Commands| {
                commands.spawn(Speed(parts.get(ready.entity).unwrap().len() as u32));
            },
        );
    });
    assert_eq!(next.outline(loaded[0]), "leg leg");
    assert_eq!(
        Vec::from_iter(next.iter_entities().filter_map(|it| it.get::<Speed>())),
        [&Speed(2)]
    );
}

#[test]
fn what_a_save_cannot_say_is_an_error_unless_its_type_is_left_out() {
    let mut game = Game::new();
    let (prefab, stranger) = (soldier(&mut game), game.add(Name::new("stranger")));
    let root = game.add((IsA(prefab), Speed(1), Aim(stranger), Health(0)));
    assert_says(
        game.instances_to_ron(&[root]).unwrap_err(),
        &["Speed", "not registered", "SaveSettings"],
    );
    game.insert_resource(SaveSettings::default().leave_out::<Speed>());
    assert_says(
        game.instances_to_ron(&[root]).unwrap_err(),
        &["Aim", "stranger", "not saved"],
    );
    game.insert_resource(
        SaveSettings::default()
            .leave_out::<Speed>()
            .leave_out::<Aim>()
            .leave_out::<Health>(),
    );
    let (next, loaded) = reload(&game, &[root], |_| {});
    assert_eq!(next.own(loaded[0]), Some(Health(10)));
}

#[test]
fn roots_that_cannot_be_saved_are_named() {
    let mut game = Game::new();
    let (prefab, nameless, gone) = (soldier(&mut game), game.prefab(()), game.add(()));
    let (root, other) = (game.add(IsA(prefab)), game.add(IsA(nameless)));
    game.despawn(gone);
    let refusal = |game: &Game, roots: &[Entity]| game.instances_to_ron(roots).unwrap_err();
    assert_says(refusal(&game, &[gone]), &["does not exist"]);
    assert_says(refusal(&game, &[prefab]), &["save_prefabs"]);
    assert_says(refusal(&game, &[root, root]), &["twice"]);
    assert_says(
        refusal(&game, &[root, game.at(root, "arm")]),
        &["arm", "is a part"],
    );
    assert_says(refusal(&game, &[other]), &["`Name`"]);
    soldier(&mut game);
    assert_says(
        refusal(&game, &[root]),
        &["several prefabs are named `Soldier`"],
    );
}

#[test]
fn nothing_that_the_renderer_lends_or_hands_down_is_saved() {
    use crate::instancing::{jointed_cube, with_crates};
    let (mut game, prefab) = with_crates(|_| {});
    let (body, jointed) = (game.at(prefab, "body"), jointed_cube(&mut game));
    game.set(body, jointed);
    game.set(prefab, (Name::new("Crate"), Folded));
    let root = game.add((
        IsA(prefab),
        Unfolded,
        bevy::mesh::MeshTag(3),
        Tint(Color::BLACK),
    ));
    (0..3).for_each(|_| game.update());
    let part = game.at(root, "body");
    assert!(game.entity(part).contains::<Mesh3d>());
    let text = game.instances_to_ron(&[root]).unwrap();
    assert!(
        text.contains("MeshTag(3)") && !text.contains("overrides"),
        "{text}"
    );

    let text = crate::prefab::copying::save(&game, &[root]);
    assert_eq!(
        ["Mesh3d\"", "MeshMaterial3d", "MeshTag\"", "Aabb"]
            .map(|it| text.matches(&format!("::{it}")).count()),
        [0, 0, 1, 0],
        "{text}"
    );
    let explanation = game.explain(part);
    assert!(
        explanation.contains("Mesh3d: shared from")
            && explanation.contains("MeshTag: worked out for it"),
        "{explanation}"
    );
}

#[test]
fn many_changed_parts_come_back_in_a_street_that_has_been_folded_since() {
    fn street(game: &mut Game) -> [Entity; 2] {
        let house = game.prefab((Name::new("House"), Transform::default()));
        for name in ["door", "roof"] {
            game.child(house, name, Transform::default());
        }
        let street = game.prefab((Name::new("Street"), Transform::default()));
        for name in ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"] {
            game.child(street, name, IsA(house));
        }
        [street, house]
    }
    const DOORS: [(&str, u32); 4] = [("a/door", 1), ("c/door", 2), ("d/door", 3), ("j/door", 4)];
    let mut game = Game::new();
    let [prefab, _] = street(&mut game);
    let root = game.add(IsA(prefab));
    for (path, health) in DOORS {
        let door = game.at(root, path);
        game.set(door, Health(health));
    }
    for path in ["d/roof", "e/roof", "f/roof"] {
        let roof = game.at(root, path);
        game.child(roof, "nest", Transform::default());
    }
    let text = game.instances_to_ron(&[root]).unwrap();

    let mut next = next_run();
    for prefab in street(&mut next) {
        next.set(prefab, Folded);
    }
    let loaded = next.instances_from_ron(&text).unwrap()[0];
    next.update();
    assert_eq!(
        next.outline(loaded),
        "a(door) c(door) d(door roof(nest)) e(roof(nest)) f(roof(nest)) j(door)"
    );
    for (path, health) in DOORS {
        assert_eq!(next.own(next.at(loaded, path)), Some(Health(health)));
    }
    logs::assert_quiet();
}
