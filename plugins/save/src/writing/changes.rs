//! Writing how one entity of a saved game differs from its prefab.

use alloc::collections::BTreeSet;
use core::{any::TypeId, fmt::Write as _};

use bevy_ecs::{entity_disabling::Disabled, prelude::*};
use bevy_lineage_asset::PrefabSource;
use bevy_lineage_format::internal::{Origin, Refusal, Writable};
use bevy_lineage_hierarchy::internal::{is_in_disabled_tree, is_inherited_disabling};
use bevy_lineage_model::internal::is_opened;
use bevy_lineage_prefab::{
    InstanceRoot, Instanced, Prefab,
    internal::{
        Directive, is_derived, references,
        saving::{Differences, may_refer},
    },
};
use bevy_reflect::Reflect;
use smallvec::SmallVec;

use super::{
    GameWriter, Scope, add_list, close,
    columns::{Column, Inherited, Plan, Role},
    draft::add_lists,
    survey::{Entry, Item},
};
use crate::{document::List, identity::Identity};

/// The entity that is being written.
pub(super) struct Subject<'a, 'w> {
    entry: &'a Entry<'w>,
    pub(super) item: &'a Item<'w>,
    is_root: bool,
    /// Whether the entry is a part that has left its instance.
    is_loose: bool,
}

/// How a component is stated, whatever its value.
pub(super) struct Mention<'v> {
    pub(super) list: List,
    /// What a load starts from.
    pub(super) start: Option<&'v dyn Reflect>,
    /// The values that need no stating.
    pub(super) usual: SmallVec<[&'v dyn Reflect; 2]>,
}

/// The items of the fields `swarms` and `ranks`.
#[derive(Default)]
pub(super) struct RareFields {
    swarms: String,
    ranks: String,
}

impl<'a, 'w> Subject<'a, 'w> {
    pub(super) fn new(entry: &'a Entry<'w>, position: usize, is_loose: bool) -> Self {
        Self {
            entry,
            item: &entry.items[position],
            is_root: position == 0,
            is_loose,
        }
    }

    pub(super) fn mention<'v>(
        &self,
        column: &Column,
        type_: &'v Writable,
        inherited: Option<&Inherited<'w>>,
        is_ranked: bool,
    ) -> Mention<'v>
    where
        'w: 'v,
    {
        let (differences, mut usual) = (self.item.differences, SmallVec::new());
        let follows_prefab = type_.has_entities || matches!(column.role, Role::Running(_));
        let (list, start) = match inherited {
            Some(inherited) if follows_prefab && self.is_untouched(column) => {
                (List::Inherited, inherited.value)
            }
            Some(inherited) if differences.is_some_and(|it| it.is_given(column.id)) => {
                (List::Inserted, inherited.value)
            }
            Some(inherited) => {
                // A value that was handed out would follow the next refresh.
                if inherited.is_copied && !is_ranked {
                    usual.extend(inherited.value.iter().chain(&inherited.earlier).copied());
                }
                let handed = differences
                    .filter(|_| column.follows_by_field)
                    .and_then(|it| it.handed_value(column.id));
                (List::Components, handed.or(inherited.value))
            }
            None if differences.is_some() || self.item.entity.contains::<PrefabSource>() => {
                (List::Added, type_.default.as_deref())
            }
            None => {
                usual.extend(type_.default.as_deref().filter(|_| column.comes_as_default));
                (List::Components, type_.default.as_deref())
            }
        };
        Mention { list, start, usual }
    }

    pub(super) fn is_untouched(&self, column: &Column) -> bool {
        self.item
            .differences
            .is_some_and(|it| it.is_untouched(column.id))
    }

    /// Whether a load disables it, because its parent is in a disabled tree.
    fn inherits_disabling(&self, world: &World) -> bool {
        (!self.is_root || self.entry.attachment.is_some())
            && (self.item.entity.get::<ChildOf>())
                .is_some_and(|it| is_in_disabled_tree(world, it.parent()))
    }
}

