//! The `#[test]` of `netio-test`. Only a procedural macro can be an attribute.

use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Passes the function to `netio_test::register!`.
#[proc_macro_attribute]
pub fn test(arguments: TokenStream, function: TokenStream) -> TokenStream {
    assert!(arguments.is_empty(), "#[test] takes no arguments");
    let mut call: TokenStream = "::netio_test::register!".parse().unwrap();
    call.extend([TokenTree::from(Group::new(Delimiter::Brace, function))]);
    call
}
