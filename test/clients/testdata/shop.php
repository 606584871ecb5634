<?php
$dsn = sprintf('mysql:host=%s;port=%s;dbname=%s', getenv('DB_HOST'), getenv('DB_PORT'), getenv('DB_SCHEMA'));
$options = in_array('prepared', $argv) ? [PDO::ATTR_EMULATE_PREPARES => false] : [];
$pdo = new PDO($dsn, getenv('DB_USER'), getenv('DB_PASSWORD'), $options);

function update(PDO $pdo, string $sql, array $params): void
{
    try {
        $statement = $pdo->prepare($sql);
        $statement->execute($params);
        echo $statement->rowCount(), "\n";
    } catch (PDOException $error) {
        echo $error->errorInfo[1], "\n";
    }
}

for ($i = 0; $i < 20; $i++) {
    update($pdo, 'UPDATE sku SET stock = stock - ?, buyer = ? WHERE id = ? AND stock >= ?', [2, "O'Neil", 1, 2]);
}
update($pdo, 'UPDATE sku SET stock = stock - ? WHERE id = ? AND stock >= ?', [5000, 1, 5000]);
update($pdo, 'UPDATE sku SET stock = stock - ? WHERE id = ?', [5000, 1]);
echo implode(' ', $pdo->query('SELECT stock, buyer FROM sku')->fetch(PDO::FETCH_NUM)), "\n";
