//! The inserts that give one entity its copies.

use bevy_ecs::{
    bundle::BundleScratch,
    change_detection::Tick,
    component::ComponentId,
    entity::{EntityCloner, EntityMapper},
    prelude::*,
    relationship::RelationshipHookMode,
};
use bevy_lineage_support::internal::{changed_tick, requirements, set_changed_tick};
use bevy_reflect::Reflect;
use smallvec::SmallVec;

use super::{
    Copiers, Route, Source,
    compare::clone_reflected,
    fields::merge_fields,
    references::clone_mapped,
    row::{self, Row, as_copy},
};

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
    has_met_entity: bool,
}

impl<'a> Mapper<'a> {
    fn new(remap: &'a dyn Remap, author: Entity, target: Option<Entity>) -> Self {
        Self {
            remap,
            author,
            target,
            has_met_entity: false,
        }
    }
}

impl EntityMapper for Mapper<'_> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        self.target.take().unwrap_or_else(|| {
            self.has_met_entity = true;
            self.remap.remap(self.author, source)
        })
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// Components for the cloner, each with its author.
type Clones = Vec<(Entity, ComponentId)>;

/// A cloner for each set of components that has been met. Building one costs as much as using it.
#[derive(Default)]
pub(crate) struct Cloners(Vec<(Vec<ComponentId>, EntityCloner)>);

