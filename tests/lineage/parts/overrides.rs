//! `insert_at` and `revert_at`.

use super::*;
use crate::fixture::Note;

#[test]
fn a_look_is_one_instances_own_and_takes_no_entity() {
    either_way(|town, guard| {
        let other = town.spawn_guard();
        town.set(other, at(50.0, 0.0));
        let soot = town.soot.clone();
        town.entity_mut(guard)
            .insert_at("**/hat", Visibility::Hidden)
            .insert_at("arm/hand", (RED, soot.clone(), at(3.0, 0.0)));
        town.assert_entities(guard, "");
        assert_eq!(
            [guard, other].map(|it| town.tint(it, "**/hand")),
            [Some(RED), None]
        );
        assert_eq!(town.get_at(guard, "arm/hand"), Some(&soot));
        assert_eq!(town.get_at(other, "arm/hand"), Some(&town.cube.1));
        assert!(town.is_solid(4.0, 0.0) && !town.is_solid(2.0, 0.0));
        assert!(town.is_solid(52.0, 0.0) && town.is_solid(50.0, 3.0));
    });
}

#[test]
fn a_mesh_goes_on_a_part_that_had_none() {
    either_way(|town, guard| {
        let cube = town.cube.clone();
        let bottom = |town: &mut Town| {
            town.update();
            town.run(move |search: InstanceSearch| search.bounds(guard).unwrap().min.y)
        };
        town.entity_mut(guard)
            .insert_at("head", (cube, at(0.0, -9.0)));
        assert_eq!(bottom(town), -9.5);
        town.entity_mut(guard).revert_at::<Mesh3d>("head");
        assert_eq!(bottom(town), -8.5);
        town.assert_entities(guard, "");
    });
}

#[test]
fn any_other_component_makes_that_part_an_entity_until_it_is_reverted() {
    either_way(|town, guard| {
        let other = town.spawn_guard();
        town.entity_mut(guard)
            .insert_at("**/hand", RED)
            .insert_at("**/hand", Health(3));
        town.assert_entities(guard, "arm(hand)");
        town.assert_entities(other, "");
        let hand = town.at(guard, "arm/hand");
        assert_eq!(
            (town.own(hand), town.own(hand)),
            (Some(Health(3)), Some(RED))
        );
        town.entity_mut(guard).revert_at::<Health>("**/hand");
        town.assert_entities(guard, "");
        assert_eq!(town.get_at::<Health>(guard, "**/hand"), None);
        assert_eq!(town.tint(guard, "**/hand"), Some(RED));
    });
}

#[test]
fn two_stars_are_every_part_and_a_later_change_of_one_wins() {
    either_way(|town, guard| {
        let soot = town.soot.clone();
        town.entity_mut(guard)
            .insert_at("**/hat", BLUE)
            .insert_at("**", (soot.clone(), RED))
            .insert_at("arm", BLUE);
        let paths = ["arm", "arm/hand", "head/hat"];
        assert_eq!(
            paths.map(|it| town.tint(guard, it)),
            [BLUE, RED, RED].map(Some)
        );
        assert_eq!(
            paths.map(|it| town.get_at(guard, it)),
            [None, Some(&soot), Some(&soot)]
        );
        town.assert_entities(guard, "");
        town.entity_mut(guard)
            .revert_at::<Tint>("**")
            .revert_at::<Paint>("**/hat");
        assert_eq!(paths.map(|it| town.tint(guard, it)), [None; 3]);
        assert_eq!(
            paths.map(|it| town.get_at(guard, it)),
            [None, Some(&soot), Some(&town.cube.1)]
        );
    });
}

