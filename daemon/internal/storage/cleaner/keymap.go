package cleaner

import (
	"hash/maphash"

	"klamm/daemon/internal/meta"
)

const keySlotBytes = 24

// keyMap remembers the latest offset of each key in a fixed amount of memory. A key is known by
// 128 bits of hash, seeded afresh for each map, so no producer can choose two that collide.
type keyMap struct {
	seeds    [2]maphash.Seed
	slots    []keySlot
	roomLeft int
}

type keySlot struct {
	hash [2]uint64
	next meta.Offset // after the key's latest record; 0 if the slot is free
}

// newKeyMap takes no more memory than keysMax keys need. It has room for at least one.
func newKeyMap(bytesMax int64, loadFactor float64, keysMax int64) *keyMap {
	slots := max(int(min(float64(bytesMax/keySlotBytes), float64(keysMax+2)/loadFactor)), 2)
	return &keyMap{
		seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()},
		slots: make([]keySlot, slots), roomLeft: min(max(int(float64(slots)*loadFactor), 1), slots-1),
	}
}

// find returns the key's slot, or the free one where it belongs.
func (m *keyMap) find(key []byte) (*keySlot, [2]uint64) {
	hash := [2]uint64{maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)}
	for at := int(hash[0] % uint64(len(m.slots))); ; at++ {
		if at == len(m.slots) {
			at = 0
		}
		if slot := &m.slots[at]; slot.next == 0 || slot.hash == hash {
			return slot, hash
		}
	}
}

// put reports false if the key is new and there is no room for it.
func (m *keyMap) put(key []byte, offset meta.Offset) bool {
	slot, hash := m.find(key)
	if slot.next == 0 {
		if m.roomLeft == 0 {
			return false
		}
		m.roomLeft--
	}
	*slot = keySlot{hash, offset + 1}
	return true
}

// supersedes reports whether the key has a record after the offset.
func (m *keyMap) supersedes(key []byte, offset meta.Offset) bool {
	slot, _ := m.find(key)
	return slot.next > offset+1
}
