//! The bytes of frames, with no behaviour. `docs/maintainers/wire.md` describes them in words.

pub(crate) mod batch;
pub(crate) mod checksum;
pub(crate) mod greeting;
pub(crate) mod header;
pub(crate) mod index;
pub(crate) mod limits;
pub(crate) mod pull;
