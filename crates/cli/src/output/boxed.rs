//! A table for a person at a terminal: framed, with its types, and cut down to fit.
//!
//! Whatever is left out is marked. Only the rows that are shown are kept.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema};
use basalt_engine::column_type_name;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::cells::for_each_row;
use super::table::Style;
use super::{Batches, Sink};
use crate::console::{Paint, counted};
use crate::error::{Result, output_error};

/// Text is cut down to this width before any column is left out.
const LEAST_TEXT_WIDTH: usize = 16;
/// What a column takes besides its values: a line, and a space on each side.
const FRAME_WIDTH: usize = 3;
const CUT: &str = "…";

#[derive(Clone, Copy)]
pub struct Screen {
    pub columns: usize,
    /// Of a longer result, the first and the last rows are shown.
    pub max_rows: usize,
    pub has_colour: bool,
}

struct Column {
    name: String,
    type_name: String,
    /// `None` is NULL.
    values: Vec<Option<String>>,
    is_numeric: bool,
    /// The width that shows everything.
    full: usize,
    /// The width below which it is better left out. Part of a number or a date would mislead.
    least: usize,
}

impl Column {
    fn new(field: &Field, values: Vec<Option<String>>) -> Column {
        let escaped = |text: &str| Style::Plain.escape(text).into_owned();
        let (name, type_name) =
            (escaped(field.name()), escaped(&column_type_name(field).to_ascii_lowercase()));
        let widest = values.iter().map(|value| value.as_deref().unwrap_or("NULL").width()).max().unwrap_or(0);
        let full = widest.max(name.width()).max(type_name.width());
        let whole = if field.data_type().is_primitive() { widest } else { 0 };
        let least = full.min(LEAST_TEXT_WIDTH).max(whole);
        Column { name, type_name, values, is_numeric: field.data_type().is_numeric(), full, least }
    }

    /// Stands for the columns that are left out.
    fn gap(rows: usize) -> Column {
        let values = vec![Some(CUT.into()); rows];
        Column { name: CUT.into(), type_name: String::new(), values, is_numeric: false, full: 1, least: 1 }
    }
}

pub fn write(screen: Screen, schema: &Schema, batches: Batches, out: &mut Sink) -> Result<()> {
    let first_rows = screen.max_rows.div_ceil(2);
    let (kept, rows) = ends(batches, first_rows, screen.max_rows - first_rows)?;
    let mut values = vec![Vec::new(); schema.fields().len()];
    for_each_row(&kept, |row| {
        for (values, cell) in values.iter_mut().zip(row) {
            values.push(cell.text().map(|text| Style::Plain.escape(text).into_owned()));
        }
        Ok(())
    })
    .map_err(output_error)?;
    let shown_rows = rows.min(screen.max_rows);
    let mut columns: Vec<Column> =
        schema.fields().iter().zip(values).map(|(field, values)| Column::new(field, values)).collect();
    let shown_columns = leave_out(&mut columns, screen.columns);

    let mut frame = Frame { widths: widths(&columns, screen.columns), columns, screen, text: String::new() };
    frame.rule(['┌', '┬', '┐']);
    frame.row(|column| (&column.name, Paint::BOLD));
    frame.row(|column| (&column.type_name, Paint::DIM));
    if rows > 0 {
        frame.rule(['├', '┼', '┤']);
    }
    for row in 0..shown_rows {
        frame.row(|column| {
            column.values[row].as_ref().map_or(("NULL", Paint::DIM), |value| (value, Paint::PLAIN))
        });
        if row + 1 == first_rows && shown_rows < rows {
            frame.row(|_| ("⋮", Paint::DIM));
        }
    }
    frame.rule(['└', '┴', '┘']);
    frame.remark(shown_rows, rows, "row", ".maxrows shows more");
    frame.remark(shown_columns, schema.fields().len(), "column", ".mode line shows all");
    out.put_styled(frame.text.as_bytes())
}

