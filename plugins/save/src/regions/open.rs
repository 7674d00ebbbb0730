//! The world that is open: its opening, what it does in each frame, and its closing.

use alloc::collections::VecDeque;
use core::cell::LazyCell;
use std::path::{Path, PathBuf};

use bevy_asset::Handle;
use bevy_ecs::{change_detection::CheckChangeTicks, prelude::*};
use bevy_lineage_asset::{
    PrefabAsset, PrefabSource,
    internal::{SourceState, source_state},
};
use bevy_lineage_hierarchy::internal::despawn_trees;
use bevy_lineage_prefab::{IsA, Prefab, PrefabWorldExt, internal::is_loading};
use bevy_lineage_streaming::internal::serve_rest;
use bevy_lineage_support::internal::{ChangeWindow, TableRef};
use bevy_math::IVec2;
use bevy_platform::{
    cell::SyncCell,
    collections::{HashMap, HashSet},
};
use tracing::error;

use super::{
    Persistent, RegionEntered, RegionFailed, RegionLoaded, RegionSettings, RegionUnloaded,
    changes::Watch,
    grid::{EVERYWHERE, name_of},
    interest::Interest,
    ledger::Ledger,
    loading::{Arrival, Step},
    saving::unload_page,
    store::{ENTERED, Edit, Store},
};
use crate::{
    identity::{AssetIdentities, Identities, Referrers, Unloaded},
    worker::{Outcome, Worker, await_outcome},
};

pub(super) const NOT_OPEN: &str = "No world of regions is open. Call `open_regions` first.";

/// So many regions are read ahead of those that are being spawned.
const READ_AHEAD: usize = 16;
/// A region that could not be unloaded is tried again after so many frames.
const PATIENCE: u64 = 60;

/// While loaders move, stand-ins are looked through once in so many frames.
const TIDYING: u64 = 240;

#[derive(Default)]
struct Visit {
    /// Whether all of it that can be is in the world, or on its way.
    is_whole: bool,
    /// Whether the game has had its `RegionLoaded`.
    is_announced: bool,
    /// The frame in which it could last not be unloaded.
    refused_at: Option<u64>,
    /// If some of it could not be loaded: how many prefabs there were. A new one may be what it lacks.
    failed_among: Option<usize>,
}

#[derive(Resource)]
pub(super) struct OpenWorld {
    pub(super) folder: PathBuf,
    pub(super) grid: RegionSettings,
    pub(super) ledger: Ledger,
    pub(super) watch: Watch,
    pub(super) worker: Worker<Store>,
    /// They stay loaded, so that no region waits for one a second time.
    pub(super) files: HashSet<Handle<PrefabAsset>>,
    /// The roots that `RegionEntered` has spawned, whose prefab has not come and may make them `Persistent`.
    pub(super) undecided: Vec<Entity>,
    interest: Interest,
    visits: HashMap<IVec2, Visit>,
    /// The regions to load, the nearest last.
    wanted: Vec<IVec2>,
    arrivals: VecDeque<Arrival>,
    unwanted: Vec<IVec2>,
    /// Whether `wanted` and `unwanted` are to be found anew.
    is_outdated: bool,
    /// Loading and unloading take turns, so that neither starves.
    is_unloadings_turn: bool,
    frame: u64,
    /// The frame in which stand-ins that nothing names were last despawned.
    tidied_at: u64,
    opening: Option<Outcome>,
}

/// It is there during a step, whose observers would find half a page. What they ask for waits here.
#[derive(Resource, Default)]
struct Postponed(Vec<SyncCell<Box<dyn FnOnce(&mut World) + Send>>>);

pub(super) fn between_steps(world: &mut World, work: impl FnOnce(&mut World) + Send + 'static) {
    match world.get_resource_mut::<Postponed>() {
        Some(mut postponed) => postponed.0.push(SyncCell::new(Box::new(work))),
        None => work(world),
    }
}

