//! How a saved game names prefabs, entries and parts.

use alloc::collections::BTreeSet;
use core::{cell::RefCell, fmt::Write as _};

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_asset::{LoadedPrefabs, internal::steps_to};
use bevy_lineage_format::internal::{
    References, Refusal, Step, check_prefab_name, quote, quote_prefab_path, write_path,
};
use bevy_lineage_hierarchy::{HierarchyWorldExt, internal::ancestors};
use bevy_lineage_prefab::{
    Prefab,
    internal::{
        base_of, origin_of, parts_of,
        saving::{Catalogue, describe_ambiguity, label_of},
        users_of,
    },
};
use bevy_platform::hash::FixedHasher;
use bevy_world_serialization::WorldAssetRoot;
use indexmap::IndexSet;

use super::{
    Scope,
    survey::{Entry, Place, Survey},
};
use crate::identity::Identities;

const SURVEYED: &str = "the survey has found each part among those of its parent's prefab";
const JUST_EDITED: &str = "its prefab has just been edited. Save in the next frame.";

/// The parts of one prefab.
struct Siblings {
    parts: Vec<Entity>,
    steps: Vec<Step>,
    /// The index of each, by its origin.
    indices: EntityHashMap<usize>,
}

pub(super) struct Names<'w> {
    world: &'w World,
    pub(super) survey: Survey<'w>,
    scope: Scope,
    /// That of the entry that is being written.
    top: usize,
    catalogue: Catalogue,
    /// The label of each whole prefab, in quotes.
    labels: EntityHashMap<String>,
    siblings: EntityHashMap<Siblings>,
    /// The groups of namesakes that steps have picked from.
    lines: IndexSet<Vec<Entity>, FixedHasher>,
    /// The entries that anything refers to, which need an `id`.
    named: BTreeSet<usize>,
    /// The prefab of the entry that is being written.
    present: Option<Entity>,
    /// For each prefab that a value names: the prefabs that inherit from it or contain it.
    users: RefCell<EntityHashMap<EntityHashSet>>,
}

impl<'w> Names<'w> {
    pub(super) fn new(world: &'w World, survey: Survey<'w>, scope: Scope) -> Self {
        Self {
            scope,
            top: 0,
            world,
            survey,
            catalogue: Catalogue::of(world),
            labels: EntityHashMap::new(),
            siblings: EntityHashMap::new(),
            lines: IndexSet::default(),
            named: BTreeSet::new(),
            present: None,
            users: RefCell::default(),
        }
    }

    pub(super) fn begin_entry(&mut self, entry: &Entry) {
        self.top = entry.top;
        self.present = entry.items[0].differences.map(|it| it.base());
    }

    /// The entries that need an `id`, and the groups of namesakes. The next game starts without any.
    pub(super) fn end_game(&mut self) -> (BTreeSet<usize>, IndexSet<Vec<Entity>, FixedHasher>) {
        // Their steps count these lines.
        if !self.lines.is_empty() {
            self.siblings.clear();
        }
        (
            core::mem::take(&mut self.named),
            core::mem::take(&mut self.lines),
        )
    }

    /// The label of a whole prefab, in quotes.
    pub(super) fn of_prefab(&mut self, prefab: Entity) -> Result<&str, Refusal> {
        if !self.labels.contains_key(&prefab) {
            let label = self.quote_label(prefab)?;
            self.labels.insert(prefab, label);
        }
        Ok(&self.labels[&prefab])
    }

    fn quote_label(&self, prefab: Entity) -> Result<String, Refusal> {
        let (world, label) = (self.world, label_of(self.world, prefab).unwrap_or_default());
        if let all @ [_, _, ..] = self.catalogue.with_label(label) {
            Err(describe_ambiguity(world, label, all))
        } else if let Some(path) = world
            .get_resource::<LoadedPrefabs>()
            .and_then(|it| it.path(prefab))
        {
            quote_prefab_path(path)
        } else if let Some(objection) = check_prefab_name(label) {
            let path = world.path(prefab);
            Err(format!(
                "{path} is not a whole prefab with a `Name`, by which a load could find it. {objection}"
            ))
        } else {
            Ok(quote(label))
        }
    }

    fn siblings(&mut self, prefab: Entity) -> &mut Siblings {
        let world = self.world;
        self.siblings.entry(prefab).or_insert_with(|| {
            let parts = Vec::from_iter(parts_of(world, prefab));
            Siblings {
                steps: steps_to(world, &parts),
                indices: parts
                    .iter()
                    .map(|&part| origin_of(world, part))
                    .zip(0..)
                    .collect(),
                parts,
            }
        })
    }

    /// The step to one of a prefab's parts.
    fn step(&mut self, prefab: Entity, index: usize) -> Step {
        self.siblings(prefab);
        let Siblings { parts, steps, .. } = self
            .siblings
            .get_mut(&prefab)
            .expect("they have just been listed");
        if let Step {
            name,
            nth: Some(_),
            line: None,
        } = steps[index].clone()
        {
            let namesakes = (parts.iter().zip(&*steps)).filter(|(_, step)| step.name == name);
            let line = self
                .lines
                .insert_full(namesakes.map(|(&part, _)| part).collect())
                .0;
            (steps.iter_mut().filter(|step| step.name == name))
                .for_each(|step| step.line = Some(line));
        }
        steps[index].clone()
    }

    /// The step from a prefab to the part that has the same origin as `part`.
    fn step_to(&mut self, prefab: Entity, part: Entity) -> Option<Step> {
        let origin = origin_of(self.world, part);
        let index = *self.siblings(prefab).indices.get(&origin)?;
        Some(self.step(prefab, index))
    }

