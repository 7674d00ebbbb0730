//! Finds the motions that each model is played with. Its bounds must cover all of them.

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::Playback;
use bevy_lineage_support::internal::{ChangeWindow, TableRef};

use super::Sources;
use crate::model::ModelId;

impl Sources {
    /// It runs when all entities and swarms have their models.
    pub(super) fn follow_motions(&mut self, world: &World) {
        let window = ChangeWindow::new(world.last_change_tick(), world.read_change_tick());
        let (bakery, models, members) = (&mut self.bakery, &mut self.models, &self.members);
        let mut note = |model: Option<ModelId>, playback: &Playback| {
            if model.is_some_and(|it| models.add_playback(it, playback)) {
                playback.motions().for_each(|it| bakery.bake_now(it));
            }
        };
        let model_of = |entity| members.content_of(entity)?.model();
        let (id, mut any) = (world.component_id::<Playback>(), false);
        for table in TableRef::having::<Playback>(world) {
            any = true;
            let ticks = id.and_then(|id| table.changed_ticks(id));
            if let Some((ticks, playbacks)) = ticks.zip(table.column()) {
                window.for_each(ticks, |row| {
                    note(model_of(table.entities()[row]), &playbacks[row])
                });
            }
        }
        for entity in members.touched_entities().take_while(|_| any) {
            if let Some(playback) = world.get(entity) {
                note(model_of(entity), playback);
            }
        }
        for drawn in self.swarms.all.iter().filter(|it| it.has_changed) {
            let column = drawn.id.read(world).and_then(|swarm| swarm.column());
            for playback in column.into_iter().flatten().flatten() {
                note(Some(drawn.model), playback);
                note(drawn.faded_model, playback);
            }
        }
        self.bakery.follow(world);
    }
}
