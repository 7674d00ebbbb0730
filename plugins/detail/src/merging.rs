//! Levels in which many meshes of several materials are one, with one texture.
//!
//! Simplifying each mesh cannot go below a few triangles for it, and keeps all that is hidden inside. So
//! a merged level is made anew: a skin is drawn tight around the whole, with about one vertex for each
//! error. That is simplified, and painted with what rays see of the original.

mod atlas;
mod paint;
mod scene;
mod wrap;

use alloc::sync::Arc;

use bevy_math::{Affine3A, Vec3A, Vec4};
use bevy_mesh::Mesh;

use crate::pause;
use crate::{
    FEWEST_TRIANGLES,
    cover::{LEEWAY, Rays, calibrate},
    geometry::{Triangle, box_around},
    internal::{Level, MOST_LEVELS},
    tree::Tree,
};
pub use atlas::Atlas;
use atlas::Painted;
pub use paint::{Paint, Texture};
use scene::Scene;
use wrap::Voxels;

/// The faces of the finest skin: so many for each triangle of the original, within these limits.
const FACES: (f32, [f32; 2]) = (4.0, [1500.0, 24_000.0]);
/// What drawing one more mesh costs, in triangles.
const MESH_COST: f32 = 16.0;
/// A level must cost less than this share of what would be drawn otherwise.
const LEAST_GAIN: f32 = 0.8;
/// A level that hides this share too much even with holes is of no use.
const MOST_EXCESS: f32 = 0.08;

/// A mesh with its material.
pub struct Source {
    /// The finest first. A full mesh is a level without error.
    pub levels: Vec<(Arc<Mesh>, f32)>,
    /// What it looks like.
    pub paint: Paint,
}

/// One use of a source.
pub struct Piece {
    /// Its index among the sources.
    pub source: usize,
    /// From the root of the whole.
    pub place: Affine3A,
    /// It multiplies the colour.
    pub tint: Vec4,
}

/// What stands for some pieces.
pub struct Merged {
    /// The finest first. There is at least one.
    pub levels: Vec<Level>,
    /// What all of them are painted with.
    pub atlas: Atlas,
}

impl Piece {
    /// How much it enlarges its source's errors.
    fn stretch(&self) -> f32 {
        let squares = (self.place.matrix3.transpose() * self.place.matrix3).abs();
        (squares * Vec3A::ONE).max_element().sqrt()
    }
}

impl Source {
    /// The index of the coarsest level within an error, or else of the finest.
    fn level_for(&self, error: f32) -> usize {
        self.levels
            .iter()
            .rposition(|it| it.1 <= error)
            .unwrap_or(0)
    }
}

/// `None` if no level would be cheaper than the pieces, or could look like them. `triangles` is how many
/// those have in full.
pub async fn merge(sources: &[Source], pieces: &[Piece], triangles: u64) -> Option<Merged> {
    let faces = (triangles as f32 * FACES.0).clamp(FACES.1[0], FACES.1[1]);
    let (scene, side) = Scene::new(sources, pieces, faces)?;
    pause().await;
    let mut voxels = Voxels::of(&scene, side, faces);
    pause().await;
    let bounds @ [min, max] = scene.tree.bounds();
    let rays = Rays::around(bounds);
    let cover = rays.cover(&scene.tree, |it| scene.stops(it));

    let mut levels = Vec::<(Painted, f32)>::new();
    while levels.len() < MOST_LEVELS && voxels.side < (max - min).max_element() * 1.5 {
        pause().await;
        let error = voxels.side + scene.error / 2.0;
        let before = levels.last().map_or_else(
            || scene.cost_at(error),
            |it| it.0.triangles.len() as f32 + MESH_COST,
        );
        let skin = voxels.wrap(&scene.tree).await;
        // Many flat pieces may well be one plane.
        let fewest = if levels.is_empty() && pieces.len() > 1 {
            1
        } else {
            FEWEST_TRIANGLES
        };
        if (fewest as u64..=triangles).contains(&(skin.len() as u64))
            && skin.len() as f32 + MESH_COST <= before * LEAST_GAIN
        {
            levels.extend(fit(&scene, skin, voxels.side, (&rays, cover)).map(|it| (it, error)));
        }
        voxels = voxels.halved();
    }
    (!levels.is_empty()).then(|| atlas::pack(levels))
}

/// Paints a skin, and makes it hide as much as the original.
fn fit(
    scene: &Scene,
    skin: Vec<Triangle>,
    side: f32,
    (rays, cover): (&Rays, f32),
) -> Option<Painted> {
    let [min, max] = box_around(skin.as_flattened().iter().copied());
    let (middle, leeway) = (min.midpoint(max), (side * 0.6 / min.distance(max)).min(0.3));
    let scaled = |scale: f32| {
        skin.iter()
            .map(move |it| it.map(|it| middle + (it - middle) * scale))
    };
    let cover_at = |scale| rays.cover(&Tree::new(scaled(scale)), |it| it.is_front);
    let scale = calibrate(cover, 1.0, [1.0 - leeway, 1.0 + leeway], cover_at);

    let (skin, has_holes) = (
        Vec::from_iter(scaled(scale)),
        cover_at(scale) > cover * (1.0 + LEEWAY * 2.0),
    );
    let tree = Tree::new(skin.iter().copied());
    let mut painted = Painted::new(scene, skin, side, has_holes.then_some(&tree));
    if has_holes {
        let cover_at =
            |density| rays.cover(&tree, |it| it.is_front && painted.is_solid(it, density));
        let density = calibrate(cover, 1.0, [0.0, 2.0], cover_at);
        (cover_at(density) <= cover * (1.0 + MOST_EXCESS)).then_some(())?;
        painted.density = density;
    }
    Some(painted)
}
