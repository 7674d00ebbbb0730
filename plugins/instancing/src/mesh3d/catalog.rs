//! What Bevy has made of each draw group's mesh and material, and so which draw groups can share a
//! draw.
//!
//! A draw group is looked at again only when it, its mesh or its material has changed.

mod former;

use alloc::sync::Arc;

use bevy_asset::AssetId;
use bevy_camera::{primitives::Aabb, visibility::RenderLayers};
use bevy_ecs::{prelude::*, system::SystemParam};
use bevy_lineage_model::internal::{Layers, Space};
use bevy_lineage_support::internal::{NONE, Registry};
use bevy_material::MaterialProperties;
use bevy_math::Vec3A;
use bevy_mesh::Mesh;
use bevy_pbr::{MeshFlags, PreparedMaterial};
use bevy_render::{
    erased_render_asset::ErasedRenderAssets,
    mesh::{RenderMesh, RenderMeshBufferInfo, allocator::MeshAllocator},
    render_asset::RenderAssets,
    sync_world::MainEntity,
    view::RenderVisibilityRanges,
};
use bytemuck::{Pod, Zeroable};
use smallvec::SmallVec;
use wgpu::IndexFormat;

use crate::{
    batch::{
        bounds::MeshBounds,
        groups::{DrawGroupId, DrawGroups, Verdict},
        key::DrawGroupKey,
    },
    compat::pbr::{
        phases::Phase,
        pipelines::{Pass, Pipeline, ShadingKey, faded, sorted_phase},
        record::STAYS_SOLID,
        views::View,
    },
};
use former::{Look, Progress};

/// `DrawGroup` in `meshes.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct GroupParams {
    pub(super) center: [f32; 3],
    flags: u32,
    pub(super) half_extents: [f32; 3],
    material_slot: u32,
    /// The distances between which it is drawn.
    pub(super) range: [f32; 2],
    first_vertex: u32,
    /// In [`Catalog::draws`], or [`NONE`] if it is not drawn.
    draw: u32,
    /// The draw group of its next level of detail or [`NONE`], and the error of that.
    pub(super) coarser: DrawGroupId,
    coarser_error: f32,
    padding: [u32; 2],
}

impl GroupParams {
    const UNDRAWN: Self = Self {
        center: [0.0; 3],
        flags: 0,
        half_extents: [0.0; 3],
        material_slot: 0,
        range: [0.0; 2],
        first_vertex: 0,
        draw: NONE,
        coarser: NONE,
        coarser_error: f32::MAX,
        padding: [0; 2],
    };
}

/// What the CPU needs to cull and sort the meshes of a blended or transmissive draw group.
pub(super) struct Sorting {
    pub(super) phase: Phase,
    /// The point of the mesh whose depth counts.
    pub(super) center: Vec3A,
    pub(super) depth_bias: f32,
    pub(super) layers: RenderLayers,
    pub(super) is_culled: bool,
    /// Whether its range is measured to the middle of its bounds, and not to its origin.
    pub(super) measures_to_bounds: bool,
}

/// Where a mesh is in Bevy's buffers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Geometry {
    /// The ids of the buffers of its vertices and its indices.
    pub(super) slabs: [u32; 2],
    pub(super) index_format: Option<IndexFormat>,
    pub(super) first_vertex: u32,
    pub(super) first_index: u32,
    /// Of its indices, or of its vertices if it has none.
    pub(super) count: u32,
}

/// What the draw groups in one bin have in common. On a bindless device, their materials may
/// differ.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct DrawKey {
    /// In [`Catalog::shadings`].
    pub(super) shading: u32,
    /// The index of the material's bind group.
    pub(super) material_slab: u32,
    pub(super) mesh: AssetId<Mesh>,
    pub(super) geometry: Geometry,
    pub(super) layers: Layers,
    pub(super) casts_shadows: bool,
}

/// The pipelines for one [`ShadingKey`].
pub(super) struct Shading {
    pub(super) material: Arc<MaterialProperties>,
    pub(super) pipelines: SmallVec<[(Pass, Option<Pipeline>); 4]>,
}

