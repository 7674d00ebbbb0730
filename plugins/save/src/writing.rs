//! Writing the outline of a saved game.

mod changes;
mod columns;
mod names;
mod overrides;
mod ranks;
mod scenes;
mod survey;
mod swarms;

use core::fmt::Write as _;

use bevy_asset::AssetServer;
use bevy_ecs::{component::ComponentId, entity_disabling::Disabled, prelude::*};
use bevy_lineage_asset::{
    PrefabSource, SaveError,
    internal::{SourceState, source_state, unsupported},
};
use bevy_lineage_format::internal::{Refusal, Writer, quote_prefab_path};
use bevy_lineage_model::internal::Overrides;
use bevy_lineage_prefab::{
    IsA, Mixins, Prefab,
    internal::{has_prefab_plugin, saving::blended_bases},
};
use bevy_reflect::TypeRegistry;

use crate::{SaveSettings, limits, namesakes::signatures, reading::VERSION};
use columns::Plans;
use names::Names;
use ranks::Ranks;
pub(crate) use scenes::spawn_scene_when_enabled;
use survey::{Entry, Survey};

/// What a text is for, which decides how it names what is outside of it.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    /// Nothing outside can be named.
    Whole,
    /// Anything outside is named by its identity.
    Snapshot,
    /// Each root may be cut out of the text, so the others count as outside too. The function tells
    /// whether an entity is saved in some page.
    #[cfg_attr(
        not(feature = "regions"),
        expect(dead_code, reason = "only regions have pages")
    )]
    Page(fn(&World, Entity) -> bool),
}

#[cfg_attr(
    not(feature = "regions"),
    expect(dead_code, reason = "only regions have pages")
)]
pub(crate) struct Written {
    /// Each entry is one line of it, from the fourth on.
    pub(crate) text: String,
    /// For a page: how many entries each root has.
    pub(crate) entries: Vec<u32>,
    pub(crate) identities: Vec<u64>,
    /// Whether it has assets without a path.
    pub(crate) has_assets: bool,
}

struct GameWriter<'a, 'w> {
    world: &'w World,
    scope: Scope,
    identities: Vec<u64>,
    registry: &'w TypeRegistry,
    settings: &'a SaveSettings,
    values: Writer<'w>,
    names: Names<'a, 'w>,
    plans: Plans<'w>,
    ranks: Ranks,
    /// The items of each [`List`](crate::document::List), for the entity that is being written.
    lists: [String; 4],
    /// Whether anything in the world is disabled. Most saves need not look for that.
    has_disabled_trees: bool,
    /// Whether anything in the world has overrides.
    has_overrides: bool,
    /// The entries and members so far.
    count: usize,
    name: Option<ComponentId>,
}

pub(crate) fn write_instances(
    world: &World,
    roots: &[Entity],
    scope: Scope,
) -> Result<Written, SaveError> {
    let first = *roots.first().unwrap_or(&Entity::PLACEHOLDER);
    let (true, Some(registry)) = (
        has_prefab_plugin(world),
        world.get_resource::<AppTypeRegistry>(),
    ) else {
        return Err(unsupported(
            world,
            first,
            "this world has no prefabs. Add `LineagePlugins`.",
        ));
    };
    let (registry, settings) = (&*registry.read(), &*SaveSettings::of(world));
    let survey = Survey::new(world, roots, settings)?;
    let mut writer = GameWriter {
        world,
        scope,
        identities: Vec::new(),
        registry,
        settings,
        values: Writer::new(world, registry, limits::FILE, true),
        names: Names::new(world, &survey, scope),
        plans: Plans::default(),
        ranks: Ranks::default(),
        lists: Default::default(),
        has_disabled_trees: is_present::<Disabled>(world),
        has_overrides: is_present::<Overrides>(world),
        count: 0,
        name: world.component_id::<Name>(),
    };
    let (mut text, mut starts) = (
        format!("(\n    version: {VERSION},\n    instances: [\n"),
        Vec::new(),
    );
    let mut entries = Vec::new();
    survey.for_each_entry(|entry| {
        if matches!(scope, Scope::Page(_)) {
            entries.resize(entry.top + 1, 0);
            entries[entry.top] += 1;
        }
        text.push_str("        (");
        starts.push(text.len());
        writer.write_entry(entry, &mut text)?;
        close(&mut text, "),\n");
        writer
            .count_one(&text)
            .map_err(|reason| unsupported(world, first, reason))
    })?;
    text.push_str("    ],\n");
    writer.write_tables(&mut text);
    let text = with_ids(text, &starts, writer.names.named_entries());
    check_size(&text).map_err(|reason| unsupported(world, first, reason))?;
    Ok(Written {
        text,
        entries,
        has_assets: !writer.values.listed_assets().is_empty(),
        identities: writer.identities,
    })
}