pub(super) fn start<'a>(
    commands: &'a mut Commands,
    work: impl FnOnce(&mut World, Outcome) + Send + 'static,
) -> EntityCommands<'a> {
    await_outcome(commands, |world, outcome| {
        between_steps(world, |world| work(world, outcome))
    })
}

pub(super) fn open(world: &mut World, folder: &Path, outcome: Outcome) {
    let Some(&settings) = world.get_resource::<RegionSettings>() else {
        return drop(outcome.send(Err(
            "This app has no regions. Add `LineagePlugins`.".to_owned(),
        )));
    };
    // Another world stays open if this one cannot be, but the same one holds the lock.
    let is_open = |it: &OpenWorld| it.folder.canonicalize().ok() == folder.canonicalize().ok();
    if world.get_resource().is_some_and(is_open) {
        close(world);
    }
    let opened = Store::open(folder, settings)
        .and_then(|(store, grid, stored)| Ok((Worker::new("regions", store)?, grid, stored)));
    let (worker, grid, stored) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            return drop(outcome.send(Err(format!(
                "`{}` cannot be opened: {error}.",
                folder.display()
            ))));
        }
    };
    close(world);
    world.get_resource_or_init::<Identities>().stored = stored;
    world.insert_resource(grid);
    world.insert_resource(OpenWorld {
        folder: folder.to_owned(),
        grid,
        ledger: Ledger::default(),
        watch: Watch::default(),
        worker,
        files: HashSet::new(),
        undecided: Vec::new(),
        interest: Interest::default(),
        visits: HashMap::new(),
        wanted: Vec::new(),
        arrivals: VecDeque::new(),
        unwanted: Vec::new(),
        is_outdated: true,
        is_unloadings_turn: false,
        frame: 0,
        tidied_at: 0,
        opening: Some(outcome),
    });
}

pub(super) fn is_undecided(world: &World, entity: Entity) -> bool {
    let is_free = |it: EntityRef| {
        !it.contains::<Persistent>() && !it.contains::<ChildOf>() && !it.contains::<Prefab>()
    };
    let waits = |source| matches!(source_state(world, entity, source), SourceState::Loading);
    world.get_entity(entity).is_ok_and(is_free)
        && (world.get(entity).is_some_and(waits) || is_loading(world, entity))
}

fn stand_ins(world: &World) -> impl Iterator<Item = Entity> {
    TableRef::having::<Unloaded>(world)
        .flat_map(TableRef::entities)
        .copied()
}

pub(super) fn close(world: &mut World) {
    let Some(mut open) = world.remove_resource::<OpenWorld>() else {
        return;
    };
    open.watch.place_roots(world, &mut open.ledger, &open.grid);
    let roots = open
        .ledger
        .regions
        .keys()
        .flat_map(|&cell| open.ledger.roots_of(cell));
    let all = Vec::from_iter(roots.chain(stand_ins(world)));
    let (grid, visits) = (open.grid, core::mem::take(&mut open.visits));
    drop(open);
    despawn_trees(world, &all);
    // Opening it again brings the assets as they were saved.
    world.remove_resource::<AssetIdentities>();
    let identities = world.resource_mut::<Identities>().into_inner();
    (identities.stored, identities.unsaved) = Default::default();
    identities.closings += 1;
    for (cell, _) in visits.into_iter().filter(|it| it.1.is_announced) {
        world.trigger(RegionUnloaded {
            cell,
            area: grid.area_of(cell),
        });
    }
    world.flush();
}

pub(super) fn check_ticks(check: On<CheckChangeTicks>, open: Option<ResMut<OpenWorld>>) {
    if let Some(mut open) = open {
        open.watch.check_ticks(*check);
        let pages = open
            .ledger
            .regions
            .values_mut()
            .flat_map(|it| it.pages.values_mut());
        pages.for_each(|page| _ = page.since.check_tick(*check));
    }
}

