//! Saving and loading at two sizes, and the refusal of what is too large.

use std::time::Duration;

use bevy::{asset::io::embedded::EmbeddedAssetRegistry, prelude::*};
use bevy_lineage::prelude::*;

use crate::{comparison::time, growth::Case};

#[derive(Component, Reflect, Clone, Default)]
#[reflect(Component, Default)]
struct Wear(u32);

/// The smaller size of each.
pub const CASES: &[(&str, usize, Case)] = &[
    ("save: a chain, with every link a root", 2000, chain),
    ("save: a level with each part changed", 4000, |app, size| {
        level(app, size, false, true)
    }),
    (
        "save: the same level, folded when it loads",
        4000,
        |app, size| level(app, size, true, true),
    ),
    ("save: the same level without names", 4000, |app, size| {
        level(app, size, true, false)
    }),
    ("save: a prefab file for each instance", 200, files),
    ("save: omissions", 5000, omissions),
];

/// A title and the text of each.
pub const TOO_LARGE: &[(&str, fn() -> String)] = &[
    ("empty entries", || {
        format!("(instances: [{}])", "(),".repeat(21 << 20))
    }),
    ("entries, of which the last is one too many", || {
        let entry = format!("(name: \"{}\"),", "n".repeat(150));
        format!("(instances: [{}])", entry.repeat(4_000_001))
    }),
];

fn save_and_load(
    world: &mut World,
    roots: &[Entity],
    between: impl FnOnce(&mut World),
) -> Duration {
    let mut text = String::new();
    let saving = time(|| text = world.instances_to_ron(roots).unwrap());
    between(world);
    saving + time(|| assert_eq!(world.instances_from_ron(&text).unwrap().len(), roots.len()))
}

fn chain(app: &mut App, size: usize) -> Duration {
    let world = app.world_mut();
    let mut links = vec![world.spawn(Wear(0)).id()];
    for index in 1..size {
        links.push(world.spawn((Wear(1), ChildOf(links[index - 1]))).id());
    }
    save_and_load(world, &links, |_| {})
}

fn level(app: &mut App, size: usize, folds: bool, has_names: bool) -> Duration {
    let world = app.world_mut();
    let house = world
        .spawn((Prefab, Name::new("House"), Transform::default()))
        .id();
    world.spawn((Name::new("door"), Transform::default(), ChildOf(house)));
    let level = world
        .spawn((Prefab, Name::new("Level"), Transform::default()))
        .id();
    for index in 0..size {
        let mut part = world.spawn((
            IsA(house),
            Transform::from_xyz(index as f32, 0.0, 0.0),
            ChildOf(level),
        ));
        if has_names {
            part.insert(Name::new(index.to_string()));
        }
    }
    let root = world.spawn(IsA(level)).id();
    for part in world.get::<Children>(root).unwrap().to_vec() {
        let door = world.get::<Children>(part).unwrap()[0];
        world.entity_mut(door).insert(Wear(1));
    }
    let fold = |world: &mut World| {
        for prefab in [house, level].into_iter().filter(|_| folds) {
            world.entity_mut(prefab).insert(Folded);
        }
    };
    let taken = save_and_load(world, &[root], fold);
    assert_eq!(world.query::<&Wear>().iter(world).len(), 2 * size);
    taken
}

fn files(app: &mut App, size: usize) -> Duration {
    let (file, mut entries) = (tempfile::NamedTempFile::new().unwrap(), String::new());
    for index in 0..size {
        let (name, text) = (
            format!("{index}.prefab.ron"),
            "(prefabs: { \"P\": (components: [Wear(1)]) })",
        );
        let registry = app.world().resource::<EmbeddedAssetRegistry>();
        registry.insert_asset(default(), name.as_ref(), text.as_bytes());
        entries += &format!("(base: \"embedded://{name}#P\"),");
    }
    std::fs::write(&file, format!("(instances: [{entries}])")).unwrap();
    let stream = app.world_mut().commands().load_instances(&file).id();
    let loading = time(|| {
        app.world_mut().flush();
        while app.world().get_entity(stream).is_ok() {
            app.update();
        }
    });
    let world = app.world_mut();
    let roots = Vec::from_iter(world.query_filtered::<Entity, With<Wear>>().iter(world));
    assert_eq!(roots.len(), size);
    loading + save_and_load(world, &roots, |_| {})
}

fn omissions(app: &mut App, size: usize) -> Duration {
    let entry = |index| format!("(base: \"P{index}\"), (components: [Gone{index}]),\n");
    let text = format!("(instances: [{}])", String::from_iter((0..size).map(entry)));
    app.insert_resource(SaveSettings::default().with_on_missing(OnMissing::LoadTheRest));
    time(|| {
        assert_eq!(
            app.world_mut().instances_from_ron(&text).unwrap().len(),
            size
        )
    })
}

pub fn refusal(text: &str) -> Duration {
    let mut app = crate::growth::app();
    time(|| _ = app.world_mut().instances_from_ron(text).unwrap_err())
}
