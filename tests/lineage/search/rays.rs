use bevy::{camera::visibility::VisibilityRange, prelude::*};
use bevy_lineage::prelude::*;

use super::*;

fn names(hits: &[InstanceHit]) -> Vec<(Entity, Entity, Entity, Option<usize>)> {
    (hits
        .iter()
        .map(|it| (it.entity, it.root, it.part, it.member)))
    .collect()
}

#[test]
fn a_hit_names_the_root_and_the_part_of_the_prefab() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let folded = game.add((IsA(prefab), at(0.0, 0.0, 2.0)));
    let unfolded = game.add((IsA(prefab), Unfolded));
    game.update();
    let (crown, own) = (game.at(prefab, "crown"), game.at(unfolded, "crown"));
    let hits = hits_from(&mut game, vec3(0.1, 2.2, 10.0));
    assert_eq!(
        names(&hits),
        [(folded, folded, crown, None), (own, unfolded, crown, None)]
    );
    assert_eq!(
        (hits[0].hit.point, hits[0].hit.normal),
        (vec3(0.1, 2.2, 2.5), Vec3::Z)
    );
}

#[test]
fn a_hit_names_the_member_of_a_swarm_by_its_index() {
    let mut game = server();
    let prefab = tree(&mut game, Instanced);
    let mut members = Swarm::new(prefab);
    members.extend((0..100).map(|x| (at(x as f32 * 2.0, 0.0, 0.0), x)));
    let (swarm, trunk) = (game.add(members), game.at(prefab, "trunk"));
    game.update();
    let member_at = |game: &mut Game, x: f32| names(&hits_from(game, vec3(x + 0.1, 0.2, 10.0)));
    assert_eq!(member_at(&mut game, 14.0), [(swarm, swarm, trunk, Some(7))]);
    game.get_mut::<Swarm<i32>>(swarm).unwrap().swap_remove(7);
    game.update();
    assert_eq!(member_at(&mut game, 14.0), []);
    assert_eq!(
        member_at(&mut game, 198.0),
        [(swarm, swarm, trunk, Some(7))]
    );
    assert_eq!(within(&mut game, Vec3::ZERO, 9.0), []);
    game.set(trunk, at(0.0, -5.0, 0.0));
    game.update();
    assert_eq!(
        names(&hits_from(&mut game, vec3(0.1, -5.2, 10.0))),
        [(swarm, swarm, trunk, Some(0))]
    );
    game.despawn(swarm);
    game.update();
    assert_eq!(names(&hits_from(&mut game, vec3(0.1, -5.2, 10.0))), []);
}

#[test]
fn a_system_that_casts_rays_may_write_the_swarm_and_the_looks() {
    let mut game = server();
    let prefab = tree(&mut game, Instanced);
    let mut members = Swarm::new(prefab);
    members.push(Transform::default(), ());
    game.add(members);
    game.update();
    type Looks = (
        &'static mut Transform,
        &'static mut Visibility,
        &'static mut Sprite,
        &'static mut VisibilityRange,
    );
    let left = game.run(
        |rays: InstanceRayCast,
         mut swarm: Single<&mut Swarm>,
         _: Query<Looks>,
         _: Query<&mut Camera>| {
            let hits = rays.hits(Ray3d::new(vec3(0.1, 0.2, 9.0), Dir3::NEG_Z), &default());
            swarm.swap_remove(hits[0].member.unwrap());
            swarm.len()
        },
    );
    assert_eq!(left, 0);
}

#[test]
fn a_level_is_hit_only_from_within_its_range() {
    for is_folded in [false, true] {
        let mut game = server();
        let (small, large) = (cube(&mut game, 1.0), cube(&mut game, 4.0));
        let prefab = game.prefab((Folded, Transform::default()));
        let near = game.child(prefab, "near", (small, VisibilityRange::abrupt(0.0, 60.0)));
        let far = game.child(prefab, "far", (large, VisibilityRange::abrupt(60.0, 200.0)));
        let instance = game.add(IsA(prefab));
        if !is_folded {
            game.entity_mut(instance).unfold();
        }
        game.update();
        let mut part_from = |x, z| {
            Vec::from_iter(
                hits_from(&mut game, vec3(x, 0.2, z))
                    .iter()
                    .map(|it| it.part),
            )
        };
        assert_eq!(part_from(0.1, 10.0), [near]);
        assert_eq!(part_from(1.5, 10.0), []);
        assert_eq!(part_from(1.5, 100.0), [far]);
        assert_eq!(part_from(0.1, 500.0), []);
    }
}

#[test]
fn a_hidden_part_is_hit_only_when_that_is_asked_for() {
    let mut game = server();
    let prefab = tree(&mut game, Folded);
    let crown = game.at(prefab, "crown");
    game.set(crown, Visibility::Hidden);
    game.add(IsA(prefab));
    game.update();
    let counts = game.run(|rays: InstanceRayCast| {
        [RayCastVisibility::Visible, RayCastVisibility::Any].map(|visibility| {
            let settings = MeshRayCastSettings::default().with_visibility(visibility);
            rays.hits(Ray3d::new(vec3(0.1, 2.2, 9.0), Dir3::NEG_Z), &settings)
                .len()
        })
    });
    assert_eq!(counts, [0, 1]);
}

#[test]
fn a_ray_descends_a_billion_nested_parts() {
    let mut game = server();
    let mesh = cube(&mut game, 1.0);
    let mut prefab = game.prefab((Folded, mesh));
    for level in 0..9 {
        let outer = game.prefab((Folded, Transform::default()));
        let axis = [Vec3::X, Vec3::Y, Vec3::NEG_Z][level % 3];
        for index in 0..10 {
            let step = 2.0 * 10_f32.powi(level as i32 / 3);
            game.add((
                IsA(prefab),
                ChildOf(outer),
                Transform::from_translation(axis * step * index as f32),
            ));
        }
        prefab = outer;
    }
    game.add(IsA(prefab));
    game.update();
    assert_eq!(
        hits_from(&mut game, vec3(1234.1, 566.2, 10.0))[0]
            .hit
            .distance,
        9.5
    );
    assert!(hits_from(&mut game, vec3(1235.0, 566.2, 10.0)).is_empty());
}

#[test]
fn on_a_server_without_bevys_visibility_plugin_what_is_not_hidden_is_hit() {
    let mut game = server();
    let prefab = tree(&mut game, (Folded, Visibility::default()));
    let parent = game.add((Transform::default(), Visibility::default()));
    game.add((IsA(prefab), ChildOf(parent)));
    for (visibility, count) in [(Visibility::Inherited, 1), (Visibility::Hidden, 0)] {
        game.set(parent, visibility);
        game.update();
        assert_eq!(hits_from(&mut game, vec3(0.1, 2.2, 10.0)).len(), count);
    }
}
