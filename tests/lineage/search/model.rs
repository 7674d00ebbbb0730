//! Compares every kind of query with a plain scan, while the world changes at random.

use bevy::{
    camera::primitives::Frustum,
    math::{
        bounding::{Aabb3d, BoundingSphere, BoundingVolume, IntersectsVolume, RayCast3d},
        primitives::ViewFrustum,
    },
    prelude::*,
};
use bevy_lineage::prelude::*;
use fastrand::Rng;
use proptest::prelude::*;

use super::*;
use crate::fixture::seeded;

struct Wood {
    game: Game,
    rng: Rng,
    /// A tree, and a prefab without a mesh.
    prefabs: [Entity; 2],
    all: Vec<Entity>,
}

impl Wood {
    fn point(&mut self) -> Vec3 {
        vec3(
            self.rng.f32() * 90.0,
            self.rng.f32() * 4.0,
            self.rng.f32() * 90.0,
        )
    }

    fn change(&mut self, kind: u8, count: usize) {
        for _ in 0..count {
            let (place, index) = (
                Transform::from_translation(self.point()),
                self.rng.usize(..self.all.len().max(1)),
            );
            let prefab = self.prefabs[usize::from(self.rng.u8(..8) == 0)];
            let Some(&entity) = self.all.get(index).filter(|_| kind > 1) else {
                self.all.push(self.game.add((IsA(prefab), place)));
                continue;
            };
            let mut entity = self.game.entity_mut(entity);
            match kind {
                2 => _ = entity.insert(place),
                3 | 4 => {
                    entity.get_mut::<Transform>().unwrap().translation +=
                        (place.translation - 45.0).with_y(0.0) / 9.0
                }
                5 => _ = self.game.despawn(self.all.swap_remove(index)),
                6 => _ = entity.unfold(),
                7 => _ = entity.fold(),
                _ => _ = entity.insert(IsA(prefab)),
            }
        }
        self.game.update();
    }

    /// The boxes of an instance's meshes, and the boxes that it is found by.
    fn boxes(&self, root: Entity) -> (Vec<Aabb3d>, Vec<Aabb3d>) {
        let place = self.game.get::<Transform>(root).unwrap().translation;
        if !self.game.is_instance_of(root, self.prefabs[0]) {
            return (Vec::new(), vec![Aabb3d::new(place, Vec3::ZERO)]);
        }
        let cubes = [0.0, 2.0].map(|y| Aabb3d::new(place + Vec3::Y * y, Vec3::splat(0.5)));
        let is_folded = self.game.children(root).is_empty();
        (
            cubes.to_vec(),
            if is_folded {
                vec![cubes[0].merge(&cubes[1])]
            } else {
                cubes.to_vec()
            },
        )
    }

    fn check(&mut self) {
        let all: Vec<_> = self
            .all
            .iter()
            .map(|&root| (root, self.boxes(root)))
            .collect();
        let (center, other, radius) = (self.point(), self.point(), self.rng.f32() * 12.0);
        self.game
            .run(move |search: InstanceSearch, rays: InstanceRayCast| {
                let scan = |test: &dyn Fn(&Aabb3d) -> bool| {
                    sorted(
                        (all.iter().filter(|(_, (_, boxes))| boxes.iter().any(test)))
                            .map(|it| it.0),
                    )
                };
                let sphere = BoundingSphere::new(center, radius);
                assert_eq!(
                    sorted(search.within(center, radius)),
                    scan(&|it| it.intersects(&sphere))
                );
                let region = Aabb3d::new(center, vec3(radius, 1.0, 7.0));
                assert_eq!(
                    sorted(search.in_box(region)),
                    scan(&|it| it.intersects(&region))
                );
                let clip_from_world = Mat4::perspective_rh(0.4, 1.0, 60.0, 1.0)
                    * Mat4::look_at_rh(center, other, Vec3::Y);
                let frustum = Frustum(ViewFrustum::from_clip_from_world(&clip_from_world));
                assert_eq!(
                    sorted(search.in_frustum(&frustum)),
                    scan(&|it| frustum.intersects_obb_identity(&(*it).into()))
                );

                let least = |boxes: &[Aabb3d], distance: &dyn Fn(&Aabb3d) -> Option<f32>| {
                    boxes.iter().filter_map(distance).reduce(f32::min)
                };
                let to_center =
                    |it: &Aabb3d| Some(it.closest_point(center).distance(center.into()));
                let nearest = all
                    .iter()
                    .filter_map(|(root, (_, boxes))| Some((*root, least(boxes, &to_center)?)));
                assert_same_order(
                    search.nearest(center).take(12).collect(),
                    nearest.collect(),
                    12,
                );

                // It starts outside all meshes, since a face is not hit from behind.
                let ray = Ray3d::new(
                    center.with_z(-200.0),
                    Dir3::new(other - center.with_z(-200.0)).unwrap(),
                );
                let along =
                    |it: &Aabb3d| RayCast3d::from_ray(ray, f32::MAX).aabb_intersection_at(it);
                let met: Vec<_> = (all
                    .iter()
                    .filter_map(|(root, (cubes, _))| Some((*root, least(cubes, &along)?))))
                .collect();
                let cast = |settings| {
                    let mut seen = bevy::ecs::entity::EntityHashSet::new();
                    let hits = rays
                        .hits(ray, &settings)
                        .into_iter()
                        .filter(|it| seen.insert(it.root));
                    hits.map(|it| (it.root, it.hit.distance)).collect()
                };
                assert_same_order(cast(default()), met.clone(), 1);
                assert_same_order(
                    cast(MeshRayCastSettings::default().never_early_exit()),
                    met,
                    usize::MAX,
                );

                for (root, (_, boxes)) in all.iter().step_by(17) {
                    let (bounds, whole) = (
                        search.bounds(*root).unwrap(),
                        boxes[0].merge(boxes.last().unwrap()),
                    );
                    assert!(
                        bounds.min.abs_diff_eq(whole.min, 1e-3)
                            && bounds.max.abs_diff_eq(whole.max, 1e-3)
                    );
                }
            });
    }
}

/// Those at equal distances may come in any order.
#[track_caller]
fn assert_same_order(found: Vec<(Entity, f32)>, mut all: Vec<(Entity, f32)>, count: usize) {
    all.sort_by(|a, b| a.1.total_cmp(&b.1));
    assert_eq!(found.len(), all.len().min(count));
    for (&(entity, distance), expected) in found.iter().zip(&all) {
        let own = all.iter().find(|it| it.0 == entity).unwrap();
        assert!(
            (distance - expected.1).abs() < 1e-2 && (distance - own.1).abs() < 1e-2,
            "{found:?}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn every_query_agrees_with_a_scan(seed: u64, steps in prop::collection::vec((0..9_u8, 1..500_usize), 20..45)) {
        let mut game = server();
        let prefabs = [tree(&mut game, Folded), game.prefab((Folded, Transform::default()))];
        let mut wood = Wood { game, rng: Rng::with_seed(seed), prefabs, all: Vec::new() };
        // Fewer would never be clustered again.
        wood.change(0, 1200);
        for (kind, count) in steps {
            wood.change(kind, count);
            wood.check();
        }
    }
}
