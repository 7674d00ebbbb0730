//! Keeps a draw group in its former look while the pipelines of its new one are compiled.
//!
//! Bevy compiles pipelines in the background, and leaves their meshes out meanwhile. For a mesh that
//! was on the screen a frame ago, that would be a flicker.
//!
//! Holding each change back instead would delay the many whose pipelines are ready.

use alloc::sync::Arc;

use bevy_asset::{AssetId, UntypedAssetId};
use bevy_material::MaterialProperties;
use bevy_mesh::Mesh;
use bevy_platform::collections::HashMap;
use bevy_render::render_resource::PipelineCache;

use super::{Assets, Catalog, KnownGroup, Shading};
use crate::{
    batch::groups::{DrawGroupId, DrawGroups},
    compat::{pbr::pipelines::ShadingKey, pipeline_cache::is_compiled},
};

/// A mesh and a material, with the pipelines that draw them.
pub(super) struct Look {
    pub(super) shading: ShadingKey,
    pub(super) properties: Arc<MaterialProperties>,
    pub(super) mesh: AssetId<Mesh>,
    pub(super) material: UntypedAssetId,
    pub(super) is_faded: bool,
}

impl Look {
    /// The pipelines of this look, with as much of a `new` one as those can draw.
    pub(super) fn standing_in_for(&self, new: &Self, assets: &Assets) -> Option<Self> {
        let fits = |id: &AssetId<Mesh>| {
            (assets.meshes.get(*id)).is_some_and(|mesh| self.shading.takes(mesh))
        };
        let is_same_type = self.material.type_id() == new.material.type_id();
        let look = Self {
            shading: self.shading.clone(),
            properties: self.properties.clone(),
            mesh: [new.mesh, self.mesh].into_iter().find(fits)?,
            material: if is_same_type { new } else { self }.material,
            is_faded: self.is_faded,
        };
        let is_posed_alike = self.shading.has_joints() == new.shading.has_joints();
        (is_posed_alike && assets.materials.get(look.material).is_some()).then_some(look)
    }
}

/// How far a draw group has come with its look.
#[derive(Default)]
pub(super) struct Progress {
    /// The last look whose pipelines were compiled. A new draw group has that of the draw group
    /// which its members come from.
    pub(super) compiled: Option<Arc<Look>>,
    /// The look that it waits for, and the shading that it holds for that.
    awaited: Option<(Arc<Look>, u32)>,
    /// Whether it is drawn with the pipelines of `compiled`.
    pub(super) is_behind: bool,
}

impl Catalog {
    /// For each draw group that has taken members over in this frame, the look that those had.
    pub(super) fn former_looks(&self, groups: &DrawGroups) -> Vec<(DrawGroupId, Arc<Look>)> {
        let look_of = |&[old, new]: &[DrawGroupId; 2]| {
            let old = self.groups.get(old as usize)?.as_ref()?;
            Some((new, old.progress.compiled.clone()?))
        };
        groups.successions().iter().filter_map(look_of).collect()
    }

    /// The same for meshes that folding or unfolding has taken from one owner to another. Nothing
    /// links the two, so a draw group gets the look of any with its mesh and its material.
    pub(super) fn looks_across_folding(
        &self,
        groups: &DrawGroups,
    ) -> Vec<(DrawGroupId, Arc<Look>)> {
        let known = self.groups.iter().flatten();
        let looks: HashMap<_, _> = known
            .filter_map(|it| {
                Some((
                    (it.key.mesh, it.key.material),
                    it.progress.compiled.as_ref()?,
                ))
            })
            .collect();
        let look_of = |&id: &DrawGroupId| {
            let key = &groups.get(id)?.key;
            Some((id, (*looks.get(&(key.mesh, key.material))?).clone()))
        };
        groups.changed().iter().filter_map(look_of).collect()
    }

    pub(super) fn inherit(&mut self, looks: Vec<(DrawGroupId, Arc<Look>)>) {
        for (id, look) in looks {
            if let Some(Some(group)) = self.groups.get_mut(id as usize) {
                group.progress.compiled.get_or_insert(look);
            }
        }
    }

    /// Notes the look that a draw group should have.
    pub(super) fn wait_for(&mut self, id: DrawGroupId, look: &Arc<Look>) {
        let Some(KnownGroup { progress, .. }) = &mut self.groups[id as usize] else {
            return;
        };
        let is_same = |old: &Arc<Look>| old.shading == look.shading;
        if progress.awaited.is_none() && progress.compiled.as_ref().is_some_and(is_same) {
            (progress.compiled, progress.is_behind) = (Some(look.clone()), false);
            return;
        }
        let shading = (self.shadings).acquire(&look.shading, || Shading::of(look));
        match progress.awaited.replace((look.clone(), shading)) {
            Some((_, old)) => _ = self.shadings.release(old),
            None => self.waiting.push(id),
        }
    }

    /// Gives up the wait of a draw group that has ended or changed.
    pub(super) fn stop_waiting(&mut self, progress: &mut Progress) {
        if let Some((_, shading)) = progress.awaited.take() {
            self.shadings.release(shading);
        }
    }

    pub(in crate::mesh3d) fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Marks as stale the draw groups that must go back to their former look, or can leave it.
    pub(in crate::mesh3d) fn follow_pipelines(&mut self, cache: &PipelineCache) {
        self.waiting.retain(|&id| {
            let Some(KnownGroup { progress, .. }) = &mut self.groups[id as usize] else {
                return false;
            };
            let Some((look, shading)) = progress.awaited.clone() else {
                return false;
            };
            let pipelines = &self.shadings[shading].value.pipelines;
            let is_ready = !pipelines.is_empty()
                && (pipelines.iter()).all(|it| it.1.is_none_or(|it| is_compiled(cache, it.id)));
            if is_ready {
                self.shadings.release(shading);
                (progress.compiled, progress.awaited) = (Some(look), None);
            }
            let is_behind = !is_ready && progress.compiled.is_some();
            // Nothing else notices if the assets of the former look go.
            if core::mem::replace(&mut progress.is_behind, is_behind) || is_behind {
                self.stale.push(id);
            }
            !is_ready
        });
    }
}
