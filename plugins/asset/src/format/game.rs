//! The outline of a saved game.

use alloc::sync::Arc;
use core::any::TypeId;

use bevy_asset::AssetPath;
use bevy_lineage_prefab::{
    ReflectMemberComponent,
    internal::{Directive, ReflectSwarm},
};
use bevy_platform::collections::HashMap;
use bevy_reflect::{TypeRegistration, TypeRegistry, Typed};
use bevy_transform::components::Transform;

use super::{
    Reader, Result,
    nodes::{check_version, entries, items, match_fields, read_downward_path, read_sibling},
    paths::read_reference,
    syntax::{Raw, Source},
};
use crate::{
    OnMissing, PrefabFileError,
    document::{ComponentType, Link, Node, PartPath, Statement},
    error::Fault,
    game::document::{Changes, Entry, Member, SavedGame, SavedSwarm},
    patch::Patch,
};

/// The newest version of the format of saved games, which is the one that is written.
pub(crate) const GAME_VERSION: u32 = 1;

/// The first five are those of an override too.
const ENTRY_FIELDS: [&str; 15] = [
    "name",
    "components",
    "without",
    "swarms",
    "order",
    "id",
    "base",
    "part",
    "mixins",
    "parent",
    "before",
    "root",
    "parts",
    "overrides",
    "without_parts",
];

pub(crate) fn read_game(
    text: String,
    path: &AssetPath<'static>,
    registry: &TypeRegistry,
    on_missing: OnMissing,
) -> core::result::Result<SavedGame, PrefabFileError> {
    let mut reader = GameReader {
        reader: Reader::new(path, registry),
        game: SavedGame::default(),
        prefabs: HashMap::new(),
        references: Vec::new(),
    };
    reader.game.omissions.on_missing = on_missing;
    reader.reader.gone_fields = Some(Vec::new());
    let outcome = reader.read_file(&Source::new(&text));
    reader.game.document = reader.reader.finish(text, outcome)?;
    Ok(reader.game)
}

struct GameReader<'a> {
    reader: Reader<'a>,
    game: SavedGame,
    /// The position of each of the game's prefabs, by its text.
    prefabs: HashMap<String, usize>,
    /// The ids that values refer to, each with its place.
    references: Vec<(u64, usize)>,
}

fn fields_of<'t, const N: usize>(
    raw: Raw<'t>,
    known: &[&str],
    [what, owner]: [&str; 2],
) -> Result<[Option<Raw<'t>>; N]> {
    let values = match_fields(raw.fields(what)?, known, owner)?;
    Ok(core::array::from_fn(|index| values[index]))
}

