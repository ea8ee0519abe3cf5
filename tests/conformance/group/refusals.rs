//! Who is kept out of a group, and how both ends learn why.

use netio::Key;

use super::*;

impl Member {
    #[track_caller]
    fn refused(&self, expected: Option<u32>, words: &str) {
        match self.next() {
            GroupEvent::Refused { rank, error, .. } if rank == expected => {
                assert!(error.kind() == ErrorKind::Refused, "{error:?}");
                assert!(error.cause().contains(words), "{error:?}");
            }
            other => panic!("expected a refusal: {other:?}"),
        }
    }
}

#[test]
fn a_member_with_the_wrong_id_or_list_is_refused_and_the_group_goes_on(on: &Scheme) {
    let places = places(on, 5);
    let [a, b, c, d, spare] = [0, 1, 2, 3, 4].map(|place| places[place].clone());
    let member = join(on, 0, &places[..3]);
    let cases = [
        (ID + 1, 1, 0, vec![a.clone(), b.clone(), c.clone()], "group id 42, and its peer 43"),
        (ID, 1, 0, vec![a.clone(), b, c.clone(), d], "size 3, and its peer 4"),
        (ID, 2, 1, vec![spare, a, c], "rank 0, and its peer looked for 1"),
    ];
    for (id, rank, sought, list, words) in cases {
        let stranger = join_with(on, config(), id, rank, &list);
        stranger.refused(Some(sought), words);
        member.refused(None, words);
        let error = stranger.group.push(sought, 0, b"", Duration::ZERO).unwrap_err();
        assert!(error.cause().contains(words), "{error}");
        assert!(member.group.members().is_empty() && stranger.group.members().is_empty());
    }
    let friend = join(on, 1, &places[..3]);
    assert_eq!((member.joined(), friend.joined()), (1, 0));
    friend.reaches(&member);
}

#[test]
fn a_member_with_the_wrong_key_or_none_is_refused(on: &Scheme) {
    let keyed = |key: Option<u8>| config_with(|c| c.key = key.map(|k| Key::new([k; 16]).unwrap()));
    let places = places(on, 2);
    let member = join_with(on, keyed(Some(1)), ID, 0, &places);
    for key in [Some(2), None] {
        join_with(on, keyed(key), ID, 1, &places).refused(Some(0), "key");
    }
    eventually("both refusals are counted", || member.net.counters().peers_refused >= 2);
    let friend = join_with(on, keyed(Some(1)), ID, 1, &places);
    assert_eq!((member.joined(), friend.joined()), (1, 0));
    friend.reaches(&member);
}

#[test]
fn a_second_claim_to_a_rank_is_refused_until_the_first_leaves(on: &Scheme) {
    let [member, first] = form(on, config());
    let second = join(on, 1, &[member.group.address().clone(), on.vacant_address()]);
    second.refused(Some(0), "rank 1 is taken");
    member.refused(None, "rank 1 is taken");
    first.reaches(&member);
    drop(first);
    assert!(matches!(member.left(), (1, None)));
    assert_eq!((member.joined(), second.joined()), (1, 0));
    member.reaches(&second);
}

#[test]
fn a_wrong_list_rank_or_service_is_an_error(on: &Scheme) {
    let (one, any) = (on.vacant_address().to_string(), "tcp://127.0.0.1:0".to_owned());
    for (rank, list) in [(0, vec![]), (1, vec![&one]), (0, vec![&one, &one]), (1, vec![&any, &one])]
    {
        let error = Membership::new(ID, rank, list).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidConfig);
    }
    let [member, other] = form(on, config());
    for rank in [0, 2, u32::MAX] {
        let error = member.group.push(rank, 0, b"", patience()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_eq!(member.group.try_push(rank, 0, b""), Err(SendError::Closed));
        assert!(member.group.peer(rank).is_none() && member.group.traffic(rank).is_none());
        assert!(member.group.buffer(rank, 0).is_none());
    }
    let taken = Membership::new(ID, 0, [member.group.address()]).unwrap();
    assert_eq!(other.net.join_group(taken).unwrap_err().kind(), ErrorKind::AddressInUse);
    let plain = other.net.sender(member.group.address()).unwrap();
    assert_eq!(plain.peer().wait_connected(patience()).unwrap_err().kind(), ErrorKind::Refused);
    other.reaches(&member);
}
