//! Making prefabs of documents, and keeping their entities when a document changes.
//!
//! Everything that can be wrong is found first, without touching the world. Files that name each
//! other are built together.

mod check;
mod derived;
mod follow;
mod identity;
mod library;
mod names;
mod primitives;
mod quotes;
mod shape;
mod tree;
mod value;
mod wildcards;

pub(crate) use derived::{DerivedAssets, follow_assets, may_assets_be_edited};
pub(crate) use follow::follow_bases;
pub(crate) use library::{File, FileId, Library};
pub(crate) use names::no_such_prefab;
pub(crate) use quotes::Quotes;
pub(crate) use tree::keep_names;
pub(crate) use wildcards::has_wildcard;

use bevy_asset::AssetPath;
use bevy_ecs::{entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::{Handles, SCENE};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::subtree};
use bevy_lineage_prefab::{
    Prefab,
    internal::authoring::{allow_placements, is_in_use, set_label},
};
use tracing::warn;

use crate::{LoadError, loaded::Unannounced};

/// A prefab that a file has made.
pub(crate) struct Built {
    pub(crate) root: Entity,
    /// The file has lost it, but it still has instances or variants.
    pub(crate) retired: bool,
    /// Higher than that of each of its bases.
    rank: u64,
    /// What the file has done to each entity, so that the next version can undo it.
    applied: EntityHashMap<tree::Applied>,
    followers: Vec<follow::Follower>,
}

/// Builds the latest documents of some files, and returns the prefabs that have changed.
pub(crate) fn build(
    world: &mut World,
    library: &mut Library,
    knot: &[FileId],
) -> Result<Vec<Entity>, LoadError> {
    let names = names::Names::new(world, library, knot);
    for file in &names.files {
        library.file_mut(file.id).awaited = file.awaited().cloned().collect();
    }
    let order = names.in_order()?;
    let spellings = check::check(world, &names, &order)?;

    // Prefabs may refer to each other in any order.
    let mut roots = Vec::with_capacity(names.units.len());
    for unit in &names.units {
        let prefabs = &mut library.file_mut(names.files[unit.file].id).prefabs;
        let name = names.prefab(unit).0;
        if (prefabs.get(name)).is_none_or(|built| world.get::<Prefab>(built.root).is_none()) {
            let built = Built {
                root: spawn_root(world, &names.files[unit.file].document.path, name),
                retired: false,
                rank: 0,
                applied: EntityHashMap::new(),
                followers: Vec::new(),
            };
            prefabs.insert(name.clone(), built);
        }
        roots.push(prefabs[name].root);
    }
    let handles: Vec<_> = (names.files.iter())
        .map(|file| {
            Handles::add_all(
                world,
                &file.document.dependencies,
                &mut library.file_mut(file.id).inline_assets,
            )
        })
        .collect();

    let mut changed = Vec::new();
    for index in order {
        let unit = &names.units[index];
        let ((name, node), file) = (names.prefab(unit), &names.files[unit.file]);
        library.builds += 1;
        let rank = library.builds;
        let Some(built) = library.file_mut(file.id).prefabs.get_mut(name) else {
            continue;
        };
        (built.retired, built.rank) = (false, rank);
        let context = tree::Context {
            document: &file.document,
            prefab: &|name| Some(names.find(unit.file, name).ok()?.entity(&roots)),
            handles: &handles[unit.file],
            spellings: &spellings[index],
        };
        let name = match &**name {
            SCENE => file.document.path.to_string(),
            name => name.to_owned(),
        };
        if tree::update(world, built, name, node, &context) {
            changed.push(built.root);
        }
    }

    for file in &names.files {
        library.file_mut(file.id).prefabs.retain(|name, built| {
            file.document.by_name.contains_key(name) || retire(world, built, &file.document.path)
        });
    }
    Ok(changed)
}

fn spawn_root(world: &mut World, file: &AssetPath, name: &str) -> Entity {
    let root = world.spawn(Prefab).id();
    world.resource_mut::<Unannounced>().0.push(root);
    if name != SCENE {
        set_label(world, root, format!("{file}#{name}").into());
    } else if *file != AssetPath::default() {
        set_label(world, root, file.to_string().into());
        allow_placements(world, root);
    }
    root
}

/// Returns whether the prefab stays. Its instances then follow it again if it comes back.
fn retire(world: &mut World, built: &mut Built, path: &AssetPath) -> bool {
    let tree = subtree(world, built.root, |_| true);
    if !is_in_use(world, tree.iter().copied(), &tree.iter().copied().collect()) {
        world.despawn_tree(built.root);
        return false;
    }
    if !core::mem::replace(&mut built.retired, true) {
        warn!(
            "{path} no longer has the prefab {}. Its instances and variants keep its last version.",
            world.path(built.root),
        );
    }
    true
}
