//! What the making of merged levels asks of the models.

use bevy_lineage_model::internal::Folding;

use super::Models;
use crate::{
    batch::groups::DrawGroups,
    model::{Merging, ModelId},
};

impl Models {
    /// Those that are drawn as they are, the lowest first. Each comes with whether it should have merged
    /// levels of its own.
    pub(crate) fn to_merge(&self) -> Vec<(ModelId, bool)> {
        let mut is_wanted = vec![false; self.all.id_limit()];
        for (id, entry) in self.all.iter() {
            is_wanted[id as usize] |= !matches!(entry.key.parts, Folding::Siblings(_));
            // A house in its lot needs none, since the lot's are drawn from about as far.
            for nested in &self[id].nested {
                is_wanted[nested.model as usize] |=
                    self[nested.model].amounts.all <= self[id].amounts.all / 2;
            }
        }
        let all = self
            .all
            .iter()
            .filter(|(id, _)| self.to_extract(*id).is_some() && !self[*id].is_dressed);
        // Each instance with overrides has models of its own, which would each need their levels.
        let mut all = Vec::from_iter(all.map(|(id, it)| {
            (
                id,
                is_wanted[id as usize] && it.key.context.overrides.is_empty(),
            )
        }));
        all.sort_by_key(|it| self[it.0].height);
        all
    }

    pub(crate) fn set_merging(&mut self, id: ModelId, new: Merging, groups: &mut DrawGroups) {
        let old = &self[id].merging;
        if (&old.leaves, &old.nested, &old.groups) == (&new.leaves, &new.nested, &new.groups) {
            return;
        }
        new.groups.iter().for_each(|it| groups.add_user(it.0));
        let old = core::mem::replace(&mut self.all[id].value.model.merging, new);
        old.groups.iter().for_each(|it| groups.remove_user(it.0));
        // A shape has the merged meshes of its nested models among its own leaves.
        let users = self.with_users(|key, _| *key == self.all[id].key);
        users.into_iter().for_each(|it| self.mark_changed(it));
    }
}
