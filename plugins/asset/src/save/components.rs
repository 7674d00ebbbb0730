//! Writing the components that a prefab states, and those that it goes without.

use core::any::TypeId;

use bevy_ecs::{
    component::{ComponentId, ComponentInfo},
    prelude::*,
};
use bevy_lineage_prefab::{
    IsA, Mixins, Prefab,
    internal::{Directive, dropped_components, inherited_from, is_stated},
};
use bevy_lineage_support::internal::{is_bevys_path, is_engine_owned};
use bevy_reflect::{Reflect, TypeRegistration, std_traits::ReflectDefault};
use bevy_transform::components::{GlobalTransform, TransformTreeChanged};

use super::{Refusal, Writer, layout::Written, quote};
use crate::{PrefabSource, compat::is_derived_by_bevy};

impl<'a> Writer<'a> {
    pub(super) fn write_components(
        &mut self,
        entity: Entity,
        node: &mut Written,
    ) -> Result<(), Refusal> {
        let world = self.world;
        let ids = world.entity(entity).archetype().components().to_vec();
        let infos = || ids.iter().filter_map(|&id| world.components().get_info(id));
        for info in
            infos().filter(|info| is_stated(world, entity, info.id()) && !is_structure(info))
        {
            if let Some((directive, subject)) = Directive::of(world, info.id()) {
                node.components
                    .push(format!("{directive:?}({})", self.component_name(subject)?));
                continue;
            }
            let is_required = infos().any(|other| {
                other
                    .required_components()
                    .iter_ids()
                    .any(|id| id == info.id())
            });
            match self.write_component(entity, info.id(), is_required) {
                Ok(text) => node.components.extend(text),
                // The component that requires it will bring it along.
                Err(_)
                    if is_required && self.component_type(info.id()).ok().is_none_or(is_bevys) => {}
                Err(reason) => return Err(reason),
            }
        }
        node.components.sort_unstable();
        for &id in dropped_components(world, entity) {
            node.without.push(self.component_name(id)?);
        }
        node.without.sort_unstable();
        Ok(())
    }

    pub(super) fn component_type(&self, id: ComponentId) -> Result<&'a TypeRegistration, Refusal> {
        let info = self.world.components().get_info(id);
        let registration = info.and_then(|info| self.registry.get(info.type_id()?));
        registration
            .filter(|type_| type_.contains::<ReflectComponent>())
            .ok_or_else(|| {
                format!(
                    "`{}` is not registered. Derive `Reflect` for it, add `#[reflect(Component)]`, \
                 and register it with `register_type`.",
                    info.map(|info| info.name().to_string()).unwrap_or_default(),
                )
            })
    }

    pub(super) fn component_name(&self, id: ComponentId) -> Result<String, Refusal> {
        let type_ = self.component_type(id)?;
        let short = self.components.short_name(type_);
        Ok(short.map_or_else(|| quote(type_.type_info().type_path()), str::to_owned))
    }

    /// `None` if the entity would have this value anyway.
    fn write_component(
        &mut self,
        entity: Entity,
        id: ComponentId,
        is_required: bool,
    ) -> Result<Option<String>, Refusal> {
        let (world, type_) = (self.world, self.component_type(id)?);
        let read = |entity| {
            type_
                .data::<ReflectComponent>()?
                .reflect(world.get_entity(entity).ok()?)
        };
        let value = read(entity).ok_or("it has lost a component.")?;
        let inherited = inherited_from(world, entity, id).and_then(read);
        let path = type_.type_info().type_path();
        let is_derived = is_required && is_derived_by_bevy(path);
        self.write_statement(type_, value, inherited, inherited.is_some() || is_derived)
    }

    /// A component as its changes from the inherited value, or else from the default. `None` if
    /// there are none, and it `comes_anyway`.
    pub(super) fn write_statement(
        &mut self,
        type_: &TypeRegistration,
        value: &dyn Reflect,
        inherited: Option<&dyn Reflect>,
        comes_anyway: bool,
    ) -> Result<Option<String>, Refusal> {
        let value = value.as_partial_reflect();
        let default = type_.data::<ReflectDefault>().map(ReflectDefault::default);
        let start = inherited
            .or(default.as_deref())
            .map(|start| start.as_partial_reflect());

        let path = type_.type_info().type_path();
        let changes = (self.write_changes(value, start))
            .map_err(|reason| format!("in `{path}`, {reason}"))?;
        if changes.is_none() && comes_anyway {
            return Ok(None);
        }
        let arguments = self.as_arguments(value, changes)?;
        Ok(Some(match self.components.short_name(type_) {
            Some(name) if arguments == "()" => name.to_owned(),
            Some(name) => format!("{name}{arguments}"),
            None => format!("{{ {}: {arguments} }}", quote(path)),
        }))
    }
}

pub(super) fn is_bevys(type_: &TypeRegistration) -> bool {
    is_bevys_path(type_.type_info().type_path())
}

/// Whether the outline says it, or Bevy keeps it up to date.
pub(super) fn is_structure(info: &ComponentInfo) -> bool {
    let types = [
        TypeId::of::<Prefab>(),
        TypeId::of::<IsA>(),
        TypeId::of::<Mixins>(),
        TypeId::of::<PrefabSource>(),
        TypeId::of::<Name>(),
        TypeId::of::<ChildOf>(),
        TypeId::of::<GlobalTransform>(),
        TypeId::of::<TransformTreeChanged>(),
    ];
    info.type_id()
        .is_none_or(|type_id| types.contains(&type_id))
        || is_engine_owned(info)
}
