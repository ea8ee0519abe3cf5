//! The holder's operations that the provider carries.
//!
//! A wrong key makes providers drop the connection, so a handle never reaches one. The holder first
//! asks the owner for a grant, and checks each operation against that.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::context::{LinkContext, Violation};
use super::handle::RegionHandle;
use super::operation::Operation;
use super::request::Request;
use super::wire::{Code, Record, Secret, flag};
use crate::backend::direct::{Access, Grant};
use crate::backend::{Channel, Refusal};
use crate::error::{Error, ErrorKind};
use crate::sync::Ordering;
use crate::time::{MILLISECOND, NEVER, Nanos, nanos};

/// Transfers bypass the credits, and frames queue behind them. So they are cut to this size, and no
/// more than a window of them is posted.
const LONGEST_TRANSFER: usize = 1 << 20;
const MOST_FLIGHTS: usize = 64;

type Requests = VecDeque<Request>;

#[derive(Default)]
pub(super) struct Direct {
    /// The channel that the grants are good for.
    channel: Option<Channel>,
    routes: HashMap<Secret, Route>,
    waiting: VecDeque<Arc<Operation>>,
    flights: VecDeque<Flight>,
    /// The bytes that the backend held at the last look, and when it last let go of any.
    outstanding: usize,
    moved: Nanos,
}

/// Our access to one region of the peer.
#[derive(Default)]
struct Route {
    /// The region's true size and rights, once its owner has answered, and the grant unless the owner
    /// wants frames.
    terms: Option<(RegionHandle, Option<Grant>)>,
    flights: usize,
    /// The route takes no more operations, and its grant is released after the last one.
    leaving: bool,
    /// An operation has failed, and some of it may still be in flight.
    may_have_strays: bool,
}

struct Flight {
    operation: Arc<Operation>,
    grant: Grant,
    posted: usize,
    /// No further part of the operation will be posted.
    cut: bool,
}

fn connection_broke() -> Error {
    Error::new(ErrorKind::Io, "the connection broke during the operation")
}

impl Direct {
    pub fn start(&mut self, operation: Arc<Operation>, requests: &mut Requests) {
        // Asking now lets the grants for several regions travel together.
        route(&mut self.routes, operation.handle.key, requests);
        self.waiting.push_back(operation);
    }

    pub fn is_idle(&self) -> bool {
        self.routes.is_empty() && self.waiting.is_empty()
    }

    pub fn handle_grant(
        &mut self,
        key: Secret,
        record: &Record,
        requests: &mut Requests,
    ) -> Result<(), Violation> {
        let access = Access::from_byte(record.code).ok_or("it granted rights of no known kind")?;
        let grant = Grant { address: record.offset.get(), key: record.value.get() };
        let region = RegionHandle { key, len: record.len.get(), access };
        if let Some(route) = self.routes.get_mut(&key) {
            route.terms = Some((region, record.has(flag::DIRECT).then_some(grant)));
        }
        self.release_if_due(key, requests);
        Ok(())
    }

    pub fn handle_refusal(&mut self, key: &Secret, code: Code) {
        self.routes.remove(key);
        self.waiting.retain(|operation| {
            let refused = operation.handle.key == *key;
            if refused {
                operation.answer(code);
            }
            !refused
        });
    }

    pub fn recall(&mut self, key: Secret, requests: &mut Requests) {
        // With no terms yet, the recall is of an earlier grant, whose release it has crossed.
        if let Some(route) = self.routes.get_mut(&key).filter(|route| route.terms.is_some()) {
            route.leaving = true;
            for flight in
                self.flights.iter_mut().filter(|flight| flight.operation.handle.key == key)
            {
                flight.cut = true;
                if (1..flight.operation.len).contains(&flight.posted) {
                    flight.operation.answer(Code::CUT);
                }
            }
            self.release_if_due(key, requests);
        }
    }

    fn release_if_due(&mut self, key: Secret, requests: &mut Requests) {
        if self.routes.get(&key).is_some_and(|route| route.release(key, requests)) {
            self.routes.remove(&key);
        }
    }

    fn leave_all(&mut self, requests: &mut Requests) {
        self.routes.retain(|key, route| {
            route.leaving = true;
            !route.release(*key, requests)
        });
    }

    /// For when no more grants can come.
    pub fn refuse_waiting(&mut self, why: &Error) {
        self.waiting.drain(..).for_each(|operation| operation.fail(why.clone()));
        self.routes.retain(|_, route| route.terms.is_some());
    }

    pub fn end(&mut self, why: &Error) {
        self.refuse_waiting(why);
        self.flights.iter().for_each(|flight| flight.operation.fail(why.clone()));
    }

