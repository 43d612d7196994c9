package vfs

// Range is a span of a file that is sent without being read into memory.
// It holds no descriptor, so one response may name any number of files.
// The zero Range is empty.
type Range struct {
	Source   Source
	Position int64
	Length   int
}

// Source lends an open file. Each successful Borrow is followed by one Return.
type Source interface {
	Borrow() (File, error)
	Return()
}

// ReadInto fills buffer, which must hold Length bytes, with the range.
func (r Range) ReadInto(buffer []byte) error {
	if r.Length == 0 {
		return nil
	}
	file, err := r.Source.Borrow()
	if err != nil {
		return err
	}
	defer r.Source.Return()
	_, err = file.ReadAt(buffer[:r.Length], r.Position)
	return err
}
