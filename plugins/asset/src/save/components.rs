//! Writing the components that a prefab states, and those that it goes without.

use core::any::TypeId;

use bevy_camera::visibility::Visibility;
use bevy_ecs::{component::ComponentInfo, prelude::*};
use bevy_lineage_format::internal::{
    Origin, Refusal, is_required_only_by_bevy, origin_of_component,
};
use bevy_lineage_prefab::internal::{
    Directive,
    authoring::{dropped_components, inherited_from, is_stated},
    is_prefab_loading, value_on,
};
use bevy_lineage_support::internal::{Stowed, changed_tick, requirements};
use bevy_transform::components::Transform;

use super::{PrefabWriter, layout::Written};
use crate::outline::OUTLINED;

/// Whether the outline of a file says what a component does. One without a type is a marker.
pub fn is_outlined(info: &ComponentInfo) -> bool {
    (info.type_id()).is_none_or(|type_id| OUTLINED.iter().any(|it| it.0 == type_id))
}

impl PrefabWriter<'_> {
    pub(super) fn write_components(
        &mut self,
        entity: Entity,
        node: &mut Written,
    ) -> Result<(), Refusal> {
        let (world, registry, prefab) = (self.world, self.registry, self.world.entity(entity));
        let info_of = |id| {
            world
                .components()
                .get_info(id)
                .filter(|info| !is_outlined(info))
        };
        let stated: Vec<_> = (prefab.archetype().iter_components())
            .map(|id| Stowed::meaning_of(world, id))
            .filter(|&id| is_stated(world, entity, id))
            .collect();
        for info in stated.iter().copied().filter_map(info_of) {
            if let Some((directive, subject)) = Directive::of(world, info.id()) {
                (node.components).push(format!(
                    "{directive:?}({})",
                    self.values.writable(subject)?.name
                ));
            } else if let Some(quote) = self.quotes.components.get(&(entity, info.id())) {
                node.components.extend(quote.as_deref().map(str::to_owned));
            } else {
                node.components.extend(self.write_component(prefab, info)?);
            }
        }
        // A load would bring a requirement back that the prefab has been rid of.
        let required = stated.iter().flat_map(|&id| requirements(world, id));
        let lacking = required.filter(|&id| {
            changed_tick(world, entity, id).is_none() && inherited_from(world, entity, id).is_none()
        });
        let lacking = (lacking.filter_map(info_of)).filter(|info| {
            // `only_on_instances` keeps such a requirement from a prefab.
            let is_private_marker = info.layout().size() == 0
                && !info.type_id().is_some_and(|it| registry.contains(it));
            !is_private_marker
                && matches!(
                    origin_of_component(world, registry, prefab, info),
                    Origin::Stated
                )
        });
        for id in (dropped_components(world, entity).iter().copied())
            .chain(lacking.map(ComponentInfo::id))
            .filter(|&id| !self.quotes.components.contains_key(&(entity, id)))
        {
            node.without.push(self.values.writable(id)?.name.clone());
        }
        node.components.sort_unstable();
        node.without.sort_unstable();
        node.without.dedup();
        Ok(())
    }

    /// `None` if the loaded prefab would have this value anyway.
    fn write_component(
        &mut self,
        prefab: EntityRef,
        info: &ComponentInfo,
    ) -> Result<Option<String>, Refusal> {
        let (world, registry) = (self.world, self.registry);
        let origin = origin_of_component(world, registry, prefab, info);
        if let Origin::Derived = origin {
            return Ok(None);
        }
        let type_ = self.values.writable(info.id())?;
        let value_of = |entity| value_on(world, entity, (type_.type_id, &type_.reflect));
        let value = value_of(prefab.id()).ok_or("it has lost a component.")?;
        let author = inherited_from(world, prefab.id(), info.id());
        let inherited = author.and_then(value_of);
        // The fields that are left out would come from a base that is not known yet.
        let start = inherited
            .or(type_.default.as_deref())
            .filter(|_| !is_prefab_loading(world, prefab.id()));

        let is_placement =
            [TypeId::of::<Transform>(), TypeId::of::<Visibility>()].contains(&type_.type_id);
        let comes_anyway = inherited.is_some()
            || (is_placement && is_required_only_by_bevy(world, registry, prefab, info));
        if matches!(origin, Origin::DerivedIf(is_derived) if is_derived(prefab, value))
            || (comes_anyway
                && start.is_some_and(|start| {
                    self.values
                        .is_same(&type_, [value, start], Some(&self.names))
                }))
        {
            return Ok(None);
        }
        let mut text = String::new();
        (self.values).write_component(&type_, (value, start), &mut self.names, &mut text)?;
        Ok(Some(text))
    }
}
