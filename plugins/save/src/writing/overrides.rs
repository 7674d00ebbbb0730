//! Writing what the folded parts of an entity have in place of their prefab's values.
//!
//! They are stated as if those parts were entities, so a save loads whether or not its prefab is
//! still `Folded`.

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::Refusal;
use bevy_lineage_model::internal::{Override, Overrides, Wildcards, parts_base};
use bevy_platform::hash::FixedHasher;
use indexmap::IndexMap;

use super::{GameWriter, add_list, close};
use crate::document::List;

impl GameWriter<'_, '_> {
    fn write_override(&mut self, entry: &Override, out: &mut String) -> Result<(), Refusal> {
        let type_id = entry.value().as_any().type_id();
        if !self.settings.leaves_out(type_id) {
            let id = self.world.components().get_id(type_id);
            let type_ =
                (self.values).writable(id.ok_or("a part of it has no known component.")?)?;
            let values = (entry.value(), type_.default.as_deref());
            (self.values).write_component(&type_, values, &mut self.names, out)?;
            out.push_str(", ");
        }
        Ok(())
    }

    /// The fields `reverted` and `every_part`, and the folded attachment of the entity itself.
    pub(super) fn write_own_overrides(
        &mut self,
        entity: Entity,
        is_root: bool,
        text: &mut String,
    ) -> Result<(), Refusal> {
        let (world, mut items) = (self.world, String::new());
        let wildcards = Wildcards::of(world, entity, is_root);
        for type_id in wildcards.reverted {
            let id = world.components().get_id(type_id);
            if let Some(id) = id.filter(|_| !self.settings.leaves_out(type_id)) {
                items.extend([&self.values.writable(id)?.name, ", "]);
            }
        }
        add_list(text, "reverted", &core::mem::take(&mut items));
        for wildcard in wildcards.own {
            self.write_override(wildcard, &mut items)?;
        }
        add_list(text, "every_part", &core::mem::take(&mut items));
        for entry in Overrides::of(world, entity) {
            if entry.part().is_some_and(|it| it.origins().is_empty()) {
                self.write_override(entry, &mut items)?;
            }
        }
        self.lists[List::Added as usize].push_str(&items);
        Ok(())
    }

    /// Adds an item of an entry's `overrides` for each part that `carrier` has changed.
    pub(super) fn write_folded_parts(
        &mut self,
        root: Entity,
        carrier: Entity,
        out: &mut String,
    ) -> Result<(), Refusal> {
        let world = self.world;
        let Some(base) = parts_base(world, carrier) else {
            return Ok(());
        };
        let entries = Overrides::of(world, carrier).iter().filter_map(|entry| {
            let nodes = entry.part()?.nodes(world, base)?;
            (!nodes.is_empty()).then_some((nodes, entry))
        });
        let mut parts = IndexMap::<_, String, FixedHasher>::default();
        for (nodes, entry) in entries {
            self.write_override(entry, parts.entry(nodes).or_default())?;
        }
        // A load goes in this order, so saving again gives the same text.
        parts.sort_by_key(|nodes, _| nodes.len());
        for (nodes, items) in parts.into_iter().filter(|it| !it.1.is_empty()) {
            (self.names).write_folded_path(root, carrier, (base, &nodes), out)?;
            out.push_str(": (");
            add_list(out, "added", &items);
            close(out, "), ");
        }
        Ok(())
    }
}
