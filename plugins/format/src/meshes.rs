//! Meshes that are written out in a file.

use core::fmt::Write as _;
use std::sync::LazyLock;

use bevy_asset::RenderAssetUsages;
use bevy_math::{Vec2, Vec3, primitives::*};
use bevy_mesh::{Indices, Mesh, MeshVertexAttribute, PrimitiveTopology, VertexAttributeValues};
use bevy_platform::collections::HashMap;
use bevy_reflect::{ReflectRef, structs::Struct};

use crate::{
    error::{Refusal, Result, suggest},
    reader::read_numbers,
    spelling::write_float,
    syntax::Raw,
};

/// A shape is generated only when the whole file has proved to be within the limits.
pub type LazyMesh = LazyLock<Mesh, Box<dyn FnOnce() -> Mesh + Send>>;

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
pub(crate) struct MeshBudget {
    pub(crate) spent: usize,
    /// All the meshes of one shape have as many vertices.
    by_shape: HashMap<String, usize>,
}

impl MeshBudget {
    pub(crate) fn read_mesh(&mut self, raw: Raw) -> Result<LazyMesh> {
        let (mesh, shape) = (read_mesh(raw)?, raw.name().unwrap_or_default());
        let measure = || bytes_of(&mesh);
        self.spent += match shape {
            "Triangles" => measure(),
            _ => *self.by_shape.entry_ref(shape).or_insert_with(measure),
        };
        Ok(mesh)
    }
}

/// What a mesh takes once it has been read, which gives each index four bytes.
pub(crate) fn bytes_of(mesh: &Mesh) -> usize {
    let vertices = mesh
        .attributes()
        .map(|(_, values)| values.get_bytes().len());
    vertices.sum::<usize>() + mesh.indices().map_or(0, |indices| indices.len() * 4)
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
    let [a, b, c, d, e] = ATTRIBUTES.map(|attribute| attribute.0);
    let [fields @ .., indices] =
        raw.fields(&[a, b, c, d, e, "indices"], "the vertices", "`Triangles`")?;
    let mut mesh = Mesh::new(
        PrimitiveTopology::TriangleList,
        RenderAssetUsages::default(),
    );
    for ((_, attribute, width), field) in ATTRIBUTES.into_iter().zip(fields) {
        let Some(field) = field else {
            continue;
        };
        let values: VertexAttributeValues = match width {
            2 => field.parse::<Vec<[f32; 2]>>()?.into(),
            3 => field.parse::<Vec<[f32; 3]>>()?.into(),
            _ => field.parse::<Vec<[f32; 4]>>()?.into(),
        };
        mesh.insert_attribute(attribute, values);
    }
    if let Some(indices) = indices {
        mesh.insert_indices(Indices::U32(indices.parse()?));
    }
    match flaw_of(&mesh) {
        Some((Flaw::Attribute(index), message)) => Err(fields[index].unwrap_or(raw).fault(message)),
        Some((Flaw::Indices, message)) => Err(indices.unwrap_or(raw).fault(message)),
        Some((Flaw::Whole, message)) => Err(raw.fault(message)),
        None => Ok(mesh),
    }
}

/// Where the message about a mesh belongs.
enum Flaw {
    Attribute(usize),
    Indices,
    Whole,
}

/// What keeps a list of triangles from being drawn. Neither the reader nor the writer lets it pass.
fn flaw_of(mesh: &Mesh) -> Option<(Flaw, String)> {
    let Some(count) = mesh
        .attribute(Mesh::ATTRIBUTE_POSITION)
        .map(VertexAttributeValues::len)
    else {
        return Some((Flaw::Whole, "`Triangles` needs `positions`.".to_owned()));
    };
    for (index, (name, attribute, _)) in ATTRIBUTES.into_iter().enumerate() {
        if mesh
            .attribute(attribute)
            .is_some_and(|values| values.len() != count)
        {
            return Some((
                Flaw::Attribute(index),
                format!("Give `{name}` as many entries as `positions`."),
            ));
        }
    }
    if mesh
        .indices()
        .is_some_and(|indices| indices.iter().any(|index| index >= count))
    {
        return Some((
            Flaw::Indices,
            format!("Each index must be below {count}, the number of positions."),
        ));
    }
    let corners = mesh.indices().map_or(count, Indices::len);
    (!corners.is_multiple_of(3)).then(|| {
        (
            Flaw::Whole,
            format!("A triangle has three corners, and here are {corners} in all."),
        )
    })
}

/// The field exists only with Bevy's `morph` feature, so it is asked for by name.
fn has_morph_targets(mesh: &Mesh) -> bool {
    let field = mesh.field("morph_targets").map(|field| field.reflect_ref());
    matches!(field, Some(ReflectRef::Enum(data)) if data.variant_name() == "Data")
}

/// Writes a mesh as `Triangles`, if that can say all of it.
pub(crate) fn write_mesh(mesh: &Mesh, out: &mut String) -> Result<(), Refusal> {
    let attributes =
        (mesh.try_attributes()).map_err(|_| "Its data is kept only for the renderer.")?;
    if mesh.primitive_topology() != PrimitiveTopology::TriangleList || has_morph_targets(mesh) {
        return Err("Only a plain list of triangles can be.".to_owned());
    } else if let Some((_, flaw)) = flaw_of(mesh) {
        return Err(flaw);
    }
    out.push_str("Triangles(");
    for (index, (attribute, values)) in attributes.enumerate() {
        let unknown = || format!("`Triangles` has no place for its `{}`.", attribute.name);
        let &(name, _, width) =
            (ATTRIBUTES.iter().find(|known| known.1.id == attribute.id)).ok_or_else(unknown)?;
        let numbers = match (values, width) {
            (VertexAttributeValues::Float32x2(values), 2) => values.as_flattened(),
            (VertexAttributeValues::Float32x3(values), 3) => values.as_flattened(),
            (VertexAttributeValues::Float32x4(values), 4) => values.as_flattened(),
            _ => return Err(unknown()),
        };
        out.extend([if index > 0 { ", " } else { "" }, name, ": ["]);
        for (index, &number) in numbers.iter().enumerate() {
            out.push_str(if index % width > 0 {
                ", "
            } else if index > 0 {
                "), ("
            } else {
                "("
            });
            write_float(number, out);
        }
        out.push_str(if numbers.is_empty() { "]" } else { ")]" });
    }
    if let Some(indices) = mesh.indices() {
        _ = write!(out, ", indices: {:?}", Vec::from_iter(indices.iter()));
    }
    out.push(')');
    Ok(())
}
