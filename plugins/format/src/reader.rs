//! Reads components, values and paths, and collects what those depend on.

mod components;
mod handles;
mod shorthand;
mod values;

use alloc::sync::Arc;
use core::any::TypeId;
use std::sync::LazyLock;

use bevy_asset::AssetPath;
use bevy_platform::collections::HashMap;
use bevy_reflect::{ReflectFromReflect, TypeInfo, TypeRegistry};

pub use components::Components;
pub(crate) use shorthand::read_numbers;
use values::ValueReader;

use crate::{
    component_names::ComponentNames,
    dependencies::{Dependencies, InlineKey, InlineValue},
    error::{Fault, Result},
    limits::Limits,
    meshes::MeshBudget,
    patch::Patch,
    paths::{
        PartPath, PrefabName, Step, file_and_name, names_file, read_slashed, read_steps,
        resolve_asset_path,
    },
    shape::{ShapeId, Shapes},
    statement::{Amendment, ComponentType, Link},
    syntax::Raw,
};

/// Reads the pieces of one file, whose text lives for `'t`.
pub struct Reader<'r, 't> {
    shapes: Shapes<'r>,
    names: ComponentNames<'r>,
    /// The components that have been found by their names alone.
    known: HashMap<String, (ComponentType, ShapeId)>,
    /// The components that the outline has a field for, each with that field.
    outlined: &'r [(TypeId, &'static str)],
    file: FileState<'t>,
}

/// What reading a value needs and changes, besides the shapes.
struct FileState<'t> {
    path: AssetPath<'static>,
    limits: Limits,
    dependencies: Dependencies,
    /// The positions in the lists of `dependencies`.
    files: HashMap<AssetPath<'static>, usize>,
    assets: HashMap<(TypeId, AssetPath<'static>), usize>,
    inline_assets: HashMap<InlineKey, usize>,
    meshes: MeshBudget,
    /// The steps of each path, by its text. A save has the same few in entry after entry.
    paths: HashMap<&'t str, Arc<[Step]>>,
    /// The links of the statement that is being read.
    links: Vec<Link>,
    /// Its `Inherited(..)`, with the type of that handle.
    amendment: Option<(Amendment, TypeId)>,
    game: Option<GameState<'t>>,
}

/// What only a saved game has.
#[derive(Default)]
struct GameState<'t> {
    /// The fields that a value states and its type no longer has.
    gone_fields: Vec<Fault>,
    /// The entries of its list `assets`, which `Asset(0)` and so on stand for.
    listed_assets: Vec<Raw<'t>>,
    /// How many of those are being read, one for the sake of another.
    asset_depth: usize,
}

impl<'r, 't> Reader<'r, 't> {
    pub fn new(
        path: &AssetPath<'static>,
        registry: &'r TypeRegistry,
        limits: Limits,
        outlined: &'r [(TypeId, &'static str)],
    ) -> Self {
        Self {
            shapes: Shapes::new(registry),
            names: ComponentNames::new(registry),
            known: HashMap::new(),
            outlined,
            file: FileState {
                path: path.clone(),
                limits,
                dependencies: Dependencies::default(),
                files: HashMap::new(),
                assets: HashMap::new(),
                inline_assets: HashMap::new(),
                meshes: MeshBudget::default(),
                paths: HashMap::new(),
                links: Vec::new(),
                amendment: None,
                game: None,
            },
        }
    }

    /// Lets values name entries and `assets`, and state fields that have gone.
    pub fn begin_game(&mut self, assets: Vec<Raw<'t>>) {
        self.file.game = Some(GameState {
            listed_assets: assets,
            ..GameState::default()
        });
    }

    /// Settles what the short name of the component with this path means.
    pub fn prefer_type(&mut self, path: &str) {
        self.names.prefer(path);
    }

    /// The fields that have been passed over since the last call, because their types lack them.
    pub fn gone_fields(&mut self) -> impl Iterator<Item = Fault> {
        (self.file.game.iter_mut()).flat_map(|game| game.gone_fields.drain(..))
    }

    pub fn finish(self) -> Dependencies {
        // Here, so that the main thread does not have to.
        for asset in &self.file.dependencies.inline_assets {
            if let InlineValue::Mesh(mesh) = &asset.value {
                LazyLock::force(mesh);
            }
        }
        self.file.dependencies
    }

    fn values(&mut self) -> ValueReader<'_, 'r, 't> {
        (self.file.links, self.file.amendment) = Default::default();
        ValueReader {
            shapes: &self.shapes,
            file: &mut self.file,
        }
    }

    /// Reads a value that has nothing to start from, and its links.
    pub fn read_whole(
        &mut self,
        raw: Raw<'t>,
        info: &'static TypeInfo,
        from_reflect: &ReflectFromReflect,
    ) -> Result<(Patch, Box<[Link]>)> {
        let shape = self.shapes.made_by(info, from_reflect);
        let patch = self.values().read_whole(raw, shape)?;
        Ok((patch, core::mem::take(&mut self.file.links).into()))
    }

    /// `"Warrior"`, `"units.prefab.ron#Warrior"` or `"fox.glb#Scene0"`.
    pub fn read_prefab_name(&mut self, raw: Raw) -> Result<PrefabName> {
        self.file.read_prefab_name(raw)
    }

    /// `Instance(7)`, or `Instance(7, "arm/hand")`.
    pub fn read_reference(&mut self, raw: Raw<'t>) -> Result<(u64, PartPath)> {
        self.file.read_reference(raw)
    }

    pub fn read_downward_path(&mut self, raw: Raw<'t>) -> Result<PartPath> {
        let path = self.file.read_part_path(raw)?;
        if path.steps.is_empty() {
            return Err(raw.fault("This path is empty. Name a part."));
        }
        Ok(path)
    }

    pub fn read_sibling(&mut self, raw: Raw<'t>) -> Result<PartPath> {
        let path = self.file.read_part_path(raw)?;
        if path.steps.len() != 1 {
            return Err(raw.fault("Expected the name of one sibling."));
        }
        Ok(path)
    }
}

