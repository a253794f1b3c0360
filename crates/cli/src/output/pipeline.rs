//! Turning batches into text on all cores, and writing it in order.

use std::io;
use std::sync::mpsc;

use arrow::array::RecordBatch;
use basalt_column::BATCH_ROWS;

use super::{Batches, Sink};
use crate::error::{Result, output_error};

/// `spell` adds a batch's text to a buffer, and is told whether the batch is the first.
pub fn write(
    batches: Batches,
    out: &mut Sink,
    spell: impl Fn(&RecordBatch, bool, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> Result<()> {
    let text = |batch: &RecordBatch, is_first| {
        let mut text = Vec::new();
        spell(batch, is_first, &mut text).map(|()| text).map_err(output_error)
    };
    // A small result needs no other thread.
    let mut rows = 0;
    while rows < BATCH_ROWS {
        let Some(batch) = batches.next().transpose()? else { return Ok(()) };
        out.put(&text(&batch, rows == 0)?)?;
        rows += batch.num_rows();
    }

    // The writer is handed each batch's place in the queue before its text exists.
    let (queue, places) =
        mpsc::sync_channel::<mpsc::Receiver<Result<Vec<u8>>>>(2 * rayon::current_num_threads());
    std::thread::scope(|threads| {
        let writer = threads.spawn(move || {
            places.into_iter().map_while(|place| place.recv().ok()).try_for_each(|text| out.put(&text?))
        });
        let read: Result<()> = rayon::in_place_scope(|pool| {
            for batch in batches {
                let (batch, text, (sender, place)) = (batch?, &text, mpsc::channel());
                if queue.send(place).is_err() {
                    break;
                }
                pool.spawn(move |_| _ = sender.send(text(&batch, false)));
            }
            Ok(())
        });
        drop(queue);
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(read)
    })
}
