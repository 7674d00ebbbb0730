//! An open world: its regions, the references among them, and its store.

mod model;
mod references;
mod storage;
mod streaming;

use std::{
    ops::{Deref, DerefMut},
    path::Path,
    time::{Duration, Instant},
};

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_lineage::{prelude::*, streaming::StreamingStats};

use crate::fixture::*;

#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component)]
pub struct Home(pub Entity);

#[derive(Component, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Component)]
#[relationship(relationship_target = Workers)]
pub struct WorksAt(pub Entity);

#[derive(Component, Reflect, Debug)]
#[reflect(Component)]
#[relationship_target(relationship = WorksAt)]
pub struct Workers(Vec<Entity>);

#[derive(Component, Reflect, Clone, Copy)]
#[reflect(Component)]
#[relationship(relationship_target = Belongings)]
pub struct OwnedBy(pub Entity);

#[derive(Component, Reflect)]
#[reflect(Component)]
#[relationship_target(relationship = OwnedBy, linked_spawn)]
pub struct Belongings(Vec<Entity>);

/// The events so far, as `entered 2` for the cell (2, 0), and how the last stream has ended.
#[derive(Resource, Default)]
struct Heard {
    events: Vec<String>,
    outcome: Option<Result<usize, String>>,
}

/// One run of a game. Its world is a row of regions of 10 along x.
struct Valley {
    game: Game,
    house: Entity,
    player: Option<Entity>,
}

impl Deref for Valley {
    type Target = Game;

    fn deref(&self) -> &Game {
        &self.game
    }
}

impl DerefMut for Valley {
    fn deref_mut(&mut self) -> &mut Game {
        &mut self.game
    }
}

fn at(x: f32) -> Transform {
    Transform::from_xyz(x, 0.0, 5.0)
}

impl Valley {
    fn closed() -> Self {
        let mut game = Game::new();
        game.insert_resource(RegionSettings {
            size: 10.0,
            ..default()
        });
        game.init_resource::<Heard>();
        macro_rules! listen {
            ($event:ty, $word:literal) => {
                game.add_observer(|it: On<$event>, mut heard: ResMut<Heard>| {
                    heard.events.push(format!("{} {}", $word, it.cell.x));
                });
            };
        }
        listen!(RegionEntered, "entered");
        listen!(RegionLoaded, "loaded");
        listen!(RegionUnloaded, "unloaded");
        listen!(RegionFailed, "failed");
        let place = (Transform::default(), Visibility::default());
        let house = game.prefab((Name::new("House"), Folded, Health(10), place));
        game.child(house, "door", place);
        Self {
            game,
            house,
            player: None,
        }
    }

    fn open(folder: impl AsRef<Path>) -> Self {
        let mut valley = Self::closed();
        valley.try_open(folder).unwrap();
        valley
    }

    fn try_open(&mut self, folder: impl AsRef<Path>) -> Result<usize, String> {
        let stream = self.commands().open_regions(folder).id();
        self.finish(stream)
    }

    /// Returns how many regions had changed.
    fn save(&mut self) -> Result<usize, String> {
        let stream = self.commands().save_regions().id();
        self.finish(stream)
    }

    fn finish(&mut self, stream: Entity) -> Result<usize, String> {
        self.flush();
        (self.entity_mut(stream))
            .observe(
                |it: On<StreamFinished>, all: Query<&StreamProgress>, mut heard: ResMut<Heard>| {
                    heard.outcome = Some(Ok(all.get(it.entity).unwrap().done));
                },
            )
            .observe(|it: On<StreamFailed>, mut heard: ResMut<Heard>| {
                heard.outcome = Some(Err(it.error.clone()))
            });
        self.until(|it| it.resource::<Heard>().outcome.is_some());
        self.resource_mut::<Heard>().outcome.take().unwrap()
    }

    #[track_caller]
    fn until(&mut self, mut done: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        while !done(self) {
            assert!(
                start.elapsed() < Duration::from_secs(30),
                "{:?}",
                self.events()
            );
            self.update();
            std::thread::yield_now();
        }
    }

    /// Stands where just the region at `x` is wanted, until all has come and gone.
    fn walk_to(&mut self, x: f32) {
        let player = self
            .player
            .unwrap_or_else(|| self.add(RegionLoader { radius: 1.0 }));
        self.player = Some(player);
        self.set(player, at(x));
        self.settle();
    }

    fn settle(&mut self) {
        let mut idle_frames = 0;
        self.until(|it| {
            // This waits until the store has answered all that it has been asked.
            it.region_to_ron(IVec2::MAX).unwrap();
            idle_frames = if it.resource::<StreamingStats>().time.is_zero() {
                idle_frames + 1
            } else {
                0
            };
            idle_frames > 4
        });
    }

    fn build(&mut self, name: &str, x: f32) -> Entity {
        let bundle = (
            IsA(self.house),
            Name::new(name.to_owned()),
            at(x),
            Persistent,
        );
        self.add(bundle)
    }

    fn loaded(&mut self) -> Vec<(String, Entity)> {
        let mut all = self.query_filtered::<(&Name, Entity), (With<Persistent>, Allow<Disabled>)>();
        let mut all = Vec::from_iter(all.iter(self).map(|it| (it.0.to_string(), it.1)));
        all.sort();
        all
    }

    fn names(&mut self) -> String {
        Vec::from_iter(self.loaded().into_iter().map(|it| it.0)).join(" ")
    }

    #[track_caller]
    fn find(&mut self, name: &str) -> Entity {
        self.loaded()
            .into_iter()
            .find(|it| it.0 == name)
            .expect(name)
            .1
    }

    fn events(&mut self) -> Vec<String> {
        std::mem::take(&mut self.resource_mut::<Heard>().events)
    }

    /// What a reference names: a path, `unloaded` or `gone`.
    fn target(&self, entity: Entity) -> String {
        match self.get_entity(entity) {
            Err(_) => "gone".to_owned(),
            Ok(it) if it.contains::<Unloaded>() => "unloaded".to_owned(),
            Ok(_) => self.path(entity),
        }
    }

    fn home_of(&mut self, name: &str) -> String {
        let entity = self.find(name);
        self.target(self.own::<Home>(entity).unwrap().0)
    }
}
