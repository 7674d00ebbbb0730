//! The region of each root that is in the world, and the page that has it as it is.

use alloc::collections::BTreeMap;

use bevy_ecs::{change_detection::Tick, entity::EntityIndexSet, prelude::*};
use bevy_lineage_hierarchy::internal::ancestors;
use bevy_lineage_prefab::Prefab;
use bevy_math::IVec2;
use bevy_platform::collections::HashMap;

use super::{Persistent, store::PageId};
use crate::identity::Identities;

/// The uppermost `Persistent` entity at or above one, which that is stored with.
pub(crate) fn root_of(world: &World, entity: Entity) -> Option<Entity> {
    let line = core::iter::once(entity).chain(ancestors(world, entity));
    (line
        .filter(|&it| world.get::<Persistent>(it).is_some())
        .last())
    .filter(|&it| world.get::<Prefab>(it).is_none())
}

#[derive(Clone, Copy)]
struct Member {
    root: Entity,
    cell: IVec2,
    /// The number of its page, or [`LOOSE`].
    page: u64,
}

const LOOSE: u64 = 0;

/// A page that is loaded.
pub(super) struct Page {
    /// The roots of its text, each with its number of entries. Some may have left since.
    pub(super) roots: Vec<(Entity, u32)>,
    pub(super) identities: Vec<u64>,
    /// When its roots were as its text has them.
    pub(super) since: Tick,
    /// Whether some root has left.
    pub(super) is_stale: bool,
    /// Whether each save must write it whole: it has assets, whose changes leave no tick, or it has
    /// been edited, and its entries may not be lines.
    pub(super) is_volatile: bool,
}

impl Page {
    pub(super) fn new(
        since: Tick,
        roots: Vec<(Entity, u32)>,
        identities: Vec<u64>,
        is_volatile: bool,
    ) -> Self {
        Self {
            roots,
            identities,
            since,
            is_stale: false,
            is_volatile,
        }
    }
}

/// What is in the world of one region.
#[derive(Default)]
pub(super) struct Holdings {
    /// The roots that are new, have changed, or have come from elsewhere.
    pub(super) loose: EntityIndexSet,
    pub(super) pages: BTreeMap<u64, Page>,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// By entity index.
    members: Vec<Option<Member>>,
    pub(super) count: usize,
    pub(super) regions: HashMap<IVec2, Holdings>,
    /// Whether a region has been added since this was last taken.
    pub(super) has_grown: bool,
}

impl Ledger {
    #[inline]
    fn member(&self, root: Entity) -> Option<Member> {
        (*self.members.get(root.index_u32() as usize)?).filter(|it| it.root == root)
    }

    pub(super) fn contains(&self, root: Entity) -> bool {
        self.member(root).is_some()
    }

    pub(super) fn is_in(&self, root: Entity, (cell, number): PageId) -> bool {
        self.member(root)
            .is_some_and(|it| (it.cell, it.page) == (cell, number))
    }

    pub(super) fn page_of(&self, root: Entity) -> Option<&Page> {
        let member = self.member(root)?;
        self.regions.get(&member.cell)?.pages.get(&member.page)
    }

    /// The roots that a page still has.
    pub(super) fn roots_in(&self, page: PageId) -> impl Iterator<Item = Entity> {
        let found = self
            .regions
            .get(&page.0)
            .and_then(|it| it.pages.get(&page.1));
        let roots = found.into_iter().flat_map(|it| &it.roots).map(|it| it.0);
        roots.filter(move |&it| self.is_in(it, page))
    }

    pub(super) fn roots_of(&self, cell: IVec2) -> Vec<Entity> {
        let all = self.regions.get(&cell).into_iter().flat_map(|holdings| {
            let paged = holdings
                .pages
                .keys()
                .flat_map(move |&it| self.roots_in((cell, it)));
            paged.chain(holdings.loose.iter().copied())
        });
        all.collect()
    }

    pub(super) fn holdings(&mut self, cell: IVec2) -> &mut Holdings {
        self.regions.entry(cell).or_insert_with(|| {
            self.has_grown = true;
            Holdings::default()
        })
    }

    pub(super) fn remove(&mut self, root: Entity) {
        let Some(member) = self.member(root) else {
            return;
        };
        self.members[root.index_u32() as usize] = None;
        self.count -= 1;
        if let Some(holdings) = self.regions.get_mut(&member.cell) {
            match holdings.pages.get_mut(&member.page) {
                Some(page) => page.is_stale = true,
                None => _ = holdings.loose.swap_remove(&root),
            }
        }
    }

    fn insert(&mut self, root: Entity, (cell, page): PageId) {
        let index = root.index_u32() as usize;
        if index >= self.members.len() {
            self.members.resize(index + 1, None);
        } else if let Some(old) = self.members[index] {
            self.remove(old.root);
        }
        self.members[index] = Some(Member { root, cell, page });
        self.count += 1;
        if page == LOOSE {
            self.holdings(cell).loose.insert(root);
        }
    }

    #[inline]
    pub(super) fn place(&mut self, root: Entity, cell: IVec2) {
        if self.member(root).is_none_or(|it| it.cell != cell) {
            self.insert(root, (cell, LOOSE));
        }
    }

    /// Notes that a root is no longer as its page has it.
    pub(super) fn loosen(&mut self, root: Entity) {
        if let Some(member) = self.member(root).filter(|it| it.page != LOOSE) {
            self.insert(root, (member.cell, LOOSE));
        }
    }

    pub(super) fn add_page(&mut self, world: &mut World, id: PageId, mut page: Page) {
        for &(root, _) in &page.roots {
            if world.entities().contains_spawned(root) {
                self.insert(root, id);
            } else {
                page.is_stale = true;
            }
        }
        self.list_page(world, id, page);
    }

    /// For a page of roots that were loose, and have been taken out of their region's list.
    pub(super) fn add_written_page(&mut self, world: &mut World, id: PageId, page: Page) {
        for &(root, _) in &page.roots {
            self.members[root.index_u32() as usize] = Some(Member {
                root,
                cell: id.0,
                page: id.1,
            });
        }
        self.list_page(world, id, page);
    }

    fn list_page(&mut self, world: &mut World, id: PageId, page: Page) {
        let ids = page.identities.iter().copied();
        note_stored(
            world,
            &Vec::from_iter(ids.filter(|&it| Identities::find(world, it).is_some())),
            id.1,
        );
        self.holdings(id.0).pages.insert(id.1, page);
    }

    /// Forgets a page, which its roots must have left.
    pub(super) fn remove_page(&mut self, world: &mut World, (cell, number): PageId) {
        if let Some(page) = self.holdings(cell).pages.remove(&number) {
            note_unstored(world, &page.identities, number);
        }
    }
}

pub(super) fn note_stored(world: &mut World, ids: &[u64], page: u64) {
    let all = world.resource_mut::<Identities>().into_inner();
    (all.unsaved).extend(
        ids.iter()
            .filter(|&&id| all.stored.insert(id, page) != Some(page)),
    );
}

/// Leaves those alone that have got into another page meanwhile.
pub(super) fn note_unstored(world: &mut World, ids: &[u64], page: u64) {
    let all = world.resource_mut::<Identities>().into_inner();
    for id in ids {
        if all.stored.get(id) == Some(&page) {
            all.stored.remove(id);
            all.unsaved.insert(*id);
        }
    }
}
