//! Querying instances a prefab at a time.

use core::ops::Range;

use bevy_ecs::{
    archetype::Archetypes,
    entity::{Entities, EntityHashSet},
    prelude::*,
    query::{ArchetypeFilter, QueryFilter},
    system::SystemParam,
};
use bevy_lineage_groups::{
    SliceData,
    internal::{GroupKey, MarkerPool},
};

use crate::{
    components::{Blend, IsA},
    graph::Prefabs,
};

/// Queries instances by prefab, as slices.
///
/// Each method calls `visit(prefab, entities, data)`. A prefab whose instances are in several
/// tables is visited several times in a row. The prefab is the instances' direct base, so the parts
/// of instances come under the prefab part that they were spawned from.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use bevy_lineage_prefab::{InstanceGroups, Prefab, Shared};
/// # #[derive(Component)] struct Health(u32);
/// # #[derive(Component)] struct Regeneration(u32);
/// fn regenerate(mut units: InstanceGroups<&mut Health>, rates: Query<Shared<Regeneration>, With<Prefab>>) {
///     units.for_each(|prefab, _entities, healths| {
///         let Ok(rate) = rates.get(prefab) else { return };
///         for health in healths {
///             health.0 += rate.0;
///         }
///     });
/// }
/// ```
#[derive(SystemParam)]
pub struct InstanceGroups<
    'w,
    's,
    D: SliceData + 'static,
    F: QueryFilter + ArchetypeFilter + 'static = (),
> {
    query: Query<'w, 's, (Entity, Option<&'static IsA>, Option<&'static Blend>, D), F>,
    prefabs: Res<'w, Prefabs>,
    markers: Res<'w, MarkerPool>,
    entities: &'w Entities,
    archetypes: &'w Archetypes,
    known: Local<'s, Vec<Entity>>,
}

#[derive(Clone, Copy, Default)]
struct Order {
    is_descending: bool,
    /// Whether each placement is reported by itself, as it must be when one is asked for.
    splits_placements: bool,
}

/// Neighbouring rows with one base.
struct Run {
    prefab: Option<Entity>,
    table: usize,
    rows: Range<usize>,
}

