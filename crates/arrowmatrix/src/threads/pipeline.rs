//! Parallel production with ordered consumption, in bounded memory: the shape of every writer.

use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::{budget, inside_loop};
use crate::process::lock;
use crate::{Error, Result};

/// More would outrun any disk, and only add to the memory in use.
const MOST_PRODUCERS: usize = 16;

/// Runs `produce(0)` to `produce(tasks - 1)` on all threads, and hands each result to `consume`
/// on this thread, in order. At most two results for each thread exist at a time.
pub fn in_order<T: Send>(
    tasks: usize,
    produce: impl Fn(usize) -> Result<T> + Sync,
    mut consume: impl FnMut(usize, T) -> Result<()>,
) -> Result<()> {
    let threads = budget(tasks).min(MOST_PRODUCERS);
    if threads == 1 {
        return (0..tasks).try_for_each(|task| consume(task, produce(task)?));
    }
    let window = 2 * threads;
    let (order, orders) = sync_channel::<(usize, SyncSender<Result<T>>)>(window);
    let orders = Mutex::new(orders);
    let next = || lock(&orders).recv().ok();
    // Producers block on the consumer, so they get threads of their own and leave the pool to
    // gathers.
    std::thread::scope(|scope| {
        for _ in 0..threads {
            std::thread::Builder::new().spawn_scoped(scope, || {
                while let Some((task, reply)) = next() {
                    let _consumer_gone = reply.send(inside_loop(|| produce(task)));
                }
            })?;
        }
        let mut placed = (0..tasks).map(move |task| {
            let (reply, result) = sync_channel(1);
            let _has_room = order.send((task, reply));
            result
        });
        let mut pending: std::collections::VecDeque<_> = placed.by_ref().take(window - 1).collect();
        for task in 0..tasks {
            pending.extend(placed.next());
            let result = pending.pop_front().and_then(|result| result.recv().ok());
            let value = result.ok_or_else(|| Error::invalid("a worker thread stopped"))??;
            inside_loop(|| consume(task, value))?;
        }
        Ok(())
    })
}
