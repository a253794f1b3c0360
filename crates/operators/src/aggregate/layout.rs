//! The words of a group's entry, and how each result follows from them.

use arrow::datatypes::DataType;

use basalt_device::abi::{self, Col, GroupResult, State};

use crate::{Aggregate, DeviceColumn, Result, gpu::base_words};

/// Word 0 is the row count until [`Layout::make_room_for_key`] moves everything up.
pub(super) struct Layout {
    pub states: Vec<State>,
    /// Without their outputs.
    pub results: Vec<GroupResult>,
    pub stride: u32,
    pub count_word: u32,
    pub lock_word: u32,
    rows: usize,
}

impl Layout {
    pub fn new(rows: usize, aggregates: &[Aggregate], force_locks: bool) -> Result<Self> {
        let mut layout = Self {
            states: Vec::new(),
            results: Vec::new(),
            stride: 1,
            count_word: 0,
            lock_word: abi::NO_WORD,
            rows,
        };
        for aggregate in aggregates {
            let result = layout.add(aggregate)?;
            layout.results.push(result);
        }
        if layout.states.iter().any(|state| force_locks || state.kind >= abi::STATE_MAX_WIDE) {
            layout.lock_word = layout.reserve(1);
        }
        Ok(layout)
    }

    /// Puts a hashed table's key in word 0. With no results, that is all that an entry needs.
    pub fn make_room_for_key(&mut self) {
        let states = self.states.iter_mut().flat_map(|state| [&mut state.word, &mut state.nulls_word]);
        let results = self.results.iter_mut().flat_map(|result| [&mut result.word, &mut result.nulls_word]);
        states
            .chain(results)
            .chain([&mut self.lock_word])
            .filter(|word| **word != abi::NO_WORD)
            .for_each(|word| *word += 1);
        self.count_word = 1;
        self.stride += u32::from(!self.results.is_empty());
    }

    fn reserve(&mut self, words: u32) -> u32 {
        self.stride += words;
        self.stride - words
    }

    fn add(&mut self, aggregate: &Aggregate) -> Result<GroupResult> {
        // This refuses the types that have no such aggregate.
        aggregate.domain(self.rows)?;
        let mut extreme = |column: &DeviceColumn, kinds: [u32; 2], result| {
            let wide = column.width() > 8;
            self.state(column, kinds[usize::from(wide)], 1 + u32::from(wide), result)
        };
        let result = match aggregate {
            Aggregate::Min(column) => extreme(column, [abi::STATE_MIN, abi::STATE_MIN_WIDE], abi::RESULT_MIN),
            Aggregate::Max(column) => extreme(column, [abi::STATE_MAX, abi::STATE_MAX_WIDE], abi::RESULT_MAX),
            Aggregate::CountRows => GroupResult { kind: abi::RESULT_COUNT, ..GroupResult::default() },
            Aggregate::Count(column) => self.state(column, abi::STATE_NONE, 0, abi::RESULT_COUNT),
            Aggregate::Sum(column, _) => match column.data_type() {
                DataType::Float32 => self.state(column, abi::STATE_SUM_FLOAT, 1, abi::RESULT_SUM_DOUBLE),
                DataType::Float64 => self.state(column, abi::STATE_SUM_DOUBLE, 1, abi::RESULT_SUM_DOUBLE),
                _ => self.exact_sum(column),
            },
        };
        Ok(result)
    }

    fn exact_sum(&mut self, column: &DeviceColumn) -> GroupResult {
        let fits = column.domain.max_code.saturating_mul(self.rows as u128) <= u64::MAX.into();
        let (kind, state_words) = if fits { (abi::STATE_SUM, 1) } else { (abi::STATE_SUM_CARRIED, 3) };
        let mut result = self.state(column, kind, state_words, abi::RESULT_SUM);

        (result.base_low, result.base_high) = base_words(&column.domain);

        result
    }

    /// Adds a state unless there is one that serves, as for the sum and the count of an average.
    fn state(&mut self, column: &DeviceColumn, kind: u32, words: u32, result: u32) -> GroupResult {
        let view = column.view(self.rows);
        let identity = |view: &Col| (view.codes, view.ids, view.width, view.constant);
        let of_column = |state: &&State| identity(&state.column) == identity(&view);
        let nulls_word = self.states.iter().find(of_column).map(|first| first.nulls_word);
        let same =
            self.states.iter().filter(of_column).find(|state| state.kind == kind).map(|state| state.word);
        let counts_nulls = nulls_word.is_none() && column.nullable();
        let nulls_word = if counts_nulls { self.reserve(1) } else { nulls_word.unwrap_or(abi::NO_WORD) };
        let word = same.unwrap_or_else(|| if words == 0 { abi::NO_WORD } else { self.reserve(words) });
        if same.is_none() && (words > 0 || counts_nulls) {
            self.states.push(State {
                column: view,
                kind,
                word,
                nulls_word: if counts_nulls { nulls_word } else { abi::NO_WORD },
            });
        }
        GroupResult { kind: result, word, words, nulls_word, ..GroupResult::default() }
    }
}
