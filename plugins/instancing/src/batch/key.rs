//! What meshes must have in common to be one draw group.

use bevy_asset::AssetId;
use bevy_camera::{
    primitives::Aabb,
    visibility::{NoAutoAabb, NoFrustumCulling, VisibilityRange},
};
use bevy_light::{NotShadowCaster, NotShadowReceiver, TransmittedShadowReceiver};
use bevy_lineage_model::internal::{
    Layers, MaterialId, Overlay, Resolver, Space, Subject, Surface,
};
use bevy_math::Vec3A;
use bevy_mesh::{Mesh, Mesh2d, Mesh3d};

/// The distances of a mesh that has no range.
pub(crate) const ANY_DISTANCE: [f32; 2] = [0.0, f32::MAX];

/// The mesh, the material, and everything else that Bevy decides per entity before it draws.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct DrawGroupKey {
    pub(crate) space: Space,
    pub(crate) mesh: AssetId<Mesh>,
    pub(crate) material: MaterialId,
    pub(crate) layers: Layers,
    pub(crate) settings: Settings,
}

/// What Bevy decides per entity for 3D meshes.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    pub(crate) range: Option<VisibilityRange>,
    /// The bits of an `Aabb` that the user has fixed.
    pub(crate) bounds: Option<[[u32; 3]; 2]>,
    pub(crate) casts_shadows: bool,
    pub(crate) receives_shadows: bool,
    pub(crate) receives_transmitted_shadows: bool,
    pub(crate) is_culled: bool,
    /// Whether the entities have a skin, morph weights or a lightmap, which are per entity.
    pub(crate) is_individual: bool,
    /// Whether a system wants to find the mesh on the entities.
    pub(crate) is_asked: bool,
    /// Whether its joints come from the pose of a model.
    pub(crate) is_skinned: bool,
    /// Whether a tint has it blended, whatever its material says. 2D meshes have this too.
    pub(crate) is_faded: bool,
    /// Whether `AutoLod` holds for it.
    pub(crate) has_levels: bool,
    /// Whether it is a level of detail of another draw group.
    pub(crate) is_level: bool,
}

impl DrawGroupKey {
    /// `None` if the subject has no mesh in that space that is ours to draw.
    pub(crate) fn of(
        resolver: &Resolver,
        subject: &Subject,
        space: Space,
    ) -> Option<(Self, Surface)> {
        let (world, surface) = (subject.world, resolver.surface(subject, space)?);
        let (mesh, settings) = match space {
            Space::Flat => (
                surface.mesh_holder.get::<Mesh2d>(world)?.id(),
                Settings::default(),
            ),
            Space::Solid => (
                surface.mesh_holder.get::<Mesh3d>(world)?.id(),
                Settings::of(resolver, subject),
            ),
        };
        let key = Self {
            space,
            mesh,
            material: surface.material,
            layers: Layers(subject.layers().clone()),
            settings,
        };
        Some((key, surface))
    }

    /// The key of one of its levels of detail.
    pub(crate) fn of_level(&self, mesh: AssetId<Mesh>) -> Self {
        let mut key = self.clone();
        (key.mesh, key.settings.has_levels, key.settings.is_level) = (mesh, false, true);
        key
    }

    pub(crate) fn unfaded(&self) -> Self {
        let mut key = self.clone();
        key.settings.is_faded = false;
        key
    }

    /// The key of the same 3D part below a root that lays something over it.
    pub(crate) fn under(mut self, overlay: &Overlay) -> Self {
        self.layers = Layers(overlay.layers_for(&self.layers.0).clone());
        self.settings.range = overlay.range_for(self.settings.range.as_ref());
        self.settings.casts_shadows &= !overlay.casts_no_shadows;
        self
    }
}

impl Settings {
    fn of(resolver: &Resolver, subject: &Subject) -> Self {
        let is_fixed = subject.get::<NoAutoAabb>().is_some();
        let bounds = if is_fixed {
            subject.get::<Aabb>()
        } else {
            None
        };
        Self {
            range: resolver.range_of(subject).cloned(),
            bounds: bounds.map(|aabb| {
                [aabb.center, aabb.half_extents].map(|vector| vector.to_array().map(f32::to_bits))
            }),
            casts_shadows: subject.get::<NotShadowCaster>().is_none(),
            receives_shadows: subject.get::<NotShadowReceiver>().is_none(),
            receives_transmitted_shadows: subject.get::<TransmittedShadowReceiver>().is_some(),
            // As in Bevy, an entity without bounds is never culled.
            is_culled: subject.get::<NoFrustumCulling>().is_none()
                && (bounds.is_some() || !is_fixed),
            is_individual: (resolver.individual.iter()).any(|&id| subject.own(id).is_some()),
            is_asked: subject.own(resolver.asked).is_some(),
            ..Self::default()
        }
    }

    /// For a part whose skin is among those of a rig, and so is not per entity.
    pub(crate) fn set_skinned(&mut self, resolver: &Resolver, subject: &Subject) {
        let own = (resolver.individual.iter()).filter(|&&id| subject.own(id).is_some());
        (self.is_skinned, self.is_individual) = (true, own.count() > 1);
    }

    pub(crate) fn fixed_bounds(&self) -> Option<Aabb> {
        let [center, half_extents] = self
            .bounds?
            .map(|bits| Vec3A::from_array(bits.map(f32::from_bits)));
        Some(Aabb {
            center,
            half_extents,
        })
    }

    /// The distances between which the mesh is drawn.
    pub(crate) fn distances(&self) -> [f32; 2] {
        (self.range.as_ref()).map_or(ANY_DISTANCE, |range| {
            [range.start_margin.start, range.end_margin.end]
        })
    }

    /// The range, if it has a margin in which the mesh fades.
    pub(crate) fn fading_range(&self) -> Option<&VisibilityRange> {
        self.range.as_ref().filter(|range| !range.is_abrupt())
    }
}
