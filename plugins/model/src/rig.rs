//! The parts of a prefab that a pose moves.
//!
//! A *rig* is a tree of *bones*: the root, the parts that a motion may move or that are
//! joints of a skin, and the parts between and below those. A mesh has a *bond* to a bone or a
//! skin.

use bevy_asset::{Assets, Handle};
use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::internal::{descends_from, origin_of, parts_of};
use bevy_lineage_support::internal::TableRef;
use bevy_math::Affine3A;
use bevy_mesh::{
    Mesh,
    skinning::{SkinnedMesh, SkinnedMeshBounds, SkinnedMeshInverseBindposes},
};
use bevy_transform::components::Transform;
use tracing::error;

use crate::{
    boxes::Extent,
    look::Subject,
    pose::{Channels, Poses, TrackId},
};

/// One thread on the GPU goes through all the bones of an instance.
const MOST_BONES: usize = 1 << 14;

/// A cross-fade may reach a little beyond both of its motions. This is the share of a box's
/// longest side that is added for that.
pub const FADING_ROOM: f32 = 0.1;

/// A box that moves with a bone: the bone, the offset from that, and the box.
pub type BoneBox = (usize, Affine3A, Extent);

/// What places a mesh or a sprite.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bond {
    /// Its offset does.
    Fixed,
    /// It is where this bone is.
    Bone(usize),
    /// Its vertices follow the joints of this skin.
    Skin(usize),
}

pub struct Bone {
    pub node: Entity,
    /// It comes earlier. The root is its own.
    pub parent: usize,
    /// The index after its last descendant.
    end: usize,
    pub rest: Transform,
    pub track: Option<TrackId>,
    /// Whether it or a bone above it has a track.
    moves: bool,
}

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

pub struct Rig {
    /// The root comes first, and each bone is followed by those below it.
    pub bones: Vec<Bone>,
    pub skins: Vec<Skin>,
    /// Whether its instances have a `Playback`. They are at rest otherwise.
    pub is_played: bool,
}

fn skin_of(world: &World, node: Entity) -> Option<&SkinnedMesh> {
    Subject::any_part(world, node).get()
}

/// The prefab and those of its parts that have a track, a skin or a joint at or below them.
fn find_rigged(world: &World, prefab: Entity, has_track: impl Fn(Entity) -> bool) -> EntityHashSet {
    let (mut parents, mut unvisited) = (EntityHashMap::<Vec<Entity>>::new(), vec![prefab]);
    parents.insert(prefab, Vec::new());
    while let Some(node) = unvisited.pop() {
        for part in parts_of(world, node) {
            unvisited.extend((!parents.contains_key(&part)).then_some(part));
            parents.entry(part).or_default().push(node);
        }
    }
    let skins = parents.keys().filter_map(|&node| skin_of(world, node));
    let joints = skins.flat_map(|skin| &skin.joints);
    let joints: EntityHashSet = joints.map(|&joint| origin_of(world, joint)).collect();
    unvisited.extend(parents.keys().filter(|&&node| {
        has_track(node)
            || skin_of(world, node).is_some()
            || joints.contains(&origin_of(world, node))
    }));
    let mut rigged = EntityHashSet::new();
    while let Some(node) = unvisited.pop() {
        if rigged.insert(node) {
            unvisited.extend(&parents[&node]);
        }
    }
    rigged
}

