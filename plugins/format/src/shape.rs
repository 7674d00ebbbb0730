//! What the reader and the writer know of each type.
//!
//! Reflection is asked once for each type in a file. The reader and the writer then take the same
//! branch for it, which is what keeps them in step.

use alloc::sync::Arc;
use core::{any::TypeId, ops::Index};

use bevy_asset::{ReflectAsset, ReflectHandle};
use bevy_ecs::prelude::*;
use bevy_lineage_support::internal::{ReflectHiddenField, ReflectWrittenAs, is_bevys_path};
use bevy_platform::collections::HashMap;
use bevy_reflect::{
    NamedField, ReflectDeserialize, ReflectFromReflect, ReflectSerialize, Type, TypeInfo,
    TypeRegistration, TypeRegistry, UnnamedField, enums::VariantInfo,
};

use crate::{compat, patch::Maker, spelling::Spelling};

#[derive(Clone, Copy)]
pub(crate) struct ShapeId(usize);

pub(crate) struct Shape<'r> {
    pub(crate) type_: Type,
    pub(crate) registration: Option<&'r TypeRegistration>,
    pub(crate) maker: Arc<Maker>,
    /// It is tried before the `kind`.
    pub(crate) spelling: Option<Spelling>,
    pub(crate) kind: Kind<'r>,
    /// Its values can be compared and read, but the text would lack a part of one.
    pub(crate) is_unwritable: bool,
}

pub(crate) enum Kind<'r> {
    Entity,
    Handle {
        handle: &'r ReflectHandle,
        /// The asset's own type, if reflection can add one to the world.
        asset: Option<(ShapeId, &'r ReflectAsset)>,
    },
    Fields(Fields<'r>),
    Enum {
        variants: Vec<Variant<'r>>,
        is_option: bool,
    },
    /// A list or a set.
    Items {
        item: ShapeId,
        is_ordered: bool,
    },
    Map {
        key: ShapeId,
        value: ShapeId,
        is_ordered: bool,
    },
    /// Reflection cannot look inside, so only its serde traits can write it.
    Opaque,
}

pub(crate) struct Variant<'r> {
    pub(crate) name: &'static str,
    pub(crate) fields: Fields<'r>,
}

pub(crate) struct Fields<'r> {
    pub(crate) style: Style,
    pub(crate) slots: Vec<Slot>,
    pub(crate) hidden: Option<&'r ReflectHiddenField>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// `(x: 1, z: 3)`, of which any field may be left out.
    Named,
    /// `(1, 2, 3)`
    Ordered,
    /// `[1, 2, 3]`
    Array,
}

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) name: Option<&'static str>,
    pub(crate) shape: ShapeId,
    /// Bevy works the field out anew, so it is neither written nor compared.
    pub(crate) is_derived: bool,
}

impl Fields<'_> {
    /// The field of a wrapper, such as `Health(u32)`.
    pub(crate) fn wrapped(&self) -> Option<Slot> {
        match self.slots[..] {
            [only @ Slot { name: None, .. }] => Some(only),
            _ => None,
        }
    }
}

impl Shape<'_> {
    pub(crate) fn name(&self) -> &'static str {
        self.type_.short_path()
    }

    pub(crate) fn has<T: bevy_reflect::TypeData>(&self) -> bool {
        self.registration
            .is_some_and(TypeRegistration::contains::<T>)
    }

    /// Why an opaque type cannot be written and read again, with the remedy.
    pub(crate) fn objection(&self) -> Option<String> {
        let path = self.type_.path();
        if self.has::<ReflectSerialize>() && self.has::<ReflectDeserialize>() {
            None
        } else if is_bevys_path(path) {
            Some(format!("Bevy has no way to write a `{path}`."))
        } else if self.registration.is_none() {
            Some(format!(
                "`{path}` is not registered. Register it with `register_type`."
            ))
        } else {
            Some(format!(
                "a `{path}` cannot be written. Give it `ReflectSerialize` and `ReflectDeserialize`, \
                 with `#[reflect(Serialize, Deserialize)]` or with `register_type_data`."
            ))
        }
    }
}

