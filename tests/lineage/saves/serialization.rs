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
