//! Reading the outline of a saved game.

mod swarms;

use alloc::borrow::Cow;

use bevy_asset::AssetPath;
use bevy_lineage_asset::{LoadError, internal::OUTLINED};
use bevy_lineage_format::internal::{
    Components, Fault, Link, PartPath, Raw, Reader, check_version, entries, is_always_derived,
    items,
};
use bevy_lineage_prefab::internal::Directive;
use bevy_platform::collections::HashMap;
use bevy_reflect::TypeRegistry;

use crate::{
    OnMissing,
    document::{Changes, Entry, List, OtherChanges, Removal, SavedGame, Structure},
    limits,
};

/// The newest version of the format, which is the one that is written.
pub(crate) const VERSION: u32 = 2;

type Result<T, E = Fault> = core::result::Result<T, E>;

const ENTRY_FIELDS: [&str; 24] = [
    "base",
    "id",
    "source",
    "parts",
    "part",
    "part_of",
    "mixins",
    "parent",
    "before",
    "root",
    "overrides",
    "without_parts",
    "components",
    "inserted",
    "added",
    "inherited",
    "name",
    "without",
    "swarms",
    "order",
    "ranks",
    "every_part",
    "reverted",
    "identity",
];

/// The fields that an override has too.
const CHANGE_FIELDS: &[&str; 12] = ENTRY_FIELDS.last_chunk().unwrap();

pub(crate) fn read_game<'t>(
    text: Cow<'t, str>,
    path: AssetPath<'static>,
    registry: &TypeRegistry,
    on_missing: OnMissing,
) -> Result<SavedGame<'t>, LoadError> {
    let mut game = SavedGame::default();
    game.omissions.on_missing = on_missing;
    let read = limits::checked_source(&text).and_then(|(source, count)| {
        let empty = || {
            Fault::new(
                0,
                "The file is empty. It may have been cut off while it was written.",
            )
        };
        game.entries.reserve_exact(count);
        let mut reader = GameReader {
            values: Reader::new(&path, registry, limits::FILE, &OUTLINED),
            registry,
            game: &mut game,
            prefabs: HashMap::new(),
            references: Vec::new(),
        };
        reader.read_file(source.root().ok_or_else(empty)?)?;
        Ok(reader.values.finish())
    });
    (game.path, game.text) = (path, text);
    game.dependencies = read.map_err(|fault| game.locate(fault))?;
    Ok(game)
}

struct GameReader<'a, 'g, 't> {
    values: Reader<'a, 't>,
    registry: &'a TypeRegistry,
    game: &'a mut SavedGame<'g>,
    /// The position of each of the game's prefabs, by its text.
    prefabs: HashMap<&'t str, usize>,
    /// The ids of later entries that values refer to, each with its place.
    references: Vec<(u64, usize)>,
}

fn collect<'t, T>(list: Option<Raw<'t>>, read: impl FnMut(Raw<'t>) -> Result<T>) -> Result<Vec<T>> {
    items(list)?.map(read).collect()
}

impl<'t> GameReader<'_, '_, 't> {
    fn read_file(&mut self, root: Raw<'t>) -> Result<()> {
        self.game.version = check_version(root, VERSION)?;
        let [_, instances, types, assets, asset_identities, namesakes] = root.fields(
            &[
                "version",
                "instances",
                "types",
                "assets",
                "asset_identities",
                "namesakes",
            ],
            "`instances`",
            "A saved game",
        )?;
        self.values
            .begin_game(items(assets)?.take(limits::FILE.inline_assets).collect());
        for path in items(types)? {
            self.values.prefer_type(&path.string()?);
        }
        self.game.asset_identities = collect(asset_identities, |it| it.parse())?;
        self.game.namesakes = collect(namesakes, |line| {
            let signatures: Result<_, ()> =
                line.string()?.split_whitespace().map(str::parse).collect();
            signatures.map_err(|()| {
                line.fault("This line has been damaged. Only a save writes `namesakes`.")
            })
        })?;
        let instances =
            instances.ok_or_else(|| root.fault("A saved game needs the field `instances`."))?;
        for entry in instances.items()? {
            self.read_entry(entry, None)?;
        }
        match (self.references.iter()).find(|(id, _)| !self.game.by_id.contains_key(id)) {
            Some(&(id, at)) => Err(Fault::new(
                at,
                format!("No entry has `id: {id}`. Correct the number."),
            )),
            None => Ok(()),
        }
    }

