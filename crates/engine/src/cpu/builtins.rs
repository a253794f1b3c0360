//! The functions that lowering calls where DataFusion has none with PostgreSQL's meaning. They are
//! ordinary functions in a plan, so the GPU tabulates them.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, Decimal128Array, Int64Array, StringViewArray, UInt32Array, make_comparator,
    },
    compute::{SortOptions, cast, take},
    datatypes::{DataType, Decimal128Type, Float64Type, Int64Type},
};

use super::{float_keys, lists, nested_cast, numerals::Numerals, ordinals, patterns, search_keys};
use crate::{
    Error, Result,
    plan::{Expr, Op},
    sqlstate,
    temporal::{Interval, Zone, template::Template, ticks},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum Builtin {
    /// Of months, days and microseconds.
    MakeInterval,
    Months,
    Days,
    Microseconds,
    /// An interval and a double.
    MultiplyInterval,
    DivideInterval,
    /// The methods of [`Interval`].
    Justify,
    IntervalCode,
    CodeInterval,
    /// A timestamp and a template.
    ToChar,
    /// A double, or the text of an exact number, and a template.
    NumberToChar,
    /// A text and a template.
    ToTimestamp,
    /// A timestamp and a zone.
    LocalTime,
    UniversalTime,
    /// A pattern and its escape character.
    LikePattern,
    SimilarPattern,
    /// A regular expression and PostgreSQL's flags.
    FlaggedPattern,
    /// A text and a regular expression.
    RegexGroups,
    /// A BIGINT, or 0 for a negative one.
    NotNegative,
    ByteLength,
    /// See [`lists`].
    HasAll,
    ReplaceItems,
    /// A struct and the position of a member.
    Member,
    /// See [`ordinals`].
    Ordinal,
    OfOrdinal,
    /// See [`search_keys`].
    SearchKey,
    /// See [`Expr::with_one_nan`].
    OneNan,
    /// Of a sorted list without NULLs.
    Mode,
    /// Of such a list, and a share of it.
    PercentileDisc,
}

/// Applies `function` to each pair in which neither is NULL.
fn pairs<A, B, T>(
    a: impl IntoIterator<Item = Option<A>>,
    b: impl IntoIterator<Item = Option<B>>,
    mut function: impl FnMut(A, B) -> Result<T>,
) -> impl Iterator<Item = Result<Option<T>>> {
    a.into_iter().zip(b).map(move |(a, b)| a.zip(b).map(|(a, b)| function(a, b)).transpose())
}

/// `text` as a template. `last` spares reading the same one for every row.
fn template<'a, 'l>(last: &'l mut Option<Template<'a>>, text: &'a str) -> Result<&'l Template<'a>> {
    let known = last.take().filter(|last| last.text() == text);
    Ok(last.insert(known.map_or_else(|| Template::new(text), Ok)?))
}

impl Builtin {
    pub fn call(self, args: Vec<Expr>, ty: DataType) -> Expr {
        Expr::new(Op::Function(self.udf(&ty)), args, ty)
    }

    /// Whether `expr` is a call of this.
    pub fn is(self, expr: &Expr) -> bool {
        matches!(&expr.op, Op::Function(udf) if udf.name() == self.name())
    }

    /// In snake case, like the other functions in a plan.
    pub(super) fn name(self) -> String {
        let words = format!("{self:?}").chars().fold(String::new(), |name, next| {
            format!("{name}{}{next}", if next.is_uppercase() && !name.is_empty() { "_" } else { "" })
        });
        words.to_lowercase()
    }

    pub(super) fn apply(self, args: &[ArrayRef], ty: &DataType) -> Result<ArrayRef> {
        let (texts, mut last) = (|index: usize| args[index].as_string_view(), None);
        let intervals = || Interval::all_of(&args[0]);
        let part = |part: fn(Interval) -> i64| -> Result<ArrayRef> {
            Ok(Arc::new(intervals()?.into_iter().map(|interval| interval.map(part)).collect::<Int64Array>()))
        };
        let array: ArrayRef = match self {
            Self::MakeInterval => {
                let [months, days, micros] = [ticks(&args[0])?, ticks(&args[1])?, ticks(&args[2])?];
                let calendar = months.iter().zip(&days).map(|(months, days)| months.zip(days));
                let make = |(months, days), micros| Ok(Interval { months, days, micros });
                Arc::new(Interval::array(pairs(calendar, &micros, make))?)
            }
            Self::Months => part(|interval| interval.months)?,
            Self::Days => part(|interval| interval.days)?,
            Self::Microseconds => part(|interval| interval.micros)?,
            Self::MultiplyInterval | Self::DivideInterval => {
                let scale = |interval: Interval, by: f64| match self {
                    Self::MultiplyInterval => interval.scaled(|part| part * by),
                    _ if by == 0.0 => Err(basalt_operators::Error::DivisionByZero.into()),
                    _ => interval.scaled(|part| part / by),
                };
                Arc::new(Interval::array(pairs(intervals()?, args[1].as_primitive::<Float64Type>(), scale))?)
            }
            Self::Justify => {
                let justified = |interval: Option<Interval>| interval.map(Interval::justified).transpose();
                Arc::new(Interval::array(intervals()?.into_iter().map(justified))?)
            }
            Self::IntervalCode => {
                let codes = intervals()?.into_iter().map(|interval| interval.map(Interval::code).transpose());
                Arc::new(codes.collect::<Result<Decimal128Array>>()?.with_data_type(ty.clone()))
            }
            Self::CodeInterval => {
                let codes = args[0].as_primitive::<Decimal128Type>();
                Arc::new(Interval::array(codes.iter().map(|code| Ok(code.map(Interval::of_code))))?)
            }
            Self::ToChar => {
                let spell = |time, text| Ok(template(&mut last, text)?.spell(time));
                let templates = texts(1).iter().map(|text| text.filter(|text| !text.is_empty()));
                Arc::new(pairs(&ticks(&args[0])?, templates, spell).collect::<Result<StringViewArray>>()?)
            }
            Self::NumberToChar => {
                let numbers: Vec<_> = match args[0].as_primitive_opt::<Float64Type>() {
                    Some(doubles) => doubles.iter().map(|double| Some(double?.to_string())).collect(),
                    None => texts(0).iter().map(|text| text.map(String::from)).collect(),
                };
                let spell = |number: String, text| Ok(Numerals::new(text)?.spell(&number));
                Arc::new(pairs(numbers, texts(1), spell).collect::<Result<StringViewArray>>()?)
            }
            Self::ToTimestamp => {
                let parse = |text, pattern| {
                    let template = template(&mut last, pattern)?;
                    let misfit = || {
                        Error::coded(
                            crate::temporal::code_of_misfit(text, |other| template.parse(other).is_some()),
                            format!("'{text}' is not a time of the form '{pattern}'"),
                        )
                    };
                    template.parse(text).ok_or_else(misfit)
                };
                Arc::new(pairs(texts(0), texts(1), parse).collect::<Result<Int64Array>>()?)
            }
            Self::LocalTime | Self::UniversalTime => {
                let convert = if self == Self::LocalTime { Zone::local } else { Zone::universal };
                let convert = |time, zone| convert(&Zone::parse(zone)?, time);
                Arc::new(pairs(&ticks(&args[0])?, texts(1), convert).collect::<Result<Int64Array>>()?)
            }
            Self::LikePattern | Self::SimilarPattern => {
                let respell =
                    if self == Self::LikePattern { patterns::with_backslashes } else { patterns::as_regex };
                let respell = |pattern, escape: &str| respell(pattern, escape.chars().next());
                Arc::new(pairs(texts(0), texts(1), respell).collect::<Result<StringViewArray>>()?)
            }
            Self::FlaggedPattern => Arc::new(
                pairs(texts(0), texts(1), patterns::with_flags).collect::<Result<StringViewArray>>()?,
            ),
            Self::RegexGroups => patterns::groups(texts(0), texts(1))?,
            Self::NotNegative => Arc::new(ticks(&args[0])?.unary::<_, Int64Type>(|number| number.max(0))),
            Self::HasAll => lists::have_all(args[0].as_list(), args[1].as_list())?,
            Self::ReplaceItems => lists::replaced(args[0].as_list(), &args[1], args.get(2))?,
            Self::ByteLength => arrow::compute::kernels::length::length(&args[0])?,
            Self::Member => nested_cast::member(args[0].as_struct(), ticks(&args[1])?.value(0) as usize)?,
            Self::Ordinal => ordinals::encode(&args[0])?,
            Self::OfOrdinal => ordinals::decode(&args[0], ty)?,
            Self::SearchKey => search_keys::encode(&args[0])?,
            Self::OneNan => float_keys::with_one_nan(&args[0])?,
            Self::Mode => {
                let values = float_keys::with_floats_folded(args[0].as_list::<i32>().values())?;
                let compare = make_comparator(&values, &values, SortOptions::default())?;
                pick(&args[0], |_, range| {
                    let places: Vec<usize> = range.collect();
                    // Of equally long runs this finds the last, so the search goes backwards.
                    let runs = places.chunk_by(|&a, &b| compare(a, b).is_eq()).rev();
                    Ok(runs.max_by_key(|run| run.len()).map(|run| run[0]))
                })?
            }
            Self::PercentileDisc => pick(&args[0], |row, mut range| {
                match args[1].is_valid(row).then(|| args[1].as_primitive::<Float64Type>().value(row)) {
                    Some(share @ 0.0..=1.0) => {
                        Ok(range.nth(((share * range.len() as f64).ceil() as usize).saturating_sub(1)))
                    }
                    Some(share) => Err(Error::coded(
                        sqlstate::OUT_OF_RANGE,
                        format!("a percentile is from 0 to 1, not {share}"),
                    )),
                    None => Ok(None),
                }
            })?,
        };
        Ok(cast(&array, ty)?)
    }
}

/// One element of each list. `choose` gets the row and the places of its elements.
fn pick(
    lists: &dyn Array,
    choose: impl Fn(usize, std::ops::Range<usize>) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    let lists = lists.as_list::<i32>();
    let place =
        |row| Ok(choose(row, lists::places(lists, row).unwrap_or_default())?.map(|place| place as u32));
    let places = (0..lists.len()).map(place).collect::<Result<UInt32Array>>()?;
    Ok(take(lists.values(), &places, None)?)
}