impl Shading {
    fn of(look: &Look) -> Self {
        Self {
            material: look.properties.clone(),
            pipelines: SmallVec::new(),
        }
    }

    fn pipeline(&self, pass: Option<Pass>) -> Option<Pipeline> {
        let known = self.pipelines.iter().find(|known| Some(known.0) == pass);
        known?.1
    }
}

/// A mesh as it was when its draw groups were last described. The rest of its state is in the key
/// of their shading.
struct KnownMesh(Option<(Geometry, RenderMesh)>);

struct KnownGroup {
    key: DrawGroupKey,
    proxy: Option<MainEntity>,
    bounds: Option<Aabb>,
    coarser: Option<(DrawGroupId, f32)>,
    /// Whether the store keeps the places of its slots.
    is_placed: bool,
    /// In [`Catalog::meshes`].
    mesh: u32,
    /// Bevy makes new properties whenever it prepares the material.
    material: Option<Arc<MaterialProperties>>,
    /// Whether its slots may have been counted.
    is_counted: bool,
    progress: Progress,
}

/// What Bevy has made of the assets.
#[derive(SystemParam)]
pub(super) struct Assets<'w> {
    meshes: Res<'w, RenderAssets<RenderMesh>>,
    allocator: Res<'w, MeshAllocator>,
    materials: Res<'w, ErasedRenderAssets<PreparedMaterial>>,
    ranges: Option<Res<'w, RenderVisibilityRanges>>,
}

impl Assets<'_> {
    fn mesh(&self, id: AssetId<Mesh>) -> Option<(Geometry, RenderMesh)> {
        let (mesh, slabs) = (self.meshes.get(id)?, self.allocator.mesh_slabs(&id)?);
        let (count, first_index) = match mesh.buffer_info {
            RenderMeshBufferInfo::Indexed { count, .. } => {
                (count, self.allocator.mesh_index_slice(&id)?.range.start)
            }
            RenderMeshBufferInfo::NonIndexed => (mesh.vertex_count, 0),
        };
        let geometry = Geometry {
            slabs: [Some(slabs.vertex_slab_id), slabs.index_slab_id]
                .map(|slab| slab.map_or(NONE, |slab| slab.id.get())),
            index_format: mesh.index_format(),
            first_vertex: self.allocator.mesh_vertex_slice(&id)?.range.start,
            first_index,
            count,
        };
        Some((geometry, mesh.clone()))
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    /// This and the next three are indexed by draw group.
    groups: Vec<Option<KnownGroup>>,
    pub(super) params: Vec<GroupParams>,
    /// It is read for every slot in view, so it is kept apart from the parameters.
    pub(super) draw_of: Vec<u32>,
    pub(super) sorting: Vec<Option<Sorting>>,
    pub(super) draws: Registry<DrawKey, ()>,
    pub(super) shadings: Registry<ShadingKey, Shading>,
    meshes: Registry<AssetId<Mesh>, KnownMesh>,
    /// The number of draw groups that have a visibility range.
    pub(super) ranged: usize,
    /// The numbers of draw groups that have a coarser level of detail, and of those that are
    /// sorted.
    pub(super) leveled: usize,
    pub(super) sorted: usize,
    /// Whether a draw group has turned out to be sorted in this frame, too late for the store to
    /// know.
    pub(super) has_unplaced: bool,
    /// It changes whenever a draw group that may have been counted gets another draw.
    pub(super) version: u64,
    /// The draw groups to describe again.
    stale: Vec<DrawGroupId>,
    /// The draw groups whose pipelines may not be compiled yet.
    waiting: Vec<DrawGroupId>,
    /// What the main world has yet to hear.
    verdicts: Vec<(DrawGroupId, Verdict)>,
}

impl Catalog {
    pub(super) fn take_verdicts(&mut self) -> impl Iterator<Item = (DrawGroupId, Verdict)> {
        self.verdicts.drain(..)
    }

