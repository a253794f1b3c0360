//! Terms that carry what each row should give, worked out a row at a time.

use arrow::datatypes::DataType;
use basalt_operators::{Arithmetic, Comparison, Error, Term, type_range};

use crate::{
    case::{Case, assert_same},
    data::{Data, Value},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Overflow,
    DivisionByZero,
    /// Two operands failed in different ways, and either may be reported.
    Either,
}

pub type Outcome = Result<Value, Fault>;

#[derive(Clone)]
pub struct Expr {
    pub term: Term,
    pub expected: Vec<Outcome>,
}

/// An exact result, where `None` is beyond 128 bits.
pub fn within(value: Option<i128>, data_type: &DataType) -> Outcome {
    let (min, max) = type_range(data_type).unwrap();
    value.filter(|value| (min..=max).contains(value)).map(Value::Exact).ok_or(Fault::Overflow)
}

pub fn float(value: f64, data_type: &DataType) -> Value {
    Value::Float(if *data_type == DataType::Float32 { f64::from(value as f32) } else { value })
}

fn both<'a>(a: &'a Outcome, b: &'a Outcome) -> Result<(&'a Value, &'a Value), Fault> {
    match (a, b) {
        (Ok(a), Ok(b)) => Ok((a, b)),
        (Err(a), Err(b)) if a != b => Err(Fault::Either),
        (Err(fault), _) | (_, Err(fault)) => Err(*fault),
    }
}

impl Expr {
    pub fn column(case: &mut Case, data: &Data) -> Expr {
        Expr {
            term: Term::column(&case.column(data)),
            expected: data.values.iter().cloned().map(Ok).collect(),
        }
    }

    pub fn constant(case: &Case, data_type: DataType, value: Value) -> Expr {
        let term = match value {
            Value::Exact(value) => Term::exact(data_type, value),
            Value::Float(value) => Term::float(data_type, value),
            Value::Text(_) => Term::text(&Data { data_type, values: vec![value.clone()] }.array()),
            Value::Null => Term::null(data_type),
        };
        Expr { term, expected: vec![Ok(value); case.rows] }
    }

    /// A function that gives NULL for NULL.
    pub fn map(&self, term: impl FnOnce(Term) -> Term, row: impl Fn(&Value) -> Outcome) -> Expr {
        let strict = |value: Value| if value.is_null() { Ok(value) } else { row(&value) };
        let expected = self.expected.iter().map(|outcome| outcome.clone().and_then(strict)).collect();
        Expr { term: term(self.term.clone()), expected }
    }

    fn zip(&self, other: &Expr, term: Term, row: impl Fn(&Outcome, &Outcome) -> Outcome) -> Expr {
        Expr { term, expected: self.expected.iter().zip(&other.expected).map(|(a, b)| row(a, b)).collect() }
    }

    pub fn arithmetic(&self, op: Arithmetic, other: &Expr, data_type: &DataType) -> Expr {
        let term = self.term.clone().arithmetic(op, other.term.clone(), data_type.clone());
        self.zip(other, term, |a, b| match (op, both(a, b)?) {
            (_, (Value::Null, _) | (_, Value::Null)) => Ok(Value::Null),
            (Arithmetic::Divide | Arithmetic::Remainder, (_, Value::Exact(0) | Value::Float(0.0))) => {
                Err(Fault::DivisionByZero)
            }
            (_, (&Value::Exact(a), &Value::Exact(b))) => {
                let result = match op {
                    Arithmetic::Add => a.checked_add(b),
                    Arithmetic::Subtract => a.checked_sub(b),
                    Arithmetic::Multiply => a.checked_mul(b),
                    Arithmetic::Divide => a.checked_div(b),
                    Arithmetic::Remainder => a.checked_rem(b),
                };
                within(result, data_type)
            }
            (_, (a, b)) => {
                let (a, b) = (a.float().unwrap(), b.float().unwrap());
                let result = match op {
                    Arithmetic::Add => a + b,
                    Arithmetic::Subtract => a - b,
                    Arithmetic::Multiply => a * b,
                    _ => a / b,
                };
                Ok(float(result, data_type))
            }
        })
    }

