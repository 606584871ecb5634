package journal

import (
	"encoding/binary"
	"errors"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

var (
	testRun = Run{1, 2, 3}
	roomy   = Limits{SegmentBytes: 1 << 20, TotalBytes: 1 << 30}
	tiny    = Limits{SegmentBytes: 60, TotalBytes: 1 << 30} // two frames a segment
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// written returns a journal with the positions 1 to count, each in a frame of its own.
func written(t *testing.T, limits Limits, count int) *Writer {
	w, err := Create(t.TempDir(), testRun, limits)
	must(t, err)
	for position := 1; position <= count; position++ {
		must(t, add(w, position).Wait())
	}
	return w
}

func add(w *Writer, position int) *Group {
	return w.Append(uint64(position), []byte(strconv.Itoa(position)))
}

func read(t *testing.T, dir string) ([]int, Contents) {
	t.Helper()
	var positions []int
	contents, err := Read(dir, func(record []byte) error {
		position, err := strconv.Atoi(string(record))
		positions = append(positions, position)
		return err
	})
	must(t, err)
	return positions, contents
}

const oneDigitFrame = frameHeaderBytes + 2

func TestConcurrentRecordsShareFramesAndAllComeBack(t *testing.T) {
	const writers, each = 50, 20
	w := written(t, Limits{SegmentBytes: 500, TotalBytes: 1 << 30}, 0)
	var groups sync.Map
	var running sync.WaitGroup
	for writer := range writers {
		running.Go(func() {
			for i := range each {
				g := add(w, 1+writer*each+i)
				if groups.Store(g, true); g.Wait() != nil {
					t.Error(g.Wait())
				}
			}
		})
	}
	running.Wait()
	must(t, w.Close())
	positions, contents := read(t, w.dir)
	slices.Sort(positions)
	if len(positions) != writers*each || len(slices.Compact(positions)) != writers*each || contents.Run != testRun || contents.Torn != nil || contents.Damage != nil {
		t.Errorf("read %d records and %+v", len(positions), contents)
	}
	frames := 0
	groups.Range(func(_, _ any) bool { frames++; return true })
	if frames >= writers*each {
		t.Errorf("%d records took %d syncs", writers*each, frames)
	}
}

func TestEveryCutIsATornTail(t *testing.T) {
	w := written(t, roomy, 3)
	must(t, w.Close())
	for size := headerBytes + 3*oneDigitFrame; size >= 0; size-- {
		must(t, os.Truncate(segmentPath(w.dir, 1), int64(size)))
		positions, contents := read(t, w.dir)
		whole := size >= headerBytes && (size-headerBytes)%oneDigitFrame == 0
		if len(positions) != max(size-headerBytes, 0)/oneDigitFrame || contents.Damage != nil || whole != (contents.Torn == nil) {
			t.Fatalf("cut to %d bytes: read %v and %+v", size, positions, contents)
		}
	}
}

func TestEveryFlippedByteIsNoticed(t *testing.T) {
	w := written(t, tiny, 4)
	must(t, w.Close())
	for number := uint64(1); number <= 2; number++ {
		path := segmentPath(w.dir, number)
		data, err := os.ReadFile(path)
		must(t, err)
		for at := range data {
			flipped := slices.Clone(data)
			flipped[at] ^= 0x10
			must(t, os.WriteFile(path, flipped, 0o600))
			positions, contents := read(t, w.dir)
			inLastFrame := number == 2 && at >= len(data)-oneDigitFrame
			if inLastFrame != (contents.Torn != nil) || inLastFrame != (contents.Damage == nil) || at >= headerBytes && len(positions) != 3 {
				t.Fatalf("segment %d, byte %d: read %v and %+v", number, at, positions, contents)
			}
		}
		must(t, os.WriteFile(path, data, 0o600))
	}
}

func TestASpoiledEndIsDamageIfItHeldMoreThanOneFrame(t *testing.T) {
	w := written(t, roomy, 3)
	must(t, w.Close())
	path := segmentPath(w.dir, 1)
	data, err := os.ReadFile(path)
	must(t, err)
	clear(data[headerBytes+oneDigitFrame+frameHeaderBytes:]) // from the second frame's body on
	must(t, os.WriteFile(path, data, 0o600))
	if positions, contents := read(t, w.dir); len(positions) != 1 || contents.Torn != nil || len(contents.Damage) != 1 {
		t.Errorf("read %v and %+v", positions, contents)
	}
}

func TestMissingSegmentIsDamage(t *testing.T) {
	w := written(t, tiny, 6)
	must(t, w.Close())
	must(t, os.Remove(segmentPath(w.dir, 2)))
	if positions, contents := read(t, w.dir); !slices.Equal(positions, []int{1, 2, 5, 6}) || len(contents.Damage) != 1 {
		t.Errorf("read %v and %+v", positions, contents)
	}
}

func TestLaterFormatIsRefused(t *testing.T) {
	dir, header := t.TempDir(), segmentHeader(testRun)[:headerBytes-checksumBytes]
	binary.LittleEndian.PutUint32(header[len(magic):], version+1)
	must(t, os.WriteFile(segmentPath(dir, 1), appendChecksum(header, header), 0o600))
	if _, err := Read(dir, nil); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestReclaimKeepsWhatIsNeededAndLiftsTheLimit(t *testing.T) {
	w := written(t, Limits{SegmentBytes: tiny.SegmentBytes, TotalBytes: 3 * tiny.SegmentBytes}, 6)
	if w.Obstacle() == nil {
		t.Error("a full journal has no obstacle")
	}
	lowest := w.Reclaim(4)
	if positions, _ := read(t, w.dir); lowest != 3 || !slices.Equal(positions, []int{3, 4, 5, 6}) || w.Obstacle() != nil {
		t.Errorf("kept %v, lowest %d, obstacle %v", positions, lowest, w.Obstacle())
	}
	lowest = w.Reclaim(7)
	if positions, contents := read(t, w.dir); w.Obstacle() != nil || lowest != math.MaxUint64 || positions != nil || contents.Run != testRun {
		t.Errorf("kept %v of %+v, lowest %d, obstacle %v", positions, contents, lowest, w.Obstacle())
	}
	must(t, w.Close())
}

func TestFailedWriteIsReportedAndRepaired(t *testing.T) {
	w := written(t, roomy, 1)
	healthy := w.file
	_, err := healthy.WriteString("half a frame")
	must(t, err)
	w.file, err = os.Open(healthy.Name()) // read-only
	must(t, err)
	if add(w, 2).Wait() == nil || w.Obstacle() == nil {
		t.Fatal("a failed write passed")
	}
	must(t, w.file.Close())
	w.file = healthy
	if add(w, 3).Wait() == nil {
		t.Fatal("a record went in behind half a frame")
	}
	w.Reclaim(1)
	must(t, errors.Join(w.Obstacle(), add(w, 4).Wait(), w.Close()))
	if positions, contents := read(t, w.dir); !slices.Equal(positions, []int{1, 4}) || contents.Damage != nil {
		t.Errorf("read %v and %+v", positions, contents)
	}
}

func TestOneJournalAndOneProcessADirectory(t *testing.T) {
	w := written(t, roomy, 1)
	must(t, w.Close())
	if _, err := Create(w.dir, Run{9}, roomy); err == nil {
		t.Error("created a journal over another")
	}
	first, err := Lock(w.dir)
	must(t, err)
	if _, err := Lock(w.dir); !errors.Is(err, ErrLocked) {
		t.Errorf("second lock: %v", err)
	}
	must(t, first.Close())
	second, err := Lock(w.dir)
	must(t, err)
	must(t, second.Close())
}
