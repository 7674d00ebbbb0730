//! The records that Bevy's 2D shaders read, from the rows of a table.

use bevy_color::ColorToComponents;
use bevy_math::{Affine3, Affine3A, Affine3Ext, Vec3A, Vec4};
use bevy_sprite_render::Mesh2dUniform;
use bytemuck::{Pod, Zeroable};
use wgpu::WriteOnly;

use super::{
    quads::{Frames, Quad},
    runs::{Column, Places, Rows},
};
use crate::render::staging::fill;

/// The first two rows of a quad's matrix.
pub(super) type Placement = [[f32; 4]; 2];

/// The rest of a sprite's record. Many sprites have the same, and then it is uploaded once.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Style {
    /// The third row of the matrix.
    depth: [f32; 4],
    color: [f32; 4],
    uv: [[f32; 2]; 2],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct SpriteRecord {
    placement: Placement,
    style: Style,
}

/// The quad's two sides and its corner, in world space.
#[inline(always)]
fn lay(place: &Affine3A, quad: &Quad, rows: &Rows, row: usize) -> [Vec3A; 3] {
    let corner = quad.corner - rows.anchors.get(row).0 * quad.anchored;
    let (x, y) = (place.matrix3.x_axis, place.matrix3.y_axis);
    [
        x * quad.size.x,
        y * quad.size.y,
        x * corner.x + y * corner.y + place.translation,
    ]
}

#[inline(always)]
fn placement([x, y, at]: [Vec3A; 3]) -> Placement {
    [[x.x, y.x, 0.0, at.x], [x.y, y.y, 0.0, at.y]]
}

impl Rows<'_> {
    #[inline]
    pub(super) fn is_visible(&self, row: usize) -> bool {
        self.visibilities.get(row).get()
    }

    #[inline]
    pub(super) fn quads<'a>(&self, frames: &'a Frames, row: usize) -> &'a [Quad] {
        frames.quads(self.indices.map(|indices| indices.get(row)))
    }

    /// The z of all rows, if they have the same.
    pub(super) fn common_z(&self) -> Option<f32> {
        let z = self.place(0).translation.z;
        (1..self.len())
            .all(|row| self.place(row).translation.z == z)
            .then_some(z)
    }

    /// Whether the rows differ in nothing but their place.
    pub(super) fn have_one_style(&self) -> bool {
        matches!(
            (self.tints, self.indices),
            (Column::Same(_), None | Some(Column::Same(_)))
        )
    }

    /// A hidden row gets a quad without area.
    #[inline]
    pub(super) fn sprite_record(&self, frames: &Frames, row: usize, quad: usize) -> SpriteRecord {
        if !self.is_visible(row) {
            return SpriteRecord::zeroed();
        }
        let quad = &self.quads(frames, row)[quad];
        let [x, y, at] = lay(&self.place(row), quad, self, row);
        SpriteRecord {
            placement: placement([x, y, at]),
            style: Style {
                depth: [x.z, y.z, 0.0, at.z],
                ..self.style(frames, quad, row)
            },
        }
    }

    #[inline]
    fn style(&self, frames: &Frames, quad: &Quad, row: usize) -> Style {
        Style {
            depth: [0.0; 4],
            color: (frames.color.to_vec4() * self.tints.get(row).0.to_vec4()).into(),
            uv: quad.uv.map(Into::into),
        }
    }

    /// Writes the placements of rows that [have one style](Self::have_one_style). They are of use
    /// only if all lie flat at one z, and then this returns it and the style.
    pub(super) fn write_placements(
        &self,
        frames: &Frames,
        output: WriteOnly<[u8]>,
    ) -> Option<(f32, Style)> {
        let (quad, z) = (self.quads(frames, 0)[0], self.place(0).translation.z);
        if self.place(self.len() - 1).translation.z != z {
            return None;
        }
        let mut flat = true;
        let mut write = |row: usize, place: Affine3A| {
            flat &= (place.translation.z == z)
                & (place.matrix3.x_axis.z == 0.0)
                & (place.matrix3.y_axis.z == 0.0);
            match self.is_visible(row) {
                true => placement(lay(&place, &quad, self, row)),
                false => Placement::zeroed(),
            }
        };
        match self.places {
            Places::Entities(all) => fill(
                output,
                all.iter()
                    .enumerate()
                    .map(|(row, place)| write(row, place.affine())),
            ),
            Places::Members(all, part) => fill(
                output,
                all.iter()
                    .enumerate()
                    .map(|(row, member)| write(row, part.place(member))),
            ),
        }
        flat.then(|| {
            (
                z,
                Style {
                    depth: [0.0, 0.0, 0.0, z],
                    ..self.style(frames, &quad, 0)
                },
            )
        })
    }

    #[inline]
    pub(super) fn mesh_record(&self, row: usize) -> Mesh2dUniform {
        let place = Affine3::from(self.place(row));
        let (normals, last_normal): ([Vec4; 2], f32) = place.inverse_transpose_3x3();
        Mesh2dUniform {
            world_from_local: place.to_transpose(),
            local_from_world_transpose_a: normals,
            local_from_world_transpose_b: last_normal,
            flags: 0,
            tag: self.tags.map_or(self.tag, |tags| tags[row].0),
        }
    }
}
