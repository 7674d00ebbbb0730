#![cfg_attr(all(feature = "prefab", feature = "transform"), doc = include_str!("../README.md"))]
#![cfg_attr(
    not(all(feature = "prefab", feature = "transform")),
    doc = "Data-oriented hierarchies for Bevy."
)]

use bevy_app::{PluginGroup, PluginGroupBuilder};

#[cfg(feature = "clips")]
pub use bevy_lineage_animation as animation;
#[cfg(feature = "diagnostics")]
pub use bevy_lineage_diagnostics as diagnostics;
#[cfg(feature = "groups")]
pub use bevy_lineage_groups as groups;
#[cfg(feature = "hierarchy")]
pub use bevy_lineage_hierarchy as hierarchy;
#[cfg(feature = "inspector")]
pub use bevy_lineage_inspector as inspector;
#[cfg(feature = "_renderer")]
pub use bevy_lineage_instancing as instancing;
#[cfg(feature = "packing")]
pub use bevy_lineage_packing as packing;
#[cfg(feature = "spatial")]
pub use bevy_lineage_spatial as spatial;
#[cfg(feature = "streaming")]
pub use bevy_lineage_streaming as streaming;
#[cfg(feature = "transform")]
pub use bevy_lineage_transform as transform;

/// Prefabs with `IsA` inheritance and shared components, folding, and swarms.
#[cfg(feature = "prefab")]
pub mod prefab {
    #[cfg(feature = "spatial")]
    pub use bevy_lineage_model::MeshAppExt;
    pub use bevy_lineage_model::{
        Attached, ModelPlugin, PartEntityExt, PartOffsets, PartTransforms, PartWorldExt,
        ReflectMemberComponent, Socket, Swarm,
    };
    pub use bevy_lineage_prefab::*;
}

/// Prefabs from `.prefab.ron` and glTF files, with hot reload, and saved games.
#[cfg(feature = "asset")]
pub mod asset {
    pub use bevy_lineage_asset::*;
    pub use bevy_lineage_save::*;
}

/// What most programs need.
pub mod prelude {
    #[cfg(feature = "spatial")]
    pub use bevy_lineage_model::{
        AtlasIndex, AutoLod, Glow, InstanceData, MeshAppExt as _, SpriteTint, Tint,
    };

    pub use crate::LineagePlugins;
    #[cfg(feature = "clips")]
    pub use crate::animation::{BakeClips, ClipFinished, ClipPlayer};
    #[cfg(all(feature = "asset", feature = "streaming"))]
    pub use crate::asset::{InstanceCommandsExt as _, InstancesLoaded};
    #[cfg(feature = "levels")]
    pub use crate::asset::{LevelAppExt as _, LevelNode};
    #[cfg(feature = "asset")]
    pub use crate::asset::{
        LoadedPrefabs, OnMissing, PrefabAsset, PrefabAssetServerExt as _, PrefabLoaded,
        PrefabSource, SaveSettings, SaveWorldExt as _, Snapshot,
    };
    #[cfg(feature = "regions")]
    pub use crate::asset::{
        Persistent, RegionCommandsExt as _, RegionEntered, RegionFailed, RegionLoaded,
        RegionLoader, RegionPlane, RegionSettings, RegionUnloaded, RegionWorldExt as _, Unloaded,
    };
    #[cfg(feature = "diagnostics")]
    pub use crate::diagnostics::{DiagnosticsWorldExt as _, InspectionWorldExt as _};
    #[cfg(feature = "groups")]
    pub use crate::groups::GroupSettings;
    #[cfg(feature = "hierarchy")]
    pub use crate::hierarchy::{
        Cascade, ChildQuery, GroupedChildren, Hierarchy, HierarchyCommandsExt as _,
        HierarchyEntityExt as _, HierarchyWorldExt as _, Up,
    };
    #[cfg(feature = "inspector")]
    pub use crate::inspector::LineageInspectorPlugin;
    #[cfg(feature = "_renderer")]
    pub use crate::instancing::{InstancingProxy, InstancingSettings};
    #[cfg(feature = "packing")]
    pub use crate::packing::{PackedColumns, PackedRows};
    #[cfg(feature = "prefab")]
    pub use crate::prefab::{
        Attached, AutoOverride, Folded, InstanceGroups, InstanceReady, InstanceRoot, Instanced,
        IsA, Mixins, OptOut, PartEntityExt as _, PartOffsets, PartTransforms, PartWorldExt as _,
        PartsAdded, Prefab, PrefabAppExt as _, PrefabCommandsExt as _, PrefabEntityExt as _,
        PrefabLabel, PrefabWorldExt as _, Preview, ReflectMemberComponent, Shared, SharedRef,
        Socket, Standalone, Swarm, Unfolded, UnfoldedNearby,
    };
    #[cfg(feature = "rays")]
    pub use crate::spatial::{InstanceHit, InstanceRayCast};
    #[cfg(feature = "spatial")]
    pub use crate::spatial::{InstanceMesh, InstanceMeshes, InstanceSearch};
    #[cfg(feature = "image_streaming")]
    pub use crate::streaming::ImageStreams;
    #[cfg(feature = "streaming")]
    pub use crate::streaming::{
        StreamFailed, StreamFinished, StreamProgress, StreamingCommandsExt as _, StreamingSettings,
        UnfoldRadius,
    };
}

