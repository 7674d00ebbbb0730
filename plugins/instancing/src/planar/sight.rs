//! What the 2D cameras see, with a margin.
//!
//! A camera that scrolls stays within its margin for many frames. Meanwhile nothing that stands
//! still has to be culled again.

use bevy_camera::{
    Camera, Camera2d,
    primitives::Frustum,
    visibility::{NoCpuCulling, RenderLayers},
};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::TableRef;
use bevy_math::{Affine3A, Mat4, Vec3A, Vec4};
use bevy_transform::components::GlobalTransform;

use super::span::Span;
use crate::model::Distances;

/// The margin on each side, as a share of the view's width or height.
const MARGIN: f32 = 0.125;

/// The four sides of one camera's view. Each vector has a number for each side.
#[derive(Clone, PartialEq)]
struct Region {
    /// The x, y and z of the normals, which point inwards.
    normals: [Vec4; 3],
    offsets: Vec4,
    layers: RenderLayers,
}

impl Region {
    fn of(camera: EntityRef) -> Option<Self> {
        let sides = &camera.get::<Frustum>()?.half_spaces;
        let [left, right, top, bottom] = [0, 1, 2, 3].map(|side| sides[side].normal_d());
        let mut all = Mat4::from_cols(left, right, top, bottom).transpose();
        if camera.contains::<NoCpuCulling>() {
            all = Mat4::ZERO;
        }
        Some(Self {
            normals: [all.x_axis, all.y_axis, all.z_axis],
            offsets: all.w_axis,
            layers: camera.get().cloned().unwrap_or_default(),
        })
    }

    /// Opposite sides of an orthographic view are parallel, so their offsets add up to its size.
    fn margins(&self) -> Vec4 {
        let [left, right, top, bottom] = self.offsets.to_array();
        let is_orthographic = (self.normals.iter()).all(|it| (it.x + it.y).abs() < 1e-6);
        let sizes = Vec4::new(left + right, left + right, top + bottom, top + bottom);
        sizes.abs() * if is_orthographic { MARGIN } else { 0.0 }
    }

    /// Whether this region, which has a margin, holds all of `view` and not much more.
    fn still_fits(&self, view: &Self) -> bool {
        let spare = self.offsets - view.offsets;
        (self.normals, &self.layers) == (view.normals, &view.layers)
            && spare.cmpge(Vec4::ZERO).all()
            && spare.cmple(view.margins() * 3.0).all()
    }

    #[inline]
    fn meets(&self, center: Vec3A, half: Vec3A) -> bool {
        let [x, y, z] = self.normals;
        let distances = x * center.x + y * center.y + z * center.z + self.offsets;
        let reach = x.abs() * half.x + y.abs() * half.y + z.abs() * half.z;
        !(distances + reach).cmplt(Vec4::ZERO).any()
    }
}

#[derive(Default)]
pub(super) struct Sight {
    regions: Vec<Region>,
    /// Whether the regions are others than in the last frame.
    has_moved: bool,
    /// Where the camera of each region is. A `VisibilityRange` has no margin.
    eyes: Vec<Vec3A>,
    has_eye_moved: bool,
}

impl Sight {
    pub(super) fn follow(&mut self, world: &World) {
        let cameras = TableRef::having::<Camera2d>(world).flat_map(TableRef::entities);
        let views = cameras
            .map(|&camera| world.entity(camera))
            .filter(|camera| camera.get::<Camera>().is_some_and(|it| it.is_active))
            .filter_map(|camera| Region::of(camera).zip(camera.get::<GlobalTransform>()));
        let mut count = 0;
        (self.has_moved, self.has_eye_moved) = (false, false);
        for (mut view, place) in views {
            if self.eyes.get(count) != Some(&place.translation_vec3a()) {
                self.eyes.truncate(count);
                self.eyes.push(place.translation_vec3a());
                self.has_eye_moved = true;
            }
            if !(self.regions.get(count)).is_some_and(|region| region.still_fits(&view)) {
                view.offsets += view.margins();
                self.regions.truncate(count);
                self.regions.push(view);
                self.has_moved = true;
            }
            count += 1;
        }
        self.has_moved |= count < self.regions.len();
        self.regions.truncate(count);
        self.eyes.truncate(count);
    }

    /// Whether the rows of a span must all be tested again.
    pub(super) fn has_moved_for(&self, span: &Span) -> bool {
        self.has_moved || (self.has_eye_moved && span.range.is_some())
    }

    /// Whether a point is within a range of some camera that sees `layers`.
    pub(super) fn is_within(
        &self,
        [near, far]: Distances,
        point: Vec3A,
        layers: &RenderLayers,
    ) -> bool {
        (self.regions.iter().zip(&self.eyes)).any(|(region, eye)| {
            region.layers.intersects(layers) && (near..far).contains(&eye.distance(point))
        })
    }

    /// A test of whether a camera may see something on `layers` that reaches no further from its
    /// place than a box.
    pub(super) fn test_for(&self, layers: &RenderLayers) -> impl Fn(&Affine3A, Vec3A) -> bool {
        let sees = |region: &Region| region.layers.intersects(layers);
        let seeing: smallvec::SmallVec<[&Region; 4]> =
            self.regions.iter().filter(|it| sees(it)).collect();
        move |place, reach| {
            let half = place.matrix3.abs() * reach;
            seeing.iter().any(|it| it.meets(place.translation, half))
        }
    }
}
