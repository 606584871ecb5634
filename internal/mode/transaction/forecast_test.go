package transaction

import (
	"strconv"
	"testing"

	"github.com/hotrow/hotrow/rewrite"
	"github.com/hotrow/hotrow/test/fake"
)

// sale takes so many units from a row, if it has them.
func sale(t *testing.T, units int) *rewrite.Update {
	n := strconv.Itoa(units)
	return bound(t, "UPDATE likes SET n = n - "+n+" WHERE id = 1 AND n >= "+n)
}

func bound(t *testing.T, update string) *rewrite.Update {
	u, reason := fake.Bind(update)
	if reason != "" {
		t.Fatal(reason)
	}
	return u
}

func readStock(t *testing.T, f *forecast, stock int) {
	f.Covers(sale(t, 1))
	f.BeginRead()
	cells := make([][]byte, f.lookup.Width())
	for i := range cells {
		cells[i] = []byte(strconv.Itoa(stock))
	}
	if _, err := f.Load([][][]byte{cells}); err != nil {
		t.Fatal(err)
	}
}

func promiseAll(t *testing.T, f *forecast, units int, hasNoOthers bool) (all []*inFlight) {
	for len(all) < 1000 {
		p := f.Promise(sale(t, units), hasNoOthers)
		if p == nil {
			break
		}
		all = append(all, p)
	}
	return all
}

func TestPromisesGoToTheLastUnitAndNoFurther(t *testing.T) {
	for _, stock := range []int{0, 1, 2, 9, 30, 300} {
		for _, units := range []int{1, 4} {
			f := new(forecast)
			readStock(t, f, stock)
			if got := len(promiseAll(t, f, units, true)); got != stock/units {
				t.Errorf("%d sales of %d are promised from %d", got, units, stock)
			}
			if admitted := f.Admit(sale(t, units)); admitted != nil && stock >= units {
				t.Errorf("another sale of %d may pass the promises from %d", units, stock)
			}
		}
	}
}

func TestPromisesKeepAMarginBesideOtherWriters(t *testing.T) {
	f := new(forecast)
	readStock(t, f, 30)
	if got := len(promiseAll(t, f, 1, false)); got == 0 || got > 15 {
		t.Errorf("%d of 30 units are promised", got)
	}
}

func TestAUnitIsPromisedAgainOnlyAfterAReadShowsIt(t *testing.T) {
	f := new(forecast)
	readStock(t, f, 3)
	f.End(promiseAll(t, f, 1, true)[0])
	if got := len(promiseAll(t, f, 1, true)); got != 0 {
		t.Errorf("%d promised before the read", got)
	}
	readStock(t, f, 3) // so that transaction rolled back
	if got := len(promiseAll(t, f, 1, true)); got != 1 {
		t.Errorf("%d promised after the read", got)
	}
}

func TestPromisesLeaveRoomForUpdatesThatGoTheOtherWay(t *testing.T) {
	for _, stock := range []int{30, 500_000} {
		f := new(forecast)
		readStock(t, f, stock)
		sold := f.Promise(sale(t, 5), true) != nil
		refunded := f.Promise(sale(t, -5), true) != nil
		if !sold || !refunded {
			t.Errorf("of %d: the sale is promised: %v; the refund: %v", stock, sold, refunded)
		}
	}
}

func TestAnOrHasGapsOnlyIfSeveralOfItsTermsTestTheColumn(t *testing.T) {
	for guard, want := range map[string]bool{
		"n < 9 OR id = 2": false, "n < 3 OR n > 9": true, "n <> 3 OR id = 2": true, "n IN (1, 3)": true, "NOT (n BETWEEN 3 AND 5 OR id = 2)": true,
	} {
		u := bound(t, "UPDATE likes SET n = n + 1 WHERE id = 1 AND ("+guard+")")
		if got := hasGapsIn(u.Plan().Clauses().Guards[0], u.Table().Column("n"), false); got != want {
			t.Errorf("%s: got %t", guard, got)
		}
	}
}
