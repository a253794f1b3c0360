import java.sql.*;
import java.util.*;

/** Prints what the JDBC driver says about the tables of schema.sql. */
public class Metadata {
    static void print(String title, ResultSet rows, String... only) throws SQLException {
        System.out.println(title);
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (int column = 1; column <= rows.getMetaData().getColumnCount(); column++) {
                String name = rows.getMetaData().getColumnLabel(column).toUpperCase();
                if (only.length == 0 || List.of(only).contains(name)) values.add(rows.getString(column));
            }
            System.out.println("  " + String.join("|", values));
        }
    }

    public static void main(String[] arguments) throws SQLException {
        // The driver sends this when it connects.
        TimeZone.setDefault(TimeZone.getTimeZone("Asia/Tokyo"));
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            DatabaseMetaData data = connection.getMetaData();
            print("schemas", data.getSchemas());
            print("tables", data.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}));
            print("columns", data.getColumns(null, "public", "%", "%"));
            print("primary key", data.getPrimaryKeys(null, "sales", "Orders"));
            print("row identifier", data.getBestRowIdentifier(null, "public", "people", 0, true));
            print("indexes", data.getIndexInfo(null, "public", "people", false, true),
                    "NON_UNIQUE", "INDEX_NAME", "ORDINAL_POSITION", "COLUMN_NAME", "ASC_OR_DESC");
            print("foreign keys", data.getImportedKeys(null, "public", "people"));
            print("functions", data.getFunctions(null, "public", "%"));
            print("procedures", data.getProcedures(null, "public", "%"));
            print("own types", data.getUDTs(null, "public", "%", new int[] {Types.DISTINCT}));

            Map<String, Integer> types = new TreeMap<>();
            for (ResultSet rows = data.getTypeInfo(); rows.next(); ) types.put(rows.getString(1), rows.getInt(2));
            types.keySet().retainAll(List.of("int4", "_int4", "numeric", "text", "timestamptz", "uuid"));
            System.out.println(types);
            System.out.println(List.of(data.getSQLKeywords().split(",")).contains("ilike"));

            ResultSetMetaData result = connection.createStatement().executeQuery("SELECT * FROM people").getMetaData();
            for (int column = 1; column <= result.getColumnCount(); column++) {
                System.out.println(String.join("|", result.getTableName(column), result.getColumnLabel(column),
                        result.getColumnTypeName(column), result.getColumnClassName(column),
                        result.getPrecision(column) + "|" + result.getScale(column) + "|" + result.isNullable(column)));
            }

            connection.setTransactionIsolation(Connection.TRANSACTION_SERIALIZABLE);
            connection.setSchema("sales");
            System.out.println(connection.getTransactionIsolation() + " " + connection.getSchema());
            print("in the path", connection.createStatement().executeQuery("SELECT count(*) FROM \"Orders\""), "COUNT");
        }
    }
}