#[test]
fn two_stars_at_the_end_are_every_part_below() {
    either_way(|town, guard| {
        let (soot, paths) = (town.soot.clone(), ["arm", "arm/hand", "head/hat"]);
        town.entity_mut(guard)
            .insert_at("arm/**", RED)
            .insert_at("**/hat/**", soot.clone());
        assert_eq!(
            paths.map(|it| town.tint(guard, it)),
            [None, Some(RED), None]
        );
        assert_eq!(
            paths.map(|it| town.get_at(guard, it)),
            [None, Some(&town.cube.1), Some(&soot)]
        );
        town.assert_entities(guard, "");
        town.entity_mut(guard)
            .insert_at("arm", BLUE)
            .revert_at::<Tint>("arm/**")
            .revert_at::<Paint>("head/**");
        assert_eq!(
            paths.map(|it| town.tint(guard, it)),
            [Some(BLUE), None, None]
        );
        assert_eq!(town.get_at(guard, "**/hat"), Some(&town.cube.1));
        town.entity_mut(guard).insert_at("head/**", Health(1));
        town.assert_entities(guard, "head(hat)");
        assert_eq!(town.query::<&Health>().iter(town).count(), 1);
    });
}

#[test]
fn every_part_gets_a_component_that_needs_entities() {
    either_way(|town, guard| {
        town.entity_mut(guard).insert_at("**", Health(7));
        assert_eq!(town.outline(guard), WHOLE);
        assert_eq!(town.query::<&Health>().iter(town).count(), 4);
    });
}

#[test]
fn a_part_that_the_prefab_gains_is_among_every_part() {
    either_way(|town, guard| {
        town.entity_mut(guard).insert_at("**", RED);
        let prefab = town.guard;
        town.child(prefab, "tail", at(0.0, -1.0));
        town.refresh_instances(prefab);
        assert_eq!(town.tint(guard, "tail"), Some(RED));
    });
}

#[test]
fn a_path_that_names_nothing_suggests_the_nearest_name() {
    either_way(|town, guard| {
        for path in ["head/hatt", "**/hatt"] {
            town.entity_mut(guard).insert_at(path, RED);
            logs::assert_error(&["hatt", "`hat`"]);
        }
        town.entity_mut(guard).insert_at("hed", Health(1));
        logs::assert_error(&["hed", "`head`"]);
        town.assert_entities(guard, "");
    });
}

#[test]
fn overrides_survive_a_refresh_a_rebase_and_a_clone() {
    either_way(|town, guard| {
        town.entity_mut(guard)
            .insert_at("**/hat", RED)
            .insert_at("**/hand", Health(3));
        let check = |town: &Town, guard| {
            assert_eq!(town.tint(guard, "**/hat"), Some(RED));
            assert_eq!(town.get_at(guard, "**/hand"), Some(&Health(3)));
            town.assert_entities(guard, "arm(hand)");
        };
        let prefab = town.guard;
        town.child(prefab, "tail", at(0.0, -1.0));
        town.refresh_instances(prefab);
        check(town, guard);
        let variant = town.prefab(IsA(prefab));
        town.set(guard, IsA(variant));
        check(town, guard);
        let clone =
            (town.entity_mut(guard)).clone_and_spawn_with_opt_out(|it| _ = it.linked_cloning(true));
        town.update();
        check(town, clone);
        town.entity_mut(clone).insert_at("**/hat", BLUE);
        check(town, guard);
    });
}

#[test]
fn a_rebase_to_a_stranger_keeps_the_overrides_of_parts_with_the_same_names() {
    either_way(|town, guard| {
        town.entity_mut(guard)
            .insert_at("head/hat", RED)
            .insert_at("arm", BLUE);
        let stranger = town.prefab((Folded, at(0.0, 0.0)));
        let head = town.child(stranger, "head", at(0.0, 5.0));
        town.child(head, "hat", at(0.0, 1.0));
        town.set(guard, IsA(stranger));
        assert_eq!(town.tint(guard, "head/hat"), Some(RED));
    });
}

#[test]
fn unfolding_makes_components_of_overrides_and_folding_takes_them_back() {
    let mut town = Town::new(true);
    let guard = town.spawn_guard();
    town.entity_mut(guard).insert_at("**/hat", RED).unfold();
    let [hat, hand] = ["head/hat", "arm/hand"].map(|it| town.at(guard, it));
    assert_eq!(town.own(hat), Some(RED));
    town.set(hat, BLUE);
    town.get_mut::<Transform>(hand).unwrap().translation.x = 4.0;
    town.entity_mut(guard).fold();
    assert_eq!(town.outline(guard), "");
    assert_eq!(town.tint(guard, "**/hat"), Some(BLUE));
    town.assert_place(guard, "**/hand", [5.0, 0.0]);
    logs::assert_quiet();
}

