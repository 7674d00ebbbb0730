//! Knights that walk across a square, out of step and all in view.

use bevy::prelude::*;
use bevy_lineage::prelude::*;

use crate::{Build, daylight::spawn_daylight, knight::Knight, skip_cpu_culling};

const PITCH: f32 = 1.5;

/// Spawns the knights, a sun and a camera at startup.
#[derive(Clone, Copy)]
pub struct ParadePlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of knights.
    pub knights: usize,
}

/// With this resource the knights have a graph of three clips, which Bevy's player plays: the legs
/// blend two, and the upper body strikes.
#[derive(Resource)]
pub struct MaskedGraph;

/// The root of a knight.
#[derive(Component)]
pub struct Walker;

impl Plugin for ParadePlugin {
    fn build(&self, app: &mut App) {
        let parade = *self;
        app.add_systems(Startup, move |world: &mut World| parade.spawn(world))
            .add_systems(Update, walk);
    }
}

impl ParadePlugin {
    fn spawn(self, world: &mut World) {
        let (knight, across) = (Knight::new(world), self.knights.isqrt().max(1));
        let side = across as f32 * PITCH;
        let camera = Transform::from_xyz(0.0, side * 1.1, side * 0.9);
        spawn_daylight(world, camera.looking_at(Vec3::ZERO, Vec3::Y));
        let all = (0..self.knights).map(|index| {
            let at =
                Vec2::new((index % across) as f32, (index / across) as f32) * PITCH - side / 2.0;
            (
                (Walker, Transform::from_xyz(at.x, 0.0, at.y)),
                (index as f32 * 0.37).fract(),
            )
        });
        let is_masked = world.contains_resource::<MaskedGraph>();
        let (graph, nodes) = if is_masked {
            knight.masked_graph()
        } else {
            let (graph, node) = AnimationGraph::from_clip(knight.walk.clone());
            (graph, vec![node])
        };
        let graph = AnimationGraphHandle(world.add_asset(graph));
        let bevys = |offset: f32| {
            let mut player = AnimationPlayer::default();
            for (&node, weight) in nodes.iter().zip([1.0, 0.2, 1.0]) {
                (player.play(node).repeat().set_weight(weight)).set_seek_time(offset * 0.8);
            }
            (player, graph.clone())
        };
        if self.build.has_prefabs() {
            let mut prefab = world.spawn((Prefab, Folded));
            let (_, prefab) = (knight.build(&mut prefab), prefab.id());
            if is_masked {
                world.spawn_instances(prefab, all.map(|(own, offset)| (own, bevys(offset))));
                return;
            }
            let player = |offset| ClipPlayer::new(knight.walk.clone()).with_offset(offset * 0.8);
            world.spawn_instances(prefab, all.map(|(own, offset)| (own, player(offset))));
            return;
        }
        for (own, offset) in all {
            let mut root = world.spawn((own, bevys(offset)));
            let (_, root) = (knight.build(&mut root), root.id());
            if self.build == Build::StockGpuCulled {
                skip_cpu_culling(world, root);
            }
        }
    }
}

/// There and back, so that they stay in view.
fn walk(mut walkers: Query<&mut Transform, With<Walker>>, time: Res<Time>) {
    let step = time.delta_secs() * 1.5 * (time.elapsed_secs_wrapped() * 1.5).cos().signum();
    walkers
        .iter_mut()
        .for_each(|mut place| place.translation.z += step);
}
