//! How the world is cut into regions.

use bevy_ecs::prelude::*;
use bevy_math::{IVec2, Rect, Vec2, Vec3, Vec3Swizzles};
use bevy_reflect::{Reflect, std_traits::ReflectDefault};

/// The cell of the roots that are always loaded. No place is in it.
pub(super) const EVERYWHERE: IVec2 = IVec2::MIN;

/// The grid of a new world. One that exists keeps its own, and puts it here when it is opened.
#[derive(Resource, Reflect, Clone, Copy, Debug, PartialEq)]
#[reflect(Resource, Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub struct RegionSettings {
    /// The length of a region's sides. It is 64 by default.
    pub size: f32,
    /// The plane that the grid lies in.
    pub plane: RegionPlane,
}

/// The two axes along which the world is cut. A region is endless along the third.
#[derive(Reflect, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[reflect(Default, Clone, Debug, PartialEq)]
#[type_path = "bevy_lineage"]
pub enum RegionPlane {
    /// The ground of a 3D game.
    #[default]
    Xz,
    /// The screen of a 2D game.
    Xy,
}

impl Default for RegionSettings {
    fn default() -> Self {
        Self {
            size: 64.0,
            plane: RegionPlane::default(),
        }
    }
}

impl RegionSettings {
    /// The cell of the region that a place is in.
    #[inline]
    pub fn cell_at(&self, place: Vec3) -> IVec2 {
        self.cell_of(self.flatten(place))
    }

    /// What a region covers of the plane.
    pub fn area_of(&self, cell: IVec2) -> Rect {
        Rect {
            min: cell.as_vec2() * self.size,
            max: (cell.as_vec2() + 1.0) * self.size,
        }
    }

    #[inline]
    pub(super) fn flatten(&self, place: Vec3) -> Vec2 {
        match self.plane {
            RegionPlane::Xz => place.xz(),
            RegionPlane::Xy => place.xy(),
        }
    }

    #[inline]
    pub(super) fn cell_of(&self, point: Vec2) -> IVec2 {
        (point / self.size).floor().as_ivec2().max(EVERYWHERE + 1)
    }

    /// How far the nearest point of a region is.
    pub(super) fn distance(&self, cell: IVec2, point: Vec2) -> f32 {
        let Rect { min, max } = self.area_of(cell);
        point.distance(point.max(min).min(max))
    }
}

/// What messages call a region.
pub(super) fn name_of(cell: IVec2) -> String {
    match cell {
        EVERYWHERE => "the region that is always loaded".to_owned(),
        IVec2 { x, y } => format!("region ({x}, {y})"),
    }
}
