//! Brings a saved game into the world, in steps of a like size.
//!
//! There are three stages, and a frame may end after any step of them:
//! 1. Every entry is checked against the prefabs, so that a save with an error spawns nothing.
//! 2. The entries are spawned, alike ones in batches.
//! 3. What had to wait for all entries is added: references to later entries, and swarms' members.

use alloc::{collections::VecDeque, sync::Arc};

use bevy_asset::AssetServer;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::{announce_after, has_prefab_plugin, resolve_edited};
use bevy_platform::collections::HashMap;
use bevy_tasks::futures::now_or_never;
use tracing::warn;

use super::{
    check::{Check, Finder},
    document::{SavedGame, SavedSwarm},
};
use crate::{
    PrefabFileError,
    build::{Handles, add_assets},
    document::{Document, Statement},
    error::Fault,
    loader::check_asset_types,
};

/// Checking so many entries takes about as long as spawning one.
const CHECKS_PER_STEP: usize = 32;
/// The most entries that are sorted into batches at a time.
const LARGEST_SLICE: usize = 4096;

/// What is given to an entity when all entries have been spawned.
pub(super) struct Postponed {
    pub(super) entity: Entity,
    /// The root of its entry, from which paths start.
    pub(super) root: Entity,
    pub(super) what: Late,
}

pub(super) enum Late {
    /// It refers to an entry that comes later.
    Component(Arc<Statement>),
    Members(SavedSwarm),
}

pub(super) struct Loading {
    pub(super) game: SavedGame,
    pub(super) finder: Finder,
    checked: usize,
    /// Made when the whole game has been checked.
    pub(super) handles: Option<Handles>,
    /// The entity of each entry that has had its turn, unless that was left out.
    pub(super) spawned: Vec<Option<Entity>>,
    /// The roots without a parent, and the roots with one, each with its place among all roots.
    pub(super) roots: (Vec<Entity>, Vec<(usize, Entity)>),
    pub(super) postponed: VecDeque<Postponed>,
    /// Whether a prefab's component has entities in it.
    pub(super) refers: HashMap<(Entity, ComponentId), bool>,
}

impl Loading {
    pub(super) fn new(world: &mut World, mut game: SavedGame) -> Result<Self, PrefabFileError> {
        let started = start_assets(world, &mut game.document);
        started.map_err(|fault| game.document.locate(fault))?;
        world.flush();
        resolve_edited(world);
        Ok(Self {
            finder: Finder::new(world, &game),
            checked: 0,
            handles: None,
            spawned: Vec::with_capacity(game.entries.len()),
            roots: Default::default(),
            postponed: VecDeque::new(),
            refers: HashMap::new(),
            game,
        })
    }

    /// Takes at most so many steps of one kind. Returns whether it is done.
    pub(super) fn advance(
        &mut self,
        world: &mut World,
        steps: usize,
    ) -> Result<bool, PrefabFileError> {
        let outcome = if self.handles.is_none() {
            self.check(world, steps.saturating_mul(CHECKS_PER_STEP))
        } else {
            announce_after(world, |world| self.spawn(world, steps))
        };
        outcome.map_err(|fault| self.game.document.locate(fault))?;
        Ok(self.handles.is_some() && self.game.entries.is_empty() && self.postponed.is_empty())
    }

    fn check(&mut self, world: &mut World, count: usize) -> Result<(), Fault> {
        let end = self
            .checked
            .saturating_add(count)
            .min(self.game.entries.len());
        let mut check = Check {
            world,
            finder: &mut self.finder,
            game: &mut self.game,
        };
        for index in core::mem::replace(&mut self.checked, end)..end {
            check.entry(index);
            check.game.omissions.refusal(false)?;
        }
        if end == self.game.entries.len() {
            self.game.omissions.refusal(true)?;
            self.handles = Some(add_assets(world, &self.game.document, &mut HashMap::new()));
        }
        Ok(())
    }

    fn spawn(&mut self, world: &mut World, mut steps: usize) -> Result<(), Fault> {
        while steps > 0 && !self.game.entries.is_empty() {
            steps -= self.spawn_entries(world, steps.min(LARGEST_SLICE))?;
        }
        while steps > 0 && self.take_postponed_step(world) {
            steps -= 1;
        }
        Ok(())
    }

    /// The roots, and what was left out, which is logged.
    pub(super) fn finish(&mut self) -> (Vec<Entity>, Vec<PrefabFileError>) {
        let (outer, mut inner) = core::mem::take(&mut self.roots);
        inner.sort_by_key(|&(place, _)| place);
        let (mut roots, mut outer) = (Vec::new(), outer.into_iter());
        for (place, root) in inner {
            roots.extend(outer.by_ref().take(place.saturating_sub(roots.len())));
            roots.push(root);
        }
        roots.extend(outer);
        let omissions = self.game.omissions.locate(&self.game.document);
        omissions.iter().for_each(|it| warn!("{it}"));
        (roots, omissions)
    }
}

/// Begins to load the assets that values name. Nothing waits for those.
fn start_assets(world: &World, document: &mut Document) -> Result<(), Fault> {
    if !has_prefab_plugin(world) {
        return Err(Fault::new(
            0,
            "Nothing is loaded into this world. Add `LineagePlugins`.",
        ));
    }
    let Some(first) = document.assets.first() else {
        return Ok(());
    };
    let server = (world.get_resource::<AssetServer>())
        .ok_or_else(|| Fault::new(first.at, "This app loads no assets. Add `AssetPlugin`."))?;
    now_or_never(check_asset_types(server, document)).unwrap_or_else(|| {
        Err(Fault::new(
            first.at,
            "The type of an asset is not known yet. Call `register_asset_reflect` for it.",
        ))
    })?;
    for asset in &mut document.assets {
        let type_id = asset.handle_type.asset_type_id();
        asset.handle = Some(
            server
                .load_builder()
                .load_erased(type_id, asset.path.clone()),
        );
    }
    Ok(())
}
