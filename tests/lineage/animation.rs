//! Clips on folded instances, without a renderer, against Bevy's own player.

mod events;
mod faults;
mod folding;
mod graphs;
mod like_bevy;
mod playing;
pub mod random_graphs;
mod rays;
mod saving;

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use bevy::{mesh::MeshPlugin, prelude::*, time::TimeUpdateStrategy};
use bevy_lineage::prelude::*;
use scenes::knight::{Knight, SWORD_HAND};

use crate::{fixture::Game, logs};

/// The length of a frame, in seconds. It is no whole share of any clip.
const STEP: f32 = 0.037;

/// A game with a folded knight as a prefab.
struct Yard {
    game: Game,
    knight: Knight,
    prefab: Entity,
}

impl Deref for Yard {
    type Target = Game;

    fn deref(&self) -> &Game {
        &self.game
    }
}

impl DerefMut for Yard {
    fn deref_mut(&mut self) -> &mut Game {
        &mut self.game
    }
}

impl Yard {
    fn new() -> Self {
        let mut app = App::new();
        app.add_plugins((
            logs::watch,
            MinimalPlugins,
            TransformPlugin,
            AssetPlugin::default(),
            MeshPlugin,
        ))
        .add_plugins((AnimationPlugin, LineagePlugins))
        .init_asset::<StandardMaterial>()
        .insert_resource(TimeUpdateStrategy::ManualDuration(Duration::from_secs_f32(
            STEP,
        )));
        app.finish();
        let mut game = Game { app };
        let knight = Knight::new(&mut game);
        let prefab = game.prefab((Folded, Name::new("knight")));
        knight.build(&mut game.entity_mut(prefab));
        let mut yard = Self {
            game,
            knight,
            prefab,
        };
        yard.frames(2);
        yard
    }

    fn frames(&mut self, count: usize) {
        (0..count).for_each(|_| self.update());
    }

    fn walking(&self) -> ClipPlayer {
        ClipPlayer::new(self.knight.walk.clone())
    }

    fn spawn_with(&mut self, player: ClipPlayer) -> Entity {
        let prefab = self.prefab;
        self.add((IsA(prefab), player))
    }

    /// A folded prefab with the knight as a part.
    fn cart(&mut self) -> Entity {
        let (cart, knight) = (
            self.game.prefab((Folded, Transform::default())),
            self.prefab,
        );
        self.child(cart, "rider", IsA(knight));
        cart
    }

    fn player(&mut self, instance: Entity) -> Mut<'_, ClipPlayer> {
        self.game.get_mut(instance).unwrap()
    }

    /// A knight of plain entities, for which Bevy has the graph ready.
    fn stock(&mut self) -> Stock {
        let knight = self.knight.clone();
        let (graph, nodes) =
            AnimationGraph::from_clips([&knight.walk, &knight.strike].map(Handle::clone));
        let graph = AnimationGraphHandle(self.add_asset(graph));
        let root = self.add((
            graph,
            AnimationPlayer::default(),
            AnimationTransitions::new(),
        ));
        knight.build(&mut self.entity_mut(root));
        self.frames(2);
        Stock {
            root,
            walk: nodes[0],
            strike: nodes[1],
        }
    }

    /// The ends of the limbs.
    fn pose(&self, root: Entity) -> [Vec3; 3] {
        let toe = "hips/left thigh/left shin/left foot/left toe";
        let paths = [
            &format!("{SWORD_HAND}/sword"),
            toe,
            "hips/spine/chest/neck/head/plume",
        ];
        paths.map(|path| {
            self.part_transform(root, path)
                .unwrap()
                .transform_point(Vec3::Z * 0.3)
        })
    }

    #[track_caller]
    fn assert_same_pose(&self, a: Entity, b: Entity) {
        assert_near(self.pose(a), self.pose(b));
    }
}

#[track_caller]
fn assert_near(a: [Vec3; 3], b: [Vec3; 3]) {
    assert!(is_near(a, b), "{a:?} against {b:?}");
}

fn is_near(a: [Vec3; 3], b: [Vec3; 3]) -> bool {
    a.into_iter().zip(b).all(|(a, b)| a.distance(b) < 1e-3)
}

#[derive(Clone, Copy)]
struct Stock {
    root: Entity,
    walk: AnimationNodeIndex,
    strike: AnimationNodeIndex,
}

impl Stock {
    fn play(
        self,
        world: &mut World,
        node: AnimationNodeIndex,
        fade: Duration,
    ) -> &mut bevy::animation::ActiveAnimation {
        let root = world.entity_mut(self.root);
        let (mut transitions, player) = root
            .into_components_mut::<(&mut AnimationTransitions, &mut AnimationPlayer)>()
            .unwrap();
        transitions.play(player.into_inner(), node, fade).repeat()
    }

    fn active(
        self,
        world: &mut World,
        node: AnimationNodeIndex,
    ) -> &mut bevy::animation::ActiveAnimation {
        world
            .get_mut::<AnimationPlayer>(self.root)
            .unwrap()
            .into_inner()
            .play(node)
    }
}