    fn read_prefab(&mut self, raw: Raw<'t>) -> Result<usize> {
        if let Some(&known) = self.prefabs.get(raw.text()) {
            return Ok(known);
        }
        self.game.prefabs.push(self.values.read_prefab_name(raw)?);
        self.prefabs.insert(raw.text(), self.game.prefabs.len() - 1);
        Ok(self.game.prefabs.len() - 1)
    }

    /// `outer` is the entry in whose `parts` it stands.
    fn read_entry(&mut self, raw: Raw<'t>, outer: Option<usize>) -> Result<()> {
        let [base, id, source, parts, rest @ ..] =
            raw.fields(&ENTRY_FIELDS, "an entry", "An entry")?;
        let (structure, changes) = (
            core::array::from_fn(|it| rest[it]),
            core::array::from_fn(|it| rest[8 + it]),
        );
        if let Some(source) = base.and(source) {
            return Err(source.fault("`source` stands in place of `base`. Remove one."));
        }
        let mut entry = Entry {
            at: raw.at,
            base: base
                .or(source)
                .map(|it| self.read_prefab(it))
                .transpose()?
                .map(|it| it as u32),
            has_source: source.is_some(),
            is_omitted: false,
            changes: self.read_changes(changes)?,
            structure: self.read_structure(structure, base.is_some())?,
        };
        if let Some(outer) = outer {
            let root = PartPath {
                at: raw.at,
                ..PartPath::default()
            };
            entry
                .structure
                .get_or_insert_default()
                .parent
                .get_or_insert((outer, root));
        }
        let index = self.game.entries.len();
        if let Some(id) = id
            && self
                .game
                .by_id
                .insert(id.text().parse().or_else(|_| id.parse())?, index)
                .is_some()
        {
            return Err(id.fault("Another entry has this `id`. Give each its own."));
        }
        self.game.entries.push_back(entry);
        self.game.omissions.refusal(false)?;
        items(parts)?.try_for_each(|part| self.read_entry(part, Some(index)))
    }

