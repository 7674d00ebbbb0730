//! A prefab keeps some components under another id, so that whatever looks for them passes it over.

use bevy_ecs::{component::ComponentId, prelude::*};

/// Each such component, with the id that it is *stowed* under. Both ids are of the same type.
#[derive(Resource, Default)]
pub struct Stowed(pub Vec<[ComponentId; 2]>);

impl Stowed {
    fn all(world: &World) -> impl Iterator<Item = [ComponentId; 2]> {
        let stowed = world.get_resource::<Self>();
        stowed.into_iter().flat_map(|it| &it.0).copied()
    }

    /// The id under which prefabs have a component, if that is another.
    pub fn id_for(world: &World, id: ComponentId) -> Option<ComponentId> {
        Self::all(world).find(|it| it[0] == id).map(|it| it[1])
    }

    /// The component that an id of a prefab stands for, which is mostly the id itself.
    pub fn meaning_of(world: &World, id: ComponentId) -> ComponentId {
        (Self::all(world).find(|it| it[1] == id)).map_or(id, |it| it[0])
    }
}
