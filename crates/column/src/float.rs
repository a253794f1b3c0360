//! Floats as codes in numeric order, with -0.0 just below 0.0 and one NaN above infinity.
//!
//! Code 0 would be a negative NaN. Every NaN is first made the positive quiet one, which frees it for NULL.

macro_rules! float_codes {
    ($float:ty, $word:ty, $nan:literal, $encode:ident, $decode:ident) => {
        /// The code of `value`; never 0.
        #[inline]
        pub fn $encode(value: $float) -> $word {
            const SIGN: $word = 1 << (<$word>::BITS - 1);
            let bits = if value.is_nan() { $nan } else { value.to_bits() };
            if bits & SIGN == 0 { bits | SIGN } else { !bits }
        }

        /// The value of a code other than NULL.
        #[inline]
        pub fn $decode(code: $word) -> $float {
            const SIGN: $word = 1 << (<$word>::BITS - 1);
            <$float>::from_bits(if code & SIGN == 0 { !code } else { code ^ SIGN })
        }
    };
}
float_codes!(f64, u64, 0x7ff8_0000_0000_0000, float_code, float_of_code);
float_codes!(f32, u32, 0x7fc0_0000, float32_code, float32_of_code);
