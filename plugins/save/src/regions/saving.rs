//! Turns roots into pages, for a save or because their region is unloaded.

use bevy_ecs::{entity::EntityHashSet, prelude::*};
use bevy_lineage_asset::{SaveError, internal::unsupported};
use bevy_lineage_hierarchy::internal::{despawn_trees, subtree};
use bevy_math::IVec2;

use super::{
    ledger::{Ledger, Page, note_stored, note_unstored, root_of},
    open::{NOT_OPEN, OpenWorld, Outcome},
    store::{Edit, PageId},
};
use crate::{
    identity::{Identities, Referrers, Unloaded},
    writing::{Scope, Written, write_instances},
};

/// A page is full with so many entities. Loading it then takes a small share of a frame's budget.
const PAGE: usize = 256;
/// A page with fewer roots is written anew with the next changes of its region, so that each
/// autosave does not add one.
const FEW: usize = 8;

fn is_saved(world: &World, entity: Entity) -> bool {
    !world
        .get_entity(entity)
        .is_ok_and(|it| !it.contains::<Unloaded>())
        || root_of(world, entity).is_some()
}

fn write_page(world: &World, roots: &[Entity]) -> Result<Written, SaveError> {
    if let Some(&root) = roots.iter().find(|&&it| world.get::<ChildOf>(it).is_some()) {
        let reason = "it is `Persistent`, and its parent is not. Take it out of that, or make the uppermost parent `Persistent`.";
        return Err(unsupported(world, root, reason));
    }
    write_instances(world, roots, Scope::Page(is_saved))
}

fn entities_of(world: &World, roots: impl IntoIterator<Item = Entity>) -> Vec<Entity> {
    let mut all = Vec::new();
    for root in roots {
        match world.get::<Children>(root) {
            Some(_) => all.extend(subtree(world, root, |_| true)),
            None => all.push(root),
        }
    }
    all
}

/// As many roots as fill a page.
fn fill_page(world: &World, roots: impl Iterator<Item = Entity>) -> Vec<Entity> {
    let (mut page, mut size) = (Vec::new(), 0);
    for root in roots {
        page.push(root);
        size += world
            .get::<Children>(root)
            .map_or(1, |_| subtree(world, root, |_| true).len());
        if size >= PAGE {
            break;
        }
    }
    page
}

/// Gives identities to what `holders` name under other roots. Returns whether any lacked one.
fn identify_targets(world: &mut World, ledger: &mut Ledger, holders: &[Entity]) -> bool {
    let mut has_given = false;
    for [holder, target] in Referrers::targets_of(world, holders) {
        if Identities::of(world, target).is_none()
            && let Some(root) =
                root_of(world, target).filter(|&it| Some(it) != root_of(world, holder))
        {
            Identities::ensure(world, target);
            ledger.loosen(root);
            has_given = true;
        }
    }
    has_given
}

/// Takes the roots that have left a page out of it.
fn trim(world: &mut World, ledger: &mut Ledger, id: PageId) -> Option<Edit> {
    let mut page = ledger.holdings(id.0).pages.remove(&id.1)?;
    let (mut cuts, mut next) = (Vec::new(), 0);
    page.roots.retain(|&(root, entries)| {
        let (stays, first) = (ledger.is_in(root, id), next);
        next += entries as usize;
        cuts.extend((!stays).then_some(first..next));
        stays
    });
    let has_left = |&mut it: &mut u64| {
        let root = Identities::find(world, it).and_then(|it| root_of(world, it));
        !root.is_some_and(|root| ledger.is_in(root, id))
    };
    let gone = Vec::from_iter(page.identities.extract_if(.., has_left));
    note_unstored(world, &gone, id.1);
    if page.roots.is_empty() {
        return Some(Edit::Remove);
    }
    page.is_stale = false;
    ledger.holdings(id.0).pages.insert(id.1, page);
    Some(Edit::Cut(cuts))
}

/// The edits that make the store have what is loaded of some regions as it is now. After an error,
/// there are none to make.
pub(super) fn write_changes(
    world: &mut World,
    open: &mut OpenWorld,
    is_meant: impl Fn(IVec2) -> bool,
) -> Result<Vec<(PageId, Edit)>, SaveError> {
    let OpenWorld {
        ledger,
        watch,
        grid,
        ..
    } = open;
    watch.find_changes(world, ledger, grid);
    let mut cells = Vec::from_iter(ledger.regions.keys().copied().filter(|&it| is_meant(it)));
    cells.sort_unstable_by_key(IVec2::to_array);
    for &cell in &cells {
        let holdings = &ledger.regions[&cell];
        let is_due = |page: &Page| {
            page.is_volatile
                || (page.roots.len() < FEW && !holdings.loose.is_empty() && is_small(world, page))
        };
        let due = holdings.pages.iter().filter(|it| is_due(it.1));
        let roots = Vec::from_iter(due.flat_map(|it| ledger.roots_in((cell, *it.0))));
        roots.into_iter().for_each(|root| ledger.loosen(root));
    }
    loop {
        let loose = cells.iter().flat_map(|cell| &ledger.regions[cell].loose);
        let holders = entities_of(world, loose.copied());
        if !identify_targets(world, ledger, &holders) {
            break;
        }
    }
    let mut pages = Vec::new();
    for &cell in &cells {
        let mut loose = ledger.regions[&cell].loose.iter().copied().peekable();
        while loose.peek().is_some() {
            let roots = fill_page(world, &mut loose);
            pages.push((cell, write_page(world, &roots)?, roots));
        }
    }

    let (mut edits, since) = (Vec::new(), world.increment_change_tick());
    for &cell in &cells {
        ledger.holdings(cell).loose = Default::default();
        let stale = Vec::from_iter(
            ledger.regions[&cell]
                .pages
                .iter()
                .filter(|it| it.1.is_stale)
                .map(|it| (cell, *it.0)),
        );
        edits.extend(
            stale
                .into_iter()
                .filter_map(|id| Some((id, trim(world, ledger, id)?))),
        );
    }
    for (
        cell,
        Written {
            text,
            entries,
            identities,
            has_assets,
        },
        roots,
    ) in pages
    {
        let (id, roots) = (
            (cell, Identities::new_number(world)),
            roots.into_iter().zip(entries).collect(),
        );
        ledger.add_page(
            world,
            id,
            Page {
                roots,
                identities,
                since,
                is_stale: false,
                is_volatile: has_assets,
            },
        );
        edits.push((id, Edit::Put(text)));
    }
    Ok(edits)
}

