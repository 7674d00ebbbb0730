//! Loads a saved game without holding a frame up.

use alloc::borrow::Cow;
use std::{
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};

use bevy_asset::{AssetPath, AssetServer, Handle, io::AssetSourceId};
use bevy_ecs::prelude::*;
use bevy_lineage_asset::{LoadError, PrefabAsset, internal::has_settled};
use bevy_lineage_format::internal::{Fault, decode_text};
use bevy_lineage_prefab::internal::{has_prefab_plugin, is_prefab_loading, saving::Catalogue};
use bevy_lineage_streaming::{
    StreamProgress,
    internal::{Work, start_with},
};
use bevy_reflect::TypeRegistryArc;
use bevy_tasks::{
    AsyncComputeTaskPool, Task, TaskPool, futures::check_ready, futures_lite::AsyncReadExt,
};

use crate::{
    OnMissing, SaveSettings, background,
    document::SavedGame,
    limits,
    loading::{Loading, load_files},
    reading::read_game,
    worker::{Reply, await_outcome},
};

/// Saves and loads games through [`Commands`].
pub trait InstanceCommandsExt {
    /// Starts a stream that parses a file off the main thread, loads the prefab files that it
    /// needs, and spawns its entries under the streaming budget. The stream gets
    /// [`InstancesLoaded`] and then `StreamFinished`, or else `StreamFailed`.
    ///
    /// The path is one of the file system. A relative path that has no file there is taken from the
    /// asset folder, where a game's own levels are.
    fn load_instances(&mut self, path: impl AsRef<Path>) -> EntityCommands<'_>;

    /// Records some entities as they are when this command is applied, and writes them to a path of
    /// the file system on another thread. The stream finishes when they are on the disk. If it
    /// fails, the old file stays whole.
    fn save_instances(
        &mut self,
        roots: impl IntoIterator<Item = Entity>,
        path: impl AsRef<Path>,
    ) -> EntityCommands<'_>;
}

/// Triggered on the stream of [`load_instances`](InstanceCommandsExt::load_instances) when all is
/// spawned.
#[derive(EntityEvent, Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InstancesLoaded {
    /// The stream.
    pub entity: Entity,
    /// In the order of saving.
    pub roots: Vec<Entity>,
    /// What has gone since the save and was left out, under [`OnMissing::LoadTheRest`].
    pub omissions: Vec<LoadError>,
}

impl InstanceCommandsExt for Commands<'_, '_> {
    fn load_instances(&mut self, path: impl AsRef<Path>) -> EntityCommands<'_> {
        let stage = Stage::New(path.as_ref().to_owned());
        start_with(self, |stream| GameStream {
            stream,
            stage,
            files: Vec::new(),
            progress: StreamProgress::default(),
        })
    }

    fn save_instances(
        &mut self,
        roots: impl IntoIterator<Item = Entity>,
        path: impl AsRef<Path>,
    ) -> EntityCommands<'_> {
        let (roots, path) = (Vec::from_iter(roots), path.as_ref().to_owned());
        await_outcome(self, move |world, outcome| {
            background::save(world, &roots, path, outcome)
        })
    }
}

type Parsed = Result<SavedGame<'static>, LoadError>;

