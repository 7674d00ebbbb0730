//! Reads the pages of a region off the main thread, and spawns them one at a time.

use alloc::collections::VecDeque;

use bevy_asset::{AssetPath, AssetServer};
use bevy_ecs::{prelude::*, relationship::RelationshipAccessor};
use bevy_lineage_format::internal::wait_for;
use bevy_math::IVec2;

use super::{
    Persistent,
    grid::name_of,
    ledger::Page,
    open::OpenWorld,
    store::{ENTERED, PageId},
    text::EDITED,
};
use crate::{
    SaveSettings,
    document::SavedGame,
    identity::Identities,
    loading::{Loading, load_files},
    reading::read_game,
    stream::awaits_prefabs,
    worker::Reply,
};

/// The pages of a region that are not in the world.
#[derive(Default)]
struct Contents {
    pages: VecDeque<(u64, SavedGame<'static>)>,
    was_entered: bool,
    /// The first reason why some of it stays stored.
    error: Option<String>,
}

/// A region that is being loaded.
pub(super) struct Arrival {
    pub(super) cell: IVec2,
    reply: Option<Reply<Contents>>,
    contents: Contents,
}

pub(super) enum Step {
    Waiting,
    Spawned,
    /// With whether the region has been entered before.
    Ended(Result<bool, String>),
}

impl Arrival {
    pub(super) fn new(world: &World, open: &OpenWorld, cell: IVec2) -> Self {
        let holdings = open.ledger.regions.get(&cell).into_iter();
        let present = Vec::from_iter(holdings.flat_map(|it| it.pages.keys().copied()));
        let (registry, server) = (
            world.resource::<AppTypeRegistry>().clone(),
            world.get_resource::<AssetServer>().cloned(),
        );
        let on_missing = SaveSettings::of(world).on_missing;
        let reply = open.worker.ask(move |store| {
            let (mut pages, mut contents) = (store.region(cell)?, Contents::default());
            contents.was_entered = pages.remove(&ENTERED).is_some();
            for (number, text) in pages
                .into_iter()
                .filter(|it| present.binary_search(&it.0).is_err())
            {
                let game = text.and_then(|text| {
                    let read = read_game(
                        text.into(),
                        AssetPath::from(name_of(cell)),
                        &registry.read(),
                        on_missing,
                    );
                    let mut game = read.map_err(|error| error.message)?;
                    wait_for(game.prepare_paths(server.as_ref()))
                        .transpose()
                        .map_err(|error| error.message)?;
                    Ok(game)
                });
                match game {
                    Ok(game) => contents.pages.push_back((number, game)),
                    Err(error) => _ = contents.error.get_or_insert(error),
                }
            }
            Ok(contents)
        });
        Self {
            cell,
            reply: Some(reply),
            contents: Contents::default(),
        }
    }

    pub(super) fn step(&mut self, world: &mut World, open: &mut OpenWorld) -> Step {
        if let Some(reply) = &mut self.reply {
            match reply.poll() {
                None => return Step::Waiting,
                Some(Err(error)) => return Step::Ended(Err(error)),
                Some(Ok(contents)) => (self.reply, self.contents) = (None, contents),
            }
            open.files.extend(
                self.contents
                    .pages
                    .iter()
                    .flat_map(|it| load_files(world, &it.1)),
            );
        }
        let Contents {
            pages,
            was_entered,
            error,
        } = &mut self.contents;
        if let Some((number, game)) = pages.pop_front_if(|it| !awaits_prefabs(world, &it.1)) {
            if let Err(new) = spawn(world, open, (self.cell, number), game) {
                error.get_or_insert(new);
            }
            Step::Spawned
        } else if pages.is_empty() {
            Step::Ended(error.take().map_or(Ok(*was_entered), Err))
        } else {
            Step::Waiting
        }
    }
}

fn spawn(
    world: &mut World,
    open: &mut OpenWorld,
    id: PageId,
    game: SavedGame,
) -> Result<(), String> {
    let mut tops = Vec::<(usize, u32)>::new();
    for (index, entry) in game.entries.iter().enumerate() {
        match tops.last_mut().filter(|_| entry.parent().is_some()) {
            Some(top) => top.1 += 1,
            None => tops.push((index, 1)),
        }
    }
    let is_volatile = game.text.starts_with(EDITED) || !game.dependencies.inline_assets.is_empty();
    let mut loading = Loading::new(world, game)
        .map_err(|it| it.message)?
        .with_identities(Vec::new());
    while !loading
        .advance(world, usize::MAX)
        .map_err(|it| it.message)?
    {}
    loading.finish(world);
    let dangling = core::mem::take(&mut loading.dangling);
    let (spawned, identities) = loading.into_spawned();
    let roots = Vec::from_iter(
        tops.into_iter()
            .map(|(index, entries)| (spawned[index].unwrap_or(Entity::PLACEHOLDER), entries)),
    );
    // Its prefab may have made it so, and a patch may have changed that.
    for &(root, _) in &roots {
        if let Some(mut root) = world
            .get_entity_mut(root)
            .ok()
            .filter(|it| !it.contains::<Persistent>())
        {
            root.insert(Persistent);
        }
    }
    Identities::rewrite_references(world);
    world.flush();
    // What the load itself has removed is no change.
    open.watch
        .read_removals(world, &mut open.ledger, &open.grid);
    let page = Page::new(
        world.increment_change_tick(),
        roots,
        identities,
        is_volatile,
    );
    open.ledger.add_page(world, id, page);
    // A member whose owner was despawned while it was away goes the same way.
    for (member, id, _) in dangling {
        let accessor = world
            .components()
            .get_info(id)
            .and_then(|it| it.relationship_accessor());
        if let Some(RelationshipAccessor::Relationship {
            linked_spawn: true, ..
        }) = accessor
        {
            _ = world.try_despawn(member);
        }
    }
    Ok(())
}
