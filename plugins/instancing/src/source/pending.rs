//! Tells whether the systems that need the whole world to themselves have anything to do.

use bevy_ecs::{prelude::*, system::SystemChangeTick};
use bevy_lineage_model::internal::{Loan, Playback, SwarmId};
use bevy_lineage_prefab::internal::looks::{FormerPlaces, InstancedLog};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};

use super::{Sources, runs, watch};
use crate::batch::proxy;

impl Sources {
    /// Swarms, 2D meshes, stand-ins and lent levels of detail are looked at in every frame.
    fn has_steady_work(&self, world: &World) -> bool {
        !self.swarms.all.is_empty()
            || SwarmId::all(world).next().is_some()
            || (self.draws_flat && runs::is_needed(world, self, false))
            || self.stand_ins.are_any()
            || !self.members.with_stand_ins.is_empty()
            || (self.levels.are_any() && TableRef::having::<Loan>(world).next().is_some())
    }

    /// Whether the last run, or the render world, has left something for the next run.
    fn has_leftovers(&self, world: &World) -> bool {
        !self.sorter.touched.is_empty()
            || !self.former_places.is_empty()
            || self.groups.has_work(world)
            || self.models.has_work(world)
            || self.bakery.has_work()
            || self.bakery.unordered(world).next().is_some()
    }
}

pub(crate) fn must_assign(
    world: &World,
    ticks: SystemChangeTick,
    mut touched: Local<Vec<Entity>>,
) -> bool {
    let Some(sources) = Sources::of(world) else {
        return false;
    };
    let window = ChangeWindow::from(ticks);
    let is_played_anew = |table: TableRef| {
        (table.changed_ticks(sources.resolver.playback)).is_some_and(|ticks| window.any(ticks))
    };
    if !(world.resource::<InstancedLog>().unread(sources.log)).is_empty()
        || sources.has_steady_work(world)
        || sources.has_leftovers(world)
        || (world.get_resource::<FormerPlaces>()).is_some_and(|it| !it.0.is_empty())
        || proxy::any_loaded(world)
        || sources.sorter.bases.edits.has_news(world)
        || TableRef::having::<Playback>(world).any(is_played_anew)
    {
        return true;
    }
    watch::find_edited((world, window), &sources.resolver, &mut touched);
    watch::find_faded((world, window), sources, &mut touched);
    let is_any_touched = !touched.is_empty();
    reset(&mut touched);
    is_any_touched
}
