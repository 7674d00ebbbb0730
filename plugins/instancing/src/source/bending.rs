//! Reads how the entities with an outfit move their parts, once the game has had its last word.

use bevy_ecs::prelude::*;
use bevy_lineage_model::{
    PartOffsets,
    internal::{Differences, HandedBends},
};
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};

use super::Sources;

pub(crate) fn must_bend(world: &World) -> bool {
    Sources::of(world).is_some_and(|it| !it.models.outfits.words.is_empty())
        || TableRef::having::<HandedBends>(world).next().is_some()
}

pub(crate) fn bend_instances(world: &mut World, mut touched: Local<Vec<Entity>>) {
    let _span = tracing::debug_span!("bend_instances").entered();
    let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
    Sources::scope(world, |world, sources| {
        // A game's write to a bone is noticed only after the instances have been assigned.
        let handed = TableRef::having::<HandedBends>(world).flat_map(TableRef::entities);
        let outfits = &sources.models.outfits;
        touched.extend(handed.filter(|it| {
            outfits.of_entity(it.index_u32()).is_none()
                && sources.members.content_of(**it).is_some()
        }));
        let mut has_assigned = !touched.is_empty();
        sources.assign_all(world, &mut touched);
        if core::mem::take(&mut sources.models.has_lost_bends) {
            sources
                .models
                .unbent
                .extend(sources.members.of(|it| it.model().is_some()));
        }
        sources.bend_changed(world, window);
        while sources.models.has_changed_wardrobe() {
            has_assigned |= sources.follow_wardrobes(world, &mut touched);
            let now = world.change_tick();
            sources.bend_changed(world, ChangeWindow::new(now, now));
        }
        if has_assigned {
            sources.follow_motions(world);
            sources.cast_stand_ins(world);
        }
        reset(&mut touched);
    });
}

impl Sources {
    /// Gives new outfits their bends, and those whose entities have changed them within `window`.
    fn bend_changed(&mut self, world: &World, window: ChangeWindow) {
        let models = &mut self.models;
        let mut fresh = core::mem::take(&mut models.unbent);
        fresh.sort_unstable();
        fresh.dedup();
        for found in fresh.iter().filter_map(|&it| world.get_entity(it).ok()) {
            if let Some(outfit) = models.outfits.of_entity(found.id().index_u32()) {
                models.bend(world, outfit, Differences::of(found), true);
            }
        }
        let ids = [
            world.component_id::<PartOffsets>(),
            world.component_id::<HandedBends>(),
        ];
        let with_offsets = TableRef::having::<PartOffsets>(world);
        let others = TableRef::having::<HandedBends>(world)
            .filter(|it| it.column::<PartOffsets>().is_none());
        for table in with_offsets.chain(others) {
            let ([offsets, handed], rows) = (
                ids.map(|id| table.changed_ticks(id?)),
                Differences::of_table(table),
            );
            let mut bend = |row: usize| {
                let entity = table.entities()[row];
                // The GPU takes one update for each bend in a frame.
                if let Some(outfit) = models.outfits.of_entity(entity.index_u32())
                    && fresh.binary_search(&entity).is_err()
                {
                    models.bend(world, outfit, rows(row), false);
                }
            };
            window.for_each(offsets.unwrap_or_default(), &mut bend);
            window.for_each(handed.unwrap_or_default(), |row| {
                if offsets.is_none_or(|it| !window.contains(it[row])) {
                    bend(row);
                }
            });
        }
        reset(&mut fresh);
        models.unbent = fresh;
    }
}
