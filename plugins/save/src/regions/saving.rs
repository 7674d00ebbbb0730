//! Turns roots into pages, for a save or because their region is unloaded.

use std::sync::Mutex;

use bevy_ecs::{archetype::Archetype, component::ComponentId, entity::EntityHashSet, prelude::*};
use bevy_lineage_asset::{SaveError, internal::unsupported};
use bevy_lineage_hierarchy::internal::{despawn_trees, subtree};
use bevy_lineage_prefab::Prefab;
use bevy_lineage_support::internal::for_each_parallel;
use bevy_math::IVec2;

use super::{
    Persistent,
    ledger::{Ledger, Page, note_stored, note_unstored, root_of},
    open::{NOT_OPEN, OpenWorld, is_undecided},
    store::{Edit, PageId},
};
use crate::{
    identity::{Identities, Referrers, Unloaded},
    worker::Outcome,
    writing::{GameWriter, Scope, Written, with_writer},
};

/// A page is full with so many entities. Loading it then takes a small share of a frame's budget.
const PAGE: usize = 256;
/// A page with fewer roots is written anew with the next changes of its region, so that each
/// autosave does not add one.
const FEW: usize = 8;
/// A thread takes so many roots at a time.
const STRETCH: usize = 8 * PAGE;

fn is_saved(world: &World, entity: Entity) -> bool {
    !world
        .get_entity(entity)
        .is_ok_and(|it| !it.contains::<Unloaded>())
        || root_of(world, entity).is_some()
}

/// The archetypes of the roots that are in the world. Most worlds have few, so a look at those
/// often spares one at each root.
fn persistent_archetypes(world: &World) -> impl Iterator<Item = &Archetype> {
    let [persistent, prefab] = [
        world.component_id::<Persistent>(),
        world.component_id::<Prefab>(),
    ];
    world.archetypes().iter().filter(move |it| {
        !it.is_empty()
            && persistent.is_some_and(|id| it.contains(id))
            && !prefab.is_some_and(|id| it.contains(id))
    })
}

/// Whether no root has a parent or children.
fn is_flat(world: &World) -> bool {
    let links = [
        world.component_id::<ChildOf>(),
        world.component_id::<Children>(),
    ];
    !persistent_archetypes(world).any(|it| links.into_iter().flatten().any(|id| it.contains(id)))
}

/// Writes as many of `roots` as fill a page.
fn write_page(
    world: &World,
    writer: &mut GameWriter,
    roots: &mut impl Iterator<Item = Entity>,
    room: usize,
) -> Result<Written, SaveError> {
    let [child_of, children] = [
        world.component_id::<ChildOf>(),
        world.component_id::<Children>(),
    ];
    let (mut page, mut size) = (Vec::with_capacity(PAGE), 0);
    while size < room
        && let Some(root) = roots.next()
    {
        let found = world
            .get_entity(root)
            .map_err(|_| unsupported(world, root, "it does not exist."))?;
        let has = |id: Option<ComponentId>| id.is_some_and(|id| found.contains_id(id));
        if has(child_of) {
            let reason = match found
                .get()
                .and_then(|it: &ChildOf| world.get::<Unloaded>(it.parent()))
            {
                Some(_) => {
                    "its parent is not loaded. Take it out of that, or save when that is back."
                }
                None => {
                    "it is `Persistent`, and its parent is not. Take it out of that, or make the uppermost parent `Persistent`."
                }
            };
            return Err(unsupported(world, root, reason));
        }
        size += if has(children) {
            subtree(world, root, |_| true).len()
        } else {
            1
        };
        page.push(root);
    }
    writer.write(&page)
}

