//! Compares a saved game with the prefabs as they are now, before anything is spawned.

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::{Fault, Link, PartPath, Statement};
use bevy_lineage_model::Attached;
use bevy_lineage_prefab::internal::author_of;

use super::finder::Finder;
use crate::document::{Changes, Entry, List, OtherChanges, SavedGame};

/// Takes out of one entry what has gone, and notes that.
pub(super) struct Check<'a, 't> {
    pub(super) world: &'a mut World,
    pub(super) finder: &'a mut Finder,
    pub(super) game: &'a mut SavedGame<'t>,
    pub(super) has_identities: bool,
}

/// The index of the entry that is being checked, and the prefab that it gets its parts from.
type Own = (usize, Option<Entity>);

impl Check<'_, '_> {
    pub(super) fn entry(&mut self, index: usize) {
        let mut entry = core::mem::take(&mut self.game.entries[index]);
        let prefab = match entry.parent() {
            Some(&(parent, _)) if self.game.entries[parent].is_omitted => Err(Fault::new(
                entry.at,
                "The parent of an entry is not loaded.",
            )),
            _ => self.finder.merged(self.world, &entry),
        };
        match self.game.omissions.unless_gone(prefab) {
            Some(prefab) => self.prune(&mut entry, (index, prefab)),
            None => entry.is_omitted = true,
        }
        self.game.entries[index] = entry;
    }

    fn prune(&mut self, entry: &mut Entry, own: Own) {
        self.prune_changes(&mut entry.changes, own.1, own);
        let Some(structure) = &mut entry.structure else {
            return;
        };
        structure.mixins.retain(|&it| self.has_prefab(it));
        // A child whose part has gone is attached to the root of that instance.
        if let Some((parent, path)) = &mut structure.parent
            && !self.has_part(*parent, path, own)
        {
            path.steps = Default::default();
            // What `attach_at` has put there goes with it.
            let mut stated = entry.changes.components.iter();
            entry.is_omitted |= stated.any(|(_, it)| it.component.info.is::<Attached>());
        }
        structure
            .without_parts
            .retain(|path| self.has_part(own.0, path, own));
        // Without a base, the paths lead through the prefab of a swarm.
        let swarms = entry.changes.other.iter().flat_map(|it| &it.swarms);
        let swarms = Vec::from_iter(swarms.flat_map(|it| self.finder.prefabs[it.prefab].clone()));
        structure.overrides.retain_mut(|(path, changes)| {
            let mut part = self.finder.part(self.world, own.1, path);
            for &prefab in swarms.iter().filter(|_| own.1.is_none()) {
                part = part.or_else(|_| self.finder.part(self.world, Some(prefab), path));
            }
            let part = self.game.omissions.unless_gone(part);
            part.inspect(|&part| self.prune_changes(changes, part, own))
                .is_some()
        });
    }

    fn has_prefab(&mut self, index: usize) -> bool {
        self.game
            .omissions
            .unless_gone(self.finder.prefabs[index].clone())
            .is_some()
    }

    fn has_part(&mut self, entry: usize, path: &PartPath, own: Own) -> bool {
        let prefab = match entry {
            _ if path.steps.is_empty() => return true,
            _ if entry == own.0 => Ok(own.1),
            _ => self.finder.merged(self.world, &self.game.entries[entry]),
        };
        // An entry without its prefab is noted by itself.
        prefab.is_ok_and(|prefab| {
            let part = self.finder.part(self.world, prefab, path);
            self.game.omissions.unless_gone(part).is_some()
        })
    }

    fn prune_changes(&mut self, changes: &mut Changes, prefab: Option<Entity>, own: Own) {
        changes.components.retain(|(list, statement)| {
            let has_start = self.check_start(*list, statement, prefab);
            self.game.omissions.unless_gone(has_start).is_some()
                && self.check_links(&statement.links, own)
        });
        if let Some(other) = &mut changes.other {
            self.prune_other_changes(other, prefab, own);
        }
    }

    /// Whether there is still a value to take the fields from that a statement leaves out.
    fn check_start(
        &self,
        list: List,
        statement: &Statement,
        prefab: Option<Entity>,
    ) -> Result<(), Fault> {
        let (component, prefab) = (&statement.component, prefab.filter(|_| list != List::Added));
        let id = || self.world.components().get_id(component.info.type_id());
        if !statement.follows_base()
            || prefab.is_some_and(|prefab| {
                id().and_then(|id| author_of(self.world, prefab, id))
                    .is_some()
            })
        {
            Ok(())
        } else if let Some(gap) = &statement.gap {
            Err(gap.fault())
        } else if prefab.is_some() && self.game.version > 1 {
            // Version 1 does not tell these from the components that were added.
            let message = format!(
                "The prefab has no `{}` to take the other fields from. One that starts from its \
                 `Default` belongs under `added`.",
                component.name()
            );
            Err(Fault::new(component.at, message))
        } else {
            Ok(())
        }
    }

    fn prune_other_changes(&mut self, other: &mut OtherChanges, prefab: Option<Entity>, own: Own) {
        for (directive, subject) in &other.directives {
            let id = self.world.components().get_id(subject.info.type_id());
            if id
                .and_then(|id| directive.component(self.world, id))
                .is_none()
            {
                let message = format!(
                    "`{}` is not shared, so it has no `{directive:?}`.",
                    subject.name()
                );
                self.game.omissions.note(Fault::new(subject.at, message));
            }
        }
        other.every_part.retain(|statement| {
            let has_start = self.check_start(List::Added, statement, None);
            self.game.omissions.unless_gone(has_start).is_some()
                && self.check_links(&statement.links, own)
        });
        // A part that has gone has no place to lose.
        other
            .order
            .retain(|path| self.finder.part(self.world, prefab, path).is_ok());
        other.swarms.retain(|swarm| self.has_prefab(swarm.prefab));
        for swarm in &mut other.swarms {
            swarm.members.retain_mut(|member| {
                member
                    .components
                    .retain(|(_, it)| self.check_links(&it.links, own));
                self.check_links(&member.links, own)
            });
        }
    }

    /// A reference to something that has gone becomes `Entity::PLACEHOLDER`. Nothing can stand in
    /// for an asset, so this returns `false` if one has gone.
    fn check_links(&mut self, links: &[Link], own: Own) -> bool {
        links.iter().all(|link| {
            match link {
                Link::Part(path) => _ = self.has_part(own.0, path, own),
                Link::Instance(id, path) => _ = self.has_part(self.game.by_id[id], path, own),
                Link::Elsewhere(..) if self.has_identities => {}
                &Link::Elsewhere(_, at) => {
                    let message = "This names something in a world of regions. Load it with `region_from_ron`.";
                    self.game.omissions.note(Fault::new(at, message));
                }
                Link::Prefab(target) => {
                    let prefab = self
                        .finder
                        .prefab(self.world, &self.game.dependencies, &target.0);
                    let part = prefab
                        .and_then(|prefab| self.finder.part(self.world, Some(prefab), &target.1));
                    self.game.omissions.unless_gone(part);
                }
                Link::Asset(_) | Link::InlineAsset(_) => {
                    if let Some(absence) = self.game.dependencies.absence_behind(link) {
                        self.game.omissions.note(absence.clone());
                        return false;
                    }
                }
            }
            true
        })
    }
}
