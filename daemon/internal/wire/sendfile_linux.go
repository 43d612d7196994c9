package wire

import (
	"errors"
	"net"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"klamm/daemon/internal/vfs"
)

var errLogTruncated = errors.New("the log was truncated while it was being sent")

// fileSender moves file ranges from the page cache to a socket without copying them.
// The standard library's sendfile uses the file's position, which readers of a segment would have to share.
type fileSender struct {
	socket syscall.RawConn
	pump   func(socket uintptr) (done bool) // made once, to spare an allocation for each range

	prefix  []byte
	records vfs.Range
	err     error
}

func newFileSender(socket net.Conn) *fileSender {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return nil // the socket is closed, which the first ordinary write reports
	}
	sender := &fileSender{socket: raw}
	sender.pump = func(socket uintptr) bool {
		sender.err = sender.advance(int(socket))
		return !errors.Is(sender.err, unix.EAGAIN)
	}
	return sender
}

// send writes prefix, then records. It reports false, having written nothing, if they are not in a real file.
func (s *fileSender) send(prefix []byte, records vfs.Range) (bool, error) {
	s.prefix, s.records = prefix, records
	defer func() { s.prefix, s.records = nil, vfs.Range{} }()
	if err := s.socket.Write(s.pump); err != nil {
		return true, err
	}
	if errors.Is(s.err, errors.ErrUnsupported) && len(s.prefix) == len(prefix) && s.records == records {
		return false, nil
	}
	return true, s.err
}

// advance writes until it is done or the socket is full. It borrows the file
// for no longer, so a stalled reader holds no descriptor open.
func (s *fileSender) advance(socket int) error {
	source := s.records.Source
	file, err := source.Borrow()
	if err != nil {
		return err
	}
	defer source.Return()
	osFile, ok := file.(syscall.Conn)
	if !ok {
		return errors.ErrUnsupported
	}
	raw, err := osFile.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(file uintptr) { err = s.copy(socket, int(file)) }); closed != nil {
		return closed
	}
	return err
}

func (s *fileSender) copy(socket, file int) error {
	for len(s.prefix) > 0 {
		sent, err := unix.SendmsgN(socket, s.prefix, nil, nil, unix.MSG_MORE|unix.MSG_NOSIGNAL)
		if err == nil {
			s.prefix = s.prefix[sent:]
		} else if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("sendmsg", err)
		}
	}
	for s.records.Length > 0 {
		sent, err := unix.Sendfile(socket, file, &s.records.Position, s.records.Length)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return os.NewSyscallError("sendfile", err)
		case sent == 0:
			return errLogTruncated
		default:
			s.records.Length -= sent
		}
	}
	return nil
}
