//! A skinned character of 24 joints with a sword, and three clips for it. It faces along +z.

mod clips;

use bevy::{
    animation::{AnimatedBy, AnimationTargetId},
    camera::visibility::DynamicSkinnedMeshBounds,
    mesh::{
        VertexAttributeValues,
        skinning::{SkinnedMesh, SkinnedMeshInverseBindposes},
    },
    prelude::*,
};

use crate::shape::Shape;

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
            body: world.add_asset(body()),
            sword: world.add_asset(sword()),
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
            let mut joints: Vec<Entity> = Vec::new();
            for (name, parent, _) in JOINTS {
                let place = Transform::from_translation(place_of(name) - place_of(parent));
                let parent = ChildOf(index_of(parent).map_or(id, |index| joints[index]));
                let animated = (target(name), AnimatedBy(id));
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
            let hand = ChildOf(index_of("right hand").map_or(id, |index| joints[index]));
            let skin = SkinnedMesh {
                inverse_bindposes: self.inverse_bindposes.clone(),
                joints,
            };
            let paint = MeshMaterial3d(self.paint.clone());
            let body = (
                Name::new("body"),
                Mesh3d(self.body.clone()),
                skin,
                DynamicSkinnedMeshBounds,
            );
            let sword = (
                Name::new("sword"),
                Mesh3d(self.sword.clone()),
                Transform::from_xyz(0.0, -0.05, 0.0),
            );
            [
                world.spawn((body, paint.clone(), ChildOf(id))).id(),
                world.spawn((sword, paint, hand)).id(),
            ]
        })
    }
}

/// A mesh whose pieces each follow a joint, and bend towards its parent at their near end.
#[derive(Default)]
struct Armour {
    shape: Shape,
    joints: Vec<[u16; 4]>,
    weights: Vec<Vec4>,
}

impl Armour {
    fn add(&mut self, joint: &str, piece: impl Into<Mesh>, middle: [f32; 3], shade: f32) {
        let piece = piece
            .into()
            .translated_by(place_of(joint) + Vec3::from(middle));
        let own = index_of(joint).expect("the joint exists");
        let parent = index_of(JOINTS[own].1).unwrap_or(own);
        let points = piece
            .attribute(Mesh::ATTRIBUTE_POSITION)
            .and_then(|it| it.as_float3());
        for &point in points.unwrap_or_default() {
            let shared = (0.5 - place_of(joint).distance(point.into()) * 3.0).max(0.0);
            self.joints.push([own as u16, parent as u16, 0, 0]);
            self.weights.push(Vec4::new(1.0 - shared, shared, 0.0, 0.0));
        }
        self.shape
            .add(piece, Transform::IDENTITY, Color::srgb(shade, shade, shade));
    }
}

fn body() -> Mesh {
    let limb = |radius, length| {
        Capsule3d::new(radius, length)
            .mesh()
            .longitudes(7)
            .latitudes(4)
            .build()
    };
    let mut armour = Armour::default();
    armour.add(
        "hips",
        ConicalFrustum {
            radius_top: 0.17,
            radius_bottom: 0.24,
            height: 0.3,
        }
        .mesh()
        .resolution(8),
        [0.0, -0.05, 0.0],
        1.0,
    );
    armour.add(
        "spine",
        Cylinder::new(0.175, 0.1).mesh().resolution(8),
        [0.0, 0.03, 0.0],
        0.25,
    );
    armour.add(
        "chest",
        limb(0.2, 0.08).scaled_by(Vec3::new(1.15, 1.0, 0.85)),
        [0.0, 0.02, 0.0],
        1.0,
    );
    armour.add("head", limb(0.125, 0.07), [0.0, 0.1, 0.0], 0.7);
    armour.add(
        "head",
        Cuboid::new(0.19, 0.035, 0.06),
        [0.0, 0.11, 0.1],
        0.05,
    );
    armour.add(
        "plume",
        Cuboid::new(0.04, 0.13, 0.26),
        [0.0, 0.04, -0.03],
        1.0,
    );
    armour.add(
        "cape",
        Cuboid::new(0.42, 0.46, 0.03),
        [0.0, -0.22, -0.02],
        0.85,
    );
    armour.add(
        "hem",
        Cuboid::new(0.48, 0.42, 0.03),
        [0.0, -0.2, -0.02],
        0.85,
    );
    armour.add(
        "left forearm",
        Mesh::from(Cylinder::new(0.27, 0.04).mesh().resolution(10))
            .rotated_by(Quat::from_rotation_z(1.57)),
        [0.09, -0.14, 0.0],
        0.95,
    );
    for side in ["left", "right"] {
        let mut add = |joint: &str, piece: Mesh, middle, shade| {
            armour.add(&format!("{side} {joint}"), piece, middle, shade)
        };
        add("arm", limb(0.075, 0.2), [0.0, -0.11, 0.0], 0.7);
        add("forearm", limb(0.06, 0.17), [0.0, -0.12, 0.0], 0.45);
        add(
            "hand",
            Cuboid::from_length(0.1).into(),
            [0.0, -0.04, 0.0],
            0.2,
        );
        add("thigh", limb(0.09, 0.3), [0.0, -0.21, 0.0], 0.35);
        add("shin", limb(0.075, 0.3), [0.0, -0.21, 0.0], 0.55);
        add(
            "foot",
            Cuboid::new(0.13, 0.1, 0.2).into(),
            [0.0, -0.04, 0.03],
            0.2,
        );
        add(
            "toe",
            Cuboid::new(0.12, 0.07, 0.1).into(),
            [0.0, 0.0, 0.04],
            0.2,
        );
    }
    (armour
        .shape
        .finish()
        .with_removed_attribute(Mesh::ATTRIBUTE_UV_0))
    .with_inserted_attribute(
        Mesh::ATTRIBUTE_JOINT_INDEX,
        VertexAttributeValues::Uint16x4(armour.joints),
    )
    .with_inserted_attribute(Mesh::ATTRIBUTE_JOINT_WEIGHT, armour.weights)
    .with_generated_skinned_mesh_bounds()
    .expect("the mesh has joints and weights")
}

fn sword() -> Mesh {
    Shape::default()
        .block(
            [0.0, -0.03, 0.5],
            [0.02, 0.06, 0.8],
            Color::linear_rgb(1.6, 1.6, 1.6),
        )
        .block(
            [0.0, -0.11, 0.09],
            [0.04, 0.22, 0.03],
            Color::srgb(0.3, 0.3, 0.3),
        )
        .finish()
}
