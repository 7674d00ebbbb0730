//! The differences between an instance and its prefab, as tools read and settle them.

use bevy::prelude::*;
use bevy_lineage::{
    diagnostics::{Difference, DifferenceError, Part, Provenance},
    prelude::*,
};

use crate::{files::project::Aim, fixture::*, logs};

const RED: Tint = Tint(Color::srgb(1.0, 0.0, 0.0));

struct Camp {
    game: Game,
    /// A variant of a soldier, with the tool that it may be given.
    captain: Entity,
    axe: Entity,
    first: Entity,
    second: Entity,
}

fn camp(folds: bool) -> Camp {
    let mut game = Game::new();
    let place = (Transform::from_xyz(1.0, 0.0, 0.0), Visibility::default());
    let soldier = game.prefab((Name::new("Soldier"), place, Health(10), Attack(1), Speed(1)));
    let arm = game.child(soldier, "arm", place);
    game.child(arm, "hand", place);
    game.child(soldier, "pouch", (place, Health(2)));
    let axe = game.prefab((Name::new("Axe"), place));
    let captain = game.prefab((Name::new("Captain"), IsA(soldier)));
    if folds {
        game.set(captain, Folded);
    }
    let [first, second] = [(); 2].map(|()| game.add((IsA(captain), Name::new("someone"))));
    game.update();
    Camp {
        game,
        captain,
        axe,
        first,
        second,
    }
}

fn describe(game: &Game, root: Entity) -> Vec<String> {
    let line = |it: &Difference| format!("{}: {}", it.part.path(game), it.describe(game));
    game.differences(root).iter().map(line).collect()
}

type Edit = fn(&mut Game, Entity, Entity);

const EDITS: [(Edit, &str); 13] = [
    (
        |game, it, _| game.get_mut::<Transform>(it).unwrap().scale.x = 2.0,
        ": Transform.scale",
    ),
    (|game, it, _| game.set(it, Health(3)), ": Health"),
    (|game, it, _| game.set(it, Attack(3)), ": Attack"),
    (|game, it, _| game.set(it, Speed(3)), ": Speed"),
    (|game, it, _| game.set(it, RED), ": Tint"),
    (|game, it, _| game.unset::<Health>(it), ": without Health"),
    (
        |game, it, _| {
            _ = game
                .entity_mut(it)
                .insert_at("arm/hand", Transform::IDENTITY)
        },
        "arm/hand: Transform.translation",
    ),
    (
        |game, it, _| _ = game.entity_mut(it).insert_at("arm/hand", RED),
        "arm/hand: Tint",
    ),
    (
        |game, it, _| _ = game.entity_mut(it).insert_at("arm/hand", Health(1)),
        "arm/hand: Health",
    ),
    (
        |game, it, _| _ = game.entity_mut(it).insert_at("pouch", Health(1)),
        "pouch: Health",
    ),
    (
        |game, it, axe| _ = game.entity_mut(it).attach_at("arm/hand", axe),
        "arm/hand: /Axe is attached",
    ),
    (
        |game, it, _| _ = game.entity_mut(it).insert_at("**", RED),
        ": Tint on every part",
    ),
    (
        |game, it, _| {
            let pouch = game.at(it, "pouch");
            game.despawn(pouch);
        },
        ": without the part /Captain/pouch",
    ),
];

/// All that the edits can change.
fn state(game: &Game, root: Entity) -> String {
    let at = |path| {
        let values = (
            game.get_at::<Transform>(root, path),
            game.get_at::<Tint>(root, path),
        );
        format!(
            "{:?} {:?} {:?}",
            values,
            game.get_at::<Health>(root, path),
            game.attached_at(root, path)
        )
    };
    let own = (game.get_shared::<Attack>(root), game.get::<Speed>(root));
    format!("{:?} {own:?}", ["", "arm", "arm/hand", "pouch"].map(at))
}