/// The shapes of the types that a file has met, and of all the types in those.
pub(crate) struct Shapes<'r> {
    pub(crate) registry: &'r TypeRegistry,
    all: Vec<Shape<'r>>,
    by_type: HashMap<TypeId, ShapeId>,
}

impl<'r> Index<ShapeId> for Shapes<'r> {
    type Output = Shape<'r>;

    #[inline]
    fn index(&self, id: ShapeId) -> &Shape<'r> {
        &self.all[id.0]
    }
}

/// Reflection keeps the `r#` of a name that is a keyword.
fn plain(name: &'static str) -> &'static str {
    name.strip_prefix("r#").unwrap_or(name)
}

impl<'r> Shapes<'r> {
    pub(crate) fn new(registry: &'r TypeRegistry) -> Self {
        Self {
            registry,
            all: Vec::new(),
            by_type: HashMap::new(),
        }
    }

    pub(crate) fn of(&mut self, info: &'static TypeInfo) -> ShapeId {
        self.describe(*info.ty(), Some(info))
    }

    /// For a type that may not be registered with `from_reflect`, as no tuple is.
    pub(crate) fn made_by(
        &mut self,
        info: &'static TypeInfo,
        from_reflect: &ReflectFromReflect,
    ) -> ShapeId {
        let id = self.of(info);
        if !self[id].maker.can_make() {
            self.all[id.0].maker = Arc::new(Maker::converting(info, from_reflect));
        }
        id
    }

    /// Whether a value of a type may have an entity or a handle anywhere in it.
    pub(crate) fn may_link(&self, id: ShapeId) -> bool {
        self.any_within(id, |shape| {
            matches!(shape.kind, Kind::Entity | Kind::Handle { .. })
        })
    }

    /// Whether a type, or that of anything in its values, passes a test.
    pub(crate) fn any_within(&self, id: ShapeId, test: impl Fn(&Shape) -> bool) -> bool {
        let (mut unvisited, mut is_seen) = (vec![id], vec![false; self.all.len()]);
        while let Some(id) = unvisited.pop() {
            if core::mem::replace(&mut is_seen[id.0], true) {
                continue;
            } else if test(&self[id]) {
                return true;
            }
            let slots =
                |fields: &'_ Fields| Vec::from_iter(fields.slots.iter().map(|slot| slot.shape));
            match &self[id].kind {
                Kind::Fields(fields) => unvisited.extend(slots(fields)),
                Kind::Enum { variants, .. } => {
                    unvisited.extend(variants.iter().flat_map(|it| slots(&it.fields)))
                }
                Kind::Items { item, .. } => unvisited.push(*item),
                Kind::Map { key, value, .. } => unvisited.extend([key, value]),
                Kind::Entity | Kind::Handle { .. } | Kind::Opaque => {}
            }
        }
        false
    }

    fn describe(&mut self, type_: Type, info: Option<&'static TypeInfo>) -> ShapeId {
        if let Some(&known) = self.by_type.get(&type_.id()) {
            return known;
        }
        let (id, registration) = (ShapeId(self.all.len()), self.registry.get(type_.id()));
        let info = info.or(registration.map(TypeRegistration::type_info));
        // It is listed before its fields are looked at, since one of them may be of its own type.
        self.by_type.insert(type_.id(), id);
        self.all.push(Shape {
            type_,
            registration,
            maker: Arc::new(Maker::new(info, registration)),
            spelling: Spelling::of(type_.id()),
            kind: Kind::Opaque,
            is_unwritable: compat::UNWRITABLE.contains(&type_.path()),
        });
        if let Some(info) = info.filter(|_| !compat::RUN_TIME_IDS.contains(&type_.path())) {
            self.all[id.0].kind = self.kind_of(info, registration);
        }
        id
    }

    fn kind_of(
        &mut self,
        info: &'static TypeInfo,
        registration: Option<&'r TypeRegistration>,
    ) -> Kind<'r> {
        let path = info.type_path();
        if info.is::<Entity>() {
            return Kind::Entity;
        } else if let Some(handle) = registration.and_then(TypeRegistration::data::<ReflectHandle>)
        {
            let asset = self.registry.get(handle.asset_type_id());
            let written = asset.and_then(TypeRegistration::data::<ReflectWrittenAs>);
            let asset = asset.and_then(|it| {
                Some((
                    it.data()?,
                    written.map_or(it.type_info(), |it| it.type_info),
                ))
            });
            let asset = asset.map(|(store, info)| (self.of(info), store));
            return Kind::Handle { handle, asset };
        }
        let is_ordered = path.starts_with(compat::ORDERED_MODULE);
        match info {
            TypeInfo::Struct(fields) => Kind::Fields(Fields {
                hidden: registration.and_then(TypeRegistration::data),
                ..self.named(path, fields.iter())
            }),
            TypeInfo::TupleStruct(fields) => Kind::Fields(self.numbered(fields.iter())),
            TypeInfo::Tuple(fields) => Kind::Fields(self.numbered(fields.iter())),
            TypeInfo::Array(array) => {
                let slot = self.slot(None, array.item_ty(), array.item_info());
                Kind::Fields(Fields::new(Style::Array, vec![slot; array.capacity()]))
            }
            TypeInfo::Enum(variants) => Kind::Enum {
                variants: variants.iter().map(|it| self.variant(it)).collect(),
                is_option: path.starts_with(compat::OPTION),
            },
            TypeInfo::List(list) => Kind::Items {
                item: self.describe(list.item_ty(), list.item_info()),
                is_ordered: true,
            },
            TypeInfo::Set(set) => Kind::Items {
                item: self.describe(set.value_ty(), None),
                is_ordered,
            },
            TypeInfo::Map(map) => Kind::Map {
                key: self.describe(map.key_ty(), map.key_info()),
                value: self.describe(map.value_ty(), map.value_info()),
                is_ordered,
            },
            TypeInfo::Opaque(_) => Kind::Opaque,
        }
    }

    fn variant(&mut self, info: &VariantInfo) -> Variant<'r> {
        Variant {
            name: plain(info.name()),
            fields: match info {
                VariantInfo::Struct(fields) => self.named("", fields.iter()),
                VariantInfo::Tuple(fields) => self.numbered(fields.iter()),
                VariantInfo::Unit(_) => Fields::new(Style::Ordered, Vec::new()),
            },
        }
    }

    fn slot(
        &mut self,
        name: Option<&'static str>,
        type_: Type,
        info: Option<&'static TypeInfo>,
    ) -> Slot {
        Slot {
            name,
            shape: self.describe(type_, info),
            is_derived: false,
        }
    }

    fn named<'f>(
        &mut self,
        owner: &str,
        fields: impl Iterator<Item = &'f NamedField>,
    ) -> Fields<'r> {
        let slot = |field: &NamedField| Slot {
            is_derived: compat::DERIVED_FIELDS.contains(&(owner, field.name())),
            ..self.slot(Some(plain(field.name())), *field.ty(), field.type_info())
        };
        let is_vector = owner.starts_with(compat::VECTOR_MODULE);
        Fields::new(
            if is_vector {
                Style::Ordered
            } else {
                Style::Named
            },
            fields.map(slot).collect(),
        )
    }

    fn numbered<'f>(&mut self, fields: impl Iterator<Item = &'f UnnamedField>) -> Fields<'r> {
        let slots = fields.map(|field| self.slot(None, *field.ty(), field.type_info()));
        Fields::new(Style::Ordered, slots.collect())
    }
}

impl Fields<'_> {
    fn new(style: Style, slots: Vec<Slot>) -> Self {
        Self {
            style,
            slots,
            hidden: None,
        }
    }
}
