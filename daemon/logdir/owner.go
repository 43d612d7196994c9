package logdir

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"klamm/daemon/internal/vfs"
)

// onBehalf is the file system of a superuser who gives all that it creates to the broker's user.
type onBehalf struct {
	vfs.FS
	user, group int
}

// forOwnerOf returns a file system whose new files the owner of the path can write, as its broker must.
func forOwnerOf(path string) (vfs.FS, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	status, ok := info.Sys().(*syscall.Stat_t)
	switch {
	case !ok || int(status.Uid) == os.Geteuid():
		return vfs.OS, nil
	case os.Geteuid() == 0:
		return onBehalf{vfs.OS, int(status.Uid), int(status.Gid)}, nil
	}
	return nil, &fs.PathError{Op: "repair another user's", Path: path, Err: fs.ErrPermission}
}

func (o onBehalf) OpenWritable(path string) (vfs.File, error) {
	file, err := o.FS.OpenWritable(path)
	return file, o.handOver(path, file, err)
}

func (o onBehalf) Lock(path string) (io.Closer, error) {
	lock, err := o.FS.Lock(path)
	return lock, o.handOver(path, lock, err)
}

// MkdirAll is asked for one folder at a time, by vfs.MkdirAllSynced.
func (o onBehalf) MkdirAll(path string) error {
	_, absent := o.Stat(path)
	if err := o.FS.MkdirAll(path); err != nil || absent == nil {
		return err
	}
	return os.Lchown(path, o.user, o.group)
}

func (o onBehalf) handOver(path string, opened io.Closer, err error) error {
	if err == nil {
		if err = os.Lchown(path, o.user, o.group); err != nil {
			err = errors.Join(err, opened.Close())
		}
	}
	return err
}
