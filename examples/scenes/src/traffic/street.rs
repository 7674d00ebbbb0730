//! The ground of a block, and what stands on it beside the buildings.

use bevy::prelude::*;

use super::layout::{KERB, PITCH};
use crate::{
    catalog::{Catalog, ModelId},
    shape::{Shape, hex, quarter_turns},
};

/// Asphalt, markings, pavement and lawn.
pub(super) fn ground(catalog: &mut Catalog) -> ModelId {
    let flat = |x, z| Plane3d::new(Vec3::Y, Vec2::new(x, z) / 2.0);
    let mut markings = Shape::default();
    for side in 0..4 {
        let turn = Transform::from_rotation(quarter_turns(side));
        // Each block paints two of the four centre lines around it, and its half of each crossing.
        for dash in (-4..=4).filter(|_| side < 2) {
            markings.add(
                flat(0.3, 3.0),
                turn * Transform::from_xyz(PITCH / 2.0, 0.03, dash as f32 * 6.0),
                hex(0xf2c230),
            );
        }
        for (stripe, end) in (0..5).flat_map(|stripe| [(stripe, -30.5), (stripe, 30.5)]) {
            markings.add(
                flat(0.7, 3.2),
                turn * Transform::from_xyz(34.0 + stripe as f32 * 1.33, 0.03, end),
                Color::WHITE,
            );
        }
    }
    let pieces = [
        (
            "asphalt",
            Shape::default()
                .add(flat(PITCH, PITCH), Transform::IDENTITY, hex(0x4b4e55))
                .finish(),
        ),
        ("markings", markings.finish()),
        (
            "pavement",
            Shape::default()
                .block([0.0; 3], [66.0, KERB, 66.0], hex(0xbdb8ae))
                .finish(),
        ),
        (
            "lawn",
            Shape::default()
                .block([0.0, KERB, 0.0], [54.0, 0.06, 54.0], hex(0x7ba84f))
                .finish(),
        ),
    ];
    let plain = catalog.paint(Color::WHITE);
    let parts = pieces.map(|(name, mesh)| {
        let mesh = catalog.asset(mesh);
        (Transform::IDENTITY, catalog.solid(name, &mesh, &plain))
    });
    catalog.group("ground", parts)
}

/// Three kinds of tree in six colours, each a trunk and a crown.
pub(super) fn trees(catalog: &mut Catalog) -> Vec<ModelId> {
    let bark = catalog.paint(hex(0x6b4a32));
    let leaves = [0x4f8f3a, 0x6aa842, 0x3c7a45, 0x8fb93e, 0x5c9a4a, 0xe0962f]
        .map(|color| catalog.paint(hex(color)));
    let (light, dark) = (Color::WHITE, hex(0xdddddd));
    let kinds = [
        (
            2.4,
            Shape::default().ball([0.0, 1.4, 0.0], 2.1, light).faceted(),
        ),
        (
            2.0,
            Shape::default()
                .ball([0.3, 1.2, 0.0], 1.7, dark)
                .ball([-0.4, 2.4, 0.2], 1.4, light)
                .faceted(),
        ),
        (
            1.2,
            Shape::default()
                .cone([0.0; 3], 1.7, 3.0, dark)
                .cone([0.0, 1.7, 0.0], 1.25, 2.9, light)
                .faceted(),
        ),
    ];
    let mut trees = Vec::new();
    for (height, crown) in kinds {
        let trunk = catalog.asset(
            Shape::default()
                .post([0.0; 3], 0.22, height + 0.3, light)
                .finish(),
        );
        let (trunk, crown) = (catalog.solid("trunk", &trunk, &bark), catalog.asset(crown));
        for color in &leaves {
            let crown = catalog.solid("crown", &crown, color);
            trees.push(catalog.group(
                "tree",
                [
                    (Transform::IDENTITY, trunk),
                    (Transform::from_xyz(0.0, height, 0.0), crown),
                ],
            ));
        }
    }
    trees
}

/// Two heights of street lamp, each a pole and a light that hangs over the street.
pub(super) fn lamps(catalog: &mut Catalog) -> Vec<ModelId> {
    let iron = catalog.paint(hex(0x39414a));
    let glow = catalog.asset(StandardMaterial {
        emissive: LinearRgba::rgb(2.0, 1.6, 0.9),
        ..default()
    });
    let light = catalog.asset(Cuboid::new(0.9, 0.16, 0.4));
    let light = catalog.solid("light", &light, &glow);
    let lamp = |height: f32| {
        let pole = Shape::default()
            .post([0.0; 3], 0.11, height, Color::WHITE)
            .block([0.8, height, 0.0], [1.9, 0.12, 0.16], Color::WHITE)
            .finish();
        let pole = catalog.asset(pole);
        let pole = catalog.solid("pole", &pole, &iron);
        catalog.group(
            "lamp",
            [
                (Transform::IDENTITY, pole),
                (Transform::from_xyz(1.4, height - 0.09, 0.0), light),
            ],
        )
    };
    [5.5, 6.8].map(lamp).into()
}

/// Nine small things, each one mesh.
pub(super) fn props(catalog: &mut Catalog) -> Vec<ModelId> {
    let shape = Shape::default;
    let flowers = |color| {
        shape()
            .block([0.0; 3], [0.9, 0.4, 2.2], hex(0x8d8680))
            .block([0.0, 0.4, 0.0], [0.7, 0.25, 2.0], hex(color))
            .finish()
    };
    let meshes = [
        (
            "bench",
            shape()
                .block([0.0; 3], [0.55, 0.45, 1.9], hex(0x9a6a3c))
                .block([-0.3, 0.3, 0.0], [0.1, 0.65, 1.8], hex(0x9a6a3c))
                .finish(),
        ),
        (
            "bin",
            shape().post([0.0; 3], 0.32, 0.95, hex(0x2f5d45)).finish(),
        ),
        (
            "hydrant",
            shape()
                .post([0.0; 3], 0.18, 0.7, hex(0xd0352b))
                .ball([0.0, 0.75, 0.0], 0.22, hex(0xd0352b))
                .finish(),
        ),
        (
            "postbox",
            shape()
                .block([0.0; 3], [0.55, 1.3, 0.65], hex(0x2757a8))
                .finish(),
        ),
        (
            "hedge",
            shape()
                .block([0.0; 3], [0.9, 1.0, 3.2], hex(0x3f7a38))
                .finish(),
        ),
        (
            "bush",
            shape().ball([0.0, 0.5, 0.0], 0.8, hex(0x5a9a44)).faceted(),
        ),
        ("roses", flowers(0xe0527a)),
        ("tulips", flowers(0xf2c230)),
        (
            "parasol",
            shape()
                .post([0.0; 3], 0.05, 2.1, Color::WHITE)
                .cone([0.0, 2.0, 0.0], 1.1, 0.5, hex(0xf07d3a))
                .faceted(),
        ),
    ];
    let plain = catalog.paint(Color::WHITE);
    let prop = |(name, mesh)| {
        let mesh = catalog.asset::<Mesh, Mesh>(mesh);
        catalog.solid(name, &mesh, &plain)
    };
    meshes.map(prop).into()
}
