//! The `Name` that the instances of one prefab or part get.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use bevy_ecs::prelude::*;
use bevy_platform::collections::HashSet;

/// A name that has been handed out this often is common.
const COMMON: usize = 64;
/// The most texts that are kept.
const MOST_KEPT: usize = 4096;

/// A `Name` can borrow its text, so that no clone allocates, but only one that is never freed. So a
/// text is kept for good once it has proved common, and a game that makes names up leaks none.
pub(crate) struct HandedName {
    owned: Name,
    borrowed: OnceLock<Name>,
    count: AtomicUsize,
}

impl HandedName {
    pub(super) fn new(name: &Name) -> Self {
        let borrowed = kept(name, false).map_or_else(OnceLock::new, OnceLock::from);
        Self {
            owned: name.clone(),
            borrowed,
            count: AtomicUsize::new(0),
        }
    }

    pub(crate) fn get(&self) -> &Name {
        &self.owned
    }

    #[inline]
    pub(crate) fn hand_out(&self) -> Name {
        if let Some(borrowed) = self.borrowed.get() {
            return borrowed.clone();
        }
        if self.count.fetch_add(1, Relaxed) == COMMON
            && let Some(borrowed) = kept(&self.owned, true)
        {
            _ = self.borrowed.set(borrowed);
        }
        self.owned.clone()
    }
}

fn kept(text: &str, may_add: bool) -> Option<Name> {
    static ALL: LazyLock<Mutex<HashSet<&str>>> = LazyLock::new(Mutex::default);
    let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
    if may_add && all.len() < MOST_KEPT && !all.contains(text) {
        all.insert(text.to_owned().leak());
    }
    all.get(text).map(|&text| Name::new(text))
}
