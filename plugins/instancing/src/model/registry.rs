//! The models that are in use, kept up to date with their prefabs.

mod dressing;
#[cfg(feature = "simplifier")]
mod merging;

use core::ops::{ControlFlow, Index};

use bevy_ecs::prelude::*;
use bevy_lineage_model::internal::{
    Bend, Folding, Piece, Placement, Playback, PrefabEdits, Resolver, Rig,
};
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::{Entry, Registry};
use bevy_platform::collections::HashSet;

use super::{
    Amounts, Leaf, Model, ModelId, ModelKey, Nested, outfits::Outfits, read::Reader,
    repertoire::Repertoire,
};
use crate::batch::groups::{DrawGroupId, DrawGroups};
use dressing::Dressed;

#[derive(Default)]
struct Known {
    model: Model,
    dressed: Option<Box<Dressed>>,
    /// The draw groups and the models that it was made from, which last for as long as it does.
    groups: Vec<DrawGroupId>,
    sources: Vec<ModelId>,
    repertoire: Repertoire,
    /// The entities that show it.
    members: usize,
    /// The swarms and the models that use it.
    users: usize,
    is_current: bool,
    /// Whether it is in [`Models::changed`].
    is_changed: bool,
    is_extracted: bool,
}

#[derive(Default)]
pub(crate) struct Models {
    all: Registry<ModelKey, Known>,
    maybe_unused: Vec<ModelId>,
    /// The models that have been built or have ended since the last extraction.
    changed: Vec<ModelId>,
    edits: PrefabEdits,
    pub(crate) outfits: Outfits,
    /// The entities whose outfits are new, and have no bends yet.
    pub(crate) unbent: Vec<Entity>,
    /// Whether the render world has begun anew, and so has to get all bends again.
    pub(crate) has_lost_bends: bool,
    has_changed_wardrobe: bool,
    scratch: (Vec<u32>, Vec<Bend>),
}

/// What a model is put together from.
enum Ingredient {
    Leaf(Leaf),
    Model(Placement, ModelId),
}

impl Index<ModelId> for Models {
    type Output = Model;

    fn index(&self, id: ModelId) -> &Model {
        &self.all[id].value.model
    }
}

impl Models {
    /// Finds or builds the model of a key. It ends in this frame unless it gets a member or a user.
    pub(crate) fn find(
        &mut self,
        world: &mut World,
        resolver: &Resolver,
        groups: &mut DrawGroups,
        key: &ModelKey,
    ) -> ModelId {
        let id = self.id_of(key, groups);
        let mut reader = Reader {
            world,
            resolver,
            groups,
        };
        self.build(id, &mut reader);
        id
    }

    fn id_of(&mut self, key: &ModelKey, groups: &mut DrawGroups) -> ModelId {
        self.all.find(key).unwrap_or_else(|| {
            if let Some(own) = key.own {
                groups.add_user(own);
            }
            let id = self.all.acquire(key, Known::default);
            self.maybe_unused.push(id);
            id
        })
    }

    /// Brings a model up to date, after those that it is made from.
    fn build(&mut self, id: ModelId, reader: &mut Reader) {
        if self.all[id].value.is_current {
            return;
        }
        let mut stack: Vec<(ModelId, Option<(Vec<Ingredient>, Option<Rig>)>)> = vec![(id, None)];
        while let Some((id, pieces)) = stack.pop() {
            if let Some((pieces, rig)) = pieces {
                self.assemble(id, pieces, rig, reader.groups);
            } else if !core::mem::replace(&mut self.all[id].value.is_current, true) {
                let mut sources = Vec::new();
                let key = self.all[id].key.clone();
                let dressed = &mut self.all[id].value.dressed;
                if key.is_dressed && dressed.is_none() {
                    *dressed = Some(Box::new(Dressed::new(
                        (reader.world, reader.resolver),
                        &key,
                        0,
                    )));
                }
                let (read, rig) = match dressed.as_mut().and_then(|it| it.wardrobe.as_mut()) {
                    Some(wardrobe) => reader.read_wardrobe(&key, wardrobe),
                    None => reader.read(&key),
                };
                let with_id = |piece| match piece {
                    Piece::Leaf(leaf) => Ingredient::Leaf(leaf),
                    Piece::Below(placement, parts, context) => {
                        let key = ModelKey {
                            parts,
                            context,
                            own: None,
                            is_dressed: false,
                        };
                        let source = self.id_of(&key, reader.groups);
                        sources.push((source, None));
                        Ingredient::Model(placement, source)
                    }
                };
                let pieces = read.into_iter().map(with_id).collect();
                stack.push((id, Some((pieces, rig))));
                stack.append(&mut sources);
            }
        }
    }