    /// The pipelines of a draw for each of the passes of a view, where it is not sorted.
    pub(super) fn pipelines(&self, draw: u32, view: &View) -> [Option<Pipeline>; 2] {
        let shading = &self.shadings[self.draws[draw].key.shading].value;
        (view.passes).map(|pass| shading.pipeline(pass).filter(|it| !it.phase.is_sorted()))
    }

    pub(super) fn sorted_pipeline(&self, draw: u32, camera: &View) -> Option<Pipeline> {
        let shading = &self.shadings[self.draws[draw].key.shading].value;
        shading.pipeline(camera.passes[0])
    }

    /// The level of detail after a draw group, if it is ready and has no more than some error.
    /// `level_of` in `meshes.wgsl` must agree.
    #[inline]
    pub(super) fn next_level(&self, group: DrawGroupId, error: f32) -> Option<DrawGroupId> {
        let params = &self.params[group as usize];
        let is_ready = || {
            self.draw_of
                .get(params.coarser as usize)
                .is_some_and(|&it| it != NONE)
        };
        (params.coarser_error <= error && is_ready()).then_some(params.coarser)
    }

    /// The coarsest level of a draw group that has no more than some error.
    #[inline]
    pub(super) fn level_for(&self, mut group: DrawGroupId, error: f32) -> DrawGroupId {
        while let Some(next) = self.next_level(group, error) {
            group = next;
        }
        group
    }

    /// Whether a draw group has its mesh, its material and its pipelines.
    pub(super) fn is_ready(&self, group: DrawGroupId) -> bool {
        let known = self.groups.get(group as usize).and_then(Option::as_ref);
        known.is_some_and(|it| {
            it.progress.compiled.is_some() && self.draw_of[group as usize] != NONE
        })
    }

    #[cold]
    pub(super) fn is_shown_in(&self, draw: u32, view: &View) -> bool {
        let key = &self.draws[draw].key;
        (key.casts_shadows || !view.is_shadow())
            && view.layers.intersects(&key.layers.0)
            && self.pipelines(draw, view) != [None; 2]
    }

    /// Copies the draw groups that have begun, ended or changed.
    pub(super) fn follow(
        &mut self,
        groups: &DrawGroups,
        bounds: &MeshBounds,
        is_any_refolded: bool,
    ) {
        let mut former_looks = self.former_looks(groups);
        if is_any_refolded && !groups.changed().is_empty() {
            former_looks.extend(self.looks_across_folding(groups));
        }
        for &id in groups.changed() {
            let index = id as usize;
            if self.groups.len() <= index {
                self.groups.resize_with(index + 1, || None);
                self.params.resize(index + 1, GroupParams::UNDRAWN);
                self.sorting.resize_with(index + 1, || None);
                self.draw_of.resize(index + 1, NONE);
            }
            let group = groups
                .get(id)
                .filter(|group| group.key.space == Space::Solid);
            let mut new = group.map(|group| KnownGroup {
                key: group.key.clone(),
                proxy: group.value.proxy.map(Into::into),
                bounds: bounds.of(&group.key),
                coarser: group.value.coarser,
                is_placed: group.value.may_be_sorted,
                mesh: self.meshes.acquire(&group.key.mesh, || KnownMesh(None)),
                material: None,
                is_counted: self.groups[index]
                    .as_ref()
                    .is_some_and(|old| old.key == group.key),
                progress: Progress::default(),
            });
            let has_range = |group: &KnownGroup| usize::from(group.key.settings.range.is_some());
            self.ranged += new.as_ref().map_or(0, has_range);
            if let Some(mut old) = self.groups[index].take() {
                self.ranged -= has_range(&old);
                self.meshes.release(old.mesh);
                self.stop_waiting(&mut old.progress);
                if let Some(new) = new.as_mut().filter(|new| new.key == old.key) {
                    new.progress = old.progress;
                }
            }
            self.groups[index] = new;
            self.stale.push(id);
        }
        self.inherit(former_looks);
        // Extraction goes on while rendering is stopped.
        if self.stale.len() > self.groups.len() {
            self.stale.sort_unstable();
            self.stale.dedup();
        }
    }