#[test]
fn a_folded_part_of_a_nested_prefab_is_overridden_too() {
    either_way(|town, _| {
        let (fort, prefab) = (town.prefab(at(0.0, 0.0)), town.guard);
        town.child(fort, "left", (IsA(prefab), at(10.0, 0.0)));
        town.child(fort, "right", (IsA(prefab), at(20.0, 0.0)));
        let folded = town.prefab((IsA(fort), Folded));
        for (base, outline) in [(fort, "left right"), (folded, "")] {
            let instance = town.add(IsA(base));
            town.entity_mut(instance)
                .insert_at("right/**/hat", at(0.0, 5.0));
            town.assert_entities(instance, outline);
            assert!(
                town.is_solid(10.0, 3.0) && town.is_solid(20.0, 7.0) && !town.is_solid(20.0, 3.0)
            );
            town.despawn(instance);
        }
    });
}

#[test]
fn an_event_tells_of_new_parts_once_they_have_their_overrides() {
    #[derive(Resource, Default)]
    struct Told(Vec<String>);
    let mut town = Town::new(true);
    town.init_resource::<Told>();
    town.add_observer(
        |event: On<PartsAdded>, all: Query<(&Name, Has<Tint>)>, mut told: ResMut<Told>| {
            let each = all
                .iter_many(&event.parts)
                .map(|(name, is_tinted)| format!("{name}{}", if is_tinted { "*" } else { "" }));
            told.0.push(Vec::from_iter(each).join(" "));
        },
    );
    let (guard, prefab) = (town.spawn_guard(), town.guard);
    town.entity_mut(guard)
        .insert_at("**/hat", RED)
        .insert_at("arm", Note(1))
        .unfold();
    town.child(prefab, "tail", at(0.0, 0.0));
    town.refresh_instances(prefab);
    let variant = town.prefab(IsA(prefab));
    town.child(variant, "plume", at(0.0, 0.0));
    town.set(guard, IsA(variant));
    town.update();
    let mut told = town.resource::<Told>().0.clone();
    let mut unfolded = Vec::from_iter(told[1].split(' ').map(str::to_owned));
    unfolded.sort();
    told[1] = unfolded.join(" ");
    assert_eq!(told, ["arm", "hand hat* head", "tail", "plume"]);
}

#[test]
fn commands_change_an_instance_that_they_have_just_spawned() {
    either_way(|town, _| {
        let (prefab, axe) = (town.guard, town.axe);
        let guard = town.run(move |mut commands: Commands| {
            let mut guard = commands.spawn(IsA(prefab));
            guard
                .insert_at("**/hat", RED)
                .attach_at("**/hand", axe)
                .id()
        });
        assert_eq!(town.tint(guard, "**/hat"), Some(RED));
        assert_eq!(town.attached_at(guard, "**/hand"), Some(axe));
    });
}

#[test]
fn on_a_variant_it_changes_the_prefab_and_not_its_base() {
    either_way(|town, guard| {
        let prefab = town.guard;
        let variant = town.prefab(IsA(prefab));
        town.entity_mut(variant)
            .insert_at("**", BLUE)
            .insert_at("**/hat", RED);
        let instance = town.add(IsA(variant));
        assert_eq!(
            ["**/hat", "arm"].map(|it| town.tint(instance, it)),
            [Some(RED), Some(BLUE)]
        );
        assert_eq!(town.tint(guard, "**/hat"), None);
    });
}

