//! Works out once for all entities of an archetype and a prefab what a save may have to state.

use alloc::rc::Rc;
use core::any::TypeId;

use bevy_camera::visibility::Visibility;
use bevy_ecs::{
    archetype::ArchetypeId,
    component::{ComponentId, ComponentInfo},
    prelude::*,
    relationship::RelationshipAccessor,
};
use bevy_lineage_asset::internal::is_outlined;
use bevy_lineage_format::internal::{
    Origin, Refusal, Writable, is_required_only_by_bevy, origin_of_component,
};
use bevy_lineage_model::internal::{Overrides, ReflectSavedAs, ReflectSwarm};
use bevy_lineage_prefab::internal::value_on;
use bevy_lineage_prefab::{
    InstanceRoot, Instanced, Unfolded,
    internal::{
        Blend, Carrier, Directive,
        saving::{Differences, follows_by_field},
    },
};
use bevy_lineage_support::internal::requirements;
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;
use bevy_transform::components::Transform;

use super::{GameWriter, survey::Item};

/// A component of an archetype that a save may have to state.
pub(super) struct Column {
    pub(super) id: ComponentId,
    pub(super) role: Role,
    /// The error is for an entity on which it turns out that it must be stated.
    pub(super) type_: Result<Rc<Writable>, Refusal>,
    pub(super) origin: Origin,
    /// Whether another of the components brings it along.
    pub(super) is_required: bool,
    /// Whether it is a `Transform` or a `Visibility`, which Bevy would bring along as the default.
    pub(super) comes_as_default: bool,
    pub(super) follows_by_field: bool,
}

pub(super) enum Role {
    Value,
    /// Its value changes though nothing writes it, as that of a player does.
    Running(ReflectSavedAs),
    /// With the component that lists the members of its target.
    Relationship(ComponentId),
    /// It lists entities that would be despawned with this one. With their relationship.
    LinkedMembers(ComponentId),
    Directive(Directive, ComponentId),
    Swarm(ReflectSwarm),
    Unfolded,
}

/// What the prefab has of one column.
pub(super) struct Inherited<'w> {
    pub(super) author: Entity,
    /// `None` if it is not reflected.
    pub(super) value: Option<&'w dyn Reflect>,
    /// Whether a new instance would own a copy.
    pub(super) is_copied: bool,
    /// The values that instances may have from before an edit of the prefab.
    pub(super) earlier: Vec<&'w dyn Reflect>,
}

struct Columns {
    /// In the order of their names, since ids differ from run to run.
    all: Rc<[Column]>,
    /// The requirements that the archetype has been rid of.
    lacking: Vec<ComponentId>,
}

/// The columns of an archetype, beside one prefab.
pub(super) struct Plan<'w> {
    pub(super) columns: Rc<[Column]>,
    /// One for each column.
    pub(super) inherited: Vec<Option<Inherited<'w>>>,
    /// The requirements that a load would bring back.
    pub(super) lacking: Vec<ComponentId>,
    /// Whether the prefab hands out a component that the archetype has not.
    pub(super) lacks_inherited: bool,
}

#[derive(Default)]
pub(super) struct Plans<'w> {
    columns: HashMap<ArchetypeId, Columns>,
    plans: HashMap<(ArchetypeId, Option<Entity>), Rc<Plan<'w>>>,
}

