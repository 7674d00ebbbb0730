//! The records that Bevy's 2D shaders read, from the rows of a table.

use bevy_color::ColorToComponents;
use bevy_lineage_model::{Tint, internal::boxes::rows_of};
use bevy_lineage_support::internal::with_wide_vectors;
use bevy_math::{Affine3A, BVec3A, Mat3A, Vec3A, Vec4};
use bevy_sprite::Anchor;
use bytemuck::{Pod, Zeroable};
use wgpu::WriteOnly;

use super::quads::{Frames, Quad};
use crate::{
    compat::{
        shaders::{glowing_sprite, pack_glow},
        sprite::records::{MeshRecord, SpriteRecord},
    },
    gpu::mapped::fill,
    source::rows::{Column, Places, Rows, place_of_member},
};

/// A flat sprite's corner, which is all that it uploads if it is turned as its neighbours are.
pub(super) type Origin = [f32; 2];
/// The two sides that start at that corner.
pub(super) type Sides = [f32; 4];

/// What many flat sprites have in common. `flat.wgsl` reads it.
#[derive(Clone, Copy, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Style {
    color: [f32; 4],
    uv: [f32; 4],
    pub(super) z: f32,
    /// All zero if each sprite has its own.
    sides: Sides,
}

impl Style {
    pub(super) const SIDES_OFFSET: u64 = core::mem::offset_of!(Self, sides) as u64;

    pub(super) fn has_sides(&self) -> bool {
        self.sides != [0.0; 4]
    }
}

impl Quad {
    fn uv(&self) -> [f32; 4] {
        bytemuck::cast(self.uv.map(<[f32; 2]>::from))
    }
}

/// The quad's two sides and its corner, in world space.
#[inline(always)]
fn lay(place: &Affine3A, quad: &Quad, anchor: Anchor) -> [Vec3A; 3] {
    let corner = quad.corner - anchor.0 * quad.anchored;
    let (x, y) = (place.matrix3.x_axis, place.matrix3.y_axis);
    [
        x * quad.size.x,
        y * quad.size.y,
        x * corner.x + y * corner.y + place.translation,
    ]
}

#[inline(always)]
fn sides([x, y, _]: [Vec3A; 3]) -> Sides {
    [x.x, x.y, y.x, y.y]
}

/// Returns whether all the quads are at the z of `first`, and whether all are turned as it is.
#[inline(never)]
fn write_origins(
    rows: impl Iterator<Item = (Affine3A, Anchor)>,
    first: Affine3A,
    quad: Quad,
    output: WriteOnly<[u8]>,
) -> (bool, bool) {
    with_wide_vectors(
        #[inline(always)]
        move || {
            let (mut level, mut alike) = (BVec3A::TRUE, BVec3A::TRUE);
            fill(
                output,
                rows.map(|(place, anchor)| -> Origin {
                    level &= place.translation.cmpeq(first.translation);
                    alike &= place.matrix3.x_axis.cmpeq(first.matrix3.x_axis)
                        & place.matrix3.y_axis.cmpeq(first.matrix3.y_axis);
                    lay(&place, &quad, anchor)[2].truncate().into()
                }),
            );
            (level.test(2), alike.all())
        },
    )
}

