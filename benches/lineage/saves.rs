//! Saving and loading 200,000 instances of three parts, against Bevy's world serialization of the
//! same trees as plain entities.

pub mod growth;

use std::time::Duration;

use bevy::{
    ecs::entity::EntityHashMap,
    prelude::*,
    world_serialization::{DynamicWorldBuilder, serde::WorldDeserializer},
};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use serde::de::DeserializeSeed;

use crate::{comparison::time, setup::headless};

const COUNT: usize = 200_000;
const PARTS: [&str; 3] = ["trunk", "crown", "nest"];

#[derive(Component, Reflect, Clone, Default, PartialEq)]
#[reflect(Component, Default)]
struct Vigour(u32);

fn places() -> impl Iterator<Item = Transform> {
    let mut rng = Rng::with_seed(1);
    (0..COUNT).map(move |_| {
        let place = Transform::from_xyz(rng.f32() * 2000.0, rng.f32() * 50.0, rng.f32() * 2000.0);
        place.with_rotation(Quat::from_rotation_y(rng.f32() * 6.3))
    })
}

fn tree() -> impl Bundle {
    let part = |index: usize| {
        (
            Name::new(PARTS[index]),
            Transform::from_xyz(0.0, index as f32, 0.0),
        )
    };
    (Vigour(100), children![part(0), part(1), part(2)])
}

fn with_prefab() -> (App, Entity) {
    let mut app = headless(true);
    let prefab = app
        .world_mut()
        .spawn((Prefab, Name::new("Tree"), Transform::default(), tree()))
        .id();
    (app, prefab)
}

/// One in a hundred has lost some vigour, and has a part moved.
fn wear(app: &mut App, roots: &[Entity]) {
    let world = app.world_mut();
    for &root in roots.iter().step_by(100) {
        world.get_mut::<Vigour>(root).unwrap().0 = 40;
        let crown = world.get::<Children>(root).unwrap()[1];
        world.get_mut::<Transform>(crown).unwrap().translation.x = 0.5;
    }
    app.update();
}

fn assert_loaded(app: &mut App) {
    let world = app.world_mut();
    assert_eq!(
        world
            .query::<&Vigour>()
            .iter(world)
            .filter(|it| it.0 == 40)
            .count(),
        COUNT / 100
    );
    assert_eq!(
        world.query::<&ChildOf>().iter(world).len(),
        COUNT * PARTS.len()
    );
}

fn save_ours() -> (String, Duration) {
    let (mut app, prefab) = with_prefab();
    let (roots, mut text) = (
        app.world_mut().spawn_instances(prefab, places()),
        String::new(),
    );
    wear(&mut app, &roots);
    let saving = time(|| text = app.world().instances_to_ron(&roots).unwrap());
    (text, saving)
}

/// The bytes of an instance, and the milliseconds of saving and of loading.
fn figures(text: &str, times: [Duration; 2]) -> String {
    format!(
        "{} bytes an instance, saved in {} ms, loaded in {} ms",
        text.len() / COUNT,
        times[0].as_millis(),
        times[1].as_millis()
    )
}

pub fn ours() -> String {
    let ((text, saving), (mut app, _)) = (save_ours(), with_prefab());
    let loading = time(|| _ = app.world_mut().instances_from_ron(&text).unwrap());
    assert_loaded(&mut app);
    figures(&text, [saving, loading])
}

/// It leaves out what Bevy works out anew.
pub fn bevys() -> String {
    let mut app = headless(false);
    let roots: Vec<Entity> = places()
        .map(|place| app.world_mut().spawn((place, tree())).id())
        .collect();
    wear(&mut app, &roots);
    let (world, mut text) = (app.world(), String::new());
    let registry = world.resource::<AppTypeRegistry>().clone();
    let saving = time(|| {
        let registry = registry.read();
        let all = roots
            .iter()
            .flat_map(|&it| world.get::<Children>(it).unwrap().iter().chain([it]));
        let builder = (DynamicWorldBuilder::from_world(world, &registry))
            .deny_component::<GlobalTransform>()
            .deny_component::<TransformTreeChanged>();
        text = builder
            .extract_entities(all)
            .build()
            .serialize(&registry)
            .unwrap();
    });
    drop(app);

    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, AssetPlugin::default()));
    let loading = time(|| {
        let seed = WorldDeserializer {
            type_registry: &registry.read(),
            load_from_path: &mut app.world().resource::<AssetServer>().clone(),
        };
        let saved = seed
            .deserialize(&mut ron::Deserializer::from_str(&text).unwrap())
            .unwrap();
        saved
            .write_to_world(app.world_mut(), &mut EntityHashMap::new())
            .unwrap();
    });
    assert_loaded(&mut app);
    figures(&text, [saving, loading])
}

/// The longest frame of a load under the default budget of 2 ms, beside an idle frame after it.
pub fn frames() -> String {
    let (file, (mut app, _)) = (tempfile::NamedTempFile::new().unwrap(), with_prefab());
    std::fs::write(&file, save_ours().0).unwrap();
    let stream = app.world_mut().commands().load_instances(&file).id();
    app.world_mut().flush();
    let mut frames = Vec::new();
    while app.world().get_entity(stream).is_ok() {
        frames.push(time(|| app.update()));
        // A game leaves the cores some time in each frame, in which the file is parsed.
        std::thread::sleep(Duration::from_millis(4));
    }
    assert_loaded(&mut app);
    let idle = (0..9).map(|_| time(|| app.update())).min().unwrap();
    frames.sort_unstable();
    let [longest, rare] = [frames.len() - 1, frames.len() * 99 / 100].map(|it| frames[it]);
    format!(
        "{} frames, 99% within {rare:.1?}, the longest {longest:.1?}; idle {idle:.1?}",
        frames.len()
    )
}
