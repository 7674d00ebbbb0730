//! A city of 750,000 still entities and 40,000 cars, made from 170 pairs of mesh and material.

mod buildings;
mod cars;
mod layout;
mod street;
mod viewpoint;

use bevy::prelude::*;

pub use cars::{Car, Wheel};
pub use viewpoint::Viewpoint;

use crate::{Build, catalog::Catalog, daylight::spawn_daylight};

/// Spawns the city at startup, and drives its cars. In an app without a renderer it has no meshes.
#[derive(Clone, Copy)]
pub struct TrafficPlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of entities, as a multiple of the default.
    pub scale: f32,
}

impl Plugin for TrafficPlugin {
    fn build(&self, app: &mut App) {
        let traffic = *self;
        app.add_systems(Startup, move |world: &mut World| traffic.spawn(world))
            .add_systems(Update, (cars::drive, cars::turn_wheels).chain());
    }
}

impl TrafficPlugin {
    /// Spawns the city, whose cars stand still unless the plugin is added.
    pub fn spawn(self, world: &mut World) {
        self.lay_out(world, false);
    }

    /// Queues the city's instances, which then come in under the frame budget.
    pub fn stream(self, world: &mut World) {
        self.lay_out(world, true);
        world.flush();
    }

    fn lay_out(self, world: &mut World, streams: bool) {
        let mut catalog = Catalog::new(world, self.build);
        catalog.streams = streams;
        let camera = layout::spawn_blocks(&mut catalog, self.scale);
        if catalog.draws() {
            spawn_daylight(world, camera);
        }
    }
}