    fn assemble(
        &mut self,
        id: ModelId,
        pieces: Vec<Ingredient>,
        rig: Option<Rig>,
        groups: &mut DrawGroups,
    ) {
        let (mut model, mut own_groups, mut sources) = (Model::default(), Vec::new(), Vec::new());
        model.rig = rig;
        model.is_dressed =
            (self.all[id].value.dressed.as_ref()).is_some_and(|it| it.wardrobe.is_some());
        for piece in pieces {
            match piece {
                Ingredient::Leaf(leaf) => {
                    let falls_back = leaf.group.map(|group| groups.fallback(group).is_some());
                    model.amounts.add(Amounts {
                        all: 1,
                        drawn: u64::from(falls_back == Some(false)),
                        fallen_back: u64::from(falls_back == Some(true)),
                        flat: u64::from(leaf.is_flat),
                    });
                    model.has_tints |= leaf.styling.tint.is_some();
                    own_groups.extend(leaf.group);
                    model.leaves.push(leaf);
                }
                Ingredient::Model(placement, source) => {
                    let below = &self[source];
                    model.amounts.add(below.amounts);
                    model.height = model.height.max(below.height + 1);
                    model.has_tints |= below.has_tints || placement.styling.tint.is_some();
                    if below.is_small() {
                        (model.leaves)
                            .extend(below.leaves.iter().map(|leaf| leaf.below(&placement)));
                    } else {
                        model.nested.push(Nested {
                            placement,
                            model: source,
                        });
                    }
                    sources.push(source);
                }
            }
        }
        for ids in [&mut own_groups, &mut sources] {
            ids.sort_unstable();
            ids.dedup();
        }
        own_groups.iter().for_each(|&group| groups.add_user(group));
        sources.iter().for_each(|&source| self.add_user(source));
        note_successions(&self[id], &model, groups);
        self.let_go(id, groups);
        let known = &mut self.all[id].value;
        (known.model, known.groups, known.sources) = (model, own_groups, sources);
        self.mark_changed(id);
    }

    fn let_go(&mut self, id: ModelId, groups: &mut DrawGroups) {
        let known = &mut self.all[id].value;
        let merged = core::mem::take(&mut known.model.merging)
            .groups
            .into_iter()
            .map(|it| it.0);
        for group in core::mem::take(&mut known.groups).into_iter().chain(merged) {
            groups.remove_user(group);
        }
        for source in core::mem::take(&mut known.sources) {
            self.remove_user(source);
        }
    }

