//! All that the instances of one prefab show, when they differ from it and from each other.
//!
//! A model for each combination of overrides would be one for each instance. So these instances
//! share a *wardrobe*, which has a *garment* for each look that any part has in any of them. The
//! first garments are the *defaults*, which the prefab's parts have. An instance is then an
//! [`Outfit`], which tells how it differs from the defaults, and some [`Bend`]s, which move its parts.

mod outfit;

use core::{any::TypeId, ops::Range};

use bevy_camera::visibility::Visibility;
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::Registry;
use bevy_platform::collections::HashMap;
use bevy_transform::components::Transform;
use smallvec::SmallVec;

use crate::{
    facts::{Facts, MOST_LISTED},
    finding::{Differences, Reader},
    look::{Resolver, Subject},
    offsets::PartPath,
    overrides::{Attachment, Override, Overrides},
    part_key::PartKey,
    part_list::PartList,
    parts::{Context, Folding, Part, Placement, Shown},
    pose::{Bend, BendKind, Poses},
    rig::{Leeway, Motive, Rig},
    style::{Glow, InstanceData, Styling, Tint},
};
pub use outfit::{Outfit, Worn};

/// Whether an entity with some differences from a prefab is shown through a wardrobe.
pub fn is_dressed(world: &World, prefab: Entity, differences: Differences) -> bool {
    !differences.is_empty() && Facts::of(world, prefab).is_small
}

/// One look of one part. Its place and its styling are no part of that.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Garment {
    part: usize,
    own: Overrides,
    context: Context,
}

/// What a part hands to those below it, in an instance where that is not as in the prefab.
#[derive(Clone)]
enum Handed {
    Other(Context, Styling),
    /// They are left out.
    Nothing,
}

/// What some overrides make of one part.
#[derive(Clone)]
struct Fitting {
    /// What it hands down, unless that is as in the prefab.
    handed: Option<Handed>,
    /// Whether it goes without its default garment.
    is_changed: bool,
    /// What it wears instead, with a styling if that is not the prefab's.
    worn: Option<(Garment, Option<Styling>)>,
}

const MOST_FITTINGS: usize = 512;

pub struct Wardrobe {
    parts: Folding,
    context: Context,
    /// Whether hidden parts have garments too, as a ray may ask for those.
    has_hidden: bool,
    list: PartList,
    /// The listed parts that are the prefab's. The attachments come after them.
    own_parts: usize,
    /// By the holder and the prefab.
    attachments: HashMap<(usize, Entity), Range<usize>>,
    /// For each listed part: whether it has a mesh or a sprite.
    shows: Vec<bool>,
    /// For each of the prefab's parts: its default garment, if it has one.
    defaults: Vec<Option<u32>>,
    default_count: u32,
    garments: Registry<Garment, ()>,
    /// For each of the prefab's parts: `Some` once an instance has bent it.
    leeway: Vec<Option<Leeway>>,
    /// Those of the latest parts that had one override at most, since a crowd has the same few.
    fittings: HashMap<(usize, Option<Override>), Fitting>,
    by_key: HashMap<PartKey, Option<usize>>,
    by_path: SmallVec<[(PartPath, Option<usize>); 4]>,
    /// Whether a garment has come or gone, or a part may move further, since it was last read.
    is_changed: bool,
}

impl Wardrobe {
    /// `None` if the prefab has too many parts.
    pub fn new(
        tools: (&World, &Resolver),
        parts: &Folding,
        context: &Context,
        has_hidden: bool,
    ) -> Option<Self> {
        let (top, _) = parts.top(context)?;
        let list = PartList::of(tools, top, MOST_LISTED, |_, _, _| true)?;
        let mut wardrobe = Self {
            parts: parts.clone(),
            context: context.clone(),
            has_hidden,
            own_parts: list.0.len(),
            attachments: HashMap::new(),
            shows: Vec::new(),
            defaults: Vec::new(),
            default_count: 0,
            garments: Registry::default(),
            leeway: vec![None; list.0.len()],
            fittings: HashMap::new(),
            by_key: HashMap::new(),
            by_path: SmallVec::new(),
            is_changed: true,
            list,
        };
        wardrobe.note_shown(tools);
        for (part, listed) in wardrobe.list.0.iter().enumerate() {
            // The first garment is always the root's, whatever shows that.
            let has_one =
                part == 0 || wardrobe.is_worn(wardrobe.shows[part], &listed.state.context);
            let garment = Garment {
                part,
                own: Overrides::default(),
                context: listed.state.context.clone(),
            };
            let default = has_one.then(|| wardrobe.garments.acquire(&garment, || ()));
            wardrobe.defaults.push(default);
        }
        wardrobe.default_count = wardrobe.garments.len() as u32;
        Some(wardrobe)
    }

