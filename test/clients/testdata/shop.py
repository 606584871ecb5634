import os
import sys

import pymysql

env = os.environ
connection = pymysql.connect(
    host=env["DB_HOST"], port=int(env["DB_PORT"]), user=env["DB_USER"], password=env["DB_PASSWORD"],
    database=env["DB_SCHEMA"], autocommit="autocommit" in sys.argv)
cursor = connection.cursor()
for _ in range(20):
    print(cursor.execute("UPDATE sku SET stock = stock - %s, buyer = %s WHERE id = %s AND stock >= %s", (2, "O'Neil", 1, 2)))
    connection.commit()
print(cursor.execute("UPDATE sku SET stock = stock - %s WHERE id = %s AND stock >= %s", (5000, 1, 5000)))
try:
    cursor.execute("UPDATE sku SET stock = stock - %s WHERE id = %s", (5000, 1))
except pymysql.MySQLError as error:
    print(error.args[0])
cursor.execute("SELECT stock, buyer FROM sku")
print(*cursor.fetchone())
