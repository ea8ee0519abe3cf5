//! Messaging for data-acquisition readout.
