//! A saved game that no longer needs its world, and that any thread can turn into text.

use alloc::{collections::BTreeSet, sync::Arc};
use core::{any::TypeId, fmt::Write as _};
use std::sync::LazyLock;

use bevy_asset::UntypedHandle;
use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::{NoEntities, Refusal, Writer, quote};
use bevy_lineage_support::internal::Copies;
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;

use super::{add_list, check_size, close};
use crate::{document::List, identity::AssetIdentities, limits, reading::VERSION};

/// What the entries of alike roots have in common.
pub(super) struct Template {
    /// The fields before the lists of components, and those behind them.
    pub(super) head: String,
    pub(super) tail: String,
    /// Whether each entry has a piece with its identity and its name.
    pub(super) is_named: bool,
    pub(super) slots: Vec<Slot>,
}

/// A component that the entries of a template may state.
pub(super) enum Slot {
    /// Each entry has a piece for it. Unless that is empty, it begins with the digit of its list.
    Written,
    Copied(Box<Copied>),
}

/// How to state a component whose values have been copied.
pub(super) struct Copied {
    pub(super) type_id: TypeId,
    pub(super) name: String,
    pub(super) list: List,
    pub(super) start: Option<Box<dyn Reflect>>,
    /// The values that need no stating.
    pub(super) usual: Vec<Box<dyn Reflect>>,
}

/// The number of the template of an entry that is one piece.
pub(super) const NO_TEMPLATE: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Draft {
    pub(super) registry: Option<AppTypeRegistry>,
    /// The number of each entry's template.
    pub(super) entries: Vec<u32>,
    /// What had to be written at once, and where each piece of that ends.
    pub(super) text: String,
    pub(super) ends: Vec<usize>,
    /// The templates by their numbers, with the values for each copied slot.
    pub(super) batches: Vec<(u32, Arc<Template>, Vec<Copies>)>,
    /// The entries that need an `id`.
    pub(super) named: BTreeSet<usize>,
    pub(super) types: BTreeSet<&'static str>,
    /// The assets without a path.
    pub(super) assets: Vec<String>,
    pub(super) handles: Vec<UntypedHandle>,
    asset_identities: Vec<String>,
    pub(super) namesakes: Vec<String>,
}

/// Copied values have no entities and no handles, so they are written without their world.
static NOWHERE: LazyLock<World> = LazyLock::new(World::new);

impl Draft {
    pub(super) fn end_piece(&mut self) {
        self.ends.push(self.text.len());
    }

    #[cfg(feature = "regions")]
    pub(crate) fn has_assets(&self) -> bool {
        !self.assets.is_empty()
    }

    /// Makes a load take the very assets that it has, while they last, in place of copies.
    pub(crate) fn identify_assets(&mut self, world: &mut World) {
        let handles = self.handles.drain(..);
        (self.asset_identities)
            .extend(handles.map(|it| AssetIdentities::ensure(world, &it).to_string()));
    }

    /// The text. In a page, each entry is one line of it, from the fourth on.
    pub(crate) fn finish(mut self) -> Result<String, Refusal> {
        let mut text = format!("(\n    version: {VERSION},\n    instances: [\n");
        text.reserve(self.text.len());
        self.write_entries(&mut text)?;
        text.push_str("    ],\n");
        for (name, lines) in [
            ("types", self.types.into_iter().map(quote).collect()),
            ("assets", self.assets),
            ("asset_identities", self.asset_identities),
            ("namesakes", self.namesakes),
        ] {
            if !lines.is_empty() {
                text.extend(["    ", name, ": [\n"]);
                lines
                    .iter()
                    .for_each(|line| text.extend(["        ", line, ",\n"]));
                text.push_str("    ],\n");
            }
        }
        text.push_str(")\n");
        check_size(&text).map(|()| text)
    }

    fn write_entries(&mut self, text: &mut String) -> Result<(), Refusal> {
        let registry = self.registry.take().unwrap_or_default();
        let registry = registry.read();
        let mut writer = Writer::new(&NOWHERE, &registry, limits::FILE, true);
        let mut batches = HashMap::new();
        for (number, template, copies) in &self.batches {
            let copied = template.slots.iter().filter_map(|slot| match slot {
                Slot::Copied(it) => Some(it),
                Slot::Written => None,
            });
            let columns = copied.zip(copies).map(|(it, values)| {
                Ok((
                    writer.writable_as(it.type_id, it.name.clone())?,
                    values.iter(),
                ))
            });
            batches.insert(
                *number,
                (template, columns.collect::<Result<Vec<_>, Refusal>>()?),
            );
        }
        let starts = core::iter::once(&0).chain(&self.ends);
        let mut pieces = starts
            .zip(&self.ends)
            .map(|(&start, &end)| &self.text[start..end]);
        let (mut piece, mut lists) = (
            || pieces.next().unwrap_or_default(),
            <[String; 4]>::default(),
        );
        for (index, number) in self.entries.iter().enumerate() {
            text.push_str("        (");
            if self.named.contains(&index) {
                _ = write!(text, "id: {index}, ");
            }
            let Some((template, columns)) = batches.get_mut(number) else {
                text.push_str(piece());
                close(text, "),\n");
                continue;
            };
            text.push_str(&template.head);
            text.extend(template.is_named.then(&mut piece));
            let mut columns = columns.iter_mut();
            for slot in &template.slots {
                let Slot::Copied(how) = slot else {
                    if let Some((list, item)) = piece().split_at_checked(1) {
                        lists[usize::from(list.as_bytes()[0] - b'0')].push_str(item);
                    }
                    continue;
                };
                if let Some((type_, values)) = columns.next()
                    && let Some(value) = values.next()
                    && !(how.usual.iter()).any(|it| writer.is_same(type_, [value, &**it], None))
                {
                    let items = &mut lists[how.list as usize];
                    writer.write_component(
                        type_,
                        (value, how.start.as_deref()),
                        &mut NoEntities,
                        items,
                    )?;
                    items.push_str(", ");
                }
            }
            add_lists(text, &mut lists);
            text.push_str(&template.tail);
            close(text, "),\n");
        }
        self.types.append(&mut writer.take_tables().shortened);
        Ok(())
    }
}

/// Adds the fields of the lists of components, and empties those.
pub(super) fn add_lists(text: &mut String, lists: &mut [String; 4]) {
    for ((_, name), items) in List::ALL.into_iter().zip(lists) {
        add_list(text, name, items);
        items.clear();
    }
}
