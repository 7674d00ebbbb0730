//! Reads the glTF extension `EXT_mesh_gpu_instancing`, by which a node places its mesh many times.

use bevy_app::App;
use bevy_asset::LoadContext;
use bevy_ecs::prelude::*;
use bevy_gltf::extensions::{
    ErasedGltfExtensionHandler, GltfExtensionHandler, GltfExtensionHandlers,
};
use bevy_math::{Quat, Vec3};
use bevy_mesh::{Mesh, MeshVertexAttribute};
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;
use gltf::{
    Accessor,
    accessor::{DataType, Dimensions, Item, Iter},
};

use crate::limits::PREFAB_ENTITIES;

const EXTENSION: &str = "EXT_mesh_gpu_instancing";

/// On a node of a scene: where its mesh stands within it, or why that cannot be read.
#[derive(Component, Reflect, Clone)]
#[reflect(Component, Clone)]
#[type_path = "bevy_lineage"]
pub(super) struct GpuInstances(pub(super) Result<Vec<Transform>, String>);

/// Bevy shows the buffers only with a primitive, and the entities only later.
#[derive(Clone, Default)]
struct Handler(Option<HashMap<usize, GpuInstances>>);

#[derive(Resource)]
struct Installed;

pub(crate) fn read_gpu_instances(app: &mut App) {
    if !app.world().contains_resource::<Installed>()
        && let Some(handlers) = app.world().get_resource::<GltfExtensionHandlers>()
    {
        bevy_lineage_format::internal::wait_for(handlers.0.write())
            .into_iter()
            .for_each(|mut all| all.push(Box::new(Handler::default())));
        app.insert_resource(Installed)
            .register_type::<GpuInstances>();
    }
}

impl GltfExtensionHandler for Handler {
    fn dyn_clone(&self) -> Box<dyn ErasedGltfExtensionHandler> {
        Box::new(self.clone())
    }

    async fn on_gltf_primitive(
        &mut self,
        _: &mut LoadContext<'_>,
        file: &gltf::Gltf,
        _: &gltf::Mesh<'_>,
        _: &gltf::Primitive<'_>,
        buffers: &[Vec<u8>],
        _: &HashMap<Box<str>, MeshVertexAttribute>,
        _: bool,
        _: bool,
        _: &mut Option<Mesh>,
    ) {
        self.0.get_or_insert_with(|| {
            let mut room = PREFAB_ENTITIES as usize;
            let read = |node: gltf::Node| {
                let attributes = node
                    .mesh()
                    .and(node.extension_value(EXTENSION))?
                    .get("attributes");
                let all = read_instances(file, buffers, attributes, &mut room);
                let explain = |why| format!("its `{EXTENSION}` {why}");
                Some((node.index(), GpuInstances(all.map_err(explain))))
            };
            file.nodes().filter_map(read).collect()
        });
    }

    fn on_gltf_node(
        &mut self,
        _: &mut LoadContext<'_>,
        node: &gltf::Node,
        entity: &mut EntityWorldMut,
    ) {
        if let Some(instances) = self.0.as_ref().and_then(|all| all.get(&node.index())) {
            entity.insert(instances.clone());
        }
    }
}

fn damaged() -> String {
    "has been damaged. Export the file again.".to_owned()
}

/// `room` is how many instances the file may still have.
fn read_instances(
    file: &gltf::Gltf,
    buffers: &[Vec<u8>],
    attributes: Option<&serde_json::Value>,
    room: &mut usize,
) -> Result<Vec<Transform>, String> {
    let attributes = attributes
        .and_then(|it| it.as_object())
        .ok_or_else(damaged)?;
    let accessor =
        |index: &serde_json::Value| file.accessors().nth(usize::try_from(index.as_u64()?).ok()?);
    let count = attributes
        .values()
        .next()
        .and_then(accessor)
        .ok_or_else(damaged)?
        .count();
    *room = room.checked_sub(count).ok_or_else(|| {
        format!("brings the file to more than {PREFAB_ENTITIES} instances. Split the file.")
    })?;
    let mut all = vec![Transform::IDENTITY; count];
    for (name, index) in attributes.iter().filter(|_| count > 0) {
        let from = accessor(index)
            .filter(|it| it.count() == count)
            .ok_or_else(damaged)?;
        let is_whole = match (name.as_str(), from.dimensions(), from.data_type()) {
            ("TRANSLATION", Dimensions::Vec3, DataType::F32) => {
                fill(&mut all, from, buffers, |it, value| {
                    it.translation = Vec3::from_array(value)
                })
            }
            ("SCALE", Dimensions::Vec3, DataType::F32) => {
                fill(&mut all, from, buffers, |it, value| {
                    it.scale = Vec3::from_array(value)
                })
            }
            ("ROTATION", Dimensions::Vec4, DataType::F32) => {
                fill(&mut all, from, buffers, turn::<f32>)
            }
            ("ROTATION", Dimensions::Vec4, DataType::I16) => {
                fill(&mut all, from, buffers, turn::<i16>)
            }
            ("ROTATION", Dimensions::Vec4, DataType::I8) => {
                fill(&mut all, from, buffers, turn::<i8>)
            }
            ("TRANSLATION" | "SCALE" | "ROTATION", ..) => false,
            _ => true,
        };
        is_whole.then_some(()).ok_or_else(damaged)?;
    }
    all.iter()
        .all(Transform::is_finite)
        .then_some(all)
        .ok_or_else(damaged)
}

/// Whole numbers are fractions of their largest, which a rotation's length of 1 accounts for.
fn turn<T: Into<f32>>(place: &mut Transform, parts: [T; 4]) {
    place.rotation = Quat::from_array(parts.map(Into::into)).normalize();
}

/// Returns whether there was a value for each.
fn fill<T: Item>(
    all: &mut [Transform],
    accessor: Accessor,
    buffers: &[Vec<u8>],
    set: impl Fn(&mut Transform, T),
) -> bool {
    let is_spaced = accessor
        .view()
        .and_then(|it| it.stride())
        .is_none_or(|it| it >= accessor.size());
    let values = is_spaced
        .then(|| Iter::<T>::new(accessor, |it| buffers.get(it.index()).map(Vec::as_slice)));
    let pairs = all.iter_mut().zip(values.flatten().into_iter().flatten());
    pairs.map(|(place, value)| set(place, value)).count() == all.len()
}
