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
use bevy_platform::collections::HashSet;
use bevy_reflect::TypeRegistry;

use crate::{
    SaveError,
    build::Quotes,
    limits,
    outline::{VERSION, checked_source, read_document},
};
use names::Names;

pub use components::is_outlined;
pub use nodes::steps_to;

/// The text of a `.prefab.ron` file.
pub fn prefabs_to_ron(world: &mut World, prefabs: &[Entity]) -> Result<String, SaveError> {
    Ok(Saved::of(world, prefabs)?.text)
}

/// Writes that text to a file, or merges it into one that the app has loaded.
pub fn save_prefabs(world: &mut World, prefabs: &[Entity], path: &Path) -> Result<(), SaveError> {
    let saved = Saved::of(world, prefabs)?;
    let Some(merged) = shared_file::merge(world, &saved, path)? else {
        return Ok(replace_file(path, &saved.text)?);
    };
    let checked =
        (limits::FILE.check_size(merged.len() as u64)).and_then(|()| checked_source(&merged));
    checked.map_err(|fault| saved.refuse(world, &fault.message))?;
    Ok(replace_file(path, &merged)?)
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
    fn of(world: &mut World, prefabs: &[Entity]) -> Result<Self, SaveError> {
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
            quotes: Quotes::default(),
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
    fn refuse(&self, world: &World, why: &str) -> SaveError {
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
pub fn unsupported(world: &World, entity: Entity, reason: impl Into<Refusal>) -> SaveError {
    SaveError::Unsupported {
        entity: world.path(entity),
        reason: reason.into(),
    }
}

struct PrefabWriter<'w> {
    world: &'w World,
    registry: &'w TypeRegistry,
    values: Writer<'w>,
    names: Names<'w>,
    /// Of the prefab that is being written.
    quotes: Quotes,
}

impl PrefabWriter<'_> {
    fn write_entries(&mut self) -> Result<Vec<(String, String)>, SaveError> {
        let world = self.world;
        let (mut entries, mut names) = (Vec::new(), HashSet::new());
        while let Some(&root) = self.names.prefabs.get_index(names.len()) {
            (self.names.root, self.quotes) = (root, Quotes::of(world, root));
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
