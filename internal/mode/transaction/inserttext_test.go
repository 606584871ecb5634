package transaction

import (
	"testing"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

func TestGeneratedIDsAreWrittenOut(t *testing.T) {
	for sql, want := range map[string]string{
		"INSERT INTO t (a) VALUES (1)":                       "INSERT INTO t (a,`id`) VALUES (1,40)",
		"insert ignore `d`.`t`(a,b)value(f(1,(2)),')');":     "insert ignore `d`.`t`(a,b,`id`)value(f(1,(2)),')',40);",
		"INSERT INTO t (a) VALUES (1), (2), (id)":            "INSERT INTO t (a,`id`) VALUES (1,40), (2,40+1*@@auto_increment_increment), (id,40+2*@@auto_increment_increment)",
		"INSERT INTO t (id, a) VALUES (NULL, 1), (null , 2)": "INSERT INTO t (id, a) VALUES (40, 1), (40+1*@@auto_increment_increment , 2)",
		"INSERT INTO t (a, id) VALUES (f(1, 2), DEFAULT)":    "INSERT INTO t (a, id) VALUES (f(1, 2), 40)",
		"INSERT INTO t ( ) VALUES ()":                        "INSERT INTO t ( `id`) VALUES (40)",
		"INSERT INTO t (/* none */) VALUES (/* none */)":     "INSERT INTO t (/* none */`id`) VALUES (/* none */40)",
		"INSERT INTO t (a) VALUES (1 /* ( */ -- (\n) # )":    "INSERT INTO t (a,`id`) VALUES (1 /* ( */ -- (\n,40) # )",
	} {
		origin, parts := originOfIDs(sql, sqltext.Syntax{}, "id")
		if got := withIDs(parts, "40"); origin != generated || got != want {
			t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
	}
}

func TestOtherInsertsAreNotCut(t *testing.T) {
	for sql, want := range map[string]idOrigin{
		"INSERT INTO t (a, ID) VALUES (1, 5), (2, '6')":                   given,
		"INSERT INTO t (t.`id`) VALUES (5) ON DUPLICATE KEY UPDATE a = 2": given,
		"INSERT INTO t (id) VALUES (?)":                                   likelyGiven,
		"INSERT INTO t (id) VALUES (5 - 5)":                               likelyGiven,
		"INSERT INTO t (id) VALUES (0.1)":                                 likelyGiven,
		"INSERT INTO t VALUES (5, 1)":                                     likelyGiven,
		"INSERT INTO t VALUES (NULL, 1)":                                  likelyGenerated,
		"INSERT INTO t (id) VALUES (0)":                                   likelyGenerated,
		"INSERT INTO t (id) VALUES (5), (NULL)":                           likelyGenerated,
		"INSERT INTO t (id, a) VALUES (NULL, id)":                         likelyGenerated,
		"INSERT INTO t (a, id) VALUES (1)":                                likelyGenerated,
		"INSERT INTO t SET a = (1)":                                       likelyGenerated,
		"INSERT INTO t (a) (SELECT 1)":                                    likelyGenerated,
		"INSERT INTO t (a) VALUES ROW(1)":                                 likelyGenerated,
		"INSERT INTO t PARTITION (p) VALUES (1)":                          likelyGenerated,
		"INSERT INTO t (a) VALUES (1) ON DUPLICATE KEY UPDATE a = 2":      likelyGenerated,
		"INSERT INTO t (a /*! , id */) VALUES (1 /*! , 2 */)":             likelyGenerated,
		"INSERT INTO t (a) VALUES (1":                                     likelyGenerated,
	} {
		if got, parts := originOfIDs(sql, sqltext.Syntax{}, "id"); got != want || parts != nil {
			t.Errorf("%s: got %d with %v, want %d", sql, got, parts, want)
		}
	}
}
