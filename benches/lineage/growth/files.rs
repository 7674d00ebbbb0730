//! Loading and reloading prefab files at two sizes, and refusing those that are too large.

use std::{path::Path, time::Duration};

use bevy::{asset::io::embedded::EmbeddedAssetRegistry, prelude::*};
use bevy_lineage::prelude::*;

use super::{Case, Health, app, parts};
use crate::comparison::time;

/// The smaller size of each.
pub const CASES: &[(&str, usize, Case)] = &[
    ("file: load prefabs", 1000, |app, size| {
        load(
            app,
            &format!(
                "(prefabs: {{ {} }})",
                entries(size, |index| format!(
                    "\"P{index}\": (components: [Health(1)])"
                ))
            ),
        )
    }),
    (
        "file: load overrides of a nested prefab",
        2500,
        |app, size| {
            load(
                app,
                &nested(size, "overrides: {", "}", |index| {
                    format!("\"{index}\": (components: [Health(2)])")
                }),
            )
        },
    ),
    ("file: load overrides with bases", 2500, |app, size| {
        load(
            app,
            &nested(size, "overrides: {", "}", |index| {
                format!("\"{index}\": (base: \"Leaf\")")
            }),
        )
    }),
    (
        "file: load namesakes of a nested prefab",
        2500,
        |app, size| {
            load(
                app,
                &nested(size, "parts: [", "]", |index| {
                    format!("(name: \"{index}\", components: [Aim(\"use/{index}\")])")
                }),
            )
        },
    ),
    ("file: load dropped and moved parts", 2500, |app, size| {
        let moved = entries(size / 2, |index| format!("(before: \"{}\")", 2 * index));
        let field = format!("parts: [{moved}], without_parts: [");
        load(
            app,
            &nested(size, &field, "]", |index| format!("\"{}\"", index | 1)),
        )
    }),
    (
        "file: reload with every part renamed or replaced",
        2000,
        reload,
    ),
    ("files: load", 200, |app, size| many_files(app, size).0),
    (
        "files: 32 idle frames, kept only by instances",
        200,
        |app, size| many_files(app, size).1,
    ),
];

fn entries(size: usize, entry: impl Fn(usize) -> String) -> String {
    (0..size).map(|index| entry(index) + ",\n").collect()
}

/// A file whose scene nests a prefab of `size` parts, with an entry for each in one field.
fn nested(size: usize, open: &str, close: &str, entry: impl Fn(usize) -> String) -> String {
    let parts = entries(size, |index| {
        format!("(name: \"{index}\", components: [Health(1)])")
    });
    let changes = entries(size, entry);
    format!(
        "(prefabs: {{ \"Leaf\": (), \"Wide\": (parts: [{parts}]) }}, scene: [(name: \"use\", base: \"Wide\", {open}{changes}{close})])"
    )
}

fn embed(app: &App, name: &str, text: &str) -> Handle<PrefabAsset> {
    let files = app.world().resource::<EmbeddedAssetRegistry>();
    files.insert_asset(default(), Path::new(name), text.as_bytes().to_vec());
    app.world()
        .resource::<AssetServer>()
        .load(format!("embedded://{name}"))
}

fn until(app: &mut App, done: impl Fn(&World) -> bool) {
    while !done(app.world()) {
        std::thread::sleep(Duration::from_micros(200));
        app.update();
    }
}

/// Runs frames until a file has been built. Returns `false` if it is refused.
fn is_built(app: &mut App, handle: &Handle<PrefabAsset>) -> bool {
    let has_failed = |world: &World| {
        world
            .resource::<AssetServer>()
            .load_state(handle)
            .is_failed()
            || world
                .resource::<LoadedPrefabs>()
                .error(handle)
                .is_some_and(|error| error.position.is_some())
    };
    until(app, |world| {
        has_failed(world) || !world.prefabs().is_empty()
    });
    !has_failed(app.world())
}

fn load(app: &mut App, text: &str) -> Duration {
    time(|| {
        let handle = embed(app, "main.prefab.ron", text);
        assert!(is_built(app, &handle));
    })
}

/// Saves `main.prefab.ron` anew, and runs frames until its instance shows that.
fn save(app: &mut App, text: &str, done: impl Fn(&World) -> bool) -> Duration {
    time(|| {
        let handle = embed(app, "main.prefab.ron", text);
        app.world()
            .resource::<AssetServer>()
            .reload(handle.path().unwrap());
        until(app, done);
    })
}

