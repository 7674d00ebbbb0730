//! The meshes of the buildings and the scenery.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4};

use bevy::prelude::*;

use crate::shape::{Shape, hex};

pub(super) const GRASS: Color = Color::srgb(0.47, 0.62, 0.29);
/// The colours that a model's dyed piece may get.
pub(super) const ROOFS: [u32; 4] = [0xc2573a, 0xd9a441, 0x587a99, 0xa8443c];
pub(super) const LEAVES: [u32; 4] = [0x5f9141, 0x79a03f, 0x4b7f45, 0xd09a36];

const TIMBER: u32 = 0x6b4a31;
const PLASTER: u32 = 0xf3e6c9;
const STONE: u32 = 0x9c988e;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Kind {
    /// The three stages of a house, and its upgrade.
    Site,
    Shell,
    House,
    Manor,
    Square,
    Field,
    Woodpile,
    Oak,
    Pine,
    Bush,
    Hill,
}

/// One mesh of a model.
pub(super) struct Piece {
    pub(super) name: &'static str,
    pub(super) mesh: Mesh,
    /// Whether it is white, and gets the colour of its instance.
    pub(super) is_dyed: bool,
}

impl Kind {
    pub(super) const ALL: [Self; 11] = [
        Self::Site,
        Self::Shell,
        Self::House,
        Self::Manor,
        Self::Square,
        Self::Field,
        Self::Woodpile,
        Self::Oak,
        Self::Pine,
        Self::Bush,
        Self::Hill,
    ];

    pub(super) fn is_building(self) -> bool {
        self as usize <= Self::Manor as usize
    }

    pub(super) fn pieces(self) -> Vec<Piece> {
        let plain = |name, shape: &mut Shape| Piece {
            name,
            mesh: shape.faceted(),
            is_dyed: false,
        };
        let dyed = |name, shape: &mut Shape| Piece {
            is_dyed: true,
            ..plain(name, shape)
        };
        let (shape, white) = (&mut Shape::default(), Color::WHITE);
        match self {
            Self::Site => vec![plain("walls", frame(shape, 1))],
            Self::Shell => vec![plain("walls", walls(frame(shape, 1), 1))],
            Self::House | Self::Manor => {
                let storeys = if self == Self::House { 1 } else { 2 };
                let top = FLOOR + STOREY * storeys as f32;
                vec![
                    plain("walls", gables(walls(frame(shape, storeys), storeys), top)),
                    dyed("roof", roof(shape, top)),
                ]
            }
            Self::Square => vec![plain("well", well(shape))],
            Self::Field => vec![plain("grain", field(shape))],
            Self::Woodpile => {
                for (x, y) in [
                    (-0.45, 0.22),
                    (0.0, 0.22),
                    (0.45, 0.22),
                    (-0.22, 0.6),
                    (0.22, 0.6),
                ] {
                    let place = Transform::from_xyz(x, y, 0.0)
                        .with_rotation(Quat::from_rotation_x(FRAC_PI_2));
                    shape.add(
                        Cylinder::new(0.22, 1.8).mesh().resolution(6),
                        place,
                        hex(0x9a6b40),
                    );
                }
                vec![plain("logs", shape)]
            }
            Self::Oak => vec![
                plain("trunk", shape.post([0.0; 3], 0.28, 3.0, hex(TIMBER))),
                dyed(
                    "crown",
                    shape
                        .ball([0.0, 4.2, 0.0], 2.2, white)
                        .ball([1.3, 3.3, 0.6], 1.4, white)
                        .ball([-1.1, 3.4, -0.7], 1.5, white),
                ),
            ],
            Self::Pine => {
                shape.post([0.0; 3], 0.22, 2.0, hex(TIMBER));
                for (foot, radius) in [(1.5, 2.0), (3.2, 1.55), (4.9, 1.05)] {
                    shape.cone([0.0, foot, 0.0], radius, 2.8, hex(0x35694a));
                }
                vec![plain("pine", shape)]
            }
            Self::Bush => vec![dyed(
                "leaves",
                shape
                    .ball([0.0, 0.3, 0.0], 0.6, white)
                    .ball([0.5, 0.2, 0.2], 0.4, white),
            )],
            Self::Hill => {
                let ball = Sphere::new(1.0)
                    .mesh()
                    .ico(1)
                    .expect("one subdivision is few enough");
                let place =
                    Transform::from_xyz(0.0, -8.0, 0.0).with_scale(Vec3::new(38.0, 26.0, 32.0));
                vec![plain("hill", shape.add(ball, place, hex(0x74994a)))]
            }
        }
    }
}

/// A house is so wide and so deep, with its door towards +z.
const SIZE: Vec2 = Vec2::new(5.6, 4.4);
const FLOOR: f32 = 0.4;
const STOREY: f32 = 2.6;

