//! Paints the triangles of merged levels, each on a patch of its own, and packs those into images.

use bevy_asset::RenderAssetUsages;
use bevy_color::{ColorToPacked, LinearRgba, Srgba};
use bevy_math::{UVec2, Vec2, Vec3, Vec3A};
use bevy_mesh::{Indices, Mesh, PrimitiveTopology};

use super::{Merged, paint::Shade, scene::Scene};
use crate::{
    geometry::{Triangle, nearest_shares, normal_of, point_at, scatter},
    tree::{Hit, Tree},
};

/// Where in a texel its rays go.
const SAMPLES: [Vec2; 4] = [
    Vec2::new(-0.375, -0.125),
    Vec2::new(0.125, -0.375),
    Vec2::new(0.375, 0.125),
    Vec2::new(-0.125, 0.375),
];
/// A triangle through which a smaller share of its rays passes gets no holes. Those are only the places
/// at which it overhangs a solid thing.
const LEAST_HOLES: f32 = 0.12;
/// The texels along one side of a patch, at most.
const LONGEST_PATCH: f32 = 250.0;

/// The images of some merged levels, as rows of four bytes for each texel, and their factors.
pub struct Atlas {
    /// In texels.
    pub size: UVec2,
    /// In sRGB, with alpha.
    pub color: Vec<u8>,
    /// Whether any texel is a hole, which is one with an alpha below a half.
    pub has_holes: bool,
    /// The roughness and how metallic it is. If those vary, they are green and blue in a linear image.
    pub finish: (Vec2, Option<Vec<u8>>),
    /// If that varies, there is an image in sRGB.
    pub emissive: (Vec3, Option<Vec<u8>>),
}

#[derive(Clone, Copy, Default)]
struct Texel {
    shade: Shade,
    /// The share of its rays that have hit something.
    solidity: f32,
}

/// The texels of one triangle. Its corners are at the middles of texels, so no neighbour is blended in.
struct Patch {
    size: UVec2,
    corners: [Vec2; 3],
    normals: [Vec3A; 3],
    texels: Vec<Texel>,
    has_holes: bool,
}

pub(super) struct Painted {
    pub(super) triangles: Vec<Triangle>,
    patches: Vec<Patch>,
    /// Above one, the patches that have holes get fewer than their rays have found. Below it, more.
    pub(super) density: f32,
}

impl Painted {
    /// With a `tree` of the triangles, they get holes where rays pass through all that they enclose.
    pub(super) fn new(
        scene: &Scene,
        triangles: Vec<Triangle>,
        texel: f32,
        tree: Option<&Tree>,
    ) -> Self {
        let patches = triangles
            .iter()
            .map(|&it| Patch::new(scene, it, texel, tree))
            .collect();
        Self {
            triangles,
            patches,
            density: 1.0,
        }
    }

    /// Whether a hit would be drawn, with texels that are blended as the GPU does it.
    pub(super) fn is_solid(&self, hit: &Hit, density: f32) -> bool {
        let patch = &self.patches[hit.triangle as usize];
        let at = (0..3)
            .map(|it| patch.corners[it] * hit.shares[it])
            .sum::<Vec2>()
            .max(Vec2::ZERO);
        let alpha = |x, y| {
            let texel = (at.as_uvec2() + UVec2::new(x, y)).min(patch.size - 1);
            patch.alpha((texel.y * patch.size.x + texel.x) as usize, density)
        };
        let row = |y| alpha(0, y) + (alpha(1, y) - alpha(0, y)) * at.x.fract();
        row(0) + (row(1) - row(0)) * at.y.fract() >= 0.5
    }
}

