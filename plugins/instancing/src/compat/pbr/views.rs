//! The views that Bevy draws 3D meshes in, and what it culls them by in each.

use bevy_camera::{primitives::Frustum, visibility::RenderLayers};
use bevy_core_pipeline::{
    core_3d::Opaque3d,
    deferred::Opaque3dDeferred,
    prepass::{DeferredPrepass, Opaque3dPrepass},
};
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_math::{Mat4, Vec3, Vec3A, Vec4, primitives::ViewFrustum};
use bevy_pbr::{
    ExtractedDirectionalLight, ExtractedPointLight, LightEntity, LightKeyCache, Shadow,
    ViewKeyCache, ViewKeyPrepassCache, ViewLightEntities,
};
use bevy_render::{
    render_phase::{BinnedPhaseItem, ViewBinnedRenderPhases},
    view::{ExtractedView, RenderShadowLodOrigin, RetainedViewEntity},
};

use super::{cascades, pipelines::Pass};
use crate::tolerance::Tolerance;

/// A plane that everything is inside of.
const NO_PLANE: Vec4 = Vec4::new(0.0, 0.0, 0.0, f32::MAX);

/// A camera, a shadow cascade of one, a spot light or one face of a point light.
pub(crate) struct View {
    pub(crate) entity: Entity,
    pub(crate) id: RetainedViewEntity,
    /// The view in whose run of `Core3d` it is drawn: itself, or the camera of a cascade.
    pub(crate) root: Entity,
    /// The main pass and the prepass of a camera, or the one pass of a light.
    pub(crate) passes: [Option<Pass>; 2],
    pub(crate) layers: RenderLayers,
    pub(crate) planes: [Vec4; 6],
    /// The centre and the radius of what a lamp lights.
    pub(crate) reach: Option<(Vec3, f32)>,
    /// The point that visibility ranges are measured from.
    pub(crate) lod_origin: Vec3,
    /// For an error of one pixel.
    pub(crate) tolerance: Tolerance,
    /// The row of the view's matrix that gives a point's z.
    depth_row: Vec4,
}

impl View {
    /// What Bevy sorts blended meshes by. It is lowest for the furthest.
    #[inline]
    pub(crate) fn depth_of(&self, point: Vec3A) -> f32 {
        self.depth_row.dot(point.extend(1.0))
    }

    pub(crate) fn is_shadow(&self) -> bool {
        matches!(self.passes[0], Some(Pass::Shadow(_)))
    }
}

type Phases<'w, P> = Option<Res<'w, ViewBinnedRenderPhases<P>>>;

fn has_phase<P: BinnedPhaseItem>(phases: &Phases<P>, view: RetainedViewEntity) -> bool {
    (phases.as_ref()).is_some_and(|phases| phases.contains_key(&view))
}

#[derive(SystemParam)]
pub(crate) struct BevyViews<'w, 's> {
    views: Query<'w, 's, (Entity, &'static ExtractedView, &'static Frustum)>,
    cameras: Query<'w, 's, (Option<&'static ViewLightEntities>, Has<DeferredPrepass>)>,
    shadows: Query<'w, 's, &'static LightEntity>,
    suns: Query<'w, 's, &'static ExtractedDirectionalLight>,
    lamps: Query<'w, 's, &'static ExtractedPointLight>,
    layers: Query<'w, 's, &'static RenderLayers>,
    main_phases: Phases<'w, Opaque3d>,
    prepass_phases: Phases<'w, Opaque3dPrepass>,
    deferred_phases: Phases<'w, Opaque3dDeferred>,
    shadow_phases: Phases<'w, Shadow>,
    main_keys: Option<Res<'w, ViewKeyCache>>,
    prepass_keys: Option<Res<'w, ViewKeyPrepassCache>>,
    shadow_keys: Option<Res<'w, LightKeyCache>>,
    shadow_lod_origin: Option<Res<'w, RenderShadowLodOrigin>>,
}

impl BevyViews<'_, '_> {
    /// Adds the views of this frame. Those of one root follow each other, the root first.
    pub(crate) fn list(&self, list: &mut Vec<View>) {
        for (entity, ..) in &self.views {
            if self.shadows.contains(entity) {
                list.extend(self.lamp(entity));
            } else if let Some(camera) = self.camera(entity) {
                let lod_origin = camera.lod_origin;
                list.push(camera);
                let shadows = self.cameras.get(entity).ok().and_then(|camera| camera.0);
                let cascades = shadows.into_iter().flat_map(|shadows| &shadows.lights);
                list.extend(
                    cascades.filter_map(|&cascade| self.cascade(cascade, entity, lod_origin)),
                );
            }
        }
    }