#[test]
fn each_difference_is_listed_and_can_be_reverted() {
    for (folds, (edit, line)) in [false, true]
        .into_iter()
        .flat_map(|it| EDITS.map(|edit| (it, edit)))
    {
        let Camp {
            mut game,
            axe,
            first,
            second,
            ..
        } = camp(folds);
        assert_eq!(describe(&game, first), [""; 0]);
        edit(&mut game, first, axe);
        game.update();
        assert_eq!(describe(&game, first), [line], "{folds}");
        let difference = game.differences(first).remove(0);
        assert_eq!(game.revert_difference(&difference), Ok(()), "{line}");
        assert_eq!(describe(&game, first), [""; 0], "{line} {folds}");
        assert_eq!(state(&game, first), state(&game, second), "{line}");
        assert_eq!(game.outline(first), game.outline(second), "{line}");
        assert_eq!(
            game.revert_difference(&difference),
            Err(DifferenceError::Gone)
        );
        logs::assert_quiet();
    }
}

#[test]
fn an_applied_difference_reaches_the_other_instances_and_not_the_base() {
    for (folds, (edit, line)) in [false, true]
        .into_iter()
        .flat_map(|it| EDITS.map(|edit| (it, edit)))
    {
        let Camp {
            mut game,
            captain,
            axe,
            first,
            second,
        } = camp(folds);
        let soldier = game.own::<IsA>(captain).unwrap();
        let soldier = game.add(soldier);
        let before = state(&game, soldier);
        edit(&mut game, first, axe);
        let (edited, difference) = (state(&game, first), game.differences(first).remove(0));
        assert_eq!(game.apply_difference(&difference), Ok(()), "{line}");
        game.update();
        assert_eq!(describe(&game, first), [""; 0], "{line} {folds}");
        assert_eq!(
            [first, second].map(|it| state(&game, it)),
            [edited.clone(), edited],
            "{line} {folds}"
        );
        assert_eq!(state(&game, soldier), before);
        logs::assert_quiet();
    }
}

#[test]
fn one_field_is_settled_and_the_others_stay() {
    let Camp {
        mut game,
        first,
        second,
        ..
    } = camp(true);
    let own = Transform::from_xyz(5.0, 0.0, 0.0).with_scale(Vec3::splat(2.0));
    game.entity_mut(first).insert_at("arm", own);
    let scale = game.differences(first).remove(1);
    game.apply_difference(&scale).unwrap();
    assert_eq!(describe(&game, first), ["arm: Transform.translation"]);
    assert_eq!(
        game.get_at(second, "arm"),
        Some(&own.with_translation(Vec3::X))
    );
    assert_eq!(game.outline(first), "pouch");
}

#[test]
fn a_variant_differs_from_its_base_in_the_same_way() {
    let Camp {
        mut game,
        captain,
        first,
        ..
    } = camp(false);
    assert_eq!(describe(&game, captain), [""; 0]);
    game.entity_mut(captain).insert_at("pouch", Health(9));
    game.refresh_instances(captain);
    assert_eq!(describe(&game, captain), ["pouch: Health"]);
    let difference = game.differences(captain).remove(0);
    game.revert_difference(&difference).unwrap();
    assert_eq!(game.get_at(first, "pouch"), Some(&Health(2)));
}

#[test]
fn what_involves_another_entity_is_not_applied() {
    let Camp {
        mut game,
        first,
        second,
        ..
    } = camp(true);
    game.set(first, Aim(second));
    game.child(first, "flag", ());
    for difference in game.differences(first) {
        assert_eq!(
            game.apply_difference(&difference),
            Err(DifferenceError::OnlyForInstance)
        );
    }
    assert_eq!(
        describe(&game, first),
        [": Aim", ": has the child /someone/flag"]
    );
}

