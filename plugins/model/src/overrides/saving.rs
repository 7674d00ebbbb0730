//! Overrides in saved games, which state them as changes of parts, and in Bevy's world
//! serialization.

use core::any::TypeId;

use bevy_ecs::{component::ComponentId, prelude::*};
use bevy_lineage_prefab::internal::{Carrier, origin_of, overriding::type_data};
use bevy_reflect::{
    Reflect, TypeRegistry,
    serde::{DeserializeWithRegistry, SerializeWithRegistry},
};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{
    Attachment, Override, Overrides, Recent,
    attaching::attach,
    editing::{insert_everywhere, note_if_moving, suits},
    reverting::revert_entity,
    settling::wildcards_above,
};
use crate::{
    finding::has_swarm,
    part_key::{NameStep, PartKey},
    swarm::member_text,
};

/// What a save has to state of one entity, as to the overrides that are for every part.
pub struct Wildcards<'w> {
    /// Those that a load would not bring to it from above.
    pub own: Vec<&'w Override>,
    /// The types of those from above that it has not kept.
    pub reverted: Vec<TypeId>,
}

impl<'w> Wildcards<'w> {
    pub fn of(world: &'w World, entity: Entity, is_root: bool) -> Self {
        let all = Overrides::of(world, entity);
        let has_kept = |wildcard: &Override| {
            let id = world.components().get_id(wildcard.value_type());
            let value = id.and_then(|id| {
                type_data::<ReflectComponent>(world, id)?.reflect(world.entity(entity))
            });
            (!suits(world, entity, wildcard) || value.is_some_and(|it| wildcard.has_value(it)))
                && (world.get::<Carrier>(entity).is_none() || all.contains(wildcard))
        };
        let above = if is_root {
            Vec::new()
        } else {
            wildcards_above(world, entity, &[])
        };
        let (kept, reverted): (Vec<_>, Vec<_>) = above.into_iter().partition(has_kept);
        Self {
            own: (all
                .iter()
                .filter(|it| it.part().is_none() && !kept.contains(it)))
            .collect(),
            reverted: reverted.iter().map(Override::value_type).collect(),
        }
    }
}

/// Whether an entity shows one of the parts of its prefab, or of its swarm's, with no entity.
pub fn is_folded_in(world: &World, entity: Entity, part: Entity) -> bool {
    (world.get::<Carrier>(entity)).is_some_and(|it| it.carries(origin_of(world, part)))
        || has_swarm(world, entity)
}

/// Gives an entity an override that a saved game has. It is for every part without a key.
pub fn restore_override(
    world: &mut World,
    entity: Entity,
    part: Option<PartKey>,
    value: Box<dyn Reflect>,
) {
    let new = Recent::share(world, part, value);
    match (new.get::<Attachment>(), new.part()) {
        (Some(_), Some(key)) => _ = attach(world, (entity, key), new.attached_prefab()),
        (Some(_), None) => {}
        // The save states what the entity itself has.
        (None, None) => insert_everywhere(world, entity, &new, false),
        (None, Some(_)) => {
            note_if_moving(world, entity, new.value_type());
            Overrides::add(world, entity, new);
        }
    }
}

/// Takes from a part what it has been given along with every other.
pub fn revert_wildcard(world: &mut World, part: Entity, id: ComponentId) {
    let type_id = world.components().get_info(id).and_then(|it| it.type_id());
    Overrides::retain(world, part, |it| {
        it.part().is_some() || Some(it.value_type()) != type_id
    });
    revert_entity(world, part, id);
}

/// The names that lead to each one's part, and the text of its value.
impl SerializeWithRegistry for Overrides {
    fn serialize<S: Serializer>(
        &self,
        serializer: S,
        registry: &TypeRegistry,
    ) -> Result<S::Ok, S::Error> {
        let texts = self.iter().map(|it| {
            let text = (member_text(registry)?.write)(it.value(), registry)?;
            Ok((it.part().map(PartKey::names), text))
        });
        let texts: Result<Vec<_>, String> = texts.collect();
        texts.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> DeserializeWithRegistry<'de> for Overrides {
    fn deserialize<D: Deserializer<'de>>(
        deserializer: D,
        registry: &TypeRegistry,
    ) -> Result<Self, D::Error> {
        let texts = Vec::<(Option<Vec<NameStep>>, String)>::deserialize(deserializer)?;
        let all = texts.into_iter().map(|(names, text)| {
            let value = (member_text(registry)?.read)(&text, registry)?;
            Ok(Override::new(names.map(PartKey::by_names), value))
        });
        all.collect::<Result<_, String>>()
            .map_err(de::Error::custom)
    }
}