    fn note_shown(&mut self, (world, resolver): (&World, &Resolver)) {
        let new = self.list.0[self.shows.len()..].iter();
        (self.shows).extend(
            new.map(|it| {
                it.state.is_carried && Subject::any_part(world, it.node).may_show(resolver)
            }),
        );
    }

    fn is_worn(&self, shows: bool, context: &Context) -> bool {
        shows && (self.has_hidden || context.shown != Shown::Never)
    }

    /// The prefabs whose edits concern it.
    pub fn prefabs(&self) -> impl Iterator<Item = Entity> {
        (self.parts.nodes().iter().copied()).chain(self.attachments.keys().map(|it| it.1))
    }

    /// Follows an edit of those. Returns `false` if no outfit holds any more, and then it is of no use.
    pub fn follow_edit(&mut self, tools: (&World, &Resolver)) -> bool {
        let Some(mut new) = Self::new(tools, &self.parts, &self.context, self.has_hidden) else {
            return false;
        };
        let mut attachments = Vec::from_iter(&self.attachments);
        attachments.sort_unstable_by_key(|it| (it.1.start, it.1.end));
        for (&(holder, prefab), _) in attachments {
            if holder >= new.own_parts {
                return false;
            }
            new.attachment(tools, holder, prefab);
        }
        let is_alike = self.shows == new.shows
            && (self.list.0.iter().zip(&new.list.0)).all(|(old, new)| {
                (old.node, old.origin, old.parent, old.is_attachment) == (new.node, new.origin, new.parent, new.is_attachment)
                    && old.state == new.state
            })
            // A part may have been renamed.
            && (self.by_path.iter()).all(|&(path, part)| new.find_path(tools.0, path) == part);
        (self.list, self.is_changed) = (new.list, true);
        self.fittings.clear();
        is_alike
    }

