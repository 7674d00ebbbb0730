//! One run of propagation, level by level.
//!
//! An entity is recomputed if its own `Transform` has changed, or if its parent has moved. The
//! first shows in the change ticks. For the second, there are two ways:
//! - A *sweep* goes through a table of one depth in the order of its rows, and asks whether each
//!   row's parent has moved. That is the quickest way when many have.
//! - A *walk* follows the `Children` of the moved parents. It suits a few, and entities without a
//!   depth marker.
//!
//! Parents change tables without notice, so no list of a table's parent tables would stay true. A
//! level therefore sweeps the tables that followed moved parents last time, and counts the children
//! that it meets. If the moved parents have more children than that, it walks to the rest.

use core::ops::Range;

use bevy_ecs::{
    change_detection::Tick,
    prelude::*,
    system::{NonSendMarker, SystemChangeTick},
};
use bevy_lineage_groups::GroupSettings;
use bevy_lineage_hierarchy::internal::{Attachment, DepthLog, MAX_MARKED_DEPTH};
use bevy_lineage_support::internal::{radix_sort, reset};
use bevy_transform::systems::StaticTransformOptimizations;
use tracing::debug_span;

use crate::{
    depths::Depths,
    overwritten::OverwrittenRoots,
    promotion::Promotion,
    revival::Revivals,
    rows::{Buffers, Row, Run},
    views::Scene,
};

/// Looking at every row's parent beats following `Children` from one moved parent in this many.
const PULL_RATIO: usize = 3;
/// Buffers beyond this size, left by a large spawn, are given back.
const KEPT_CAPACITY: usize = 1 << 14;

/// The number of `GlobalTransform`s that the last propagation changed.
#[derive(Resource, Default)]
pub struct PropagatedRows(pub usize);

#[derive(Resource, Default)]
pub(crate) struct Propagation(pub(crate) Option<Box<State>>);

#[derive(Default)]
pub(crate) struct State {
    /// An app may have the system more than once, and each goes on from the other.
    last_run: Option<Tick>,
    pub(crate) buffers: Buffers,
    pub(crate) depths: Depths,
    pub(crate) revivals: Revivals,
    /// Entities to recompute, even if their `Transform` has not changed.
    pub(crate) displaced: Vec<Entity>,
    overwritten: OverwrittenRoots,
    pub(crate) promotion: Promotion,
    /// Rows that no sweep finds, with their depth.
    loose: Vec<(u32, Row)>,
    sorting: Vec<(u32, Row)>,
    /// By table id, whether many of its rows had a moved parent the last time that any could have.
    follows_parents: Vec<bool>,
}

pub(crate) fn propagate_transforms(
    mut scene: Scene,
    (mut state, mut log, mut rows): (
        ResMut<Propagation>,
        ResMut<DepthLog>,
        ResMut<PropagatedRows>,
    ),
    optimizations: Option<Res<StaticTransformOptimizations>>,
    settings: Option<Res<GroupSettings>>,
    ticks: SystemChangeTick,
    // Bevy's main thread runs no tasks while it waits for a schedule. On two cores the pool has one
    // thread, so a system on that thread would have nobody to share its work with.
    _on_the_main_thread: NonSendMarker,
) {
    // A tick of its own tells what this run has written from what anything else has.
    let now = scene.tables.new_tick();
    let everything = optimizations.is_some_and(|it| !it.is_enabled());
    let min_rows = Promotion::min_rows(settings.as_deref().copied().unwrap_or_default());
    let state = state.0.get_or_insert_default();
    let last_run = state.last_run.replace(now).unwrap_or(ticks.last_run());
    rows.0 = state.propagate(
        &mut scene,
        &mut log.0,
        [last_run, now],
        everything,
        min_rows,
    );
}

