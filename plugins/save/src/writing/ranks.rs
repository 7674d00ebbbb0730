//! Keeps the members of a relationship in their order, and keeps any from going missing.
//!
//! Bevy lists the members in the order in which they got the relationship, and a load spawns
//! entries in batches. So each member is saved with its *rank*, and gets the relationship by that.

use bevy_ecs::{component::ComponentId, entity::EntityHashMap, prelude::*};
use bevy_lineage_format::internal::Refusal;
use bevy_lineage_hierarchy::HierarchyWorldExt;
use bevy_lineage_support::internal::{component_name, members_of};
use bevy_platform::collections::HashMap;

use super::{GameWriter, Scope};

/// For each relationship: the members that need a rank.
#[derive(Default)]
pub(super) struct Ranks(HashMap<ComponentId, EntityHashMap<u32>>);

impl GameWriter<'_, '_> {
    /// `target` is the component that lists the members of `relationship`.
    pub(super) fn rank_of(
        &mut self,
        member: Entity,
        relationship: ComponentId,
        target: ComponentId,
    ) -> Option<u32> {
        let (world, survey) = (self.world, &self.names.survey);
        let is_untouched = |entity, id| {
            survey
                .comparer
                .compare(world.entity(entity))
                .is_some_and(|it| it.is_untouched(id))
        };
        let ranks = self.ranks.0.entry(relationship).or_insert_with(|| {
            let archetypes = world.archetypes().iter().filter(|it| it.contains(target));
            // A page or a snapshot must not take a time that grows with the world.
            let holders = match self.scope {
                Scope::Whole => {
                    Vec::from_iter(archetypes.flat_map(|it| it.entities()).map(|it| it.id()))
                }
                _ => survey.places().keys().copied().collect(),
            };
            let mut ranks = EntityHashMap::new();
            for holder in holders {
                let mut members = members_of(world, holder, target).unwrap_or_default();
                members.retain(|&member| survey.place_of(member).is_some());
                // The parts of an instance that nobody has touched come in the same order again.
                let is_as_spawned = |&member: &Entity| {
                    survey.place_of(member) == survey.place_of(holder)
                        && is_untouched(member, relationship)
                };
                if members.len() > 1
                    && !(is_untouched(holder, target) && members.iter().all(is_as_spawned))
                {
                    ranks.extend(members.into_iter().zip(0..));
                }
            }
            ranks
        });
        ranks.get(&member).copied()
    }

    /// Members that live and die with their target belong to it as children do.
    pub(super) fn check_members(
        &self,
        holder: Entity,
        target: ComponentId,
        relationship: ComponentId,
    ) -> Result<(), Refusal> {
        let members = members_of(self.world, holder, target).unwrap_or_default();
        let is_left_behind = |&member: &Entity| {
            self.world.entities().contains_spawned(member)
                && self.names.survey.place_of(member).is_none()
                && !matches!(self.scope, Scope::Page(is_saved) if is_saved(self.world, member))
        };
        members.into_iter().find(is_left_behind).map_or(Ok(()), |member| {
            let (path, name) = (self.world.path(member), component_name(self.world, relationship));
            Err(format!("{path} belongs to it by `{name}`, and is not saved. Save that too, or leave `{name}` out with `SaveSettings`."))
        })
    }
}
