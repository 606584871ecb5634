package proxy

import (
	"sync"
	"time"

	"github.com/hotrow/hotrow/internal/backend"
	"github.com/hotrow/hotrow/rewrite"
)

const (
	maxForecasts = 4096 // rows of one rule
	// A row is worth holding updates for if another transaction has begun with it this recently.
	hotWithin        = time.Second
	forecastLifetime = 100 * time.Millisecond
)

// forecasts are the recent sightings of one rule's rows, on which held updates are answered.
type forecasts struct {
	mu   sync.Mutex
	rows map[string]*rowForecast
}

type rowForecast struct {
	usedAt time.Time // guarded by forecasts.mu

	mu sync.Mutex
	rewrite.Forecast
	readAt time.Time
}

// promise is an answer that counts against its row's room until end is called.
type promise struct {
	rewrite.Promise
	row *rowForecast
}

// isHot notes that a transaction begins with the statement's row, and reports whether others have lately.
func (f *forecasts) isHot(st *statement) bool {
	_, usedBefore := f.use(st)
	return st.started.Sub(usedBefore) < hotWithin || st.rule.lane.Interval() > 0
}

func (f *forecasts) use(st *statement) (row *rowForecast, usedBefore time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if row = f.rows[string(st.update.Where)]; row == nil {
		if f.rows == nil {
			f.rows = map[string]*rowForecast{}
		}
		for where := range f.rows {
			if len(f.rows) < maxForecasts {
				break
			}
			delete(f.rows, where)
		}
		row = &rowForecast{}
		f.rows[string(st.update.Where)] = row
	}
	usedBefore, row.usedAt = row.usedAt, st.started
	return row, usedBefore
}

// promise returns the answer that the statement will all but certainly get, if there is one.
func (f *forecasts) promise(pool *backend.Pool, st *statement) (promise, bool) {
	row, _ := f.use(st)
	row.mu.Lock()
	defer row.mu.Unlock()
	if !row.Covers(st.update) || st.started.Sub(row.readAt) > forecastLifetime {
		if pool.Do(row.read) != nil {
			row.readAt = time.Time{}
			return promise{}, false
		}
		row.readAt = time.Now()
	}
	promised, ok := row.Promise(st.update)
	return promise{promised, row}, ok
}

func (row *rowForecast) read(conn *backend.Conn) error {
	if err := conn.UseZone(row.Zone()); err != nil {
		return err
	}
	results, err := conn.Run(row.ReadSQL())
	if err != nil {
		return err
	}
	return row.Load(results[0].Rows)
}

func (p promise) end() {
	p.row.mu.Lock()
	defer p.row.mu.Unlock()
	p.row.End(p.Promise)
}
