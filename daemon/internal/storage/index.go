package storage

import (
	"errors"
	"io/fs"
	"slices"
	"sort"
	"sync"
	"weak"

	"klamm/daemon/internal/logformat"
	"klamm/daemon/internal/storage/filecache"
)

const indexBufferBytes = 4 << 10

// index is a sorted file of fixed-size entries. The newest wait in memory, since recovery can derive them.
// Only the log's writer changes it, and it holds mutex to do so, but never during I/O.
type index struct {
	*filecache.File
	entryBytes int
	exists     bool
	overlong   bool // the file may go on past the stored entries

	mutex    sync.Mutex
	stored   int
	buffered []byte
	// lastRead spares a reader who goes through the segment in order most reads of the file. It costs no memory for
	// long: the next garbage collection takes it.
	lastRead weak.Pointer[indexPage]
}

// indexPage is a run of stored entries. It is immutable.
type indexPage struct {
	skipped int // entries before it
	entries []byte
}

func (x *index) count() int { return x.stored + len(x.buffered)/x.entryBytes }

func (x *index) hasStored() bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.stored > 0
}

func (x *index) add(entry []byte) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.buffered = append(x.buffered, entry...)
}

// open counts the entries in the file and returns the last, or nil. An index is sound if it exists
// and ends in a whole entry, not in the zeros that Kafka preallocates.
func (x *index) open() (last []byte, sound bool, err error) {
	info, err := x.Stat()
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	x.exists, x.stored = true, int(info.Size())/x.entryBytes
	x.overlong = int(info.Size())%x.entryBytes != 0
	if last, err = x.last(); err != nil {
		return nil, false, err
	}
	return last, !x.overlong && (last == nil || !logformat.AllZero(last)), nil
}

// last returns the newest entry, or nil.
func (x *index) last() ([]byte, error) {
	if len(x.buffered) > 0 {
		return x.buffered[len(x.buffered)-x.entryBytes:], nil
	}
	if x.stored == 0 {
		return nil, nil
	}
	entry := make([]byte, x.entryBytes)
	return entry, x.ReadAt(entry, int64((x.stored-1)*x.entryBytes))
}

// search counts the leading entries that qualify and returns the last of them, or nil.
func (x *index) search(qualifies func(entry []byte) bool) (count int, last []byte, err error) {
	x.mutex.Lock()
	stored, page := x.stored, x.lastRead.Value()
	count, last = x.searchPage(x.buffered, qualifies)
	x.mutex.Unlock()
	if count > 0 || stored == 0 {
		return stored + count, last, nil
	}
	if page == nil || !x.decides(page, stored, qualifies) {
		if page, err = x.readPage(stored, qualifies); err != nil {
			return 0, nil, err
		}
	}
	count, last = x.searchPage(page.entries, qualifies)
	return page.skipped + count, last, nil
}

// decides reports whether every entry before the page qualifies, and none after it.
func (x *index) decides(page *indexPage, stored int, qualifies func(entry []byte) bool) bool {
	first, last := page.entries[:x.entryBytes], page.entries[len(page.entries)-x.entryBytes:]
	return qualifies(first) && (page.skipped+len(page.entries)/x.entryBytes == stored || !qualifies(last))
}

// readPage probes single entries until the rest fits one read.
func (x *index) readPage(stored int, qualifies func(entry []byte) bool) (*indexPage, error) {
	entries := make([]byte, min(stored, indexBufferBytes/x.entryBytes)*x.entryBytes)
	low, high := 0, stored
	for (high-low)*x.entryBytes > len(entries) {
		middle, entry := (low+high)/2, entries[:x.entryBytes]
		if err := x.ReadAt(entry, int64(middle*x.entryBytes)); err != nil {
			return nil, err
		}
		if qualifies(entry) {
			low = middle
		} else {
			high = middle
		}
	}
	page := &indexPage{low, entries[:min(len(entries), (stored-low)*x.entryBytes)]}
	if err := x.ReadAt(page.entries, int64(low*x.entryBytes)); err != nil {
		return nil, err
	}
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.lastRead = weak.Make(page)
	return page, nil
}

func (x *index) searchPage(page []byte, qualifies func(entry []byte) bool) (count int, last []byte) {
	entry := func(i int) []byte { return page[i*x.entryBytes:][:x.entryBytes] }
	count = sort.Search(len(page)/x.entryBytes, func(i int) bool { return !qualifies(entry(i)) })
	if count == 0 {
		return 0, nil
	}
	return count, slices.Clone(entry(count - 1))
}

// keep drops all but the first count entries. The file follows at the next store.
func (x *index) keep(count int) {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.overlong = x.overlong || count < x.stored
	x.stored, x.lastRead = min(x.stored, count), weak.Pointer[indexPage]{}
	x.buffered = x.buffered[:(count-x.stored)*x.entryBytes]
}

// keepWhile drops the entries from the first that does not qualify.
func (x *index) keepWhile(qualifies func(entry []byte) bool) error {
	count, _, err := x.search(qualifies)
	if err == nil {
		x.keep(count)
	}
	return err
}

// store brings the file up to date, without a sync.
func (x *index) store() error {
	if !x.exists {
		if err := x.Create(); err != nil {
			return err
		}
		x.exists = true
	}
	storedBytes := int64(x.stored * x.entryBytes)
	if x.overlong {
		if err := x.Truncate(storedBytes); err != nil {
			return err
		}
		x.overlong = false
	}
	if len(x.buffered) == 0 {
		return nil
	}
	if err := x.WriteAt(x.buffered, storedBytes); err != nil {
		x.overlong = true // A full disk takes a part.
		return err
	}
	x.mutex.Lock()
	defer x.mutex.Unlock()
	x.stored, x.buffered = x.count(), x.buffered[:0]
	return nil
}

// replace atomically swaps the file for the buffered entries, which must be all there are.
func (x *index) replace() error {
	if err := x.Replace(x.buffered); err != nil {
		return err
	}
	x.exists, x.overlong, x.stored, x.buffered = true, false, x.count(), nil
	return nil
}

// shrink frees the buffer if it is empty.
func (x *index) shrink() {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	if len(x.buffered) == 0 {
		x.buffered = nil
	}
}

func (x *index) empty() bool {
	x.mutex.Lock()
	defer x.mutex.Unlock()
	return x.count() == 0
}

// visitFrom visits the entries after the skipped ones, until visit returns false.
func (x *index) visitFrom(skipped int, visit func(entry []byte) bool) error {
	x.mutex.Lock()
	stored := x.stored
	buffered := slices.Clone(x.buffered[max(skipped-stored, 0)*x.entryBytes:])
	x.mutex.Unlock()
	visitAll := func(page []byte) bool {
		for entry := range slices.Chunk(page, x.entryBytes) {
			if !visit(entry) {
				return false
			}
		}
		return true
	}
	for next, perPage := skipped, indexBufferBytes/x.entryBytes; next < stored; next += perPage {
		page := make([]byte, min(perPage, stored-next)*x.entryBytes)
		if err := x.ReadAt(page, int64(next*x.entryBytes)); err != nil || !visitAll(page) {
			return err
		}
	}
	visitAll(buffered)
	return nil
}
