//! The ground of a battle, and the trees, bushes and rocks on it.

use bevy::prelude::*;

use crate::{
    Build,
    catalog::Catalog,
    shape::{Shape, hex},
};

/// The square metres for each piece.
const AREA: f32 = 14.0;

/// The armies, which are `width` wide, meet in a clearing.
pub(super) fn spawn(world: &mut World, build: Build, count: usize, width: f32) {
    let ground = Mesh3d(world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(5000.0))));
    let grass = StandardMaterial {
        perceptual_roughness: 1.0,
        ..hex(0x6f8a45).into()
    };
    let grass = MeshMaterial3d::<StandardMaterial>(world.add_asset(grass));
    world.spawn((ground, grass));

    let mut catalog = Catalog::new(world, build);
    catalog.simplifies = true;
    let (bark, mut shape) = (hex(0x5d4330), Shape::default());
    let pine = |shape: &mut Shape, needles| {
        shape.post([0.0; 3], 0.22, 2.6, bark);
        for (foot, radius) in [(2.3, 1.7), (3.7, 1.3), (5.0, 0.85)] {
            shape.cone([0.0, foot, 0.0], radius, 2.3, needles);
        }
        shape.faceted()
    };
    let meshes = [
        (
            "rock",
            shape.ball([0.0, 0.05, 0.0], 0.3, hex(0x8d8a82)).faceted(),
        ),
        (
            "bush",
            shape.ball([0.0, 0.15, 0.0], 0.4, hex(0x4f7a35)).faceted(),
        ),
        ("pine", pine(&mut shape, hex(0x2f5d3a))),
        ("larch", pine(&mut shape, hex(0x6b8f3a))),
        (
            "oak",
            (shape
                .post([0.0; 3], 0.3, 3.2, bark)
                .ball([0.0, 4.4, 0.0], 2.1, hex(0xb5832f)))
            .faceted(),
        ),
    ];
    let (side, mut rng) = (
        (count as f32 * AREA).sqrt().max(width),
        fastrand::Rng::with_seed(11),
    );
    let mut places = vec![Vec::new(); meshes.len()];
    for _ in 0..count {
        let at = (Vec2::new(rng.f32(), rng.f32()) - 0.5) * side;
        let openness = if at.x.abs() < width * 0.55 {
            1.0 - ((at.y.abs() - 22.0) / 120.0).clamp(0.0, 0.8)
        } else {
            0.2
        };
        let kind = if rng.f32() < openness {
            rng.usize(..2)
        } else {
            2 + rng.usize(..5) / 2
        };
        let place = Transform::from_xyz(at.x, 0.0, at.y)
            .with_rotation(Quat::from_rotation_y(rng.f32() * 6.3));
        places[kind].push(place.with_scale(Vec3::splat(0.7 + rng.f32() * 0.7)));
    }
    let paint = catalog.paint(Color::WHITE);
    for ((name, mesh), places) in meshes.into_iter().zip(places) {
        let mesh = catalog.asset(mesh);
        let model = catalog.solid(name, &mesh, &paint);
        catalog.spawn(model, places);
    }
}
