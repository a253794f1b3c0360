//! Lowering calls of scalar functions. Those not named here are left to DataFusion.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::logical_expr::{
    Operator, ReturnFieldArgs, ScalarUDF,
    type_coercion::functions::{UDFCoercionExt, fields_with_udf},
};

use super::{
    Lowering,
    expr::case,
    interval,
    number::Number,
    operators::{binary, compare, is_untyped, spanning_lines, text, typed_as},
    time::{self, is_instant},
};
use crate::{
    Error, Result,
    cpu::Builtin,
    plan::{Comparison, Expr, Op, check_cast, is_exact, unify},
    sqlstate,
    temporal::{INTERVAL, SECOND, TIME, TIMESTAMP, is_interval, timestamptz},
};

const DOUBLE: DataType = DataType::Float64;

pub(super) fn fields_of(args: &[Expr]) -> Vec<FieldRef> {
    args.iter().map(|arg| Arc::new(Field::new("argument", arg.ty.clone(), true))).collect()
}

pub(super) fn no_function(name: &str, args: &[Expr]) -> Error {
    Error::no_function(name, args.iter().map(|arg| &arg.ty))
}

/// Casts arguments to what a function takes.
pub(super) fn coerced(args: Vec<Expr>, function: &impl UDFCoercionExt) -> Result<Vec<Expr>> {
    let has_casts = |fields: &Vec<FieldRef>| {
        args.iter().zip(fields).all(|(arg, field)| {
            // DataFusion would take bytes for text.
            let is_decoded = arg.ty == DataType::BinaryView && field.data_type().is_string();
            !is_decoded && check_cast(&arg.ty, field.data_type()).is_ok()
        })
    };
    let fields = fields_with_udf(&fields_of(&args), function).ok().filter(has_casts);
    let fields = fields.ok_or_else(|| no_function(function.name(), &args))?;
    Ok(args.into_iter().zip(fields).map(|(arg, field)| arg.cast(field.data_type())).collect())
}

/// A call of DataFusion's own function.
pub(super) fn call(udf: &Arc<ScalarUDF>, args: Vec<Expr>) -> Result<Expr> {
    let args = coerced(args, &**udf)?;
    let literals: Vec<_> = args.iter().map(Expr::as_literal).collect();
    let fields = ReturnFieldArgs { arg_fields: &fields_of(&args), scalar_arguments: &literals };
    let result = udf.return_field_from_args(fields).map_err(|_| no_function(udf.name(), &args))?;
    Ok(Expr::new(Op::Function(udf.clone()), args, result.data_type().clone()).canonical())
}

/// An exact number's floor or ceiling: the nearest whole number, less or plus one if that went the wrong way.
fn whole_number(number: Expr, up: bool) -> Result<Expr> {
    let DataType::Decimal128(precision, scale @ 1..) = number.ty else { return Ok(number) };
    let ty = DataType::Decimal128(precision - scale as u8 + 1, 0);
    let nearest = number.clone().cast(&ty);
    let overshot = compare(nearest.clone(), if up { Comparison::Less } else { Comparison::Greater }, number)?
        .cast(&DataType::Int8);
    Ok(nearest.binary(if up { Operator::Plus } else { Operator::Minus }, overshot)?.cast(&ty))
}