    /// Builds again the models whose prefabs have been edited, and those with one of the `rejudged`
    /// draw groups. Returns, in order, those whose members must be assigned again.
    pub(crate) fn refresh(
        &mut self,
        world: &mut World,
        resolver: &Resolver,
        groups: &mut DrawGroups,
        rejudged: &[DrawGroupId],
    ) -> Vec<ModelId> {
        if self.all.len() == 0 {
            self.edits.skip(world);
        }
        let edited = self.edits.read(world);
        let has_changed_wardrobe = core::mem::take(&mut self.has_changed_wardrobe);
        if edited.is_empty() && rejudged.is_empty() && !has_changed_wardrobe {
            return Vec::new();
        }
        let mut redressed = Vec::new();
        for id in self
            .all
            .iter()
            .map(|(id, _)| id)
            .filter(|_| !edited.is_empty())
            .collect::<Vec<_>>()
        {
            let Entry { key, value, .. } = &mut self.all[id];
            if let Some(dressed) = &mut value.dressed
                && (dressed
                    .wardrobe
                    .iter()
                    .flat_map(|it| it.prefabs())
                    .chain([key.parts.nodes()[0]]))
                .any(|it| edited.contains(&it))
                && dressed.follow_edit((world, resolver), key)
            {
                redressed.push(id);
            }
        }
        let is_rejudged = |group: &DrawGroupId| rejudged.binary_search(group).is_ok();
        let stale = self.with_users(|key, known| {
            let prefabs = key.parts.nodes().iter().copied();
            prefabs
                .chain(key.context.attached_prefabs())
                .any(|node| edited.contains(&node))
                || known
                    .dressed
                    .iter()
                    .flat_map(|it| &it.wardrobe)
                    .any(|it| it.is_changed())
                || known.groups.iter().chain(&key.own).any(is_rejudged)
        });
        let needs = |model: &Model| (model.amounts.drawn > 0, model.amounts.fallen_back > 0);
        let before: Vec<_> = stale.iter().map(|&id| (id, needs(&self[id]))).collect();
        for &id in &stale {
            self.all[id].value.is_current = false;
        }
        let mut reader = Reader {
            world,
            resolver,
            groups,
        };
        for id in stale {
            self.build(id, &mut reader);
        }
        let has_turned = |&(id, needed): &(ModelId, _)| {
            let entry = &self.all[id];
            entry.value.members > 0
                && (needed != needs(&entry.value.model) || entry.key.own.iter().any(is_rejudged))
        };
        let mut turned: Vec<ModelId> = (before.into_iter().filter(has_turned))
            .map(|(id, _)| id)
            .collect();
        turned.extend(redressed);
        turned.sort_unstable();
        turned
    }

    /// The models that `is_picked` picks and all that are made from them, the lowest first.
    fn with_users(&self, is_picked: impl Fn(&ModelKey, &Known) -> bool) -> Vec<ModelId> {
        let mut ids: Vec<ModelId> = self.all.iter().map(|(id, _)| id).collect();
        ids.sort_by_key(|&id| self[id].height);
        let mut picked = vec![false; self.all.id_limit()];
        ids.retain(|&id| {
            let (key, known) = (&self.all[id].key, &self.all[id].value);
            picked[id as usize] = is_picked(key, known)
                || (known.sources.iter()).any(|&source| picked[source as usize]);
            picked[id as usize]
        });
        ids
    }

    /// The models that have a leaf in one of some sorted draw groups, at any depth.
    pub(crate) fn with_groups(&self, groups: &[DrawGroupId]) -> Vec<ModelId> {
        if groups.is_empty() {
            return Vec::new();
        }
        self.with_users(|_, known| (known.groups.iter()).any(|id| groups.binary_search(id).is_ok()))
    }

    /// The draw groups of a model's leaves, at any depth.
    pub(crate) fn groups_of(&self, id: ModelId) -> Vec<DrawGroupId> {
        let (mut groups, mut unvisited, mut met) = (Vec::new(), vec![id], HashSet::new());
        while let Some(id) = unvisited.pop() {
            let known = &self.all[id].value;
            groups.extend(&known.groups);
            unvisited.extend(known.sources.iter().filter(|&&source| met.insert(source)));
        }
        groups
    }

