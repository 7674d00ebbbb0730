//! Writing prefabs as `.prefab.ron`.

mod components;
mod layout;
mod names;
mod nodes;
mod shared_file;

use core::fmt::Write as _;
use std::path::Path;

use bevy_asset::AssetPath;
use bevy_ecs::{entity::EntityIndexSet, prelude::*};
use bevy_lineage_format::internal::{Refusal, Writer, replace_file};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::internal::{has_prefab_plugin, resolve_edited};
use bevy_lineage_support::internal::Sealed;
use bevy_platform::collections::HashSet;
use bevy_reflect::TypeRegistry;

pub use components::is_outlined;
use names::Names;
pub use nodes::steps_to;

use crate::{
    SavePrefabError, limits,
    outline::{VERSION, checked_source, read_document},
};

/// Saves prefabs, each with only what sets it apart from its bases.
///
/// A prefab is saved under its `Name`. A base or another prefab that it refers to is named by its
/// path if it came from a file, and is otherwise saved along. What a file cannot say is an error.
pub trait PrefabSaveExt: Sealed {
    /// The text of a `.prefab.ron` file.
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SavePrefabError>;

    /// Writes that text to a path of the file system. It creates the folder, and if it fails, the
    /// old file stays whole.
    ///
    /// If the app has loaded that file, its other prefabs and its scene stay in it as they are.
    fn save_prefabs(
        &mut self,
        prefabs: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError>;
}

impl PrefabSaveExt for World {
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SavePrefabError> {
        Ok(Saved::of(self, prefabs)?.text)
    }

    fn save_prefabs(
        &mut self,
        prefabs: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError> {
        let (saved, path) = (Saved::of(self, prefabs)?, path.as_ref());
        let Some(merged) = shared_file::merge(self, &saved, path)? else {
            return Ok(replace_file(path, &saved.text)?);
        };
        let checked =
            (limits::FILE.check_size(merged.len() as u64)).and_then(|()| checked_source(&merged));
        checked.map_err(|fault| saved.refuse(self, &fault.message))?;
        Ok(replace_file(path, &merged)?)
    }
}

/// The prefabs that are saved, with those that are saved along.
struct Saved {
    prefabs: EntityIndexSet,
    /// The name of each in quotes, and its node.
    entries: Vec<(String, String)>,
    /// A file that has only these.
    text: String,
}

impl Saved {
    fn of(world: &mut World, prefabs: &[Entity]) -> Result<Self, SavePrefabError> {
        world.flush();
        if has_prefab_plugin(world) {
            resolve_edited(world);
        }
        let registry = world.get_resource_or_init::<AppTypeRegistry>().clone();
        let registry = registry.read();
        let mut writer = PrefabWriter {
            world,
            registry: &registry,
            values: Writer::new(world, &registry, limits::FILE, false),
            names: Names::new(world, prefabs),
        };
        let entries = writer.write_entries()?;
        let mut text = format!("(\n    version: {VERSION},\n    prefabs: {{\n");
        for (name, node) in &entries {
            _ = writeln!(text, "        {name}: {node},");
        }
        let saved = Self {
            prefabs: writer.names.prefabs,
            entries,
            text: text + "    },\n)\n",
        };
        // Prefab files are small, so the reader itself can be asked whether it takes this one.
        (limits::FILE.check_size(saved.text.len() as u64))
            .map_err(|fault| saved.refuse(world, &fault.message))?;
        read_document(&saved.text, &AssetPath::default(), &registry)
            .map_err(|error| saved.refuse(world, &error.message))?;
        Ok(saved)
    }

    /// For a text that could not be loaded again. It blames the largest prefab.
    fn refuse(&self, world: &World, why: &str) -> SavePrefabError {
        let largest =
            (self.prefabs.iter().zip(&self.entries)).max_by_key(|(_, entry)| entry.1.len());
        let prefab = largest.map_or(Entity::PLACEHOLDER, |(&prefab, _)| prefab);
        unsupported(
            world,
            prefab,
            format!("its file could not be loaded again. {why}"),
        )
    }
}

/// The error that an entity has something which a file cannot say.
pub fn unsupported(world: &World, entity: Entity, reason: impl Into<Refusal>) -> SavePrefabError {
    SavePrefabError::Unsupported {
        entity: world.path(entity),
        reason: reason.into(),
    }
}

struct PrefabWriter<'w> {
    world: &'w World,
    registry: &'w TypeRegistry,
    values: Writer<'w>,
    names: Names<'w>,
}

impl PrefabWriter<'_> {
    fn write_entries(&mut self) -> Result<Vec<(String, String)>, SavePrefabError> {
        let world = self.world;
        let (mut entries, mut names) = (Vec::new(), HashSet::new());
        while let Some(&root) = self.names.prefabs.get_index(names.len()) {
            self.names.root = root;
            let name =
                (self.names.of_prefab(root)).map_err(|reason| unsupported(world, root, reason))?;
            if !names.insert(name.clone()) {
                return Err(unsupported(
                    world,
                    root,
                    "another prefab has the same name. Rename one.",
                ));
            }
            entries.push((name, self.write_node(root, 0)?.text(2)));
        }
        Ok(entries)
    }
}
