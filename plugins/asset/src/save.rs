//! Writing prefabs as `.prefab.ron`, and instances as a saved game.

mod changes;
mod components;
mod file;
mod game;
mod layout;
mod nodes;
mod shared_file;
mod survey;
mod values;

use core::fmt::Write as _;
use std::path::Path;

use bevy_ecs::{
    entity::{EntityHashMap, EntityIndexSet},
    prelude::*,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    Prefab,
    internal::{has_prefab_plugin, resolve_edited},
};
use bevy_lineage_support::internal::Sealed;
use bevy_platform::collections::HashSet;
use bevy_reflect::TypeRegistry;

use crate::{
    LoadedPrefabs, SavePrefabError,
    document::Step,
    format::{ComponentNames, VERSION, check_extent, check_prefab_name},
    limits,
};

pub(crate) use {file::replace_file, game::write_instances};

/// Saves prefabs, each with only what sets it apart from its bases.
///
/// A prefab is saved under its `Name`. A base or another prefab that it refers to is named by its
/// path if it came from a file, and is otherwise saved along. What a file cannot say is an error.
pub trait PrefabSaveExt: Sealed {
    /// The text of a `.prefab.ron` file.
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SavePrefabError>;

    /// Writes that text to a path of the file system. If that fails, the old file stays whole.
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
        let saved = Saved::of(self, prefabs)?;
        saved.checked(self, saved.as_new_file())
    }

    fn save_prefabs(
        &mut self,
        prefabs: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError> {
        let (saved, path) = (Saved::of(self, prefabs)?, path.as_ref());
        let text = shared_file::merge(self, &saved, path)?.unwrap_or_else(|| saved.as_new_file());
        Ok(replace_file(path, &saved.checked(self, text)?)?)
    }
}

/// The prefabs that are saved, with those that are saved along.
struct Saved {
    prefabs: EntityIndexSet,
    /// The name of each in quotes, and its node.
    entries: Vec<(String, String)>,
}

impl Saved {
    fn of(world: &mut World, prefabs: &[Entity]) -> Result<Self, SavePrefabError> {
        world.flush();
        if has_prefab_plugin(world) {
            resolve_edited(world);
        }
        let registry = world.get_resource_or_init::<AppTypeRegistry>().clone();
        let registry = registry.read();
        let mut writer = Writer::new(world, &registry, prefabs);
        let entries = writer.write_entries()?;
        Ok(Self {
            prefabs: writer.prefabs,
            entries,
        })
    }

    fn as_new_file(&self) -> String {
        let mut text = format!("(\n    version: {VERSION},\n    prefabs: {{\n");
        for (name, node) in &self.entries {
            _ = writeln!(text, "        {name}: {node},");
        }
        text + "    },\n)\n"
    }

    /// Refuses a text that could not be loaded again.
    fn checked(&self, world: &World, text: String) -> Result<String, SavePrefabError> {
        let reason = match check_extent(&text) {
            Err(fault) => fault.message,
            Ok(()) if text.len() > limits::FILE_BYTES => {
                "the file would be too large to load. Save fewer prefabs in it.".to_owned()
            }
            Ok(()) => return Ok(text),
        };
        let largest =
            (self.prefabs.iter().zip(&self.entries)).max_by_key(|(_, entry)| entry.1.len());
        Err(unsupported(
            world,
            largest.map_or(Entity::PLACEHOLDER, |(&prefab, _)| prefab),
            reason,
        ))
    }
}

struct Writer<'a> {
    world: &'a World,
    registry: &'a TypeRegistry,
    components: ComponentNames<'a>,
    /// Grows by the prefabs that are saved along.
    prefabs: EntityIndexSet,
    /// The prefab that is being written.
    root: Entity,
    /// For each parent that a reference has led through: its parts, by their own entity and by
    /// those that they inherit from, each with the step to it.
    steps: EntityHashMap<EntityHashMap<(Entity, Step)>>,
    /// `None` while prefabs are written.
    game: Option<game::Game>,
}

/// The reason, with its remedy, why something cannot be saved.
type Refusal = String;

fn quote(text: &str) -> String {
    ron::to_string(text).expect("a string can always be written")
}

fn unsupported(world: &World, entity: Entity, reason: Refusal) -> SavePrefabError {
    SavePrefabError::Unsupported {
        entity: world.path(entity),
        reason,
    }
}

impl<'a> Writer<'a> {
    fn new(world: &'a World, registry: &'a TypeRegistry, prefabs: &[Entity]) -> Self {
        Self {
            world,
            registry,
            components: ComponentNames::new(registry),
            prefabs: prefabs.iter().copied().collect(),
            root: Entity::PLACEHOLDER,
            steps: EntityHashMap::new(),
            game: None,
        }
    }

    fn write_entries(&mut self) -> Result<Vec<(String, String)>, SavePrefabError> {
        let world = self.world;
        let (mut entries, mut names) = (Vec::new(), HashSet::new());
        while let Some(&root) = self.prefabs.get_index(names.len()) {
            self.root = root;
            let refuse = |reason: &str| unsupported(world, root, reason.to_owned());
            let name = self.prefab_name(root).map_err(|reason| refuse(&reason))?;
            if !names.insert(name.clone()) {
                return Err(refuse("another prefab has the same name. Rename one."));
            }
            entries.push((name, self.write_prefab(root)?));
        }
        Ok(entries)
    }

    /// How the file names a whole prefab.
    fn prefab_name(&mut self, prefab: Entity) -> Result<String, Refusal> {
        let world = self.world;
        let is_prefab = |entity| world.get::<Prefab>(entity).is_some();
        if !is_prefab(prefab)
            || world
                .get(prefab)
                .map(ChildOf::parent)
                .is_some_and(is_prefab)
        {
            return Err(format!(
                "{} is not a whole prefab, and a file can name only those and its own parts.",
                world.path(prefab),
            ));
        }
        let loaded = (world.get_resource::<LoadedPrefabs>()).and_then(|loaded| loaded.path(prefab));
        if !self.prefabs.contains(&prefab)
            && let Some(path) = loaded
        {
            return Ok(quote(&path.to_string()));
        }
        let name = world.get::<Name>(prefab).map_or("", Name::as_str);
        if let Some(objection) = check_prefab_name(name) {
            return Err(format!(
                "the prefab {} needs a `Name`. {objection}",
                world.path(prefab)
            ));
        }
        self.prefabs.insert(prefab);
        Ok(quote(name))
    }
}