    pub fn compare(&self, case: &Case, comparison: Comparison, other: &Expr) -> Expr {
        let term = self.term.clone().compare(&case.gpu, comparison, other.term.clone()).unwrap();
        self.zip(other, term, |a, b| {
            let (a, b) = both(a, b)?;
            let holds = match comparison {
                Comparison::NotDistinct => a == b,
                _ if a.is_null() || b.is_null() => return Ok(Value::Null),
                Comparison::Equal => a == b,
                Comparison::NotEqual => a != b,
                Comparison::Less => a < b,
                Comparison::LessOrEqual => a <= b,
                Comparison::Greater => a > b,
                Comparison::GreaterOrEqual => a >= b,
            };
            Ok(Value::truth(Some(holds)))
        })
    }

    /// OR if `decisive` is true, and otherwise AND. A decisive operand hides the other's fault.
    pub fn connect(&self, decisive: bool, other: &Expr) -> Expr {
        let term = if decisive { Term::or } else { Term::and }(self.term.clone(), other.term.clone());
        let decided = Ok(Value::truth(Some(decisive)));
        self.zip(other, term, |a, b| {
            if *a == decided || *b == decided {
                return decided.clone();
            }
            both(a, b).map(|(a, b)| Value::truth((!a.is_null() && !b.is_null()).then_some(!decisive)))
        })
    }

    pub fn is_null(&self) -> Expr {
        let term = self.term.clone().null_test();
        self.zip(self, term, |a, _| Ok(Value::truth(Some(a.clone()?.is_null()))))
    }

    pub fn coalesce(&self, other: &Expr) -> Expr {
        let term = self.term.clone().coalesce(other.term.clone());
        self.zip(other, term, |a, b| if *a == Ok(Value::Null) { b.clone() } else { a.clone() })
    }

    pub fn unless(&self, condition: &Expr, then: &Expr) -> Expr {
        let outcome = |row: usize| match condition.expected[row].clone()? {
            Value::Exact(1) => then.expected[row].clone(),
            _ => self.expected[row].clone(),
        };
        let term = self.term.clone().unless(condition.term.clone(), then.term.clone());
        Expr { term, expected: (0..self.expected.len()).map(outcome).collect() }
    }

    /// This in the rows `taken`, and NULL elsewhere.
    fn only(&self, case: &mut Case, taken: impl Fn(usize) -> bool) -> Expr {
        let taken = Expr::column(case, &Data::booleans((0..case.rows).map(|row| Some(taken(row)))));
        Expr::constant(case, self.term.data_type().clone(), Value::Null).unless(&taken, self)
    }

    /// Checks the value of every row that has one, and the fault of up to `faults` of the others, each alone.
    #[track_caller]
    pub fn check(&self, case: &mut Case, faults: usize, what: impl std::fmt::Debug) {
        let mut failing: Vec<usize> = (0..case.rows).filter(|&row| self.expected[row].is_err()).collect();
        let sound =
            if failing.is_empty() { self.clone() } else { self.only(case, |row| self.expected[row].is_ok()) };
        let column = case.gpu.evaluate(case.rows, sound.term).unwrap();
        assert_eq!(column.data_type(), self.term.data_type());
        // `Value` takes -0.0 for 0.0, but a result keeps its sign.
        let signed = |value: Value| (value.float().is_some_and(|x| x == 0.0 && x.is_sign_negative()), value);
        let actual: Vec<_> = case.values(&column).into_iter().map(signed).collect();
        assert_same(&actual, &Vec::from_iter(sound.expected.into_iter().flatten().map(signed)), &what);

        case.rng.shuffle(&mut failing);
        for row in failing.into_iter().take(faults) {
            let (term, gpu) = (self.only(case, |other| other == row).term, case.another_query());
            let result = gpu.download(&[gpu.evaluate(case.rows, term).unwrap()]);
            match (&self.expected[row], result) {
                (Err(Fault::Overflow | Fault::Either), Err(Error::Overflow)) => {}
                (Err(Fault::DivisionByZero | Fault::Either), Err(Error::DivisionByZero)) => {}
                (expected, result) => panic!("{what:?}: row {row} gave {:?}, not {expected:?}", result.err()),
            }
        }
    }
}
