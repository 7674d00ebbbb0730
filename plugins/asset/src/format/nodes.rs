//! The outline of a file: its prefabs, their parts, and the list of each one's components.

use alloc::sync::Arc;
use core::{any::TypeId, fmt::Display};

use bevy_asset::AssetPath;
use bevy_camera::visibility::Visibility;
use bevy_ecs::prelude::*;
use bevy_lineage_prefab::{IsA, Mixins, Prefab, internal::Directive};
use bevy_reflect::{TypeRegistration, TypeRegistry, std_traits::ReflectDefault};
use bevy_transform::components::Transform;

use super::{
    Reader, Result, VERSION,
    paths::{check_prefab_name, read_part_path},
    shared,
    syntax::{Raw, Source},
};
use crate::{
    PrefabSource,
    document::{ComponentType, Document, Likeness, Node, PartPath, SCENE, Statement},
    error::{Fault, PrefabFileError, suggest},
    patch::Patch,
};

const FILE_FIELDS: [&str; 3] = ["version", "prefabs", "scene"];
const NODE_FIELDS: [&str; 9] = [
    "name",
    "before",
    "base",
    "mixins",
    "components",
    "without",
    "parts",
    "overrides",
    "without_parts",
];

pub(crate) fn read_document(
    text: String,
    path: &AssetPath<'static>,
    registry: &TypeRegistry,
) -> core::result::Result<Document, PrefabFileError> {
    let mut reader = Reader::new(path, registry);
    let outcome = reader.read_file(&Source::new(&text));
    reader.finish(text, outcome)
}

/// It comes first, since a later version may have other fields.
pub(super) fn check_version(fields: &[(Raw, Raw)], newest: u32) -> Result<()> {
    let Some(&(_, raw)) = fields.iter().find(|(name, _)| name.text() == "version") else {
        return Ok(());
    };
    match raw.parse::<u32>()? {
        0 => Err(raw.fault("The first version of the format is 1.")),
        version if version <= newest => Ok(()),
        newer => Err(raw.fault(format!(
            "The file has version {newer}, and this release reads up to version {newest}. Update bevy_lineage."
        ))),
    }
}

/// The value of each of `known`, in that order.
pub(super) fn match_fields<'a>(
    fields: Vec<(Raw<'a>, Raw<'a>)>,
    known: &[&str],
    owner: impl Display,
) -> Result<Vec<Option<Raw<'a>>>> {
    let mut values = vec![None; known.len()];
    for (key, value) in fields {
        let name = key.text();
        let index = known
            .iter()
            .position(|&known| known == name)
            .ok_or_else(|| {
                let advice = suggest(name, known.iter().copied());
                key.fault(format!("{owner} has no field `{name}`.{advice}"))
            })?;
        if values[index].replace(value).is_some() {
            return Err(key.fault(format!("`{name}` is given twice. Remove one.")));
        }
    }
    Ok(values)
}

pub(super) fn items(list: Option<Raw>) -> Result<Vec<Raw>> {
    list.map_or(Ok(Vec::new()), Raw::items)
}

pub(super) fn entries(map: Option<Raw>) -> Result<Vec<(Raw, Raw)>> {
    map.map_or(Ok(Vec::new()), Raw::entries)
}

/// The field that says what one of these components would.
fn field_instead_of(type_id: TypeId) -> Option<&'static str> {
    let fields = [
        (TypeId::of::<Name>(), "name"),
        (TypeId::of::<IsA>(), "base"),
        (TypeId::of::<PrefabSource>(), "base"),
        (TypeId::of::<Mixins>(), "mixins"),
        (TypeId::of::<Children>(), "parts"),
        (TypeId::of::<ChildOf>(), "parts"),
        (TypeId::of::<Prefab>(), "prefabs"),
    ];
    (fields.into_iter()).find_map(|(other, field)| (other == type_id).then_some(field))
}

