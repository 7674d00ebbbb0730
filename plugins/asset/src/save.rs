//! Writing prefabs as `.prefab.ron`.

mod components;
mod file;
mod layout;
mod nodes;
mod values;

use core::fmt::Write as _;
use std::path::Path;

use bevy_ecs::{entity::EntityIndexSet, prelude::*};
use bevy_lineage_groups::internal::Sealed;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{Prefab, internal::resolve_edited};
use bevy_platform::collections::HashSet;
use bevy_reflect::TypeRegistry;

use crate::{
    LoadedPrefabs, SavePrefabError,
    format::{ComponentNames, VERSION, check_depth, check_prefab_name},
    limits,
};

/// Saves prefabs, each with only what sets it apart from its bases.
///
/// A prefab is saved under its `Name`. A base or another prefab that it refers to is named by its
/// path if it came from a file, and is otherwise saved along. What a file cannot say is an error.
pub trait PrefabSaveExt: Sealed {
    /// The text of a `.prefab.ron` file.
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SavePrefabError>;

    /// Writes that text to a path of the file system. If that fails, the old file stays whole.
    fn save_prefabs(
        &mut self,
        prefabs: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError>;
}

impl PrefabSaveExt for World {
    fn prefabs_to_ron(&mut self, prefabs: &[Entity]) -> Result<String, SavePrefabError> {
        self.flush();
        if self.contains_resource::<bevy_lineage_prefab::PrefabSettings>() {
            resolve_edited(self);
        }
        let registry = self.get_resource_or_init::<AppTypeRegistry>().clone();
        let registry = registry.read();
        let mut writer = Writer {
            world: self,
            registry: &registry,
            components: ComponentNames::new(&registry),
            prefabs: prefabs.iter().copied().collect(),
            root: Entity::PLACEHOLDER,
        };
        writer.write_file()
    }

    fn save_prefabs(
        &mut self,
        prefabs: &[Entity],
        path: impl AsRef<Path>,
    ) -> Result<(), SavePrefabError> {
        Ok(file::replace_file(
            path.as_ref(),
            &self.prefabs_to_ron(prefabs)?,
        )?)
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

impl Writer<'_> {
    fn write_file(&mut self) -> Result<String, SavePrefabError> {
        let world = self.world;
        let mut text = format!("(\n    version: {VERSION},\n    prefabs: {{\n");
        let mut names = HashSet::new();
        while let Some(&root) = self.prefabs.get_index(names.len()) {
            self.root = root;
            let refuse = |reason: &str| unsupported(world, root, reason.to_owned());
            let name = self.prefab_name(root).map_err(|reason| refuse(&reason))?;
            if !names.insert(name.clone()) {
                return Err(refuse("another prefab has the same name. Rename one."));
            }
            let node = self.write_prefab(root)?;
            // The margin is for the brackets of the file itself.
            check_depth(&format!("[[[{node}]]]")).map_err(|fault| refuse(&fault.message))?;
            _ = writeln!(text, "        {name}: {node},");
            if text.len() >= limits::FILE_BYTES - 16 {
                return Err(refuse(
                    "the file would be too large to load. Save fewer prefabs in it.",
                ));
            }
        }
        Ok(text + "    },\n)\n")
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
        if let Some(path) = loaded.filter(|_| !self.prefabs.contains(&prefab)) {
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
