//! Finding a component type by the name that a file gives it.

use core::cell::RefCell;

use bevy_ecs::{prelude::*, reflect::ReflectResource};
use bevy_lineage_prefab::internal::Directive;
use bevy_platform::collections::HashMap;
use bevy_reflect::{TypeRegistration, TypeRegistry};

use crate::{compat::USUAL_MATERIALS, error::suggest};

/// The registered components, by their names without module and generic arguments.
pub(crate) struct ComponentNames<'a> {
    registry: &'a TypeRegistry,
    by_name: HashMap<&'static str, Vec<&'a TypeRegistration>>,
    /// The advice for each name that is no component's. A saved game may have one in each entry.
    advice: RefCell<HashMap<String, String>>,
}

fn is_component(registration: &TypeRegistration) -> bool {
    registration.contains::<ReflectComponent>() && !registration.contains::<ReflectResource>()
}

fn ident(registration: &TypeRegistration) -> Option<&'static str> {
    registration.type_info().type_path_table().ident()
}

impl<'a> ComponentNames<'a> {
    pub(crate) fn new(registry: &'a TypeRegistry) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for registration in registry.iter().filter(|type_| is_component(type_)) {
            if let Some(name) = ident(registration) {
                by_name.entry(name).or_default().push(registration);
            }
        }
        Self {
            registry,
            by_name,
            advice: RefCell::default(),
        }
    }

    /// Makes a name mean the type of this path, though others have the same name.
    pub(crate) fn prefer(&mut self, path: &str) {
        let type_ = self
            .registry
            .get_with_type_path(path)
            .filter(|it| is_component(it));
        if let Some((type_, name)) = type_.and_then(|it| Some((it, ident(it)?))) {
            // The arguments of a generic type tell which is meant.
            let module = |it: &TypeRegistration| it.type_info().type_path_table().module_path();
            (self.by_name.entry(name).or_default()).retain(|it| module(it) == module(type_));
        }
    }

    /// Finds a type by its name or path. `argument` is the name of its value, which tells generic
    /// types apart.
    pub(crate) fn find(
        &self,
        name: &str,
        argument: impl FnOnce() -> Option<String>,
    ) -> Result<&'a TypeRegistration, String> {
        let candidates = self.by_name.get(name).map_or(&[][..], Vec::as_slice);
        let with_argument = |argument: &str| {
            let short = format!("{name}<{argument}>");
            let mut found = (candidates.iter())
                .filter(|type_| type_.type_info().type_path_table().short_path() == short);
            match (found.next(), found.next()) {
                (Some(&only), None) => Some(only),
                _ => None,
            }
        };
        match candidates {
            [only] => Ok(only),
            [] => self.find_by_path(name),
            _ => (argument().as_deref().into_iter().chain(USUAL_MATERIALS))
                .find_map(with_argument)
                .ok_or_else(|| {
                    let mut paths: Vec<_> = (candidates.iter())
                        .map(|type_| type_.type_info().type_path())
                        .collect();
                    paths.sort_unstable();
                    format!(
                        "`{name}` is ambiguous: it may be `{}`. Write the whole path, as \
                         `{{ \"{}\": (..) }}`.",
                        paths.join("` or `"),
                        paths[0],
                    )
                }),
        }
    }

    fn find_by_path(&self, name: &str) -> Result<&'a TypeRegistration, String> {
        let registry = self.registry;
        let found =
            (registry.get_with_type_path(name)).or_else(|| registry.get_with_short_type_path(name));
        match found {
            Some(registration) if is_component(registration) => Ok(registration),
            Some(_) => Err(format!(
                "`{name}` is registered, but not as a component. If it is one, add \
                 `#[reflect(Component)]` to it."
            )),
            None => Err(format!(
                "There is no component `{name}`.{} If the type exists, derive `Reflect` for it, \
                 add `#[reflect(Component)]`, and register it with `register_type`.",
                self.advice_for(name),
            )),
        }
    }

    fn advice_for(&self, name: &str) -> String {
        // Each piece of advice compares the name with every component's.
        const MOST_ADVISED: usize = 100;
        let mut advice = self.advice.borrow_mut();
        if advice.len() < MOST_ADVISED && !advice.contains_key(name) {
            let short = name.rsplit("::").next().unwrap_or(name);
            advice.insert(
                name.to_owned(),
                suggest(short, self.by_name.keys().copied()),
            );
        }
        advice.get(name).cloned().unwrap_or_default()
    }

    /// The name that finds this type and no other, unless it takes the whole path.
    pub(crate) fn short_name(&self, registration: &TypeRegistration) -> Option<&'static str> {
        let name = ident(registration)?;
        let found = self.find(name, || None).ok()?;
        let is_reserved = Directive::named(name).is_some() || name.starts_with("r#");
        (found.type_id() == registration.type_id() && !is_reserved).then_some(name)
    }
}
