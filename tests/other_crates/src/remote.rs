//! What an inspector sees and does through the remote protocol.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use bevy_remote::{RemoteMethodSystemId, RemoteMethods, RemotePlugin};
use serde_json::{Value, json};

fn app() -> App {
    let mut app = App::new();
    app.add_plugins((LineagePlugins, RemotePlugin::default()));
    app.finish();
    app.update();
    app
}

#[track_caller]
fn call(app: &mut App, method: &str, params: Value) -> Value {
    let world = app.world_mut();
    let Some(&RemoteMethodSystemId::Instant(system)) =
        world.resource::<RemoteMethods>().get(method)
    else {
        panic!("there is no method {method}");
    };
    world
        .run_system_with(system, Some(params))
        .unwrap()
        .unwrap()
}

/// Asserts that the protocol shows exactly these values.
#[track_caller]
fn assert_shows(app: &mut App, entity: Entity, values: Value) {
    let names: Vec<&String> = values.as_object().unwrap().keys().collect();
    let request = json!({ "entity": entity, "components": names, "strict": true });
    assert_eq!(call(app, "world.get_components", request), values);
}

#[test]
fn the_components_of_prefabs_and_instances_are_shown() {
    let mut app = app();
    let world = app.world_mut();
    let (unit, armour) = (
        world.spawn((Prefab, Instanced)).id(),
        world.spawn(Prefab).id(),
    );
    let hero = (
        IsA(unit),
        Mixins(vec![armour]),
        GroupedChildren,
        AtlasIndex(3),
    );
    let hero = world.spawn(hero).id();
    app.update();

    assert_shows(
        &mut app,
        unit,
        json!({ "bevy_lineage::Prefab": {}, "bevy_lineage::Instanced": {} }),
    );
    let values = json!({
        "bevy_lineage::IsA": unit,
        "bevy_lineage::Mixins": [armour],
        "bevy_lineage::GroupedChildren": {},
        "bevy_lineage::AtlasIndex": 3,
    });
    assert_shows(&mut app, hero, values);
}

#[test]
fn a_query_for_all_components_passes_over_the_markers() {
    let mut app = app();
    let unit = app.world_mut().spawn((Prefab, AtlasIndex(7))).id();
    app.world_mut().spawn_instances(unit, [(); 100]);
    let request = json!({ "data": { "components": ["bevy_lineage::IsA"], "option": "all" } });
    let rows = call(&mut app, "world.query", request);
    let indices = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| &row["components"]["bevy_lineage::AtlasIndex"]);
    assert_eq!(Vec::from_iter(indices), [&json!(7); 100]);
}

#[test]
fn an_instance_can_be_spawned() {
    let mut app = app();
    let tank = app
        .world_mut()
        .spawn((Prefab, children![Name::new("turret")]))
        .id();
    let reply = call(
        &mut app,
        "world.spawn_entity",
        json!({ "components": { "bevy_lineage::IsA": tank } }),
    );
    let instance: Entity = serde_json::from_value(reply["entity"].clone()).unwrap();
    assert!(app.world().lookup(instance, "turret").is_some());
}
