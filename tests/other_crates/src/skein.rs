//! bevy_skein, which turns what Blender has written into a glTF into components.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use bevy_skein::SkeinPlugin;
use serde_json::json;

use crate::stage::*;

#[derive(Component, Reflect, Debug, Default, PartialEq)]
#[reflect(Component, Default)]
#[type_path = "game"]
struct Door {
    width: u32,
}

#[test]
fn blenders_components_reach_each_folded_instance() {
    let mut app = app(true, |app| {
        _ = app
            .add_plugins(SkeinPlugin::default())
            .register_type::<Door>()
    });
    let mut model = scenes::model::Model::default();
    let wall = model.add_box(None, "wall", Vec3::ZERO, Srgba::WHITE);
    model.add_box(None, "roof", Vec3::Y, Srgba::RED);
    let door = model.add_box(Some(wall), "door", Vec3::X, Srgba::BLACK);
    model.add_extra(door, "skein", json!([{ "game::Door": { "width": 2 } }]));
    let (_folder, source) = load(&app, &model);
    let world = app.world_mut();
    let house = world.spawn((Prefab, Folded, source)).id();
    world.spawn_instances(house, [(); 50]);
    until(&mut app, |world| count::<Door>(world) == 50);

    let world = app.world_mut();
    let late = world.spawn_instances(house, [(); 50])[0];
    assert_eq!(count::<Door>(world), 100);
    assert_eq!(world.get_at(late, "wall/door"), Some(&Door { width: 2 }));
    assert_eq!(world.lookup(late, "roof"), None);
}
