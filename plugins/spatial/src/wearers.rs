//! The instances whose folded parts differ from their prefab's.
//!
//! They share a figure, and the body of their wardrobe. Each has its own outfit, bends and box.

use alloc::sync::{Arc, Weak};

use bevy_asset::UntypedAssetId;
use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_model::internal::{
    Bend, Channels, Context, Differences, Folding, Motion, Outfit, Wardrobe,
    boxes::{Extent, merge},
};
use bevy_math::bounding::Aabb3d;
use bevy_platform::collections::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::{
    body::{Attire, Body},
    cells::Owner,
    figure::Played,
    outline::Outlines,
};

const MOST_MIXED_COVERS: usize = 256;

/// A wardrobe, with what has been made of it.
struct Known {
    parts: Folding,
    wardrobe: Wardrobe,
    /// It has a leaf for each garment.
    body: Body,
    /// For each motion, the box that each garment keeps to.
    covers: Vec<(Weak<Motion>, Vec<Option<Aabb3d>>)>,
    /// The same for the latest mixed playbacks, by their keys.
    mixed_covers: HashMap<u64, Vec<Option<Aabb3d>>>,
    wearers: usize,
}

struct Wearer {
    wardrobe: u64,
    outfit: SmallVec<[u32; 8]>,
    bends: Box<[Bend]>,
    extent: Extent,
}

#[derive(Default)]
pub(crate) struct Wearers {
    /// No number is used twice, so a wearer may outlast its wardrobe.
    known: HashMap<u64, Known>,
    numbers: HashMap<Folding, u64>,
    made: u64,
    all: HashMap<Owner, Wearer>,
    /// Those whose boxes have to be measured.
    pub(crate) unmeasured: Vec<Owner>,
    scratch: (Vec<u32>, Vec<Bend>),
}

impl Wearers {
    pub(crate) fn dress(
        &mut self,
        (world, outlines): (&World, &Outlines),
        owner: Owner,
        parts: Folding,
        differences: Differences,
    ) -> Option<()> {
        let tools = (world, &*outlines.resolver);
        if !self.numbers.contains_key(&parts) {
            let known = Known {
                wardrobe: Wardrobe::new(tools, &parts, &Context::default(), true)?,
                parts: parts.clone(),
                body: Body::default(),
                covers: Vec::new(),
                mixed_covers: HashMap::new(),
                wearers: 0,
            };
            self.made += 1;
            self.known.insert(self.made, known);
            self.numbers.insert(parts.clone(), self.made);
        }
        let number = self.numbers[&parts];
        let (known, words) = (self.known.get_mut(&number)?, &mut self.scratch.0);
        words.clear();
        known.wardrobe.dress(tools, differences.overrides, words);
        known.wearers += 1;
        let wearer = Wearer {
            wardrobe: number,
            outfit: words[..].into(),
            bends: Box::default(),
            extent: Extent::POINT,
        };
        self.undress(owner);
        self.all.insert(owner, wearer);
        self.bend(world, owner, differences)
    }

    pub(crate) fn bend(
        &mut self,
        world: &World,
        owner: Owner,
        differences: Differences,
    ) -> Option<()> {
        let (wearer, bends) = (self.all.get_mut(&owner)?, &mut self.scratch.1);
        (self.known.get_mut(&wearer.wardrobe)?.wardrobe).admit(world, differences, bends);
        match wearer.bends.len() == bends.len() {
            true => wearer.bends.copy_from_slice(bends),
            false => wearer.bends = bends[..].into(),
        }
        self.unmeasured.push(owner);
        Some(())
    }

    #[inline]
    pub(crate) fn undress(&mut self, owner: Owner) {
        if !self.all.is_empty()
            && let Some(old) = self.all.remove(&owner)
            && let Some(known) = self.known.get_mut(&old.wardrobe)
        {
            known.wardrobe.release(Outfit(&old.outfit));
            known.wearers -= 1;
            if known.wearers == 0 {
                self.numbers.remove(&known.parts);
                self.known.remove(&old.wardrobe);
            }
        }
    }

    /// Forgets the wardrobes that edits of prefabs or assets concern, and adds their prefabs to `outdated`.
    pub(crate) fn follow(
        &mut self,
        is_current: impl Fn(Entity) -> bool,
        assets: &HashSet<UntypedAssetId>,
        outdated: &mut EntityHashSet,
    ) {
        let is_stale = |_: &u64, it: &mut Known| {
            !it.wardrobe.prefabs().all(&is_current) || it.body.using(assets).next().is_some()
        };
        for (_, known) in self.known.extract_if(is_stale) {
            self.numbers.remove(&known.parts);
            outdated.insert(known.parts.nodes()[0]);
        }
    }

    /// Reads the wardrobes that have changed.
    pub(crate) fn refresh(&mut self, world: &World, outlines: &mut Outlines) {
        for known in self
            .known
            .values_mut()
            .filter(|it| it.wardrobe.is_changed())
        {
            known.body = Body::of_wardrobe(world, outlines, &mut known.wardrobe);
            known.covers.clear();
            known.mixed_covers.clear();
        }
    }

    /// Gives a wearer its extent, which holds `own` too.
    pub(crate) fn measure(
        &mut self,
        owner: Owner,
        played: &Played,
        own: Option<Aabb3d>,
    ) -> Option<&Extent> {
        let wearer = self.all.get_mut(&owner)?;
        let (
            Known {
                body,
                covers,
                mixed_covers,
                ..
            },
            outfit,
        ) = (
            self.known.get_mut(&wearer.wardrobe)?,
            Outfit(&wearer.outfit),
        );
        let mut bounds = own;
        let mut add = |more: Option<Aabb3d>| {
            bounds = bounds.into_iter().chain(more).reduce(|a, b| merge(&a, &b))
        };
        if played.is_at_rest() || !body.is_posed() {
            let bends = &wearer.bends;
            add(body.bounds(&|_| Channels::default(), Some(Attire { outfit, bends })));
        } else if let Played::Mixed(key, spans) = played {
            if mixed_covers.len() > MOST_MIXED_COVERS {
                mixed_covers.clear();
            }
            let cover = (mixed_covers.entry(*key)).or_insert_with(|| body.cover_each(None, spans));
            (outfit.worn()).for_each(|it| add(cover[it.garment as usize]));
        } else if let Played::Motions(motions) = played {
            covers.retain(|it| it.0.strong_count() > 0);
            for motion in motions {
                let known = covers
                    .iter()
                    .position(|it| it.0.as_ptr() == Arc::as_ptr(motion));
                let index = known.unwrap_or_else(|| {
                    covers.push((Arc::downgrade(motion), body.cover_each(Some(motion), &[])));
                    covers.len() - 1
                });
                outfit
                    .worn()
                    .for_each(|it| add(covers[index].1[it.garment as usize]));
            }
        }
        wearer.extent = bounds.as_ref().map_or(Extent::POINT, Extent::around);
        Some(&wearer.extent)
    }

    pub(crate) fn extent(&self, owner: Owner) -> Option<&Extent> {
        Some(&self.all.get(&owner)?.extent)
    }

    pub(crate) fn body_of(&self, owner: Owner) -> Option<(&Body, Attire<'_>)> {
        let wearer = self.all.get(&owner)?;
        let (outfit, bends) = (Outfit(&wearer.outfit), &wearer.bends[..]);
        Some((
            &self.known.get(&wearer.wardrobe)?.body,
            Attire { outfit, bends },
        ))
    }
}
