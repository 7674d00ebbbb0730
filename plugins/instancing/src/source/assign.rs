//! Finds what new and changed instances show: the mesh of a draw group, or a model.
//!
//! Working out one entity's look takes many lookups. But entities of one archetype and one prefab
//! look the same, unless they own a part of their look. So the answer is kept for each such *kind*,
//! and a batch of 100,000 instances asks once.

use bevy_ecs::{archetype::ArchetypeId, prelude::*};
use bevy_lineage_model::{
    AutoLod, Tint,
    internal::{
        Context, Differences, Folding, FromAbove, HandsDown, Loan, Overlaid, Overlay, Overrides,
        Space, is_dressed,
    },
};
use bevy_lineage_prefab::{
    Instanced,
    internal::{
        Carrier, base_of, group_of,
        looks::{FormerPlaces, InstancedLog},
        marked_base,
    },
};
use bevy_lineage_spatial::internal::Content;
use bevy_lineage_support::internal::{ChangeWindow, TableRef, reset};
use bevy_platform::collections::HashMap;

use super::{
    Sources,
    flat_groups::FlatGroups,
    watch::{self, WatchedBases},
};
use crate::{
    batch::{groups::DrawGroupId, key::DrawGroupKey, proxy},
    model::ModelKey,
};

pub(crate) fn assign_instances(world: &mut World, mut flat: Local<FlatGroups>) {
    let _span = tracing::debug_span!("assign_instances").entered();
    Sources::scope(world, |world, sources| {
        proxy::despawn_loaded(world);
        let is_any_logged = !world
            .resource::<InstancedLog>()
            .unread(sources.log)
            .is_empty();
        sources.assign_changed(world);
        sources.follow_swarms(world);
        while sources.models.has_changed_wardrobe() {
            sources.follow_wardrobes(world, &mut Vec::new());
        }
        sources.follow_motions(world);
        sources.cast_stand_ins(world);
        sources.fallback_log.flush(world);
        if let Some(mut places) = world.get_resource_mut::<FormerPlaces>() {
            sources.former_places = core::mem::take(&mut places.0);
        }

        sources.hold_flat_groups(world, &mut flat, is_any_logged);
        let has_model_ended = sources.models.end_unused(&mut sources.groups);
        if sources.groups.end_unused(world) || has_model_ended {
            sources.sorter.known.clear();
        }
        if !sources.draws_solid {
            // There is no extraction to do it.
            sources.models.clear_changed();
        }
    });
}

/// Entities show the same if these are the same, unless they own a part of their look.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Kind {
    archetype: ArchetypeId,
    base: Option<Entity>,
    carrier: Option<Carrier>,
    /// Whether the tint fades it, if it has one.
    fades: Option<bool>,
}

fn fades(world: &World, entity: Entity) -> Option<bool> {
    FromAbove::own_or_inherited(world.entity(entity)).map(Tint::fades)
}

/// What saves assigning each instance by itself.
#[derive(Default)]
pub(super) struct Sorter {
    pub(super) bases: WatchedBases,
    known: HashMap<Kind, Option<Content>>,
    /// What is assigned next, besides what has been logged.
    pub(super) touched: Vec<Entity>,
}

impl Sorter {
    /// It begins with the instances that were spawned while the app was being built.
    pub(super) fn new(world: &World) -> Self {
        let existing = TableRef::having::<Instanced>(world).flat_map(TableRef::entities);
        Self {
            touched: existing.copied().collect(),
            ..Self::default()
        }
    }
}

impl Sources {
    fn assign_changed(&mut self, world: &mut World) {
        let mut touched = core::mem::take(&mut self.sorter.touched);
        (world.resource_mut::<InstancedLog>()).take(self.log, &mut touched);
        let window = ChangeWindow::new(world.last_change_tick(), world.change_tick());
        watch::find_edited((world, window), &self.resolver, &mut touched);
        watch::find_faded((world, window), self, &mut touched);
        self.find_wrong_levels(world, &mut touched);
        if (self.sorter.bases).find_edited(world, &self.resolver, &mut touched) {
            self.sorter.known.clear();
        }
        self.groups.restore_proxies(world);
        let rejudged = self.groups.review();
        self.review(world, &rejudged, &mut touched);
        self.assign_all(world, &mut touched);
        reset(&mut touched);
        self.sorter.touched = touched;
    }

    /// Gives the models of wardrobes their new garments. Returns whether it has assigned anything again.
    pub(super) fn follow_wardrobes(
        &mut self,
        world: &mut World,
        touched: &mut Vec<Entity>,
    ) -> bool {
        touched.clear();
        self.review(world, &[], touched);
        self.assign_all(world, touched);
        !touched.is_empty()
    }

    /// Updates the models, and adds the members of whatever must now be drawn another way.
    fn review(&mut self, world: &mut World, rejudged: &[DrawGroupId], touched: &mut Vec<Entity>) {
        let turned = (self.models).refresh(world, &self.resolver, &mut self.groups, rejudged);
        if rejudged.is_empty() && turned.is_empty() {
            return;
        }
        self.sorter.known.clear();
        touched.extend(self.members.of(|content| match content.model() {
            Some(model) => turned.binary_search(&model).is_ok(),
            None => rejudged.binary_search(&content.0).is_ok(),
        }));
    }

    fn put(&mut self, entity: Entity, content: Option<Content>) {
        let registries = (&mut self.groups, &mut self.models);
        match content {
            Some(content) => self.members.insert(entity, content, registries),
            None => self.members.remove(entity, registries),
        }
    }

