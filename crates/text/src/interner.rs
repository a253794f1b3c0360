//! Numbers for distinct strings, which lie end to end in one allocation.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable, hash_table::Entry};

#[derive(Default)]
pub(crate) struct Interner {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    table: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

fn slice<'a>(bytes: &'a [u8], ends: &[usize], number: u32) -> &'a [u8] {
    &bytes[number.checked_sub(1).map_or(0, |before| ends[before as usize])..ends[number as usize]]
}

impl Interner {
    pub fn with_capacity(strings: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), table: HashTable::with_capacity(strings), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, number: u32) -> &[u8] {
        slice(&self.bytes, &self.ends, number)
    }

    pub fn find(&self, text: &[u8]) -> Option<u32> {
        self.table.find(self.hasher.hash_one(text), |&number| self.get(number) == text).copied()
    }

    /// Strings are numbered from 0 in the order in which they first come.
    pub fn intern(&mut self, text: &[u8]) -> u32 {
        let Self { bytes, ends, table, hasher } = self;
        let same = |&number: &u32| slice(bytes, ends, number) == text;
        match table.entry(hasher.hash_one(text), same, |&number| hasher.hash_one(slice(bytes, ends, number)))
        {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                bytes.extend_from_slice(text);
                ends.push(bytes.len());
                *place.insert(ends.len() as u32 - 1).get()
            }
        }
    }
}
