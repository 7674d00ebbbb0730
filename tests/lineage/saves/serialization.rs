//! Saves through Bevy's world serialization, loaded into another app.

use bevy::{prelude::*, world_serialization::DynamicWorldBuilder};
use bevy_lineage::{hierarchy::internal::subtree, prelude::*};

use super::{
    files::{one_of_each, project},
    *,
};
use crate::{
    logs,
    prefab::copying::{load, save},
};

#[test]
fn namesakes_from_two_files_are_told_apart_and_their_files_are_loaded() {
    let mut first = project();
    let roots = one_of_each(&mut first);
    let mut next = project();
    let entities = load(&mut next, &save(&first, &roots));
    let roots = roots.map(|it| entities[&it]);
    next.until(|it| roots.iter().all(|&root| it.announcements(root) > 0));
    (0..40).for_each(|_| next.update());
    assert_eq!(
        roots.map(|it| next.seen(it)),
        [Some(Attack(1)), Some(Attack(2))]
    );
    logs::assert_quiet();
}

/// In the form that 0.1.0 writes, with a mesh and a material that were lent and had no path.
const OLD_SAVE: &str = include_str!("bevy_0_1.ron");

fn loaded_root(game: &mut Game) -> Entity {
    game.query_filtered::<Entity, With<InstanceRoot>>()
        .single(game)
        .unwrap()
}

#[test]
fn a_save_of_0_1_loads_without_what_was_lent_and_follows_its_prefab() {
    let mut next = project();
    next.write("red.prefab.ron", r#"(prefabs: { "Soldier": (components: [Instanced, Health(5), Mesh3d(Cuboid), MeshMaterial3d(StandardMaterial)], parts: [(name: "arm")]) })"#);
    let handle = next.load("red.prefab.ron#Soldier");
    let prefab = next.outcome(&handle).unwrap();
    load(&mut next, OLD_SAVE);
    let root = loaded_root(&mut next);
    assert_eq!(
        (
            next.outline(root),
            next.own::<Mesh3d>(root),
            next.seen::<Mesh3d>(root)
        ),
        ("arm".to_owned(), None, next.own(prefab))
    );
    assert!(next.own::<MeshMaterial3d<StandardMaterial>>(root).is_none());
    next.set(prefab, Health(6));
    next.refresh_instances(prefab);
    assert_eq!(next.own(root), Some(Health(6)));
    logs::assert_quiet();
}

#[test]
fn a_name_that_two_prefabs_have_is_an_error_that_names_both() {
    let mut next = project();
    let handles = ["red", "blue"].map(|team| next.load(&format!("{team}.prefab.ron#Soldier")));
    handles.iter().for_each(|it| _ = next.outcome(it).unwrap());
    load(&mut next, OLD_SAVE);
    logs::assert_error(&["red.prefab.ron#Soldier", "blue.prefab.ron#Soldier"]);
    let root = loaded_root(&mut next);
    assert_eq!(next.get_shared::<Attack>(root), None);
}

#[test]
fn components_and_mixins_that_name_prefabs_find_them_again() {
    fn prefabs(game: &mut Game) -> [Entity; 4] {
        let [bullet, rocket] = ["Bullet", "Rocket"].map(|name| game.prefab(Name::new(name)));
        let (soldier, brave) = (
            soldier(game),
            game.prefab((Name::new("Brave"), Loot(vec![1]))),
        );
        let arm = game.at(soldier, "arm");
        game.set(arm, Aim(bullet));
        [soldier, brave, bullet, rocket]
    }
    let (mut game, mut next) = (Game::new(), next_run());
    let ([soldier, brave, _, rocket], [.., bullet, next_rocket]) =
        (prefabs(&mut game), prefabs(&mut next));
    let root = game.add((IsA(soldier), Mixins(vec![brave]), Aim(rocket)));
    let root = load(&mut next, &save(&game, &[root]))[&root];
    assert_eq!(
        [next.own(root), next.own(next.at(root, "arm"))],
        [Some(Aim(next_rocket)), Some(Aim(bullet))]
    );
    assert_eq!(next.seen(root), Some(Loot(vec![1])));
    logs::assert_quiet();
}

#[test]
fn opt_outs_and_auto_overrides_are_saved() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let keeper = game.prefab((Attack(3), AutoOverride::<Attack>::default()));
    let [out, back] = [(); 2].map(|()| game.add((IsA(prefab), OptOut::<Attack>::default())));
    game.unset::<OptOut<Attack>>(back);
    let mut next = next_run();
    soldier(&mut next);
    let entities = load(&mut next, &save(&game, &[out, back, keeper]));
    assert_eq!(
        [out, back].map(|it| next.seen(entities[&it])),
        [None, Some(Attack(1))]
    );
    let kept = next.add(IsA(entities[&keeper]));
    assert_eq!(next.own(kept), Some(Attack(3)));
}