#[test]
fn a_part_stays_the_same_while_it_unfolds_and_tells_where_its_values_come_from() {
    let Camp {
        mut game,
        captain,
        first,
        ..
    } = camp(true);
    let hand = Part::at(&game, first, "**/hand").unwrap();
    assert_eq!(
        Part::of(&game, first).children(&game)[0].children(&game),
        std::slice::from_ref(&hand)
    );
    assert_eq!(
        (
            hand.entity(&game),
            hand.transform(&game).unwrap().translation().x
        ),
        (None, 3.0)
    );
    let stated = game.at(game.own::<IsA>(captain).unwrap().0, "arm/hand");
    let source = |game: &Game| {
        game.values_of(&hand)
            .iter()
            .find(|it| it.name == "Transform")
            .unwrap()
            .provenance
    };
    assert_eq!(source(&game), Provenance::Shared(stated));
    assert!(hand.insert(&mut game, Box::new(Transform::IDENTITY)));
    assert_eq!(
        (source(&game), hand.entity(&game)),
        (Provenance::Overrides(stated), None)
    );

    game.entity_mut(first).unfold();
    assert_eq!(Part::of(&game, game.at(first, "arm/hand")), hand);
    assert_eq!(source(&game), Provenance::Overrides(stated));
    game.despawn(first);
    assert!(!hand.insert(&mut game, Box::new(RED)) && game.values_of(&hand).is_empty());
}

#[test]
fn an_entity_that_only_reflection_shows_is_not_applied() {
    let Camp {
        mut game,
        first,
        second,
        ..
    } = camp(false);
    game.set(first, crate::regions::Home(second));
    let difference = game.differences(first).remove(0);
    assert_eq!(
        game.apply_difference(&difference),
        Err(DifferenceError::OnlyForInstance)
    );
}

#[test]
fn a_settled_attachment_follows_the_prefab() {
    for folds in [false, true] {
        let Camp {
            mut game,
            axe,
            first,
            second,
            ..
        } = camp(folds);
        let mut settle = |edit: Edit, applies| {
            edit(&mut game, first, axe);
            let difference = game.differences(first).remove(0);
            let outcome = if applies {
                game.apply_difference(&difference)
            } else {
                game.revert_difference(&difference)
            };
            assert_eq!(outcome, Ok(()));
            assert_eq!(game.outline(first), game.outline(second), "{folds}");
            assert_eq!(
                game.instances_to_ron(&[first]).unwrap(),
                game.instances_to_ron(&[second]).unwrap()
            );
            game.attached_at(first, "arm/hand")
        };
        let detach: Edit = |game, it, _| _ = game.entity_mut(it).detach_at("arm/hand");
        assert_eq!(
            settle(
                |game, it, axe| _ = game.entity_mut(it).attach_at("arm/hand", axe),
                true
            ),
            Some(axe)
        );
        assert_eq!(
            (settle(detach, false), settle(detach, true)),
            (Some(axe), None)
        );
    }
}

#[test]
fn an_opt_out_is_one_difference() {
    let Camp {
        mut game, first, ..
    } = camp(false);
    game.set(first, OptOut::<Attack>::default());
    assert_eq!(describe(&game, first), [": without Attack"]);
}

#[test]
fn what_bevy_works_out_is_no_difference() {
    let mut project = crate::files::project::Project::full();
    let prefab = project.prefab((Transform::default(), Visibility::default()));
    project.child(prefab, "lamp", PointLight::default());
    project.child(prefab, "eye", Camera3d::default());
    let instance = project.add(IsA(prefab));
    (0..3).for_each(|_| project.update());
    assert_eq!(describe(&project, instance), [""; 0]);
}

#[test]
fn a_path_means_the_same_namesake_whether_it_is_folded_or_not() {
    let mut game = Game::new();
    let cake = game.prefab((Folded, Transform::default()));
    for x in [1.0, 2.0] {
        game.child(cake, "slice", Transform::from_xyz(x, 0.0, 0.0));
    }
    for cake in [game.add(IsA(cake)), game.add((IsA(cake), Unfolded))] {
        assert_eq!(
            game.get_at::<Transform>(cake, "**/slice")
                .unwrap()
                .translation
                .x,
            2.0
        );
    }
}

#[test]
fn a_folded_part_lists_nothing_that_is_worked_out_for_its_prefab() {
    let mut project = crate::files::project::Project::full();
    let place = (Transform::default(), Visibility::default());
    let house = project.prefab((Folded, place));
    project.child(house, "roof", place);
    let house = project.add(IsA(house));
    project.update();
    let roof = Part::at(&project, house, "roof").unwrap();
    let names = Vec::from_iter(project.values_of(&roof).into_iter().map(|it| it.name));
    assert_eq!(names, ["Name", "Transform", "Visibility"]);
}

