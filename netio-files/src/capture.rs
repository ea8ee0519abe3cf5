//! The capture format, version 1: messages with their tags, statuses and arrival times.

/// What every capture file starts with: the magic, the version and a zero.
pub const FILE_HEADER: [u8; 16] = *b"NETIOCAP\x01\0\0\0\0\0\0\0";

/// The part of that header which every version has.
pub const MAGIC: &[u8] = FILE_HEADER.split_at(8).0;

/// The bytes before each record's payload.
pub const RECORD_HEADER: usize = 24;

/// Checks the start of a file, which is all of it if it is shorter than the header.
pub fn check_file_header(start: &[u8]) -> Result<(), String> {
    if !start.starts_with(MAGIC) {
        return Err("this is not a capture file, since it does not start with NETIOCAP".into());
    }
    let Some(header) = start.first_chunk::<16>() else {
        return Err(format!("the capture file's header is cut off at byte {}", start.len()));
    };
    match u32::from_le_bytes(field(header, 8)) {
        1 if *header == FILE_HEADER => Ok(()),
        1 => Err("the capture file's header is damaged: the word at byte 12 is not zero".into()),
        version => Err(format!("the capture file is of version {version}, and only 1 is known")),
    }
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[at + index])
}

/// What precedes a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordHeader {
    pub tag: u64,
    /// Nanoseconds since the Unix epoch, or 0 if unknown.
    pub arrival: u64,
    pub len: u32,
    pub status: u8,
}

impl RecordHeader {
    /// `None` if the padding is not zero, which shows a damaged or misaligned file.
    pub fn parse(bytes: &[u8; RECORD_HEADER]) -> Option<RecordHeader> {
        (bytes[21..] == [0; 3]).then(|| RecordHeader {
            tag: u64::from_le_bytes(field(bytes, 0)),
            arrival: u64::from_le_bytes(field(bytes, 8)),
            len: u32::from_le_bytes(field(bytes, 16)),
            status: bytes[20],
        })
    }

    pub fn to_bytes(self) -> [u8; RECORD_HEADER] {
        let mut bytes = [0; RECORD_HEADER];
        bytes[..8].copy_from_slice(&self.tag.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.arrival.to_le_bytes());
        bytes[16..20].copy_from_slice(&self.len.to_le_bytes());
        bytes[20] = self.status;
        bytes
    }
}
