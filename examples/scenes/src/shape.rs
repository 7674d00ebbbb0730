//! Meshes made of coloured primitives.

use bevy::prelude::*;

/// A mesh under construction. The material's colour multiplies those of its pieces.
#[derive(Default)]
pub(crate) struct Shape(Option<Mesh>);

impl Shape {
    pub(crate) fn add(
        &mut self,
        piece: impl Into<Mesh>,
        transform: Transform,
        color: Color,
    ) -> &mut Self {
        let mut piece = piece.into().transformed_by(transform);
        piece.insert_attribute(
            Mesh::ATTRIBUTE_COLOR,
            vec![color.to_linear().to_f32_array(); piece.count_vertices()],
        );
        match &mut self.0 {
            Some(mesh) => mesh
                .merge(&piece)
                .expect("all primitives have the same attributes"),
            None => self.0 = Some(piece),
        }
        self
    }

    /// Adds a box that stands on `foot`.
    pub(crate) fn block(&mut self, foot: [f32; 3], size: [f32; 3], color: Color) -> &mut Self {
        let center = Vec3::from(foot) + Vec3::Y * size[1] / 2.0;
        self.add(
            Cuboid::from_size(size.into()),
            Transform::from_translation(center),
            color,
        )
    }

    /// Adds a cylinder that stands on `foot`.
    pub(crate) fn post(
        &mut self,
        foot: [f32; 3],
        radius: f32,
        height: f32,
        color: Color,
    ) -> &mut Self {
        let center = Vec3::from(foot) + Vec3::Y * height / 2.0;
        self.add(
            Cylinder::new(radius, height).mesh().resolution(6),
            Transform::from_translation(center),
            color,
        )
    }

    /// Adds a cone that stands on `foot`.
    pub(crate) fn cone(
        &mut self,
        foot: [f32; 3],
        radius: f32,
        height: f32,
        color: Color,
    ) -> &mut Self {
        let center = Vec3::from(foot) + Vec3::Y * height / 2.0;
        self.add(
            Cone::new(radius, height).mesh().resolution(7),
            Transform::from_translation(center),
            color,
        )
    }

    /// Adds a rough ball.
    pub(crate) fn ball(&mut self, center: [f32; 3], radius: f32, color: Color) -> &mut Self {
        let ball = Sphere::new(radius)
            .mesh()
            .ico(0)
            .expect("no subdivision is few enough");
        self.add(ball, Transform::from_translation(center.into()), color)
    }

    pub(crate) fn finish(&mut self) -> Mesh {
        self.0.take().expect("a shape has a piece")
    }

    /// The mesh, with a normal for each face.
    pub(crate) fn faceted(&mut self) -> Mesh {
        self.finish()
            .with_duplicated_vertices()
            .with_computed_flat_normals()
    }
}

/// A colour from its sRGB digits.
pub(crate) fn hex(rgb: u32) -> Color {
    let [_, red, green, blue] = rgb.to_be_bytes();
    Color::srgb_u8(red, green, blue)
}

/// A turn about the vertical, by quarters.
pub(crate) fn quarter_turns(count: usize) -> Quat {
    Quat::from_rotation_y(count as f32 * std::f32::consts::FRAC_PI_2)
}