impl Patch {
    fn new(scene: &Scene, triangle: Triangle, texel: f32, tree: Option<&Tree>) -> Self {
        let normal = normal_of(triangle).normalize();
        let edge = |it: usize| triangle[(it + 1) % 3] - triangle[it];
        let base = (0..3)
            .max_by(|&a, &b| {
                edge(a)
                    .length_squared()
                    .total_cmp(&edge(b).length_squared())
            })
            .unwrap_or(0);
        let along = edge(base).normalize();
        let flat = triangle.map(|it| {
            Vec2::new(
                (it - triangle[base]).dot(along),
                (it - triangle[base]).dot(normal.cross(along)),
            )
            .max(Vec2::ZERO)
        });
        let extent = flat[0]
            .max(flat[1])
            .max(flat[2])
            .max(Vec2::splat(texel * 1e-3));
        let steps = (extent / texel)
            .round()
            .clamp(Vec2::ONE, Vec2::splat(LONGEST_PATCH));
        let corners = flat.map(|it| it / extent * steps);
        let (size, outline) = (
            steps.as_uvec2() + 1,
            corners.map(|it| Vec3A::new(it.x, it.y, 0.0)),
        );
        let mut patch = Self {
            size,
            corners,
            normals: [Vec3A::ZERO; 3],
            texels: Vec::new(),
            has_holes: false,
        };

        let (mut inside, mut passed) = (0.0, 0.0);
        for index in 0..size.element_product() {
            let middle = UVec2::new(index % size.x, index / size.x).as_vec2();
            let shares_at = |at: Vec2| nearest_shares(outline, Vec3A::new(at.x, at.y, 0.0));
            let gap = point_at(outline, shares_at(middle)).truncate() - middle;
            if gap.length() > 1.5 {
                patch.texels.push(Texel {
                    solidity: 1.0,
                    ..patch.texels.last().copied().unwrap_or_default()
                });
                continue;
            }
            let center = point_at(triangle, shares_at(middle));
            let far_side = tree.and_then(|it| {
                it.cast((center - normal * texel * 0.01, -normal), f32::MAX, |it| {
                    !it.is_front
                })
            });
            let depth = texel * 2.5 + far_side.map_or(0.0, |it| it.distance);
            let (mut shade, mut hits) = (Shade::default(), 0.0);
            for offset in SAMPLES {
                // A ray right on an edge may pass beside what the edge belongs to.
                let shares =
                    shares_at(middle + offset).lerp(Vec3::ONE / 3.0, 0.2 / steps.max_element());
                let ray = (point_at(triangle, shares) + normal * texel * 0.8, -normal);
                if let Some(hit) = scene.tree.cast(ray, depth, |it| scene.stops(it)) {
                    let (seen, facing) = scene.look_at(&hit);
                    hits += 1.0;
                    shade = shade.towards(seen, 1.0 / hits);
                    (0..3).for_each(|it| {
                        patch.normals[it] += facing * (shares[it] * shares[it] + 0.01)
                    });
                }
            }
            if hits == 0.0
                && let Some(hit) = scene.tree.nearest(center, texel * 4.0, 0.0)
            {
                shade = scene.look_at(&hit).0;
            }
            (inside, passed) = (inside + 1.0, passed + 1.0 - hits / 4.0);
            patch.texels.push(Texel {
                shade,
                solidity: hits / 4.0,
            });
        }
        patch.has_holes = tree.is_some() && passed > inside * LEAST_HOLES;
        patch.normals = patch.normals.map(|it| it.normalize_or(normal));
        patch
    }

    /// Zero or one. A texel that is partly solid is so by chance, which adds up right.
    fn alpha(&self, index: usize, density: f32) -> f32 {
        let solidity = self.texels[index].solidity + density - 1.0;
        let chance = scatter(
            index + (self.corners[0].x + self.corners[1].x + self.corners[2].x).to_bits() as usize,
        );
        f32::from(!self.has_holes || solidity > chance)
    }
}

