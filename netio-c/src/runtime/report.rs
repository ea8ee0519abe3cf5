//! Metrics with the state of patterns.

use std::ffi::c_char;

use netio::metrics::Report;

use crate::base::args::non_null;
use crate::base::call::{create, create_string, free};
use crate::base::failure::{Failure, Result};
use crate::base::status::netio_status::{self, NETIO_INVALID_INPUT};
use crate::base::threads::assert_movable;
use crate::runtime::reactor::netio_reactor;

/// A reactor's counts at one moment, to which patterns are added. One thread at a time may use it.
pub struct netio_report(Option<Report>);

const _: () = assert_movable::<netio_report>();

impl netio_report {
    fn take(&mut self) -> Result<Report> {
        self.0.take().ok_or(Failure::fixed(NETIO_INVALID_INPUT, c"the report has been rendered"))
    }

    pub(crate) fn add(&mut self, add: impl FnOnce(Report) -> Report) -> Result {
        self.0 = Some(add(self.take()?));
        Ok(())
    }
}

/// Reads what netio_reactor_metrics gives.
#[unsafe(no_mangle)]
pub extern "C" fn netio_report_new(
    reactor: Option<&netio_reactor>,
    out: Option<&mut *mut netio_report>,
) -> netio_status {
    create(out, || Ok(netio_report(Some(Report::new(&non_null!(reactor).handle)))))
}

/// The report as Prometheus text, once. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_report_render(
    report: Option<&mut netio_report>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(non_null!(report).take()?.render()))
}

/// Frees a report.
#[unsafe(no_mangle)]
pub extern "C" fn netio_report_free(report: Option<Box<netio_report>>) -> netio_status {
    free(report)
}
