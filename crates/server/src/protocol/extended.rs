//! Extended queries: prepared statements, and the portals that give them values.

use std::sync::Arc;

use basalt_engine::{
    Prepared, Session, Value,
    arrow::datatypes::{DataType, Field, SchemaRef},
    postgres::type_of,
    sqlstate,
};
use pgwire::messages::{
    data::{NoData, ParameterDescription},
    extendedquery::{
        Bind, BindComplete, Close, CloseComplete, Describe, Execute, Parse, ParseComplete, PortalSuspended,
    },
    response::EmptyQueryResponse,
};

use super::{
    backend::Backend,
    command::Command,
    cursor::Cursor,
    execute::{Place, Reply, Rows},
    fault::{Fault, Result},
    values::{self, Formats, Parameter},
    words::Sql,
};

const MOST_STATEMENTS: usize = 100_000;
/// Each may hold some megabytes of rows.
const MOST_PORTALS: usize = 1000;

pub(super) struct Statement {
    pub command: Command,
    pub prepared: Option<Prepared>,
    /// The OID of each parameter, and whether the client gave it.
    parameters: Vec<(u32, bool)>,
}

impl Statement {
    /// `oids` are the client's names for `types`, if it gave any.
    pub fn new(
        session: &mut Session,
        command: Command,
        types: &[Option<DataType>],
        oids: &[u32],
    ) -> Result<Self> {
        let prepare = |sql: &Sql| session.prepare_typed(&sql.text, types).map_err(|error| sql.fault(error));
        let prepared = command.to_prepare().map(prepare).transpose()?;
        let parameter = |(index, ty): (usize, &DataType)| match oids.get(index) {
            Some(&oid) if types[index].is_some() => (oid, true),
            _ => (type_of(&Field::new("", ty.clone(), true)).0, false),
        };
        let parameters = prepared.iter().flat_map(Prepared::parameters).enumerate().map(parameter).collect();
        Ok(Self { command, prepared, parameters })
    }

    /// A `numeric` has no fixed digits, as our decimals do. So the statement is prepared again for those of the
    /// values, provided that its result is still of the types that the client was told.
    fn fitted(&self, session: &mut Session, values: &[Parameter]) -> Result<Option<Prepared>> {
        let (Some(prepared), Some(sql)) = (&self.prepared, self.command.to_prepare()) else {
            return Ok(None);
        };
        let own = |((ty, &(_, is_given)), value): ((&DataType, &(u32, bool)), &Parameter)| {
            let exact = value.exact_type(ty).filter(|exact| is_given || !holds(ty, exact));
            Some(exact.unwrap_or_else(|| ty.clone()))
        };
        let types = Vec::from_iter(prepared.parameters().iter().zip(&self.parameters).zip(values).map(own));
        if types.iter().flatten().eq(prepared.parameters()) {
            return Ok(Some(prepared.clone()));
        }
        let fitted = session.prepare_typed(&sql.text, &types).map_err(|error| sql.fault(error))?;
        let told = |prepared: &Prepared| {
            let fields = prepared.schema().into_iter().flat_map(|schema| schema.fields());
            Vec::from_iter(fields.map(|field| (field.name().clone(), type_of(field).0)))
        };
        Ok(Some(if told(&fitted) == told(prepared) { fitted } else { prepared.clone() }))
    }
}

/// Whether a decimal has room for every value of another.
fn holds(wide: &DataType, narrow: &DataType) -> bool {
    let digits = |ty: &DataType| match *ty {
        DataType::Decimal128(all, scale) | DataType::Decimal256(all, scale) => {
            Some((i16::from(all) - i16::from(scale), scale))
        }
        _ => None,
    };
    digits(wide).zip(digits(narrow)).is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1)
}

pub(super) struct Portal {
    pub stage: Stage,
    pub formats: Formats,
    pub life: Life,
    /// How many of the present savepoints are older.
    pub depth: usize,
}

