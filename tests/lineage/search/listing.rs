//! The meshes of instances, for a navmesh or a collider.

use bevy::{ecs::entity_disabling::Disabled, math::bounding::Aabb3d, prelude::*};
use bevy_lineage::prelude::*;

use super::{at, cube, server, tree};
use crate::fixture::Game;

fn places(meshes: impl Iterator<Item = InstanceMesh>) -> Vec<[i32; 2]> {
    let mut all =
        Vec::from_iter(meshes.map(|it| it.transform.translation().xy().as_ivec2().to_array()));
    all.sort_unstable();
    all
}

fn places_of(game: &mut Game, entity: Entity) -> Vec<[i32; 2]> {
    game.run(move |meshes: InstanceMeshes| places(meshes.of(entity)))
}

#[test]
fn instances_list_the_same_meshes_folded_or_not_and_in_a_swarm() {
    let mut game = server();
    let (folded, unfolded) = (tree(&mut game, Folded), tree(&mut game, Instanced));
    let mut swarm = Swarm::<()>::new(folded);
    swarm.extend([30.0, 40.0].map(|x| (at(x, 0.0, 0.0), ())));
    let roots = [
        game.add((IsA(folded), at(10.0, 0.0, 0.0))),
        game.add((IsA(unfolded), at(20.0, 0.0, 0.0))),
        game.add(swarm),
    ];
    game.update();
    assert_eq!(places_of(&mut game, roots[0]), [[10, 0], [10, 2]]);
    assert_eq!(places_of(&mut game, roots[1]), [[20, 0], [20, 2]]);
    assert_eq!(
        places_of(&mut game, roots[2]),
        [[30, 0], [30, 2], [40, 0], [40, 2]]
    );

    let region = Aabb3d::new(Vec3::new(20.0, 2.0, 0.0), Vec3::new(12.0, 0.2, 1.0));
    let crowns = game.run(move |meshes: InstanceMeshes| places(meshes.in_box(region)));
    assert_eq!(crowns, [[10, 2], [20, 2], [30, 2]]);

    game.set(roots[0], Disabled);
    game.update();
    assert_eq!(game.run(|meshes: InstanceMeshes| meshes.iter().count()), 6);
}

#[test]
fn a_listed_mesh_has_its_part_and_what_its_instance_overrides() {
    let mut game = server();
    let (prefab, larger) = (tree(&mut game, Folded), cube(&mut game, 3.0));
    let (crown, instance) = (game.at(prefab, "crown"), game.add(IsA(prefab)));
    let own = (larger.clone(), at(0.0, 5.0, 0.0), Visibility::Hidden);
    game.entity_mut(instance).insert_at("crown", own);
    game.update();
    let all = game.run(move |meshes: InstanceMeshes| Vec::from_iter(meshes.of(instance)));
    assert_eq!(all.iter().filter(|it| it.is_visible).count(), 1);
    let found = all.iter().find(|it| it.part == crown).unwrap();
    let height = found.transform.translation().y;
    assert_eq!(
        (found.mesh, found.entity, height),
        (larger.id(), instance, 5.0)
    );
}
