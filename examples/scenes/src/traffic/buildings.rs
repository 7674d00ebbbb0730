//! The buildings: a shop floor, walls, windows and a roof.

use bevy::prelude::*;

use crate::{
    catalog::{Catalog, ModelId},
    shape::{Shape, hex, quarter_turns},
};

const KINDS: usize = 28;
const SHOP: f32 = 4.0;
const STOREY: f32 = 3.2;
const WALLS: [u32; 7] = [
    0xe9d8b8, 0xc4694a, 0xf0ebe0, 0xd9a55b, 0x9fb4c4, 0xa8553f, 0xcfc6b8,
];
const AWNINGS: [u32; 4] = [0xc8372d, 0x2b7a5b, 0x2d5fa8, 0xe8a317];

/// The lowest first.
pub(super) fn models(catalog: &mut Catalog) -> Vec<ModelId> {
    let plain = catalog.paint(Color::WHITE);
    let glass = catalog.asset(StandardMaterial {
        base_color: hex(0x3d5a78),
        perceptual_roughness: 0.25,
        ..default()
    });
    let model = |kind: usize| {
        let storeys = 1 + kind / 4 + kind.saturating_sub(18).pow(2) / 4;
        let size = Vec3::new(
            13.0 + (kind % 3) as f32,
            storeys as f32 * STOREY,
            13.0 + (kind / 2 % 3) as f32,
        );
        let wall = catalog.paint(hex(WALLS[kind % WALLS.len()]));
        let pieces = [
            (
                "shop",
                shop(size, hex(AWNINGS[kind % AWNINGS.len()])),
                &plain,
                0.0,
            ),
            (
                "walls",
                Shape::default()
                    .block([0.0; 3], size.into(), Color::WHITE)
                    .finish(),
                &wall,
                SHOP,
            ),
            ("windows", windows(size, storeys, kind >= 20), &glass, SHOP),
            ("roof", roof(size, kind), &plain, SHOP + size.y),
        ];
        let parts = pieces.map(|(name, mesh, material, height)| {
            let mesh = catalog.asset(mesh);
            (
                Transform::from_xyz(0.0, height, 0.0),
                catalog.solid(name, &mesh, material),
            )
        });
        catalog.group("building", parts)
    };
    (0..KINDS).map(model).collect()
}

fn shop(size: Vec3, awning: Color) -> Mesh {
    Shape::default()
        .block([0.0; 3], [size.x - 0.4, SHOP, size.z - 0.4], hex(0x8d8680))
        .block(
            [0.0, 0.7, 0.0],
            [size.x - 0.2, 2.1, size.z - 3.0],
            hex(0x2f4256),
        )
        .block(
            [0.0, 0.7, 0.0],
            [size.x - 3.0, 2.1, size.z - 0.2],
            hex(0x2f4256),
        )
        .block([0.0, 3.0, 0.0], [size.x + 1.2, 0.3, size.z + 1.2], awning)
        .finish()
}

/// Rows of windows on all four sides, or one band to a storey.
fn windows(size: Vec3, storeys: usize, banded: bool) -> Mesh {
    let mut shape = Shape::default();
    for side in 0..4 {
        let (width, depth) = if side % 2 == 0 {
            (size.x, size.z)
        } else {
            (size.z, size.x)
        };
        let (count, pane) = if banded { (1, width - 1.6) } else { (4, 1.7) };
        for storey in 0..storeys {
            for column in 0..count {
                let x = (column as f32 + 0.5 - count as f32 / 2.0) * width / 4.4;
                let at =
                    Transform::from_xyz(x, (storey as f32 + 0.55) * STOREY, depth / 2.0 + 0.06);
                shape.add(
                    Rectangle::new(pane, 1.8),
                    Transform::from_rotation(quarter_turns(side)) * at,
                    Color::WHITE,
                );
            }
        }
    }
    shape.finish()
}

fn roof(size: Vec3, kind: usize) -> Mesh {
    let mut shape = Shape::default();
    shape.block([0.0; 3], [size.x + 0.6, 0.45, size.z + 0.6], hex(0xe4e0d8));
    if kind < 12 && kind % 3 != 2 {
        let corner_to_corner =
            Transform::from_rotation(Quat::from_rotation_y(std::f32::consts::FRAC_PI_4));
        let pyramid = Cone::new(std::f32::consts::FRAC_1_SQRT_2, 1.0)
            .mesh()
            .resolution(4)
            .build()
            .transformed_by(corner_to_corner);
        let fitted = Transform::from_xyz(0.0, 2.3, 0.0).with_scale(Vec3::new(size.x, 3.7, size.z));
        shape.add(
            pyramid,
            fitted,
            hex(if kind.is_multiple_of(2) {
                0xb5523b
            } else {
                0x5d6672
            }),
        );
    } else {
        shape.block(
            [0.0, 0.45, 0.0],
            [size.x - 0.8, 0.1, size.z - 0.8],
            hex(0x7b7f85),
        );
        shape
            .block([-2.5, 0.55, 2.0], [4.0, 2.4, 3.5], hex(0xc5c2bb))
            .post([3.0, 0.55, -3.0], 1.2, 2.0, hex(0x9a7452));
    }
    shape.faceted()
}