#[test]
fn a_swarm_has_overrides_for_all_its_members_and_a_promoted_one_keeps_them() {
    either_way(|town, guard| {
        town.despawn(guard);
        let (mut members, axe) = (Swarm::<()>::new(town.guard), town.axe);
        members.push(at(10.0, 0.0), ());
        members.push(at(20.0, 0.0), ());
        let swarm = town.add(members);
        town.entity_mut(swarm)
            .insert_at("**", RED)
            .insert_at("**/hat", at(0.0, 5.0))
            .attach_at("**/hand", axe);
        let promoted = town.run(|mut swarm: Single<&mut Swarm>, mut commands: Commands| {
            swarm.promote(0, &mut commands).unwrap().0
        });
        assert_eq!(town.tint(promoted, "arm"), Some(RED));
        for x in [10.0, 20.0] {
            let points = [[x, 7.0], [x, 3.0], [x + 2.0, -2.0]];
            assert_eq!(
                points.map(|[x, y]| town.is_solid(x, y)),
                [true, false, true],
                "{x}"
            );
        }
        town.entity_mut(swarm).insert_at("arm", Health(1));
        logs::assert_error(&["swarm", "cannot be entities"]);
    });
}

#[test]
fn a_disabled_instance_gets_disabled_parts() {
    either_way(|town, guard| {
        let torch = town.torch;
        town.entity_mut(guard)
            .disable_tree()
            .insert_at("**/hat", Health(1))
            .attach_at("**/hand", torch);
        assert_eq!(town.query::<&Health>().iter(town).count(), 0);
        town.entity_mut(guard).enable_tree();
        assert_eq!(town.query::<&Health>().iter(town).count(), 2);
    });
}

#[test]
fn explain_lists_overrides_and_attachments() {
    let mut town = Town::new(true);
    let (guard, axe) = (town.spawn_guard(), town.axe);
    town.entity_mut(guard)
        .insert_at("**/hat", RED)
        .attach_at("**/hand", axe);
    let (text, lines) = (
        town.explain(guard),
        "overrides:\n  \"head/hat\": Tint\n  \"arm/hand\": /Axe is attached",
    );
    assert!(text.contains(lines), "{text}");
}

#[test]
fn what_is_for_every_part_below_one_survives_folding() {
    let mut town = Town::new(true);
    let guard = town.spawn_guard();
    town.entity_mut(guard)
        .unfold()
        .insert_at("head/**", RED)
        .fold();
    assert_eq!(
        (town.outline(guard), town.tint(guard, "**/hat")),
        (String::new(), Some(RED))
    );
    town.entity_mut(guard)
        .insert_at("**/hand", Health(1))
        .insert_at("arm/**", BLUE)
        .revert_at::<Health>("**/hand");
    assert_eq!(
        (town.outline(guard), town.tint(guard, "**/hand")),
        (String::new(), Some(BLUE))
    );
    logs::assert_quiet();
}

#[test]
fn a_part_that_has_been_reverted_folds() {
    let mut town = Town::new(true);
    let guard = town.spawn_guard();
    town.entity_mut(guard)
        .unfold()
        .insert_at("**/hat", Visibility::Hidden)
        .revert_at::<Visibility>("**/hat")
        .fold();
    assert_eq!(town.outline(guard), "");
    logs::assert_quiet();
}

#[test]
fn the_parts_below_one_go_without_what_every_part_has() {
    either_way(|town, guard| {
        town.entity_mut(guard)
            .insert_at("**", RED)
            .revert_at::<Tint>("arm/**");
        let prefab = town.guard;
        town.refresh_instances(prefab);
        assert_eq!(
            ["arm", "**/hand", "**/hat"].map(|it| town.tint(guard, it)),
            [Some(RED), None, Some(RED)]
        );
    });
}

#[test]
fn a_part_of_a_long_name_suggests_that_name() {
    either_way(|town, _| {
        let prefab = town.guard;
        for name in ["a", "b", "c", "d", "chest", "Knight_Helmet"] {
            town.child(prefab, name, at(0.0, 0.0));
        }
        let guard = town.spawn_guard();
        town.entity_mut(guard).insert_at("**/Helmet", RED);
        logs::assert_error(&["`Knight_Helmet`"]);
    });
}
