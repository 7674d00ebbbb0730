//! Cloning component values from one entity to another.
//!
//! A copy is made as Bevy's `EntityCloner` makes it: by `Clone` if the type has that, and otherwise
//! by reflection. But only the cloner can call the `Clone` of a type that nobody has named to us,
//! and it does an insert of its own. So an entity gets its copies in up to three inserts:
//!
//! 1. *Early*: what the cloner copies and nobody watches, so that nobody sees the gap.
//! 2. The *row*: all that we can clone ourselves, along with the entity's place in the hierarchy.
//! 3. *Late*: what has a hook or an observer, which then finds everything else in place.

mod compare;
mod fields;
mod insertion;
mod references;
mod row;

use alloc::sync::Arc;

use bevy_ecs::{
    component::{ComponentCloneBehavior, ComponentId},
    entity::EntityMapper,
    prelude::*,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_support::internal::{Stowed, is_insert_watched, requirements};
use bevy_platform::collections::{HashMap, HashSet};
use bevy_reflect::ReflectFromPtr;
use bevy_transform::components::Transform;
use smallvec::SmallVec;
use tracing::warn;

pub use compare::clone_reflected;
pub(crate) use compare::{has_value, is_default, is_reflected, same_value};
pub use compare::{type_data, value_on};
pub use insertion::copy_component;
pub(crate) use insertion::{Insertion, Remap, Scratch, copy_all, insert_row, insert_row_with};
pub use references::entities_in;
pub(crate) use references::{Probed, probe_references, redirect, retarget};
pub use references::{may_refer, references};
pub use row::read;
pub(crate) use row::{Row, take_copy_target};

/// A component without data of its own, and the way to add one.
#[derive(Clone, Copy)]
pub(crate) struct Tag {
    pub(crate) id: ComponentId,
    push: fn(&mut Row, &World, ComponentId),
}

impl Tag {
    pub(crate) fn of<T: Component + Default>(world: &mut World) -> Self {
        Self {
            id: world.register_component::<T>(),
            push: |row, world, id| row.push(world, id, T::default()),
        }
    }

    pub(crate) fn push(self, row: &mut Row, world: &World) {
        (self.push)(row, world, self.id);
    }
}

/// A value that outlives its entity, and adds a clone of itself to a row.
pub(crate) type Snapshot = Arc<dyn Fn(&mut Row, &World) + Send + Sync>;

/// The `Clone` of a type that has been named to us.
#[derive(Clone, Copy)]
struct Typed {
    /// Clones an entity's value and maps its entities. Without a row, it drops the clone.
    push: fn(Option<&mut Row>, &World, ComponentId, Entity, &mut dyn EntityMapper),
    snapshot: fn(&World, ComponentId, Entity) -> Option<Snapshot>,
}

/// What is known about copying each component type.
#[derive(Resource)]
pub(crate) struct Copiers {
    typed: HashMap<ComponentId, Typed>,
    /// The types whose failure to copy has been reported.
    reported: HashSet<ComponentId>,
    /// The types in whose values the cloner has met an entity.
    referring: HashSet<ComponentId>,
    /// The types that come late, and whose entities the cloner would leave as they are.
    late_mapped: HashSet<ComponentId>,
}

impl FromWorld for Copiers {
    fn from_world(world: &mut World) -> Self {
        let mut copiers = Self {
            typed: HashMap::new(),
            reported: HashSet::new(),
            referring: HashSet::new(),
            late_mapped: HashSet::new(),
        };
        copiers.add::<Transform>(world.register_component::<Transform>());
        copiers.add::<Name>(world.register_component::<Name>());
        copiers
    }
}

impl Copiers {
    pub(crate) fn add<T: Component + Clone>(&mut self, id: ComponentId) {
        let typed = Typed {
            push: |row, world, id, from, mut mapper| {
                if let Some(mut value) = row::read::<T>(world, from, id).cloned() {
                    T::map_entities(&mut value, &mut mapper);
                    if let Some(row) = row {
                        row.push(world, id, value);
                    }
                }
            },
            snapshot: |world, id, from| {
                let value = row::read::<T>(world, from, id)?.clone();
                Some(Arc::new(move |row, world| {
                    row.push(world, id, value.clone())
                }))
            },
        };
        self.typed.insert(id, typed);
    }
}

/// Lets `T` be copied by a plain call of `clone`, which is the quickest way.
pub fn copy_by_clone<T: Component + Clone>(world: &mut World) {
    let id = world.register_component::<T>();
    world.resource_mut::<Copiers>().add::<T>(id);
}

/// Keeps a value whose entity is about to go.
pub(crate) fn snapshot(world: &World, id: ComponentId, from: Entity) -> Option<Snapshot> {
    if let Some(typed) = world.resource::<Copiers>().typed.get(&id) {
        return (typed.snapshot)(world, id, from);
    }
    let value = clone_reflected(world, id, from)?;
    Some(Arc::new(move |row, world| {
        if let Ok(value) = value.reflect_clone() {
            row.push_reflected(world, id, value);
        }
    }))
}

/// The insert in which a copy arrives, and the way that it is made.
#[derive(Clone)]
enum Route {
    Early,
    Typed(Typed),
    Reflected(Arc<(ReflectFromPtr, ReflectComponent)>),
    /// In the row too, since the cloner would leave its entities as they are.
    Mapped,
    Late,
}

/// A component to copy, and where from.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) id: ComponentId,
    pub(crate) author: Entity,
    route: Route,
}

fn is_zero_sized(world: &World, id: ComponentId) -> bool {
    (world.components().get_info(id)).is_some_and(|info| info.layout().size() == 0)
}

