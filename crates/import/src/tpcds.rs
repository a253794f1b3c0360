//! TPC-DS data, generated in parallel. The rows and their order are those of `tpcgen-cli` with its defaults.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use basalt_column::{BATCH_ROWS, Batches, Source, SourceError, part_rows};
use tpcdsgen::config::{Session, SessionBuilder, Table};

use crate::{Error, NamedSource, Result};

const MIN_SCALE: f64 = 0.001;
/// The largest that the standard defines.
const MAX_SCALE: f64 = 100_000.0;

/// The 24 tables at `scale`, in order of name. Nothing is generated until a part is read.
pub fn tables(scale: f64) -> Result<Vec<NamedSource>> {
    let session = SessionBuilder::new().with_scale_factor(scale).build().ok();
    let session = session.filter(|_| (MIN_SCALE..=MAX_SCALE).contains(&scale));
    let session = session.ok_or(Error::Scale { scale, min: MIN_SCALE, max: MAX_SCALE })?;
    let tables = Table::values().iter().filter(|&&table| table != Table::DbgenVersion);
    Ok(tables
        .map(|&table| (table.get_name().to_owned(), Box::new(Generated::new(table, &session)) as _))
        .collect())
}

type Generator = Box<dyn Iterator<Item = std::result::Result<RecordBatch, ArrowError>>>;

macro_rules! generators {
    ($($table:ident => $generator:ident,)*) => {
        pub(crate) fn schema(table: Table) -> SchemaRef {
            match table {
                $(Table::$table => tpcdsgen_arrow::$generator::schema_ref(),)*
            }
        }

        /// The rows that come from the source rows `first..=last`, counted from 1.
        fn generator(table: Table, session: Session, first: u64, last: u64) -> Generator {
            match table {
                $(Table::$table => Box::new(
                    tpcdsgen_arrow::$generator::new(session)
                        .with_source_row_range(first, last)
                        .with_batch_size(BATCH_ROWS),
                ),)*
            }
        }
    };
}

generators! {
    CallCenter => CallCenterArrow,
    CatalogPage => CatalogPageArrow,
    CatalogReturns => CatalogReturnsArrow,
    CatalogSales => CatalogSalesArrow,
    Customer => CustomerArrow,
    CustomerAddress => CustomerAddressArrow,
    CustomerDemographics => CustomerDemographicsArrow,
    DateDim => DateDimArrow,
    DbgenVersion => DbgenVersionArrow,
    HouseholdDemographics => HouseholdDemographicsArrow,
    IncomeBand => IncomeBandArrow,
    Inventory => InventoryArrow,
    Item => ItemArrow,
    Promotion => PromotionArrow,
    Reason => ReasonArrow,
    ShipMode => ShipModeArrow,
    Store => StoreArrow,
    StoreReturns => StoreReturnsArrow,
    StoreSales => StoreSalesArrow,
    TimeDim => TimeDimArrow,
    Warehouse => WarehouseArrow,
    WebPage => WebPageArrow,
    WebReturns => WebReturnsArrow,
    WebSales => WebSalesArrow,
    WebSite => WebSiteArrow,
}

struct Generated {
    table: Table,
    session: Session,
    /// What the generator counts: orders for sales and returns, otherwise rows.
    source_rows: u64,
    expected_rows: u64,
    parts: u64,
}

impl Generated {
    fn new(table: Table, session: &Session) -> Generated {
        let source_rows = session.get_scaling().get_row_count(table);
        // The mean number of items in an order, of which a tenth are returned.
        let rows_per_ten = match table {
            Table::StoreSales | Table::WebSales => 120,
            Table::StoreReturns | Table::WebReturns => 12,
            Table::CatalogSales => 90,
            Table::CatalogReturns => 9,
            _ => 10,
        };
        let expected_rows = source_rows * rows_per_ten / 10;
        // A part that came out just over a segment would leave a tiny one.
        let with_margin = expected_rows + expected_rows / 100;
        let parts = with_margin.div_ceil(part_rows(with_margin)).clamp(source_rows.min(1), source_rows);
        Generated { table, session: session.clone(), source_rows, expected_rows, parts }
    }
}

impl Source for Generated {
    fn schema(&self) -> SchemaRef {
        schema(self.table)
    }

    fn parts(&self) -> usize {
        self.parts as usize
    }

    fn expected_rows(&self) -> u64 {
        self.expected_rows
    }

    fn read(&self, part: usize) -> std::result::Result<Batches<'_>, SourceError> {
        let rows_before = |part: usize| self.source_rows * part as u64 / self.parts;
        let batches =
            generator(self.table, self.session.clone(), rows_before(part) + 1, rows_before(part + 1));
        Ok(Box::new(batches.map(|batch| Ok(batch?))))
    }
}
