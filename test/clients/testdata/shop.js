const mysql = require('mysql2/promise');

async function main() {
  const { env, argv } = process;
  const connection = await mysql.createConnection({
    host: env.DB_HOST, port: env.DB_PORT, user: env.DB_USER, password: env.DB_PASSWORD, database: env.DB_SCHEMA,
    compress: argv.includes('compress'),
  });
  const method = argv.includes('prepared') ? 'execute' : 'query';
  const update = (sql, params) => connection[method](sql, params).then(
    ([result]) => console.log(result.affectedRows),
    (error) => console.log(error.errno));

  for (let i = 0; i < 20; i++) {
    await update('UPDATE sku SET stock = stock - ?, buyer = ? WHERE id = ? AND stock >= ?', [2, "O'Neil", 1, 2]);
  }
  await update('UPDATE sku SET stock = stock - ? WHERE id = ? AND stock >= ?', [5000, 1, 5000]);
  await update('UPDATE sku SET stock = stock - ? WHERE id = ?', [5000, 1]);
  const [[row]] = await connection.query('SELECT stock, buyer FROM sku');
  console.log(row.stock, row.buyer);
  await connection.end();
}

main();
