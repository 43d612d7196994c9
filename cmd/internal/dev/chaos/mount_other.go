//go:build !linux

package main

import "errors"

var errNotLinux = errors.New("only Linux has mount namespaces")

func enterMountNamespace() error { return errNotLinux }

func mountTmpfs(string, int) error { return errNotLinux }

func unmount(string) error { return errNotLinux }
