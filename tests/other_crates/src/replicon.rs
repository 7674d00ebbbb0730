//! bevy_replicon, with a server and a client in one process.

use bevy::{prelude::*, state::app::StatesPlugin};
use bevy_lineage::prelude::*;
use bevy_replicon::{prelude::*, test_app::ServerTestAppExt};
use serde::{Deserialize, Serialize};

use crate::stage::count;

#[derive(Component, Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Health(u32);

/// It is not replicated.
#[derive(Component, Clone, Debug, PartialEq)]
struct Speed(u32);

/// An app with the prefabs of a ship and of a wreck.
fn game() -> (App, [Entity; 2]) {
    let mut app = App::new();
    app.add_plugins((
        MinimalPlugins,
        StatesPlugin,
        TransformPlugin,
        LineagePlugins,
    ))
    .add_plugins(RepliconPlugins.set(ServerPlugin::new(PostUpdate)))
    .only_on_instances::<Replicated>()
    .register_required_components::<Replicated, PrefabLabel>()
    .replicate::<PrefabLabel>()
    .replicate::<Health>()
    .finish();
    let prefabs = [("Ship", "mast"), ("Wreck", "stump")].map(|(name, part)| {
        let own = (
            Name::new(name),
            Replicated,
            Health(10),
            Speed(3),
            children![Name::new(part)],
        );
        app.world_mut().spawn((Prefab, own)).id()
    });
    (app, prefabs)
}

fn exchange(server: &mut App, client: &mut App) {
    server.update();
    server.exchange_with_client(client);
    client.update();
    server.exchange_with_client(client);
}

#[test]
fn a_client_gets_an_instance_by_its_label_and_never_the_prefab() {
    let ((mut server, [ship, wreck]), (mut client, clients_prefabs)) = (game(), game());
    server.connect_client(&mut client);
    exchange(&mut server, &mut client);
    assert_eq!(count::<Remote>(client.world_mut()), 0);

    let instance = server.world_mut().spawn((IsA(ship), Health(4))).id();
    exchange(&mut server, &mut client);
    let world = client.world_mut();
    let received = world
        .query_filtered::<Entity, With<Remote>>()
        .single(world)
        .unwrap();
    assert_eq!(world.get(received), Some(&IsA(clients_prefabs[0])));
    assert_eq!(
        (world.get(received), world.get(received)),
        (Some(&Health(4)), Some(&Speed(3)))
    );
    let mast = world.lookup(received, "mast").unwrap();

    server
        .world_mut()
        .entity_mut(instance)
        .insert((IsA(wreck), Health(0)));
    exchange(&mut server, &mut client);
    assert_eq!(client.world().get(received), Some(&Health(0)));
    assert!(
        client.world().lookup(received, "stump").is_some()
            && client.world().get_entity(mast).is_err()
    );

    server.world_mut().despawn(instance);
    exchange(&mut server, &mut client);
    assert_eq!(count::<IsA>(client.world_mut()), 0);
}

#[test]
fn a_client_that_joins_late_gets_a_whole_batch() {
    let ((mut server, [ship, _]), (mut client, _)) = (game(), game());
    server.world_mut().spawn_instances(ship, [(); 100]);
    server.update();
    server.connect_client(&mut client);
    exchange(&mut server, &mut client);
    let world = client.world_mut();
    assert_eq!(
        [
            count::<Remote>(world),
            count::<InstanceRoot>(world),
            count::<IsA>(world)
        ],
        [100, 100, 200]
    );
}
