//! Generates small glTF models.

use bevy::{mesh::VertexAttributeValues, prelude::*};
use serde_json::{Value, json};

/// A glTF in the making. Its one scene has the nodes that have no parent.
#[derive(Default, Clone)]
pub struct Model {
    nodes: Vec<Value>,
    roots: Vec<usize>,
    meshes: Vec<Value>,
    materials: Vec<Value>,
    lights: Vec<Value>,
    skins: Vec<Value>,
    animations: Vec<Value>,
    accessors: Vec<Value>,
    views: Vec<Value>,
    buffer: Vec<u8>,
}

const FLOAT: u32 = 5126;
const BYTE: u32 = 5121;

fn push(list: &mut Vec<Value>, value: Value) -> usize {
    list.push(value);
    list.len() - 1
}

impl Model {
    /// A body with a column of boxes on each side: `nodes` in all, each with a mesh.
    pub fn totem(nodes: usize) -> Self {
        let mut model = Self::default();
        let body = model.add_box(None, "body", Vec3::ZERO, Srgba::RED);
        let mut tips = [body; 2];
        for index in 1..nodes {
            let side = if index < 3 {
                index as f32 * 2.0 - 3.0
            } else {
                0.0
            };
            let (name, color) = (
                format!("box {index}"),
                Color::hsl(index as f32 * 40.0, 0.7, 0.5),
            );
            tips[index % 2] = model.add_box(
                Some(tips[index % 2]),
                &name,
                Vec3::new(side * 0.5, 0.5, 0.0),
                color.into(),
            );
        }
        model
    }

    /// Adds an empty node, and returns its index.
    pub fn add_node(&mut self, parent: Option<usize>, name: &str, place: Vec3) -> usize {
        let index = push(
            &mut self.nodes,
            json!({ "name": name, "translation": place.to_array() }),
        );
        match parent.map(|parent| &mut self.nodes[parent]["children"]) {
            Some(Value::Array(children)) => children.push(index.into()),
            Some(none) => *none = json!([index]),
            None => self.roots.push(index),
        }
        index
    }

    /// Adds a node with a cube. Its mesh is `cube`, and its material `paint`.
    pub fn add_box(
        &mut self,
        parent: Option<usize>,
        name: &str,
        place: Vec3,
        color: Srgba,
    ) -> usize {
        let cube = Mesh::from(Cuboid::from_length(0.45)).with_duplicated_vertices();
        let mut attribute = |attribute| match cube.attribute(attribute) {
            Some(VertexAttributeValues::Float32x3(values)) => {
                self.add_floats(values.as_flattened(), "VEC3", 3)
            }
            _ => unreachable!("a cube has positions and normals"),
        };
        let (positions, normals) = (
            attribute(Mesh::ATTRIBUTE_POSITION),
            attribute(Mesh::ATTRIBUTE_NORMAL),
        );
        let paint = json!({ "baseColorFactor": LinearRgba::from(color).to_f32_array(), "metallicFactor": 0 });
        let material = push(
            &mut self.materials,
            json!({ "name": "paint", "pbrMetallicRoughness": paint }),
        );
        let primitive = json!({ "attributes": { "POSITION": positions, "NORMAL": normals }, "material": material });
        let mesh = push(
            &mut self.meshes,
            json!({ "name": "cube", "primitives": [primitive] }),
        );
        let node = self.add_node(parent, name, place);
        self.nodes[node]["mesh"] = mesh.into();
        node
    }

    /// Gives a node the cube of another, as a linked duplicate in Blender has.
    pub fn share_mesh(&mut self, node: usize, source: usize) {
        self.nodes[node]["mesh"] = self.nodes[source]["mesh"].clone();
    }

    /// Scales a node.
    pub fn scale(&mut self, node: usize, scale: Vec3) {
        self.nodes[node]["scale"] = json!(scale.to_array());
    }

    /// Gives a node's cube a second primitive.
    pub fn double_primitive(&mut self, node: usize) {
        let primitives = self.primitives(node);
        *primitives = json!([primitives[0], primitives[0]]);
    }

    fn primitives(&mut self, node: usize) -> &mut Value {
        let mesh = self.nodes[node]["mesh"]
            .as_u64()
            .expect("the node has a cube");
        &mut self.meshes[mesh as usize]["primitives"]
    }

    /// Gives a node a point light named `bulb`.
    pub fn add_light(&mut self, node: usize) {
        let light = push(
            &mut self.lights,
            json!({ "name": "bulb", "type": "point", "intensity": 100 }),
        );
        self.nodes[node]["extensions"] = json!({ "KHR_lights_punctual": { "light": light } });
    }

    /// Gives a node one extra.
    pub fn add_extra(&mut self, node: usize, key: &str, value: impl Into<serde_json::Value>) {
        self.nodes[node]["extras"][key] = value.into();
    }

    /// Places a node's cube several times, by `EXT_mesh_gpu_instancing`.
    pub fn add_instances(&mut self, node: usize, places: &[Transform]) {
        let mut attribute = |kind, of: fn(&Transform) -> Vec<f32>| {
            let values = Vec::from_iter(places.iter().flat_map(of).flat_map(f32::to_le_bytes));
            self.add_accessor(
                &values,
                json!({ "componentType": FLOAT, "type": kind, "count": places.len() }),
            )
        };
        let attributes = json!({
            "TRANSLATION": attribute("VEC3", |it| it.translation.to_array().into()),
            "ROTATION": attribute("VEC4", |it| it.rotation.to_array().into()),
            "SCALE": attribute("VEC3", |it| it.scale.to_array().into()),
        });
        self.nodes[node]["extensions"]["EXT_mesh_gpu_instancing"]["attributes"] = attributes;
    }

