//! Turns the nodes of a glTF level into instances: those that stand for a prefab, and those that
//! place a mesh many times.

use alloc::sync::Arc;
use core::any::TypeId;
use std::path::PathBuf;

use bevy_app::App;
use bevy_asset::AssetPath;
use bevy_camera::visibility::Visibility;
use bevy_ecs::prelude::*;
use bevy_gltf::{GltfExtras, GltfMeshExtras, GltfMeshName};
use bevy_lineage_format::internal::{
    ComponentType, Fault, Patch, PrefabName, Statement, split_prefab_path,
};
use bevy_lineage_prefab::{Folded, Standalone};
use bevy_mesh::{Mesh3d, skinning::SkinnedMesh};
use bevy_reflect::{Reflect, TypeRegistry};
use bevy_transform::components::Transform;

use super::gpu_instances::GpuInstances;
use crate::{
    compat::is_morph_weights,
    document::{Document, Likeness, Node},
    outline::placeable,
};

/// The extra by which a node or its mesh names a prefab.
const EXTRA: &str = "lineage_prefab";

/// A node of a glTF, as a rule of [`add_level_rule`](LevelAppExt::add_level_rule) sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LevelNode<'a> {
    /// The scene that it is in.
    pub file: &'a AssetPath<'static>,
    /// As in `House.017`.
    pub name: &'a str,
    /// The name without the number that Blender gives to a copy, as in `House`.
    pub stem: &'a str,
    /// The name of its mesh.
    pub mesh: Option<&'a str>,
    /// Its extras, as JSON. Blender writes an object's custom properties there.
    pub extras: Option<&'a str>,
}

type Rule = Box<dyn Fn(&LevelNode) -> Option<String> + Send + Sync>;

#[derive(Resource, Default)]
pub(crate) struct LevelRules(Vec<(PathBuf, Rule)>);

/// Lets the nodes of glTF levels stand for prefabs, on [`App`].
pub trait LevelAppExt {
    /// For the glTFs at or under a path of the asset folder: `rule` gives the prefab that a node
    /// stands for, as a path or as a name. A node's own extra comes first, and then the earliest rule.
    fn add_level_rule(
        &mut self,
        path: impl Into<PathBuf>,
        rule: impl Fn(&LevelNode) -> Option<String> + Send + Sync + 'static,
    ) -> &mut Self;
}

impl LevelAppExt for App {
    fn add_level_rule(
        &mut self,
        path: impl Into<PathBuf>,
        rule: impl Fn(&LevelNode) -> Option<String> + Send + Sync + 'static,
    ) -> &mut Self {
        let rule: (PathBuf, Rule) = (path.into(), Box::new(rule));
        self.world_mut()
            .get_resource_or_init::<LevelRules>()
            .0
            .push(rule);
        self
    }
}

pub(super) struct Level<'a> {
    pub(super) scene: &'a World,
    pub(super) registry: &'a TypeRegistry,
    pub(super) rules: Option<&'a LevelRules>,
    pub(super) document: &'a mut Document,
}

fn is_of<T: 'static>(statement: &Statement) -> bool {
    statement.component.info.type_id() == TypeId::of::<T>()
}

fn stem_of(name: &str) -> &str {
    let is_number = |it: &str| it.len() >= 3 && it.bytes().all(|it| it.is_ascii_digit());
    name.rsplit_once('.')
        .filter(|it| is_number(it.1))
        .map_or(name, |it| it.0)
}