/// The new pages for the loose roots of some regions. Many are shared among the threads.
fn write_pages(
    world: &World,
    ledger: &Ledger,
    cells: &[IVec2],
) -> Result<Vec<(IVec2, Written)>, SaveError> {
    let loose = |cell: &IVec2| &ledger.regions[cell].loose;
    let stretches = cells.iter().flat_map(|cell| {
        let count = loose(cell).len();
        (0..count)
            .step_by(STRETCH)
            .map(move |start| (cell, start..count.min(start + STRETCH)))
    });
    let is_large = cells.iter().map(|it| loose(it).len()).sum::<usize>() > STRETCH;
    let is_flat = is_flat(world);
    let (stretches, mut shares) = (Mutex::new(stretches), Vec::<Vec<_>>::new());
    let next = || stretches.lock().ok()?.next();
    let threads = if is_large {
        bevy_tasks::available_parallelism()
    } else {
        1
    };
    for_each_parallel(0..threads, &mut shares, is_large, |_, share| {
        share.push(with_writer(world, Scope::Page(is_saved), |writer| {
            let mut pages = Vec::new();
            while let Some((&cell, range)) = next() {
                let mut roots = loose(&cell).as_slice()[range.clone()].iter().copied();
                while roots.len() > 0 {
                    let page = match is_flat {
                        true => writer.write(&Vec::from_iter(roots.by_ref().take(PAGE)))?,
                        false => write_page(world, writer, &mut roots, PAGE)?,
                    };
                    pages.push((cell, range.start, page));
                }
            }
            Ok(pages)
        }));
    });
    let mut all = Vec::new();
    for pages in shares.into_iter().flatten() {
        all.extend(pages?);
    }
    all.sort_by_key(|it| (it.0.to_array(), it.1));
    Ok(all.into_iter().map(|it| (it.0, it.2)).collect())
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
        let (can_name, children) = (
            Referrers::by_archetype(world),
            world.component_id::<Children>(),
        );
        if is_flat(world) && !persistent_archetypes(world).any(|it| can_name[it.id().index()]) {
            break;
        }
        let may_name = |&root: &Entity| {
            world.get_entity(root).is_ok_and(|it| {
                can_name[it.location().archetype_id.index()]
                    || children.is_some_and(|id| it.contains_id(id))
            })
        };
        let holders = entities_of(world, loose.copied().filter(may_name));
        if !identify_targets(world, ledger, &holders) {
            break;
        }
    }
    let pages = write_pages(world, ledger, &cells)?;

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
            mut draft,
            roots,
            identities,
        },
    ) in pages
    {
        let id = (cell, Identities::new_number(world));
        ledger.add_written_page(
            world,
            id,
            Page::new(since, roots, identities, draft.has_assets()),
        );
        draft.identify_assets(world);
        edits.push((id, Edit::Write(Box::new(draft))));
    }
    Ok(edits)
}

fn is_small(world: &World, page: &Page) -> bool {
    entities_of(world, page.roots.iter().map(|it| it.0)).len() < PAGE / 2
}

pub(super) fn save(world: &mut World, outcome: Outcome) {
    let saved = OpenWorld::scope(world, |world, open| {
        let name = open.folder.display().to_string();
        // Their region is stored as generated, so they would never come again.
        let undecided = Vec::from_iter(
            open.undecided
                .iter()
                .copied()
                .filter(|&it| is_undecided(world, it)),
        );
        undecided.iter().for_each(|&it| {
            _ = world
                .get_entity_mut(it)
                .map(|mut it| _ = it.insert(Persistent))
        });
        let written = write_changes(world, open, |_| true);
        undecided.iter().for_each(|&it| {
            _ = world
                .get_entity_mut(it)
                .map(|mut it| _ = it.remove::<Persistent>())
        });
        let edits = match written {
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
        for root in loose {
            roots.push(root);
            size += entities_of(world, [root]).len();
            if size >= PAGE {
                break;
            }
        }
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
    let write =
        |writer: &mut GameWriter| write_page(world, writer, &mut roots.iter().copied(), usize::MAX);
    let mut written = (!roots.is_empty())
        .then(|| with_writer(world, Scope::Page(is_saved), write))
        .transpose()?;
    written
        .iter_mut()
        .for_each(|it| it.draft.identify_assets(world));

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
        edits.push(((cell, number), Edit::Write(Box::new(written.draft))));
    }
    edits.extend(numbers.map(|number| ((cell, number), Edit::Remove)));
    open.worker.edit(edits);
    Ok(())
}