impl<'w> GameWriter<'_, 'w> {
    pub(super) fn plan_for(&mut self, item: &Item<'w>) -> Rc<Plan<'w>> {
        let (archetype, differences) = (
            item.entity.location().archetype_id,
            item.differences.as_ref(),
        );
        let key = (archetype, differences.map(Differences::base));
        if let Some(known) = self.plans.plans.get(&key) {
            return known.clone();
        }
        if !self.plans.columns.contains_key(&archetype) {
            let columns = self.columns_of(item.entity);
            self.plans.columns.insert(archetype, columns);
        }
        let Columns { all, lacking } = &self.plans.columns[&archetype];
        let world = self.world;
        let is_inherited = |id| differences.is_some_and(|it| it.inherits(id).is_some());
        let plan = Plan {
            columns: all.clone(),
            inherited: all
                .iter()
                .map(|column| self.inherited(column, differences?))
                .collect(),
            lacking: lacking
                .iter()
                .copied()
                .filter(|&id| !is_inherited(id))
                .collect(),
            lacks_inherited: (differences.into_iter().flat_map(Differences::lacking)).any(|id| {
                world
                    .components()
                    .get_info(id)
                    .is_some_and(|it| !self.is_never_stated(it))
            }),
        };
        self.plans.plans.entry(key).or_insert(Rc::new(plan)).clone()
    }

    fn inherited(&self, column: &Column, differences: &Differences<'w>) -> Option<Inherited<'w>> {
        let ((author, is_copied), type_) =
            (differences.inherits(column.id)?, column.type_.as_ref().ok());
        let value = type_.and_then(|it| value_on(self.world, author, (it.type_id, &it.reflect)));
        let is_earlier = |&handed: &&dyn Reflect| {
            type_
                .zip(value)
                .is_some_and(|(type_, value)| !self.values.is_same(type_, [handed, value], None))
        };
        Some(Inherited {
            author,
            value,
            is_copied,
            earlier: differences
                .handed_values(column.id)
                .filter(is_earlier)
                .collect(),
        })
    }

    /// Whether a component is left out, or the outline of an entry says it.
    pub(super) fn is_never_stated(&self, info: &ComponentInfo) -> bool {
        let links = [
            TypeId::of::<InstanceRoot>(),
            TypeId::of::<Instanced>(),
            TypeId::of::<Blend>(),
            TypeId::of::<Carrier>(),
            TypeId::of::<Overrides>(),
        ];
        is_outlined(info)
            || info
                .type_id()
                .is_some_and(|it| links.contains(&it) || self.settings.leaves_out(it))
    }

    fn columns_of(&mut self, entity: EntityRef) -> Columns {
        let world = self.world;
        let ids = entity.archetype().components();
        let required = Vec::from_iter(ids.iter().flat_map(|&id| requirements(world, id)));
        let infos = ids.iter().filter_map(|&id| world.components().get_info(id));
        let mut all = Vec::from_iter(
            infos.filter_map(|info| self.column_of(entity, info, required.contains(&info.id()))),
        );
        all.sort_by_cached_key(|column| match column.role {
            Role::Directive(directive, subject) => self.directive_text(directive, subject).ok(),
            _ => column.type_.as_ref().ok().map(|it| it.name.clone()),
        });
        let is_stated = |&id: &ComponentId| {
            let info = world
                .components()
                .get_info(id)
                .filter(|info| !self.is_never_stated(info));
            info.is_some_and(|info| {
                matches!(
                    origin_of_component(world, self.registry, entity, info),
                    Origin::Stated
                )
            })
        };
        let lacking = required
            .into_iter()
            .filter(|&id| !entity.contains_id(id))
            .filter(is_stated);
        Columns {
            lacking: lacking.collect(),
            all: all.into(),
        }
    }

    fn column_of(
        &mut self,
        entity: EntityRef,
        info: &ComponentInfo,
        is_required: bool,
    ) -> Option<Column> {
        let (world, id) = (self.world, info.id());
        let type_id = info.type_id().filter(|_| !self.is_never_stated(info))?;
        let origin = origin_of_component(world, self.registry, entity, info);
        let role = match (Directive::of(world, id), info.relationship_accessor()) {
            (Some((directive, subject)), _) => Role::Directive(directive, subject),
            (
                _,
                Some(&RelationshipAccessor::RelationshipTarget {
                    linked_spawn: true,
                    relationship,
                    ..
                }),
            ) => {
                world
                    .components()
                    .get_info(relationship)
                    .filter(|it| !self.is_never_stated(it))?;
                Role::LinkedMembers(relationship)
            }
            _ if matches!(origin, Origin::Derived) => return None,
            (_, Some(accessor)) => Role::Relationship(accessor.counterpart_id()),
            _ if type_id == TypeId::of::<Unfolded>() => Role::Unfolded,
            _ => {
                let running = || {
                    self.registry
                        .get_type_data(type_id)
                        .cloned()
                        .map(Role::Running)
                };
                (self
                    .registry
                    .get_type_data(type_id)
                    .cloned()
                    .map(Role::Swarm)
                    .or_else(running))
                .unwrap_or(Role::Value)
            }
        };
        let is_placement =
            [TypeId::of::<Transform>(), TypeId::of::<Visibility>()].contains(&type_id);
        Some(Column {
            id,
            role,
            type_: self
                .values
                .writable(id)
                .map_err(|reason| reason + " `SaveSettings` can leave it out."),
            origin,
            is_required,
            comes_as_default: is_placement
                && is_required_only_by_bevy(world, self.registry, entity, info),
            follows_by_field: follows_by_field(world, id),
        })
    }

    /// `OptOut(Attack)`
    pub(super) fn directive_text(
        &mut self,
        directive: Directive,
        subject: ComponentId,
    ) -> Result<String, Refusal> {
        Ok(format!(
            "{directive:?}({})",
            self.values.writable(subject)?.name
        ))
    }
}
