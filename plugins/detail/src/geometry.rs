//! Triangles, and reading them from a mesh.

use bevy_math::{Vec3, Vec3A, Vec4};
use bevy_mesh::{Indices, Mesh, MeshVertexAttribute, PrimitiveTopology, VertexAttributeValues};

pub(crate) type Triangle = [Vec3A; 3];

/// Its length is twice the triangle's area.
#[inline]
pub(crate) fn normal_of([a, b, c]: Triangle) -> Vec3A {
    (b - a).cross(c - a)
}

/// `shares` has the weight of each corner.
#[inline]
pub(crate) fn point_at([a, b, c]: Triangle, shares: Vec3) -> Vec3A {
    a * shares.x + b * shares.y + c * shares.z
}

/// The shares of the corners in the point of a triangle that is nearest to another point.
#[inline]
pub(crate) fn nearest_shares(triangle @ [a, b, c]: Triangle, point: Vec3A) -> Vec3 {
    let normal = normal_of(triangle);
    let [to_a, to_b, to_c] = triangle.map(|it| it - point);
    let areas = Vec3::new(
        to_b.cross(to_c).dot(normal),
        to_c.cross(to_a).dot(normal),
        to_a.cross(to_b).dot(normal),
    );
    if areas.min_element() >= 0.0 && areas.element_sum() > 0.0 {
        return areas / areas.element_sum();
    }
    let on_edge = |from: Vec3A, to: Vec3A| {
        let along = to - from;
        let share = ((point - from).dot(along) / along.length_squared().max(f32::MIN_POSITIVE))
            .clamp(0.0, 1.0);
        ((from + along * share).distance_squared(point), share)
    };
    let (ab, bc, ca) = (on_edge(a, b), on_edge(b, c), on_edge(c, a));
    if ab.0 <= bc.0.min(ca.0) {
        Vec3::new(1.0 - ab.1, ab.1, 0.0)
    } else if bc.0 <= ca.0 {
        Vec3::new(0.0, 1.0 - bc.1, bc.1)
    } else {
        Vec3::new(ca.1, 0.0, 1.0 - ca.1)
    }
}

/// The least and the greatest corner of the box around some points.
pub(crate) fn box_around(points: impl IntoIterator<Item = Vec3A>) -> [Vec3A; 2] {
    (points.into_iter()).fold([Vec3A::MAX, Vec3A::MIN], |[min, max], it| {
        [min.min(it), max.max(it)]
    })
}

/// A number from 0 to 1 that looks random, and is the same in every run.
pub(crate) fn scatter(seed: usize) -> f32 {
    let mut bits = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    ((bits ^ bits >> 32) as u32 >> 8) as f32 / (1 << 24) as f32
}

/// What the levels depend on of a mesh. A list is empty if the mesh lacks its attribute.
pub(crate) struct Geometry {
    pub(crate) places: Vec<Vec3A>,
    pub(crate) triangles: Vec<[u32; 3]>,
    pub(crate) normals: Vec<Vec4>,
    pub(crate) uvs: Vec<Vec4>,
    pub(crate) colors: Vec<Vec4>,
}

impl Geometry {
    /// `None` for a mesh that is not made of triangles, or is broken.
    pub(crate) fn of(mesh: &Mesh) -> Option<Self> {
        let places = mesh.attribute(Mesh::ATTRIBUTE_POSITION)?.as_float3()?;
        let count = places.len();
        let is_sound = mesh.primitive_topology() == PrimitiveTopology::TriangleList
            && mesh.attributes().all(|(_, values)| values.len() == count)
            && places.as_flattened().iter().all(|it| it.is_finite())
            && mesh.indices().map_or(count, Indices::len).is_multiple_of(3)
            && (mesh.indices()).is_none_or(|all| all.iter().all(|index| index < count));
        let indices: Vec<u32> = match mesh.indices() {
            Some(all) => all.iter().map(|it| it as u32).collect(),
            None => (0..count as u32).collect(),
        };
        is_sound.then(|| Self {
            places: places.iter().map(|&it| it.into()).collect(),
            triangles: indices.as_chunks().0.to_vec(),
            normals: vectors(mesh, Mesh::ATTRIBUTE_NORMAL),
            uvs: vectors(mesh, Mesh::ATTRIBUTE_UV_0),
            colors: vectors(mesh, Mesh::ATTRIBUTE_COLOR),
        })
    }

    pub(crate) fn corners(&self, triangle: [u32; 3]) -> Triangle {
        triangle.map(|it| self.places[it as usize])
    }
}

pub(crate) fn vectors(mesh: &Mesh, attribute: MeshVertexAttribute) -> Vec<Vec4> {
    match mesh.attribute(attribute) {
        Some(VertexAttributeValues::Float32x2(all)) => all
            .iter()
            .map(|&[x, y]| Vec4::new(x, y, 0.0, 0.0))
            .collect(),
        Some(VertexAttributeValues::Float32x3(all)) => all
            .iter()
            .map(|&[x, y, z]| Vec4::new(x, y, z, 0.0))
            .collect(),
        Some(VertexAttributeValues::Float32x4(all)) => all.iter().map(|&it| it.into()).collect(),
        _ => Vec::new(),
    }
}

/// The value of an attribute within a triangle. `None` if the mesh lacks it.
#[inline]
pub(crate) fn value_at(values: &[Vec4], vertices: [u32; 3], shares: Vec3) -> Option<Vec4> {
    let [a, b, c] = vertices.map(|it| values.get(it as usize).copied());
    Some(a? * shares.x + b? * shares.y + c? * shares.z)
}
