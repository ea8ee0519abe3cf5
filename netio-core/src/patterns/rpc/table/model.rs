//! Checks the table, and the parsers in front of it, against a plain map.

use std::collections::BTreeMap;

use super::{Table, Taker};
use crate::error::{Error, ErrorKind};
use crate::patterns::rpc::Ticket;
use crate::patterns::rpc::wire::{Answer, NUMBER_MASK, Request};
use crate::wire::index::Label;

struct Modelled {
    deadline: u64,
    lent: bool,
    answered: bool,
    outcome: Option<ErrorKind>,
}

/// Reads `bytes` as a client's steps, mixed with whatever a server might send.
pub fn fuzz(bytes: &[u8]) {
    const DEPTH: usize = 5;
    // The numbers on the wire wrap during the run.
    let (mut table, mut now) = (Table::new(DEPTH, NUMBER_MASK - 20), 0);
    let (mut model, mut issued) = (BTreeMap::<u64, Modelled>::new(), vec![0]);
    let kind = |outcome: crate::error::Result<_>| outcome.map(drop).unwrap_err().kind();
    for step in bytes.chunks_exact(10) {
        let tag = u64::from_le_bytes(step[2..].try_into().unwrap());
        let recent = issued[issued.len() - 1 - tag as usize % issued.len().min(40)];
        match step[0] % 9 {
            0 | 1 => {
                let vacancy = table.vacancy();
                assert_eq!(vacancy.is_some(), model.len() < DEPTH);
                let Some(Ticket(ticket)) = vacancy else { continue };
                assert!(ticket > *issued.last().unwrap());
                let (deadline, lent) = (now + u64::from(step[1]), step[2] < 64);
                table.insert(0, deadline, Taker::Anyone, lent);
                model.insert(ticket, Modelled { deadline, lent, answered: false, outcome: None });
                issued.push(ticket);
            }
            choice @ (2 | 3) => {
                let raw = Label { tag, status: step[1] };
                if let Some(request) = Request::parse(raw) {
                    assert_eq!(Request::parse(request.label()), Some(request));
                }
                let label = if choice == 2 { raw } else { Answer::Failed(1).label(recent) };
                let Some((answer, number)) = Answer::parse(label) else { continue };
                assert_eq!(Answer::parse(answer.label(number)), Some((answer, number)));
                let call = model.iter_mut().find(|(ticket, call)| {
                    *ticket & NUMBER_MASK == number
                        && (!call.answered && call.outcome.is_none() && now < call.deadline)
                });
                let wanted = table.answer(number, now, |_| Err(Error::new(ErrorKind::Remote, "")));
                assert_eq!(wanted, call.is_some());
                call.into_iter().for_each(|(_, call)| call.answered = true);
            }
            4 => {
                table.spans_returned(recent);
                model.get_mut(&recent).into_iter().for_each(|call| call.lent = false);
            }
            5 => {
                now += u64::from(step[1] / 4);
                let next = table.expire(now, |_| Error::new(ErrorKind::TimedOut, ""));
                for call in model.values_mut().filter(|call| call.deadline <= now) {
                    let kind = if call.answered { ErrorKind::Remote } else { ErrorKind::TimedOut };
                    call.outcome.get_or_insert(kind);
                }
                let open = model.values().filter(|call| call.outcome.is_none());
                assert_eq!(next, open.map(|call| call.deadline).min().unwrap_or(u64::MAX));
            }
            6 => {
                let expected = model.get(&recent).and_then(|call| call.outcome);
                assert_eq!(table.take(Ticket(recent)).map(kind), expected);
                model.retain(|ticket, _| *ticket != recent || expected.is_none());
            }
            7 => match table.pop() {
                Some(done) => {
                    let expected = model.remove(&done.ticket.0).unwrap().outcome;
                    assert_eq!(Some(kind(done.outcome)), expected);
                }
                None => assert!(model.values().all(|call| call.outcome.is_none())),
            },
            _ => {
                table.cancel(Ticket(recent));
                model.remove(&recent);
            }
        }
        for call in model.values_mut().filter(|call| call.answered && !call.lent) {
            call.outcome.get_or_insert(ErrorKind::Remote);
        }
        assert_eq!(table.in_flight(), model.len());
        assert_eq!(table.is_settled(), model.values().all(|call| call.outcome.is_some()));
        assert!(table.done.len() <= table.slots.len());
    }
}

#[test]
fn every_call_has_one_outcome_whatever_happens() {
    for seed in 0..50 {
        let mut bytes = vec![0; 20_000];
        fastrand::Rng::with_seed(seed).fill(&mut bytes);
        fuzz(&bytes);
    }
}
