package bucket

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotrow/hotrow/internal/base/timing"
	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/sql/sqltext"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	peersTable  = "_hotrow_peers"
	claimsTable = "_hotrow_claims"

	// An instance stops trusting what it knows well before the others stop waiting for it.
	heartbeatEvery = timing.Stall
	trustFor       = 4 * heartbeatEvery
	deadAfter      = 6 * heartbeatEvery
)

var isLiveSQL = fmt.Sprintf("seen_at>UTC_TIMESTAMP(6)-INTERVAL %d SECOND", deadAfter/time.Second)

type (
	claimID    int64
	instanceID int64
)

func (id claimID) String() string { return strconv.FormatInt(int64(id), 10) }

// claim announces that an instance splits a row, or is about to.
type claim struct {
	id      claimID
	owner   instanceID
	where   string // by the table's first key; empty if the stored key does not fit it
	revoked bool
}

func (c claim) isIn(claims []claim) bool {
	return slices.ContainsFunc(claims, func(other claim) bool { return other.id == c.id })
}

func listIDs(claims []claim) string {
	return list(claims, ",", func(c claim) string { return c.id.String() })
}

// peer is a live instance.
type peer struct {
	id           instanceID
	willing      bool   // its rule has buckets
	acknowledged string // from listIDs
}

// registry is where the instances that serve one table meet.
type registry struct {
	ofTable       string // picks the table's rows
	peers, claims string
}

func newRegistry(schema, table string) registry {
	return registry{"base_table=" + sqltext.Text(table), sqltext.TableName(schema, peersTable), sqltext.TableName(schema, claimsTable)}
}

func (r registry) createRegistrySQL() []string {
	return []string{
		"CREATE TABLE IF NOT EXISTS " + r.peers + " (base_table VARBINARY(256) NOT NULL, instance BIGINT NOT NULL," +
			" seen_at DATETIME(6) NOT NULL, willing BOOL NOT NULL, acknowledged BLOB NOT NULL, PRIMARY KEY (base_table, instance))" + tableOptions,
		"CREATE TABLE IF NOT EXISTS " + r.claims + " (claim BIGINT NOT NULL PRIMARY KEY, base_table VARBINARY(256) NOT NULL," +
			" instance BIGINT NOT NULL, row_key BLOB NOT NULL, revoked BOOL NOT NULL DEFAULT 0)" + tableOptions,
	}
}

func (r registry) heartbeatSQL(self peer) string {
	state := fmt.Sprintf("seen_at=UTC_TIMESTAMP(6), willing=%t, acknowledged='%s'", self.willing, self.acknowledged)
	return fmt.Sprintf("INSERT INTO %s SET %s, instance=%d, %s ON DUPLICATE KEY UPDATE %[4]s", r.peers, r.ofTable, self.id, state)
}

// leaveSQL removes an instance, and any that died long ago.
func (r registry) leaveSQL(id instanceID) string {
	return fmt.Sprintf("DELETE FROM %s WHERE %s AND (instance=%d OR seen_at<UTC_TIMESTAMP()-INTERVAL 1 HOUR)", r.peers, r.ofTable, id)
}

// readRegistry takes the claims first. An instance that is not among the peers read after a claim
// will see that claim when it joins.
func (l *tableLayout) readRegistry(conn *backend.Conn) (claims []claim, peers []peer, err error) {
	results, err := conn.Run(
		"SELECT claim, instance, row_key, revoked FROM "+l.claims+" WHERE "+l.ofTable+" ORDER BY claim",
		"SELECT instance, willing, acknowledged FROM "+l.peers+" WHERE "+l.ofTable+" AND "+isLiveSQL)
	if err != nil {
		return nil, nil, err
	}
	for _, row := range results[0].Rows {
		claims = append(claims, claim{claimID(integer(row[0])), instanceID(integer(row[1])), l.decodeKey(row[2]), integer(row[3]) != 0})
	}
	for _, row := range results[1].Rows {
		peers = append(peers, peer{instanceID(integer(row[0])), integer(row[1]) != 0, string(row[2])})
	}
	return claims, peers, nil
}

// integer reads a NOT NULL integer column.
func integer(cell []byte) int64 {
	n, _ := strconv.ParseInt(string(cell), 10, 64)
	return n
}

// decodeKey trusts nothing, since clients may be able to write the registry.
func (l *tableLayout) decodeKey(stored []byte) string {
	var cells [][]byte
	for part := range bytes.SplitSeq(stored, []byte(",")) {
		cell, err := hex.AppendDecode(nil, part)
		if err != nil {
			return ""
		}
		cells = append(cells, cell)
	}
	where, _ := rewrite.KeyWhere(l.table, cells)
	return where
}

func (r registry) claimSQL(c claim, key [][]byte) string {
	return fmt.Sprintf("INSERT INTO %s SET claim=%d, %s, instance=%d, row_key='%s'", r.claims, c.id, r.ofTable, c.owner, list(key, ",", hex.EncodeToString))
}

// standsSQL returns a row if the claim stands, and then keeps it standing until the transaction ends.
func (r registry) standsSQL(id claimID) string {
	return "SELECT 1 FROM " + r.claims + " WHERE claim=" + id.String() + " AND NOT revoked FOR UPDATE"
}

func (r registry) revokeSQL(id claimID) string {
	return "UPDATE " + r.claims + " SET revoked=1 WHERE claim=" + id.String()
}

// winDeadlockSQL begins a transaction by waiting for a lock with so much written that a deadlock
// chooses the other side, as InnoDB rolls back the smaller. It then undoes all but the lock.
func (r registry) winDeadlockSQL(id claimID, lockSQL string) []string {
	const weight = 256
	rows := make([]string, weight)
	for i := range rows {
		rows[i] = fmt.Sprintf("('/%s',%d,UTC_TIMESTAMP(),0,'')", id, i)
	}
	return []string{
		"SELECT 1 FROM " + r.claims + " LIMIT 1", "SAVEPOINT light",
		"INSERT INTO " + r.peers + " VALUES " + strings.Join(rows, ","), lockSQL, "ROLLBACK TO light",
	}
}

// probeSQL is for a client's connection, when hotrow's own cannot read the registry. If it returns
// no row, nothing is split and no other instance is there to split anything.
func (r registry) probeSQL(self instanceID, lock string) string {
	return fmt.Sprintf("(SELECT 1 FROM %s WHERE %s LIMIT 1%s) UNION ALL (SELECT 1 FROM %s WHERE %[2]s AND %[5]s AND willing AND instance<>%d LIMIT 1%[3]s) LIMIT 1",
		r.claims, r.ofTable, lock, r.peers, isLiveSQL, self)
}
