//! Encoding runs of rows on all cores, and writing them in order.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::thread;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use basalt_column::Batches;

use super::Written;

/// A chunk is held both as it came and as it is encoded, with the encoder's buffers on top.
const COPIES: usize = 3;

/// The most that a chunk may have.
pub(super) struct Size {
    pub rows: usize,
    pub bytes: usize,
}

/// The bytes of an array's own rows. Arrow's measures also count what it shares with other slices.
fn own_bytes(array: &dyn Array) -> usize {
    let within = |values: &dyn Array, offsets: &[i32]| {
        let (first, last) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        offsets.len() * 4 + own_bytes(&values.slice(first, last - first))
    };
    let of_views = |views: &[u128]| views.iter().map(|&view| view as u32 as usize + 4).sum();
    match array.data_type() {
        DataType::Utf8View => of_views(array.as_string_view().views()),
        DataType::BinaryView => of_views(array.as_binary_view().views()),
        DataType::List(_) => within(array.as_list::<i32>().values(), array.as_list::<i32>().value_offsets()),
        DataType::Map(..) => within(array.as_map().entries(), array.as_map().value_offsets()),
        DataType::Struct(_) => array.as_struct().columns().iter().map(|member| own_bytes(member)).sum(),
        _ => array.to_data().get_slice_memory_size().unwrap_or_default(),
    }
}

/// `encode` is given each chunk's number and rows, and `put` what that gives.
pub(super) fn in_order<T: Send>(
    batches: Batches,
    size: Size,
    memory: usize,
    encode: impl Fn(usize, Vec<RecordBatch>) -> Written<T> + Sync,
    mut put: impl FnMut(T) -> Written<()>,
) -> Written<()> {
    let most_bytes = size.bytes.min(memory / COPIES / 2).max(1 << 20);
    let (encode, cores) = (&encode, rayon::current_num_threads());
    // Threads of its own, since the caller may be one of rayon's, and waits for these.
    thread::scope(|threads| {
        let mut queue = VecDeque::<(thread::ScopedJoinHandle<Written<T>>, usize)>::new();
        let (mut chunk, mut rows, mut bytes, mut number) = (Vec::new(), 0, 0, 0);
        let mut finish = |queue: &mut VecDeque<(thread::ScopedJoinHandle<Written<T>>, usize)>,
                          room: usize| {
            while queue.len() > cores || queue.iter().map(|item| item.1 * COPIES).sum::<usize>() > room {
                let Some((thread, _)) = queue.pop_front() else { break };
                put(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?)?;
            }
            Written::Ok(())
        };
        for batch in batches {
            let mut batch = batch?;
            let batch_bytes: usize = batch.columns().iter().map(|column| own_bytes(column)).sum();
            let row_bytes = batch_bytes / batch.num_rows().max(1) + 1;
            while batch.num_rows() > 0 {
                let taken =
                    batch.num_rows().min(size.rows - rows).min((most_bytes - bytes).div_ceil(row_bytes));
                chunk.push(batch.slice(0, taken));
                batch = batch.slice(taken, batch.num_rows() - taken);
                (rows, bytes) = (rows + taken, bytes + taken * row_bytes);
                if rows == size.rows || bytes >= most_bytes {
                    let full = std::mem::take(&mut chunk);
                    let thread =
                        thread::Builder::new().spawn_scoped(threads, move || encode(number, full))?;
                    queue.push_back((thread, bytes));
                    (rows, bytes, number) = (0, 0, number + 1);
                    finish(&mut queue, memory)?;
                }
            }
        }
        let last = (rows > 0).then(|| encode(number, chunk)).transpose()?;
        finish(&mut queue, 0)?;
        last.map_or(Ok(()), put)
    })
}