pub(super) enum Stage {
    Bound { statement: Arc<Statement>, prepared: Option<Prepared>, values: Vec<Value> },
    Started(Reply),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Life {
    Transaction,
    /// A cursor WITH HOLD, whose transaction may yet be rolled back.
    AfterCommit,
    Session,
}

impl Portal {
    pub fn cursor(&mut self) -> Option<&mut Cursor> {
        if let Stage::Started(Reply { rows: Rows::Own(cursor), .. }) = &mut self.stage {
            Some(cursor)
        } else {
            None
        }
    }
}

fn violation(message: String) -> Fault {
    Fault::new(sqlstate::PROTOCOL_VIOLATION, message)
}

fn check_room(count: usize, most: usize, what: &str) -> Result<()> {
    let message = || format!("a connection can have at most {most} {what}: close some");
    if count < most { Ok(()) } else { Err(Fault::new(sqlstate::LIMIT_EXCEEDED, message())) }
}

impl Backend {
    pub fn statement(&self, name: &str) -> Result<Arc<Statement>> {
        self.statements.get(name).cloned().ok_or_else(|| {
            Fault::new(sqlstate::UNDEFINED_STATEMENT, format!("prepared statement \"{name}\" does not exist"))
        })
    }

    pub fn check_room_for_statement(&self, name: &str) -> Result<()> {
        if self.statements.contains_key(name) {
            let message = format!("prepared statement \"{name}\" already exists");
            return Err(Fault::new(sqlstate::DUPLICATE_STATEMENT, message));
        }
        check_room(
            self.statements.len(),
            MOST_STATEMENTS + usize::from(name.is_empty()),
            "prepared statements",
        )
    }

    pub fn check_room_for_portal(&self, name: &str) -> Result<()> {
        if self.portals.contains_key(name) {
            return Err(Fault::new(sqlstate::DUPLICATE_CURSOR, format!("cursor \"{name}\" already exists")));
        }
        check_room(self.portals.len(), MOST_PORTALS + usize::from(name.is_empty()), "cursors and portals")
    }

    pub fn parse(&mut self, message: Parse) -> Result<()> {
        let name = message.name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        }
        self.link.check()?;
        let mut texts = Sql::split(&message.query);
        if texts.len() > 1 {
            let message = format!("a prepared statement is one statement, but there are {}", texts.len());
            return Err(Fault::new(sqlstate::SYNTAX_ERROR, message));
        }
        let command = texts.pop().map_or(Ok(Command::Empty), Command::parse)?;
        self.check_usable(command.ends_failure())?;
        self.check_room_for_statement(&name)?;
        let types =
            message.type_oids.iter().map(|&oid| values::declared_type(oid)).collect::<Result<Vec<_>>>()?;
        let statement = Statement::new(&mut self.session, command, &types, &message.type_oids)?;
        self.statements.insert(name, Arc::new(statement));
        self.outbox.send(ParseComplete::new())
    }

    pub fn bind(&mut self, message: Bind) -> Result<()> {
        let name = message.portal_name.unwrap_or_default();
        if name.is_empty() {
            self.portals.remove("");
        }
        let statement = self.statement(&message.statement_name.unwrap_or_default())?;
        self.check_usable(statement.command.ends_failure())?;
        self.check_room_for_portal(&name)?;
        let (given, wanted) = (message.parameters.len(), statement.parameters.len());
        if given != wanted {
            return Err(violation(format!("the statement has {wanted} parameters, but was given {given}")));
        }
        let formats = Formats::new(message.parameter_format_codes, given, "parameters")?;
        let read = |(index, bytes): (usize, &Option<bytes::Bytes>)| {
            Parameter::read(statement.parameters[index].0, bytes.as_deref(), formats.is_binary(index))
                .map_err(|fault| fault.about(format!("parameter ${}", index + 1)))
        };
        let parameters = message.parameters.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
        let prepared = statement.fitted(&mut self.session, &parameters)?;
        let values = parameters.iter().map(Parameter::value).collect::<Result<_>>()?;

        let formats = match self.schema_of_command(&statement.command, prepared.as_ref()) {
            Some(schema) => {
                Formats::new(message.result_column_format_codes, schema.fields().len(), "columns")?
            }
            None => Formats::all(message.result_column_format_codes == [1]),
        };
        let stage = Stage::Bound { statement, prepared, values };
        let depth = self.session.savepoints();
        self.portals.insert(name, Portal { stage, formats, life: Life::Transaction, depth });
        self.outbox.send(BindComplete::new())
    }

