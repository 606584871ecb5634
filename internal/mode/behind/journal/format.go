// Package journal keeps records on disk until their owner says that it no longer needs them.
//
// A journal is a directory of numbered segments, all written by one run of one process.
//
//	segment  | "hotrowjl" | version u32 | run [16] | crc u32 | frame | frame | ...
//	frame    | length u32 | crc of body u32 | crc of these 8 bytes u32 | body
//	body     | length uvarint | record | length uvarint | record | ...
//
// Numbers are little-endian and checksums are CRC-32C. A frame is one write and one fsync, and the
// next is not begun before that returns. So a crash can spoil only the last frame of the last
// segment, which nobody was told is safe. Anything else that does not check out is damage.
package journal

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	magic            = "hotrowjl"
	version          = 1
	checksumBytes    = 4
	headerBytes      = len(magic) + 4 + len(Run{}) + checksumBytes
	frameHeaderBytes = 12
	segmentSuffix    = ".journal"
)

// Run identifies the process that wrote a journal, from its start to its end.
type Run [16]byte

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendChecksum(dst, of []byte) []byte {
	return binary.LittleEndian.AppendUint32(dst, crc32.Checksum(of, castagnoli))
}

// endsInChecksum reports whether the last bytes are the checksum of the rest.
func endsInChecksum(data []byte) bool {
	end := len(data) - checksumBytes
	return binary.LittleEndian.Uint32(data[end:]) == crc32.Checksum(data[:end], castagnoli)
}

func segmentHeader(run Run) []byte {
	header := append(binary.LittleEndian.AppendUint32([]byte(magic), version), run[:]...)
	return appendChecksum(header, header)
}

// sealFrame fills in the header, for which frame starts with room.
func sealFrame(frame []byte) {
	body := frame[frameHeaderBytes:]
	header := appendChecksum(binary.LittleEndian.AppendUint32(frame[:0], uint32(len(body))), body)
	appendChecksum(header, header)
}

// frameBody returns the body of the frame that data starts with, or nil if there is no whole one.
func frameBody(data []byte) []byte {
	if len(data) < frameHeaderBytes || !endsInChecksum(data[:frameHeaderBytes]) {
		return nil
	}
	length, rest := int(binary.LittleEndian.Uint32(data)), data[frameHeaderBytes:]
	if length == 0 || length > len(rest) || crc32.Checksum(rest[:length], castagnoli) != binary.LittleEndian.Uint32(data[4:]) {
		return nil
	}
	return rest[:length]
}

// isFollowed reports whether data goes on beyond the frame that its header announces.
// Such a frame was synced, since the next write began.
func isFollowed(data []byte) bool {
	return len(data) >= frameHeaderBytes && endsInChecksum(data[:frameHeaderBytes]) &&
		int(binary.LittleEndian.Uint32(data)) < len(data)-frameHeaderBytes
}