fn is_small(world: &World, page: &Page) -> bool {
    entities_of(world, page.roots.iter().map(|it| it.0)).len() < PAGE / 2
}

pub(super) fn save(world: &mut World, outcome: Outcome) {
    let saved = OpenWorld::scope(world, |world, open| {
        let name = open.folder.display().to_string();
        let edits = match write_changes(world, open, |_| true) {
            Ok(edits) => edits,
            Err(error) => {
                return drop(outcome.send(Err(format!("`{name}` is not saved: {error}"))));
            }
        };
        let mut cells = Vec::from_iter(edits.iter().map(|it| it.0.0.to_array()));
        cells.sort_unstable();
        cells.dedup();
        let all = world.resource_mut::<Identities>().into_inner();
        let identities = Vec::from_iter(
            all.unsaved
                .drain()
                .map(|id| (id, all.stored.get(&id).copied())),
        );
        let outcome = outcome.clone();
        open.worker.tell(move |store| {
            edits.into_iter().for_each(|(page, edit)| store.edit(page, edit));
            store.identities.extend(identities);
            let explain = |error| format!("`{name}` is not saved: {error}. The last save is whole, and the game can try again.");
            _ = outcome.send(store.save().map(|()| cells.len()).map_err(explain));
        });
    });
    if saved.is_none() {
        _ = outcome.send(Err(NOT_OPEN.to_owned()));
    }
}

/// Takes about a page of a region out of the world. It writes even what seems unchanged, since a
/// change may have left no tick.
pub(super) fn unload_page(
    world: &mut World,
    open: &mut OpenWorld,
    cell: IVec2,
) -> Result<(), SaveError> {
    let ledger = &mut open.ledger;
    open.watch.read_removals(world, ledger, &open.grid);
    let (holdings, mut pages, mut roots) = (ledger.holdings(cell), Vec::new(), Vec::new());
    let (numbers, loose) = (
        Vec::from_iter(holdings.pages.keys().copied()),
        Vec::from_iter(holdings.loose.iter().rev().take(PAGE).copied()),
    );
    let mut size = 0;
    for number in numbers {
        let own = Vec::from_iter(ledger.roots_in((cell, number)));
        size += entities_of(world, own.iter().copied()).len();
        if size > PAGE && !pages.is_empty() {
            break;
        }
        pages.push(number);
        roots.extend(own);
    }
    if size < PAGE / 2 {
        roots.extend(fill_page(world, loose.into_iter()));
    }
    // An ancestor may have become `Persistent`.
    for root in roots.extract_if(.., |&mut it| root_of(world, it) != Some(it)) {
        ledger.remove(root);
    }

    let leaving = entities_of(world, roots.iter().copied());
    identify_targets(world, ledger, &leaving);
    Referrers::refresh(world);
    let (inside, mut missed) = (
        EntityHashSet::from_iter(leaving.iter().copied()),
        Vec::new(),
    );
    for target in leaving {
        if Referrers::of(world, target)
            .iter()
            .any(|it| !inside.contains(&it.0))
        {
            missed.push(Identities::ensure(world, target));
        }
    }
    let written = (!roots.is_empty())
        .then(|| write_page(world, &roots))
        .transpose()?;

    roots.iter().for_each(|&root| ledger.remove(root));
    pages
        .iter()
        .for_each(|&number| ledger.remove_page(world, (cell, number)));
    missed
        .into_iter()
        .for_each(|id| _ = Identities::stand_in_for(world, id));
    Identities::rewrite_references(world);
    despawn_trees(world, &roots);
    world.flush();
    let (mut edits, mut numbers) = (Vec::new(), pages.into_iter());
    if let Some(written) = written {
        let number = numbers
            .next()
            .unwrap_or_else(|| Identities::new_number(world));
        note_stored(world, &written.identities, number);
        edits.push(((cell, number), Edit::Put(written.text)));
    }
    edits.extend(numbers.map(|number| ((cell, number), Edit::Remove)));
    open.worker.edit(edits);
    Ok(())
}
