//! Writes a saved game without holding a frame up.

use std::path::PathBuf;

use bevy_ecs::prelude::*;
use bevy_lineage_format::internal::replace_file;

use crate::{
    worker::{Outcome, Reply, Worker},
    writing::{Scope, write_instances},
};

/// There is one, so that the later of two saves to a path is the one that stays.
#[derive(Resource)]
struct Scribe(Worker<()>);

pub(crate) fn save(world: &mut World, roots: &[Entity], path: PathBuf, outcome: Outcome) {
    let (name, count) = (path.display().to_string(), roots.len());
    let explain = move |error: String| format!("`{name}` is not saved: {error}");
    let draft = write_instances(world, roots, Scope::Whole).map_err(|it| it.to_string());
    let ready = draft.and_then(|it| {
        if !world.contains_resource::<Scribe>() {
            world.insert_resource(Scribe(Worker::new("saves", ())?));
        }
        Ok(it.draft)
    });
    match ready {
        Err(error) => _ = outcome.send(Err(explain(error))),
        Ok(draft) => world.resource::<Scribe>().0.tell(move |()| {
            let write = |text: String| replace_file(&path, &text).map_err(|it| it.to_string());
            _ = outcome.send(
                draft
                    .finish()
                    .and_then(write)
                    .map(|()| count)
                    .map_err(explain),
            );
        }),
    }
}

/// It comes when the saves so far are on the disk.
pub(crate) fn after_saves(world: &World) -> Option<Reply<()>> {
    Some(world.get_resource::<Scribe>()?.0.ask(|()| Ok(())))
}