    pub(crate) fn cameras(&self) -> impl Iterator<Item = View> {
        let entities = self.views.iter().map(|(entity, ..)| entity);
        entities.filter_map(|entity| self.camera(entity))
    }

    /// A view that is its own root, has no pass, and is bounded by its whole frustum.
    fn bare(&self, entity: Entity, layers_of: Entity) -> Option<View> {
        let (_, view, frustum) = self.views.get(entity).ok()?;
        Some(View {
            entity,
            id: view.retained_view_entity,
            root: entity,
            passes: [None; 2],
            layers: self.layers.get(layers_of).cloned().unwrap_or_default(),
            planes: frustum.half_spaces.map(|half| half.normal_d()),
            reach: None,
            lod_origin: view.world_from_view.translation(),
            tolerance: Tolerance::of_view(
                &view.world_from_view,
                &view.clip_from_view,
                view.viewport.w,
            ),
            depth_row: Mat4::from(view.world_from_view.affine().inverse()).row(2),
        })
    }

    fn camera(&self, entity: Entity) -> Option<View> {
        let mut view = self.bare(entity, entity)?;
        if !has_phase(&self.main_phases, view.id) {
            return None;
        }
        view.passes[0] = Some(Pass::Main(*self.main_keys.as_ref()?.get(&view.id)?));
        if has_phase(&self.prepass_phases, view.id) || has_phase(&self.deferred_phases, view.id) {
            let is_deferred = self.cameras.get(entity).ok()?.1;
            let key = (self.prepass_keys.as_ref()).and_then(|keys| keys.get(&view.id));
            view.passes[1] = key.map(|&key| Pass::Prepass { key, is_deferred });
        }
        // A camera draws what is beyond its far plane.
        view.planes[ViewFrustum::FAR_PLANE_IDX] = NO_PLANE;
        Some(view)
    }

    /// The views of a lamp that has left the screen live on, but have no phase.
    fn shadow(&self, entity: Entity, light: Entity) -> Option<View> {
        let mut view = self.bare(entity, light)?;
        view.passes[0] = Some(Pass::Shadow(*self.shadow_keys.as_ref()?.get(&view.id)?));
        has_phase(&self.shadow_phases, view.id).then_some(view)
    }

    fn cascade(&self, entity: Entity, camera: Entity, lod_origin: Vec3) -> Option<View> {
        let &LightEntity::Directional {
            light_entity,
            cascade_index,
        } = self.shadows.get(entity).ok()?
        else {
            return None;
        };
        let mut view = self.shadow(entity, light_entity)?;
        (view.root, view.lod_origin) = (camera, lod_origin);
        // What is between the sun and the cascade casts its shadow too.
        view.planes[ViewFrustum::NEAR_PLANE_IDX] = NO_PLANE;
        let [own, camera] = [entity, camera].map(|it| self.views.get(it).ok().map(|it| it.1));
        if let Some(sides) = cascades::sides(
            self.suns.get(light_entity).ok()?,
            cascade_index,
            [own?, camera?],
        ) {
            view.planes[..sides.len()].copy_from_slice(&sides.map(|it| it.unwrap_or(NO_PLANE)));
        }
        Some(view)
    }

    fn lamp(&self, entity: Entity) -> Option<View> {
        let (&LightEntity::Point { light_entity, .. } | &LightEntity::Spot { light_entity }) =
            self.shadows.get(entity).ok()?
        else {
            return None;
        };
        let lamp = self.lamps.get(light_entity).ok()?;
        let mut view = self.shadow(entity, light_entity)?;
        view.reach = Some((lamp.transform.translation(), lamp.range));
        if let Some(origin) = &self.shadow_lod_origin {
            view.lod_origin = origin.0;
        }
        Some(view)
    }
}