    /// Tells the draw groups that something which showed one content now shows another.
    pub(crate) fn note_succession(&self, contents: [Content; 2], groups: &mut DrawGroups) {
        if let [Some(old), Some(new)] = contents.map(|it| self.own_group_of(it)) {
            groups.note_succession([old, new]);
        }
        let [Some(old), Some(new)] = contents.map(Content::model) else {
            return;
        };
        let (mut unvisited, mut met) = (vec![(old, new)], HashSet::new());
        while let Some((old, new)) = unvisited.pop() {
            note_successions(&self[old], &self[new], groups);
            let nested = self[old].nested.iter().zip(&self[new].nested);
            let pairs = nested.map(|(old, new)| (old.model, new.model));
            unvisited.extend(pairs.filter(|&pair| pair.0 != pair.1 && met.insert(pair)));
        }
    }

    /// The draw group of the mesh that an entity with some content has itself.
    pub(crate) fn own_group_of(&self, content: Content) -> Option<DrawGroupId> {
        (content.group()).or_else(|| self.all[content.model()?].key.own)
    }

    /// Whether the root of a model has a tint with an alpha below 1.
    pub(crate) fn is_faded(&self, id: ModelId) -> bool {
        self.all[id].key.context.is_faded
    }

    /// Notes that a model is shown with a playback. Returns `false` if it has been with a similar one.
    #[inline]
    pub(crate) fn add_playback(&mut self, id: ModelId, playback: &Playback) -> bool {
        let repertoire = &mut self.all[id].value.repertoire;
        let is_new = repertoire.is_new(playback);
        if is_new && repertoire.add(playback) {
            self.mark_changed(id);
        }
        is_new
    }

    pub(crate) fn repertoire_of(&self, id: ModelId) -> &Repertoire {
        &self.all[id].value.repertoire
    }

    /// Has the render world measure anew the models with a rig.
    pub(crate) fn reshape_rigged(&mut self) {
        let picked = (self.all.iter()).filter(|(_, it)| it.value.model.rig.is_some());
        for id in picked.map(|(id, _)| id).collect::<Vec<_>>() {
            self.mark_changed(id);
        }
    }

    pub(crate) fn add_member(&mut self, id: ModelId) {
        self.all[id].value.members += 1;
    }

    pub(crate) fn remove_member(&mut self, id: ModelId, entity: Entity) {
        self.undress(entity);
        let known = &mut self.all[id].value;
        known.members -= 1;
        if known.members == 0 {
            self.maybe_unused.push(id);
        }
    }

    pub(crate) fn members(&self, id: ModelId) -> usize {
        self.all[id].value.members
    }

    pub(crate) fn add_user(&mut self, id: ModelId) {
        self.all[id].value.users += 1;
    }

    pub(crate) fn remove_user(&mut self, id: ModelId) {
        self.all[id].value.users -= 1;
        self.maybe_unused.push(id);
    }

    /// Whether any model may have to be built again or ended.
    pub(crate) fn has_work(&self, world: &World) -> bool {
        self.edits.has_news(world) || !self.maybe_unused.is_empty() || self.has_changed_wardrobe
    }

    /// Returns whether any model has ended.
    pub(crate) fn end_unused(&mut self, groups: &mut DrawGroups) -> bool {
        let before = self.all.len();
        while let Some(id) = self.maybe_unused.pop() {
            let entry = self.all.get(id);
            if entry.is_some_and(|entry| entry.value.members + entry.value.users == 0) {
                self.let_go(id, groups);
                self.mark_changed(id);
                if let Some(own) = self.all.release(id).and_then(|entry| entry.key.own) {
                    groups.remove_user(own);
                }
            }
        }
        self.all.len() < before
    }

