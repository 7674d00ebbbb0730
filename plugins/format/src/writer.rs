//! Writes components and values, and refuses what the reader could not make again.

mod equality;
mod handles;
mod values;

use alloc::{collections::BTreeSet, rc::Rc};
use core::{
    any::TypeId,
    cell::{Cell, OnceCell},
};

use bevy_asset::UntypedHandle;
use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::saving::entities_in;
use bevy_lineage_support::internal::is_bevys_path;
use bevy_platform::collections::HashMap;
use bevy_reflect::{Reflect, TypeInfo, TypeRegistry};

use equality::Equality;
pub use equality::field_at;
pub use handles::NoEntities;
use handles::WrittenAssets;
use values::ValueWriter;

use crate::{
    component_names::ComponentNames,
    error::Refusal,
    limits::Limits,
    paths::quote,
    shape::{Kind, Shape, ShapeId, Shapes},
};

/// How one kind of file names entities.
pub trait References {
    /// It is not asked for `Entity::PLACEHOLDER`.
    fn write(&mut self, entity: Entity, out: &mut String) -> Result<(), Refusal>;

    /// Whether a field that names this entity still does so after it has been inherited.
    fn is_inherited_as_it_is(&self, entity: Entity) -> bool;
}

/// A registered component type.
pub struct Writable {
    pub type_id: TypeId,
    pub path: &'static str,
    /// `Health`, or `"game::Health"` if that is ambiguous.
    pub name: String,
    pub reflect: ReflectComponent,
    pub default: Option<Box<dyn Reflect>>,
    /// Whether an `Entity` may be anywhere in its values.
    pub has_entities: bool,
    shape: ShapeId,
    /// Whether it is among the writer's `shortened`.
    is_listed: Cell<bool>,
}

/// What a file lists behind its values.
pub struct Tables {
    /// The whole paths of the components that go by their short names. A later version of the game
    /// may have another type of such a name.
    pub shortened: BTreeSet<&'static str>,
    /// What `Asset(0)` and so on stand for.
    pub assets: Vec<String>,
    pub handles: Vec<UntypedHandle>,
}

/// Writes the pieces of one file.
pub struct Writer<'w> {
    world: &'w World,
    shapes: Shapes<'w>,
    names: OnceCell<ComponentNames<'w>>,
    known: HashMap<ComponentId, Rc<Writable>>,
    /// The components that have been written by their short names.
    shortened: BTreeSet<&'static str>,
    assets: WrittenAssets,
}

impl<'w> Writer<'w> {
    /// If it `lists_assets`, an asset without a path is written once, into the
    /// [`Tables`]. Otherwise it is written wherever it is used.
    pub fn new(
        world: &'w World,
        registry: &'w TypeRegistry,
        limits: Limits,
        lists_assets: bool,
    ) -> Self {
        Self {
            world,
            shapes: Shapes::new(registry),
            names: OnceCell::new(),
            known: HashMap::new(),
            shortened: BTreeSet::new(),
            assets: WrittenAssets::new(limits, lists_assets),
        }
    }

    /// Ends a file. The writer can then write another.
    pub fn take_tables(&mut self) -> Tables {
        self.known.values().for_each(|it| it.is_listed.set(false));
        self.assets.begin_file();
        Tables {
            shortened: core::mem::take(&mut self.shortened),
            assets: core::mem::take(&mut self.assets.texts),
            handles: core::mem::take(&mut self.assets.handles),
        }
    }

    pub fn writable(&mut self, id: ComponentId) -> Result<Rc<Writable>, Refusal> {
        if let Some(known) = self.known.get(&id) {
            return Ok(known.clone());
        }
        let info = self.world.components().get_info(id);
        let name = info.map(|info| info.name().to_string()).unwrap_or_default();
        let writable = self.writable_of(info.and_then(|info| info.type_id()), &name)?;
        Ok(self.known.entry(id).or_insert(Rc::new(writable)).clone())
    }

    /// `name` is for the message that the type is not registered.
    pub fn writable_of(
        &mut self,
        type_id: Option<TypeId>,
        name: &str,
    ) -> Result<Writable, Refusal> {
        let type_ = type_id.and_then(|type_id| self.shapes.registry.get(type_id));
        let Some(type_) = type_.filter(|it| it.contains::<ReflectComponent>()) else {
            return Err(if type_.is_some() {
                format!(
                    "`{name}` is not registered as a component. Add `#[reflect(Component)]` to it, or \
                     call `register_type_data::<_, ReflectComponent>` for it."
                )
            } else if is_bevys_path(name) {
                format!("Bevy has no way to write a `{name}`.")
            } else {
                format!(
                    "`{name}` is not registered. Derive `Reflect` for it, add \
                     `#[reflect(Component)]`, and register it with `register_type`."
                )
            });
        };
        let names = self
            .names
            .get_or_init(|| ComponentNames::new(self.shapes.registry));
        let name = (names.short_name(type_))
            .map_or_else(|| quote(type_.type_info().type_path()), str::to_owned);
        self.writable_as(type_.type_id(), name)
    }

