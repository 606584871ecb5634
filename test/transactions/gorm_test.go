package transactions

import (
	"errors"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/hotrow/hotrow/test/harness"
)

type product struct {
	ID        int
	Stock     int
	UpdatedAt time.Time
	DeletedAt gorm.DeletedAt
}

func TestGORMsDefaultTransactionMerges(t *testing.T) {
	const buyers, each = 16, 25
	env := newShop(t, 100_000)
	proxy := env.Serve(whenContended)
	pool := proxy.DB("parseTime=true")
	pool.SetMaxIdleConns(buyers)
	db, err := gorm.Open(mysql.New(mysql.Config{Conn: pool.DB}), &gorm.Config{Logger: logger.Discard})
	harness.Must(t, err)
	harness.Workers(t, buyers, func(int) error {
		for range each {
			result := db.Model(&product{}).Where("id = ? AND stock >= ?", 1, 2).Update("stock", gorm.Expr("stock - ?", 2))
			if result.Error != nil || result.RowsAffected != 1 {
				return errors.Join(result.Error, errors.New("the sale failed"))
			}
		}
		return nil
	})
	harness.Equal(t, "stock", stock(env), 100_000-2*buyers*each)
	harness.Equal(t, "rows with updated_at", env.Admin.Int("SELECT COUNT(updated_at) FROM products"), 1)
	if merged := proxy.Statements("merged"); merged < buyers*each/2 {
		t.Errorf("%d of %d transactions merged", merged, buyers*each)
	}
}
