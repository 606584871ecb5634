# Each thread serves requests from Active Record's pool until the second row of sku appears, and any error ends the program.
require "active_record"

ActiveRecord::Base.establish_connection(
  adapter: "mysql2", host: ENV["DB_HOST"], port: ENV["DB_PORT"], username: ENV["DB_USER"],
  password: ENV["DB_PASSWORD"], database: ENV["DB_SCHEMA"], pool: 8
)

class Sku < ActiveRecord::Base
  self.table_name = "sku"
end

# A request runs several statements on a connection that is checked only as it is lent.
def request
  ActiveRecord::Base.connection_pool.with_connection do
    Sku.update_counters(1, stock: 1)
    sleep 0.002
    Sku.transaction { Sku.update_counters(1, stock: 1) }
    Sku.exists?(2)
  end
end

threads = 8.times.map do
  Thread.new do
    added = 2
    added += 2 until request
    added
  end
end
print threads.sum(&:value)
