package admin

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/server/backend"
	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

const (
	statusLifetime = 500 * time.Millisecond
	minUnseenWaits = 4
)

// Top is the answer of /top.
type Top struct {
	Server       *ServerStatus `json:"server,omitempty"`
	ServerError  string        `json:"server_error,omitempty"`
	AccountError string        `json:"account_error,omitempty"`
	Primary      string        `json:"primary,omitempty"` // with a list of addresses
	PrimaryError string        `json:"primary_error,omitempty"`
	Unseen       string        `json:"unseen_waits,omitempty"` // says that clients wait for a row which is not among Rows
	Rows         []hotspot.Row `json:"rows"`
}

// ServerStatus is how contended the MySQL server is.
type ServerStatus struct {
	ThreadsRunning   int64 `json:"threads_running"`
	RowLockWaitsNow  int64 `json:"row_lock_waits_now"`
	RowLockWaitsEver int64 `json:"row_lock_waits_total"`
	// At is when the server was asked.
	At time.Time `json:"at"`
}

// statusCache keeps any number of viewers from adding load to a server that is in trouble already.
type statusCache struct {
	sync.Mutex
	top     Top
	expires time.Time
}

func (in *instance) serverStatus() Top {
	cache := &in.status
	cache.Lock()
	defer cache.Unlock()
	if time.Now().After(cache.expires) {
		cache.top = Top{Server: new(ServerStatus)}
		if err := in.queryAlone(cache.top.Server.read); err != nil {
			cache.top = Top{ServerError: err.Error()}
		}
		cache.expires = time.Now().Add(statusLifetime)
	}
	return cache.top
}

func (in *instance) top(limit int) Top {
	t := in.serverStatus()
	health, rows := in.Health(), in.Hotspots.Rows(time.Now())
	t.Primary, t.Rows = health.Primary, rows[:min(limit, len(rows))]
	if health.Account != nil {
		t.AccountError = health.Account.Error()
	}
	if health.NoPrimary != nil {
		t.PrimaryError = health.NoPrimary.Error()
	}
	var seen float64
	for _, row := range rows {
		if row.Contended {
			seen += row.Clients
		}
	}
	if t.Server != nil && float64(t.Server.RowLockWaitsNow) >= 2*seen+minUnseenWaits {
		t.Unseen = fmt.Sprintf("%d sessions wait for rows that hotrow does not see them queue for. If a trigger, procedure or function writes the row, "+
			"hotrow will not help: send that UPDATE from the application. `hotrow suggest --from-server` names the table.", t.Server.RowLockWaitsNow)
	}
	return t
}

func (s *ServerStatus) read(conn *backend.Conn) error {
	results, err := conn.Run("SHOW GLOBAL STATUS WHERE Variable_name IN " +
		"('Threads_running','Innodb_row_lock_current_waits','Innodb_row_lock_waits')")
	if err != nil {
		return err
	}
	values := map[string]int64{}
	for _, row := range results[0].Rows {
		// The server's count of current waits can drift below zero, and is then printed unsigned.
		n, _ := strconv.ParseUint(string(row[1]), 10, 64)
		values[strings.ToLower(string(row[0]))] = max(int64(n), 0) // the wrap is meant
	}
	*s = ServerStatus{values["threads_running"], values["innodb_row_lock_current_waits"], values["innodb_row_lock_waits"], time.Now()}
	return nil
}
