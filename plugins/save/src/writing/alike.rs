//! Saves alike roots without children by copying their values.
//!
//! Roots are alike if they have the same components from the same prefab, and have written the
//! same ones. What a save has to say of those is worked out once, as a [`Template`].

use alloc::{rc::Rc, sync::Arc};

use bevy_asset::AssetId;
use bevy_ecs::prelude::*;
use bevy_lineage_asset::{
    PrefabAsset, PrefabSource,
    internal::{SourceState, source_state},
};
use bevy_lineage_format::internal::{Origin, Refusal};
use bevy_lineage_model::internal::{Overrides, has_imposed_look};
use bevy_lineage_prefab::{
    Mixins,
    internal::{
        is_derived,
        saving::{Likeness, Peers},
    },
};
use bevy_lineage_support::internal::{Copier, TableRef};
use bevy_platform::collections::HashMap;
use bevy_reflect::Reflect;

use super::{
    GameWriter,
    changes::Subject,
    columns::{Column, Inherited, Plan, Role},
    draft::{Copied, Draft, Slot, Template},
    survey::Entry,
};
use crate::identity::Identity;

type Key = (Likeness, Option<AssetId<PrefabAsset>>);

/// The roots of one archetype.
struct Family<'w> {
    peers: Peers<'w>,
    sources: &'w [PrefabSource],
    known: HashMap<Key, Verdict>,
    last: Option<(Key, u32)>,
}

#[derive(Clone, Copy)]
enum Verdict {
    /// A template would not pay for a root that is like no other.
    SeenOnce,
    Template(u32),
    Unfit,
}

/// A template that is being filled.
struct Batch<'w> {
    template: Arc<Template>,
    plan: Rc<Plan<'w>>,
    copiers: Vec<Copier<'w>>,
    /// The columns of the plan that cannot be copied.
    written: Vec<usize>,
    is_in_draft: bool,
}

#[derive(Default)]
pub(super) struct Templates<'w> {
    /// By archetype. The inner `None` is for one whose roots are each written whole.
    families: Vec<Option<Option<Box<Family<'w>>>>>,
    batches: Vec<Batch<'w>>,
    in_draft: Vec<u32>,
}

impl<'w> Family<'w> {
    #[inline]
    fn key(&mut self, root: Entity, row: usize) -> Option<Key> {
        let source = self.sources.get(row).map(|it| it.0.id());
        Some((self.peers.likeness(root, row)?, source))
    }
}

impl Templates<'_> {
    /// Adds the entry of a root to a draft, if a root like it has been met. Returns the number of
    /// its template.
    #[inline]
    pub(super) fn copy(&mut self, world: &World, root: Entity, draft: &mut Draft) -> Option<u32> {
        let at = world.entities().get_spawned(root).ok()?;
        let family = self
            .families
            .get_mut(at.archetype_id.index())?
            .as_mut()?
            .as_mut()?;
        let key = family.key(root, at.table_row.index())?;
        if family.last.is_none_or(|it| it.0 != key) {
            let &Verdict::Template(number) = family.known.get(&key)? else {
                return None;
            };
            family.last = Some((key, number));
        }
        let number = family.last?.1;
        let batch = &mut self.batches[number as usize];
        if !core::mem::replace(&mut batch.is_in_draft, true) {
            self.in_draft.push(number);
        }
        (batch.copiers.iter_mut()).for_each(|it| it.push(at.table_row.index()));
        draft.entries.push(number);
        Some(number)
    }

    /// Whether [`GameWriter::write_pieces`] has anything to do for a template.
    #[inline]
    pub(super) fn has_pieces(&self, number: u32) -> bool {
        let batch = &self.batches[number as usize];
        batch.template.is_named || !batch.written.is_empty()
    }

    pub(super) fn hand_over(&mut self, draft: &mut Draft) {
        for number in self.in_draft.drain(..) {
            let batch = &mut self.batches[number as usize];
            batch.is_in_draft = false;
            let copies = batch.copiers.iter_mut().map(Copier::take).collect();
            draft.batches.push((number, batch.template.clone(), copies));
        }
    }
}

/// How the roots of a template treat one component.
enum Treatment<'w> {
    LeftOut,
    Copied(Copied, Copier<'w>),
    Written,
}

