//! The markers that new instances are spawned with, so that they need not move later.
//!
//! An entity may get three: that of its base, that of its parent, and that of its depth. Asking the
//! pool is slow, so the first is settled once for a batch, and the second once for each run of
//! roots that have the same parent.

use bevy_ecs::{component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_groups::{
    GroupSettings,
    internal::{Arrivals, GroupKey, MarkerPool, acquire, admit, note_arrivals},
};
use bevy_lineage_hierarchy::internal::{
    MAX_MARKED_DEPTH, child_depth, depth_marker, parent_marker,
};
use bevy_lineage_support::internal::settings;
use smallvec::SmallVec;

use super::{plan::Plan, recipe::Recipe};

/// The instances that each prefab has spawned while it had no marker.
#[derive(Resource, Default)]
pub(super) struct UnmarkedSpawns(pub(super) EntityHashMap<usize>);

/// The most roots that are admitted to a table ahead of their arrival.
const MOST_AHEAD: usize = 256;

#[derive(Clone, Copy)]
struct RecipeGroup {
    marker: Option<ComponentId>,
    /// Whether its instances are enough to repay a table.
    numerous: bool,
}

/// Roots that come one after another under one parent.
struct Run {
    parent: Option<Entity>,
    marker: Option<ComponentId>,
    /// The depth of the parent's children, if transforms reach them.
    depth: Option<u8>,
    length: usize,
    /// The markers of the parent and of the base for which there is room, and for how many roots.
    admitted: ([Option<ComponentId>; 2], usize),
}

/// The markers for a batch of instances of one plan.
pub(super) struct Marking {
    recipes: SmallVec<[RecipeGroup; 8]>,
    /// The roots that are still to come.
    roots: Arrivals,
    run: Option<Run>,
    depths: [Option<Option<ComponentId>>; MAX_MARKED_DEPTH + 1],
}

fn group_of(world: &mut World, recipe: &Recipe, count: usize, min_size: usize) -> RecipeGroup {
    let key = GroupKey::Base(recipe.group);
    let arrivals = Arrivals {
        count: count.saturating_mul(recipe.uses.of_group),
        kind: recipe.kind,
        base_marker: None,
    };
    let (mut earlier, has_marker) = (0, world.resource::<MarkerPool>().get(key).is_some());
    if !has_marker {
        let mut spawns = world.resource_mut::<UnmarkedSpawns>();
        let spawns = spawns.0.entry(recipe.group).or_default();
        earlier = core::mem::replace(
            spawns,
            spawns.saturating_add(count.saturating_mul(recipe.uses.own)),
        );
    }
    let numerous = has_marker || earlier.saturating_add(arrivals.count) >= min_size;
    let marker = numerous.then(|| acquire(world, key, arrivals)).flatten();
    if !has_marker {
        note_arrivals(
            world,
            marker.map_or(count.saturating_mul(recipe.uses.own), |_| {
                earlier.min(min_size)
            }),
        );
    }
    RecipeGroup { marker, numerous }
}

impl Marking {
    /// Gets markers for the groups that `count` more instances make large enough.
    pub(super) fn new(world: &mut World, plan: &Plan, count: usize) -> Self {
        let min_size = settings::<GroupSettings>(world).min_group_size;
        let mut recipes: SmallVec<[_; 8]> = (plan.recipes.iter())
            .map(|recipe| group_of(world, recipe, count, min_size))
            .collect();
        // Which table a root goes to depends on its parent.
        for (group, recipe) in recipes.iter_mut().zip(&plan.recipes).skip(1) {
            let [rows, expected] =
                [recipe.uses.own, recipe.uses.of_kind].map(|uses| count.saturating_mul(uses));
            if group.marker.is_some() && !admit(world, [None, group.marker], rows, expected) {
                group.marker = None;
                note_arrivals(world, rows);
            }
        }
        Self {
            roots: Arrivals {
                count,
                kind: plan.recipe(0).kind,
                base_marker: recipes[0].marker,
            },
            recipes,
            run: None,
            depths: [None; MAX_MARKED_DEPTH + 1],
        }
    }

    /// Makes room for a root under `parent`. Returns the markers of its parent and its base, and
    /// its depth.
    pub(super) fn enter(
        &mut self,
        world: &mut World,
        parent: Option<Entity>,
    ) -> ([Option<ComponentId>; 2], Option<u8>) {
        let mut run = match self.run.take() {
            Some(run) if run.parent == parent => run,
            // Only the first parent is taken for that of the whole batch.
            last => self.start_run(world, parent, last.map_or(self.roots.count, |_| 1)),
        };
        if run.admitted.1 == 0 {
            // The longer a run has gone on, the longer it is likely to.
            let count = run.length.min(self.roots.count).clamp(1, MOST_AHEAD);
            let wanted = [run.marker, self.roots.base_marker];
            let choices = [wanted, [None, wanted[1]]];
            let markers = choices
                .into_iter()
                .find(|&markers| admit(world, markers, count, count));
            if markers != Some(wanted) {
                note_arrivals(world, count);
            }
            run.admitted = (markers.unwrap_or_default(), count);
        }
        (run.length, run.admitted.1) = (run.length + 1, run.admitted.1 - 1);
        self.roots.count = self.roots.count.saturating_sub(1);
        let run = self.run.insert(run);
        (run.admitted.0, run.depth)
    }

    fn start_run(&self, world: &mut World, parent: Option<Entity>, count: usize) -> Run {
        let settings = settings::<GroupSettings>(world);
        // Counted down from the top, to stay apart from the table ids that others use for shapes.
        let shape = usize::MAX - self.roots.base_marker.map_or(0, ComponentId::index);
        let marker = parent
            .and_then(|parent| {
                parent_marker(
                    world,
                    parent,
                    Arrivals {
                        count,
                        ..self.roots
                    },
                )
            })
            .filter(|&marker| {
                (world.resource_mut::<MarkerPool>()).may_split(marker, shape, &settings)
            });
        Run {
            parent,
            marker,
            depth: child_depth(world, parent),
            length: 0,
            admitted: ([None; 2], 0),
        }
    }

    /// For a part.
    pub(super) fn base_marker(&self, plan: &Plan, step: usize) -> Option<ComponentId> {
        self.recipes[plan.steps[step].recipe as usize].marker
    }

    /// The depth marker for a step of an instance whose root is at `root_depth`.
    #[inline]
    pub(super) fn depth_marker(
        &mut self,
        world: &mut World,
        plan: &Plan,
        step: usize,
        root_depth: Option<u8>,
    ) -> Option<ComponentId> {
        let step = plan.steps[step];
        let depth = usize::from(root_depth?) + step.depth as usize;
        if !self.recipes[step.recipe as usize].numerous {
            return None;
        }
        let known = self.depths.get_mut(depth)?;
        *known.get_or_insert_with(|| depth_marker(world, depth))
    }
}