    /// The 3D meshes of all entities that show a model: those that we draw, and those on loan.
    pub(crate) fn totals(&self, groups: &DrawGroups) -> (u64, usize) {
        let (mut drawn, mut lent) = (0_u64, 0);
        for (id, entry) in self.all.iter() {
            let Known {
                model,
                members,
                dressed,
                ..
            } = &entry.value;
            drawn = drawn.saturating_add(match dressed.as_deref().filter(|_| model.is_dressed) {
                Some(dressed) => self.drawn_garments(id, dressed, groups),
                None => model.amounts.drawn.saturating_mul(*members as u64),
            });
            if entry
                .key
                .own
                .is_some_and(|own| groups.fallback(own).is_some())
            {
                lent += members;
            }
        }
        (drawn, lent)
    }

    /// Whether any model has a sprite or a 2D mesh.
    pub(crate) fn has_flat(&self) -> bool {
        (self.all.iter()).any(|(id, _)| self[id].amounts.flat > 0)
    }

    /// Visits the leaves of a model at any depth, as they are from its root, until `visit` breaks.
    /// It passes over the models of which `is_wanted` says that they have nothing to visit.
    pub(crate) fn walk<'a>(
        &'a self,
        id: ModelId,
        is_wanted: impl Fn(&Amounts) -> bool,
        mut visit: impl FnMut(&'a Leaf, Placement) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let (mut next, mut stack) = (Some((id, Placement::default())), Vec::new());
        while let Some((id, above)) = next {
            let model = &self[id];
            if is_wanted(&model.amounts) {
                for leaf in &model.leaves {
                    let (offset, styling) = (leaf.offset, leaf.styling);
                    visit(leaf, Placement { offset, styling }.below(&above))?;
                }
                let nested = model.nested.iter().rev();
                stack.extend(nested.map(|nested| (nested.model, nested.placement.below(&above))));
            }
            next = stack.pop();
        }
        ControlFlow::Continue(())
    }

    fn mark_changed(&mut self, id: ModelId) {
        if !core::mem::replace(&mut self.all[id].value.is_changed, true) {
            self.changed.push(id);
        }
    }

    /// The models that have been built or have ended since [`Self::clear_changed`].
    pub(crate) fn changed(&self) -> &[ModelId] {
        &self.changed
    }

    /// `None` for a model that has ended, or whose leaves are only copied into others. With it
    /// comes whether the render world has heard of it before.
    pub(crate) fn to_extract(&self, id: ModelId) -> Option<(&Model, bool)> {
        let entry = self.all.get(id)?;
        let is_copied = matches!(entry.key.parts, Folding::Siblings(_)) && self[id].is_small();
        (!is_copied).then_some((&entry.value.model, entry.value.is_extracted))
    }

    pub(crate) fn clear_changed(&mut self) {
        self.outfits.end_frame();
        for id in self.changed.drain(..) {
            if self.all.get(id).is_some() {
                let known = &mut self.all[id].value;
                (known.is_changed, known.is_extracted) = (false, true);
            }
        }
    }

    /// For a render world that has lost all that it knew.
    pub(crate) fn mark_all_changed(&mut self) {
        let ids: Vec<ModelId> = self.all.iter().map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.mark_changed(id));
        self.has_lost_bends = !self.outfits.words.is_empty();
    }
}

/// Pairs leaves by their order, as far as the two models are built alike.
fn note_successions(old: &Model, new: &Model, groups: &mut DrawGroups) {
    if old.is_dressed && new.is_dressed {
        // A new garment follows the first one of its part.
        for (index, leaf) in new.leaves.iter().enumerate() {
            let before = old.leaves.get(index).filter(|it| it.node == leaf.node);
            let before = before.or_else(|| old.leaves.iter().find(|it| it.node == leaf.node));
            if let Some((old, new)) = before.and_then(|it| it.group).zip(leaf.group) {
                groups.note_succession([old, new]);
            }
        }
        return;
    }
    let are_as_many = old.leaves.len() == new.leaves.len();
    for (old, new) in old.leaves.iter().zip(&new.leaves) {
        if (are_as_many || old.node == new.node)
            && let Some((old, new)) = old.group.zip(new.group)
        {
            groups.note_succession([old, new]);
        }
    }
}