    fn read_structure(
        &mut self,
        fields: [Option<Raw<'t>>; 8],
        has_base: bool,
    ) -> Result<Option<Box<Structure>>> {
        if fields.iter().all(Option::is_none) {
            return Ok(None);
        }
        let [
            part,
            part_of,
            mixins,
            parent,
            before,
            root,
            overrides,
            without_parts,
        ] = fields;
        if let Some(part) = part.filter(|_| !has_base && part_of.is_none()) {
            return Err(part.fault("`part` is a part of the prefab in `base`. Name that prefab."));
        } else if let Some(part_of) = part_of.filter(|_| has_base || part.is_none()) {
            return Err(part_of.fault("`part_of` goes with `part`, in place of `base`."));
        }
        let mut structure = Structure {
            part: part
                .map(|it| self.values.read_downward_path(it))
                .transpose()?,
            part_of: collect(part_of, |it| self.read_prefab(it))?,
            mixins: collect(mixins, |it| self.read_prefab(it))?,
            parent: parent.map(|it| self.read_parent(it)).transpose()?,
            before: before.map(|it| self.values.read_sibling(it)).transpose()?,
            root: root.map(Raw::parse).transpose()?,
            overrides: Vec::new(),
            without_parts: collect(without_parts, |it| self.values.read_downward_path(it))?,
        };
        for (path, raw) in entries(overrides)? {
            let fields = raw.fields(CHANGE_FIELDS, "an override", "An override")?;
            (structure.overrides).push((
                self.values.read_downward_path(path)?,
                self.read_changes(fields)?,
            ));
        }
        structure
            .overrides
            .sort_by_key(|(path, _)| path.steps.len());
        Ok(Some(Box::new(structure)))
    }

    fn read_parent(&mut self, raw: Raw<'t>) -> Result<(usize, PartPath)> {
        let (id, path) = self.values.read_reference(raw)?;
        let earlier = self.game.by_id.get(&id).ok_or_else(|| {
            raw.fault(format!(
                "No entry before this one has `id: {id}`. A parent comes before its children."
            ))
        })?;
        Ok((*earlier, path))
    }

    fn read_changes(&mut self, fields: [Option<Raw<'t>>; 12]) -> Result<Changes> {
        let [components, inserted, added, inherited, other @ ..] = fields;
        let (mut stated, mut ends) = (Components::default(), [0; 4]);
        for (list, end) in [components, inserted, added, inherited]
            .into_iter()
            .zip(&mut ends)
        {
            self.read_components(list, &mut stated)?;
            *end = stated.statements.len();
        }
        let list_of = |index| List::ALL[ends.partition_point(|&end| end <= index)].0;
        let mut changes = Changes {
            components: Vec::with_capacity(stated.statements.len()),
            other: None,
        };
        (changes.components).extend(
            stated
                .statements
                .into_iter()
                .enumerate()
                .map(|(index, it)| (list_of(index), it)),
        );
        if other.iter().all(Option::is_none) && stated.directives.is_empty() {
            return Ok(changes);
        }

        let [
            name,
            without,
            swarms,
            order,
            ranks,
            every_part,
            reverted,
            identity,
        ] = other;
        let other = changes.other.insert(Box::new(OtherChanges {
            name: name.map(|it| self.read_name(it)).transpose()?,
            identity: identity.map(Raw::parse).transpose()?,
            directives: stated.directives,
            order: collect(order, |it| self.values.read_sibling(it))?,
            ..OtherChanges::default()
        }));
        for raw in items(without)? {
            let read = self.read_removal(raw);
            other.without.extend(self.game.omissions.unless_gone(read));
        }
        let mut stated = Components::default();
        self.read_components(every_part, &mut stated)?;
        other.every_part = stated.statements;
        // A type that has gone is reported where its value stands.
        let reverted = items(reverted)?.map(|it| self.values.read_component_name(it));
        other.reverted = reverted.flatten().collect();
        for raw in items(swarms)? {
            other.swarms.extend(self.read_swarm(raw)?);
        }
        for (name, rank) in entries(ranks)? {
            // A type that has gone is reported where its value stands.
            let (component, rank) = (self.values.read_component_name(name).ok(), rank.parse()?);
            other
                .ranks
                .extend(component.map(|it| (it.info.type_id(), rank)));
        }
        Ok(changes)
    }

    fn read_name(&self, raw: Raw) -> Result<Option<String>> {
        let name = (raw.text() != "None").then(|| raw.string()).transpose()?;
        // Version 1 has `""` for `None`.
        Ok((name.filter(|it| !it.is_empty() || self.game.version > 1)).map(Cow::into_owned))
    }

    fn read_components(&mut self, list: Option<Raw<'t>>, stated: &mut Components) -> Result<()> {
        for raw in items(list)? {
            let first = stated.statements.len();
            let read = self.values.read_component(raw, stated);
            self.unless_changed(raw, read)?;
            for statement in &stated.statements[first..] {
                if statement.amendment.is_some() {
                    return Err(
                        raw.fault("`Inherited` is for prefab files. Write this asset out whole.")
                    );
                }
                self.note_references(&statement.links);
            }
        }
        if self.game.version == 1 {
            // It has stored some of what Bevy works out anew.
            stated
                .statements
                .retain(|it| !is_always_derived(it.component.info.type_path()));
        }
        Ok(())
    }

    /// In a sound file, a value that cannot be read is one whose type has changed since the save.
    fn unless_changed<T>(&mut self, raw: Raw, outcome: Result<T>) -> Result<Option<T>> {
        for fault in self.values.gone_fields() {
            self.game.omissions.note(fault);
        }
        if outcome.is_err() {
            raw.check_numbers()?;
        }
        Ok(self.game.omissions.unless_gone(outcome))
    }

    fn note_references(&mut self, links: &[Link]) {
        for link in links {
            if let Link::Instance(id, path) = link
                && !self.game.by_id.contains_key(id)
            {
                self.references.push((*id, path.at));
            }
        }
    }

    /// `Health`, or `OptOut(Attack)`.
    fn read_removal(&mut self, raw: Raw<'t>) -> Result<Removal> {
        let directive = raw.name().and_then(Directive::named);
        let subject = directive.and_then(|_| raw.only_argument());
        Ok((
            directive,
            self.values.read_component_name(subject.unwrap_or(raw))?,
        ))
    }
}
