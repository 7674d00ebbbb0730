//! Meshes that are written out in a file.

use core::fmt::{Debug, Write};

use bevy_asset::RenderAssetUsages;
use bevy_math::{Vec2, Vec3, primitives::*};
use bevy_mesh::{Indices, Mesh, MeshVertexAttribute, PrimitiveTopology, VertexAttributeValues};
use bevy_platform::collections::HashMap;

use super::{Result, nodes::match_fields, shorthand::read_numbers, syntax::Raw};
use crate::{document::LazyMesh, error::suggest, limits};

const SHAPES: [&str; 10] = [
    "Cuboid",
    "Sphere",
    "Cylinder",
    "Capsule",
    "Cone",
    "Torus",
    "Plane",
    "Rectangle",
    "Circle",
    "Triangles",
];

/// The fields of `Triangles` besides `indices`, with the numbers in each vertex.
const ATTRIBUTES: [(&str, MeshVertexAttribute, usize); 5] = [
    ("positions", Mesh::ATTRIBUTE_POSITION, 3),
    ("normals", Mesh::ATTRIBUTE_NORMAL, 3),
    ("uvs", Mesh::ATTRIBUTE_UV_0, 2),
    ("tangents", Mesh::ATTRIBUTE_TANGENT, 4),
    ("colors", Mesh::ATTRIBUTE_COLOR, 4),
];

fn sizes<const N: usize>(raw: Raw, fields: [(&str, f32); N]) -> Result<[f32; N]> {
    let sizes = read_numbers(raw, fields)?;
    if sizes.iter().all(|size| (1e-6..=1e9).contains(size)) {
        Ok(sizes)
    } else {
        Err(raw.fault("Each size of a shape must be from 0.000001 to 1000000000."))
    }
}

/// Counts the bytes of a file's meshes without generating them.
#[derive(Default)]
pub(super) struct MeshBudget {
    spent: usize,
    /// All the meshes of one shape have as many vertices.
    by_shape: HashMap<String, usize>,
}

impl MeshBudget {
    pub(super) fn read_mesh(&mut self, raw: Raw) -> Result<LazyMesh> {
        let (mesh, shape) = (read_mesh(raw)?, raw.name().unwrap_or_default());
        let measure =
            || mesh.get_vertex_buffer_size() + mesh.get_index_buffer_bytes().map_or(0, <[u8]>::len);
        self.spent += match shape {
            "Triangles" => measure(),
            _ => *self.by_shape.entry_ref(shape).or_insert_with(measure),
        };
        if self.spent > limits::MESH_BYTES {
            return Err(raw.fault(format!(
                "The file's meshes come to more than {} MiB. Split it, or scale one shape with `Transform`.",
                limits::MESH_BYTES >> 20
            )));
        }
        Ok(mesh)
    }
}

fn lazy(shape: impl Into<Mesh> + Send + 'static) -> LazyMesh {
    LazyMesh::new(Box::new(|| shape.into()))
}

fn read_mesh(raw: Raw) -> Result<LazyMesh> {
    let round = || sizes(raw, [("radius", 0.5)]).map(|[radius]| radius);
    let upright = || sizes(raw, [("radius", 0.5), ("height", 1.0)]);
    match raw.name().unwrap_or_default() {
        "Cuboid" => sizes(raw, [("x", 1.0), ("y", 1.0), ("z", 1.0)])
            .map(|[x, y, z]| lazy(Cuboid::new(x, y, z))),
        "Sphere" => round().map(|radius| lazy(Sphere::new(radius))),
        "Cylinder" => upright().map(|[radius, height]| lazy(Cylinder::new(radius, height))),
        "Cone" => upright().map(|[radius, height]| lazy(Cone::new(radius, height))),
        "Capsule" => sizes(raw, [("radius", 0.5), ("length", 1.0)])
            .map(|[radius, length]| lazy(Capsule3d::new(radius, length))),
        "Torus" => sizes(raw, [("inner_radius", 0.5), ("outer_radius", 1.0)])
            .map(|[inner, outer]| lazy(Torus::new(inner, outer))),
        "Plane" => sizes(raw, [("x", 1.0), ("z", 1.0)])
            .map(|[x, z]| lazy(Plane3d::new(Vec3::Y, Vec2::new(x, z) / 2.0))),
        "Rectangle" => {
            sizes(raw, [("x", 1.0), ("y", 1.0)]).map(|[x, y]| lazy(Rectangle::new(x, y)))
        }
        "Circle" => round().map(|radius| lazy(Circle::new(radius))),
        "Triangles" => read_triangles(raw).map(lazy),
        other => Err(raw.fault(format!(
            "Expected the path of a mesh, or a shape.{}",
            suggest(other, SHAPES)
        ))),
    }
}

