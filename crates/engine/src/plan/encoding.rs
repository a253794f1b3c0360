//! Plans as bytes, for a cluster's workers. These are the forms of what a plan borrows from other crates.
//!
//! The bytes are good only for the same build of Basalt. Tables and rows have none, and travel beside a plan.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::ScalarValue,
    logical_expr::{self, AggregateUDF, ScalarUDF, WindowFrame, WindowUDF, expr::NullTreatment},
};
use datafusion_proto::protobuf;
use prost::Message;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::{Arithmetic, Call, Comparison, Id};
use crate::{
    Boundary,
    cpu::{Builtin, STATE},
    text::Matches,
};

type Result<T, E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// What travels as something else.
pub(crate) trait HasForm: Sized {
    type Form: Serialize + de::DeserializeOwned;

    fn form(&self) -> Result<Self::Form>;

    fn of_form(form: Self::Form) -> Result<Self>;
}

pub(crate) mod by_form {
    use super::*;

    pub fn serialize<T: HasForm, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
        value.form().map_err(ser::Error::custom)?.serialize(to)
    }

    pub fn deserialize<'de, T: HasForm, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
        T::of_form(Deserialize::deserialize(from)?).map_err(de::Error::custom)
    }
}

pub(crate) mod never {
    use super::*;

    const REFUSAL: &str = "a source of rows cannot be sent as part of a plan";

    pub fn serialize<T, S: Serializer>(_: &T, _: S) -> Result<S::Ok, S::Error> {
        Err(ser::Error::custom(REFUSAL))
    }

    pub fn deserialize<'de, T, D: Deserializer<'de>>(_: D) -> Result<T, D::Error> {
        Err(de::Error::custom(REFUSAL))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Comparison")]
pub(crate) enum ComparisonForm {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    NotDistinct,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Arithmetic")]
pub(crate) enum ArithmeticForm {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// These have forms in DataFusion's own protocol.
macro_rules! by_protobuf {
    ($own:ty, $message:ty) => {
        impl HasForm for $own {
            type Form = Vec<u8>;

            fn form(&self) -> Result<Vec<u8>> {
                Ok(<$message>::try_from(self)?.encode_to_vec())
            }

            fn of_form(bytes: Vec<u8>) -> Result<Self> {
                Ok(Self::try_from(&<$message>::decode(&bytes[..])?)?)
            }
        }
    };
}

by_protobuf!(DataType, protobuf::ArrowType);
by_protobuf!(ScalarValue, protobuf::ScalarValue);

impl HasForm for Vec<(Id, Call, WindowFrame)> {
    type Form = Vec<(Id, Call, Vec<u8>)>;

    fn form(&self) -> Result<Self::Form> {
        let form = |(id, call, frame): &(Id, Call, WindowFrame)| {
            Ok((*id, call.clone(), protobuf::WindowFrame::try_from(frame)?.encode_to_vec()))
        };
        self.iter().map(form).collect()
    }

    fn of_form(calls: Self::Form) -> Result<Self> {
        let call = |(id, call, frame): (Id, Call, Vec<u8>)| {
            Ok((id, call, WindowFrame::try_from(protobuf::WindowFrame::decode(&frame[..])?)?))
        };
        calls.into_iter().map(call).collect()
    }
}

impl HasForm for Option<NullTreatment> {
    type Form = Option<bool>;

    fn form(&self) -> Result<Option<bool>> {
        Ok(self.map(|nulls| nulls == NullTreatment::IgnoreNulls))
    }

    fn of_form(ignores: Option<bool>) -> Result<Self> {
        Ok(ignores.map(|it| if it { NullTreatment::IgnoreNulls } else { NullTreatment::RespectNulls }))
    }
}

impl HasForm for logical_expr::Operator {
    type Form = String;

    fn form(&self) -> Result<String> {
        let name = format!("{self:?}");
        Self::of_form(name.clone()).map(|_| name)
    }

    fn of_form(name: String) -> Result<Self> {
        Self::from_proto_name(&name).ok_or_else(|| format!("workers lack the operator {name}").into())
    }
}

type Registry<F> = std::collections::HashMap<String, Arc<F>>;

fn registered<F>(registry: &Registry<F>, name: &str) -> Result<Arc<F>> {
    registry.get(name).cloned().ok_or_else(|| format!("workers lack the function {name}").into())
}

/// `name`, if that is enough for a worker to find this very function.
fn name_in<F: PartialEq>(registry: &Registry<F>, name: &str, function: &Arc<F>) -> Result<String> {
    match registered(registry, name)? == *function {
        true => Ok(name.into()),
        false => Err(format!("workers lack this form of the function {name}").into()),
    }
}

macro_rules! by_name {
    ($function:ty, $registry:ident) => {
        impl HasForm for Arc<$function> {
            type Form = String;

            fn form(&self) -> Result<String> {
                name_in(STATE.$registry(), self.name(), self)
            }

            fn of_form(name: String) -> Result<Self> {
                registered(STATE.$registry(), &name)
            }
        }
    };
}

by_name!(AggregateUDF, aggregate_functions);
by_name!(WindowUDF, window_functions);

#[derive(Serialize, Deserialize)]
pub(crate) enum FunctionForm {
    Registered(String),
    Builtin(Builtin, #[serde(with = "by_form")] DataType),
    Matches { name: String, boundary: String },
}

impl HasForm for Arc<ScalarUDF> {
    type Form = FunctionForm;

    fn form(&self) -> Result<FunctionForm> {
        Ok(if let Some((builtin, ty)) = Builtin::of_udf(self) {
            FunctionForm::Builtin(builtin, ty)
        } else if let Some(Matches { boundary, .. }) = Matches::of_udf(self) {
            let boundary = format!("{boundary:?}").to_ascii_lowercase();
            FunctionForm::Matches { name: self.name().into(), boundary }
        } else {
            FunctionForm::Registered(name_in(STATE.scalar_functions(), self.name(), self)?)
        })
    }

    fn of_form(form: FunctionForm) -> Result<Self> {
        match form {
            FunctionForm::Registered(name) => registered(STATE.scalar_functions(), &name),
            FunctionForm::Builtin(builtin, ty) => Ok(builtin.udf(&ty)),
            FunctionForm::Matches { name, boundary } => {
                Ok(Matches::named(&name, boundary.parse::<Boundary>()?).ok_or("there is no such search")?)
            }
        }
    }
}
