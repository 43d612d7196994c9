package sandboxzk

import (
	"bytes"
	"encoding/binary"
)

// decoder reads Jute, ZooKeeper's encoding, which the store's file uses too.
// After the first fault it yields zeros, so a record needs one check of failed, at its end.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(size int) []byte {
	if d.failed || size < 0 || size > len(d.rest) {
		d.failed = true
		return nil
	}
	taken := d.rest[:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *decoder) integer(size int) (value uint64) {
	for _, part := range d.take(size) {
		value = value<<8 | uint64(part)
	}
	return value
}

func (d *decoder) bool() bool   { return d.integer(1) != 0 }
func (d *decoder) int32() int32 { return int32(d.integer(4)) }
func (d *decoder) int64() int64 { return int64(d.integer(8)) }

func (d *decoder) nullable() []byte {
	size := d.int32()
	if size == -1 {
		return nil
	}
	return d.take(int(size))
}

// buffer returns a copy, so that a small znode does not pin the large frame it came in.
func (d *decoder) buffer() []byte { return bytes.Clone(d.nullable()) }
func (d *decoder) string() string { return string(d.nullable()) }
func (d *decoder) more() bool     { return !d.failed && len(d.rest) > 0 }

// decodeList grows with the items that are really there, whatever count the sender claims.
func decodeList[Item any](d *decoder, decode func(*decoder) Item) (items []Item) {
	for count := d.int32(); count > 0 && !d.failed; count-- {
		items = append(items, decode(d))
	}
	return items
}

// encoder writes Jute.
type encoder []byte

func (e *encoder) bool(value bool) {
	var encoded byte
	if value {
		encoded = 1
	}
	*e = append(*e, encoded)
}

func (e *encoder) int32(value int32) { *e = binary.BigEndian.AppendUint32(*e, uint32(value)) }
func (e *encoder) int64(value int64) { *e = binary.BigEndian.AppendUint64(*e, uint64(value)) }
func (e *encoder) count(value int)   { e.int32(int32(value)) }

func (e *encoder) buffer(value []byte) {
	if value == nil {
		e.count(-1)
		return
	}
	e.count(len(value))
	*e = append(*e, value...)
}

func (e *encoder) string(value string) {
	e.count(len(value))
	*e = append(*e, value...)
}
