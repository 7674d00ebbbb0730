//! Detailed trees, each with a colour and a sway of its own, up to a draw distance.

mod tree;
mod wind;

use bevy::{
    camera::visibility::{NoCpuCulling, VisibilityRange},
    mesh::MeshTag,
    prelude::*,
};
use bevy_lineage::prelude::*;

use crate::{Build, daylight::spawn_daylight, shape::hex};

const TREES: f32 = 100_000.0;
const PITCH: f32 = 7.0;
/// Trees fade out between these distances.
const DRAW_DISTANCE: core::ops::Range<f32> = 520.0..600.0;
/// A game without the plugins gets by with this many materials.
const STOCK_COLORS: usize = 32;

/// Spawns the trees, the ground, a sun and a camera at startup.
#[derive(Clone, Copy)]
pub struct ForestPlugin {
    /// What it is built from.
    pub build: Build,
    /// The number of trees, as a multiple of the default.
    pub scale: f32,
}

impl Plugin for ForestPlugin {
    fn build(&self, app: &mut App) {
        let forest = *self;
        wind::add_material(app, self.build);
        app.add_systems(Startup, move |world: &mut World| forest.spawn(world));
    }
}

struct Tree {
    place: Transform,
    /// From 0 for summer to 1 for late autumn.
    season: f32,
    /// Where it is in its swaying, in radians.
    phase: f32,
}

fn leaf_color(season: f32) -> Color {
    Color::hsl(
        115.0 - season * 105.0,
        0.5 + season * 0.3,
        0.27 + season * 0.17,
    )
}

impl ForestPlugin {
    fn trees(self) -> impl Iterator<Item = Tree> {
        let across = ((TREES * self.scale) as usize).isqrt().max(2);
        let mut rng = fastrand::Rng::with_seed(7);
        (0..across * across).map(move |index| {
            let cell = Vec2::new((index % across) as f32, (index / across) as f32);
            let at = (cell - across as f32 / 2.0 + Vec2::new(rng.f32(), rng.f32()) * 0.8) * PITCH;
            let patch = (at.x * 0.021).sin() * (at.y * 0.017 + 1.0).cos() * 0.5 + 0.5;
            Tree {
                place: Transform::from_xyz(at.x, 0.0, at.y)
                    .with_rotation(Quat::from_rotation_y(rng.f32() * 6.3))
                    .with_scale(Vec3::splat(0.75 + rng.f32() * 0.5)),
                season: (patch * 0.6 + rng.f32() * 0.4).powi(2),
                phase: at.x * 0.05 + rng.f32() * 1.5,
            }
        })
    }

    fn spawn(self, world: &mut World) {
        let camera = Transform::from_xyz(0.0, 22.0, 40.0);
        spawn_daylight(
            world,
            camera.looking_to(Vec3::new(0.1, -0.27, -1.0), Vec3::Y),
        );
        let ground = Mesh3d(world.add_asset(Plane3d::new(Vec3::Y, Vec2::splat(5000.0))));
        let moss = StandardMaterial {
            perceptual_roughness: 1.0,
            ..hex(0x4d6234).into()
        };
        let moss = MeshMaterial3d::<StandardMaterial>(world.add_asset(moss));
        world.spawn((ground, moss));

        let bark = MeshMaterial3d::<StandardMaterial>(world.add_asset(hex(0x5d4330)));
        let trunk = (
            Name::new("trunk"),
            Mesh3d(world.add_asset(tree::trunk())),
            bark,
        );
        let crown = (Name::new("crown"), Mesh3d(world.add_asset(tree::crown())));
        let range = VisibilityRange {
            start_margin: 0.0..0.0,
            end_margin: DRAW_DISTANCE,
            use_aabb: false,
        };
        if self.build.has_prefabs() {
            let leaves = wind::leaves(world, Color::WHITE);
            // The nearest tint wins, so the trunk keeps its colour.
            let parts = children![(trunk, Tint(Color::WHITE)), (crown, leaves)];
            let place = (Transform::default(), Visibility::default());
            let prefab = world
                .spawn((Prefab, Folded, AutoLod::default(), range, place, parts))
                .id();
            let trees = self.trees().map(|tree| {
                let sway = InstanceData(Vec4::X * tree.phase);
                (tree.place, Tint(leaf_color(tree.season)), sway)
            });
            world.spawn_instances(prefab, trees);
            return;
        }
        let palette: Vec<_> = (0..=STOCK_COLORS)
            .map(|index| wind::leaves(world, leaf_color(index as f32 / STOCK_COLORS as f32)))
            .collect();
        for tree in self.trees() {
            let leaves = palette[(tree.season * STOCK_COLORS as f32) as usize].clone();
            let phase = MeshTag(tree.phase.to_bits());
            let parts = [
                world.spawn((trunk.clone(), range.clone(), tree.place)).id(),
                world
                    .spawn((crown.clone(), range.clone(), tree.place, leaves, phase))
                    .id(),
            ];
            if self.build == Build::StockGpuCulled {
                world.insert_batch(parts.map(|part| (part, NoCpuCulling)));
            }
        }
    }
}