#[test]
fn a_component_with_the_name_of_one_of_ours_is_listed() {
    #[derive(Component, Reflect)]
    #[reflect(Component)]
    struct Directives;

    let mut game = Game::new();
    game.resource::<AppTypeRegistry>()
        .write()
        .register::<Directives>();
    let prefab = game.prefab(());
    let soldier = game.add((IsA(prefab), Directives));
    let values = game.values_of(&Part::of(&game, soldier));
    assert!(values.iter().any(|it| it.name == "Directives"));
}

#[test]
fn the_changes_in_an_attachment_are_listed_and_keep_it_from_being_applied() {
    for folds in [false, true] {
        let Camp {
            mut game,
            axe,
            first,
            second,
            ..
        } = camp(folds);
        game.child(axe, "blade", Transform::default());
        (game.entity_mut(first).attach_at("arm/hand", axe)).insert_at("**/blade", Health(1));
        assert_eq!(
            describe(&game, first),
            ["arm/hand: /Axe is attached", "blade: Health"]
        );
        let [attached, blade] = game.differences(first).try_into().unwrap();
        assert_eq!(
            game.apply_difference(&attached),
            Err(DifferenceError::AttachmentDiffers)
        );
        assert_eq!(
            [&blade, &attached].map(|it| game.apply_difference(it)),
            [Ok(()); 2]
        );
        assert_eq!(
            [first, second].map(|it| game.get_at(it, "**/blade")),
            [Some(&Health(1)); 2]
        );
    }
}

#[test]
fn a_part_keeps_its_own_value_when_that_of_every_part_is_settled() {
    const WHITE: Tint = Tint(Color::WHITE);
    for (folds, applies) in [false, true]
        .into_iter()
        .flat_map(|it| [(it, false), (it, true)])
    {
        let Camp {
            mut game,
            first,
            second,
            ..
        } = camp(folds);
        (game.entity_mut(first).insert_at("**", RED))
            .insert_at("arm/hand", WHITE)
            .revert_at::<Tint>("pouch");
        assert_eq!(describe(&game, first)[0], ": Tint on every part");
        assert_eq!(describe(&game, first)[1..], ["arm/hand: Tint"], "{folds}");
        let every_part = game.differences(first).remove(0);
        let outcome = match applies {
            true => game.apply_difference(&every_part),
            false => game.revert_difference(&every_part),
        };
        assert_eq!(outcome, Ok(()));
        let tints = |root| ["arm", "arm/hand", "pouch"].map(|it| game.get_at(root, it).copied());
        let usual = applies.then_some(RED);
        assert_eq!(tints(first), [usual, Some(WHITE), None], "{folds}");
        assert_eq!(tints(second), [usual; 3], "{folds}");
    }
}

#[test]
fn a_change_that_waits_for_a_preview_to_be_built_is_no_difference() {
    let Camp {
        mut game, captain, ..
    } = camp(true);
    let ghost = game.add((IsA(captain), Preview));
    let before = describe(&game, ghost);
    game.entity_mut(ghost).insert_at("arm", Health(1));
    assert_eq!(describe(&game, ghost), before);
}

#[test]
fn what_holds_for_the_members_of_a_swarm_is_listed_and_settled() {
    let Camp {
        mut game,
        captain,
        first,
        ..
    } = camp(true);
    let swarm = game.add(Swarm::<()>::new(captain));
    (game.entity_mut(swarm).insert_at("**", RED)).insert_at("arm", Visibility::Hidden);
    assert_eq!(
        describe(&game, swarm),
        [": Tint on every part", "arm: Visibility"]
    );
    assert!(game.explain(swarm).contains("is a swarm of /Captain"));
    let [tint, hidden] = game.differences(swarm).try_into().unwrap();
    assert_eq!(
        [
            game.revert_difference(&tint),
            game.apply_difference(&hidden)
        ],
        [Ok(()); 2]
    );
    assert_eq!(describe(&game, swarm), [""; 0]);
    assert_eq!(game.get_at(first, "arm"), Some(&Visibility::Hidden));
}
