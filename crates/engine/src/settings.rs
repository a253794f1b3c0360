//! `SET`, `SHOW` and `RESET`.

use datafusion::sql::sqlparser::ast::{self, Ident, Reset};

use crate::{
    Boundary, Error, Outcome, Result, Session,
    describe::{listing, texts},
    options::parse_timeout,
    parse_size,
};

const DEFAULT: &str = "default";

struct Setting {
    name: &'static str,
    /// What `set` would take to give the present value.
    get: fn(&Session) -> String,
    /// Takes lower case, and [`DEFAULT`].
    set: fn(&mut Session, &str) -> Result<()>,
}

const SETTINGS: [Setting; 5] = [
    Setting {
        name: "basalt.aggregate_locks",
        get: |session| if session.aggregate_locks { "on" } else { "off" }.into(),
        set: |session, value| {
            session.aggregate_locks = match value {
                "true" | "on" => true,
                "false" | "off" | DEFAULT => false,
                _ => return Err(Error::new(format!("basalt.aggregate_locks is on or off, not '{value}'"))),
            };
            Ok(())
        },
    },
    Setting {
        name: "basalt.boundary",
        get: |session| format!("{:?}", session.boundary).to_ascii_lowercase(),
        set: |session, value| {
            session.boundary =
                if value == DEFAULT { Boundary::default() } else { value.parse().map_err(Error::new)? };
            Ok(())
        },
    },
    Setting {
        name: "basalt.device",
        get: |session| session.device.to_string(),
        set: |session, value| {
            session.device = if value == DEFAULT { session.database.device() } else { value.parse()? };
            Ok(())
        },
    },
    Setting {
        name: "basalt.gpu_memory",
        get: |session| session.database.gpu_memory().map_or(DEFAULT.into(), |bytes| bytes.to_string()),
        set: |session, value| {
            session.user.check_is_administrator("set basalt.gpu_memory, which all sessions share")?;
            session.database.limit_gpu_memory((value != DEFAULT).then(|| parse_size(value)).transpose()?);
            Ok(())
        },
    },
    Setting {
        name: "statement_timeout",
        get: |session| match session.timeout.map(|time| time.as_micros()) {
            Some(micros) => {
                let units = [("min", 60_000_000), ("s", 1_000_000), ("ms", 1000)];
                let (unit, size) = units.into_iter().find(|unit| micros % unit.1 == 0).unwrap_or(("us", 1));
                format!("{}{unit}", micros / size)
            }
            None => "0".into(),
        },
        set: |session, value| {
            session.timeout =
                if value == DEFAULT { session.database.statement_timeout() } else { parse_timeout(value)? };
            Ok(())
        },
    },
];

fn named(name: &str) -> Result<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let known = SETTINGS.map(|setting| setting.name).join(", ");
        Error::new(format!("there is no setting {name}; the settings are {known}"))
    })
}

impl Session {
    pub(crate) fn set(&mut self, name: &str, values: &[ast::Expr]) -> Result<Outcome> {
        let [value] = values else { return Err(Error::new(format!("{name} takes one value"))) };
        (named(name)?.set)(self, &value.to_string().trim_matches(['\'', '"']).to_ascii_lowercase())?;
        Ok(Outcome::default())
    }

    pub(crate) fn reset(&mut self, what: &Reset) -> Result<Outcome> {
        match what {
            Reset::ConfigurationParameter(name) => (named(&name.to_string())?.set)(self, DEFAULT)?,
            // The GPUs' memory is the database's, which other sessions share.
            Reset::ALL => (SETTINGS.iter().filter(|setting| setting.name != "basalt.gpu_memory"))
                .try_for_each(|setting| (setting.set)(self, DEFAULT))?,
        }
        Ok(Outcome::default())
    }

    pub(crate) fn show(&self, words: &[Ident]) -> Result<Outcome> {
        let name = words.iter().map(|word| word.value.as_str()).collect::<Vec<_>>().join(".");
        if name.eq_ignore_ascii_case("all") {
            return listing([
                ("name", texts(SETTINGS.iter().map(|setting| setting.name.into()))),
                ("setting", texts(SETTINGS.iter().map(|setting| (setting.get)(self)))),
            ]);
        }
        let setting = named(&name)?;
        listing([(setting.name, texts([(setting.get)(self)].into_iter()))])
    }
}