fn frame(shape: &mut Shape, storeys: usize) -> &mut Shape {
    shape.block([0.0; 3], [SIZE.x + 0.4, FLOOR, SIZE.y + 0.4], hex(STONE));
    for z in [-SIZE.y / 2.0, SIZE.y / 2.0] {
        for x in [-0.5, -0.16, 0.16, 0.5] {
            shape.block(
                [x * SIZE.x, FLOOR, z],
                [0.22, STOREY * storeys as f32, 0.22],
                hex(TIMBER),
            );
        }
    }
    for top in (1..=storeys).map(|it| FLOOR + STOREY * it as f32 - 0.2) {
        for side in [-0.5, 0.5] {
            shape.block([0.0, top, side * SIZE.y], [SIZE.x, 0.2, 0.2], hex(TIMBER));
            shape.block([side * SIZE.x, top, 0.0], [0.2, 0.2, SIZE.y], hex(TIMBER));
        }
    }
    shape
}

fn walls(shape: &mut Shape, storeys: usize) -> &mut Shape {
    shape.block(
        [0.0, FLOOR, 0.0],
        [SIZE.x, STOREY * storeys as f32 - 0.05, SIZE.y],
        hex(PLASTER),
    );
    shape.block([0.0, FLOOR, SIZE.y / 2.0], [1.0, 1.9, 0.12], hex(0x8a5a34));
    for sill in (0..storeys).map(|it| FLOOR + 1.0 + STOREY * it as f32) {
        for x in [-0.33 * SIZE.x, 0.33 * SIZE.x] {
            shape.block([x, sill, 0.0], [0.75, 0.85, SIZE.y + 0.1], hex(0x3d5566));
            shape.block([x, sill - 0.1, 0.0], [0.95, 0.1, SIZE.y + 0.3], hex(TIMBER));
        }
        shape.block([0.0, sill, 0.0], [SIZE.x + 0.1, 0.85, 0.9], hex(0x3d5566));
    }
    shape
}

fn gables(shape: &mut Shape, top: f32) -> &mut Shape {
    let half = SIZE.y / 2.0;
    let gable = Extrusion::new(
        Triangle2d::new(Vec2::Y * half, Vec2::NEG_X * half, Vec2::X * half),
        SIZE.x,
    );
    let place =
        Transform::from_xyz(0.0, top - 0.05, 0.0).with_rotation(Quat::from_rotation_y(FRAC_PI_2));
    shape
        .add(gable, place, hex(PLASTER))
        .block([1.6, top + 0.8, -0.9], [0.6, 2.0, 0.6], hex(STONE))
}

fn roof(shape: &mut Shape, top: f32) -> &mut Shape {
    // Each side has three courses, which overlap as tiles do.
    for (side, course) in [-1.0, 1.0]
        .into_iter()
        .flat_map(|side| (0..3).map(move |it| (side, it as f32)))
    {
        let out = 0.45 + course * 0.9;
        let place = Transform::from_xyz(0.0, top + SIZE.y / 2.0 + 0.14 - out, side * out);
        let shade = 1.0 - 0.07 * course;
        let tilt = Quat::from_rotation_x(side * (FRAC_PI_4 - 0.08));
        shape.add(
            Cuboid::new(SIZE.x + 0.8, 0.14, 1.42),
            place.with_rotation(tilt),
            Color::srgb(shade, shade, shade),
        );
    }
    shape
}

fn well(shape: &mut Shape) -> &mut Shape {
    let flat = |height| Transform::from_xyz(0.0, height, 0.0);
    shape.add(
        Cylinder::new(13.0, 0.06).mesh().resolution(11),
        flat(0.0),
        hex(0xcbb488),
    );
    shape.add(
        Cylinder::new(3.2, 0.06).mesh().resolution(9),
        flat(0.03),
        hex(0xb3ab9b),
    );
    shape
        .post([0.0; 3], 1.1, 0.9, hex(STONE))
        .post([0.0; 3], 0.8, 0.92, hex(0x4f86a8));
    for x in [-0.95, 0.95] {
        shape.block([x, 0.0, 0.0], [0.14, 2.3, 0.14], hex(TIMBER));
    }
    shape.cone([0.0, 2.2, 0.0], 1.6, 0.9, hex(ROOFS[0]))
}

fn field(shape: &mut Shape) -> &mut Shape {
    shape.block([0.0; 3], [13.0, 0.06, 9.0], hex(0x8a6a42));
    for row in 0..7 {
        let gold = hex([0xe2bd55, 0xd8ae45][row % 2]);
        shape.block([0.0, 0.0, row as f32 * 1.2 - 3.6], [12.2, 0.65, 0.8], gold);
    }
    shape
}
