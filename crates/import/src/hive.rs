//! Columns whose values are in the names of folders, as in `sales/year=2024/part-0.parquet`.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringViewArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;

use crate::place::Input;
use crate::{Error, Options, Result};

pub(crate) const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

pub(crate) struct Partition {
    pub(crate) name: String,
    /// One for each file.
    pub(crate) values: ArrayRef,
}

fn decoded(text: &str) -> String {
    // To this parser a plus sign would be a space, and an ampersand a separator.
    let pair = format!("x={}", text.replace('+', "%2B").replace('&', "%26"));
    url::form_urlencoded::parse(pair.as_bytes()).map(|pair| pair.1).collect()
}

fn pairs(file: &Input) -> Vec<(String, Option<String>)> {
    let folders = file.name.rsplit_once('/').map_or("", |parts| parts.0).split('/');
    let pairs = folders.filter_map(|folder| folder.split_once('=')).filter(|pair| !pair.0.is_empty());
    let value = |value| (![NULL_PARTITION, "NULL"].contains(&value)).then(|| decoded(value));
    pairs.map(|pair| (decoded(pair.0), value(pair.1))).collect()
}

/// The first type in which every value is spelt as it was, so that `007` stays text.
fn typed(texts: StringViewArray) -> ArrayRef {
    let exactly = |data_type| {
        let values = cast(&texts, &data_type).ok()?;
        (cast(&values, &DataType::Utf8View).ok()?.to_data() == texts.to_data()).then_some(values)
    };
    let candidates =
        [DataType::Int64, DataType::Date32].into_iter().filter(|_| texts.null_count() < texts.len());
    candidates.filter_map(exactly).next().unwrap_or_else(|| Arc::new(texts.clone()))
}

pub(crate) fn partitions(files: &[Input], options: &Options) -> Result<Vec<Partition>> {
    let mut partitions: Vec<Partition> = Vec::new();
    if options.hive_partitioning != Some(false) {
        let pairs: Vec<_> = files.iter().map(pairs).collect();
        for (name, _) in pairs.iter().flatten() {
            if partitions.iter().any(|known| known.name == *name) {
                continue;
            }
            let mut values = Vec::new();
            for (file, pairs) in files.iter().zip(&pairs) {
                let value = pairs.iter().rfind(|pair| pair.0 == *name).map(|pair| pair.1.as_deref());
                if value.is_none() && !options.union_by_name {
                    let problem = format!(
                        "unlike other files, it is in no folder {name}=...; set the option hive_partitioning \
                         to false to ignore such folders, or union_by_name for a NULL"
                    );
                    return Err(Error::file(file.label(), problem));
                }
                values.push(value.flatten());
            }
            partitions.push(Partition { name: name.clone(), values: typed(values.into()) });
        }
    }
    if options.filename {
        let names = StringViewArray::from_iter_values(files.iter().map(|file| &file.name));
        partitions.push(Partition { name: "filename".to_owned(), values: Arc::new(names) });
    }
    if let Some(target) = &options.target {
        partitions.retain(|partition| basalt_column::find_field(target.fields(), &partition.name).is_some());
    }
    Ok(partitions)
}