impl<'w> GameWriter<'_, 'w> {
    /// Writes what cannot be copied of a root that has a template.
    pub(super) fn write_pieces(
        &mut self,
        number: u32,
        entry: &Entry<'w>,
        draft: &mut Draft,
    ) -> Result<(), Refusal> {
        let (subject, batch) = (
            Subject::new(entry, 0, false),
            &self.templates.batches[number as usize],
        );
        let (plan, count) = (batch.plan.clone(), batch.written.len());
        if batch.template.is_named {
            self.write_identity_and_name(&subject, &mut draft.text);
            draft.end_piece();
        }
        for slot in 0..count {
            let index = self.templates.batches[number as usize].written[slot];
            let inherited = plan.inherited[index].as_ref();
            self.write_column(
                &subject,
                &plan.columns[index],
                inherited,
                &mut Default::default(),
            )?;
            if let Some((digit, item)) = ('0'..).zip(&mut self.lists).find(|it| !it.1.is_empty()) {
                draft.text.push(digit);
                draft.text.push_str(item);
                item.clear();
            }
            draft.end_piece();
        }
        Ok(())
    }

    /// Takes note of a root that has been written whole, for the sake of those like it.
    pub(super) fn learn(&mut self, entry: &Entry<'w>) {
        let root = entry.items[0].entity;
        let (at, all) = (root.location(), &mut self.templates.families);
        all.resize_with(all.len().max(at.archetype_id.index() + 1), || None);
        let known = all[at.archetype_id.index()].take();
        let mut family = known.unwrap_or_else(|| self.family_of(entry));
        if let Some(family) = &mut family
            && let Some(key) = family.key(root.id(), at.table_row.index())
        {
            let verdict = match family.known.get(&key) {
                None => Verdict::SeenOnce,
                Some(Verdict::SeenOnce) => self
                    .add_template(entry)
                    .map_or(Verdict::Unfit, Verdict::Template),
                Some(&known) => known,
            };
            family.known.insert(key, verdict);
        }
        self.templates.families[at.archetype_id.index()] = Some(family);
    }

    fn family_of(&mut self, entry: &Entry<'w>) -> Option<Box<Family<'w>>> {
        let (world, root) = (self.world, entry.items[0].entity);
        // With any of these, what is stated depends on more than the values of the components.
        let is_particular = root.contains::<Children>()
            || root.contains::<ChildOf>()
            || root.contains::<Mixins>()
            || root.contains::<Overrides>()
            || has_imposed_look(root);
        let plan = (!is_particular).then(|| self.plan_for(&entry.items[0]))?;
        let is_listed = |it: &Column| {
            matches!(
                it.role,
                Role::Value | Role::Running(_) | Role::Directive(..) | Role::Unfolded
            )
        };
        plan.columns.iter().all(is_listed).then_some(())?;
        Some(Box::new(Family {
            peers: Peers::new(world, root.archetype(), plan.columns.iter().map(|it| it.id))?,
            sources: TableRef::of(world, root.archetype())
                .column()
                .unwrap_or_default(),
            known: HashMap::new(),
            last: None,
        }))
    }

    fn add_template(&mut self, entry: &Entry<'w>) -> Option<u32> {
        let (subject, root) = (Subject::new(entry, 0, false), entry.items[0].entity);
        let is_linked = |it| matches!(source_state(self.world, root.id(), it), SourceState::Linked);
        let (mut head, mut tail) = (String::new(), String::new());
        if !self.names.survey.is_leaf(&entry.items[0])
            || !root.get::<PrefabSource>().is_none_or(is_linked)
            || self.write_place(entry, &mut head).ok()?
        {
            return None;
        }
        let plan = self.plan_for(&entry.items[0]);
        self.write_removed(&subject, &plan, &mut tail).ok()?;
        let (mut slots, mut copiers, mut written) = (Vec::new(), Vec::new(), Vec::new());
        for (index, (column, inherited)) in plan.columns.iter().zip(&plan.inherited).enumerate() {
            match self
                .treatment(&subject, column, inherited.as_ref())
                .unwrap_or(Treatment::Written)
            {
                Treatment::LeftOut => {}
                Treatment::Copied(how, copier) => {
                    slots.push(Slot::Copied(Box::new(how)));
                    copiers.push(copier);
                }
                Treatment::Written => {
                    slots.push(Slot::Written);
                    written.push(index);
                }
            }
        }
        let is_named = root.contains::<Name>() || root.contains::<Identity>();
        self.templates.batches.push(Batch {
            template: Arc::new(Template {
                head,
                tail,
                is_named,
                slots,
            }),
            plan,
            copiers,
            written,
            is_in_draft: false,
        });
        Some(self.templates.batches.len() as u32 - 1)
    }

    /// `None` if it has to be written for each root.
    fn treatment(
        &self,
        subject: &Subject<'_, 'w>,
        column: &Column,
        inherited: Option<&Inherited<'w>>,
    ) -> Option<Treatment<'w>> {
        let (world, root) = (self.world, subject.item.entity);
        let is_stored_plainly = TableRef::of(world, root.archetype()).has(column.id);
        (matches!((&column.role, column.origin), (Role::Value, Origin::Stated))
            && is_stored_plainly)
            .then_some(())?;
        let (is_untouched, handed) = (
            subject.is_untouched(column),
            inherited.and_then(|it| it.value),
        );
        let has_no_size = world.components().get_info(column.id)?.layout().size() == 0;
        let may_differ = handed.is_some() && !has_no_size;
        if is_untouched && !may_differ && self.comes_by_itself(subject, column, inherited) {
            let may_refer = column.type_.as_ref().is_ok_and(|it| it.has_entities);
            return (!may_refer).then_some(Treatment::LeftOut);
        }
        // Whether a type without reflection is derived never depends on its value.
        if column.type_.is_err() && is_derived(world, root.id(), column.id) {
            return Some(Treatment::LeftOut);
        }
        let type_ = column
            .type_
            .as_ref()
            .ok()
            .filter(|it| self.values.is_plain(it))?;
        let copier = Copier::new(world, self.registry, root.archetype(), column.id)?;
        if is_derived(world, root.id(), column.id) {
            return Some(Treatment::LeftOut);
        }
        let mut mention = subject.mention(column, type_, inherited, false);
        if let Some(inherited) = inherited.filter(|_| is_untouched) {
            mention
                .usual
                .extend(handed.iter().chain(&inherited.earlier).copied());
        }
        let clone = |it: &dyn Reflect| it.reflect_clone().ok();
        let how = Copied {
            type_id: type_.type_id,
            name: type_.name.clone(),
            list: mention.list,
            start: mention.start.map_or(Some(None), |it| clone(it).map(Some))?,
            usual: mention
                .usual
                .into_iter()
                .map(clone)
                .collect::<Option<_>>()?,
        };
        Some(Treatment::Copied(how, copier))
    }
}
