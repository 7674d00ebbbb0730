//! What the manual allows can be saved and loaded, and the rest is refused before memory is spent.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use super::{files::project, *};
use crate::allocations;

#[test]
fn too_many_entries_are_refused_before_any_is_read() {
    let (mut game, mut outcome) = (Game::new(), Ok(Vec::new()));
    let text = format!("(instances: [{}])", "(),".repeat(4_000_001));
    let calls = allocations::count(|| outcome = game.instances_from_ron(&text));
    assert_says(outcome.unwrap_err(), &["4000000 entries"]);
    assert!(calls < 1000, "{calls}");
}

#[test]
fn a_file_that_is_too_large_is_not_read() {
    let mut project = project();
    let path = project.folder.path().join("huge.ron");
    std::fs::File::create(&path)
        .unwrap()
        .set_len(641 << 20)
        .unwrap();
    assert_says(
        super::files::load(&mut project, path).unwrap_err(),
        &["640 MiB"],
    );
}

#[test]
#[ignore = "needs a release build and 4 GB of memory"]
fn two_million_instances_come_back_and_twice_as_many_entries_are_the_most() {
    let mut game = Game::new();
    let prefab = game.prefab((Name::new("Tile"), Transform::default()));
    let place = |index: u32| {
        Transform::from_xyz(index as f32 / 3.0, 0.1, 0.7)
            .with_rotation(Quat::from_rotation_y(index as f32))
    };
    let mut roots = game.spawn_instances(prefab, (0..2_000_000).map(place));
    let (next, loaded) = reload(&game, &roots, |game| {
        _ = game.prefab((Name::new("Tile"), Transform::default()))
    });
    assert!(
        (0..)
            .zip(&loaded)
            .all(|(index, &it)| next.own(it) == Some(place(index)))
    );
    assert_eq!(loaded.len(), roots.len());

    roots.extend(game.spawn_batch((0..2_000_000).map(|_| ())));
    let text = game.instances_to_ron(&roots).unwrap();
    roots.push(game.add(()));
    assert_says(
        game.instances_to_ron(&roots).unwrap_err(),
        &["4000000 entries"],
    );
    assert_eq!(game.instances_from_ron(&text).unwrap().len(), 4_000_000);
}
