//! bevy_rerecast, with the backend that the manual shows.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use bevy_rerecast::{Mesh3dBackendPlugin, TriMeshFromBevyMesh, prelude::*, rerecast::TriMesh};

use crate::stage::*;

fn obstacles(
    _: In<NavmeshSettings>,
    plain: Query<(&Mesh3d, &GlobalTransform), Without<Instanced>>,
    instances: InstanceMeshes,
    meshes: Res<Assets<Mesh>>,
) -> TriMesh {
    let plain = plain.iter().map(|(mesh, place)| (mesh.id(), *place));
    let mut all = TriMesh::default();
    for (mesh, place) in plain.chain(instances.iter().map(|it| (it.mesh, it.transform))) {
        let mesh = meshes
            .get(mesh)
            .map(|it| it.clone().transformed_by(place.compute_transform()));
        all.extend(
            mesh.as_ref()
                .and_then(TriMesh::from_mesh)
                .unwrap_or_default(),
        );
    }
    all
}

/// The corners of the navmesh of a yard with three boxes in it.
fn corners(instanced: bool, setup: fn(&mut App)) -> Vec<[u16; 3]> {
    let mut app = app(true, |app| {
        setup(app.add_plugins(NavmeshPlugins::default()))
    });
    let world = app.world_mut();
    let (look, floor) = (
        cube(world, 3.0),
        world.add_asset(Cuboid::new(30.0, 0.2, 30.0)),
    );
    world.spawn(Mesh3d(floor));
    if instanced {
        let rock = world.spawn((Prefab, Instanced, look.clone())).id();
        let house = world
            .spawn((Prefab, Folded, at(0.0), children![(look, at(1.0))]))
            .id();
        world.spawn((IsA(rock), at(-8.0)));
        world.spawn((IsA(house), at(-1.0)));
        let mut swarm = Swarm::<()>::new(rock);
        swarm.push(at(8.0), ());
        world.spawn(swarm);
    } else {
        world.spawn_batch([-8.0, 0.0, 8.0].map(|x| (look.clone(), at(x))));
    }
    (0..2).for_each(|_| app.update());
    let generate = |mut generator: NavmeshGenerator| generator.generate(NavmeshSettings::default());
    let navmesh = app.world_mut().run_system_cached(generate).unwrap();
    until(&mut app, |world| {
        world.resource::<Assets<Navmesh>>().contains(&navmesh)
    });
    let navmesh = app
        .world()
        .resource::<Assets<Navmesh>>()
        .get(&navmesh)
        .unwrap();
    let mut corners = Vec::from_iter(navmesh.polygon.vertices.iter().map(|it| it.to_array()));
    corners.sort_unstable();
    corners
}

#[test]
fn a_navmesh_goes_round_instances_folded_parts_and_swarms() {
    let usual: fn(&mut App) = |app| _ = app.add_plugins(Mesh3dBackendPlugin::default());
    let expected = corners(false, usual);
    assert!(corners(true, usual).len() < expected.len());
    assert_eq!(
        corners(true, |app| _ = app.set_navmesh_backend(obstacles)),
        expected
    );
}
