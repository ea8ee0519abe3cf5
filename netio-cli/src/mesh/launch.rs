//! Which rank this process is, and where it listens.

use std::env;

use netio::{Address, Config};

use super::host::host_name;
use crate::failure::{Failure, Result};

/// The variables for the rank and for the count. Slurm's come last, since what mpirun starts in a
/// batch job inherits those of the job's script.
const LAUNCHERS: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS"],
    ["SLURM_PROCID", "SLURM_NTASKS"],
];

#[derive(Clone, Copy)]
pub struct Rank {
    pub own: usize,
    pub count: usize,
}

impl Rank {
    pub fn find(flags: Option<(usize, usize)>, config: &Config) -> Result<Rank> {
        let (own, count) = flags.map_or_else(from_launcher, Ok)?;
        // Rank 0 has three links with each other rank.
        let most = config.max_peers / 3 + 1;
        let mistake = match count {
            ..2 => format!("a mesh needs 2 ranks or more, not {count}"),
            _ if count > most => format!("{count} ranks are over {most}; raise --max-peers"),
            _ if own >= count => format!("rank {own} is not from 0 to {}", count - 1),
            _ => return Ok(Rank { own, count }),
        };
        Err(Failure::usage(mistake))
    }

    pub fn others(self) -> impl Iterator<Item = usize> {
        (0..self.count).filter(move |other| *other != self.own)
    }
}

fn from_launcher() -> Result<(usize, usize)> {
    let is_set = |names: &&[&str; 2]| names.iter().all(|name| env::var_os(name).is_some());
    let Some([rank, count]) = LAUNCHERS.iter().find(is_set) else {
        return Err(Failure::usage("start this with srun or mpirun, or give --rank and --ranks"));
    };
    let number = |name: &str| {
        let value = env::var(name).unwrap_or_default();
        let wrong = |_| Failure::usage(format_args!("{name} is {value:?}, which is not a number"));
        value.trim().parse().map_err(wrong)
    };
    Ok((number(rank)?, number(count)?))
}

/// Makes the URL that all ranks were given this rank's own.
pub fn own_address(url: &str, rank: Rank) -> Result<Address> {
    let address: Address = url.replace("{host}", &host_name()).parse()?;
    Ok(match address.name() {
        // Names have no port 0 to keep the ranks apart.
        Ok(name) if address.scheme().ends_with("shm") => {
            Address::from_name(address.scheme(), &format!("{name}-{}", rank.own))
        }
        _ => address,
    })
}

/// The URL at which others reach `listening`. For a wildcard it has the host's name.
pub fn url_for_others(listening: &Address) -> String {
    let scheme = listening.scheme();
    match listening.socket() {
        Ok(socket) if socket.ip().is_unspecified() => {
            format!("{scheme}://{}:{}", host_name(), socket.port())
        }
        Ok(socket) => format!("{scheme}://{socket}"),
        Err(_) => listening.to_string(),
    }
}

/// Another rank's URL, with the options of our `own`, which choose among our cards.
pub fn address_of(url: &str, own: &Address) -> netio::Result<Address> {
    let own = own.to_string();
    format!("{url}{}", own.find('?').map_or("", |start| &own[start..])).parse()
}
