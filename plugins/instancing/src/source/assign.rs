//! Finds what new and changed instances show: the mesh of a group, or a model.

use bevy_asset::AssetEvent;
use bevy_ecs::{archetype::ArchetypeId, message::MessageCursor, prelude::*};
use bevy_lineage_groups::internal::{TableRef, reset};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_prefab::{
    Instanced,
    internal::{Carrier, FormerPlaces, InstancedLog, base_of, marked_base},
};
use bevy_pbr::StandardMaterial;
use bevy_platform::collections::HashMap;
use tracing::debug;

use super::{
    Sources,
    runs::{self, Look},
    watch::{self, WatchedBases},
};
use crate::{
    batch::{groups::GroupId, key::GroupKey},
    look::{Handed, HandsDown, Loan, Overlay, Space, Surface},
    model::{Content, Context, ModelKey, ModelOf},
};

pub(crate) fn assign_instances(world: &mut World, mut flat: Local<Vec<(GroupKey, Surface)>>) {
    let _span = tracing::debug_span!("assign_instances").entered();
    Sources::scope(world, |world, sources| {
        sources.assign_changed(world);
        let Sources {
            resolver,
            groups,
            models,
            swarms,
            ..
        } = sources;
        swarms.follow(world, resolver, groups, models);
        sources.cast_stand_ins(world);
        if let Some(mut places) = world.get_resource_mut::<FormerPlaces>() {
            sources.former_places = core::mem::take(&mut places.0);
        }

        if sources.draws_flat && runs::is_needed(world, sources, false) {
            runs::visit(world, sources, |run| {
                if let Look::Mesh(key, surface) = run.look {
                    flat.push((key, surface));
                }
            });
            for (key, surface) in flat.drain(..) {
                sources.groups.hold(world, &key, surface);
            }
        }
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

/// Hands the instances whose material has turned blended to Bevy in the same frame, and takes back
/// those whose material has turned opaque.
pub(crate) fn follow_materials(
    world: &mut World,
    mut cursor: Local<MessageCursor<AssetEvent<StandardMaterial>>>,
) {
    Sources::scope(world, |world, sources| {
        let Some(events) = world.get_resource() else {
            return;
        };
        for event in cursor.read(events) {
            if let AssetEvent::Added { id } | AssetEvent::Modified { id } = *event {
                sources.groups.follow_material(world, id);
            }
        }
        let rejudged = sources.groups.review();
        if !rejudged.is_empty() {
            let mut touched = Vec::new();
            sources.review(world, &rejudged, &mut touched);
            sources.assign_all(world, &mut touched);
            sources.cast_stand_ins(world);
        }
    });
}

/// Entities show the same if these are the same, unless they own a part of their look.
type Kind = (ArchetypeId, Option<Entity>, Option<Carrier>);

/// What saves assigning each instance by itself.
#[derive(Default)]
pub(super) struct Sorter {
    bases: WatchedBases,
    known: HashMap<Kind, Option<Content>>,
}

impl Sources {
    fn assign_changed(&mut self, world: &mut World) {
        let mut touched = core::mem::take(&mut world.resource_mut::<InstancedLog>().0);
        watch::find_edited(world, &self.resolver, &mut touched);
        if (self.sorter.bases).find_edited(world, &self.resolver, &mut touched) {
            self.sorter.known.clear();
        }
        self.groups.restore_proxies(world);
        let rejudged = self.groups.review();
        self.review(world, &rejudged, &mut touched);
        self.assign_all(world, &mut touched);
        // The log gets its memory back, with what has been logged meanwhile.
        reset(&mut touched);
        let log = &mut world.resource_mut::<InstancedLog>().0;
        touched.append(log);
        *log = touched;
    }

    /// Updates the models, and adds the members of whatever must now be drawn another way.
    fn review(&mut self, world: &mut World, rejudged: &[GroupId], touched: &mut Vec<Entity>) {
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

    /// Assigning an entity may add its parts to the list.
    fn assign_all(&mut self, world: &mut World, entities: &mut Vec<Entity>) {
        // A batch of instances comes a table at a time, and a marked table has one base.
        let mut last: Option<(Kind, Option<Content>)> = None;
        let mut next = 0;
        while let Some(&entity) = entities.get(next) {
            next += 1;
            let Ok(location) = world.entities().get_spawned(entity) else {
                self.put(entity, None);
                continue;
            };
            if let Some(((archetype, _, carrier), content)) = &last
                && *archetype == location.archetype_id
                && (carrier.is_none() || carrier.as_ref() == world.get(entity))
            {
                self.put(entity, *content);
                continue;
            }
            let archetype = &world.archetypes()[location.archetype_id];
            let is_marked = marked_base(world, TableRef::of(world, archetype)).is_some();
            let carrier = world.get::<Carrier>(entity).cloned();
            let kind = (location.archetype_id, base_of(world, entity), carrier);
            let known = self.sorter.known.get(&kind).copied();
            match known {
                Some(content) => self.put(entity, content),
                None => self.assign(world, entity, &kind, entities),
            }
            last = known.filter(|_| is_marked).map(|content| (kind, content));
        }
    }

    fn assign(&mut self, world: &mut World, entity: Entity, kind: &Kind, parts: &mut Vec<Entity>) {
        let (resolver, found, (_, base, carrier)) = (&self.resolver, world.entity(entity), kind);
        if let Some(base) = *base {
            self.sorter.bases.watch(world, resolver, base);
        }
        let is_instance = found.contains::<Instanced>();
        let mut is_like_its_kind = !found.contains::<Loan>()
            && !found.contains::<Handed>()
            && !resolver.valued.iter().any(|&id| found.contains_id(id));
        let (has_children, has_handed_down) =
            (found.contains::<Children>(), found.contains::<HandsDown>());

        Handed::apply(world, resolver, entity);
        let overlay = Overlay::below(world, resolver, entity);
        if has_handed_down || (has_children && overlay != Overlay::default()) {
            overlay.hand_down(world, entity, parts);
            is_like_its_kind = false;
        }

        let subject = resolver.instance(world, entity);
        let carried = base.zip(carrier.clone()).filter(|_| subject.is_some());
        let key = subject.and_then(|subject| GroupKey::of(resolver, &subject, Space::Solid));
        let own = key.map(|(key, surface)| self.groups.hold(world, &key, surface));
        let model = carried.map(|(base, carrier)| {
            let key = ModelKey {
                subject: ModelOf::Carrier { base, carrier, own },
                context: Context::of_root(overlay),
            };
            self.models.find(world, resolver, &mut self.groups, &key)
        });
        let content = model.map(Content::of_model).or(own.map(Content::of_group));
        self.put(entity, content);

        if let Some(group) = own.filter(|&group| self.groups.fallback(group).is_some()) {
            if let Some(reason) = self.groups.news_of(group) {
                debug!(
                    "{} and its like are drawn as stock entities, because {}.",
                    world.path(entity),
                    reason.explain()
                );
            }
            Loan::lend(world, &self.resolver, entity);
        } else if is_like_its_kind {
            self.sorter.known.insert(kind.clone(), content);
        } else {
            // An entity whose prefab has gone keeps what it shows.
            Loan::end(world, &self.resolver, entity, !is_instance);
        }
    }
}
