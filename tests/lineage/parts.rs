//! Changing the parts of one instance. Most tests run with a folded prefab and with a plain one,
//! and expect the same of both.

mod attachments;
mod files;
mod overrides;
mod placing;
mod previews;
mod saving;

use std::ops::{Deref, DerefMut};

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{files::project::Project, fixture::Health, logs, search::hits_from};

const RED: Tint = Tint(Color::linear_rgb(1.0, 0.0, 0.0));
const BLUE: Tint = Tint(Color::linear_rgb(0.0, 0.0, 1.0));
const WHOLE: &str = "arm(hand) head(hat)";

type Paint = MeshMaterial3d<StandardMaterial>;

/// A game with a guard: its `hand` is a cube at x = 2, and its `hat` one at y = 3.
struct Town {
    project: Project,
    folds: bool,
    guard: Entity,
    /// A cube `blade`, 2 below the hand that holds it.
    axe: Entity,
    /// A cube with `Health`, which cannot be folded.
    torch: Entity,
    cube: (Mesh3d, Paint),
    soot: Paint,
}

impl Deref for Town {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl DerefMut for Town {
    fn deref_mut(&mut self) -> &mut Project {
        &mut self.project
    }
}

fn at(x: f32, y: f32) -> Transform {
    Transform::from_xyz(x, y, 0.0)
}

/// An asset that a save can name.
fn named<A: Asset>(world: &mut World, number: u128, asset: A) -> Handle<A> {
    let handle = Handle::from(bevy::asset::uuid::Uuid::from_u128(number));
    world
        .resource_mut::<Assets<A>>()
        .insert(&handle, asset)
        .unwrap();
    handle
}

impl Town {
    fn new(folds: bool) -> Self {
        let mut project = Project::animated();
        let game = &mut project.game;
        let [paint, soot] =
            [11, 12].map(|it| MeshMaterial3d(named(game, it, StandardMaterial::default())));
        let cube = (Mesh3d(named(game, 10, Cuboid::default().into())), paint);
        let node = |x, y| (at(x, y), Visibility::default());
        let guard = game.prefab((Name::new("Guard"), Instanced, node(0.0, 0.0)));
        let arm = game.child(guard, "arm", node(1.0, 0.0));
        game.child(arm, "hand", (node(1.0, 0.0), cube.clone()));
        let head = game.child(guard, "head", node(0.0, 2.0));
        game.child(head, "hat", (node(0.0, 1.0), cube.clone()));
        if folds {
            game.set(guard, Folded);
        }
        let axe = game.prefab((Name::new("Axe"), Instanced, node(0.0, 0.0)));
        game.child(axe, "blade", (node(0.0, -2.0), cube.clone()));
        let torch = game.prefab((Name::new("Torch"), node(0.0, -2.0), cube.clone(), Health(5)));
        game.run(|_: InstanceSearch| {});
        game.update();
        Self {
            project,
            folds,
            guard,
            axe,
            torch,
            cube,
            soot,
        }
    }

    fn spawn_guard(&mut self) -> Entity {
        let guard = self.guard;
        self.add(IsA(guard))
    }

    /// Whether a ray meets anything at a point, after the next frame.
    fn is_solid(&mut self, x: f32, y: f32) -> bool {
        self.update();
        !hits_from(self, vec3(x + 0.1, y + 0.2, 10.0)).is_empty()
    }

    fn tint(&self, instance: Entity, path: &str) -> Option<Tint> {
        self.get_at(instance, path).copied()
    }

    #[track_caller]
    fn assert_place(&mut self, instance: Entity, path: &str, [x, y]: [f32; 2]) {
        self.update();
        let place = self.part_transform(instance, path).unwrap().translation();
        assert!(
            place.distance(vec3(x, y, 0.0)) < 1e-4,
            "{path} is at {place}"
        );
    }

    /// Asserts which entities an instance has, if its prefab is folded.
    #[track_caller]
    fn assert_entities(&self, instance: Entity, outline: &str) {
        if self.folds {
            assert_eq!(self.outline(instance), outline);
        }
    }
}

/// Runs a test on a folded guard, and on a plain one.
fn either_way(test: impl Fn(&mut Town, Entity)) {
    for folds in [true, false] {
        println!("folds: {folds}");
        let mut town = Town::new(folds);
        let guard = town.spawn_guard();
        test(&mut town, guard);
        town.update();
        crate::fixture::assert_sound(&mut town);
        logs::assert_quiet();
    }
}
