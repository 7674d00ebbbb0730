//! The part of a shadow cascade that is ever looked up.
//!
//! Bevy gives a cascade a square that holds its slice of the camera's view however that turns, and draws
//! all that is in it. But a fragment reads the cascade only if it lies in the slice. So only what is
//! over the slice's outline, as the sun sees it, can cast a shadow that shows.

use bevy_math::{Mat4, Vec2, Vec3, Vec4, Vec4Swizzles};
use bevy_pbr::ExtractedDirectionalLight;
use bevy_render::view::ExtractedView;
use smallvec::SmallVec;

/// How many texels beside a fragment Bevy's filters may read.
const FILTER_TEXELS: f32 = 6.0;

/// The planes around that outline. `None` if the whole square has to be drawn.
pub(super) fn sides(
    sun: &ExtractedDirectionalLight,
    index: usize,
    [own, camera]: [&ExtractedView; 2],
) -> Option<[Option<Vec4>; 5]> {
    // Soft shadows read as far as their blur goes.
    sun.soft_shadow_size.is_none().then_some(())?;
    let config = &sun.cascade_shadow_config;
    let near = (index.checked_sub(1)).map_or(Some(&0.0), |it| config.bounds.get(it))?
        * (1.0 - config.overlap_proportion);
    let (far, view_from_clip) = (*config.bounds.get(index)?, camera.clip_from_view.inverse());
    let light_from_world = Mat4::from(own.world_from_view.affine().inverse());
    let corner = |bits: u8| {
        let screen = Vec2::new(f32::from(bits & 1), f32::from(bits >> 1 & 1)) * 2.0 - 1.0;
        let [a, b] = [1.0, 0.5].map(|depth| view_from_clip.project_point3(screen.extend(depth)));
        let in_view = a.lerp(
            b,
            (-(if bits < 4 { near } else { far }) - a.z) / (b.z - a.z),
        );
        light_from_world
            .transform_point3(camera.world_from_view.transform_point(in_view))
            .truncate()
    };
    let corners = [0, 1, 2, 3, 4, 5, 6, 7].map(corner);
    corners.iter().all(|it| it.is_finite()).then_some(())?;
    let texel = 2.0 / (own.clip_from_view.y_axis.y.abs() * own.viewport.w as f32);
    let margin = texel * (FILTER_TEXELS + sun.shadow_normal_bias.abs() * 1.5);

    let mut edges = outline(corners);
    (edges.len() >= 3).then_some(())?;
    while edges.len() > 5 {
        // Without an edge its neighbours meet further out, and add a triangle.
        let added = |it: usize| {
            let [before, own, after] =
                [edges.len() - 1, 0, 1].map(|step| edges[(it + step) % edges.len()].1);
            let meeting = before.perp_dot(after);
            if meeting > 0.0 {
                before.perp_dot(own) * own.perp_dot(after) / meeting
            } else {
                f32::MAX
            }
        };
        edges.remove((0..edges.len()).min_by(|&a, &b| added(a).total_cmp(&added(b)))?);
    }
    let plane = |&(start, along): &(Vec2, Vec2)| {
        let inward = along.normalize().perp();
        let plane =
            light_from_world.transpose() * inward.extend(0.0).extend(margin - inward.dot(start));
        plane / Vec3::length(plane.xyz())
    };
    Some(core::array::from_fn(|index| edges.get(index).map(plane)))
}

/// The edges around some points, against the clock, each as its start and the way to its end.
fn outline(mut points: [Vec2; 8]) -> SmallVec<[(Vec2, Vec2); 8]> {
    points.sort_by(|a, b| a.x.total_cmp(&b.x).then(a.y.total_cmp(&b.y)));
    let (size, mut edges) = (
        points[7].distance(points[0]),
        SmallVec::<[(Vec2, Vec2); 8]>::new(),
    );
    for _ in 0..2 {
        let mut chain = SmallVec::<[Vec2; 8]>::new();
        for point in points {
            while let [.., a, b] = chain[..]
                && (b - a).perp_dot(point - a) <= 0.0
            {
                chain.pop();
            }
            chain.push(point);
        }
        // The direction of a very short edge is all rounding. Leaving one out only widens the outline.
        edges.extend(
            chain
                .windows(2)
                .map(|it| (it[0], it[1] - it[0]))
                .filter(|it| it.1.length() > size * 1e-2),
        );
        points.reverse();
    }
    edges
}