pub(super) fn serve(world: &mut World) {
    let _span = tracing::debug_span!("stream_regions").entered();
    OpenWorld::scope(world, |world, open| {
        open.plan(world);
        serve_rest(world, |world| open.step(world));
        if open.wanted.is_empty()
            && open.arrivals.is_empty()
            && !open.is_outdated
            && let Some(outcome) = open.opening.take()
        {
            _ = outcome.send(Ok(open
                .visits
                .values()
                .filter(|it| it.is_announced)
                .count()));
        }
    });
}

impl OpenWorld {
    /// `None` if no world is open, or it is in the middle of a step.
    pub(super) fn scope<T>(
        world: &mut World,
        work: impl FnOnce(&mut World, &mut Self) -> T,
    ) -> Option<T> {
        let outcome = world.try_resource_scope(|world, mut open: Mut<Self>| {
            world.init_resource::<Postponed>();
            work(world, &mut open)
        })?;
        for work in world
            .remove_resource::<Postponed>()
            .into_iter()
            .flat_map(|it| it.0)
        {
            SyncCell::to_inner(work)(world);
        }
        Some(outcome)
    }

    /// Notes that a region has pages which are not in the world.
    pub(super) fn note_incomplete(&mut self, cell: IVec2) {
        self.arrivals.retain(|it| it.cell != cell);
        self.visits.entry(cell).and_modify(|it| it.is_whole = false);
        self.is_outdated = true;
    }

    fn plan(&mut self, world: &mut World) {
        self.frame += 1;
        self.watch.place_roots(world, &mut self.ledger, &self.grid);
        self.undecided.retain(|&it| is_undecided(world, it));
        if self.frame.is_multiple_of(PATIENCE) {
            self.retry_failed(world);
        }
        let is_retry = self.frame.is_multiple_of(PATIENCE)
            && self.visits.values().any(|it| it.refused_at.is_some());
        if !(self.interest.follow(world, &self.grid)
            | core::mem::take(&mut self.is_outdated)
            | core::mem::take(&mut self.ledger.has_grown)
            | is_retry)
        {
            return;
        }
        let (interest, grid) = (&self.interest, &self.grid);
        self.wanted = interest.wanted(grid, |cell| {
            !self.visits.get(&cell).is_some_and(|it| it.is_whole)
        });
        let others = self
            .ledger
            .regions
            .keys()
            .filter(|it| !self.visits.contains_key(*it));
        let is_patient = |it: &Visit| it.refused_at.is_some_and(|at| self.frame < at + PATIENCE);
        let visited = self
            .visits
            .iter()
            .filter(|it| !is_patient(it.1))
            .map(|it| it.0);
        self.unwanted = visited
            .chain(others)
            .copied()
            .filter(|&it| !interest.keeps(grid, it))
            .collect();
        for cell in &self.unwanted {
            self.visits
                .entry(*cell)
                .and_modify(|it| it.is_whole = false);
        }
        self.arrivals.retain(|it| interest.keeps(grid, it.cell));
        self.despawn_unneeded_stand_ins(world);
    }

    fn retry_failed(&mut self, world: &World) {
        let prefabs = LazyCell::new(|| world.prefabs().len());
        for visit in self.visits.values_mut() {
            if visit.failed_among.take_if(|it| *it != *prefabs).is_some() {
                (visit.is_whole, self.is_outdated) = (false, true);
            }
        }
    }

    fn generate(&mut self, world: &mut World, cell: IVec2) {
        let before = world.increment_change_tick();
        world.trigger(RegionEntered {
            cell,
            area: self.grid.area_of(cell),
        });
        world.flush();
        let window = ChangeWindow::new(before, world.read_change_tick());
        let links = [
            world.component_id::<PrefabSource>(),
            world.component_id::<IsA>(),
        ];
        for id in links.into_iter().flatten() {
            for table in TableRef::with(world, id).filter(|it| it.column::<Persistent>().is_none())
            {
                window.for_each(table.changed_ticks(id).unwrap_or_default(), |row| {
                    self.undecided
                        .extend(Some(table.entities()[row]).filter(|&it| is_undecided(world, it)));
                });
            }
        }
    }

