package behind_test

import (
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"

	"github.com/hotrow/hotrow/test/harness"
)

// What a killed hotrow left in format 1. Every later release must settle it, so never regenerate it.
const (
	segmentV1 = "686f74726f776a6c010000009dff2eeaf0501279620157f044dc609d036df18b" +
		// Position 3, row 2: cnt + 300, money - 1.25, note = 'é'.
		"460000000d387f01141c927645010309666f726d61745f7631017406606964603d320560636e746000d80400" +
		"07606d6f6e65796000f9010206606e6f746560105f757466386d623420582763336139270000" +
		// Position 5, row 1: cnt + 1. It was flushed.
		"1f000000d462bb6f2ba9999f1e010509666f726d61745f7631017406606964603d310560636e7460000200" +
		// Position 10, row 1: cnt + 10.
		"1f00000081473152071dbe6f1e010a09666f726d61745f7631017406606964603d310560636e7460001400"
	positionV1 = "(X'9DFF2EEAF0501279620157F044DC609D', X'697AEAEA74E2CF764258512689A31759', 5)"
)

func TestAJournalOfFormat1IsSettled(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "DROP DATABASE IF EXISTS format_v1", "CREATE DATABASE format_v1",
		"CREATE TABLE format_v1.t (id INT PRIMARY KEY, cnt INT, money DECIMAL(8,2), note VARCHAR(8)) CHARSET utf8mb4",
		"INSERT INTO format_v1.t VALUES (1, 1, 0, NULL), (2, 0, 0, NULL)",
		`CREATE TABLE format_v1._hotrow_positions_v1 (run BINARY(16) NOT NULL, row_id BINARY(16) NOT NULL,
			position BIGINT UNSIGNED NOT NULL, PRIMARY KEY (run, row_id))`,
		"INSERT INTO format_v1._hotrow_positions_v1 VALUES "+positionV1)
	env.Grant(env.Hotrow, "SELECT, UPDATE, TRIGGER ON format_v1.t", "CREATE, SELECT, INSERT, UPDATE, DELETE ON format_v1._hotrow_positions_v1")
	proxy := env.NewProxy(harness.Config{})
	segment, err := hex.DecodeString(segmentV1)
	harness.Must(t, err)
	dir := filepath.Join(proxy.StateDir, "journal")
	harness.Must(t, os.MkdirAll(dir, 0o700))
	harness.Must(t, os.WriteFile(filepath.Join(dir, "000000000001.journal"), segment, 0o600))
	run(t, proxy, "settle")
	harness.Equal(t, "stored", env.Admin.Text("SELECT * FROM format_v1.t ORDER BY id"), "1 11 0.00 NULL\n2 300 -1.25 é")
}
