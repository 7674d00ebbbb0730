//! Cloning component values from one entity to another.

mod compare;
mod row;

use alloc::sync::Arc;

use bevy_ecs::{
    bundle::BundleScratch,
    component::{ComponentCloneBehavior, ComponentId},
    entity::{EntityCloner, EntityMapper},
    prelude::*,
    relationship::RelationshipHookMode,
};
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_reflect::ReflectFromPtr;
use smallvec::SmallVec;
use tracing::warn;

pub(crate) use compare::{clone_reflected, has_value, same_value};
pub(crate) use row::Row;

use crate::policy::Policies;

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

/// The way to clone one component type, the quickest first.
#[derive(Clone)]
pub(crate) enum Copier {
    Typed {
        push: fn(&mut Row, &World, ComponentId, Entity, &mut dyn EntityMapper),
        snapshot: fn(&World, ComponentId, Entity) -> Option<Snapshot>,
    },
    Reflected(Arc<(ReflectFromPtr, ReflectComponent)>),
    /// Only `EntityCloner` reaches the `Clone` of a type that nobody has registered. It costs a
    /// second insert.
    Cloner,
}

impl Copier {
    pub(crate) fn typed<T: Component + Clone>() -> Self {
        Self::Typed {
            push: |row, world, id, from, mut mapper| {
                if let Some(mut value) = row::read::<T>(world, from, id).cloned() {
                    T::map_entities(&mut value, &mut mapper);
                    row.push(world, id, value);
                }
            },
            snapshot: |world, id, from| {
                let value = world.get::<T>(from)?.clone();
                Some(Arc::new(move |row, world| {
                    row.push(world, id, value.clone())
                }))
            },
        }
    }

    /// The copier of a component, or `None` if it is neither `Clone` nor reflected.
    pub(crate) fn find(world: &World, id: ComponentId) -> Option<Self> {
        if let Some(copier) = world.resource::<Policies>().copiers.get(&id) {
            return Some(copier.clone());
        }
        let info = world.components().get_info(id)?;
        let registry = world
            .get_resource::<AppTypeRegistry>()
            .map(|registry| registry.read());
        let registration = info
            .type_id()
            .and_then(|type_id| registry.as_ref()?.get(type_id));
        let from_ptr = registration.and_then(|registration| registration.data::<ReflectFromPtr>());
        let component =
            registration.and_then(|registration| registration.data::<ReflectComponent>());
        match (from_ptr, component, info.clone_behavior()) {
            (None, _, ComponentCloneBehavior::Default) | (_, _, ComponentCloneBehavior::Ignore) => {
                None
            }
            // A relationship needs its hooks, which the first insert of a part skips.
            (Some(from_ptr), Some(component), _) if info.relationship_accessor().is_none() => Some(
                Self::Reflected(Arc::new((from_ptr.clone(), component.clone()))),
            ),
            _ => Some(Self::Cloner),
        }
    }

    /// Keeps a value whose entity is about to go.
    pub(crate) fn snapshot(
        &self,
        world: &World,
        id: ComponentId,
        from: Entity,
    ) -> Option<Snapshot> {
        match self {
            Self::Typed { snapshot, .. } => snapshot(world, id, from),
            Self::Reflected(types) => {
                let value = row::reflect(world, from, id, &types.0)?
                    .reflect_clone()
                    .ok()?;
                Some(Arc::new(move |row, world| {
                    if let Ok(value) = value.reflect_clone() {
                        row.push_reflected(world, id, value);
                    }
                }))
            }
            Self::Cloner => None,
        }
    }
}

/// A component to copy, and where from.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) id: ComponentId,
    pub(crate) author: Entity,
    pub(crate) copier: Copier,
}