/// Whether a type has been named to us, so that we call its `clone` ourselves.
pub(crate) fn is_typed(world: &World, id: ComponentId) -> bool {
    world.resource::<Copiers>().typed.contains_key(&id)
}

/// Whether inserting a component runs a hook or an observer, for itself or for what it requires.
pub(crate) fn is_watched(world: &World, id: ComponentId) -> bool {
    is_insert_watched(world, id) || requirements(world, id).any(|id| is_insert_watched(world, id))
}

impl Source {
    /// Warns once for each component that cannot be copied, unless it comes as a requirement.
    pub(crate) fn new(world: &mut World, id: ComponentId, author: Entity) -> Option<Self> {
        if let Some(mut route) = Self::route(world, id, author) {
            // The observer of a joint must find the bodies that it names complete.
            if matches!(route, Route::Mapped) && is_watched(world, id) {
                world.resource_mut::<Copiers>().late_mapped.insert(id);
                route = Route::Late;
            }
            return Some(Self { id, author, route });
        }
        let siblings = world.get_entity(author).ok()?.location().archetype_id;
        if !is_required(world, id, world.archetypes()[siblings].iter_components())
            && world.resource_mut::<Copiers>().reported.insert(id)
        {
            warn!(
                "`{}` on {} cannot be copied, so nothing inherits it. Derive `Clone` for it, or \
                 derive `Reflect` and register it, or call `never_inherit` for it.",
                world.components().get_name(id)?,
                world.path(author),
            );
        }
        None
    }

    fn route(world: &World, id: ComponentId, author: Entity) -> Option<Route> {
        let behavior = world.components().get_info(id)?.clone_behavior();
        if !matches!(behavior, ComponentCloneBehavior::Ignore)
            && references::reflected_mapping(world, id, author).is_some()
        {
            return Some(Route::Mapped);
        }
        if let Some(&typed) = world.resource::<Copiers>().typed.get(&id) {
            return Some(Route::Typed(typed));
        }
        let has_clone = match behavior {
            ComponentCloneBehavior::Ignore => return None,
            ComponentCloneBehavior::Custom(_) => true,
            ComponentCloneBehavior::Default => {
                // The cloner would panic on a clone of another type.
                let value = compare::reflected(world, id, author)?;
                if value.reflect_clone().is_ok() {
                    row::clone_reflected(value)?;
                }
                false
            }
        };
        if is_watched(world, id) {
            return Some(Route::Late);
        }
        if has_clone && !is_zero_sized(world, id) {
            return Some(Route::Early);
        }
        Some(Self::by_reflection(world, id, author).unwrap_or(Route::Early))
    }

    fn by_reflection(world: &World, id: ComponentId, author: Entity) -> Option<Route> {
        compare::reflected(world, id, author)?;
        let types = (
            compare::type_data(world, id)?,
            compare::type_data(world, id)?,
        );
        Some(Route::Reflected(Arc::new(types)))
    }

    pub(crate) fn is_late(&self) -> bool {
        matches!(self.route, Route::Late)
    }

    /// Whether we clone it ourselves. Only such a route stays the same when the app adds an
    /// observer.
    pub(crate) fn is_typed(&self) -> bool {
        matches!(self.route, Route::Typed(_))
    }

    /// Whether the value has an entity in it. `None` if only copying it can tell, and no value of
    /// its type has had one so far.
    pub(crate) fn refers(&self, world: &World) -> Option<bool> {
        match references(world, self.id, self.author) {
            Some(entities) => Some(!entities.is_empty()),
            None => (world.resource::<Copiers>().referring.contains(&self.id)).then_some(true),
        }
    }
}

/// Whether any of `components` requires `id`.
pub(crate) fn is_required(
    world: &World,
    id: ComponentId,
    components: impl IntoIterator<Item = ComponentId>,
) -> bool {
    (components.into_iter()).any(|other| requirements(world, other).any(|required| required == id))
}

/// Makes a component late if it requires a late one, so that no hook meets a default in place of
/// the prefab's value.
pub(crate) fn defer_dependents(world: &World, sources: &mut [Source]) {
    let ids: SmallVec<[ComponentId; 16]> = sources.iter().map(|source| source.id).collect();
    for index in 0..sources.len() {
        let Source { id, author, .. } = sources[index];
        if !sources[index].is_late() || !is_required(world, id, ids.iter().copied()) {
            continue;
        }
        // Without data, the default is as good as the prefab's, and need hold nothing back.
        if is_zero_sized(world, id) {
            sources[index].route = Source::by_reflection(world, id, author).unwrap_or(Route::Late);
            continue;
        }
        for source in sources.iter_mut() {
            // The cloner would not find a stowed value.
            let is_for_cloner = !matches!(source.route, Route::Mapped)
                && Stowed::id_for(world, source.id).is_none();
            if is_required(world, id, [source.id]) && is_for_cloner {
                source.route = Route::Late;
            }
        }
    }
}

/// Removes those of `ids` that the entity has, in one move.
pub(crate) fn remove_all(
    world: &mut World,
    entity: Entity,
    ids: impl IntoIterator<Item = ComponentId>,
) {
    let Ok(mut entity) = world.get_entity_mut(entity) else {
        return;
    };
    let mut present: SmallVec<[ComponentId; 8]> = ids
        .into_iter()
        .filter(|&id| entity.contains_id(id))
        .collect();
    // Bevy keeps a bundle for every order that it meets.
    present.sort_unstable();
    present.dedup();
    if !present.is_empty() {
        entity.remove_by_ids(&present);
    }
}