impl Rows<'_> {
    pub(super) fn are_all_visible(&self) -> bool {
        match self.visibilities {
            Column::Same(visibility) => visibility.get(),
            // No early exit, so that the loop vectorises.
            Column::Each(all) => all.iter().fold(true, |so_far, each| so_far & each.get()),
        }
    }

    #[inline]
    pub(super) fn quads<'a>(&self, frames: &'a Frames, row: usize) -> &'a [Quad] {
        frames.quads(self.indices.get(row))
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
        self.sprite_tints.is_same()
            && self.tints.is_same()
            && self.glows.is_same()
            && self.indices.is_same()
    }

    /// A hidden row gets a quad without area.
    #[inline]
    pub(super) fn sprite_record(&self, frames: &Frames, row: usize, quad: usize) -> SpriteRecord {
        if !self.is_visible(row) {
            return SpriteRecord::zeroed();
        }
        let quad = &self.quads(frames, row)[quad];
        let [x, y, at] = lay(&self.place(row), quad, self.anchors.get(row));
        [
            [x.x, y.x, 0.0, at.x],
            [x.y, y.y, 0.0, at.y],
            [x.z, y.z, 0.0, at.z],
            self.color(frames, row),
            quad.uv(),
        ]
    }

    #[inline]
    fn color(&self, frames: &Frames, row: usize) -> [f32; 4] {
        let own = self
            .sprite_tints
            .get(row)
            .map_or(Vec4::ONE, |tint| tint.0.to_vec4());
        let color = frames.color.to_vec4() * own * self.tint(row).map_or(Vec4::ONE, Tint::linear);
        self.glows
            .get(row)
            .map_or(color, |it| glowing_sprite(color, it.linear()))
            .into()
    }

    /// Writes the origins of rows that [have one style](Self::have_one_style), and their sides if
    /// those differ. They are of use only if all lie flat at one z, and then this returns the
    /// style.
    pub(super) fn write_flat(
        &self,
        frames: &Frames,
        origins: WriteOnly<[u8]>,
        own_sides: WriteOnly<[u8]>,
    ) -> Option<Style> {
        let (quad, first) = (self.quads(frames, 0)[0], self.place(0));
        let (z, Mat3A { x_axis, y_axis, .. }) = (first.translation.z, first.matrix3);
        if self.place(self.len() - 1).translation.z != z {
            return None;
        }
        let (level, alike) = match (self.places, self.anchors) {
            (Places::Entities(all), Column::Each(anchors)) => {
                let rows = all.iter().zip(anchors);
                write_origins(
                    rows.map(|(place, &anchor)| (place.affine(), anchor)),
                    first,
                    quad,
                    origins,
                )
            }
            (Places::Members(all, offset), Column::Same(anchor)) => write_origins(
                all.iter()
                    .map(|member| (place_of_member(member, &offset), anchor)),
                first,
                quad,
                origins,
            ),
            _ => {
                let rows = (0..self.len()).map(|row| (self.place(row), self.anchors.get(row)));
                write_origins(rows, first, quad, origins)
            }
        };
        let alike = alike && self.are_all_visible();

        let mut style = Style {
            color: self.color(frames, 0),
            uv: quad.uv(),
            z,
            sides: sides(lay(&first, &quad, self.anchors.get(0))),
        };
        let mut flat = level && x_axis.z == 0.0 && y_axis.z == 0.0;
        if flat && !(alike && style.has_sides()) {
            style.sides = Sides::zeroed();
            fill(
                own_sides,
                (0..self.len()).map(|row| {
                    let laid = lay(&self.place(row), &quad, self.anchors.get(row));
                    flat &= (laid[0].z == 0.0) & (laid[1].z == 0.0);
                    if self.is_visible(row) {
                        sides(laid)
                    } else {
                        Sides::zeroed()
                    }
                }),
            );
        }
        flat.then_some(style)
    }

    /// `flags` are what it gets if it has a styling. Without any, the styling is left out.
    #[inline]
    pub(super) fn mesh_record(&self, row: usize, flags: u32) -> MeshRecord {
        let place = self.place(row);
        let Mat3A {
            x_axis: x,
            y_axis: y,
            z_axis: z,
        } = place.matrix3;
        // `array::map` is not always inlined, and then takes half of the time.
        let mut record = MeshRecord {
            place: rows_of(place),
            tag: self.tag(row),
            ..MeshRecord::zeroed()
        };
        let styling = self.styling(row);
        if styling.is_set() && flags != 0 {
            let [tint, data, glow] = styling.values();
            record.normals[8] = pack_glow(glow);
            tint.write_to_slice(&mut record.normals[..4]);
            data.write_to_slice(&mut record.normals[4..8]);
            record.flags = flags;
        } else {
            // The transpose of the inverse, without the two transposes that would cancel out.
            let across = [y.cross(z), z.cross(x), x.cross(y)];
            let scale = z.dot(across[2]).recip();
            record.normals =
                (Mat3A::from_cols(across[0], across[1], across[2]) * scale).to_cols_array();
        }
        record
    }
}