impl<'t> FileState<'t> {
    fn read_part_path(&mut self, raw: Raw<'t>) -> Result<PartPath> {
        let steps = match self.paths.get(raw.text()) {
            Some(known) => known.clone(),
            None => self
                .paths
                .entry(raw.text())
                .or_insert(read_steps(raw)?)
                .clone(),
        };
        Ok(PartPath { at: raw.at, steps })
    }

    /// The first argument of `Instance(7, "arm")` or `Prefab("Tank", "turret")`, and the path,
    /// which may be left out.
    fn read_root_and_path(&mut self, raw: Raw<'t>, usage: &str) -> Result<(Raw<'t>, PartPath)> {
        if let Some(root) = raw.only_argument() {
            let steps = Arc::default();
            return Ok((root, PartPath { at: raw.at, steps }));
        }
        let [root, path] = raw.arguments().ok_or_else(|| raw.fault(usage))?;
        Ok((root, self.read_part_path(path)?))
    }

    fn read_reference(&mut self, raw: Raw<'t>) -> Result<(u64, PartPath)> {
        let usage =
            "Expected an entry by its `id`, as `Instance(7)` or `Instance(7, \"arm/hand\")`.";
        if raw.name() != Some("Instance") {
            return Err(raw.fault(usage));
        }
        let (id, path) = self.read_root_and_path(raw, usage)?;
        Ok((id.text().parse().or_else(|_| id.parse())?, path))
    }

    fn read_asset_path(&self, raw: Raw) -> Result<AssetPath<'static>> {
        resolve_asset_path(&read_slashed(raw)?, &self.path).map_err(|message| raw.fault(message))
    }

    fn read_prefab_name(&mut self, raw: Raw) -> Result<PrefabName> {
        if !raw.is_string() {
            return Err(raw.fault("Expected the name of a prefab, in quotes."));
        }
        let named = |file, name: &str| PrefabName {
            at: raw.at,
            file,
            name: name.into(),
        };
        if !names_file(&read_slashed(raw)?) {
            return match &*raw.string()? {
                "" => {
                    Err(raw.fault("Expected the name of a prefab. Leave out a base that is none."))
                }
                name => Ok(named(None, name)),
            };
        }
        let (path, name) = file_and_name(self.read_asset_path(raw)?);
        if path == self.path {
            return Ok(named(None, &name));
        }
        let files = &mut self.dependencies.files;
        let file = *self.files.entry(path.clone()).or_insert_with(|| {
            files.push((path, raw.at));
            files.len() - 1
        });
        Ok(named(Some(file), &name))
    }

    fn link(&mut self, link: Link) -> Patch {
        self.links.push(link);
        Patch::Link(self.links.len() - 1)
    }
}
