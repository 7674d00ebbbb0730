//! The parts of a prefab that a pose moves.
//!
//! A *rig* is a tree of *bones*: the root, the parts that a motion or an instance may move, the
//! joints of skins, and the parts above those. A mesh has a *bond* to a bone or a skin.

mod cover;
mod skin;

use bevy_ecs::{
    entity::{EntityHashMap, EntityHashSet},
    prelude::*,
};
use bevy_lineage_prefab::internal::{descends_from, origin_of, parts_of};
use bevy_math::Affine3A;
use bevy_mesh::Mesh;
use bevy_transform::components::Transform;

use crate::{
    boxes::Extent,
    part_list::PartList,
    pose::{Bend, Channels, TrackId, bent},
};
pub use cover::{Cover, FADING_ROOM, Leeway};
pub use skin::Skin;
pub(crate) use skin::{all_joints, best_fit, skin_of};

/// A box that moves with a bone: the bone, the offset from that, and the box.
pub type BoneBox = (usize, Affine3A, Extent);

/// What places a mesh or a sprite.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Bond {
    /// Its offset does.
    Fixed,
    /// It is where this bone is.
    Bone(usize),
    /// It is at one of the rig's grips.
    Grip(usize),
    /// Its vertices follow the joints of this skin.
    Skin(usize),
}

#[derive(Clone, PartialEq)]
pub struct Bone {
    /// Its index in the list of parts.
    pub part: u32,
    /// It comes earlier. The root is its own.
    pub parent: usize,
    pub rest: Transform,
    pub track: Option<TrackId>,
    /// `Some` if instances bend it.
    pub leeway: Option<Leeway>,
}

impl Bone {
    /// Where it is from its parent. The bends are sorted.
    #[inline]
    pub fn local(&self, sample: impl Fn(TrackId) -> Channels, bends: &[Bend]) -> Affine3A {
        let own = bends[bends.partition_point(|it| it.part < self.part)..].iter();
        let own = own
            .take_while(|it| it.part == self.part)
            .map(|it| (it.kind, it.transform));
        bent(self.rest, self.track.map(sample).unwrap_or_default(), own)
    }
}

pub struct Rig {
    /// The root comes first.
    pub bones: Vec<Bone>,
    /// A bone, and an offset from it. A sword in a hand needs no bone of its own.
    pub grips: Vec<(usize, Affine3A)>,
    pub skins: Vec<Skin>,
    /// Whether its instances have a `Playback`. They are at rest otherwise.
    pub is_played: bool,
}

/// The prefab and those of its parts that have a track, a skin or a joint at or below them.
pub(crate) fn find_rigged(
    world: &World,
    prefab: Entity,
    has_track: impl Fn(Entity) -> bool,
) -> EntityHashSet {
    let (mut parents, mut unvisited) = (EntityHashMap::<Vec<Entity>>::new(), vec![prefab]);
    parents.insert(prefab, Vec::new());
    while let Some(node) = unvisited.pop() {
        for part in parts_of(world, node) {
            unvisited.extend((!parents.contains_key(&part)).then_some(part));
            parents.entry(part).or_default().push(node);
        }
    }
    let skins = parents.keys().filter_map(|&node| skin_of(world, node));
    let joints: EntityHashSet = skins.flat_map(|it| it.joints.iter().copied()).collect();
    let origins: EntityHashSet = parents.keys().map(|&it| origin_of(world, it)).collect();
    // A part that merges those of several bases has the origin of only the first.
    let merged = Vec::from_iter(
        joints
            .iter()
            .filter(|&&it| !origins.contains(&origin_of(world, it))),
    );
    let of_joints: EntityHashSet = joints.iter().map(|&it| origin_of(world, it)).collect();
    unvisited.extend(parents.keys().filter(|&&node| {
        has_track(node)
            || skin_of(world, node).is_some()
            || of_joints.contains(&origin_of(world, node))
            || merged
                .iter()
                .any(|&&joint| descends_from(world, node, joint))
    }));
    let mut rigged = EntityHashSet::new();
    while let Some(node) = unvisited.pop() {
        if rigged.insert(node) {
            unvisited.extend(&parents[&node]);
        }
    }
    rigged
}

