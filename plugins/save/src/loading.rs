//! Brings a saved game into the world, in steps of a like size.
//!
//! There are four stages, and a frame may end after any step of them:
//! 1. Every entry is checked against the prefabs, so that a save with an error spawns nothing.
//! 2. The assets that the save writes out are added.
//! 3. The entries are spawned, alike ones in batches.
//! 4. What had to wait for all entries is added: references to later entries, swarms' members, and
//!    the order of siblings and of the members of relationships.

mod changes;
mod check;
mod finder;
mod overrides;
mod postponed;
mod side_effects;
mod spawn;
mod values;

use alloc::vec;

use bevy_asset::{AssetServer, Handle};
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_asset::{
    LoadError, PrefabAsset, PrefabAssetServerExt, internal::are_files_loaded,
};
use bevy_lineage_format::internal::{Fault, Handles};
use bevy_lineage_hierarchy::internal::despawn_trees;
use bevy_lineage_prefab::internal::{
    announce, has_prefab_plugin, resolve_edited,
    saving::{PartFinder, hold_announcements},
};
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use tracing::warn;

use crate::{document::SavedGame, identity::AssetIdentities};
use check::Check;
use finder::Finder;
pub(crate) use postponed::Incomplete;
use postponed::Postponed;
use side_effects::SideEffects;

/// Checking so many entries takes about as long as spawning one.
const CHECKS_PER_STEP: usize = 32;
/// The most entries that are sorted into batches at a time.
const LARGEST_SLICE: usize = 4096;

enum Stage {
    /// With the number of entries that have been checked.
    Checking(usize),
    AddingAssets,
    Spawning,
}

pub(crate) struct Loading<'t> {
    game: SavedGame<'t>,
    stage: Stage,
    finder: Finder,
    parts: PartFinder,
    handles: Handles,
    /// The handle for the `PrefabSource` of each of the game's prefabs that needs one.
    sources: HashMap<u32, Handle<PrefabAsset>>,
    /// The entity of each entry that has had its turn, unless that was left out.
    spawned: Vec<Option<Entity>>,
    /// The roots without a parent, and the roots with one, each with its place among all roots.
    roots: (Vec<Entity>, Vec<(usize, Entity)>),
    postponed: Postponed,
    side_effects: SideEffects,
    /// Whether a prefab's component can be changed only on the instance's own copy.
    needs_own_copy: HashMap<(Entity, ComponentId), bool>,
    /// The identities that it has given. `None` for a plain save, which may be loaded many times.
    identities: Option<Vec<u64>>,
    /// The relationships that were left out because their target has gone, each with its member.
    pub(crate) dangling: Vec<(Entity, ComponentId, Box<dyn Reflect>)>,
    /// For each of the next entries without a parent: the entity that it is spawned under.
    outer_parents: vec::IntoIter<Option<Entity>>,
}

/// Starts to load the prefab files that a game names.
pub(crate) fn load_files(world: &World, game: &SavedGame) -> Vec<Handle<PrefabAsset>> {
    let server = world
        .get_resource::<AssetServer>()
        .filter(|_| are_files_loaded(world));
    let files = game.dependencies.files.iter();
    Vec::from_iter(files.filter_map(|(file, _)| Some(server?.load_prefab(file.clone()))))
}

impl<'t> Loading<'t> {
    pub(crate) fn new(world: &mut World, mut game: SavedGame<'t>) -> Result<Self, LoadError> {
        if !has_prefab_plugin(world) {
            return Err(game.locate(Fault::new(
                0,
                "Nothing is loaded into this world. Add `LineagePlugins`.",
            )));
        }
        (game.dependencies.check_stores(world)).map_err(|fault| game.locate(fault))?;
        // Nothing waits for the assets that values name.
        if let Some(server) = world.get_resource::<AssetServer>() {
            for asset in
                (game.dependencies.assets.iter_mut()).filter(|asset| asset.absence.is_none())
            {
                let type_id = asset.handle_type.asset_type_id();
                asset.handle = Some(
                    server
                        .load_builder()
                        .load_erased(type_id, asset.path.clone()),
                );
            }
        }
        world.flush();
        resolve_edited(world);
        Ok(Self {
            stage: Stage::Checking(0),
            finder: Finder::new(world, &mut game),
            parts: PartFinder::default(),
            handles: Handles::default(),
            sources: HashMap::new(),
            spawned: Vec::with_capacity(game.entries.len()),
            roots: (Vec::with_capacity(game.entries.len()), Vec::new()),
            postponed: Postponed::default(),
            side_effects: SideEffects::default(),
            needs_own_copy: HashMap::new(),
            identities: None,
            dangling: Vec::new(),
            outer_parents: vec::IntoIter::default(),
            game,
        })
    }

