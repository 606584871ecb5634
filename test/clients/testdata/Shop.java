import java.sql.*;

class Shop {
    public static void main(String[] options) throws SQLException {
        var env = System.getenv();
        var url = String.format("jdbc:mariadb://%s:%s/%s?%s",
            env.get("DB_HOST"), env.get("DB_PORT"), env.get("DB_SCHEMA"), String.join("&", options));
        try (var connection = DriverManager.getConnection(url, env.get("DB_USER"), env.get("DB_PASSWORD"))) {
            for (int i = 0; i < 20; i++) {
                update(connection, "UPDATE sku SET stock = stock - ?, buyer = ? WHERE id = ? AND stock >= ?", 2, "O'Neil", 1, 2);
            }
            update(connection, "UPDATE sku SET stock = stock - ? WHERE id = ? AND stock >= ?", 5000, 1, 5000);
            update(connection, "UPDATE sku SET stock = stock - ? WHERE id = ?", 5000, 1);
            var row = connection.createStatement().executeQuery("SELECT stock, buyer FROM sku");
            row.next();
            System.out.println(row.getInt(1) + " " + row.getString(2));
        }
    }

    static void update(Connection connection, String sql, Object... params) {
        try (var statement = connection.prepareStatement(sql)) {
            for (int i = 0; i < params.length; i++) {
                statement.setObject(i + 1, params[i]);
            }
            System.out.println(statement.executeUpdate());
        } catch (SQLException error) {
            System.out.println(error.getErrorCode());
        }
    }
}
