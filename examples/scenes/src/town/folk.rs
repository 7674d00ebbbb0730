//! The meshes of the villagers, who have the knight's skeleton, and of what they wear and carry.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;

use crate::{
    knight::meshes::{Skin, axe, hafted, limb},
    shape::{Shape, hex},
};

pub(super) const TUNICS: [u32; 6] = [0xc4483d, 0x3f78b5, 0xe0b040, 0x5c9a62, 0x8d5fa3, 0xefe6d2];
/// The complexion and the hair of each kind of villager.
pub(super) const LOOKS: [[u32; 2]; 3] = [
    [0xf2c49b, 0xb5772e],
    [0xc98d5f, 0x2e221c],
    [0x8a5a3c, 0x1d1715],
];

/// All but the tunic.
pub(super) fn body([complexion, hair]: [u32; 2]) -> Mesh {
    let (mut skin, complexion) = (Skin::default(), hex(complexion));
    let ball = |radius| Sphere::new(radius).mesh().uv(10, 7);
    skin.add("head", ball(0.2), [0.0, 0.14, 0.0], complexion);
    skin.add("head", ball(0.205), [0.0, 0.19, -0.05], hex(hair));
    skin.add(
        "head",
        Cuboid::new(0.05, 0.06, 0.06),
        [0.0, 0.11, 0.2],
        complexion.darker(0.08),
    );
    skin.add(
        "head",
        Cuboid::new(0.09, 0.018, 0.02),
        [0.0, 0.045, 0.175],
        hex(0x7a2f28),
    );
    skin.add(
        "spine",
        Cylinder::new(0.2, 0.07).mesh().resolution(8),
        [0.0, -0.02, 0.0],
        hex(0x4a3323),
    );
    for (side, x) in [("left", 0.075), ("right", -0.075)] {
        let joint = |name| format!("{side} {name}");
        skin.add(
            "head",
            Cuboid::new(0.04, 0.055, 0.03),
            [x, 0.17, 0.178],
            hex(0x1c1a1f),
        );
        skin.add(
            &joint("forearm"),
            limb(0.055, 0.17),
            [0.0, -0.12, 0.0],
            complexion,
        );
        skin.add(
            &joint("hand"),
            Cuboid::from_length(0.1),
            [0.0, -0.04, 0.0],
            complexion,
        );
        skin.add(
            &joint("thigh"),
            limb(0.09, 0.3),
            [0.0, -0.21, 0.0],
            hex(0x5a4b3f),
        );
        skin.add(
            &joint("shin"),
            limb(0.075, 0.3),
            [0.0, -0.21, 0.0],
            hex(0x5a4b3f),
        );
        skin.add(
            &joint("foot"),
            Cuboid::new(0.14, 0.11, 0.28),
            [0.0, -0.04, 0.06],
            hex(0x3a2a1e),
        );
    }
    skin.finish()
}

pub(super) fn tunic(color: Color) -> Mesh {
    let mut skin = Skin::default();
    let skirt = ConicalFrustum {
        radius_top: 0.18,
        radius_bottom: 0.28,
        height: 0.42,
    };
    skin.add("hips", skirt.mesh().resolution(8), [0.0, -0.08, 0.0], color);
    skin.add(
        "chest",
        limb(0.2, 0.1).scaled_by(Vec3::new(1.15, 1.0, 0.85)),
        [0.0, 0.0, 0.0],
        color,
    );
    for side in ["left arm", "right arm"] {
        skin.add(side, limb(0.08, 0.18), [0.0, -0.1, 0.0], color);
    }
    skin.finish()
}

/// Something that is worn or held.
#[derive(Reflect, Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Gear {
    Cap,
    StrawHat,
    Axe,
    Hoe,
    Log,
    Sheaf,
}

impl Gear {
    pub(super) const ALL: [Self; 6] = [
        Self::Cap,
        Self::StrawHat,
        Self::Axe,
        Self::Hoe,
        Self::Log,
        Self::Sheaf,
    ];

    pub(super) fn joint(self) -> &'static str {
        match self {
            Self::Cap | Self::StrawHat => "head",
            Self::Axe | Self::Hoe => "right hand",
            Self::Log | Self::Sheaf => "chest",
        }
    }

    pub(super) fn mesh(self) -> Mesh {
        let mut shape = Shape::default();
        let on_shoulder = Transform::from_xyz(0.3, 0.33, -0.05)
            .with_rotation(Quat::from_rotation_x(FRAC_PI_2 - 0.2));
        match self {
            Self::Cap => shape
                .cone([0.0, 0.29, -0.03], 0.21, 0.24, hex(0x9e3b30))
                .faceted(),
            Self::StrawHat => shape
                .cone([0.0, 0.28, -0.02], 0.4, 0.2, hex(0xe6c977))
                .faceted(),
            Self::Axe => axe(),
            Self::Hoe => hafted(1.3, [0.0, -0.18, 1.08], [0.18, 0.2, 0.03]),
            Self::Log => shape
                .add(
                    Cylinder::new(0.13, 1.5).mesh().resolution(6),
                    on_shoulder,
                    hex(0x9a6b40),
                )
                .faceted(),
            Self::Sheaf => {
                let sheaf = ConicalFrustum {
                    radius_top: 0.1,
                    radius_bottom: 0.25,
                    height: 1.0,
                };
                shape
                    .add(sheaf.mesh().resolution(6), on_shoulder, hex(0xe2bd55))
                    .faceted()
            }
        }
    }
}