impl<'w> GameWriter<'_, 'w> {
    /// Adds the fields that an entry and an override have in common, for the item at a position.
    pub(super) fn write_changes(
        &mut self,
        entry: &Entry<'w>,
        position: usize,
        is_loose: bool,
        text: &mut String,
    ) -> Result<(), Refusal> {
        let (subject, item) = (
            Subject::new(entry, position, is_loose),
            &entry.items[position],
        );
        self.write_identity_and_name(&subject, text);
        if self.has_overrides {
            self.write_own_overrides(item.entity.id(), subject.is_root, text)?;
        }
        let (plan, mut rare) = (self.plan_for(item), RareFields::default());
        for (column, inherited) in plan.columns.iter().zip(&plan.inherited) {
            self.write_column(&subject, column, inherited.as_ref(), &mut rare)?;
        }
        // It is instanced for the sake of a prefab that a load does not see above it.
        if is_loose && subject.is_root && item.entity.contains::<Instanced>() {
            self.lists[List::Components as usize].push_str("Instanced, ");
        }
        add_lists(text, &mut self.lists);
        if plan.lacks_inherited || !plan.lacking.is_empty() || is_loose || self.has_disabled_trees {
            self.write_removed(&subject, &plan, text)?;
        }
        add_list(text, "swarms", &rare.swarms);
        if !rare.ranks.is_empty() {
            text.extend(["ranks: {", &rare.ranks]);
            close(text, "}, ");
        }
        self.write_order(&subject, text);
        Ok(())
    }

    #[inline]
    pub(super) fn write_column(
        &mut self,
        subject: &Subject<'_, 'w>,
        column: &Column,
        inherited: Option<&Inherited<'w>>,
        rare: &mut RareFields,
    ) -> Result<(), Refusal> {
        match &column.role {
            Role::Unfolded if subject.is_untouched(column) && inherited.is_some() => {}
            Role::Unfolded if is_opened(subject.item.entity) => {}
            Role::Directive(..) if subject.is_untouched(column) => {}
            &Role::Directive(directive, subject) => {
                let directive = self.directive_text(directive, subject)?;
                self.lists[List::Components as usize].extend([&directive, ", "]);
            }
            Role::Unfolded => self.lists[List::Components as usize].push_str("Unfolded, "),
            Role::Swarm(kind) => self.write_swarm(
                subject.item.entity,
                (column.type_.clone()?.path, kind),
                &mut rare.swarms,
            )?,
            &Role::LinkedMembers(relationship) => {
                self.check_members(subject.item.entity.id(), column.id, relationship)?
            }
            &Role::Relationship(target) => {
                let rank = self.rank_of(subject.item.entity.id(), column.id, target);
                if let Some(rank) = rank {
                    _ = write!(rare.ranks, "{}: {rank}, ", column.type_.clone()?.name);
                }
                self.write_component(subject, column, inherited, rank.is_some())?;
            }
            Role::Value | Role::Running(_) => {
                self.write_component(subject, column, inherited, false)?
            }
        }
        Ok(())
    }

    pub(super) fn write_identity_and_name(&mut self, subject: &Subject, text: &mut String) {
        if !matches!(self.scope, Scope::Whole)
            && let Some(&Identity(id)) = subject.item.entity.get()
        {
            _ = write!(text, "identity: {id}, ");
            self.identities.push(id);
        }
        self.write_name(subject, text);
    }

    /// A root's name is always its own. A part's is written only if it differs from the prefab's.
    fn write_name(&self, subject: &Subject, text: &mut String) {
        let (world, mut inherited) = (self.world, None);
        if !subject.is_root
            && let Some((differences, id)) = subject.item.differences.zip(self.name)
        {
            if differences.is_untouched(id) {
                return;
            }
            inherited = differences
                .inherits(id)
                .and_then(|(author, _)| world.get(author));
        }
        let name = subject.item.entity.get::<Name>();
        if name != inherited && !self.settings.leaves_out(TypeId::of::<Name>()) {
            match name {
                Some(name) => _ = write!(text, "name: {:?}, ", name.as_str()),
                None => text.push_str("name: None, "),
            }
        }
    }

    /// The field `without`.
    pub(super) fn write_removed(
        &mut self,
        subject: &Subject,
        plan: &Plan,
        text: &mut String,
    ) -> Result<(), Refusal> {
        let (world, entity) = (self.world, subject.item.entity);
        let differences = subject
            .item
            .differences
            .as_ref()
            .filter(|_| plan.lacks_inherited);
        let mut names = BTreeSet::new();
        let lacking = plan
            .lacking
            .iter()
            .copied()
            .filter(|&id| !is_derived(world, entity.id(), id));
        for id in differences
            .into_iter()
            .flat_map(Differences::removed)
            .chain(lacking)
        {
            if let Some((directive, subject)) = Directive::of(world, id) {
                names.insert(self.directive_text(directive, subject)?);
            } else if world
                .components()
                .get_info(id)
                .is_some_and(|info| !self.is_never_stated(info))
            {
                names.insert(self.values.writable(id)?.name.clone());
            }
        }
        // A load would bring these about.
        let is_rootless = subject.is_loose && subject.is_root && !entity.contains::<InstanceRoot>();
        let stays_enabled = self.has_disabled_trees
            && subject.inherits_disabling(world)
            && !entity.contains::<Disabled>();
        for (is_lacking, id) in [
            (is_rootless, world.component_id::<InstanceRoot>()),
            (stays_enabled, world.component_id::<Disabled>()),
        ] {
            if let Some(id) = id.filter(|_| is_lacking) {
                names.insert(self.values.writable(id)?.name.clone());
            }
        }
        add_list(
            text,
            "without",
            &String::from_iter(names.into_iter().map(|name| name + ", ")),
        );
        Ok(())
    }

    /// Lists the parts of an item, unless they are in the order of its prefab.
    fn write_order(&mut self, subject: &Subject, text: &mut String) {
        let (parts, entity) = (
            &subject.entry.items[subject.item.parts.clone()],
            subject.item.entity.id(),
        );
        if !parts.is_sorted_by_key(|part| part.index) {
            let mut steps = String::new();
            for part in parts {
                self.names
                    .write_path(entity, entity, Some(part.index), &mut steps);
                steps.push_str(", ");
            }
            add_list(text, "order", &steps);
        }
    }

    /// Adds a component to its list, unless a loaded entity would have this value anyway.
    fn write_component(
        &mut self,
        subject: &Subject<'_, 'w>,
        column: &Column,
        inherited: Option<&Inherited<'w>>,
        is_ranked: bool,
    ) -> Result<(), Refusal> {
        let (world, entity) = (self.world, subject.item.entity);
        let is_running = matches!(column.role, Role::Running(_));
        if !is_ranked
            && !is_running
            && subject.is_untouched(column)
            && self.comes_by_itself(subject, column, inherited)
        {
            return Ok(());
        }
        // Without its parent in the save, an entity must say that it is disabled.
        let is_left_disabled = || {
            self.has_disabled_trees
                && is_inherited_disabling(world, entity.id(), column.id)
                && !subject.inherits_disabling(world)
        };
        if is_derived(world, entity.id(), column.id) && !is_left_disabled() {
            return Ok(());
        }
        let type_ = column.type_.as_ref().map_err(Clone::clone)?;
        let Some(value) = type_.reflect.reflect(entity) else {
            return Ok(());
        };
        let present = match (&column.role, column.origin) {
            (_, Origin::DerivedIf(is_derived)) if is_derived(entity, value) => return Ok(()),
            (Role::Running(saved_as), _) => saved_as.0(world, Some(entity.id()), value),
            _ => None,
        };
        let value = present.as_deref().unwrap_or(value);
        let Mention { list, start, usual } = subject.mention(column, type_, inherited, is_ranked);
        if (usual.into_iter()).any(|it| self.values.is_same(type_, [value, it], Some(&self.names)))
        {
            return Ok(());
        }
        let items = &mut self.lists[list as usize];
        self.values
            .write_component(type_, (value, start), &mut self.names, items)?;
        items.push_str(", ");
        Ok(())
    }

    /// Whether a load brings about a component that has not been written since it was handed out.
    pub(super) fn comes_by_itself(
        &self,
        subject: &Subject,
        column: &Column,
        inherited: Option<&Inherited>,
    ) -> bool {
        let Some(inherited) = inherited else {
            // One that the prefab has lost would go with the next refresh.
            return column.is_required
                || subject
                    .item
                    .differences
                    .is_some_and(|it| it.was_handed(column.id));
        };
        let is_torn = subject.is_loose || !subject.entry.missing.is_empty();
        match (&column.type_, inherited.value) {
            (Ok(type_), _) if type_.has_entities => {
                !self.refers_outside(subject, column, inherited)
            }
            // A write that bypasses change detection leaves no tick behind.
            (Ok(type_), Some(handed)) => {
                type_
                    .reflect
                    .reflect(subject.item.entity)
                    .is_none_or(|own| {
                        let is_same = |handed| self.values.is_same(type_, [own, handed], None);
                        is_same(handed) || inherited.earlier.iter().copied().any(is_same)
                    })
            }
            _ => {
                !is_torn
                    || !may_refer(self.world, column.id)
                    || !self.refers_outside(subject, column, inherited)
            }
        }
    }

    /// Whether an inherited value names an entity that is no longer in the same entry, as a part
    /// that has been given away is. A new copy of the prefab's value would name another.
    fn refers_outside(&self, subject: &Subject, column: &Column, inherited: &Inherited) -> bool {
        let (world, entry) = (self.world, subject.entry);
        let named = |entity| references(world, column.id, entity).unwrap_or_default();
        let is_outside = |target: Entity| match world.get_entity(target) {
            Err(_) => subject.is_loose,
            Ok(found) if found.contains::<Prefab>() => false,
            Ok(_)
                if entry
                    .items
                    .iter()
                    .take(16)
                    .any(|it| it.entity.id() == target) =>
            {
                false
            }
            Ok(_) => {
                self.names.survey.place_of(target) != Some(entry.place())
                    && !named(inherited.author).contains(&target)
            }
        };
        named(subject.item.entity.id()).into_iter().any(is_outside)
    }
}
