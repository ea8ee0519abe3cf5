//! Takes back what RDM providers never give back.
//!
//! A send to a dead or frozen peer may never complete, and nor may a receive that such a peer has
//! begun. Only closing the endpoint ends them. Its other links then resend what they lost.

use std::time::Instant;

use netio_core::backend::{Channel, Completion};
use netio_core::{Error, ErrorKind};

use super::{Connectionless, Role};
use crate::windows::Windows;

impl Connectionless {
    pub(super) fn tick(&mut self, now: Instant) {
        self.cards.iter().for_each(|card| card.sweep());
        self.forget_routes(now);
        let long_ago = now.checked_sub(2 * self.supplies.config.peer_timeout);
        let mut stuck = Vec::new();
        for (key, post) in self.posts.iter_mut() {
            let Some(station) = &mut post.station else {
                stuck.push(key);
                continue;
            };
            station.tick(now);
            let unused = station.peers() == 0 && !matches!(post.role, Role::Listener(_));
            // A few lost pages are not worth disturbing other peers for.
            let tolerated = if station.peers() == 0 { 0 } else { self.supplies.config.window };
            let quiet = now >= station.traffic().heard + self.supplies.waiter.tick;
            if unused
                || (quiet && station.traffic().is_deaf())
                || station.traffic().windows.overdue().next().is_some()
                || long_ago.is_some_and(|time| station.traffic().stuck_since(time) > tolerated)
            {
                stuck.push(key);
            }
        }
        stuck.into_iter().for_each(|post| self.restart(post));
    }

    /// A disconnected channel stays for a moment, so that its last frames can leave.
    fn forget_routes(&mut self, now: Instant) {
        let grace = self.supplies.waiter.tick;
        for key in self.routes.select(|route| route.left.is_some_and(|left| now >= left + grace)) {
            let Some(route) = self.routes.remove(key) else { continue };
            let station = self.posts.get_mut(route.post).and_then(|post| post.station.as_mut());
            match (station, route.entry) {
                (Some(station), _) if station.traffic().is_sending(Channel(key)) => {
                    self.restart(route.post)
                }
                (Some(station), Some(entry)) => station.remove(entry),
                _ => {}
            }
        }
    }

    fn close_station(&mut self, post: u64) -> Windows {
        let Some(station) = self.posts.get_mut(post).and_then(|post| post.station.take()) else {
            return Windows::default();
        };
        self.news.extend(station.traffic().sending().map(Completion::Ready));
        for (_, route) in self.routes.iter_mut().filter(|(_, route)| route.post == post) {
            route.entry = None;
        }
        station.close()
    }

    pub(super) fn close_post(&mut self, post: u64) {
        self.close_station(post);
        self.posts.remove(post);
        for key in self.routes.select(|route| route.post == post && route.left.is_none()) {
            let error = Error::new(ErrorKind::Io, "the endpoint was closed to free a stuck frame");
            self.news.push(Completion::Broken(Channel(key), error));
        }
    }

    /// Closes an endpoint, and opens another if its channels need it.
    ///
    /// A listener must get its address back. A dialer's links redial instead, since a peer that
    /// has not seen the old connection end would reject a new one from the same address.
    fn restart(&mut self, key: u64) {
        let routes = self.routes.select(|route| route.post == key && route.left.is_none());
        let Some(post) = self.posts.get(key) else { return };
        let (site, was_open) = (post.site.clone(), post.station.is_some());
        let socket = match post.role {
            // The provider would give it another address, where no peer would find it.
            Role::Listener(None) => return,
            Role::Listener(socket) => socket,
            Role::Helper | Role::Deputy if !routes.is_empty() => None,
            _ => return self.close_post(key),
        };
        let windows = self.close_station(key);
        let opened = self.open(&site, socket);
        let Some(post) = self.posts.get_mut(key) else { return };
        let station = match opened {
            Ok(opened) => post.station.insert(opened),
            Err(error) if was_open => return log::warn!("cannot reopen an endpoint yet: {error}"),
            Err(_) => return,
        };
        let traffic = station.traffic_mut();
        // SAFETY: `close_station` has closed their endpoint.
        unsafe { traffic.windows.inherit(&traffic.card, windows) };
        log::debug!("reopened an endpoint to free a stuck frame");
        for key in routes {
            let Some(route) = self.routes.get_mut(key) else { continue };
            match station.insert(&route.peer) {
                Ok(entry) => route.entry = Some(entry),
                Err(error) => self.news.push(Completion::Broken(Channel(key), error)),
            }
        }
    }
}
