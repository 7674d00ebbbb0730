//! Writing a swarm and its members.

use core::{any::Any, fmt::Write as _};

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::Refusal;
use bevy_lineage_model::{
    ReflectMemberComponent,
    internal::{Playback, ReflectSavedAs, ReflectSwarm},
};
use bevy_reflect::Typed;
use bevy_transform::components::Transform;

use super::{GameWriter, add_list, close};

impl GameWriter<'_, '_> {
    pub(super) fn write_swarm(
        &mut self,
        entity: EntityRef,
        (path, kind): (&str, &ReflectSwarm),
        text: &mut String,
    ) -> Result<(), Refusal> {
        let swarm = (kind.read)(entity).ok_or("it has lost a swarm.")?;
        _ = writeln!(
            text,
            "(kind: {path:?}, base: {}, members: [",
            self.names.of_prefab(swarm.prefab)?
        );
        for (index, transform) in swarm.transforms.iter().enumerate() {
            text.push_str("            (");
            if *transform != Transform::IDENTITY {
                text.push_str("transform: ");
                (self.values).write_value(
                    Transform::type_info(),
                    (transform, Some(&Transform::IDENTITY)),
                    &mut self.names,
                    text,
                )?;
                text.push_str(", ");
            }
            if let Some(data) = (kind.data)(entity, index).filter(|_| !kind.data_type.is::<()>()) {
                text.push_str("data: ");
                self.values
                    .write_value(kind.data_type, (data, None), &mut self.names, text)?;
                text.push_str(", ");
            }
            let mut components = Vec::new();
            for (value, name) in swarm.components_of(index) {
                if !value.is::<Playback>() && !self.settings.leaves_out(value.type_id()) {
                    components.push(self.write_member_component(value, name)?);
                }
            }
            components.sort_unstable();
            add_list(text, "components", &components.join(", "));
            close(text, "),\n");
            self.count_one(text)?;
        }
        text.push_str("        ]), ");
        Ok(())
    }

    fn write_member_component(&mut self, value: &dyn Any, name: &str) -> Result<String, Refusal> {
        let (type_id, registry) = (value.type_id(), self.registry);
        let value = (registry.get_type_data::<ReflectMemberComponent>(type_id))
            .and_then(|it| it.reflect(value))
            .ok_or_else(|| {
                format!(
                    "a member has a `{name}`. Derive `Reflect` for that, add `#[reflect(Component, \
                 MemberComponent)]` and register it, or leave it out with `SaveSettings`."
                )
            })?;
        let present = (registry.get_type_data::<ReflectSavedAs>(type_id))
            .and_then(|it| it.0(self.world, None, value));
        let (type_, mut text) = (self.values.writable_of(Some(type_id), name)?, String::new());
        let values = (
            present.as_deref().unwrap_or(value),
            type_.default.as_deref(),
        );
        self.values
            .write_component(&type_, values, &mut self.names, &mut text)?;
        Ok(text)
    }
}
