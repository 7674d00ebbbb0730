//! Writing a prefab's outline: its bases, components and parts, less what it inherits.

use core::any::TypeId;

use bevy_ecs::{
    component::{ComponentCloneBehavior, ComponentId, ComponentInfo},
    entity::EntityHashSet,
    prelude::*,
    relationship::RelationshipAccessor,
};
use bevy_lineage_prefab::{
    IsA, Mixins, Prefab,
    internal::{
        Directive, descends_from, dropped_components, inherited_from, inherited_parts, is_stated,
        parts_of, stated_bases,
    },
};
use bevy_platform::collections::HashMap;
use bevy_reflect::{TypeRegistration, std_traits::ReflectDefault};
use bevy_transform::components::{GlobalTransform, TransformTreeChanged};

use super::{Refusal, Writer, quote, unsupported};
use crate::{PrefabSource, SavePrefabError, document::Step, limits};

/// The modules of the components that Bevy adds and fills in by itself.
const DERIVED: [&str; 4] = [
    "bevy_transform::",
    "bevy_camera::visibility::",
    "bevy_camera::primitives::",
    "bevy_render::sync_world::",
];

/// The fields of a node, each as the text of its entries.
#[derive(Default)]
struct Written {
    name: Option<String>,
    base: Option<String>,
    mixins: Vec<String>,
    components: Vec<String>,
    without: Vec<String>,
    parts: Vec<Written>,
    overrides: Vec<(Vec<Step>, Written)>,
    without_parts: Vec<Vec<Step>>,
}

impl Written {
    fn changes_itself(&self) -> bool {
        let lists = [&self.mixins, &self.components, &self.without];
        self.name.is_some()
            || self.base.is_some()
            || !self.parts.is_empty()
            || lists.iter().any(|list| !list.is_empty())
    }

    fn text(&self, level: usize) -> String {
        let mut fields = Vec::new();
        fields.extend(
            self.name
                .iter()
                .map(|name| format!("name: {}", quote(name))),
        );
        fields.extend(self.base.iter().map(|base| format!("base: {base}")));
        let changes = |(path, node): &(Vec<Step>, Self)| {
            format!("{}: {}", path_text(path), node.text(level + 2))
        };
        let lists: [(_, _, Vec<String>); 6] = [
            ("mixins", "[]", self.mixins.clone()),
            ("components", "[]", self.components.clone()),
            ("without", "[]", self.without.clone()),
            (
                "parts",
                "[]",
                self.parts.iter().map(|part| part.text(level + 2)).collect(),
            ),
            (
                "overrides",
                "{}",
                self.overrides.iter().map(changes).collect(),
            ),
            (
                "without_parts",
                "[]",
                self.without_parts
                    .iter()
                    .map(|path| path_text(path))
                    .collect(),
            ),
        ];
        for (name, brackets, items) in lists.into_iter().filter(|list| !list.2.is_empty()) {
            fields.push(format!("{name}: {}", enclose(brackets, &items, level + 1)));
        }
        enclose("()", &fields, level)
    }
}

/// On one line if they fit, and otherwise one to a line.
fn enclose(brackets: &str, items: &[String], level: usize) -> String {
    const WIDTH: usize = 80;
    let ((open, close), indent) = (brackets.split_at(1), "    ".repeat(level));
    let length: usize = items.iter().map(|item| item.len() + 2).sum();
    if items.is_empty()
        || (indent.len() + length <= WIDTH && items.iter().all(|item| !item.contains('\n')))
    {
        return format!("{open}{}{close}", items.join(", "));
    }
    let lines: String = items
        .iter()
        .map(|item| format!("{indent}    {item},\n"))
        .collect();
    format!("{open}\n{lines}{indent}{close}")
}

fn path_text(steps: &[Step]) -> String {
    let is_plain = |step: &Step| {
        let is_special = |char: char| "/\\\"'".contains(char) || char.escape_debug().len() > 1;
        step.nth.is_none() && !step.name.is_empty() && !step.name.contains(is_special)
    };
    if steps.iter().all(is_plain) {
        return quote(
            &steps
                .iter()
                .map(|step| &*step.name)
                .collect::<Vec<_>>()
                .join("/"),
        );
    }
    let listed = steps.iter().map(|step| match step.nth {
        Some(nth) => format!("({}, {nth})", quote(&step.name)),
        None => quote(&step.name),
    });
    format!("[{}]", listed.collect::<Vec<_>>().join(", "))
}

