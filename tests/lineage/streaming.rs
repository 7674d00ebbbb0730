//! Work under a frame budget.

mod entities;
mod images;

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::fixture::Game;

/// How the streams have ended, in order.
#[derive(Resource, Default)]
struct Endings(Vec<(Entity, Result<(), String>)>);

fn record_endings(game: &mut Game) {
    game.init_resource::<Endings>();
    game.add_observer(|event: On<StreamFinished>, mut endings: ResMut<Endings>| {
        endings.0.push((event.entity, Ok(())))
    });
    game.add_observer(|event: On<StreamFailed>, mut endings: ResMut<Endings>| {
        endings.0.push((event.entity, Err(event.error.clone())))
    });
}

fn endings(game: &Game) -> &[(Entity, Result<(), String>)] {
    &game.resource::<Endings>().0
}
