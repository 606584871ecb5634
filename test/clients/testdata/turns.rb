# Each thread takes numbers and adds comments with Active Record.
require "active_record"

ActiveRecord::Base.establish_connection(
  adapter: "mysql2", host: ENV["DB_HOST"], port: ENV["DB_PORT"], username: ENV["DB_USER"],
  password: ENV["DB_PASSWORD"], database: ENV["DB_SCHEMA"], pool: 10, prepared_statements: ARGV[0] == "prepared"
)

class Post < ActiveRecord::Base; end

class Number < ActiveRecord::Base; end

class Comment < ActiveRecord::Base
  belongs_to :post, counter_cache: true
end

def take_number
  post = Post.find(1)
  post.with_lock do
    post.update!(taken: post.taken + 1)
    Post.transaction(requires_new: true) do
      Number.create!(id: -post.taken)
      raise ActiveRecord::Rollback
    end
    Number.create!(id: post.taken)
  end
end

[Post, Number, Comment].each(&:first)
8.times.map { Thread.new { 20.times { ARGV[1] == "comments" ? Comment.create!(post_id: 1) : take_number } } }.each(&:join)