fn name_of(world: &World, entity: Entity) -> &str {
    world.get::<Name>(entity).map_or("", Name::as_str)
}

/// The step to each of some siblings.
fn steps_to(world: &World, siblings: &[Entity]) -> Vec<Step> {
    let mut counts = HashMap::<&str, usize>::new();
    let mut steps = Vec::new();
    for &sibling in siblings {
        let name = name_of(world, sibling);
        let nth = Some(*counts.entry(name).and_modify(|nth| *nth += 1).or_default());
        steps.push(Step {
            name: name.into(),
            nth,
        });
    }
    for step in &mut steps {
        step.nth = step
            .nth
            .filter(|_| counts[&*step.name] > 0 || step.name.is_empty());
    }
    steps
}

impl<'a> Writer<'a> {
    pub(super) fn write_prefab(&mut self, root: Entity) -> Result<String, SavePrefabError> {
        Ok(self.write_node(root, 0)?.text(2))
    }

    fn write_node(&mut self, entity: Entity, depth: usize) -> Result<Written, SavePrefabError> {
        let world = self.world;
        if depth > limits::PART_DEPTH {
            return Err(unsupported(
                world,
                entity,
                crate::build::too_deep(0).message,
            ));
        }
        let mut node = self
            .write_own(entity)
            .map_err(|reason| unsupported(world, entity, reason))?;

        let inherited = inherited_parts(world, entity);
        let standing: EntityHashSet = inherited.iter().filter_map(|slot| slot.part).collect();
        let declared: Vec<Entity> = parts_of(world, entity)
            .filter(|part| !standing.contains(part))
            .collect();
        let sources = inherited.iter().map(|slot| slot.source);
        let steps = steps_to(
            world,
            &sources.chain(declared.iter().copied()).collect::<Vec<_>>(),
        );
        // An entry of `parts` means an inherited namesake while there is one left.
        let contested: Vec<&str> = (steps[inherited.len()..].iter())
            .filter(|step| step.nth.is_some() && !step.name.is_empty())
            .map(|step| &*step.name)
            .collect();

        for (slot, step) in inherited.iter().zip(&steps) {
            let own = slot
                .part
                .filter(|&part| world.get(part) == Some(&ChildOf(entity)));
            let mut changes = own.map_or(Ok(Written::default()), |part| {
                self.write_node(part, depth + 1)
            })?;
            let name = own.map_or(&*step.name, |part| name_of(world, part));
            if slot.part.is_none() {
                node.without_parts.push(vec![step.clone()]);
            }
            if name != &*step.name && (name.is_empty() || contested.contains(&&*step.name)) {
                let reason = "an inherited part has lost its name, or has left it to a new part. Give it that name again.";
                return Err(unsupported(world, entity, reason.to_owned()));
            } else if contested.contains(&&*step.name) {
                changes.name = Some(name.to_owned());
                node.parts.push(changes);
                continue;
            }
            changes.name = (name != &*step.name).then(|| name.to_owned());
            let below = |path: Vec<Step>| core::iter::once(step.clone()).chain(path).collect();
            if changes.changes_itself() {
                node.overrides.push((vec![step.clone()], changes));
            } else {
                (node.overrides).extend(
                    changes
                        .overrides
                        .into_iter()
                        .map(|(path, node)| (below(path), node)),
                );
                (node.without_parts).extend(changes.without_parts.into_iter().map(below));
            }
        }
        for part in declared {
            let mut written = self.write_node(part, depth + 1)?;
            written.name = Some(name_of(world, part).to_owned()).filter(|name| !name.is_empty());
            node.parts.push(written);
        }
        Ok(node)
    }