impl Cloners {
    fn of(
        &mut self,
        world: &mut World,
        ids: impl Iterator<Item = ComponentId> + Clone,
    ) -> &mut EntityCloner {
        let known = (self.0.iter()).position(|(known, _)| known.iter().copied().eq(ids.clone()));
        let index = known.unwrap_or_else(|| {
            let mut builder = EntityCloner::build_opt_in(world);
            builder.without_required_components(|builder| _ = builder.allow_by_ids(ids.clone()));
            self.0.push((ids.collect(), builder.finish()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    /// Takes one insert for each author.
    ///
    /// Observers move the world's tick on between the inserts, which would make a later copy look
    /// written. So each copy gets the change tick `tick`, unless an observer has really written it.
    pub(crate) fn clone_into(
        &mut self,
        world: &mut World,
        target: Entity,
        clones: &mut [(Entity, ComponentId)],
        remap: &dyn Remap,
        tick: Tick,
    ) {
        clones.sort_unstable();
        let late_mapped = (!clones.is_empty()).then(|| &world.resource::<Copiers>().late_mapped);
        let mut count = clones.len();
        if let Some(all) = late_mapped.filter(|it| !it.is_empty()) {
            clones.sort_by_key(|it| all.contains(&it.1));
            count = clones.partition_point(|it| !all.contains(&it.1));
        }
        let (clones, mapped) = clones.split_at(count);
        for clones in clones.chunk_by(|a, b| a.0 == b.0) {
            let (author, ids) = (clones[0].0, clones.iter().map(|&(_, id)| id));
            let entities = world.entities();
            if !entities.contains_spawned(author) || !entities.contains_spawned(target) {
                continue;
            }
            let (mut mapper, now) = (
                Mapper::new(remap, author, Some(target)),
                world.change_tick(),
            );
            let cloner = self.of(world, ids.clone());
            as_copy(target, || {
                cloner.clone_entity_mapped(world, author, &mut mapper)
            });
            if mapper.has_met_entity {
                world
                    .resource_mut::<Copiers>()
                    .referring
                    .extend(ids.clone());
            }
            if now != tick {
                backdate(world, target, ids, now, tick);
            }
        }
        for &(author, id) in mapped {
            if world.entities().contains_spawned(target)
                && let Some(value) =
                    clone_mapped(world, id, author, &mut Mapper::new(remap, author, None))
            {
                let now = world.change_tick();
                as_copy(target, || {
                    insert_row(world, target, |row, world| {
                        row.push_reflected(world, id, value)
                    })
                });
                backdate(world, target, [id].into_iter(), now, tick);
            }
        }
    }
}

/// Moves the change tick from `now` to `tick`, for some components and for what they have just
/// brought.
fn backdate(
    world: &mut World,
    entity: Entity,
    ids: impl Iterator<Item = ComponentId> + Clone,
    now: Tick,
    tick: Tick,
) {
    let is_new = |&id: &ComponentId| {
        let ticks = world
            .get_entity(entity)
            .ok()
            .and_then(|it| it.get_change_ticks_by_id(id));
        ticks.is_some_and(|ticks| ticks.added == now)
    };
    let brought = ids.clone().flat_map(|id| requirements(world, id));
    let all: SmallVec<[_; 8]> = ids.chain(brought.filter(is_new)).collect();
    for id in all {
        if changed_tick(world, entity, id) == Some(now) {
            set_changed_tick(world, entity, id, tick);
        }
    }
}

/// Memory that is kept from one entity to the next.
#[derive(Default)]
pub(crate) struct Scratch {
    bundle: BundleScratch,
    pub(crate) cloners: Cloners,
    early: Clones,
    late: Clones,
}

/// The copies on their way into one entity.
pub(crate) struct Insertion<'a> {
    pub(crate) row: Row<'a>,
    cloners: &'a mut Cloners,
    early: &'a mut Clones,
    late: &'a mut Clones,
}

impl<'a> Insertion<'a> {
    #[inline]
    pub(crate) fn new(world: &World, scratch: &'a mut Scratch) -> Self {
        scratch.early.clear();
        scratch.late.clear();
        Self {
            row: Row::new(world, &mut scratch.bundle),
            cloners: &mut scratch.cloners,
            early: &mut scratch.early,
            late: &mut scratch.late,
        }
    }

    #[inline]
    pub(crate) fn copy(&mut self, world: &World, source: &Source, remap: &dyn Remap) {
        let &Source { id, author, .. } = source;
        let mut mapper = Mapper::new(remap, author, None);
        match &source.route {
            Route::Early => self.early.push((author, id)),
            Route::Typed(typed) => {
                (typed.push)(Some(&mut self.row), world, id, author, &mut mapper)
            }
            Route::Reflected(types) => {
                match row::reflect(world, author, id, &types.0).map(row::clone_reflected) {
                    Some(Some(mut value)) => {
                        types.1.map_entities(&mut *value, &mut mapper);
                        self.row.push_reflected(world, id, value);
                    }
                    // It has a field that reflection does not see.
                    Some(None) => self.early.push((author, id)),
                    None => {}
                }
            }
            Route::Mapped => {
                if let Some(value) = clone_mapped(world, id, author, &mut mapper) {
                    self.row.push_reflected(world, id, value);
                }
            }
            Route::Late => self.late.push((author, id)),
        }
    }

    /// Adds the value of `target`, with the fields in which the source differs from `old` and
    /// `target` does not. Returns whether there are any.
    pub(crate) fn merge(
        &mut self,
        world: &World,
        target: Entity,
        &Source { id, author, .. }: &Source,
        old: &dyn Reflect,
        remap: &dyn Remap,
    ) -> bool {
        let new = clone_mapped(world, id, author, &mut Mapper::new(remap, author, None));
        let Some((mut own, new)) = clone_reflected(world, id, target).zip(new) else {
            return false;
        };
        let has_changed = merge_fields(&mut *own, old, &*new);
        if has_changed {
            self.row.push_reflected(world, id, own);
        }
        has_changed
    }

    /// Does the early insert. Returns `false` if there is none, or it has been done.
    #[inline]
    pub(crate) fn write_early(
        &mut self,
        world: &mut World,
        target: Entity,
        remap: &dyn Remap,
    ) -> bool {
        if self.early.is_empty() {
            return false;
        }
        let tick = world.change_tick();
        (self.cloners).clone_into(world, target, self.early, remap, tick);
        self.early.clear();
        true
    }

    /// Inserts everything, with the present change tick. Hooks and observers run, and may despawn
    /// any entity.
    #[inline]
    pub(crate) fn write(
        mut self,
        world: &mut World,
        target: Entity,
        mode: RelationshipHookMode,
        remap: &dyn Remap,
    ) {
        let tick = world.change_tick();
        self.write_early(world, target, remap);
        self.row.write(world, target, mode);
        if !self.late.is_empty() {
            (self.cloners).clone_into(world, target, self.late, remap, tick);
        }
    }
}

/// Copies components in one go.
pub(crate) fn copy_all<'a>(
    world: &mut World,
    target: Entity,
    sources: impl IntoIterator<Item = &'a Source>,
    remap: &dyn Remap,
) {
    let mut scratch = Scratch::default();
    let mut insertion = Insertion::new(world, &mut scratch);
    for source in sources {
        insertion.copy(world, source, remap);
    }
    insertion.write(world, target, RelationshipHookMode::Run, remap);
}

/// Inserts what `fill` pushes in one go.
pub(crate) fn insert_row(world: &mut World, target: Entity, fill: impl FnOnce(&mut Row, &World)) {
    insert_row_with(world, target, RelationshipHookMode::Run, fill);
}

pub(crate) fn insert_row_with(
    world: &mut World,
    target: Entity,
    mode: RelationshipHookMode,
    fill: impl FnOnce(&mut Row, &World),
) {
    let mut scratch = BundleScratch::default();
    let mut row = Row::new(world, &mut scratch);
    fill(&mut row, world);
    row.write(world, target, mode);
}

/// Gives `target` a clone of a component of `from`.
pub fn copy_component(world: &mut World, id: ComponentId, from: Entity, target: Entity) {
    let source = Source::new(world, id, from);
    copy_all(world, target, &source, &());
}