impl Source {
    /// Warns once for each component that cannot be copied, unless it comes as a requirement.
    pub(crate) fn new(world: &mut World, id: ComponentId, author: Entity) -> Option<Self> {
        if let Some(copier) = Copier::find(world, id) {
            return Some(Self { id, author, copier });
        }
        let siblings = world
            .get_entity(author)
            .ok()?
            .archetype()
            .components()
            .to_vec();
        if !is_required(world, id, siblings) && world.resource_mut::<Policies>().reported.insert(id)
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
}

/// Whether any of `components` requires `id`.
pub(crate) fn is_required(
    world: &World,
    id: ComponentId,
    components: impl IntoIterator<Item = ComponentId>,
) -> bool {
    let mut infos = components
        .into_iter()
        .filter_map(|other| world.components().get_info(other));
    infos.any(|info| {
        info.required_components()
            .iter_ids()
            .any(|required| required == id)
    })
}

/// Sends a component to the second insert if it requires one that is there, so that no hook
/// meets a default in place of the prefab's value.
pub(crate) fn defer_dependents(world: &World, sources: &mut [Source]) {
    let late = sources
        .iter()
        .filter(|source| matches!(source.copier, Copier::Cloner));
    for id in late.map(|source| source.id).collect::<Vec<_>>() {
        for source in sources.iter_mut() {
            if is_required(world, id, [source.id]) {
                source.copier = Copier::Cloner;
            }
        }
    }
}

/// Decides what the entities in a copied value become.
pub(crate) trait Remap {
    /// What `entity` becomes in a value that was set on `author`.
    fn remap(&self, author: Entity, entity: Entity) -> Entity;
}

/// Leaves every entity as it is.
impl Remap for () {
    fn remap(&self, _: Entity, entity: Entity) -> Entity {
        entity
    }
}

struct Mapper<'a> {
    remap: &'a dyn Remap,
    author: Entity,
    /// `EntityCloner` first asks where to clone to.
    target: Option<Entity>,
}

impl EntityMapper for Mapper<'_> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        (self.target.take()).unwrap_or_else(|| self.remap.remap(self.author, source))
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// The components of one insert, and those that have to follow in a second.
pub(crate) struct Insertion<'a> {
    pub(crate) row: Row<'a>,
    late: SmallVec<[(Entity, ComponentId); 4]>,
}

impl<'a> Insertion<'a> {
    pub(crate) fn new(world: &World, scratch: &'a mut BundleScratch) -> Self {
        Self {
            row: Row::new(world, scratch),
            late: SmallVec::new(),
        }
    }

    #[inline]
    pub(crate) fn copy(&mut self, world: &World, source: &Source, remap: &dyn Remap) {
        let &Source { id, author, .. } = source;
        let mut mapper = Mapper {
            remap,
            author,
            target: None,
        };
        match &source.copier {
            Copier::Typed { push, .. } => push(&mut self.row, world, id, author, &mut mapper),
            Copier::Reflected(types) => {
                match row::reflect(world, author, id, &types.0).map(|value| value.reflect_clone()) {
                    Some(Ok(mut value)) => {
                        types.1.map_entities(&mut *value, &mut mapper);
                        self.row.push_reflected(world, id, value);
                    }
                    // It has a field that reflection does not see.
                    Some(Err(_)) => self.late.push((author, id)),
                    None => {}
                }
            }
            Copier::Cloner => self.late.push((author, id)),
        }
    }

    /// Inserts everything. Hooks and observers run, and may despawn any entity. Returns whether it
    /// took a second insert.
    pub(crate) fn write(
        self,
        world: &mut World,
        target: Entity,
        mode: RelationshipHookMode,
        remap: &dyn Remap,
    ) -> bool {
        let Self { row, mut late } = self;
        row.write(world, target, mode);
        if late.is_empty() {
            return false;
        }
        late.sort_by_key(|&(author, _)| author);
        for components in late.chunk_by(|a, b| a.0 == b.0) {
            let author = components[0].0;
            if !world.entities().contains_spawned(author)
                || !world.entities().contains_spawned(target)
            {
                continue;
            }
            let mut builder = EntityCloner::build_opt_in(world);
            builder.without_required_components(|builder| {
                builder.allow_by_ids(components.iter().map(|&(_, id)| id));
            });
            let mut mapper = Mapper {
                remap,
                author,
                target: Some(target),
            };
            builder
                .finish()
                .clone_entity_mapped(world, author, &mut mapper);
        }
        true
    }
}

/// Copies components in one go.
pub(crate) fn copy_all<'a>(
    world: &mut World,
    target: Entity,
    sources: impl IntoIterator<Item = &'a Source>,
    remap: &dyn Remap,
) {
    let mut scratch = BundleScratch::default();
    let mut insertion = Insertion::new(world, &mut scratch);
    for source in sources {
        insertion.copy(world, source, remap);
    }
    insertion.write(world, target, RelationshipHookMode::Run, remap);
}

/// Inserts what `fill` pushes in one go.
pub(crate) fn insert_row(world: &mut World, target: Entity, fill: impl FnOnce(&mut Row, &World)) {
    let mut scratch = BundleScratch::default();
    let mut row = Row::new(world, &mut scratch);
    fill(&mut row, world);
    row.write(world, target, RelationshipHookMode::Run);
}

/// Gives `target` a clone of a component of `from`.
pub fn copy_component(world: &mut World, id: ComponentId, from: Entity, target: Entity) {
    let source = Source::new(world, id, from);
    copy_all(world, target, &source, &());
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