    pub fn default_count(&self) -> u32 {
        self.default_count
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// What `leaf` makes of each garment, by its number, and the rig that moves them.
    pub fn read<L>(
        &mut self,
        world: &World,
        mut leaf: impl FnMut(Part) -> Option<L>,
    ) -> (Vec<Option<L>>, Option<Rig>) {
        self.is_changed = false;
        let (is_member, is_played) = match self.parts {
            Folding::Carried { is_played, .. } => (false, is_played),
            Folding::Member { is_played, .. } => (true, is_played),
            Folding::Siblings(_) => (false, false),
        };
        let poses = world.get_resource::<Poses>().filter(|_| is_played);
        let mut motives = vec![Motive::default(); self.list.0.len()];
        for ((motive, listed), &leeway) in motives.iter_mut().zip(&self.list.0).zip(&self.leeway) {
            (motive.track, motive.leeway) = (
                poses.and_then(|it| it.tracks.get(&listed.node).copied()),
                leeway,
            );
        }
        for (_, garment) in self.garments.iter() {
            motives[garment.key.part].is_shown = garment.key.part > 0 || is_member;
        }
        let (rig, fixings) = Rig::of(world, &self.list, &motives, is_played);
        let leaves = (0..self.garments.id_limit() as u32).map(|number| {
            let Garment { part, own, context } = &self.garments.get(number)?.key;
            let (listed, (offset, bond)) = (&self.list.0[*part], fixings[*part]);
            let (node, styling) = (listed.node, listed.state.styling);
            let placement = Placement { offset, styling };
            motives[*part].is_shown.then(|| {
                leaf(Part {
                    node,
                    own,
                    placement,
                    bond,
                    context,
                })
            })?
        });
        (leaves.collect(), rig)
    }

    fn find_key(&mut self, key: &PartKey) -> Option<usize> {
        (self.by_key.get(key).copied()).unwrap_or_else(|| {
            *self
                .by_key
                .entry(key.clone())
                .or_insert(self.list.follow(key.origins()))
        })
    }

    fn find_path(&self, world: &World, path: PartPath) -> Option<usize> {
        let trail = world.trail(self.parts.nodes()[0], path.text())?;
        self.list.follow(&trail.origins).filter(|&it| it > 0)
    }

    fn attachment(
        &mut self,
        tools: (&World, &Resolver),
        holder: usize,
        prefab: Entity,
    ) -> Range<usize> {
        (self.attachments.get(&(holder, prefab)).cloned()).unwrap_or_else(|| {
            let parts = self.list.attach(tools, holder, prefab, MOST_LISTED);
            self.note_shown(tools);
            self.attachments.insert((holder, prefab), parts.clone());
            parts
        })
    }

    /// Adds the words of the outfit for some overrides. Its garments last until it is released.
    pub fn dress(
        &mut self,
        tools: (&World, &Resolver),
        overrides: &[Override],
        words: &mut Vec<u32>,
    ) {
        let everywhere = &overrides[..overrides.partition_point(|it| it.part().is_none())];
        let (mut own, mut attached) = (SmallVec::<[_; 16]>::new(), SmallVec::<[_; 4]>::new());
        for entry in &overrides[everywhere.len()..] {
            match entry
                .part()
                .and_then(|it| self.find_key(it))
                .filter(|&it| self.list.0[it].state.is_carried)
            {
                Some(part) if entry.get::<Attachment>().is_some() => {
                    attached.push((part, entry.attached_prefab()))
                }
                Some(part @ 1..) if entry.get::<Transform>().is_none() => own.push((part, entry)),
                _ => {}
            }
        }
        own.sort_by_key(|it| it.0);
        let mut dressing = Dressing::default();
        let mut parts: SmallVec<[_; 4]> = SmallVec::from_elem(1..self.own_parts, 1);
        for &(holder, prefab) in &attached {
            parts.extend(prefab.map(|it| self.attachment(tools, holder, it)));
        }
        dressing.handed_by.resize(self.list.0.len(), 0);
        let mut own = own.into_iter().peekable();
        for part in parts.into_iter().flatten() {
            let (listed, is_own) = (&self.list.0[part], part < self.own_parts);
            let mut values: SmallVec<[Override; 2]> =
                everywhere.iter().filter(|_| is_own).cloned().collect();
            values.extend(core::iter::from_fn(|| {
                Some(own.next_if(|it| it.0 == part)?.1.clone())
            }));
            let is_displaced =
                is_own && listed.is_attachment && attached.iter().any(|it| it.0 == listed.parent);
            let above = dressing.handed_by[listed.parent].checked_sub(1);
            if !listed.state.is_carried
                || (is_own && values.is_empty() && above.is_none() && !is_displaced)
            {
                continue;
            }
            let above = if is_displaced {
                Some(Handed::Nothing)
            } else {
                above.map(|it| dressing.handed[it as usize].clone())
            };
            let Fitting {
                handed,
                is_changed,
                worn,
            } = self.fitting(tools, (part, &values), above);
            let default = self.defaults.get(part).copied().flatten();
            dressing.left_off.extend(default.filter(|_| is_changed));
            if let Some((garment, styling)) = worn {
                let count = self.garments.len();
                dressing
                    .extras
                    .push((self.garments.acquire(&garment, || ()), styling));
                self.is_changed |= self.garments.len() > count;
            }
            if let Some(handed) = handed {
                dressing.handed.push(handed);
                dressing.handed_by[part] = dressing.handed.len() as u32;
            }
        }
        outfit::write(
            words,
            self.default_count,
            &dressing.left_off,
            &dressing.extras,
        );
    }

    fn fitting(
        &mut self,
        tools: (&World, &Resolver),
        (part, values): (usize, &[Override]),
        above: Option<Handed>,
    ) -> Fitting {
        // An override that makes a garment may hold an asset, which would then never be freed.
        if above.is_some() || values.len() > 1 || values.iter().any(makes_garment) {
            return self.fit(tools, (part, values), above);
        }
        let key = (part, values.first().cloned());
        self.fittings.get(&key).cloned().unwrap_or_else(|| {
            if self.fittings.len() == MOST_FITTINGS {
                self.fittings.clear();
            }
            let new = self.fit(tools, (part, values), None);
            self.fittings.entry(key).or_insert(new).clone()
        })
    }

    fn fit(
        &self,
        (world, resolver): (&World, &Resolver),
        (part, values): (usize, &[Override]),
        above: Option<Handed>,
    ) -> Fitting {
        let listed = &self.list.0[part];
        let (usual, parent) = (&listed.state, &self.list.0[listed.parent].state);
        let (context, styling) = match &above {
            Some(Handed::Nothing) => {
                return Fitting {
                    handed: above,
                    is_changed: true,
                    worn: None,
                };
            }
            Some(Handed::Other(context, styling)) => (context, *styling),
            None => (&parent.below, parent.styling),
        };
        let subject = Subject::any_part(world, listed.node).with(values);
        let own_styling = subject.styling();
        let ((context, below), styling) = (
            context.enter(resolver, &subject, own_styling),
            own_styling.below(styling),
        );
        let is_restyled = styling != usual.styling;
        let handed = (is_restyled || below != usual.below).then_some(Handed::Other(below, styling));

        let own: Overrides = values
            .iter()
            .filter(|it| makes_garment(it))
            .cloned()
            .collect();
        let is_worn = self.is_worn(
            self.shows[part] || (!own.is_empty() && subject.may_show(resolver)),
            &context,
        );
        let has_default = self.defaults.get(part).is_some_and(Option::is_some);
        let is_changed = !has_default || !own.is_empty() || is_restyled || context != usual.context;
        let worn = (
            Garment { part, own, context },
            is_restyled.then_some(styling),
        );
        Fitting {
            handed,
            is_changed,
            worn: (is_changed && is_worn).then_some(worn),
        }
    }

    pub fn release(&mut self, outfit: Outfit) {
        for worn in outfit.extras() {
            self.is_changed |= self.garments.release(worn.garment).is_some();
        }
    }

    /// Makes `bends` those of an instance, and has the rig allow for them when it is next read.
    pub fn admit(&mut self, world: &World, differences: Differences, bends: &mut Vec<Bend>) {
        for entry in differences
            .overrides
            .iter()
            .filter(|it| it.get::<Transform>().is_some())
        {
            entry.part().map(|key| self.find_key(key));
        }
        for (path, _) in differences.offsets.iter().flat_map(|it| it.entries()) {
            if self.by_path.iter().all(|it| it.0 != path) {
                self.by_path.push((path, self.find_path(world, path)));
            }
        }
        self.bends(differences, bends);
        for bend in bends {
            let leeway = &mut self.leeway[bend.part as usize];
            self.is_changed |= leeway.is_none()
                | leeway
                    .get_or_insert_default()
                    .admit(bend.kind, &bend.transform);
        }
    }

    /// Makes `bends` those of an instance that has been admitted, in order.
    pub fn bends(&self, differences: Differences, bends: &mut Vec<Bend>) {
        bends.clear();
        let mut add = |part: usize, kind, transform| {
            let part = part as u32;
            bends.push(Bend {
                part,
                kind,
                transform,
            });
        };
        for entry in differences.overrides {
            match (entry.get::<Transform>(), entry.part()) {
                (Some(&place), None) => {
                    (1..self.own_parts).for_each(|it| add(it, BendKind::Rest, place))
                }
                (Some(&place), Some(key)) => {
                    self.by_key
                        .get(key)
                        .into_iter()
                        .flatten()
                        .for_each(|&it| add(it, BendKind::Rest, place));
                }
                (None, _) => {}
            }
        }
        for handed in differences.handed {
            self.list
                .follow(&handed.origins)
                .into_iter()
                .for_each(|it| add(it, handed.kind, handed.transform));
        }
        for (path, offset) in differences.offsets.iter().flat_map(|it| it.entries()) {
            let part = self
                .by_path
                .iter()
                .find(|it| it.0 == path)
                .and_then(|it| it.1);
            part.into_iter()
                .for_each(|it| add(it, BendKind::Offset, offset));
        }
        bends.sort_by_key(|it| (it.part, it.kind));
    }
}

/// An outfit that is being put together.
#[derive(Default)]
struct Dressing {
    handed: SmallVec<[Handed; 12]>,
    /// By part: one more than its place in `handed`, or zero.
    handed_by: SmallVec<[u32; 128]>,
    left_off: SmallVec<[u32; 16]>,
    extras: SmallVec<[(u32, Option<Styling>); 4]>,
}

/// Whether parts that differ in an override need a garment each.
fn makes_garment(entry: &Override) -> bool {
    let elsewhere = [
        TypeId::of::<Transform>(),
        TypeId::of::<Visibility>(),
        TypeId::of::<Tint>(),
        TypeId::of::<Glow>(),
        TypeId::of::<InstanceData>(),
    ];
    !elsewhere.contains(&entry.value_type())
}