impl Rig {
    /// The bones of a prefab, without skins yet. `None` if nothing in it is posed.
    pub fn of(world: &World, prefab: Entity, is_played: bool) -> Option<Self> {
        if !is_played && TableRef::having::<SkinnedMesh>(world).next().is_none() {
            return None;
        }
        let poses = if is_played {
            world.get_resource::<Poses>()
        } else {
            None
        };
        let track_of = |node| poses?.tracks.get(&node).copied();
        let rigged = find_rigged(world, prefab, |node| track_of(node).is_some());
        let mut unvisited = Vec::from_iter(rigged.contains(&prefab).then_some((prefab, 0)));
        let mut bones: Vec<Bone> = Vec::new();
        while let Some((node, parent)) = unvisited.pop() {
            let index = bones.len();
            if index == MOST_BONES {
                error!(
                    "{} is not posed, because it has more than {MOST_BONES} joints and animated \
                     parts. Give the characters that it nests `Unfolded`, so that each is an entity.",
                    world.path(prefab)
                );
                return None;
            }
            // The root is where its instance is.
            let (rest, track) = match index {
                0 => (None, None),
                _ => (
                    Subject::any_part(world, node).get().copied(),
                    track_of(node),
                ),
            };
            let moves = track.is_some() || bones.get(parent).is_some_and(|it| it.moves);
            bones.push(Bone {
                node,
                parent,
                end: index + 1,
                rest: rest.unwrap_or_default(),
                track,
                moves,
            });
            let first = unvisited.len();
            let parts = parts_of(world, node).filter(|part| moves || rigged.contains(part));
            unvisited.extend(parts.map(|part| (part, index)));
            unvisited[first..].reverse();
        }
        for index in (1..bones.len()).rev() {
            let Bone { parent, end, .. } = bones[index];
            bones[parent].end = bones[parent].end.max(end);
        }
        (!bones.is_empty()).then_some(Self {
            bones,
            skins: Vec::new(),
            is_played,
        })
    }

    /// The bones right below one.
    pub fn children(&self, bone: usize) -> impl Iterator<Item = usize> {
        let within = move |child: usize| (child < self.bones[bone].end).then_some(child);
        core::iter::successors(within(bone + 1), move |&child| {
            within(self.bones[child].end)
        })
    }

    /// The bond of a bone's own mesh. It adds the skin of that, if it has one.
    pub fn bond(&mut self, world: &World, bone: usize) -> Bond {
        let Some(skin) = self.find_skin(world, bone) else {
            return if self.bones[bone].moves {
                Bond::Bone(bone)
            } else {
                Bond::Fixed
            };
        };
        // The primitives of one mesh have equal skins, and are neighbours.
        if self.skins.last() != Some(&skin) {
            self.skins.push(skin);
        }
        Bond::Skin(self.skins.len() - 1)
    }

    fn find_skin(&self, world: &World, bone: usize) -> Option<Skin> {
        let skin = skin_of(world, self.bones[bone].node).filter(|it| !it.joints.is_empty())?;
        let above = |&bone: &usize| (bone > 0).then(|| self.bones[bone].parent);
        // A prefab may be nested twice. The joints are in the same use of it as the mesh.
        let joints = core::iter::successors(Some(bone), above).find_map(|top| {
            let below = (top..self.bones[top].end).rev();
            let by_origin: EntityHashMap<usize> = below
                .map(|it| (origin_of(world, self.bones[it].node), it))
                .collect();
            let find = |&joint: &Entity| {
                let is_top = || descends_from(world, self.bones[top].node, joint).then_some(top);
                by_origin
                    .get(&origin_of(world, joint))
                    .copied()
                    .or_else(is_top)
            };
            skin.joints.iter().map(find).collect()
        })?;
        Some(Skin {
            inverse_bindposes: skin.inverse_bindposes.clone(),
            joints,
        })
    }

    /// The boxes that make up a mesh whose own box is `whole`.
    pub fn boxes_of(
        &self,
        world: &World,
        bond: Bond,
        mesh: Option<&Mesh>,
        whole: Extent,
    ) -> Vec<BoneBox> {
        match bond {
            Bond::Fixed => Vec::new(),
            Bond::Bone(bone) => vec![(bone, Affine3A::IDENTITY, whole)],
            Bond::Skin(skin) => self.skins[skin].boxes(world, mesh, whole),
        }
    }

    /// Fills `places` with the place of each bone, for a root that is at `root`.
    pub fn pose(
        &self,
        root: Affine3A,
        sample: impl Fn(TrackId) -> Channels,
        places: &mut Vec<Affine3A>,
    ) {
        places.clear();
        places.push(root);
        for bone in &self.bones[1..] {
            let local = bone.track.map(&sample).unwrap_or_default().over(bone.rest);
            places.push(places[bone.parent] * local.compute_affine());
        }
    }
}