fn reload(app: &mut App, size: usize) -> Duration {
    let text = |first: usize| {
        let part = |index| {
            format!(
                "(name: \"{}\", components: [Health({})])",
                first + index,
                index + index % 2 * first
            )
        };
        format!("(scene: [{}])", entries(size, part))
    };
    let source = PrefabSource(embed(app, "main.prefab.ron", &text(0)));
    let instance = app.world_mut().spawn(source).id();
    until(app, |world| parts(world, instance).len() == size);
    save(app, &text(size), |world| {
        world.lookup(instance, &size.to_string()).is_some()
    })
}

fn many_files(app: &mut App, size: usize) -> (Duration, Duration) {
    let mut handles = Vec::new();
    let loading = time(|| {
        handles.extend(
            (0..size).map(|index| embed(app, &format!("{index}.prefab.ron"), "(scene: [(), ()])")),
        );
        until(app, |world| world.prefabs().len() == size);
    });
    for handle in handles {
        let prefab = app
            .world()
            .resource::<LoadedPrefabs>()
            .get(&handle)
            .unwrap();
        app.world_mut().spawn_instances(prefab, [(); 5]);
    }
    (0..3).for_each(|_| app.update());
    let idle = time(|| (0..32).for_each(|_| app.update()));
    assert_eq!(app.world().prefabs().len(), size);
    (loading, idle)
}

/// One edited number in a prefab of 30 parts, beside inserting it on each of 5,000 instances.
pub fn edit_one_number() -> String {
    let mut app = app();
    let text = |health| {
        let parts = entries(29, |index| {
            format!("(name: \"{index}\", components: [Transform, Health(1)])")
        });
        format!(
            "(prefabs: {{ \"Unit\": (components: [Transform, Health({health})], parts: [{parts}]) }})"
        )
    };
    let handle = embed(&app, "main.prefab.ron", &text(1));
    assert!(is_built(&mut app, &handle));
    let prefab = app.world().prefabs()[0];
    let units = app.world_mut().spawn_instances(prefab, vec![(); 5000]);
    (0..3).for_each(|_| app.update());

    let reloads = (2..7).map(|health| {
        save(&mut app, &text(health), |world| {
            world.get(units[4999]) == Some(&Health(health))
        })
    });
    let reloading = reloads.min().unwrap();
    let world = app.world_mut();
    let mut edit = |work: &dyn Fn(&mut World, u32)| {
        (7..12)
            .map(|health| time(|| work(world, health)))
            .min()
            .unwrap()
    };
    let refreshing = edit(&|world, health| {
        world.entity_mut(prefab).insert(Health(health));
        world.refresh_instances(prefab);
        assert_eq!(world.get(units[4999]), Some(&Health(health)));
    });
    let inserting = edit(&|world, health| {
        units
            .iter()
            .for_each(|&unit| _ = world.entity_mut(unit).insert(Health(health)))
    });
    format!(
        "{reloading:.2?} to reload, {refreshing:.2?} to refresh, {inserting:.2?} for the inserts"
    )
}

/// Files that are past a limit.
pub const TOO_LARGE: &[(&str, fn() -> String)] = &[
    ("1,050,000 entries", || {
        format!(
            "(scene: [{}])",
            entries(1_050_000, |index| format!(
                "(components: [Transform(translation: ({index}, 0, 0))])"
            ))
        )
    }),
    ("50,000 different tori", || {
        format!(
            "(scene: [{}])",
            entries(50_000, |index| format!(
                "(components: [Mesh3d(Torus(0.5, 1.{index:05}))])"
            ))
        )
    }),
    ("50,001 different boxes", || {
        format!(
            "(scene: [{}])",
            entries(50_001, |index| format!(
                "(components: [Mesh3d(Cuboid(x: 1.{index:05}))])"
            ))
        )
    }),
    ("1,000 variants of 1,000 parts", || {
        let variants = entries(1000, |index| format!("\"V{index}\": (base: \"Wide\")"));
        format!(
            "(prefabs: {{ \"Wide\": (parts: [{}]), {variants} }})",
            entries(1000, |_| "()".to_owned())
        )
    }),
    ("one variant of 600,000 parts", || {
        let parts = entries(600_000, |index| {
            format!("(components: [Transform(translation: ({index}, 0, 0))])")
        });
        format!("(prefabs: {{ \"Wide\": (parts: [{parts}]), \"Variant\": (base: \"Wide\") }})")
    }),
];

pub fn refusal(text: &str) -> Duration {
    let mut app = app();
    time(|| {
        let handle = embed(&app, "main.prefab.ron", text);
        assert!(!is_built(&mut app, &handle));
    })
}
