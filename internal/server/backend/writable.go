package backend

import "errors"

const (
	// WritableSQL is a condition. read_only is a number on most servers, and a word from MariaDB 12 on.
	WritableSQL = "CONCAT(@@global.read_only) IN ('0','OFF') AND NOT @@global.innodb_read_only"
	// ReadOnlySQL is asked before a write, because an account with SUPER could write in spite of read_only.
	ReadOnlySQL = "SELECT NOT (" + WritableSQL + ")"
)

// ErrReadOnly means that the server must not be written to.
var ErrReadOnly = errors.New("the server is read-only")

// CheckWritable takes the result of ReadOnlySQL.
func (c *Conn) CheckWritable(readOnly Result) error {
	if readOnly.Cell(0) == "0" {
		return nil
	}
	c.Retire() // the address may lead to a new primary by now
	return ErrReadOnly
}

// RunIfWritable is Run, after a round trip for ReadOnlySQL.
func (c *Conn) RunIfWritable(statements ...string) ([]Result, error) {
	readOnly, err := c.Query(ReadOnlySQL)
	if err == nil {
		err = c.CheckWritable(readOnly)
	}
	if err != nil {
		return nil, err
	}
	return c.Run(statements...)
}

// ReadIfWritable runs a SELECT in a time zone, for an answer that stands for a write.
func (p *Pool) ReadIfWritable(zone, sql string) (Result, error) {
	return Ask(p, func(conn *Conn) (Result, error) {
		if err := conn.UseZone(zone); err != nil {
			return Result{}, err
		}
		results, err := conn.Run(sql, ReadOnlySQL)
		if err != nil {
			return Result{}, err
		}
		results[0].Environment = conn.Environment
		return results[0], conn.CheckWritable(results[1])
	})
}
