package preview

import (
	"cmp"
	"fmt"
	"math"
	"testing"

	"github.com/hotrow/hotrow/internal/tool/hotspot"
)

func TestHoldTimeIsReadOffTheWaitersAges(t *testing.T) {
	const waiters, hold = 20, 0.004
	for served, want := range map[int]float64{5: hold, 0: (waiters - 0.5) * hold} {
		w, table := queues{}, tableName{"d", "t"}
		for look := range minLooks {
			locks := []lock{{table: table, row: "cold", waiting: true, seconds: 9}}
			for i := range waiters {
				locks = append(locks, lock{table: table, row: "hot", transaction: fmt.Sprint(look*served + i), waiting: true, seconds: (float64(i) + 0.5) * hold})
			}
			w.add(locks)
		}
		if c := w[table].evidence(table, digests{}); c.Clients != waiters+1 || math.Abs(c.Hold-want) > 1e-9 {
			t.Errorf("with %d served between looks: %+v", served, c)
		}
	}
}

func TestDigestsBecomeShapes(t *testing.T) {
	for digest, want := range map[string]string{
		"UPDATE EVENTS SET `n` = `n` + ? , `at` = NOW (?) WHERE ID = ? AND `n` >= ? ":                     "update events set `n` = `n` + ? , `at` = now(6) where id = ? and `n` >= ?",
		"INSERT INTO `C``x` ( ID , `n` ) VALUES (...) ON DUPLICATE KEY UPDATE `n` = `n` + VALUES ( `n` )": "insert into `C``x` ( id , `n` ) values(?, ?) on duplicate key update `n` = `n` + values( `n` )",
		"UPDATE `t` SET `a` = `GREATEST` ( `ABS` ( `a` ) , ? )":                                           "update `t` set `a` = GREATEST( ABS( `a` ) , ? )",
		"UPDATE `t` SET `a` = ? , ...":                                                                    "",
		"SELECT `n` FROM `t`":                                                                             "",
	} {
		if got := cmp.Or(readStatement(fromDigest([]byte(digest))), new(hotspot.Statement)).Shape; got != want {
			t.Errorf("%s\ngot %s", digest, got)
		}
	}
}
