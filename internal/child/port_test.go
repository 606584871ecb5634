package child

import "testing"

func TestReservedPortsDiffer(t *testing.T) {
	seen := map[int]bool{}
	for range 500 {
		port, err := ReservePort()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(port.Release)
		if seen[port.Number] {
			t.Fatalf("port %d was given twice", port.Number)
		}
		seen[port.Number] = true
	}
}
