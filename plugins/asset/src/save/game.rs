//! Writing the outline of a saved game: its entries, and the references among them.

use alloc::rc::Rc;
use core::fmt::Write as _;

use bevy_ecs::{archetype::ArchetypeId, entity::EntityHashMap, prelude::*};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_lineage_prefab::{
    IsA, Mixins, Prefab,
    internal::{Catalogue, base_of, describe_ambiguity, has_prefab_plugin, label_of, parts_of},
};
use bevy_platform::collections::HashMap;
use bevy_reflect::TypeRegistry;

use super::{
    Refusal, Writer,
    changes::Saveable,
    layout::{add_list, path_text},
    nodes::steps_to,
    quote,
    survey::{Entry, Item, Survey},
    unsupported,
};
use crate::{
    LoadedPrefabs, PrefabSource, SavePrefabError, SaveSettings,
    document::Step,
    format::{GAME_VERSION, check_extent, check_prefab_name},
    limits,
};

/// What a [`Writer`] needs for a saved game.
pub(super) struct Game {
    pub(super) survey: Rc<Survey>,
    pub(super) settings: SaveSettings,
    pub(super) saveable: HashMap<ArchetypeId, Rc<[Saveable]>>,
    /// For each entry: whether anything refers to it, so that it needs an `id`.
    is_named: Vec<bool>,
    catalogue: Catalogue,
    names: EntityHashMap<Rc<str>>,
    /// The step to each part of a prefab.
    steps: EntityHashMap<Vec<Step>>,
}

pub(crate) fn write_instances(world: &World, roots: &[Entity]) -> Result<String, SavePrefabError> {
    let first = *roots.first().unwrap_or(&Entity::PLACEHOLDER);
    let (true, Some(registry)) = (
        has_prefab_plugin(world),
        world.get_resource::<AppTypeRegistry>(),
    ) else {
        let reason = "this world has no prefabs. Add `LineagePlugins`.";
        return Err(unsupported(world, first, reason.to_owned()));
    };
    let registry: &TypeRegistry = &registry.read();
    let survey = Rc::new(Survey::of(world, roots)?);
    let mut writer = Writer::new(world, registry, &[]);
    writer.game = Some(Game {
        survey: survey.clone(),
        settings: SaveSettings::of(world).into_owned(),
        saveable: HashMap::new(),
        is_named: vec![false; survey.entries.len()],
        catalogue: Catalogue::of(world),
        names: EntityHashMap::new(),
        steps: EntityHashMap::new(),
    });
    let check_size = |text: &str| {
        if text.len() <= limits::FILE_BYTES {
            return Ok(());
        }
        let limit = limits::FILE_BYTES >> 20;
        let reason = format!("the file would be larger than {limit} MiB. Save into several files.");
        Err(unsupported(world, first, reason))
    };

    // Only at the end is it known which entries need an `id`.
    let (mut all, mut ends) = (String::new(), Vec::new());
    for entry in &survey.entries {
        let (start, root) = (all.len(), survey.items[entry.items.start].entity);
        writer.write_entry(entry, &mut all)?;
        check_nesting(&all[start..]).map_err(|reason| unsupported(world, root, reason))?;
        check_size(&all)?;
        ends.push(all.len());
    }
    let text = lay_out(&all, &ends, &writer.game().is_named);
    check_size(&text)?;
    Ok(text)
}

/// Refuses the fields of an entry if they nest too deep to be loaded again.
fn check_nesting(fields: &str) -> Result<(), Refusal> {
    const AROUND_AN_ENTRY: usize = 3;
    let brackets = fields.bytes().filter(|byte| b"([{".contains(byte)).count();
    if brackets + AROUND_AN_ENTRY > limits::BRACKET_DEPTH {
        check_extent(&format!("(instances: [({fields})])")).map_err(|fault| fault.message)?;
    }
    Ok(())
}

/// The whole file. `all` has the fields of one entry after another, and `ends` where each stops.
fn lay_out(all: &str, ends: &[usize], is_named: &[bool]) -> String {
    let mut text = format!("(\n    version: {GAME_VERSION},\n    instances: [\n");
    text.reserve(all.len() + ends.len() * 12);
    let mut start = 0;
    for (index, &end) in ends.iter().enumerate() {
        text += "        (";
        if is_named[index] {
            _ = write!(text, "id: {index}{}", if start < end { ", " } else { "" });
        }
        text.extend([all[start..end].trim_end_matches(", "), "),\n"]);
        start = end;
    }
    text + "    ],\n)\n"
}

