//! The thread that has the store. It does its jobs in order, so a read sees all earlier writes.

use std::{
    io,
    sync::mpsc::{Receiver, Sender, channel},
    thread::{self, JoinHandle},
};

use bevy_platform::cell::SyncCell;

use super::store::{Edit, PageId, Store};

type Job = Box<dyn FnOnce(&mut Store) + Send>;

pub(super) struct Worker(Option<(Sender<Job>, JoinHandle<()>)>);

/// What a job will give.
pub(super) struct Reply<T>(SyncCell<Receiver<Result<T, String>>>);

const LOST: &str = "the world has been closed";

impl<T> Reply<T> {
    pub(super) fn new() -> (Sender<Result<T, String>>, Self) {
        let (sender, receiver) = channel();
        (sender, Self(SyncCell::new(receiver)))
    }

    pub(super) fn poll(&mut self) -> Option<Result<T, String>> {
        match self.0.get().try_recv() {
            Err(std::sync::mpsc::TryRecvError::Empty) => None,
            outcome => Some(outcome.unwrap_or_else(|_| Err(LOST.to_owned()))),
        }
    }

    pub(super) fn wait(mut self) -> Result<T, String> {
        self.0.get().recv().map_err(|_| LOST)?
    }
}

impl Worker {
    pub(super) fn new(mut store: Store) -> io::Result<Self> {
        let (sender, jobs) = channel::<Job>();
        let serve = move || jobs.into_iter().for_each(|job| job(&mut store));
        let thread = thread::Builder::new()
            .name("regions".to_owned())
            .spawn(serve)?;
        Ok(Self(Some((sender, thread))))
    }

    pub(super) fn tell(&self, job: impl FnOnce(&mut Store) + Send + 'static) {
        if let Some((jobs, _)) = &self.0 {
            _ = jobs.send(Box::new(job));
        }
    }

    pub(super) fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Store) -> Result<T, String> + Send + 'static,
    ) -> Reply<T> {
        let (sender, reply) = Reply::new();
        self.tell(move |store| _ = sender.send(job(store)));
        reply
    }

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

impl Drop for Worker {
    /// A game that saves and quits in one frame gets its save.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.0.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}