fn is_present<T: Component>(world: &World) -> bool {
    let mut archetypes = world.archetypes().iter();
    (world.component_id::<T>())
        .is_some_and(|id| archetypes.any(|it| it.contains(id) && !it.is_empty()))
}

fn check_size(text: &str) -> Result<(), Refusal> {
    (limits::FILE.check_size(text.len() as u64)).map_err(|fault| past_limit(&fault.message))
}

fn past_limit(message: &str) -> Refusal {
    format!("its file could not be loaded again. {message}")
}

/// Each field and item is written with a comma and a blank behind it. This ends their list.
fn close(text: &mut String, bracket: &str) {
    if text.ends_with(", ") {
        text.truncate(text.len() - 2);
    }
    text.push_str(bracket);
}

/// Adds a field whose value is a list, unless it has no items.
#[inline]
fn add_list(text: &mut String, name: &str, items: &str) {
    if !items.is_empty() {
        text.extend([name, ": [", items]);
        close(text, "], ");
    }
}

/// Only at the end is it known which entries need an `id`. The fields of each begin at its `start`.
fn with_ids(text: String, starts: &[usize], named: impl Iterator<Item = usize>) -> String {
    let (mut whole, mut copied) = (String::new(), 0);
    for number in named {
        whole.push_str(&text[core::mem::replace(&mut copied, starts[number])..copied]);
        _ = write!(
            whole,
            "id: {number}{}",
            if text[copied..].starts_with(')') {
                ""
            } else {
                ", "
            }
        );
    }
    if copied == 0 {
        text
    } else {
        whole + &text[copied..]
    }
}