    fn schema_of_command(&mut self, command: &Command, prepared: Option<&Prepared>) -> Option<SchemaRef> {
        match command {
            Command::Engine(..) => prepared?.schema().cloned(),
            Command::Fetch { name, is_move: false, .. } => self.schema_of_cursor(name),
            Command::Execute { name, .. } => self.statements.get(name)?.prepared.as_ref()?.schema().cloned(),
            _ => None,
        }
    }

    pub fn describe(&mut self, message: Describe) -> Result<()> {
        let name = message.name.unwrap_or_default();
        let (schema, formats) = match message.target_type {
            b'S' => {
                let statement = self.statement(&name)?;
                let oids = statement.parameters.iter().map(|parameter| parameter.0).collect();
                self.outbox.send(ParameterDescription::new(oids))?;
                (self.schema_of_command(&statement.command, statement.prepared.as_ref()), Formats::all(false))
            }
            b'P' => {
                let portal = self.take_portal(&name)?;
                let schema = match &portal.stage {
                    Stage::Bound { statement, prepared, .. } => {
                        self.schema_of_command(&statement.command, prepared.as_ref())
                    }
                    Stage::Started(reply) => self.schema_of_reply(reply),
                };
                let formats = portal.formats.clone();
                self.portals.insert(name, portal);
                (schema, formats)
            }
            other => return Err(violation(format!("there is nothing of kind {other} to describe"))),
        };
        match schema {
            Some(schema) => self.outbox.describe(&schema, &formats),
            None => self.outbox.send(NoData::new()),
        }
    }

    pub fn execute(&mut self, message: Execute) -> Result<()> {
        let name = message.name.unwrap_or_default();
        // It stays out if it fails.
        let portal = self.take_portal(&name)?;
        let mut reply = match portal.stage {
            Stage::Bound { ref statement, .. } if matches!(statement.command, Command::Empty) => {
                self.portals.insert(name, portal);
                return self.outbox.send(EmptyQueryResponse::new());
            }
            Stage::Bound { statement, prepared, values } => {
                let bound = prepared.as_ref().map(|prepared| (prepared, &values[..]));
                self.start(&statement.command, bound, Place::Unknown)?
            }
            Stage::Started(Reply { rows: Rows::None, .. }) => {
                return Err(Fault::new(sqlstate::WRONG_STATE, format!("portal \"{name}\" has already run")));
            }
            Stage::Started(reply) => self.check_usable(false).map(|()| reply)?,
        };
        let most = u64::try_from(message.max_rows).ok().filter(|&most| most > 0).unwrap_or(u64::MAX);
        let sent = self.send_rows(&mut reply, &portal.formats, most)?;
        if sent == most {
            self.outbox.send(PortalSuspended::new())?;
        } else {
            self.complete(&reply, sent)?;
        }
        self.portals.entry(name).or_insert(Portal { stage: Stage::Started(reply), ..portal });
        Ok(())
    }

    pub fn close(&mut self, message: Close) -> Result<()> {
        let name = message.name.unwrap_or_default();
        match message.target_type {
            b'S' => _ = self.statements.remove(&name),
            b'P' => _ = self.portals.remove(&name),
            other => return Err(violation(format!("there is nothing of kind {other} to close"))),
        }
        self.outbox.send(CloseComplete::new())
    }
}
