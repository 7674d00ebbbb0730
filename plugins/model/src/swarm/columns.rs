//! The components that some members of a swarm have, one array for each type.

use core::{
    any::{Any, TypeId},
    fmt,
};

use bevy_ecs::{entity::EntityMapper, prelude::*};
use bevy_reflect::{
    Reflect, TypeRegistry,
    serde::{ReflectDeserializeWithRegistry, ReflectSerializeWithRegistry},
};

use super::ReflectMemberComponent;

/// A `Vec<Option<C>>`, whatever its `C`.
trait Column: Any + Send + Sync {
    fn push_none(&mut self);
    /// Moves the last entry into the place of one, whose value `heir` gets.
    fn swap_remove(&mut self, index: usize, heir: Option<&mut EntityCommands>);
    fn clear(&mut self);
    fn len(&self) -> usize;
    fn map_entities(&mut self, mapper: &mut dyn EntityMapper);
    /// With the name of its type.
    fn entry(&self, index: usize) -> Option<(&dyn Any, &'static str)>;
    fn entries_mut(&mut self) -> Vec<&mut dyn Any>;
    fn component_type(&self) -> TypeId;
    fn duplicate(&self) -> Box<dyn Column>;
}

impl<C: Component + Clone> Column for Vec<Option<C>> {
    fn push_none(&mut self) {
        self.push(None);
    }

    fn swap_remove(&mut self, index: usize, heir: Option<&mut EntityCommands>) {
        if index < Vec::len(self)
            && let Some((value, heir)) = Vec::swap_remove(self, index).zip(heir)
        {
            heir.insert(value);
        }
    }

    fn clear(&mut self) {
        Vec::clear(self);
    }

    fn len(&self) -> usize {
        Vec::len(self)
    }

    fn map_entities(&mut self, mut mapper: &mut dyn EntityMapper) {
        (self.iter_mut().flatten()).for_each(|value| C::map_entities(value, &mut mapper));
    }

    fn entry(&self, index: usize) -> Option<(&dyn Any, &'static str)> {
        Some((self.get(index)?.as_ref()?, core::any::type_name::<C>()))
    }

    fn entries_mut(&mut self) -> Vec<&mut dyn Any> {
        self.iter_mut().flatten().map(|it| it as _).collect()
    }

    fn component_type(&self) -> TypeId {
        TypeId::of::<C>()
    }

    fn duplicate(&self) -> Box<dyn Column> {
        Box::new(self.clone())
    }
}

fn member_type<'r>(
    column: &dyn Column,
    registry: &'r TypeRegistry,
) -> Option<&'r ReflectMemberComponent> {
    registry.get_type_data(column.component_type())
}

/// Each is as long as the swarm.
#[derive(Reflect, Default)]
#[reflect(opaque)]
#[reflect(
    Clone,
    Debug,
    PartialEq,
    SerializeWithRegistry,
    DeserializeWithRegistry
)]
#[type_path = "bevy_lineage"]
pub struct Columns(Vec<Box<dyn Column>>);

impl Columns {
    pub fn get<C: Component>(&self) -> Option<&[Option<C>]> {
        let mut all = self.0.iter().map(|column| &**column as &dyn Any);
        all.find_map(|column| Some(column.downcast_ref::<Vec<_>>()?.as_slice()))
    }

    pub(super) fn of_member(&self, index: usize) -> impl Iterator<Item = (&dyn Any, &'static str)> {
        self.0.iter().filter_map(move |column| column.entry(index))
    }

    /// The values of all members, of the wanted types among those that can be saved.
    pub fn reflected(
        &self,
        registry: &TypeRegistry,
        mut is_wanted: impl FnMut(TypeId) -> bool,
    ) -> Vec<&dyn Reflect> {
        let mut all = Vec::new();
        for column in self.0.iter().filter(|it| is_wanted(it.component_type())) {
            if let Some(kind) = member_type(&**column, registry) {
                let entries = (0..column.len()).filter_map(|index| column.entry(index));
                all.extend(entries.filter_map(|(value, _)| kind.reflect(value)));
            }
        }
        all
    }

    /// As [`Self::reflected`].
    pub fn reflected_mut(
        &mut self,
        registry: &TypeRegistry,
        mut is_wanted: impl FnMut(TypeId) -> bool,
    ) -> Vec<&mut dyn Reflect> {
        let mut all = Vec::new();
        for column in (self.0.iter_mut()).filter(|it| is_wanted(it.component_type())) {
            if let Some(kind) = member_type(&**column, registry) {
                let entries = column.entries_mut().into_iter();
                all.extend(entries.filter_map(kind.reflect_mut));
            }
        }
        all
    }

    /// The array of a component, in a swarm of so many members.
    pub fn get_or_add<C: Component + Clone>(&mut self, members: usize) -> &mut [Option<C>] {
        if self.get::<C>().is_none() {
            self.0.push(Box::new(vec![None::<C>; members]));
        }
        let mut all = self
            .0
            .iter_mut()
            .map(|column| &mut **column as &mut dyn Any);
        let column = all.find_map(|column| column.downcast_mut::<Vec<_>>());
        column.map_or(&mut [], |column| {
            column.resize(members, None);
            column
        })
    }

    /// The number of members, if any has been given a component.
    pub(super) fn len(&self) -> usize {
        self.0.iter().map(|column| column.len()).max().unwrap_or(0)
    }

    pub(super) fn map_entities(&mut self, mapper: &mut dyn EntityMapper) {
        self.0
            .iter_mut()
            .for_each(|column| column.map_entities(mapper));
    }

    #[inline]
    pub(super) fn push_none(&mut self) {
        self.0.iter_mut().for_each(|column| column.push_none());
    }

    #[inline]
    pub(super) fn swap_remove(&mut self, index: usize, mut heir: Option<&mut EntityCommands>) {
        for column in &mut self.0 {
            column.swap_remove(index, heir.as_deref_mut());
        }
    }

    pub(super) fn clear(&mut self) {
        self.0.iter_mut().for_each(|column| column.clear());
    }
}

impl Clone for Columns {
    fn clone(&self) -> Self {
        Self(self.0.iter().map(|column| column.duplicate()).collect())
    }
}

/// The components need not be comparable, so only those without any are known to be equal.
impl PartialEq for Columns {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_empty() && other.0.is_empty()
    }
}

impl fmt::Debug for Columns {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} columns", self.0.len())
    }
}
