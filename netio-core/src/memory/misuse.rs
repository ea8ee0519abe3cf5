//! Misuse of pages and spans that must not compile.
//!
//! Each case is built twice. It compiles with its `right` line, so it can only be the `wrong` line
//! that stops it.

macro_rules! case {
    ($name:ident: $before:literal, right $right:literal, wrong $wrong:literal) => {
        #[doc = case!(@test "", $before, $right)]
        #[doc = case!(@test "compile_fail", $before, $wrong)]
        mod $name {}
    };
    (@test $kind:literal, $before:literal, $line:literal) => {
        concat!(
            "```",
            $kind,
            "\nuse netio_core::*;\n",
            "fn send<T: Send>() {}\nfn sync<T: Sync>() {}\n",
            "fn case(page: Page, mut region: Region, mut ring: Ring, mut sender: Sender) {\n",
            $before,
            "\n",
            $line,
            "\n}\n```"
        )
    };
}

case!(a_message_does_not_outlive_its_page:
    "let message = page.iter().next().unwrap();",
    right "message.data.len(); drop(page);",
    wrong "drop(page); message.data.len();");

case!(a_page_is_not_written:
    "let mut page = page;",
    right "page.payload()[0] == 1;",
    wrong "page.payload()[0] = 1;");

case!(a_page_gives_its_credit_back_once:
    "",
    right "page.peer().clone();",
    wrong "Clone::clone(&page);");

case!(a_span_does_not_outlive_its_region:
    "let span = region.span(..).unwrap();",
    right "sender.try_send_spans(0, b\"\", &[span], 0); drop(region);",
    wrong "drop(region); sender.try_send_spans(0, b\"\", &[span], 0);");

case!(a_region_is_not_written_under_a_span:
    "let span = region.span(..).unwrap();",
    right "span.len(); region.as_mut_slice();",
    wrong "region.as_mut_slice(); span.len();");

case!(a_region_is_not_split_under_a_span:
    "let span = region.span(..).unwrap();",
    right "span.len(); region.split_off(1);",
    wrong "region.split_off(1); span.len();");

case!(a_ring_does_not_advance_under_its_spans:
    "let spans = ring.peek(1).unwrap();",
    right "sender.try_send_spans(0, b\"\", &spans, 0); ring.advance(1);",
    wrong "ring.advance(1); sender.try_send_spans(0, b\"\", &spans, 0);");

case!(a_forwarded_span_does_not_outlive_its_page:
    "let span = page.iter().next().unwrap().span(..).unwrap();",
    right "sender.try_send_spans(0, b\"\", &[span], 0); drop(page);",
    wrong "drop(page); sender.try_send_spans(0, b\"\", &[span], 0);");

case!(a_producer_does_not_fill_under_its_space:
    "let mut producer = ring.producer().unwrap(); let (space, _) = producer.space().unwrap();",
    right "space[0] = 1; producer.fill(1);",
    wrong "producer.fill(1); space[0] = 1;");

case!(a_reservation_is_not_written_after_its_commit:
    "let mut space = sender.try_reserve(1).unwrap();",
    right "space[0] = 1; space.commit(0);",
    wrong "space.commit(0); space[0] = 1;");

case!(nothing_is_sent_past_an_open_reservation:
    "let space = sender.try_reserve(1).unwrap();",
    right "space.commit(0); sender.try_send(0, b\"\");",
    wrong "sender.try_send(0, b\"\"); space.commit(0);");

case!(a_sender_moves_between_threads_and_is_not_shared:
    "",
    right "send::<Sender>(); send::<Page>(); send::<Region>();",
    wrong "sync::<Sender>();");

case!(a_reactor_stays_on_its_thread:
    "",
    right "send::<Handle>(); sync::<Handle>();",
    wrong "send::<Reactor>();");
