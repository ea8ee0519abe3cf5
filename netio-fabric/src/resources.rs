//! What a backend makes all of its queues from.

use netio_core::backend::{Context, Pool};
use netio_core::{Config, Result};

use crate::provider::Traits;
use crate::wait::Waiter;

pub(crate) struct Resources {
    pub config: Config,
    pub pool: Pool,
    pub traits: Traits,
    pub waiter: Waiter,
}

impl Resources {
    pub fn new(context: &Context<'_>, traits: Traits) -> Result<Resources> {
        let (config, pool) = (context.config.clone(), context.pool.clone());
        Ok(Resources { waiter: Waiter::new(&config, traits.loses_wakeups)?, config, pool, traits })
    }
}
