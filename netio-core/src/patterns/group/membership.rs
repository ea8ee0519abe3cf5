//! Who is in a group.

use std::collections::HashMap;

use crate::address::{Address, ToAddress};
use crate::endpoint::Settings;
use crate::error::{Error, ErrorKind, Result};

const MOST_MEMBERS: usize = 1 << 16;

/// A group's id, its members' addresses in order of rank, and which of them we are. The shared
/// key, if there is one, is the reactor's [`key`](crate::Config::key).
///
/// ```
/// # use netio_core::group::Membership;
/// let addresses = ["tcp://10.0.0.1:7000", "tcp://10.0.0.2:7000"];
/// assert!(Membership::new(42, 1, addresses).is_ok());
/// assert!(Membership::new(42, 2, addresses).is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Membership {
    pub(super) id: u64,
    pub(super) rank: u32,
    pub(super) addresses: Vec<Address>,
    pub(super) settings: Settings,
}

fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidConfig, cause)
}

impl Membership {
    /// We listen at the address of `rank`, and reach out to those before it.
    pub fn new(
        id: u64,
        rank: u32,
        addresses: impl IntoIterator<Item = impl ToAddress>,
    ) -> Result<Membership> {
        let addresses = addresses.into_iter().take(MOST_MEMBERS + 1);
        let addresses: Vec<_> = addresses.map(|it| it.to_address()).collect::<Result<_>>()?;
        let size = addresses.len();
        if size > MOST_MEMBERS {
            return Err(invalid(format_args!("a group has at most {MOST_MEMBERS} members")));
        } else if rank as usize >= size {
            return Err(invalid(format_args!("there is no rank {rank} among {size} addresses")));
        }
        let mut seen = HashMap::new();
        for (other, address) in (0..).zip(&addresses) {
            if !address.socket().is_ok_and(|socket| socket.port() == 0) {
                if let Some(first) = seen.insert(address, other) {
                    return Err(invalid(format_args!("ranks {first} and {other} share {address}")));
                }
            } else if other < rank {
                return Err(invalid(format_args!("rank {other} cannot be reached at port 0"))
                    .with_remedy("give the port that it listens on"));
            }
        }
        Ok(Membership { id, rank, addresses, settings: Settings::default() })
    }

    /// Has our links to the other members use `settings` in place of the reactor's.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Membership {
        Membership { settings, ..self }
    }

    pub(super) fn size(&self) -> u32 {
        self.addresses.len() as u32
    }

    pub(super) fn own_address(&self) -> &Address {
        &self.addresses[self.rank as usize]
    }
}
