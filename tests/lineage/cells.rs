//! What instances cost on the GPU follows what is in view, however they come, go and move.

use bevy::prelude::*;
use bevy_lineage::prelude::*;
use fastrand::Rng;

use crate::{
    fixture::Game,
    instancing::{next_frame, rendering},
};

const COUNT: usize = 16_000;
/// The most that an instance may take while no view sees it. In view, it takes 176 more.
const STORED_BYTES: u64 = 112;

/// A square field of cubes, of which the camera sees a three-hundredth.
struct Field {
    game: Game,
    prefab: Entity,
    /// The size of a cube.
    unit: f32,
    rng: Rng,
    cubes: Vec<Entity>,
}

impl Field {
    fn new(unit: f32) -> Self {
        let mut game = rendering(|_| {});
        let mesh = Mesh3d(game.add_asset(Cuboid::from_length(unit)));
        let material = MeshMaterial3d::<StandardMaterial>(game.add_asset(Color::WHITE));
        let prefab = game.prefab((Instanced, mesh, material));
        let projection = PerspectiveProjection {
            near: unit,
            ..default()
        };
        game.add((
            Camera3d::default(),
            Projection::from(projection),
            Transform::from_xyz(0.0, 0.0, 70.0 * unit),
        ));
        Self {
            game,
            prefab,
            unit,
            rng: Rng::with_seed(1),
            cubes: Vec::new(),
        }
    }

    fn anywhere(&mut self) -> Transform {
        let at = Vec2::new(self.rng.f32(), self.rng.f32()) - 0.5;
        Transform::from_translation(at.extend(0.0) * 1000.0 * self.unit)
    }

    fn scatter(&mut self, count: usize) {
        let places: Vec<Transform> = (0..count).map(|_| self.anywhere()).collect();
        self.cubes
            .extend(self.game.spawn_instances(self.prefab, places));
    }

    /// Runs until the uploads have ended, and the buffers have had time to shrink.
    #[track_caller]
    fn assert_comes_to_rest(&mut self) {
        let mut still_frames = 0;
        let rest = (0..400).map(|_| next_frame(&mut self.game)).find(|stats| {
            still_frames = if stats.uploaded_bytes == 0 {
                still_frames + 1
            } else {
                0
            };
            still_frames > 60
        });
        let stats = rest.expect("the uploads end");
        assert_eq!((stats.instances, stats.draws), (self.cubes.len(), 1));
        assert!(
            stats.gpu_bytes <= STORED_BYTES * self.cubes.len() as u64,
            "{stats:?}"
        );
    }
}

#[test]
fn a_loaded_level_is_culled_at_once_whatever_its_scale() {
    for unit in [1e-4, 1.0, 1e6] {
        let mut field = Field::new(unit);
        field.scatter(COUNT);
        field.game.update();
        // That leaves room for the view's lists, and for no cell of 64 slots.
        assert!(next_frame(&mut field.game).uploaded_bytes < 1024);
        // The shaders take a few frames to load.
        (0..3).for_each(|_| field.game.update());
        let stats = next_frame(&mut field.game);
        assert_eq!(stats.draws, 1, "for cubes of {unit}");
        assert!(
            stats.gpu_bytes < 72 * COUNT as u64,
            "{stats:?} for cubes of {unit}"
        );
    }
}

#[test]
fn instances_that_trickle_in_find_their_neighbours() {
    let mut field = Field::new(1.0);
    for _ in 0..COUNT / 100 {
        field.scatter(100);
        field.game.update();
    }
    field.assert_comes_to_rest();
}

#[test]
fn instances_that_all_teleport_find_their_new_neighbours() {
    let mut field = Field::new(1.0);
    field.scatter(COUNT);
    field.game.update();
    for cube in field.cubes.clone() {
        let place = field.anywhere();
        field.game.set(cube, place);
    }
    field.assert_comes_to_rest();
}

#[test]
fn the_survivors_of_a_thinning_move_together() {
    let mut field = Field::new(1.0);
    field.scatter(COUNT * 2);
    field.game.update();
    field
        .cubes
        .split_off(COUNT * 3 / 4)
        .into_iter()
        .for_each(|cube| _ = field.game.despawn(cube));
    field.assert_comes_to_rest();
}

#[test]
fn a_heap_at_one_point_and_places_that_are_no_numbers_do_no_harm() {
    let mut field = Field::new(1.0);
    field.scatter(100);
    let odd = [f32::NAN, f32::INFINITY, -1e30].map(|x| Transform::from_xyz(x, 0.0, 0.0));
    for frame in 0..40 {
        let heap = vec![Transform::from_xyz(900.0, 0.0, 0.0); COUNT / 40];
        let places = heap.into_iter().chain(odd.get(frame).copied());
        field
            .cubes
            .extend(field.game.spawn_instances(field.prefab, places));
        field.game.update();
    }
    field.game.set(field.cubes[0], odd[0]);
    field.game.set(field.cubes[1], Transform::default());
    field.assert_comes_to_rest();
}

#[test]
fn a_mesh_that_loads_late_is_culled_like_any_other() {
    let mut field = Field::new(1.0);
    let mesh = field.game.resource::<Assets<Mesh>>().reserve_handle();
    field.game.set(field.prefab, Mesh3d(mesh.clone()));
    field.scatter(COUNT);
    field.game.update();
    (field.game.resource_mut::<Assets<Mesh>>())
        .insert(&mesh, Cuboid::default().into())
        .unwrap();
    field.assert_comes_to_rest();
}

#[test]
fn a_hidden_pool_before_the_camera_takes_no_room_in_its_view() {
    let mut field = Field::new(1.0);
    field.cubes = field
        .game
        .spawn_instances(field.prefab, vec![Visibility::Hidden; COUNT]);
    field.game.update();
    field.game.set(field.cubes[0], Visibility::Inherited);
    field.assert_comes_to_rest();
}

#[test]
fn motion_in_every_other_frame_keeps_its_buffers() {
    let mut field = Field::new(1.0);
    field.scatter(1000);
    let sizes: Vec<u64> = (0..12)
        .map(|frame| {
            for &cube in field.cubes.iter().filter(|_| frame % 2 == 0) {
                field.game.get_mut::<Transform>(cube).unwrap().translation.z += 0.01;
            }
            next_frame(&mut field.game).gpu_bytes
        })
        .collect();
    assert_eq!(sizes[4..], [sizes[4]; 8]);
}
