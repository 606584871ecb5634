package journal

import (
	"encoding/binary"
	"fmt"
	"os"
)

// Span is a part of a segment that holds no readable frame.
type Span struct {
	Path          string
	Offset, Bytes int
}

func (s Span) String() string {
	if s.Bytes == 0 {
		return fmt.Sprintf("%q is missing or empty", s.Path)
	}
	return fmt.Sprintf("%d bytes at offset %d of %q", s.Bytes, s.Offset, s.Path)
}

// Contents describes a journal that has been read.
type Contents struct {
	Run     Run // zero if no segment has a header
	Records int
	// Torn is an unfinished last write, as a crash leaves it.
	Torn *Span
	// Damage is where records that were reported safe may have been.
	Damage []Span
}

// Read passes every readable record to visit, in the order written. It keeps one segment in memory.
func Read(dir string, visit func(record []byte) error) (Contents, error) {
	var contents Contents
	numbers, err := segmentNumbers(dir)
	if err != nil {
		return contents, err
	}
	for i, number := range numbers {
		if i > 0 && number != numbers[i-1]+1 {
			contents.Damage = append(contents.Damage, Span{Path: segmentPath(dir, number-1)})
		}
		if err := contents.readSegment(segmentPath(dir, number), i == len(numbers)-1, visit); err != nil {
			return contents, err
		}
	}
	return contents, nil
}

func (c *Contents) readSegment(path string, last bool, visit func([]byte) error) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if len(data) < headerBytes || !endsInChecksum(data[:headerBytes]) || string(data[:len(magic)]) != magic {
		c.note(Span{path, 0, len(data)}, last && len(data) <= headerBytes)
		return nil
	}
	if found := binary.LittleEndian.Uint32(data[len(magic):]); found != version {
		return fmt.Errorf("%q has format %d and this hotrow reads format %d; settle it with the hotrow that wrote it", path, found, version)
	}
	run := Run(data[len(magic)+4:])
	if c.Run != (Run{}) && run != c.Run {
		return fmt.Errorf("%q belongs to another journal than the segments before it; settle each in a directory of its own", path)
	}
	c.Run = run
	for at := headerBytes; at < len(data); {
		if body := frameBody(data[at:]); body != nil {
			if err := c.readFrame(body, visit); err != nil {
				return fmt.Errorf("%q at offset %d: %w", path, at, err)
			}
			at += frameHeaderBytes + len(body)
			continue
		}
		start := at
		for at < len(data) && frameBody(data[at:]) == nil {
			at++
		}
		c.note(Span{path, start, at - start}, last && at == len(data) && !isFollowed(data[start:]))
	}
	return nil
}

func (c *Contents) note(span Span, torn bool) {
	if torn {
		c.Torn = &span
	} else {
		c.Damage = append(c.Damage, span)
	}
}

func (c *Contents) readFrame(body []byte, visit func([]byte) error) error {
	for len(body) > 0 {
		length, size := binary.Uvarint(body)
		if size <= 0 || length > uint64(len(body)-size) {
			return fmt.Errorf("a record of %d bytes overruns its frame", length)
		}
		if err := visit(body[size:][:length]); err != nil {
			return err
		}
		body = body[size:][length:]
		c.Records++
	}
	return nil
}
