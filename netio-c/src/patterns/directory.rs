//! Where publishers announce themselves, and subscribers find them.

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::Arc;
use std::time::Duration;

use netio::pubsub::{Directory, Entry, Folder};
use netio::{Address, Error, ErrorKind};

use crate::base::args::{array, duration, non_null, string};
use crate::base::call::{create, free, guard};
use crate::base::failure::{Result, c_string};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::base::user_data::{UserData, netio_release_fn};
use crate::events::tags::{netio_tag_range, tag_set};

/// A place where publishers announce their tags. Whoever uses it keeps it alive.
pub struct netio_directory(pub(crate) Arc<dyn Directory>);

const _: () = assert_shared::<netio_directory>();

/// One publisher in a directory.
#[repr(C)]
pub struct netio_entry {
    /// The URL at which subscribers reach it.
    address: *const c_char,
    /// What it calls itself, or "".
    name: *const c_char,
    tags: *const netio_tag_range,
    tag_range_count: usize,
}

/// Takes one entry, which is borrowed until this returns.
pub type netio_entry_fn = Option<extern "C" fn(user: *mut c_void, entry: *const netio_entry)>;

/// Enters a publisher in place of any entry with its address, and sets the time after which the
/// entry expires. It is called again after each quarter of that time.
pub type netio_announce_fn =
    Option<extern "C" fn(user: *mut c_void, entry: *const netio_entry, lease_ns: *mut u64) -> bool>;

/// Removes the entry of a publisher that is closing.
pub type netio_withdraw_fn =
    Option<extern "C" fn(user: *mut c_void, entry: *const netio_entry) -> bool>;

/// Calls `add(listing, entry)`, now and on this thread, for each entry that has not expired.
pub type netio_list_fn =
    Option<extern "C" fn(user: *mut c_void, add: netio_entry_fn, listing: *mut c_void) -> bool>;

fn with_c_entry<T>(entry: &Entry, work: impl FnOnce(&netio_entry) -> T) -> T {
    let (address, name) = (c_string(&entry.address), c_string(&entry.name));
    let tags: Vec<netio_tag_range> = entry.tags.ranges().map(Into::into).collect();
    work(&netio_entry {
        address: address.as_ptr(),
        name: name.as_ptr(),
        tags: tags.as_ptr(),
        tag_range_count: tags.len(),
    })
}

/// # Safety
/// The entry's pointers are null or valid.
unsafe fn parse_entry(entry: Option<&netio_entry>) -> Result<Entry> {
    let entry = non_null!(entry);
    // SAFETY: the caller's promise.
    let (url, name, tags) = unsafe {
        (
            string(entry.address, "address")?,
            string(entry.name, "name")?,
            array(entry.tags, entry.tag_range_count, "tags")?,
        )
    };
    Ok(Entry::new(Address::unresolved(url)?, name, tag_set(tags)?))
}

/// The entries of one listing, or the first fault among them.
type Listing = Result<Vec<Entry>>;

extern "C" fn add_to_listing(listing: *mut c_void, entry: *const netio_entry) {
    // SAFETY: C passes back the pointer that `list` gave it, with an entry or null.
    let (listing, entry) =
        unsafe { (listing.cast::<Listing>().as_mut(), parse_entry(entry.as_ref())) };
    match (listing, entry) {
        (Some(Ok(entries)), Ok(entry)) => entries.push(entry),
        (Some(listing @ Ok(_)), Err(failure)) => *listing = Err(failure),
        _ => {}
    }
}

/// A directory that the program implements.
struct OwnDirectory {
    announce: extern "C" fn(*mut c_void, *const netio_entry, *mut u64) -> bool,
    withdraw: extern "C" fn(*mut c_void, *const netio_entry) -> bool,
    list: extern "C" fn(*mut c_void, netio_entry_fn, *mut c_void) -> bool,
    user: UserData,
}

fn outcome(worked: bool, function: &str) -> netio::Result<()> {
    let failed = || {
        Error::new(
            ErrorKind::Unavailable,
            format_args!("the directory's {function} function failed"),
        )
    };
    worked.then_some(()).ok_or_else(failed)
}

impl Directory for OwnDirectory {
    fn announce(&self, entry: &Entry) -> netio::Result<Duration> {
        let mut lease_ns = 0;
        let worked =
            with_c_entry(entry, |entry| (self.announce)(self.user.pointer(), entry, &mut lease_ns));
        outcome(worked, "announce").map(|()| duration(lease_ns))
    }

    fn withdraw(&self, entry: &Entry) -> netio::Result<()> {
        outcome(
            with_c_entry(entry, |entry| (self.withdraw)(self.user.pointer(), entry)),
            "withdraw",
        )
    }

    fn list(&self) -> netio::Result<Vec<Entry>> {
        let mut listing: Listing = Ok(Vec::new());
        let place = ptr::from_mut(&mut listing).cast();
        outcome((self.list)(self.user.pointer(), Some(add_to_listing), place), "list")?;
        listing.map_err(|failure| {
            let cause =
                format!("the directory listed a bad entry: {}", failure.message.to_string_lossy());
            Error::new(ErrorKind::InvalidInput, cause)
        })
    }
}

/// The directory in the folder at `path`, which the first announcement creates. Entries that are
/// announced through it last for `lease_ns`, from 100 ms to a day, or for 10 s if that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_directory_folder(
    path: *const c_char,
    lease_ns: u64,
    out: Option<&mut *mut netio_directory>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let folder = Folder::new(unsafe { string(path, "path") }?);
        let folder = if lease_ns == 0 { folder } else { folder.with_lease(duration(lease_ns)) };
        Ok(netio_directory(Arc::new(folder)))
    })
}

/// A directory of your own, such as a site's configuration service. Each function returns false if
/// it failed. They may block, and run on several threads at once, but never on a reactor's. They
/// may still run after their publisher or subscriber is freed, until `release`.
#[unsafe(no_mangle)]
pub extern "C" fn netio_directory_new(
    announce: netio_announce_fn,
    withdraw: netio_withdraw_fn,
    list: netio_list_fn,
    user: *mut c_void,
    release: netio_release_fn,
    out: Option<&mut *mut netio_directory>,
) -> netio_status {
    let user = UserData::new(user, release);
    create(out, || {
        let (announce, withdraw, list) =
            (non_null!(announce), non_null!(withdraw), non_null!(list));
        Ok(netio_directory(Arc::new(OwnDirectory { announce, withdraw, list, user })))
    })
}

/// Reads the directory, which may block, and calls `visit` on this thread with each live entry.
#[unsafe(no_mangle)]
pub extern "C" fn netio_directory_each_entry(
    directory: Option<&netio_directory>,
    visit: netio_entry_fn,
    user: *mut c_void,
) -> netio_status {
    guard(|| {
        let visit = non_null!(visit);
        for entry in non_null!(directory).0.list()? {
            with_c_entry(&entry, |entry| visit(user, entry));
        }
        Ok(())
    })
}

/// Frees the handle.
#[unsafe(no_mangle)]
pub extern "C" fn netio_directory_free(directory: Option<Box<netio_directory>>) -> netio_status {
    free(directory)
}
