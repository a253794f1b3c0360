//! From codes to an Arrow array: the inner loop of every scan on the CPU.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BooleanArray, Float32Array, Float64Array, UInt32Array, make_array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::codes::{Code, with_codes};
use crate::{Codes, Domain, Encoding, float_of_code, float32_of_code};

impl Domain {
    /// The values of `rows`. The codes may be wider than this domain needs.
    pub fn decode(&self, codes: &Codes, rows: Range<usize>) -> ArrayRef {
        with_codes!(codes, codes => self.decode_slice(&codes[rows]))
    }

    fn decode_slice<C: Code>(&self, codes: &[C]) -> ArrayRef {
        if self.max_code == 0 {
            return new_null_array(&self.data_type, codes.len());
        }
        // Looking for NULLs whatever `nullable` says is cheap, and a wrong flag then cannot invent a value.
        let nulls = codes
            .iter()
            .fold(false, |found, &code| found | (code == C::NULL))
            .then(|| NullBuffer::new(pack_bits(codes, |code| code != C::NULL)));
        match &self.encoding {
            &Encoding::Offset { base } => decode_offsets(&self.data_type, base, codes, nulls),
            Encoding::Float if self.data_type == DataType::Float32 => {
                let values = codes.iter().map(|code| float32_of_code(code.widen() as u32));
                Arc::new(Float32Array::new(values.collect(), nulls))
            }
            Encoding::Float => {
                let values = codes.iter().map(|code| float_of_code(code.widen() as u64));
                Arc::new(Float64Array::new(values.collect(), nulls))
            }
            Encoding::Dictionary(entries) | Encoding::Opaque(entries) => {
                let indices = codes.iter().map(|code| (code.widen() as u32).saturating_sub(1));
                take(entries, &UInt32Array::new(indices.collect(), nulls), None)
                    .expect("the decoded rows fit one Arrow array")
            }
        }
    }
}

fn decode_offsets<C: Code>(
    data_type: &DataType,
    base: i128,
    codes: &[C],
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let values = match data_type.primitive_width() {
        Some(1) => add_base::<C, u8>(base, codes),
        Some(2) => add_base::<C, u16>(base, codes),
        Some(4) => add_base::<C, u32>(base, codes),
        Some(8) => add_base::<C, u64>(base, codes),
        Some(_) => add_base::<C, u128>(base, codes),
        None => {
            let truth = C::truncate((1 - base) as u128);
            return Arc::new(BooleanArray::new(pack_bits(codes, |code| code == truth), nulls));
        }
    };
    let data = ArrayData::builder(data_type.clone()).len(codes.len()).add_buffer(values).nulls(nulls);
    make_array(data.build().expect("there is one value and one validity bit per code"))
}

/// Two's complement makes this right for signed values too.
fn add_base<C: Code, Value: Code + ArrowNativeType>(base: i128, codes: &[C]) -> Buffer {
    let values = codes.iter().map(|code| Value::truncate(code.widen().wrapping_add(base as u128)));
    Buffer::from_vec(values.collect::<Vec<_>>())
}

/// One bit per code. Testing into bytes vectorises, and a multiplication then gathers eight at a time.
pub(crate) fn pack_bits<C: Copy>(codes: &[C], test: impl Fn(C) -> bool) -> BooleanBuffer {
    const GATHER_LOW_BITS: u64 = 0x0102_0408_1020_4080;
    let mut bits = Vec::with_capacity(codes.len().next_multiple_of(64) / 8);
    for chunk in codes.chunks(64) {
        let mut flags = [0u8; 64];
        flags.iter_mut().zip(chunk).for_each(|(flag, &code)| *flag = test(code).into());
        let words = flags.as_chunks::<8>().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
        bits.extend(words.map(|word| (word.wrapping_mul(GATHER_LOW_BITS) >> 56) as u8));
    }
    BooleanBuffer::new(Buffer::from_vec(bits), 0, codes.len())
}