/// The root of a scene, which can be moved and hidden.
pub(crate) fn placeable(registry: &TypeRegistry, at: usize) -> Node {
    let types = [
        registry.get(TypeId::of::<Transform>()),
        registry.get(TypeId::of::<Visibility>()),
    ];
    let default = |type_: &TypeRegistration| {
        let value = Patch::Value(type_.data::<ReflectDefault>()?.default());
        Some(Arc::new(Statement::whole(
            ComponentType::of(type_, at)?,
            value,
        )))
    };
    Node {
        at,
        components: types.into_iter().flatten().filter_map(default).collect(),
        ..Node::default()
    }
}

pub(super) fn read_downward_path(raw: Raw) -> Result<PartPath> {
    let path = read_part_path(raw)?;
    match path.steps.len() {
        0 => Err(raw.fault("This path is empty. Name a part.")),
        steps if steps > crate::limits::PART_DEPTH => Err(raw.fault("No part is that deep.")),
        _ => Ok(path),
    }
}

pub(super) fn read_sibling(raw: Raw) -> Result<Box<PartPath>> {
    let path = read_part_path(raw)?;
    if path.steps.len() != 1 {
        return Err(raw.fault("Expected the name of one sibling."));
    }
    Ok(Box::new(path))
}

impl<'a> Reader<'a> {
    fn read_file(&mut self, source: &Source) -> Result<()> {
        let root = source.root()?;
        self.document.is_blank = root.is_none();
        let fields = root.map_or(Ok(Vec::new()), |root| root.fields("`prefabs` or `scene`"))?;
        check_version(&fields, VERSION)?;
        let fields = match_fields(fields, &FILE_FIELDS, "A prefab file")?;
        let (prefabs, scene) = (entries(fields[1])?, fields[2]);
        if scene.is_some() || prefabs.is_empty() {
            let mut root = placeable(self.registry, scene.map_or(0, |scene| scene.at));
            for entry in items(scene)? {
                root.parts.push(self.read_node(entry)?);
            }
            self.document.add_prefab(shared(SCENE), root);
        }
        for (key, value) in prefabs {
            if !key.is_string() {
                return Err(key.fault("Expected the name of a prefab, in quotes."));
            }
            let name = shared(key.parse::<String>()?);
            if let Some(objection) = check_prefab_name(&name) {
                return Err(key.fault(objection));
            }
            if self.document.by_name.contains_key(&name) {
                return Err(key.fault(format!(
                    "There are two prefabs named `{name}`. Rename or remove one."
                )));
            }
            let mut node = self.read_node(value)?;
            if node.name.replace(name.clone()).is_some() {
                return Err(value.fault("A prefab is named by its key. Remove its `name`."));
            }
            self.document.add_prefab(name, node);
        }
        Ok(())
    }

    fn read_node(&mut self, raw: Raw) -> Result<Node> {
        let fields = match_fields(
            raw.fields("a prefab or part")?,
            &NODE_FIELDS,
            "A prefab or part",
        )?;
        let field = |name| fields[NODE_FIELDS.iter().position(|&known| known == name)?];
        let name: Option<String> = field("name").map(Raw::parse).transpose()?;
        let (components, parts) = (items(field("components"))?, items(field("parts"))?);
        let others = ["base", "mixins", "without", "overrides", "without_parts"].map(field);
        let details = components
            .iter()
            .chain(&parts)
            .chain(others.iter().flatten());
        let mut node = Node {
            at: raw.at,
            likeness: Likeness::of(details.map(|raw| raw.text())),
            before: field("before").map(read_sibling).transpose()?,
            name: name.filter(|name| !name.is_empty()).map(shared),
            base: (field("base").map(|base| self.read_prefab_name(base))).transpose()?,
            ..Node::default()
        };
        for mixin in items(field("mixins"))? {
            node.mixins.push(self.read_prefab_name(mixin)?);
        }
        for component in components {
            self.read_component(component, &mut node)?;
        }
        for name in items(field("without"))? {
            let component = self.read_component_name(name)?;
            check_unstated(&node, &component)?;
            node.without.push(component);
        }
        for part in parts {
            node.parts.push(self.read_node(part)?);
        }
        for (path, changes) in entries(field("overrides"))? {
            (node.overrides).push((read_downward_path(path)?, self.read_node(changes)?));
        }
        // A part's new base may bring what a longer path leads to.
        node.overrides.sort_by_key(|(path, _)| path.steps.len());
        for path in items(field("without_parts"))? {
            node.without_parts.push(read_downward_path(path)?);
        }
        Ok(node)
    }

