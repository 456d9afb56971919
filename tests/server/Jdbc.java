import java.math.BigDecimal;
import java.sql.*;
import java.time.*;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.UUID;

/** For test_jdbc_driver.py. Takes a URL, and prints a line for each row: the step's name and the values, between tabs. */
public class Jdbc {
    interface Query {
        ResultSet run() throws SQLException;
    }

    public static void main(String[] arguments) throws SQLException {
        try (Connection connection = DriverManager.getConnection(arguments[0])) {
            DatabaseMetaData about = connection.getMetaData();
            step("catalogs", about::getCatalogs, "TABLE_CAT");
            step("schemas", about::getSchemas, "TABLE_SCHEM");
            String[] kinds = {"TABLE", "VIEW"};
            step("tables", () -> about.getTables(null, "s", "%", kinds), "TABLE_NAME", "TABLE_TYPE");
            step("columns", () -> about.getColumns(null, "s", "every", "%"),
                    "COLUMN_NAME", "TYPE_NAME", "ORDINAL_POSITION", "IS_NULLABLE", "REMARKS");
            step("decimals", () -> about.getColumns(null, "s", "every", "c\\_decimal%"), "COLUMN_SIZE", "DECIMAL_DIGITS");
            step("primary keys", () -> about.getPrimaryKeys(null, "s", "every"));
            step("foreign keys", () -> about.getImportedKeys(null, "s", "every"));
            step("indexes", () -> about.getIndexInfo(null, "s", "every", false, true));
            step("types", about::getTypeInfo, "TYPE_NAME");
            step("settings", () -> {
                PreparedStatement echo = connection.prepareStatement("SELECT ?, ?, ?");
                echo.setString(1, connection.getSchema());
                echo.setBoolean(2, connection.isValid(30));
                echo.setBoolean(3, connection.getTransactionIsolation() == Connection.TRANSACTION_READ_COMMITTED);
                return echo.executeQuery();
            });

            // After five runs the driver names the statement, and asks for binary values.
            PreparedStatement byId = connection.prepareStatement("SELECT * FROM every WHERE id >= ? ORDER BY id");
            PreparedStatement byAll = connection.prepareStatement("""
                    SELECT id FROM every WHERE c_boolean = ? AND c_int = ? AND c_long = ? AND c_float = ? AND c_double = ?
                    AND c_decimal_38 = ? AND c_date = ? AND c_time = ? AND c_timestamp = ? AND c_timestamptz = ?
                    AND c_string = ? AND c_uuid = ? AND c_binary = ? AND ? IS NULL""");
            for (int run = 0; run < 7; run++) {
                byId.setLong(1, -run);
                step("every " + run, byId::executeQuery);
                setSecondRow(byAll);
                step("parameters " + run, byAll::executeQuery);
            }

            step("batch", () -> {
                connection.createStatement().executeUpdate("CREATE TEMP TABLE t (day DATE, seen TIMESTAMP)");
                PreparedStatement insert = connection.prepareStatement("INSERT INTO t VALUES (?, ?)");
                for (int day = 1; day <= 2; day++) {
                    insert.setDate(1, Date.valueOf("2024-03-0" + day));
                    insert.setTimestamp(2, Timestamp.valueOf("2024-03-0" + day + " 01:02:03.000004"));
                    insert.addBatch();
                }
                String counts = Arrays.toString(insert.executeBatch());
                return connection.createStatement().executeQuery("SELECT *, '" + counts + "' FROM t ORDER BY day");
            });

            // Only a result that is fetched in parts can be left before its end.
            step("fetch size", () -> {
                connection.setAutoCommit(false);
                Statement statement = connection.createStatement();
                statement.setFetchSize(3);
                try (ResultSet endless = statement.executeQuery("FROM range(1000000000000000)")) {
                    for (int row = 0; row < 10 && endless.next(); row++) {
                        System.out.println("fetch size\t" + endless.getLong(1));
                    }
                }
                connection.commit();
                return statement.executeQuery("FROM range(10, 17)");
            });
        }
    }

    static void setSecondRow(PreparedStatement statement) throws SQLException {
        statement.setBoolean(1, false);
        statement.setInt(2, -1);
        statement.setLong(3, -1);
        statement.setFloat(4, 0.25f);
        statement.setDouble(5, 0.1);
        statement.setBigDecimal(6, new BigDecimal("9".repeat(28) + ".0123456789"));
        statement.setDate(7, Date.valueOf("1970-01-01"));
        statement.setTime(8, Time.valueOf("22:31:08"));
        statement.setTimestamp(9, Timestamp.valueOf("1970-01-01 00:00:00"));
        statement.setTimestamp(10, Timestamp.from(Instant.EPOCH));
        statement.setString(11, "null");
        statement.setObject(12, UUID.fromString("f79c3e09-677c-4bbd-a479-3f349cb785e7"));
        statement.setBytes(13, new byte[] {0, 1, 2, 3, 4});
        statement.setNull(14, Types.INTEGER);
    }

    /** Prints the named columns, or all of them. A failure is a row too, so that the later steps run. */
    static void step(String name, Query query, String... columns) {
        try (ResultSet rows = query.run()) {
            while (rows.next()) {
                StringBuilder line = new StringBuilder(name);
                for (String column : columns) {
                    line.append('\t').append(rows.getString(column) == null ? "\\N" : rows.getString(column));
                }
                for (int at = 1; columns.length == 0 && at <= rows.getMetaData().getColumnCount(); at++) {
                    line.append('\t').append(rows.getObject(at) == null ? "\\N" : value(rows, at));
                }
                System.out.println(line);
            }
        } catch (SQLException error) {
            System.out.println(name + "\tfailed: " + error.toString().replace('\n', ' '));
        }
    }

    static Object value(ResultSet rows, int at) throws SQLException {
        return switch (rows.getMetaData().getColumnTypeName(at)) {
            case "date" -> rows.getObject(at, LocalDate.class);
            case "time" -> rows.getObject(at, LocalTime.class);
            case "timestamp" -> rows.getObject(at, LocalDateTime.class);
            case "timestamptz" -> rows.getObject(at, OffsetDateTime.class);
            case "bytea" -> HexFormat.of().formatHex(rows.getBytes(at));
            case "_int4" -> Arrays.toString((Object[]) rows.getArray(at).getArray());
            default -> rows.getObject(at);
        };
    }
}
