//! Spreads work over Bevy's compute threads.

use std::sync::{LazyLock, Mutex, PoisonError};

use bevy_tasks::ComputeTaskPool;

/// Calls `work` for every item, on several threads if `parallel` is set and there is a task pool.
///
/// Each thread gets one of `workers` to itself. The vector grows as needed, and is meant to be
/// kept, so that the workers' buffers are reused.
#[inline]
pub fn for_each_parallel<I, W>(
    items: I,
    workers: &mut Vec<W>,
    parallel: bool,
    work: impl Fn(I::Item, &mut W) + Sync,
) where
    I: Iterator + Send,
    W: Default + Send,
{
    let pool = parallel.then(ComputeTaskPool::try_get).flatten();
    // The calling thread works too, unless the pool has a thread for every core.
    static CORES: LazyLock<usize> = LazyLock::new(bevy_tasks::available_parallelism);
    let threads = pool.map_or(1, |pool| (pool.thread_num() + 1).min(*CORES));
    if workers.len() < threads {
        workers.resize_with(threads, W::default);
    }
    let Some(pool) = pool else {
        let worker = &mut workers[0];
        items.for_each(|item| work(item, worker));
        return;
    };

    let items = Mutex::new(items);
    let next = || items.lock().unwrap_or_else(PoisonError::into_inner).next();
    let drain = &|worker: &mut W| {
        while let Some(item) = next() {
            work(item, worker);
        }
    };
    let (own, others) = workers[..threads].split_at_mut(1);
    pool.scope(|scope| {
        for worker in others {
            scope.spawn(async move { drain(worker) });
        }
        drain(&mut own[0]);
    });
}