impl<'w> GameWriter<'_, 'w> {
    /// Counts an entry or a member that has been written.
    fn count_one(&mut self, text: &str) -> Result<(), Refusal> {
        self.count += 1;
        limits::check_count(self.count).map_err(|message| past_limit(&message))?;
        check_size(text)
    }

    /// The fields `types`, `assets` and `namesakes`, and the end of the file.
    fn write_tables(&mut self, text: &mut String) {
        let lines = self.names.lines().map(|parts| {
            let all = signatures(self.world, self.registry, &mut self.values, parts);
            format!(
                "\"{}\"",
                Vec::from_iter(all.iter().map(ToString::to_string)).join(" ")
            )
        });
        let lines = Vec::from_iter(lines);
        let types = self.values.shortened_paths();
        for (name, lines) in [
            ("types", &types[..]),
            ("assets", self.values.listed_assets()),
            ("namesakes", &lines),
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
    }

    fn write_entry(&mut self, entry: &Entry<'w>, text: &mut String) -> Result<(), SaveError> {
        let (world, root) = (self.world, entry.items[0].entity);
        self.names.begin_entry(entry);
        let is_loose = (self.write_place(entry, text))
            .map_err(|reason| unsupported(world, root.id(), reason))?;
        let mut overrides = String::new();
        for (index, item) in entry.items.iter().enumerate() {
            let start = text.len();
            (self.write_changes(entry, index, is_loose, text))
                .map_err(|reason| unsupported(world, item.entity.id(), reason))?;
            if index > 0 && text.len() > start {
                self.names
                    .write_path(root.id(), item.entity.id(), None, &mut overrides);
                overrides.extend([": (", &text[start..]]);
                close(&mut overrides, "), ");
                text.truncate(start);
            }
            if self.has_overrides {
                (self.write_folded_parts(root.id(), item.entity.id(), &mut overrides))
                    .map_err(|reason| unsupported(world, item.entity.id(), reason))?;
            }
            if let Some(scene) = &item.scene {
                self.check_scene(item.entity, scene)?;
            }
        }
        if !overrides.is_empty() {
            text.extend(["overrides: {", &overrides]);
            close(text, "}, ");
        }
        let mut missing = String::new();
        for &(parent, index) in &entry.missing {
            self.names
                .write_path(root.id(), parent, Some(index), &mut missing);
            missing.push_str(", ");
        }
        add_list(text, "without_parts", &missing);
        Ok(())
    }

    /// Adds the fields for its prefabs and its parent. Returns whether its base is a part of a
    /// prefab.
    fn write_place(&mut self, entry: &Entry, text: &mut String) -> Result<bool, Refusal> {
        let (world, root) = (self.world, entry.items[0].entity);
        // A base that is no prefab has been copied from.
        let is_prefab = |entity: &Entity| world.get::<Prefab>(*entity).is_some();
        let is_loose = self.write_base(
            root,
            root.get::<IsA>().map(|it| it.0).filter(is_prefab),
            text,
        )?;
        if let Some(Mixins(mixins)) = root.get() {
            self.write_prefabs("mixins", mixins.iter().copied().filter(is_prefab), text)?;
        }
        if let Some(attachment) = &entry.attachment {
            text.push_str("parent: ");
            self.names
                .write_instance(attachment.place, attachment.parent, text);
            text.push_str(", ");
            if let Some(index) = attachment.before {
                text.push_str("before: ");
                self.names
                    .write_path(attachment.parent, attachment.parent, Some(index), text);
                text.push_str(", ");
            }
        }
        if let Some(place) = entry.root {
            _ = write!(text, "root: {place}, ");
        }
        Ok(is_loose)
    }

    fn write_base(
        &mut self,
        root: EntityRef,
        base: Option<Entity>,
        text: &mut String,
    ) -> Result<bool, Refusal> {
        let source = root
            .get()
            .map(|source| (source, source_state(self.world, root.id(), source)));
        let (base, has_source) = match (base, source) {
            (None, Some((PrefabSource(handle), SourceState::Loading))) => {
                let server = self.world.get_resource::<AssetServer>();
                if server.is_some_and(|it| it.load_state(handle).is_failed()) {
                    return Err(
                        "the file of its `PrefabSource` cannot be loaded. Mend that.".to_owned(),
                    );
                }
                let path = handle
                    .path()
                    .ok_or("its prefab has not loaded. Save it later.")?;
                text.extend(["source: ", &quote_prefab_path(path)?, ", "]);
                return Ok(false);
            }
            (None, _) => return Ok(false),
            (_, Some((_, SourceState::Loading))) => {
                return Err("its new `PrefabSource` has not loaded. Save it later.".to_owned());
            }
            (Some(base), source) => (base, matches!(source, Some((_, SourceState::Linked)))),
        };
        let (top, path) = self.names.top_and_path(base)?;
        match blended_bases(self.world, top).filter(|_| path.is_some()) {
            Some(bases) => self.write_prefabs("part_of", bases.iter().copied(), text)?,
            None => text.extend([
                if has_source { "source: " } else { "base: " },
                self.names.of_prefab(top)?,
                ", ",
            ]),
        }
        text.extend(path.iter().flat_map(|path| ["part: ", path, ", "]));
        Ok(path.is_some())
    }

    fn write_prefabs(
        &mut self,
        field: &str,
        prefabs: impl Iterator<Item = Entity>,
        text: &mut String,
    ) -> Result<(), Refusal> {
        let mut items = String::new();
        for prefab in prefabs {
            items.extend([self.names.of_prefab(prefab)?, ", "]);
        }
        add_list(text, field, &items);
        Ok(())
    }
}
