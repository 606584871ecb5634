package hotrow_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	_ "github.com/go-sql-driver/mysql"

	"github.com/hotrow/hotrow"
	"github.com/hotrow/hotrow/internal/testserver"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// shop starts a throwaway server with the table shop.sku, and writes a rules file for it.
func shop() (rulesFile, account string, stop func() error) {
	server := must(testserver.Start(context.Background(), testserver.Options{}))
	account = testserver.AdminUser + ":" + server.AdminPassword
	db := must(sql.Open("mysql", account+"@tcp("+server.Address+")/?multiStatements=true"))
	defer db.Close()
	must(db.Exec("CREATE DATABASE shop; CREATE TABLE shop.sku (id INT PRIMARY KEY, stock INT); INSERT INTO shop.sku VALUES (7, 1)"))
	rulesFile = filepath.Join(server.Dir, "rules.yaml")
	must(0, os.WriteFile(rulesFile, fmt.Appendf(nil, `
listen: 127.0.0.1:0
admin: 127.0.0.1:0
backend: {address: %q, user: %q, password: %q}
rules:
  - {table: shop.sku, columns: [stock], flush: {interval: 1ms}}
`, server.Address, testserver.AdminUser, server.AdminPassword), 0o600))
	return rulesFile, account, server.Close
}

func ExampleStart() {
	rulesFile, account, stop := shop()
	proxy := must(hotrow.Start(context.Background(), rulesFile, hotrow.Options{}))

	db := must(sql.Open("mysql", account+"@tcp("+proxy.Address()+")/shop"))
	for range 2 {
		result := must(db.Exec("UPDATE sku SET stock = stock - 1 WHERE id = 7 AND stock > 0"))
		fmt.Println("sold:", must(result.RowsAffected()))
	}
	fmt.Println(errors.Join(db.Close(), proxy.Close(), stop()))
	// Output:
	// sold: 1
	// sold: 0
	// <nil>
}

func ExampleExplain() {
	rulesFile, _, stop := shop()
	e := must(hotrow.Explain(rulesFile, hotrow.Request{SQL: "UPDATE sku SET stock = stock - ? WHERE id = ?", Params: []string{"1", "7"}}))
	fmt.Println(e.Outcome, e.Row, stop())
	// Output: merged `id`=7 <nil>
}