    /// Notes the materials of some content, if a tint on its root or its parts reaches them.
    pub(super) fn note_tints(&mut self, content: Content, is_root_tinted: bool) {
        // Each instance with an outfit comes here by itself.
        if self.tinted.last_noted.replace((content, is_root_tinted))
            == Some((content, is_root_tinted))
        {
            return;
        }
        let groups = match content.model() {
            Some(model) if is_root_tinted || self.models[model].has_tints => {
                self.models.groups_of(model)
            }
            None if is_root_tinted => vec![content.0],
            _ => return,
        };
        for group in groups.into_iter().filter_map(|id| self.groups.get(id)) {
            self.tinted.note(group.key.material, Space::Solid);
        }
    }

    /// Assigning an entity may add its parts to the list.
    pub(super) fn assign_all(&mut self, world: &mut World, entities: &mut Vec<Entity>) {
        // A batch of instances comes a table at a time, and a marked table has one base.
        let mut last: Option<(Kind, Option<Content>)> = None;
        let mut next = 0;
        self.tinted.last_noted = None;
        while let Some(&entity) = entities.get(next) {
            next += 1;
            let Ok(location) = world.entities().get_spawned(entity) else {
                self.put(entity, None);
                continue;
            };
            if let Some((kind, content)) = &last
                && kind.archetype == location.archetype_id
                && (kind.carrier.is_none() || kind.carrier.as_ref() == world.get(entity))
                && (kind.fades.is_none() || kind.fades == fades(world, entity))
            {
                self.put(entity, *content);
                continue;
            }
            let archetype = &world.archetypes()[location.archetype_id];
            let is_marked = marked_base(world, TableRef::of(world, archetype)).is_some();
            let kind = Kind {
                archetype: location.archetype_id,
                base: base_of(world, entity).map(|base| group_of(world, base)),
                carrier: world.get::<Carrier>(entity).cloned(),
                fades: fades(world, entity),
            };
            let known = self.sorter.known.get(&kind).copied();
            match known {
                Some(content) => self.put(entity, content),
                None => self.assign(world, entity, &kind, entities),
            }
            last = if is_marked {
                known.map(|content| (kind, content))
            } else {
                None
            };
        }
    }

    fn assign(&mut self, world: &mut World, entity: Entity, kind: &Kind, parts: &mut Vec<Entity>) {
        let (resolver, found) = (&self.resolver, world.entity(entity));
        if let Some(base) = kind.base {
            self.sorter.bases.watch(world, resolver, base);
        }
        let is_instance = found.contains::<Instanced>();
        let mut is_like_its_kind = !found.contains::<Loan>()
            && !found.contains::<Overlaid>()
            && Differences::of(found).is_empty()
            && !resolver.valued.iter().any(|&id| found.contains_id(id));
        let (has_children, has_handed_down) =
            (found.contains::<Children>(), found.contains::<HandsDown>());

        Overlaid::apply(world, resolver, entity);
        let overlay = Overlay::below(world, resolver, entity);
        if has_handed_down || (has_children && overlay != Overlay::default()) {
            overlay.hand_down(world, entity, parts);
            is_like_its_kind = false;
        }

        let subject = resolver.instance(world, entity);
        let is_faded = kind.fades == Some(true);
        let has_levels = base_of(world, entity).is_some_and(|base| AutoLod::holds_for(world, base));
        let is_morphed =
            (resolver.morph_weights).is_some_and(|id| world.entity(entity).contains_id(id));
        let is_asked = world.entity(entity).contains_id(resolver.asked);
        let carried = if subject.is_some() {
            kind.base.zip(kind.carrier.clone())
        } else {
            None
        };
        let key = subject.and_then(|subject| DrawGroupKey::of(resolver, &subject, Space::Solid));
        let own = key.map(|(mut key, surface)| {
            (key.settings.is_faded, key.settings.has_levels) =
                (is_faded, has_levels && !is_morphed && !is_asked);
            self.groups.hold(world, &key, &surface)
        });
        let model = carried.map(|(base, carrier)| {
            let differences = Differences::of(world.entity(entity));
            let is_dressed = is_dressed(world, base, differences);
            let overrides = if is_dressed {
                &[]
            } else {
                differences.overrides
            };
            let key = ModelKey {
                own,
                is_dressed,
                parts: Folding::Carried {
                    base,
                    carrier,
                    is_played: world.entity(entity).contains_id(resolver.playback),
                },
                context: Context {
                    is_faded,
                    has_levels,
                    ..Context::of_root(overlay).with_overrides(overrides)
                },
            };
            self.models.find(world, resolver, &mut self.groups, &key)
        });
        let content = model.map(Content::of_model).or(own.map(Content::of_group));
        let overrides = world.get::<Overrides>(entity).map_or(&[][..], |it| it);
        // Before the old one goes, so that the garments which both have stay.
        let outfit = model.and_then(|it| self.models.dress((world, resolver), it, overrides));
        let is_tinted =
            kind.fades.is_some() || overrides.iter().any(|it| it.get::<Tint>().is_some());
        self.put(entity, content);
        if let Some(outfit) = outfit {
            self.models.put_on(entity, outfit);
        }
        if let Some(content) = content {
            self.note_tints(content, is_tinted);
        }

        let group = own.and_then(|own| self.groups.get(own));
        if let Some((group, reason)) = group.and_then(|it| Some((it, it.value.fallback?))) {
            // An entity may be assigned twice in a frame, and counts once.
            if world.get::<Loan>(entity).is_none() {
                self.fallback_log.note(reason, entity, 1);
            }
            let level = self.level_for(world, entity, &group.key).cloned();
            Loan::lend(world, &self.resolver, entity, level);
        } else if is_like_its_kind {
            self.sorter.known.insert(kind.clone(), content);
        } else if !is_asked {
            // An entity whose prefab has gone keeps what it shows.
            Loan::end(world, &self.resolver, entity, !is_instance);
        }
    }
}