    /// Describes the draw groups that have changed, or whose assets have.
    pub(super) fn refresh(&mut self, assets: &Assets) {
        self.find_stale(assets);
        self.has_unplaced = false;
        self.describe_stale(assets);
    }

    pub(super) fn describe_stale(&mut self, assets: &Assets) {
        while let Some(id) = self.stale.pop() {
            let index = id as usize;
            let (params, sorting) = self
                .describe(id, assets)
                .unwrap_or((GroupParams::UNDRAWN, None));
            self.sorted += usize::from(sorting.is_some());
            self.sorted -=
                usize::from(core::mem::replace(&mut self.sorting[index], sorting).is_some());
            let old_level = core::mem::replace(&mut self.params[index], params).coarser;
            self.leveled += usize::from(params.coarser != NONE);
            self.leveled -= usize::from(old_level != NONE);
            let old = core::mem::replace(&mut self.draw_of[index], params.draw);
            if let Some(group) = &mut self.groups[index] {
                let was_counted = core::mem::replace(&mut group.is_counted, true);
                self.version +=
                    u64::from(was_counted && (old, old_level) != (params.draw, params.coarser));
            }
            if old != NONE
                && let Some(draw) = self.draws.release(old)
            {
                self.shadings.release(draw.key.shading);
            }
        }
    }

    fn find_stale(&mut self, assets: &Assets) {
        let mut moved_meshes = Vec::new();
        if assets.meshes.is_changed() {
            for mesh in self.meshes.iter_mut() {
                let new = assets.mesh(mesh.key);
                let is_same = match (&mesh.value.0, &new) {
                    (Some((a, old)), Some((b, new))) => {
                        a == b
                            && (&old.layout, old.aabb_center) == (&new.layout, new.aabb_center)
                            && old.key_bits.bits() == new.key_bits.bits()
                    }
                    (old, new) => old.is_none() && new.is_none(),
                };
                if !is_same {
                    mesh.value.0 = new;
                    moved_meshes.push(mesh.key);
                }
            }
        }
        let mut moved_meshes: Vec<u32> = (moved_meshes.iter())
            .filter_map(|mesh| self.meshes.find(mesh))
            .collect();
        moved_meshes.sort_unstable();
        let materials_changed = assets.materials.is_changed();
        let ranges_changed = (assets.ranges.as_ref()).is_some_and(|ranges| ranges.is_changed());
        if moved_meshes.is_empty() && !materials_changed && !ranges_changed {
            return;
        }
        let is_stale = |group: &KnownGroup| {
            let material = || assets.materials.get(group.key.material.asset);
            moved_meshes.binary_search(&group.mesh).is_ok()
                || (ranges_changed && group.proxy.is_some())
                || (materials_changed
                    && material().map(|material| Arc::as_ptr(&material.properties))
                        != group.material.as_ref().map(Arc::as_ptr))
        };
        let groups = (0..).zip(&self.groups);
        let stale = groups.filter(|(_, group)| group.as_ref().is_some_and(is_stale));
        self.stale.extend(stale.map(|(id, _)| id));
        self.stale.sort_unstable();
        self.stale.dedup();
    }

