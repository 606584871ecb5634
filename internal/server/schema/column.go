package schema

import (
	"strconv"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/hotrow/hotrow/internal/sql/sqltext"
)

var (
	integerBits = map[string]int64{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}
	classes     = map[string]Class{
		"tinyint": Integer, "smallint": Integer, "mediumint": Integer, "int": Integer, "bigint": Integer,
		"decimal": Decimal, "bit": OtherNumber, "float": OtherNumber, "double": OtherNumber,
		"char": Text, "varchar": Text, "tinytext": Text, "text": Text, "mediumtext": Text, "longtext": Text,
		"enum": Enum, "binary": Binary, "varbinary": Binary,
		"date": Date, "datetime": DateTime, "timestamp": Timestamp,
	}
)

func newColumn(position int, row [][]byte) *Column {
	number := func(i int) int {
		n, _ := strconv.Atoi(string(row[i])) // NULL where it does not apply
		return n
	}
	dataType, extra := row[1], strings.ToLower(string(row[5]))
	c := &Column{
		Name: string(row[0]), Quoted: sqltext.Name(string(row[0])), Position: position, Class: classes[string(dataType)],
		Unsigned: strings.Contains(string(row[2]), " unsigned"), Nullable: string(row[3]) == "YES",
		AutoIncrement: strings.Contains(extra, "auto_increment"), AutoUpdate: strings.Contains(extra, "on update"),
		Invisible: strings.Contains(extra, "invisible"), Generated: len(row[6]) > 0, Scale: number(8), Characters: number(9), Bytes: number(10),
		Repertoire: RepertoireOf(string(row[11])), Collation: string(row[12]),
	}
	fallback := strings.ToLower(string(row[4]))
	computed := strings.ContainsAny(fallback, "(`") && !strings.HasPrefix(fallback, "current_timestamp")
	zeroDate := c.IsTemporal() && strings.Contains(fallback, "-00") // which sql_mode may forbid
	c.Optional = (c.Nullable || c.AutoIncrement || row[4] != nil) && !computed && !zeroDate && !c.Generated
	c.setRange(integerBits[string(dataType)], number(7))
	return c
}

func (c *Column) setRange(bits int64, precision int) {
	switch c.Class {
	case Integer:
		if !c.Unsigned {
			bits--
		}
		limit := decimal.New(2, 0).Pow(decimal.New(bits, 0))
		c.Min, c.Max = limit.Neg(), limit.Sub(decimal.New(1, 0))
	case Decimal:
		c.Max = decimal.New(1, int32(precision-c.Scale)).Sub(decimal.New(1, int32(-c.Scale)))
		c.Min = c.Max.Neg()
	}
	if c.Unsigned {
		c.Min = decimal.New(0, int32(-c.Scale))
	}
}

// QuotedList returns the names of columns for a select list.
func QuotedList(columns []*Column) string {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.Quoted
	}
	return strings.Join(names, ",")
}