/// Every plugin whose cargo feature is on. Add it after `DefaultPlugins` or `MinimalPlugins`.
///
/// A plugin that you disable is added all the same if another needs it, and a warning says so.
#[derive(Default)]
pub struct LineagePlugins;

impl PluginGroup for LineagePlugins {
    fn build(self) -> PluginGroupBuilder {
        let group = PluginGroupBuilder::start::<Self>();
        #[cfg(feature = "groups")]
        let group = group
            .add(bevy_lineage_support::internal::PluginGroupStart)
            .add(groups::GroupsPlugin);
        #[cfg(feature = "hierarchy")]
        let group = group.add(hierarchy::HierarchyPlugin);
        #[cfg(feature = "prefab")]
        let group = group.add(prefab::PrefabPlugin).add(prefab::ModelPlugin);
        #[cfg(feature = "transform")]
        let group = group.add(transform::PropagationPlugin);
        #[cfg(feature = "_renderer")]
        let group = group.add(instancing::InstancingPlugin);
        #[cfg(all(feature = "spatial", not(feature = "_renderer")))]
        let group = group.add(spatial::SpatialPlugin);
        #[cfg(feature = "clips")]
        let group = group.add(animation::ClipPlugin);
        #[cfg(feature = "asset")]
        let group = group.add(asset::PrefabAssetPlugin).add(asset::SavePlugin);
        #[cfg(feature = "streaming")]
        let group = group.add(streaming::StreamingPlugin);
        #[cfg(feature = "regions")]
        let group = group.add(asset::RegionsPlugin);
        group
    }
}

/// Compiles and runs the snippets of the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/prefabs.md")]
#[doc = include_str!("../docs/prefab-files.md")]
#[doc = include_str!("../docs/hierarchy.md")]
#[doc = include_str!("../docs/instancing.md")]
#[doc = include_str!("../docs/folding.md")]
#[doc = include_str!("../docs/looks.md")]
#[doc = include_str!("../docs/animation.md")]
#[doc = include_str!("../docs/searching.md")]
#[doc = include_str!("../docs/saving.md")]
#[doc = include_str!("../docs/swarms.md")]
#[doc = include_str!("../docs/streaming.md")]
#[doc = include_str!("../docs/regions.md")]
#[doc = include_str!("../docs/other-crates.md")]
#[doc = include_str!("../docs/adopting.md")]
#[doc = include_str!("../docs/diagnostics.md")]
#[doc = include_str!("../docs/architecture.md")]
struct Manual;