impl<D: SliceData, F: QueryFilter + ArchetypeFilter> InstanceGroups<'_, '_, D, F> {
    /// Visits every group, in ascending order of the prefab's entity index.
    pub fn for_each(&mut self, visit: impl FnMut(Entity, &[Entity], D::Slice<'_>)) {
        self.visit_prefabs(|_, _| true, Order::default(), visit);
    }

    /// Visits every group, in descending order of the prefab's entity index.
    pub fn for_each_rev(&mut self, visit: impl FnMut(Entity, &[Entity], D::Slice<'_>)) {
        self.visit_prefabs(
            |_, _| true,
            Order {
                is_descending: true,
                ..Order::default()
            },
            visit,
        );
    }

    /// Visits the direct instances of one prefab.
    pub fn for_each_of(
        &mut self,
        prefab: Entity,
        visit: impl FnMut(Entity, &[Entity], D::Slice<'_>),
    ) {
        self.visit_prefabs(
            |prefabs, base| prefabs.named_base(base) == prefab,
            self.order_for(prefab),
            visit,
        );
    }

    /// Visits the instances of a prefab and of all that inherit from it, through `IsA` or `Mixins`.
    pub fn for_each_with_variants(
        &mut self,
        prefab: Entity,
        visit: impl FnMut(Entity, &[Entity], D::Slice<'_>),
    ) {
        let heirs = self.prefabs.heirs(prefab);
        self.visit_prefabs(
            |_, base| heirs.contains(&base),
            self.order_for(prefab),
            visit,
        );
    }

    /// Visits the matching entities that are instances of nothing.
    pub fn for_each_without_base(&mut self, mut visit: impl FnMut(&[Entity], D::Slice<'_>)) {
        self.visit(
            |_, base| base.is_none(),
            Order::default(),
            |_, entities, data| visit(entities, data),
        );
    }

    /// Calls `appeared` for each prefab that has got its first matching instance since this was
    /// last called, and `disappeared` for each that has lost its last.
    pub fn for_each_change(
        &mut self,
        appeared: impl FnMut(Entity),
        disappeared: impl FnMut(Entity),
    ) {
        let bases = self.query.iter().filter_map(|(_, is_a, blend, _)| {
            blend.map(|blend| blend.0).or(is_a.map(|is_a| is_a.0))
        });
        let mut present = EntityHashSet::new();
        let mut last = None;
        for base in bases.filter(|&base| last.replace(base) != Some(base)) {
            present.insert(self.prefabs.named_base(self.prefabs.group_of(base)));
        }
        let mut now: Vec<Entity> = present.iter().copied().collect();
        now.sort_unstable();
        self.known
            .iter()
            .copied()
            .filter(|prefab| !present.contains(prefab))
            .for_each(disappeared);
        now.iter()
            .copied()
            .filter(|prefab| self.known.binary_search(prefab).is_err())
            .for_each(appeared);
        *self.known = now;
    }

    fn order_for(&self, prefab: Entity) -> Order {
        Order {
            splits_placements: self.prefabs.group_of(prefab) != prefab,
            ..Order::default()
        }
    }

    fn visit_prefabs(
        &mut self,
        wanted: impl Fn(&Prefabs, Entity) -> bool,
        order: Order,
        mut visit: impl FnMut(Entity, &[Entity], D::Slice<'_>),
    ) {
        let wanted = |prefabs: &Prefabs, base: Option<Entity>| {
            base.is_some_and(|base| wanted(prefabs, base))
        };
        self.visit(wanted, order, |prefab, entities, data| {
            if let Some(prefab) = prefab {
                visit(prefab, entities, data);
            }
        });
    }

    fn visit(
        &mut self,
        wanted: impl Fn(&Prefabs, Option<Entity>) -> bool,
        order: Order,
        mut visit: impl FnMut(Option<Entity>, &[Entity], D::Slice<'_>),
    ) {
        let mut runs = Runs {
            prefabs: &self.prefabs,
            order,
            wanted,
            found: Vec::new(),
        };
        // Sparse-set components are in no table, so each entity is a slice of its own.
        let Ok(tables) = self.query.contiguous_iter_mut() else {
            let mut entities = Vec::new();
            for (entity, is_a, blend, _) in self.query.iter() {
                let base = blend.map(|blend| blend.0).or(is_a.map(|is_a| is_a.0));
                runs.add(base.map(|base| runs.group_of(base)), entities.len(), 0..1);
                entities.push(entity);
            }
            for run in runs.sorted() {
                if let Ok((entity, .., data)) = self.query.get_mut(entities[run.table]) {
                    visit(run.prefab, &[entity], D::row(data));
                }
            }
            return;
        };

        let has_marker_of = |entity, group| {
            let location = self.entities.get_spawned(entity).ok();
            (location.zip(self.markers.get(GroupKey::Base(group))))
                .is_some_and(|(at, marker)| self.archetypes[at.archetype_id].contains(marker))
        };
        let mut tables: Vec<_> = tables.filter(|table| !table.0.is_empty()).collect();
        for (table, (entities, links, blends, _)) in tables.iter().enumerate() {
            let base = |row: usize| {
                (blends.map(|blends| blends[row].0)).or(links.map(|links| links[row].0))
            };
            let group = base(0).map(|base| runs.group_of(base));
            if group.is_none_or(|it| !order.splits_placements && has_marker_of(entities[0], it)) {
                runs.add(group, table, 0..entities.len());
            } else {
                runs.add_mixed(table, entities.len(), base);
            }
        }
        for run in runs.sorted() {
            let (entities, .., data) = &mut tables[run.table];
            visit(
                run.prefab,
                &entities[run.rows.clone()],
                D::rows(data, run.rows),
            );
        }
    }
}

/// Collects the runs of one visit.
struct Runs<'a, W> {
    prefabs: &'a Prefabs,
    order: Order,
    wanted: W,
    found: Vec<Run>,
}

impl<W: Fn(&Prefabs, Option<Entity>) -> bool> Runs<'_, W> {
    fn group_of(&self, base: Entity) -> Entity {
        if self.order.splits_placements {
            base
        } else {
            self.prefabs.group_of(base)
        }
    }

    fn add(&mut self, group: Option<Entity>, table: usize, rows: Range<usize>) {
        if (self.wanted)(self.prefabs, group) {
            let prefab = group.map(|group| self.prefabs.named_base(group));
            self.found.push(Run {
                prefab,
                table,
                rows,
            });
        }
    }

    /// Cuts a table without a marker wherever the group changes. `base` gives that of each row.
    fn add_mixed(&mut self, table: usize, len: usize, base: impl Fn(usize) -> Option<Entity>) {
        let mut start = 0;
        while start < len {
            let group_at = |row| base(row).map(|base| self.group_of(base));
            let own = group_at(start);
            let differs = |&row: &usize| base(row) != base(start) && group_at(row) != own;
            let end = (start..len).find(differs).unwrap_or(len);
            self.add(own, table, start..end);
            start = end;
        }
    }

    fn sorted(mut self) -> Vec<Run> {
        let flip = if self.order.is_descending {
            u32::MAX
        } else {
            0
        };
        (self.found).sort_by_key(|run| run.prefab.map(|prefab| prefab.index_u32() ^ flip));
        self.found
    }
}
