import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/** Each thread takes numbers. The argument is an option of the driver. */
public class Turns {
    public static void main(String[] args) throws Exception {
        var env = System.getenv();
        var url = "jdbc:mariadb://%s:%s/%s?allowPublicKeyRetrieval=true&%s".formatted(env.get("DB_HOST"), env.get("DB_PORT"), env.get("DB_SCHEMA"), args[0]);
        Callable<Void> client = () -> {
            try (var connection = DriverManager.getConnection(url, env.get("DB_USER"), env.get("DB_PASSWORD"))) {
                for (int i = 0; i < 20; i++) {
                    takeNumber(connection);
                }
            }
            return null;
        };
        var pool = Executors.newFixedThreadPool(8);
        var results = pool.invokeAll(Collections.nCopies(8, client));
        pool.shutdown();
        for (var result : results) {
            result.get();
        }
    }

    static void takeNumber(Connection connection) throws SQLException {
        connection.setAutoCommit(false);
        try (var read = connection.prepareStatement("SELECT taken + 1 FROM posts WHERE id = ? FOR UPDATE");
                var write = connection.prepareStatement("UPDATE posts SET taken = ? WHERE id = 1");
                var add = connection.prepareStatement("INSERT INTO numbers VALUES (?)")) {
            read.setInt(1, 1);
            var row = read.executeQuery();
            row.next();
            write.setInt(1, row.getInt(1));
            write.executeUpdate();
            add.setInt(1, row.getInt(1));
            Savepoint before = connection.setSavepoint();
            add.executeUpdate();
            connection.rollback(before);
            add.executeUpdate();
        }
        connection.commit();
        connection.setAutoCommit(true);
    }
}
