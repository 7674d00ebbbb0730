//! A region as one text, for people and tools.

use std::io;

use bevy_ecs::prelude::*;
use bevy_lineage_asset::{LoadError, SaveError};
use bevy_lineage_format::internal::{Fault, Source, check_version, decode_text, items};
use bevy_lineage_hierarchy::internal::{despawn_trees, subtree};
use bevy_math::IVec2;

use super::{
    grid::name_of,
    ledger::{note_stored, root_of},
    open::{NOT_OPEN, OpenWorld},
    saving::write_changes,
    store::{ENTERED, Edit, VERSION},
};
use crate::{
    SaveSettings,
    identity::{Identities, Unloaded},
    limits,
    reading::read_game,
};

/// Begins a page that a person may have laid out.
pub(super) const EDITED: &str = "/* edited */ ";

pub(super) fn write(world: &mut World, cell: IVec2) -> Result<String, SaveError> {
    let reply = OpenWorld::scope(world, |world, open| {
        let edits = write_changes(world, open, |it| it == cell)?;
        open.worker.edit(edits);
        Ok::<_, SaveError>(open.worker.ask(move |store| store.region(cell)))
    });
    let unreadable = |error| io::Error::other(format!("{} cannot be read: {error}", name_of(cell)));
    let reply = reply.ok_or_else(|| io::Error::other(NOT_OPEN))??;
    let mut pages = reply.wait().map_err(unreadable)?;
    let was_entered = pages.remove(&ENTERED).is_some();
    let mut text =
        format!("(\n    version: {VERSION},\n    entered: {was_entered},\n    pages: [\n");
    for page in pages.into_values() {
        text.extend([
            page.map_err(unreadable)?
                .trim_start_matches(EDITED)
                .trim_end(),
            ",\n",
        ]);
    }
    Ok(text + "    ],\n)\n")
}

/// Whether the region has been entered, and each page with its identities.
fn parse(world: &World, text: &str) -> Result<(bool, Vec<(String, Vec<u64>)>), Fault> {
    let source = Source::new(text, |_, place, depth| {
        limits::check_depth(depth.saturating_sub(2), place.start)
    })?;
    let root = source
        .root()
        .ok_or_else(|| Fault::new(0, "The text is empty."))?;
    check_version(root, VERSION)?;
    let [_, entered, pages] =
        root.fields(&["version", "entered", "pages"], "`pages`", "A region")?;
    let pages = pages.ok_or_else(|| root.fault("A region needs the field `pages`."))?;
    let (registry, mut all) = (world.resource::<AppTypeRegistry>().read(), Vec::new());
    for page in items(Some(pages))? {
        let read = read_game(
            page.text().into(),
            "region".into(),
            &registry,
            SaveSettings::of(world).on_missing,
        );
        let game = read.map_err(|error| {
            let (line, column) = error.position.unwrap_or((1, 1));
            let lines: usize = page
                .text()
                .split_inclusive('\n')
                .take(line - 1)
                .map(str::len)
                .sum();
            let before = page.text()[lines..]
                .chars()
                .take(column - 1)
                .map(char::len_utf8);
            Fault::new(page.at + lines + before.sum::<usize>(), error.message)
        })?;
        (game.omissions.refusal(true)).map_err(|it| Fault::new(page.at + it.at, it.message))?;
        let changes = game.entries.iter().flat_map(|entry| {
            let overrides = entry.structure.iter().flat_map(|it| &it.overrides);
            overrides.map(|it| &it.1).chain([&entry.changes])
        });
        let identities = changes
            .filter_map(|it| it.other.as_ref()?.identity)
            .collect();
        all.push((format!("{EDITED}{}", page.text()), identities));
    }
    Ok((entered.map_or(Ok(true), |it| it.parse())?, all))
}

pub(super) fn read(world: &mut World, cell: IVec2, text: &str) -> Result<(), LoadError> {
    let path = name_of(cell).into();
    let text = decode_text(text.as_bytes(), &path, limits::FILE)?;
    let replaced = OpenWorld::scope(world, |world, open| {
        let (was_entered, pages) =
            parse(world, &text).map_err(|it| it.locate(&path, Some(&text)))?;
        let old = open
            .worker
            .ask(move |store| Ok(Vec::from_iter(store.region(cell)?.into_keys())));
        let old = old.wait().map_err(|error| {
            Fault::new(0, format!("It cannot be replaced: {error}.")).locate(&path, None)
        })?;
        open.watch.place_roots(world, &mut open.ledger, &open.grid);
        let own = open.ledger.roots_of(cell);
        let is_elsewhere = |&id: &u64| match Identities::find(world, id) {
            Some(entity) => !root_of(world, entity).is_some_and(|it| own.contains(&it)),
            None => (world.resource::<Identities>().stored.get(&id))
                .is_some_and(|it| old.binary_search(it).is_err()),
        };
        if let Some(id) = pages
            .iter()
            .flat_map(|it| &it.1)
            .copied()
            .find(is_elsewhere)
        {
            let message = "Something outside this region has that identity. Take the entry out, or its `identity` if it is to be a copy.";
            return Err(Fault::new(text.find(&id.to_string()).unwrap_or(0), message)
                .locate(&path, Some(&text)));
        }
        discard(world, open, cell, &old);
        let mut edits = Vec::from_iter(old.into_iter().map(|it| ((cell, it), Edit::Remove)));
        edits.extend(was_entered.then(|| ((cell, ENTERED), Edit::Put(String::new()))));
        for (text, identities) in pages {
            let number = Identities::new_number(world);
            note_stored(world, &identities, number);
            edits.push(((cell, number), Edit::Put(text)));
        }
        open.worker.edit(edits);
        open.note_incomplete(cell);
        // What the new text has lost is gone.
        let mut stand_ins = world.query_filtered::<Entity, With<Unloaded>>();
        let is_gone = |&it: &Entity| {
            Identities::of(world, it).is_some_and(|id| Identities::is_gone(world, id))
        };
        let gone = Vec::from_iter(stand_ins.iter(world).filter(is_gone));
        despawn_trees(world, &gone);
        Ok(())
    });
    replaced.unwrap_or_else(|| Err(Fault::new(0, NOT_OPEN).locate(&path, None)))
}

/// Despawns what is loaded of a region, and forgets its `pages`. What names any of it gets a stand-in.
fn discard(world: &mut World, open: &mut OpenWorld, cell: IVec2, pages: &[u64]) {
    let roots = open.ledger.roots_of(cell);
    let entities = roots.iter().flat_map(|&it| subtree(world, it, |_| true));
    let named = Vec::from_iter(entities.filter_map(|it| Identities::of(world, it)));
    named
        .into_iter()
        .for_each(|id| _ = Identities::stand_in_for(world, id));
    Identities::rewrite_references(world);
    roots.iter().for_each(|&root| open.ledger.remove(root));
    open.ledger.regions.remove(&cell);
    despawn_trees(world, &roots);
    let all = world.resource_mut::<Identities>().into_inner();
    let gone = all
        .stored
        .extract_if(|_, page| pages.binary_search(page).is_ok());
    all.unsaved.extend(gone.map(|it| it.0));
}