    /// Returns when to call again, or why the channel must be replaced.
    pub fn advance(
        &mut self,
        link: &mut LinkContext<'_>,
        requests: &mut Requests,
    ) -> Result<Nanos, Error> {
        let before = std::mem::replace(&mut self.channel, link.channel);
        if before.is_some() && before != link.channel {
            self.flights.iter_mut().for_each(|flight| flight.cut = true);
            self.leave_all(requests);
            self.moved = link.now;
        }
        let outstanding = self.flights.iter().map(|flight| flight.operation.outstanding()).sum();
        if outstanding < self.outstanding || self.flights.is_empty() {
            self.moved = link.now;
        }
        self.outstanding = outstanding;
        self.settle_finished(requests);
        let busy = link.channel.is_some_and(|channel| self.post_transfers(link, channel, requests));
        if link.closing && self.waiting.is_empty() {
            self.leave_all(requests);
        }
        if self.flights.is_empty() {
            return Ok(NEVER);
        }
        // After a reset, a provider may neither finish a transfer nor fail it.
        if link.now >= self.moved + nanos(link.peer.0.config.peer_timeout) {
            self.moved = link.now;
            return Err(Error::new(
                ErrorKind::TimedOut,
                "a read or write was stuck in the provider",
            ));
        }
        // Nothing reports the end of a transfer on a channel that the link has left.
        Ok(link.now + if busy { MILLISECOND } else { 10 * MILLISECOND })
    }

    /// Gives an outcome to the operations that the backend has finished with.
    fn settle_finished(&mut self, requests: &mut Requests) {
        self.flights.retain_mut(|flight| {
            let (operation, key) = (&flight.operation, flight.operation.handle.key);
            let (outstanding, confirmed) =
                (operation.outstanding(), operation.confirmed.load(Ordering::Acquire));
            let failed = outstanding + confirmed < flight.posted;
            flight.cut |= failed;
            let route = self.routes.get_mut(&key).expect("a route outlives its flights");
            (route.leaving, route.may_have_strays) =
                (route.leaving || failed, route.may_have_strays || failed);
            if outstanding > 0 || !(flight.cut || confirmed == operation.len) {
                return true;
            }
            match (confirmed == operation.len, operation.notice) {
                (true, Some(_)) => requests.push_back(Request::Notify(operation.clone())),
                (true, None) => operation.answer(Code::DONE),
                // No part of the operation was posted, so starting it again repeats nothing.
                (false, _) if flight.posted == 0 && !operation.has_outcome() => {
                    self.waiting.push_front(operation.clone());
                }
                (false, _) => operation.fail(connection_broke()),
            }
            route.flights -= 1;
            if route.release(key, requests) {
                self.routes.remove(&key);
            }
            false
        });
    }

    /// Posts what there is room for. True if the backend wants another try soon.
    fn post_transfers(
        &mut self,
        link: &mut LinkContext<'_>,
        channel: Channel,
        requests: &mut Requests,
    ) -> bool {
        if self.flights.is_empty() && self.waiting.is_empty() {
            return false;
        }
        let room = link.peer.0.config.window * link.peer.0.config.page_size;
        let longest = LONGEST_TRANSFER.min(room / 2).min(link.backend.limits(channel).transfer);
        while self.outstanding < room {
            let Some(flight) = self
                .flights
                .back_mut()
                .filter(|flight| !flight.cut && flight.posted < flight.operation.len)
            else {
                if self.flights.len() < MOST_FLIGHTS && self.take_next(requests) {
                    continue;
                }
                break;
            };
            let (operation, len) =
                (&flight.operation, longest.min(flight.operation.len - flight.posted));
            match link.backend.transfer(channel, operation.part(flight.posted, len, flight.grant)) {
                Ok(()) => {
                    operation.set_begun(true);
                    flight.posted += len;
                    self.outstanding += len;
                }
                Err(Refusal::Busy) => return true,
                Err(Refusal::Broken(error) | Refusal::Fatal(error)) => {
                    operation.fail(error);
                    flight.cut = true;
                    return true;
                }
            }
        }
        false
    }

    /// Starts the first waiting operation. False if there is none, or it has no grant yet.
    fn take_next(&mut self, requests: &mut Requests) -> bool {
        let Some(key) = self.waiting.front().map(|operation| operation.handle.key) else {
            return false;
        };
        let route = route(&mut self.routes, key, requests);
        let Some((region, grant)) = route.terms.filter(|_| !route.leaving) else { return false };
        let Some(operation) = self.waiting.pop_front() else { return false };
        match (region.check(operation.writes, operation.offset, operation.len as u64), grant) {
            (Err(code), _) => operation.answer(code),
            (Ok(()), None) => requests.push_back(Request::Framed(operation)),
            (Ok(()), Some(grant)) => {
                route.flights += 1;
                self.flights.push_back(Flight { operation, grant, posted: 0, cut: false });
            }
        }
        true
    }
}

/// The route to a region, which is asked for if there is none.
fn route<'a>(
    routes: &'a mut HashMap<Secret, Route>,
    key: Secret,
    requests: &mut Requests,
) -> &'a mut Route {
    routes.entry(key).or_insert_with(|| {
        requests.push_back(Request::Open(key));
        Route::default()
    })
}

impl Route {
    /// Gives the grant back if that is due. If true, the route must be forgotten.
    fn release(&self, key: Secret, requests: &mut Requests) -> bool {
        let due = self.leaving && self.flights == 0 && self.terms.is_some();
        requests.extend(due.then_some(Request::Release { key, quiet: !self.may_have_strays }));
        due
    }
}
