//! The components that another crate keeps for itself, as the game has listed them.

use std::sync::{Mutex, PoisonError};

use bevy_ecs::{component::ComponentId, prelude::*};

use crate::components::type_path_of;

/// They go by name, since such types are often private.
#[derive(Resource, Default)]
pub struct WorkedOut {
    /// Each with its crate.
    names: Vec<[String; 2]>,
    /// By component.
    known: Mutex<Vec<Option<bool>>>,
}

impl WorkedOut {
    /// Lists a type by its crate and its bare name.
    pub fn add(&mut self, crate_name: &str, name: &str) {
        self.names
            .push([crate_name.replace('-', "_"), name.to_owned()]);
        self.known = Mutex::default();
    }

    /// Whether a component has been listed.
    pub fn contains(world: &World, id: ComponentId) -> bool {
        let Some(all) = world.get_resource::<Self>() else {
            return false;
        };
        let mut known = all.known.lock().unwrap_or_else(PoisonError::into_inner);
        let count = known.len().max(id.index() + 1);
        known.resize(count, None);
        *known[id.index()].get_or_insert_with(|| {
            let path = (type_path_of(world, id).map(|it| it.path().to_owned()))
                .or_else(|| Some(world.components().get_name(id)?.to_string()))
                .unwrap_or_default();
            let steps = path.split('<').next().unwrap_or_default().split("::");
            let ends = [steps.clone().next(), steps.last()];
            all.names
                .iter()
                .any(|it| it.each_ref().map(|it| Some(it.as_str())) == ends)
        })
    }
}
