//! The pages on the disk.
//!
//! A page that is written between two saves is *pending*. A save makes all those count in one
//! transaction, and opening a world throws them away.

use alloc::collections::BTreeMap;
use core::{ops::Range, panic::AssertUnwindSafe};
use std::{
    fs::{self, File, TryLockError},
    panic::catch_unwind,
    path::{Path, PathBuf},
};

use bevy_math::IVec2;
use bevy_platform::collections::HashMap;
use miniz_oxide::{deflate::compress_to_vec_zlib, inflate::decompress_to_vec_zlib_with_limit};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tracing::warn;

use super::{
    RegionPlane, RegionSettings,
    lines::{self, without},
    text::EDITED,
};
use crate::{limits, worker::Worker, writing::Draft};

pub(super) const VERSION: u32 = 1;

/// The number of the empty page which tells that a region has been entered.
pub(super) const ENTERED: u64 = 0;

const FACTS: TableDefinition<&str, u32> = TableDefinition::new("facts");
/// Each is text, compressed with zlib, whose checksum shows damage.
const PAGES: TableDefinition<u128, &[u8]> = TableDefinition::new("pages");
/// `None` for a page that is to go.
const PENDING: TableDefinition<u128, Option<&[u8]>> = TableDefinition::new("pending");
/// For each region: a checksum of its keys in [`PAGES`]. The database does not check what it reads,
/// and a damaged key would hide a page.
const SUMS: TableDefinition<u64, u64> = TableDefinition::new("sums");
/// The number of the page that has each identity.
const IDENTITIES: TableDefinition<u64, u64> = TableDefinition::new("identities");

/// The cache of the database, and the pending pages that wait in memory, each take up to so many bytes.
const MEMORY: usize = 4 << 20;

/// Added to the number of a page, it gives that of the list of the entries which have been cut out
/// of it. So a root that changes does not cost the writing of its whole page.
const CUTS: u64 = 1 << 63;
/// A page is written anew when it has lost so many entries.
const MOST_CUTS: usize = 32;

/// It stands for the pages of a region that cannot be found. Removing it gives them up.
const LOST: u64 = CUTS - 1;
/// No place is in this cell. It has the latest line of each asset without a path, by its identity,
/// since an edit of an asset cannot reach the pages that are not loaded.
const ASSETS: IVec2 = IVec2::new(i32::MIN, i32::MIN + 1);

/// A region and the number of one of its pages.
pub(super) type PageId = (IVec2, u64);

fn key_of((cell, number): PageId) -> u128 {
    u128::from(cell.x.cast_unsigned()) << 96
        | u128::from(cell.y.cast_unsigned()) << 64
        | u128::from(number)
}

pub(super) enum Edit {
    Put(String),
    Write(Box<Draft>),
    /// Takes out the entries with these indices.
    Cut(Vec<Range<usize>>),
    Remove,
}

pub(super) struct Store {
    file: PathBuf,
    /// `None` after an error, since it then has to be opened anew.
    database: Option<Database>,
    /// The pending pages that are not on the disk. They stay here while it is full.
    pending: BTreeMap<u128, Option<Vec<u8>>>,
    /// The bytes that have been added to `pending` since they were last tried to be written.
    new_bytes: usize,
    /// The cuts whose pages could not be read yet.
    cuts: Vec<(PageId, Vec<Range<usize>>)>,
    /// The changes to [`IDENTITIES`] since the last save.
    pub(super) identities: HashMap<u64, Option<u64>>,
    /// Why a page has been lost. No save may follow that.
    loss: Option<String>,
    /// Unlike the database's own lock, it holds while that is opened anew.
    _lock: File,
}

fn connect(file: &Path) -> Result<Database, redb::Error> {
    Ok(Database::builder().set_cache_size(MEMORY).open(file)?)
}

fn begin(database: &Database) -> Result<WriteTransaction, redb::Error> {
    let mut transaction = database.begin_write()?;
    // Without this, opening a world after a crash would read all of it.
    transaction.set_quick_repair(true);
    Ok(transaction)
}