impl State {
    /// Returns the number of rows that have changed.
    fn propagate(
        &mut self,
        scene: &mut Scene,
        log: &mut Vec<Attachment>,
        ticks: [Tick; 2],
        everything: bool,
        min_rows: usize,
    ) -> usize {
        let mut run = Run::new(scene, &mut self.buffers, ticks, everything);
        // These have moved since the markers were updated, and this system cannot take one off.
        for (entity, _) in (self.depths).check(&run.tables, log, &mut self.displaced) {
            run.distrust_marker(entity);
            log.push(Attachment {
                entity,
                had_children: false,
            });
        }
        let displaced = &mut self.displaced;
        displaced
            .retain(|&it| (run.tables.locate(it)).is_some_and(|at| !run.tables.local_changed(at)));
        self.overwritten.update(&run.tables, displaced);

        let mut levels = [const { 0..0 }; MAX_MARKED_DEPTH + 1];
        let mut unmarked = 0..0;
        for (level, spans) in debug_span!("scan_transforms").in_scope(|| run.scan()) {
            *level.map_or(&mut unmarked, |level| &mut levels[level]) = spans;
        }
        find_loose(&run, unmarked, displaced, &mut self.depths, &mut self.loose);
        radix_sort(&mut self.loose, &mut self.sorting, |&(depth, _)| depth);
        descend(&mut run, &levels, &self.loose, &mut self.follows_parents);

        self.promotion.choose(&run, &mut self.depths, min_rows);
        self.depths.forget();
        reset(displaced);
        let kept = KEPT_CAPACITY.max(2 * self.loose.len());
        self.loose.shrink_to(kept);
        self.sorting.shrink_to(kept);
        run.written()
    }
}

/// Lists the changed rows of unmarked tables and the displaced entities.
fn find_loose(
    run: &Run,
    unmarked: Range<usize>,
    displaced: &[Entity],
    depths: &mut Depths,
    loose: &mut Vec<(u32, Row)>,
) {
    let tables = &run.tables;
    loose.clear();
    let mut add = |at: Row| {
        if let Some(depth) = depths.of(tables, at) {
            loose.push((depth as u32, at));
        }
    };
    run.for_each_changed(unmarked, |at| {
        // A row may be one that a sparse-set component disables.
        let view = tables.view(at);
        if !view.has_hidden_rows() || tables.locate(view.entities[at.row as usize]).is_some() {
            add(at);
        }
    });
    (displaced.iter().filter_map(|&entity| tables.locate(entity))).for_each(add);
}

fn descend(
    run: &mut Run,
    levels: &[Range<usize>],
    mut loose: &[(u32, Row)],
    follows_parents: &mut Vec<bool>,
) {
    let _span = debug_span!("propagate_levels").entered();
    let marked_levels = levels
        .iter()
        .rposition(|spans| !spans.is_empty())
        .map_or(0, |last| last + 1);
    let mut level = 0;
    loop {
        let children = run.descend();
        if children == 0 && level >= marked_levels {
            match loose.first() {
                Some(&(depth, _)) => level = level.max(depth as usize),
                None => return,
            }
        }

        let spans = levels.get(level).filter(|spans| !spans.is_empty());
        let mut covered = 0;
        if let Some(spans) = spans {
            if children > 0 {
                choose_pulls(run, level, children, follows_parents);
            }
            covered = run.sweep(spans.clone());
        }
        // The sweep was a guess at where the children are. The count shows if it missed any.
        if covered < children {
            run.walk(children);
        }
        if spans.is_some() && children > 0 {
            remember_followers(run, level, follows_parents);
        }

        while let Some((&(_, at), rest)) = loose
            .split_first()
            .filter(|(first, _)| first.0 as usize <= level)
        {
            run.recompute(at);
            loose = rest;
        }
        level += 1;
    }
}

/// Decides in which tables of a level the sweep looks at every row's parent.
fn choose_pulls(run: &mut Run, level: usize, children: usize, follows_parents: &[bool]) {
    let follows = |view: &crate::views::View| {
        view.level == Some(level)
            && view.parent.is_none()
            && follows_parents.get(view.id.as_usize()) == Some(&true)
    };
    let followers = run.tables.views().iter().filter(|view| follows(view));
    let worthwhile =
        followers.map(|view| view.entities.len()).sum::<usize>() <= children * PULL_RATIO;

    for index in 0..run.tables.views().len() {
        let view = &run.tables.views()[index];
        let grouped_and_moved =
            view.level == Some(level) && view.parent.is_some_and(|parent| run.has_moved(parent));
        if grouped_and_moved || (worthwhile && follows(view)) {
            run.set_pull(index);
        }
    }
}

fn remember_followers(run: &Run, level: usize, follows_parents: &mut Vec<bool>) {
    for (index, view) in run.tables.views().iter().enumerate() {
        if view.level == Some(level) {
            let table = view.id.as_usize();
            if follows_parents.len() <= table {
                follows_parents.resize(table + 1, false);
            }
            follows_parents[table] = run.reached(index) * PULL_RATIO >= view.entities.len();
        }
    }
}
