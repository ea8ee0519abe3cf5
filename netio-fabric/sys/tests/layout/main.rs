//! Has the C compiler check every size, offset and constant against the installed headers.

#![allow(
    unexpected_cfgs,
    reason = "`#[test]` uses inventory, which names systems unknown to rustc"
)]

#[macro_use]
extern crate netio_test;

use std::fmt::Write;
use std::mem::offset_of;
use std::process::{Command, ExitCode, Output};
use std::time::Duration;

use netio_fabric_sys::*;

macro_rules! items {
    ($(struct $name:ident { $($field:ident)* })* const { $($constant:ident)* }) => {
        /// C expressions, each with the value that the bindings give it.
        fn claims() -> Vec<(String, u64)> {
            let mut claims = vec![$((stringify!($constant).to_owned(), $constant as u64)),*];
            $(
                let name = concat!("struct ", stringify!($name));
                claims.push((format!("sizeof({name})"), size_of::<$name>() as u64));
                $(
                    // bindgen writes `type` as `type_`.
                    let field = stringify!($field).trim_end_matches('_');
                    let offset = offset_of!($name, $field) as u64;
                    claims.push((format!("offsetof({name}, {field})"), offset));
                )*
            )*
            claims
        }
    };
}
include!("items.rs");

fn compile(claims: &[(String, u64)]) -> std::io::Result<Output> {
    let mut source = String::new();
    for header in ["fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma"] {
        writeln!(source, "#include <rdma/{header}.h>").unwrap();
    }
    for (expression, value) in claims {
        writeln!(source, "_Static_assert({expression} == {value}ull, \"{expression}\");").unwrap();
    }
    let file = tempfile::Builder::new().suffix(".c").tempfile()?;
    std::fs::write(&file, source)?;
    Command::new("cc").arg("-fsyntax-only").arg(file.path()).output()
}

#[test]
fn the_bindings_match_the_installed_headers() {
    let version = "FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)".to_owned();
    if !compile(&[(version, API_VERSION.into())]).is_ok_and(|output| output.status.success()) {
        netio_test::skip("it needs cc and the libfabric 1.17 headers");
    }
    let mut claims = claims();
    claims.push(("FI_ADDR_UNSPEC".into(), FI_ADDR_UNSPEC));
    claims.push(("FI_SHARED_CONTEXT".into(), FI_SHARED_CONTEXT as u64));
    let output = compile(&claims).unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    claims[0].1 += 1;
    assert!(!compile(&claims).unwrap().status.success(), "a false claim must fail");
}

fn main() -> ExitCode {
    let watchdog = Duration::from_secs(120);
    netio_test::Suite { schemes: Vec::new(), watchdog, serial: false }.run()
}
