//! Skins, and the parts that are their joints.

use bevy_asset::{Assets, Handle};
use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_prefab::{
    Prefab,
    internal::{descends_from, origin_of},
};
use bevy_lineage_support::internal::TableRef;
use bevy_math::Affine3A;
use bevy_mesh::{
    Mesh,
    skinning::{SkinnedMesh, SkinnedMeshBounds, SkinnedMeshInverseBindposes},
};
use bevy_platform::collections::HashMap;

use super::BoneBox;
use crate::{boxes::Extent, look::Subject, part_list::PartList};

#[derive(Clone, PartialEq)]
pub struct Skin {
    pub inverse_bindposes: Handle<SkinnedMeshInverseBindposes>,
    /// The bone of each joint.
    pub joints: Vec<usize>,
}

impl Skin {
    /// The boxes that make up a mesh with this skin, whose own box is `whole`.
    pub fn boxes(&self, world: &World, mesh: Option<&Mesh>, whole: Extent) -> Vec<BoneBox> {
        let (bones, inverses) = (&self.joints, self.inverses(world));
        let of_joint = |joint: usize, extent| Some((*bones.get(joint)?, inverses[joint], extent));
        let measure = |mesh: &Mesh| {
            SkinnedMeshBounds::from_mesh(mesh.try_attributes().ok().map(|_| mesh)?).ok()
        };
        let by_joint = if whole.is_bounded() { mesh } else { None };
        match by_joint.and_then(|it| it.skinned_mesh_bounds().cloned().or_else(|| measure(it))) {
            Some(by_joint) => (by_joint.iter())
                .filter_map(|(joint, &it)| of_joint(joint.0.into(), Extent::around(&it.into())))
                .collect(),
            None => (0..bones.len())
                .filter_map(|joint| of_joint(joint, whole))
                .collect(),
        }
    }

    /// The inverse bind pose of each joint. It is the identity until the asset has loaded.
    pub fn inverses(&self, world: &World) -> Vec<Affine3A> {
        let assets = world.get_resource::<Assets<SkinnedMeshInverseBindposes>>();
        let known = assets.and_then(|all| all.get(&self.inverse_bindposes));
        let inverse = |joint| known?.get(joint).copied().map(Affine3A::from_mat4);
        (0..self.joints.len())
            .map(|joint| inverse(joint).unwrap_or_default())
            .collect()
    }
}

pub(crate) fn skin_of(world: &World, node: Entity) -> Option<&SkinnedMesh> {
    Subject::any_part(world, node).get()
}

/// The origins of the joints of all prefabs' skins, and of the parts above those.
pub(crate) fn all_joints(world: &World) -> EntityHashSet {
    let tables =
        TableRef::having::<SkinnedMesh>(world).filter(|it| it.column::<Prefab>().is_some());
    let skins = tables.flat_map(|it| it.column::<SkinnedMesh>().unwrap_or_default());
    let mut all = EntityHashSet::new();
    for &joint in skins.flat_map(|it| &it.joints) {
        let mut line = core::iter::once(joint).chain(ancestors(world, joint));
        line.all(|it| all.insert(origin_of(world, it)));
    }
    all
}

/// Of the pairs that each scope has for so many joints, those of the nearest scope that has the most.
/// A skin that shares no more than half of its names with a wearer, as a bow with a `root` does, was
/// not made for it.
pub(crate) fn best_fit<P>(scopes: impl Iterator<Item = Vec<P>>, joints: usize) -> Option<Vec<P>> {
    let mut best = Vec::new();
    for pairs in scopes {
        if pairs.len() > best.len() {
            best = pairs;
        }
        if best.len() == joints {
            break;
        }
    }
    (best.len() * 2 > joints).then_some(best)
}

impl PartList {
    /// The part of each joint of a part's skin.
    pub(super) fn joints_of(
        &self,
        world: &World,
        part: usize,
        skin: &SkinnedMesh,
    ) -> Option<Vec<usize>> {
        // A prefab may be nested twice. The joints are in the same use of it as the mesh.
        self.line(part).find_map(|top| {
            let below = top..self.0[top].end;
            let by_origin: EntityHashMap<usize> = below
                .clone()
                .rev()
                .map(|it| (self.0[it].origin, it))
                .collect();
            // A part that merges those of several bases has the origin of only the first.
            let find = |&joint: &Entity| {
                let is_heir = |&it: &usize| descends_from(world, self.0[it].node, joint);
                (by_origin.get(&origin_of(world, joint)).copied())
                    .or_else(|| below.clone().find(is_heir))
            };
            skin.joints.iter().map(find).collect()
        })
    }

    /// Pairs some joints of an attachment with the wearer's parts of the same names.
    pub(super) fn wearers_of(
        &self,
        world: &World,
        attachment: usize,
        joints: &[usize],
    ) -> Vec<[usize; 2]> {
        let name = |part: usize| world.get::<Name>(self.0[part].node).map(Name::as_str);
        let scopes = self.line(attachment).skip(1).map(|top| {
            let (mut by_name, mut next) = (HashMap::new(), top);
            while next < self.0[top].end {
                let is_wearers = next == top || !self.0[next].is_attachment;
                if let Some(name) = name(next).filter(|_| is_wearers) {
                    by_name.entry(name).or_insert(next);
                }
                next = if is_wearers {
                    next + 1
                } else {
                    self.0[next].end
                };
            }
            Vec::from_iter(
                joints
                    .iter()
                    .filter_map(|&it| Some([it, *by_name.get(name(it)?)?])),
            )
        });
        best_fit(scopes, joints.len()).unwrap_or_default()
    }
}
