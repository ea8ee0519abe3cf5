//! The methods of `Handle` that open each pattern. Only this crate can define them, so they stand
//! apart from the patterns, which must also compile outside it.

use super::group::{Group, GroupEvent, Membership};
use super::pubsub::{Mode, Publisher, PublisherEvent, Subscriber, SubscriberOptions};
use super::rpc::{self, Call, Client};
use crate::address::ToAddress;
use crate::endpoint::{Inbox, Listener, Settings};
use crate::error::Result;
use crate::reactor::Handle;

impl Handle {
    /// Listens for subscribers at `address`. `handler` runs on the reactor's thread, and must not
    /// block.
    pub fn publisher(
        &self,
        address: impl ToAddress,
        handler: impl FnMut(PublisherEvent) + Send + 'static,
    ) -> Result<Publisher> {
        self.publisher_with(address, &Settings::default(), handler)
    }

    /// As [`publisher`](Handle::publisher), with `settings` for its links.
    pub fn publisher_with(
        &self,
        address: impl ToAddress,
        settings: &Settings,
        handler: impl FnMut(PublisherEvent) + Send + 'static,
    ) -> Result<Publisher> {
        Publisher::open(self, address, settings, handler)
    }

    /// A subscriber with no subscriptions yet.
    pub fn subscriber(&self, mode: Mode) -> Subscriber {
        Subscriber::open(self, SubscriberOptions::new(mode))
    }

    /// As [`subscriber`](Handle::subscriber), with more to choose than the mode.
    pub fn subscriber_with(&self, options: &SubscriberOptions) -> Result<Subscriber> {
        Subscriber::open_checked(self, options)
    }

    /// Starts a link to the RPC server at `address`, which need not be there yet.
    ///
    /// `depth`, from 1 to 65,536, is the most calls in flight. A call counts until its outcome is
    /// taken.
    pub fn rpc_client(&self, address: impl ToAddress, depth: usize) -> Result<Client> {
        self.rpc_client_with(address, &rpc::ClientOptions::new(depth), |_| {})
    }

    /// Serves calls at `address`. `handler` takes each client's calls in order, on the reactor's
    /// thread, and must not block: it can [`defer`](Call::defer) slow work.
    pub fn rpc_server(
        &self,
        address: impl ToAddress,
        handler: impl FnMut(Call<'_>) + Send + 'static,
    ) -> Result<Listener> {
        self.rpc_server_with(address, &Settings::default(), handler)
    }

    /// As [`rpc_client`](Handle::rpc_client), with `options`. `on_event` learns of each link's start
    /// and end, on the reactor's thread, and must not block.
    pub fn rpc_client_with(
        &self,
        address: impl ToAddress,
        options: &rpc::ClientOptions,
        on_event: impl FnMut(rpc::ClientEvent) + Send + 'static,
    ) -> Result<Client> {
        Client::open(self, address, options, on_event)
    }

    /// As [`rpc_server`](Handle::rpc_server), with `settings` for every link.
    pub fn rpc_server_with(
        &self,
        address: impl ToAddress,
        settings: &Settings,
        handler: impl FnMut(Call<'_>) + Send + 'static,
    ) -> Result<Listener> {
        rpc::server::serve(self, address, settings, handler)
    }

    /// Takes our place in a group, whose other members need not be there yet. The events wait in
    /// the inbox.
    pub fn join_group(&self, membership: Membership) -> Result<(Group, Inbox<GroupEvent>)> {
        Group::join_with_inbox(self, membership)
    }

    /// As [`join_group`](Handle::join_group), but `handler` takes the events, on the reactor's
    /// thread. It must not block.
    pub fn join_group_with(
        &self,
        membership: Membership,
        handler: impl FnMut(GroupEvent) + Send + 'static,
    ) -> Result<Group> {
        Group::join_with_callback(self, membership, Box::new(handler))
    }
}
