//! Many alike roots, which a save copies and turns into text later.

use std::fs;

use bevy::ecs::entity_disabling::Disabled;

use super::*;
use crate::files::project::{Inventory, Project, Weapon};

fn entries(text: &str) -> Vec<&str> {
    let lines = text.lines().skip(3);
    lines.take_while(|it| *it != "    ],").collect()
}

#[test]
fn each_of_many_roots_is_written_as_it_is_by_itself() {
    let mut game = Project::new();
    game.app.follow_by_field::<Stats>();
    game.write(
        "hut.prefab.ron",
        "(scene: [], prefabs: { \"Hut\": (components: [Health(3), Transform]) })",
    );
    let hut = game.load("hut.prefab.ron#Hut");
    game.outcome(&hut).unwrap();
    let own = (Health(10), stats(1, 2.0), Inventory::default(), Speed(1));
    let tree = game.prefab((Name::new("Tree"), Folded, Transform::default(), own));
    game.child(tree, "crown", Transform::default());
    let changes: [fn(&mut EntityWorldMut, u32); 14] = [
        |_, _| {},
        |it, n| _ = it.insert(Transform::from_xyz(n as f32, 0.0, 0.0)),
        |it, n| _ = it.insert(Health(9 + n % 3)),
        |it, n| _ = it.get_mut::<Health>().map(|mut it| it.0 = 9 + n % 3),
        |it, n| {
            _ = (it.get_mut::<Health>()).map(|mut it| it.bypass_change_detection().0 = 9 + n % 3)
        },
        |it, n| _ = it.get_mut::<Stats>().map(|mut it| it.strength = n % 3),
        |it, n| {
            _ = it
                .get_mut::<Inventory>()
                .map(|mut it| it.items = vec!["axe".into(); n as usize % 2])
        },
        |it, n| _ = it.insert(Name::new(format!("oak \"{n}\""))),
        |it, n| _ = it.insert([Weapon::Sword, Weapon::Bow(n)][n as usize % 2].clone()),
        |it, _| _ = it.remove::<Health>(),
        |it, _| _ = it.insert(Disabled),
        |it, _| _ = it.insert(OptOut::<Attack>::default()),
        |it, _| _ = it.insert(Visibility::Hidden),
        |it, _| _ = it.remove::<Transform>(),
    ];
    let (mut rng, mut roots) = (fastrand::Rng::with_seed(1), Vec::new());
    for round in 0..3 {
        for n in 0..600 {
            let mut root = match n % 4 {
                0 => game.spawn((Transform::default(), Health(10))),
                1 => game.spawn(PrefabSource(hut.clone())),
                _ => game.spawn(IsA(tree)),
            };
            root.world_scope(World::flush);
            (0..rng.usize(..3))
                .for_each(|_| changes[rng.usize(..changes.len())](&mut root, rng.u32(..9)));
            roots.push(root.id());
        }
        // The earlier instances keep what they were handed, or are refreshed.
        game.set(tree, (Health(11 - round), stats(2, 3.0 + round as f32)));
        if round == 0 {
            game.refresh_instances(tree);
        }
        game.update();
    }
    rng.shuffle(&mut roots);
    let whole = game.instances_to_ron(&roots).unwrap();
    assert_eq!(entries(&whole).len(), roots.len());
    for (&root, line) in roots.iter().zip(entries(&whole)) {
        assert_eq!(entries(&game.instances_to_ron(&[root]).unwrap()), [line]);
    }
    let loaded = game.instances_from_ron(&whole).unwrap();
    let health = |all: &[Entity]| Vec::from_iter(all.iter().map(|&it| game.own::<Transform>(it)));
    assert_eq!(health(&loaded), health(&roots));
}

#[derive(Resource, Default)]
struct Outcomes(Vec<Result<(), String>>);

fn listening_game() -> Game {
    let mut game = Game::new();
    game.init_resource::<Outcomes>();
    game.add_observer(|_: On<StreamFinished>, mut all: ResMut<Outcomes>| all.0.push(Ok(())));
    game.add_observer(|it: On<StreamFailed>, mut all: ResMut<Outcomes>| {
        all.0.push(Err(it.error.clone()))
    });
    game
}

#[test]
fn a_save_in_the_background_has_the_world_of_its_frame_even_if_the_game_quits() {
    let (mut game, folder) = (listening_game(), tempfile::tempdir().unwrap());
    let (tree, path) = (
        game.prefab(Name::new("Tree")),
        folder.path().join("saves/quick.ron"),
    );
    let roots = game.spawn_instances(tree, (0..5000).map(Health));
    game.commands().save_instances(roots.clone(), &path);
    game.commands().save_instances(roots[..9].to_vec(), &path);
    game.flush();
    let expected = game.instances_to_ron(&roots[..9]).unwrap();
    game.set(roots[5], Health(77));
    drop(game);
    assert_eq!(fs::read_to_string(path).unwrap(), expected);
}

#[test]
fn a_save_in_the_background_tells_how_it_has_ended() {
    let (mut game, folder) = (listening_game(), tempfile::tempdir().unwrap());
    let (good, bad, path) = (
        game.add(Health(1)),
        game.add(Speed(1)),
        folder.path().join("quick.ron"),
    );
    let mut save = |root, path: &std::path::Path| {
        game.commands().save_instances([root], path);
        while game.resource::<Outcomes>().0.is_empty() {
            game.update();
        }
        game.resource_mut::<Outcomes>().0.remove(0)
    };
    assert_eq!(save(good, &path), Ok(()));
    assert!(save(bad, &path).unwrap_err().contains("Speed"));
    assert!(
        save(good, &path.join("below_a_file.ron"))
            .unwrap_err()
            .contains("below_a_file.ron")
    );
    assert!(fs::read_to_string(&path).unwrap().contains("Health(1)"));
}

#[test]
fn a_load_waits_for_the_saves_before_it() {
    let (mut game, folder) = (listening_game(), tempfile::tempdir().unwrap());
    let (roots, path) = (
        Vec::from_iter((0..20_000).map(|it| game.add(Health(it)))),
        folder.path().join("quick.ron"),
    );
    game.save_instances(&roots[..1], &path).unwrap();
    game.commands().save_instances(roots, &path);
    game.commands().load_instances(&path);
    while game.resource::<Outcomes>().0.len() < 2 {
        game.update();
    }
    assert_eq!(game.query::<&Health>().iter(&game).count(), 40_000);
}
