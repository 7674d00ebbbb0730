//! The knight's body and weapons.

use bevy::{mesh::VertexAttributeValues, prelude::*};

use super::{JOINTS, index_of, place_of};
use crate::shape::{Shape, hex};

/// A mesh whose pieces each follow a joint, and bend towards its parent at their near end.
#[derive(Default)]
pub(crate) struct Skin {
    shape: Shape,
    joints: Vec<[u16; 4]>,
    weights: Vec<Vec4>,
}

impl Skin {
    /// `middle` is from the joint.
    pub(crate) fn add(
        &mut self,
        joint: &str,
        piece: impl Into<Mesh>,
        middle: [f32; 3],
        color: Color,
    ) {
        let piece = piece
            .into()
            .translated_by(place_of(joint) + Vec3::from(middle));
        let own = index_of(joint).expect("the joint exists");
        let parent = index_of(JOINTS[own].1).unwrap_or(own);
        let points = piece
            .attribute(Mesh::ATTRIBUTE_POSITION)
            .and_then(|it| it.as_float3());
        for &point in points.unwrap_or_default() {
            let shared = (0.5 - place_of(joint).distance(point.into()) * 3.0).max(0.0);
            self.joints.push([own as u16, parent as u16, 0, 0]);
            self.weights.push(Vec4::new(1.0 - shared, shared, 0.0, 0.0));
        }
        self.shape.add(piece, Transform::IDENTITY, color);
    }

    pub(crate) fn finish(mut self) -> Mesh {
        (self
            .shape
            .finish()
            .with_removed_attribute(Mesh::ATTRIBUTE_UV_0))
        .with_inserted_attribute(
            Mesh::ATTRIBUTE_JOINT_INDEX,
            VertexAttributeValues::Uint16x4(self.joints),
        )
        .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, self.weights)
        .with_generated_skinned_mesh_bounds()
        .expect("the mesh has joints and weights")
    }
}

pub(crate) fn limb(radius: f32, length: f32) -> Mesh {
    Capsule3d::new(radius, length)
        .mesh()
        .longitudes(7)
        .latitudes(4)
        .build()
}

/// What a piece of the body is made of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stuff {
    Cloth,
    Steel,
    Leather,
}

pub(crate) fn grey(shade: f32) -> Color {
    Color::srgb(shade, shade, shade)
}

/// `dye` gives the colour of each piece from its stuff and its shade, or leaves it out.
pub(crate) fn body(dye: impl Fn(Stuff, f32) -> Option<Color>) -> Mesh {
    use Stuff::{Cloth, Leather, Steel};
    let mut skin = Skin::default();
    let mut add = |joint: &str, piece: Mesh, middle, stuff, shade| {
        dye(stuff, shade).inspect(|&color| skin.add(joint, piece, middle, color));
    };
    let block = |x, y, z| Mesh::from(Cuboid::new(x, y, z));
    let disc = |radius, height, sides| {
        Cylinder::new(radius, height)
            .mesh()
            .resolution(sides)
            .build()
    };
    let skirt = ConicalFrustum {
        radius_top: 0.17,
        radius_bottom: 0.24,
        height: 0.3,
    };
    add(
        "hips",
        skirt.mesh().resolution(8).build(),
        [0.0, -0.05, 0.0],
        Cloth,
        1.0,
    );
    add(
        "spine",
        disc(0.175, 0.1, 8),
        [0.0, 0.03, 0.0],
        Leather,
        0.25,
    );
    add(
        "chest",
        limb(0.2, 0.08).scaled_by(Vec3::new(1.15, 1.0, 0.85)),
        [0.0, 0.02, 0.0],
        Cloth,
        1.0,
    );
    add("head", limb(0.125, 0.07), [0.0, 0.1, 0.0], Steel, 0.7);
    add(
        "head",
        block(0.19, 0.035, 0.06),
        [0.0, 0.11, 0.1],
        Steel,
        0.05,
    );
    add(
        "plume",
        block(0.04, 0.13, 0.26),
        [0.0, 0.04, -0.03],
        Cloth,
        1.0,
    );
    add(
        "cape",
        block(0.42, 0.46, 0.03),
        [0.0, -0.22, -0.02],
        Cloth,
        0.85,
    );
    add(
        "hem",
        block(0.48, 0.42, 0.03),
        [0.0, -0.2, -0.02],
        Cloth,
        0.85,
    );
    let shield = disc(0.27, 0.04, 10).rotated_by(Quat::from_rotation_z(1.57));
    add("left forearm", shield, [0.09, -0.14, 0.0], Cloth, 0.95);
    for side in ["left", "right"] {
        let joint = |name| format!("{side} {name}");
        add(
            &joint("arm"),
            limb(0.075, 0.2),
            [0.0, -0.11, 0.0],
            Steel,
            0.7,
        );
        add(
            &joint("forearm"),
            limb(0.06, 0.17),
            [0.0, -0.12, 0.0],
            Steel,
            0.45,
        );
        add(
            &joint("hand"),
            block(0.1, 0.1, 0.1),
            [0.0, -0.04, 0.0],
            Leather,
            0.2,
        );
        add(
            &joint("thigh"),
            limb(0.09, 0.3),
            [0.0, -0.21, 0.0],
            Steel,
            0.35,
        );
        add(
            &joint("shin"),
            limb(0.075, 0.3),
            [0.0, -0.21, 0.0],
            Steel,
            0.55,
        );
        add(
            &joint("foot"),
            block(0.13, 0.1, 0.2),
            [0.0, -0.04, 0.03],
            Leather,
            0.2,
        );
        add(
            &joint("toe"),
            block(0.12, 0.07, 0.1),
            [0.0, 0.0, 0.04],
            Leather,
            0.2,
        );
    }
    skin.finish()
}

const BLADE: Color = Color::linear_rgb(1.6, 1.6, 1.6);

pub(crate) fn sword() -> Mesh {
    Shape::default()
        .block([0.0, -0.03, 0.5], [0.02, 0.06, 0.8], BLADE)
        .block([0.0, -0.11, 0.09], [0.04, 0.22, 0.03], grey(0.3))
        .finish()
}

/// A shaft that points ahead from the hand, with an iron head.
pub(crate) fn hafted(length: f32, foot: [f32; 3], head: [f32; 3]) -> Mesh {
    Shape::default()
        .block(
            [0.0, -0.02, length / 2.0 - 0.2],
            [0.04, 0.04, length],
            hex(0x7a5433),
        )
        .block(foot, head, grey(0.8))
        .finish()
}

pub(crate) fn axe() -> Mesh {
    hafted(0.95, [0.0, -0.22, 0.62], [0.03, 0.26, 0.2])
}

pub(crate) fn spear() -> Mesh {
    hafted(1.5, [0.0, -0.04, 1.42], [0.02, 0.08, 0.26])
}
