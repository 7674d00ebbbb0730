//! What a world has beyond the values of its components must come back too.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::prelude::*;

use super::{files::project, *};
use crate::logs;

#[test]
fn a_requirement_that_is_not_reflected_is_refused() {
    #[derive(Component, Default)]
    struct Ammo(#[expect(dead_code, reason = "it is only there to be lost")] u32);
    #[derive(Component, Reflect, Default)]
    #[reflect(Component, Default)]
    #[require(Ammo)]
    struct Gun;

    let mut game = Game::new();
    let (root, prefab) = (
        game.add((Gun, Ammo(30))),
        game.prefab((Name::new("P"), Gun, Ammo(30))),
    );
    assert_says(
        game.instances_to_ron(&[root]).unwrap_err(),
        &["Ammo", "not registered"],
    );
    assert_says(
        game.prefabs_to_ron(&[prefab]).unwrap_err(),
        &["Ammo", "not registered"],
    );
}

#[test]
fn a_game_may_be_called_bevy_game() {
    #[derive(Component, Reflect, Clone, Debug, Default, PartialEq)]
    #[reflect(Component, Default)]
    #[type_path = "bevy_game"]
    struct Score(u32);
    #[derive(Component, Reflect, Default)]
    #[reflect(Component, Default)]
    #[require(Score)]
    #[type_path = "bevy_game"]
    struct Player;

    let mut game = Game::new();
    let root = game.add((Player, Score(7)));
    let (next, loaded) = reload(&game, &[root], |_| {});
    assert_eq!(next.own(loaded[0]), Some(Score(7)));
}

#[derive(Component, Reflect, Clone)]
#[reflect(Component)]
#[relationship(relationship_target = Bag)]
pub struct InBag(pub Entity);

#[derive(Component, Reflect)]
#[reflect(Component)]
#[relationship_target(relationship = InBag, linked_spawn)]
pub struct Bag(Vec<Entity>);

#[test]
fn the_members_of_a_relationship_keep_their_order() {
    let mut game = Game::new();
    let [hero, axe, bow, cup] = ["hero", "axe", "bow", "cup"].map(|it| game.add(Name::new(it)));
    [cup, axe, bow]
        .into_iter()
        .for_each(|it| game.set(it, InBag(hero)));
    let (next, loaded) = reload(&game, &[hero, axe, bow, cup], |_| {});
    assert_eq!(
        next.get::<Bag>(loaded[0]).unwrap().0,
        [loaded[3], loaded[1], loaded[2]]
    );
    assert_says(
        game.instances_to_ron(&[hero, axe, bow]).unwrap_err(),
        &["cup", "InBag"],
    );
}

#[test]
fn a_disabled_tree_is_disabled_and_can_be_enabled() {
    let mut game = Game::new();
    let prefab = soldier(&mut game);
    let root = game.add(IsA(prefab));
    let (arm, leg) = (game.at(root, "arm"), game.at(root, "leg"));
    game.child(arm, "ring", Health(1));
    game.set(leg, Disabled);
    game.entity_mut(root).disable_tree();
    let (mut next, loaded) = reload(&game, &[root], |_| {});
    let found = |game: &mut Game| game.query::<&Health>().iter(game).count();
    assert_eq!(found(&mut next), 0);
    game.entity_mut(root).enable_tree();
    next.entity_mut(loaded[0]).enable_tree();
    assert_eq!([found(&mut game), found(&mut next)], [4; 2]);
}

#[test]
fn the_fields_that_followed_the_prefab_go_on_following() {
    let prefabs = |game: &mut Game| {
        game.app.follow_by_field::<Stats>();
        game.prefab((Name::new("Ox"), stats(100, 1.0)))
    };
    let (mut game, mut next) = (Game::new(), next_run());
    let (prefab, later) = (prefabs(&mut game), prefabs(&mut next));
    let [written, given] = [
        game.add(IsA(prefab)),
        game.add((IsA(prefab), stats(100, 1.0))),
    ];
    game.get_mut::<Stats>(written).unwrap().speed = 0.4;
    let loaded = next
        .instances_from_ron(&game.instances_to_ron(&[written, given]).unwrap())
        .unwrap();
    next.set(later, stats(200, 1.0));
    next.refresh_instances(later);
    assert_eq!(
        [next.own(loaded[0]), next.own(loaded[1])],
        [Some(stats(200, 0.4)), Some(stats(100, 1.0))]
    );
}

#[test]
fn a_default_that_is_set_while_the_prefab_loads_stays() {
    let mut first = project();
    let source = PrefabSource(first.load("red.prefab.ron#Soldier"));
    let root = first.add((source, Health(0)));
    let text = first.instances_to_ron(&[root]).unwrap();

    let mut next = project();
    next.instance("red.prefab.ron#Soldier");
    let root = next.instances_from_ron(&text).unwrap()[0];
    assert_eq!(
        (next.own(root), next.outline(root)),
        (Some(Health(0)), "arm".to_owned())
    );
}

#[test]
fn an_instance_with_a_mixin_outlives_its_variant() {
    fn prefabs(game: &mut Game) -> [Entity; 2] {
        let house = game.prefab(Name::new("House"));
        game.child(house, "door", Health(1));
        [house, game.prefab((Name::new("Haunted"), Attack(3)))]
    }
    let mut game = Game::new();
    let [house, haunted] = prefabs(&mut game);
    let variant = game.prefab((Name::new("Villa"), IsA(house)));
    let root = game.add((IsA(variant), Mixins(vec![haunted])));
    game.set(game.at(root, "door"), Health(9));
    game.despawn(variant);
    game.update();
    let (mut next, loaded) = reload(&game, &[root], |game| _ = prefabs(game));
    assert_eq!(next.outline(loaded[0]), game.outline(root));
    assert_eq!(next.own(next.at(loaded[0], "door")), Some(Health(9)));
    assert_eq!(next.seen(loaded[0]), Some(Attack(3)));
    logs::assert_quiet();
}

#[test]
fn a_part_that_has_left_its_instance_is_still_instanced() {
    let [(mut game, prefab), (mut next, _)] = [(); 2].map(|()| {
        let (mut game, prefab) = crate::instancing::with_crates(|_| {});
        game.set(prefab, Name::new("Crate"));
        (game, prefab)
    });
    let root = game.add(IsA(prefab));
    let body = game.at(root, "body");
    game.unset::<ChildOf>(body);
    game.update();
    let body = next
        .instances_from_ron(&game.instances_to_ron(&[body]).unwrap())
        .unwrap()[0];
    next.update();
    assert!(next.entity(body).contains::<Instanced>() && !next.entity(body).contains::<Mesh3d>());
    assert_eq!(
        next.resource::<bevy_lineage::instancing::InstancingStats>()
            .instances,
        1
    );
}

#[test]
fn keys_that_have_been_despawned_stay_apart() {
    #[derive(Component, Reflect, Default)]
    #[reflect(Component, Default)]
    struct Grudges(std::collections::HashMap<Entity, u32>);

    let (mut game, mut next) = (Game::new(), next_run());
    let foes = [(); 2].map(|()| game.add(()));
    let root = game.add(Grudges(foes.into_iter().zip(1..).collect()));
    foes.iter().for_each(|&it| _ = game.despawn(it));
    let root = next
        .instances_from_ron(&game.instances_to_ron(&[root]).unwrap())
        .unwrap()[0];
    let grudges = &next.get::<Grudges>(root).unwrap().0;
    assert_eq!(grudges.values().sum::<u32>(), 3);
    assert!(grudges.keys().all(|&it| !next.exists(it)));
}