impl Level<'_> {
    fn get<T: Component>(&self, node: &Node) -> Option<&T> {
        self.scene.get(node.imported?)
    }

    /// For the root of a scene, and for any node that stands for no prefab.
    pub(super) fn visit_parts(&mut self, parent: &mut Node) -> Result<(), Fault> {
        for node in &mut parent.parts {
            if self.get::<Mesh3d>(node).is_none() {
                let name = node.name.clone().unwrap_or_default();
                let base = self.prefab_for(node, &name);
                let outcome = base.and_then(|base| Ok((self.instances_of(node)?, base)));
                let (instances, base) =
                    outcome.map_err(|why| Fault::new(0, format!("The node `{name}`: {why}")))?;
                self.visit_parts(node)?;
                self.place(node, base, instances);
            }
        }
        Ok(())
    }

    fn place(
        &mut self,
        node: &mut Node,
        base: Option<PrefabName>,
        instances: Option<Vec<Transform>>,
    ) {
        if base.is_none() && instances.is_none() {
            return;
        }
        let mesh = self.take_mesh(node);
        let Some(instances) = instances else {
            node.parts = self.placements_below(node, Transform::IDENTITY);
            // The prefab's own is to count.
            node.components
                .retain(|it| !is_of::<Visibility>(it) || !node.parts.is_empty());
            node.components.extend(self.statement_of(Standalone));
            node.base = base;
            return;
        };
        let name = node.name.clone().unwrap_or_default();
        let mark = base.as_ref().and_then(|_| self.statement_of(Standalone));
        let base = base.unwrap_or_else(|| self.add_prefab(&name, mesh));
        node.parts
            .extend(instances.into_iter().enumerate().map(|(index, place)| {
                Node {
                    name: Some(format!("{name}.{index}").into()),
                    likeness: Likeness::of([format!("{place:?}")]),
                    base: Some(base.clone()),
                    components: self
                        .statement_of(place)
                        .into_iter()
                        .chain(mark.clone())
                        .collect(),
                    ..Node::default()
                }
            }));
    }

    fn statement_of<T: Reflect>(&self, value: T) -> Option<Arc<Statement>> {
        let type_ = ComponentType::of(self.registry.get(TypeId::of::<T>())?, 0)?;
        Some(Arc::new(Statement::whole(
            type_,
            Patch::Value(Box::new(value)),
        )))
    }

    /// Takes the primitives from a node, and gives them one of their own.
    fn take_mesh(&self, node: &mut Node) -> Node {
        let mut mesh = Node {
            imported: node.imported,
            ..placeable(self.registry, 0)
        };
        mesh.parts = node
            .parts
            .extract_if(.., |it| self.get::<Mesh3d>(it).is_some())
            .collect();
        let weights = node.components.extract_if(.., |it| {
            is_morph_weights(it.component.info.type_path_table())
        });
        mesh.components
            .extend(weights.chain(self.statement_of(Folded)));
        node.components.retain(|it| !is_of::<GpuInstances>(it));
        mesh
    }

    /// What is below a node that stands for a prefab only shows that in the editor, except for the
    /// nodes that stand for prefabs themselves. `way` leads from the former to `node`.
    fn placements_below(&self, node: &mut Node, way: Transform) -> Vec<Node> {
        let mut kept = Vec::new();
        for mut part in core::mem::take(&mut node.parts) {
            let place = way * self.get(&part).copied().unwrap_or(Transform::IDENTITY);
            // One without an entity is an instance of its parent's mesh.
            let places_mesh = part.parts.iter().any(|it| it.imported.is_none());
            if part.base.is_none() && !places_mesh {
                kept.extend(self.placements_below(&mut part, place));
                continue;
            }
            part.components.retain(|it| !is_of::<Transform>(it));
            part.components.extend(self.statement_of(place));
            kept.push(part);
        }
        kept
    }

    fn add_prefab(&mut self, node: &str, mesh: Node) -> PrefabName {
        let mut name: Arc<str> = format!("{node} mesh").into();
        if self.document.by_name.contains_key(&name) {
            name = format!("{name} {}", self.document.prefabs.len()).into();
        }
        self.document.add_prefab(name.clone(), mesh);
        PrefabName {
            at: 0,
            file: None,
            name,
        }
    }

    fn instances_of(&self, node: &Node) -> Result<Option<Vec<Transform>>, String> {
        let Some(GpuInstances(all)) = self.get(node) else {
            return Ok(None);
        };
        if node
            .parts
            .iter()
            .any(|it| self.get::<SkinnedMesh>(it).is_some())
        {
            return Err("it has a skin, and instances cannot share its joints. Export it without GPU instances.".to_owned());
        }
        all.clone().map(Some)
    }

    fn prefab_for(&mut self, node: &Node, name: &str) -> Result<Option<PrefabName>, String> {
        let primitive = node
            .parts
            .iter()
            .find(|it| self.get::<Mesh3d>(it).is_some());
        let seen = LevelNode {
            file: &self.document.path,
            name,
            stem: stem_of(name),
            mesh: primitive
                .and_then(|it| self.get::<GltfMeshName>(it))
                .map(|it| &*it.0),
            extras: self.get::<GltfExtras>(node).map(|it| &*it.value),
        };
        let of_mesh = primitive
            .and_then(|it| self.get::<GltfMeshExtras>(it))
            .map(|it| &*it.value);
        let extra = [seen.extras, of_mesh]
            .into_iter()
            .flatten()
            .find_map(|json| {
                serde_json::from_str::<serde_json::Value>(json)
                    .ok()?
                    .get(EXTRA)
                    .cloned()
            });
        let rules = self.rules.iter().flat_map(|it| &it.0);
        let mut rules = rules.filter(|it| seen.file.path().starts_with(&it.0));
        let text = match extra {
            Some(serde_json::Value::String(text)) => Some(text),
            Some(other) => {
                return Err(format!(
                    "its `{EXTRA}` is {other}. Make it a string that names a prefab."
                ));
            }
            None => rules.find_map(|it| it.1(&seen)),
        };
        let Some(text) = text.as_deref().map(str::trim).filter(|it| !it.is_empty()) else {
            return Ok(None);
        };
        let Some((path, name)) = split_prefab_path(text, &self.document.path)? else {
            return Ok(Some(PrefabName {
                at: 0,
                file: None,
                name: text.into(),
            }));
        };
        let files = &mut self.document.dependencies.files;
        let file = files.iter().position(|it| it.0 == path).unwrap_or_else(|| {
            files.push((path, 0));
            files.len() - 1
        });
        Ok(Some(PrefabName {
            at: 0,
            file: Some(file),
            name,
        }))
    }
}
