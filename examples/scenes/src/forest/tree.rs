//! The meshes of a broad-leaved tree, of some ten thousand triangles.

use bevy::{mesh::VertexAttributeValues, prelude::*};

use crate::shape::Shape;

/// The middle and the radius of each clump of leaves.
fn clumps() -> impl Iterator<Item = (Vec3, f32)> {
    let ring = (0..6).map(|index| {
        let out = Vec2::from_angle(index as f32 * 2.4) * (1.9 - index as f32 * 0.12);
        (Vec3::new(out.x, 4.2 + index as f32 * 0.35, out.y), 1.45)
    });
    ring.chain([(Vec3::Y * 6.6, 1.7)])
}

pub(crate) fn trunk() -> Mesh {
    let mut shape = Shape::default();
    let fork = Vec3::Y * 2.6;
    let boughs = clumps().map(|(middle, _)| (fork, middle, 0.2));
    for (from, to, radius) in boughs.chain([(Vec3::ZERO, fork, 0.4)]) {
        let limb = ConicalFrustum {
            radius_top: radius * 0.65,
            radius_bottom: radius,
            height: from.distance(to),
        };
        let lean = Quat::from_rotation_arc(Vec3::Y, (to - from).normalize());
        let place = Transform::from_translation(from.midpoint(to)).with_rotation(lean);
        shape.add(limb.mesh().resolution(16).segments(3), place, Color::WHITE);
    }
    shape.finish()
}

pub(crate) fn crown() -> Mesh {
    let mut shape = Shape::default();
    for (middle, radius) in clumps() {
        let mut clump = Sphere::new(radius)
            .mesh()
            .ico(7)
            .expect("so few subdivisions are allowed");
        if let Some(VertexAttributeValues::Float32x3(points)) =
            clump.attribute_mut(Mesh::ATTRIBUTE_POSITION)
        {
            for point in points {
                let at = (Vec3::from(*point) + middle) * 4.5;
                *point = (Vec3::from(*point) * (1.0 + 0.11 * at.x.sin() * at.y.sin() * at.z.sin()))
                    .into();
            }
        }
        let place = Transform::from_translation(middle);
        shape.add(clump.with_computed_smooth_normals(), place, Color::WHITE);
    }
    shape.finish().with_removed_attribute(Mesh::ATTRIBUTE_UV_0)
}