enum Stage {
    New(PathBuf),
    /// The file may be one that is still being written.
    AwaitingSaves(PathBuf, Option<Reply<()>>),
    Parsing(Task<Parsed>),
    AwaitingPrefabs(Box<SavedGame<'static>>),
    Spawning(Box<Loading<'static>>),
    Failed(LoadError),
    Over,
}

struct GameStream {
    stream: Entity,
    stage: Stage,
    /// They stay loaded until their instances keep them.
    files: Vec<Handle<PrefabAsset>>,
    progress: StreamProgress,
}

fn pool() -> &'static AsyncComputeTaskPool {
    AsyncComputeTaskPool::get_or_init(TaskPool::new)
}

impl GameStream {
    fn next_stage(&mut self, world: &mut World, stage: Stage) -> Stage {
        match stage {
            Stage::New(path) => {
                let reply = background::after_saves(world);
                self.next_stage(world, Stage::AwaitingSaves(path, reply))
            }
            Stage::AwaitingSaves(path, mut reply) => {
                if reply.as_mut().is_some_and(|it| it.poll().is_none()) {
                    return Stage::AwaitingSaves(path, reply);
                }
                let (server, on_missing) = (
                    world.get_resource().cloned(),
                    SaveSettings::of(world).on_missing,
                );
                let registry = world.get_resource_or_init::<AppTypeRegistry>().0.clone();
                Stage::Parsing(pool().spawn(parse(path, server, registry, on_missing)))
            }
            Stage::Parsing(mut task) => match check_ready(&mut task) {
                None => Stage::Parsing(task),
                Some(Err(error)) => Stage::Failed(error),
                Some(Ok(game)) => {
                    self.progress.total = Some(game.entries.len());
                    self.files = load_files(world, &game);
                    Stage::AwaitingPrefabs(Box::new(game))
                }
            },
            Stage::AwaitingPrefabs(game) if !awaits_prefabs(world, &game) => {
                Loading::new(world, *game)
                    .map_or_else(Stage::Failed, |it| Stage::Spawning(Box::new(it)))
            }
            stage => stage,
        }
    }
}

pub(crate) fn awaits_prefabs(world: &mut World, game: &SavedGame) -> bool {
    if (game.dependencies.files.iter()).any(|(file, _)| !has_settled(world, file)) {
        return true;
    }
    has_prefab_plugin(world) && {
        let (catalogue, named) = (
            Catalogue::of(world),
            game.prefabs.iter().filter(|it| it.file.is_none()),
        );
        (named.flat_map(|it| catalogue.find(&it.name)))
            .any(|&prefab| is_prefab_loading(world, prefab))
    }
}

impl Work for GameStream {
    fn must_wait(&mut self, world: &mut World) -> bool {
        let stage = core::mem::replace(&mut self.stage, Stage::Over);
        self.stage = self.next_stage(world, stage);
        matches!(
            self.stage,
            Stage::AwaitingSaves(..) | Stage::Parsing(_) | Stage::AwaitingPrefabs(_)
        )
    }

    fn advance(&mut self, world: &mut World, steps: usize) -> Result<bool, String> {
        let loading = match &mut self.stage {
            Stage::Spawning(loading) => loading,
            Stage::Failed(error) => return Err(error.to_string()),
            _ => return Ok(false),
        };
        let is_done = loading
            .advance(world, steps)
            .map_err(|error| error.to_string())?;
        self.progress.done = loading.entries_done();
        if is_done {
            let (roots, omissions) = loading.finish(world);
            world.trigger(InstancesLoaded {
                entity: self.stream,
                roots,
                omissions,
            });
        }
        Ok(is_done)
    }

    fn progress(&self) -> StreamProgress {
        self.progress
    }
}

impl Drop for GameStream {
    /// Freeing a large game takes longer than a frame may.
    fn drop(&mut self) {
        let stage = core::mem::replace(&mut self.stage, Stage::Over);
        pool().spawn(async move { drop(stage) }).detach();
    }
}

async fn parse(
    path: PathBuf,
    server: Option<AssetServer>,
    registry: TypeRegistryArc,
    on_missing: OnMissing,
) -> Parsed {
    let name = AssetPath::from_path_buf(path.clone());
    let bytes = read(&path, server.as_ref())
        .await
        .map_err(|fault| fault.locate(&name, None))?;
    let text = match decode_text(&bytes, &name, limits::FILE)? {
        // A clean file is not copied, which would double the memory that a large one takes.
        Cow::Borrowed(text) if text.len() == bytes.len() => {
            String::from_utf8(bytes).unwrap_or_default()
        }
        text => text.into_owned(),
    };
    let mut game = read_game(text.into(), name, &registry.read(), on_missing)?;
    game.prepare_paths(server.as_ref()).await?;
    Ok(game)
}

/// It reads at most one byte more than a file may have.
async fn read(path: &Path, server: Option<&AssetServer>) -> Result<Vec<u8>, Fault> {
    let unreadable = |error: &dyn core::fmt::Display| {
        Fault::new(0, format!("The file cannot be read: {error}."))
    };
    let (mut bytes, most) = (Vec::new(), limits::FILE.bytes as u64 + 1);
    let outcome: io::Result<usize> = match (std::fs::File::open(path), server) {
        (Err(error), Some(server))
            if path.is_relative()
                && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Unsupported) =>
        {
            let source = server
                .get_source(AssetSourceId::Default)
                .map_err(|it| unreadable(&it))?;
            let reader = source
                .reader()
                .read(path)
                .await
                .map_err(|it| unreadable(&it))?;
            reader.take(most).read_to_end(&mut bytes).await
        }
        (file, _) => {
            let file = file.map_err(|it| unreadable(&it))?;
            let size = file.metadata().map_or(0, |it| it.len());
            limits::FILE.check_size(size)?;
            bytes.reserve_exact(size as usize);
            file.take(most).read_to_end(&mut bytes)
        }
    };
    outcome.map(|_| bytes).map_err(|it| unreadable(&it))
}
