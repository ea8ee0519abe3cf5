//! The items, or the built event, that an event holds until the program settles them.

use netio::events::BuiltEvent;
use netio::work::{Item, Items};

/// Whatever is still here when it is dropped or cleared counts as failed.
#[derive(Default)]
pub(crate) struct Unsettled {
    pub items: Option<Items>,
    /// The items by their index, once any has been settled by itself.
    pub singles: Vec<Option<Item>>,
    pub built: Option<BuiltEvent>,
}

impl Unsettled {
    /// Keeps the capacity of `singles`.
    pub fn clear(&mut self) {
        (self.items, self.built) = (None, None);
        self.singles.clear();
    }

    /// Settles all that is left. False if nothing was.
    pub fn settle(&mut self, done: bool) -> bool {
        let any = self.items.is_some()
            || self.built.is_some()
            || self.singles.iter().any(Option::is_some);
        if done {
            self.items.take().into_iter().for_each(Items::done);
            self.singles.drain(..).flatten().for_each(Item::done);
            self.built.take().into_iter().for_each(BuiltEvent::done);
        }
        self.clear();
        any
    }

    /// The item at `index`, unless there is none or it has been taken.
    pub fn take_item(&mut self, index: usize) -> Option<Item> {
        if let Some(mut items) = self.items.take() {
            self.singles.extend(std::iter::from_fn(|| items.pop_front()).map(Some));
        }
        self.singles.get_mut(index)?.take()
    }
}
