//! Reading a swarm and its members.

use bevy_lineage_format::internal::{Components, Fault, Patch, Raw, Statement, items};
use bevy_lineage_model::{ReflectMemberComponent, internal::ReflectSwarm};
use bevy_reflect::{FromType, ReflectFromReflect, Typed};
use bevy_transform::components::Transform;

use super::{GameReader, Result};
use crate::document::{Member, SavedSwarm};

impl<'t> GameReader<'_, '_, 't> {
    pub(super) fn read_swarm(&mut self, raw: Raw<'t>) -> Result<Option<SavedSwarm>> {
        let [Some(kind), Some(base), members] =
            raw.fields(&["kind", "base", "members"], "a swarm", "A swarm")?
        else {
            return Err(raw.fault("A swarm needs the fields `kind` and `base`."));
        };
        let path = kind.string()?;
        let found =
            (self.registry.get_with_type_path(&path)).and_then(|it| it.data::<ReflectSwarm>());
        let unknown = || {
            kind.fault(format!(
                "There is no swarm `{path}`. Register it with `register_type`."
            ))
        };
        let Some(kind) = self.game.omissions.unless_gone(found.ok_or_else(unknown)) else {
            return Ok(None);
        };
        let mut swarm = SavedSwarm {
            kind: kind.clone(),
            prefab: self.read_prefab(base)?,
            members: Default::default(),
        };
        for member in items(members)? {
            swarm.members.extend(self.read_member(member, kind)?);
            self.game.omissions.refusal(false)?;
        }
        Ok(Some(swarm))
    }

    fn read_member(&mut self, raw: Raw<'t>, kind: &ReflectSwarm) -> Result<Option<Member>> {
        let [transform, data, components] =
            raw.fields(&["transform", "data", "components"], "a member", "A member")?;
        let from_reflect = <ReflectFromReflect as FromType<Transform>>::from_type();
        let transform = transform.map(|it| {
            self.values
                .read_whole(it, Transform::type_info(), &from_reflect)
        });
        let read = match data {
            Some(data) => self
                .values
                .read_whole(data, kind.data_type, &kind.data_from_reflect),
            None if kind.data_type.is::<()>() => Ok((Patch::Value(Box::new(())), Box::default())),
            None => Err(raw.fault("A member of this swarm needs its `data`.")),
        };
        let Some((data, links)) = self.unless_changed(raw, read)? else {
            return Ok(None);
        };
        self.note_references(&links);
        let mut stated = Components::default();
        self.read_components(components, &mut stated)?;
        let components = stated.statements.into_iter().filter_map(|it| {
            let column = self.column_for(&it);
            Some((self.game.omissions.unless_gone(column)?, it))
        });
        Ok(Some(Member {
            components: components.collect(),
            transform: transform.transpose()?.map(|(patch, _)| patch),
            data,
            links,
        }))
    }

    fn column_for(&self, statement: &Statement) -> Result<ReflectMemberComponent> {
        let (component, name) = (&statement.component, statement.component.name());
        let column = (self
            .registry
            .get_type_data(component.info.type_id())
            .cloned())
        .ok_or_else(|| {
            Fault::new(
                component.at,
                format!(
                    "A member cannot have a `{name}`. Add `#[reflect(MemberComponent)]` to it."
                ),
            )
        });
        statement
            .gap
            .as_ref()
            .map_or(column, |gap| Err(gap.fault()))
    }
}
