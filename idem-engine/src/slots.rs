//! A table in which each record has at most one occupant, whose leaving others can wait for.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use idem_core::RecordId;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Slots<T>(Mutex<HashMap<RecordId, Occupant<T>>>);

struct Occupant<T> {
    value: T,
    /// Woken in order. A `watch` channel wakes in a random one, which no simulation could repeat.
    watchers: Vec<oneshot::Sender<()>>,
}

/// Occupies a slot until it is dropped.
pub(crate) struct Slot<T> {
    slots: Arc<Slots<T>>,
    id: RecordId,
}

impl<T> Slots<T> {
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::default()))
    }

    pub(crate) fn occupy(self: &Arc<Self>, id: RecordId, value: T) -> Option<Slot<T>> {
        let mut slots = self.0.lock();
        let Entry::Vacant(vacant) = slots.entry(id) else { return None };
        vacant.insert(Occupant { value, watchers: Vec::new() });
        Some(Slot { slots: Arc::clone(self), id })
    }

    pub(crate) fn with<R>(&self, id: RecordId, visit: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.0.lock().get_mut(&id).map(|occupant| visit(&mut occupant.value))
    }

    pub(crate) fn for_each(&self, mut visit: impl FnMut(RecordId, &mut T)) {
        self.0.lock().iter_mut().for_each(|(id, occupant)| visit(*id, &mut occupant.value));
    }

    /// A channel that yields when the occupant has news and closes when it leaves. `None` if there is none.
    pub(crate) fn watch(&self, id: RecordId) -> Option<oneshot::Receiver<()>> {
        let mut slots = self.0.lock();
        let watchers = &mut slots.get_mut(&id)?.watchers;
        // Only when the list would grow, so that forgetting those who gave up stays cheap.
        if watchers.len() == watchers.capacity() {
            watchers.retain(|watcher| !watcher.is_closed());
        }
        let (news, watcher) = oneshot::channel();
        watchers.push(news);
        Some(watcher)
    }

    pub(crate) fn tell_watchers(&self, id: RecordId) {
        let watchers = self.0.lock().get_mut(&id).map(|it| std::mem::take(&mut it.watchers));
        for watcher in watchers.into_iter().flatten() {
            let _ = watcher.send(());
        }
    }
}

impl<T> Slot<T> {
    pub(crate) fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> Option<R> {
        self.slots.with(self.id, change)
    }

    pub(crate) fn leave_with_news(self) {
        self.slots.tell_watchers(self.id);
    }
}

impl<T> Drop for Slot<T> {
    fn drop(&mut self) {
        let occupant = self.slots.0.lock().remove(&self.id);
        // Wakes the watchers after the lock is free.
        drop(occupant);
    }
}