/// Lays all patches out in rows, the tallest first. Returns the size of it all, and the corner of each.
fn lay_out(patches: &[(&Patch, f32)]) -> (UVec2, Vec<UVec2>) {
    let area: u32 = patches.iter().map(|it| it.0.size.element_product()).sum();
    let width = patches
        .iter()
        .map(|it| it.0.size.x)
        .fold(area.isqrt() + 1, u32::max);
    let mut order = Vec::from_iter(0..patches.len());
    order.sort_by_key(|&it| core::cmp::Reverse(patches[it].0.size.y));
    let (mut corners, mut next, mut height) = (vec![UVec2::ZERO; patches.len()], UVec2::ZERO, 0);
    for index in order {
        let size = patches[index].0.size;
        if next.x + size.x > width {
            next = UVec2::new(0, height);
        }
        corners[index] = next;
        (next.x, height) = (next.x + size.x, height.max(next.y + size.y));
    }
    (UVec2::new(width, height), corners)
}

pub(super) fn pack(levels: Vec<(Painted, f32)>) -> Merged {
    let patches = Vec::from_iter(
        levels
            .iter()
            .flat_map(|(level, _)| level.patches.iter().map(|it| (it, level.density))),
    );
    let (size, corners) = lay_out(&patches);
    let image = |bytes_of: &dyn Fn(Shade, f32) -> [u8; 4]| {
        let mut bytes = vec![[0; 4]; size.element_product() as usize];
        for (&(patch, density), corner) in patches.iter().zip(&corners) {
            for (index, texel) in (0..).zip(&patch.texels) {
                let at = corner + UVec2::new(index % patch.size.x, index / patch.size.x);
                bytes[(at.y * size.x + at.x) as usize] =
                    bytes_of(texel.shade, patch.alpha(index as usize, density));
            }
        }
        bytes.into_flattened()
    };
    let in_srgb = |color: Vec3, alpha| {
        Srgba::from(LinearRgba::new(color.x, color.y, color.z, alpha)).to_u8_array()
    };
    // Texels that no ray has reached have nothing at all.
    let shades = || {
        patches
            .iter()
            .flat_map(|it| &it.0.texels)
            .map(|it| it.shade)
            .filter(|it| *it != Shade::default())
    };
    let first = shades().next().unwrap_or_default();
    let finish = match shades().all(|it| it.finish.abs_diff_eq(first.finish, 0.01)) {
        true => (first.finish, None),
        false => (
            Vec2::ONE,
            Some(image(&|it, _| {
                LinearRgba::rgb(0.0, it.finish.x, it.finish.y).to_u8_array()
            })),
        ),
    };
    let brightest = shades()
        .map(|it| it.emissive.max_element())
        .fold(0.0, f32::max);
    let emissive =
        match shades().all(|it| it.emissive.abs_diff_eq(first.emissive, brightest * 0.004)) {
            true => (first.emissive, None),
            false => (
                Vec3::splat(brightest),
                Some(image(&|it, _| in_srgb(it.emissive / brightest, 1.0))),
            ),
        };
    let atlas = Atlas {
        size,
        color: image(&|it, alpha| in_srgb(it.color, alpha)),
        has_holes: patches.iter().any(|it| it.0.has_holes),
        finish,
        emissive,
    };

    let mut corners = corners.into_iter();
    let mesh_of = |(level, error): &(Painted, f32)| {
        let uvs = (level.patches.iter().zip(&mut corners)).flat_map(|(patch, corner)| {
            patch
                .corners
                .map(|it| (corner.as_vec2() + it + 0.5) / size.as_vec2())
        });
        let normals = level
            .patches
            .iter()
            .flat_map(|it| it.normals.map(Vec3::from));
        let places = Vec::from_iter(
            level
                .triangles
                .as_flattened()
                .iter()
                .map(|&it| Vec3::from(it)),
        );
        let mesh = Mesh::new(
            PrimitiveTopology::TriangleList,
            RenderAssetUsages::default(),
        )
        .with_inserted_indices(Indices::U32((0..places.len() as u32).collect()))
        .with_inserted_attribute(Mesh::ATTRIBUTE_POSITION, places)
        .with_inserted_attribute(Mesh::ATTRIBUTE_NORMAL, Vec::from_iter(normals))
        .with_inserted_attribute(Mesh::ATTRIBUTE_UV_0, Vec::from_iter(uvs));
        (mesh, *error)
    };
    Merged {
        levels: levels.iter().map(mesh_of).collect(),
        atlas,
    }
}