/// The `first` and the `last` rows, and the number of all.
fn ends(batches: Batches, first: usize, last: usize) -> Result<(Vec<RecordBatch>, usize)> {
    let (mut head, mut tail) = (Vec::new(), VecDeque::<RecordBatch>::new());
    let (mut rows, mut tail_rows) = (0, 0);
    for batch in batches {
        let batch = batch?;
        let leading = first.saturating_sub(rows).min(batch.num_rows());
        rows += batch.num_rows();
        if leading > 0 {
            head.push(batch.slice(0, leading));
        }
        tail_rows += batch.num_rows() - leading;
        tail.push_back(batch.slice(leading, batch.num_rows() - leading));
        while tail_rows > last
            && let Some(oldest) = tail.pop_front()
        {
            let dropped = oldest.num_rows().min(tail_rows - last);
            tail_rows -= dropped;
            if dropped < oldest.num_rows() {
                tail.push_front(oldest.slice(dropped, oldest.num_rows() - dropped));
            }
        }
    }
    head.extend(tail);
    Ok((head, rows))
}

/// Replaces the middle columns by a gap if they cannot all fit, and says how many of them remain.
fn leave_out(columns: &mut Vec<Column>, room: usize) -> usize {
    let need = |column: &Column| column.least + FRAME_WIDTH;
    let count = columns.len();
    if count == 1 || columns.iter().map(need).sum::<usize>() < room {
        return count;
    }
    let gap = Column::gap(columns[0].values.len());
    let (mut left, mut right, mut used) = (1, 0, need(&columns[0]) + need(&gap));
    while left + right < count {
        let mut sides = [(true, left), (false, count - 1 - right)];
        sides.rotate_left(usize::from(right < left));
        let Some((is_left, next)) = sides.into_iter().find(|side| used + need(&columns[side.1]) < room)
        else {
            break;
        };
        used += need(&columns[next]);
        if is_left { left += 1 } else { right += 1 }
    }
    columns.splice(left..count - right, [gap]);
    left + right
}

/// Cuts the widest columns first.
fn widths(columns: &[Column], room: usize) -> Vec<usize> {
    let room = room.saturating_sub(FRAME_WIDTH * columns.len() + 1);
    let capped = |cap: usize| columns.iter().map(move |column| cap.clamp(column.least, column.full));
    match (0..=room).rev().find(|&cap| capped(cap).sum::<usize>() <= room) {
        Some(cap) => capped(cap).collect(),
        // Not even the first column fits. Any other is the gap.
        None => capped(0).map(|width| width.min(room.saturating_sub(columns.len() - 1)).max(1)).collect(),
    }
}

/// As much of `text` as fits, without splitting what a terminal draws as one character.
fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = CUT.width();
    let fits = |character: &&str| {
        used += character.width();
        used <= width
    };
    text.graphemes(true).take_while(fits).chain([CUT]).collect()
}

struct Frame {
    columns: Vec<Column>,
    widths: Vec<usize>,
    screen: Screen,
    text: String,
}

impl Frame {
    fn push_line(&mut self, line: &str) {
        self.text += &Paint::DIM.on(line, self.screen.has_colour);
        self.text.push('\n');
    }

    fn rule(&mut self, [left, middle, right]: [char; 3]) {
        let pieces: Vec<String> = self.widths.iter().map(|width| "─".repeat(width + 2)).collect();
        self.push_line(&format!("{left}{}{right}", pieces.join(&middle.to_string())));
    }

    fn row(&mut self, cell: impl Fn(&Column) -> (&str, Paint)) {
        let border = Paint::DIM.on("│", self.screen.has_colour);
        for (column, &width) in self.columns.iter().zip(&self.widths) {
            let (value, paint) = cell(column);
            let value = cut(value, width);
            let padding = " ".repeat(width.saturating_sub(value.width()));
            let value = paint.on(&value, self.screen.has_colour);
            let (left, right) = if column.is_numeric { (&*padding, "") } else { ("", &*padding) };
            self.text += &format!("{border} {left}{value}{right} ");
        }
        self.push_line("│");
    }

    fn remark(&mut self, shown: usize, all: usize, noun: &str, advice: &str) {
        if shown < all {
            self.push_line(&format!("{shown} of {} shown; {advice}", counted(all as u64, noun)));
        }
    }
}
