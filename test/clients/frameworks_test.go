//go:build clients

package clients

import (
	"errors"
	"strings"
	"testing"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"github.com/hotrow/hotrow/test/harness"
)

// Every program takes this many numbers, or adds this many comments, in 8 threads.
const threads, transactions = 8, 160

func TestFrameworksTransactionsAreGrouped(t *testing.T) {
	const blog = `CREATE TABLE posts (id INT PRIMARY KEY, taken INT, comments_count INT); INSERT INTO posts VALUES (1, 0, 0);
		CREATE TABLE numbers (id INT PRIMARY KEY); CREATE TABLE comments (id INT AUTO_INCREMENT PRIMARY KEY, post_id INT`
	for schema, programs := range map[string][][]string{
		blog + ", FOREIGN KEY (post_id) REFERENCES posts (id))": {
			{"ruby", "turns.rb", "prepared", "numbers"}, {"ruby", "turns.rb", "text", "comments"},
			{python, "turns.py", "django", "numbers"}, {python, "turns.py", "django", "comments"},
			{python, "turns.py", "sqlalchemy", "numbers"}, {python, "turns.py", "sqlalchemy", "comments"},
			{"java", "-cp", jdbcDriver, "Turns.java", "useServerPrepStmts=true"}, {"gorm"},
		},
		blog + ")": {{"ruby", "turns.rb", "text", "comments"}},
	} {
		env := newShop(t, schema)
		proxy := env.Serve("- {table: $db.posts, transactions: group, group: {max_wait: 1m}, flush: {interval: 2ms}}")
		for _, command := range programs {
			t.Run(strings.Join(command, " "), func(t *testing.T) {
				env.Admin.MustExec("DELETE FROM comments; DELETE FROM numbers; UPDATE posts SET taken = 0, comments_count = 0")
				before := proxy.Metric("hotrow_group_transactions_sum")
				if command[0] == "gorm" {
					takeNumbersWithGORM(t, proxy)
				} else {
					run(t, proxy.Endpoint, "", command...)
				}
				harness.Equal(t, "counters", env.Admin.Int("SELECT taken + comments_count FROM posts"), transactions)
				harness.Equal(t, "rows", env.Admin.Int("SELECT (SELECT COUNT(*) FROM comments) + COUNT(*) FROM numbers"), transactions)
				harness.Equal(t, "stray numbers", env.Admin.Int("SELECT COUNT(*) FROM numbers WHERE id NOT BETWEEN 1 AND ?", transactions), 0)
				if grouped := proxy.Metric("hotrow_group_transactions_sum") - before; grouped < transactions/4 {
					page, _ := proxy.Get("/metrics")
					t.Errorf("%v of %d were grouped\n%s", grouped, transactions, linesWith(page, "hotrow_transactions_"))
				}
			})
		}
	}
}

func takeNumbersWithGORM(t *testing.T, proxy *harness.Proxy) {
	type post struct{ ID, Taken int }
	type number struct{ ID int }
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: proxy.DB().DB}), &gorm.Config{Logger: logger.Discard})
	harness.Must(t, err)
	harness.Workers(t, threads, func(int) (err error) {
		for i := 0; i < transactions/threads && err == nil; i++ {
			err = db.Transaction(func(tx *gorm.DB) error {
				var p post
				if err := tx.Clauses(clause.Locking{Strength: "UPDATE"}).First(&p, 1).Error; err != nil {
					return err
				}
				p.Taken++
				return errors.Join(tx.Save(&p).Error, tx.Transaction(func(tx *gorm.DB) error { return tx.Create(&number{p.Taken}).Error }))
			})
		}
		return err
	})
}
