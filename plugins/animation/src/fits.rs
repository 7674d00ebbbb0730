//! Whether a clip suits a prefab, which is worked out and said once for each pair.

use bevy_animation::AnimationClip;
use bevy_asset::Handle;
use bevy_ecs::prelude::*;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_model::internal::{Poses, has_flat_look};
use bevy_lineage_prefab::internal::parts_of;
use bevy_platform::collections::{HashMap, HashSet};
use tracing::{error, info};

use crate::clips::{Clip, describe};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Fit {
    Suits,
    TargetsNothing,
    /// It moves something that has no pose on the GPU.
    NeedsEntities,
}

#[derive(Default)]
pub(crate) struct Fits {
    /// By the prefab and the id of the motion.
    known: HashMap<(Entity, u64), Fit>,
    said: HashSet<(Entity, u64, Fit)>,
}

impl Fits {
    /// For when prefabs have been edited.
    pub(crate) fn forget(&mut self, world: &World) {
        self.known.clear();
        (self.said).retain(|&(prefab, ..)| world.entities().contains_spawned(prefab));
    }

    pub(crate) fn of(
        &mut self,
        world: &World,
        prefab: Entity,
        (handle, clip): (&Handle<AnimationClip>, &Clip),
    ) -> Fit {
        *self
            .known
            .entry((prefab, clip.motion.id))
            .or_insert_with(|| {
                let fit = judge(world, prefab, clip);
                if fit != Fit::Suits && self.said.insert((prefab, clip.motion.id, fit)) {
                    say(fit, &world.path(prefab), &describe(handle));
                }
                fit
            })
    }
}

fn say(fit: Fit, prefab: &str, clip: &str) {
    if fit == Fit::TargetsNothing {
        error!(
            "An instance of {prefab} keeps its rest pose, because {clip} targets none of its parts. \
             Use a clip from a file whose nodes have the same names, or give the parts the \
             `AnimationTargetId`s that the clip has."
        );
    } else {
        info!(
            "An instance of {prefab} is unfolded to play {clip}, which animates morph targets, other \
             properties than transforms, or 2D parts. Only entities can follow those, so the members \
             of a swarm do not."
        );
    }
}

fn judge(world: &World, prefab: Entity, clip: &Clip) -> Fit {
    let tracks = &world.resource::<Poses>().tracks;
    let mut unvisited: Vec<_> = parts_of(world, prefab).map(|part| (part, false)).collect();
    let (mut met, mut fit) = (HashSet::new(), Fit::TargetsNothing);
    while let Some((part, is_below_target)) = unvisited.pop() {
        let moves = is_below_target || tracks.get(&part).is_some_and(|&it| clip.motion.moves(it));
        if moves && (clip.has_other_curves || has_flat_look(world, part)) {
            return Fit::NeedsEntities;
        }
        if moves {
            fit = Fit::Suits;
        }
        if met.insert((part, moves)) {
            unvisited.extend(parts_of(world, part).map(|below| (below, moves)));
        }
    }
    fit
}