    /// `Health(50)`, or `{ "game::Health": (50) }`.
    pub(super) fn read_component(&mut self, raw: Raw, node: &mut Node) -> Result<()> {
        let listed = match raw.name() {
            Some(name) if raw.is_call() => vec![(raw, name.to_owned(), raw.unnamed())],
            _ if raw.is_map() => (raw.entries()?.into_iter())
                .map(|(key, value)| Ok((key, key.parse()?, value)))
                .collect::<Result<_>>()?,
            _ => return Err(raw.fault("Expected a component, such as `Health(50)`.")),
        };
        for (place, name, value) in listed {
            let argument = || value.only_argument().ok().flatten();
            if let Some(directive) = Directive::named(&name) {
                let usage = || place.fault(format!("Name one component, as `{name}(Attack)`."));
                let subject = self.read_component_name(argument().ok_or_else(usage)?)?;
                node.directives.push((directive, subject));
                continue;
            }
            let hint = || Some(argument()?.name()?.to_owned());
            let (component, registration) = self.find_component(place, &name, hint)?;
            check_unstated(node, &component)?;
            let (patch, gap) = self.read_value(value, registration)?;
            let amendment = self.amendment.take();
            let only_field = (component.info.as_tuple_struct().ok())
                .filter(|fields| fields.field_len() == 1)
                .and_then(|fields| Some(fields.field_at(0)?.type_id()));
            if amendment
                .as_ref()
                .is_some_and(|(_, handle)| only_field != Some(*handle))
            {
                return Err(place.fault(
                    "`Inherited` is for a component that is one handle, such as `MeshMaterial3d`. Write this asset out whole.",
                ));
            }
            node.components.push(Arc::new(Statement {
                amendment: amendment.map(|(amendment, _)| Arc::new(amendment)),
                component,
                patch,
                links: core::mem::take(&mut self.links),
                gap,
            }));
        }
        Ok(())
    }

    /// `Health`, or `"game::Health"`.
    pub(super) fn read_component_name(&self, raw: Raw) -> Result<ComponentType> {
        let name = match raw.name() {
            Some(name) if raw.unnamed().is_empty() => name.to_owned(),
            _ if raw.is_string() => raw.parse()?,
            _ => return Err(raw.fault("Expected the name of a component, without a value.")),
        };
        Ok(self.find_component(raw, &name, || None)?.0)
    }

    fn find_component(
        &self,
        place: Raw,
        name: &str,
        argument: impl FnOnce() -> Option<String>,
    ) -> Result<(ComponentType, &'a TypeRegistration)> {
        let found =
            (self.components.find(name, argument)).map_err(|message| place.fault(message))?;
        if let Some(field) = field_instead_of(found.type_id()) {
            return Err(place.fault(format!(
                "`{name}` cannot stand among the components. Use the field `{field}`."
            )));
        }
        let component = ComponentType::of(found, place.at);
        Ok((component.expect("only components are found"), found))
    }
}

fn check_unstated(node: &Node, component: &ComponentType) -> Result<()> {
    let stated = node.components.iter().map(|stated| &stated.component);
    if (stated.chain(&node.without)).any(|other| other.info.ty() == component.info.ty()) {
        Err(Fault::new(
            component.at,
            format!("`{}` is listed twice. Remove one.", component.name()),
        ))
    } else {
        Ok(())
    }
}
