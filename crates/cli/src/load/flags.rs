//! The options for reading files, as flags of `basalt load`.

use basalt_import::Options;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

const SWITCH: &str = "BOOL";
const NO_HEADER: &str = "no-header";

/// Each flag is the option of the same name: its name, its value and its help.
const FLAGS: [(&str, &str, &str); 27] = [
    ("format", "NAME", "csv, tsv, json, xlsx, parquet, arrow or dat"),
    ("compression", "NAME", "gzip, zstd or none"),
    ("encoding", "NAME", "Such as utf-8, utf-16le, windows-1252 or shift_jis"),
    ("delimiter", "CHAR", "What separates fields: a character, tab or space"),
    ("quote", "CHAR", "What encloses a field, or none"),
    ("escape", "CHAR", "What may precede a quote within quotes, or none"),
    ("skip-spaces", SWITCH, "Spaces after a delimiter are not part of the field"),
    ("comment", "CHAR", "Leave out the lines that start with this"),
    ("skip", "LINES", "Leave out so many lines at the start, and look for no title"),
    ("skip-footer", "LINES", "Leave out so many lines at the end"),
    ("header", SWITCH, "The first row names the columns"),
    ("names", "A,B", "The names of the columns"),
    ("null", "TEXT", "A spelling of NULL; repeat it for more. Then an empty field is one only if given"),
    ("null-padding", SWITCH, "Fill short rows with NULLs"),
    ("keep-empty-rows", SWITCH, "Load rows that have only separators, as NULLs"),
    ("decimal-separator", "CHAR", "A point or a comma"),
    ("thousands", "CHAR", "A comma, point, space or apostrophe, or none"),
    ("dateformat", "PATTERN", "Such as %d/%m/%Y"),
    ("timestampformat", "PATTERN", "Such as '%d/%m/%Y %H.%M'"),
    ("types", "NAME=TYPE,...", "Such as 'zip=VARCHAR,price=DECIMAL(7,2)'"),
    ("all-varchar", SWITCH, "Read every other column as text"),
    ("sheet", "NAME", "The sheet of a workbook"),
    ("rejects", "FILE", "Load the good rows, and keep the others here with their lines and problems"),
    ("union-by-name", SWITCH, "The files of a table may have different columns"),
    ("hive-partitioning", SWITCH, "Folders like year=2024 give columns"),
    ("filename", SWITCH, "Add a column with each row's file"),
    ("binary-as-string", SWITCH, "Read Parquet's unmarked binary columns as text"),
];

pub struct Flags(pub Options);

/// A message about options, with their names as they are typed here.
pub fn respell(message: &str) -> String {
    let Some((before, after)) = message.split_once(" the option") else { return message.to_owned() };
    let mut previous = "option";
    let words = after.split(' ').map(|word| {
        let flag = word.trim_end_matches([',', ';']).replace('_', "-");
        let is_flag = matches!(previous, "option" | "s" | "" | "and" | "or") || previous.ends_with(',');
        previous = word;
        match is_flag && FLAGS.iter().any(|(name, ..)| *name == flag) {
            true => format!("--{}", word.replace('_', "-")),
            false => word.to_owned(),
        }
    });
    format!("{before} the option{}", words.collect::<Vec<_>>().join(" "))
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        let arg = |name| {
            Arg::new(name)
                .long(name)
                .help_heading("Reading files (all else is detected)")
                .conflicts_with("tpcds")
        };
        let flags = FLAGS.map(|(name, value, help)| {
            let flag = arg(name).value_name(value).help(help).action(ArgAction::Append);
            match value {
                SWITCH => flag.num_args(0..=1).require_equals(true).default_missing_value("true"),
                _ => flag.allow_hyphen_values(name == "null"),
            }
        });
        let no_header = arg(NO_HEADER).action(ArgAction::SetTrue).conflicts_with("header");
        command.args(flags).arg(no_header.help("The same as --header=false"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Flags, clap::Error> {
        let mut flags = Flags(Options::default());
        flags.update_from_arg_matches(matches).map(|()| flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        // An append is to leave out the same rows as the load that made the table.
        let implied = [("keep-empty-rows", "false")]
            .into_iter()
            .chain(matches.get_flag(NO_HEADER).then_some(("header", "false")));
        let given = FLAGS.iter().flat_map(|&(name, ..)| {
            matches.get_many::<String>(name).into_iter().flatten().map(move |value| (name, value.as_str()))
        });
        let set = implied.chain(given).try_for_each(|(name, value)| self.0.set(name, value));
        set.map_err(|error| {
            clap::Error::raw(
                ErrorKind::InvalidValue,
                format!("{}\n", error.to_string().replacen("option ", "--", 1)),
            )
        })
    }
}
