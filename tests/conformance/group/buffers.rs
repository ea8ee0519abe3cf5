//! Buffers are known to all members, and move directly between them.

use std::collections::BTreeMap;

use netio::Region;
use netio::group::{Buffer, Registered};
use netio::remote::{Access, Outcome};

use super::*;

impl Member {
    fn share(&self, id: u64, bytes: &[u8], access: Access) -> Registered {
        self.group.register(id, self.net.expose(region_of(bytes), access).unwrap()).unwrap()
    }

    #[track_caller]
    fn registered(&self) -> Buffer {
        match self.next() {
            GroupEvent::Registered(buffer) => buffer,
            other => panic!("expected a buffer: {other:?}"),
        }
    }

    #[track_caller]
    fn unregistered(&self) -> Buffer {
        match self.next() {
            GroupEvent::Unregistered(buffer) => buffer,
            other => panic!("expected a withdrawal: {other:?}"),
        }
    }
}

fn read(buffer: &Buffer, offset: u64) -> (Outcome, Region) {
    let into = Region::new(buffer.handle.len() as usize).unwrap();
    buffer.owner.read(&buffer.handle, offset, into, ..).wait(patience()).unwrap()
}

fn write(buffer: &Buffer, from: &Region) -> Outcome {
    buffer.owner.write(&buffer.handle, 0, from.span(..).unwrap()).wait(patience()).unwrap()
}

#[track_caller]
fn contents(buffer: &Buffer) -> Region {
    let (outcome, copy) = read(buffer, 0);
    outcome.into_result().map(|()| copy).unwrap()
}

#[test]
fn a_buffer_moves_between_members_by_reads_and_writes(on: &Scheme) {
    let (len, [source, mover, target]) = (300 * KIB, form(on, config()));
    let from = source.share(1, payload(1, len), Access::Read);
    let theirs = mover.registered();
    assert_eq!((theirs.rank, theirs.id, theirs.handle), (0, 1, from.handle()));
    // Each member has ids of its own.
    let to = target.share(1, payload(2, len), Access::Write);
    assert_eq!([theirs.clone(), mover.registered()], mover.group.buffers()[..]);

    write(&mover.group.buffer(2, 1).unwrap(), &contents(&theirs)).into_result().unwrap();
    assert!(to.unregister().wait(patience()).unwrap().as_slice() == payload(1, len));
    eventually("the bytes are counted", || {
        let [read, written] = [0, 2].map(|rank| mover.group.traffic(rank).unwrap());
        [read.read_bytes, written.written_bytes] == [len as u64; 2]
    });
}

#[test]
fn a_late_joiner_learns_the_buffers_that_there_are_and_loses_them_with_their_owner(on: &Scheme) {
    for (owner, late) in [(0, 1), (1, 0)] {
        let places = places(on, 2);
        let owner = join(on, owner, &places);
        drop(owner.share(1, b"gone", Access::Read));
        let _kept = owner.share(2, b"kept", Access::Read);
        let late = join(on, late, &places);
        late.joined();
        let buffer = late.registered();
        assert_eq!((buffer.id, contents(&buffer).as_slice()), (2, &b"kept"[..]));
        owner.reaches(&late);
        owner.group.close(patience()).unwrap();
        late.left();
        assert!(late.group.buffers().is_empty());
        assert!(read(&buffer, 0).0.into_result().is_err());
    }
}

#[test]
fn a_withdrawn_or_misused_buffer_is_refused_and_messages_still_arrive(on: &Scheme) {
    let [owner, user] = form(on, config());
    let (first, noise) = (owner.share(1, payload(1, 8192), Access::Read), region_of(&[0; 100]));
    let old = user.registered();
    assert!(matches!(write(&old, &noise), Outcome::Refused(_)));
    assert!(matches!(read(&old, 1).0, Outcome::Refused(_)));
    assert!(contents(&old).as_slice() == payload(1, 8192));
    let region = first.unregister().wait(patience()).unwrap();
    assert!(region.as_slice() == payload(1, 8192));
    assert_eq!((user.unregistered(), user.group.buffer(0, 1)), (old.clone(), None));

    // The old handle does not lead to the id's next buffer.
    let second = owner.share(1, payload(2, 8192), Access::ReadWrite);
    let new = user.registered();
    assert!(matches!(read(&old, 0).0, Outcome::Refused(_)));
    assert!(contents(&new).as_slice() == payload(2, 8192));
    drop(second);
    user.unregistered();
    assert!(matches!(write(&new, &noise), Outcome::Refused(_)));
    user.reaches(&owner);
    owner.reaches(&user);
}

#[test]
fn a_buffer_that_cannot_be_registered_is_given_back(on: &Scheme) {
    let [owner, other] = form(on, config());
    let refuse = |net: &netio::Handle, id, kind| {
        let exposed = net.expose(region_of(b"precious"), Access::Read).unwrap();
        let refused = owner.group.register(id, exposed).unwrap_err();
        assert_eq!(refused.error.kind(), kind);
        assert_eq!(refused.exposed.revoke().wait(patience()).unwrap().as_slice(), b"precious");
    };
    let _first = owner.share(1, b"first", Access::Read);
    refuse(&owner.net, 1, ErrorKind::InUse);
    refuse(&other.net, 2, ErrorKind::InvalidInput);
    assert_eq!(contents(&other.registered()).as_slice(), b"first");
    owner.reaches(&other);
    owner.group.close(patience()).unwrap();
    refuse(&owner.net, 3, ErrorKind::Closed);
}

#[test]
fn changes_that_wait_for_a_stalled_member_merge_and_stay_ahead_of_pushes(on: &Scheme) {
    let [owner, slow] = form(on, config_with(|config| config.window = 8));
    // The slow member takes nothing, so the notes back up behind these pages.
    for frames in 1..=8 {
        owner.group.push(1, 0, b"unread", patience()).unwrap();
        owner.group.flush();
        let peer = owner.group.peer(1).unwrap();
        eventually("the page has left", || peer.counters().frames_sent == frames);
    }
    let mut kept = BTreeMap::new();
    for step in 0..6000 {
        kept.remove(&(step % 50));
        if step % 7 != 0 {
            kept.insert(step % 50, owner.share(step % 50, b"x", Access::Read));
        }
    }
    assert_eq!(owner.group.try_push(1, 1, b"overtakes"), Err(SendError::Full));
    let (mut known, mut changes) = (BTreeMap::new(), 0);
    thread::scope(|scope| {
        scope.spawn(|| owner.group.push(1, 1, b"last", 3 * patience()).unwrap());
        loop {
            match slow.next() {
                GroupEvent::Registered(new) => {
                    assert!(known.insert(new.id, new.handle).is_none())
                }
                GroupEvent::Unregistered(old) => {
                    assert_eq!(known.remove(&old.id), Some(old.handle))
                }
                GroupEvent::Page { page, .. } if page.payload() == b"last" => break,
                _ => continue,
            }
            changes += 1;
        }
    });
    assert!(known.into_iter().eq(kept.iter().map(|(id, buffer)| (*id, buffer.handle()))));
    assert!(changes < 4300, "{changes} changes were not merged");
}