impl Writer<'_> {
    pub(super) fn game(&mut self) -> &mut Game {
        self.game.as_mut().expect("a game is being written")
    }

    fn write_entry(&mut self, entry: &Entry, text: &mut String) -> Result<(), SavePrefabError> {
        let (world, survey) = (self.world, self.game().survey.clone());
        let root = survey.items[entry.items.start].entity;
        let is_loose = self
            .write_bases(root, text)
            .map_err(|reason| unsupported(world, root, reason))?;
        if let Some(parent) = entry.parent {
            _ = write!(text, "parent: {}, ", self.write_item(parent));
        }
        if let Some(place) = entry.parent.zip(entry.before) {
            _ = write!(text, "before: {}, ", path_text(&[self.step_to(place)]));
        }
        if let Some(place) = entry.root {
            _ = write!(text, "root: {place}, ");
        }
        let (is_torn, mut overrides) = (is_loose || !entry.missing.is_empty(), Vec::new());
        for item in &survey.items[entry.items.clone()] {
            let refuse = |reason| unsupported(world, item.entity, reason);
            let Some(place) = item.place else {
                self.write_differences(item, is_torn, text)
                    .map_err(refuse)?;
                continue;
            };
            let mut fields = String::new();
            self.write_differences(item, is_torn, &mut fields)
                .map_err(refuse)?;
            if !fields.is_empty() {
                overrides.push(format!(
                    "{}: ({})",
                    self.path_to(place),
                    fields.trim_end_matches(", ")
                ));
            }
        }
        if !overrides.is_empty() {
            _ = write!(text, "overrides: {{{}}}, ", overrides.join(", "));
        }
        let missing: Vec<String> = entry
            .missing
            .iter()
            .map(|&place| self.path_to(place))
            .collect();
        add_list(text, "without_parts", &missing);
        Ok(())
    }

    /// Returns whether its base is a part of a prefab. A base that is no prefab has been copied
    /// from.
    fn write_bases(&mut self, root: Entity, text: &mut String) -> Result<bool, Refusal> {
        let world = self.world;
        let is_prefab = |entity: &Entity| world.get::<Prefab>(*entity).is_some();
        let mut steps = Vec::new();
        if let Some(base) = world.get::<IsA>(root).map(|it| it.0).filter(is_prefab) {
            let mut top = base;
            for parent in ancestors(world, base).take_while(is_prefab) {
                let index = parts_of(world, parent).position(|part| part == top);
                steps.push(self.step_in(
                    parent,
                    index.ok_or("its prefab has just been edited. Save in the next frame.")?,
                ));
                top = parent;
            }
            text.extend(["base: ", &self.name_of(top)?, ", "]);
        } else if let Some(PrefabSource(handle)) = world.get(root) {
            let path = handle
                .path()
                .ok_or("its prefab has not loaded. Save it later.")?;
            _ = write!(text, "base: {}, ", quote(&path.to_string()));
        }
        if !steps.is_empty() {
            steps.reverse();
            _ = write!(text, "part: {}, ", path_text(&steps));
        }
        let mixins = world
            .get::<Mixins>(root)
            .into_iter()
            .flat_map(|it| &it.0)
            .copied()
            .filter(is_prefab);
        let mixins = mixins
            .map(|it| Ok(self.name_of(it)?.to_string()))
            .collect::<Result<Vec<_>, Refusal>>()?;
        add_list(text, "mixins", &mixins);
        Ok(!steps.is_empty())
    }

    /// The label of a whole prefab, in quotes.
    pub(super) fn name_of(&mut self, prefab: Entity) -> Result<Rc<str>, Refusal> {
        let (world, game) = (self.world, self.game());
        if let Some(name) = game.names.get(&prefab) {
            return Ok(name.clone());
        }
        let (label, path) = (
            label_of(world, prefab).unwrap_or_default(),
            world.path(prefab),
        );
        let is_from_file =
            (world.get_resource::<LoadedPrefabs>()).is_some_and(|it| it.path(prefab).is_some());
        if !is_from_file && let Some(objection) = check_prefab_name(label) {
            return Err(format!(
                "{path} is not a whole prefab with a `Name`, by which a load could find it. {objection}"
            ));
        }
        if let all @ [_, _, ..] = game.catalogue.with_label(label) {
            return Err(describe_ambiguity(world, label, all));
        }
        Ok(game
            .names
            .entry(prefab)
            .or_insert(quote(label).into())
            .clone())
    }

    /// Lists the parts of an item, unless they are in the order of its prefab.
    pub(super) fn write_order(&mut self, item: &Item, text: &mut String) {
        let survey = self.game().survey.clone();
        let places = survey.items[item.parts.clone()]
            .iter()
            .filter_map(|it| it.place);
        if !places.clone().is_sorted() {
            let steps: Vec<String> = places
                .map(|place| path_text(&[self.step_to(place)]))
                .collect();
            add_list(text, "order", &steps);
        }
    }

    fn step_in(&mut self, prefab: Entity, index: usize) -> Step {
        let world = self.world;
        let steps = self.game().steps.entry(prefab);
        steps.or_insert_with(|| steps_to(world, &Vec::from_iter(parts_of(world, prefab))))[index]
            .clone()
    }

    fn step_to(&mut self, (parent, index): (usize, usize)) -> Step {
        let parent = self.game().survey.items[parent].entity;
        self.step_in(
            base_of(self.world, parent).expect("only an instance has parts"),
            index,
        )
    }

    fn path_to(&mut self, place: (usize, usize)) -> String {
        let survey = self.game().survey.clone();
        let line = core::iter::successors(Some(place), |&(parent, _)| survey.items[parent].place);
        let mut steps: Vec<Step> = line.map(|place| self.step_to(place)).collect();
        steps.reverse();
        path_text(&steps)
    }

    fn write_item(&mut self, index: usize) -> String {
        let game = self.game();
        let (entry, place) = (
            game.survey.items[index].entry,
            game.survey.items[index].place,
        );
        game.is_named[entry] = true;
        match place {
            Some(place) => format!("Instance({entry}, {})", self.path_to(place)),
            None => format!("Instance({entry})"),
        }
    }

    /// How a saved game refers to an entity.
    pub(super) fn write_reference(&mut self, target: Entity) -> Result<String, Refusal> {
        let world = self.world;
        if let Some(item) = self.game().survey.item_of(target) {
            return Ok(self.write_item(item));
        }
        match world.get_entity(target) {
            Err(_) => Ok("Placeholder".to_owned()),
            Ok(found) if found.contains::<Prefab>() => {
                Ok(format!("Prefab({})", self.name_of(target)?))
            }
            Ok(_) => Err(format!(
                "it refers to {}, which is not saved. Save that too, or leave this type out with `SaveSettings`.",
                world.path(target),
            )),
        }
    }
}