fn save_filtered(game: &Game, root: Entity, with_root: bool) -> String {
    let registry = game.resource::<AppTypeRegistry>().read();
    let mut builder = DynamicWorldBuilder::from_world(game, &registry)
        .deny_all()
        .allow_component::<IsA>()
        .allow_component::<Transform>();
    let mut entities = subtree(game, root, |_| true);
    if with_root {
        builder = builder.allow_component::<InstanceRoot>();
        entities.truncate(1);
    }
    builder
        .extract_entities(entities.into_iter())
        .build()
        .serialize(&registry)
        .unwrap()
}

#[test]
fn a_save_with_a_filter_gets_the_rest_from_the_prefab_or_says_what_it_lacks() {
    let (mut game, mut next) = (Game::new(), next_run());
    let (prefab, place) = (soldier(&mut game), Transform::from_xyz(1.0, 0.0, 0.0));
    soldier(&mut next);
    let root = game.add((IsA(prefab), place));
    load(&mut next, &save_filtered(&game, root, false));
    logs::assert_error(&["allow `IsA` and `InstanceRoot`"]);
    let root = load(&mut next, &save_filtered(&game, root, true))[&root];
    assert_eq!(
        (next.own(root), next.own(root), next.outline(root)),
        (Some(place), Some(Health(10)), OUTLINE.to_owned())
    );
    assert_eq!(next.own(root), Some(Aim(next.at(root, "arm/hand"))));
}

#[test]
fn a_component_that_was_removed_stays_away_and_one_that_cannot_be_saved_comes_from_the_prefab() {
    let (mut game, mut next) = (Game::new(), next_run());
    let prefabs = [soldier(&mut game), soldier(&mut next)];
    game.set(prefabs[0], Speed(1));
    next.set(prefabs[1], Speed(1));
    let root = game.add(IsA(prefabs[0]));
    game.unset::<Health>(root);
    let root = load(&mut next, &save(&game, &[root]))[&root];
    assert_eq!(
        (next.own::<Health>(root), next.own(root)),
        (None, Some(Speed(1)))
    );
}

#[test]
fn any_entity_may_name_a_prefab_or_a_part_of_one() {
    let (mut game, mut next) = (Game::new(), next_run());
    let [prefab, later] = [&mut game, &mut next].map(soldier);
    let (hand, leg) = (game.at(prefab, "arm/hand"), game.children(prefab)[2]);
    let [gun, aimless, root] = [
        game.add(Aim(prefab)),
        game.add(Aim(Entity::PLACEHOLDER)),
        game.add(IsA(prefab)),
    ];
    let arm = game.at(root, "arm");
    game.set(root, Aim(leg));
    game.set(arm, Aim(prefab));
    game.update();
    game.get_mut::<Aim>(aimless).unwrap().0 = hand;
    game.update();

    let entities = load(&mut next, &save(&game, &[gun, aimless, root]));
    assert_eq!(
        [gun, aimless, root, arm].map(|it| next.own::<Aim>(entities[&it]).unwrap().0),
        [
            later,
            next.at(later, "arm/hand"),
            next.children(later)[2],
            later
        ]
    );
    logs::assert_quiet();
}

#[test]
fn a_plain_entity_waits_for_the_file_of_the_prefab_that_it_names() {
    let (mut first, mut next) = (project(), project());
    let instance = one_of_each(&mut first)[1];
    let aim = Aim(first.get::<IsA>(instance).unwrap().0);
    let gun = first.add(aim);
    first.update();
    let gun = load(&mut next, &save(&first, &[gun]))[&gun];
    next.until(|it| it.exists(it.own::<Aim>(gun).unwrap().0));
    (0..40).for_each(|_| next.update());
    assert_eq!(next.own(next.own::<Aim>(gun).unwrap().0), Some(Attack(2)));
    logs::assert_quiet();
}

