//! Parts of the interface that a change far away could take from a program: the traits of each
//! type, what a program may build and match, and the names of the metrics. Lines are only added.

use std::fmt::Debug;
use std::hash::Hash;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use netio::backend::{self, Backend, Body, Channel, Completion, Origin, Port, Refusal};
use netio::*;

macro_rules! all_are {
    ($($bound:path),+ => $($type:ty),+ $(,)?) => {
        const _: () = {
            const fn check<T: $($bound +)+>() {}
            $(check::<$type>();)+
        };
    };
}

all_are!(Debug, AsFd => Reactor);
all_are!(Debug, Send => Sender, Reservation<'_>);
all_are!(Debug, Send => pubsub::Publisher, rpc::Call<'_>, rpc::CallFuture<'_>);
all_are!(Debug, Send, Sync =>
    Event, Inbox, Listener, Page, ReactorThread, Receiver, Region, Ring, Watch,
    pubsub::PublisherEvent, pubsub::Received<'_>, pubsub::Subscriber, pubsub::SubscriberEvent,
    rpc::Completion, rpc::Responder, remote::Exposed, remote::Pending<Region>,
    group::GroupEvent, group::Registered,
    Completion, Refusal, backend::Buffer, backend::Quota, backend::Transfer, backend::Window,
);
all_are!(Debug, Send, Sync, Clone =>
    Config, Feed, Handle, Key, Messages<'_>, Peer, Scheme, Signal, rpc::Client, rpc::Reply,
    remote::Notice, remote::Outcome, group::Buffer, group::Group, group::Membership,
    Body, backend::Memory, backend::Pool,
);
all_are!(Debug, Send, Sync, Clone =>
    pubsub::Entry, pubsub::Observer, pubsub::PublisherStatus, pubsub::SubscriberOptions,
    pubsub::SubscriberStatus,
);
all_are!(Debug, pubsub::Directory => pubsub::Folder);
all_are!(Debug, Send, Sync, Copy => Span<'_>, Spans<'_>, backend::Limits, backend::Piece<'_>);
all_are!(Debug, Send, Sync, Copy, Eq =>
    Counters, Message<'_>, PeerCounters, PoolCounters, SendError, TagCounters, Totals,
    group::Traffic, Origin, backend::Grant,
);
all_are!(Debug, Send, Sync, Clone, Eq, Hash => Address, pubsub::Tags);
all_are!(Debug, Send, Sync, Copy, Eq, Hash =>
    ErrorKind, Label, PeerId, Wait, pubsub::Mode, rpc::Ticket, remote::Access, remote::RegionHandle,
    Channel, Port,
);
all_are!(std::error::Error, Send, Sync => Error, SendError, group::RegisterError);
all_are!(Future, Unpin => rpc::CallFuture<'_>, remote::Pending<remote::Outcome>);

/// Has only the methods that a backend must have.
struct Least;

impl Backend for Least {
    fn listen(&mut self, address: &Address) -> Result<(Port, Address)> {
        Ok((Port(0), address.clone()))
    }

    fn close(&mut self, _: Port) {}

    fn connect(&mut self, _: &Address) -> Result<Channel> {
        Ok(Channel(0))
    }

    fn accept(&mut self, _: Origin, _: &[u8], _: bool) -> Result<(Channel, Address)> {
        Err(Error::new(ErrorKind::Refused, "nothing comes"))
    }

    fn disconnect(&mut self, _: Channel) {}

    fn send(&mut self, _: Channel, _: &[u8], _: Option<&Body>) -> Result<(), Refusal> {
        Ok(())
    }

    fn poll(&mut self, _: &mut Vec<Completion>) -> bool {
        false
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn sleep_limit(&mut self) -> Option<Duration> {
        None
    }
}

#[test]
fn a_backend_needs_no_more_methods() {
    let opener: backend::Opener = Box::new(|_| Ok(Box::new(Least)));
    let reactor = Reactor::with_opener(Config::default(), opener).unwrap();
    assert_eq!(reactor.listen("least://a", |_| {}).unwrap().address().scheme(), "least");
}

#[test]
fn closed_types_stay_closed() {
    // A second `From` for an integer type would make a literal tag ambiguous.
    fn label(from: impl Into<Label>) -> Label {
        from.into()
    }
    assert_eq!([label(7), label((7, 0))], [Label { tag: 7, status: 0 }; 2]);
    // A dependency that compares integers with a type of its own would make this ambiguous.
    assert_eq!(3usize, [1, 2].iter().sum());
    let _ = SendError::TooLarge { size: 2, limit: 1 };
    let _ = |outcome| {
        let (remote::Outcome::Done | remote::Outcome::Refused(_) | remote::Outcome::Unknown(_)) =
            outcome;
    };
    let _ = |received: pubsub::Received<'_>| {
        let (pubsub::Received::Message(_, _) | pubsub::Received::Event(_)) = received;
    };
}

#[cfg(feature = "prometheus")]
#[test]
fn metrics_keep_their_names() {
    const COUNTERS: &str = "peers_closed peers_lost peers_refused refused_frames \
        submitted_messages submitted_bytes delivered_messages delivered_bytes received_messages \
        received_bytes dropped_messages read_bytes written_bytes direct_bytes frames_sent \
        frames_received resumes blocked_on_credit_seconds blocked_on_transport_seconds \
        tag_submitted_messages tag_submitted_bytes tag_received_messages tag_received_bytes \
        corrupt_frames stalls reactor_corrupt_frames reactor_stalls copied_bytes";
    const GAUGES: &str = "peers pool_pages pool_free_pages pool_low_water_pages \
        pool_reserved_pages page_size_bytes page_fill_ratio tag_idle_seconds";

    let (mut config, patience) = (Config::default(), Duration::from_secs(60));
    config.count_tags = true;
    let net = start(config).unwrap();
    let receiver = net.receiver("tcp://127.0.0.1:0").unwrap();
    let mut sender = net.sender(receiver.address()).unwrap();
    sender.send(7, b"fragment", patience).unwrap();
    while !matches!(receiver.recv(patience).unwrap(), Event::Page(_)) {}

    let text = metrics::render(&net);
    let counters = COUNTERS.split(' ').map(|name| format!("{name}_total counter"));
    for metric in counters.chain(GAUGES.split(' ').map(|name| format!("{name} gauge"))) {
        assert!(text.contains(&format!("# TYPE netio_{metric}\n")), "{metric} is gone:\n{text}");
    }
}