fn read_triangles(raw: Raw) -> Result<Mesh> {
    let names: Vec<&str> = (ATTRIBUTES
        .iter()
        .map(|attribute| attribute.0)
        .chain(["indices"]))
    .collect();
    let fields = match_fields(raw.fields("the vertices")?, &names, "`Triangles`")?;
    let mut mesh = Mesh::new(
        PrimitiveTopology::TriangleList,
        RenderAssetUsages::default(),
    );
    let mut count = None;
    for ((name, attribute, width), field) in ATTRIBUTES.into_iter().zip(&fields) {
        let Some(field) = *field else {
            continue;
        };
        let values: VertexAttributeValues = match width {
            2 => field.parse::<Vec<[f32; 2]>>()?.into(),
            3 => field.parse::<Vec<[f32; 3]>>()?.into(),
            _ => field.parse::<Vec<[f32; 4]>>()?.into(),
        };
        if *count.get_or_insert(values.len()) != values.len() {
            return Err(field.fault(format!("Give `{name}` as many entries as `positions`.")));
        }
        mesh.insert_attribute(attribute, values);
    }
    let count = (count.filter(|&count| count > 0 && fields[0].is_some()))
        .ok_or_else(|| raw.fault("`Triangles` needs `positions`."))?;

    let mut corners = count;
    if let Some(field) = fields[ATTRIBUTES.len()] {
        let indices: Vec<u32> = field.parse()?;
        if indices.iter().any(|&index| index as usize >= count) {
            return Err(field.fault(format!(
                "Each index must be below {count}, the number of positions."
            )));
        }
        corners = indices.len();
        mesh.insert_indices(Indices::U32(indices));
    }
    match corners % 3 {
        0 => Ok(mesh),
        _ => Err(raw.fault(format!(
            "A triangle has three corners, and here are {corners} in all."
        ))),
    }
}

/// A mesh as `Triangles`, if that can say all of it.
pub(crate) fn write_mesh(mesh: &Mesh) -> Option<String> {
    fn tuples<const N: usize>(vertices: &[[f32; N]]) -> String {
        let tuple = |vertex: &dyn Debug| format!("{vertex:?}").replace('[', "(").replace(']', ")");
        let tuples: Vec<String> = vertices.iter().map(|vertex| tuple(vertex)).collect();
        format!("[{}]", tuples.join(", "))
    }

    let mut text = String::from("Triangles(");
    for (attribute, values) in mesh.try_attributes().ok()? {
        let (name, ..) = ATTRIBUTES.iter().find(|known| known.1.id == attribute.id)?;
        let list = match values {
            VertexAttributeValues::Float32x2(values) => tuples(values),
            VertexAttributeValues::Float32x3(values) => tuples(values),
            VertexAttributeValues::Float32x4(values) => tuples(values),
            _ => return None,
        };
        write!(text, "{name}: {list}, ").ok()?;
    }
    if let Some(indices) = mesh.try_indices_option().ok()? {
        write!(text, "indices: {:?}", indices.iter().collect::<Vec<_>>()).ok()?;
    }
    (mesh.primitive_topology() == PrimitiveTopology::TriangleList)
        .then(|| format!("{})", text.trim_end_matches(", ")))
}
