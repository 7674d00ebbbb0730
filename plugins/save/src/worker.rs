//! A thread for the disk, and the streams that wait for it.

use std::{
    sync::mpsc::{Receiver, Sender, channel},
    thread::{self, JoinHandle},
};

use bevy_ecs::prelude::*;
use bevy_lineage_streaming::{
    StreamProgress,
    internal::{Work, start_with},
};
use bevy_platform::cell::SyncCell;

type Job<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Ends a stream, with the number of things that it has dealt with.
pub(crate) type Outcome = Sender<Result<usize, String>>;

/// It has an `S` to itself. It does its jobs in order, so a read sees all earlier writes.
pub(crate) struct Worker<S>(Option<(Sender<Job<S>>, JoinHandle<()>)>);

/// What a job will give.
pub(crate) struct Reply<T>(SyncCell<Receiver<Result<T, String>>>);

const LOST: &str = "the world has been closed";

impl<T> Reply<T> {
    fn new() -> (Sender<Result<T, String>>, Self) {
        let (sender, receiver) = channel();
        (sender, Self(SyncCell::new(receiver)))
    }

    pub(crate) fn poll(&mut self) -> Option<Result<T, String>> {
        match self.0.get().try_recv() {
            Err(std::sync::mpsc::TryRecvError::Empty) => None,
            outcome => Some(outcome.unwrap_or_else(|_| Err(LOST.to_owned()))),
        }
    }

    pub(crate) fn wait(mut self) -> Result<T, String> {
        self.0.get().recv().map_err(|_| LOST)?
    }
}

impl<S: Send + 'static> Worker<S> {
    pub(crate) fn new(name: &str, mut state: S) -> Result<Self, String> {
        let (sender, jobs) = channel::<Job<S>>();
        let serve = move || jobs.into_iter().for_each(|job| job(&mut state));
        let thread = thread::Builder::new()
            .name(name.to_owned())
            .spawn(serve)
            .map_err(|error| format!("no thread can be started: {error}"))?;
        Ok(Self(Some((sender, thread))))
    }

    pub(crate) fn tell(&self, job: impl FnOnce(&mut S) + Send + 'static) {
        if let Some((jobs, _)) = &self.0 {
            _ = jobs.send(Box::new(job));
        }
    }

    pub(crate) fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> Result<T, String> + Send + 'static,
    ) -> Reply<T> {
        let (sender, reply) = Reply::new();
        self.tell(move |state| _ = sender.send(job(state)));
        reply
    }
}

impl<S> Drop for Worker<S> {
    /// A game that saves and quits in one frame gets its save.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.0.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}

/// A stream that only waits for its outcome.
struct Awaiting(Reply<usize>, Option<Result<usize, String>>);

impl Work for Awaiting {
    fn must_wait(&mut self, _: &mut World) -> bool {
        self.1 = self.1.take().or_else(|| self.0.poll());
        self.1.is_none()
    }

    fn advance(&mut self, _: &mut World, _: usize) -> Result<bool, String> {
        Ok(self.1.clone().transpose()?.is_some())
    }

    fn progress(&self) -> StreamProgress {
        let mut progress = StreamProgress::default();
        if let Some(Ok(count)) = self.1 {
            (progress.done, progress.total) = (count, Some(count));
        }
        progress
    }
}

/// Queues `work`, and starts the stream that ends with its outcome.
pub(crate) fn await_outcome<'a>(
    commands: &'a mut Commands,
    work: impl FnOnce(&mut World, Outcome) + Send + 'static,
) -> EntityCommands<'a> {
    let (outcome, reply) = Reply::new();
    commands.queue(|world: &mut World| work(world, outcome));
    start_with(commands, |_| Awaiting(reply, None))
}
