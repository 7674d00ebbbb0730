//! Writing the outline of a saved game.

mod alike;
mod changes;
mod columns;
mod draft;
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
use bevy_lineage_format::internal::{Refusal, Tables, Writer, quote_prefab_path};
use bevy_lineage_model::internal::Overrides;
use bevy_lineage_prefab::{
    IsA, Mixins, Prefab,
    internal::{has_prefab_plugin, saving::blended_bases},
};
use bevy_reflect::TypeRegistry;

use crate::{SaveSettings, limits, namesakes::signatures};
use alike::Templates;
use columns::Plans;
pub(crate) use draft::Draft;
use draft::NO_TEMPLATE;
use names::Names;
use ranks::Ranks;
pub(crate) use scenes::spawn_scene_when_enabled;
use survey::{Entry, Survey, Walk};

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
    pub(crate) draft: Draft,
    /// For a page: each root with its number of entries.
    pub(crate) roots: Vec<(Entity, u32)>,
    pub(crate) identities: Vec<u64>,
}

/// It can write many games of one world, and keeps what it has found out for the next.
pub(crate) struct GameWriter<'a, 'w> {
    world: &'w World,
    scope: Scope,
    identities: Vec<u64>,
    registry: &'w TypeRegistry,
    settings: &'a SaveSettings,
    values: Writer<'w>,
    names: Names<'w>,
    templates: Templates<'w>,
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
    with_writer(world, scope, |writer| writer.write(roots))
}

/// The text of a draft that has these roots.
pub(crate) fn finish(world: &World, roots: &[Entity], draft: Draft) -> Result<String, SaveError> {
    draft
        .finish()
        .map_err(|reason| unsupported(world, first_of(roots), reason))
}

fn first_of(roots: &[Entity]) -> Entity {
    *roots.first().unwrap_or(&Entity::PLACEHOLDER)
}

pub(crate) fn with_writer<T>(
    world: &World,
    scope: Scope,
    work: impl FnOnce(&mut GameWriter) -> Result<T, SaveError>,
) -> Result<T, SaveError> {
    let (true, Some(registry)) = (
        has_prefab_plugin(world),
        world.get_resource::<AppTypeRegistry>(),
    ) else {
        let reason = "this world has no prefabs. Add `LineagePlugins`.";
        return Err(unsupported(world, Entity::PLACEHOLDER, reason));
    };
    let (registry, settings) = (&*registry.read(), &*SaveSettings::of(world));
    work(&mut GameWriter {
        world,
        scope,
        identities: Vec::new(),
        registry,
        settings,
        values: Writer::new(world, registry, limits::FILE, true),
        names: Names::new(world, Survey::new(world, settings), scope),
        templates: Templates::default(),
        plans: Plans::default(),
        ranks: Ranks::default(),
        lists: Default::default(),
        has_disabled_trees: is_present::<Disabled>(world),
        has_overrides: is_present::<Overrides>(world),
        count: 0,
        name: world.component_id::<Name>(),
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

impl<'w> GameWriter<'_, 'w> {
    /// After an error, the writer must not be used again.
    pub(crate) fn write(&mut self, roots: &[Entity]) -> Result<Written, SaveError> {
        let (world, is_page) = (self.world, matches!(self.scope, Scope::Page(_)));
        self.names.survey.begin(roots, is_page)?;
        (self.ranks, self.count) = Default::default();
        let (mut draft, mut walk) = (Draft::default(), Walk::default());
        let mut counted = Vec::with_capacity(if is_page { roots.len() } else { 0 });
        draft.entries.reserve(roots.len());
        while let Some(top) = walk.next_top(&self.names.survey)? {
            let before = draft.entries.len();
            self.write_tree(top, &mut walk, &mut draft)?;
            counted.extend(is_page.then_some((top, (draft.entries.len() - before) as u32)));
            self.count_one(&draft.text)
                .map_err(|reason| unsupported(world, first_of(roots), reason))?;
        }
        self.templates.hand_over(&mut draft);
        self.write_tables(&mut draft);
        Ok(Written {
            draft,
            roots: counted,
            identities: core::mem::take(&mut self.identities),
        })
    }

    #[inline]
    fn write_tree(
        &mut self,
        top: Entity,
        walk: &mut Walk<'w>,
        draft: &mut Draft,
    ) -> Result<(), SaveError> {
        let world = self.world;
        let template = self.templates.copy(world, top, draft);
        if template.is_some_and(|it| !self.templates.has_pieces(it)) && self.names.survey.is_settled
        {
            walk.pass_leaf();
            return Ok(());
        }
        while let Some(entry) = walk.next_entry(&self.names.survey)? {
            self.names.begin_entry(entry);
            if let Some(number) = template {
                (self.write_pieces(number, entry, draft))
                    .map_err(|reason| unsupported(world, top, reason))?;
                continue;
            }
            self.write_entry(entry, &mut draft.text)?;
            draft.entries.push(NO_TEMPLATE);
            draft.end_piece();
            match entry.attachment {
                None => self.learn(entry),
                Some(_) => (self.count_one(&draft.text))
                    .map_err(|reason| unsupported(world, top, reason))?,
            }
        }
        Ok(())
    }

    /// Counts an entry or a member that has been written.
    #[inline]
    fn count_one(&mut self, text: &str) -> Result<(), Refusal> {
        self.count += 1;
        limits::check_count(self.count).map_err(|message| past_limit(&message))?;
        check_size(text)
    }

    fn write_tables(&mut self, draft: &mut Draft) {
        let (named, lines) = self.names.end_game();
        let line = |parts: Vec<Entity>| {
            let all = signatures(self.world, self.registry, &mut self.values, &parts);
            format!(
                "\"{}\"",
                Vec::from_iter(all.iter().map(ToString::to_string)).join(" ")
            )
        };
        draft.namesakes = lines.into_iter().map(line).collect();
        let Tables {
            shortened,
            assets,
            handles,
        } = self.values.take_tables();
        (draft.named, draft.types, draft.assets, draft.handles) =
            (named, shortened, assets, handles);
        draft.registry = self.world.get_resource().cloned();
    }

    fn write_entry(&mut self, entry: &Entry<'w>, text: &mut String) -> Result<(), SaveError> {
        let (world, root) = (self.world, entry.items[0].entity);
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