    fn write_own(&mut self, entity: Entity) -> Result<Written, Refusal> {
        let world = self.world;
        let (base, mixins) = stated_bases(world, entity);
        let source = world.get::<PrefabSource>(entity).filter(|_| base.is_none());
        let loading = |source: &PrefabSource| {
            let path = source
                .0
                .path()
                .ok_or("its base has not loaded. Save it later.")?;
            Ok(quote(&path.to_string()))
        };
        let mut node = Written {
            base: (base
                .map(|base| self.prefab_name(base))
                .or(source.map(loading)))
            .transpose()?,
            mixins: mixins
                .iter()
                .map(|&mixin| self.prefab_name(mixin))
                .collect::<Result<_, _>>()?,
            ..Written::default()
        };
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
        Ok(node)
    }

    fn component_type(&self, id: ComponentId) -> Result<&'a TypeRegistration, Refusal> {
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

    fn component_name(&self, id: ComponentId) -> Result<String, Refusal> {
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
        let value = read(entity)
            .ok_or("it has lost a component.")?
            .as_partial_reflect();
        let inherited = inherited_from(world, entity, id).and_then(read);
        let default = type_.data::<ReflectDefault>().map(ReflectDefault::default);
        let start = inherited
            .or(default.as_deref())
            .map(|start| start.as_partial_reflect());

        let path = type_.type_info().type_path();
        let changes = (self.write_changes(value, start))
            .map_err(|reason| format!("in `{path}`, {reason}"))?;
        let is_derived = is_required && DERIVED.iter().any(|module| path.starts_with(module));
        if changes.is_none() && (inherited.is_some() || is_derived) {
            return Ok(None);
        }
        let arguments = self.as_arguments(value, changes)?;
        Ok(Some(match self.components.short_name(type_) {
            Some(name) if arguments == "()" => name.to_owned(),
            Some(name) => format!("{name}{arguments}"),
            None => format!("{{ {}: {arguments} }}", quote(path)),
        }))
    }

    /// How the file refers to an entity from within the present prefab.
    pub(super) fn write_entity(&mut self, target: Entity) -> Result<String, Refusal> {
        let world = self.world;
        if target == Entity::PLACEHOLDER {
            return Ok("Placeholder".to_owned());
        }
        // The way up, in the prefab that has the entity. That may be a base of the present one.
        let is_prefab = |entity: &Entity| world.get::<Prefab>(*entity).is_some();
        let parent = |&entity: &Entity| world.get(entity).map(ChildOf::parent).filter(is_prefab);
        let chain: Vec<Entity> = core::iter::successors(Some(target), parent).collect();
        if chain.len() == 1 && target != self.root {
            return Ok(format!("Prefab({})", self.prefab_name(target)?));
        }
        let (mut here, mut steps) = (self.root, Vec::new());
        for &link in chain.iter().rev().skip(1) {
            let parts: Vec<Entity> = parts_of(world, here).collect();
            let found = (parts.iter().position(|&part| part == link)).or_else(|| {
                parts
                    .iter()
                    .position(|&part| descends_from(world, part, link))
            });
            let index = found
                .ok_or("it refers to a part of another prefab. Refer to a part of its own.")?;
            steps.push(steps_to(world, &parts).swap_remove(index));
            here = parts[index];
        }
        Ok(path_text(&steps))
    }
}

fn is_bevys(type_: &TypeRegistration) -> bool {
    type_.type_info().type_path().starts_with("bevy_")
}

/// Whether the outline says it, or Bevy keeps it up to date.
fn is_structure(info: &ComponentInfo) -> bool {
    let types = [
        TypeId::of::<Prefab>(),
        TypeId::of::<IsA>(),
        TypeId::of::<Mixins>(),
        TypeId::of::<PrefabSource>(),
        TypeId::of::<Name>(),
        TypeId::of::<ChildOf>(),
        TypeId::of::<GlobalTransform>(),
        TypeId::of::<TransformTreeChanged>(),
        TypeId::of::<bevy_ecs::observer::ObservedBy>(),
    ];
    info.type_id()
        .is_none_or(|type_id| types.contains(&type_id))
        || matches!(info.clone_behavior(), ComponentCloneBehavior::Ignore)
        || matches!(
            info.relationship_accessor(),
            Some(RelationshipAccessor::RelationshipTarget { .. })
        )
}