impl GameReader<'_> {
    fn read_file(&mut self, source: &Source) -> Result<()> {
        let root = (source.root()?).ok_or_else(|| {
            Fault::new(
                0,
                "The file is empty. It may have been cut off while it was written.",
            )
        })?;
        let fields = root.fields("`instances`")?;
        check_version(&fields, GAME_VERSION)?;
        let instances = match_fields(fields, &["version", "instances"], "A saved game")?[1];
        let instances = instances
            .ok_or_else(|| root.fault("A saved game needs the field `instances`."))?
            .items()?;
        self.game.entries.reserve(instances.len());
        for entry in instances {
            self.read_entry(entry, None)?;
            self.game.omissions.refusal(false)?;
        }
        let unknown = self
            .references
            .iter()
            .find(|(id, _)| !self.game.by_id.contains_key(id));
        unknown.map_or(Ok(()), |&(id, at)| {
            Err(Fault::new(
                at,
                format!("No entry has `id: {id}`. Correct the number."),
            ))
        })
    }

    fn read_prefab(&mut self, raw: Raw) -> Result<usize> {
        if let Some(&known) = self.prefabs.get(raw.text()) {
            return Ok(known);
        }
        self.game.prefabs.push(self.reader.read_prefab_name(raw)?);
        self.prefabs
            .insert(raw.text().to_owned(), self.game.prefabs.len() - 1);
        Ok(self.game.prefabs.len() - 1)
    }

    /// `outer` is the entry in whose `parts` it stands.
    fn read_entry(&mut self, raw: Raw, outer: Option<usize>) -> Result<()> {
        let [
            name,
            components,
            without,
            swarms,
            order,
            id,
            base,
            part,
            mixins,
            parent,
            before,
            root,
            parts,
            overrides,
            without_parts,
        ] = fields_of(raw, &ENTRY_FIELDS, ["an entry", "An entry"])?;
        let mut entry = Entry {
            at: raw.at,
            base: base.map(|it| self.read_prefab(it)).transpose()?,
            part: part.map(read_downward_path).transpose()?,
            mixins: items(mixins)?
                .into_iter()
                .map(|it| self.read_prefab(it))
                .collect::<Result<_>>()?,
            parent: outer.map(|outer| {
                (
                    outer,
                    PartPath {
                        at: raw.at,
                        steps: Vec::new(),
                    },
                )
            }),
            before: before.map(read_sibling).transpose()?,
            root: root.map(Raw::parse).transpose()?,
            changes: self.read_changes([name, components, without, swarms, order])?,
            without_parts: items(without_parts)?
                .into_iter()
                .map(read_downward_path)
                .collect::<Result<_>>()?,
            ..Entry::default()
        };
        if base.is_none()
            && let Some(part) = part
        {
            return Err(part.fault("`part` is a part of the prefab in `base`. Name that prefab."));
        }
        if let Some(raw) = parent {
            let (id, path) = read_reference(raw)?;
            let earlier = self.game.by_id.get(&id).ok_or_else(|| {
                raw.fault(format!(
                    "No entry before this one has `id: {id}`. A parent comes before its children."
                ))
            })?;
            entry.parent = Some((*earlier, path));
        }
        for (path, raw) in entries(overrides)? {
            let fields = fields_of(raw, &ENTRY_FIELDS[..5], ["an override", "An override"])?;
            entry
                .overrides
                .push((read_downward_path(path)?, self.read_changes(fields)?));
        }
        entry.overrides.sort_by_key(|(path, _)| path.steps.len());

        let index = self.game.entries.len();
        if let Some(id) = id
            && self.game.by_id.insert(id.parse()?, index).is_some()
        {
            return Err(id.fault("Another entry has this `id`. Give each its own."));
        }
        self.game.entries.push_back(entry);
        (items(parts)?.into_iter()).try_for_each(|part| self.read_entry(part, Some(index)))
    }

    fn read_changes(
        &mut self,
        [name, components, without, swarms, order]: [Option<Raw>; 5],
    ) -> Result<Changes> {
        let node = self.read_components(components)?;
        let mut changes = Changes {
            name: name.map(Raw::parse).transpose()?,
            components: node.components,
            directives: node.directives,
            order: items(order)?
                .into_iter()
                .map(|it| Ok(*read_sibling(it)?))
                .collect::<Result<_>>()?,
            ..Changes::default()
        };
        for raw in items(without)? {
            let read = self.read_removal(raw);
            changes
                .without
                .extend(self.game.omissions.unless_gone(read));
        }
        for raw in items(swarms)? {
            changes.swarms.extend(self.read_swarm(raw)?);
        }
        Ok(changes)
    }

    /// The file is sound RON, so a component that cannot be read is one whose type has changed.
    fn read_components(&mut self, list: Option<Raw>) -> Result<Node> {
        let mut node = Node::default();
        for raw in items(list)? {
            let read = self.reader.read_component(raw, &mut node);
            self.note_outcome(read);
        }
        for statement in &node.components {
            if statement.amendment.is_some() {
                return Err(Fault::new(
                    statement.component.at,
                    "`Inherited` is for prefab files. Write this asset out whole.",
                ));
            }
            self.note_references(&statement.links);
        }
        Ok(node)
    }

    fn note_outcome<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let fields = self
            .reader
            .gone_fields
            .iter_mut()
            .flat_map(|all| all.drain(..));
        fields.for_each(|fault| self.game.omissions.note(fault));
        if outcome.is_err() {
            (self.reader.links, self.reader.amendment) = Default::default();
        }
        self.game.omissions.unless_gone(outcome)
    }

    fn note_references(&mut self, links: &[Link]) {
        for link in links {
            if let Link::Instance(id, path) = link {
                self.references.push((*id, path.at));
            }
        }
    }

    /// `Health`, or `OptOut(Attack)`.
    fn read_removal(&self, raw: Raw) -> Result<(Option<Directive>, ComponentType)> {
        let directive = raw.name().and_then(Directive::named);
        let subject = directive.map_or(Ok(None), |_| raw.only_argument())?;
        Ok((
            directive,
            self.reader.read_component_name(subject.unwrap_or(raw))?,
        ))
    }

    fn read_swarm(&mut self, raw: Raw) -> Result<Option<SavedSwarm>> {
        let [Some(kind), Some(base), members] =
            fields_of(raw, &["kind", "base", "members"], ["a swarm", "A swarm"])?
        else {
            return Err(raw.fault("A swarm needs the fields `kind` and `base`."));
        };
        let (path, registry) = (kind.parse::<String>()?, self.reader.registry);
        let types = registry
            .get_with_type_path(&path)
            .and_then(|it| it.data::<ReflectSwarm>());
        let types = types.and_then(|kind| Some((kind, registry.get(kind.data_type)?)));
        let unknown = || {
            kind.fault(format!(
                "There is no swarm `{path}`. Register it and its data with `register_type`."
            ))
        };
        let Some((kind, data)) = self.game.omissions.unless_gone(types.ok_or_else(unknown)) else {
            return Ok(None);
        };
        let mut swarm = SavedSwarm {
            kind: kind.clone(),
            prefab: self.read_prefab(base)?,
            members: Default::default(),
        };
        for member in items(members)? {
            swarm.members.extend(self.read_member(member, data)?);
            self.game.omissions.refusal(false)?;
        }
        Ok(Some(swarm))
    }

    fn read_member(&mut self, raw: Raw, data_type: &TypeRegistration) -> Result<Option<Member>> {
        let [transform, data, components] = fields_of(
            raw,
            &["transform", "data", "components"],
            ["a member", "A member"],
        )?;
        let transform = (transform
            .map(|it| self.reader.read_whole(it, *Transform::type_info().ty())))
        .transpose()?;
        let data = match data {
            Some(data) => self.reader.read_whole(data, *data_type.type_info().ty()),
            None if data_type.type_id() == TypeId::of::<()>() => Ok(Patch::Value(Box::new(()))),
            None => Err(raw.fault("A member of this swarm needs its `data`.")),
        };
        let Some(data) = self.note_outcome(data) else {
            return Ok(None);
        };
        let links = core::mem::take(&mut self.reader.links);
        self.note_references(&links);
        let components = self.read_components(components)?.components;
        let components = components.into_iter().filter_map(|it| {
            let kind = self.column_for(&it);
            Some((self.game.omissions.unless_gone(kind)?, it))
        });
        Ok(Some(Member {
            transform,
            data,
            links,
            components: components.collect(),
        }))
    }

    fn column_for(&self, statement: &Arc<Statement>) -> Result<ReflectMemberComponent> {
        let component = &statement.component;
        let column = self
            .reader
            .registry
            .get_type_data(component.info.type_id())
            .cloned();
        let column = column.ok_or_else(|| {
            Fault::new(
                component.at,
                format!(
                    "A member cannot have a `{}`. Add `#[reflect(MemberComponent)]` to it.",
                    component.name()
                ),
            )
        });
        statement.gap.clone().map_or(column, Err)
    }
}
