package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hotrow/hotrow/internal/base/safely"
)

const firstFrameBytes = 4 << 10

// Limits bound a journal's files.
type Limits struct {
	SegmentBytes int64
	TotalBytes   int64
}

// Group is the records that share one fsync.
type Group struct {
	frame       []byte
	first, last uint64
	done        chan struct{}
	err         error
}

// Wait returns nil once the group is on disk. After an error it may or may not be. A nil group has no records.
func (g *Group) Wait() error {
	if g == nil {
		return nil
	}
	<-g.done
	return g.err
}

type segment struct {
	number      uint64
	first, last uint64 // the lowest and highest position in it; MaxUint64 and 0 if it has none
	bytes       int64
}

// Writer appends to a journal. Records that arrive during one fsync share the next.
type Writer struct {
	dir     string
	run     Run
	limits  Limits
	writing sync.WaitGroup
	// obstacle is why records should not be appended now, or nil.
	obstacle atomic.Pointer[error]

	mu   sync.Mutex
	open *Group

	files    sync.Mutex // held across disk operations
	segments []segment
	next     uint64
	file     *os.File // of the last segment; nil if that is finished
	failure  error
}

// Create starts a journal in a directory that holds none. A disk that takes nothing is an Obstacle, not an error.
func Create(dir string, run Run, limits Limits) (*Writer, error) {
	if numbers, err := segmentNumbers(dir); err != nil || len(numbers) > 0 {
		return nil, errors.Join(err, fmt.Errorf("%q still holds a journal", dir))
	}
	w := &Writer{dir: dir, run: run, limits: limits, next: 1}
	w.failure = w.startSegment()
	w.publishObstacle()
	return w, nil
}

// Obstacle returns an error while the journal is full or its disk fails. Reclaim clears it.
func (w *Writer) Obstacle() error { return *w.obstacle.Load() }

// Append copies a record. Its position, above zero, is what Reclaim goes by.
func (w *Writer) Append(position uint64, record []byte) *Group {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		w.open = &Group{frame: make([]byte, frameHeaderBytes, firstFrameBytes), first: position, done: make(chan struct{})}
		w.writing.Go(w.writeOpenGroup)
	}
	g := w.open
	g.frame = append(binary.AppendUvarint(g.frame, uint64(len(record))), record...)
	g.first, g.last = min(g.first, position), max(g.last, position)
	return g
}

// writeOpenGroup runs once for each group. The next opens only when this one has the files, which keeps them in order.
func (w *Writer) writeOpenGroup() {
	runtime.Gosched() // clients that are ready to run join this group
	w.files.Lock()
	defer w.files.Unlock()
	w.mu.Lock()
	g := w.open
	w.open = nil
	w.mu.Unlock()

	if w.failure == nil {
		w.failure = safely.Call(func() error { return w.write(g) })
	}
	w.publishObstacle()
	g.err = w.failure
	close(g.done)
}

func (w *Writer) write(g *Group) error {
	if w.current().bytes >= w.limits.SegmentBytes {
		if err := w.finishSegment(); err != nil {
			return err
		}
		if err := w.startSegment(); err != nil {
			return err
		}
	}
	s := w.current()
	s.first, s.last = min(s.first, g.first), max(s.last, g.last)
	sealFrame(g.frame)
	err := writeDurably(w.file, g.frame)
	if err == nil {
		s.bytes += int64(len(g.frame))
	}
	return err
}

func writeDurably(file *os.File, data []byte) error {
	if _, err := file.Write(data); err != nil {
		return err
	}
	return file.Sync()
}

func (w *Writer) current() *segment { return &w.segments[len(w.segments)-1] }

func (w *Writer) publishObstacle() {
	err, total := w.failure, int64(0)
	for _, s := range w.segments {
		total += s.bytes
	}
	if err == nil && total >= w.limits.TotalBytes {
		err = fmt.Errorf("the journal has reached its limit of %d bytes", w.limits.TotalBytes)
	}
	w.obstacle.Store(&err)
}

func (w *Writer) finishSegment() error {
	if w.file == nil {
		return nil
	}
	if w.failure != nil { // half a frame would read as damage once a segment follows
		if err := errors.Join(w.file.Truncate(w.current().bytes), w.file.Sync()); err != nil {
			return err
		}
	}
	file := w.file
	w.file = nil
	return file.Close()
}

func (w *Writer) startSegment() error {
	if w.next == 1 {
		if err := errors.Join(os.MkdirAll(w.dir, 0o700), SyncDir(filepath.Dir(w.dir))); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(segmentPath(w.dir, w.next), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(writeDurably(file, segmentHeader(w.run)), SyncDir(w.dir)); err != nil {
		return errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	w.file, w.segments = file, append(w.segments, segment{number: w.next, first: math.MaxUint64, bytes: int64(headerBytes)})
	w.next++
	return nil
}

// Reclaim deletes the segments whose positions are all below needed, and tries again after a failure.
// It returns the lowest position that the journal may still hold. An error becomes the Obstacle.
func (w *Writer) Reclaim(needed uint64) (lowest uint64) {
	w.files.Lock()
	defer w.files.Unlock()
	w.failure = w.removeBelow(needed)
	w.publishObstacle()
	lowest = math.MaxUint64
	for _, s := range w.segments {
		lowest = min(lowest, s.first)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open != nil {
		lowest = min(lowest, w.open.first)
	}
	return lowest
}

func (w *Writer) removeBelow(needed uint64) (err error) {
	if w.failure != nil || w.current().first < needed {
		err = w.finishSegment()
	}
	for err == nil && len(w.segments) > 0 && w.segments[0].last < needed && (len(w.segments) > 1 || w.file == nil) {
		err = removeSegment(w.dir, w.segments[0].number)
		if err == nil {
			w.segments = w.segments[1:]
		}
	}
	if err == nil && w.file == nil {
		return w.startSegment()
	}
	return err
}

// Close writes what has been appended. Nothing else may be called during or after it.
func (w *Writer) Close() error {
	w.writing.Wait()
	return errors.Join(w.failure, w.finishSegment())
}
