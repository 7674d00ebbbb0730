//! A skinned character of 24 joints with a sword, and three clips for it. It faces along +z.

mod clips;
pub(crate) mod meshes;

use bevy::{
    animation::{AnimatedBy, AnimationTargetId},
    camera::visibility::DynamicSkinnedMeshBounds,
    mesh::skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    prelude::*,
};

/// Each joint's name, its parent's, and where it is at rest. Parents come first.
const JOINTS: [(&str, &str, [f32; 3]); 24] = [
    ("hips", "", [0.0, 0.95, 0.0]),
    ("spine", "hips", [0.0, 1.1, 0.0]),
    ("chest", "spine", [0.0, 1.3, 0.0]),
    ("neck", "chest", [0.0, 1.52, 0.0]),
    ("head", "neck", [0.0, 1.6, 0.0]),
    ("plume", "head", [0.0, 1.86, 0.0]),
    ("cape", "chest", [0.0, 1.48, -0.17]),
    ("hem", "cape", [0.0, 1.05, -0.21]),
    ("left shoulder", "chest", [0.12, 1.46, 0.0]),
    ("left arm", "left shoulder", [0.28, 1.44, 0.0]),
    ("left forearm", "left arm", [0.3, 1.16, 0.0]),
    ("left hand", "left forearm", [0.3, 0.92, 0.0]),
    ("right shoulder", "chest", [-0.12, 1.46, 0.0]),
    ("right arm", "right shoulder", [-0.28, 1.44, 0.0]),
    ("right forearm", "right arm", [-0.3, 1.16, 0.0]),
    ("right hand", "right forearm", [-0.3, 0.92, 0.0]),
    ("left thigh", "hips", [0.11, 0.92, 0.0]),
    ("left shin", "left thigh", [0.11, 0.5, 0.0]),
    ("left foot", "left shin", [0.11, 0.09, 0.0]),
    ("left toe", "left foot", [0.11, 0.04, 0.12]),
    ("right thigh", "hips", [-0.11, 0.92, 0.0]),
    ("right shin", "right thigh", [-0.11, 0.5, 0.0]),
    ("right foot", "right shin", [-0.11, 0.09, 0.0]),
    ("right toe", "right foot", [-0.11, 0.04, 0.12]),
];

/// The path from a knight to the hand that holds the sword.
pub const SWORD_HAND: &str = "hips/spine/chest/right shoulder/right arm/right forearm/right hand";

fn index_of(joint: &str) -> Option<usize> {
    JOINTS.iter().position(|it| it.0 == joint)
}

fn place_of(joint: &str) -> Vec3 {
    index_of(joint).map_or(Vec3::ZERO, |index| JOINTS[index].2.into())
}

/// The id by which clips move a joint.
pub fn target(joint: &str) -> AnimationTargetId {
    AnimationTargetId::from_iter([joint])
}

/// The assets of a knight, which is white and grey so that it can be tinted.
#[derive(Clone)]
pub struct Knight {
    /// Two steps.
    pub walk: Handle<AnimationClip>,
    /// A blow with the sword.
    pub strike: Handle<AnimationClip>,
    /// It ends on the ground.
    pub fall: Handle<AnimationClip>,
    /// The material of the body and the sword.
    pub paint: Handle<StandardMaterial>,
    body: Handle<Mesh>,
    sword: Handle<Mesh>,
    inverse_bindposes: Handle<SkinnedMeshInverseBindposes>,
}

impl Knight {
    /// The walk, the strike and the fall. A clip from code has no path, so it needs a UUID for a saved
    /// game to name it by.
    pub fn clips() -> [Handle<AnimationClip>; 3] {
        [1, 2, 3].map(|it| bevy::asset::uuid::Uuid::from_u128(it).into())
    }