/// It gets its name when it is whole, so that a kill leaves no file that cannot be opened.
fn create(file: &Path, settings: RegionSettings) -> Result<(), redb::Error> {
    let draft = file.with_extension("new");
    File::create(&draft)?;
    let database = Database::create(&draft)?;
    let transaction = begin(&database)?;
    for (name, value) in [
        ("version", VERSION),
        ("size", settings.size.to_bits()),
        ("is_xy", u32::from(settings.plane == RegionPlane::Xy)),
    ] {
        transaction.open_table(FACTS)?.insert(name, value)?;
    }
    transaction.open_table(PAGES)?;
    transaction.open_table(SUMS)?;
    transaction.open_table(IDENTITIES)?;
    transaction.commit()?;
    drop(database);
    Ok(fs::rename(draft, file)?)
}

fn unpack(bytes: &[u8]) -> Result<String, String> {
    let text = decompress_to_vec_zlib_with_limit(bytes, limits::FILE.bytes).ok();
    (text.and_then(|it| String::from_utf8(it).ok()))
        .ok_or_else(|| "some of it has been damaged on the disk".to_owned())
}

fn read_cuts(bytes: Option<&Vec<u8>>) -> Result<Vec<usize>, String> {
    let text = bytes.map(|it| unpack(it)).transpose()?.unwrap_or_default();
    let all = text
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<_, std::num::ParseIntError>>();
    all.map_err(|error| error.to_string())
}

/// A page's share of its region's entry in [`SUMS`].
fn term(key: u128) -> u64 {
    u64::from(crc32fast::hash(&key.to_le_bytes())) + 1
}

fn sum_of(pages: &impl ReadableTable<u128, &'static [u8]>, cell: u64) -> Result<u64, redb::Error> {
    let first = u128::from(cell) << 64;
    let mut keys = pages.range(first..=first | u128::from(u64::MAX))?;
    keys.try_fold(0, |sum, entry| Ok(sum ^ term(entry?.0.value())))
}