/// What a rig has to know of one listed part.
#[derive(Clone, Copy, Default)]
pub(crate) struct Motive {
    pub(crate) track: Option<TrackId>,
    pub(crate) leeway: Option<Leeway>,
    /// Whether its mesh is drawn, so that its skin counts.
    pub(crate) is_shown: bool,
}

/// Where a listed part is at rest, from the root, and what moves it.
pub(crate) type Fixing = (Affine3A, Bond);

/// How the parts of a list hang together.
struct Skeleton {
    /// The part that each is as good as: itself, or for a joint of an attachment the wearer's bone.
    stands_for: Vec<usize>,
    /// The parts that stand for themselves, each after its parent.
    order: Vec<usize>,
    /// Each shown part that has a skin, with the parts of its joints.
    skins: Vec<(usize, Skin)>,
}

impl Skeleton {
    fn of(world: &World, list: &PartList, motives: &[Motive]) -> Self {
        let shown = (0..list.0.len()).filter(|&part| motives[part].is_shown);
        let skins = shown.filter_map(|part| {
            let skin = skin_of(world, list.0[part].node).filter(|it| !it.joints.is_empty())?;
            let (joints, inverse_bindposes) = (
                list.joints_of(world, part, skin)?,
                skin.inverse_bindposes.clone(),
            );
            Some((
                part,
                Skin {
                    inverse_bindposes,
                    joints,
                },
            ))
        });
        let (mut skins, mut stands_for) = (Vec::from_iter(skins), Vec::from_iter(0..list.0.len()));
        let attachment_of = |part| list.line(part).find(|&it| list.0[it].is_attachment);
        for worn in skins.chunk_by(|a, b| attachment_of(a.0) == attachment_of(b.0)) {
            if let Some(attachment) = attachment_of(worn[0].0) {
                let mut joints =
                    Vec::from_iter(worn.iter().flat_map(|it| it.1.joints.iter().copied()));
                joints.retain(|joint| (attachment..list.0[attachment].end).contains(joint));
                joints.sort_unstable();
                joints.dedup();
                for [joint, bone] in list.wearers_of(world, attachment, &joints) {
                    stands_for[joint] = stands_for[bone];
                }
            }
        }
        for joint in skins.iter_mut().flat_map(|it| &mut it.1.joints) {
            *joint = stands_for[*joint];
        }
        let (mut order, mut is_ordered, mut line) =
            (vec![0], vec![false; list.0.len()], Vec::new());
        is_ordered[0] = true;
        for mut part in stands_for.iter().copied() {
            while !core::mem::replace(&mut is_ordered[part], true) {
                line.push(part);
                part = stands_for[list.0[part].parent];
            }
            order.extend(line.drain(..).rev());
        }
        Self {
            stands_for,
            order,
            skins,
        }
    }
}

