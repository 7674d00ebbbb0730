//! Reading the entries of a list of components.

use alloc::sync::Arc;

use bevy_lineage_prefab::internal::Directive;

use super::Reader;
use crate::{
    error::{Fault, Result},
    shape::{Kind, ShapeId},
    statement::{Amendment, ComponentType, Statement},
    syntax::Raw,
};

/// What the entries of one or more lists say about one entity.
#[derive(Default)]
pub struct Components {
    pub statements: Vec<Statement>,
    pub directives: Vec<(Directive, ComponentType)>,
}

impl Components {
    pub fn check_unstated(&self, component: &ComponentType) -> Result<()> {
        if (self.statements.iter()).any(|other| other.component.info.ty() == component.info.ty()) {
            let message = format!("`{}` is listed twice. Remove one.", component.name());
            return Err(Fault::new(component.at, message));
        }
        Ok(())
    }
}

impl<'t> Reader<'_, 't> {
    /// `Health(50)`, or `{ "game::Health": (50) }`.
    pub fn read_component(&mut self, raw: Raw<'t>, into: &mut Components) -> Result<()> {
        if raw.is_map() {
            let mut entries = raw.entries()?;
            return entries
                .try_for_each(|(key, value)| self.read_named(key, &key.string()?, value, into));
        }
        let name = raw
            .name()
            .ok_or_else(|| raw.fault("Expected a component, such as `Health(50)`."))?;
        self.read_named(raw, name, raw.unnamed(), into)
    }

    fn read_named(
        &mut self,
        place: Raw<'t>,
        name: &str,
        value: Raw<'t>,
        into: &mut Components,
    ) -> Result<()> {
        if let Some(directive) = Directive::named(name) {
            let usage = || place.fault(format!("Name one component, as `{name}(Attack)`."));
            let subject = self.read_component_name(value.only_argument().ok_or_else(usage)?)?;
            into.directives.push((directive, subject));
            return Ok(());
        }
        let (component, shape) = self.find_component(place, name, || {
            Some(value.only_argument()?.name()?.to_owned())
        })?;
        into.check_unstated(&component)?;
        let (patch, gap) = self.values().read_arguments(value, shape)?;
        let amendment = self.file.amendment.take();
        if let Some((_, handle)) = &amendment
            && !matches!(&self.shapes[shape].kind, Kind::Fields(fields) if fields.wrapped().is_some_and(|it| self.shapes[it.shape].type_.id() == *handle))
        {
            return Err(place.fault(
                "`Inherited` is for a component that is one handle, such as `MeshMaterial3d`. Write this asset out whole.",
            ));
        }
        into.statements.push(Statement {
            component,
            patch,
            links: core::mem::take(&mut self.file.links).into(),
            gap: gap.map(Box::new),
            amendment: amendment.map(|(amendment, _)| {
                let text = match place.is_string() {
                    true => format!("{{ {}: {} }}", place.text(), value.text()).into(),
                    false => place.text().into(),
                };
                Arc::new(Amendment { text, ..amendment })
            }),
        });
        Ok(())
    }

    /// `Health`, or `"game::Health"`.
    pub fn read_component_name(&mut self, raw: Raw<'t>) -> Result<ComponentType> {
        let name = match raw.name() {
            Some(name) if raw.unnamed().is_empty() => name.into(),
            _ if raw.is_string() => raw.string()?,
            _ => return Err(raw.fault("Expected the name of a component, without a value.")),
        };
        Ok(self.find_component(raw, &name, || None)?.0)
    }

    /// `argument` is the name of the component's value, which tells generic types apart.
    fn find_component(
        &mut self,
        place: Raw<'t>,
        name: &str,
        argument: impl FnOnce() -> Option<String>,
    ) -> Result<(ComponentType, ShapeId)> {
        let mut has_asked = false;
        let (mut component, shape) = if let Some(known) = self.known.get(name) {
            known.clone()
        } else {
            let found = self.names.find(name, || {
                has_asked = true;
                argument()
            });
            let found = found.map_err(|message| place.fault(message))?;
            if let Some((_, field)) = self.outlined.iter().find(|it| it.0 == found.type_id()) {
                return Err(place.fault(format!(
                    "`{name}` cannot stand among the components. Use the field `{field}`."
                )));
            }
            let component = ComponentType::of(found, place.at).expect("only components are found");
            let found = (component, self.shapes.of(found.type_info()));
            if !has_asked {
                self.known.insert(name.to_owned(), found.clone());
            }
            found
        };
        component.at = place.at;
        Ok((component, shape))
    }
}