    /// The whole prefab above a prefab part, and the path from there if that is another entity.
    pub(super) fn top_and_path(
        &mut self,
        part: Entity,
    ) -> Result<(Entity, Option<String>), Refusal> {
        let (world, mut top, mut steps) = (self.world, part, Vec::new());
        for parent in ancestors(world, part).take_while(|&it| world.get::<Prefab>(it).is_some()) {
            steps.push(self.step_to(parent, top).ok_or(JUST_EDITED)?);
            top = parent;
        }
        let mut path = (!steps.is_empty()).then(String::new);
        path.iter_mut()
            .for_each(|path| write_path(steps.iter().rev(), path));
        Ok((top, path))
    }

    /// The path from the root of an entry to one of its entities, and on to that one's part of the
    /// index `last`, which need not have an entity.
    pub(super) fn write_path(
        &mut self,
        root: Entity,
        entity: Entity,
        last: Option<usize>,
        out: &mut String,
    ) {
        let base = || base_of(self.world, entity).expect(SURVEYED);
        let steps = Vec::from_iter(
            last.map(|it| (base(), it))
                .map(|(base, index)| self.step(base, index)),
        );
        self.write_path_with(root, entity, steps, out);
    }

    /// The path from the root of an entry to a folded part. Each of `nodes` is a part of the one
    /// before, and the first is one of `base`.
    pub(super) fn write_folded_path(
        &mut self,
        root: Entity,
        carrier: Entity,
        (mut base, nodes): (Entity, &[Entity]),
        out: &mut String,
    ) -> Result<(), Refusal> {
        let step = |&node: &Entity| self.step_to(core::mem::replace(&mut base, node), node);
        let mut steps = nodes
            .iter()
            .map(step)
            .collect::<Option<Vec<_>>>()
            .ok_or(JUST_EDITED)?;
        steps.reverse();
        self.write_path_with(root, carrier, steps, out);
        Ok(())
    }

    /// `steps` lead on from `entity`, the last one first.
    fn write_path_with(
        &mut self,
        root: Entity,
        mut entity: Entity,
        mut steps: Vec<Step>,
        out: &mut String,
    ) {
        let world = self.world;
        let base = |entity| base_of(world, entity).expect(SURVEYED);
        while entity != root {
            let parent = world.get::<ChildOf>(entity).expect(SURVEYED).parent();
            steps.push(self.step_to(base(parent), base(entity)).expect(SURVEYED));
            entity = parent;
        }
        write_path(steps.iter().rev(), out);
    }

    /// The identity by which an entity is named, if it is not named by its entry.
    fn elsewhere(&self, target: Entity) -> Option<u64> {
        let place = || self.survey.place_of(target);
        let is_outside = match self.scope {
            Scope::Whole => false,
            Scope::Snapshot => place().is_none(),
            Scope::Page(is_saved) => {
                place().is_none_or(|it| it.top != self.top) && is_saved(self.world, target)
            }
        };
        is_outside.then(|| Identities::of(self.world, target))?
    }

    /// `Instance(7)`, or `Instance(7, "arm/hand")`.
    pub(super) fn write_instance(&mut self, place: Place, entity: Entity, out: &mut String) {
        self.named.insert(place.number);
        _ = write!(out, "Instance({}", place.number);
        if entity != place.root {
            out.push_str(", ");
            self.write_path(place.root, entity, None, out);
        }
        out.push(')');
    }
}

impl References for Names<'_> {
    fn write(&mut self, target: Entity, out: &mut String) -> Result<(), Refusal> {
        if let Some(id) = self.elsewhere(target) {
            _ = write!(out, "Elsewhere({id})");
            return Ok(());
        }
        let is_page = matches!(self.scope, Scope::Page(_));
        match self.world.get_entity(target) {
            Err(_) => out.push_str("Placeholder"),
            Ok(found) if found.contains::<Prefab>() => {
                let (top, path) = self.top_and_path(target)?;
                out.extend(["Prefab(", self.of_prefab(top)?]);
                out.extend(path.iter().flat_map(|path| [", ", path]).chain([")"]));
            }
            Ok(_) => {
                let place = self.survey.place_of(target).filter(|it| !is_page || it.top == self.top).ok_or_else(|| {
                    let path = self.world.path(target);
                    let is_in_scene = ancestors(self.world, target).any(|it| self.world.get::<WorldAssetRoot>(it).is_some());
                    let remedy = if is_in_scene { "Use a `PrefabSource` in place of its `WorldAssetRoot`" } else if is_page { "Make that `Persistent` too" } else { "Save that too" };
                    format!("it refers to {path}, which is not saved. {remedy}, or leave this type out with `SaveSettings`.")
                })?;
                self.write_instance(place, target, out);
            }
        }
        Ok(())
    }

    /// An instance's copy of a reference into its own prefab names the instance's own entity.
    fn is_inherited_as_it_is(&self, entity: Entity) -> bool {
        let world = self.world;
        let Some(present) = self
            .present
            .filter(|_| world.get::<Prefab>(entity).is_some())
        else {
            return true;
        };
        let mut users = self.users.borrow_mut();
        let top = ancestors(world, entity).last().unwrap_or(entity);
        let users = users.entry(top).or_insert_with(|| users_of(world, [top]));
        !core::iter::once(present)
            .chain(ancestors(world, present))
            .any(|it| users.contains(&it))
    }
}