    /// `None` for a draw group that has ended, waits for its assets or must fall back.
    fn describe(
        &mut self,
        id: DrawGroupId,
        assets: &Assets,
    ) -> Option<(GroupParams, Option<Sorting>)> {
        let group = self.groups[id as usize].as_mut()?;
        let (key, settings) = (&group.key, &group.key.settings);
        let material = assets.materials.get(key.material.asset);
        group.material = material.map(|material| material.properties.clone());
        let known = &mut self.meshes[group.mesh].value.0;
        if known.is_none() {
            *known = assets.mesh(key.mesh);
        }
        let ((_, mesh), material) = (known.as_ref()?, material?);
        let verdict = Verdict {
            is_deformed: mesh.has_morph_targets()
                || (!settings.is_skinned && mesh.layout.0.contains(Mesh::ATTRIBUTE_JOINT_INDEX)),
            is_sorted: sorted_phase(&material.properties).is_some(),
        };
        self.verdicts.push((id, verdict));
        if verdict.is_deformed {
            return None;
        }
        let properties = if settings.is_faded {
            faded(&material.properties)
        } else {
            material.properties.clone()
        };
        let range_index = (assets.ranges.as_ref().zip(group.proxy))
            .and_then(|(ranges, proxy)| ranges.lod_index_for_entity(proxy));
        let kind = key.material.asset.type_id();
        let own = Arc::new(Look {
            shading: ShadingKey::new(kind, &properties, mesh, range_index.is_some()),
            properties,
            mesh: key.mesh,
            material: key.material.asset,
            is_faded: settings.is_faded,
        });
        let former = (group.progress.compiled.as_ref())
            .filter(|_| group.progress.is_behind)
            .and_then(|former| former.standing_in_for(&own, assets));
        let range_bits = range_index.map_or(MeshFlags::LOD_INDEX_MASK.bits(), |at| at.get().into());
        self.wait_for(id, &own);
        self.draw_with(id, former.as_ref().unwrap_or(&own), range_bits, assets)
    }

    fn draw_with(
        &mut self,
        id: DrawGroupId,
        look: &Look,
        range_bits: u32,
        assets: &Assets,
    ) -> Option<(GroupParams, Option<Sorting>)> {
        let group = self.groups[id as usize].as_ref()?;
        let (key, settings) = (&group.key, &group.key.settings);
        let ((geometry, mesh), material) = (
            assets.mesh(look.mesh)?,
            assets.materials.get(look.material)?,
        );
        let sorting = group.sorting(mesh.aabb_center.into(), &look.properties);
        self.has_unplaced |= sorting.is_some() && !group.is_placed;

        let shading = self.shadings.acquire(&look.shading, || Shading::of(look));
        let draw = DrawKey {
            shading,
            material_slab: material.binding.group.0,
            mesh: look.mesh,
            geometry,
            layers: key.layers.clone(),
            casts_shadows: settings.casts_shadows,
        };
        // A shading is held once for each draw, not for each draw group.
        if self.draws.find(&draw).is_some() {
            self.shadings.release(shading);
        }

        let bounds = group.bounds.unwrap_or_default();
        let stays_solid = u32::from(settings.is_faded && !look.is_faded) * STAYS_SOLID;
        let (coarser, coarser_error) = group.coarser.unwrap_or((NONE, f32::MAX));
        let params = GroupParams {
            center: bounds.center.into(),
            flags: group.flags().bits() | stays_solid | range_bits << MeshFlags::LOD_INDEX_SHIFT,
            half_extents: bounds.half_extents.into(),
            material_slot: material.binding.slot.into(),
            range: settings.distances(),
            first_vertex: geometry.first_vertex,
            draw: self.draws.acquire(&draw, || ()),
            coarser,
            coarser_error,
            padding: [0; 2],
        };
        Some((params, sorting))
    }
}

impl KnownGroup {
    /// `None` unless the material is blended or transmissive. `center` is that of the mesh.
    fn sorting(&self, center: Vec3A, material: &MaterialProperties) -> Option<Sorting> {
        let range = self.key.settings.range.as_ref();
        Some(Sorting {
            phase: sorted_phase(material)?,
            center,
            depth_bias: material.depth_bias,
            layers: self.key.layers.0.clone(),
            is_culled: self.bounds.is_some(),
            measures_to_bounds: range.is_some_and(|range| range.use_aabb),
        })
    }

    fn flags(&self) -> MeshFlags {
        let settings = &self.key.settings;
        let mut flags = MeshFlags::empty();
        flags.set(MeshFlags::SHADOW_RECEIVER, settings.receives_shadows);
        flags.set(
            MeshFlags::TRANSMITTED_SHADOW_RECEIVER,
            settings.receives_transmitted_shadows,
        );
        flags.set(MeshFlags::NO_FRUSTUM_CULLING, self.bounds.is_none());
        flags.set(
            MeshFlags::AABB_BASED_VISIBILITY_RANGE,
            settings.range.as_ref().is_some_and(|range| range.use_aabb),
        );
        flags
    }
}