    /// Gives a node's cube indices, which a physics engine asks of a mesh.
    pub fn add_indices(&mut self, node: usize) {
        let accessor = json!({ "componentType": BYTE, "type": "SCALAR", "count": 36 });
        let indices = self.add_accessor(&Vec::from_iter(0..36), accessor);
        self.primitives(node)[0]["indices"] = indices.into();
    }

    /// Binds a node's cube to `joint`, and adds an animation that lifts that by one in a second.
    pub fn add_skin(&mut self, node: usize, joint: usize) {
        const VERTICES: usize = 36;
        let joints = self.add_accessor(
            &[0; VERTICES * 4],
            json!({ "componentType": BYTE, "type": "VEC4", "count": VERTICES }),
        );
        let weights = self.add_floats([[1.0, 0.0, 0.0, 0.0]; VERTICES].as_flattened(), "VEC4", 4);
        let attributes = &mut self.primitives(node)[0]["attributes"];
        (attributes["JOINTS_0"], attributes["WEIGHTS_0"]) = (joints.into(), weights.into());
        self.nodes[node]["skin"] = push(&mut self.skins, json!({ "joints": [joint] })).into();

        let times = self.add_floats(&[0.0, 1.0], "SCALAR", 1);
        let places = self.add_floats(&[0.0, 0.0, 0.0, 0.0, 1.0, 0.0], "VEC3", 3);
        self.animations.push(json!({
            "samplers": [{ "input": times, "output": places }],
            "channels": [{ "sampler": 0, "target": { "node": joint, "path": "translation" } }],
        }));
    }

    /// Gives a node's cube a morph target, whose weight the last animation takes from zero to `weight`.
    pub fn add_morph(&mut self, node: usize, weight: f32) {
        let shifts = self.add_floats([[0.0, 0.5, 0.0]; 36].as_flattened(), "VEC3", 3);
        self.primitives(node)[0]["targets"] = json!([{ "POSITION": shifts }]);
        let times = self.add_floats(&[0.0, 1.0], "SCALAR", 1);
        let weights = self.add_floats(&[0.0, weight], "SCALAR", 1);
        let animation = self.animations.last_mut().expect("there is an animation");
        let mut add =
            |list: &str, entry| push(animation[list].as_array_mut().expect("it is a list"), entry);
        let sampler = add("samplers", json!({ "input": times, "output": weights }));
        add(
            "channels",
            json!({ "sampler": sampler, "target": { "node": node, "path": "weights" } }),
        );
    }

    /// Names the animation that [`add_skin`](Self::add_skin) has added in this place.
    pub fn name_animation(&mut self, index: usize, name: &str) {
        self.animations[index]["name"] = name.into();
    }

    fn add_floats(&mut self, values: &[f32], kind: &str, width: usize) -> usize {
        let bound = |pick: fn(f32, f32) -> f32| -> Vec<_> {
            (0..width)
                .map(|axis| values[axis..].iter().step_by(width).copied().reduce(pick))
                .collect()
        };
        let bytes: Vec<u8> = values
            .iter()
            .flat_map(|value| value.to_le_bytes())
            .collect();
        self.add_accessor(
            &bytes,
            json!({
                "componentType": FLOAT, "type": kind, "count": values.len() / width,
                "min": bound(f32::min), "max": bound(f32::max),
            }),
        )
    }

    fn add_accessor(&mut self, bytes: &[u8], mut accessor: Value) -> usize {
        let view =
            json!({ "buffer": 0, "byteOffset": self.buffer.len(), "byteLength": bytes.len() });
        self.buffer.extend(bytes);
        accessor["bufferView"] = push(&mut self.views, view).into();
        push(&mut self.accessors, accessor)
    }

    fn document(&self, buffer: Value) -> Vec<u8> {
        let document = json!({
            "asset": { "version": "2.0" },
            "extensionsUsed": ["KHR_lights_punctual"],
            "extensions": { "KHR_lights_punctual": { "lights": self.lights } },
            "scenes": [{ "nodes": self.roots }],
            "nodes": self.nodes, "meshes": self.meshes, "materials": self.materials,
            "skins": self.skins, "animations": self.animations,
            "accessors": self.accessors, "bufferViews": self.views, "buffers": [buffer],
        });
        document.to_string().into_bytes()
    }

    /// The bytes of a `.gltf` file, and of the file named `buffer` beside it.
    pub fn gltf(&self, buffer: &str) -> (Vec<u8>, &[u8]) {
        (
            self.document(json!({ "byteLength": self.buffer.len(), "uri": buffer })),
            &self.buffer,
        )
    }

    /// The bytes of a `.glb` file.
    pub fn glb(&self) -> Vec<u8> {
        let mut text = self.document(json!({ "byteLength": self.buffer.len() }));
        text.resize(text.len().next_multiple_of(4), b' ');
        let number = |number: usize| (number as u32).to_le_bytes();
        let total = 28 + text.len() + self.buffer.len();
        [
            b"glTF",
            &number(2)[..],
            &number(total),
            &number(text.len()),
            b"JSON",
            &text,
            &number(self.buffer.len()),
            b"BIN\0",
            &self.buffer,
        ]
        .concat()
    }
}
