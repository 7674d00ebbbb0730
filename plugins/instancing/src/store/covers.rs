//! The boxes that a shape's posed leaves keep to.
//!
//! Going through a motion's keys takes a while, and a character comes to play dozens. So each is
//! measured once, for as long as the rig and its meshes stay the same.

use bevy_lineage_model::internal::{Bone, BoneBox, Channels, Cover, Rig, TrackId};

use crate::{baking::Bakery, model::repertoire::Repertoire};

#[derive(Default)]
pub(super) struct Covers {
    /// What has been measured.
    bones: Vec<Bone>,
    boxes: Vec<Vec<BoneBox>>,
    /// The id of each motion, with a cover for each of `boxes`.
    of_motions: Vec<(u64, Vec<Cover>)>,
}

impl Covers {
    pub(super) const NONE: Self = Self {
        bones: Vec::new(),
        boxes: Vec::new(),
        of_motions: Vec::new(),
    };

    /// One for each of `boxes`.
    pub(super) fn of(
        &mut self,
        rig: &Rig,
        boxes: Vec<Vec<BoneBox>>,
        (repertoire, bakery): (&Repertoire, &Bakery),
    ) -> Vec<Cover> {
        if self.bones != rig.bones || self.boxes != boxes {
            (self.bones, self.boxes) = (rig.bones.clone(), boxes);
            self.of_motions.clear();
        }
        self.of_motions.retain(|it| bakery.get(it.0).is_some());
        for id in repertoire.motions() {
            if let Some(baked) = bakery.get(id)
                && self.of_motions.iter().all(|it| it.0 != id)
            {
                let poses = (0..=baked.steps()).map(|key| move |track| baked.sample(track, key));
                self.of_motions
                    .push((id, rig.cover(&self.boxes, poses, &[])));
            }
        }
        let no_poses = core::iter::empty::<fn(TrackId) -> Channels>();
        let mut all = rig.cover(&self.boxes, no_poses, &repertoire.spans);
        for (index, more) in self
            .of_motions
            .iter()
            .flat_map(|it| it.1.iter().enumerate())
        {
            all[index] = all[index].with(more);
        }
        all
    }
}