impl Store {
    /// `settings` are those for a new world. Also returns the world's own, and [`IDENTITIES`].
    pub(super) fn open(
        folder: &Path,
        settings: RegionSettings,
    ) -> Result<(Self, RegionSettings, HashMap<u64, u64>), String> {
        let lock = fs::create_dir_all(folder).and_then(|()| File::create(folder.join("lock")));
        let lock = lock.map_err(|error| error.to_string())?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another game has it open. End that one".to_owned(),
            TryLockError::Error(error) => error.to_string(),
        })?;
        let file = folder.join("regions.redb");
        if !file.try_exists().map_err(|error| error.to_string())? {
            if !(settings.size.is_normal() && settings.size > 0.0) {
                return Err("the `size` in `RegionSettings` must be above 0".to_owned());
            }
            create(&file, settings).map_err(|error| error.to_string())?;
        }
        let mut store = Self {
            file,
            database: None,
            pending: BTreeMap::new(),
            new_bytes: 0,
            cuts: Vec::new(),
            identities: HashMap::new(),
            loss: None,
            _lock: lock,
        };
        let mut fact = |name| {
            let found = store.with_database(|_, database| {
                Ok(database
                    .begin_read()?
                    .open_table(FACTS)?
                    .get(name)?
                    .map(|it| it.value()))
            });
            found?.ok_or("it is no world of regions".to_owned())
        };
        if let newer @ 2.. = fact("version")? {
            return Err(format!(
                "it has version {newer}, and this release reads up to version {VERSION}. Update bevy_lineage"
            ));
        }
        let settings = RegionSettings {
            size: f32::from_bits(fact("size")?),
            plane: if fact("is_xy")? == 1 {
                RegionPlane::Xy
            } else {
                RegionPlane::Xz
            },
        };
        let identities = store.with_database(|_, database| {
            let (transaction, mut all) = (begin(database)?, HashMap::new());
            for entry in transaction.open_table(IDENTITIES)?.iter()? {
                let (id, page) = entry?;
                all.insert(id.value(), page.value());
            }
            transaction.delete_table(PENDING)?;
            transaction.open_table(PENDING)?;
            transaction.commit()?;
            Ok(all)
        })?;
        Ok((store, settings, identities))
    }

    /// The database may panic where its file has been damaged.
    fn with_database<T>(
        &mut self,
        work: impl FnOnce(&Self, &Database) -> Result<T, redb::Error>,
    ) -> Result<T, String> {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let database = self
                .database
                .take()
                .map_or_else(|| connect(&self.file), Ok)?;
            let outcome = work(self, &database)?;
            self.database = Some(database);
            Ok::<_, redb::Error>(outcome)
        }));
        let outcome = outcome.map_err(|_| "its file has been damaged".to_owned())?;
        outcome.map_err(|error| error.to_string())
    }

    fn packed(
        &mut self,
        cell: IVec2,
        [first, last]: [u64; 2],
    ) -> Result<BTreeMap<u64, Vec<u8>>, String> {
        let keys = key_of((cell, first))..=key_of((cell, last));
        self.with_database(|store, database| {
            let (transaction, mut all) = (database.begin_read()?, BTreeMap::new());
            for entry in transaction.open_table(PAGES)?.range(keys.clone())? {
                let (key, page) = entry?;
                all.insert(key.value(), Some(page.value().to_vec()));
            }
            if (first..=last).contains(&LOST) {
                let sums = transaction.open_table(SUMS)?;
                let stored = sums
                    .get((keys.start() >> 64) as u64)?
                    .map_or(0, |it| it.value());
                if all.keys().fold(0, |sum, &key| sum ^ term(key)) != stored {
                    all.insert(key_of((cell, LOST)), Some(Vec::new()));
                }
            }
            for entry in transaction.open_table(PENDING)?.range(keys.clone())? {
                let (key, page) = entry?;
                all.insert(key.value(), page.value().map(<[u8]>::to_vec));
            }
            all.extend(
                store
                    .pending
                    .range(keys)
                    .map(|(&key, page)| (key, page.clone())),
            );
            Ok(all
                .into_iter()
                .filter_map(|(key, page)| Some((key as u64, page?)))
                .collect())
        })
    }

    fn record(&mut self, (cell, number): PageId) -> Result<Option<Vec<u8>>, String> {
        Ok(self.packed(cell, [number; 2])?.remove(&number))
    }

    fn cuts_of(&mut self, (cell, number): PageId) -> Result<Vec<usize>, String> {
        read_cuts(self.record((cell, number + CUTS))?.as_ref())
    }

    fn page(&mut self, page: PageId, cuts: &[usize]) -> Result<String, String> {
        Ok(without(
            &unpack(&self.record(page)?.unwrap_or_default())?,
            cuts,
        ))
    }

    /// Each page of a region by its number, unless it is damaged.
    pub(super) fn region(
        &mut self,
        cell: IVec2,
    ) -> Result<BTreeMap<u64, Result<String, String>>, String> {
        if self.cuts.iter().any(|it| it.0.0 == cell) {
            self.make_cuts()?;
        }
        let all = self.packed(cell, [0, u64::MAX])?;
        let mut text = |number, bytes| {
            let page = without(&unpack(bytes)?, &read_cuts(all.get(&(number + CUTS)))?);
            if page.starts_with(EDITED) {
                return Ok(page);
            }
            lines::with_assets(page, |id| {
                self.record((ASSETS, id))?.map(|it| unpack(&it)).transpose()
            })
        };
        Ok((all
            .range(..CUTS)
            .map(|(&number, bytes)| (number, text(number, bytes))))
        .collect())
    }

    fn hold(&mut self, page: PageId, text: Option<&str>) {
        let bytes = text.map(|text| compress_to_vec_zlib(text.as_bytes(), 4));
        self.new_bytes += bytes.as_ref().map_or(0, Vec::len) + size_of::<(u128, Vec<u8>)>();
        self.pending.insert(key_of(page), bytes);
    }

    fn has(&mut self, page: PageId, text: &str) -> bool {
        let old = self.cuts_of(page).and_then(|cuts| self.page(page, &cuts));
        old.is_ok_and(|old| old == text)
    }

    fn replace(&mut self, page: PageId, text: Option<&str>) {
        self.hold(page, text);
        self.hold((page.0, page.1 + CUTS), None);
    }

    fn make_cuts(&mut self) -> Result<(), String> {
        while let Some(&(page, _)) = self.cuts.last() {
            let mut all = self.cuts_of(page)?;
            for (_, ranges) in self.cuts.iter().filter(|it| it.0 == page) {
                // These count the entries that were left.
                let original = |index| {
                    all.iter()
                        .fold(index, |index, &cut| index + usize::from(cut <= index))
                };
                let new = Vec::from_iter(ranges.iter().cloned().flatten().map(original));
                all.extend(new);
                all.sort_unstable();
            }
            if all.len() < MOST_CUTS {
                let list = String::from_iter(all.iter().map(|it| format!("{it} ")));
                self.hold((page.0, page.1 + CUTS), Some(&list));
            } else {
                let text = self.page(page, &all)?;
                self.replace(page, Some(&text));
            }
            self.cuts.retain(|it| it.0 != page);
        }
        Ok(())
    }

    pub(super) fn edit(&mut self, page: PageId, edit: Edit) {
        if !matches!(edit, Edit::Cut(_)) {
            self.cuts.retain(|it| it.0 != page);
        }
        match edit {
            Edit::Put(text) if self.has(page, &text) => {}
            Edit::Put(text) => self.replace(page, Some(&text)),
            Edit::Write(draft) => match draft.finish() {
                Ok(text) => {
                    for (id, line) in lines::assets(&text) {
                        self.edit((ASSETS, id), Edit::Put(line.to_owned()));
                    }
                    self.edit(page, Edit::Put(text));
                }
                Err(reason) => self.loss = Some(reason),
            },
            Edit::Remove => self.replace(page, None),
            Edit::Cut(entries) => self.cuts.push((page, entries)),
        }
    }

    /// Moves the pending pages to the disk, if they have become many.
    fn relieve_memory(&mut self) {
        if self.new_bytes < MEMORY {
            return;
        }
        self.new_bytes = 0;
        let written = self.with_database(|store, database| {
            let transaction = begin(database)?;
            let mut pending = transaction.open_table(PENDING)?;
            for (key, page) in &store.pending {
                pending.insert(key, page.as_deref())?;
            }
            drop(pending);
            Ok(transaction.commit()?)
        });
        match written {
            Ok(()) => self.pending.clear(),
            Err(error) => warn!(
                "Unloaded regions stay in memory, because {} cannot be written: {error}.",
                self.file.display()
            ),
        }
    }

    pub(super) fn save(&mut self) -> Result<(), String> {
        self.loss.clone().map_or(Ok(()), Err)?;
        self.make_cuts()?;
        self.with_database(|store, database| {
            let transaction = begin(database)?;
            let (mut pages, mut identities) = (
                transaction.open_table(PAGES)?,
                transaction.open_table(IDENTITIES)?,
            );
            // What each region's sum is to change by, and the regions whose sum is to be made anew.
            let (mut terms, mut repaired) = (BTreeMap::<u64, u64>::new(), Vec::new());
            let mut put = |key: u128, page: Option<&[u8]>| {
                let was_there = match page {
                    Some(page) => pages.insert(key, page)?.is_some(),
                    None => pages.remove(key)?.is_some(),
                };
                if was_there != page.is_some() {
                    *terms.entry((key >> 64) as u64).or_default() ^= term(key);
                }
                repaired.extend((key as u64 == LOST).then_some((key >> 64) as u64));
                Ok::<_, redb::Error>(())
            };
            for entry in transaction.open_table(PENDING)?.iter()? {
                let (key, page) = entry?;
                put(key.value(), page.value())?;
            }
            (store.pending.iter()).try_for_each(|(&key, page)| put(key, page.as_deref()))?;
            for (id, page) in &store.identities {
                match page {
                    Some(page) => identities.insert(id, page)?,
                    None => identities.remove(id)?,
                };
            }
            let mut sums = transaction.open_table(SUMS)?;
            for (cell, term) in terms {
                let old = sums.get(cell)?.map_or(0, |it| it.value());
                sums.insert(cell, old ^ term)?;
            }
            for cell in repaired {
                sums.insert(cell, sum_of(&pages, cell)?)?;
            }
            drop((pages, identities, sums));
            transaction.delete_table(PENDING)?;
            transaction.open_table(PENDING)?;
            Ok(transaction.commit()?)
        })?;
        (self.pending, self.identities, self.new_bytes) = Default::default();
        Ok(())
    }
}

impl Worker<Store> {
    /// For edits that no save follows at once.
    pub(super) fn edit(&self, edits: Vec<(PageId, Edit)>) {
        self.tell(|store| {
            edits
                .into_iter()
                .for_each(|(page, edit)| store.edit(page, edit));
            store.relieve_memory();
        });
    }
}