/// The functions of numbers that are exact, or that have a domain to check.
fn of_numbers(udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Option<Expr>> {
    use Comparison::*;
    let double = |number: &Expr| number.clone().cast(&DOUBLE);
    let is = |number: &Expr, comparison, limit: f64| double(number).compare(comparison, Expr::literal(limit));
    Ok(Some(match (udf.name(), args) {
        ("abs", [number]) if is_exact(&number.ty) || number.ty.is_floating() => {
            Expr::new(Op::Abs, args.to_vec(), number.ty.clone())
        }
        ("floor" | "ceil", [number]) if is_exact(&number.ty) => {
            whole_number(number.clone(), udf.name() == "ceil")?
        }
        ("signum", [number]) if is_exact(&number.ty) => {
            let is = |comparison| compare(number.clone(), comparison, Expr::literal(0i64));
            is(Greater)?.cast(&DataType::Int32).binary(Operator::Minus, is(Less)?.cast(&DataType::Int32))?
        }
        ("signum", [number]) => case(
            vec![is(number, Equal, f64::NAN)],
            vec![Expr::literal(0.0).cast(&number.ty), call(udf, args.to_vec())?],
        )?,
        ("to_hex", [number]) if number.ty == DataType::Int32 => {
            let bits = number.clone().cast(&DataType::Int64);
            call(udf, vec![bits.binary(Operator::BitwiseAnd, Expr::literal(i64::from(u32::MAX)))?])?
        }
        ("trunc", [number]) if number.ty.is_integer() => number.clone(),
        ("sqrt", [number]) => Expr::new(Op::Sqrt, vec![double(number)], DOUBLE),
        ("ln" | "log" | "log2" | "log10", [.., _]) => {
            let message = "cannot take the logarithm of zero or of a negative number";
            let error = Error::coded(sqlstate::INVALID_LOGARITHM, message);
            let mut args: Vec<Expr> =
                args.iter().map(|x| double(x).fail_if(is(x, LessOrEqual, 0.0), &error)).collect();
            if let [base, _] = &mut args[..] {
                *base = base
                    .clone()
                    .fail_if(is(base, Equal, 1.0), &basalt_operators::Error::DivisionByZero.into());
            }
            call(udf, args)?
        }
        (name @ ("asin" | "acos" | "atanh" | "acosh"), [x]) => {
            // NaN is above every number, and gives itself.
            let is_above = Expr::all(vec![is(x, Greater, 1.0), is(x, NotEqual, f64::NAN)]);
            let is_outside = match name {
                "acosh" => is(x, Less, 1.0),
                _ => Expr::predicate(Op::Or, vec![is(x, Less, -1.0), is_above]),
            };
            let error =
                Error::coded(sqlstate::OUT_OF_RANGE, format!("the argument of {name} is out of range"));
            call(udf, vec![double(x).fail_if(is_outside, &error)])?
        }
        // Outside FROM a series is made whole, and would take all memory before it failed.
        ("generate_series" | "range", [first, last, step @ ..]) => {
            let step = step.first().map_or(Expr::literal(1.0), double);
            let span = double(last).binary(Operator::Minus, double(first))?;
            let most = step.clone().binary(Operator::Multiply, Expr::literal(f64::from(i32::MAX)))?;
            let beyond = |way| Expr::all(vec![is(&step, way, 0.0), span.clone().compare(way, most.clone())]);
            let message = "the series has over 2 billion values, which it can have only as a table in FROM";
            let mut args = args.to_vec();
            args[1] = last.clone().fail_if(
                Expr::predicate(Op::Or, vec![beyond(Greater), beyond(Less)]),
                &Error::coded(sqlstate::LIMIT_EXCEEDED, message),
            );
            call(udf, args)?
        }
        ("power", [base, exponent]) => {
            let floor = call(&datafusion::functions::math::floor(), vec![double(exponent)])?;
            let is_complex = Expr::all(vec![is(base, Less, 0.0), floor.compare(NotEqual, double(exponent))]);
            let error = |message| Error::coded(sqlstate::INVALID_POWER, message);
            let base = double(base).fail_if(is_complex, &error("a negative number has no fractional power"));
            let is_undefined = Expr::all(vec![is(&args[0], Equal, 0.0), is(exponent, Less, 0.0)]);
            call(
                udf,
                vec![base.fail_if(is_undefined, &error("zero has no negative power")), double(exponent)],
            )?
        }
        _ => return Ok(None),
    }))
}

/// The functions of text whose arguments DataFusion reads in another way.
fn of_text(udf: &Arc<ScalarUDF>, args: &[Expr]) -> Result<Option<Expr>> {
    let mut args = args.to_vec();
    match (udf.name(), &mut args[..]) {
        ("concat" | "concat_ws", args) => {
            for arg in args.iter_mut().filter(|arg| check_cast(&arg.ty, &DataType::Utf8View).is_ok()) {
                *arg = match arg.ty {
                    DataType::Boolean => case(
                        vec![arg.clone(), arg.clone().negated()],
                        vec![text("t"), text("f"), Expr::null(&DataType::Null)],
                    )?,
                    _ => arg.clone().cast(&DataType::Utf8View),
                };
            }
        }
        ("character_length" | "octet_length", [bytes]) if bytes.ty == DataType::BinaryView => {
            return Ok(Some(Builtin::ByteLength.call(args, DataType::Int32)));
        }
        // DataFusion would measure its text.
        ("character_length", [list]) if list.ty.is_nested() => {
            return call(&datafusion::functions_nested::length::array_length_udf(), args)
                .map(|length| Some(length.cast(&DataType::Int32)));
        }
        ("lpad" | "rpad", [_, length, ..]) if length.ty.is_integer() => {
            *length = Builtin::NotNegative.call(vec![length.clone().cast(&DataType::Int64)], DataType::Int64);
        }
        ("substr", [_, places @ ..]) => {
            for place in places.iter_mut().filter(|place| place.ty.is_integer()) {
                *place = place.clone().cast(&DataType::Int64);
            }
            return call(&datafusion::functions::unicode::substr(), args).map(Some);
        }
        (name @ ("regexp_like" | "regexp_match"), [_, _, ..]) => {
            // Its own call checks the arguments, and has the type.
            let ty = call(udf, args.clone())?.ty;
            let mut texts = args.into_iter().map(|arg| arg.cast(&DataType::Utf8View));
            let value = texts.next();
            let regex =
                Builtin::FlaggedPattern.call(texts.chain([text("")]).take(2).collect(), DataType::Utf8View);
            let args = value.into_iter().chain([regex]).collect();
            return Ok(Some(if name == "regexp_like" {
                call(udf, args)?
            } else {
                Builtin::RegexGroups.call(args, ty)
            }));
        }
        ("encode", [_, format]) if *format == text("base64") => *format = text("base64pad"),
        (name, [_, regex, rest @ ..]) if name.starts_with("regexp_") => {
            *regex = spanning_lines(regex.clone())?;
            if let ("regexp_replace", [replacement, ..]) = (name, rest) {
                for (ours, theirs) in [("$", "$$"), (r"\&", r"\0")] {
                    let args = vec![replacement.clone(), text(ours), text(theirs)];
                    *replacement = call(&datafusion::functions::string::replace(), args)?;
                }
            }
        }
        _ => return Ok(None),
    }
    call(udf, args).map(Some)
}

/// `time AT TIME ZONE zone`, which gives a timestamp a zone if it has none, and else takes it away.
fn at_time_zone(time: &Expr, zone: Expr) -> Expr {
    if matches!(time.ty, DataType::Timestamp(_, None)) {
        Builtin::UniversalTime.call(vec![time.clone().cast(&TIMESTAMP), zone], timestamptz())
    } else {
        Builtin::LocalTime.call(vec![time.clone().cast(&timestamptz()), zone], TIMESTAMP)
    }
}

impl Lowering {
    pub(super) fn function(&self, udf: &Arc<ScalarUDF>, args: Vec<Expr>) -> Result<Expr> {
        if let Some(matches) = crate::text::Matches::of_udf(udf) {
            return matches.call(args);
        }
        if let Some(own) = super::postgres::function(udf, &args)? {
            return Ok(own);
        }
        if args.iter().all(|arg| arg.ty.is_numeric())
            && let Some(number) = of_numbers(udf, &args)?
        {
            return Ok(number);
        }
        if let Some(time) = self.of_times(udf.name(), &args)? {
            return Ok(time);
        }
        if let Some(text) = of_text(udf, &args)? {
            return Ok(text);
        }
        if let Some(list) = super::lists::function(udf, &args)? {
            return Ok(list);
        }
        match (udf.name(), &args[..]) {
            (crate::bind::LABELLED, [subquery, _]) => Ok(subquery.clone()),
            (crate::bind::CHAIN, [first, steps @ ..]) => {
                steps.chunks_exact(2).try_fold(first.clone(), |result, step| {
                    let op = step[0]
                        .as_literal()
                        .and_then(|symbol| crate::bind::operator_named(symbol.try_as_str()??));
                    binary(result, op.ok_or_else(|| no_function(udf.name(), step))?, step[1].clone())
                })
            }
            (symbol, [left, right]) if let Some(op) = crate::bind::operator_named(symbol) => {
                binary(left.clone(), op, right.clone())
            }
            ("coalesce" | "nvl", [_, ..]) => {
                let args = unify(args)?;
                let ty = args[0].ty.clone();
                Ok(Expr::new(Op::Coalesce, args, ty))
            }
            // A map from a file has its text in another form than a literal's.
            ("get_field", [map, key])
                if let DataType::Map(entries, _) = &map.ty
                    && let DataType::Struct(pair) = entries.data_type()
                    && pair[0].data_type().is_string() =>
            {
                call(udf, vec![map.clone(), key.clone().converted(pair[0].data_type())?])
            }
            // DataFusion gives whatever lies in the member of a struct that is NULL.
            ("get_field", [parent, key, rest @ ..]) if let DataType::Struct(members) = &parent.ty => {
                let name = key.as_literal().and_then(|name| name.try_as_str()?);
                let (position, field) = name
                    .and_then(|name| members.find(name))
                    .ok_or_else(|| no_function("get_field", &args))?;
                let operands = vec![parent.clone(), Expr::literal(position as i64)];
                let member = Builtin::Member.call(operands, field.data_type().clone()).canonical();
                if rest.is_empty() { Ok(member) } else { self.function(udf, [&[member], rest].concat()) }
            }
            ("nvl2", [test, _, _]) => case(vec![test.clone().null_test().negated()], args[1..].to_vec()),
            ("nullif", [a, b]) => case(
                vec![compare(a.clone(), Comparison::Equal, b.clone())?],
                vec![Expr::null(&a.ty), a.clone()],
            ),
            ("greatest" | "least", [_, ..]) => match unify(args)? {
                args if args[0].ty == INTERVAL => interval::extreme(args, |codes| call(udf, codes)),
                args => {
                    let ty = args[0].ty.clone();
                    Ok(call(udf, args.into_iter().map(|arg| arg.ordinal().with_one_nan()).collect())?
                        .of_ordinal(&ty))
                }
            },
            (name, _) if crate::bind::is_stand_in(udf) => Err(no_function(name, &args)),
            _ => call(udf, args),
        }
    }

    fn of_times(&self, name: &str, args: &[Expr]) -> Result<Option<Expr>> {
        let is_text = |arg: &Expr| arg.ty.is_string() || arg.ty.is_null();
        let is_stamp = |arg: &Expr| is_instant(&arg.ty) || is_untyped(arg);
        let (stamp, as_text) = (
            |arg: &Expr| typed_as(&TIMESTAMP, arg.clone()),
            |arg: &Expr| arg.clone().cast(&DataType::Utf8View),
        );
        let now = || Number::from(self.now).typed(&timestamptz());
        let parsed = || Builtin::ToTimestamp.call(args.iter().map(as_text).collect(), timestamptz());
        Ok(Some(match (name, args) {
            ("now", []) => now(),
            ("localtimestamp", []) => now().cast(&TIMESTAMP),
            ("current_date", []) => now().cast(&DataType::Date32),
            ("current_time" | "localtime", []) => now().cast(&TIME),
            ("date" | "to_date", [time]) if is_instant(&time.ty) || is_text(time) => {
                time.clone().cast(&DataType::Date32)
            }
            ("year" | "month" | "day", [time]) => time::extract(&text(name), &stamp(time))?,
            ("date_part", [field, time]) => time::extract(field, &stamp(time))?,
            ("date_diff", [field, from, to]) if args[1..].iter().all(is_stamp) => {
                time::difference(field, &stamp(from), &stamp(to))?
            }
            ("date_trunc", [field, time]) => time::truncate(field, &stamp(time))?,
            ("date_bin", [stride, time, origin @ ..])
                if (is_interval(&stride.ty) || is_untyped(stride))
                    && origin.len() < 2
                    && args[1..].iter().all(is_stamp) =>
            {
                time::bin(
                    &typed_as(&INTERVAL, stride.clone()),
                    &stamp(time),
                    origin.first().map(stamp).as_ref(),
                )?
            }
            ("timezone", [zone, time]) if is_text(zone) && is_stamp(time) => {
                at_time_zone(time, as_text(zone))
            }
            ("to_char", [time, template]) if is_instant(&time.ty) && is_text(template) => Builtin::ToChar
                .call(vec![time.clone().cast(&TIMESTAMP), as_text(template)], DataType::Utf8View),
            ("to_char", [number, template]) if number.ty.is_numeric() && is_text(template) => {
                let number =
                    if number.ty.is_floating() { number.clone().cast(&DOUBLE) } else { as_text(number) };
                Builtin::NumberToChar.call(vec![number, as_text(template)], DataType::Utf8View)
            }
            ("to_date", [_, _]) if args.iter().all(is_text) => parsed().cast(&DataType::Date32),
            ("to_timestamp", [_, _]) if args.iter().all(is_text) => parsed(),
            ("to_timestamp", [seconds]) if seconds.ty.is_numeric() => {
                Number::of(&seconds.clone().binary(Operator::Multiply, Expr::literal(SECOND))?)
                    .typed(&timestamptz())
            }
            // DataFusion's other forms of these have other meanings.
            ("date_part" | "date_trunc" | "date_bin" | "to_char" | "to_date" | "to_timestamp", _) => {
                return Err(no_function(name, args));
            }
            _ => return Ok(None),
        }))
    }
}
