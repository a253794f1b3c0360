use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int8Type;
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};

use super::*;

fn batch(words: [&str; 2]) -> RecordBatch {
    let lists = [Some(vec![Some(1), None]), None];
    let columns: [(&str, ArrayRef); 3] = [
        ("word", Arc::new(DictionaryArray::<Int8Type>::from_iter(words))),
        ("list", Arc::new(LargeListArray::from_iter_primitive::<Int8Type, _, _>(lists))),
        ("at", Arc::new(TimestampSecondArray::from(vec![0, 86_400]))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn file(codec: Option<CompressionType>) -> Vec<u8> {
    let (batch, options) = (batch(["a", "b"]), IpcWriteOptions::default().try_with_compression(codec));
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &batch.schema(), options.unwrap()).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn a_file_is_known_by_its_bytes_and_may_be_compressed() {
    for codec in [None, Some(CompressionType::ZSTD), Some(CompressionType::LZ4_FRAME)] {
        let rows = lines(&read_file("t.bin", file(codec)).unwrap(), "-");
        assert_eq!(rows, ["a|[1, -]|1970-01-01T00:00:00", "b|-|1970-01-02T00:00:00"]);
    }
}

#[test]
fn a_stream_may_replace_its_dictionaries() {
    let mut writer = StreamWriter::try_new(Vec::new(), &batch(["", ""]).schema()).unwrap();
    [["a", "b"], ["c", "a"]].into_iter().for_each(|words| writer.write(&batch(words)).unwrap());
    let stream = writer.into_inner().unwrap();
    assert_eq!(lines(&read_file("t", &stream).unwrap().project(&[0]).unwrap(), ""), ["a", "b", "c", "a"]);
    assert_fails(read_file("t", &stream[..stream.len() - 20]), "cut short");
    assert_fails(read_file("t", stream.repeat(2)), "more follows the end");
}

#[test]
fn a_damaged_file_is_named() {
    let whole = file(Some(CompressionType::ZSTD));
    let mut refused = 0;
    for at in 0..whole.len() {
        let mut altered = whole.clone();
        altered[at] ^= 0x55;
        if let Err(message) = read_file("t.arrow", altered) {
            assert!(message.contains("t.arrow"), "{message}");
            refused += 1;
        }
    }
    assert!(refused > 200, "{refused}");
}