impl Rig {
    /// The rig of some listed parts, unless none is posed, and the fixing of each.
    pub(crate) fn of(
        world: &World,
        list: &PartList,
        motives: &[Motive],
        is_played: bool,
    ) -> (Option<Self>, Vec<Fixing>) {
        let Skeleton {
            stands_for,
            order,
            skins,
        } = Skeleton::of(world, list, motives);
        let parent_of = |part: usize| stands_for[list.0[part].parent];
        let is_moved = |part: usize| {
            part > 0 && (motives[part].track.is_some() || motives[part].leeway.is_some())
        };

        // Only what some mesh hangs from needs a bone.
        let (mut is_used, mut is_bone) = (vec![false; list.0.len()], vec![false; list.0.len()]);
        (0..list.0.len()).for_each(|part| is_used[stands_for[part]] |= motives[part].is_shown);
        for &joint in skins.iter().flat_map(|it| &it.1.joints) {
            (is_used[joint], is_bone[joint]) = (true, true);
        }
        for &part in order[1..].iter().rev() {
            is_bone[part] |= is_used[part] && is_moved(part);
            is_used[parent_of(part)] |= is_used[part];
            is_bone[parent_of(part)] |= is_bone[part];
        }
        is_bone[0] = true;

        let mut rig = Self {
            bones: Vec::new(),
            grips: Vec::new(),
            skins: Vec::new(),
            is_played,
        };
        // For each part: its place at rest, its nearest bone, its offset from that, and whether it moves.
        let mut held = vec![(Affine3A::IDENTITY, 0, Affine3A::IDENTITY, false); list.0.len()];
        for &part in &order {
            let ((above, bone, grip, moves), rest) = (held[parent_of(part)], list.0[part].rest);
            let local = rest.compute_affine();
            held[part] = (above * local, bone, grip * local, moves);
            if is_bone[part] {
                held[part] = (
                    above * local,
                    rig.bones.len(),
                    Affine3A::IDENTITY,
                    moves || is_moved(part),
                );
                let Motive { track, leeway, .. } = if part > 0 {
                    motives[part]
                } else {
                    Motive::default()
                };
                rig.bones.push(Bone {
                    part: part as u32,
                    parent: bone,
                    rest,
                    track,
                    leeway,
                });
            }
        }
        let fix = |(&part, motive): (&usize, &Motive)| match held[part] {
            (place, _, _, false) => (place, Bond::Fixed),
            (place, ..) if !motive.is_shown => (place, Bond::Fixed),
            (place, bone, grip, _) if grip == Affine3A::IDENTITY => (place, Bond::Bone(bone)),
            (place, bone, grip, _) => {
                rig.grips.push((bone, grip));
                (place, Bond::Grip(rig.grips.len() - 1))
            }
        };
        let mut fixings: Vec<Fixing> = stands_for.iter().zip(motives).map(fix).collect();
        for (part, mut skin) in skins {
            skin.joints.iter_mut().for_each(|it| *it = held[*it].1);
            // Clothes for one skeleton mostly have equal skins, though each file has its own.
            let is_equal = |it: &Skin| {
                *it == skin
                    || (it.joints == skin.joints && it.inverses(world) == skin.inverses(world))
            };
            let known = rig.skins.iter().position(is_equal);
            fixings[part].1 = Bond::Skin(known.unwrap_or(rig.skins.len()));
            rig.skins.extend(known.is_none().then_some(skin));
        }
        let is_posed = fixings.iter().any(|it| it.1 != Bond::Fixed);
        (is_posed.then_some(rig), fixings)
    }

    /// The bone that a rigid mesh moves with, and its offset from that.
    pub fn hold_of(&self, bond: Bond) -> Option<(usize, Affine3A)> {
        match bond {
            Bond::Bone(bone) => Some((bone, Affine3A::IDENTITY)),
            Bond::Grip(grip) => Some(self.grips[grip]),
            Bond::Fixed | Bond::Skin(_) => None,
        }
    }

    /// Where a rigid mesh is, in a pose that has moved it.
    pub fn place_of(&self, bond: Bond, places: &[Affine3A]) -> Option<Affine3A> {
        self.hold_of(bond).map(|(bone, grip)| places[bone] * grip)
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
            Bond::Skin(skin) => self.skins[skin].boxes(world, mesh, whole),
            _ => Vec::from_iter(self.hold_of(bond).map(|(bone, grip)| (bone, grip, whole))),
        }
    }

    /// Fills `places` with the place of each bone, for a root that is at `root`. The bends are sorted.
    pub fn pose(
        &self,
        root: Affine3A,
        sample: impl Fn(TrackId) -> Channels,
        bends: &[Bend],
        places: &mut Vec<Affine3A>,
    ) {
        places.clear();
        places.push(root);
        for bone in &self.bones[1..] {
            places.push(places[bone.parent] * bone.local(&sample, bends));
        }
    }
}
