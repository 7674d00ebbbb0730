//! What a save has and the app no longer has.

use bevy_lineage_format::internal::Fault;
use bevy_platform::hash::FixedHasher;
use indexmap::IndexMap;

use crate::OnMissing;

#[derive(Default)]
pub(crate) struct Omissions {
    pub(crate) on_missing: OnMissing,
    /// Each message, with its first place and how often it holds.
    all: IndexMap<String, (usize, usize), FixedHasher>,
}

impl Omissions {
    /// So many are enough for a refusal.
    const LISTED: usize = 8;

    pub(crate) fn note(&mut self, fault: Fault) {
        self.all.entry(fault.message).or_insert((fault.at, 0)).1 += 1;
    }

    /// The value, unless its fault has been noted.
    pub(crate) fn unless_gone<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        result.map_err(|fault| self.note(fault)).ok()
    }

    /// Why the load stops, if there is no need to look further or `is_done`.
    pub(crate) fn refusal(&self, is_done: bool) -> Result<(), Fault> {
        let enough = if is_done { 1 } else { Self::LISTED };
        if self.on_missing != OnMissing::Refuse || self.all.len() < enough {
            return Ok(());
        }
        let listed = self
            .all
            .keys()
            .take(Self::LISTED)
            .map(|message| format!("{message}\n"));
        let message = String::from_iter(listed)
            + "Nothing is loaded. `SaveSettings::on_missing` can have the rest loaded.";
        Err(Fault::new(self.all[0].0, message))
    }

    pub(crate) fn faults(&self) -> Vec<Fault> {
        let describe = |(message, &(at, count)): (&String, &(usize, usize))| match count {
            1 => Fault::new(at, format!("{message} It is left out.")),
            _ => Fault::new(at, format!("{message} It is left out in {count} places.")),
        };
        self.all.iter().map(describe).collect()
    }
}