    /// Makes it bring back the very things that were written. `parents` are those of the roots.
    pub(crate) fn with_identities(mut self, parents: Vec<Option<Entity>>) -> Self {
        (self.identities, self.outer_parents) = (Some(Vec::new()), parents.into_iter());
        self
    }

    /// The entity of each entry, and the identities that it has given.
    #[cfg(feature = "regions")]
    pub(crate) fn into_spawned(self) -> (Vec<Option<Entity>>, Vec<u64>) {
        (self.spawned, self.identities.unwrap_or_default())
    }

    #[cfg(feature = "streaming")]
    pub(crate) fn entries_done(&self) -> usize {
        self.spawned.len()
    }

    /// Takes at most so many steps of one kind. Returns whether it is done. After an error, nothing
    /// that it has spawned is left.
    pub(crate) fn advance(&mut self, world: &mut World, steps: usize) -> Result<bool, LoadError> {
        let outcome = match self.stage {
            Stage::Checking(first) => self.check(world, first, steps).map(|()| false),
            Stage::AddingAssets => {
                if !(0..steps).all(|_| self.add_asset(world)) {
                    self.stage = Stage::Spawning;
                }
                Ok(false)
            }
            Stage::Spawning => self.spawn(world, steps),
        };
        outcome.map_err(|fault| {
            despawn_trees(world, &self.take_roots(world));
            self.finder.free_blends(world);
            self.game.locate(fault)
        })
    }

    fn check(&mut self, world: &mut World, first: usize, steps: usize) -> Result<(), Fault> {
        let end = (first.saturating_add(steps.saturating_mul(CHECKS_PER_STEP)))
            .min(self.game.entries.len());
        let mut check = Check {
            world,
            finder: &mut self.finder,
            game: &mut self.game,
            has_identities: self.identities.is_some(),
        };
        for index in first..end {
            check.entry(index);
            check.game.omissions.refusal(false)?;
        }
        let is_done = end == self.game.entries.len();
        self.stage = if is_done {
            Stage::AddingAssets
        } else {
            Stage::Checking(end)
        };
        self.game.omissions.refusal(is_done)
    }

    /// Returns `false` if none is left.
    fn add_asset(&mut self, world: &mut World) -> bool {
        let Some(next) = self.handles.next_of(&self.game.dependencies) else {
            return false;
        };
        let listed = next.listed.filter(|_| self.identities.is_some());
        let number = listed.and_then(|it| self.game.asset_identities.get(it).copied());
        let known = number.and_then(|it| AssetIdentities::find(world, it));
        if let Some((handle, number)) = self
            .handles
            .add_next(world, &self.game.dependencies, known)
            .zip(number)
        {
            AssetIdentities::give(world, handle, number);
        }
        true
    }

    fn spawn(&mut self, world: &mut World, mut steps: usize) -> Result<bool, Fault> {
        let (outcome, ready) = hold_announcements(world, |world| {
            while steps > 0 && !self.game.entries.is_empty() {
                steps -= self.spawn_entries(world, steps.min(LARGEST_SLICE))?;
            }
            while steps > 0 && self.take_postponed_step(world) {
                steps -= 1;
            }
            Ok(())
        });
        outcome?;
        // An instance is ready when it has all of its differences.
        let is_complete = self.game.entries.is_empty() && self.postponed.is_empty();
        for root in self
            .postponed
            .pass_on_ready(world, ready, is_complete.then_some(steps))
        {
            announce(world, root);
        }
        Ok(is_complete && !self.postponed.holds_announcements())
    }

    /// The roots that are still there, in the order of saving.
    fn take_roots(&mut self, world: &World) -> Vec<Entity> {
        let (mut roots, mut inner) = core::mem::take(&mut self.roots);
        if !inner.is_empty() {
            inner.sort_by_key(|&(place, _)| place);
            let mut outer = core::mem::take(&mut roots).into_iter();
            for (place, root) in inner {
                roots.extend(outer.by_ref().take(place.saturating_sub(roots.len())));
                roots.push(root);
            }
            roots.extend(outer);
        }
        roots.retain(|&root| world.entities().contains_spawned(root));
        roots
    }

    /// The roots, and what was left out, which is logged.
    pub(crate) fn finish(&mut self, world: &World) -> (Vec<Entity>, Vec<LoadError>) {
        let game = &self.game;
        let omissions = Fault::locate_all(game.omissions.faults(), &game.path, Some(&game.text));
        omissions.iter().for_each(|it| warn!("{it}"));
        (self.take_roots(world), omissions)
    }
}
