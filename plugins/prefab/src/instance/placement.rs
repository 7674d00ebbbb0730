//! The markers that new instances are spawned with, so that they need not move later.

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_groups::{
    GroupSettings, Markers,
    internal::{GroupKey, MarkerPool, acquire, note_arrivals},
};
use bevy_lineage_hierarchy::internal::{
    MAX_MARKED_DEPTH, child_depth, depth_marker, parent_marker,
};
use smallvec::SmallVec;

use crate::{plan::Plan, registry::node_mut};

#[derive(Clone, Copy)]
struct RecipeGroup {
    marker: Option<ComponentId>,
    /// Whether its instances are enough to repay a table.
    numerous: bool,
}

/// The markers for a batch of instances of one plan.
pub(super) struct Placement {
    recipes: SmallVec<[RecipeGroup; 8]>,
    count: usize,
    /// The parent of the last root, with its marker and its children's depth.
    parent: Option<(Option<Entity>, Option<ComponentId>, Option<u8>)>,
    depths: [Option<Option<ComponentId>>; MAX_MARKED_DEPTH + 1],
}

impl Placement {
    /// Gets markers for the groups that `count` more instances make large enough.
    pub(super) fn new(world: &mut World, plan: &Plan, count: usize) -> Self {
        let min_size = world.resource::<GroupSettings>().min_group_size;
        let mut unmarked = 0;
        let recipes = plan.recipes.iter().map(|recipe| {
            let key = GroupKey::Base(recipe.prefab);
            if let Some(marker) = world.resource::<Markers>().get(key) {
                return RecipeGroup {
                    marker: Some(marker),
                    numerous: true,
                };
            }
            let arriving = count.saturating_mul(recipe.uses);
            let earlier = node_mut(world, recipe.prefab).map_or(0, |node| {
                let earlier = node.unmarked_spawns;
                node.unmarked_spawns = earlier.saturating_add(arriving);
                earlier
            });
            let numerous = earlier.saturating_add(arriving) >= min_size;
            let marker = numerous.then(|| acquire(world, key)).flatten();
            unmarked += if marker.is_some() {
                earlier.min(min_size)
            } else {
                arriving
            };
            RecipeGroup { marker, numerous }
        });
        let recipes = recipes.collect();
        if unmarked > 0 {
            note_arrivals(world, unmarked);
        }
        Self {
            recipes,
            count,
            parent: None,
            depths: [None; MAX_MARKED_DEPTH + 1],
        }
    }

    /// Prepares for a root under `parent`, and returns the marker and the depth of its children.
    pub(super) fn enter(
        &mut self,
        world: &mut World,
        parent: Option<Entity>,
    ) -> (Option<ComponentId>, Option<u8>) {
        if let Some((last, marker, depth)) = self.parent
            && last == parent
        {
            return (marker, depth);
        }
        // Only the first parent is taken for that of the whole batch.
        let arriving = if self.parent.is_none() { self.count } else { 1 };
        let settings = *world.resource::<GroupSettings>();
        // Counted down from the top, to stay apart from the table ids that others use for shapes.
        let shape = usize::MAX - self.recipes[0].marker.map_or(0, ComponentId::index);
        let marker = parent
            .and_then(|parent| parent_marker(world, parent, arriving))
            .filter(|&marker| {
                world
                    .resource_mut::<Markers>()
                    .may_split(marker, shape, &settings)
            });
        let depth = child_depth(world, parent);
        self.parent = Some((parent, marker, depth));
        (marker, depth)
    }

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
        let known = self
            .depths
            .get_mut(depth)
            .filter(|_| self.recipes[step.recipe as usize].numerous)?;
        *known.get_or_insert_with(|| depth_marker(world, depth))
    }
}