#[test]
fn a_swarm_keeps_its_prefab_and_its_members() {
    let (mut game, mut next) = (Game::new(), next_run());
    let [prefab, later] = [&mut game, &mut next].map(|game| {
        game.app.register_type::<Swarm<Stats>>();
        soldier(game)
    });
    let mut swarm = Swarm::new(prefab);
    swarm.extend((0..3).map(|x| (Transform::from_xyz(x as f32, 0.0, 0.0), stats(x, 1.0))));
    swarm.insert(1, Tint(Color::BLACK));
    let root = game.add(swarm.clone());
    game.update();
    let root = load(&mut next, &save(&game, &[root]))[&root];
    let loaded = next.get::<Swarm<Stats>>(root).unwrap();
    assert_eq!(
        (loaded.prefab(), loaded.transforms(), loaded.data()),
        (later, swarm.transforms(), swarm.data())
    );
    assert_eq!(
        [loaded.get(0), loaded.get(1)],
        [None, Some(&Tint(Color::BLACK))]
    );
}

#[test]
fn a_loaded_instance_folds_unless_it_has_something_to_lose() {
    let [(mut game, prefab), (mut next, _)] = [(); 2].map(|()| {
        let (mut game, prefab) = crate::instancing::with_crates(|_| {});
        game.set(prefab, (Name::new("Crate"), Folded));
        (game, prefab)
    });
    let roots = [(); 2].map(|()| game.add((IsA(prefab), Unfolded)));
    let body = game.at(roots[1], "body");
    game.set(body, Health(1));
    (0..3).for_each(|_| game.update());
    let entities = load(&mut next, &save(&game, &roots));
    next.update();
    let roots = roots.map(|it| next.entity_mut(entities[&it]).fold().id());
    logs::assert_error(&["not folded", "Health"]);
    assert_eq!(roots.map(|it| next.outline(it)), ["", "body"]);
}

#[test]
fn an_entity_contains_just_what_reflection_finds_on_it() {
    let (mut game, prefab) = crate::instancing::with_crates(|_| {});
    let (body, jointed) = (
        game.at(prefab, "body"),
        crate::instancing::jointed_cube(&mut game),
    );
    game.set(body, jointed);
    game.add((IsA(prefab), bevy::mesh::MeshTag(3), Tint(Color::BLACK)));
    (0..3).for_each(|_| game.update());
    let registry = game.resource::<AppTypeRegistry>().read();
    for (type_, component) in registry.iter_with_data::<ReflectComponent>() {
        for entity in game.iter_entities() {
            let is_found = component.reflect(entity).is_some();
            assert_eq!(
                component.contains(entity),
                is_found,
                "{}",
                type_.type_info().type_path()
            );
        }
    }
}

#[test]
fn a_part_that_was_moved_stays_linked_and_outlasts_a_refresh() {
    let (mut game, mut next) = (Game::new(), next_run());
    let [prefab, later] = [&mut game, &mut next].map(soldier);
    let root = game.add(IsA(prefab));
    let (hand, leg) = (game.at(root, "arm/hand"), game.children(root)[1]);
    game.set(hand, ChildOf(leg));
    let entities = load(&mut next, &save(&game, &[root]));
    assert_eq!(next.outline(entities[&root]), game.outline(root));
    next.child(later, "hat", ());
    next.refresh_instances(later);
    assert_eq!(next.outline(entities[&root]), "arm leg(hand) leg hat");
    assert_eq!(next.seen(entities[&hand]), Some(Attack(5)));
}

#[test]
fn the_data_of_a_swarm_may_name_entities_and_prefabs() {
    let (mut game, mut next) = (Game::new(), next_run());
    let [(prefab, bullet), (_, later)] = [&mut game, &mut next].map(|game| {
        game.app.register_type::<Swarm<Aim>>();
        (soldier(game), game.prefab(Name::new("Bullet")))
    });
    let (mut swarm, foe) = (Swarm::new(prefab), game.add(()));
    swarm.extend([foe, bullet].map(|it| (Transform::IDENTITY, Aim(it))));
    let root = game.add(swarm);
    game.update();
    let entities = load(&mut next, &save(&game, &[root, foe]));
    assert_eq!(
        next.get::<Swarm<Aim>>(entities[&root]).unwrap().data(),
        [Aim(entities[&foe]), Aim(later)]
    );
}