    /// For a component whose name in files is known, which spares a look at all others.
    pub fn writable_as(&mut self, type_id: TypeId, name: String) -> Result<Writable, Refusal> {
        let type_ = self.shapes.registry.get(type_id);
        let (type_, reflect) = (type_.and_then(|it| Some((it, it.data::<ReflectComponent>()?))))
            .ok_or_else(|| format!("`{name}` is no longer registered."))?;
        let (shape, path) = (
            self.shapes.of(type_.type_info()),
            type_.type_info().type_path(),
        );
        Ok(Writable {
            type_id: type_.type_id(),
            path,
            name,
            reflect: reflect.clone(),
            default: self.shapes[shape].maker.default(),
            has_entities: self
                .shapes
                .any_within(shape, |it| matches!(it.kind, Kind::Entity)),
            shape,
            is_listed: Cell::new(false),
        })
    }

    /// Whether any value of a type can be written, and without a look at the world.
    pub fn is_plain(&self, type_: &Writable) -> bool {
        let is_particular = |it: &Shape| {
            let is_open = matches!(it.kind, Kind::Fields(_) | Kind::Enum { .. });
            it.is_unwritable || !(is_open || it.spelling.is_some())
        };
        self.shapes[type_.shape].maker.can_make()
            && !self.shapes.any_within(type_.shape, is_particular)
    }

    /// Whether nothing has to be stated over `start` to get `value`. Without `references`, it
    /// passes over what cannot be compared.
    pub fn is_same(
        &self,
        type_: &Writable,
        [value, start]: [&dyn Reflect; 2],
        references: Option<&dyn References>,
    ) -> bool {
        let shapes = &self.shapes;
        Equality { shapes, references }.holds(
            type_.shape,
            value.as_partial_reflect(),
            start.as_partial_reflect(),
        )
    }

    fn values<'a>(
        &'a mut self,
        references: &'a mut dyn References,
        out: &'a mut String,
    ) -> ValueWriter<'a, 'w> {
        ValueWriter {
            world: self.world,
            shapes: &self.shapes,
            assets: &mut self.assets,
            references,
            out,
            depth: 0,
            has_opaque: false,
            is_in_key: false,
        }
    }

    /// Writes a component as its changes from `start`, which is what the reader will start from.
    pub fn write_component(
        &mut self,
        type_: &Writable,
        (value, start): (&dyn Reflect, Option<&dyn Reflect>),
        references: &mut dyn References,
        out: &mut String,
    ) -> Result<(), Refusal> {
        let (path, is_by_path) = (type_.path, type_.name.starts_with('"'));
        let maker = &self.shapes[type_.shape].maker;
        if !maker.can_make() && start.is_none_or(|start| start.reflect_clone().is_err()) {
            return Err(format!(
                "a `{path}` cannot be made through reflection. Add `#[reflect(Default)]` to it."
            ));
        }
        out.extend(if is_by_path {
            ["{ ", &type_.name, ": "]
        } else {
            ["", &type_.name, ""]
        });
        if !is_by_path && !type_.is_listed.replace(true) {
            self.shortened.insert(path);
        }
        let (arguments, start) = (out.len(), start.map(|it| it.as_partial_reflect()));
        let mut values = self.values(references, out);
        (values.write_arguments(type_.shape, value.as_partial_reflect(), start))
            .map_err(|reason| format!("in `{path}`, {reason}"))?;
        if values.has_opaque && self.hides_entities(type_, value) {
            return Err(format!(
                "a `{path}` has an entity where reflection cannot see it, which would dangle after \
                 a load. Derive `Reflect` without `opaque` for the type that holds it."
            ));
        }
        if is_by_path {
            out.push_str(if out.len() == arguments { "() }" } else { " }" });
        }
        Ok(())
    }

    /// Whether the component maps more entities than reflection finds in it.
    fn hides_entities(&self, type_: &Writable, value: &dyn Reflect) -> bool {
        let mapped = entities_in(&type_.reflect, value).map_or(0, |all| all.len());
        mapped > 0 && mapped > equality::count_entities(value.as_partial_reflect())
    }

    /// Whether an entity or a handle may be anywhere in the values of a type.
    pub fn may_link(&mut self, info: &'static TypeInfo) -> bool {
        let shape = self.shapes.of(info);
        self.shapes.may_link(shape)
    }

    /// Writes a value that is no component: its changes from `start`, or all of it. Returns `false`
    /// if there are no changes, and nothing is written.
    pub fn write_value(
        &mut self,
        info: &'static TypeInfo,
        (value, start): (&dyn Reflect, Option<&dyn Reflect>),
        references: &mut dyn References,
        out: &mut String,
    ) -> Result<bool, Refusal> {
        let (shape, path) = (self.shapes.of(info), info.type_path());
        let start = start.map(|it| it.as_partial_reflect());
        (self
            .values(references, out)
            .write_changes(shape, value.as_partial_reflect(), start))
        .map_err(|reason| format!("in `{path}`, {reason}"))
    }
}
