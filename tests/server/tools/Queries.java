import java.io.*;
import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.*;
import org.postgresql.PGConnection;

/** Runs statements through the JDBC driver, and prints "ok". Its second argument is a query without end. */
public class Queries {
    interface Work {
        void run() throws Exception;
    }

    static void same(Object actual, Object expected) {
        assert Objects.deepEquals(actual, expected) : actual + " is not " + expected;
    }

    static void fails(String sqlstate, Work work) throws Exception {
        try {
            work.run();
            assert false : "no error " + sqlstate;
        } catch (SQLException error) {
            same(error.getSQLState(), sqlstate);
        }
    }

    static long number(Statement statement, String sql) throws SQLException {
        ResultSet rows = statement.executeQuery(sql);
        rows.next();
        return rows.getLong(1);
    }

    /** From its fifth run on, a statement is prepared on the server and its results are binary. */
    static void values(Connection connection) throws Exception {
        connection.createStatement().execute("CREATE TABLE kinds (n INTEGER, a BOOLEAN, b BIGINT, c REAL, d FLOAT8,"
                + " e NUMERIC(20, 4), f TEXT, g BYTEA, h DATE, i TIME, j TIMESTAMP, k TIMESTAMPTZ, l UUID, m INTEGER[])");
        PreparedStatement insert = connection.prepareStatement("INSERT INTO kinds VALUES (?" + ", ?".repeat(13) + ")");
        PreparedStatement select = connection.prepareStatement("SELECT * FROM kinds WHERE n = ?");
        for (int n = 0; n < 8; n++) {
            LocalDateTime moment = LocalDateTime.of(1965 + 10 * n, 2, 3, 4, 5, 6, 7000);
            Object[] row = {n, n % 2 == 0, Long.MIN_VALUE + n, n / 3f, n / 7d, BigDecimal.valueOf(-10001L * n, 4),
                "it's é " + n, new byte[] {0, -1, (byte) n}, moment.toLocalDate(), moment.toLocalTime(), moment,
                moment.atOffset(ZoneOffset.UTC), new UUID(-n, n)};
            for (int at = 0; at < row.length; at++) insert.setObject(at + 1, row[at]);
            insert.setObject(14, new int[] {n, -1});
            same(insert.executeUpdate(), 1);
            select.setInt(1, n);
            ResultSet rows = select.executeQuery();
            assert rows.next();
            for (int at = 0; at < row.length; at++) {
                boolean isBytes = row[at] instanceof byte[];
                same(isBytes ? rows.getBytes(at + 1) : rows.getObject(at + 1, row[at].getClass()), row[at]);
            }
            same(rows.getArray(14).getArray(), new Integer[] {n, -1});
        }

        // These go as text without a type, with the JVM's offset.
        PreparedStatement old = connection.prepareStatement("SELECT n FROM kinds WHERE h = ? AND j = ? AND k = ?");
        old.setDate(1, java.sql.Date.valueOf("1975-02-03"));
        old.setTimestamp(2, Timestamp.valueOf("1975-02-03 04:05:06.000007"));
        old.setTimestamp(3, Timestamp.from(Instant.parse("1975-02-03T04:05:06.000007Z")));
        ResultSet found = old.executeQuery();
        assert found.next() && found.getInt(1) == 1;
        PreparedStatement time = connection.prepareStatement("UPDATE kinds SET i = ?, f = ? WHERE n = 0 RETURNING i, f");
        time.setTime(1, Time.valueOf("01:02:03"));
        time.setNull(2, Types.VARCHAR);
        found = time.executeQuery();
        assert found.next() && found.getString(1).equals("01:02:03") && found.getString(2) == null;

        // The driver prepares it again.
        connection.createStatement().execute("ALTER TABLE kinds ADD COLUMN more INTEGER");
        same(select.executeQuery().getMetaData().getColumnCount(), 15);
    }

    static void batches(Connection connection) throws Exception {
        Statement statement = connection.createStatement();
        statement.execute("CREATE TABLE batched (id SERIAL, n INTEGER UNIQUE)");
        PreparedStatement insert = connection.prepareStatement("INSERT INTO batched (n) VALUES (?)", new String[] {"id"});
        for (int n = 1; n <= 30; n++) {
            insert.setInt(1, n);
            insert.addBatch();
        }
        same(Arrays.stream(insert.executeBatch()).sum(), 30);
        ResultSet keys = insert.getGeneratedKeys();
        for (int id = 1; id <= 30; id++) assert keys.next() && keys.getInt(1) == id;

        statement.addBatch("INSERT INTO batched (n) VALUES (31)");
        statement.addBatch("INSERT INTO batched (n) VALUES (1)");
        fails("23505", statement::executeBatch);
        same(number(statement, "SELECT count(*) FROM batched"), 30L);

        var copier = connection.unwrap(PGConnection.class).getCopyAPI();
        same(copier.copyIn("COPY batched (n) FROM STDIN", new StringReader("40\n41\n")), 2L);
        StringWriter copied = new StringWriter();
        copier.copyOut("COPY (SELECT n FROM batched WHERE n > 29 ORDER BY n) TO STDOUT", copied);
        same(copied.toString(), "30\n40\n41\n");
    }

    static void transactions(Connection connection) throws Exception {
        connection.setAutoCommit(false);
        Statement statement = connection.createStatement(), fetching = connection.createStatement();
        fetching.setFetchSize(7);
        ResultSet rows = fetching.executeQuery("SELECT * FROM generate_series(1, 1000000)");
        for (long n = 1; n <= 20; n++) {
            assert rows.next() && rows.getLong(1) == n;
            same(statement.executeUpdate("DELETE FROM batched WHERE n = " + n), 1);
        }
        rows.close();
        Savepoint savepoint = connection.setSavepoint();
        fails("22012", () -> statement.execute("SELECT 1 / 0"));
        fails("25P02", () -> statement.execute("SELECT 1"));
        connection.rollback(savepoint);
        connection.commit();
        connection.setReadOnly(true);
        same(number(statement, "SELECT count(*) FROM batched"), 12L);
        fails("25006", () -> statement.execute("DELETE FROM batched"));
        connection.rollback();
        connection.setAutoCommit(true);
    }

    public static void main(String[] arguments) throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("Asia/Tokyo"));
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            values(connection);
            batches(connection);
            transactions(connection);
            // The driver's timer sends a request to cancel.
            Statement endless = connection.createStatement();
            endless.setQueryTimeout(1);
            fails("57014", () -> endless.execute(arguments[1]));
            assert connection.isValid(0);
        }
        System.out.println("ok");
    }
}