    fn despawn_unneeded_stand_ins(&mut self, world: &mut World) {
        if self.frame < self.tidied_at + TIDYING || stand_ins(world).next().is_none() {
            return;
        }
        self.tidied_at = self.frame;
        Referrers::refresh(world);
        for stand_in in Vec::from_iter(stand_ins(world)) {
            if Referrers::of(world, stand_in).is_empty()
                && world.get::<Children>(stand_in).is_none()
            {
                world.despawn(stand_in);
            }
        }
    }

    /// Returns `false` if there is nothing to do now.
    fn step(&mut self, world: &mut World) -> bool {
        self.is_unloadings_turn = !self.is_unloadings_turn;
        let has_worked = (self.is_unloadings_turn && self.unload(world))
            || self.load(world)
            || self.unload(world);
        world.flush();
        has_worked
    }

    fn load(&mut self, world: &mut World) -> bool {
        while self.arrivals.len() < READ_AHEAD
            && let Some(cell) = self.wanted.pop()
        {
            self.visits.entry(cell).or_default().is_whole = true;
            self.arrivals.push_back(Arrival::new(world, self, cell));
        }
        let mut arrivals = core::mem::take(&mut self.arrivals);
        let mut steps = arrivals
            .iter_mut()
            .map(|it| (it.cell, it.step(world, self)))
            .enumerate();
        let step = steps.find(|it| !matches!(it.1.1, Step::Waiting));
        self.arrivals = arrivals;
        match step {
            None => return false,
            Some((index, (cell, Step::Ended(outcome)))) => {
                self.arrivals.remove(index);
                self.end_arrival(world, cell, outcome);
            }
            // What it has spawned may be a loader.
            Some((_, (cell, _))) => self.is_outdated |= cell == EVERYWHERE,
        }
        true
    }

    fn end_arrival(&mut self, world: &mut World, cell: IVec2, outcome: Result<bool, String>) {
        let area = self.grid.area_of(cell);
        match outcome {
            Err(error) => {
                self.visits.entry(cell).or_default().failed_among = Some(world.prefabs().len());
                let (name, folder, error) = (
                    name_of(cell),
                    self.folder.display(),
                    error.trim_end_matches('.'),
                );
                let error = format!(
                    "Some of {name} in `{folder}` cannot be loaded, and stays stored: {error}."
                );
                match self.opening.take_if(|_| cell == EVERYWHERE) {
                    Some(outcome) => _ = outcome.send(Err(error)),
                    None => fail(world, cell, error),
                }
            }
            Ok(_) if cell == EVERYWHERE => {}
            Ok(was_entered) => {
                if !was_entered {
                    self.worker
                        .edit(vec![((cell, ENTERED), Edit::Put(String::new()))]);
                    self.generate(world, cell);
                }
                if !core::mem::replace(&mut self.visits.entry(cell).or_default().is_announced, true)
                {
                    world.trigger(RegionLoaded { cell, area });
                }
            }
        }
    }

    fn unload(&mut self, world: &mut World) -> bool {
        let Some(&cell) = self.unwanted.last() else {
            return false;
        };
        let holdings = self.ledger.regions.get(&cell);
        if holdings.is_none_or(|it| it.loose.is_empty() && it.pages.is_empty()) {
            self.unwanted.pop();
            self.ledger.regions.remove(&cell);
            if self.visits.remove(&cell).is_some_and(|it| it.is_announced) {
                world.trigger(RegionUnloaded {
                    cell,
                    area: self.grid.area_of(cell),
                });
            }
        } else if let Err(error) = unload_page(world, self, cell) {
            self.unwanted.pop();
            if self
                .visits
                .entry(cell)
                .or_default()
                .refused_at
                .replace(self.frame)
                .is_none()
            {
                fail(
                    world,
                    cell,
                    format!("Some of {} stays loaded: {error}", name_of(cell)),
                );
            }
        }
        true
    }
}

fn fail(world: &mut World, cell: IVec2, error: String) {
    error!("{error}");
    world.trigger(RegionFailed { cell, error });
}
