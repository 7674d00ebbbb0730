//! Finds prefabs by their [labels](crate::label).

use alloc::sync::Arc;

use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::internal::name_of;
use bevy_platform::collections::HashMap;
use smallvec::SmallVec;

use super::node::{Prefabs, node, node_mut};
use crate::label::WorldDirectory;

/// What [`set_label`] has set, or else the prefab's name. Only a whole prefab has one.
pub fn label_of(world: &World, prefab: Entity) -> Option<&str> {
    let node = node(world, prefab).filter(|node| node.parent.is_none() && !node.is_blend)?;
    (node.label.as_deref()).or_else(|| Some(world.get::<Name>(prefab)?.as_str()))
}

/// Gives a prefab a label other than its name, such as the path that it was loaded from.
pub fn set_label(world: &mut World, prefab: Entity, label: Arc<str>) {
    if let Some(node) = node_mut(world, prefab) {
        node.label = Some(label);
    }
    list_label(world, prefab);
}

/// Brings the directory up to date with one node.
pub(super) fn list_label(world: &World, prefab: Entity) {
    let Some(node) = node(world, prefab).filter(|node| !node.is_blend) else {
        return;
    };
    let mut contents = world.resource::<WorldDirectory>().0.contents();
    let listing = contents.listings.entry(prefab).or_default();
    (label_of(world, prefab).unwrap_or_else(|| name_of(world, prefab)))
        .clone_into(&mut listing.name);
    listing.parent = node.parent;
    listing.parts.clear();
    listing.parts.extend(node.parts.iter().map(|it| it.entity));
    let nodes = &world.resource::<Prefabs>().nodes;
    if contents.listings.len() > nodes.len() * 2 {
        contents
            .listings
            .retain(|prefab, _| nodes.contains_key(prefab));
        contents
            .named_by_parts
            .retain(|prefab| nodes.contains_key(prefab));
    }
}

type Namesakes = HashMap<String, SmallVec<[Entity; 1]>>;

/// The whole prefabs of a world at one moment.
pub struct Catalogue {
    by_label: Namesakes,
    /// It also has the prefabs whose label is not their name.
    by_name: Namesakes,
}

impl Catalogue {
    /// Lists the prefabs of a world.
    pub fn of(world: &World) -> Self {
        let mut all: Vec<Entity> = world.resource::<Prefabs>().nodes.keys().copied().collect();
        all.sort_unstable_by_key(|prefab| prefab.index_u32());
        let (mut by_label, mut by_name) = (Namesakes::new(), Namesakes::new());
        for (prefab, label) in all
            .into_iter()
            .filter_map(|it| Some((it, label_of(world, it)?)))
        {
            by_label.entry(label.to_owned()).or_default().push(prefab);
            if let Some(name) = world.get::<Name>(prefab) {
                by_name.entry(name.to_string()).or_default().push(prefab);
            }
        }
        Self { by_label, by_name }
    }

    /// The prefabs that have a label.
    pub fn with_label(&self, label: &str) -> &[Entity] {
        self.by_label.get(label).map_or(&[], |all| all)
    }

    /// The prefabs that have a name, whatever their label.
    pub fn with_name(&self, name: &str) -> &[Entity] {
        self.by_name.get(name).map_or(&[], |all| all)
    }

    /// The prefabs that have a label. Names count too, since a prefab may have got its label
    /// since it was saved.
    pub fn find(&self, label: &str) -> &[Entity] {
        Some(self.with_label(label))
            .filter(|all| !all.is_empty())
            .unwrap_or_else(|| self.with_name(label))
    }

    /// All labels.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.by_label.keys().map(String::as_str)
    }
}

/// Says that a name means several prefabs, and which.
pub fn describe_ambiguity(world: &World, name: &str, prefabs: &[Entity]) -> String {
    let each = prefabs
        .iter()
        .map(|&it| format!("`{}` ({it})", label_of(world, it).unwrap_or(name)));
    format!(
        "several prefabs are named `{name}`: {}. Rename all but one.",
        each.collect::<Vec<_>>().join(", ")
    )
}