    /// Adds the assets.
    pub fn new(world: &mut World) -> Self {
        let inverses = JOINTS.map(|it| Mat4::from_translation(-Vec3::from(it.2)));
        let paint = StandardMaterial {
            perceptual_roughness: 0.6,
            ..default()
        };
        let mut assets = world.resource_mut::<Assets<AnimationClip>>();
        for (handle, clip) in
            Self::clips()
                .iter()
                .zip([clips::walk(), clips::strike(), clips::fall()])
        {
            _ = assets.insert(handle, clip);
        }
        let [walk, strike, fall] = Self::clips();
        Self {
            walk,
            strike,
            fall,
            paint: world.add_asset(paint),
            body: world.add_asset(meshes::body(|_, shade| Some(meshes::grey(shade)))),
            sword: world.add_asset(meshes::sword()),
            inverse_bindposes: world.add_asset(inverses.to_vec()),
        }
    }

    /// A graph in which the legs blend the walk with the fall, and the upper body strikes. Returns the
    /// nodes of those three too.
    pub fn masked_graph(&self) -> (AnimationGraph, Vec<AnimationNodeIndex>) {
        const LEGS: u32 = 0;
        const UPPER_BODY: u32 = 1;
        let mut graph = AnimationGraph::new();
        for (joint, ..) in JOINTS {
            let is_low = ["hips", "thigh", "shin", "foot", "toe"]
                .iter()
                .any(|it| joint.ends_with(it));
            graph.add_target_to_mask_group(target(joint), if is_low { LEGS } else { UPPER_BODY });
        }
        let legs = graph.add_blend_with_mask(1 << UPPER_BODY, 1.0, graph.root);
        let nodes = vec![
            graph.add_clip(self.walk.clone(), 1.0, legs),
            graph.add_clip(self.fall.clone(), 1.0, legs),
            graph.add_clip_with_mask(self.strike.clone(), 1 << LEGS, 1.0, graph.root),
        ];
        (graph, nodes)
    }

    /// Gives an entity or a prefab the parts of a knight, as a glTF would. Returns the `body` and the `sword`.
    pub fn build(&self, root: &mut EntityWorldMut) -> [Entity; 2] {
        let id = root
            .insert_if_new((Transform::default(), Visibility::default()))
            .id();
        root.world_scope(|world| {
            let (skeleton, paint) = (
                self.build_skeleton(world, id),
                MeshMaterial3d(self.paint.clone()),
            );
            let body = (
                Name::new("body"),
                Mesh3d(self.body.clone()),
                skeleton.skin(),
            );
            let sword = (
                Name::new("sword"),
                Mesh3d(self.sword.clone()),
                Transform::from_xyz(0.0, -0.05, 0.0),
            );
            [
                world.spawn((body, paint.clone(), ChildOf(id))).id(),
                world
                    .spawn((sword, paint, ChildOf(skeleton.joint("right hand"))))
                    .id(),
            ]
        })
    }

    /// Gives an entity or a prefab the joints alone.
    pub(crate) fn build_skeleton(&self, world: &mut World, root: Entity) -> Skeleton {
        let mut joints: Vec<Entity> = Vec::new();
        for (name, parent, _) in JOINTS {
            let place = Transform::from_translation(place_of(name) - place_of(parent));
            let parent = ChildOf(index_of(parent).map_or(root, |index| joints[index]));
            let animated = (target(name), AnimatedBy(root));
            joints.push(
                world
                    .spawn((
                        Name::new(name),
                        place,
                        Visibility::default(),
                        animated,
                        parent,
                    ))
                    .id(),
            );
        }
        Skeleton(SkinnedMesh {
            inverse_bindposes: self.inverse_bindposes.clone(),
            joints,
        })
    }
}

/// The joints of one knight.
pub(crate) struct Skeleton(SkinnedMesh);

impl Skeleton {
    pub(crate) fn joint(&self, name: &str) -> Entity {
        self.0.joints[index_of(name).expect("the joint exists")]
    }

    /// What makes a mesh follow them.
    pub(crate) fn skin(&self) -> impl Bundle + use<> {
        (self.0.clone(), DynamicSkinnedMeshBounds)
    }
}
