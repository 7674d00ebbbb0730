//! Values that are found by a key, and named by a small number from then on.
#![expect(
    missing_docs,
    clippy::len_without_is_empty,
    reason = "its methods are those of any map"
)]

use alloc::collections::BTreeSet;
use core::{
    hash::Hash,
    ops::{Index, IndexMut},
};

use bevy_platform::collections::HashMap;

/// In place of an id or an index: there is none.
pub const NONE: u32 = u32::MAX;

/// Gives out the lowest free id, so that arrays indexed by id stay short.
pub struct Registry<K, V> {
    entries: Vec<Option<Entry<K, V>>>,
    ids: HashMap<K, u32>,
    free: BTreeSet<u32>,
}

pub struct Entry<K, V> {
    pub key: K,
    pub value: V,
    users: u32,
}

impl<K, V> Default for Registry<K, V> {
    fn default() -> Self {
        Self {
            entries: Vec::new(),
            ids: HashMap::default(),
            free: BTreeSet::new(),
        }
    }
}

impl<K: Clone + Eq + Hash, V> Registry<K, V> {
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// One more than the highest id in use.
    pub fn id_limit(&self) -> usize {
        self.entries.len()
    }

    pub fn find(&self, key: &K) -> Option<u32> {
        self.ids.get(key).copied()
    }

    pub fn get(&self, id: u32) -> Option<&Entry<K, V>> {
        self.entries.get(id as usize)?.as_ref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Entry<K, V>)> {
        (0..)
            .zip(&self.entries)
            .filter_map(|(id, entry)| Some((id, entry.as_ref()?)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry<K, V>> {
        self.entries.iter_mut().flatten()
    }

    /// The id of a key, which is added if it is new. Each call needs one of [`Self::release`].
    pub fn acquire(&mut self, key: &K, make: impl FnOnce() -> V) -> u32 {
        let id = self.find(key).unwrap_or_else(|| {
            let id = self.free.pop_first().unwrap_or_else(|| {
                self.entries.push(None);
                self.entries.len() as u32 - 1
            });
            self.ids.insert(key.clone(), id);
            self.entries[id as usize] = Some(Entry {
                key: key.clone(),
                value: make(),
                users: 0,
            });
            id
        });
        self[id].users += 1;
        id
    }

    /// As [`Self::acquire`], for an id that is in use.
    pub fn hold(&mut self, id: u32) {
        self[id].users += 1;
    }

    /// Returns the entry if this was its last user.
    pub fn release(&mut self, id: u32) -> Option<Entry<K, V>> {
        self[id].users -= 1;
        let entry = self.entries[id as usize].take_if(|entry| entry.users == 0)?;
        self.ids.remove(&entry.key);
        self.free.insert(id);
        while self.entries.pop_if(|entry| entry.is_none()).is_some() {
            self.free.pop_last();
        }
        Some(entry)
    }
}

impl<K, V> Index<u32> for Registry<K, V> {
    type Output = Entry<K, V>;

    fn index(&self, id: u32) -> &Entry<K, V> {
        (self.entries[id as usize].as_ref()).expect("the id is in use")
    }
}

impl<K, V> IndexMut<u32> for Registry<K, V> {
    fn index_mut(&mut self, id: u32) -> &mut Entry<K, V> {
        (self.entries[id as usize].as_mut()).expect("the id is in use")
    }
}
