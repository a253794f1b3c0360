//! A Parquet footer, before the library decodes it: refusing what would overflow the stack, and mending what old
//! writers got wrong. This only walks Thrift's compact encoding, and keeps nothing.

use bytes::Bytes;

use super::Failure;
use crate::place::Input;

/// Most footers fit, so one request finds and fetches them.
const TAIL_BYTES: u64 = 64 << 10;
/// The decoders recurse into nested types. A list or a map takes two levels.
const MAX_NESTING: usize = 200;
const MAX_THRIFT_DEPTH: usize = 32;

const I32: u8 = 5;
const I64: u8 = 6;
const STRUCT: u8 = 12;

pub(super) fn read(input: &Input) -> Result<Bytes, Failure> {
    let tail = input.read(input.size.saturating_sub(TAIL_BYTES)..input.size)?;
    let length = match tail.last_chunk() {
        Some(&[a, b, c, d, b'P', b'A', b'R', b'1']) => u32::from_le_bytes([a, b, c, d]) as usize,
        Some([.., b'P', b'A', b'R', b'E']) => return Err("it is encrypted".into()),
        _ => return Err("it does not end as Parquet does, so it is cut short or something else".into()),
    };
    let footer = match tail.len().checked_sub(length + 8) {
        Some(start) => tail.slice(start..start + length),
        None => input.read(input.size.checked_sub(length as u64 + 8).ok_or(DAMAGED)?..input.size - 8)?,
    };
    let mut walk = Walk { bytes: footer.into(), at: 0, path: Vec::new(), members_to_come: Vec::new() };
    walk.value(STRUCT, 0)?;
    Ok(walk.bytes.into())
}

const DAMAGED: &str = "its footer is damaged";

struct Walk {
    bytes: Vec<u8>,
    at: usize,
    /// The ids of the fields that enclose this place.
    path: Vec<i64>,
    /// For each group of the schema that is open.
    members_to_come: Vec<i64>,
}

impl Walk {
    fn byte(&mut self) -> Result<u8, Failure> {
        self.at += 1;
        Ok(*self.bytes.get(self.at - 1).ok_or(DAMAGED)?)
    }

    fn unsigned(&mut self) -> Result<u64, Failure> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(DAMAGED.into())
    }

    fn signed(&mut self) -> Result<i64, Failure> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn skip(&mut self, length: u64) -> Result<(), Failure> {
        self.at += Some(length)
            .filter(|&length| length <= (self.bytes.len() - self.at) as u64)
            .ok_or(DAMAGED)? as usize;
        Ok(())
    }

    /// Each takes at least a byte, so no count outlasts the footer.
    fn value(&mut self, kind: u8, depth: usize) -> Result<(), Failure> {
        match kind {
            _ if depth > MAX_THRIFT_DEPTH => Err(DAMAGED.into()),
            1..=3 => self.skip(1),
            4..=I64 => self.unsigned().map(drop),
            7 => self.skip(8),
            8 => self.unsigned().and_then(|length| self.skip(length)),
            9 | 10 => {
                let header = self.byte()?;
                let count = if header >> 4 == 15 { self.unsigned()? } else { u64::from(header >> 4) };
                (0..count).try_for_each(|_| self.value(header & 15, depth + 1))
            }
            11 => {
                let count = self.unsigned()?;
                let kinds = if count > 0 { self.byte()? } else { 0 };
                (0..count).try_for_each(|_| {
                    [kinds >> 4, kinds & 15].into_iter().try_for_each(|kind| self.value(kind, depth + 1))
                })
            }
            STRUCT => self.fields(depth),
            _ => Err(DAMAGED.into()),
        }
    }

    fn fields(&mut self, depth: usize) -> Result<(), Failure> {
        let (mut id, mut members) = (0i64, 0);
        while let header @ 1.. = self.byte()? {
            let (start, step, kind) = (self.at - 1, header >> 4, header & 15);
            id = if step == 0 { self.signed()? } else { id.saturating_add(step.into()) };
            match (&self.path[..], id, kind) {
                // A truth value is in its header.
                (_, _, 1 | 2) => continue,
                ([2], 5, I32) => {
                    members = self.signed()?;
                    continue;
                }
                // Dremio used these ids of a chunk before the format did. A longer step makes them unknown.
                ([4, 1, 3], 14 | 15, kind) if step > 0 && !matches!(kind, I32 | I64) => {
                    self.bytes[start] |= 0xf0
                }
                _ => {}
            }
            self.path.push(id);
            self.value(kind, depth + 1)?;
            self.path.pop();
        }
        if self.path == [2] { self.schema_element(members) } else { Ok(()) }
    }

    /// The schema is a tree, listed depth first.
    fn schema_element(&mut self, members: i64) -> Result<(), Failure> {
        let open = &mut self.members_to_come;
        while open.pop_if(|rest| *rest <= 0).is_some() {}
        open.last_mut().into_iter().for_each(|rest| *rest -= 1);
        open.push(members);
        if open.len() > MAX_NESTING {
            return Err(format!("its columns nest more than {MAX_NESTING} levels deep").into());
        }
        if members > self.bytes.len() as i64 { Err(DAMAGED.into()) } else { Ok(()) }
    }
}
