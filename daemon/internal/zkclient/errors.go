package zkclient

import (
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"
)

// What can go wrong with a session.
var (
	ErrUnreachable = errors.New("cannot reach ZooKeeper")
	ErrNoChroot    = errors.New("the chroot does not exist")
	ErrExpired     = errors.New("the ZooKeeper session has ended")
)

// What can go wrong with a znode. These come inside a *PathError.
var (
	ErrNoNode         = errors.New("does not exist")
	ErrExists         = errors.New("already exists")
	ErrBadVersion     = errors.New("was changed by someone else")
	ErrNotEmpty       = errors.New("has children")
	ErrTooLarge       = errors.New("cannot be written: the request is over ZooKeeper's limit of 1 MB")
	ErrOutcomeUnknown = errors.New("may or may not have been written: the connection broke, and someone else has changed it since")
	ErrDenied         = errors.New("is protected by a ZooKeeper ACL that shuts this client out")
)

// PathError is a failure at one znode. Path leaves out the chroot.
type PathError struct {
	Path string
	Err  error
}

func (e *PathError) Error() string { return "znode " + e.Path + " " + e.Err.Error() }
func (e *PathError) Unwrap() error { return e.Err }

// ErrConnectionLost means that a request got no answer. Only CommitOnce returns it.
var ErrConnectionLost = errors.New("the connection to ZooKeeper was lost")

var translations = map[error]error{
	zk.ErrNoNode:      ErrNoNode,
	zk.ErrNodeExists:  ErrExists,
	zk.ErrBadVersion:  ErrBadVersion,
	zk.ErrNotEmpty:    ErrNotEmpty,
	zk.ErrNoAuth:      ErrDenied,
	zk.ErrInvalidPath: errors.New("is not a legal path"),
}

// errorAt turns the library's error into ours.
func errorAt(path string, err error) error {
	if err == nil || errors.Is(err, ErrExpired) {
		return err
	}
	for theirs, ours := range translations {
		if errors.Is(err, theirs) {
			return &PathError{Path: path, Err: ours}
		}
	}
	return &PathError{Path: path, Err: &unanswered{err}}
}

// unanswered words any other error so that it reads well after a path.
type unanswered struct{ cause error }

func (e *unanswered) Error() string { return "could not be read or written: " + e.cause.Error() }
func (e *unanswered) Unwrap() error { return e.cause }

func isConnectionLoss(err error) bool {
	return IsAny(err, zk.ErrConnectionClosed, zk.ErrNoServer, zk.ErrClosing, zk.ErrSessionMoved)
}

// Ignore drops err if it is one of the expected ones.
func Ignore(err error, expected ...error) error {
	if IsAny(err, expected...) {
		return nil
	}
	return err
}

func IsAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// LostRace reports whether a Replace should be tried again on a fresh read.
func LostRace(err error) bool { return IsAny(err, ErrBadVersion, ErrExists, ErrOutcomeUnknown) }

// FailedPath is the znode that an error is about, or empty.
func FailedPath(err error) string {
	if failed, ok := errors.AsType[*PathError](err); ok {
		return failed.Path
	}
	return ""
}
